//! Evaluates the `dataset` rules after the last batch.

use serde::{Deserialize, Serialize};

use super::ResultAccumulator;
use crate::{
    expression::{
        AggregateAccumulator, GroupDescription, PartialAggregate, check_aggregate_memory,
    },
    result::{DatasetViolation, MAX_SAMPLES, Sample},
};

/// The result of one `dataset` rule on all of its groups, or on a subset.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    rule_index: usize,
    passed: u64,
    failed: u64,
    /// The groups that failed. The list may be truncated.
    failed_groups: Vec<FailedGroup>,
    /// The aggregate values of a rule with no groups.
    measured: Option<String>,
    error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct FailedGroup {
    /// The formatted group key, or `None` if the rule has no `group_by`.
    key: Option<String>,
    /// The formatted aggregate values.
    values: String,
}

impl Measurement {
    fn from_aggregates(rule_index: usize, aggregates: AggregateAccumulator<'_>) -> Self {
        let mut measurement = Self { rule_index, ..Self::default() };
        let result = aggregates.finish(|passed, describe_group| {
            measurement.passed += u64::from(passed);
            measurement.failed += u64::from(!passed);
            // Formatting is slow, so only the first group that passes is described.
            if passed && measurement.passed > 1 {
                return;
            }
            let GroupDescription { group, values } = describe_group();
            measurement.measured = group.is_none().then(|| values.clone());
            if !passed {
                measurement.failed_groups.push(FailedGroup { key: group, values });
            }
        });
        Self { error: result.err(), ..measurement }
    }

    fn merge(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.failed_groups.extend(other.failed_groups);
        self.measured = self.measured.take().or(other.measured);
        self.error = self.error.take().or(other.error);
    }
}

