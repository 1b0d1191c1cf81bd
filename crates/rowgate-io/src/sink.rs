//! The [`Sink`] trait: any thread encodes rows, and the output is committed atomically.

use std::{any::Any, path::PathBuf};

use rowgate_core::{records::Rows, types::Zone};

use crate::{error::Result, format::Format};

/// Appends encoded rows to their sink. The caller must run these closures in input order.
pub type Append<'s> = Box<dyn FnOnce() -> Result<()> + 's>;

/// An output with a two-phase commit.
///
/// A sink that is dropped before [`Sink::commit`] leaves its location unchanged. Streaming outputs
/// (standard output, pipes, devices and topics) are the exception: they receive each append at once,
/// and cannot be rolled back.
pub trait Sink: Any + Send + Sync {
    /// Whether the sink reads values as text, and not from their Arrow arrays.
    fn needs_text(&self) -> bool {
        true
    }

    /// Encodes `rows`, and returns the closure that appends them. Calls may run concurrently.
    fn encode<'s>(&'s self, rows: &dyn Rows) -> Result<Append<'s>>;

    /// Whether the sink remains usable after an [`Append`] has failed with
    /// [`Error::IncompatibleData`](crate::Error::IncompatibleData).
    fn has_atomic_appends(&self) -> bool {
        false
    }

    /// For a streaming output, blocks until the destination has stored every appended row.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// The first phase of the commit: does all fallible work short of making the output visible.
    fn prepare_commit(&mut self) -> Result<()>;

    /// The second phase of the commit: makes the output visible.
    fn commit(self: Box<Self>) -> Result<()>;
}

/// The configuration of a [`Sink`].
#[derive(Debug, Clone)]
pub struct SinkOptions {
    /// The format of a location that has neither `?format=` nor a known extension.
    pub format: Format,
    /// Whether the rows come from several sources, whose columns may differ.
    pub has_multiple_sources: bool,
    /// The directory for spooled rows. The default is that of the output file, or else the system's.
    pub temp_dir: Option<PathBuf>,
    /// The number of threads that an encoder may use.
    pub thread_count: usize,
    /// The job's `--memory`, in bytes.
    pub memory_bytes: usize,
    /// The policy for the existing rows of a table.
    pub mode: LoadMode,
    /// Whether a load with no rows may replace the rows of a table.
    pub allow_empty: bool,
    /// The contract's time zone, for table columns that store no offset.
    pub time_zone: Zone,
    /// Makes a table or a topic reject rows during their append, and not at the next flush or commit.
    ///
    /// A failed append then stores none of its rows, so the caller can retry with a subset.
    pub atomic_appends: bool,
}

impl SinkOptions {
    /// Returns `temp_dir`, or the system's temporary directory.
    pub(crate) fn get_temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }
}

/// A load's policy for the existing rows of a table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum LoadMode {
    /// Keeps them.
    #[default]
    Append,
    /// Deletes all of them.
    Replace,
    /// Deletes those that satisfy this SQL predicate.
    ReplaceWhere(String),
}
