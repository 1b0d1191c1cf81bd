//! The statistics of a field's values. They are collected for each batch in parallel, and merged in
//! input order.

mod collect;
mod merge;
mod min_max;

use std::{collections::BTreeSet, sync::atomic::AtomicUsize};

use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rowgate_core::{contract::ReadOptions, keys::KeySet, limits};

pub use self::min_max::{Bound, MinMax};
use super::{
    profile::Sketches,
    text_formats::{DATE_FORMATS, NULL_MARKERS, NumberLocale, STRING_FORMATS, TIME_FORMATS},
};
use crate::scan::lattice::{DigitCounts, TypeClass};

/// The maximum number of distinct values for which `one_of` is inferred.
pub const MAX_ENUM_VALUES: usize = 12;

/// The maximum number of distinct member names. An object with more is treated as a map, whose keys
/// are data.
const MAX_MEMBERS: usize = 200;

/// The maximum number of fields at all nesting levels together.
const MAX_FIELDS: usize = 2 * limits::MAX_COLUMNS;

/// The maximum number of distinct error values. Excel has fewer kinds of error than this.
const MAX_ERROR_VALUES: usize = 32;

/// The options and budgets that all fields share.
pub struct ProfilingContext {
    read_options: ReadOptions,
    needs_sketches: bool,
    remaining_fields: AtomicUsize,
    /// The remaining memory budget for detecting duplicates.
    remaining_key_bytes: AtomicUsize,
}

impl ProfilingContext {
    pub fn new(read_options: ReadOptions, needs_sketches: bool, key_budget_bytes: usize) -> Self {
        Self {
            read_options,
            needs_sketches,
            remaining_fields: MAX_FIELDS.into(),
            remaining_key_bytes: key_budget_bytes.into(),
        }
    }
}

/// Whether a field's values are distinct.
#[derive(Default)]
pub enum Uniqueness {
    #[default]
    NotTracked,
    /// The fingerprints of one batch's values, which have not been compared yet.
    Fingerprints(Vec<i64>),
    Distinct(KeySet),
    HasDuplicates,
    /// There was no duplicate before the keys exceeded their memory budget.
    BudgetExceeded,
}

/// The Arrow type in which a field's values arrive.
#[derive(Default)]
pub enum SourceType {
    #[default]
    Unknown,
    Uniform(DataType),
    /// Batches had different types, or no Arrow type.
    Mixed,
}

/// The values that are numbers only in one [`NumberLocale`].
#[derive(Default)]
pub struct LocalizedNumbers {
    pub count: u64,
    /// The number of them that have a fractional part.
    pub fraction_count: u64,
    pub range: MinMax<f64>,
}

/// The first 20 bytes of an ISO 8601 text, which order values of one UTC offset chronologically.
type TemporalKey = (u128, u32);

#[derive(Default)]
pub struct FieldStats {
    /// The number of times that the field was present, including as null.
    pub count: u64,
    null_count: u64,
    /// The number of empty texts, lists and objects.
    pub empty_count: u64,
    /// The number of empty typed strings. Unlike empty cells, they do not convert to null.
    pub empty_string_count: u64,
    /// The number of values that the source types as strings.
    pub string_count: u64,
    /// The number of values that the source types as booleans.
    pub boolean_count: u64,
    /// The number of values of each [`TypeClass`], excluding null markers.
    class_counts: [u64; TypeClass::ALL.len()],
    /// The first value of each [`TypeClass`], truncated.
    examples: [Option<String>; TypeClass::ALL.len()],

    /// The number of occurrences of each of [`NULL_MARKERS`].
    pub null_marker_counts: [u64; NULL_MARKERS.len()],
    /// A spreadsheet's error values, such as `#N/A`. They count as nulls.
    pub error_values: BTreeSet<String>,
    /// Whether a quoted cell had surrounding whitespace, which only a string field preserves.
    pub has_padding: bool,
    /// The number of values that are digits with a leading zero.
    pub leading_zero_count: u64,

