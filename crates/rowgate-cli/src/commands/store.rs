//! `rowgate apply` and `rowgate history`.

use clap::ValueHint;
use rowgate::{Error, frontend::formatting::truncate_text, recordable::Recordable};
use rowgate_orchestration::{HistoryFilter, Run, Store, apply_files};

use crate::{
    context::{Context, ExitStatus},
    terminal::{colorize_status, escape_text, format_note, format_table},
};

const EXAMPLE: &str = "\
A file of definitions looks like this:
  connections:
    source: postgres://etl:${SOURCE_PASSWORD}@db/shop
    target: sqlite:warehouse.db
  validations:
    - {code: ORDERS, kind: row_count, left: source#orders, right: target#orders, on_fail: ALERT}
  actions:
    - {code: ALERT, webhook: \"${SLACK_WEBHOOK}\"}";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct ApplyArgs {
    /// Files of definitions, contracts or workflows; they are applied atomically
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<String>,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// Only the runs of this contract, validation, action or workflow
    name: Option<String>,
    /// Only the runs of this command
    #[arg(long)]
    command: Option<String>,
    /// Only the runs with this status
    #[arg(long, value_parser = ["passed", "failed", "pending", "error", "skipped"])]
    status: Option<String>,
    /// The maximum number of runs to list, newest first
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
}

pub fn run_apply(args: &ApplyArgs, context: &Context) -> Result<ExitStatus, Error> {
    let mut store = Store::create(context.store_location.as_deref(), &context.variables)?;
    let applied = apply_files(&mut store, &args.files, &context.variables);
    context.record_and_print(Some(&store), "apply", &args.files.join(" "), applied, |applied| {
        let notes: String = applied.notes.iter().map(|note| format_note(note)).collect();
        format!("{notes}stored {} in {store}\n", applied.summary())
    })
}

pub fn run_history(args: HistoryArgs, context: &Context) -> Result<ExitStatus, Error> {
    let HistoryArgs { name, command, status, limit } = args;
    let store = context.find_store()?.ok_or_else(Store::missing_error)?;
    let runs = store.list_runs(&HistoryFilter { name, command, status, before: None, limit })?;
    context.printer.print_result(&serde_json::json!({"runs": runs}), || format_history(&runs));
    Ok(ExitStatus::Passed)
}

fn format_history(runs: &[Run]) -> String {
    if runs.is_empty() {
        return "no runs\n".to_owned();
    }
    let headings = ["started (UTC)", "command", "name", "status", "took", "result"];
    format_table(&headings, runs.iter().map(build_history_row))
}

fn build_history_row(run: &Run) -> Vec<String> {
    // The first 19 bytes of an RFC 3339 timestamp end with the seconds.
    let started_at = run.started_at.get(..19).unwrap_or(&run.started_at).replace('T', " ");
    vec![
        escape_text(&started_at),
        escape_text(&run.command),
        escape_text(&truncate_text(&run.name, 48)),
        colorize_status(&run.status, &escape_text(&run.status)),
        format!("{:.2} s", run.seconds.unwrap_or(0.0)),
        escape_text(&truncate_text(run.summary.as_deref().unwrap_or_default(), 80)),
    ]
}
