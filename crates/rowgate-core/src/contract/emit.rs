//! Writes YAML that parses back to the same values in both YAML 1.1 and 1.2.

use serde_json::Value;

/// Plain scalars that some YAML parsers resolve to a boolean or null.
const RESERVED_WORDS: &[&str] = &["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

/// Formats `text` as a single-line double-quoted scalar, escaping control and bidirectional characters.
pub fn quote_string(text: &str) -> String {
    let mut quoted = String::new();
    for character in crate::json::quote_string(text).chars() {
        if needs_unicode_escape(character) {
            quoted.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            quoted.push(character);
        }
    }
    quoted
}

fn needs_unicode_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Formats `text` as a plain scalar if that is unambiguous, and as a quoted scalar otherwise.
pub fn format_scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(|character| character.is_alphanumeric() || "_-.".contains(character))
        && !RESERVED_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_plain { text.to_owned() } else { quote_string(text) }
}

/// Formats `value` on one line, in flow style.
pub fn format_flow(value: &Value) -> String {
    match value {
        Value::String(text) => format_scalar(text),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(format_flow).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(members) => {
            let members: Vec<_> =
                members.iter().map(|(key, value)| format_flow_member(key, value)).collect();
            format!("{{{}}}", members.join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn format_flow_member(key: &str, value: &Value) -> String {
    format!("{}: {}", format_scalar(key), format_flow(value))
}

/// Formats `value` as lines in block style. A list that contains no mapping stays in flow style.
pub fn format_block(value: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    match value {
        Value::Object(members) if !uses_flow_style(value) => {
            for (key, member) in members {
                if uses_flow_style(member) {
                    lines.push(format_flow_member(key, member));
                } else {
                    lines.push(format!("{}:", format_scalar(key)));
                    append_indented_block(member, "  ", &mut lines);
                }
            }
        }
        Value::Array(items) if !uses_flow_style(value) => {
            for item in items {
                append_indented_block(item, "- ", &mut lines);
            }
        }
        _ => lines.push(format_flow(value)),
    }
    lines
}

fn uses_flow_style(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.is_empty(),
        Value::Array(items) => !items.iter().any(Value::is_object),
        _ => true,
    }
}

fn append_indented_block(value: &Value, first_prefix: &str, lines: &mut Vec<String>) {
    for (index, line) in format_block(value).into_iter().enumerate() {
        let prefix = if index == 0 { first_prefix } else { "  " };
        lines.push(format!("{prefix}{line}"));
    }
}
