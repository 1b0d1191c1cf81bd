//! A sort-merge join over runs on disk, with the same result as the hash join. It handles keys that
//! have too many rows to fit in memory.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{
    join::{HashJoin, JoinBatch},
    partitions::{JoinShard, PartitionedRows},
    result::JoinCounts,
    row::EncodedRow,
    sorted_runs::{RowSorter, RunReader, RunWriter, compare_heads, compare_rows},
};
use crate::{Error, Resources, runtime::spill};

/// The approximate size of the rows that are paired for one batch of differences.
const BATCH_BYTES: usize = 256 << 10;

/// The rows of one shard that have no equal row on the other side.
pub struct MergeJoin {
    unmatched_runs: [RunReader; 2],
    directory: PathBuf,
}

impl MergeJoin {
    /// Sorts both sides of `shard`, removes the equal rows, and adds them to `counts`.
    pub fn new(
        sides: &[PartitionedRows; 2],
        shard: JoinShard,
        max_buffer_bytes: usize,
        resources: &Resources,
        counts: &mut JoinCounts,
    ) -> Result<Self, Error> {
        tracing::debug!(
            partition_index = shard.partition_index,
            max_buffer_bytes,
            "using a sort-merge join for an oversized partition"
        );
        let directory = resources.temp_dir();
        let to_error = |error| spill::build_spill_error(&directory, error);
        let sort_side = |side: &PartitionedRows| {
            let mut sorter = RowSorter::new(&directory, max_buffer_bytes);
            for block in side.read_blocks(shard.partition_index) {
                resources.cancellation.check_cancelled()?;
                for row in EncodedRow::iter_block(&block?).filter(|row| shard.contains_row(*row)) {
                    sorter.add_row(row).map_err(to_error)?;
                }
            }
            sorter.into_sorted_run().map_err(to_error)
        };
        let sorted_runs = [sort_side(&sides[0])?, sort_side(&sides[1])?];
        let unmatched_runs = remove_matches(sorted_runs, &directory, counts).map_err(to_error)?;
        Ok(Self { unmatched_runs, directory })
    }

    /// Pairs the next batch of rows by key. Returns `None` when both runs are exhausted.
    pub fn pair_batch(&mut self, join: &HashJoin<'_>) -> Result<Option<JoinBatch>, Error> {
        let mut pairs = Vec::new();
        let mut batch_bytes = 0;
        while batch_bytes < BATCH_BYTES
            && let Some(ordering) =
                compare_heads(&self.unmatched_runs, |left, right| left.key().cmp(right.key()))
        {
            let mut pair: [Option<Vec<u8>>; 2] = [None, None];
            for (side_index, has_row) in
                [ordering.is_le(), ordering.is_ge()].into_iter().enumerate()
            {
                let run = &mut self.unmatched_runs[side_index];
                if has_row && let Some(row) = run.peek_row() {
                    batch_bytes += row.0.len();
                    pair[side_index] = Some(row.0.to_vec());
                    run.advance_row()
                        .map_err(|error| spill::build_spill_error(&self.directory, error))?;
                }
            }
            pairs.push(pair);
        }
        if pairs.is_empty() {
            return Ok(None);
        }
        let rows =
            pairs.iter().map(|pair| pair.each_ref().map(|row| row.as_deref().map(EncodedRow)));
        Ok(Some(join.compare_pairs(rows)))
    }
}

/// Detects the duplicate keys of one side, whose rows arrive in sorted order.
#[derive(Default)]
struct DuplicateKeyDetector {
    key: Vec<u8>,
    row_count: u64,
}

impl DuplicateKeyDetector {
    fn is_second_row(&mut self, row: EncodedRow<'_>) -> bool {
        if self.key != row.key() {
            row.key().clone_into(&mut self.key);
            self.row_count = 0;
        }
        self.row_count += 1;
        self.row_count == 2
    }
}

/// Returns the rows of `runs` that have no equal row in the other run, and updates `counts`.
fn remove_matches(
    mut runs: [RunReader; 2],
    directory: &Path,
    counts: &mut JoinCounts,
) -> io::Result<[RunReader; 2]> {
    let mut writers = [RunWriter::create(directory)?, RunWriter::create(directory)?];
    let mut detectors = [DuplicateKeyDetector::default(), DuplicateKeyDetector::default()];
    while let Some(ordering) = compare_heads(&runs, compare_rows) {
        counts.matched += u64::from(ordering.is_eq());
        for (side_index, has_row) in [ordering.is_le(), ordering.is_ge()].into_iter().enumerate() {
            if has_row && let Some(row) = runs[side_index].peek_row() {
                counts.rows[side_index] += 1;
                counts.duplicate_keys[side_index] +=
                    u64::from(detectors[side_index].is_second_row(row));
                if ordering.is_ne() {
                    writers[side_index].write_row(row)?;
                }
                runs[side_index].advance_row()?;
            }
        }
    }
    let [left, right] = writers;
    Ok([left.into_reader()?, right.into_reader()?])
}
