//! The parameters of a run, and the events that it emits.

use std::sync::Arc;

use rowgate::Resources;
use rowgate_io::Location;

use super::result::StageResult;

/// The parameters of one run of a [`Pipeline`](super::Pipeline).
#[derive(Clone)]
pub struct RunOptions {
    /// JSON text or a location. A `.json` or YAML file is one value, and any other location is a
    /// data set. The default is `{}`.
    pub input: Option<String>,
    /// A data set that replaces `input`.
    pub records: Option<Location>,
    /// The memory and threads that the stages share, and the run's cancellation token.
    pub resources: Resources,
    /// Receives each event, possibly from several threads concurrently.
    pub on_event: Arc<dyn Fn(RunEvent<'_>) + Send + Sync>,
}

impl RunOptions {
    /// Creates options that ignore events.
    pub fn new(input: Option<String>, resources: Resources) -> Self {
        Self { input, records: None, resources, on_event: Arc::new(|_| ()) }
    }
}

impl Default for RunOptions {
    fn default() -> Self {
        Self::new(None, Resources::default())
    }
}

/// An event during a run.
#[derive(Debug, Clone, Copy)]
pub enum RunEvent<'a> {
    /// A stage has started.
    Started {
        /// The stage's id.
        stage: &'a str,
    },
    /// A stage has passed, failed or been skipped.
    Ended {
        /// The stage's id.
        stage: &'a str,
        /// The stage's result.
        result: &'a StageResult,
    },
    /// A `logger` stage has emitted a line.
    Log {
        /// The stage's id.
        stage: &'a str,
        /// `debug`, `info`, `warning` or `error`.
        level: &'a str,
        /// The rendered message, which may contain data.
        message: &'a str,
    },
}
