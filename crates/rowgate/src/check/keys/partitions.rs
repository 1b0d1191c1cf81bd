//! Keys on disk, partitioned by hash so that each partition fits in memory.

use std::{hash::BuildHasher, path::Path};

use foldhash::quality::RandomState;
use rowgate_core::{
    keys::{KeySet, Keys},
    types::text::split_keys,
};

use super::KeyConstraint;
use crate::{
    Error,
    runtime::spill::{SpillBlock, SpillFile},
};

const PARTITION_COUNT: usize = 256;
const BLOCK_BYTES: usize = 16 << 10;

/// The size at which a buffer is flushed. It is slightly below `BLOCK_BYTES`, so that its last
/// entry seldom reallocates it.
const FLUSH_BYTES: usize = BLOCK_BYTES - 256;

/// The lookup index of an entry that only inserts its key.
const INSERT_MARKER: u64 = u64::MAX;

/// The length of an entry whose key is an integer.
const INTEGER_KEY_MARKER: u32 = u32::MAX;

/// The inserts and lookups of one key constraint.
pub struct SpilledKeys {
    spill_file: SpillFile,
    partitions: Vec<Partition>,
    hasher: RandomState,
    lookup_count: u64,
}

/// Entries in input order. Each is a `u64` lookup index, a `u32` key length and the key.
#[derive(Default, Clone)]
struct Partition {
    blocks: Vec<SpillBlock>,
    /// The entries after those in `blocks`.
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Key<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

struct Entry<'a> {
    lookup_index: u64,
    key: Key<'a>,
}

impl SpilledKeys {
    /// Creates a spill file in `directory`, and inserts the keys of `key_set`.
    pub fn new(key_set: &KeySet, directory: &Path) -> Result<Self, Error> {
        let mut spilled_keys = Self {
            spill_file: SpillFile::new(directory)?,
            partitions: vec![Partition::default(); PARTITION_COUNT],
            hasher: RandomState::default(),
            lookup_count: 0,
        };

        let mut keys =
            key_set.iter_ints().map(Key::Int).chain(key_set.iter_byte_keys().map(Key::Bytes));
        keys.try_for_each(|key| spilled_keys.append_entry(INSERT_MARKER, key))?;
        Ok(spilled_keys)
    }

    /// Must be called before [`Self::add_lookups`].
    pub fn insert_keys(&mut self, keys: &Keys) -> Result<(), Error> {
        try_for_each_key(keys, |key| self.append_entry(INSERT_MARKER, key))
    }

    pub fn add_lookups(&mut self, keys: &Keys) -> Result<(), Error> {
        try_for_each_key(keys, |key| {
            let lookup_index = self.lookup_count;
            self.lookup_count += 1;
            self.append_entry(lookup_index, key)
        })
    }

    #[inline]
    fn hash_key(&self, key: Key<'_>) -> usize {
        match key {
            // 64 consecutive integers share one word of a `KeySet`, so keep them in one partition.
            Key::Int(integer) => self.hasher.hash_one(integer >> 6) as usize,
            Key::Bytes(bytes) => self.hasher.hash_one(bytes) as usize,
        }
    }

    #[inline]
    fn append_entry(&mut self, lookup_index: u64, key: Key<'_>) -> Result<(), Error> {
        let partition_index = self.hash_key(key) % PARTITION_COUNT;
        let Partition { blocks, buffer } = &mut self.partitions[partition_index];
        let (length, bytes) = match &key {
            Key::Int(integer) => (INTEGER_KEY_MARKER, &integer.to_le_bytes()[..]),
            Key::Bytes(bytes) => (bytes.len() as u32, *bytes),
        };
        buffer.extend_from_slice(&lookup_index.to_le_bytes());
        buffer.extend_from_slice(&length.to_le_bytes());
        buffer.extend_from_slice(bytes);

        if buffer.len() >= FLUSH_BYTES {
            blocks.push(self.spill_file.write_block(buffer)?);
            buffer.clear();
            buffer.shrink_to(BLOCK_BYTES);
        }
        Ok(())
    }

