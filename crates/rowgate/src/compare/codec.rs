//! Decodes the values of one column on one side into their canonical form.

use rowgate_core::{
    Contract,
    json::{Lexer, write_canonical},
    types::{
        ConversionOptions, LogicalType, Tag, Value, Zone,
        number::{Digits, parse_small_decimal},
        scalar::{self, Scalar, get_submicrosecond_digits},
        temporal,
    },
};

use super::{ColumnProfile, ComparisonType, Datum, NestedCodec};

/// The length of `YYYY-MM-DDTHH:MM:SS.ffffff`.
const MICROSECOND_TIMESTAMP_LENGTH: usize = 26;

/// The maximum digit count at which every decimal is the shortest representation of its nearest
/// `f64`.
const FLOAT_DIGITS: usize = 15;

/// The exact decimal expansion of an `f64` has fewer significant digits than this.
const MAX_EXPANDED_FLOAT_DIGITS: i64 = 800;

/// The byte offsets of the hyphens in a hyphenated UUID.
const UUID_HYPHEN_OFFSETS: [usize; 4] = [8, 13, 18, 23];

/// Decodes the values of one column on one side of a comparison.
///
/// A value that does not convert to the column's type is compared as text, and never becomes null.
pub struct Codec {
    /// The type by which both sides are compared.
    pub kind: ComparisonType,
    /// Whether the contract declares the type, so that typed values are converted to it too.
    is_declared: bool,
    /// Whether the declared type reads a quoted `""` as null.
    is_blank_null: bool,
    is_json: bool,
    /// Whether the numbers 0 and 1 equal false and true.
    has_numeric_booleans: bool,
    /// Whether every value is compared by its text: the field is declared as a string, or one side
    /// is untyped and the other has no known type.
    compares_as_text: bool,
    /// Whether there are no null values, datetime formats or decimal comma, so fast paths apply.
    pub(crate) has_default_formats: bool,
    conversion: ConversionOptions,
    null_values: Vec<String>,
    /// The codec for an object or a list whose contents are declared.
    nested_codec: Option<NestedCodec>,
}

impl Codec {
    /// Creates the codec for the side that has `profile`.
    ///
    /// `field` has the column's conversion options and null values, if `contract` declares it.
    pub fn new(
        profile: ColumnProfile,
        other_profile: ColumnProfile,
        contract: &Contract,
        field: Option<(&ConversionOptions, &[String])>,
    ) -> Self {
        use ComparisonType::{Bool, Float, Number, Padded, Text, Time, Unknown, Uuid};

        let (declared_type, datetime_formats, null_values) = match field {
            Some((options, null_values)) => (
                ComparisonType::from_logical_type(options.logical_type),
                options.datetime_formats.clone(),
                null_values.to_vec(),
            ),
            None => (Unknown, Vec::new(), Vec::new()),
        };
        // The declared type takes precedence, unless the observed type is a refinement of it.
        let observed_type = profile.kind.max(other_profile.kind);
        let kind = match (declared_type, observed_type) {
            (Unknown, _) | (Text, Padded | Uuid) | (Number, Float) => observed_type,
            _ => declared_type,
        };

        let separators = contract.read.separators;
        let has_untyped_side = profile.is_untyped || other_profile.is_untyped;
        Self {
            kind,
            is_declared: declared_type != Unknown,
            is_blank_null: !matches!(declared_type, Unknown | Text),
            is_json: profile.is_json,
            has_numeric_booleans: declared_type == Bool
                || !(profile.is_json && other_profile.is_json),
            compares_as_text: declared_type == Text || (kind == Unknown && has_untyped_side),
            has_default_formats: null_values.is_empty()
                && datetime_formats.is_empty()
                && separators.decimal == '.',
            conversion: ConversionOptions {
                logical_type: if kind == Time { LogicalType::Time } else { LogicalType::Timestamp },
                coerce: true,
                separators,
                round: None,
                datetime_formats,
                zone: contract.zone.clone(),
            },
            null_values,
            nested_codec: None,
        }
    }

    pub(crate) fn with_nested_codec(self, nested_codec: Option<NestedCodec>) -> Self {
        Self { nested_codec, ..self }
    }

    /// Returns the time zone of timestamps that have no offset.
    pub(crate) fn zone(&self) -> &Zone {
        &self.conversion.zone
    }

    /// Returns the canonical form of `value`. Text that has to be rewritten is stored in `buffer`.
    pub fn decode_value<'a>(&self, value: Value<'a>, buffer: &'a mut Vec<u8>) -> Datum<'a> {
        if self.has_default_formats
            && self.has_fast_path(value.tag)
            && let Some(datum) = self.decode_fast_path(self.kind, value.text.as_bytes())
        {
            return datum;
        }
        self.decode_slow_path(value, buffer)
    }

