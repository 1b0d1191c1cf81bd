//! One worker's part of a distributed check, in which an engine such as Spark shuffles the keys and
//! merges the counts.
//!
//! The worker first extracts the keys of its records. After the engine has determined which keys
//! fail, the worker checks the records and returns a partial result.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BinaryBuilder, BooleanArray};
use rowgate_core::{
    Plan, ResultAccumulator, batch::Batch, keys::KeyLookup, result::ProblemKind, rules::Evaluator,
};
use rowgate_io::{Input, Location, ReadSettings, Source};

use crate::{
    Error, Resources,
    check::{Watcher, references},
};

/// Runs the steps of a check on one partition of the data.
pub struct Shard<'p> {
    plan: &'p Plan,
}

impl<'p> Shard<'p> {
    /// Verifies that `plan` can run as a distributed check.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidUsage`] if a key is inside a list, or if there is an `anomaly` rule.
    pub fn new(plan: &'p Plan) -> Result<Self, Error> {
        plan.contract.variables.reject_misspelled_names()?;

        let checks = plan.rules.iter().flat_map(|rule| &rule.checks);
        for check in checks.filter(|check| check.evaluator.has_keys()) {
            let field = &plan.fields[check.inputs[0]];
            if field.in_list {
                return Err(Error::InvalidUsage(format!(
                    "`{}` is inside a list, so Spark cannot use it as a key; explode the list first",
                    field.path
                )));
            }
        }
        if plan.anomalies().next().is_some() {
            return Err(Error::InvalidUsage(
                "an `anomaly` rule requires the store, and a run on Spark is not recorded there; \
                 remove the rule, or select the other rules by tag"
                    .to_owned(),
            ));
        }
        Ok(Self { plan })
    }

    /// Returns, for each key constraint, the location that it references, or `None` for `unique`.
    pub fn list_key_constraints(&self) -> impl Iterator<Item = Option<&str>> {
        let evaluators = self.plan.evaluators().filter(|evaluator| evaluator.has_keys());
        evaluators.map(|evaluator| match evaluator {
            Evaluator::References(reference) => Some(reference.location.as_str()),
            _ => None,
        })
    }

    /// Calls `visit` with each batch of `data`, and the input errors that were found with it.
    fn for_each_batch(
        &self,
        data: &Location,
        mut visit: impl FnMut(Batch, Vec<String>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut input = Input::open(std::slice::from_ref(data), ReadSettings::new(self.plan))?;
        while let Some(chunk) = input.next_chunk()? {
            let problems = chunk
                .diagnostics
                .iter()
                .filter_map(|diagnostic| diagnostic.to_error_message("", 0))
                .collect();
            visit(chunk.decode()?, problems)?;
        }
        Ok(())
    }

    /// Returns a binary array for each key constraint, with the key of each record of `data`. A
    /// record that has no key is null.
    pub fn extract_keys(&self, data: &Location) -> Result<Vec<ArrayRef>, Error> {
        let mut builders: Vec<_> =
            self.list_key_constraints().map(|_| BinaryBuilder::new()).collect();
        self.for_each_batch(data, |batch, _| {
            let row_count = batch.len();
            let lookups = self.plan.extract_lookups(batch).map_err(Error::evaluation)?;
            for (builder, lookup) in builders.iter_mut().zip(&lookups) {
                append_keys(builder, lookup, row_count);
            }
            Ok(())
        })?;
        Ok(builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect())
    }

    /// Reads the keys that the `references` constraint at `constraint_index` accepts. They come
    /// from `data`, or from the constraint's location if `data` is `None`.
    pub fn read_reference_keys(
        &self,
        constraint_index: usize,
        data: Option<Location>,
    ) -> Result<Vec<BinaryArray>, Error> {
        let Some((_, reference)) =
            references::list_references(self.plan).find(|(index, _)| *index == constraint_index)
        else {
            return Err(Error::Internal(format!(
                "key constraint {constraint_index} is not a `references` constraint"
            )));
        };
        let location = match data {
            Some(location) => location,
            None => Location::expand(&reference.location, &self.plan.contract.variables)?,
        };

        let mut arrays = Vec::new();
        references::read_reference_keys(reference, &location, &Resources::default(), |keys| {
            let mut builder = BinaryBuilder::new();
            keys.for_each(|key| builder.append_value(key));
            arrays.push(builder.finish());
            Ok(())
        })?;
        Ok(arrays)
    }

    /// Checks the records of `data`, passes each batch to `watcher`, and returns the counts.
    ///
    /// `failing_keys` has an array for each key constraint, which is true for each record whose key
    /// fails.
    pub fn check_records(
        &self,
        data: &Location,
        failing_keys: &[&BooleanArray],
        watcher: &dyn Watcher,
    ) -> Result<ResultAccumulator<'p>, Error> {
        let mut accumulator = ResultAccumulator::new(self.plan);
        self.for_each_batch(data, |batch, problems| {
            let record_offset = accumulator.records().total;
            let mut evaluated = self.plan.evaluate(batch).map_err(Error::evaluation)?;
            for (lookup, is_failing) in evaluated.lookups.iter_mut().zip(failing_keys) {
                let is_failing_key = |key_index: &u32| {
                    let row_index = lookup.slots[*key_index as usize] as usize;
                    is_failing.value(record_offset as usize + row_index)
                };
                lookup.failed_indexes =
                    (0..lookup.slots.len() as u32).filter(is_failing_key).collect();
            }

            let checked = evaluated.finish(record_offset);
            accumulator.add_batch(&checked);
            for problem in problems {
                accumulator.add_problem(ProblemKind::Input, problem);
            }
            let ordered_step = watcher.observe_batch(&checked)?;
            ordered_step()
        })?;
        Ok(accumulator)
    }
}

/// Appends `row_count` values to `builder`: each key of `lookup` at its row, and nulls elsewhere.
fn append_keys(builder: &mut BinaryBuilder, lookup: &KeyLookup, row_count: usize) {
    let mut row_indexes = lookup.slots.iter();
    let mut next_row_index = 0;
    lookup.keys.for_each(|key| {
        let row_index = row_indexes.next().map_or(next_row_index, |index| *index as usize);
        builder.append_nulls(row_index - next_row_index);
        builder.append_value(key);
        next_row_index = row_index + 1;
    });
    builder.append_nulls(row_count - next_row_index);
}
