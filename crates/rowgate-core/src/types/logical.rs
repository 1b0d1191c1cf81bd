//! The logical type of a field or column, independent of its storage format.

use std::fmt;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

use super::Zone;

/// The type of a field or column. It displays as the name that a contract uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LogicalType {
    /// No declared type: any value passes through unchanged.
    Any,
    /// UTF-8 text.
    String,
    /// A signed 64-bit integer.
    Int,
    /// A finite 64-bit float.
    Float,
    /// An exact fixed-point number.
    Decimal {
        /// The total number of digits, from 1 to 38.
        precision: u8,
        /// The number of digits after the decimal point.
        scale: u8,
    },
    /// A boolean.
    Bool,
    /// A calendar date.
    Date,
    /// A time of day.
    Time,
    /// An instant.
    Timestamp,
    /// A JSON object or a struct.
    Object,
    /// A JSON array or a list.
    List,
}

/// The type names that a contract accepts, except `decimal`. A type's first name is canonical.
pub(crate) const TYPES: &[(&str, LogicalType)] = &[
    ("string", LogicalType::String),
    ("int", LogicalType::Int),
    ("float", LogicalType::Float),
    ("bool", LogicalType::Bool),
    ("date", LogicalType::Date),
    ("time", LogicalType::Time),
    ("timestamp", LogicalType::Timestamp),
    ("object", LogicalType::Object),
    ("list", LogicalType::List),
    ("str", LogicalType::String),
    ("integer", LogicalType::Int),
    ("number", LogicalType::Float),
    ("boolean", LogicalType::Bool),
];

impl LogicalType {
    /// Returns the logical type of the values of `data_type`, regardless of width or encoding.
    ///
    /// A decimal's precision and scale are clamped to 38. Returns `None` for null, binary,
    /// duration, interval and union types.
    pub fn from_arrow(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Boolean => Self::Bool,
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Self::Int,
            Float16 | Float32 | Float64 => Self::Float,
            Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)
            | Decimal256(precision, scale) => {
                // A negative scale stands for trailing zeros, which need digits at scale 0.
                let digit_count = precision.saturating_add((*scale).min(0).unsigned_abs());
                let precision = digit_count.min(DECIMAL128_MAX_PRECISION);
                Self::Decimal { precision, scale: (*scale).clamp(0, precision as i8) as u8 }
            }
            Utf8 | LargeUtf8 | Utf8View => Self::String,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(..) => Self::Timestamp,
            Struct(_) | Map(..) => Self::Object,
            List(_) | LargeList(_) | ListView(_) | LargeListView(_) | FixedSizeList(..) => {
                Self::List
            }
            Dictionary(_, value_type) => return Self::from_arrow(value_type),
            RunEndEncoded(_, values) => return Self::from_arrow(values.data_type()),
            Null | Binary | LargeBinary | BinaryView | FixedSizeBinary(_) | Duration(_)
            | Interval(_) | Union(..) => return None,
        })
    }

    /// Returns the Arrow type of converted values, with timestamps in `zone`.
    ///
    /// Untyped and nested values are stored as text.
    pub fn to_arrow(self, zone: &Zone) -> DataType {
        match self {
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Bool => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => zone.data_type(),
            Self::Any | Self::String | Self::Object | Self::List => DataType::Utf8View,
        }
    }

    /// Returns whether the type is `int`, `float` or `decimal`.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float | Self::Decimal { .. })
    }

    /// Returns whether the type is `date`, `time` or `timestamp`.
    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp)
    }

    /// Returns whether the type is `object` or `list`.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::Object | Self::List)
    }
}

impl fmt::Display for LogicalType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Decimal { precision, scale } = self {
            return write!(f, "decimal({precision},{scale})");
        }
        let entry = TYPES.iter().find(|(_, logical_type)| logical_type == self);
        f.write_str(entry.map_or("any", |(name, _)| name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalar_types_round_trip_through_arrow() {
        use LogicalType::*;
        let decimal = Decimal { precision: 12, scale: 2 };
        for logical_type in [String, Int, Float, decimal, Bool, Date, Time, Timestamp] {
            let data_type = logical_type.to_arrow(&Zone::utc());
            assert_eq!(LogicalType::from_arrow(&data_type), Some(logical_type));
        }
    }

    #[test]
    fn arrow_decimals_are_clamped_to_the_supported_range() {
        let convert = |data_type| LogicalType::from_arrow(&data_type).unwrap().to_string();
        assert_eq!(convert(DataType::Decimal256(76, 40)), "decimal(38,38)");
        assert_eq!(convert(DataType::Decimal128(5, -2)), "decimal(7,0)");
    }
}
