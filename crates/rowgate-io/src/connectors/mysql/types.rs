//! Maps MySQL types to type families.

use mysql::{
    Column, Conn, Row,
    consts::{ColumnFlags, ColumnType::*},
    prelude::Queryable,
};

use super::MysqlDialect;
use crate::database::{ColumnType, DeclaredType, SqlDialect, Table, TypeFamily};

/// The identifier of the `binary` character set in column metadata.
pub const BINARY_CHARACTER_SET: u16 = 63;

/// The maximum length of `mediumtext` and `mediumblob`.
const MAX_MEDIUM_LENGTH: u32 = 0xff_ffff;

/// The character sets that cover all of Unicode.
const UNICODE_CHARACTER_SETS: [&str; 3] = ["utf8mb4", "utf16", "utf32"];

/// Returns the family of the type `declared`, in the syntax of `show columns`.
pub fn parse_type_family(declared: &str) -> TypeFamily {
    let DeclaredType { name, size, scale } = DeclaredType::parse(declared);
    let is_unsigned = declared.contains(" unsigned");
    let integer_family =
        if is_unsigned { TypeFamily::unsigned_integer } else { TypeFamily::signed_integer };
    let precision = size.unwrap_or(0) as u32;
    let length = size.unwrap_or(1) as usize;

    match name {
        "decimal" | "float" | "double" if let Some((digits, scale)) = size.zip(scale) => {
            let mut family = TypeFamily::decimal(digits, scale);
            if let TypeFamily::Exact { is_signed, .. } = &mut family {
                *is_signed = !is_unsigned;
            }
            family
        }
        "boolean" => TypeFamily::IntegerBool,
        "tinyint" | "bit" if size == Some(1) => TypeFamily::IntegerBool,
        "tinyint" => integer_family(8),
        "smallint" => integer_family(16),
        "mediumint" => integer_family(24),
        "int" => integer_family(32),
        "bigint" => integer_family(64),
        "bit" => TypeFamily::unsigned_integer(precision as u8),
        "float" => TypeFamily::Float32,
        "double" => TypeFamily::Float64,
        "char" | "varchar" => TypeFamily::Text { max_length: length, is_padded: name == "char" },
        "binary" | "varbinary" => TypeFamily::Binary { max_length: length },
        _ if let Some(prefix) = name.strip_suffix("text") => {
            TypeFamily::Text { max_length: get_max_bytes(prefix), is_padded: false }
        }
        _ if let Some(prefix) = name.strip_suffix("blob") => {
            TypeFamily::Binary { max_length: get_max_bytes(prefix) }
        }
        "date" => TypeFamily::Date,
        "time" => TypeFamily::Time { precision },
        "datetime" => TypeFamily::Timestamp { precision, has_time_zone: false },
        "timestamp" => TypeFamily::Timestamp { precision, has_time_zone: true },
        "json" => TypeFamily::Json,
        "uuid" => TypeFamily::Uuid,
        "year" => TypeFamily::Year,
        "enum" | "set" => {
            let labels = DeclaredType::list_labels(declared);
            let has_numeric_labels = labels.iter().any(|label| label.parse::<u64>().is_ok());
            TypeFamily::Enum { has_numeric_labels }
        }
        _ => TypeFamily::Other,
    }
}

/// Returns the capacity of the `text` or `blob` type whose name starts with `prefix`.
fn get_max_bytes(prefix: &str) -> usize {
    match prefix {
        "tiny" => 0xff,
        "" => 0xffff,
        "medium" => MAX_MEDIUM_LENGTH as usize,
        _ => usize::MAX,
    }
}

/// The schema of an existing table or view.
pub struct TableDescription {
    pub columns: Vec<ColumnType>,
    /// The storage engine, or `None` for a view.
    pub engine: Option<String>,
}

pub fn describe_table(connection: &mut Conn, table: &Table) -> mysql::Result<TableDescription> {
    let table = &table.quoted_name;
    let column_rows: Vec<Row> = connection.query(format!("show full columns from {table}"))?;
    let create_row: Option<Row> = connection.query_first(format!("show create table {table}"))?;
    let create_statement = create_row.map(|row| get_text(&row, 1)).unwrap_or_default();

    let columns = column_rows.iter().map(|row| parse_column(row, &create_statement)).collect();
    let engine = create_statement
        .rsplit_once("\n) ENGINE=")
        .and_then(|(_, options)| options.split([' ', '\n']).next())
        .map(str::to_owned);
    Ok(TableDescription { columns, engine })
}

