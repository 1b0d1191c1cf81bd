//! Parses and rewrites the text literals of arrays, ranges and composite values.

use std::{iter::Peekable, str::Chars};

use crate::database::Alteration;

/// A literal, or the way in which the column would alter it.
pub type LiteralResult = Result<String, Alteration>;

/// The error for a literal that cannot be parsed.
pub const MALFORMED: Alteration = Alteration::Reinterpret;

/// Quotes an element of an array, a bound of a range or a field of a composite value.
pub fn quote_element(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Replaces each non-null element of the array `literal`, which may be multidimensional.
/// `rewrite` receives and returns an element without quotes.
pub fn rewrite_array(
    literal: &str,
    mut rewrite: impl FnMut(&str) -> LiteralResult,
) -> LiteralResult {
    let (bounds, body) = literal.split_at(literal.find('{').ok_or(MALFORMED)?);
    let mut output = bounds.to_owned();
    let mut characters = body.chars().peekable();
    while let Some(&character) = characters.peek() {
        if "{},".contains(character) || character.is_ascii_whitespace() {
            output.push(character);
            characters.next();
            continue;
        }

        // Trailing whitespace is significant only if it is quoted or escaped.
        let element = read_element(&mut characters, ",}")?;
        let trailing = element.text[element.quoted_end..].trim_ascii_end();
        let text = &element.text[..element.quoted_end + trailing.len()];
        if !element.is_quoted && text.eq_ignore_ascii_case("null") {
            output += "NULL";
        } else {
            output += &quote_element(&rewrite(text)?);
        }
    }
    Ok(output)
}

/// Replaces each non-null field of the range, multirange or composite `literal`. Any of
/// `closing_brackets` ends a list of fields. `rewrite` receives a field's index and its text.
pub fn rewrite_fields(
    literal: &str,
    closing_brackets: &str,
    mut rewrite: impl FnMut(usize, &str) -> LiteralResult,
) -> LiteralResult {
    let delimiters = format!(",{closing_brackets}");
    let mut output = String::new();
    let mut characters = literal.chars().peekable();
    while let Some(character) = characters.next() {
        output.push(character);
        if !"([".contains(character) {
            continue;
        }

        for index in 0.. {
            let field = read_element(&mut characters, &delimiters)?;
            if field.is_quoted || !field.text.is_empty() {
                output += &quote_element(&rewrite(index, &field.text)?);
            }
            let delimiter = characters.next().ok_or(MALFORMED)?;
            output.push(delimiter);
            if delimiter != ',' {
                break;
            }
        }
    }
    Ok(output)
}

/// An element or a field of a literal, after unescaping.
#[derive(Default)]
struct Element {
    text: String,
    /// Whether any character was quoted or escaped.
    is_quoted: bool,
    /// The offset in `text` after its last quoted or escaped character.
    quoted_end: usize,
}

/// Reads up to, and not including, the first unquoted character of `delimiters`.
fn read_element(
    characters: &mut Peekable<Chars<'_>>,
    delimiters: &str,
) -> Result<Element, Alteration> {
    let mut element = Element::default();
    let mut in_quotes = false;
    while let Some(character) = characters.next_if(|next| in_quotes || !delimiters.contains(*next))
    {
        match character {
            '\\' => element.text.push(characters.next().ok_or(MALFORMED)?),
            '"' if in_quotes && characters.next_if_eq(&'"').is_some() => element.text.push('"'),
            '"' => in_quotes = !in_quotes,
            _ => {
                element.text.push(character);
                continue;
            }
        }
        element.is_quoted = true;
        element.quoted_end = element.text.len();
    }
    if in_quotes { Err(MALFORMED) } else { Ok(element) }
}
