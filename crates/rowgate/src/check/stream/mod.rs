//! Runs a check on a topic or a pipe: records are stored in micro-batches, and evaluated in windows.
//!
//! Offsets are committed only after every output has stored the micro-batch, so delivery is at
//! least once. No record is in flight at a commit, so offsets need no tracking across threads.

mod batches;
mod metrics;
mod options;
mod prefetch;
pub(crate) mod refusals;
mod source;
mod windows;

use std::time::Instant;

use rowgate_core::{CheckResult, Plan, ResultAccumulator, result::RecordCounts};
use rowgate_io::{Input, ValueDemand};

pub use self::options::StreamOptions;
use self::{
    batches::MicroBatchOutputs,
    metrics::Metrics,
    options::validate_stream_options,
    prefetch::Prefetched,
    source::{BatchEnd, MicroBatchSource, StreamInput},
    windows::Windows,
};
use super::{Check, Engine};
use crate::error::{Committed, Error};

/// Runs `check` until its input ends or [`StreamOptions::drain`] is cancelled.
///
/// An error after the first stored micro-batch is wrapped in [`Error::PartiallyCommitted`].
pub fn check_stream(check: &Check, plan: &Plan) -> Result<CheckResult, Error> {
    validate_stream_options(check, plan)?;

    let mut stored = StoredCounts::default();
    match run_micro_batches(check, plan, &mut stored) {
        Err(cause) if stored.batch_count > 0 => {
            let committed = Committed::MicroBatches {
                batches: stored.batch_count,
                valid: stored.valid_count,
                invalid: stored.invalid_count,
            };
            Err(Error::PartiallyCommitted { cause: Box::new(cause), committed })
        }
        result => result,
    }
}

fn run_micro_batches(
    check: &Check,
    plan: &Plan,
    stored: &mut StoredCounts,
) -> Result<CheckResult, Error> {
    let options = &check.streaming;
    let threshold = check.threshold.unwrap_or(plan.contract.threshold);
    let mut settings = check.build_read_settings(plan);
    settings.scan.values = ValueDemand::Text;

    let input = Input::open(&check.inputs, settings.clone())?;
    let mut outputs = MicroBatchOutputs::open(check, plan, threshold, &input)?;
    let metrics = Metrics::serve(options.metrics_address.as_deref())?;
    let mut engine = Engine::new(check, plan)?;
    engine.accumulator = create_accumulator(check, plan);
    let mut input = StreamInput::open(check, input, &settings, &metrics)?;

    let started_at = Instant::now();
    let mut windows = Windows::new(check, plan, started_at);
    let mut key_rotation_deadline = options.horizon.map(|horizon| started_at + horizon);
    let commit_interval = outputs.commit_interval();
    let prefetch_bytes = outputs.prefetch_bytes();
    tracing::info!(?commit_interval, until_end = options.until_end, "started the stream");

    loop {
        // Process records until the nearest deadline.
        let sinks = outputs.open_next_batch()?;
        let commit_deadline = commit_interval.map(|interval| Instant::now() + interval);
        let deadline = [commit_deadline, windows.deadline(), key_rotation_deadline]
            .into_iter()
            .flatten()
            .min();
        let previous_counts = match commit_interval {
            Some(_) => engine.accumulator.records(),
            None => RecordCounts::default(),
        };
        let mut source = MicroBatchSource::new(check, &mut input, &metrics, deadline);
        let mut prefetched = Prefetched::read_ahead(&mut source, prefetch_bytes)?;
        engine = engine.process_source(&mut prefetched, sinks)?;
        let batch_end = source.batch_end();
        let is_last = batch_end.is_last();
        let counts = BatchCounts::between(previous_counts, engine.accumulator.records());

        // Evaluate the window if it has ended.
        let now = Instant::now();
        let mut window_result = None;
        if is_last || windows.is_due(now) {
            sinks.write_dataset_violations(&engine.accumulator.evaluate_dataset_rules())?;
            let accumulator =
                std::mem::replace(&mut engine.accumulator, create_accumulator(check, plan));
            window_result = Some(windows.close_window(accumulator.finish(threshold), is_last, now));
        }
        if batch_end == BatchEnd::Drained && commit_interval.is_none() {
            return Err(create_incomplete_topic_error());
        }

        // Store the records, and only then commit their offsets.
        let final_result = window_result.as_mut().filter(|_| options.until_end);
        if outputs.store_batch(counts, is_last, final_result)? {
            stored.add_batch(check, counts);
            if check.commits_offsets() {
                input.commit_offsets(batch_end)?;
            }
        }

        if let Some(result) = window_result {
            windows.report_window(result, is_last, &metrics);
        }
        metrics.update_counters(windows.merged_result(), &engine.accumulator);
        if is_last {
            return Ok(windows.into_result());
        }

        if let Some(horizon) = options.horizon
            && key_rotation_deadline.is_some_and(|deadline| now >= deadline)
        {
            engine.rotate_keys();
            key_rotation_deadline = Some(now + horizon);
        }
    }
}

/// Creates the accumulator for one window, which also counts the records that `out` rejects.
fn create_accumulator<'p>(check: &Check, plan: &'p Plan) -> ResultAccumulator<'p> {
    let mut accumulator = ResultAccumulator::new(plan);
    if check.out.is_some() {
        accumulator.add_output_rule();
    }
    accumulator
}

fn create_incomplete_topic_error() -> Error {
    Error::Io(rowgate_io::Error::cancelled(
        "the run was stopped before the end of the topic, so no table or file was written and no \
         offsets were committed; set --commit-every to keep partial progress",
    ))
}

/// The record counts of one micro-batch.
#[derive(Clone, Copy)]
struct BatchCounts {
    valid: u64,
    invalid: u64,
}

impl BatchCounts {
    /// Returns the difference between two cumulative counts of the same window.
    fn between(start: RecordCounts, end: RecordCounts) -> Self {
        Self { valid: end.valid - start.valid, invalid: end.invalid - start.invalid }
    }
}

/// The totals of the non-empty micro-batches that have been stored or committed.
#[derive(Default)]
struct StoredCounts {
    batch_count: u64,
    valid_count: u64,
    invalid_count: u64,
}

impl StoredCounts {
    /// Adds a micro-batch, unless it is empty or `check` has no persistent effect.
    fn add_batch(&mut self, check: &Check, counts: BatchCounts) {
        let has_effect = check.out.is_some() || check.rejects.is_some() || check.commits_offsets();
        if !has_effect || counts.valid + counts.invalid == 0 {
            return;
        }

        self.batch_count += 1;
        self.valid_count += counts.valid;
        self.invalid_count += counts.invalid;
        tracing::debug!(valid = counts.valid, invalid = counts.invalid, "stored a micro-batch");
    }
}
