//! The registry of database connectors, and the operations that take a database's location.

use std::path::PathBuf;

use rowgate_core::{ContractError, contract::Variables, expression::bind_variables};

use crate::{
    connectors,
    database::{ColumnType, ConnectionString, Database, LoadStart, TableLoad},
    error::{Error, Result},
    location::Location,
    sink::{LoadMode, Sink, SinkOptions},
    source::{ReadSettings, Source},
};

/// Every database engine, including those that this build omits.
const CONNECTORS: &[Registration] = &[
    Registration {
        schemes: &["postgres", "postgresql"],
        is_file_based: false,
        factory: cfg_select! {
            feature = "postgres" => { Factory::Enabled(connectors::postgres::parse_database) }
            _ => { Factory::Disabled { feature: "postgres" } }
        },
    },
    Registration {
        schemes: &["mysql", "mariadb"],
        is_file_based: false,
        factory: cfg_select! {
            feature = "mysql" => { Factory::Enabled(connectors::mysql::parse_database) }
            _ => { Factory::Disabled { feature: "mysql" } }
        },
    },
    Registration {
        schemes: &["sqlite"],
        is_file_based: true,
        factory: Factory::Enabled(connectors::sqlite::parse_database),
    },
    Registration {
        schemes: &["bigquery"],
        is_file_based: false,
        factory: cfg_select! {
            feature = "bigquery" => { Factory::Enabled(connectors::bigquery::parse_database) }
            _ => { Factory::Disabled { feature: "bigquery" } }
        },
    },
];

struct Registration {
    /// The URL schemes of the engine. Error messages suggest the first.
    schemes: &'static [&'static str],
    /// Whether a file path follows the scheme, which may be relative to the file that names it.
    is_file_based: bool,
    factory: Factory,
}

enum Factory {
    /// Parses a connection string. It does not connect.
    Enabled(fn(&ConnectionString<'_>) -> Result<Database>),
    /// The connector requires this cargo feature.
    #[allow(dead_code, reason = "unused when every feature is enabled")]
    Disabled { feature: &'static str },
}

fn find_registration(scheme: &str) -> Option<&'static Registration> {
    CONNECTORS.iter().find(|registration| registration.schemes.contains(&scheme))
}

/// Lists the primary URL scheme of each database engine.
pub fn list_schemes() -> impl Iterator<Item = &'static str> {
    CONNECTORS.iter().map(|registration| registration.schemes[0])
}

/// Splits the prefix of a file-based database, such as `sqlite:`, from the rest of `location`.
/// For any other location, the prefix is empty.
pub fn split_file_scheme(location: &str) -> (&str, &str) {
    if let Some((scheme, _)) = location.split_once(':')
        && find_registration(scheme).is_some_and(|registration| registration.is_file_based)
    {
        return location.split_at(scheme.len() + 1);
    }
    ("", location)
}

impl Database {
    /// Creates a handle on the SQLite database at `path`, which need not exist yet.
    pub fn from_sqlite_path(path: PathBuf) -> Self {
        Self::new(connectors::sqlite::SqliteConnector::new(path))
    }

    /// Parses `url`, which `selector` follows in a location. Returns `None` if no connector is
    /// registered for its scheme.
    pub(crate) fn parse(url: &str, selector: Option<&str>) -> Result<Option<Self>> {
        let Some((scheme, address)) = url.split_once(':') else { return Ok(None) };
        let Some(registration) = find_registration(scheme) else { return Ok(None) };
        match registration.factory {
            Factory::Enabled(parse_database) => {
                parse_database(&ConnectionString { scheme, address, selector }).map(Some)
            }
            Factory::Disabled { feature } => Err(Error::missing_feature(feature)),
        }
    }
}

impl Location {
    /// Returns the columns of a table or a query without reading its rows, or `None` if this
    /// location is not in a database.
    pub fn describe_columns(&self) -> Result<Option<Vec<ColumnType>>> {
        let Some(database) = self.database() else { return Ok(None) };
        database.describe_columns(&self.to_string(), get_scan_selector(self)).map(Some)
    }
}

/// Returns the table or query to read. [`Location::with_select`] overrides the selector.
fn get_scan_selector(location: &Location) -> &str {
    location.query.as_deref().or(location.selector.as_deref()).unwrap_or_default()
}

/// Opens the table or query at `location`, which is in `database`.
pub fn open_source(
    database: &Database,
    location: &Location,
    settings: &ReadSettings,
) -> Result<Box<dyn Source>> {
    database.scan(&location.to_string(), get_scan_selector(location), settings)
}

/// Opens a load of the table at `location`, which is in `database`.
pub fn open_sink(
    database: &Database,
    location: &Location,
    options: &SinkOptions,
    start: LoadStart,
) -> Result<Box<dyn Sink>> {
    let table = location.selector.as_deref().and_then(|selector| database.parse_table(selector));
    let Some(table) = table else {
        let message = "an output must be a table; specify a table name after `#`, not a query";
        return Err(Error::invalid_location(message).within(location));
    };
    Ok(Box::new(TableLoad::open(location.to_string(), database, table, options, start)?))
}

impl LoadMode {
    /// Returns the mode for `output`. `is_replace` is whether `--mode` is `replace`, and
    /// `predicate` is the value of `--replace-where`, which takes precedence.
    pub fn from_options(
        is_replace: bool,
        predicate: Option<&str>,
        variables: &Variables,
        output: Option<&Location>,
    ) -> std::result::Result<Self, ContractError> {
        match predicate {
            Some(predicate) => Self::replace_where(predicate, variables, output),
            None if is_replace => Ok(Self::Replace),
            None => Ok(Self::Append),
        }
    }

    /// Returns [`Self::ReplaceWhere`], with `variables` bound in `predicate` as literals of the SQL
    /// dialect of `output`.
    pub fn replace_where(
        predicate: &str,
        variables: &Variables,
        output: Option<&Location>,
    ) -> std::result::Result<Self, ContractError> {
        let has_backslash_escapes =
            output.and_then(Location::database).is_some_and(Database::has_backslash_escapes);
        bind_variables(predicate, variables, has_backslash_escapes).map(Self::ReplaceWhere)
    }
}