/// Returns the value at `index`, or an empty string for null.
fn get_text(row: &Row, index: usize) -> String {
    row.get::<Option<String>, _>(index).flatten().unwrap_or_default()
}

/// Parses a `row` of `show full columns` for the table that `create_statement` defines.
fn parse_column(row: &Row, create_statement: &str) -> ColumnType {
    let name = get_text(row, 0);
    let mut declared = get_text(row, 1);
    let collation = get_text(row, 2);

    let character_set = collation.split('_').next().unwrap_or_default();
    if !character_set.is_empty() && !UNICODE_CHARACTER_SETS.contains(&character_set) {
        declared = format!("{declared} character set {character_set}");
    }

    // MariaDB's `json` is a text type with this constraint.
    let json_constraint = format!("CHECK (json_valid({}))", MysqlDialect.quote_identifier(&name));
    let family = if create_statement.contains(&json_constraint) {
        TypeFamily::Json
    } else {
        parse_type_family(&declared)
    };
    ColumnType { name, declared, family }
}

/// Returns the result columns of `query`.
pub fn describe_query(connection: &mut Conn, query: &str) -> mysql::Result<Vec<ColumnType>> {
    let statement = connection.prep(query)?;
    let to_column_type = |column: &Column| {
        let declared = format_declared_type(column);
        let family = parse_type_family(&declared);
        ColumnType { name: column.name_str().into_owned(), declared, family }
    };
    Ok(statement.columns().iter().map(to_column_type).collect())
}

/// Returns the precision of a decimal `column`, whose length includes the sign and the point.
pub fn get_decimal_precision(column: &Column) -> u32 {
    let has_sign = !column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let has_point = column.decimals() > 0;
    column.column_length().saturating_sub(u32::from(has_sign) + u32::from(has_point))
}

/// Formats the type of a result `column` in the syntax of `show columns`.
fn format_declared_type(column: &Column) -> String {
    let length = column.column_length();
    // The connection's character set, utf8mb4, reserves four bytes for each character.
    let character_count = length / 4;
    let time_precision = column.decimals().min(6);
    let is_binary = column.character_set() == BINARY_CHARACTER_SET;
    let has_labels = column.flags().intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG);
    let sign = if column.flags().contains(ColumnFlags::UNSIGNED_FLAG) { " unsigned" } else { "" };

    match column.column_type() {
        MYSQL_TYPE_NEWDECIMAL => {
            format!("decimal({},{})", get_decimal_precision(column), column.decimals())
        }
        MYSQL_TYPE_TINY if length == 1 => format!("tinyint(1){sign}"),
        MYSQL_TYPE_TINY => format!("tinyint{sign}"),
        MYSQL_TYPE_SHORT => format!("smallint{sign}"),
        MYSQL_TYPE_INT24 => format!("mediumint{sign}"),
        MYSQL_TYPE_LONG => format!("int{sign}"),
        MYSQL_TYPE_LONGLONG => format!("bigint{sign}"),
        MYSQL_TYPE_FLOAT => format!("float{sign}"),
        MYSQL_TYPE_DOUBLE => format!("double{sign}"),
        MYSQL_TYPE_BIT => format!("bit({length})"),
        MYSQL_TYPE_YEAR => "year".to_owned(),
        MYSQL_TYPE_DATE => "date".to_owned(),
        MYSQL_TYPE_JSON => "json".to_owned(),
        MYSQL_TYPE_NULL => String::new(),
        MYSQL_TYPE_TIME => format!("time({time_precision})"),
        MYSQL_TYPE_DATETIME => format!("datetime({time_precision})"),
        MYSQL_TYPE_TIMESTAMP => format!("timestamp({time_precision})"),
        _ if is_binary && length > MAX_MEDIUM_LENGTH => "longblob".to_owned(),
        _ if is_binary => format!("varbinary({length})"),
        MYSQL_TYPE_STRING if !has_labels => format!("char({character_count})"),
        _ if character_count > MAX_MEDIUM_LENGTH => "longtext".to_owned(),
        _ => format!("varchar({character_count})"),
    }
}
