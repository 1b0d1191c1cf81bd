//! Queries the schema for tables, view definitions and foreign keys.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};

use super::{SqliteDialect, convert_error, open_existing};
use crate::{
    database::{CascadingKey, Catalog, Relation, TableName},
    error::Result,
};

const TABLES_QUERY: &str =
    "select name from sqlite_schema where type in ('table', 'view') and name not glob 'sqlite_*'";

/// Lists the columns of the keys that reference the table `?1`. A key without parent columns
/// references the primary key.
const CASCADING_KEYS_QUERY: &str = r#"
    select child.name, key.id, key."from",
        coalesce(key."to", (select name from pragma_table_info(?1) where pk = key.seq + 1))
    from sqlite_schema child, pragma_foreign_key_list(child.name) key
    where child.type = 'table' and key."table" = ?1 collate nocase
        and key.on_delete not in ('RESTRICT', 'NO ACTION')
    order by child.name, key.id, key.seq"#;

/// Counts the foreign key violations in the table `?1` and, if `?2` is true, in its child tables.
/// Only tables that may have a deferred key are checked.
const DEFERRED_VIOLATIONS_QUERY: &str = r#"
    with children as materialized (
        select name from sqlite_schema child
        where type = 'table' and sql like '%deferred%' and (name = ?1 collate nocase or ?2 and exists (
            select 1 from pragma_foreign_key_list(child.name) where "table" = ?1 collate nocase)))
    select count(*) from children cross join pragma_foreign_key_check(children.name)"#;

struct SqliteCatalog {
    /// `None` if the file does not exist yet.
    connection: Option<Connection>,
}

pub fn open_catalog(path: &Path) -> Result<Box<dyn Catalog>> {
    let connection = if path.exists() { Some(open_existing(path)?) } else { None };
    Ok(Box::new(SqliteCatalog { connection }))
}

impl Catalog for SqliteCatalog {
    fn resolve_relation(&mut self, name: &TableName) -> Result<Relation> {
        let definition = match &self.connection {
            Some(connection) => find_view_definition(connection, &name.name)?,
            None => None,
        };
        let name = TableName::unqualified(name.name.to_ascii_lowercase());
        Ok(Relation { name, definition, descendants: Vec::new() })
    }
}

/// Lists the tables and views, except SQLite's internal ones.
pub fn list_tables(connection: &Connection) -> Result<Vec<String>> {
    let mut statement = connection.prepare(TABLES_QUERY).map_err(convert_error)?;
    statement.query_map([], |row| row.get(0)).and_then(Iterator::collect).map_err(convert_error)
}

/// Returns the `create view` statement of `name`, or `None` if it is not a view.
pub fn find_view_definition(connection: &Connection, name: &str) -> Result<Option<String>> {
    let query = "select sql from sqlite_schema where type = 'view' and name = ? collate nocase";
    connection.query_row(query, [name], |row| row.get(0)).optional().map_err(convert_error)
}

/// A row of [`CASCADING_KEYS_QUERY`].
struct KeyColumn {
    child_table: String,
    key_id: i64,
    child_column: String,
    parent_column: String,
}

pub fn list_cascading_keys(
    connection: &Connection,
    parent_table: &str,
) -> Result<Vec<CascadingKey>> {
    let mut statement = connection.prepare(CASCADING_KEYS_QUERY).map_err(convert_error)?;
    let rows: Vec<KeyColumn> = statement
        .query_map([parent_table], |row| {
            let (child_table, key_id, child_column, parent_column) = row.try_into()?;
            Ok(KeyColumn { child_table, key_id, child_column, parent_column })
        })
        .and_then(Iterator::collect)
        .map_err(convert_error)?;

    let is_same_key = |left: &KeyColumn, right: &KeyColumn| {
        left.child_table == right.child_table && left.key_id == right.key_id
    };
    let mut keys = Vec::new();
    for key_columns in rows.chunk_by(is_same_key) {
        let child = TableName::unqualified(&key_columns[0].child_table);
        let column_pairs = key_columns.iter().map(|row| (&row.child_column, &row.parent_column));
        let is_self_reference = child.name.eq_ignore_ascii_case(parent_table);
        keys.push(CascadingKey::new(&SqliteDialect, &child, column_pairs, is_self_reference));
    }
    Ok(keys)
}

/// Counts the rows that violate a deferred foreign key of `table`. With `includes_children`, the
/// tables that reference it are checked too, which only a delete can affect.
pub fn count_deferred_violations(
    connection: &Connection,
    table: &str,
    includes_children: bool,
) -> Result<i64> {
    connection
        .query_row(DEFERRED_VIOLATIONS_QUERY, (table, includes_children), |row| row.get(0))
        .map_err(convert_error)
}
