//! `--profile`: each field's null count, distinct count, range and most frequent values.

use datasketches::{
    frequencies::{ErrorType, FrequentItemsSketch},
    hll::{HllSketch, HllType, HllUnion},
};
use rowgate_core::{formatting::truncate_text, types::LogicalType};
use serde::Serialize;

use super::{
    choice::TypeChoice,
    stats::{Bound, FieldStats},
    text_formats::NumberLocale,
};
use crate::scan::lattice::TypeClass;

const TOP_VALUE_COUNT: usize = 5;

/// The base-2 logarithm of the HyperLogLog register count, for a standard error of about 1%.
const HLL_BITS: u8 = 13;

/// The number of frequency counters. Counts are exact while distinct values use at most three
/// quarters of them.
const FREQUENCY_COUNTERS: usize = 1_024;

/// The length to which values are truncated before their frequency is counted.
const MAX_VALUE_LENGTH: usize = 200;

/// The statistics of one field.
#[derive(Debug, Serialize)]
pub struct FieldProfile {
    /// The path of the field, such as `lines[].sku`.
    pub field: String,
    /// The inferred type, as a contract writes it.
    #[serde(rename = "type")]
    pub kind: String,
    /// The number of records, objects or list items in which the field could occur.
    pub slots: u64,
    /// The number of `slots` in which it is missing, null or empty.
    pub nulls: u64,
    /// The number of distinct scalar values, if it has any.
    pub distinct: Option<u64>,
    /// Whether `distinct` is an estimate, and the counts in `commonest` are lower bounds.
    pub is_estimate: bool,
    /// Whether it looks like personal data. If so, `commonest` is empty and `range` has no values.
    pub is_personal: bool,
    /// The range of its numbers or times, or of the lengths of its strings.
    pub range: Option<String>,
    /// Up to five of the most frequent values that occur more than once, with their counts.
    pub commonest: Vec<(String, u64)>,
}

/// Bounded-memory estimators for the distinct count and the most frequent values.
pub struct Sketches {
    batch_distinct: HllSketch,
    merged_distinct: HllUnion,
    frequent: FrequentItemsSketch<String>,
}

impl Default for Sketches {
    fn default() -> Self {
        Self {
            batch_distinct: HllSketch::new(HLL_BITS, HllType::Hll8).expect("HLL_BITS is in range"),
            merged_distinct: HllUnion::new(HLL_BITS).expect("HLL_BITS is in range"),
            frequent: FrequentItemsSketch::new(FREQUENCY_COUNTERS)
                .expect("FREQUENCY_COUNTERS is a power of two"),
        }
    }
}

impl Sketches {
    pub fn add_value(&mut self, text: &str, count: u64) {
        self.batch_distinct.update(text);
        if text.len() > MAX_VALUE_LENGTH {
            self.frequent.update_with_weight(truncate_text(text, MAX_VALUE_LENGTH), count);
        } else {
            self.frequent.update_with_weight_ref(text, count);
        }
    }

    /// Merges the sketches of one batch.
    pub fn merge(&mut self, batch_sketches: Self) {
        self.merged_distinct.update(&batch_sketches.batch_distinct);
        self.frequent.merge(&batch_sketches.frequent);
    }

    fn is_estimate(&self) -> bool {
        self.frequent.maximum_error() > 0
    }

    /// An estimate is capped at `value_count`.
    fn count_distinct(&self, value_count: u64) -> u64 {
        if self.is_estimate() {
            (self.merged_distinct.estimate() as u64).min(value_count)
        } else {
            self.frequent.num_retained() as u64
        }
    }

    /// Returns the most frequent values in descending order of count, and then by text.
    fn list_top_values(&self) -> Vec<(String, u64)> {
        let mut top_values: Vec<(String, u64)> = self
            .frequent
            .frequent_items(ErrorType::NoFalsePositives)
            .into_iter()
            .filter(|row| row.lower_bound() > 1)
            .map(|row| (row.item().clone(), row.lower_bound()))
            .collect();
        top_values.sort_by(|(first_text, first_count), (second_text, second_count)| {
            second_count.cmp(first_count).then_with(|| first_text.cmp(second_text))
        });
        top_values.truncate(TOP_VALUE_COUNT);
        top_values
    }
}

/// Returns the range of a field's numbers, times or string lengths. For personal data, only a range
/// of lengths is returned.
pub fn format_range(
    stats: &FieldStats,
    logical_type: LogicalType,
    locale: Option<NumberLocale>,
) -> Option<String> {
    if logical_type == LogicalType::String {
        let [min, max] = stats.length_range?;
        let unit = if max == 1 { "character" } else { "characters" };
        return Some(format!("{} {unit}", format_interval(&min.to_string(), &max.to_string())));
    }
    if stats.is_personal {
        return None;
    }
    if logical_type.is_temporal() {
        let [min, max] = stats.temporal_range.bounds() else { return None };
        return Some(format_interval(&min.text, &max.text));
    }
    if !logical_type.is_number() {
        return None;
    }

    let mut bounds: Vec<&Bound<f64>> = stats.number_range.bounds().iter().collect();
    if locale != Some(NumberLocale::DecimalComma) {
        bounds.extend(stats.ambiguous_range.bounds());
    }
    if let Some(locale) = locale {
        bounds.extend(stats.get_localized(locale).range.bounds());
    }
    bounds.sort_by(|first, second| first.value.total_cmp(&second.value));
    Some(format_interval(&bounds.first()?.text, &bounds.last()?.text))
}

fn format_interval(min: &str, max: &str) -> String {
    if min == max { min.to_owned() } else { format!("{min} to {max}") }
}

/// Returns the profile of each field below `root`, in depth-first order.
pub fn build_profiles(root: &FieldStats, locale: Option<NumberLocale>) -> Vec<FieldProfile> {
    let mut profiles = Vec::new();
    for (name, stats) in &root.members {
        append_profiles(name, stats, root.count, locale, &mut profiles);
    }
    profiles
}

/// Appends the profiles of the field at `path` and of its descendants.
fn append_profiles(
    path: &str,
    stats: &FieldStats,
    slot_count: u64,
    locale: Option<NumberLocale>,
    profiles: &mut Vec<FieldProfile>,
) {
    let choice = TypeChoice::from_stats(stats, locale);
    let mut null_count = slot_count - stats.non_empty_count();
    if !choice.null_markers.is_empty() {
        null_count += stats.null_marker_count();
    }

    let sketches = stats.sketches.as_deref();
    profiles.push(FieldProfile {
        field: path.to_owned(),
        kind: choice.logical_type.to_string(),
        slots: slot_count,
        nulls: null_count,
        distinct: sketches.map(|sketches| sketches.count_distinct(stats.non_empty_count())),
        is_estimate: sketches.is_some_and(Sketches::is_estimate),
        is_personal: stats.is_personal,
        range: format_range(stats, choice.logical_type, locale),
        commonest: match sketches {
            Some(sketches) if !stats.is_personal => sketches.list_top_values(),
            _ => Vec::new(),
        },
    });

    let object_count = stats.class_count(TypeClass::Object);
    for (name, member) in &stats.members {
        append_profiles(&format!("{path}.{name}"), member, object_count, locale, profiles);
    }
    if let Some(items) = &stats.items {
        append_profiles(&format!("{path}[]"), items, items.count, locale, profiles);
    }
}
