//! Maps PostgreSQL types to type families.

use tokio_postgres::{
    Client,
    types::{Kind, Type},
};

use super::{dialect::MAX_IDENTIFIER_BYTES, run_request};
use crate::{
    database::{ColumnType, TypeFamily},
    error::Result,
};

/// The type modifier of a type that was declared without a length or a precision.
pub const NO_MODIFIER: i32 = -1;

/// The offset in the modifiers of `numeric` and the character types: the size of a value's header.
pub const MODIFIER_OFFSET: i32 = 4;

/// The number of fractional digits of a second in a time type without a modifier.
pub const MAX_TIME_PRECISION: u32 = 6;

/// Returns the family of `sql_type`, whose length or precision is encoded in `modifier`.
pub fn get_type_family(sql_type: &Type, modifier: i32) -> TypeFamily {
    let precision = u32::try_from(modifier).unwrap_or(MAX_TIME_PRECISION);
    let size = modifier - MODIFIER_OFFSET;
    let text_family =
        |max_length| TypeFamily::Text { max_length, is_padded: *sql_type == Type::BPCHAR };
    match *sql_type {
        Type::BOOL => TypeFamily::Bool,
        Type::INT2 => TypeFamily::signed_integer(16),
        Type::INT4 => TypeFamily::signed_integer(32),
        Type::INT8 => TypeFamily::signed_integer(64),
        // The high 16 bits are the precision, and the low 11 bits are the signed scale.
        Type::NUMERIC if size >= 0 => {
            TypeFamily::decimal(size >> 16, ((size & 0x7ff) ^ 1024) - 1024)
        }
        Type::NUMERIC => TypeFamily::NUMERIC,
        Type::MONEY => TypeFamily::decimal(19, 2),
        Type::FLOAT4 => TypeFamily::Float32,
        Type::FLOAT8 => TypeFamily::Float64,
        Type::VARCHAR | Type::BPCHAR if size >= 0 => text_family(size as usize),
        Type::VARCHAR | Type::BPCHAR | Type::TEXT => text_family(usize::MAX),
        Type::CHAR => text_family(1),
        Type::NAME => text_family(MAX_IDENTIFIER_BYTES),
        Type::DATE => TypeFamily::Date,
        Type::TIME => TypeFamily::Time { precision },
        Type::TIMESTAMP => TypeFamily::Timestamp { precision, has_time_zone: false },
        Type::TIMESTAMPTZ => TypeFamily::Timestamp { precision, has_time_zone: true },
        Type::BYTEA => TypeFamily::BYTES,
        Type::UUID => TypeFamily::Uuid,
        Type::JSON | Type::JSONB => TypeFamily::Json,
        _ => match sql_type.kind() {
            Kind::Array(_) => TypeFamily::Array,
            Kind::Enum(labels) => {
                text_family(labels.iter().map(|label| label.chars().count()).max().unwrap_or(0))
            }
            _ if sql_type.name() == "citext" => TypeFamily::TEXT,
            _ => TypeFamily::Other,
        },
    }
}

/// Returns the result columns of `query`.
pub fn describe_query(client: &Client, query: &str) -> Result<Vec<ColumnType>> {
    let statement = run_request(client.prepare(query))?;
    let columns = statement.columns();

    let (type_oids, modifiers): (Vec<_>, Vec<_>) =
        columns.iter().map(|column| (column.type_().oid(), column.type_modifier())).unzip();
    let type_names = run_request(client.query(
        "select format_type(type_oid, modifier)
        from unnest($1::oid[], $2::int[]) as t(type_oid, modifier)",
        &[&type_oids, &modifiers],
    ))?;

    let column_types = columns.iter().zip(type_names).map(|(column, type_name)| ColumnType {
        name: column.name().to_owned(),
        declared: type_name.get(0),
        family: get_type_family(column.type_(), column.type_modifier()),
    });
    Ok(column_types.collect())
}
