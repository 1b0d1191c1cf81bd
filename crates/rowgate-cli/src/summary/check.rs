//! The summary of `check`: the failed rules with samples, the notes, and the verdict.

use std::cmp::Reverse;

use jiff::Timestamp;
use rowgate::{
    Check, Location, Severity,
    frontend::formatting::{format_count, format_percentage, format_thousands, truncate_text},
    recordable::Recordable,
    result::{CheckResult, OmittedFailures, ProblemKind, RuleResult, Sample},
};
use rowgate_orchestration::RecordedCheck;

use super::outcome::format_outcome;
use crate::terminal::{BLUE, BOLD, DIM, RED, YELLOW, escape_text, format_status};

const MAX_RULES: usize = 20;
const MAX_UNKNOWN_FIELDS: usize = 12;
const MAX_NOTES: usize = 10;

/// Formats the result of `check`, followed by the actions that ran after it.
pub fn format_check(recorded: &RecordedCheck, check: &Check) -> String {
    let result = &recorded.result;
    let mut failed_rules: Vec<&RuleResult> =
        result.rules.iter().filter(|rule| rule.failed > 0 || !rule.samples.is_empty()).collect();
    failed_rules.sort_by_key(|rule| (rule.severity, Reverse(rule.failed)));

    let mut paragraphs: Vec<Vec<String>> = Vec::new();
    for rule in failed_rules.iter().take(MAX_RULES) {
        paragraphs.push(format_failed_rule(rule, result.records.total));
    }
    if failed_rules.len() > MAX_RULES {
        let omitted_count = failed_rules.len() - MAX_RULES;
        paragraphs.push(vec![format!("{omitted_count} more rules failed; --json lists them all")]);
    }
    paragraphs.push(format_notes(result));
    paragraphs.push(format_status_lines(result, check));
    paragraphs.retain(|lines| !lines.is_empty());

    let paragraphs: Vec<String> = paragraphs.iter().map(|lines| lines.join("\n") + "\n").collect();
    let mut summary = paragraphs.join("\n");
    if let Some(outcome) = &recorded.action_outcome {
        summary += &format_outcome(outcome);
    }
    summary
}

/// Formats the line that a streaming check prints when a window fails.
pub fn format_failed_window(started_at: Timestamp, result: &CheckResult) -> String {
    let problems: Vec<String> =
        result.problems.iter().map(|problem| escape_text(&problem.message)).collect();
    format!(
        "{} window from {started_at:.0}: {}; {}\n",
        format_status(result.status),
        result.summary(),
        problems.join("; ")
    )
}

fn format_failed_rule(rule: &RuleResult, record_count: u64) -> Vec<String> {
    let style = match rule.severity {
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Info => BLUE,
    };
    let mut lines = vec![format!(
        "{style}{}{style:#} {BOLD}{}{BOLD:#}{}",
        rule.severity.as_str(),
        escape_text(&rule.name),
        format_failure_count(rule, record_count)
    )];

    let origins: Vec<String> = rule.samples.iter().map(format_origin).collect();
    let width = match origins.iter().map(|origin| origin.chars().count()).max() {
        Some(0) | None => 0,
        Some(longest) => longest + 2,
    };
    for (sample, origin) in rule.samples.iter().zip(origins) {
        let mut line = format!("  {DIM}{origin:width$}{DIM:#}{}", escape_text(&sample.message));
        if let Some(value) = &sample.value {
            line += &format!(" {DIM}←{DIM:#} {}", format_sample_value(value));
        }
        if let Some(errors) = describe_omitted_failures(sample.omitted_failures) {
            line += &format!(" {DIM}(and {errors} in this record){DIM:#}");
        }
        lines.push(line);
    }
    lines
}

fn describe_omitted_failures(omitted_failures: OmittedFailures) -> Option<String> {
    match omitted_failures {
        OmittedFailures::None => None,
        OmittedFailures::Counted(count) => Some(format_count(count, "more error")),
        OmittedFailures::Uncounted => Some("too many more errors to count".to_owned()),
    }
}

fn format_failure_count(rule: &RuleResult, record_count: u64) -> String {
    if rule.failed == 0 || rule.measured.is_some() {
        return String::new();
    }
    if rule.unit == "record" {
        let percentage = format_percentage(rule.failed, record_count);
        return format!(": {} ({percentage})", format_count(rule.failed, "record"));
    }
    let evaluated = format_count(rule.passed + rule.failed, rule.unit);
    format!(": {} of {evaluated}", format_thousands(rule.failed))
}

