//! [`Database`], the handle through which all other code uses a connector.

use std::{fmt, path::Path, sync::Arc};

use super::{
    ColumnType, Connector, LoadProperties, Selection, SqlDialect, StatementSession, Table,
    into_database_error, tokens::convert_quoted_identifiers,
};
use crate::{
    error::Result,
    fs::paths::is_same_file,
    source::{ReadSettings, Source},
};

/// A database of any supported engine. It is cheap to clone, and holds no open connection.
///
/// `Display` and `Debug` format its URL without credentials.
#[derive(Clone)]
pub struct Database {
    connector: Arc<dyn Connector>,
}

impl Database {
    pub(crate) fn new(connector: impl Connector + 'static) -> Self {
        Self { connector: Arc::new(connector) }
    }

    pub(super) fn connector(&self) -> &dyn Connector {
        &*self.connector
    }

    /// The SQL dialect of the engine.
    pub fn dialect(&self) -> &'static dyn SqlDialect {
        self.connector.dialect()
    }

    /// Whether a backslash in a string literal starts an escape sequence.
    pub fn has_backslash_escapes(&self) -> bool {
        self.dialect().has_backslash_escapes()
    }

    /// The engine's strategy for loading and committing a table.
    pub fn load_properties(&self) -> LoadProperties {
        self.connector.load_properties()
    }

    /// The database file, for an embedded engine such as SQLite.
    pub fn file_path(&self) -> Option<&Path> {
        self.connector.file_path()
    }

    /// Lists the names of the tables and views in the default schema, sorted by name.
    pub fn list_tables(&self) -> Result<Vec<String>> {
        let mut names =
            self.connector.list_tables().map_err(|error| into_database_error(error, self))?;
        names.sort();
        Ok(names)
    }

    /// Executes one or more statements, in one transaction if the engine supports that.
    pub fn execute(&self, script: &str) -> Result<()> {
        self.connector.execute(script).map_err(|error| into_database_error(error, self))
    }

    /// Opens a session for Rowgate's own store. With `create`, a missing database file is created.
    pub fn open_statement_session(&self, create: bool) -> Result<Box<dyn StatementSession>> {
        self.connector
            .open_statement_session(create)
            .map_err(|error| into_database_error(error, self))
    }

    /// Whether `selector`, the text after a location's `#`, is a query and not a table name.
    pub(crate) fn is_query(selector: &str) -> bool {
        let is_delimiter = |character: char| character.is_whitespace() || "(*".contains(character);
        let Some((first_word, _)) = selector.trim_start().split_once(is_delimiter) else {
            return false;
        };
        ["", "select", "with", "values"].contains(&first_word.to_lowercase().as_str())
    }

    /// Whether a table of this database could also be a table of `other`.
    pub(crate) fn may_share_tables(&self, other: &Self) -> bool {
        match (self.file_path(), other.file_path()) {
            (Some(path), Some(other_path)) => is_same_file(path, other_path),
            _ => self.connector.engine_name() == other.connector.engine_name(),
        }
    }

    /// Whether one transaction can load tables of this database and of `other`.
    pub(super) fn can_share_transaction(&self, other: &Self) -> bool {
        match (self.file_path(), other.file_path()) {
            (Some(path), Some(other_path)) => is_same_file(path, other_path),
            _ => self == other,
        }
    }

    /// Parses `selector` as a table. Returns `None` if it is a query.
    pub(crate) fn parse_table(&self, selector: &str) -> Option<Table> {
        if Self::is_query(selector) {
            return None;
        }
        let name = self.dialect().parse_table_name(selector);
        let quoted_name = self.dialect().quote_table_name(&name);
        Some(Table { name, quoted_name })
    }

    fn parse_selection(&self, selector: &str) -> Selection {
        let table = self.parse_table(selector);
        let query = match &table {
            Some(table) => format!("select * from {}", table.quoted_name),
            None => selector.trim().trim_end_matches(';').to_owned(),
        };
        Selection { query, table }
    }

    /// Formats `select COLUMNS from SELECTOR CLAUSES`, where `selector` is a table or a query.
    /// In `columns` and `clauses`, double quotes enclose an identifier on every engine.
    pub(crate) fn format_select(&self, selector: &str, columns: &str, clauses: &str) -> String {
        let selection = self.parse_selection(selector);
        let relation = match selection.table {
            Some(table) => table.quoted_name,
            // The line break ends a trailing comment.
            None => format!("({}\n) as q", selection.query),
        };
        let columns = convert_quoted_identifiers(columns, self.dialect());
        let clauses = convert_quoted_identifiers(clauses, self.dialect());
        format!("select {columns} from {relation} {clauses}")
    }

    /// Returns the columns of the table or query in `selector`. Errors start with `source_name`.
    pub(crate) fn describe_columns(
        &self,
        source_name: &str,
        selector: &str,
    ) -> Result<Vec<ColumnType>> {
        self.connector
            .describe(&self.parse_selection(selector))
            .map_err(|error| into_database_error(error, source_name))
    }

    /// Streams the rows of the table or query in `selector`. Errors start with `source_name`.
    pub(crate) fn scan(
        &self,
        source_name: &str,
        selector: &str,
        settings: &ReadSettings,
    ) -> Result<Box<dyn Source>> {
        tracing::debug!(source = source_name, "starting a database scan");
        self.connector.scan(source_name.into(), self.parse_selection(selector), settings.clone())
    }
}

impl PartialEq for Database {
    fn eq(&self, other: &Self) -> bool {
        self.connector.format_connection_key() == other.connector.format_connection_key()
    }
}

impl Eq for Database {}

impl fmt::Display for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.connector.fmt(formatter)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
