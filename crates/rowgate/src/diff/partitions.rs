//! Hash-partitions the rows of one side by key. Blocks of rows beyond the memory budget spill to
//! disk.

use std::{borrow::Cow, hash::BuildHasher, path::PathBuf, sync::Mutex};

use foldhash::quality::FixedState;
use rowgate_core::lock_mutex;

use super::row::{EncodedRow, EncodedRows};
use crate::{
    Error, Resources,
    runtime::spill::{SpillBlock, SpillFile},
};

const PARTITION_COUNT: usize = 256;

/// The maximum number of passes over a partition. Each pass reads the whole partition, so one that
/// requires more is sorted on disk instead.
const MAX_PASSES: usize = 8;

/// Blocks of concatenated [`EncodedRow`]s.
pub type Blocks<'a> = Vec<Cow<'a, [u8]>>;

/// The unfilled block of each partition.
type OpenBlocks = Vec<Vec<u8>>;

/// The seed is fixed, so that unsorted differences are written in the same order on every run.
#[inline(always)]
fn hash_key(row: EncodedRow<'_>) -> usize {
    let hasher = FixedState::with_seed(0);
    hasher.hash_one(row.key_fingerprint(&hasher)) as usize
}

/// Collects the rows of one side from several threads.
pub struct Partitioner {
    block_bytes: usize,
    temp_directory: PathBuf,
    storage: Mutex<Storage>,
    /// The open blocks of dropped writers, which new writers reuse.
    idle_buffers: Mutex<Vec<OpenBlocks>>,
}

#[derive(Default)]
struct Storage {
    partitions: Vec<Partition>,
    /// The remaining memory budget for full blocks.
    remaining_bytes: usize,
    spill_file: Option<SpillFile>,
}

#[derive(Default, Clone)]
struct Partition {
    in_memory: Vec<Vec<u8>>,
    on_disk: Vec<SpillBlock>,
}

impl Partitioner {
    pub fn new(resources: &Resources) -> Self {
        let memory_bytes = resources.memory_bytes();
        let open_block_count = PARTITION_COUNT * resources.thread_count();
        Self {
            block_bytes: (memory_bytes / 32 / open_block_count).clamp(1 << 10, 8 << 10),
            temp_directory: resources.temp_dir(),
            storage: Mutex::new(Storage {
                partitions: vec![Partition::default(); PARTITION_COUNT],
                remaining_bytes: memory_bytes / 6,
                spill_file: None,
            }),
            idle_buffers: Mutex::default(),
        }
    }

    pub fn create_writer(&self) -> PartitionWriter<'_> {
        let idle_blocks = lock_mutex(&self.idle_buffers).pop();
        let blocks = idle_blocks.unwrap_or_else(|| vec![Vec::new(); PARTITION_COUNT]);
        PartitionWriter { partitioner: self, blocks }
    }

    /// Moves the rows of `block` to the partition at `partition_index`, and leaves `block` empty.
    #[cold]
    fn store_block(&self, partition_index: usize, block: &mut Vec<u8>) -> Result<(), Error> {
        if block.is_empty() {
            return Ok(());
        }
        let block = std::mem::take(block);
        let Storage { partitions, remaining_bytes, spill_file } = &mut *lock_mutex(&self.storage);
        let partition = &mut partitions[partition_index];

        if block.capacity() <= *remaining_bytes {
            *remaining_bytes -= block.capacity();
            partition.in_memory.push(block);
            return Ok(());
        }

        let spill_file = match spill_file {
            Some(spill_file) => spill_file,
            None => {
                let directory = self.temp_directory.display();
                tracing::info!(%directory, "spilling the rows of one side of a diff to disk");
                spill_file.insert(SpillFile::new(&self.temp_directory)?)
            }
        };
        partition.on_disk.push(spill_file.write_block(&block)?);
        Ok(())
    }

    pub fn finish(self) -> PartitionedRows {
        let Storage { mut partitions, spill_file, .. } =
            std::mem::take(&mut *lock_mutex(&self.storage));
        for open_blocks in std::mem::take(&mut *lock_mutex(&self.idle_buffers)) {
            for (partition, block) in partitions.iter_mut().zip(open_blocks) {
                partition.in_memory.push(block);
            }
        }
        PartitionedRows { partitions, spill_file: spill_file.map(Mutex::new) }
    }
}

/// Buffers one thread's rows, and locks the [`Partitioner`] only when a block is full.
pub struct PartitionWriter<'p> {
    partitioner: &'p Partitioner,
    blocks: OpenBlocks,
}

