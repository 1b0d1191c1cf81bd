//! The metadata database: applied definitions, the history of runs, schedule state and leases.
//!
//! This module stores rows and documents. It does not interpret a validation, an action or a
//! pipeline.

mod contracts;
mod definitions;
mod documents;
mod history;
mod leases;
mod origin;
mod overview;
mod pool;
mod schedules;
mod schema;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use jiff::Timestamp;
use rowgate::Error;
use rowgate_core::{contract::Variables, lock_mutex, redact_credentials};
use rowgate_io::{Database, JsonRow, StatementSession};
use serde_json::Value;

pub use self::{
    contracts::StoreLoader,
    definitions::{DefinitionKind, StoredDefinition, parse_list},
    documents::{Document, DocumentKind, DocumentRow},
    history::{HistoryFilter, Run},
    leases::{ActiveRun, Lease},
    origin::Origin,
    overview::JobSummary,
    pool::StorePool,
    schedules::ScheduleState,
};

const LOCATION_VARIABLE: &str = "ROWGATE_STORE";
const DEFAULT_DIRECTORY: &str = ".rowgate";
const DEFAULT_FILE_NAME: &str = "store.db";

/// A connection to the store, which is a SQLite file or a PostgreSQL database.
///
/// Clones share the connection. Use a [`StorePool`] for concurrent transactions.
#[derive(Clone)]
pub struct Store {
    database: Database,
    connection: Arc<Mutex<Box<dyn StatementSession>>>,
    /// In-memory definitions that override the stored ones of the same name.
    local_definitions: Arc<[(DefinitionKind, StoredDefinition)]>,
}

/// The source of an [`Error::StoreUnavailable`] for a statement that failed.
#[derive(Debug, thiserror::Error)]
#[error("the store at {location}: {source}")]
struct StatementError {
    location: String,
    source: rowgate_io::Error,
}

impl Store {
    /// Opens and migrates the store, or returns `None` if it does not exist.
    ///
    /// `location` is a path or a PostgreSQL URL. It defaults to `ROWGATE_STORE`, and then to the
    /// nearest `.rowgate/store.db` in the working directory or an ancestor.
    pub fn find(location: Option<&str>, variables: &Variables) -> Result<Option<Self>, Error> {
        let database = resolve_database(location, variables)?;
        if database.file_path().is_some_and(|path| !path.exists()) {
            return Ok(None);
        }

        let mut store = Self::new(database.open_statement_session(false)?, database);
        if store.read_schema_version()? == 0 {
            return Ok(None);
        }
        store.migrate_schema()?;
        Ok(Some(store))
    }

    /// Opens and migrates the store, and creates it if it does not exist.
    ///
    /// `location` is resolved as in [`Self::find`].
    pub fn create(location: Option<&str>, variables: &Variables) -> Result<Self, Error> {
        let database = resolve_database(location, variables)?;
        if let Some(directory) = database.file_path().and_then(Path::parent) {
            create_untracked_directory(directory)?;
        }

        let mut store = Self::new(database.open_statement_session(true)?, database);
        store.migrate_schema()?;
        Ok(store)
    }

    fn new(connection: Box<dyn StatementSession>, database: Database) -> Self {
        Self {
            database,
            connection: Arc::new(Mutex::new(connection)),
            local_definitions: Arc::default(),
        }
    }

    /// Returns the error for a job that requires a store when none exists.
    pub fn missing_error() -> Error {
        Error::InvalidUsage(
            "there is no store; create one with `rowgate apply FILE`, or select one with --store"
                .to_owned(),
        )
    }

    /// Returns the directory for files that accompany the store, and creates it if necessary.
    ///
    /// It is the directory of a SQLite store, or `.rowgate` in the working directory for
    /// PostgreSQL.
    pub fn create_state_directory(&self) -> Result<PathBuf, Error> {
        let parent = self.database.file_path().and_then(Path::parent);
        let directory = parent.unwrap_or(Path::new(DEFAULT_DIRECTORY));
        create_untracked_directory(directory)?;
        Ok(directory.to_owned())
    }

    /// Runs a trivial query, and fails if the store is unavailable.
    pub fn check_health(&self) -> Result<(), Error> {
        self.query_rows("select version from rowgate_store", &[])?;
        Ok(())
    }

    /// Runs `operation` in an exclusive transaction, which is rolled back if it fails.
    pub fn transaction<T>(
        &mut self,
        operation: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_connection(|connection| connection.begin_exclusive_transaction())?;
        match operation(self) {
            Ok(value) => {
                self.execute_script("commit")?;
                Ok(value)
            }
            Err(error) => {
                if let Err(rollback_error) = self.execute_script("rollback") {
                    tracing::warn!(error = %rollback_error, "store rollback failed");
                }
                Err(error)
            }
        }
    }

