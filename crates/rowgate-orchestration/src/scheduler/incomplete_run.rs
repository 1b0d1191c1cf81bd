//! History entries for runs that did not start or did not finish.

use jiff::Timestamp;
use rowgate::{Error, recordable::Recordable};
use rowgate_core::{formatting::format_count, result::Status};
use serde_json::{Value, json};

use crate::store::Store;

/// The reason why a run of a workflow has no result.
pub enum IncompleteRun {
    /// The run's lease expired.
    Interrupted,
    /// The workflow's trigger cannot be parsed.
    InvalidTrigger { description: String },
    /// No server was running at `count` scheduled times, from `first` to `last`.
    Missed { count: u64, first: Timestamp, last: Timestamp },
    /// The previous run still held the lease at `scheduled_at`.
    Overlap { scheduled_at: Timestamp },
}

impl IncompleteRun {
    /// Adds this entry to the history of `workflow`.
    pub fn record(
        &self,
        store: &Store,
        workflow: &str,
        started_at: Timestamp,
    ) -> Result<(), Error> {
        tracing::info!(workflow, reason = self.reason_code(), "recording an incomplete run");
        store.record_run("run", workflow, started_at, self)?;
        Ok(())
    }

    /// Returns the value of the stored key `mishap`.
    fn reason_code(&self) -> &'static str {
        match self {
            Self::Interrupted => "interrupted",
            Self::InvalidTrigger { .. } => "trigger",
            Self::Missed { .. } => "missed",
            Self::Overlap { .. } => "overlap",
        }
    }
}

impl Recordable for IncompleteRun {
    fn status(&self) -> Status {
        match self {
            Self::Overlap { .. } => Status::Skipped,
            Self::Interrupted | Self::InvalidTrigger { .. } | Self::Missed { .. } => Status::Error,
        }
    }

    fn summary(&self) -> String {
        match self {
            Self::Interrupted => {
                "the run was interrupted: its server stopped, and its lease expired".to_owned()
            }
            Self::InvalidTrigger { description } => description.clone(),
            Self::Missed { count, first, last } => {
                let period = if first == last {
                    format!("at {first}")
                } else {
                    format!("from {first} to {last}")
                };
                format!("missed {} while no server ran, {period}", format_count(*count, "time"))
            }
            Self::Overlap { scheduled_at } => {
                format!(
                    "the run was due at {scheduled_at}, while the previous run was still in \
                     progress"
                )
            }
        }
    }

    fn counts(&self) -> Value {
        json!({"mishap": self.reason_code(), "error": self.summary()})
    }
}
