//! Queries the system catalog for the server's identity, view definitions and foreign keys.

use mysql::{Conn, prelude::Queryable};

use super::{MysqlDialect, convert_error};
use crate::{
    database::{CascadingKey, Catalog, Relation, ServerId, TableName},
    error::Result,
};

/// Lists the variables that together identify a server. `server_uuid` alone does not: MariaDB omits
/// it, and a copy of a MySQL data directory keeps it.
const SERVER_QUERY: &str = "show global variables
    where variable_name in ('server_uuid', 'server_uid', 'hostname', 'port', 'datadir')";

/// Lists the columns of the cascading keys that reference a table, given its schema and its name.
const CASCADING_KEYS_QUERY: &str = "
    select k.table_schema, k.table_name, k.constraint_name, k.column_name, k.referenced_column_name
    from information_schema.key_column_usage k join information_schema.referential_constraints r
        on r.constraint_schema = k.constraint_schema and r.constraint_name = k.constraint_name
            and r.table_name = k.table_name
    where k.referenced_table_schema = ? and k.referenced_table_name = ?
        and r.delete_rule not in ('RESTRICT', 'NO ACTION')
    order by k.table_schema, k.table_name, k.constraint_name, k.ordinal_position";

pub struct MysqlCatalog {
    connection: Conn,
}

impl MysqlCatalog {
    pub fn new(connection: Conn) -> Self {
        Self { connection }
    }
}

impl Catalog for MysqlCatalog {
    fn identify_server(&mut self) -> Result<ServerId> {
        let variables: Vec<(String, String)> =
            self.connection.query(SERVER_QUERY).map_err(convert_error)?;
        Ok(ServerId { instance: format!("{variables:?}"), ..ServerId::default() })
    }

    fn resolve_relation(&mut self, name: &TableName) -> Result<Relation> {
        let name = canonicalize_name(&mut self.connection, name)?;
        let query = "select view_definition from information_schema.views
            where table_schema = ? and table_name = ?";
        let definition =
            self.connection.exec_first(query, (&name.schema, &name.name)).map_err(convert_error)?;
        Ok(Relation { name, definition, descendants: Vec::new() })
    }
}

/// Qualifies `name` with the default database, and applies `lower_case_table_names`.
pub fn canonicalize_name(connection: &mut Conn, name: &TableName) -> Result<TableName> {
    let settings: Option<(Option<String>, bool)> = connection
        .query_first("select database(), @@lower_case_table_names <> 0")
        .map_err(convert_error)?;
    let (default_schema, ignores_case) = settings.unwrap_or_default();

    let fold_case = |name: &str| if ignores_case { name.to_lowercase() } else { name.to_owned() };
    Ok(TableName {
        schema: name.schema.as_deref().or(default_schema.as_deref()).map(fold_case),
        name: fold_case(&name.name),
    })
}

/// Whether `name` exists and is not a view.
pub fn is_base_table(connection: &mut Conn, name: &TableName) -> Result<bool> {
    let name = canonicalize_name(connection, name)?;
    let query = "select table_type <> 'VIEW' from information_schema.tables
        where table_schema = ? and table_name = ?";
    let is_table =
        connection.exec_first(query, (&name.schema, &name.name)).map_err(convert_error)?;
    Ok(is_table == Some(true))
}

/// A row of [`CASCADING_KEYS_QUERY`].
struct KeyColumn {
    child_table: TableName,
    key_name: String,
    child_column: String,
    parent_column: String,
}

pub fn list_cascading_keys(connection: &mut Conn, name: &TableName) -> Result<Vec<CascadingKey>> {
    let parent = canonicalize_name(connection, name)?;
    let to_key_column = |(schema, name, key_name, child_column, parent_column)| KeyColumn {
        child_table: TableName { schema, name },
        key_name,
        child_column,
        parent_column,
    };
    let rows = connection
        .exec_map(CASCADING_KEYS_QUERY, (&parent.schema, &parent.name), to_key_column)
        .map_err(convert_error)?;

    let is_same_key = |left: &KeyColumn, right: &KeyColumn| {
        left.child_table == right.child_table && left.key_name == right.key_name
    };
    let mut keys = Vec::new();
    for key_columns in rows.chunk_by(is_same_key) {
        let child = canonicalize_name(connection, &key_columns[0].child_table)?;
        let column_pairs = key_columns.iter().map(|row| (&row.child_column, &row.parent_column));
        keys.push(CascadingKey::new(&MysqlDialect, &child, column_pairs, child == parent));
    }
    Ok(keys)
}
