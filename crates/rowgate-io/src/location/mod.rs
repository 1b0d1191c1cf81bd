//! The parsed form of `ENDPOINT?format=NAME#SELECTOR`, which addresses an input or an output.

mod memory;
mod object;
mod topic;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub(crate) use self::{memory::Content, topic::TopicScheme};
pub use self::{memory::InMemory, object::Object, topic::Topic};
use crate::{
    database::{Database, TableSet},
    format::{Compression, Format},
};

/// The address of an input or an output: `ENDPOINT?format=NAME#SELECTOR`.
///
/// Create one with [`Location::parse`]. Its `Display` form omits credentials and query text.
///
/// ```
/// use rowgate_io::{Format, Location};
///
/// let location = Location::parse("exports/orders.json.gz#data.items")?;
/// assert_eq!(location.selector.as_deref(), Some("data.items"));
/// assert_eq!(location.resolve_format(None), Some(Format::Json));
/// # Ok::<(), rowgate_io::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// The file or the service that stores the data.
    pub endpoint: Endpoint,
    /// The text after `#`: a table, a query, a sheet, a JSON path or an XML element name.
    pub selector: Option<String>,
    /// The value of `?format=`.
    pub(crate) format: Option<Format>,
    /// A query over `selector`, which is read in its place. See [`Self::with_select`].
    pub(crate) query: Option<String>,
    pub(crate) table_cache: TableCache,
}

/// The file or the service that a [`Location`] refers to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    /// Standard input or standard output, written `-`.
    Stdio,
    /// A local file, directory or glob.
    File(PathBuf),
    /// An object, a prefix or a glob in an object store.
    Object(Object),
    /// A database.
    Database(Database),
    /// A Kafka topic, or a Pub/Sub topic or subscription.
    Topic(Topic),
    /// Data in the calling program's memory.
    Memory(InMemory),
}

impl Location {
    /// Refers to `path` literally: neither `#` nor `?format=` is interpreted.
    pub fn from_path(path: PathBuf) -> Self {
        Self::from_endpoint(Endpoint::File(path))
    }

    pub(crate) fn from_endpoint(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            selector: None,
            format: None,
            query: None,
            table_cache: TableCache::default(),
        }
    }

    /// Inserts `-{suffix}` before the extensions of a file's or an object's name.
    ///
    /// Any other location, including a pipe, is returned unchanged.
    pub fn with_name_suffix(&self, suffix: &str) -> Self {
        let mut location = self.clone();
        match &mut location.endpoint {
            Endpoint::File(path) if !self.is_streaming() => {
                *path = insert_name_suffix(&path.to_string_lossy(), suffix).into();
            }
            Endpoint::Object(object) => object.key = insert_name_suffix(&object.key, suffix),
            _ => {}
        }
        location
    }

    /// Sets the format, unless `?format=` has set it.
    pub fn with_default_format(self, format: Format) -> Self {
        Self { format: self.format.or(Some(format)), ..self }
    }

    /// Returns a location that reads `select {columns} from RELATION {clauses}`, where the relation
    /// is this table or query.
    ///
    /// In `columns` and `clauses`, double quotes delimit an identifier in every dialect. A location
    /// that is not in a database is returned unchanged.
    pub fn with_select(&self, columns: &str, clauses: &str) -> Self {
        let query = self
            .database()
            .zip(self.selector.as_ref())
            .map(|(database, selector)| database.format_select(selector, columns, clauses));
        Self { query, table_cache: TableCache::default(), ..self.clone() }
    }

    pub(crate) fn with_endpoint(&self, endpoint: Endpoint) -> Self {
        Self { endpoint, ..self.clone() }
    }

    /// The database, if this is a table or a query.
    pub fn database(&self) -> Option<&Database> {
        match &self.endpoint {
            Endpoint::Database(database) => Some(database),
            _ => None,
        }
    }

    /// The path, if this is a local file, directory or glob.
    pub fn path(&self) -> Option<&Path> {
        match &self.endpoint {
            Endpoint::File(path) => Some(path),
            _ => None,
        }
    }

    /// Whether the selector is a SQL query.
    pub fn is_query(&self) -> bool {
        self.database().is_some() && self.selector.as_deref().is_some_and(Database::is_query)
    }

    /// Whether writes take effect at once and cannot be rolled back, as for a pipe or a topic.
    pub fn is_streaming(&self) -> bool {
        matches!(self.endpoint, Endpoint::Stdio | Endpoint::Topic(_))
            || self.path().is_some_and(|path| path.exists() && !path.is_file())
    }

    /// Returns the format of `?format=`, or else `configured_format`, or else that of the extension.
    pub fn resolve_format(&self, configured_format: Option<Format>) -> Option<Format> {
        self.format.or(configured_format).or_else(|| self.infer_format_from_extension())
    }

    fn infer_format_from_extension(&self) -> Option<Format> {
        let mut name = self.path_or_key()?;
        if self.compression().is_some() {
            name = Path::new(name.file_stem()?);
        }
        name.extension()?.to_str()?.parse().ok()
    }

    /// The codec that the last extension names.
    pub(crate) fn compression(&self) -> Option<Compression> {
        Compression::from_extension(self.path_or_key()?.extension()?.to_str()?)
    }

    fn path_or_key(&self) -> Option<&Path> {
        match &self.endpoint {
            Endpoint::File(path) => Some(path),
            Endpoint::Object(object) => Some(Path::new(&object.key)),
            _ => None,
        }
    }
}

fn insert_name_suffix(path: &str, suffix: &str) -> String {
    let name_start = path.rfind(std::path::is_separator).map_or(0, |offset| offset + 1);
    // A leading dot belongs to the name.
    let mut dot_offsets = path.match_indices('.').map(|(offset, _)| offset);
    let stem_end = dot_offsets.find(|offset| *offset > name_start).unwrap_or(path.len());
    format!("{}-{suffix}{}", &path[..stem_end], &path[stem_end..])
}

/// Omits credentials.
impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdio => formatter.write_str("-"),
            Self::File(path) => path.display().fmt(formatter),
            Self::Object(object) => object.fmt(formatter),
            Self::Topic(topic) => topic.fmt(formatter),
            Self::Memory(memory) => memory.fmt(formatter),
            Self::Database(database) => database.fmt(formatter),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.fmt(formatter)?;
        match &self.selector {
            None => Ok(()),
            // A query may be long, and may contain the values of variables.
            Some(_) if self.is_query() => formatter.write_str("#(query)"),
            Some(selector) => write!(formatter, "#{selector}"),
        }
    }
}

/// Caches the tables that a location resolves to. It does not affect equality.
#[derive(Clone, Default)]
pub(crate) struct TableCache(pub(crate) Arc<OnceLock<TableSet>>);

impl PartialEq for TableCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for TableCache {}

impl fmt::Debug for TableCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("TableCache")
    }
}

/// Whether `name` can be used as a segment of a URL path without escaping.
pub fn is_valid_resource_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_.:~+$".contains(character);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_allowed)
}
