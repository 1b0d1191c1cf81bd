//! The form in which the result of each job is recorded in the run history.

use rowgate_core::{
    CheckResult,
    contract::Severity,
    formatting::{format_count, format_thousands},
    redact_credentials,
    result::Status,
};
use serde_json::{Value, json};

use crate::{DiffResult, Error, check::TestResult};

/// The result of a job, reduced to what the run history stores.
pub trait Recordable {
    /// Returns the verdict.
    fn status(&self) -> Status;

    /// Returns a one-line summary.
    fn summary(&self) -> String;

    /// Returns the counts as a JSON object, without sample records.
    fn counts(&self) -> Value;
}

impl Recordable for Error {
    fn status(&self) -> Status {
        Status::Error
    }

    fn summary(&self) -> String {
        let message = match self {
            Self::Contract(error) => error.to_single_line(),
            _ => self.to_string(),
        };
        redact_credentials(&message)
    }

    fn counts(&self) -> Value {
        json!({"error": self.summary()})
    }
}

impl<T: Recordable> Recordable for Result<T, Error> {
    fn status(&self) -> Status {
        self.as_ref().map_or_else(Error::status, T::status)
    }

    fn summary(&self) -> String {
        self.as_ref().map_or_else(Error::summary, T::summary)
    }

    fn counts(&self) -> Value {
        self.as_ref().map_or_else(Error::counts, T::counts)
    }
}

impl Recordable for CheckResult {
    fn status(&self) -> Status {
        self.status
    }

    fn summary(&self) -> String {
        let mut summary = format!(
            "{}, {} invalid",
            format_count(self.records.total, "record"),
            format_thousands(self.records.invalid)
        );

        // A failed `dataset` rule invalidates no record, so the counts do not show it.
        let failed_dataset_rule = self.rules.iter().find(|rule| {
            rule.unit == "group" && rule.failed > 0 && rule.severity == Severity::Error
        });
        if let Some(rule) = failed_dataset_rule {
            summary.push_str(&format!("; {} is not met", rule.name));
        }
        summary
    }

    fn counts(&self) -> Value {
        let mut rules = self.rules.clone();
        for rule in &mut rules {
            rule.samples.clear();
        }
        let problem_kinds: Vec<_> = self.problems.iter().map(|problem| problem.kind).collect();
        // If no record is valid, the header may be a data row, whose values must not be stored.
        let unknown_fields = (self.records.valid > 0).then_some(&self.unknown_fields);

        json!({
            "published": self.published,
            "deleted": self.deleted,
            "records": self.records,
            "threshold": self.threshold,
            "problems": problem_kinds,
            "rules": rules,
            "unknown_fields": unknown_fields,
            "fields": self.fields,
            "drift": self.drift,
        })
    }
}

impl Recordable for DiffResult {
    fn status(&self) -> Status {
        self.status
    }

    fn summary(&self) -> String {
        let rows = self.rows;
        let mut summary = format!("{} matched", format_count(rows.matched, "row"));
        for (row_count, label) in [
            (rows.changed, "changed"),
            (rows.missing, "missing"),
            (rows.extra, "extra"),
            (rows.unreadable, "unreadable"),
        ] {
            if row_count > 0 {
                summary.push_str(&format!(", {} {label}", format_thousands(row_count)));
            }
        }
        summary
    }

    fn counts(&self) -> Value {
        json!({
            "rows": self.rows,
            "duplicate_keys": self.duplicate_keys,
            "columns": self.columns,
            "options": self.options,
        })
    }
}

impl Recordable for TestResult {
    fn status(&self) -> Status {
        self.status
    }

    fn summary(&self) -> String {
        format_count(self.examples.len() as u64, "example")
    }

    fn counts(&self) -> Value {
        let unexpected = self.examples.iter().filter(|example| example.expected != example.outcome);
        json!({"examples": self.examples.len(), "unexpected": unexpected.count()})
    }
}