    /// The number of texts that match each of [`DATE_FORMATS`].
    pub date_format_counts: [u64; DATE_FORMATS.len()],
    /// Whether each of [`TIME_FORMATS`] has followed a date.
    pub has_time_format: [bool; TIME_FORMATS.len()],
    /// The number of texts that match each of [`STRING_FORMATS`].
    pub format_counts: [u64; STRING_FORMATS.len()],
    /// The number of texts in the current batch on which formats have been tried.
    format_attempts: u64,

    pub digits: DigitCounts,
    /// The smallest scale of the numbers that have a fractional part.
    pub min_scale: Option<i64>,
    /// The range of the numbers in standard notation, excluding the ambiguous ones.
    pub number_range: MinMax<f64>,
    /// Indexed by [`NumberLocale`].
    localized: [LocalizedNumbers; NumberLocale::ALL.len()],
    /// The number of values such as `1.200`, which count both as a decimal and as an integer with a
    /// thousands separator.
    pub ambiguous_count: u64,
    /// The range of the ambiguous values, read as decimals.
    pub ambiguous_range: MinMax<f64>,
    pub temporal_range: MinMax<TemporalKey>,
    /// The minimum and the maximum length in characters.
    pub length_range: Option<[usize; 2]>,

    /// Each distinct value and its count, until there are more than [`MAX_ENUM_VALUES`].
    pub value_counts: Vec<(String, u64)>,
    pub uniqueness: Uniqueness,
    pub sketches: Option<Box<Sketches>>,

    source_type: SourceType,
    /// Whether the database column holds exact numbers, regardless of their Arrow type.
    pub is_declared_exact: bool,
    /// Whether the name or any value looks like personal data, so that no value may be printed.
    pub is_personal: bool,
    /// Whether the column has no name in the header.
    pub is_unnamed: bool,
    /// Whether the name suggests that digits are a code rather than a number.
    pub is_code: bool,

    /// The members of the objects.
    pub members: IndexMap<String, FieldStats, RandomState>,
    /// The number of members that were removed because their names look like personal data.
    pub hidden_member_count: usize,
    /// Whether `members` is not tracked, because there are too many or they are nested too deeply.
    is_map: bool,
    /// The items of the lists.
    pub items: Option<Box<FieldStats>>,
}

impl FieldStats {
    pub fn class_count(&self, class: TypeClass) -> u64 {
        self.class_counts[class as usize]
    }

    /// Returns the number of values that have a class, which excludes null markers.
    pub fn classified_count(&self) -> u64 {
        self.class_counts.iter().sum()
    }

    pub fn null_marker_count(&self) -> u64 {
        self.null_marker_counts.iter().sum()
    }

    /// Returns the number of values that are neither null nor empty.
    pub fn non_empty_count(&self) -> u64 {
        self.count - self.null_count - self.empty_count
    }

    pub fn get_example(&self, class: TypeClass) -> Option<&str> {
        self.examples[class as usize].as_deref()
    }

    pub fn get_localized(&self, locale: NumberLocale) -> &LocalizedNumbers {
        &self.localized[locale as usize]
    }

    /// Returns the Arrow type of the values, if every batch had the same one.
    pub fn data_type(&self) -> Option<&DataType> {
        match &self.source_type {
            SourceType::Uniform(data_type) => Some(data_type),
            SourceType::Unknown | SourceType::Mixed => None,
        }
    }

    fn add_error_values(&mut self, values: impl IntoIterator<Item = String>) {
        self.error_values.extend(values);
        while self.error_values.len() > MAX_ERROR_VALUES {
            self.error_values.pop_last();
        }
    }

    #[inline]
    fn count_value(&mut self, text: &str, count: u64) {
        if self.value_counts.len() > MAX_ENUM_VALUES {
            return;
        }
        match self.value_counts.iter_mut().find(|(value, _)| value == text) {
            Some((_, total)) => *total += count,
            None => self.value_counts.push((text.to_owned(), count)),
        }
    }

    #[inline]
    fn add_scale(&mut self, scale: i64) {
        self.min_scale = Some(self.min_scale.map_or(scale, |min_scale| min_scale.min(scale)));
    }
}
