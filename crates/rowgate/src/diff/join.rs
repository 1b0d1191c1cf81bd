//! The hash join of one shard. It pairs equal rows first, and then the rows that share a key.

use std::{cmp::Ordering, hash::BuildHasher};

use foldhash::fast::RandomState;
use hashbrown::{HashTable, hash_table::Entry};
use rowgate_core::types::number::is_json_number;

use super::{
    DiffOptions,
    columns::ColumnPair,
    merge_join::MergeJoin,
    partitions::{Blocks, JoinShard, PartitionedRows},
    result::JoinCounts,
    row::{EncodedRow, HASHED_KEY_BIT, compare_sections},
};
use crate::{
    Error, Resources,
    compare::{Datum, Tolerance},
};

/// A pair of rows that differ, or an unpaired row.
#[derive(Clone)]
pub struct Difference {
    /// The encoded row of each side.
    rows: [Option<Box<[u8]>>; 2],
    /// The indexes of the columns in which a pair differs.
    pub columns: Vec<usize>,
}

impl Difference {
    pub fn row(&self, side_index: usize) -> Option<EncodedRow<'_>> {
        self.rows[side_index].as_deref().map(EncodedRow)
    }

    /// Returns the left row if there is one, and otherwise the right row.
    pub fn any_row(&self) -> EncodedRow<'_> {
        self.row(0).or(self.row(1)).expect("a difference has at least one row")
    }

    /// Returns the value of the output's `difference` column.
    pub fn kind_name(&self) -> &'static str {
        if self.any_row().is_unreadable() {
            return "unreadable";
        }
        match &self.rows {
            [Some(_), Some(_)] => "changed",
            [Some(_), None] => "missing",
            [None, _] => "extra",
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.rows.iter().flatten().map(|row| row.len()).sum::<usize>() + size_of::<Self>()
    }

    /// Orders by key, with unreadable records last. The encoded rows break ties.
    pub fn compare_by_key(&self, other: &Self) -> Ordering {
        let row = self.any_row();
        let other_row = other.any_row();
        row.is_unreadable()
            .cmp(&other_row.is_unreadable())
            .then_with(|| compare_sections(row.key(), other_row.key()))
            .then_with(|| self.rows.cmp(&other.rows))
    }
}

/// The result of joining some rows.
pub struct JoinBatch {
    pub counts: JoinCounts,
    pub differences: Vec<Difference>,
}

pub struct HashJoin<'a> {
    key_column_count: usize,
    /// The tolerances of each column.
    tolerances: Vec<Vec<&'a Tolerance>>,
    /// For each column, whether it is untyped, so that a tolerance reads its text as a number.
    is_untyped: Vec<bool>,
}

/// The hash table entry of one key.
struct KeyEntry<'r> {
    fingerprint: u64,
    first_row: EncodedRow<'r>,
    /// Whether `first_row` is a left row that no right row has matched yet.
    is_unmatched: bool,
    /// The number of rows with this key on each side, capped at 2.
    row_counts: [u8; 2],
}

/// A side index, and a row of that side.
type SidedRow<'r> = (usize, EncodedRow<'r>);

struct JoinOutput<'r> {
    batch: JoinBatch,
    /// A reusable buffer for the values of each side's row.
    decoded_rows: [Vec<Datum<'r>>; 2],
}

impl JoinOutput<'_> {
    fn new(counts: JoinCounts) -> Self {
        let null_row = vec![Datum::Null; counts.changed_by_column.len()];
        Self {
            batch: JoinBatch { counts, differences: Vec::new() },
            decoded_rows: [null_row.clone(), null_row],
        }
    }
}

impl<'a> HashJoin<'a> {
    pub fn new(options: &'a DiffOptions, columns: &[ColumnPair]) -> Self {
        Self {
            key_column_count: options.key.len(),
            tolerances: columns
                .iter()
                .map(|column| Tolerance::select_for_column(&options.tolerance, &column.name))
                .collect(),
            is_untyped: columns.iter().map(ColumnPair::is_untyped).collect(),
        }
    }

