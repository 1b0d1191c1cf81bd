//! Writes values as single-line JSON.

use super::{Lexer, for_each_member};
use crate::types::{Tag, Value, number::Digits};

/// Appends `text` as a JSON string.
#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    // A fold without an early exit is auto-vectorized.
    let needs_escapes = text.as_bytes().iter().fold(false, |needs_escapes, byte| {
        needs_escapes | (*byte < b' ') | (*byte == b'"') | (*byte == b'\\')
    });
    if needs_escapes {
        serde_json::to_writer(out, text).expect("writing to a Vec cannot fail");
    } else {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    }
}

/// Returns `text` as a JSON string.
pub fn quote_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Appends the valid `json`. If it has a line break, whitespace outside strings is removed.
pub fn write_compact(out: &mut Vec<u8>, json: &str) {
    if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_none() {
        out.extend_from_slice(json.as_bytes());
        return;
    }

    let mut in_string = false;
    let mut is_escaped = false;
    for byte in json.bytes() {
        if in_string || !byte.is_ascii_whitespace() {
            out.push(byte);
        }
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
}

/// Appends `value` as JSON. A missing value is written as `null`.
#[inline]
pub fn write_value(out: &mut Vec<u8>, value: Value<'_>) {
    match value.tag {
        Tag::Missing | Tag::Null => out.extend_from_slice(b"null"),
        Tag::Bool | Tag::Number => out.extend_from_slice(value.text.as_bytes()),
        Tag::Object | Tag::List => write_compact(out, value.text),
        Tag::Plain | Tag::Text | Tag::Bare | Tag::Quoted | Tag::Literal | Tag::Error => {
            write_string(out, value.text)
        }
    }
}

/// Appends `value` as JSON with normalized numbers and sorted keys, so equal values have equal bytes.
pub fn write_canonical(out: &mut Vec<u8>, value: Value<'_>) {
    if value.tag == Tag::Number
        && let Some(digits) = Digits::parse(value.text)
    {
        return digits.write_canonical(out);
    }

    match value.tag {
        Tag::List => write_canonical_list(out, value.text),
        Tag::Object => write_canonical_object(out, value.text),
        _ => write_value(out, value),
    }
}

fn write_canonical_list(out: &mut Vec<u8>, list: &str) {
    let mut lexer = Lexer::new(list);
    let mut items = Vec::new();
    lexer.read_items(0..list.len(), &mut items).expect("a list cell contains valid JSON");

    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_canonical(out, lexer.scratch.get_value(item, list));
    }
    out.push(b']');
}

fn write_canonical_object(out: &mut Vec<u8>, object: &str) {
    let mut members = Vec::new();
    for_each_member(object, |name, value| {
        let mut member = (quote_string(name) + ":").into_bytes();
        write_canonical(&mut member, value);
        members.push(member);
    })
    .expect("an object cell contains valid JSON");
    members.sort_unstable();

    out.push(b'{');
    out.extend(members.join(&b','));
    out.push(b'}');
}
