//! Chooses the form in which `COPY` sends each column. The server converts the less common types
//! to text or JSON.

use rowgate_core::types::{Tag, extension::encode_mixed_tag};
use tokio_postgres::types::{Kind, Type};

use super::types::{MODIFIER_OFFSET, NO_MODIFIER};

/// The encoding of a column in binary `COPY` data.
#[derive(Debug, Clone, Copy)]
pub enum WireFormat {
    Bool,
    /// An integer of 2, 4 or 8 bytes.
    Integer,
    Float32,
    Float64,
    /// A `numeric` that fits an Arrow `Decimal128`.
    Decimal {
        precision: u8,
        scale: i8,
    },
    /// Any other `numeric`, as text.
    UnboundedNumeric,
    Date,
    Time,
    Timestamp {
        has_time_zone: bool,
    },
    Bytes,
    Json,
    /// A `timestamptz[]` as JSON, whose elements are converted to UTC.
    TimestampArray,
    Text,
    /// The result of the type's output function, which may differ from its cast to `text`.
    OutputText,
    /// Sent as null. The scan fails if it requires the column.
    Unsupported,
}

/// The scalar types, built in or from common extensions, that are read as
/// [`WireFormat::OutputText`].
const OUTPUT_TEXT_TYPES: &[&str] = &[
    "uuid",
    "interval",
    "timetz",
    "bit",
    "varbit",
    "inet",
    "cidr",
    "macaddr",
    "macaddr8",
    "xml",
    "jsonpath",
    "tsvector",
    "tsquery",
    "point",
    "line",
    "lseg",
    "box",
    "path",
    "polygon",
    "circle",
    "record",
    "void",
    "pg_lsn",
    "oid",
    "tid",
    "xid",
    "xid8",
    "cid",
    "aclitem",
    "regclass",
    "regcollation",
    "regconfig",
    "regdictionary",
    "regnamespace",
    "regoper",
    "regoperator",
    "regproc",
    "regprocedure",
    "regrole",
    "regtype",
    "citext",
    "hstore",
    "ltree",
    "cube",
    "geometry",
    "geography",
    "vector",
    "halfvec",
];

impl WireFormat {
    /// Chooses the format for `sql_type`, whose precision is encoded in `modifier`.
    pub fn from_type(sql_type: &Type, modifier: i32) -> Self {
        match *sql_type {
            Type::BOOL => Self::Bool,
            Type::INT2 | Type::INT4 | Type::INT8 => Self::Integer,
            Type::FLOAT4 => Self::Float32,
            Type::FLOAT8 => Self::Float64,
            Type::NUMERIC => Self::from_numeric_modifier(modifier),
            Type::MONEY => Self::UnboundedNumeric,
            Type::DATE => Self::Date,
            Type::TIME => Self::Time,
            Type::TIMESTAMP => Self::Timestamp { has_time_zone: false },
            Type::TIMESTAMPTZ => Self::Timestamp { has_time_zone: true },
            Type::BYTEA => Self::Bytes,
            Type::JSON | Type::JSONB => Self::Json,
            Type::TIMESTAMPTZ_ARRAY => Self::TimestampArray,
            Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::CHAR | Type::NAME => Self::Text,
            _ => match sql_type.kind() {
                Kind::Domain(base_type) => Self::from_type(base_type, NO_MODIFIER),
                Kind::Array(element_type) if Self::is_supported(element_type) => Self::Json,
                Kind::Composite(fields)
                    if fields.iter().all(|field| Self::is_supported(field.type_())) =>
                {
                    Self::Json
                }
                Kind::Enum(_) | Kind::Range(_) | Kind::Multirange(_) => Self::OutputText,
                _ if OUTPUT_TEXT_TYPES.contains(&sql_type.name()) => Self::OutputText,
                _ => Self::Unsupported,
            },
        }
    }

    fn from_numeric_modifier(modifier: i32) -> Self {
        // A negative scale is decoded as a large positive one, so the column is sent as text.
        let size = modifier - MODIFIER_OFFSET;
        let precision = size >> 16;
        let scale = size & 0xffff;
        if (1..=38).contains(&precision) && scale <= precision {
            Self::Decimal { precision: precision as u8, scale: scale as i8 }
        } else {
            Self::UnboundedNumeric
        }
    }

    fn is_supported(sql_type: &Type) -> bool {
        !matches!(Self::from_type(sql_type, NO_MODIFIER), Self::Unsupported)
    }

    /// Formats the SQL expression that converts `column` to this format.
    pub fn format_select_expression(self, column: &str) -> String {
        match self {
            Self::Json | Self::TimestampArray => format!("to_json({column})::text"),
            Self::UnboundedNumeric => {
                format!("'{}' || {column}::numeric::text", encode_mixed_tag(Tag::Number))
            }
            Self::Text => format!("{column}::text"),
            Self::OutputText => {
                format!("case when num_nonnulls({column}) = 1 then format('%s', {column}) end")
            }
            Self::Unsupported => "null::text".to_owned(),
            _ => column.to_owned(),
        }
    }
}
