//! The type of a compared column, which determines how text is parsed on both sides.

use rowgate_core::types::{LogicalType, Tag, Value, temporal};
use rowgate_io::TypeFamily;
use serde::{Deserialize, Serialize};

/// The semantics by which the values of a column are compared.
///
/// It refines [`LogicalType`] with the database types that affect equality. The variants are in
/// order of precedence: if the two sides differ, the greater type applies to both. Their names are
/// stored in pending reconciliation results.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ComparisonType {
    /// No type is known.
    #[default]
    Unknown,
    /// Text, compared byte for byte.
    Text,
    /// `CHAR(n)`, whose trailing spaces are ignored.
    Padded,
    /// An integer or a decimal, compared by exact value.
    Number,
    /// A float, compared by its shortest decimal representation.
    Float,
    /// A boolean.
    Bool,
    /// A time of day.
    Time,
    /// A date.
    Date,
    /// A timestamp, compared in UTC.
    Instant,
    /// A UUID, whose letter case and hyphens are ignored.
    Uuid,
    /// A JSON value, compared in canonical form.
    Json,
}

/// The type information for a column on one side of a comparison.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ColumnProfile {
    /// The type of its values.
    pub kind: ComparisonType,
    /// Whether its values are parsed JSON, so that a string is not parsed as JSON again.
    pub is_json: bool,
    /// Whether its values are untyped text, as in a CSV file.
    pub is_untyped: bool,
}

impl ComparisonType {
    /// Returns the type of a database column or an Arrow array of `family`.
    pub fn from_family(family: TypeFamily) -> Self {
        match family {
            TypeFamily::Exact { .. } | TypeFamily::Year | TypeFamily::IntOrFloat => Self::Number,
            TypeFamily::Float32 | TypeFamily::Float64 => Self::Float,
            TypeFamily::Bool | TypeFamily::IntegerBool => Self::Bool,
            TypeFamily::Text { is_padded: true, .. } => Self::Padded,
            TypeFamily::Text { .. } | TypeFamily::Enum { .. } | TypeFamily::Binary { .. } => {
                Self::Text
            }
            TypeFamily::Date => Self::Date,
            TypeFamily::Time { .. } => Self::Time,
            TypeFamily::Timestamp { .. } => Self::Instant,
            TypeFamily::Uuid => Self::Uuid,
            TypeFamily::Json | TypeFamily::Array => Self::Json,
            TypeFamily::Other => Self::Unknown,
        }
    }

    /// Returns the type of a field of `logical_type`.
    pub fn from_logical_type(logical_type: LogicalType) -> Self {
        match logical_type {
            LogicalType::Any => Self::Unknown,
            LogicalType::String => Self::Text,
            LogicalType::Int | LogicalType::Decimal { .. } => Self::Number,
            LogicalType::Float => Self::Float,
            LogicalType::Bool => Self::Bool,
            LogicalType::Date => Self::Date,
            LogicalType::Time => Self::Time,
            LogicalType::Timestamp => Self::Instant,
            LogicalType::Object | LogicalType::List => Self::Json,
        }
    }

    /// Returns the type that the tag of `value` implies. Untyped text is [`Self::Unknown`].
    pub fn from_value(value: Value<'_>) -> Self {
        match value.tag {
            Tag::Missing | Tag::Null | Tag::Bare | Tag::Quoted | Tag::Error => Self::Unknown,
            Tag::Bool => Self::Bool,
            Tag::Number => Self::Number,
            Tag::Plain | Tag::Text => Self::Text,
            Tag::Literal => temporal::detect_temporal_type(value.text)
                .map_or(Self::Text, Self::from_logical_type),
            Tag::Object | Tag::List => Self::Json,
        }
    }
}
