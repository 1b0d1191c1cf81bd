//! Parameterized statements for the store.

use std::path::Path;

use rusqlite::{Connection, types::ValueRef};
use serde_json::Value;

use super::{convert_error, open_existing};
use crate::{
    database::{JsonRow, StatementSession},
    error::Result,
};

struct SqliteStatementSession {
    connection: Connection,
}

/// Opens the file at `path`. With `create`, a missing file is created first.
pub fn open_statement_session(path: &Path, create: bool) -> Result<Box<dyn StatementSession>> {
    if create {
        Connection::open(path).map_err(convert_error)?;
    }
    Ok(Box::new(SqliteStatementSession { connection: open_existing(path)? }))
}

impl StatementSession for SqliteStatementSession {
    fn query_rows(&mut self, statement: &str, parameters: &[Option<&str>]) -> Result<Vec<JsonRow>> {
        let mut statement = self.connection.prepare(statement).map_err(convert_error)?;

        // To SQLite, `$2` is a named parameter, whose index depends on where it first occurs.
        for (index, parameter) in parameters.iter().enumerate() {
            let name = format!("${}", index + 1);
            if let Some(position) = statement.parameter_index(&name).map_err(convert_error)? {
                statement.raw_bind_parameter(position, parameter).map_err(convert_error)?;
            }
        }

        let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
        let mut rows = statement.raw_query();
        let mut json_rows = Vec::new();
        while let Some(row) = rows.next().map_err(convert_error)? {
            let mut json_row = JsonRow::new();
            for (index, name) in names.iter().enumerate() {
                let value = row.get_ref(index).map_err(convert_error)?;
                json_row.insert(name.clone(), convert_to_json(value));
            }
            json_rows.push(json_row);
        }
        Ok(json_rows)
    }

    fn execute_script(&mut self, script: &str) -> Result<()> {
        self.connection.execute_batch(script).map_err(convert_error)
    }

    fn begin_exclusive_transaction(&mut self) -> Result<()> {
        self.execute_script("begin immediate")
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        let rows =
            self.query_rows("select name from sqlite_schema where name = $1", &[Some(name)])?;
        Ok(!rows.is_empty())
    }

    fn identity_column_type(&self) -> &'static str {
        "integer primary key autoincrement"
    }

    fn timestamp_column_type(&self) -> &'static str {
        "text"
    }
}

fn convert_to_json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(float) => float.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn binds_parameters_by_number_and_preserves_literals() {
        let connection = Connection::open_in_memory().unwrap();
        let mut session = SqliteStatementSession { connection };

        let query = "select $3 as c, '$1' as literal, $1 as a, $3 as repeated";
        let rows = session.query_rows(query, &[None, Some("unused"), Some("x")]).unwrap();

        assert_eq!(json!(rows), json!([{"c": "x", "literal": "$1", "a": null, "repeated": "x"}]));
    }
}