impl PartitionWriter<'_> {
    pub fn write_rows(&mut self, rows: &EncodedRows) -> Result<(), Error> {
        for (row, padded_row) in rows.iter_padded() {
            let partition_index = hash_key(row) % PARTITION_COUNT;
            let block = &mut self.blocks[partition_index];
            let required_bytes = row.0.len().max(padded_row.len());
            if block.capacity() - block.len() < required_bytes {
                self.partitioner.store_block(partition_index, block)?;
                block.reserve_exact(required_bytes.max(self.partitioner.block_bytes));
            }

            // A short row is copied with its padding, because a fixed-size copy is faster.
            let end = block.len() + row.0.len();
            if row.0.len() <= padded_row.len() {
                block.extend_from_slice(padded_row);
            } else {
                block.extend_from_slice(row.0);
            }
            block.truncate(end);
        }
        Ok(())
    }
}

impl Drop for PartitionWriter<'_> {
    fn drop(&mut self) {
        lock_mutex(&self.partitioner.idle_buffers).push(std::mem::take(&mut self.blocks));
    }
}

/// The unit of joining: one partition, or one of `pass_count` subsets of its keys.
#[derive(Clone, Copy)]
pub struct JoinShard {
    pub partition_index: usize,
    pass_index: usize,
    pass_count: usize,
}

impl JoinShard {
    /// Returns whether `row`, which is in this shard's partition, belongs to its pass.
    pub fn contains_row(&self, row: EncodedRow<'_>) -> bool {
        self.pass_count == 1 || hash_key(row) / PARTITION_COUNT % self.pass_count == self.pass_index
    }
}

/// Divides the keys of both sides into shards of about `shard_bytes`.
pub fn list_shards(
    sides: &[PartitionedRows; 2],
    shard_bytes: usize,
) -> impl Iterator<Item = JoinShard> {
    (0..PARTITION_COUNT).flat_map(move |partition_index| {
        let total_bytes: usize =
            sides.iter().map(|side| side.partition_bytes(partition_index)).sum();
        let mut pass_count = total_bytes.div_ceil(shard_bytes);
        if pass_count > MAX_PASSES {
            pass_count = 1;
        }
        (0..pass_count).map(move |pass_index| JoinShard { partition_index, pass_index, pass_count })
    })
}

/// All rows of one side.
pub struct PartitionedRows {
    partitions: Vec<Partition>,
    spill_file: Option<Mutex<SpillFile>>,
}

impl PartitionedRows {
    pub fn has_rows(&self) -> bool {
        (0..PARTITION_COUNT).any(|partition_index| self.partition_bytes(partition_index) > 0)
    }

    fn partition_bytes(&self, partition_index: usize) -> usize {
        let Partition { in_memory, on_disk } = &self.partitions[partition_index];
        in_memory.iter().map(Vec::len).chain(on_disk.iter().map(|block| block.length)).sum()
    }

    /// Returns the blocks of a partition. Spilled blocks are read lazily.
    pub fn read_blocks(
        &self,
        partition_index: usize,
    ) -> impl Iterator<Item = Result<Cow<'_, [u8]>, Error>> {
        let Partition { in_memory, on_disk } = &self.partitions[partition_index];
        let spilled_blocks = on_disk.iter().map(|block| {
            let spill_file = self.spill_file.as_ref().expect("a spilled block has a spill file");
            lock_mutex(spill_file).read_block(*block).map(Cow::Owned)
        });
        in_memory.iter().map(|block| Ok(Cow::Borrowed(block.as_slice()))).chain(spilled_blocks)
    }

    /// Returns the rows of `shard`, or `None` if they exceed `max_bytes`.
    pub fn load_shard(
        &self,
        shard: JoinShard,
        max_bytes: usize,
    ) -> Result<Option<Blocks<'_>>, Error> {
        if shard.pass_count == 1 {
            if self.partition_bytes(shard.partition_index) > max_bytes {
                return Ok(None);
            }
            return self.read_blocks(shard.partition_index).collect::<Result<_, _>>().map(Some);
        }

        let mut shard_rows = Vec::new();
        for block in self.read_blocks(shard.partition_index) {
            for row in EncodedRow::iter_block(&block?).filter(|row| shard.contains_row(*row)) {
                shard_rows.extend_from_slice(row.0);
            }
            if shard_rows.len() > max_bytes {
                return Ok(None);
            }
        }
        Ok(Some(vec![shard_rows.into()]))
    }
}