    /// Returns whether [`Self::decode_fast_path`] applies to `tag`, given `has_default_formats`.
    pub(crate) fn has_fast_path(&self, tag: Tag) -> bool {
        match self.kind {
            ComparisonType::Number | ComparisonType::Float => {
                tag == Tag::Number || tag.is_untyped()
            }
            ComparisonType::Date | ComparisonType::Instant => tag.is_textual(),
            _ => false,
        }
    }

    /// Decodes only the most common notations, and returns `None` for any other.
    ///
    /// `kind` must equal `self.kind`. It is a parameter so that a caller's loop can be specialized.
    #[inline(always)]
    pub(crate) fn decode_fast_path(
        &self,
        kind: ComparisonType,
        bytes: &[u8],
    ) -> Option<Datum<'static>> {
        match kind {
            ComparisonType::Date => temporal::parse_date(bytes).ok().map(Datum::Date),
            ComparisonType::Instant => {
                let may_have_nanos =
                    bytes.get(MICROSECOND_TIMESTAMP_LENGTH).is_some_and(u8::is_ascii_digit);
                if may_have_nanos {
                    return None;
                }
                let micros = scalar::Timestamp::parse_fast_path(&self.conversion, bytes)?;
                Some(Datum::from_micros(micros, 0))
            }
            // A longer float may have more digits than its shortest representation.
            ComparisonType::Float if bytes.len() > FLOAT_DIGITS => None,
            _ => {
                let (unscaled, scale) = parse_small_decimal(bytes)?;
                Datum::from_scaled(unscaled, scale)
            }
        }
    }

    fn decode_slow_path<'a>(&self, value: Value<'a>, buffer: &'a mut Vec<u8>) -> Datum<'a> {
        let Value { tag, text } = value;
        if tag.is_absent() || self.is_null_text(value) {
            return Datum::Null;
        }
        if tag.is_nested() {
            return self.encode_json(value, buffer);
        }

        let is_convertible = tag.is_untyped() || self.is_declared;
        match self.kind {
            ComparisonType::Time | ComparisonType::Date | ComparisonType::Instant => {
                if let Some(datum) = self.decode_temporal(value) {
                    return datum;
                }
                // This side may be clean output, which is ISO 8601 regardless of `format`.
                if tag.is_textual()
                    && let Some(datum) = self.decode_temporal(Value::new(Tag::Literal, text))
                {
                    return datum;
                }
            }
            ComparisonType::Bool
                if is_convertible || (tag == Tag::Number && self.has_numeric_booleans) =>
            {
                let result =
                    self.conversion.convert_value::<scalar::Bool>(value, &mut String::new());
                if let Ok(boolean) = result {
                    return Datum::Bool(boolean);
                }
            }
            ComparisonType::Uuid if tag.is_textual() => {
                if normalize_uuid(text, buffer) {
                    return Datum::Text(as_text(buffer));
                }
            }
            ComparisonType::Json if tag.is_textual() && !self.is_json => {
                let mut lexer = Lexer::new(text);
                if let Ok(cell) = lexer.read_value(0..text.len()) {
                    return self.decode_embedded_json(lexer.scratch.get_value(cell, text), buffer);
                }
            }
            ComparisonType::Padded if tag.is_textual() => {
                return Datum::Text(text.trim_end_matches(' '));
            }
            _ => {}
        }

        if self.compares_as_text {
            return Datum::Text(text);
        }
        let is_numeric_column = matches!(
            self.kind,
            ComparisonType::Number | ComparisonType::Float | ComparisonType::Bool
        );
        match tag {
            Tag::Bool => Datum::Bool(text == "true"),
            Tag::Number => self.decode_number(text, buffer).unwrap_or(Datum::Text(text)),
            _ if is_numeric_column && (is_convertible || tag == Tag::Literal) => {
                let trimmed = Value::new(tag, text.trim());
                let number =
                    self.conversion.normalize_number(trimmed).unwrap_or(trimmed.text.into());
                self.decode_number(&number, buffer).unwrap_or(Datum::Text(text))
            }
            _ => Datum::Text(text),
        }
    }

    /// Returns whether the value is text from a file that `check` would read as null.
    fn is_null_text(&self, Value { tag, text }: Value<'_>) -> bool {
        let is_file_text =
            tag.is_untyped() || tag == Tag::Error || (self.is_json && !tag.is_nested());
        if is_file_text && self.null_values.iter().any(|null_value| null_value == text) {
            return true;
        }
        self.is_blank_null && tag.is_untyped() && text.trim().is_empty()
    }

    fn encode_json<'a>(&self, value: Value<'_>, buffer: &'a mut Vec<u8>) -> Datum<'a> {
        buffer.clear();
        match &self.nested_codec {
            Some(nested_codec) => nested_codec.write_canonical(buffer, value),
            None => write_canonical(buffer, value),
        }
        Datum::Json(as_text(buffer))
    }

    /// Decodes a `value` that was parsed from the JSON text in a text column.
    fn decode_embedded_json<'a>(&self, value: Value<'_>, buffer: &'a mut Vec<u8>) -> Datum<'a> {
        buffer.clear();
        match value.tag {
            Tag::Bool => Datum::Bool(value.text == "true"),
            Tag::Number => self.decode_number(value.text, buffer).unwrap_or(Datum::Null),
            tag if tag.is_textual() => {
                buffer.extend_from_slice(value.text.as_bytes());
                Datum::Text(as_text(buffer))
            }
            _ => self.encode_json(value, buffer),
        }
    }

    fn decode_number<'a>(&self, text: &str, buffer: &'a mut Vec<u8>) -> Option<Datum<'a>> {
        let Some(digits) = Digits::parse(text) else { return decode_non_finite(text) };

        // A float that is printed with redundant digits equals its shortest representation. No
        // other number is rounded.
        let digit_count = digits.digit_count();
        if self.kind == ComparisonType::Float
            && (FLOAT_DIGITS as i64 + 1..MAX_EXPANDED_FLOAT_DIGITS).contains(&digit_count)
            && let Ok(float) = text.parse::<f64>()
        {
            let equals_input = |printed: &str| {
                Digits::parse(printed).is_some_and(|printed| printed.compare(&digits).is_eq())
            };
            let mut float_buffer = zmij::Buffer::new();
            let shortest = float_buffer.format(float);
            if !equals_input(shortest)
                && equals_input(&format!("{float:.*e}", digit_count as usize - 1))
            {
                return Some(Datum::from_digits(Digits::parse(shortest)?, buffer));
            }
        }
        Some(Datum::from_digits(digits, buffer))
    }

    fn decode_temporal(&self, value: Value<'_>) -> Option<Datum<'static>> {
        let conversion = &self.conversion;
        let mut iso_text = String::new();
        match self.kind {
            ComparisonType::Date => {
                let days = conversion.convert_value::<scalar::Date>(value, &mut iso_text).ok()?;
                Some(Datum::Date(days))
            }
            ComparisonType::Time => {
                let micros = conversion.convert_value::<scalar::Time>(value, &mut iso_text).ok()?;
                Some(Datum::Time(micros * 1_000 + i64::from(parse_extra_nanos(&iso_text))))
            }
            _ => {
                let micros =
                    conversion.convert_value::<scalar::Timestamp>(value, &mut iso_text).ok()?;
                Some(Datum::from_micros(micros, parse_extra_nanos(&iso_text)))
            }
        }
    }
}