    fn create_counts(&self) -> JoinCounts {
        JoinCounts::new(self.tolerances.len())
    }

    /// Joins the rows of `shard` in memory.
    ///
    /// If either side has more than `max_bytes` of them, they are sorted on disk instead. The batch
    /// then has only counts, and the returned [`MergeJoin`] produces the differences.
    pub fn join_shard(
        &self,
        sides: &[PartitionedRows; 2],
        shard: JoinShard,
        max_bytes: usize,
        resources: &Resources,
    ) -> Result<(JoinBatch, Option<MergeJoin>), Error> {
        if let Some(left) = sides[0].load_shard(shard, max_bytes)?
            && let Some(right) = sides[1].load_shard(shard, max_bytes)?
        {
            return Ok((self.join_in_memory(&[left, right]), None));
        }

        let mut counts = self.create_counts();
        let merge_join = MergeJoin::new(sides, shard, max_bytes, resources, &mut counts)?;
        Ok((JoinBatch { counts, differences: Vec::new() }, Some(merge_join)))
    }

    /// Compares `pairs` of rows that have the same key and are not equal.
    pub fn compare_pairs<'r>(
        &self,
        pairs: impl Iterator<Item = [Option<EncodedRow<'r>>; 2]>,
    ) -> JoinBatch {
        let mut output = JoinOutput::new(self.create_counts());
        for rows in pairs {
            self.compare_pair(rows, &mut output);
        }
        output.batch
    }

    fn join_in_memory(&self, sides: &[Blocks<'_>; 2]) -> JoinBatch {
        let mut counts = self.create_counts();
        let mut unmatched_rows = match_first_rows(sides, &mut counts);
        unmatched_rows.sort_unstable_by_key(|(side_index, row)| {
            (row.key(), row.value_section(), *side_index, row.0)
        });

        let mut output = JoinOutput::new(counts);
        let mut unequal_rows = [Vec::new(), Vec::new()];
        for rows in unmatched_rows.chunk_by(|(_, first), (_, second)| first.key() == second.key()) {
            self.pair_rows_of_key(rows, &mut unequal_rows, &mut output);
        }
        output.batch
    }

    /// Pairs `rows`, which have one key and are sorted by value and then by side. `unequal_rows` is
    /// a reusable buffer.
    fn pair_rows_of_key<'r>(
        &self,
        rows: &[SidedRow<'r>],
        unequal_rows: &mut [Vec<EncodedRow<'r>>; 2],
        output: &mut JoinOutput<'r>,
    ) {
        for side_rows in unequal_rows.iter_mut() {
            side_rows.clear();
        }
        for equal_rows in
            rows.chunk_by(|(_, first), (_, second)| first.value_section() == second.value_section())
        {
            let left_count = equal_rows.partition_point(|(side_index, _)| *side_index == 0);
            let (left, right) = equal_rows.split_at(left_count);
            let matched_count = left.len().min(right.len());
            output.batch.counts.matched += matched_count as u64;
            for (side_index, row) in left[matched_count..].iter().chain(&right[matched_count..]) {
                unequal_rows[*side_index].push(*row);
            }
        }

        for side_rows in unequal_rows.iter_mut() {
            side_rows.sort_by(|first, second| {
                compare_sections(first.value_section(), second.value_section())
            });
        }
        let [left, right] = unequal_rows;
        for index in 0..left.len().max(right.len()) {
            self.compare_pair([left.get(index).copied(), right.get(index).copied()], output);
        }
    }

    /// Counts `rows`, and adds a difference to `output` unless they match within the tolerances.
    fn compare_pair<'r>(&self, rows: [Option<EncodedRow<'r>>; 2], output: &mut JoinOutput<'r>) {
        let JoinBatch { counts, differences } = &mut output.batch;
        let mut columns = Vec::new();
        match rows {
            [Some(left), Some(right)] => {
                let [left_values, right_values] = &mut output.decoded_rows;
                left.decode_compared(self.key_column_count, left_values);
                right.decode_compared(self.key_column_count, right_values);
                for (column_index, (left, right)) in
                    left_values.iter().zip(&*right_values).enumerate()
                {
                    if !self.is_within_tolerance(column_index, *left, *right) {
                        columns.push(column_index);
                        counts.changed_by_column[column_index] += 1;
                    }
                }

                if columns.is_empty() {
                    counts.matched += 1;
                    return;
                }
                counts.changed += 1;
            }
            // The scan has already counted unreadable records.
            [Some(row), None] | [None, Some(row)] if row.is_unreadable() => {}
            [Some(_), None] => counts.unpaired[0] += 1,
            [None, _] => counts.unpaired[1] += 1,
        }

        let rows = rows.map(|row| row.map(|row| row.0.into()));
        differences.push(Difference { rows, columns });
    }

