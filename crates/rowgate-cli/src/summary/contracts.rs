//! The summaries of `compat` and `test`.

use rowgate::{Change, Compatibility, check::TestResult, frontend::formatting::format_count};

use crate::terminal::{BLUE, BOLD, DIM, RED, escape_text, format_status};

/// Formats one line per contract change, followed by the verdict.
pub fn format_compatibility(result: &Compatibility) -> String {
    let mut summary: String = result.changes.iter().map(format_change).collect();
    let changes = format_count(result.changes.len() as u64, "change");
    let counts = match result.changes.iter().filter_map(describe_breakage).count() {
        0 => format!("{changes}, none breaking"),
        breaking_count => format!("{changes}, {breaking_count} breaking"),
    };
    summary += &format!("{}: {counts}\n", format_status(result.status));
    summary
}

fn format_change(change: &Change) -> String {
    let (style, label) = match describe_breakage(change) {
        Some(breakage) => (RED, breakage),
        None => (BLUE, "note"),
    };
    let caveat = if change.is_certain {
        ""
    } else {
        " (compatibility is undecidable, so it counts as breaking)"
    };
    format!(
        "{style}{label:16}{style:#} {BOLD}{}{BOLD:#}: {}{caveat}\n",
        escape_text(&change.subject),
        escape_text(&change.change)
    )
}

/// Returns `None` for a compatible change.
fn describe_breakage(change: &Change) -> Option<&'static str> {
    if !change.is_certain {
        return Some("may break anyone");
    }
    match (change.breaks_producers, change.breaks_consumers) {
        (true, true) => Some("breaks both"),
        (true, false) => Some("breaks producers"),
        (false, true) => Some("breaks consumers"),
        (false, false) => None,
    }
}

/// Formats the rule examples whose outcome differs from `expected`, followed by the verdict.
pub fn format_examples(result: &TestResult) -> String {
    let mut summary = String::new();
    let mut failed_count = 0;
    for example in result.examples.iter().filter(|example| example.expected != example.outcome) {
        failed_count += 1;
        summary += &format!("{RED}error{RED:#} {BOLD}{}{BOLD:#}\n", escape_text(&example.rule));
        summary += &format!(
            "  {DIM}{}{DIM:#}  expected {}, got {}",
            escape_text(&example.place),
            example.expected,
            example.outcome
        );
        if let Some(reason) = &example.reason {
            summary += &format!(": {}", escape_text(reason));
        }
        summary += "\n\n";
    }

    let examples = format_count(result.examples.len() as u64, "example");
    let counts = if result.examples.is_empty() {
        "no rule has `examples`".to_owned()
    } else if failed_count == 0 {
        format!("{examples}, all as expected")
    } else {
        format!("{examples}, {failed_count} not as expected")
    };
    summary + &format!("{}: {counts}\n", format_status(result.status))
}
