//! Translates the patterns of an XSD to the syntax of the `regex` crate.
//!
//! The validator passes them to that crate almost unchanged, so `a|b` would match `ax`, and class
//! subtraction and Unicode blocks would match incorrectly. Its other engine is correct but much slower.

use std::{iter::Peekable, str::Chars, sync::LazyLock};

use regex::{Captures, Regex};
use regex_syntax::hir::{Class, HirKind};

const NAME_START: &str = r":A-Z_a-z\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{2FF}\x{370}-\x{37D}\x{37F}-\x{1FFF}\x{200C}\x{200D}\x{2070}-\x{218F}\x{2C00}-\x{2FEF}\x{3001}-\x{D7FF}\x{F900}-\x{FDCF}\x{FDF0}-\x{FFFD}\x{10000}-\x{EFFFF}";
const NAME_REST: &str = r"\-.0-9\x{B7}\x{300}-\x{36F}\x{203F}\x{2040}";

/// The deepest supported nesting of class subtractions.
const MAX_CLASS_DEPTH: usize = 50;

/// The inclusive ranges of the characters that XML allows, in a schema or in data.
const XML_CHARACTER_RANGES: [(char, char); 4] =
    [('\t', '\n'), ('\r', '\r'), (' ', '\u{fffd}'), ('\u{10000}', char::MAX)];

type Input<'a> = Peekable<Chars<'a>>;

/// Returns the regex classes of the first character of an XML name, and of its other characters.
pub fn build_xml_name_classes() -> [String; 2] {
    [format!("[{NAME_START}]"), format!("[{NAME_START}{NAME_REST}]")]
}

/// Returns `schema` with each `pattern` facet translated, and its line numbers preserved.
///
/// `on_translated` receives each translated pattern and its original text.
pub(super) fn translate_schema_patterns(
    schema: &str,
    mut on_translated: impl FnMut(&str, &str),
) -> String {
    static PATTERN_FACET: LazyLock<Regex> = LazyLock::new(|| {
        let attribute = r#"\s+[^\s=>]+\s*=\s*(?:"[^"]*"|'[^']*')"#;
        Regex::new(&format!(
            r#"(<(?:[^\s<>:]+:)?pattern(?:{attribute})*?\s+value\s*=\s*)(?:"([^"]*)"|'([^']*)')"#
        ))
        .expect("a valid pattern")
    });

    let translate_facet = |captures: &Captures<'_>| {
        let (facet, [prefix, value]) = captures.extract();
        let normalized = value.replace("\r\n", " ").replace(['\t', '\n', '\r'], " ");
        let Ok(pattern) = quick_xml::escape::unescape(&normalized) else { return facet.to_owned() };

        // The facet may be inside a comment, so an invalid pattern is left for the validator to reject.
        let translated = translate_pattern(&pattern)
            .unwrap_or_else(|| format!("[not XSD: {}[", pattern.escape_default()));
        on_translated(&translated, &pattern);
        let line_breaks = "\n".repeat(value.matches('\n').count());
        format!("{prefix}\"{}\"{line_breaks}", quick_xml::escape::escape(&translated))
    };
    PATTERN_FACET.replace_all(schema, translate_facet).into_owned()
}

/// Returns `None` if `pattern` is not a valid XSD pattern.
fn translate_pattern(pattern: &str) -> Option<String> {
    let mut input = pattern.chars().peekable();
    let mut output = "(".to_owned();
    let mut group_depth = 0usize;
    let mut follows_atom = false;
    while let Some(character) = input.next() {
        let is_quantifier = matches!(character, '?' | '*' | '+' | '{');
        if is_quantifier && !follows_atom {
            return None;
        }
        follows_atom = !is_quantifier && !matches!(character, '(' | '|');

        match character {
            '{' => output.push_str(&translate_repetition(&mut input)?),
            '(' => {
                group_depth += 1;
                output.push(character);
            }
            ')' => {
                group_depth = group_depth.checked_sub(1)?;
                output.push(character);
            }
            '|' | '?' | '*' | '+' => output.push(character),
            '.' => output.push_str(&flatten_class(r"[^\n\r]")?),
            '[' => output.push_str(&flatten_class(&translate_class(&mut input, 0)?)?),
            ']' => return None,
            '\\' => output.push_str(&flatten_class(&translate_escape(&mut input)?)?),
            _ if character.is_alphanumeric() => output.push(character),
            _ => output.push_str(&flatten_class(&escape_literal(character))?),
        }
    }
    Some(output + ")")
}

/// Consumes `input` through the next `}`, and returns the text before it.
fn read_until_closing_brace(input: &mut Input<'_>) -> String {
    input.take_while(|character| *character != '}').collect()
}

/// Translates a counted repetition. `input` starts after its `{`.
fn translate_repetition(input: &mut Input<'_>) -> Option<String> {
    let counts = read_until_closing_brace(input);
    let is_valid = counts.starts_with(|first: char| first.is_ascii_digit())
        && counts.bytes().all(|byte| byte.is_ascii_digit() || byte == b',');
    is_valid.then(|| format!("{{{counts}}}"))
}

