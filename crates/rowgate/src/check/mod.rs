//! Validates data against a contract, and splits it into clean records and rejects.
//!
//! [`Check`] is the entry point. Implement [`Watcher`] to observe batches as they are checked.

mod collector;
mod engine;
mod examples;
mod groups;
mod keys;
mod outputs;
pub mod references;
mod stream;
mod watcher;

use std::sync::{Arc, atomic::Ordering};

use arrow::array::RecordBatchReader;
/// One batch of records with the outcome of every rule, as a [`Watcher`] receives it.
pub use rowgate_core::Checked;
use rowgate_core::{
    Baseline, CheckResult, Plan,
    contract::{Threshold, UnknownFields},
};
use rowgate_io::{
    Endpoint, Format, InMemory, Input, LoadMode, Location, Projection, ReadSettings, ValueDemand,
};

pub use self::{
    collector::{ArrowCollector, CheckTables},
    examples::{ExampleResult, TestResult, test_rule_examples},
    stream::StreamOptions,
    watcher::{OrderedStep, Watcher},
};
use self::{engine::Engine, outputs::Outputs};
use crate::{Error, Progress, Resources};

/// A job that validates its inputs against a contract, as `rowgate check` does.
///
/// Configure it with the `with_*` methods or through its fields, and then call [`run`](Self::run).
///
/// ```
/// use rowgate::{Check, Loader, Location, Status};
///
/// # let directory = tempfile::tempdir()?;
/// # let path = |name: &str| directory.path().join(name).display().to_string();
/// std::fs::write(path("items.csv"), "sku,stock\nA1,5\nA2,-1\n")?;
/// let plan = Loader::default().compile_text("{fields: {stock: {type: int, min: 0}}, threshold: 0.5}")?;
///
/// let result = Check::new(vec![Location::parse(&path("items.csv"))?])
///     .with_out(Location::parse(&path("clean.csv"))?)
///     .with_rejects(Location::parse(&path("rejects.csv"))?)
///     .run(&plan)?;
///
/// assert_eq!(result.status, Status::Passed);
/// assert!(std::fs::read_to_string(path("rejects.csv"))?.contains("A2,-1,stock below 0"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Check {
    /// The inputs, which are read in order as one data set.
    pub inputs: Vec<Location>,
    /// The format of the inputs. The default is the format that their file extensions imply.
    pub format: Option<Format>,
    /// Receives the clean records, only if the run passes. By default they are discarded.
    pub out: Option<Location>,
    /// Whether a table as `out` is appended to or replaced. The default is to append.
    pub mode: LoadMode,
    /// Receives the invalid records and their reasons, whether or not the run passes. By default
    /// they are discarded. It is required with `out` if the run can pass with invalid records.
    pub rejects: Option<Location>,
    /// Receives one row for each failure of any severity. By default they are discarded.
    pub violations: Option<Location>,
    /// Observers of every batch, whether or not the run passes.
    pub watchers: Vec<Arc<dyn Watcher>>,
    /// The measurements of earlier runs. An `anomaly` rule is an error without them.
    pub past: Option<Baseline>,
    /// The fraction of records that must be valid. The default is the contract's threshold.
    pub threshold: Option<Threshold>,
    /// The options for a topic, or for a pipe that is checked in windows.
    pub streaming: StreamOptions,
    /// The limits on threads and memory, and the cancellation token.
    pub resources: Resources,
    /// The counters that the run updates.
    pub progress: Progress,
}

impl Check {
    /// Creates a check of `inputs` that has no outputs.
    pub fn new(inputs: Vec<Location>) -> Self {
        Self { inputs, ..Self::default() }
    }

    /// Creates a check of the batches of `reader`, which messages refer to as `name`.
    ///
    /// The first run consumes the reader, and a second run fails with [`Error::Io`].
    pub fn from_reader(name: &str, reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::new(vec![InMemory::from_reader(name, Box::new(reader))])
    }

    /// Sets [`format`](Self::format).
    #[must_use]
    pub fn with_format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// Sets [`out`](Self::out).
    #[must_use]
    pub fn with_out(mut self, location: Location) -> Self {
        self.out = Some(location);
        self
    }

    /// Sets [`mode`](Self::mode).
    #[must_use]
    pub fn with_mode(mut self, mode: LoadMode) -> Self {
        self.mode = mode;
        self
    }

    /// Sets [`rejects`](Self::rejects).
    #[must_use]
    pub fn with_rejects(mut self, location: Location) -> Self {
        self.rejects = Some(location);
        self
    }

    /// Sets [`violations`](Self::violations).
    #[must_use]
    pub fn with_violations(mut self, location: Location) -> Self {
        self.violations = Some(location);
        self
    }

    /// Adds `watcher` to [`watchers`](Self::watchers).
    #[must_use]
    pub fn with_watcher(mut self, watcher: Arc<dyn Watcher>) -> Self {
        self.watchers.push(watcher);
        self
    }

    /// Sets [`threshold`](Self::threshold).
    #[must_use]
    pub fn with_threshold(mut self, threshold: Threshold) -> Self {
        self.threshold = Some(threshold);
        self
    }

    /// Sets [`streaming`](Self::streaming).
    #[must_use]
    pub fn with_streaming(mut self, options: StreamOptions) -> Self {
        self.streaming = options;
        self
    }

