//! The operations that a load requires from a database engine.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use rowgate_core::types::{Tag, Zone};

use super::{
    Column, ColumnDefinition, SqlDialect, Table, TableColumns, TableName, TypeFamily, delete,
};
use crate::{
    error::{Error, Result},
    sink::LoadMode,
};

/// A session that loads tables, one at a time, and commits them together. Dropping it without a
/// commit rolls back all of its changes.
///
/// Its errors need not name the location. They are [`Error::IncompatibleData`] if the values are at fault.
pub trait LoadSession: Send {
    /// The open transaction, or `None` if the engine loads through a bulk job.
    ///
    /// A session without one must override [`Self::add_column`] and [`Self::delete_rows`], and its
    /// [`Self::insert_rows`] must buffer either all rows or none.
    fn transaction(&mut self) -> Option<&mut dyn Transaction>;

    /// Makes `table` the current table, and returns its columns if it exists.
    ///
    /// If `mode` replaces rows, other such loads of `table` block until this session ends.
    fn open_table(&mut self, table: &Table, mode: &LoadMode) -> Result<Option<TableColumns>>;

    /// Returns the name and the family of the column type that stores `data_type`.
    fn map_column_type(&self, data_type: &DataType) -> (String, TypeFamily);

    /// Creates the current table. Returns `false` if another session created it first.
    fn create_table(&mut self, table: &Table, columns: &[ColumnDefinition]) -> Result<bool>;

    /// Adds a column to `table`, which this session created.
    fn add_column(&mut self, table: &Table, definition: &ColumnDefinition) -> Result<()> {
        let definition = ColumnDefinition::format_list(std::slice::from_ref(definition));
        let statement = format!("alter table {} add column {definition}", table.quoted_name);
        require_transaction(self.transaction())?.execute(&statement)?;
        Ok(())
    }

    /// Deletes the rows of `table` that match `predicate`, or all rows, and returns their count.
    fn delete_rows(&mut self, table: &Table, predicate: Option<&str>) -> Result<u64> {
        delete::delete_rows(require_transaction(self.transaction())?, table, predicate)
    }

    /// Inserts `values`, which are in row-major order, and returns the number of rows that the
    /// table stored. `zone` is the time zone of timestamps without an offset.
    fn insert_rows(
        &mut self,
        table: &Table,
        columns: &[Column],
        values: &[InsertValue<'_>],
        zone: &Zone,
    ) -> Result<u64>;

    /// Checks the deferred constraints, which would otherwise fail the commit.
    fn prepare_commit(&mut self) -> Result<()>;

    /// Makes all changes of this session visible.
    fn commit(&mut self) -> Result<()>;
}

/// The SQL transaction of a [`LoadSession`].
pub trait Transaction {
    /// Executes exactly one statement, and returns the number of rows that it changed.
    fn execute(&mut self, statement: &str) -> Result<u64>;

    /// Executes `savepoint`, `release savepoint` or `rollback to savepoint`.
    fn execute_savepoint_statement(&mut self, statement: &str) -> Result<()> {
        self.execute(statement)?;
        Ok(())
    }

    /// Executes a query that returns one integer.
    fn query_count(&mut self, query: &str) -> Result<u64>;

    /// The clause with which a `select` locks its rows until the transaction ends.
    fn row_lock_clause(&self) -> &'static str {
        "for update"
    }

    /// Lists the foreign keys that reference `table` and propagate a delete.
    fn list_cascading_keys(&mut self, table: &Table) -> Result<Vec<CascadingKey>>;
}

/// Unwraps the result of [`LoadSession::transaction`], for an operation that requires SQL.
pub(super) fn require_transaction(
    transaction: Option<&mut dyn Transaction>,
) -> Result<&mut dyn Transaction> {
    transaction.ok_or_else(|| {
        Error::unsupported("this load requires a transaction, which the connector does not have")
    })
}

/// A value that has been converted for its column.
pub enum InsertValue<'a> {
    Null,
    Text(Tag, Cow<'a, str>),
    Bytes(Vec<u8>),
}

/// Encodes `bytes` as lower-case hexadecimal digits, for a binary literal.
pub fn encode_hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 0x0f])
        .filter_map(|nibble| char::from_digit(nibble.into(), 16))
        .collect()
}

/// A foreign key whose `on delete` action deletes or updates the referencing rows.
/// All names are quoted.
pub struct CascadingKey {
    pub child_table: String,
    /// The referencing columns, separated by commas.
    pub child_columns: String,
    /// The referenced columns, separated by commas.
    pub parent_columns: String,
    pub is_self_reference: bool,
    /// Whether row-level security may hide rows of `child_table` that the action would change.
    pub has_hidden_rows: bool,
}

impl CascadingKey {
    /// Creates a key from unquoted names. Each of `column_pairs` is a column of `child` and the
    /// column that it references.
    pub fn new<'a>(
        dialect: &dyn SqlDialect,
        child: &TableName,
        column_pairs: impl Iterator<Item = (&'a String, &'a String)>,
        is_self_reference: bool,
    ) -> Self {
        let mut child_columns = Vec::new();
        let mut parent_columns = Vec::new();
        for (child_column, parent_column) in column_pairs {
            child_columns.push(dialect.quote_identifier(child_column));
            parent_columns.push(dialect.quote_identifier(parent_column));
        }

        Self {
            child_table: dialect.quote_table_name(child),
            child_columns: child_columns.join(", "),
            parent_columns: parent_columns.join(", "),
            is_self_reference,
            has_hidden_rows: false,
        }
    }
}
