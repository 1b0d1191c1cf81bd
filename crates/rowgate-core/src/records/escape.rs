//! Escapes the cells of a CSV report that a spreadsheet program would evaluate as formulas.

use std::borrow::Cow;

use super::{ReplayMarker, is_rejects_header};
use crate::types::{Tag, Value, number::Digits};

/// The escaping mode for the cells of a CSV output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escaping {
    /// Every value is written unchanged.
    None,
    /// A formula gets a leading `'`.
    Formulas,
    /// Like `Formulas`, and a replay marker in the last column records it so that replay can undo it.
    Reversible,
}

/// Returns whether a spreadsheet program would evaluate `text`. A signed number is not a formula.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches(' ');
    let mut characters = text.chars();
    match characters.next() {
        Some('=' | '@' | '＝' | '＠' | '\t' | '\r' | '\n') => true,
        Some('+' | '-' | '＋' | '－') => {
            let is_part_of_number =
                |c: char| c.is_ascii_digit() || ".,' %\u{a0}\u{202f}".contains(c);
            !characters.all(is_part_of_number) && Digits::parse(text).is_none()
        }
        _ => false,
    }
}

/// Returns whether escaping prefixes `text` with `'`: it is a formula, or looks like an escaped one.
#[inline]
pub(super) fn needs_prefix(text: &str) -> bool {
    !text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && is_formula(text.trim_start_matches('\''))
}

/// Removes the `'` that escaping added, if `text` has one.
fn remove_prefix(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_prefix(rest)).unwrap_or(text)
}

/// Undoes [`Escaping::escape_name`] if `names` is the header of a rejects file.
pub fn unescape_header(names: &mut [String]) {
    if is_rejects_header(names.iter().map(String::as_str)) {
        for name in names {
            *name = remove_prefix(name).to_owned();
        }
    }
}

/// Percent-encodes U+0000, which CSV cannot hold, and `%` itself.
fn encode_nul(text: &str) -> String {
    text.replace('%', "%25").replace('\0', "%00")
}

fn decode_nul(text: &str) -> String {
    text.replace("%00", "\0").replace("%25", "%")
}

impl ReplayMarker {
    /// Applies the marker's escaping to `text`.
    fn escape_text(&self, text: &str) -> String {
        let prefix = if self.has_escaped_formulas && needs_prefix(text) { "'" } else { "" };
        let text = [prefix, text].concat();
        if self.has_encoded_nul { encode_nul(&text) } else { text }
    }

    /// Reverses the marker's escaping of `text`.
    pub(crate) fn unescape_text(&self, text: &str) -> String {
        // Decode first, because the prefix depends on the original text: `-1%00` is not a formula.
        let text = if self.has_encoded_nul { decode_nul(text) } else { text.to_owned() };
        if self.has_escaped_formulas { remove_prefix(&text).to_owned() } else { text }
    }
}

impl Escaping {
    /// Returns the column `name` with a leading `'` if it needs one.
    pub fn escape_name(self, name: &str) -> Cow<'_, str> {
        if self != Self::None && needs_prefix(name) {
            format!("'{name}").into()
        } else {
            name.into()
        }
    }

    /// Calls `write` with `values`, or with their escaped forms if any needs escaping.
    ///
    /// With `Reversible`, the last value is `_raw`. If its marker says that the row is already
    /// escaped, the row still has exactly one level of escaping afterwards.
    pub fn escape_row(self, values: &[Value<'_>], write: impl FnOnce(&[Value<'_>])) {
        if self == Self::None {
            return write(values);
        }
        let has_formula = values.iter().any(|value| is_formula(value.text));
        let has_nul = values.iter().any(|value| value.text.contains('\0'));
        if !has_formula && !has_nul {
            return write(values);
        }

        let mut values = values.to_vec();
        let mut previous_marker = ReplayMarker::default();
        if self == Self::Reversible
            && let Some(raw) = values.last_mut()
        {
            let (raw_text, marker) = ReplayMarker::split(raw.text);
            *raw = Value::new(Tag::Text, raw_text);
            previous_marker = marker.unwrap_or_default();
        }
        let marker = ReplayMarker {
            has_escaped_formulas: has_formula || previous_marker.has_escaped_formulas,
            has_encoded_nul: has_nul || previous_marker.has_encoded_nul,
            tags: std::mem::take(&mut previous_marker.tags),
        };

        let mut texts: Vec<String> = values
            .iter()
            .map(|value| marker.escape_text(&previous_marker.unescape_text(value.text)))
            .collect();
        if self == Self::Reversible
            && let Some(raw_text) = texts.last_mut()
        {
            *raw_text = marker.append_to(raw_text);
        }
        for (value, text) in values.iter_mut().zip(&texts) {
            value.text = text;
        }
        write(&values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escape_reject(texts: &[impl AsRef<str>]) -> Vec<String> {
        let values: Vec<_> =
            texts.iter().map(|text| Value::new(Tag::Text, text.as_ref())).collect();
        let mut escaped = Vec::new();
        Escaping::Reversible.escape_row(&values, |values| {
            escaped.extend(values.iter().map(|value| value.text.to_owned()));
        });
        escaped
    }

    #[test]
    fn signed_numbers_are_not_formulas() {
        for text in ["=1+1", " =A1", "@SUM(A1)", "+A1", "-2+3", "-1 -1", "\t=1", "＝1"] {
            assert!(is_formula(text), "{text}");
        }
        for text in ["", "-", "-1", "+49 30 1234", "-1.234,50", "-1e-5", "a=b", "'=1"] {
            assert!(!is_formula(text), "{text}");
        }
    }

    #[test]
    fn unescaping_reverses_escaping() {
        let marker =
            ReplayMarker { has_escaped_formulas: true, has_encoded_nul: true, tags: Vec::new() };
        for text in ["=1+1", "'=1", "'quoted", "-1", "-1\0", "'-1\0", "%00\0%25"] {
            assert_eq!(marker.unescape_text(&marker.escape_text(text)), text);
        }
    }

    #[test]
    fn escaping_an_escaped_reject_is_idempotent() {
        // With its marker, the raw text `-1` is a formula, which triggers a second escaping pass.
        let escaped = escape_reject(&["=1+1", "a\0%", "-1"]);
        assert_eq!(escaped, ["'=1+1", "a%00%25", "-1 [rowgate escaped nul]"]);
        assert_eq!(escape_reject(&escaped), escaped);
    }

    #[test]
    fn formula_added_to_an_escaped_reject_keeps_one_level_of_escaping() {
        assert_eq!(
            escape_reject(&["'=1+1", "a%00", "=B2", "[rowgate escaped nul kg=number]"]),
            ["'=1+1", "a%00", "'=B2", "[rowgate escaped nul kg=number]"]
        );
    }
}