impl ResultAccumulator<'_> {
    /// Evaluates the `dataset` and `anomaly` rules, and returns their violations.
    pub fn evaluate_dataset_rules(&mut self) -> Vec<DatasetViolation> {
        let mut violations = Vec::new();
        for (rule_index, aggregates) in std::mem::take(&mut self.aggregates) {
            if let Some((_, bounds)) = self.plan.anomalies().find(|(index, _)| *index == rule_index)
            {
                violations.extend(self.evaluate_anomaly(rule_index, bounds, aggregates));
            } else {
                let measurement = Measurement::from_aggregates(rule_index, aggregates);
                violations.extend(self.finish_dataset_rule(measurement));
            }
        }
        violations
    }

    /// Returns the estimated memory, in bytes, that [`Self::take_grouped_partials`] would release.
    pub fn estimate_spillable_bytes(&self) -> usize {
        self.aggregates.iter().map(|(_, aggregates)| aggregates.estimate_spillable_bytes()).sum()
    }

    /// Fails if the in-memory aggregates exceed their share of `memory_bytes`.
    pub fn check_aggregate_memory(&self, memory_bytes: usize) -> Result<(), String> {
        check_aggregate_memory(
            self.aggregates.iter().map(|(_, aggregates)| aggregates),
            memory_bytes,
        )
    }

    /// Drains the aggregates into `bucket_count` hash buckets, for a distributed run.
    ///
    /// Returns the rule index, the bucket and the state of each partial aggregate.
    pub fn take_partials(&mut self, bucket_count: u32) -> Vec<(usize, u32, PartialAggregate)> {
        self.take_matching_partials(bucket_count, |_| true)
    }

    /// Like [`Self::take_partials`], but drains only the rules that have groups, to spill them to disk.
    pub fn take_grouped_partials(
        &mut self,
        bucket_count: u32,
    ) -> Vec<(usize, u32, PartialAggregate)> {
        self.take_matching_partials(bucket_count, |aggregates| {
            aggregates.estimate_spillable_bytes() > 0
        })
    }

    fn take_matching_partials(
        &mut self,
        bucket_count: u32,
        predicate: fn(&AggregateAccumulator<'_>) -> bool,
    ) -> Vec<(usize, u32, PartialAggregate)> {
        let mut partials = Vec::new();
        for (rule_index, aggregates) in &mut self.aggregates {
            if predicate(aggregates) {
                let drained = std::mem::replace(aggregates, aggregates.to_empty());
                for (bucket, partial) in drained.into_partials(bucket_count) {
                    partials.push((*rule_index, bucket, partial));
                }
            }
        }
        partials
    }

    fn create_empty_aggregates(&self, rule_index: usize) -> Option<AggregateAccumulator<'_>> {
        let (_, aggregates) = self.aggregates.iter().find(|(index, _)| *index == rule_index)?;
        Some(aggregates.to_empty())
    }

    /// Evaluates a subset of one rule's groups, for [`Self::add_measurements`] on another machine.
    ///
    /// `partials` must include every partial aggregate of those groups.
    pub fn measure_partials(
        self,
        rule_index: usize,
        partials: impl Iterator<Item = PartialAggregate>,
    ) -> Option<Measurement> {
        let mut aggregates = self.create_empty_aggregates(rule_index)?;
        for partial in partials {
            aggregates.merge_partial(partial);
        }
        let mut measurement = Measurement::from_aggregates(rule_index, aggregates);
        measurement.failed_groups.truncate(MAX_SAMPLES);
        Some(measurement)
    }

    /// Evaluates a spilled subset of one rule's groups, and returns their violations.
    ///
    /// Call it before [`Self::evaluate_dataset_rules`], with every partial aggregate of those groups.
    /// Fails if the groups exceed their share of `memory_bytes`.
    pub fn measure_groups(
        &mut self,
        rule_index: usize,
        partials: impl Iterator<Item = PartialAggregate>,
        memory_bytes: usize,
    ) -> Result<Vec<DatasetViolation>, String> {
        let Some(mut aggregates) = self.create_empty_aggregates(rule_index) else {
            return Ok(Vec::new());
        };
        for partial in partials {
            aggregates.merge_partial(partial);
            check_aggregate_memory([&aggregates], memory_bytes)?;
        }

        let mut measurement = Measurement::from_aggregates(rule_index, aggregates);
        let violations =
            self.record_failed_groups(rule_index, std::mem::take(&mut measurement.failed_groups));
        self.measurements.push(measurement);
        Ok(violations)
    }

    /// Finishes the `dataset` rules with `measurements` from other machines, instead of [`Self::evaluate_dataset_rules`].
    pub fn add_measurements(&mut self, measurements: Vec<Measurement>) {
        self.measurements = measurements;
        for (rule_index, _) in std::mem::take(&mut self.aggregates) {
            self.finish_dataset_rule(Measurement { rule_index, ..Measurement::default() });
        }
    }

    fn record_dataset_rule_violation(
        &mut self,
        rule_index: usize,
        message: String,
        value: Option<String>,
    ) -> DatasetViolation {
        let sample = Sample { value, message, ..Sample::default() };
        self.record_dataset_violation(rule_index, "dataset".to_owned(), sample)
    }

    fn record_failed_groups(
        &mut self,
        rule_index: usize,
        groups: Vec<FailedGroup>,
    ) -> Vec<DatasetViolation> {
        let condition = &self.plan.rules[rule_index].checks[0].reason;
        let record_group = |FailedGroup { key, values }| {
            let message = match key {
                Some(key) => format!("failed {condition} for {key}"),
                None => format!("failed {condition}"),
            };
            self.record_dataset_rule_violation(rule_index, message, Some(values))
        };
        groups.into_iter().map(record_group).collect()
    }

    /// Sets a rule's result from `measurement` and its stored measurements, and returns the remaining violations.
    fn finish_dataset_rule(&mut self, mut measurement: Measurement) -> Vec<DatasetViolation> {
        let rule_index = measurement.rule_index;
        for other in self.measurements.extract_if(.., |other| other.rule_index == rule_index) {
            measurement.merge(other);
        }

        let condition = &self.plan.rules[rule_index].checks[0].reason;
        let error_message = if measurement.error.is_some() {
            Some(format!("{condition} could not be computed"))
        } else if measurement.passed + measurement.failed == 0 {
            Some(format!("{condition} had no group to measure"))
        } else {
            None
        };

        let result = &mut self.rules[rule_index];
        result.unit = "group";
        result.skipped = 0;
        result.measured = measurement.measured;
        // After an error the groups are incomplete, so those that passed elsewhere do not count.
        result.passed = if error_message.is_some() { 0 } else { measurement.passed };
        result.failed = measurement.failed + u64::from(error_message.is_some());

        let mut violations = self.record_failed_groups(rule_index, measurement.failed_groups);
        if let Some(message) = error_message {
            let detail = self.redact_detail(measurement.error);
            violations.push(self.record_dataset_rule_violation(rule_index, message, detail));
        }
        violations
    }
}
