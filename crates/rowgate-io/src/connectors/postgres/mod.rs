//! The PostgreSQL connector, which reads and writes through `COPY`.

mod binary;
mod catalog;
mod connect;
mod dialect;
mod literals;
mod read;
mod statements;
mod tls;
mod types;
mod values;
mod wire_format;
mod write;

use std::{fmt, sync::Arc, time::Duration};

use tokio_postgres::error::DbError;

use self::{connect::connect, dialect::PostgresDialect};
use crate::{
    async_runtime::get_runtime,
    database::{
        Catalog, ColumnType, CommitKind, ConnectionString, Connector, Database, LoadProperties,
        LoadSession, Selection, ServerUrl, SqlDialect, StatementSession, Table,
    },
    error::{Error, Result, format_error_chain},
    sink::SinkOptions,
    source::{ReadSettings, Source},
};

/// The SQLSTATE class of data exceptions, such as an invalid literal.
const DATA_EXCEPTION_CLASS: &str = "22";

/// The SQLSTATE class of integrity constraint violations.
const CONSTRAINT_VIOLATION_CLASS: &str = "23";

/// Parses `postgres://user:password@host:port/database?parameter=value`.
pub fn parse_database(connection: &ConnectionString<'_>) -> Result<Database> {
    Ok(Database::new(PostgresConnector { url: ServerUrl::parse(connection)? }))
}

struct PostgresConnector {
    url: ServerUrl,
}

impl fmt::Display for PostgresConnector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(formatter)
    }
}

impl Connector for PostgresConnector {
    fn engine_name(&self) -> &'static str {
        "PostgreSQL"
    }

    fn dialect(&self) -> &'static dyn SqlDialect {
        &PostgresDialect
    }

    fn load_properties(&self) -> LoadProperties {
        LoadProperties {
            commit_kind: CommitKind::ServerTransaction,
            default_commit_interval: Duration::from_secs(5),
            locks_database: false,
            can_add_columns: true,
            has_case_sensitive_columns: true,
            can_store_nul: false,
            max_column_count: 1_600,
        }
    }

    fn format_connection_key(&self) -> String {
        self.url.as_str().to_owned()
    }

    fn format_address(&self) -> String {
        self.url.format_address()
    }

    fn open_catalog(&self) -> Result<Box<dyn Catalog>> {
        Ok(Box::new(catalog::PostgresCatalog::new(connect(&self.url)?)))
    }

    fn list_tables(&self) -> Result<Vec<String>> {
        catalog::list_tables(&connect(&self.url)?)
    }

    fn describe(&self, selection: &Selection) -> Result<Vec<ColumnType>> {
        types::describe_query(&connect(&self.url)?, &selection.query)
    }

    fn scan(
        &self,
        source_name: Arc<str>,
        selection: Selection,
        settings: ReadSettings,
    ) -> Result<Box<dyn Source>> {
        read::open_source(&self.url, source_name, &selection.query, &settings)
    }

    fn open_load_session(&self, _: &Table, _: &SinkOptions) -> Result<Box<dyn LoadSession>> {
        write::open_load_session(connect(&self.url)?)
    }

    /// The server runs the statements of one simple query in an implicit transaction.
    fn execute(&self, script: &str) -> Result<()> {
        run_request(connect(&self.url)?.batch_execute(script))
    }

    fn open_statement_session(&self, _: bool) -> Result<Box<dyn StatementSession>> {
        statements::open_statement_session(connect(&self.url)?)
    }
}

/// Blocks until `request` completes, and converts its error.
fn run_request<T>(
    request: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    get_runtime().block_on(request).map_err(convert_error)
}

/// Converts a data exception or a constraint violation to [`Error::IncompatibleData`]. Only the primary
/// message of a server error is kept, because its detail quotes the row's values.
fn convert_error(error: tokio_postgres::Error) -> Error {
    let Some(server_error) = error.as_db_error() else {
        return Error::database(format_error_chain(&error));
    };
    match &server_error.code().code()[..2] {
        DATA_EXCEPTION_CLASS => Error::IncompatibleData(format_data_exception(server_error)),
        CONSTRAINT_VIOLATION_CLASS => Error::IncompatibleData(server_error.message().to_owned()),
        _ => Error::database(server_error.message()),
    }
}

/// Formats `error` with its column, and without the quoted value, which may be sensitive.
fn format_data_exception(error: &DbError) -> String {
    let message =
        error.message().split('"').next().unwrap_or_default().trim_end_matches([':', ' ']);
    match error.where_().and_then(parse_column_name) {
        Some(column) => format!("{message} in the column `{column}`"),
        None => message.to_owned(),
    }
}

/// Extracts `price` from an error `context` such as `COPY orders, line 1, column price: "x"`.
fn parse_column_name(context: &str) -> Option<&str> {
    let (_, rest) = context.split_once(", column ")?;
    rest.split(':').next()
}
