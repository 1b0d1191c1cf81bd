//! Builds the reports of reconciliations, pipeline runs, and checks that ran actions.

use rowgate::{
    recordable::Recordable,
    report::{
        FailureSampler, ItemStatus, Report, ReportItem,
        from_jobs::{build_diff_items, build_label_cell, build_table, build_value_cell},
    },
};
use rowgate_core::{formatting::format_count, result::Status};

use crate::{
    actions::{ActionResult, Outcome},
    check_job::RecordedCheck,
    pipeline::{RunResult, StageResult},
    reconcile::ValidationResult,
};

const MAX_ERRORS_PER_STAGE: usize = 20;

/// Builds the report of a check of `inputs` and of the actions that it triggered.
pub fn build_check_report(
    recorded: &RecordedCheck,
    name: &str,
    inputs: &[String],
    sampler: &FailureSampler,
) -> Report {
    let mut report = Report::from_check(&recorded.result, name, inputs, sampler);
    if let Some(outcome) = &recorded.action_outcome {
        report.items.extend(build_outcome_items(outcome));
    }
    report
}

/// Builds the report of one or more source-to-target validations and their actions.
pub fn build_outcome_report(outcome: &Outcome) -> Report {
    let name = match &outcome.validations[..] {
        [validation] => &validation.row.code,
        _ => "Reconciliation",
    };
    let passed_count =
        outcome.validations.iter().filter(|result| result.row.status == Status::Passed).count();
    let total = format_count(outcome.validations.len() as u64, "validation");
    let summary = format!("{passed_count} of {total} passed.");
    Report {
        items: build_outcome_items(outcome),
        ..Report::new(outcome.overall_status(), name, summary, "Validations")
    }
}

/// Builds the report of a run of the pipeline `name`.
pub fn build_run_report(result: &RunResult, name: &str) -> Report {
    Report {
        items: result.stages.iter().map(|(id, stage)| build_stage_item(id, stage)).collect(),
        ..Report::new(result.status, name, result.summary() + ".", "Stages")
    }
}

fn build_outcome_items(outcome: &Outcome) -> Vec<ReportItem> {
    let validation_items = outcome.validations.iter().flat_map(build_validation_items);
    validation_items.chain(outcome.actions.iter().map(build_action_item)).collect()
}

/// Builds one item for `result`, followed by one for each item of its diff that did not pass.
fn build_validation_items(result: &ValidationResult) -> Vec<ReportItem> {
    let row = &result.row;
    let mismatch_rows = result.mismatches.iter().map(|mismatch| {
        vec![
            build_label_cell(mismatch.format_subject()),
            build_value_cell(Some(&mismatch.left), false),
            build_value_cell(Some(&mismatch.right), true),
        ]
    });
    let mut items = vec![ReportItem {
        samples: build_table(&["", "left", "right"], mismatch_rows.collect()),
        seconds: Some(row.seconds),
        ..ReportItem::new(&row.code, ItemStatus::from_status(row.status), row.message.clone())
    }];

    if let Some(diff) = &result.diff {
        for item in build_diff_items(diff) {
            if item.status != ItemStatus::Passed {
                items.push(ReportItem { name: format!("{}: {}", row.code, item.name), ..item });
            }
        }
    }
    items
}

fn build_action_item(action: &ActionResult) -> ReportItem {
    let name = format!("action {} ({})", action.code, action.kind);
    let detail = action.message.clone().unwrap_or_else(|| format!("after {}", action.after));
    ReportItem {
        seconds: Some(action.seconds),
        ..ReportItem::new(&name, ItemStatus::from_status(action.status), detail)
    }
}

fn build_stage_item(id: &str, stage: &StageResult) -> ReportItem {
    let detail = if stage.message.is_empty() { stage.component } else { &stage.message };
    ReportItem {
        lines: stage.errors.iter().take(MAX_ERRORS_PER_STAGE).cloned().collect(),
        seconds: (stage.status != Status::Skipped).then_some(stage.seconds),
        ..ReportItem::new(id, ItemStatus::from_status(stage.status), detail.to_owned())
    }
}
