//! Spills the groups of `dataset` rules when they exceed their memory budget.
//!
//! Partial aggregates are written to disk in buckets, by a hash of the group key. Each bucket is
//! then merged and evaluated separately.

use std::{collections::BTreeMap, path::PathBuf};

use rowgate_core::ResultAccumulator;

use super::outputs::Outputs;
use crate::{
    Error, Resources,
    runtime::spill::{SpillBlock, SpillFile},
};

const BUCKET_COUNT: u32 = 1_024;

pub struct GroupSpiller {
    /// A sixteenth of `memory_bytes`, because spilling copies the groups and keys need memory too.
    budget_bytes: usize,
    memory_bytes: usize,
    temp_directory: PathBuf,
    spill_file: Option<SpillFile>,
    /// By rule index and bucket index: the partial aggregates, or the errors from computing them.
    buckets: BTreeMap<(usize, u32), Vec<Result<SpillBlock, String>>>,
}

impl GroupSpiller {
    pub fn new(resources: &Resources) -> Self {
        Self {
            budget_bytes: resources.memory_bytes() / 16,
            memory_bytes: resources.memory_bytes(),
            temp_directory: resources.temp_dir(),
            spill_file: None,
            buckets: BTreeMap::new(),
        }
    }

    pub fn spill_if_over_budget(
        &mut self,
        accumulator: &mut ResultAccumulator<'_>,
    ) -> Result<(), Error> {
        if accumulator.estimate_spillable_bytes() > self.budget_bytes {
            self.spill_groups(accumulator)?;
        }
        Ok(())
    }

    fn spill_groups(&mut self, accumulator: &mut ResultAccumulator<'_>) -> Result<(), Error> {
        let spill_file = match &mut self.spill_file {
            Some(spill_file) => spill_file,
            slot => {
                tracing::info!(
                    budget_bytes = self.budget_bytes,
                    directory = %self.temp_directory.display(),
                    "spilling the groups of `dataset` rules to disk"
                );
                slot.insert(SpillFile::new(&self.temp_directory)?)
            }
        };

        for (rule_index, bucket_index, partial) in accumulator.take_grouped_partials(BUCKET_COUNT) {
            let block = match partial {
                Ok(bytes) => Ok(spill_file.write_block(&bytes)?),
                Err(message) => Err(message),
            };
            self.buckets.entry((rule_index, bucket_index)).or_default().push(block);
        }
        Ok(())
    }

    /// Evaluates every `dataset` rule, and writes its violations to `outputs`.
    pub fn evaluate_dataset_rules(
        &mut self,
        accumulator: &mut ResultAccumulator<'_>,
        outputs: &Outputs,
    ) -> Result<(), Error> {
        if self.spill_file.is_some() {
            self.spill_groups(accumulator)?;
            self.evaluate_spilled_groups(accumulator, outputs)?;
        }
        outputs.write_dataset_violations(&accumulator.evaluate_dataset_rules())
    }

    fn evaluate_spilled_groups(
        &mut self,
        accumulator: &mut ResultAccumulator<'_>,
        outputs: &Outputs,
    ) -> Result<(), Error> {
        let Some(spill_file) = &mut self.spill_file else { return Ok(()) };

        for ((rule_index, _), blocks) in std::mem::take(&mut self.buckets) {
            // The blocks are read lazily, so a read error ends the iterator and is returned below.
            let mut read_error = None;
            let partials = blocks.into_iter().map_while(|block| {
                match block.map(|block| spill_file.read_block(block)) {
                    Ok(Ok(bytes)) => Some(Ok(bytes)),
                    Ok(Err(error)) => {
                        read_error = Some(error);
                        None
                    }
                    Err(message) => Some(Err(message)),
                }
            });
            let violations = accumulator.measure_groups(rule_index, partials, self.memory_bytes);
            if let Some(error) = read_error {
                return Err(error);
            }

            let violations = violations.map_err(|error| Error::InvalidUsage(error.to_string()))?;
            outputs.write_dataset_violations(&violations)?;
        }
        Ok(())
    }
}
