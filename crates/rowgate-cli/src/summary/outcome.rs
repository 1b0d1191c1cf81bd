//! The summary of stored validations and the actions that they triggered.

use rowgate_orchestration::{ActionResult, Outcome, ValidationResult};

use super::diff::format_diff_details;
use crate::terminal::{
    BOLD, colorize_status, escape_text, format_status, format_table, format_value,
};

const MAX_MISMATCHES: usize = 10;

/// Formats each validation of `outcome`, followed by the actions that it triggered.
pub fn format_outcome(outcome: &Outcome) -> String {
    let validations = &outcome.validations;
    let mut summary = String::new();
    for action in &outcome.actions {
        if !contains_code(validations, &action.after) {
            summary += &format_action(action);
        }
    }
    for (index, validation) in validations.iter().enumerate() {
        summary += &format_validation(validation);
        // A validation that ran several times lists its actions after the last run.
        let code = &validation.row.code;
        if !contains_code(&validations[index + 1..], code) {
            let actions = outcome.actions.iter().filter(|action| action.after == *code);
            summary.extend(actions.map(format_action));
        }
    }
    summary
}

fn contains_code(validations: &[ValidationResult], code: &str) -> bool {
    validations.iter().any(|validation| validation.row.code == code)
}

fn format_validation(validation: &ValidationResult) -> String {
    let row = &validation.row;
    let mut text = format!(
        "{} {BOLD}{}{BOLD:#}: {}\n",
        format_status(row.status),
        escape_text(&row.code),
        escape_text(&row.message)
    );
    // The message already describes a single mismatch.
    if validation.mismatches.len() > 1 {
        let rows = validation.mismatches.iter().take(MAX_MISMATCHES).map(|mismatch| {
            vec![
                escape_text(&mismatch.format_subject()),
                format_value(&mismatch.left),
                format_value(&mismatch.right),
            ]
        });
        text += &format_table(&["", "left", "right"], rows);
    }
    if let Some(diff) = &validation.diff {
        text += &format_diff_details(diff);
    }
    text
}

fn format_action(action: &ActionResult) -> String {
    let status = action.status.as_str();
    let mut line = format!(
        "  action {} ({}) {}",
        escape_text(&action.code),
        action.kind,
        colorize_status(status, status)
    );
    if let Some(message) = &action.message {
        line += &format!(": {}", escape_text(message));
    }
    line + "\n"
}
