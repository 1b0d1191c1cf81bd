//! Determines whether a run passed, and lists the reasons if it did not.

use indexmap::IndexSet;

use super::ResultAccumulator;
use crate::{
    contract::{Severity, Threshold},
    formatting::{format_count, format_list, format_percentage},
    plan::Plan,
    result::{CheckResult, Problem, ProblemKind, Status},
    rules::Evaluator,
};

impl ResultAccumulator<'_> {
    /// Returns the result under `threshold`. Its `published` is false, for the caller to set.
    pub fn finish(mut self, threshold: Threshold) -> CheckResult {
        self.check_input_has_data();
        self.check_threshold(threshold);
        self.check_rule_results();
        if self.replayed_count > 0 {
            let records = format_count(self.replayed_count, "replayed record");
            self.add_note(format!("removed the previous `error_reason` from {records}"));
        }

        let fields = self.list_seen_fields();
        let drift = fields.as_ref().and_then(|fields| self.detect_drift(fields));
        CheckResult {
            fields,
            drift,
            status: Status::from_passed(self.problems.is_empty()),
            published: false,
            deleted: None,
            is_replay: self.is_replay,
            contract: self.plan.contract.name.clone(),
            records: self.records,
            threshold,
            problems: self.problems,
            notes: self.notes,
            rules: self.rules,
            unknown_fields: self.unknown_field_counts,
        }
    }

    /// Fails the run if the input has no records, no parsable records, or none of the contract's fields.
    fn check_input_has_data(&mut self) {
        let has_parsed_records = self.sources.iter().any(|source| source.record_count > 0);
        if self.records.total == 0 {
            if !self.plan.contract.allow_empty {
                let message =
                    "the input has no records; set `allow_empty: true` to accept an empty input";
                self.add_problem(ProblemKind::Empty, message.to_owned());
            }
        } else if !has_parsed_records {
            let message = "no record could be parsed; if the file extension does not match the format, pass --format";
            self.add_problem(ProblemKind::Empty, message.to_owned());
        } else if self.problems.is_empty()
            && let Some(message) = self.describe_unseen_fields()
        {
            self.add_problem(ProblemKind::Empty, message);
        }

        let empty_sources: Vec<&str> = self
            .sources
            .iter()
            .filter(|source| source.record_count == 0)
            .map(|source| &*source.name)
            .collect();
        if has_parsed_records && !empty_sources.is_empty() {
            self.notes.push(format!("no records were read from {}", format_list(empty_sources)));
        }
    }

    /// Returns an error message if rules were skipped because the fields that they read are missing from the input.
    fn describe_unseen_fields(&self) -> Option<String> {
        let Plan { fields, rules, contract, .. } = self.plan;
        if contract.is_passthrough {
            let unseen_paths: IndexSet<&str> = rules
                .iter()
                .filter(|rule| !rule.built_in)
                .flat_map(|rule| &rule.checks)
                .flat_map(|check| &check.inputs)
                .filter(|id| !self.seen_fields[**id])
                .map(|id| fields[*id].path.as_str())
                .collect();
            if unseen_paths.is_empty() {
                return None;
            }
            return Some(format!("no record has the field {}", format_list(unseen_paths)));
        }

        let unmatched_sources: Vec<&str> = self
            .sources
            .iter()
            .filter(|source| source.record_count > 0 && !source.has_declared_field)
            .map(|source| &*source.name)
            .collect();
        if unmatched_sources.is_empty() {
            return None;
        }
        Some(format!(
            "none of the contract's fields appears in {} (found: {})",
            format_list(unmatched_sources),
            format_list(self.unknown_field_counts.keys().map(String::as_str))
        ))
    }

    fn check_threshold(&mut self, threshold: Threshold) {
        let total = self.records.total;
        let passed_count = total - self.threshold_failure_count;
        if threshold.is_met(passed_count, total) {
            return;
        }
        let message = format!(
            "{} failed; the pass rate of {} is below the threshold of {threshold}",
            format_count(self.threshold_failure_count, "record"),
            format_percentage(passed_count, total)
        );
        self.add_problem(ProblemKind::Threshold, message);
    }

    /// Reports the rules that missed their own threshold, have dataset violations, or skipped every record.
    fn check_rule_results(&mut self) {
        let mut skipped_rules = Vec::new();
        for (rule_index, rule) in self.plan.rules.iter().enumerate() {
            let result = &self.rules[rule_index];
            let name = &result.name;
            let evaluated_count = result.passed + result.failed;
            if let Some(threshold) = rule.threshold
                && !threshold.is_met(result.passed, evaluated_count)
            {
                let pass_rate = format_percentage(result.passed, evaluated_count);
                let message =
                    format!("{name} passed {pass_rate} against its threshold of {threshold}");
                match rule.severity {
                    Severity::Error => {
                        self.problems.push(Problem { kind: ProblemKind::Rule, message })
                    }
                    _ => self.notes.push(message),
                }
            }

            let is_dataset_rule = matches!(rule.checks[0].evaluator, Evaluator::Dataset(_));
            let is_decided_by_threshold =
                is_dataset_rule && rule.threshold.is_some() && result.passed > 0;
            let violation_count = self.dataset_violation_counts[rule_index];
            if violation_count > 0 && rule.severity == Severity::Error && !is_decided_by_threshold {
                let message = if is_dataset_rule {
                    format!("{name} failed")
                } else {
                    format!(
                        "{name} found {} outside the records",
                        format_count(violation_count, "error")
                    )
                };
                self.problems.push(Problem { kind: ProblemKind::Rule, message });
            }

            if evaluated_count == 0 && result.skipped > 0 && !rule.built_in && !is_dataset_rule {
                skipped_rules.push(name.as_str());
            }
        }

        if !skipped_rules.is_empty() {
            self.notes.push(format!("skipped every record: {}", format_list(skipped_rules)));
        }
    }
}