    /// Sets [`resources`](Self::resources).
    #[must_use]
    pub fn with_resources(mut self, resources: Resources) -> Self {
        self.resources = resources;
        self
    }

    /// Sets [`progress`](Self::progress). Keep a clone of `progress` to poll it.
    #[must_use]
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Checks the inputs against `plan`, and commits the outputs.
    ///
    /// Data that fails validation is not an error: the result then has a failed `status`.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidUsage`] if the options conflict, if an output would overwrite an input, or
    ///   if `out` needs `rejects`.
    /// - [`Error::Io`] if an input cannot be read or an output cannot be written.
    /// - [`Error::Evaluation`] if a rule cannot be evaluated, such as a Python rule that times out.
    /// - [`Error::Cancelled`] or [`Error::TimedOut`], from the cancellation token of `resources`.
    ///
    /// After an error nothing has been published, except to a pipe or a topic, so a retry is safe. A
    /// stream that has committed micro-batches returns [`Error::PartiallyCommitted`], and a retry
    /// resumes from its last commit.
    pub fn run(&self, plan: &Plan) -> Result<CheckResult, Error> {
        plan.contract.variables.reject_misspelled_names()?;
        if self.reads_topic() || self.streaming.window.is_some() {
            return stream::check_stream(self, plan);
        }

        let StreamOptions { horizon, commit_every, metrics_address, .. } = &self.streaming;
        if horizon.is_some() || commit_every.is_some() || metrics_address.is_some() {
            return Err(Error::InvalidUsage(
                "--horizon, --commit-every and --metrics require a topic, or a pipe with \
                 --window; remove them, or add --window"
                    .to_owned(),
            ));
        }
        self.run_bounded(plan)
    }

    /// Runs the check as [`run`](Self::run) does, and also returns its outputs as Arrow tables.
    ///
    /// The tables are held in memory, outside the memory budget. They are returned whether or not
    /// the run passes, so check the result's `status` before you use the clean records. For data
    /// that does not fit in memory, use [`with_out`](Self::with_out) or a [`Watcher`].
    ///
    /// The [crate documentation](crate#check-arrow-record-batches) has an example.
    ///
    /// # Errors
    ///
    /// Those of [`run`](Self::run).
    pub fn run_to_arrow(&self, plan: &Plan) -> Result<(CheckResult, CheckTables), Error> {
        let collector = Arc::new(ArrowCollector::default());
        let result = self.clone().with_watcher(collector.clone()).run(plan)?;
        Ok((result, collector.take_tables()?))
    }

    /// Runs the check without micro-batches. A Kafka topic is read like a file, from its start to
    /// its current end, and no offsets are committed.
    ///
    /// # Errors
    ///
    /// Those of [`run`](Self::run).
    pub fn run_bounded(&self, plan: &Plan) -> Result<CheckResult, Error> {
        let mut input = Input::open(&self.inputs, self.build_read_settings(plan))?;
        self.progress.total_bytes.store(input.total_bytes.unwrap_or(0), Ordering::Relaxed);

        let threshold = self.threshold.unwrap_or(plan.contract.threshold);
        let outputs = Outputs::open(self, plan, threshold, &input)?;

        let scan = &mut input.settings_mut().scan;
        scan.projection = self.choose_projection(plan);
        if outputs.needs_text() {
            scan.values = ValueDemand::Text;
        } else if self.out.is_some() || self.rejects.is_some() || !self.watchers.is_empty() {
            scan.values = scan.values.max(ValueDemand::Native);
        }
        tracing::debug!(
            projection = ?scan.projection,
            values = ?scan.values,
            thread_count = self.resources.thread_count(),
            memory_bytes = self.resources.memory_bytes(),
            "starting a check"
        );

        let mut result = engine::run_check(self, plan, input, &outputs)?.finish(threshold);
        outputs.publish(&mut result, &self.resources.cancellation)?;
        Ok(result)
    }

    /// Returns whether an input is a Kafka topic or a Pub/Sub subscription.
    pub fn reads_topic(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input.endpoint, Endpoint::Topic(_)))
    }

    /// Returns whether the input is treated as unbounded, with a verdict for each window.
    pub fn has_windows(&self) -> bool {
        !self.streaming.until_end && (self.reads_topic() || self.streaming.window.is_some())
    }

    /// Returns the settings with which this check reads its inputs for `plan`.
    pub fn build_read_settings(&self, plan: &Plan) -> ReadSettings {
        let mut settings = self.resources.build_read_settings(plan);
        settings.bytes_read = self.progress.bytes_read.clone();
        settings.format = self.format.or(settings.format);
        settings
    }

    /// Returns the columns that the rules and the outputs use.
    fn choose_projection(&self, plan: &Plan) -> Projection {
        let keeps_undeclared =
            plan.fields.is_passthrough || plan.contract.unknown_fields == UnknownFields::Keep;
        let rules_read_records = ValueDemand::from_plan(plan) == ValueDemand::Text;
        let needs_undeclared = rules_read_records
            || self.rejects.is_some()
            || !self.watchers.is_empty()
            || self.out.is_some() && keeps_undeclared;

        if needs_undeclared {
            Projection::All
        } else if plan.fields.is_passthrough {
            // With no fields to validate, the check is that the whole input can be decoded.
            Projection::AllSupported
        } else {
            Projection::Declared
        }
    }
}
