//! Compares a run with earlier runs of its contract, for `anomaly` rules and schema drift.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::ResultAccumulator;
use crate::{
    expression::AggregateAccumulator,
    formatting::{format_count, format_list, format_significant},
    result::{DatasetViolation, Drift, OTHER_FIELDS_KEY, Sample},
    rules::AnomalyBounds,
};

/// The history of a contract.
#[derive(Debug, Clone, Default)]
pub struct Baseline {
    /// The fields in the input of the last run that had valid records.
    pub fields: Option<Vec<String>>,
    /// For each measure, its values in the runs that passed, newest first.
    pub values: HashMap<String, Vec<f64>>,
}

impl ResultAccumulator<'_> {
    /// Sets the history that `anomaly` rules and drift detection compare with.
    pub fn set_baseline(&mut self, baseline: Baseline) {
        self.baseline = baseline;
    }

    /// Sets the result of the `anomaly` rule at `rule_index`, and returns its violation if it failed.
    pub(super) fn evaluate_anomaly(
        &mut self,
        rule_index: usize,
        bounds: AnomalyBounds,
        aggregates: AggregateAccumulator<'_>,
    ) -> Option<DatasetViolation> {
        let measure = &self.plan.rules[rule_index].checks[0].reason;
        self.rules[rule_index].unit = "group";
        self.rules[rule_index].skipped = 0;
        let sample = match aggregates.into_number() {
            Ok(Some(value)) => self.compare_with_history(rule_index, bounds, value)?,
            Ok(None) => Sample { message: format!("{measure} has no value"), ..Sample::default() },
            Err(error) => Sample {
                message: format!("{measure} could not be computed"),
                value: self.redact_detail(Some(error)),
                ..Sample::default()
            },
        };

        self.rules[rule_index].failed = 1;
        Some(self.record_dataset_violation(rule_index, "anomaly".to_owned(), sample))
    }

    /// Records the measured `value` of an `anomaly` rule, and returns a sample if it is outside `bounds`.
    fn compare_with_history(
        &mut self,
        rule_index: usize,
        bounds: AnomalyBounds,
        value: f64,
    ) -> Option<Sample> {
        let measure = &self.plan.rules[rule_index].checks[0].reason;
        let result = &mut self.rules[rule_index];
        result.measured = Some(format!("{measure} = {}", format_significant(value)));
        result.measure = Some((measure.clone(), value));

        let history = self.baseline.values.get(measure).map_or(&[][..], Vec::as_slice);
        let Some((min, max, range_description)) = bounds.compute_range(history) else {
            result.skipped = 1;
            self.notes.push(format!(
                "{} was skipped: `min_runs` requires {}, but the history has {}",
                result.name,
                format_count(bounds.min_runs as u64, "passing run"),
                history.len()
            ));
            return None;
        };
        if (min..=max).contains(&value) {
            result.passed = 1;
            return None;
        }
        Some(Sample {
            message: format!("{measure} is not within {range_description}"),
            value: Some(format_significant(value)),
            ..Sample::default()
        })
    }

    /// Returns the paths of the fields in the input.
    ///
    /// Returns `None` if the list is truncated, or if no record is valid, since the header may then be data.
    pub(super) fn list_seen_fields(&self) -> Option<Vec<String>> {
        if self.records.valid == 0 || self.unknown_field_counts.contains_key(OTHER_FIELDS_KEY) {
            return None;
        }
        let declared_paths = self
            .plan
            .fields
            .all()
            .iter()
            .zip(&self.seen_fields)
            .filter(|(field, is_seen)| {
                **is_seen && field.compute.is_none() && !field.path.ends_with("[]")
            })
            .map(|(field, _)| &field.path);
        Some(declared_paths.chain(self.unknown_field_counts.keys()).cloned().collect())
    }

    /// Compares `current_fields` with the baseline, and adds a note for each direction of change.
    pub(super) fn detect_drift(&mut self, current_fields: &[String]) -> Option<Drift> {
        let previous: IndexSet<&String> = self.baseline.fields.as_ref()?.iter().collect();
        let current: IndexSet<&String> = current_fields.iter().collect();
        let drift = Drift {
            appeared: current.difference(&previous).copied().cloned().collect(),
            vanished: previous.difference(&current).copied().cloned().collect(),
        };

        for (names, change) in [(&drift.appeared, "appeared"), (&drift.vanished, "vanished")] {
            if !names.is_empty() {
                let names = format_list(names.iter().map(String::as_str));
                self.notes.push(format!("{change} since the last run: {names}"));
            }
        }
        Some(drift)
    }
}
