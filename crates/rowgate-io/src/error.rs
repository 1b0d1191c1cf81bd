//! Errors of reading and writing.
//!
//! Build an error with the constructor of its kind, from a message or from another error. Add the
//! location where it is known, which may be in a caller:
//!
//! ```text
//! return Err(Error::unsupported("`read.trailer` requires CSV or TSV").within(location));
//! let file = File::open(path).context(Error::io, path.display())?;
//! let rows = client.query(sql).map_err(Error::database)?;
//! ```

use std::{fmt::Display, io};

use rowgate_core::limits;

/// The cause of an [`Error`]. Any error type converts to it, and so do `String` and `&str`.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to read an input or to write an output.
///
/// It is displayed as `location: source`, or as `source` alone if `location` is `None`. Neither
/// part may contain a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, a pipe or a temporary directory could not be read or written.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Io {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: io::Error,
    },

    /// The text of a location, or one of its parameters, is invalid.
    #[error("{}", format_message(.location.as_deref(), .source))]
    InvalidLocation {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// An option is missing, or does not apply to this location.
    #[error("{}", format_message(.location.as_deref(), .source))]
    InvalidOption {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// The files, table, sheet, key or topic that a location names do not exist.
    #[error("{}", format_message(.location.as_deref(), .source))]
    NotFound {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// The input is corrupt, or is not in the expected format.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Malformed {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// The format, type or operation is valid, but is not supported.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Unsupported {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// A record, a block or a buffer exceeds a size limit.
    #[error("{}", format_message(.location.as_deref(), .source))]
    LimitExceeded {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// Another process modified the input during the read.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Modified {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// A database rejected a connection or a statement.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Database {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// A request to an object store, a message broker or an HTTP API failed.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Service {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// The job stopped before the operation completed.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Cancelled {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// An invariant of Rowgate does not hold, which indicates a bug.
    #[error("{}", format_message(.location.as_deref(), .source))]
    Internal {
        /// The input or output, if it is known.
        location: Option<String>,
        /// The cause.
        source: BoxError,
    },

    /// The output works, but cannot store these records. A caller may retry without them.
    #[error("{0}")]
    IncompatibleData(String),

    /// A commit failed after some outputs had been published and could not be rolled back.
    #[error("{source}; already committed: {}", .committed.join(", "))]
    PartiallyCommitted {
        /// The error that stopped the commit.
        source: Box<Error>,
        /// The locations that remain published.
        committed: Vec<String>,
    },
}

impl Error {
    /// Creates an [`Error::Io`] without a location.
    pub fn io(source: impl Into<io::Error>) -> Self {
        Self::Io { location: None, source: source.into() }
    }

    /// Creates an [`Error::InvalidLocation`] without a location.
    pub fn invalid_location(source: impl Into<BoxError>) -> Self {
        Self::InvalidLocation { location: None, source: source.into() }
    }

    /// Creates an [`Error::InvalidOption`] without a location.
    pub fn invalid_option(source: impl Into<BoxError>) -> Self {
        Self::InvalidOption { location: None, source: source.into() }
    }

    /// Creates an [`Error::NotFound`] without a location.
    pub fn not_found(source: impl Into<BoxError>) -> Self {
        Self::NotFound { location: None, source: source.into() }
    }

    /// Creates an [`Error::Malformed`] without a location.
    pub fn malformed(source: impl Into<BoxError>) -> Self {
        Self::Malformed { location: None, source: source.into() }
    }

    /// Creates an [`Error::Unsupported`] without a location.
    pub fn unsupported(source: impl Into<BoxError>) -> Self {
        Self::Unsupported { location: None, source: source.into() }
    }

    /// Creates an [`Error::LimitExceeded`] without a location.
    pub fn limit_exceeded(source: impl Into<BoxError>) -> Self {
        Self::LimitExceeded { location: None, source: source.into() }
    }

    /// Creates an [`Error::Modified`] without a location.
    pub fn modified(source: impl Into<BoxError>) -> Self {
        Self::Modified { location: None, source: source.into() }
    }

    /// Creates an [`Error::Database`] without a location.
    pub fn database(source: impl Into<BoxError>) -> Self {
        Self::Database { location: None, source: source.into() }
    }

    /// Creates an [`Error::Service`] without a location.
    pub fn service(source: impl Into<BoxError>) -> Self {
        Self::Service { location: None, source: source.into() }
    }

    /// Creates an [`Error::Cancelled`] without a location.
    pub fn cancelled(source: impl Into<BoxError>) -> Self {
        Self::Cancelled { location: None, source: source.into() }
    }

    /// Creates an [`Error::Internal`] without a location.
    pub fn internal(source: impl Into<BoxError>) -> Self {
        Self::Internal { location: None, source: source.into() }
    }

    /// Creates an [`Error::IncompatibleData`] without a location.
    pub fn incompatible_data(message: impl Display) -> Self {
        Self::IncompatibleData(message.to_string())
    }

    /// Prepends `location`, unless the error already starts with it. The variant is preserved.
    pub fn within(mut self, location: impl Display) -> Self {
        let outer = location.to_string();
        match &mut self {
            Self::Io { location, .. }
            | Self::InvalidLocation { location, .. }
            | Self::InvalidOption { location, .. }
            | Self::NotFound { location, .. }
            | Self::Malformed { location, .. }
            | Self::Unsupported { location, .. }
            | Self::LimitExceeded { location, .. }
            | Self::Modified { location, .. }
            | Self::Database { location, .. }
            | Self::Service { location, .. }
            | Self::Cancelled { location, .. }
            | Self::Internal { location, .. } => match location {
                None => *location = Some(outer),
                Some(inner) if inner.starts_with(&outer) => {}
                Some(inner) => *inner = format!("{outer}: {inner}"),
            },
            Self::IncompatibleData(message) => *message = format!("{outer}: {message}"),
            Self::PartiallyCommitted { .. } => {}
        }
        self
    }

    /// Creates the error for a location whose connector is behind the disabled cargo `feature`.
    pub(crate) fn missing_feature(feature: &str) -> Self {
        Self::unsupported(format!(
            "this build of Rowgate does not include the cargo feature `{feature}`; \
             rebuild it with `--features {feature}`"
        ))
    }

    /// Creates the error for records without fields, which a table cannot store.
    pub(crate) fn no_columns() -> Self {
        Self::IncompatibleData("the records have no fields to make columns of".to_owned())
    }

    /// Creates the error for records whose distinct fields exceed the column limit.
    pub(crate) fn too_many_columns() -> Self {
        Self::IncompatibleData(format!(
            "the records have more than {} fields among them; write JSON Lines",
            limits::MAX_COLUMNS
        ))
    }
}

/// Formats `location: source`, without the `(os error N)` suffix of a system error.
fn format_message(location: Option<&str>, source: &dyn Display) -> String {
    let text = source.to_string();
    let message = text.split(" (os error ").next().unwrap_or_default();
    match location {
        Some(location) => format!("{location}: {message}"),
        None => message.to_owned(),
    }
}

/// Converts another library's error to an [`Error`] with a location.
pub(crate) trait Context<T, E> {
    /// Wraps the error with `constructor`, such as [`Error::io`], and adds `location`.
    fn context(self, constructor: impl FnOnce(E) -> Error, location: impl Display) -> Result<T>;
}

impl<T, E> Context<T, E> for std::result::Result<T, E> {
    fn context(self, constructor: impl FnOnce(E) -> Error, location: impl Display) -> Result<T> {
        self.map_err(|source| constructor(source).within(location))
    }
}

/// Formats `error`, followed by each of its sources that its own message omits.
pub(crate) fn format_error_chain(error: &dyn std::error::Error) -> String {
    let mut message = error.to_string();
    for source in std::iter::successors(error.source(), |source| source.source()) {
        let source_message = source.to_string();
        if !message.contains(&source_message) {
            message = format!("{message}: {source_message}");
        }
    }
    message
}