    /// Finds the lookups that violate `constraint`, with about `budget_bytes` of keys in memory.
    pub fn resolve_lookups(
        &mut self,
        constraint: KeyConstraint,
        budget_bytes: usize,
    ) -> Result<LookupResults, Error> {
        let mut results = LookupResults::new(self.lookup_count);
        for partition in std::mem::take(&mut self.partitions) {
            // An oversized partition is read in several passes, each for a subset of its hashes.
            let estimated_bytes: usize =
                partition.blocks.iter().map(|block| block.length * 2).sum();
            let pass_count = estimated_bytes / budget_bytes.max(1 << 20) + 1;

            for pass_index in 0..pass_count {
                let is_in_pass = |hash: usize| hash / PARTITION_COUNT % pass_count == pass_index;
                let mut key_set = KeySet::default();
                for block in &partition.blocks {
                    let block = self.spill_file.read_block(*block)?;
                    self.replay_block(&block, is_in_pass, constraint, &mut key_set, &mut results);
                }
                let buffer = &partition.buffer;
                self.replay_block(buffer, is_in_pass, constraint, &mut key_set, &mut results);
            }
        }
        Ok(results)
    }

    /// Applies the entries of `block` whose hash satisfies `is_in_pass` to `key_set`.
    fn replay_block(
        &self,
        mut block: &[u8],
        is_in_pass: impl Fn(usize) -> bool,
        constraint: KeyConstraint,
        key_set: &mut KeySet,
        results: &mut LookupResults,
    ) {
        let entries: Vec<Entry<'_>> = std::iter::from_fn(|| read_entry(&mut block))
            .filter(|entry| is_in_pass(self.hash_key(entry.key)))
            .collect();

        for run in entries.chunk_by(|first, second| first.is_insert() == second.is_insert()) {
            let keys = collect_keys(run);
            if run[0].is_insert() {
                key_set.insert_keys(&keys);
                continue;
            }

            let failing_indexes = match constraint {
                KeyConstraint::Unique => key_set.insert_keys(&keys),
                KeyConstraint::References => key_set.find_missing(&keys),
            };
            for index in failing_indexes {
                results.set_failing(run[index as usize].lookup_index as usize);
            }
        }
    }
}

impl Entry<'_> {
    #[inline]
    fn is_insert(&self) -> bool {
        self.lookup_index == INSERT_MARKER
    }
}

/// Removes and returns the first entry of `block`.
#[inline]
fn read_entry<'a>(block: &mut &'a [u8]) -> Option<Entry<'a>> {
    let (lookup_index, rest) = block.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let length = u32::from_le_bytes(*length);

    let (key, rest) = if length == INTEGER_KEY_MARKER {
        let (bytes, rest) = rest.split_first_chunk()?;
        (Key::Int(i64::from_le_bytes(*bytes)), rest)
    } else {
        let (bytes, rest) = rest.split_at(length as usize);
        (Key::Bytes(bytes), rest)
    };
    *block = rest;
    Some(Entry { lookup_index: u64::from_le_bytes(*lookup_index), key })
}

/// The keys of one constraint are either all integers or all bytes.
fn collect_keys(entries: &[Entry<'_>]) -> Keys {
    let mut integers = Vec::new();
    let mut bytes = Vec::new();
    let mut ends = Vec::new();
    for entry in entries {
        match entry.key {
            Key::Int(integer) => integers.push(integer),
            Key::Bytes(key) => {
                bytes.extend_from_slice(key);
                ends.push(bytes.len());
            }
        }
    }
    if ends.is_empty() { Keys::Ints(integers) } else { Keys::Bytes { bytes, ends } }
}

fn try_for_each_key(
    keys: &Keys,
    mut visit: impl FnMut(Key<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    match keys {
        Keys::Ints(integers) => integers.iter().try_for_each(|integer| visit(Key::Int(*integer))),
        Keys::Bytes { bytes, ends } => {
            split_keys(bytes, ends).try_for_each(|key| visit(Key::Bytes(key)))
        }
    }
}

/// A bitmap with one bit for each lookup, which is set if the lookup fails.
pub struct LookupResults {
    words: Vec<u64>,
    /// The index of the next lookup for [`Self::take_failing`].
    cursor: usize,
}

impl LookupResults {
    fn new(lookup_count: u64) -> Self {
        Self { words: vec![0; lookup_count.div_ceil(64) as usize], cursor: 0 }
    }

    #[inline]
    fn set_failing(&mut self, lookup_index: usize) {
        self.words[lookup_index / 64] |= 1 << (lookup_index % 64);
    }

    #[inline]
    fn is_failing(&self, lookup_index: usize) -> bool {
        self.words[lookup_index / 64] >> (lookup_index % 64) & 1 == 1
    }

    /// Consumes the next `count` lookups, and returns the relative indexes of those that fail.
    pub fn take_failing(&mut self, count: usize) -> Vec<u32> {
        let start = self.cursor;
        self.cursor += count;
        (0..count as u32).filter(|index| self.is_failing(start + *index as usize)).collect()
    }
}
