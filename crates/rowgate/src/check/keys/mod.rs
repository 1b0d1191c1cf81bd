//! The key sets of `unique` and `references` constraints, across a whole run.
//!
//! Keys stay in memory while they fit their budget. After that, the keys of each later batch are
//! written to hash partitions on disk and resolved together, and those batches are checked in a
//! second pass.

mod partitions;

use std::path::PathBuf;

use rowgate_core::{
    Plan,
    keys::{KeyLookup, KeySet, Keys},
    rules::Evaluator,
};

use self::partitions::{LookupResults, SpilledKeys};
use crate::{Error, Resources};

pub struct KeyIndexes {
    /// One for each key constraint, in the order of every batch's lookups.
    indexes: Vec<KeyIndex>,
    budget_bytes: usize,
    temp_directory: PathBuf,
}

struct KeyIndex {
    constraint: KeyConstraint,
    state: State,
    /// In a stream, the keys of the previous `--horizon` interval.
    previous_generation: Option<KeySet>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum KeyConstraint {
    /// A key fails if it is in the set, and is inserted otherwise.
    Unique,
    /// A key fails if it is not in the set.
    References,
}

enum State {
    InMemory(KeySet),
    OnDisk(SpilledKeys),
    Resolved(LookupResults),
}

impl KeyIndexes {
    pub fn new(plan: &Plan, resources: &Resources) -> Self {
        let mut indexes = Vec::new();
        for evaluator in plan.evaluators().filter(|evaluator| evaluator.has_keys()) {
            let constraint = match evaluator {
                Evaluator::Unique => KeyConstraint::Unique,
                _ => KeyConstraint::References,
            };
            let state = State::InMemory(KeySet::default());
            indexes.push(KeyIndex { constraint, state, previous_generation: None });
        }

        Self {
            indexes,
            budget_bytes: Self::get_budget_bytes(resources),
            temp_directory: resources.temp_dir(),
        }
    }

    /// Returns the memory budget for keys. The rest of `--memory` is for a hash table to double
    /// while its old allocation is alive, and for the batches in flight.
    pub fn get_budget_bytes(resources: &Resources) -> usize {
        resources.memory_bytes() / 4
    }

    /// Adds `keys` to the set that the `references` constraint at `constraint_index` accepts.
    pub fn insert_reference_keys(
        &mut self,
        constraint_index: usize,
        keys: &Keys,
    ) -> Result<(), Error> {
        match &mut self.indexes[constraint_index].state {
            State::InMemory(key_set) => _ = key_set.insert_keys(keys),
            State::OnDisk(spilled_keys) => spilled_keys.insert_keys(keys)?,
            State::Resolved(_) => {}
        }

        if self.memory_bytes() > self.budget_bytes {
            self.spill_keys()?;
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        let sizes = self.indexes.iter().map(|index| match &index.state {
            State::InMemory(key_set) => key_set.memory_bytes(),
            State::OnDisk(_) | State::Resolved(_) => 0,
        });
        sizes.sum()
    }

    /// Returns whether later batches must be [deferred](Self::defer_lookups).
    pub fn is_over_budget(&self) -> bool {
        self.memory_bytes() > self.budget_bytes
            || self.indexes.iter().any(|index| matches!(index.state, State::OnDisk(_)))
    }

    /// Discards the `unique` keys that were inserted before the previous call.
    pub fn rotate_generations(&mut self) {
        for index in &mut self.indexes {
            if index.constraint == KeyConstraint::Unique
                && let State::InMemory(key_set) = &mut index.state
            {
                index.previous_generation = Some(std::mem::take(key_set));
            }
        }
    }

    fn spill_keys(&mut self) -> Result<(), Error> {
        for (constraint_index, index) in self.indexes.iter_mut().enumerate() {
            let State::InMemory(key_set) = &index.state else { continue };
            tracing::info!(
                constraint_index,
                key_bytes = key_set.memory_bytes(),
                budget_bytes = self.budget_bytes,
                directory = %self.temp_directory.display(),
                "spilling keys to disk"
            );
            index.state = State::OnDisk(SpilledKeys::new(key_set, &self.temp_directory)?);
        }
        Ok(())
    }

    /// Sets the `failed_indexes` of one batch's `lookups`. Batches must come in input order.
    pub fn resolve_lookups(&mut self, lookups: &mut [KeyLookup]) {
        for (lookup, index) in lookups.iter_mut().zip(&mut self.indexes) {
            lookup.failed_indexes = index.find_failing_keys(&lookup.keys);
        }
    }

    /// Spills one batch's `lookups` for [`Self::resolve_deferred_lookups`]. Batches must come in
    /// input order.
    pub fn defer_lookups(&mut self, lookups: &[KeyLookup]) -> Result<(), Error> {
        self.spill_keys()?;
        for (lookup, index) in lookups.iter().zip(&mut self.indexes) {
            if let State::OnDisk(spilled_keys) = &mut index.state {
                spilled_keys.add_lookups(&lookup.keys)?;
            }
        }
        Ok(())
    }

    /// Resolves all deferred lookups, so that [`Self::resolve_lookups`] can take their batches.
    pub fn resolve_deferred_lookups(&mut self) -> Result<(), Error> {
        for index in &mut self.indexes {
            if let State::OnDisk(spilled_keys) = &mut index.state {
                let results = spilled_keys.resolve_lookups(index.constraint, self.budget_bytes)?;
                index.state = State::Resolved(results);
            }
        }
        Ok(())
    }
}

impl KeyIndex {
    /// Returns the indexes of the `keys` that violate the constraint, in ascending order.
    fn find_failing_keys(&mut self, keys: &Keys) -> Vec<u32> {
        let key_set = match &mut self.state {
            State::InMemory(key_set) => key_set,
            State::Resolved(results) => return results.take_failing(keys.len()),
            State::OnDisk(_) => unreachable!("every batch is deferred while keys are on disk"),
        };
        if self.constraint == KeyConstraint::References {
            return key_set.find_missing(keys);
        }

        let duplicates = key_set.insert_keys(keys);
        let Some(previous_generation) = &self.previous_generation else { return duplicates };
        let new_keys = previous_generation.find_missing(keys);
        let is_duplicate = |key_index: &u32| {
            duplicates.binary_search(key_index).is_ok()
                || new_keys.binary_search(key_index).is_err()
        };
        (0..keys.len() as u32).filter(is_duplicate).collect()
    }
}
