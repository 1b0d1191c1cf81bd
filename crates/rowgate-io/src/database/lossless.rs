//! Formats a value for a column, and rejects one that the database would silently alter.

use std::{borrow::Cow, fmt, str::FromStr};

use rowgate_core::{
    json::{self, Lexer},
    types::{
        Tag, Value, Zone,
        number::{Digits, is_json_number},
        temporal::{self, ParsedTimestamp},
    },
};

use super::TypeFamily;

/// The finest precision of a loaded timestamp: microseconds.
const MAX_TIMESTAMP_PRECISION: u32 = 6;

/// The change that a column would make to a value.
///
/// It is displayed as the verb in "the column would … a value". Dead-letter records carry that
/// sentence as their `error_reason`, so its wording must not change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alteration {
    /// The value has more significant digits than the column.
    Round,
    /// A number inside a JSON document has more significant digits than the column.
    RoundJsonNumber,
    /// Characters or components of the value would be dropped.
    Truncate,
    /// The text is malformed, or its interpretation depends on the session's settings.
    Reinterpret,
    /// The local time does not exist in the time zone.
    Shift,
    /// The local time occurs twice in the time zone, and would be read as the first occurrence.
    LoseOffset,
}

impl fmt::Display for Alteration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Round => "round",
            Self::RoundJsonNumber => "round a number in",
            Self::Truncate => "cut",
            Self::Reinterpret => "have to guess at",
            Self::Shift => "shift",
            Self::LoseOffset => "lose the UTC offset, in a repeated DST hour, of",
        })
    }
}

type Formatted<'a> = Result<Cow<'a, str>, Alteration>;

impl TypeFamily {
    /// Formats the non-null `value` as text that a column of this family stores exactly.
    ///
    /// `is_float` is whether the source type is a float, so that a 64-bit float column loses no
    /// precision. `zone` is the time zone of timestamps without an offset.
    pub(crate) fn format_losslessly<'a>(
        self,
        value: Value<'a>,
        is_float: bool,
        zone: &Zone,
    ) -> Formatted<'a> {
        let text = value.text;
        match self {
            Self::Exact { .. } | Self::IntegerBool | Self::IntOrFloat if value.tag == Tag::Bool => {
                Ok(Cow::Borrowed(if text == "true" { "1" } else { "0" }))
            }
            Self::IntegerBool => format_exact_number(text, 0),
            Self::Exact { scale, .. } => format_exact_number(text, scale),
            Self::Year if text.len() != 4 => Err(Alteration::Reinterpret),
            Self::Enum { has_numeric_labels: false } if parse_number(text).is_some() => {
                Err(Alteration::Reinterpret)
            }
            // A string such as "007" would be stored as the number 7.
            Self::IntOrFloat
                if value.tag.is_string()
                    && parse_number(text).is_some()
                    && !is_json_number(text.as_bytes()) =>
            {
                Err(Alteration::Truncate)
            }
            Self::IntOrFloat if text.parse::<i64>().is_ok() => Ok(text.into()),
            Self::Float64 | Self::IntOrFloat if !is_float => format_float::<f64>(text),
            Self::Float32 => format_float::<f32>(text),
            Self::Text { max_length, .. }
                if text.len() > max_length && text.chars().count() > max_length =>
            {
                Err(Alteration::Truncate)
            }
            Self::Json if is_json_string(value) => Ok(json::quote_string(text).into()),
            Self::Time { precision } => format_time(text, precision),
            Self::Date | Self::Timestamp { .. } if matches!(text, "infinity" | "-infinity") => {
                Ok(text.into())
            }
            Self::Date => format_date(text),
            Self::Timestamp { precision, has_time_zone } => {
                format_timestamp(text, precision, has_time_zone, zone)
            }
            _ => Ok(text.into()),
        }
    }
}

fn parse_number(text: &str) -> Option<Digits<'_>> {
    Digits::parse(text.trim())
}

/// Text that is not a number is returned unchanged, for the database to reject.
fn format_exact_number(text: &str, scale: i32) -> Formatted<'_> {
    let Some(number) = parse_number(text) else { return Ok(text.into()) };
    let unscaled = number.shift_exponent(scale.into());
    if !unscaled.is_integer() {
        return Err(Alteration::Round);
    }

    // An integer column may reject `4.0` or `1e3`.
    if scale == 0
        && let Ok(integer) = unscaled.to_unscaled_exact(0)
    {
        return Ok(integer.to_string().into());
    }
    Ok(text.into())
}

