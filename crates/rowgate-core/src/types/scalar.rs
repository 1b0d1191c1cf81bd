//! Converts one raw value to each scalar type.
//!
//! Each type has a fast path, which accepts only text that is already in canonical form, and a slow
//! path, which accepts every convertible value and writes its canonical form.

use std::borrow::Cow;

use super::{
    ConversionError, ConversionOptions, LogicalType, Tag, Value,
    number::{self, Digits, POWERS_OF_TEN},
    temporal,
};

/// The conversion from text to one scalar type.
pub trait Scalar {
    /// The representation in an Arrow array.
    type Native: Copy + Default;

    /// Returns whether `tag` is the type's JSON representation, which needs no coercion.
    fn is_native_tag(tag: Tag) -> bool;

    /// Returns whether [`Self::parse_fast_path`] may be called on values with `tag`.
    fn has_fast_path(options: &ConversionOptions, tag: Tag) -> bool;

    /// Parses canonical text. Returns `None` if `bytes` needs the slow path.
    fn parse_fast_path(options: &ConversionOptions, bytes: &[u8]) -> Option<Self::Native>;

    /// Converts the trimmed `value`, and appends its canonical text to `canonical`.
    fn parse_slow_path(
        options: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<Self::Native, ConversionError>;
}

/// Converts to `int`.
pub struct Int;

impl Scalar for Int {
    type Native = i64;

    fn is_native_tag(tag: Tag) -> bool {
        tag == Tag::Number
    }

    fn has_fast_path(_: &ConversionOptions, _: Tag) -> bool {
        true
    }

    #[inline(always)]
    fn parse_fast_path(_: &ConversionOptions, bytes: &[u8]) -> Option<i64> {
        let (unscaled, scale) = number::parse_small_decimal(bytes)?;
        (scale == 0 && bytes != b"-0").then_some(unscaled)
    }

    fn parse_slow_path(
        options: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<i64, ConversionError> {
        let unscaled = options.parse_unscaled(&options.normalize_exact_number(value)?, 0)?;
        let integer = i64::try_from(unscaled).map_err(|_| ConversionError::OutOfRange)?;
        canonical.push_str(itoa::Buffer::new().format(integer));
        Ok(integer)
    }
}

/// Converts to the unscaled value of a `decimal`.
pub struct Decimal;

impl Decimal {
    fn get_precision_and_scale(options: &ConversionOptions) -> (u8, u8) {
        match options.logical_type {
            LogicalType::Decimal { precision, scale } => (precision, scale),
            _ => (38, 0),
        }
    }
}

impl Scalar for Decimal {
    type Native = i128;

    fn is_native_tag(tag: Tag) -> bool {
        tag == Tag::Number
    }

    fn has_fast_path(options: &ConversionOptions, tag: Tag) -> bool {
        // The fast path parses 18 digits, so rescaling by up to 20 cannot overflow.
        let (_, scale) = Self::get_precision_and_scale(options);
        options.has_standard_separators(tag) && options.round.is_none() && scale <= 20
    }

    #[inline(always)]
    fn parse_fast_path(options: &ConversionOptions, bytes: &[u8]) -> Option<i128> {
        let (parsed, parsed_scale) = number::parse_small_decimal(bytes)?;
        let (precision, scale) = Self::get_precision_and_scale(options);
        let unscaled =
            i128::from(parsed) * POWERS_OF_TEN[usize::from(scale).checked_sub(parsed_scale)?];
        (unscaled.abs() < POWERS_OF_TEN[usize::from(precision)]).then_some(unscaled)
    }

    fn parse_slow_path(
        options: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<i128, ConversionError> {
        let (precision, scale) = Self::get_precision_and_scale(options);
        let text = options.normalize_exact_number(value)?;
        let unscaled = options.parse_unscaled(&text, scale)?;
        if unscaled.abs() >= POWERS_OF_TEN[usize::from(precision)] {
            return Err(ConversionError::OutOfRange);
        }

        let output_scale = options.round.unwrap_or(scale).min(scale);
        let input_scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        if number::is_json_number(text.as_bytes())
            && input_scale <= output_scale.into()
            && !text.contains(['e', 'E'])
        {
            canonical.push_str(&text);
        } else {
            let rescaled = unscaled / POWERS_OF_TEN[usize::from(scale - output_scale)];
            number::write_scaled(
                itoa::Buffer::new().format(rescaled),
                output_scale.into(),
                canonical,
            );
        }
        Ok(unscaled)
    }
}

/// Converts to `float`.
pub struct Float;

impl Scalar for Float {
    type Native = f64;

    fn is_native_tag(tag: Tag) -> bool {
        tag == Tag::Number
    }

    fn has_fast_path(options: &ConversionOptions, tag: Tag) -> bool {
        options.has_standard_separators(tag)
            && options.round.is_none()
            && (tag == Tag::Number || tag.is_untyped())
    }

    #[inline(always)]
    fn parse_fast_path(_: &ConversionOptions, bytes: &[u8]) -> Option<f64> {
        if let Some(float) = number::parse_float_fast_path(bytes) {
            return Some(float);
        }
        let float: f64 = fast_float2::parse(bytes).ok()?;
        (number::is_json_number(bytes) && float.is_normal()).then_some(float)
    }

