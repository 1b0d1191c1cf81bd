//! Merges the statistics of one batch into those of the earlier batches.

use std::sync::atomic::{AtomicUsize, Ordering};

use rowgate_core::{
    keys::{KeySet, Keys},
    limits,
};

use super::{FieldStats, MAX_MEMBERS, ProfilingContext, SourceType, Uniqueness};

impl FieldStats {
    /// Merges `batch_stats`, which [`Self::from_batch`] returned. Batches must come in input order.
    pub fn merge_records(&mut self, batch_stats: Self, context: &ProfilingContext) {
        self.merge(batch_stats, limits::MAX_COLUMNS, context);
    }

    /// With more than `max_members` members, the field becomes a map.
    fn merge(&mut self, mut other: Self, max_members: usize, context: &ProfilingContext) {
        self.merge_uniqueness(std::mem::take(&mut other.uniqueness), other.count, context);
        self.merge_counts(&other);
        self.merge_flags(&other);
        self.merge_ranges(&other);

        if other.count > other.null_count {
            self.source_type = std::mem::take(&mut self.source_type).merge(other.source_type);
        }
        self.add_error_values(other.error_values);
        for (example, other_example) in self.examples.iter_mut().zip(other.examples) {
            if example.is_none() {
                *example = other_example;
            }
        }
        if let Some(sketches) = other.sketches {
            self.sketches.get_or_insert_default().merge(*sketches);
        }

        self.merge_members(other.members, max_members, context);
        if let Some(items) = other.items {
            self.items.get_or_insert_default().merge(*items, MAX_MEMBERS, context);
        }
    }

    fn merge_counts(&mut self, other: &Self) {
        self.count += other.count;
        self.null_count += other.null_count;
        self.empty_count += other.empty_count;
        self.empty_string_count += other.empty_string_count;
        self.string_count += other.string_count;
        self.boolean_count += other.boolean_count;
        self.leading_zero_count += other.leading_zero_count;
        self.ambiguous_count += other.ambiguous_count;

        add_counts(&mut self.class_counts, &other.class_counts);
        add_counts(&mut self.null_marker_counts, &other.null_marker_counts);
        add_counts(&mut self.date_format_counts, &other.date_format_counts);
        add_counts(&mut self.format_counts, &other.format_counts);
        for (localized, other_localized) in self.localized.iter_mut().zip(&other.localized) {
            localized.count += other_localized.count;
            localized.fraction_count += other_localized.fraction_count;
        }
        for (text, count) in &other.value_counts {
            self.count_value(text, *count);
        }
    }

    fn merge_flags(&mut self, other: &Self) {
        self.has_padding |= other.has_padding;
        self.is_code |= other.is_code;
        self.is_personal |= other.is_personal;
        self.is_unnamed |= other.is_unnamed;
        self.is_map |= other.is_map;
        for (flag, other_flag) in self.has_time_format.iter_mut().zip(other.has_time_format) {
            *flag |= other_flag;
        }
    }

    fn merge_ranges(&mut self, other: &Self) {
        self.digits.join(other.digits);
        if let Some(scale) = other.min_scale {
            self.add_scale(scale);
        }

        self.number_range.merge(&other.number_range);
        self.ambiguous_range.merge(&other.ambiguous_range);
        self.temporal_range.merge(&other.temporal_range);
        for (localized, other_localized) in self.localized.iter_mut().zip(&other.localized) {
            localized.range.merge(&other_localized.range);
        }

        if let Some([other_min, other_max]) = other.length_range {
            let [min, max] = self.length_range.get_or_insert([other_min, other_max]);
            *min = other_min.min(*min);
            *max = other_max.max(*max);
        }
    }

    fn merge_members(
        &mut self,
        members: impl IntoIterator<Item = (String, Self)>,
        max_members: usize,
        context: &ProfilingContext,
    ) {
        for (name, member) in members {
            if !self.members.contains_key(&name) {
                self.is_map |=
                    self.members.len() >= max_members || !try_reserve(&context.remaining_fields, 1);
            }
            if self.is_map {
                break;
            }
            self.members.entry(name).or_default().merge(member, MAX_MEMBERS, context);
        }

        if self.is_map {
            let released_count = std::mem::take(&mut self.members).len();
            context.remaining_fields.fetch_add(released_count, Ordering::Relaxed);
        }
    }

    /// Merges the uniqueness of a batch that has `batch_count` values. It must be called before the
    /// counts are merged.
    fn merge_uniqueness(
        &mut self,
        other: Uniqueness,
        batch_count: u64,
        context: &ProfilingContext,
    ) {
        if self.count == 0 && matches!(other, Uniqueness::Fingerprints(_)) {
            self.uniqueness = Uniqueness::Distinct(KeySet::default());
        }
        let Uniqueness::Distinct(key_set) = &mut self.uniqueness else { return };
        let Uniqueness::Fingerprints(fingerprints) = other else {
            if batch_count > 0 {
                self.uniqueness = Uniqueness::NotTracked;
            }
            return;
        };

        let reserved_bytes = key_set.memory_bytes();
        let duplicates = key_set.insert_keys(&Keys::Ints(fingerprints));
        let added_bytes = key_set.memory_bytes().saturating_sub(reserved_bytes);
        if !duplicates.is_empty() {
            self.uniqueness = Uniqueness::HasDuplicates;
        } else if try_reserve(&context.remaining_key_bytes, added_bytes) {
            return;
        } else {
            tracing::debug!(
                reserved_bytes,
                "a field's keys exceed their budget; uniqueness is unknown"
            );
            self.uniqueness = Uniqueness::BudgetExceeded;
        }
        context.remaining_key_bytes.fetch_add(reserved_bytes, Ordering::Relaxed);
    }
}

impl SourceType {
    /// `other` is the type of a batch that has a non-null value.
    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, Self::Uniform(data_type)) => Self::Uniform(data_type),
            (Self::Uniform(first), Self::Uniform(second)) if first == second => {
                Self::Uniform(first)
            }
            _ => Self::Mixed,
        }
    }
}

fn add_counts<const N: usize>(totals: &mut [u64; N], counts: &[u64; N]) {
    for (total, count) in totals.iter_mut().zip(counts) {
        *total += count;
    }
}

/// Subtracts `amount` from `budget`, or returns `false` if too little remains.
fn try_reserve(budget: &AtomicUsize, amount: usize) -> bool {
    budget
        .try_update(Ordering::Relaxed, Ordering::Relaxed, |remaining| remaining.checked_sub(amount))
        .is_ok()
}
