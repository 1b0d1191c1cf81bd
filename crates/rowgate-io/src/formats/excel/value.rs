//! A spreadsheet cell's value, and its mapping to a Rowgate value.

use calamine::{ExcelDateTime, ExcelDateTimeType};
use rowgate_core::types::{LogicalType, Tag};

use super::number_format::{NumberFormat, apply_padding};

/// The smallest integer that exceeds Excel's precision of 15 significant digits.
const MIN_INEXACT_INTEGER: f64 = 1e15;

/// The serial number of 10000-01-01, the first date that Excel cannot represent.
const MAX_SERIAL_DAYS: f64 = 2_958_466.0;

const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;
const MILLISECONDS_PER_HOUR: f64 = 3_600_000.0;

#[derive(Debug, Clone, PartialEq)]
pub enum CellValue {
    Text(String),
    /// Text that is not trimmed and may be empty, like a quoted cell in CSV.
    ExactText(String),
    /// A JSON number, and its text under a zero-padding format.
    Number {
        digits: String,
        padded: Option<String>,
    },
    /// A large number that was stored without all of its integer digits.
    InexactNumber(String),
    Bool(bool),
    /// A date, a time or a duration in ISO 8601.
    Temporal(String),
    /// An error value, such as `#N/A`.
    Error(String),
}

impl CellValue {
    /// Parses the `stored` text of a numeric cell. Returns `None` if it is not a finite number.
    ///
    /// `is_1904` selects the workbook's date system, in which day zero is 1904-01-01.
    pub fn parse_number(stored: &str, format: &NumberFormat, is_1904: bool) -> Option<Self> {
        let number: f64 = stored.parse().ok().filter(|number: &f64| number.is_finite())?;
        let to_temporal = |serial_type| {
            Some(Self::from_serial(&ExcelDateTime::new(number, serial_type, is_1904)))
        };
        match format {
            NumberFormat::DateTime => return to_temporal(ExcelDateTimeType::DateTime),
            NumberFormat::Duration => return to_temporal(ExcelDateTimeType::TimeDelta),
            NumberFormat::General | NumberFormat::Text | NumberFormat::ZeroPadded(_) => {}
        }

        let (integer_part, fraction) = stored.split_once('.').unwrap_or((stored, ""));
        let is_integer = fraction.bytes().all(|digit| digit == b'0');
        let stored_integer = if is_integer { integer_part.parse::<i128>().ok() } else { None };
        let digits = match stored_integer {
            Some(integer) => integer.to_string(),
            None if number.abs() >= MIN_INEXACT_INTEGER => {
                return Some(Self::InexactNumber(format!("{number:E}")));
            }
            // Round to 15 significant digits, as Excel does for display.
            None => format!("{number:.14e}").parse::<f64>().ok()?.to_string(),
        };
        let padded = match format {
            NumberFormat::ZeroPadded(pattern)
                if digits.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                Some(apply_padding(pattern, &digits))
            }
            _ => None,
        };
        Some(Self::Number { digits, padded })
    }

    /// Formats `serial` as a date if it is at midnight, as a time if it is on day zero or is a
    /// duration, and otherwise as a timestamp.
    pub fn from_serial(serial: &ExcelDateTime) -> Self {
        let days = serial.as_f64();
        if !(0.0..MAX_SERIAL_DAYS).contains(&days) {
            return Self::Temporal(days.to_string());
        }
        let (year, month, day, hour, minute, second, millisecond) = serial.to_ymd_hms_milli();
        let fraction = if millisecond == 0 { String::new() } else { format!(".{millisecond:03}") };
        let date = format!("{year:04}-{month:02}-{day:02}");
        let minutes_and_seconds = format!("{minute:02}:{second:02}{fraction}");
        Self::Temporal(if serial.is_duration() || days < 1.0 {
            let hours = ((days * MILLISECONDS_PER_DAY).round() / MILLISECONDS_PER_HOUR) as u64;
            format!("{hours:02}:{minutes_and_seconds}")
        } else if (hour, minute, second, millisecond) == (0, 0, 0, 0) {
            date
        } else {
            format!("{date}T{hour:02}:{minutes_and_seconds}")
        })
    }

    /// Returns the tag and the text of this value in a column whose field has `field_type`.
    pub fn to_tagged_text(&self, field_type: LogicalType) -> (Tag, &str) {
        match self {
            Self::Text(text) | Self::ExactText(text) => (Tag::Quoted, text),
            Self::Number { padded: Some(padded), .. } if field_type == LogicalType::String => {
                (Tag::Quoted, padded)
            }
            Self::Number { digits, .. } => (Tag::Number, digits),
            Self::InexactNumber(text)
                if matches!(field_type, LogicalType::Float | LogicalType::Any) =>
            {
                (Tag::Number, text)
            }
            Self::Bool(value) => (Tag::Bool, if *value { "true" } else { "false" }),
            Self::Temporal(text) => (Tag::Literal, text),
            Self::InexactNumber(text) | Self::Error(text) => (Tag::Error, text),
        }
    }

    pub fn as_text(&self) -> &str {
        self.to_tagged_text(LogicalType::Any).1
    }
}