    fn is_within_tolerance<'r>(
        &self,
        column_index: usize,
        left: Datum<'r>,
        right: Datum<'r>,
    ) -> bool {
        let coerce_to_number = |datum| match datum {
            Datum::Text(text)
                if self.is_untyped[column_index] && is_json_number(text.as_bytes()) =>
            {
                Datum::BigDecimal(text)
            }
            _ => datum,
        };
        let tolerances = &self.tolerances[column_index];
        Tolerance::is_within_tolerance(
            tolerances,
            coerce_to_number(left),
            coerce_to_number(right),
            0.0,
        )
    }
}

/// Matches the first left row of each key with an equal right row, and returns all other rows.
///
/// Adds the rows, the matches and the duplicate keys to `counts`.
fn match_first_rows<'r>(sides: &'r [Blocks<'_>; 2], counts: &mut JoinCounts) -> Vec<SidedRow<'r>> {
    let hasher = RandomState::default();
    let rows_per_block = sides[0].first().map_or(0, |block| EncodedRow::iter_block(block).count());
    let mut table = HashTable::<KeyEntry<'_>>::with_capacity(rows_per_block * sides[0].len());
    let mut unmatched_rows = Vec::new();

    for (side_index, blocks) in sides.iter().enumerate() {
        let is_right = side_index == 1;
        for block in blocks {
            for row in EncodedRow::iter_block(block) {
                counts.rows[side_index] += 1;
                let fingerprint = row.key_fingerprint(&hasher);
                let has_same_key = |entry: &KeyEntry<'_>| {
                    entry.fingerprint == fingerprint
                        && (fingerprint < HASHED_KEY_BIT || entry.first_row.key() == row.key())
                };
                let hash_entry = |entry: &KeyEntry<'_>| hasher.hash_one(entry.fingerprint);

                match table.entry(hasher.hash_one(fingerprint), has_same_key, hash_entry) {
                    Entry::Vacant(entry) => {
                        entry.insert(KeyEntry {
                            fingerprint,
                            first_row: row,
                            is_unmatched: !is_right,
                            row_counts: [u8::from(!is_right), u8::from(is_right)],
                        });
                        if is_right {
                            unmatched_rows.push((side_index, row));
                        }
                    }
                    Entry::Occupied(entry) => {
                        let entry = entry.into_mut();
                        let row_count = &mut entry.row_counts[side_index];
                        counts.duplicate_keys[side_index] += u64::from(*row_count == 1);
                        *row_count = (*row_count + 1).min(2);

                        if is_right
                            && entry.is_unmatched
                            && entry.first_row.value_section() == row.value_section()
                        {
                            entry.is_unmatched = false;
                            counts.matched += 1;
                        } else {
                            unmatched_rows.push((side_index, row));
                        }
                    }
                }
            }
        }
    }

    let unmatched_entries = table.iter().filter(|entry| entry.is_unmatched);
    unmatched_rows.extend(unmatched_entries.map(|entry| (0, entry.first_row)));
    unmatched_rows
}