/// Returns the nanoseconds that follow the microseconds of `iso_text`.
fn parse_extra_nanos(iso_text: &str) -> u32 {
    format!("{:0<3}", get_submicrosecond_digits(iso_text)).parse().unwrap_or(0)
}

/// Returns the canonical name of a NaN or an infinity, or `None` if `text` is not a float.
fn decode_non_finite(text: &str) -> Option<Datum<'static>> {
    let float = text.parse::<f64>().ok()?;
    if float.is_nan() {
        return Some(Datum::Text("NaN"));
    }
    Some(Datum::Text(if float > 0.0 { "Infinity" } else { "-Infinity" }))
}

/// Writes `text` to `buffer` as a lowercase, hyphenated UUID. Returns `false` if it is not a UUID.
fn normalize_uuid(text: &str, buffer: &mut Vec<u8>) -> bool {
    buffer.clear();
    for (offset, byte) in text.bytes().enumerate() {
        if byte != b'-' || !UUID_HYPHEN_OFFSETS.contains(&offset) {
            buffer.push(byte.to_ascii_lowercase());
        }
    }
    if buffer.len() != 32 || !buffer.iter().all(u8::is_ascii_hexdigit) {
        return false;
    }

    for offset in UUID_HYPHEN_OFFSETS {
        buffer.insert(offset, b'-');
    }
    true
}

fn as_text(buffer: &[u8]) -> &str {
    str::from_utf8(buffer).expect("only UTF-8 is written to the buffer")
}
