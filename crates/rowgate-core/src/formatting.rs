//! Formats numbers, names and input text for messages and reports.

use crate::types::number::write_scaled;

const MAX_LISTED_NAMES: usize = 60;
const MAX_NAME_CHARACTERS: usize = 80;

/// Formats `count / total` as a percentage. It truncates, so only `count == total` is 100%.
pub fn format_percentage(count: u64, total: u64) -> String {
    let total = total.max(1);
    let scale = total.ilog10().saturating_sub(1).clamp(1, 6);
    let unscaled = u128::from(count) * 100 * 10u128.pow(scale) / u128::from(total);
    let mut text = String::new();
    write_scaled(&unscaled.to_string(), scale as usize, &mut text);
    format!("{}%", text.trim_end_matches('0').trim_end_matches('.'))
}

/// Formats `count` with thousands separators, followed by `noun` in the singular or plural.
pub fn format_count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", format_thousands(count), if count == 1 { "" } else { "s" })
}

/// Formats `count` with commas as thousands separators.
pub fn format_thousands(count: u64) -> String {
    if count < 1000 {
        return count.to_string();
    }
    format!("{},{:03}", format_thousands(count / 1000), count % 1000)
}

/// Formats `number` with 6 significant digits and at most 12 fraction digits, without trailing zeros.
pub fn format_significant(number: f64) -> String {
    let scale = (5.0 - number.abs().log10().floor()).clamp(0.0, 12.0) as usize;
    let text = format!("{number:.scale$}");
    if scale > 0 { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

/// Joins the first 60 `names` with commas and counts the rest. An empty list is `none`.
pub fn format_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let listed_names: Vec<_> = names
        .by_ref()
        .take(MAX_LISTED_NAMES)
        .map(|name| truncate_text(name, MAX_NAME_CHARACTERS))
        .collect();
    if listed_names.is_empty() {
        return "none".to_owned();
    }

    let list = listed_names.join(", ");
    match names.count() {
        0 => list,
        omitted_count => format!("{list} and {omitted_count} more"),
    }
}

/// Truncates `text` to `max_characters`, and appends an ellipsis if it was longer.
pub fn truncate_text(text: &str, max_characters: usize) -> String {
    match text.char_indices().nth(max_characters) {
        Some((offset, _)) => format!("{}…", &text[..offset]),
        None => text.to_owned(),
    }
}

/// Escapes bidirectional overrides, characters that XML forbids, and control characters not in `allowed_controls`.
pub fn escape_unprintable(text: &str, allowed_controls: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let is_unprintable = c.is_control() && !allowed_controls.contains(&c)
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        if is_unprintable {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Formats a string `value` without quotes, and any other value as JSON.
pub fn format_json_value(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::format_percentage;

    #[test]
    fn percentage_is_truncated_and_never_rounded_up_to_100() {
        assert_eq!(format_percentage(99_999, 100_000), "99.999%");
        assert_eq!(format_percentage(1, 3), "33.3%");
        assert_eq!(format_percentage(5, 5), "100%");
    }
}
