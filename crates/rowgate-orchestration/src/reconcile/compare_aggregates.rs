//! Compares the aggregates of two sides, group by group.

use indexmap::IndexMap;
use rowgate::{
    Tolerance,
    compare::{Codec, Datum},
    diff::{BOTH_EMPTY_MESSAGE, SIDE_NAMES},
};
use rowgate_core::{
    Contract,
    formatting::format_count,
    types::{self, Tag},
};
use serde_json::Value;

use super::{
    LEFT, RIGHT, Validation, ValidationKind,
    measures::{Group, SideAggregates},
    result::{ComparisonOutcome, Mismatch},
};

/// The maximum number of groups in a result's `left_value` or `right_value`.
const MAX_LISTED_GROUPS: usize = 1_000;

/// The groups of each side that have the same normalized key.
type MatchedGroups<'a> = [Vec<&'a Group>; 2];

/// Converts the values of one column of one side to the form in which both sides are compared.
struct ValueNormalizer {
    codec: Codec,
    /// Whether the values came from text without a declared type.
    is_untyped: bool,
}

impl ValueNormalizer {
    /// Calls `visit` with the normalized form of `value`.
    fn with_normalized<T>(&self, value: &Value, visit: impl FnOnce(Datum<'_>) -> T) -> T {
        let (tag, text) = match value {
            Value::Null => (Tag::Null, String::new()),
            Value::String(text) => (Tag::Text, text.clone()),
            Value::Bool(_) => (Tag::Bool, value.to_string()),
            Value::Number(_) => (Tag::Number, value.to_string()),
            Value::Array(_) => (Tag::List, value.to_string()),
            Value::Object(_) => (Tag::Object, value.to_string()),
        };
        let tag = if self.is_untyped && tag != Tag::Null { Tag::Quoted } else { tag };
        visit(self.codec.decode_value(types::Value::new(tag, &text), &mut Vec::new()))
    }
}

/// Formats `aggregates` for `left_value` or `right_value`: a count, one object, or a list of
/// objects sorted by group key.
pub fn format_aggregates(validation: &Validation, aggregates: &SideAggregates) -> Value {
    let format_group = |group: &Group| -> Value {
        let names = validation.group_by.iter().chain(&validation.measures).cloned();
        names.zip(group.key.iter().chain(&group.values).cloned()).collect()
    };
    if validation.group_by.is_empty()
        && let [group] = &aggregates.groups[..]
    {
        return match validation.kind {
            ValidationKind::RowCount => group.row_count.into(),
            _ => format_group(group),
        };
    }

    let mut groups: Vec<_> = aggregates.groups.iter().collect();
    groups.sort_by_cached_key(|group| Value::from(group.key.clone()).to_string());
    groups.into_iter().take(MAX_LISTED_GROUPS).map(format_group).collect()
}

/// Compares the left and the right of `sides`, within the tolerances of `validation`.
pub fn compare_aggregates(
    validation: &Validation,
    sides: [&SideAggregates; 2],
    contract: &Contract,
) -> ComparisonOutcome {
    let comparison = Comparison {
        validation,
        normalizers: [LEFT, RIGHT]
            .map(|side_index| create_normalizers(validation, sides, side_index, contract)),
    };
    let matched_groups = comparison.match_groups(sides);

    let mut outcome = ComparisonOutcome::default();
    for groups in matched_groups.values() {
        match groups.each_ref().map(Vec::as_slice) {
            [[left], [right]] => {
                outcome.mismatches.extend(comparison.compare_measures(left, right))
            }
            _ => outcome.mismatches.extend(comparison.describe_unpaired_groups(groups)),
        }
    }
    outcome.mismatches.sort_by_cached_key(|mismatch| serde_json::json!(mismatch.group).to_string());

    let row_counts = sides.map(|side| sum_row_counts(&side.groups));
    if row_counts == [0, 0] && !validation.options.allow_empty && !contract.allow_empty {
        outcome.failures.push(BOTH_EMPTY_MESSAGE.to_owned());
    }
    outcome.success_message = format_success_message(validation, row_counts, matched_groups.len());
    outcome
}

/// Creates a normalizer for each column of the side at `side_index`.
fn create_normalizers(
    validation: &Validation,
    sides: [&SideAggregates; 2],
    side_index: usize,
    contract: &Contract,
) -> Vec<ValueNormalizer> {
    let zone = validation.zones[side_index].as_ref().unwrap_or(&contract.zone);
    let settings = Contract { zone: zone.clone(), ..Contract::default() };
    let profile_pairs = sides[side_index].profiles.iter().zip(&sides[1 - side_index].profiles);
    profile_pairs
        .map(|(profile, other_profile)| ValueNormalizer {
            codec: Codec::new(*profile, *other_profile, &settings, None),
            is_untyped: profile.is_untyped,
        })
        .collect()
}

struct Comparison<'a> {
    validation: &'a Validation,
    /// For each side, one for each `group_by` expression and then one for each measure.
    normalizers: [Vec<ValueNormalizer>; 2],
}

