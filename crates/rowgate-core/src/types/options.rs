//! The options that control the conversion of one field.

use std::borrow::Cow;

use arrow::datatypes::DataType;

use super::{
    ConversionError, LogicalType, Separators, Tag, Value, Zone,
    number::{self, Digits},
    scalar::Scalar,
    temporal,
};

/// The settings that determine how one field's text is converted.
#[derive(Debug, Clone)]
pub struct ConversionOptions {
    /// The target type.
    pub logical_type: LogicalType,
    /// Whether to trim whitespace and convert values of other JSON types.
    pub coerce: bool,
    /// The separators of numbers in text.
    pub separators: Separators,
    /// The scale to which numbers are rounded. With `None`, excess digits are an error.
    pub round: Option<u8>,
    /// strftime patterns. If empty, dates and times must be ISO 8601.
    pub datetime_formats: Vec<String>,
    /// The time zone of timestamps that have no offset.
    pub zone: Zone,
}

impl ConversionOptions {
    /// Returns the Arrow type of converted values. Untyped and nested values are stored as text.
    pub fn data_type(&self) -> DataType {
        self.logical_type.to_arrow(&self.zone)
    }

    /// Returns whether `value` is an empty table cell, which is null except in a string or untyped field.
    pub fn is_blank(&self, value: Value<'_>) -> bool {
        let text = if self.coerce { value.text.trim() } else { value.text };
        value.tag.is_untyped()
            && text.is_empty()
            && !matches!(self.logical_type, LogicalType::String | LogicalType::Any)
    }

    /// Returns whether a value with `tag` may be converted to `S`.
    pub fn accepts_tag<S: Scalar>(&self, tag: Tag) -> bool {
        let is_coercible = !tag.is_nested() && tag != Tag::Error;
        S::is_native_tag(tag)
            || tag.is_untyped()
            || tag == Tag::Literal
            || self.coerce && is_coercible
    }

    /// Returns whether a value with `tag` is valid in a string field.
    pub fn accepts_as_string(&self, tag: Tag) -> bool {
        tag.is_textual() || tag == Tag::Number && self.coerce
    }

    /// Converts `value` by the slow path of `S`, and appends its canonical text to `canonical`.
    pub fn convert_value<S: Scalar>(
        &self,
        value: Value<'_>,
        canonical: &mut String,
    ) -> Result<S::Native, ConversionError> {
        if !self.accepts_tag::<S>(value.tag) {
            return Err(if value.tag.is_nested() {
                ConversionError::TypeMismatch
            } else {
                ConversionError::CoercionDisabled
            });
        }
        let text = if self.coerce { value.text.trim() } else { value.text };
        S::parse_slow_path(self, Value::new(value.tag, text), canonical)
    }

    /// Returns the number in `value` with `.` as its decimal separator and no thousands separators.
    pub fn normalize_number<'a>(&self, value: Value<'a>) -> Result<Cow<'a, str>, ConversionError> {
        let is_normalized = self.separators.decimal == '.' && Digits::parse(value.text).is_some();
        if is_normalized || matches!(value.tag, Tag::Number | Tag::Literal) {
            return Ok(Cow::Borrowed(value.text));
        }

        if let Some(normalized) = number::delocalize(value.text, self.separators)
            && Digits::parse(&normalized).is_some()
        {
            return Ok(Cow::Owned(normalized));
        }

        let is_number_character =
            |c| matches!(c, '0'..='9' | ',' | '.' | ' ' | '\'' | '\u{a0}' | '\u{202f}' | '-');
        if value.text.contains([',', '.']) && value.text.chars().all(is_number_character) {
            Err(ConversionError::InvalidSeparators)
        } else {
            Err(ConversionError::TypeMismatch)
        }
    }

    /// Like [`Self::normalize_number`], but rejects truncated scientific notation in text.
    pub(super) fn normalize_exact_number<'a>(
        &self,
        value: Value<'a>,
    ) -> Result<Cow<'a, str>, ConversionError> {
        let text = self.normalize_number(value)?;
        let is_text = value.tag.is_string() || value.tag.is_untyped();
        if is_text && number::has_lost_digits(&text) {
            return Err(ConversionError::LostDigits);
        }
        Ok(text)
    }

    /// Parses `text`, applies `round`, and returns the unscaled value at `scale`.
    pub(super) fn parse_unscaled(&self, text: &str, scale: u8) -> Result<i128, ConversionError> {
        let digits = Digits::parse(text).ok_or(ConversionError::TypeMismatch)?;
        if let Some(round) = self.round
            && digits.to_unscaled_exact(round.min(scale).into())
                == Err(ConversionError::PrecisionLoss)
        {
            let mut buffer = itoa::Buffer::new();
            let rounded_text = buffer.format(digits.to_unscaled_rounded(round.into())?);
            let rounded = Digits::parse(rounded_text).ok_or(ConversionError::TypeMismatch)?;
            return rounded.to_unscaled_exact(i32::from(scale) - i32::from(round));
        }
        digits.to_unscaled_exact(scale.into())
    }

    /// Returns whether a number with `tag` has `.` as its decimal separator.
    pub(super) fn has_standard_separators(&self, tag: Tag) -> bool {
        self.separators.decimal == '.' || matches!(tag, Tag::Number | Tag::Literal)
    }

    /// Returns whether a date or time with `tag` is parsed as ISO 8601.
    pub(super) fn is_iso(&self, tag: Tag) -> bool {
        tag == Tag::Literal || tag.is_textual() && self.datetime_formats.is_empty()
    }

    /// Writes the date or time in `value` to `out`, in the ISO 8601 form that [`temporal`] parses.
    pub(super) fn normalize_temporal(
        &self,
        value: Value<'_>,
        out: &mut String,
    ) -> Result<(), ConversionError> {
        let is_time_only = self.logical_type == LogicalType::Time;
        if self.datetime_formats.is_empty() || value.tag == Tag::Literal {
            match value.tag {
                Tag::Bool => return Err(ConversionError::TypeMismatch),
                Tag::Number => return Err(ConversionError::NotIso8601),
                _ if is_time_only => temporal::normalize_time(value.text, out),
                _ => temporal::normalize_timestamp(value.text, out),
            }
            return Ok(());
        }

        // An error from a format that matched is more specific than a mismatch.
        let mut error = ConversionError::FormatMismatch;
        for format in &self.datetime_formats {
            out.clear();
            match temporal::reformat_as_iso(format, value.text, is_time_only, out) {
                Ok(()) => return Ok(()),
                Err(ConversionError::FormatMismatch) => {}
                Err(specific_error) => error = specific_error,
            }
        }
        Err(error)
    }
}