    fn parse_slow_path(
        options: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<f64, ConversionError> {
        let mut text = options.normalize_number(value)?;
        let digits = Digits::parse(&text).ok_or(ConversionError::TypeMismatch)?;
        let mut is_zero = digits.is_zero();
        if let Some(round) = options.round
            && digits.to_unscaled_exact(round.into()) == Err(ConversionError::PrecisionLoss)
        {
            let unscaled = digits.to_unscaled_rounded(round.into())?;
            let mut rounded = String::new();
            number::write_scaled(itoa::Buffer::new().format(unscaled), round.into(), &mut rounded);
            is_zero = unscaled == 0;
            text = Cow::Owned(rounded);
        }

        let is_unchanged =
            (value.tag == Tag::Number || value.tag.is_untyped()) && text == value.text;
        if is_unchanged && number::is_json_number(text.as_bytes()) {
            canonical.push_str(&text);
        } else {
            number::write_with_point(&text, canonical);
        }

        let float: f64 =
            fast_float2::parse(&*canonical).map_err(|_| ConversionError::TypeMismatch)?;
        let has_underflowed = float == 0.0 && !is_zero;
        if !float.is_finite() || has_underflowed {
            return Err(ConversionError::OutOfRange);
        }
        Ok(float)
    }
}

/// Converts to `bool`.
pub struct Bool;

impl Scalar for Bool {
    type Native = bool;

    fn is_native_tag(tag: Tag) -> bool {
        tag == Tag::Bool
    }

    fn has_fast_path(_: &ConversionOptions, _: Tag) -> bool {
        true
    }

    #[inline(always)]
    fn parse_fast_path(_: &ConversionOptions, bytes: &[u8]) -> Option<bool> {
        (bytes == b"true" || bytes == b"false").then_some(bytes.len() == 4)
    }

    fn parse_slow_path(
        _: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<bool, ConversionError> {
        let matches_any = |literals: [&str; 5]| {
            literals.iter().any(|literal| literal.eq_ignore_ascii_case(value.text))
        };
        let is_true = matches_any(["true", "t", "yes", "y", "1"]);
        if !is_true && !matches_any(["false", "f", "no", "n", "0"]) {
            return Err(ConversionError::TypeMismatch);
        }
        canonical.push_str(if is_true { "true" } else { "false" });
        Ok(is_true)
    }
}

/// Converts to `date`, as days since the Unix epoch.
pub struct Date;

impl Scalar for Date {
    type Native = i32;

    fn is_native_tag(tag: Tag) -> bool {
        tag.is_string()
    }

    fn has_fast_path(options: &ConversionOptions, tag: Tag) -> bool {
        options.is_iso(tag)
    }

    #[inline(always)]
    fn parse_fast_path(_: &ConversionOptions, bytes: &[u8]) -> Option<i32> {
        temporal::parse_date(bytes).ok()
    }

    fn parse_slow_path(
        options: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<i32, ConversionError> {
        options.normalize_temporal(value, canonical)?;
        let timestamp = temporal::parse_timestamp(canonical.as_bytes())?;
        if timestamp.micros != 0 || !get_submicrosecond_digits(canonical).is_empty() {
            return Err(ConversionError::TimeOfDayLoss);
        }
        canonical.truncate("YYYY-MM-DD".len());
        Ok(timestamp.days)
    }
}

/// Returns the fraction digits of the time in `text` after the sixth, without trailing zeros.
pub fn get_submicrosecond_digits(text: &str) -> &str {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = &fraction[..fraction.bytes().take_while(u8::is_ascii_digit).count()];
    digits.get(6..).unwrap_or("").trim_end_matches('0')
}

/// Converts to `time`, as microseconds since midnight.
pub struct Time;

impl Scalar for Time {
    type Native = i64;

    fn is_native_tag(tag: Tag) -> bool {
        tag.is_string()
    }

    fn has_fast_path(options: &ConversionOptions, tag: Tag) -> bool {
        options.is_iso(tag)
    }

    #[inline(always)]
    fn parse_fast_path(_: &ConversionOptions, bytes: &[u8]) -> Option<i64> {
        let (micros, rest) = temporal::parse_time(bytes).ok()?;
        rest.is_empty().then_some(micros)
    }

    fn parse_slow_path(
        options: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<i64, ConversionError> {
        options.normalize_temporal(value, canonical)?;
        match temporal::parse_time(canonical.as_bytes())? {
            (micros, []) => Ok(micros),
            _ => Err(ConversionError::NotIso8601),
        }
    }
}

/// Converts to `timestamp`, as microseconds since the Unix epoch.
pub struct Timestamp;

impl Scalar for Timestamp {
    type Native = i64;

    fn is_native_tag(tag: Tag) -> bool {
        tag.is_string()
    }

    fn has_fast_path(options: &ConversionOptions, tag: Tag) -> bool {
        options.is_iso(tag)
    }

    #[inline(always)]
    fn parse_fast_path(options: &ConversionOptions, bytes: &[u8]) -> Option<i64> {
        temporal::parse_timestamp(bytes).ok()?.to_utc_micros(&options.zone.rules).ok()
    }

    fn parse_slow_path(
        options: &ConversionOptions,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<i64, ConversionError> {
        options.normalize_temporal(value, canonical)?;
        let timestamp = temporal::parse_timestamp(canonical.as_bytes())?;
        let offset = timestamp.resolve_offset(&options.zone.rules)?;
        if timestamp.offset.is_none() && !options.is_iso(value.tag) && offset % 60 == 0 {
            temporal::write_offset(offset, canonical);
        }
        timestamp.to_utc_micros(&options.zone.rules)
    }
}
