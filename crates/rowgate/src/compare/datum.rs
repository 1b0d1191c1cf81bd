//! The canonical form of a value, which is independent of how its source wrote it.

use std::cmp::Ordering;

use rowgate_core::{
    json,
    types::{
        Tag, Value,
        number::{Digits, write_scaled},
        temporal,
    },
};

/// The largest scale of a [`Datum::SmallDecimal`]. The row encoding stores it in four bits.
pub(crate) const MAX_SMALL_SCALE: usize = 15;

/// The largest unscaled magnitude of a [`Datum::SmallDecimal`], which shares an `i64` with its scale.
pub(crate) const MAX_SMALL_MAGNITUDE: u64 = (1 << 59) - 1;

/// A value in canonical form. Two values are equal exactly if their `Datum`s are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum<'a> {
    /// A null or a missing value.
    Null,
    /// A boolean.
    Bool(bool),
    /// An unscaled integer and its scale, with no trailing zero in the fraction.
    SmallDecimal(i64, u8),
    /// The canonical text of a number that does not fit [`Self::SmallDecimal`].
    BigDecimal(&'a str),
    /// Days since the Unix epoch.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// Seconds since the Unix epoch, and the nanoseconds within that second.
    Timestamp(i64, u32),
    /// A string, or a value that did not convert.
    Text(&'a str),
    /// The canonical JSON of an object, a list, or the JSON value `null` in a JSON column.
    Json(&'a str),
}

impl<'a> Datum<'a> {
    /// Returns `unscaled` × 10^-`scale`, or `None` if it does not fit [`Self::SmallDecimal`].
    #[inline(always)]
    pub(crate) fn from_scaled(mut unscaled: i64, mut scale: usize) -> Option<Self> {
        while scale > 0 && unscaled % 10 == 0 {
            unscaled /= 10;
            scale -= 1;
        }
        let fits = scale <= MAX_SMALL_SCALE && unscaled.unsigned_abs() <= MAX_SMALL_MAGNITUDE;
        fits.then_some(Self::SmallDecimal(unscaled, scale as u8))
    }

    /// Returns the number `digits`. The text of a [`Self::BigDecimal`] is written to `buffer`.
    pub(crate) fn from_digits(digits: Digits<'_>, buffer: &'a mut Vec<u8>) -> Self {
        let scale = (-digits.exponent()).clamp(0, MAX_SMALL_SCALE as i64 + 1);
        if let Ok(unscaled) = digits.to_unscaled_exact(scale as i32)
            && let Ok(unscaled) = i64::try_from(unscaled)
            && let Some(datum) = Self::from_scaled(unscaled, scale as usize)
        {
            return datum;
        }

        buffer.clear();
        digits.write_canonical(buffer);
        Self::BigDecimal(str::from_utf8(buffer).expect("a canonical number is ASCII"))
    }

    /// Returns the timestamp `micros` after the Unix epoch, plus `extra_nanos`.
    #[inline(always)]
    pub(crate) fn from_micros(micros: i64, extra_nanos: u32) -> Self {
        let seconds = micros.div_euclid(1_000_000);
        let nanos = micros.rem_euclid(1_000_000) as u32 * 1_000 + extra_nanos;
        Self::Timestamp(seconds, nanos)
    }

    /// Appends the canonical text of the value to `out`, and returns the tag of that text.
    pub fn write_text(self, out: &mut String) -> Tag {
        match self {
            Self::Null => {}
            Self::Bool(value) => out.push_str(if value { "true" } else { "false" }),
            Self::SmallDecimal(unscaled, scale) => {
                write_scaled(itoa::Buffer::new().format(unscaled), scale.into(), out)
            }
            Self::BigDecimal(text) | Self::Text(text) | Self::Json(text) => out.push_str(text),
            Self::Date(days) => temporal::write_date(days, out),
            Self::Time(nanos) => temporal::write_time(nanos, out),
            Self::Timestamp(..) => {
                temporal::write_datetime(self.to_nanos().unwrap_or_default(), 'T', out);
                out.push('Z');
            }
        }

        match self {
            Self::Null => Tag::Null,
            Self::Bool(_) => Tag::Bool,
            Self::SmallDecimal(..) | Self::BigDecimal(_) => Tag::Number,
            Self::Text(_) => Tag::Text,
            Self::Json(_) => Tag::Object,
            Self::Date(_) | Self::Time(_) | Self::Timestamp(..) => Tag::Literal,
        }
    }

    /// Converts the value to JSON. Dates and times become ISO 8601 strings.
    pub fn to_json(self) -> serde_json::Value {
        let mut text = String::new();
        let tag = self.write_text(&mut text);
        convert_to_json(Value::new(tag, &text))
    }

    /// Returns the canonical text of a number, or `None` for any other value.
    pub fn to_number_text(self) -> Option<String> {
        if !matches!(self, Self::SmallDecimal(..) | Self::BigDecimal(_)) {
            return None;
        }
        let mut text = String::new();
        self.write_text(&mut text);
        Some(text)
    }

    /// Returns nanoseconds since the Unix epoch for a date or a timestamp, or since midnight for a
    /// time. Returns `None` for any other value.
    pub fn to_nanos(self) -> Option<i128> {
        match self {
            Self::Date(days) => {
                Some(i128::from(days) * i128::from(temporal::MICROS_PER_DAY) * 1_000)
            }
            Self::Time(nanos) => Some(nanos.into()),
            Self::Timestamp(seconds, nanos) => {
                Some(i128::from(seconds) * 1_000_000_000 + i128::from(nanos))
            }
            _ => None,
        }
    }

    /// Orders values for output. Unlike [`Ord`], it orders numbers of any scale by their value.
    pub fn compare_for_display(self, other: Datum<'_>) -> Ordering {
        match (self, other) {
            (Self::SmallDecimal(left, left_scale), Datum::SmallDecimal(right, right_scale)) => {
                if left_scale == right_scale {
                    return left.cmp(&right);
                }
                let rescale = |unscaled, scale: u8| i128::from(unscaled) * 10i128.pow(scale.into());
                rescale(left, right_scale).cmp(&rescale(right, left_scale))
            }
            (
                Self::SmallDecimal(..) | Self::BigDecimal(_),
                Datum::SmallDecimal(..) | Datum::BigDecimal(_),
            ) => {
                let left_text = self.to_number_text().unwrap_or_default();
                let right_text = other.to_number_text().unwrap_or_default();
                match (Digits::parse(&left_text), Digits::parse(&right_text)) {
                    (Some(left), Some(right)) => left.compare(&right),
                    _ => Ordering::Equal,
                }
            }
            _ => Datum::cmp(&self, &other),
        }
    }
}

/// Converts `value` to JSON. A value that exceeds serde_json's nesting limit becomes a string.
pub fn convert_to_json(value: Value<'_>) -> serde_json::Value {
    let mut json = Vec::new();
    json::write_value(&mut json, value);
    serde_json::from_slice(&json).unwrap_or_else(|_| value.text.into())
}
