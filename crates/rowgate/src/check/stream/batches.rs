//! The outputs of a stream. A topic or a pipe stays open, and a table or a file is reopened for
//! each micro-batch.

use std::time::Duration;

use rowgate_core::{CheckResult, Plan, contract::Threshold};
use rowgate_io::{Endpoint, Format, Input, Location};

use super::BatchCounts;
use crate::{
    check::{Check, Outputs},
    error::Error,
};

/// The default commit interval for a topic or a pipe, and for a run without outputs.
const STREAMING_COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// The default commit interval for a file or an object, where each commit creates a new one.
const FILE_COMMIT_INTERVAL: Duration = Duration::from_secs(60);

/// The maximum amount of input that is buffered before a load that locks its database.
const MAX_PREFETCH_BYTES: usize = 32 << 20;

pub struct MicroBatchOutputs<'a> {
    check: &'a Check,
    outputs: Outputs,
    /// The number of micro-batches that have been opened.
    batch_count: u64,
    commit_interval: Option<Duration>,
}

impl<'a> MicroBatchOutputs<'a> {
    /// Validates the outputs of `check`. No sink is opened until [`Self::open_next_batch`].
    pub fn open(
        check: &'a Check,
        plan: &Plan,
        threshold: Threshold,
        input: &Input,
    ) -> Result<Self, Error> {
        if check.reads_topic() {
            for location in list_output_locations(check) {
                validate_pipe_format(location)?;
            }
        }

        let mut outputs = Outputs::new(check, plan, threshold, input)?;
        outputs.enable_sink_rejects();
        let commit_interval = check.has_micro_batches().then(|| select_commit_interval(check));
        Ok(Self { check, outputs, batch_count: 0, commit_interval })
    }

    /// Returns the length of a micro-batch, or `None` if the whole input is one batch.
    pub fn commit_interval(&self) -> Option<Duration> {
        self.commit_interval
    }

    /// Returns the number of bytes of each micro-batch to read before the first record is written.
    pub fn prefetch_bytes(&self) -> usize {
        match self.check.out.as_ref().and_then(Location::database) {
            Some(database) if database.load_properties().locks_database => {
                MAX_PREFETCH_BYTES.min(self.check.resources.memory_bytes() / 8)
            }
            _ => 0,
        }
    }

    /// Opens the sinks that the previous micro-batch closed, or all of them on the first call.
    pub fn open_next_batch(&mut self) -> Result<&Outputs, Error> {
        self.batch_count += 1;
        let suffix = format!(
            "{}-{}-{:06}",
            jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"),
            std::process::id(),
            self.batch_count
        );

        let adds_suffix = self.check.uses_timestamped_file_names();
        self.outputs.open_closed_sinks(self.check, |location| {
            if adds_suffix { location.with_name_suffix(&suffix) } else { location.clone() }
        })?;
        Ok(&self.outputs)
    }

    /// Commits the current batch to the outputs, and returns whether all of its records are stored.
    ///
    /// `final_result` is the result of an `until_end` run at its last batch, and its `published` is
    /// set here. If the whole input is one batch, the clean records are stored only if it passed.
    pub fn store_batch(
        &mut self,
        counts: BatchCounts,
        is_last: bool,
        final_result: Option<&mut CheckResult>,
    ) -> Result<bool, Error> {
        let cancellation = &self.check.resources.cancellation;
        if self.commit_interval.is_none() {
            // A key rotation also interrupts the input. The single batch must then stay open.
            let Some(result) = final_result else { return Ok(false) };
            std::mem::take(&mut self.outputs).publish(result, cancellation)?;
            return Ok(result.published);
        }

        self.outputs.commit_micro_batch([counts.valid, counts.invalid], is_last, cancellation)?;
        if let Some(result) = final_result {
            result.published = self.check.out.is_some();
        }
        Ok(true)
    }
}

fn list_output_locations(check: &Check) -> impl Iterator<Item = &Location> {
    [&check.out, &check.rejects, &check.violations].into_iter().flatten()
}

/// Fails if `location` is a pipe in a format that buffers records past the offset commit.
fn validate_pipe_format(location: &Location) -> Result<(), Error> {
    let is_pipe = location.is_streaming() && !matches!(location.endpoint, Endpoint::Topic(_));
    if is_pipe && location.resolve_format(None).is_some_and(|format| format != Format::JsonLines) {
        return Err(Error::InvalidUsage(format!(
            "{location}: this format buffers records, so it cannot stream to a pipe; use JSON Lines"
        )));
    }
    Ok(())
}

/// Returns `commit_every`, or else the longest default interval among the outputs.
fn select_commit_interval(check: &Check) -> Duration {
    check.streaming.commit_every.unwrap_or_else(|| {
        let intervals = list_output_locations(check).map(get_default_commit_interval);
        intervals.max().unwrap_or(STREAMING_COMMIT_INTERVAL)
    })
}

fn get_default_commit_interval(location: &Location) -> Duration {
    match location.database() {
        Some(database) => database.load_properties().default_commit_interval,
        None if location.is_streaming() => STREAMING_COMMIT_INTERVAL,
        None => FILE_COMMIT_INTERVAL,
    }
}
