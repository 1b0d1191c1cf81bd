//! Parameterized statements, for Rowgate's own store.

use crate::error::Result;

/// A result row, as a map from column name to value.
pub type JsonRow = serde_json::Map<String, serde_json::Value>;

/// An open connection to a database that is supported as a store backend.
pub trait StatementSession: Send {
    /// Executes a query, or a statement with `returning`, and returns its rows.
    ///
    /// `$1` is the first of `parameters`. The engine converts each one to the type that its
    /// position in `statement` requires.
    fn query_rows(&mut self, statement: &str, parameters: &[Option<&str>]) -> Result<Vec<JsonRow>>;

    /// Executes one or more statements that have no parameters.
    fn execute_script(&mut self, script: &str) -> Result<()>;

    /// Begins a transaction that blocks other callers of this method until it ends.
    fn begin_exclusive_transaction(&mut self) -> Result<()>;

    /// Whether the unqualified table `name` exists.
    fn has_table(&mut self, name: &str) -> Result<bool>;

    /// The column definition, without a name, of an auto-incrementing integer primary key.
    fn identity_column_type(&self) -> &'static str;

    /// The column type that stores an RFC 3339 timestamp.
    fn timestamp_column_type(&self) -> &'static str;
}
