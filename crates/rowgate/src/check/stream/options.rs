//! The options of a stream, and the combinations that are rejected before it connects.

use std::{fmt, sync::Arc, time::Duration};

use rowgate_core::{CheckResult, Plan, rules::Evaluator};
use rowgate_io::{Endpoint, LoadMode, Location};

use crate::{check::Check, error::Error, runtime::cancellation::CancellationToken};

type WindowCallback = Arc<dyn Fn(&CheckResult) + Send + Sync>;

/// The options of a [`Check`] whose input is a stream.
///
/// A Kafka topic or a Pub/Sub subscription is always a stream. A pipe is one if `window` is set.
#[derive(Clone, Default)]
pub struct StreamOptions {
    /// Whether to stop at the current end of the topic, and evaluate it as one data set.
    pub until_end: bool,
    /// The interval over which thresholds and `dataset` rules are evaluated. For a topic, the
    /// default is one minute.
    pub window: Option<Duration>,
    /// The minimum time for which `unique` retains a key. The maximum is twice as long. It is
    /// required if the input is unbounded and the contract has a `unique` rule.
    pub horizon: Option<Duration>,
    /// The interval at which outputs are stored and offsets are committed. The default depends on
    /// the outputs: 1 s for a topic or a pipe, 5 s for a table, 90 s for BigQuery, and 1 min for a
    /// file.
    pub commit_every: Option<Duration>,
    /// The address for `/metrics` and `/health`: a port on loopback, or `HOST:PORT`.
    pub metrics_address: Option<String>,
    /// Cancel this token for a graceful shutdown, which stores the records that have been read.
    pub drain: CancellationToken,
    /// Called with the result of each window, after its records are stored. It is not called for
    /// an empty window, unless the contract has a `dataset` rule.
    pub on_window: Option<WindowCallback>,
}

impl fmt::Debug for StreamOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("StreamOptions")
            .field("until_end", &self.until_end)
            .field("window", &self.window)
            .field("horizon", &self.horizon)
            .field("commit_every", &self.commit_every)
            .field("metrics_address", &self.metrics_address)
            .finish_non_exhaustive()
    }
}

impl Check {
    /// Returns whether output file names get a timestamp suffix.
    ///
    /// They do if the run has micro-batches or commits offsets. A later file must then not replace
    /// an earlier one, whose messages are not consumed again.
    pub fn uses_timestamped_file_names(&self) -> bool {
        self.has_micro_batches() || self.commits_offsets()
    }

    /// Returns whether the run commits offsets. With `until_end` and no `out`, it does not.
    pub(super) fn commits_offsets(&self) -> bool {
        self.has_durable_offsets() && (self.has_windows() || self.out.is_some())
    }

    /// Returns whether outputs are stored periodically. If not, the whole input is one transaction.
    pub(super) fn has_micro_batches(&self) -> bool {
        let has_streaming_output = self.out.as_ref().is_some_and(Location::is_streaming);
        self.has_windows()
            || (self.reads_topic() && self.streaming.commit_every.is_some())
            || (self.commits_offsets() && has_streaming_output)
    }

    fn has_durable_offsets(&self) -> bool {
        self.inputs.iter().any(
            |input| matches!(&input.endpoint, Endpoint::Topic(topic) if topic.has_durable_offsets()),
        )
    }
}

/// Fails with [`Error::InvalidUsage`] if `check` cannot run on a stream, or could lose data.
pub fn validate_stream_options(check: &Check, plan: &Plan) -> Result<(), Error> {
    let conflict = find_input_conflict(check)
        .or_else(|| find_output_conflict(check))
        .or_else(|| find_contract_conflict(&check.streaming, plan));
    match conflict {
        Some(message) => Err(Error::InvalidUsage(message.to_owned())),
        None => Ok(()),
    }
}

fn find_input_conflict(check: &Check) -> Option<&'static str> {
    let options = &check.streaming;
    if check.inputs.len() > 1 {
        return Some("a stream must be the only input; run a separate check for each other input");
    }
    if !check.inputs[0].is_streaming() {
        return Some("--window requires a topic or a pipe as the input; remove it to check a file");
    }
    if options.until_end && options.window.is_some() {
        return Some(
            "--window cannot be combined with --until-end, which evaluates the topic as one data set",
        );
    }
    if !options.until_end && check.reads_topic() && !check.has_durable_offsets() {
        return Some(
            "the topic has no consumer group; add ?group=NAME to commit offsets, or --until-end \
             to read the topic once",
        );
    }
    None
}

fn find_output_conflict(check: &Check) -> Option<&'static str> {
    if check.out.is_some() && check.rejects.is_none() {
        return Some(
            "on a stream, --out requires --rejects, because a committed message is not read again",
        );
    }

    if check.mode == LoadMode::Append {
        return None;
    }
    if !check.streaming.until_end {
        return Some(
            "an unbounded input can only be appended to a table; remove --mode replace or \
             --replace-where",
        );
    }
    if check.commits_offsets() {
        return Some(
            "--mode replace and --replace-where would delete the rows of messages that earlier \
             runs committed; use --mode append, or read the whole Kafka topic without ?group=",
        );
    }
    if check.streaming.commit_every.is_some() {
        return Some(
            "--mode replace and --replace-where require a single transaction; remove --commit-every",
        );
    }
    None
}

fn find_contract_conflict(options: &StreamOptions, plan: &Plan) -> Option<&'static str> {
    let is_unbounded = !options.until_end;
    let has_unique_rule = plan.evaluators().any(|evaluator| matches!(evaluator, Evaluator::Unique));
    if is_unbounded && has_unique_rule && options.horizon.is_none() {
        return Some(
            "on an unbounded input, `unique` requires --horizon, which sets how long a key is \
             retained",
        );
    }
    if is_unbounded && plan.anomalies().next().is_some() {
        return Some(
            "an `anomaly` rule compares complete runs, and does not support windows; use \
             --until-end, or a `dataset` rule",
        );
    }
    if plan.xsd().is_some() || plan.is_array_one_record || plan.contract.read.trailer.is_some() {
        return Some(
            "an XSD, `read.trailer` and a JSON Schema for a whole array apply only to files; \
             remove them to check a stream",
        );
    }
    None
}
