//! An in-memory set of keys.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable, hash_table::Entry};

use super::Keys;
use crate::types::text::split_keys;

/// The exclusive upper bound of the non-negative integers in the dense bitmap, which covers most IDs.
const DENSE_INT_LIMIT: i64 = 1 << 26;

/// A set of integer keys in bitmaps, and of byte keys in an arena.
#[derive(Debug, Default)]
pub struct KeySet {
    /// A bitmap from 0 to the largest inserted integer below [`DENSE_INT_LIMIT`].
    dense_ints: Vec<u64>,
    /// The bitmap words of the other integers, keyed by `int >> 6`.
    sparse_ints: HashMap<i64, u64, RandomState>,
    /// The location in `arena` of each byte key.
    entries: HashTable<ArenaEntry>,
    /// Each byte key, prefixed by its length as a little-endian `u32`.
    arena: Vec<u8>,
    hasher: RandomState,
}

/// Stores the key's hash, so that resizing the table does not read the arena.
#[derive(Debug, Clone, Copy)]
#[repr(C, packed(4))]
struct ArenaEntry {
    offset: usize,
    hash: u32,
}

/// Repeats `hash` in both halves of a `u64`, because hashbrown uses the high and the low bits.
fn widen_hash(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

fn matches_key(arena: &[u8], entry: ArenaEntry, hash: u32, key: &[u8]) -> bool {
    entry.hash == hash
        && arena[entry.offset..]
            .strip_prefix(&(key.len() as u32).to_le_bytes())
            .is_some_and(|rest| rest.starts_with(key))
}

impl KeySet {
    /// Returns the approximate heap size in bytes.
    pub fn memory_bytes(&self) -> usize {
        self.dense_ints.capacity() * 8
            + self.sparse_ints.allocation_size()
            + self.entries.allocation_size()
            + self.arena.capacity()
    }

    /// Returns the indexes of the `keys` that are not in the set.
    pub fn find_missing(&self, keys: &Keys) -> Vec<u32> {
        match keys {
            Keys::Ints(ints) => collect_true_indexes(ints.iter().map(|int| {
                self.get_bitmap_word(*int).is_none_or(|word| word >> (int & 63) & 1 == 0)
            })),
            Keys::Bytes { bytes, ends } => {
                collect_true_indexes(split_keys(bytes, ends).map(|key| {
                    let hash = self.hasher.hash_one(key) as u32;
                    let is_match = |entry: &ArenaEntry| matches_key(&self.arena, *entry, hash, key);
                    self.entries.find(widen_hash(hash), is_match).is_none()
                }))
            }
        }
    }

    /// Inserts `keys` in order, and returns the indexes of those that were already in the set.
    pub fn insert_keys(&mut self, keys: &Keys) -> Vec<u32> {
        match keys {
            Keys::Ints(ints) => collect_true_indexes(ints.iter().map(|int| {
                let word = self.get_bitmap_word_mut(*int);
                let bit = 1 << (int & 63);
                std::mem::replace(word, *word | bit) & bit != 0
            })),
            Keys::Bytes { bytes, ends } => {
                collect_true_indexes(split_keys(bytes, ends).map(|key| {
                    let hash = self.hasher.hash_one(key) as u32;
                    let is_match = |entry: &ArenaEntry| matches_key(&self.arena, *entry, hash, key);
                    let Entry::Vacant(vacant) =
                        self.entries
                            .entry(widen_hash(hash), is_match, |entry| widen_hash(entry.hash))
                    else {
                        return true;
                    };
                    vacant.insert(ArenaEntry { offset: self.arena.len(), hash });
                    self.arena.extend_from_slice(&(key.len() as u32).to_le_bytes());
                    self.arena.extend_from_slice(key);
                    false
                }))
            }
        }
    }

    #[inline]
    fn get_bitmap_word(&self, int: i64) -> Option<&u64> {
        if (0..DENSE_INT_LIMIT).contains(&int) {
            self.dense_ints.get(int as usize >> 6)
        } else {
            self.sparse_ints.get(&(int >> 6))
        }
    }

    #[inline]
    fn get_bitmap_word_mut(&mut self, int: i64) -> &mut u64 {
        if !(0..DENSE_INT_LIMIT).contains(&int) {
            return self.sparse_ints.entry(int >> 6).or_default();
        }

        let word_index = int as usize >> 6;
        if word_index >= self.dense_ints.len() {
            self.dense_ints.resize(word_index + 1, 0);
        }
        &mut self.dense_ints[word_index]
    }

    /// Iterates over the integer keys, in no particular order.
    pub fn iter_ints(&self) -> impl Iterator<Item = i64> {
        let dense_words = (0..).zip(&self.dense_ints);
        let sparse_words = self.sparse_ints.iter().map(|(word_index, word)| (*word_index, word));
        dense_words.chain(sparse_words).filter(|(_, word)| **word != 0).flat_map(
            |(word_index, word)| {
                (0..64)
                    .filter(move |bit| word >> bit & 1 == 1)
                    .map(move |bit| word_index << 6 | bit)
            },
        )
    }

    /// Iterates over the byte keys, in insertion order.
    pub fn iter_byte_keys(&self) -> impl Iterator<Item = &[u8]> {
        let mut remaining = self.arena.as_slice();
        std::iter::from_fn(move || {
            let (length, rest) = remaining.split_first_chunk()?;
            let (key, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
            remaining = rest;
            Some(key)
        })
    }
}

#[inline(always)]
fn collect_true_indexes(flags: impl Iterator<Item = bool>) -> Vec<u32> {
    let mut indexes = Vec::new();
    flags.enumerate().for_each(|(index, is_set)| {
        if is_set {
            indexes.push(index as u32);
        }
    });
    indexes
}
