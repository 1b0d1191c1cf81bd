//! The summary of a pipeline run.

use rowgate::{recordable::Recordable, result::Status};
use rowgate_orchestration::{RunResult, StageResult};

use crate::terminal::{BOLD, DIM, colorize_status, escape_text, format_status};

const MAX_STAGE_ERRORS: usize = 20;

/// Formats each stage with its errors, followed by the verdict of the pipeline `name`.
pub fn format_run(name: &str, result: &RunResult) -> String {
    let mut summary = String::new();
    for (stage_id, stage) in &result.stages {
        summary += &format!("{}\n", format_stage(stage_id, stage));
        for error in stage.errors.iter().take(MAX_STAGE_ERRORS) {
            summary += &format!("          {}\n", escape_text(error));
        }
        if stage.errors.len() > MAX_STAGE_ERRORS {
            let omitted_count = stage.errors.len() - MAX_STAGE_ERRORS;
            summary += &format!("          and {omitted_count} more; --json lists them\n");
        }
    }
    summary
        + &format!(
            "\n{} {BOLD}{}{BOLD:#}: {}\n",
            format_status(result.status),
            escape_text(name),
            escape_text(&result.summary())
        )
}

/// Formats the status, duration and message of a stage on one line.
pub fn format_stage(stage_id: &str, stage: &StageResult) -> String {
    let status = stage.status.as_str();
    let mut line = format!(
        "{} {BOLD}{}{BOLD:#}",
        colorize_status(status, &format!("{status:7}")),
        escape_text(stage_id)
    );
    if stage.status != Status::Skipped {
        let attempts =
            if stage.tries > 1 { format!(", {} tries", stage.tries) } else { String::new() };
        line += &format!(" {DIM}{:.2} s{attempts}{DIM:#}", stage.seconds);
    }
    line += &format!("  {}", escape_text(&stage.message));
    line.trim_end().to_owned()
}
