//! The outputs of one check: validating their locations, appending to them and committing them.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use rowgate_core::{
    CheckResult, Checked, Plan,
    contract::Threshold,
    output::{Rejects, RejectsCopy, Violations},
    records::CleanRows,
    result::{DatasetViolation, Problem, ProblemKind, Status},
};
use rowgate_io::{
    Append, Commit, Endpoint, Format, Input, LoadMode, Location, Sink, SinkOptions,
    open_secondary_sink, open_sink,
};

use super::{Check, OrderedStep, Watcher, stream::refusals};
use crate::{CancellationToken, Error, error::ensure_not_overwritten};

/// The default has no outputs, and discards every batch.
#[derive(Default)]
pub struct Outputs {
    clean: Option<Output>,
    rejects: Option<Output>,
    violations: Option<Output>,
    watchers: Vec<Arc<dyn Watcher>>,
    options: Option<SinkOptions>,
    /// The reason that `clean` cannot store the records. The run then fails, but it writes its
    /// other outputs.
    incompatibility: OnceLock<String>,
    /// For `clean`, `rejects` and `violations`: whether it is a pipe or a topic, with no rollback.
    is_streaming: [bool; 3],
    /// Whether there has been a violation since the last micro-batch was committed.
    has_violations: AtomicBool,
    /// The location of `--rejects`, if there is also an `--out`. Its directory is locked during the
    /// commit, so that both outputs come from the same run.
    paired_rejects: Option<Location>,
}

struct Output {
    sink: Box<dyn Sink>,
    /// In a stream, it includes the timestamp of the micro-batch.
    location: Location,
}

/// One batch, encoded for each output. An encoding error is handled when the batch is appended.
pub struct EncodedBatch<'s> {
    clean: Option<rowgate_io::Result<Append<'s>>>,
    rejects: Option<rowgate_io::Result<Append<'s>>>,
    violations: Option<rowgate_io::Result<Append<'s>>>,
    watcher_steps: Vec<OrderedStep<'s>>,
}

impl Outputs {
    /// Validates the outputs of `check`, and opens their sinks.
    pub fn open(
        check: &Check,
        plan: &Plan,
        threshold: Threshold,
        input: &Input,
    ) -> Result<Self, Error> {
        let mut outputs = Self::new(check, plan, threshold, input)?;
        outputs.open_closed_sinks(check, Location::clone)?;
        Ok(outputs)
    }

    /// Validates the outputs of `check`, without opening their sinks.
    pub fn new(
        check: &Check,
        plan: &Plan,
        threshold: Threshold,
        input: &Input,
    ) -> Result<Self, Error> {
        require_rejects_output(check, plan, threshold)?;
        validate_output_locations(check, plan, input)?;

        // An output whose name implies no format uses that of the input. XML cannot be written.
        let default_format = match input.pending_locations().next() {
            Some((_, Some(format))) if *format != Format::Xml => *format,
            _ => Format::JsonLines,
        };
        let options = SinkOptions {
            format: default_format,
            has_multiple_sources: input.pending_locations().nth(1).is_some(),
            allow_empty: plan.contract.allow_empty,
            time_zone: plan.contract.zone.clone(),
            ..check.resources.build_sink_options()
        };
        let is_streaming = [&check.out, &check.rejects, &check.violations]
            .map(|location| location.as_ref().is_some_and(Location::is_streaming));

        Ok(Self {
            options: Some(options),
            is_streaming,
            watchers: check.watchers.clone(),
            paired_rejects: check.rejects.clone().filter(|_| check.out.is_some()),
            ..Self::default()
        })
    }

    /// Makes a record that the clean sink refuses a reject, instead of a failure of the run.
    /// Must be called before any sink is opened.
    pub fn enable_sink_rejects(&mut self) {
        if let Some(options) = &mut self.options {
            options.atomic_appends = true;
        }
    }

    /// Opens each sink that is not open, at the location that `resolve_location` returns for it.
    pub fn open_closed_sinks(
        &mut self,
        check: &Check,
        resolve_location: impl Fn(&Location) -> Location,
    ) -> Result<(), Error> {
        let Some(options) = &self.options else { return Ok(()) };

        if self.clean.is_none()
            && let Some(location) = &check.out
        {
            let location = resolve_location(location);
            let options = SinkOptions { mode: check.mode.clone(), ..options.clone() };
            self.clean = Some(Output { sink: open_sink(&location, &options)?, location });
        }

        let secondary_outputs =
            [(&mut self.rejects, &check.rejects), (&mut self.violations, &check.violations)];
        for (output, location) in secondary_outputs {
            if output.is_none()
                && let Some(location) = location
            {
                let location = resolve_location(location);
                *output = Some(Output { sink: open_secondary_sink(&location, options)?, location });
            }
        }
        Ok(())
    }