/// Checks that the number in `text` is unchanged by a round trip through the float type `F`.
fn format_float<F: FromStr + fmt::LowerExp>(text: &str) -> Formatted<'_> {
    if let Some(number) = parse_number(text)
        && let Ok(float) = text.parse::<F>()
        && Digits::parse(&format!("{float:e}")).is_none_or(|stored| stored.compare(&number).is_ne())
    {
        return Err(Alteration::Round);
    }
    Ok(text.into())
}

/// Whether `value` must be quoted to be JSON. Untyped text that is valid JSON is a document.
fn is_json_string(value: Value<'_>) -> bool {
    let is_valid_json = || Lexer::new(value.text).read_value(0..value.text.len()).is_ok();
    value.tag.is_textual() && !(value.tag.is_untyped() && is_valid_json())
}

fn format_time(text: &str, precision: u32) -> Formatted<'_> {
    if count_fraction_digits(text) > precision as usize {
        return Err(Alteration::Round);
    }

    let has_suffix = matches!(temporal::parse_time(text.as_bytes()), Ok((_, [_, ..])));
    if has_suffix || text.contains('T') {
        return Err(Alteration::Truncate);
    }

    // PostgreSQL ignores the offset of `10:00+05`, and evaluates keywords such as `now`.
    let has_offset = text.trim_start_matches('-').contains(['+', '-', 'Z']);
    if has_offset || !text.contains(|character: char| character.is_ascii_digit()) {
        return Err(Alteration::Reinterpret);
    }
    Ok(text.into())
}

/// Parses `text` as ISO 8601, and also returns its normalized form. The database would interpret
/// any other format according to its own settings.
fn parse_iso_timestamp(text: &str) -> Result<(ParsedTimestamp, String), Alteration> {
    let mut normalized = String::new();
    temporal::normalize_timestamp(text, &mut normalized);
    let timestamp =
        temporal::parse_timestamp(normalized.as_bytes()).map_err(|_| Alteration::Reinterpret)?;
    Ok((timestamp, normalized))
}

fn format_date(text: &str) -> Formatted<'_> {
    let (timestamp, mut normalized) = parse_iso_timestamp(text)?;
    if timestamp.micros != 0 {
        return Err(Alteration::Truncate);
    }
    normalized.truncate("YYYY-MM-DD".len());
    Ok(normalized.into())
}

/// Formats `text` without an offset: in UTC if the column `has_time_zone`, and otherwise in `zone`.
fn format_timestamp<'a>(
    text: &str,
    precision: u32,
    has_time_zone: bool,
    zone: &Zone,
) -> Formatted<'a> {
    let (timestamp, mut buffer) = parse_iso_timestamp(text)?;
    let utc_micros = timestamp.to_utc_micros(&zone.rules).map_err(|_| Alteration::Shift)?;
    if count_fraction_digits(&buffer) > precision.min(MAX_TIMESTAMP_PRECISION) as usize {
        return Err(Alteration::Round);
    }

    let micros = if has_time_zone { utc_micros } else { convert_to_local(utc_micros, zone)? };
    buffer.clear();
    temporal::write_datetime(i128::from(micros) * 1000, ' ', &mut buffer);
    Ok(buffer.into())
}

/// Converts an instant to the local time in `zone`, unless that would read back as another instant.
fn convert_to_local(utc_micros: i64, zone: &Zone) -> Result<i64, Alteration> {
    let instant = jiff::Timestamp::from_microsecond(utc_micros).unwrap_or(jiff::Timestamp::MAX);
    let offset_seconds = zone.rules.to_offset(instant).seconds();
    let local_micros = utc_micros + i64::from(offset_seconds) * 1_000_000;

    let local = ParsedTimestamp {
        days: local_micros.div_euclid(temporal::MICROS_PER_DAY) as i32,
        micros: local_micros.rem_euclid(temporal::MICROS_PER_DAY),
        offset: None,
    };
    if local.to_utc_micros(&zone.rules) != Ok(utc_micros) {
        return Err(Alteration::LoseOffset);
    }
    Ok(local_micros)
}

/// Returns the largest number of significant digits after any decimal point in `text`.
pub fn count_fraction_digits(text: &str) -> usize {
    let count_digits = |fraction: &str| {
        let length = fraction.bytes().take_while(u8::is_ascii_digit).count();
        fraction[..length].trim_end_matches('0').len()
    };
    text.split('.').skip(1).map(count_digits).max().unwrap_or(0)
}