impl Comparison<'_> {
    /// Indexes the groups of both `sides` by their normalized keys.
    fn match_groups<'g>(
        &self,
        sides: [&'g SideAggregates; 2],
    ) -> IndexMap<String, MatchedGroups<'g>> {
        let mut matched_groups = IndexMap::<String, MatchedGroups<'g>>::new();
        for (side_index, side) in sides.into_iter().enumerate() {
            for group in &side.groups {
                let key_parts = self.normalizers[side_index].iter().zip(&group.key).map(
                    |(normalizer, value)| {
                        normalizer.with_normalized(value, |datum| format!("{datum:?}"))
                    },
                );
                matched_groups.entry(key_parts.collect()).or_default()[side_index].push(group);
            }
        }
        matched_groups
    }

    /// Returns a mismatch for each measure that differs between the groups `left` and `right`.
    fn compare_measures(&self, left: &Group, right: &Group) -> Vec<Mismatch> {
        let Validation { measures, group_by, options, .. } = self.validation;
        let mut mismatches = Vec::new();
        for (index, measure) in measures.iter().enumerate() {
            let tolerances = Tolerance::select_for_column(&options.tolerance, measure);
            let error_bound = left.error_bounds[index] + right.error_bounds[index];
            let [left_normalizer, right_normalizer] =
                self.normalizers.each_ref().map(|normalizers| &normalizers[group_by.len() + index]);

            let is_equal = left_normalizer.with_normalized(&left.values[index], |left_datum| {
                right_normalizer.with_normalized(&right.values[index], |right_datum| {
                    Tolerance::is_within_tolerance(
                        &tolerances,
                        left_datum,
                        right_datum,
                        error_bound,
                    )
                })
            });
            if !is_equal {
                mismatches.push(Mismatch {
                    group: self.label_group(left),
                    what: measure.clone(),
                    left: left.values[index].clone(),
                    right: right.values[index].clone(),
                });
            }
        }
        mismatches
    }

    /// Describes a key that one side lacks, or has in several representations.
    fn describe_unpaired_groups(&self, groups: &MatchedGroups<'_>) -> Option<Mismatch> {
        let first_group = groups.iter().flatten().next()?;
        let what = match groups.iter().position(|side_groups| side_groups.len() > 1) {
            Some(side_index) => {
                format!("rows, under several spellings on the {}", SIDE_NAMES[side_index])
            }
            None => "rows".to_owned(),
        };
        Some(Mismatch {
            group: self.label_group(first_group),
            what,
            left: sum_row_counts(groups[LEFT].iter().copied()).into(),
            right: sum_row_counts(groups[RIGHT].iter().copied()).into(),
        })
    }

    /// Pairs each `group_by` expression with its value in `group`.
    fn label_group(&self, group: &Group) -> IndexMap<String, Value> {
        self.validation.group_by.iter().cloned().zip(group.key.iter().cloned()).collect()
    }
}

fn sum_row_counts<'a>(groups: impl IntoIterator<Item = &'a Group>) -> u64 {
    groups.into_iter().map(|group| group.row_count).sum()
}

fn format_success_message(
    validation: &Validation,
    row_counts: [u64; 2],
    group_count: usize,
) -> String {
    let groups = if validation.group_by.is_empty() {
        String::new()
    } else {
        format!(" in {}", format_count(group_count as u64, "group"))
    };
    if validation.kind != ValidationKind::RowCount {
        let measures = format_count(validation.measures.len() as u64, "measure");
        return format!("{measures} agreed{groups}");
    }

    let [left_count, right_count] = row_counts;
    let left_rows = format_count(left_count, "row");
    if left_count == right_count {
        format!("{left_rows} on each side{groups}")
    } else {
        format!("{left_rows} against {right_count}{groups}, within the tolerance")
    }
}
