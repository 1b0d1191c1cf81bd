//! A two-phase commit over several outputs.
//!
//! Every output is prepared first: it is written, and its constraints are checked. Tables of one
//! database share a transaction. The commit then takes the reversible steps before the irreversible
//! ones, so that an error leaves as many outputs as possible unchanged.

use std::{
    any::Any,
    io::{self, ErrorKind},
    path::PathBuf,
};

use tempfile::NamedTempFile;

use crate::{
    database::{CommitKind, TableLoad},
    error::{Error, Result},
    fs::{paths::resolve_symlinks, temp_files::create_temp_link},
    location::{Endpoint, Location},
    sink::Sink,
};

/// A set of prepared outputs that are committed together. Dropping it discards all of them.
#[derive(Default)]
pub struct Commit {
    outputs: Vec<PreparedOutput>,
}

struct PreparedOutput {
    sink: Box<dyn Sink>,
    location: Location,
    /// The sink's own location, then those of the tables that joined its transaction.
    names: Vec<String>,
    may_reject_data: bool,
}

struct CommittedOutput {
    names: Vec<String>,
    /// `None` if the commit is irreversible.
    rollback: Option<FileRollback>,
}

/// Outputs are committed in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// A pipe or a topic, which has already received its records.
    Stream,
    /// Reversible.
    Rename,
    /// Irreversible, but a retry replaces the object.
    Upload,
    /// Irreversible. Databases are ordered by their commit mechanism.
    Database(CommitKind),
}

impl Commit {
    /// Prepares `sink`, which writes to `location`, and adds it to the commit.
    ///
    /// Returns the number of rows that the commit will delete, if `sink` replaces rows of a table.
    /// With `may_reject_data`, an [`Error::IncompatibleData`] from this output in [`Self::finish`]
    /// does not stop the commit of the others.
    ///
    /// # Errors
    ///
    /// After an error from any output but the first, the commit must be dropped.
    pub fn prepare(
        &mut self,
        mut sink: Box<dyn Sink>,
        location: &Location,
        may_reject_data: bool,
    ) -> Result<Option<u64>> {
        if let Some(load) = as_load(&mut *sink)
            && self.join_transaction(load, location)?
        {
            return Ok(load.deleted_count());
        }

        sink.prepare_commit()?;
        let deleted_count = as_load(&mut *sink).and_then(|load| load.deleted_count());
        self.outputs.push(PreparedOutput {
            sink,
            location: location.clone(),
            names: vec![location.to_string()],
            may_reject_data,
        });
        Ok(deleted_count)
    }

    /// Prepares `load` in the transaction of an earlier output. Returns false if none can take it.
    fn join_transaction(&mut self, load: &mut TableLoad, location: &Location) -> Result<bool> {
        for output in &mut self.outputs {
            if let Some(owner) = as_load(&mut *output.sink)
                && load.can_join(owner)
            {
                load.prepare_commit_in(owner)?;
                output.names.push(location.to_string());
                output.may_reject_data = false;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Commits the outputs. Within a phase, the output that was prepared first is committed last.
    ///
    /// Returns the message of an output that rejected its data, if `may_reject_data` allowed that.
    ///
    /// # Errors
    ///
    /// On an error, committed files are rolled back. If another output remains committed, the error
    /// is an [`Error::PartiallyCommitted`].
    pub fn finish(mut self) -> Result<Option<String>> {
        self.outputs.reverse();
        self.outputs.sort_by_cached_key(|output| get_phase(&output.location));

        let output_count = self.outputs.len();
        let mut committed = Vec::new();
        let mut rejection = None;
        for (index, output) in self.outputs.into_iter().enumerate() {
            let phase = get_phase(&output.location);
            // Nothing can fail after the last output.
            let needs_rollback = phase == Phase::Rename && index + 1 < output_count;
            let rollback =
                if needs_rollback { FileRollback::prepare(&output.location) } else { None };

            match output.sink.commit() {
                Ok(()) if phase == Phase::Stream => {}
                Ok(()) => {
                    tracing::info!(outputs = ?output.names, "committed");
                    committed.push(CommittedOutput { names: output.names, rollback });
                }
                Err(Error::IncompatibleData(message)) if output.may_reject_data => {
                    rejection = Some(message);
                }
                Err(error) => return Err(roll_back_outputs(committed, error)),
            }
        }
        Ok(rejection)
    }
}

/// Returns the table load behind `sink`, which may share a transaction with another.
fn as_load(sink: &mut dyn Sink) -> Option<&mut TableLoad> {
    (sink as &mut dyn Any).downcast_mut()
}

fn get_phase(location: &Location) -> Phase {
    match &location.endpoint {
        Endpoint::Stdio | Endpoint::Topic(_) | Endpoint::Memory(_) => Phase::Stream,
        Endpoint::File(_) if location.is_streaming() => Phase::Stream,
        Endpoint::File(_) => Phase::Rename,
        Endpoint::Object(_) => Phase::Upload,
        Endpoint::Database(database) => Phase::Database(database.load_properties().commit_kind),
    }
}

/// Rolls back `outputs` in reverse order. Returns `error`, with the names of those that remain committed.
fn roll_back_outputs(outputs: Vec<CommittedOutput>, error: Error) -> Error {
    let mut committed = Vec::new();
    for CommittedOutput { names, rollback } in outputs.into_iter().rev() {
        if rollback.is_some_and(|rollback| rollback.restore_file().is_ok()) {
            tracing::info!(outputs = ?names, "rolled back");
        } else {
            committed.extend(names);
        }
    }

    if committed.is_empty() {
        return error;
    }
    Error::PartiallyCommitted { source: Box::new(error), committed }
}

/// Restores a file that a rename has replaced.
struct FileRollback {
    destination: PathBuf,
    /// A hard link to the replaced file, or `None` if it did not exist.
    previous: Option<NamedTempFile>,
}

impl FileRollback {
    /// Returns `None` if the file cannot be linked, as on a file system without hard links.
    fn prepare(location: &Location) -> Option<Self> {
        let destination = resolve_symlinks(location.path()?);
        let previous = match create_temp_link(&destination) {
            Ok(link) => Some(link),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(_) => return None,
        };
        Some(Self { destination, previous })
    }

    fn restore_file(self) -> io::Result<()> {
        let Some(previous) = self.previous else { return std::fs::remove_file(&self.destination) };
        previous.persist(&self.destination)?;
        Ok(())
    }
}
