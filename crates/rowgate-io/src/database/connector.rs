//! The interface that a database engine implements.

use std::{fmt::Display, path::Path, sync::Arc, time::Duration};

use super::{Catalog, ColumnType, LoadSession, SqlDialect, StatementSession, Table, TableColumns};
use crate::{
    error::{Error, Result},
    sink::SinkOptions,
    source::{ReadSettings, Source},
};

/// The client of one database. It stores only an address: each operation opens its own connection.
///
/// `Display` formats the URL without credentials. Callers add that URL to the errors that a method
/// returns, except for [`Self::scan`], whose source outlives the call.
pub trait Connector: Display + Send + Sync {
    /// The product name, such as `PostgreSQL`. Connectors of different engines never share a table.
    fn engine_name(&self) -> &'static str;

    /// The SQL dialect of the engine.
    fn dialect(&self) -> &'static dyn SqlDialect;

    /// The engine's strategy for loading and committing a table.
    fn load_properties(&self) -> LoadProperties;

    /// The database file, for an embedded engine.
    fn file_path(&self) -> Option<&Path> {
        None
    }

    /// Formats every connection setting, including credentials, for comparison only.
    /// Loads with equal keys can share a transaction.
    fn format_connection_key(&self) -> String {
        self.to_string()
    }

    /// Formats the settings that select the server and the database. The overwrite check compares
    /// them if it cannot query the [`Catalog`].
    fn format_address(&self) -> String {
        self.to_string()
    }

    /// Opens a session that resolves table names and identifies the server.
    fn open_catalog(&self) -> Result<Box<dyn Catalog>>;

    /// Lists the tables and views of the default schema, in any order.
    fn list_tables(&self) -> Result<Vec<String>>;

    /// Returns the columns of `selection` without reading its rows.
    fn describe(&self, selection: &Selection) -> Result<Vec<ColumnType>>;

    /// Streams the rows of `selection` from a read-only session. Errors start with `source_name`.
    fn scan(
        &self,
        source_name: Arc<str>,
        selection: Selection,
        settings: ReadSettings,
    ) -> Result<Box<dyn Source>>;

    /// Opens a session that loads `table`, and any other table that joins its transaction.
    fn open_load_session(
        &self,
        table: &Table,
        options: &SinkOptions,
    ) -> Result<Box<dyn LoadSession>>;

    /// Checks that `table` can be loaded, and returns its columns if it exists.
    ///
    /// It is called for an engine with [`LoadProperties::locks_database`], which should override
    /// it so that it takes no write lock.
    fn inspect_table(&self, table: &Table, options: &SinkOptions) -> Result<Option<TableColumns>> {
        self.open_load_session(table, options)?.open_table(table, &options.mode)
    }

    /// Executes one or more statements, in one transaction if the engine supports that.
    fn execute(&self, script: &str) -> Result<()>;

    /// Opens a session for Rowgate's own store. The first parameter is whether to create a missing
    /// database file.
    fn open_statement_session(&self, _create: bool) -> Result<Box<dyn StatementSession>> {
        Err(Error::unsupported(format!(
            "{} is not supported as a store backend; set --store to a SQLite or PostgreSQL database",
            self.engine_name()
        )))
    }
}

/// The rows to describe or to scan.
pub struct Selection {
    /// A single query, with any projection and filter already applied.
    pub query: String,
    /// The table, if `query` selects all of its rows and columns.
    pub table: Option<Table>,
}

/// An engine's strategy for loading and committing a table.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct LoadProperties {
    /// The commit mechanism, which determines the order in which outputs are committed.
    pub commit_kind: CommitKind,
    /// The commit interval of a streaming check, unless `--commit-every` is set.
    pub default_commit_interval: Duration,
    /// Whether a load locks the whole database, against readers too.
    pub locks_database: bool,
    /// Whether a load can add a column to a new table without committing the rows inserted so far.
    pub can_add_columns: bool,
    /// Whether two column names can differ only in letter case.
    pub has_case_sensitive_columns: bool,
    /// Whether a text value can contain U+0000.
    pub can_store_nul: bool,
    /// The maximum number of columns in a table.
    pub max_column_count: usize,
}

/// The mechanism that makes loaded rows visible. Outputs are committed in the order of these
/// variants, from the most to the least likely to fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CommitKind {
    /// An atomic bulk job. It has no prepare step, and cannot include a second table.
    LoadJob,
    /// A transaction on a server, whose commit can fail if the connection is lost.
    ServerTransaction,
    /// A transaction in an embedded database.
    LocalTransaction,
}

/// Adds `location` to `error`, for an operation that inserts no records.
///
/// [`Error::IncompatibleData`] becomes [`Error::Database`]: a data exception in a query, such as a division by
/// zero, is a failure of the job and not of its records.
pub fn into_database_error(error: Error, location: impl Display) -> Error {
    match error {
        Error::IncompatibleData(message) => Error::database(message).within(location),
        other => other.within(location),
    }
}
