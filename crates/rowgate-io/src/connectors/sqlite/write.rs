//! Loads a table with prepared `insert` statements.

use std::path::Path;

use arrow::datatypes::DataType;
use rowgate_core::types::{Tag, Zone};
use rusqlite::{Connection, types::ValueRef};

use super::{BUSY_TIMEOUT, catalog, convert_error, open_existing, types::get_affinity};
use crate::{
    database::{
        CascadingKey, Column, ColumnDefinition, InsertValue, LoadSession, Table, TableColumns,
        Transaction, TypeFamily, join_quoted_names,
    },
    error::{Error, Result},
    fs::paths::{is_directory_path, resolve_symlinks},
    sink::LoadMode,
};

/// Holds the file's exclusive lock, so that no reader can make the commit fail.
struct SqliteLoadSession {
    connection: Connection,
    current_table: CurrentTable,
}

#[derive(Default)]
struct CurrentTable {
    name: String,
    is_view: bool,
    /// Whether the load deletes rows.
    is_replaced: bool,
    /// The number of rows that violated a deferred foreign key before the load.
    initial_violation_count: i64,
}

/// Checks that the file at `path` can be loaded, and returns the columns of `table` if it exists.
/// It takes no write lock, and creates nothing.
pub fn inspect_table(path: &Path, table: &Table) -> Result<Option<TableColumns>> {
    if path.exists() {
        return query_columns(&open_existing(path)?, &table.name.name);
    }

    let has_directory = resolve_symlinks(path).parent().is_some_and(Path::is_dir);
    if is_directory_path(&path.to_string_lossy()) || !has_directory {
        return Err(Error::not_found("the database file's directory does not exist; create it"));
    }
    Ok(None)
}

fn query_columns(connection: &Connection, table_name: &str) -> Result<Option<TableColumns>> {
    let query = "select name, type from pragma_table_info(?)";
    let mut statement = connection.prepare(query).map_err(convert_error)?;
    let columns: TableColumns = statement
        .query_map([table_name], |row| Ok((row.get(0)?, get_affinity(&row.get::<_, String>(1)?))))
        .and_then(Iterator::collect)
        .map_err(convert_error)?;
    Ok((!columns.is_empty()).then_some(columns))
}

/// Opens or creates the file at `path`, and waits for its exclusive lock.
pub fn open_load_session(path: &Path) -> Result<Box<dyn LoadSession>> {
    // SQLite would parse a relative path that starts with `file:` as a URI.
    let connection = Connection::open(resolve_symlinks(path)).map_err(convert_error)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(convert_error)?;
    connection.execute_batch("begin exclusive").map_err(convert_error)?;
    Ok(Box::new(SqliteLoadSession { connection, current_table: CurrentTable::default() }))
}

impl SqliteLoadSession {
    fn count_deferred_violations(&self) -> Result<i64> {
        let CurrentTable { name, is_replaced, .. } = &self.current_table;
        catalog::count_deferred_violations(&self.connection, name, *is_replaced)
    }
}

impl LoadSession for SqliteLoadSession {
    fn transaction(&mut self) -> Option<&mut dyn Transaction> {
        Some(self)
    }

    fn open_table(&mut self, table: &Table, mode: &LoadMode) -> Result<Option<TableColumns>> {
        let name = &table.name.name;
        self.current_table = CurrentTable {
            name: name.clone(),
            is_view: catalog::find_view_definition(&self.connection, name)?.is_some(),
            is_replaced: *mode != LoadMode::Append,
            initial_violation_count: 0,
        };
        self.current_table.initial_violation_count = self.count_deferred_violations()?;
        query_columns(&self.connection, name)
    }

    fn map_column_type(&self, data_type: &DataType) -> (String, TypeFamily) {
        let type_name = match data_type {
            DataType::Decimal128(precision @ ..=15, scale) => {
                &format!("decimal({precision},{scale})")
            }
            DataType::Boolean => "boolean",
            DataType::Date32 => "date",
            DataType::Null => "",
            _ if data_type.is_integer() && *data_type != DataType::UInt64 => "integer",
            _ if data_type.is_floating() => "real",
            _ if data_type.is_binary() => "blob",
            // This includes wider decimals, which a numeric column would convert to floats.
            _ => "text",
        };
        (type_name.to_owned(), get_affinity(type_name))
    }

    fn create_table(&mut self, table: &Table, columns: &[ColumnDefinition]) -> Result<bool> {
        let definitions = ColumnDefinition::format_list(columns);
        self.execute(&format!("create table {} ({definitions})", table.quoted_name))?;
        Ok(true)
    }

    fn insert_rows(
        &mut self,
        table: &Table,
        columns: &[Column],
        values: &[InsertValue<'_>],
        _: &Zone,
    ) -> Result<u64> {
        // `or abort` overrides the table's own `on conflict ignore` or `on conflict replace`.
        let insert = format!(
            "insert or abort into {} ({}) values ({})",
            table.quoted_name,
            join_quoted_names(columns),
            vec!["?"; columns.len()].join(", ")
        );
        let mut statement = self.connection.prepare(&insert).map_err(convert_error)?;

        let mut stored_count = 0;
        for row in values.chunks(columns.len()) {
            let previous_total = self.connection.total_changes();
            let parameters = rusqlite::params_from_iter(row.iter().map(to_parameter));
            let change_count = statement.execute(parameters).map_err(convert_error)?;

            // Only `total_changes` counts the changes of a view's `instead of` trigger.
            let is_stored = change_count > 0
                || (self.current_table.is_view && self.connection.total_changes() > previous_total);
            stored_count += u64::from(is_stored);
        }
        Ok(stored_count)
    }

    fn prepare_commit(&mut self) -> Result<()> {
        if self.count_deferred_violations()? > self.current_table.initial_violation_count {
            return Err(Error::IncompatibleData("FOREIGN KEY constraint failed".to_owned()));
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.connection.execute_batch("commit").map_err(convert_error)
    }
}

impl Transaction for SqliteLoadSession {
    fn execute(&mut self, statement: &str) -> Result<u64> {
        let change_count = self.connection.execute(statement, []).map_err(convert_error)?;
        Ok(change_count as u64)
    }

    fn query_count(&mut self, query: &str) -> Result<u64> {
        let count: i64 =
            self.connection.query_row(query, [], |row| row.get(0)).map_err(convert_error)?;
        Ok(count as u64)
    }

    /// The session has already locked the whole file.
    fn row_lock_clause(&self) -> &'static str {
        ""
    }

    fn list_cascading_keys(&mut self, table: &Table) -> Result<Vec<CascadingKey>> {
        catalog::list_cascading_keys(&self.connection, &table.name.name)
    }
}

/// Binds an integer as an integer, so that a column without affinity stores it as one. Any other
/// number is bound as text, which preserves its digits.
fn to_parameter<'a>(value: &'a InsertValue<'_>) -> ValueRef<'a> {
    match value {
        InsertValue::Null => ValueRef::Null,
        InsertValue::Bytes(bytes) => ValueRef::Blob(bytes),
        InsertValue::Text(Tag::Number | Tag::Bool, text) if let Ok(integer) = text.parse() => {
            ValueRef::Integer(integer)
        }
        InsertValue::Text(_, text) => ValueRef::Text(text.as_bytes()),
    }
}
