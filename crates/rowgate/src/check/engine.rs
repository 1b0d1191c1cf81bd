//! Runs chunks through the plan on all worker threads.
//!
//! One thread takes a chunk through every step, so the chunk stays in that core's cache and memory
//! use does not depend on the input size. Two short steps run in input order: resolving key
//! lookups, and appending to the outputs.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use rowgate_core::{Checked, Plan, ResultAccumulator, lock_mutex, result::ProblemKind};
use rowgate_io::{Chunk, ChunkSpool, LoadMode, Source, SourceDiagnostic};

use super::{Check, groups::GroupSpiller, keys::KeyIndexes, outputs::Outputs, references};
use crate::{
    Error,
    runtime::{sequencer::Sequencer, workers},
};

/// The state of the first ordered step.
struct KeyState {
    key_indexes: KeyIndexes,
    /// The number of records read so far from the current file, table or topic.
    record_count: u64,
}

/// A check in progress. It can process several sources in sequence, such as micro-batches.
pub struct Engine<'r, 'p> {
    check: &'r Check,
    plan: &'p Plan,
    /// `None` for a stream, which cannot spill: spilling keys delays every later record until the
    /// source ends.
    group_spiller: Option<&'r Mutex<GroupSpiller>>,
    key_state: KeyState,
    pub accumulator: ResultAccumulator<'p>,
}

/// Checks all of the bounded source `input`, and evaluates the `dataset` rules.
pub fn run_check<'p>(
    check: &Check,
    plan: &'p Plan,
    mut input: impl Source,
    outputs: &Outputs,
) -> Result<ResultAccumulator<'p>, Error> {
    let group_spiller = Mutex::new(GroupSpiller::new(&check.resources));
    let mut engine = Engine::new(check, plan)?;
    engine.group_spiller = Some(&group_spiller);

    let mut accumulator = engine.process_source(&mut input, outputs)?.accumulator;
    lock_mutex(&group_spiller).evaluate_dataset_rules(&mut accumulator, outputs)?;
    Ok(accumulator)
}

impl<'r, 'p> Engine<'r, 'p> {
    /// Creates an engine that does not spill, and loads the keys of the `references` rules.
    pub fn new(check: &'r Check, plan: &'p Plan) -> Result<Self, Error> {
        let mut accumulator = ResultAccumulator::new(plan);
        if let Some(baseline) = &check.past {
            accumulator.set_baseline(baseline.clone());
        } else if plan.anomalies().next().is_some() {
            return Err(Error::InvalidUsage(
                "an `anomaly` rule requires earlier runs, and there is no store; create one with \
                 `rowgate apply FILE`, or select one with --store"
                    .to_owned(),
            ));
        }

        let mut key_indexes = KeyIndexes::new(plan, &check.resources);
        references::load_reference_keys(
            plan,
            &check.resources,
            &mut key_indexes,
            &mut accumulator,
        )?;
        let key_state = KeyState { key_indexes, record_count: 0 };
        Ok(Self { check, plan, group_spiller: None, key_state, accumulator })
    }

    /// Checks every chunk of `source`. If the keys spill, that takes a second pass.
    pub fn process_source(self, source: &mut dyn Source, outputs: &Outputs) -> Result<Self, Error> {
        let (mut engine, spool) = Pass::new(self, outputs).process_source(source)?;
        let Some(mut spool) = spool else { return Ok(engine) };

        tracing::debug!("resolving spilled keys, and checking the deferred chunks");
        engine.key_state.key_indexes.resolve_deferred_lookups()?;
        let (engine, _) = Pass::new(engine, outputs).process_source(&mut spool)?;
        Ok(engine)
    }

    /// Expires the `unique` keys that were inserted before the previous call.
    pub fn rotate_keys(&mut self) {
        self.key_state.key_indexes.rotate_generations();
    }
}

/// An [`Engine`] while worker threads share it for one pass over a source.
struct Pass<'r, 'p, 'o> {
    check: &'r Check,
    plan: &'p Plan,
    outputs: &'o Outputs,
    group_spiller: Option<&'r Mutex<GroupSpiller>>,
    is_key_budget_exceeded: AtomicBool,
    key_state: Sequencer<KeyState>,
    accumulator: Sequencer<ResultAccumulator<'p>>,
}

enum Task {
    Check(Chunk),
    /// The chunk has been spooled for the second pass. This pass only extracts its keys.
    Defer(Chunk),
}

impl<'r, 'p, 'o> Pass<'r, 'p, 'o> {
    fn new(engine: Engine<'r, 'p>, outputs: &'o Outputs) -> Self {
        Self {
            check: engine.check,
            plan: engine.plan,
            outputs,
            group_spiller: engine.group_spiller,
            is_key_budget_exceeded: engine.key_state.key_indexes.is_over_budget().into(),
            key_state: Sequencer::new(engine.key_state),
            accumulator: Sequencer::new(engine.accumulator),
        }
    }

