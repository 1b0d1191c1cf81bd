//! Maps declared column types to type families.

use rusqlite::Connection;

use super::convert_error;
use crate::{
    database::{ColumnType, DeclaredType, TypeFamily},
    error::Result,
};

/// The maximum number of decimal digits that a 64-bit integer can always represent.
const MAX_INTEGER_PRECISION: i32 = 18;

/// The significant digits that SQLite keeps of a number with a fraction.
const MAX_DECIMAL_PRECISION: i32 = 15;

/// Returns the value conversion of a column of the type `declared`, by SQLite's type affinity rules.
pub fn get_affinity(declared: &str) -> TypeFamily {
    let declared = declared.to_uppercase();
    let contains_any =
        |patterns: &[&str]| patterns.iter().any(|pattern| declared.contains(pattern));
    if contains_any(&["INT"]) {
        TypeFamily::IntOrFloat
    } else if contains_any(&["CHAR", "CLOB", "TEXT"]) {
        TypeFamily::TEXT
    } else if contains_any(&["BLOB"]) {
        TypeFamily::BYTES
    } else if contains_any(&["REAL", "FLOA", "DOUB"]) {
        TypeFamily::Float64
    } else if declared.is_empty() {
        TypeFamily::Other
    } else {
        TypeFamily::IntOrFloat
    }
}

/// Returns the family that the lower-case type `declared` names, which SQLite does not enforce.
fn parse_type_family(declared: &str) -> TypeFamily {
    let DeclaredType { name, size, scale } = DeclaredType::parse(declared);
    match name {
        "bool" | "boolean" => TypeFamily::Bool,
        "date" => TypeFamily::Date,
        "time" => TypeFamily::Time { precision: 9 },
        "datetime" | "timestamp" | "timestamptz" => {
            TypeFamily::Timestamp { precision: 9, has_time_zone: false }
        }
        "json" | "jsonb" => TypeFamily::Json,
        "uuid" => TypeFamily::Uuid,
        _ if name.contains("char") || declared.contains(" char") => TypeFamily::Text {
            max_length: size.map_or(usize::MAX, |length| length as usize),
            is_padded: matches!(name, "char" | "nchar" | "character")
                && !declared.contains("varying"),
        },
        "decimal" | "numeric" if let Some(precision) = size => match scale {
            None | Some(0) => TypeFamily::decimal(precision.min(MAX_INTEGER_PRECISION), 0),
            Some(scale) => TypeFamily::decimal(precision.min(MAX_DECIMAL_PRECISION), scale),
        },
        _ if declared.contains("int") => TypeFamily::signed_integer(64),
        _ => get_affinity(declared),
    }
}

/// Returns the result columns of `query`. An expression has no declared type.
pub fn describe_query(connection: &Connection, query: &str) -> Result<Vec<ColumnType>> {
    let statement = connection.prepare(query).map_err(convert_error)?;
    let columns = statement.columns().map(|column| {
        let declared = column.decl_type().unwrap_or_default().to_lowercase();
        let family = parse_type_family(&declared);
        ColumnType { name: column.name().to_owned(), declared, family }
    });
    Ok(columns.collect())
}
