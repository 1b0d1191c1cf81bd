//! The error type of every job.

use indexmap::IndexMap;
use rowgate_core::{ContractError, formatting::format_thousands};
use rowgate_io::Location;

/// The cause of an [`Error`], of any type.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The reason why a job could not run or finish.
///
/// Data that fails validation is not an error. It is reported in the result of the job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A contract or another definition is invalid.
    #[error(transparent)]
    Contract(#[from] ContractError),
    /// An input or an output failed.
    #[error(transparent)]
    Io(#[from] rowgate_io::Error),
    /// The options are invalid, or running with them could lose data.
    #[error("{0}")]
    InvalidUsage(String),
    /// The store has no entry with the requested name.
    #[error("{0}")]
    NotFound(String),
    /// The job was cancelled, and published nothing.
    #[error("the operation was interrupted")]
    Cancelled,
    /// The job exceeded its timeout, and published nothing.
    #[error("the operation exceeded its timeout of {timeout:?}")]
    TimedOut {
        /// The timeout that expired.
        timeout: std::time::Duration,
    },
    /// The job needs more than `--memory` or another documented limit allows.
    #[error("{0}")]
    LimitExceeded(String),
    /// The job cannot process this data, or a stage or a validation that it depends on did not pass.
    #[error("{0}")]
    InvalidData(String),
    /// A rule, a query or a template could not be evaluated.
    #[error(transparent)]
    Evaluation(BoxError),
    /// A user's program, a webhook or another system that the job calls failed.
    #[error("{context}: {source}")]
    External {
        /// The program or the operation.
        context: String,
        /// Its error.
        source: BoxError,
    },
    /// A temporary file could not be created, written or read.
    #[error("{}: {source}; set --temp-dir to another directory", directory.display())]
    TempFile {
        /// The directory for temporary files.
        directory: std::path::PathBuf,
        /// The operating system's error.
        source: std::io::Error,
    },
    /// An operating system call failed, such as starting a thread or binding a socket.
    #[error("{context}: {source}")]
    System {
        /// The operation or its operand.
        context: String,
        /// The operating system's error.
        source: std::io::Error,
    },
    /// The store could not be reached, or failed a statement. A retry may succeed.
    #[error(transparent)]
    StoreUnavailable(BoxError),
    /// The store has an unsupported version, or a row that cannot be decoded.
    #[error("{0}")]
    InvalidStore(String),
    /// A bug in Rowgate, such as a panic in a worker thread.
    #[error("internal error: {0}; please report this bug in Rowgate")]
    Internal(String),
    /// A run of several stages or micro-batches failed after it had committed some of them.
    #[error("{cause}; committed before the error: {committed}")]
    PartiallyCommitted {
        /// The error that ended the run.
        cause: Box<Error>,
        /// The description of the committed data.
        committed: Committed,
    },
}

/// The stages or micro-batches that a failed run had committed.
#[derive(Debug, Clone, serde::Serialize)]
#[serde(untagged)]
pub enum Committed {
    /// The locations that each stage wrote, by its id.
    Stages(IndexMap<String, Vec<String>>),
    /// The totals of a stream's committed micro-batches.
    MicroBatches {
        /// The number of micro-batches.
        batches: u64,
        /// The number of valid records in them.
        valid: u64,
        /// The number of invalid records in them.
        invalid: u64,
    },
}

impl std::fmt::Display for Committed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stages(stages) => {
                let descriptions: Vec<_> = stages
                    .iter()
                    .map(|(id, locations)| format!("{id} ({})", locations.join(", ")))
                    .collect();
                f.write_str(&descriptions.join(", "))
            }
            Self::MicroBatches { batches, valid, invalid } => write!(
                f,
                "{} micro-{}, with {} valid and {} invalid records",
                format_thousands(*batches),
                if *batches == 1 { "batch" } else { "batches" },
                format_thousands(*valid),
                format_thousands(*invalid)
            ),
        }
    }
}

impl Error {
    /// Wraps the error of a rule, a query or a template in [`Self::Evaluation`].
    pub fn evaluation(source: impl Into<BoxError>) -> Self {
        Self::Evaluation(source.into())
    }

    /// Returns the object that `--json` prints for this error, with credentials redacted.
    pub fn to_json(&self) -> serde_json::Value {
        let message = rowgate_core::redact_credentials(&self.to_string());
        let mut json = serde_json::json!({"status": "error", "published": false, "error": message});
        if let Self::PartiallyCommitted { committed, .. } = self {
            json["published"] = true.into();
            json["committed"] = serde_json::json!(committed);
        }
        json
    }
}

/// Verifies that writing `output`, which the command-line `option` names, modifies none of `inputs`.
///
/// # Errors
///
/// [`Error::InvalidUsage`], which names the first input that would be modified.
pub fn ensure_not_overwritten<'a>(
    option: &str,
    output: &Location,
    mut inputs: impl Iterator<Item = &'a Location>,
) -> Result<(), Error> {
    match inputs.find(|input| input.is_modified_by(output)) {
        Some(input) => Err(Error::InvalidUsage(format!(
            "{option} would overwrite {input}, which this run reads; use another location"
        ))),
        None => Ok(()),
    }
}
