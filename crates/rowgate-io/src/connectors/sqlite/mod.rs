//! The SQLite connector. SQLite is dynamically typed: each value has a type of its own.

mod catalog;
mod dialect;
mod read;
mod statements;
mod sum;
mod types;
mod write;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

use self::dialect::SqliteDialect;
use crate::{
    database::{
        Catalog, ColumnType, CommitKind, ConnectionString, Connector, Database, LoadProperties,
        LoadSession, Selection, SqlDialect, StatementSession, Table, TableColumns,
    },
    error::{Error, Result},
    sink::SinkOptions,
    source::{ReadSettings, Source},
};

/// The timeout for another connection to release the database's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// Parses `sqlite:PATH` or `sqlite://PATH`.
pub fn parse_database(connection: &ConnectionString<'_>) -> Result<Database> {
    let path = connection.address.strip_prefix("//").unwrap_or(connection.address);
    Ok(Database::new(SqliteConnector::new(path.into())))
}

/// A SQLite database file.
pub struct SqliteConnector {
    path: PathBuf,
}

impl SqliteConnector {
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }
}

impl fmt::Display for SqliteConnector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sqlite:{}", self.path.display())
    }
}

impl Connector for SqliteConnector {
    fn engine_name(&self) -> &'static str {
        "SQLite"
    }

    fn dialect(&self) -> &'static dyn SqlDialect {
        &SqliteDialect
    }

    fn load_properties(&self) -> LoadProperties {
        LoadProperties {
            commit_kind: CommitKind::LocalTransaction,
            default_commit_interval: Duration::from_secs(5),
            locks_database: true,
            can_add_columns: true,
            has_case_sensitive_columns: false,
            can_store_nul: true,
            max_column_count: 2_000,
        }
    }

    fn file_path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    /// Files are compared by identity first, so two paths of one file must have equal addresses.
    fn format_address(&self) -> String {
        String::new()
    }

    fn open_catalog(&self) -> Result<Box<dyn Catalog>> {
        catalog::open_catalog(&self.path)
    }

    fn list_tables(&self) -> Result<Vec<String>> {
        catalog::list_tables(&open_existing(&self.path)?)
    }

    fn describe(&self, selection: &Selection) -> Result<Vec<ColumnType>> {
        types::describe_query(&open_existing(&self.path)?, &selection.query)
    }

    fn scan(
        &self,
        source_name: Arc<str>,
        selection: Selection,
        settings: ReadSettings,
    ) -> Result<Box<dyn Source>> {
        read::open_source(&self.path, source_name, selection.query, settings)
    }

    fn open_load_session(&self, _: &Table, _: &SinkOptions) -> Result<Box<dyn LoadSession>> {
        write::open_load_session(&self.path)
    }

    fn inspect_table(&self, table: &Table, _: &SinkOptions) -> Result<Option<TableColumns>> {
        write::inspect_table(&self.path, table)
    }

    fn execute(&self, script: &str) -> Result<()> {
        // The line break ends a trailing comment.
        open_existing(&self.path)?
            .execute_batch(&format!("begin immediate; {script}\n; commit"))
            .map_err(convert_error)
    }

    fn open_statement_session(&self, create: bool) -> Result<Box<dyn StatementSession>> {
        statements::open_statement_session(&self.path, create)
    }
}

/// Converts a constraint violation or a type mismatch to [`Error::IncompatibleData`].
fn convert_error(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) => {
            Error::IncompatibleData(error.to_string())
        }
        _ => Error::database(error),
    }
}

/// Opens the existing file at `path`. It is opened for writing if possible, so that SQLite can roll
/// back the journal of a killed load.
fn open_existing(path: &Path) -> Result<Connection> {
    path.metadata().map_err(Error::io)?;
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
        .map_err(convert_error)?;

    // By default, an unknown identifier in double quotes is read as a string literal.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false).map_err(convert_error)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(convert_error)?;
    sum::register_exact_sum(&connection).map_err(convert_error)?;
    Ok(connection)
}