    /// Returns whether an output reads the values of a typed source as text.
    pub fn needs_text(&self) -> bool {
        self.clean.as_ref().is_some_and(|output| output.sink.needs_text())
            || self.watchers.iter().any(|watcher| watcher.needs_text())
    }

    /// Encodes `checked` for each output. It can be called concurrently and in any order.
    pub fn encode_batch<'s>(&'s self, checked: &Checked<'_>) -> Result<EncodedBatch<'s>, Error> {
        self.has_violations.fetch_or(!checked.failures.is_empty(), Ordering::Relaxed);

        let rejects =
            self.rejects.as_ref().map(|output| output.sink.encode(&Rejects::new(checked)));
        let violations = self
            .violations
            .as_ref()
            .map(|output| output.sink.encode(&Violations::Records(checked)));
        let clean = self.get_clean_sink().map(|sink| {
            if checked.plan.contract.copies_rejects_to_csv {
                sink.encode(&RejectsCopy::new(checked))
            } else {
                sink.encode(&CleanRows::new(checked))
            }
        });

        let mut watcher_steps = Vec::with_capacity(self.watchers.len());
        for watcher in &self.watchers {
            watcher_steps.push(watcher.observe_batch(checked)?);
        }
        Ok(EncodedBatch { clean, rejects, violations, watcher_steps })
    }

    /// Returns `None` if there is no clean output, or if it has proved incompatible with the data.
    fn get_clean_sink(&self) -> Option<&dyn Sink> {
        let output = self.clean.as_ref()?;
        self.incompatibility.get().is_none().then_some(&*output.sink)
    }

    /// Appends `encoded` to each output. Batches must be appended in input order.
    ///
    /// After [`Self::enable_sink_rejects`], it can mark records of `checked` as invalid.
    pub fn append_batch<'s>(
        &'s self,
        encoded: EncodedBatch<'s>,
        checked: &mut Checked<'_>,
    ) -> Result<(), Error> {
        if self.options.as_ref().is_some_and(|options| options.atomic_appends) {
            return self.append_with_sink_rejects(encoded, checked);
        }

        for step in encoded.watcher_steps {
            step()?;
        }
        for append in [encoded.rejects, encoded.violations].into_iter().flatten() {
            append?()?;
        }
        if self.incompatibility.get().is_none()
            && let Some(append) = encoded.clean
            && let Err(error) = append.and_then(|append| append())
        {
            self.record_incompatibility(error)?;
        }
        Ok(())
    }

    fn append_with_sink_rejects<'s>(
        &'s self,
        mut encoded: EncodedBatch<'s>,
        checked: &mut Checked<'_>,
    ) -> Result<(), Error> {
        if let Some(append) = encoded.clean.take()
            && let Some(sink) = self.get_clean_sink()
        {
            match refusals::append_clean(sink, append, checked) {
                Ok(refused_rows) if refused_rows.is_empty() => {}
                Ok(refused_rows) => {
                    // The refused records change the other outputs, so encode those again.
                    checked.reject_refused(refused_rows);
                    encoded = self.encode_batch(checked)?;
                    self.write_dataset_violations(&refusals::list_refusal_violations(checked))?;
                }
                Err(error) => self.record_incompatibility(error)?,
            }
        }

        for step in encoded.watcher_steps {
            step()?;
        }
        if let (Some(output), Some(append)) = (&self.rejects, encoded.rejects) {
            refusals::append_rejects(&*output.sink, append, checked)?;
        }
        if let (Some(output), Some(append)) = (&self.violations, encoded.violations) {
            refusals::append_violations(&*output.sink, append, checked)?;
        }
        Ok(())
    }

    /// Stores `error` if it means that the clean sink cannot hold the data. Returns any other error.
    fn record_incompatibility(&self, error: rowgate_io::Error) -> Result<(), Error> {
        let rowgate_io::Error::IncompatibleData(message) = error else { return Err(error.into()) };
        self.incompatibility.get_or_init(|| message);
        Ok(())
    }

    /// Appends `violations`, which belong to no single record, to `--violations` and the watchers.
    pub fn write_dataset_violations(&self, violations: &[DatasetViolation]) -> Result<(), Error> {
        self.has_violations.fetch_or(!violations.is_empty(), Ordering::Relaxed);
        for watcher in &self.watchers {
            watcher.observe_dataset_violations(violations)?;
        }
        if let Some(output) = &self.violations {
            let append = output.sink.encode(&Violations::Dataset(violations))?;
            append()?;
        }
        Ok(())
    }

    /// Commits one micro-batch atomically to the files and tables, and flushes pipes and topics.
    ///
    /// A pipe or a topic stays open until `is_last`. Any other sink is closed, and it is not
    /// committed if it received no rows.
    pub fn commit_micro_batch(
        &mut self,
        [valid_count, invalid_count]: [u64; 2],
        is_last: bool,
        cancellation: &CancellationToken,
    ) -> Result<(), Error> {
        cancellation.check_cancelled()?;
        if let Some(message) = self.incompatibility.get() {
            return Err(rowgate_io::Error::IncompatibleData(message.clone()).into());
        }

        let has_violations = self.has_violations.swap(false, Ordering::Relaxed);
        let slots = [
            (&mut self.clean, valid_count > 0),
            (&mut self.rejects, invalid_count > 0),
            (&mut self.violations, has_violations),
        ];
        let mut commit = Commit::default();
        for ((slot, has_rows), is_streaming) in slots.into_iter().zip(self.is_streaming) {
            if let Some(output) = slot {
                output.sink.flush()?;
            }
            if is_streaming && !is_last {
                continue;
            }
            if let Some(output) = slot.take()
                && (has_rows || is_streaming)
            {
                commit.prepare(output.sink, &output.location, false)?;
            }
        }
        commit.finish()?;
        Ok(())
    }

    /// Commits the outputs together, and records in `result` what was published. The clean output
    /// is committed only if the run has passed, or if it cannot be rolled back.
    pub fn publish(
        mut self,
        result: &mut CheckResult,
        cancellation: &CancellationToken,
    ) -> Result<(), Error> {
        let [is_clean_streaming, ..] = self.is_streaming;
        let commits_clean = self.get_clean_sink().is_some()
            && (result.status == Status::Passed || is_clean_streaming);

        let mut commit = Commit::default();
        let mut deleted_count = None;
        // An uncommitted clean sink is dropped here, which rolls back its transaction.
        if let Some(output) = self.clean.take().filter(|_| commits_clean) {
            match commit.prepare(output.sink, &output.location, true) {
                Ok(row_count) => deleted_count = row_count,
                Err(error) => self.record_incompatibility(error)?,
            }
        }
        for output in [self.rejects, self.violations].into_iter().flatten() {
            commit.prepare(output.sink, &output.location, false)?;
        }

        cancellation.check_cancelled()?;
        let _lock = self.paired_rejects.as_ref().and_then(rowgate_io::lock_output_directory);
        let commit_incompatibility = commit.finish()?;
        let incompatibility = self.incompatibility.into_inner().or(commit_incompatibility);

        result.published = commits_clean && incompatibility.is_none();
        result.deleted = deleted_count.filter(|_| result.published);
        if let Some(message) = incompatibility {
            result.status = Status::Failed;
            result.problems.push(Problem { kind: ProblemKind::Output, message });
        }
        Ok(())
    }
}

