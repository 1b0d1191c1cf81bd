//! The result of a check, as `--json` serializes it.

mod accumulator;

use std::ops::AddAssign;

pub use accumulator::{Baseline, Measurement, PartialResult, ResultAccumulator};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{
    contract::{Severity, Threshold},
    limits,
};

/// The maximum number of samples for each rule.
const MAX_SAMPLES: usize = 3;
/// The key that counts the unknown fields beyond [`limits::MAX_UNKNOWN_FIELD_NAMES`].
const OTHER_FIELDS_KEY: &str = "(others)";

/// The outcome of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The data met the contract.
    Passed,
    /// The data did not meet the contract.
    Failed,
    /// One side of a reconciliation has been measured, and the other has not.
    Pending,
    /// The job could not run.
    Error,
    /// The job was not run.
    Skipped,
}

impl Status {
    /// Returns `Passed` or `Failed`.
    pub fn from_passed(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Failed }
    }

    /// Returns the serialized name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Pending => "pending",
            Self::Error => "error",
            Self::Skipped => "skipped",
        }
    }

    /// Returns the first of `Error`, `Failed` and `Pending` that is in `statuses`, or else `Passed`.
    pub fn most_severe(statuses: impl IntoIterator<Item = Self>) -> Self {
        let statuses: Vec<_> = statuses.into_iter().collect();
        [Self::Error, Self::Failed, Self::Pending]
            .into_iter()
            .find(|status| statuses.contains(status))
            .unwrap_or(Self::Passed)
    }
}

/// The result of checking a data set against a contract.
#[derive(Debug, Clone, Serialize)]
pub struct CheckResult {
    /// `Passed` if there are no `problems`, and otherwise `Failed`.
    pub status: Status,
    /// Whether the clean records were committed to their output.
    pub published: bool,
    /// The number of rows that `--mode replace` or `--replace-where` deleted from the output table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<u64>,
    /// The contract's `name`.
    pub contract: Option<String>,
    /// The record counts.
    pub records: RecordCounts,
    /// The required fraction of records with no errors.
    pub threshold: Threshold,
    /// The reasons why the run failed.
    pub problems: Vec<Problem>,
    /// Informational messages that do not affect `status`.
    pub notes: Vec<String>,
    /// The result of each rule, in plan order.
    pub rules: Vec<RuleResult>,
    /// For each field that the contract does not declare, the number of records that have it.
    pub unknown_fields: IndexMap<String, u64>,
    /// The schema drift since the last run in the store, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
    /// Whether the input contained rejects that were checked again.
    #[serde(skip)]
    pub is_replay: bool,
    /// The paths of all fields in the input, declared or not, as the next run's baseline for drift.
    #[serde(skip)]
    pub fields: Option<Vec<String>>,
}

impl CheckResult {
    /// Adds the counts of the `next` window of a stream. The problems are those of the last failed window.
    pub fn merge_window(mut self, next: Self) -> Self {
        self.records += next.records;
        for (rule, next_rule) in self.rules.iter_mut().zip(next.rules) {
            rule.add_counts(next_rule.passed, next_rule.failed, next_rule.skipped);
            rule.samples.extend(next_rule.samples);
            rule.samples.truncate(MAX_SAMPLES);
        }
        for (name, count) in next.unknown_fields {
            count_unknown_field(&mut self.unknown_fields, name, count);
        }

        if !next.problems.is_empty() {
            self.status = next.status;
            self.problems = next.problems;
        }
        self
    }
}

/// Adds `count` to the entry for `name`, or to [`OTHER_FIELDS_KEY`] if `counts` is full.
fn count_unknown_field(counts: &mut IndexMap<String, u64>, name: String, count: u64) {
    let is_listed = counts.len() < limits::MAX_UNKNOWN_FIELD_NAMES || counts.contains_key(&name);
    let key = if is_listed { name } else { OTHER_FIELDS_KEY.to_owned() };
    *counts.entry(key).or_default() += count;
}

/// The difference between the fields of two runs.
#[derive(Debug, Clone, Serialize)]
pub struct Drift {
    /// The fields that only this run has.
    pub appeared: Vec<String>,
    /// The fields that only the previous run had.
    pub vanished: Vec<String>,
}

/// The number of records by outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordCounts {
    /// The sum of `valid` and `invalid`.
    pub total: u64,
    /// The records with no failure of severity `error`.
    pub valid: u64,
    /// The rejected records.
    pub invalid: u64,
    /// The blank lines or rows, which are skipped and are not in `total`.
    pub blank: u64,
}

impl AddAssign for RecordCounts {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.valid += other.valid;
        self.invalid += other.invalid;
        self.blank += other.blank;
    }
}

/// One reason why a run failed.
#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    /// The category.
    pub kind: ProblemKind,
    /// The description for the user.
    pub message: String,
}

/// The category of a [`Problem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    /// The fraction of records with no errors is below the threshold.
    Threshold,
    /// A rule missed its own threshold, or a rule on the entire data set failed.
    Rule,
    /// The input has no records to check.
    Empty,
    /// The input as a whole is invalid, for example because a column or the trailer is missing.
    Input,
    /// The output cannot store the clean records without loss.
    Output,
}

/// The counts and samples of one rule.
#[derive(Debug, Clone, Serialize)]
pub struct RuleResult {
    /// The rule's name.
    pub name: String,
    /// The rule's severity.
    pub severity: Severity,
    /// The number of records or groups that passed.
    pub passed: u64,
    /// The number of records or groups that failed.
    pub failed: u64,
    /// The number of records or groups to which the rule did not apply.
    pub skipped: u64,
    /// The rule's own threshold, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<Threshold>,
    /// The rule's tags.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Up to three failures, in input order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// For a `dataset` rule with no groups, its aggregates and their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<String>,
    /// For an `anomaly` rule, the text of its measure and the value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measure: Option<(String, f64)>,
    /// The unit of `passed` and `failed`: `record` or `group`.
    #[serde(skip)]
    pub unit: &'static str,
}

impl RuleResult {
    fn new(name: String, severity: Severity) -> Self {
        Self {
            name,
            severity,
            passed: 0,
            failed: 0,
            skipped: 0,
            threshold: None,
            tags: Vec::new(),
            samples: Vec::new(),
            measured: None,
            measure: None,
            unit: "record",
        }
    }

    fn add_counts(&mut self, passed: u64, failed: u64, skipped: u64) {
        self.passed += passed;
        self.failed += failed;
        self.skipped += skipped;
    }
}

/// An example of a rule's failure.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    /// The file, table or topic of the failure.
    pub source: Option<String>,
    /// The 1-based line number, if the source has lines.
    pub line: Option<u64>,
    /// The 1-based record number in the source.
    pub record: Option<u64>,
    /// The value that failed, truncated, and redacted if it is sensitive.
    pub value: Option<String>,
    /// The reason for the failure.
    pub message: String,
    /// The other failures of the same rule in the same record.
    #[serde(skip)]
    pub omitted_failures: OmittedFailures,
}

/// The failures of one rule in one record that its [`Sample`] does not show.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OmittedFailures {
    /// The sample is the only failure.
    #[default]
    None,
    /// There are this many other failures.
    Counted(u64),
    /// There are so many other failures that validation stopped counting them.
    Uncounted,
}

/// A failure that belongs to no record: that of a group, or an XSD error outside the records.
#[derive(Debug, Clone)]
pub struct DatasetViolation {
    /// The rule's name.
    pub rule: String,
    /// The `code` in the violations output.
    pub code: String,
    /// The rule's severity.
    pub severity: Severity,
    /// The location, value and message.
    pub sample: Sample,
}
