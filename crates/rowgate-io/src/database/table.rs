//! The names and columns of tables.

use std::collections::HashMap;

use super::{TypeFamily, lossless::Alteration};
use crate::error::Error;

/// The unquoted name of a table or a view.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableName {
    /// The schema, or `None` for the session's default schema.
    pub schema: Option<String>,
    /// The name within the schema.
    pub name: String,
}

impl TableName {
    /// Creates the name of a table in the default schema.
    pub fn unqualified(name: impl Into<String>) -> Self {
        Self { schema: None, name: name.into() }
    }
}

/// A table, with its name formatted for its engine.
#[derive(Debug, Clone)]
pub struct Table {
    pub name: TableName,
    /// The name as an SQL identifier.
    pub quoted_name: String,
}

/// The type family of each column of a table, by column name.
pub type TableColumns = HashMap<String, TypeFamily>;

/// A column that a load inserts into.
pub struct Column {
    pub name: String,
    /// The name as an SQL identifier.
    pub quoted_name: String,
    pub family: TypeFamily,
}

impl Column {
    /// Builds the error for a value that this column would not store exactly.
    pub fn build_lossy_error(&self, alteration: Alteration) -> Error {
        Error::IncompatibleData(format!("the column `{}` would {alteration} a value", self.name))
    }
}

/// Formats the column list of an `insert` or `copy` statement.
pub fn join_quoted_names(columns: &[Column]) -> String {
    let names: Vec<_> = columns.iter().map(|column| column.quoted_name.as_str()).collect();
    names.join(", ")
}

/// A column that a load creates.
pub struct ColumnDefinition {
    pub column: Column,
    /// The engine's name for the column's type.
    pub type_name: String,
}

impl ColumnDefinition {
    /// Formats `definitions` for `create table` or `alter table`.
    pub fn format_list(definitions: &[Self]) -> String {
        let formatted: Vec<_> = definitions
            .iter()
            .map(|definition| format!("{} {}", definition.column.quoted_name, definition.type_name))
            .collect();
        formatted.join(", ")
    }
}