/// Rewrites a `regex` class as a list of ranges, which has the same meaning in both syntaxes.
fn flatten_class(class: &str) -> Option<String> {
    let ranges: Vec<(char, char)> = match regex_syntax::parse(class).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().map(|range| (range.start(), range.end())).collect()
        }
        HirKind::Literal(literal) => str::from_utf8(&literal.0)
            .ok()?
            .chars()
            .map(|character| (character, character))
            .collect(),
        _ => Vec::new(),
    };

    let mut members = String::new();
    for (range_start, range_end) in ranges {
        for (allowed_start, allowed_end) in XML_CHARACTER_RANGES {
            let start = range_start.max(allowed_start);
            let end = range_end.min(allowed_end);
            if start <= end {
                members.push_str(&escape_class_member(start));
            }
            if start < end {
                members.push('-');
                members.push_str(&escape_class_member(end));
            }
        }
    }

    if members.is_empty() {
        // Neither syntax has an empty class, so negate every XML character.
        return Some(format!("[^\\t-{}]", char::MAX));
    }
    Some(format!("[{members}]"))
}

fn escape_class_member(character: char) -> String {
    match character {
        '\t' | '\n' | '\r' => character.escape_default().to_string(),
        '\\' | '[' | ']' | '^' | '-' => format!("\\{character}"),
        _ => character.to_string(),
    }
}

fn escape_literal(character: char) -> String {
    if character.is_alphanumeric() {
        return character.to_string();
    }
    format!(r"\x{{{:X}}}", u32::from(character))
}

/// Translates a character class. `input` starts after its `[`.
fn translate_class(input: &mut Input<'_>, depth: usize) -> Option<String> {
    if depth >= MAX_CLASS_DEPTH {
        return None;
    }

    let negation = if input.next_if_eq(&'^').is_some() { "^" } else { "" };
    let mut members = String::new();
    loop {
        match (input.next()?, input.peek()) {
            (']', _) if !members.is_empty() => return Some(format!("[{negation}{members}]")),
            ('-', Some('[')) if !members.is_empty() => {
                input.next();
                let subtracted = translate_class(input, depth + 1)?;
                input.next_if_eq(&']')?;
                return Some(format!("[[{negation}{members}]--{subtracted}]"));
            }
            ('[' | ']', _) => return None,
            ('-', Some(range_end))
                if !members.is_empty()
                    && !members.ends_with('-')
                    && !matches!(range_end, ']' | '-') =>
            {
                members.push('-');
            }
            ('\\', _) => members.push_str(&translate_escape(input)?),
            (character, _) => members.push_str(&escape_literal(character)),
        }
    }
}

/// Translates an escape sequence. `input` starts after its backslash.
fn translate_escape(input: &mut Input<'_>) -> Option<String> {
    let letter = input.next()?;
    let class = match letter.to_ascii_lowercase() {
        'n' | 'r' | 't' if letter.is_lowercase() => return Some(format!("\\{letter}")),
        's' => r"[\x{20}\t\n\r]".to_owned(),
        'd' => r"[\d]".to_owned(),
        'w' => r"[^\p{P}\p{Z}\p{C}]".to_owned(),
        'i' => build_xml_name_classes()[0].clone(),
        'c' => build_xml_name_classes()[1].clone(),
        'p' => translate_property(input)?,
        _ => return r"\|.?*+(){}-[]^".contains(letter).then(|| escape_literal(letter)),
    };
    Some(if letter.is_uppercase() { format!("[^{class}]") } else { class })
}

/// Translates a general category such as `{Lu}` or a block such as `{IsGreek}`.
fn translate_property(input: &mut Input<'_>) -> Option<String> {
    input.next_if_eq(&'{')?;
    let name = read_until_closing_brace(input);
    match name.strip_prefix("Is") {
        Some(block_name) => translate_block(block_name),
        None => (name.len() <= 2).then(|| format!(r"[\p{{{name}}}]")),
    }
}

fn translate_block(name: &str) -> Option<String> {
    // XSD 1.0 uses the block names of Unicode 3.1.
    let name = match name {
        "Greek" => "GreekandCoptic",
        "CombiningMarksforSymbols" => "CombiningDiacriticalMarksforSymbols",
        "PrivateUse" => return Some(r"[\x{E000}-\x{F8FF}\x{F0000}-\x{10FFFF}]".to_owned()),
        "HighSurrogates" | "HighPrivateUseSurrogates" | "LowSurrogates" => {
            return Some("[a--a]".to_owned());
        }
        other => other,
    };

    // Every block starts at a multiple of 16.
    let block = (0..0x11_0000)
        .step_by(16)
        .filter_map(char::from_u32)
        .filter_map(unicode_blocks::find_unicode_block)
        .find(|block| block.name().bytes().filter(|byte| *byte != b' ').eq(name.bytes()))?;
    Some(format!(r"[\x{{{:X}}}-\x{{{:X}}}]", block.start(), block.end()))
}
