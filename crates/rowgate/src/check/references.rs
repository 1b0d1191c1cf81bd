//! Reads the keys that `references` constraints accept, before any record is checked.

use rowgate_core::{
    Plan, ResultAccumulator,
    formatting::format_count,
    keys::Keys,
    rules::{Evaluator, Reference},
};
use rowgate_io::{Chunk, Input, Location, Projection, Source};

use super::keys::KeyIndexes;
use crate::{
    Error, Loader, Resources,
    runtime::{sequencer::Sequencer, workers},
};

/// Returns each `references` constraint of `plan`, with its index among the key constraints.
pub fn list_references(plan: &Plan) -> impl Iterator<Item = (usize, &Reference)> {
    let key_evaluators = plan.evaluators().filter(|evaluator| evaluator.has_keys());
    key_evaluators.enumerate().filter_map(|(constraint_index, evaluator)| match evaluator {
        Evaluator::References(reference) => Some((constraint_index, &**reference)),
        _ => None,
    })
}

/// Inserts the keys of every `references` constraint of `plan` into `key_indexes`.
pub(super) fn load_reference_keys(
    plan: &Plan,
    resources: &Resources,
    key_indexes: &mut KeyIndexes,
    accumulator: &mut ResultAccumulator<'_>,
) -> Result<(), Error> {
    for (constraint_index, reference) in list_references(plan) {
        let location = Location::expand(&reference.location, &plan.contract.variables)?;
        let notes = read_reference_keys(reference, &location, resources, |keys| {
            key_indexes.insert_reference_keys(constraint_index, keys)
        })?;
        for note in notes {
            accumulator.add_note(note);
        }
    }
    Ok(())
}

/// The state that workers update in input order.
struct ReadState<F> {
    insert_keys: F,
    key_count: usize,
    /// The number of records from which no key could be read.
    skipped_count: u64,
    /// The number of records read so far from the current file or table.
    source_record_count: u64,
}

/// Passes the keys at `location` to `insert_keys`, batch by batch. Returns notes for the result.
pub(crate) fn read_reference_keys(
    reference: &Reference,
    location: &Location,
    resources: &Resources,
    insert_keys: impl FnMut(&Keys) -> Result<(), Error> + Send,
) -> Result<Vec<String>, Error> {
    let key_plan = Loader::default().compile(reference.contract.clone())?;
    let settings = resources.build_read_settings(&key_plan);
    let mut input = Input::open(std::slice::from_ref(location), settings)?;
    input.settings_mut().scan.projection = Projection::Declared;

    let state = ReadState { insert_keys, key_count: 0, skipped_count: 0, source_record_count: 0 };
    let sequencer = Sequencer::new(state);
    let process_chunk = |sequence, mut chunk: Chunk| {
        let starts_source = chunk.starts_source;
        let diagnostics = std::mem::take(&mut chunk.diagnostics);
        let batch = chunk.decode()?;
        let source = batch.source.clone();
        let batch_length = batch.len() as u64;
        let (keys, skipped_count) = key_plan.extract_keys(batch);

        let result = sequencer.run_in_order(sequence, |state| {
            if starts_source {
                state.source_record_count = 0;
            }
            state.source_record_count += batch_length;
            for diagnostic in &diagnostics {
                if let Some(message) =
                    diagnostic.to_error_message(&source, state.source_record_count)
                {
                    let message = format!("`references` cannot be checked: {message}");
                    return Err(Error::InvalidData(message));
                }
            }

            state.key_count += keys.len();
            state.skipped_count += skipped_count as u64;
            (state.insert_keys)(&keys)
        });
        result.transpose()
    };
    workers::process_in_parallel(
        resources,
        || Ok(input.next_chunk()?),
        process_chunk,
        || sequencer.cancel(),
    )?;

    let ReadState { key_count, skipped_count, .. } = sequencer.into_inner();
    tracing::debug!(key_count, skipped_count, "read the keys of a `references` constraint");
    let mut notes = Vec::new();
    if key_count == 0 {
        notes.push(format!("{location} contains no keys for the `references` constraint"));
    }
    if skipped_count > 0 {
        let records = format_count(skipped_count, "record");
        notes.push(format!("{location}: no key could be read from {records}"));
    }
    Ok(notes)
}
