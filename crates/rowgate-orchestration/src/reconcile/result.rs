//! The result of a validation.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use rowgate::{diff::DiffResult, recordable::Recordable};
use rowgate_core::{formatting::truncate_text, result::Status};
use serde::Serialize;
use serde_json::Value;

use super::Validation;

/// The maximum number of mismatches in a result.
const MAX_LISTED_MISMATCHES: usize = 100;

/// The length at which a value in a message is truncated.
const MAX_VALUE_LENGTH: usize = 60;

/// The sides that a run measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sides {
    /// Measures the source, and stores the measurement as a pending result.
    Left,
    /// Measures the target, and compares it with the pending result.
    Right,
    /// Measures the source and the target, and compares them.
    Both,
}

impl Sides {
    /// Parses `left`, `right` or `both`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Left, Self::Right, Self::Both]
            .into_iter()
            .find(|sides| sides.as_str().eq_ignore_ascii_case(name))
    }

    /// The lower-case name, as the store has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Right => "right",
            Self::Both => "both",
        }
    }
}

/// A row of `etl_validation_results`, which actions receive. It holds no values of single records.
#[derive(Debug, Clone, Serialize)]
pub struct ResultRow {
    /// The primary key, which the store generates.
    pub id: i64,
    /// The validation's code.
    pub code: String,
    /// The validation's kind.
    pub kind: &'static str,
    /// The sides that the run measured.
    pub side: Sides,
    /// Whether the validation passed, failed, is pending or ended in an error.
    pub status: Status,
    /// The left side's row count, measures or column types. It is null if it was not measured.
    pub left_value: Value,
    /// The same for the right side.
    pub right_value: Value,
    /// The members of each group in those values that form its key. The table has no such column.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub group_by: Vec<String>,
    /// A one-line summary of the outcome.
    pub message: String,
    /// The variables that select the data, without credentials.
    pub variables: BTreeMap<String, String>,
    /// The time at which the run ended, in RFC 3339 format.
    pub recorded_at: String,
    /// The duration of the run.
    pub seconds: f64,
}

/// The stored row of a validation, with the details that are not stored.
#[derive(Debug, Clone, Serialize)]
pub struct ValidationResult {
    /// The row in the store.
    #[serde(flatten)]
    pub row: ResultRow,
    /// The first 100 measures or columns that differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatches: Vec<Mismatch>,
    /// The row-level comparison, for the kind `rows`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<DiffResult>,
}

/// A measure or a column that differs between the sides.
#[derive(Debug, Clone, Serialize)]
pub struct Mismatch {
    /// The value of each `group_by` expression.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub group: IndexMap<String, Value>,
    /// The measure, or the column's name and how its types differ.
    pub what: String,
    /// The value or the type on the left.
    pub left: Value,
    /// The value or the type on the right.
    pub right: Value,
}

impl Mismatch {
    /// Formats the measure with its group, as in `sum(amount) where country = "DE"`.
    pub fn format_subject(&self) -> String {
        if self.group.is_empty() {
            return self.what.clone();
        }
        let conditions: Vec<_> = self
            .group
            .iter()
            .map(|(name, value)| format!("{name} = {}", format_value(value)))
            .collect();
        format!("{} where {}", self.what, conditions.join(", "))
    }
}

fn format_value(value: &Value) -> String {
    truncate_text(&value.to_string(), MAX_VALUE_LENGTH).to_string()
}

/// The outcome of comparing two measurements. It passes if it has no mismatches and no failures.
#[derive(Default)]
pub struct ComparisonOutcome {
    pub mismatches: Vec<Mismatch>,
    /// An explanation of the first mismatch, if its values alone do not show the difference.
    pub first_mismatch_detail: Option<String>,
    /// The reasons for failing other than a mismatch, such as two empty sides.
    pub failures: Vec<String>,
    /// The result's message if it passes.
    pub success_message: String,
}

impl ComparisonOutcome {
    /// Describes the first mismatch, and counts the others.
    fn summarize_mismatches(&self) -> Option<String> {
        let (first, others) = self.mismatches.split_first()?;
        let mut summary = format!(
            "{}: {} on the left, {} on the right",
            first.format_subject(),
            format_value(&first.left),
            format_value(&first.right)
        );
        if !others.is_empty() {
            summary += &format!(" (and {} more)", others.len());
        }
        if let Some(detail) = &self.first_mismatch_detail {
            summary += &format!("; {detail}");
        }
        Some(summary)
    }
}

impl ValidationResult {
    /// Creates the result of a run that has not started. Its status is [`Status::Error`].
    pub(super) fn new(validation: &Validation, sides: Sides) -> Self {
        let row = ResultRow {
            id: 0,
            code: validation.code.clone(),
            kind: validation.kind.as_str(),
            side: sides,
            status: Status::Error,
            left_value: Value::Null,
            right_value: Value::Null,
            group_by: validation.group_by.clone(),
            message: String::new(),
            variables: BTreeMap::new(),
            recorded_at: String::new(),
            seconds: 0.0,
        };
        Self { row, mismatches: Vec::new(), diff: None }
    }

    /// Sets the status, the message and the mismatches from `outcome`.
    pub(super) fn apply_outcome(&mut self, mut outcome: ComparisonOutcome) {
        let mismatch_summary = outcome.summarize_mismatches();
        outcome.failures.extend(mismatch_summary);
        let is_passed = outcome.failures.is_empty();

        self.row.status = Status::from_passed(is_passed);
        self.row.message =
            if is_passed { outcome.success_message } else { outcome.failures.join("; ") };
        self.mismatches = outcome.mismatches;
        self.mismatches.truncate(MAX_LISTED_MISMATCHES);
    }
}

impl Recordable for ResultRow {
    fn status(&self) -> Status {
        self.status
    }

    fn summary(&self) -> String {
        self.message.clone()
    }

    fn counts(&self) -> Value {
        serde_json::json!(self)
    }
}