    /// Returns the engine, and the chunks that were deferred after the keys exceeded their budget.
    fn process_source(
        self,
        source: &mut dyn Source,
    ) -> Result<(Engine<'r, 'p>, Option<ChunkSpool>), Error> {
        let mut spool = None;
        workers::process_in_parallel(
            &self.check.resources,
            || self.read_next_task(source, &mut spool),
            |sequence, task| match task {
                Task::Check(chunk) => self.process_chunk(sequence, chunk),
                Task::Defer(chunk) => self.defer_chunk(sequence, chunk),
            },
            || {
                self.key_state.cancel();
                self.accumulator.cancel();
            },
        )?;

        let engine = Engine {
            check: self.check,
            plan: self.plan,
            group_spiller: self.group_spiller,
            key_state: self.key_state.into_inner(),
            accumulator: self.accumulator.into_inner(),
        };
        Ok((engine, spool))
    }

    fn read_next_task(
        &self,
        source: &mut dyn Source,
        spool: &mut Option<ChunkSpool>,
    ) -> Result<Option<Task>, Error> {
        let Some(chunk) = source.next_chunk()? else { return Ok(None) };
        if spool.is_none() && self.is_key_budget_exceeded.load(Ordering::Relaxed) {
            *spool = Some(self.create_spool()?);
        }

        let Some(spool) = spool else { return Ok(Some(Task::Check(chunk))) };
        spool.push(&chunk)?;
        Ok(Some(Task::Defer(chunk)))
    }

    fn create_spool(&self) -> Result<ChunkSpool, Error> {
        let resources = &self.check.resources;
        if self.group_spiller.is_none() {
            return Err(Error::InvalidUsage(format!(
                "the keys of `unique` and `references` exceed a quarter of --memory ({} bytes), \
                 and a stream cannot spill them to disk; raise --memory or lower --horizon",
                KeyIndexes::get_budget_bytes(resources)
            )));
        }

        tracing::info!("spooling the remaining input to disk for a second pass");
        Ok(ChunkSpool::new(resources.temp_dir())?)
    }

    fn defer_chunk(&self, sequence: u64, chunk: Chunk) -> Result<Option<()>, Error> {
        let lookups = self.plan.extract_lookups(chunk.decode()?).map_err(Error::evaluation)?;
        self.key_state
            .run_in_order(sequence, |state| state.key_indexes.defer_lookups(&lookups))
            .transpose()
    }

    /// Returns `Ok(None)` if another worker has failed.
    fn process_chunk(&self, sequence: u64, mut chunk: Chunk) -> Result<Option<()>, Error> {
        let starts_source = chunk.starts_source;
        let diagnostics = std::mem::take(&mut chunk.diagnostics);
        let mut evaluated = self.plan.evaluate(chunk.decode()?).map_err(Error::evaluation)?;

        let batch = &evaluated.data.batch;
        if batch.is_replay && self.check.mode != LoadMode::Append {
            return Err(Error::InvalidUsage(format!(
                "{} contains rejects, and replaying them with --mode replace or --replace-where \
                 would delete the rows that the original run loaded; append them instead, or \
                 declare `error_reason` under `fields` if it is part of the data",
                batch.source
            )));
        }
        let batch_length = batch.len();

        let record_offset = self.key_state.run_in_order(sequence, |state| {
            state.key_indexes.resolve_lookups(&mut evaluated.lookups);
            self.is_key_budget_exceeded
                .store(state.key_indexes.is_over_budget(), Ordering::Relaxed);

            let record_offset = if starts_source { 0 } else { state.record_count };
            state.record_count = record_offset + batch_length as u64;
            record_offset
        });
        let Some(record_offset) = record_offset else { return Ok(None) };

        let mut checked = evaluated.finish(record_offset);
        let encoded = self.outputs.encode_batch(&checked)?;

        let append_batch = |accumulator: &mut ResultAccumulator<'p>| {
            self.outputs.append_batch(encoded, &mut checked)?;
            accumulator.add_batch(&checked);
            self.enforce_memory_budget(accumulator)?;
            self.check.progress.add_records(batch_length);
            for diagnostic in diagnostics {
                self.handle_diagnostic(diagnostic, &checked, accumulator)?;
            }
            Ok(())
        };
        self.accumulator.run_in_order(sequence, append_batch).transpose()
    }

    fn enforce_memory_budget(&self, accumulator: &mut ResultAccumulator<'_>) -> Result<(), Error> {
        if let Some(group_spiller) = self.group_spiller {
            lock_mutex(group_spiller).spill_if_over_budget(accumulator)?;
        }
        accumulator
            .check_aggregate_memory(self.check.resources.memory_bytes())
            .map_err(|error| Error::InvalidUsage(error.to_string()))
    }

    fn handle_diagnostic(
        &self,
        diagnostic: SourceDiagnostic,
        checked: &Checked<'_>,
        accumulator: &mut ResultAccumulator<'_>,
    ) -> Result<(), Error> {
        let batch = &checked.data.batch;
        match diagnostic {
            SourceDiagnostic::Note(note) => accumulator.add_note(note),
            SourceDiagnostic::SchemaError(detail) => {
                let violation = accumulator.add_schema_error(&batch.source, detail);
                self.outputs.write_dataset_violations(violation.as_slice())?;
            }
            _ => {
                let record_count = checked.record_offset + batch.len() as u64;
                if let Some(message) = diagnostic.to_error_message(&batch.source, record_count) {
                    accumulator.add_problem(ProblemKind::Input, message);
                }
            }
        }
        Ok(())
    }
}