    /// Runs `statement` with `parameters` bound to `$1`, `$2` and so on, and returns its rows.
    pub(crate) fn query_rows(
        &self,
        statement: &str,
        parameters: &[Option<&str>],
    ) -> Result<Vec<JsonRow>, Error> {
        self.with_connection(|connection| connection.query_rows(statement, parameters))
    }

    /// Inserts one row into `table`, and returns it with its generated columns.
    pub(crate) fn insert_row(
        &self,
        table: &str,
        columns: &[(&str, Option<&str>)],
    ) -> Result<JsonRow, Error> {
        let names: Vec<_> = columns.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let placeholders: Vec<_> = (1..=columns.len()).map(|number| format!("${number}")).collect();
        let values: Vec<_> = columns.iter().map(|(_, value)| *value).collect();

        let statement = format!(
            "insert into {table} ({}) values ({}) returning *",
            names.join(", "),
            placeholders.join(", ")
        );
        Ok(self.query_rows(&statement, &values)?.pop().unwrap_or_default())
    }

    fn execute_script(&self, script: &str) -> Result<(), Error> {
        self.with_connection(|connection| connection.execute_script(script))
    }

    /// Runs `operation` on the connection, and maps its error to [`Error::StoreUnavailable`].
    fn with_connection<T>(
        &self,
        operation: impl FnOnce(&mut dyn StatementSession) -> Result<T, rowgate_io::Error>,
    ) -> Result<T, Error> {
        operation(&mut **lock_mutex(&self.connection)).map_err(|source| {
            Error::StoreUnavailable(Box::new(StatementError { location: self.to_string(), source }))
        })
    }

    /// Returns the directory that stored paths are relative to, so that a project can be moved
    /// with its SQLite store. PostgreSQL has none.
    fn find_base_directory(&self) -> Option<PathBuf> {
        let path = self.database.file_path()?.canonicalize().ok()?;
        let mut directory = path.parent()?;
        if directory.ends_with(DEFAULT_DIRECTORY) {
            directory = directory.parent()?;
        }
        Some(directory.to_owned())
    }

    /// Converts an absolute `path` to its stored form, relative to the base directory if possible.
    pub(crate) fn to_stored_path(&self, path: &Path) -> String {
        let relative = self.find_base_directory().and_then(|base| path.strip_prefix(base).ok());
        relative.unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Resolves a stored path, and makes it relative to the working directory if it is inside it.
    fn resolve_stored_path(&self, stored_path: Option<&Value>) -> PathBuf {
        let stored_path = stored_path.and_then(Value::as_str).unwrap_or_default();
        let path = self.find_base_directory().unwrap_or_default().join(stored_path);
        let working_directory = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(working_directory).unwrap_or(&path).to_owned()
    }
}

impl fmt::Display for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.database.file_path() {
            Some(path) => path.display().fmt(formatter),
            None => self.database.fmt(formatter),
        }
    }
}

/// Returns the database that holds the store, or that would hold a new one.
fn resolve_database(location: Option<&str>, variables: &Variables) -> Result<Database, Error> {
    let from_environment = std::env::var(LOCATION_VARIABLE).ok().filter(|text| !text.is_empty());
    let Some(location) = location.or(from_environment.as_deref()) else {
        return Ok(Database::from_sqlite_path(find_default_path()));
    };

    if let Some(database) = Database::from_template(location, variables)? {
        return Ok(database);
    }
    if location.contains("://") {
        return Err(Error::InvalidUsage(format!(
            "unsupported store location {}; set --store or {LOCATION_VARIABLE} to a file path or \
             a postgres:// URL",
            redact_credentials(location)
        )));
    }
    Ok(Database::from_sqlite_path(variables.expand(location)?.into()))
}

/// Returns the nearest existing `.rowgate/store.db`, or else that path in the working directory.
fn find_default_path() -> PathBuf {
    let relative_path = Path::new(DEFAULT_DIRECTORY).join(DEFAULT_FILE_NAME);
    let working_directory = std::env::current_dir().unwrap_or_default();
    working_directory
        .ancestors()
        .map(|directory| directory.join(&relative_path))
        .find(|path| path.is_file())
        .unwrap_or(relative_path)
}

/// Creates `directory` with a `.gitignore` that ignores its contents, unless it exists.
fn create_untracked_directory(directory: &Path) -> Result<(), Error> {
    if directory.as_os_str().is_empty() || directory.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(directory)
        .and_then(|()| std::fs::write(directory.join(".gitignore"), "*\n"))
        .map_err(|source| Error::System {
            context: format!("cannot create the store directory {}", directory.display()),
            source,
        })
}

/// Formats `timestamp` for the store. The width is fixed, so that the text sorts chronologically.
pub(crate) fn format_timestamp(timestamp: Timestamp) -> String {
    format!("{timestamp:.6}")
}
