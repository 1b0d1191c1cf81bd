//! Accumulates checked batches, in input order, into a result.

mod baseline;
mod dataset;
mod finish;
mod partial;
mod refusals;

use std::sync::Arc;

use indexmap::IndexMap;

pub use self::{baseline::Baseline, dataset::Measurement, partial::PartialResult};
use super::{
    DatasetViolation, MAX_SAMPLES, OmittedFailures, Problem, ProblemKind, RecordCounts, RuleResult,
    Sample, count_unknown_field,
};
use crate::{
    batch::FailureDetail,
    contract::Severity,
    convert::Column,
    expression::AggregateAccumulator,
    formatting::truncate_text,
    plan::{Checked, Failure, Plan},
    rules::{Evaluator, implicit::unknown_fields::find_unknown_fields},
    types::Tag,
};

const MAX_SAMPLE_VALUE_CHARACTERS: usize = 200;
const MAX_SAMPLE_MESSAGE_CHARACTERS: usize = 400;

/// The counts, samples and aggregates of the batches of one run.
pub struct ResultAccumulator<'p> {
    plan: &'p Plan,
    records: RecordCounts,
    /// The number of records that fail an `error` rule with no threshold of its own.
    threshold_failure_count: u64,
    rules: Vec<RuleResult>,
    unknown_field_counts: IndexMap<String, u64>,
    sources: Vec<SourceCounts>,
    /// For each field, whether any record has had it.
    seen_fields: Vec<bool>,
    /// The index and the running aggregates of each `dataset` or `anomaly` rule.
    aggregates: Vec<(usize, AggregateAccumulator<'p>)>,
    /// The results of the groups that were evaluated separately, after a spill or on another machine.
    measurements: Vec<Measurement>,
    /// For each rule, the number of failures that belong to no record.
    dataset_violation_counts: Vec<u64>,
    problems: Vec<Problem>,
    notes: Vec<String>,
    /// The number of records that were restored from rejects.
    replayed_count: u64,
    /// Whether any batch came from a source of rejects.
    is_replay: bool,
    baseline: Baseline,
}

struct SourceCounts {
    name: Arc<str>,
    /// The number of records that could be parsed.
    record_count: u64,
    has_declared_field: bool,
}

impl<'p> ResultAccumulator<'p> {
    /// Creates an empty accumulator for a run of `plan`.
    pub fn new(plan: &'p Plan) -> Self {
        let mut rules = Vec::new();
        let mut aggregates = Vec::new();
        for (rule_index, rule) in plan.rules.iter().enumerate() {
            rules.push(RuleResult {
                threshold: rule.threshold,
                tags: rule.tags.clone(),
                ..RuleResult::new(rule.name.clone(), rule.severity)
            });
            if let Evaluator::Dataset(aggregation) = &rule.checks[0].evaluator {
                aggregates.push((rule_index, AggregateAccumulator::new(aggregation, &plan.fields)));
            }
        }

        Self {
            plan,
            records: RecordCounts::default(),
            threshold_failure_count: 0,
            rules,
            unknown_field_counts: IndexMap::new(),
            sources: Vec::new(),
            seen_fields: vec![false; plan.fields.all().len()],
            aggregates,
            measurements: Vec::new(),
            dataset_violation_counts: vec![0; plan.rules.len()],
            problems: Vec::new(),
            notes: plan.contract.notes.clone(),
            replayed_count: 0,
            is_replay: false,
            baseline: Baseline::default(),
        }
    }

    /// Returns the record counts so far.
    pub fn records(&self) -> RecordCounts {
        self.records
    }

    /// Returns the result of each rule so far.
    pub fn rules(&self) -> &[RuleResult] {
        &self.rules
    }

    /// Returns the number of records so far that have each undeclared field.
    pub fn unknown_fields(&self) -> &IndexMap<String, u64> {
        &self.unknown_field_counts
    }

    /// Adds `checked`. Batches must be added in input order.
    pub fn add_batch(&mut self, checked: &Checked<'_>) {
        let batch = &checked.data.batch;
        let total = batch.len() as u64;
        let valid = checked.valid.count_set_bits() as u64;
        self.records +=
            RecordCounts { total, valid, invalid: total - valid, blank: batch.blank_count };
        self.replayed_count += batch.replayed_count;
        self.is_replay |= batch.is_replay;

        // Count each evaluated record as passed. `add_failures` then moves those that failed.
        for (rule, evaluated_count) in self.rules.iter_mut().zip(&checked.evaluated_counts) {
            rule.add_counts(*evaluated_count, 0, total - evaluated_count);
        }
        self.add_source(checked);
        self.add_failures(checked);
        self.add_refusals(checked);
        self.add_unknown_fields(checked);

        for (is_seen, column) in self.seen_fields.iter_mut().zip(&checked.data.columns) {
            *is_seen = *is_seen || has_any_value(column);
        }
        for ((_, aggregates), input) in self.aggregates.iter_mut().zip(&checked.aggregate_inputs) {
            aggregates.update(input);
        }
    }

    fn add_source(&mut self, checked: &Checked<'_>) {
        let batch = &checked.data.batch;
        if self.sources.last().is_none_or(|source| source.name != batch.source) {
            self.sources.push(SourceCounts {
                name: batch.source.clone(),
                record_count: 0,
                has_declared_field: self.plan.fields.top_level().is_empty(),
            });
        }

        let Some(source) = self.sources.last_mut() else { return };
        let record_count = (batch.len() - batch.malformed.len()) as u64;
        let has_first_records = source.record_count == 0 && record_count > 0;
        source.record_count += record_count;
        source.has_declared_field =
            source.has_declared_field || checked.data.columns.iter().any(has_any_value);
        if has_first_records {
            self.check_header(checked);
        }
    }

