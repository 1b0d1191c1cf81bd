//! Builds the report of a check.

use std::cmp::Reverse;

use rowgate_core::{
    contract::Severity,
    formatting::{format_count, format_list, format_percentage, format_thousands},
    result::{CheckResult, ProblemKind, RuleResult, Sample, Status},
};

use super::{FailureSampler, ItemStatus, PassRate, Report, ReportItem};

impl Report {
    /// Builds the report of a check of `inputs`, during which `sampler` was a watcher.
    /// `default_name` is used if the contract has no name.
    pub fn from_check(
        result: &CheckResult,
        default_name: &str,
        inputs: &[String],
        sampler: &FailureSampler,
    ) -> Self {
        let mut items = Vec::new();
        for (rule_index, rule) in result.rules.iter().enumerate() {
            items.push(ReportItem {
                samples: sampler.get_samples(rule_index),
                histogram: sampler.build_histogram(Some(rule_index)),
                ..build_rule_item(rule, result)
            });
        }
        items.sort_by_key(|item| {
            (item.status, item.pass_rate.map(|rate| Reverse(rate.evaluated - rate.passed)))
        });

        let records = result.records;
        let name = result.contract.as_deref().unwrap_or(default_name);
        Self {
            problems: result.problems.iter().map(|problem| problem.message.clone()).collect(),
            notes: result.notes.iter().cloned().chain(describe_unknown_fields(result)).collect(),
            metrics: vec![
                ("Records", format_thousands(records.total)),
                ("Invalid", format_thousands(records.invalid)),
                ("Valid", format_percentage(records.valid, records.total)),
                ("Needed", result.threshold.to_string()),
            ],
            inputs: inputs.to_vec(),
            histogram: sampler.build_histogram(None),
            items,
            ..Self::new(result.status, name, format_summary(result), "Rules")
        }
    }
}

/// Returns the record counts. If they do not explain why the run failed, the cause comes first.
fn format_summary(result: &CheckResult) -> String {
    let records = result.records;
    if records.total == 0 {
        return "There were no records.".to_owned();
    }

    let total = format_count(records.total, "record");
    let counts = match records.invalid {
        0 => format!("{total}, all valid."),
        1 => format!("1 of {total} is invalid."),
        invalid_count => format!("{} of {total} are invalid.", format_thousands(invalid_count)),
    };
    match result.problems.iter().find(|problem| problem.kind != ProblemKind::Threshold) {
        Some(problem) => format!("{}. {counts}", problem.message.trim_end_matches('.')),
        None => counts,
    }
}

fn describe_unknown_fields(result: &CheckResult) -> Option<String> {
    if result.unknown_fields.is_empty() {
        return None;
    }
    let descriptions: Vec<String> = result
        .unknown_fields
        .iter()
        .map(|(name, record_count)| format!("{name} ({})", format_thousands(*record_count)))
        .collect();
    Some(format!("not in the contract: {}", format_list(descriptions.iter().map(String::as_str))))
}

fn build_rule_item(rule: &RuleResult, result: &CheckResult) -> ReportItem {
    let evaluated = rule.passed + rule.failed;
    let detail = if let Some(measured) = &rule.measured {
        measured.clone()
    } else if evaluated == 0 {
        "nothing to evaluate".to_owned()
    } else if rule.failed == 0 {
        format_count(evaluated, rule.unit)
    } else {
        format!("{} of {}", format_thousands(rule.failed), format_count(evaluated, rule.unit))
    };
    let mut item = ReportItem::new(&rule.name, get_rule_status(rule, result), detail);

    if evaluated > 0 && rule.measured.is_none() {
        let rejects_records = rule.severity == Severity::Error && rule.unit == "record";
        let threshold = rule.threshold.or(rejects_records.then_some(result.threshold));
        item.pass_rate = Some(PassRate { passed: rule.passed, evaluated, threshold });
    }
    let dataset_samples = rule.samples.iter().filter(|sample| sample.record.is_none());
    item.lines = dataset_samples.map(format_dataset_sample).collect();
    item
}

fn get_rule_status(rule: &RuleResult, result: &CheckResult) -> ItemStatus {
    if rule.samples.is_empty() && rule.failed == 0 {
        return if rule.passed == 0 { ItemStatus::Skipped } else { ItemStatus::Passed };
    }
    match rule.severity {
        Severity::Error if result.status == Status::Failed && is_failure_cause(rule, result) => {
            ItemStatus::Failed
        }
        Severity::Error => ItemStatus::Tolerated,
        Severity::Warning => ItemStatus::Warning,
        Severity::Info => ItemStatus::Info,
    }
}

/// Returns whether `rule` missed its own threshold, or counts towards a missed contract threshold.
fn is_failure_cause(rule: &RuleResult, result: &CheckResult) -> bool {
    let message_prefix = format!("{} ", rule.name);
    result.problems.iter().any(|problem| match problem.kind {
        ProblemKind::Rule => problem.message.starts_with(&message_prefix),
        ProblemKind::Threshold => rule.threshold.is_none() && rule.unit == "record",
        _ => false,
    })
}

/// Formats a `sample` that belongs to no single record.
fn format_dataset_sample(sample: &Sample) -> String {
    let mut text = match sample.line {
        Some(line) => format!("line {line}: {}", sample.message),
        None => sample.message.clone(),
    };
    if let Some(value) = &sample.value {
        text.push_str(&format!(" ({value})"));
    }
    text
}