/// Quotes `value` if it is empty or has surrounding whitespace, which would otherwise be invisible.
fn format_sample_value(value: &str) -> String {
    let value = escape_text(&truncate_text(value, 70));
    if value.is_empty() || value.trim() != value { format!("\"{value}\"") } else { value }
}

fn format_origin(sample: &Sample) -> String {
    let source = match sample.source.as_deref() {
        Some("-") => "stdin".to_owned(),
        source => escape_text(source.unwrap_or_default()),
    };
    match (sample.line, sample.record) {
        (Some(line), _) => format!("{source}:{line}"),
        (None, Some(record)) => format!("{source} record {record}"),
        (None, None) => source,
    }
}

fn format_notes(result: &CheckResult) -> Vec<String> {
    let mut notes = truncate_list(result.notes.iter().map(|note| escape_text(note)), MAX_NOTES);
    if !result.unknown_fields.is_empty() {
        let mut unknown_fields: Vec<_> = result.unknown_fields.iter().collect();
        unknown_fields.sort_by_key(|(_, record_count)| Reverse(**record_count));
        let entries = unknown_fields.iter().map(|(name, record_count)| {
            let name = escape_text(&truncate_text(name, 60));
            format!("{name} ({})", format_thousands(**record_count))
        });
        let entries = truncate_list(entries, MAX_UNKNOWN_FIELDS);
        notes.push(format!("not in the contract: {}", entries.join(", ")));
    }
    notes.into_iter().map(|note| format!("{BLUE}note{BLUE:#} {note}")).collect()
}

/// Collects the first `limit` items, followed by a count of the others.
fn truncate_list(mut items: impl Iterator<Item = String>, limit: usize) -> Vec<String> {
    let mut listed: Vec<String> = items.by_ref().take(limit).collect();
    let omitted_count = items.count();
    if omitted_count > 0 {
        listed.push(format!("and {omitted_count} more"));
    }
    listed
}

fn format_status_lines(result: &CheckResult, check: &Check) -> Vec<String> {
    let problems = result.problems.iter().map(|problem| escape_text(&problem.message));
    let mut details = truncate_list(problems, MAX_NOTES);
    // The record counts explain only a missed threshold, so any other cause of failure comes first.
    let missed_threshold =
        result.problems.iter().any(|problem| problem.kind == ProblemKind::Threshold);
    let counts_index = if missed_threshold { 0 } else { details.len() };
    details.insert(counts_index, format_record_counts(result));
    details.extend(describe_outputs(result, check));

    let mut headline = format_status(result.status);
    if let Some(name) = &result.contract {
        headline += &format!(" {BOLD}{}{BOLD:#}", escape_text(name));
    }
    let mut lines = vec![format!("{headline}: {}", details[0])];
    lines.extend(details[1..].iter().map(|detail| format!("  {detail}")));
    lines
}

fn format_record_counts(result: &CheckResult) -> String {
    let records = result.records;
    let mut counts = format_count(records.total, "record");
    if records.invalid > 0 {
        counts += &format!(
            ", {} valid, {} invalid",
            format_thousands(records.valid),
            format_thousands(records.invalid)
        );
    } else if records.total > 0 {
        counts += ", all valid";
    }
    if records.blank > 0 {
        counts += &format!(" ({} skipped)", format_count(records.blank, "blank line"));
    }
    counts
}

fn describe_outputs(result: &CheckResult, check: &Check) -> Vec<String> {
    let format_output = |location: &Location| {
        if check.uses_timestamped_file_names() {
            location.with_name_suffix("*").to_string()
        } else {
            location.to_string()
        }
    };
    let mut lines = Vec::new();
    if let Some(out) = check.out.as_ref().map(format_output) {
        if result.published {
            if let Some(row_count) = result.deleted {
                lines.push(format!("deleted {} from {out}", format_count(row_count, "row")));
            }
            lines.push(format!(
                "wrote {} to {out}",
                format_count(result.records.valid, "clean record")
            ));
        } else if result.problems.iter().all(|problem| problem.kind == ProblemKind::Threshold) {
            lines.push(format!(
                "{out} was not written; a lower --threshold would publish the valid records"
            ));
        } else {
            lines.push(format!("{out} was not written, and no --threshold would change that"));
        }
    }
    if let Some(rejects) = check.rejects.as_ref().map(format_output) {
        lines
            .push(format!("wrote {} to {rejects}", format_count(result.records.invalid, "reject")));
    }
    if let Some(violations) = check.violations.as_ref().map(format_output) {
        lines.push(format!("wrote each failure to {violations}"));
    }
    lines
}
