//! Column types, in a form that is independent of the engine.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_sql::sqlparser::tokenizer::Token;
use serde::{Deserialize, Serialize};

use super::{AnsiDialect, tokens::tokenize};

/// The name and the type of a column.
///
/// Pending reconciliation results store it as JSON, so its serialized form must not change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ColumnType {
    /// The column's name.
    pub name: String,
    /// The type in the engine's own syntax, or an empty string if the column has none.
    pub declared: String,
    /// The values that the type can represent.
    pub family: TypeFamily,
}

impl ColumnType {
    /// Lists the labels in the declaration of a [`TypeFamily::Enum`].
    pub fn list_enum_labels(&self) -> Vec<String> {
        DeclaredType::list_labels(&self.declared)
    }

    /// The declared character set. A connector declares only one that omits part of Unicode.
    pub fn character_set(&self) -> Option<&str> {
        let (_, character_set) = self.declared.split_once(" character set ")?;
        Some(character_set)
    }

    /// Whether the maximum length counts bytes and not characters, as for `tinytext` and `text`.
    pub fn has_length_in_bytes(&self) -> bool {
        self.declared.split(' ').next().is_some_and(|name| name.ends_with("text"))
    }
}

/// The set of values that a column can store.
///
/// Unlike a contract's [`LogicalType`](rowgate_core::types::LogicalType), it includes the range,
/// length and precision of the physical type, and so determines whether a load is lossless.
///
/// Pending reconciliation results store it as JSON, so the serialized names must not change.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TypeFamily {
    /// An integer or a decimal.
    Exact {
        /// The number of decimal places.
        #[serde(rename = "places")]
        scale: i32,
        /// The base-2 logarithm of the bound on absolute values. It is fractional for a decimal.
        #[serde(rename = "bits")]
        magnitude_bits: f32,
        /// Whether values can be negative.
        #[serde(rename = "signed")]
        is_signed: bool,
    },
    /// A boolean.
    Bool,
    /// A boolean that is stored as a small integer, such as `tinyint(1)`.
    #[serde(rename = "flag")]
    IntegerBool,
    /// A 32-bit float.
    Float32,
    /// A 64-bit float.
    Float64,
    /// A number that is stored as a 64-bit integer if it is one, and otherwise as a float.
    IntOrFloat,
    /// A string.
    Text {
        /// The maximum length, or `usize::MAX` if there is none.
        #[serde(rename = "longest")]
        max_length: usize,
        /// Whether shorter values are padded with spaces.
        #[serde(rename = "padded")]
        is_padded: bool,
    },
    /// A calendar date.
    Date,
    /// A time of day.
    Time {
        /// The number of fractional digits of a second.
        #[serde(rename = "places")]
        precision: u32,
    },
    /// A date with a time of day.
    Timestamp {
        /// The number of fractional digits of a second.
        #[serde(rename = "places")]
        precision: u32,
        /// Whether it is an instant. Otherwise it is a local time in the contract's time zone.
        #[serde(rename = "zoned")]
        has_time_zone: bool,
    },
    /// A byte string.
    Binary {
        /// The maximum number of bytes, or `usize::MAX` if there is none.
        #[serde(rename = "longest")]
        max_length: usize,
    },
    /// A year, for which the engine reads 26 as 2026.
    Year,
    /// An `enum` or a `set`, for which the engine reads a number as the index of a label.
    #[serde(rename = "choice")]
    Enum {
        /// Whether any label is itself a number.
        #[serde(rename = "has_digits")]
        has_numeric_labels: bool,
    },
    /// A UUID.
    Uuid,
    /// A JSON document.
    Json,
    /// A native array.
    Array,
    /// Any other type.
    Other,
}

impl TypeFamily {
    /// Text of any length.
    pub const TEXT: Self = Self::Text { max_length: usize::MAX, is_padded: false };
    /// A byte string of any length.
    pub const BYTES: Self = Self::Binary { max_length: usize::MAX };
    /// A decimal of unbounded precision and scale.
    pub const NUMERIC: Self =
        Self::Exact { scale: i32::MAX, magnitude_bits: f32::MAX, is_signed: true };

