//! The result of a comparison.

use indexmap::{IndexMap, IndexSet};
use rowgate_core::{formatting::truncate_text, result::Status};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{BOTH_EMPTY_MESSAGE, DiffOptions};

/// The maximum length of one side's values in [`DiffResult::format_lines`].
const MAX_SAMPLE_CHARS: usize = 200;

/// The result of a [`Diff`](super::Diff). It serializes to the object that `--json` prints.
#[derive(Debug, Clone, Serialize)]
pub struct DiffResult {
    /// Passed if no rows differ and there are no `problems`.
    pub status: Status,
    /// The number of rows with each outcome.
    pub rows: RowCounts,
    /// For each side, the number of keys that have more than one row.
    pub duplicate_keys: PerSide<u64>,
    /// For each column in which rows differ, the number of such rows.
    pub columns: IndexMap<String, u64>,
    /// The options of the run.
    pub options: DiffOptions,
    /// The SQL filter of each side.
    #[serde(skip_serializing_if = "PerSide::is_empty")]
    pub filters: PerSide<Option<String>>,
    /// The failures other than differing rows, such as a column that only one side has.
    pub problems: Vec<String>,
    /// Hints and information that do not fail the run.
    pub notes: Vec<String>,
    /// Up to five differences, with the lowest keys.
    pub samples: Vec<DifferenceSample>,
}

/// The counts for a subset of the keys in a distributed comparison. It deserializes from the JSON
/// of a [`DiffResult`].
#[derive(Debug, Default, Deserialize)]
pub struct PartialDiffResult {
    rows: RowCounts,
    duplicate_keys: PerSide<u64>,
    columns: IndexMap<String, u64>,
    problems: IndexSet<String>,
}

impl DiffResult {
    /// Merges the `partials` of disjoint key subsets. The result has no notes and no samples.
    pub fn from_partials(partials: Vec<PartialDiffResult>, options: DiffOptions) -> Self {
        let mut total = PartialDiffResult::default();
        for partial in partials {
            total.rows.merge(partial.rows);
            total.duplicate_keys.left += partial.duplicate_keys.left;
            total.duplicate_keys.right += partial.duplicate_keys.right;
            for (name, changed_count) in partial.columns {
                *total.columns.entry(name).or_default() += changed_count;
            }
            total.problems.extend(partial.problems);
        }

        let PartialDiffResult { rows, duplicate_keys, columns, mut problems } = total;
        if rows.left + rows.right == 0 && !options.allow_empty {
            problems.insert(BOTH_EMPTY_MESSAGE.to_owned());
        }
        Self {
            status: Status::from_passed(problems.is_empty() && rows.difference_count() == 0),
            rows,
            duplicate_keys,
            columns,
            options,
            filters: PerSide::default(),
            problems: problems.into_iter().collect(),
            notes: Vec::new(),
            samples: Vec::new(),
        }
    }

    /// Returns one line of text for each problem and each sample.
    pub fn format_lines(&self) -> Vec<String> {
        let mut lines = self.problems.clone();
        for DifferenceSample { difference, key, left, right } in &self.samples {
            let sides: Vec<String> = [left, right]
                .into_iter()
                .flatten()
                .map(|values| truncate_text(&json!(values).to_string(), MAX_SAMPLE_CHARS))
                .collect();
            lines.push(format!("{difference} {}: {}", json!(key), sides.join(" → ")));
        }
        lines
    }
}

/// The number of rows with each outcome of a comparison.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    /// The rows of the left side, after its filter.
    pub left: u64,
    /// The rows of the right side, after its filter.
    pub right: u64,
    /// The pairs that are equal, or within the tolerance.
    pub matched: u64,
    /// The pairs that have the same key and different values.
    pub changed: u64,
    /// The rows that are only on the left.
    pub missing: u64,
    /// The rows that are only on the right.
    pub extra: u64,
    /// The records of either side that could not be parsed.
    pub unreadable: u64,
}

impl RowCounts {
    /// Returns the sum of `changed`, `missing` and `extra`.
    pub fn difference_count(&self) -> u64 {
        self.changed + self.missing + self.extra
    }

    fn merge(&mut self, other: Self) {
        self.left += other.left;
        self.right += other.right;
        self.matched += other.matched;
        self.changed += other.changed;
        self.missing += other.missing;
        self.extra += other.extra;
        self.unreadable += other.unreadable;
    }
}

/// One value for each side of a comparison.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerSide<T> {
    /// The value for the source.
    pub left: T,
    /// The value for the target.
    pub right: T,
}

impl<T> From<[T; 2]> for PerSide<T> {
    fn from([left, right]: [T; 2]) -> Self {
        Self { left, right }
    }
}

impl PerSide<Option<String>> {
    fn is_empty(&self) -> bool {
        self.left.is_none() && self.right.is_none()
    }
}

/// Values by column name, in column order.
pub type NamedValues = IndexMap<String, serde_json::Value>;

/// One difference. Sensitive values are masked.
#[derive(Debug, Clone, Serialize)]
pub struct DifferenceSample {
    /// `changed`, `missing` or `extra`.
    pub difference: &'static str,
    /// The values of the key columns.
    pub key: NamedValues,
    /// The left values: those that differ in a pair, or all non-key values of an unpaired row.
    pub left: Option<NamedValues>,
    /// The right values, for the same columns as `left`.
    pub right: Option<NamedValues>,
}

/// The counts from joining some shards. Arrays are indexed by side.
#[derive(Default)]
pub struct JoinCounts {
    pub rows: [u64; 2],
    pub unpaired: [u64; 2],
    pub duplicate_keys: [u64; 2],
    pub matched: u64,
    pub changed: u64,
    pub changed_by_column: Vec<u64>,
}

impl JoinCounts {
    pub fn new(column_count: usize) -> Self {
        Self { changed_by_column: vec![0; column_count], ..Self::default() }
    }

    pub fn merge(&mut self, other: &Self) {
        for side_index in 0..2 {
            self.rows[side_index] += other.rows[side_index];
            self.unpaired[side_index] += other.unpaired[side_index];
            self.duplicate_keys[side_index] += other.duplicate_keys[side_index];
        }
        self.matched += other.matched;
        self.changed += other.changed;
        for (total, count) in self.changed_by_column.iter_mut().zip(&other.changed_by_column) {
            *total += count;
        }
    }
}