    /// Reports each rule that does not apply to the columns of the source. That fails the run for an `error` rule.
    fn check_header(&mut self, checked: &Checked<'_>) {
        for rule in &self.plan.rules {
            for check in &rule.checks {
                let Evaluator::Records(evaluator) = &check.evaluator else { continue };
                let Some(mismatch) = evaluator.describe_header_mismatch(&checked.data) else {
                    continue;
                };
                let message = format!("{}: {mismatch}", checked.data.batch.source);
                match rule.severity {
                    Severity::Error => self.add_problem(ProblemKind::Input, message),
                    _ => self.add_note(message),
                }
            }
        }
    }

    /// Counts an XSD `error` outside the records of `source`, and returns it as a violation.
    ///
    /// Returns `None` if the plan has no XSD.
    pub fn add_schema_error(
        &mut self,
        source: &str,
        error: FailureDetail,
    ) -> Option<DatasetViolation> {
        let rule_index = self
            .plan
            .rules
            .iter()
            .position(|rule| matches!(rule.checks[0].evaluator, Evaluator::Xsd(_)))?;
        let segments: Vec<String> =
            [error.reason, self.redact_detail(error.detail)].into_iter().flatten().collect();
        let sample = Sample {
            source: Some(source.to_owned()),
            line: error.line,
            message: segments.join(": "),
            ..Sample::default()
        };
        Some(self.record_dataset_violation(rule_index, error.code.unwrap_or_default(), sample))
    }

    /// Drops `detail`, which may quote the data, if the contract has a sensitive field.
    fn redact_detail(&self, detail: Option<String>) -> Option<String> {
        detail.filter(|_| !self.plan.fields.has_sensitive())
    }

    fn record_dataset_violation(
        &mut self,
        rule_index: usize,
        code: String,
        mut sample: Sample,
    ) -> DatasetViolation {
        if let Some(message) = &self.plan.rules[rule_index].message {
            sample.message.clone_from(message);
        }
        let rule = &mut self.rules[rule_index];
        if rule.samples.len() < MAX_SAMPLES {
            rule.samples.push(sample.clone());
        }
        self.dataset_violation_counts[rule_index] += 1;
        DatasetViolation { rule: rule.name.clone(), code, severity: rule.severity, sample }
    }

    /// Counts one failure for each record and rule of `checked`, and samples the first of each rule.
    fn add_failures(&mut self, checked: &Checked<'_>) {
        let mut find_line = checked.data.batch.build_line_finder();
        for record_failures in checked.failures.chunk_by(|left, right| left.row == right.row) {
            let mut counts_against_threshold = false;
            for rule_failures in
                record_failures.chunk_by(|left, right| left.rule_index == right.rule_index)
            {
                let failure = &rule_failures[0];
                let rule = &mut self.rules[failure.rule_index as usize];
                rule.passed -= 1;
                rule.failed += 1;
                counts_against_threshold |=
                    rule.severity == Severity::Error && rule.threshold.is_none();
                if rule.samples.len() >= MAX_SAMPLES {
                    continue;
                }

                let value = checked.format_value(failure);
                rule.samples.push(Sample {
                    source: Some(checked.data.batch.source.to_string()),
                    line: failure.line().or_else(|| find_line(failure.row as usize)),
                    record: Some(checked.record_offset + u64::from(failure.row) + 1),
                    value: value.map(|value| truncate_text(&value, MAX_SAMPLE_VALUE_CHARACTERS)),
                    message: truncate_text(
                        &checked.format_reason(failure),
                        MAX_SAMPLE_MESSAGE_CHARACTERS,
                    ),
                    omitted_failures: count_omitted_failures(&rule_failures[1..]),
                });
            }
            self.threshold_failure_count += u64::from(counts_against_threshold);
        }
    }

    fn add_unknown_fields(&mut self, checked: &Checked<'_>) {
        let mut occurrences = find_unknown_fields(&checked.data);
        // Sorting by first row makes the listed names independent of batch boundaries.
        occurrences
            .sort_by(|left, right| (left.rows[0], &left.path).cmp(&(right.rows[0], &right.path)));
        for occurrence in occurrences {
            count_unknown_field(
                &mut self.unknown_field_counts,
                occurrence.path,
                occurrence.rows.len() as u64,
            );
        }
    }

    /// Fails the run with a `message` that is about no single record.
    pub fn add_problem(&mut self, kind: ProblemKind, message: String) {
        self.problems.push(Problem { kind, message });
    }

    /// Adds an informational `note`, which does not affect the status.
    pub fn add_note(&mut self, note: String) {
        self.notes.push(note);
    }
}

/// Counts `failures`, where a summary entry counts as the failures that it represents.
fn count_omitted_failures(failures: &[Failure]) -> OmittedFailures {
    let mut count = 0;
    for failure in failures {
        match failure.as_summary() {
            Some(summary) if summary.is_count_incomplete => return OmittedFailures::Uncounted,
            Some(summary) => count += summary.omitted_count.unwrap_or(0),
            None => count += 1,
        }
    }
    if count == 0 { OmittedFailures::None } else { OmittedFailures::Counted(count) }
}

/// Returns whether any record has the field of `column`, even as null.
fn has_any_value(column: &Column) -> bool {
    column.raw.iter().any(|cell| cell.tag() != Tag::Missing)
}