    /// A signed integer of `bit_width` bits.
    pub fn signed_integer(bit_width: u8) -> Self {
        Self::Exact { scale: 0, magnitude_bits: (bit_width - 1).into(), is_signed: true }
    }

    /// An unsigned integer of `bit_width` bits.
    pub fn unsigned_integer(bit_width: u8) -> Self {
        Self::Exact { scale: 0, magnitude_bits: bit_width.into(), is_signed: false }
    }

    /// A signed decimal of `precision` digits, of which `scale` follow the decimal point.
    pub fn decimal(precision: i32, scale: i32) -> Self {
        let magnitude_bits = (precision - scale) as f32 * std::f32::consts::LOG2_10;
        Self::Exact { scale, magnitude_bits, is_signed: true }
    }

    /// Returns the family of an Arrow type.
    pub fn from_data_type(data_type: &DataType) -> Self {
        let bit_width = data_type.primitive_width().map_or(0, |bytes| bytes.min(8) as u8 * 8);
        match data_type {
            DataType::Boolean => Self::Bool,
            DataType::Float16 | DataType::Float32 => Self::Float32,
            DataType::Float64 => Self::Float64,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale) => {
                Self::decimal((*precision).into(), (*scale).into())
            }
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(unit) | DataType::Time64(unit) => {
                Self::Time { precision: get_unit_precision(*unit) }
            }
            DataType::Timestamp(unit, zone) => Self::Timestamp {
                precision: get_unit_precision(*unit),
                has_time_zone: zone.is_some(),
            },
            DataType::Dictionary(_, value_type) => Self::from_data_type(value_type),
            _ if data_type.is_signed_integer() => Self::signed_integer(bit_width),
            _ if data_type.is_unsigned_integer() => Self::unsigned_integer(bit_width),
            _ if data_type.is_string() => Self::TEXT,
            _ if data_type.is_binary() => Self::BYTES,
            _ if data_type.is_nested() => Self::Json,
            _ => Self::Other,
        }
    }
}

fn get_unit_precision(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// The components of a type declaration such as `decimal(12, 2)`.
pub struct DeclaredType<'a> {
    /// The first word.
    pub name: &'a str,
    /// The first numeric argument: a length or a precision.
    pub size: Option<i32>,
    /// The second numeric argument.
    pub scale: Option<i32>,
}

impl<'a> DeclaredType<'a> {
    /// Parses `declaration`. An argument that is not an integer is `None`.
    pub fn parse(declaration: &'a str) -> Self {
        let name = declaration.split(['(', ' ']).next().unwrap_or_default();
        let mut arguments =
            declaration.split(['(', ')', ',']).skip(1).map(|argument| argument.trim().parse().ok());
        let size = arguments.next().flatten();
        let scale = arguments.next().flatten();
        Self { name, size, scale }
    }

    /// Lists the string literals in a `declaration` such as `enum('open', 'paid')`.
    pub fn list_labels(declaration: &str) -> Vec<String> {
        tokenize(declaration, &AnsiDialect)
            .into_iter()
            .filter_map(|source_token| match source_token.token {
                Token::SingleQuotedString(label) => Some(label),
                _ => None,
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn enum_labels_keep_escaped_quotes() {
        assert_eq!(DeclaredType::list_labels("enum('it''s','a,b','')"), ["it's", "a,b", ""]);
    }

    #[test]
    fn serialized_names_match_stored_results() {
        let families = [
            TypeFamily::signed_integer(8),
            TypeFamily::IntegerBool,
            TypeFamily::Text { max_length: 2, is_padded: true },
            TypeFamily::Time { precision: 3 },
            TypeFamily::Timestamp { precision: 6, has_time_zone: false },
            TypeFamily::Binary { max_length: 4 },
            TypeFamily::Enum { has_numeric_labels: true },
        ];
        let expected = json!([
            {"exact": {"places": 0, "bits": 7.0, "signed": true}},
            "flag",
            {"text": {"longest": 2, "padded": true}},
            {"time": {"places": 3}},
            {"timestamp": {"places": 6, "zoned": false}},
            {"binary": {"longest": 4}},
            {"choice": {"has_digits": true}},
        ]);
        assert_eq!(json!(families), expected);
    }
}
