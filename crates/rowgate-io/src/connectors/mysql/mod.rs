//! The connector for MySQL and MariaDB.

mod catalog;
mod connect;
mod dialect;
mod json_numbers;
mod read;
mod timestamps;
mod types;
mod write;

use std::{fmt, sync::Arc, time::Duration};

use mysql::{Conn, MySqlError, prelude::Queryable};

use self::{connect::connect, dialect::MysqlDialect};
use crate::{
    database::{
        Catalog, ColumnType, CommitKind, ConnectionString, Connector, Database, LoadProperties,
        LoadSession, Selection, ServerUrl, SqlDialect, Table,
    },
    error::{Error, Result},
    sink::SinkOptions,
    source::{ReadSettings, Source},
};

/// The SQLSTATE classes of warnings, data exceptions and integrity constraint violations.
const DATA_ERROR_CLASSES: [&str; 3] = ["01", "22", "23"];

/// The data errors that have a generic SQLSTATE: `ER_NO_DEFAULT_FOR_FIELD`,
/// `ER_TRUNCATED_WRONG_VALUE_FOR_FIELD` and `ER_CHECK_CONSTRAINT_VIOLATED`.
const DATA_ERROR_CODES: [u16; 3] = [1364, 1366, 3819];

/// Parses `mysql://user:password@host:port/database?parameter=value`.
pub fn parse_database(connection: &ConnectionString<'_>) -> Result<Database> {
    Ok(Database::new(MysqlConnector { url: ServerUrl::parse(connection)? }))
}

struct MysqlConnector {
    url: ServerUrl,
}

impl fmt::Display for MysqlConnector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(formatter)
    }
}

impl Connector for MysqlConnector {
    fn engine_name(&self) -> &'static str {
        "MySQL"
    }

    fn dialect(&self) -> &'static dyn SqlDialect {
        &MysqlDialect
    }

    fn load_properties(&self) -> LoadProperties {
        LoadProperties {
            commit_kind: CommitKind::ServerTransaction,
            default_commit_interval: Duration::from_secs(5),
            locks_database: false,
            // `alter table` commits implicitly.
            can_add_columns: false,
            has_case_sensitive_columns: false,
            can_store_nul: true,
            max_column_count: 1_017,
        }
    }

    fn format_connection_key(&self) -> String {
        self.url.as_str().to_owned()
    }

    fn format_address(&self) -> String {
        self.url.format_address()
    }

    fn open_catalog(&self) -> Result<Box<dyn Catalog>> {
        Ok(Box::new(catalog::MysqlCatalog::new(connect(&self.url)?)))
    }

    fn list_tables(&self) -> Result<Vec<String>> {
        connect(&self.url)?.query("show tables").map_err(convert_error)
    }

    fn describe(&self, selection: &Selection) -> Result<Vec<ColumnType>> {
        let mut connection = connect(&self.url)?;
        let columns = match &selection.table {
            Some(table) => types::describe_table(&mut connection, table).map(|table| table.columns),
            None => types::describe_query(&mut connection, &selection.query),
        };
        columns.map_err(convert_error)
    }

    fn scan(
        &self,
        source_name: Arc<str>,
        selection: Selection,
        settings: ReadSettings,
    ) -> Result<Box<dyn Source>> {
        read::open_source(&self.url, source_name, &selection, settings)
    }

    fn open_load_session(&self, _: &Table, _: &SinkOptions) -> Result<Box<dyn LoadSession>> {
        write::open_load_session(&self.url)
    }

    fn execute(&self, script: &str) -> Result<()> {
        execute_in_transaction(&mut connect(&self.url)?, script).map_err(convert_error)
    }
}

fn execute_in_transaction(connection: &mut Conn, script: &str) -> mysql::Result<()> {
    connection.query_drop("start transaction")?;

    // The error of a later statement is reported only after the earlier results have been read.
    let mut results = connection.query_iter(script.trim())?;
    while let Some(rows) = results.iter() {
        for row in rows {
            row?;
        }
    }
    drop(results);

    connection.query_drop("commit")
}

/// Converts an error that a value caused to [`Error::IncompatibleData`].
fn convert_error(error: mysql::Error) -> Error {
    match error {
        mysql::Error::MySqlError(error) if is_data_error(&error) => Error::IncompatibleData(
            format!("the table refuses a value: {}", redact_quoted_values(&error.message)),
        ),
        mysql::Error::MySqlError(error) => Error::database(error.message),
        mysql::Error::DriverError(error) => Error::database(error),
        mysql::Error::IoError(error) => Error::database(error),
        other => Error::database(other),
    }
}

fn is_data_error(error: &MySqlError) -> bool {
    DATA_ERROR_CLASSES.iter().any(|class| error.state.starts_with(class))
        || DATA_ERROR_CODES.contains(&error.code)
}

/// Removes the value, which may be sensitive, from a server `message` such as
/// `Duplicate entry 'x' for key 'id'`.
fn redact_quoted_values(message: &str) -> String {
    match (message.find('\''), message.rfind("' for ")) {
        (Some(start), Some(end)) => format!("{}…{}", &message[..start], &message[end + 1..]),
        _ => message.to_owned(),
    }
}
