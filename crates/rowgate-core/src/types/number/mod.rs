//! Parses and formats numbers as decimal digits, so that exact values never pass through a float.
//!
//! An *unscaled* value is a number multiplied by `10^scale`: 12.5 at scale 2 is 1250.

mod digits;
mod fast_path;

pub use digits::Digits;
pub(super) use fast_path::find_non_digits;
pub use fast_path::{load_word, parse_float_fast_path, parse_small_decimal};

/// The scale of the result of a decimal division.
pub(crate) const QUOTIENT_SCALE: i8 = 18;

/// `10^index` for every power that fits a 128-bit decimal.
pub(super) const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// The separators of numbers in text input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Separators {
    /// The decimal separator.
    pub decimal: char,
    /// The separator between groups of three digits, if the input has one.
    pub thousands: Option<char>,
}

/// Splits `bytes` after its leading ASCII digits.
fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(bytes.len()))
}

/// Strips an optional sign from `bytes`, and returns whether it was `-`.
fn split_sign(bytes: &[u8]) -> (bool, &[u8]) {
    match bytes {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, bytes),
    }
}

/// Returns whether `text` is scientific notation that omits digits of an integer part of 12 digits
/// or more. Spreadsheet programs save long identifiers in that form.
pub fn has_lost_digits(text: &str) -> bool {
    let Some((mantissa, _)) = text.split_once(['e', 'E']) else { return false };
    let Some(digits) = Digits::parse(text) else { return false };

    let integer_digit_count = digits.digit_count() + digits.exponent();
    let mantissa_digits =
        mantissa.bytes().filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0');
    integer_digit_count >= 12 && (mantissa_digits.count() as i64) < integer_digit_count
}

/// Returns whether `bytes` is a number in JSON syntax.
pub fn is_json_number(bytes: &[u8]) -> bool {
    let (integer, rest) = split_digits(bytes.strip_prefix(b"-").unwrap_or(bytes));
    let rest = match rest.strip_prefix(b".").map(split_digits) {
        Some(([], _)) => return false,
        Some((_, rest)) => rest,
        None => rest,
    };
    let has_valid_suffix = match rest {
        [b'e' | b'E', exponent @ ..] => {
            matches!(split_digits(split_sign(exponent).1), ([_, ..], []))
        }
        _ => rest.is_empty(),
    };
    has_valid_suffix && matches!(integer, [_] | [b'1'..=b'9', ..])
}

/// Writes the integer text `unscaled` with a decimal point before its last `scale` digits.
pub fn write_scaled(unscaled: &str, scale: usize, out: &mut String) {
    let mut digits = unscaled;
    if let Some(magnitude) = unscaled.strip_prefix('-') {
        out.push('-');
        digits = magnitude;
    }

    let (integer, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.push_str(if integer.is_empty() { "0" } else { integer });
    if scale > 0 {
        out.push('.');
        out.extend(std::iter::repeat_n('0', scale - fraction.len()));
        out.push_str(fraction);
    }
}

/// Writes `number`, which [`Digits::parse`] must accept, as a JSON number with a decimal point.
pub fn write_with_point(number: &str, out: &mut String) {
    let (mantissa, exponent) = number.split_at(number.find(['e', 'E']).unwrap_or(number.len()));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let sign = if integer.starts_with('-') { "-" } else { "" };
    let integer = integer.trim_start_matches(['+', '-', '0']);
    let integer = if integer.is_empty() { "0" } else { integer };
    let fraction = if fraction.is_empty() { "0" } else { fraction };
    out.extend([sign, integer, ".", fraction, exponent]);
}

/// Rewrites `text` with `.` as its decimal separator and no thousands separators.
///
/// Returns `None` if its digit groups are not valid under `separators`.
pub fn delocalize(text: &str, separators: Separators) -> Option<String> {
    let (integer, fraction) = text.split_at(text.find(separators.decimal).unwrap_or(text.len()));
    let (sign, integer) = integer.split_at(usize::from(integer.starts_with(['+', '-'])));
    // Producers use different space characters between groups, so a space matches all of them.
    let is_separator = |character: char| match separators.thousands {
        Some(space) if space.is_whitespace() => {
            matches!(character, ' ' | '\u{a0}' | '\u{202f}') || character == space
        }
        thousands => thousands == Some(character),
    };

    let mut normalized = sign.to_owned();
    let is_grouped = integer.contains(is_separator);
    for (index, group) in integer.split(is_separator).enumerate() {
        let has_valid_length = if index == 0 {
            (1..=3).contains(&group.len()) && !group.starts_with('0')
        } else {
            group.len() == 3
        };
        if group.contains('.')
            || is_grouped && !(has_valid_length && group.bytes().all(|byte| byte.is_ascii_digit()))
        {
            return None;
        }
        normalized.push_str(group);
    }

    if let Some(fraction) = fraction.strip_prefix(separators.decimal) {
        normalized.extend([".", fraction]);
    }
    Some(normalized)
}