/// Fails if the run could pass and publish `--out` while its invalid records are written nowhere.
fn require_rejects_output(check: &Check, plan: &Plan, threshold: Threshold) -> Result<(), Error> {
    if check.out.is_some() && check.rejects.is_none() && plan.can_pass_with_invalid(threshold) {
        return Err(Error::InvalidUsage(
            "a threshold under 1 lets a run pass with invalid records, so --out requires --rejects \
             to store them; add --rejects, or set the threshold to 1"
                .to_owned(),
        ));
    }
    Ok(())
}

/// Fails if an output would overwrite an input, a file that the plan reads, or another output.
fn validate_output_locations(check: &Check, plan: &Plan, input: &Input) -> Result<(), Error> {
    let plan_files: Vec<Location> = plan
        .files
        .iter()
        .filter_map(|file| Location::expand(file, &plan.contract.variables).ok())
        .collect();

    let mut earlier_outputs: Vec<(&str, &Location)> = Vec::new();
    for (option, output) in
        [("--out", &check.out), ("--rejects", &check.rejects), ("--violations", &check.violations)]
    {
        let Some(output) = output else { continue };

        // A query may read the table that the run appends to, as in `id > (select max(id) from t)`.
        let is_append = option != "--out" || check.mode == LoadMode::Append;
        let sources = input.pending_locations().map(|(source, _)| source).filter(|source| {
            !(is_append && source.is_query() && source.reads_tables_besides(output))
        });
        let references = plan_files.iter().filter(|file| !(is_append && file.is_query()));
        ensure_not_overwritten(option, output, sources.chain(references))?;

        for (earlier_option, earlier_output) in &earlier_outputs {
            let are_both_stdout =
                earlier_output.endpoint == Endpoint::Stdio && output.endpoint == Endpoint::Stdio;
            if earlier_output.is_modified_by(output) || are_both_stdout {
                return Err(Error::InvalidUsage(format!(
                    "{earlier_option} and {option} both refer to {output}; use a different \
                     location for each"
                )));
            }
        }
        earlier_outputs.push((option, output));
    }
    Ok(())
}
