//! The counts of a subset of a run's batches, serialized between the machines of a distributed run.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{ResultAccumulator, SourceCounts};
use crate::result::{ProblemKind, RecordCounts, count_unknown_field};

/// The counts of one worker. It contains no record values.
#[derive(Debug, Serialize, Deserialize)]
pub struct PartialResult {
    records: RecordCounts,
    threshold_failure_count: u64,
    /// The passed, failed and skipped counts of each rule.
    rule_counts: Vec<[u64; 3]>,
    unknown_field_counts: IndexMap<String, u64>,
    /// The name and record count of each source, and whether it had a declared field.
    sources: Vec<(String, u64, bool)>,
    seen_fields: Vec<bool>,
    problems: Vec<String>,
}

impl ResultAccumulator<'_> {
    /// Returns the counts, for [`Self::add_partial_result`] on another machine.
    pub fn into_partial_result(self) -> PartialResult {
        let sources = self.sources.into_iter();
        PartialResult {
            records: self.records,
            threshold_failure_count: self.threshold_failure_count,
            rule_counts: self
                .rules
                .iter()
                .map(|rule| [rule.passed, rule.failed, rule.skipped])
                .collect(),
            unknown_field_counts: self.unknown_field_counts,
            sources: sources
                .map(|source| {
                    (source.name.to_string(), source.record_count, source.has_declared_field)
                })
                .collect(),
            seen_fields: self.seen_fields,
            problems: self.problems.into_iter().map(|problem| problem.message).collect(),
        }
    }

    /// Adds the counts in `partial`, which must come from the same plan.
    pub fn add_partial_result(&mut self, partial: PartialResult) {
        self.records += partial.records;
        self.threshold_failure_count += partial.threshold_failure_count;
        for (rule, [passed, failed, skipped]) in self.rules.iter_mut().zip(partial.rule_counts) {
            rule.add_counts(passed, failed, skipped);
        }
        for (name, count) in partial.unknown_field_counts {
            count_unknown_field(&mut self.unknown_field_counts, name, count);
        }

        for (name, record_count, has_declared_field) in partial.sources {
            match self.sources.iter_mut().find(|source| *source.name == name) {
                Some(source) => {
                    source.record_count += record_count;
                    source.has_declared_field |= has_declared_field;
                }
                None => self.sources.push(SourceCounts {
                    name: name.into(),
                    record_count,
                    has_declared_field,
                }),
            }
        }
        for (is_seen, is_seen_by_worker) in self.seen_fields.iter_mut().zip(partial.seen_fields) {
            *is_seen |= is_seen_by_worker;
        }

        for message in partial.problems {
            if self.problems.iter().all(|problem| problem.message != message) {
                self.add_problem(ProblemKind::Input, message);
            }
        }
    }
}
