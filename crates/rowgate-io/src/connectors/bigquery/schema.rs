//! Table schemas as the REST API represents them.

use serde::Deserialize;

use crate::database::{ColumnType, TypeFamily};

/// A `TableFieldSchema`, or a `TableSchema`, which has only `fields`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FieldSchema {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    /// `NULLABLE`, `REQUIRED`, or `REPEATED` for an array.
    mode: String,
    /// The members of a record, or the columns of a table.
    pub fields: Vec<FieldSchema>,
    precision: Option<String>,
    scale: Option<String>,
    max_length: Option<String>,
}

impl FieldSchema {
    /// Creates an unnamed scalar field of the type `type_name`.
    pub fn from_type_name(type_name: &str) -> Self {
        Self { type_name: type_name.to_owned(), ..Self::default() }
    }

    fn is_array(&self) -> bool {
        self.mode == "REPEATED"
    }

    pub fn to_type_family(&self) -> TypeFamily {
        if self.is_array() {
            return TypeFamily::Json;
        }

        let parse_size = |size: &Option<String>| size.as_ref()?.parse::<i32>().ok();
        let max_length = parse_size(&self.max_length).map_or(usize::MAX, |length| length as usize);
        let declared_decimal = parse_size(&self.precision)
            .map(|precision| TypeFamily::decimal(precision, parse_size(&self.scale).unwrap_or(0)));
        match self.type_name.as_str() {
            "INTEGER" | "INT64" => TypeFamily::signed_integer(64),
            "FLOAT" | "FLOAT64" => TypeFamily::Float64,
            "NUMERIC" => declared_decimal.unwrap_or(TypeFamily::decimal(38, 9)),
            "BIGNUMERIC" => declared_decimal.unwrap_or(TypeFamily::decimal(76, 38)),
            "BOOLEAN" | "BOOL" => TypeFamily::Bool,
            "STRING" => TypeFamily::Text { max_length, is_padded: false },
            "BYTES" => TypeFamily::Binary { max_length },
            "DATE" => TypeFamily::Date,
            "TIME" => TypeFamily::Time { precision: 6 },
            "DATETIME" => TypeFamily::Timestamp { precision: 6, has_time_zone: false },
            "TIMESTAMP" => TypeFamily::Timestamp { precision: 6, has_time_zone: true },
            "JSON" | "RECORD" | "STRUCT" => TypeFamily::Json,
            _ => TypeFamily::Other,
        }
    }

    pub fn to_column_type(&self) -> ColumnType {
        let arguments: Vec<_> = [&self.precision, &self.scale, &self.max_length]
            .into_iter()
            .filter_map(Option::as_deref)
            .collect();

        let mut declared = self.type_name.to_lowercase();
        if !arguments.is_empty() {
            declared = format!("{declared}({})", arguments.join(","));
        }
        if self.is_array() {
            declared = format!("array<{declared}>");
        }
        ColumnType { name: self.name.clone(), declared, family: self.to_type_family() }
    }
}
