//! `rowgate run`.

use std::{io::IsTerminal, sync::Arc};

use clap::ValueHint;
use rowgate::{Error, frontend::formatting::format_count, result::Status};
use rowgate_orchestration::{Pipeline, RunOptions, RunResult, Store, build_run_report};

use crate::{
    context::{Context, ExitStatus},
    options::{ContractArgs, ReportArgs, ResourceArgs},
    stage_progress::StageProgress,
    summary,
    terminal::{BOLD, Printer, escape_text},
};

const EXAMPLES: &str = "\
Examples:
  Run a pipeline on a document, and print its output:
    rowgate run users.pipeline.json --input users.json

  Check a nightly job without running it, and draw it:
    rowgate run nightly.yaml --var day=2027-01-03 --dry-run
    rowgate run nightly.yaml --var day=2027-01-03 --graph";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A pipeline or a workflow, in YAML or JSON, or the name of a stored one
    #[arg(value_hint = ValueHint::FilePath)]
    file: String,
    /// JSON text, a JSON or YAML file, - for JSON on standard input, or any other location as a data set
    #[arg(short, long, visible_alias = "input-file", value_name = "FILE|JSON", value_hint = ValueHint::FilePath)]
    input: Option<String>,
    /// Validate the pipeline without running it
    #[arg(long, conflicts_with = "locations")]
    dry_run: bool,
    /// Print the graph as Mermaid without running it
    #[arg(long, conflicts_with = "locations")]
    graph: bool,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    contract_args: ContractArgs,
    #[command(flatten)]
    resources: ResourceArgs,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus, Error> {
    // The reports are opened even if loading fails, so that they record the error.
    let loaded = load_pipeline(&args, context);
    let stage_locations = match &loaded {
        Ok((_, pipeline)) if args.reports.is_requested() => pipeline.list_locations(),
        _ => Vec::new(),
    };
    context.open_reports(&args.reports, args.input.iter().chain([&args.file]), stage_locations)?;
    let (store, pipeline) = loaded?;

    let options = RunOptions::new(args.input, args.resources.into());
    if args.dry_run {
        pipeline.dry_run(&options)?;
    }
    if args.graph || args.dry_run {
        print_plan(&pipeline, args.graph, context.printer);
        return Ok(ExitStatus::Passed);
    }
    execute_pipeline(&pipeline, options, store.as_ref(), context)
}

fn load_pipeline(args: &Args, context: &Context) -> Result<(Option<Store>, Arc<Pipeline>), Error> {
    let store = context.find_store()?;
    let loader = args.contract_args.build_loader(&context.variables);
    let pipeline = Pipeline::load(&args.file, &loader, store.as_ref())?;
    Ok((store, pipeline))
}

/// Prints the result of `--dry-run` or `--graph`.
fn print_plan(pipeline: &Pipeline, as_graph: bool, printer: Printer) {
    let stage_ids: Vec<&str> = pipeline.stage_ids().collect();
    let graph = pipeline.to_mermaid();
    let json = serde_json::json!({"status": "passed", "stages": stage_ids, "graph": graph});
    printer.print_result(&json, || {
        if as_graph {
            return graph;
        }
        let stages = format_count(stage_ids.len() as u64, "stage");
        format!("{BOLD}{}{BOLD:#} is ready to run: {stages}\n", escape_text(pipeline.name()))
    });
}

fn execute_pipeline(
    pipeline: &Arc<Pipeline>,
    mut options: RunOptions,
    store: Option<&Store>,
    context: &Context,
) -> Result<ExitStatus, Error> {
    let stage_ids: Vec<&str> = pipeline.stage_ids().collect();
    let progress = Arc::new(StageProgress::new(&stage_ids));
    let listener = progress.clone();
    options.on_event = Arc::new(move |event| listener.handle_event(event));

    let result = pipeline.run(options);
    let is_reported = match &result {
        Ok(result) => context.write_reports(result, || build_run_report(result, pipeline.name())),
        Err(error) => {
            context.write_error_reports(error);
            true
        }
    };
    // A stage that timed out may still hold temporary files.
    rowgate::runtime::process::abort_all_jobs(|| ());
    progress.clear();
    let is_recorded = context.record_run(store, "run", pipeline.name(), &result);
    let result = result?;

    let has_errors = result
        .stages
        .values()
        .any(|stage| stage.status == Status::Failed || !stage.errors.is_empty());
    if has_errors || std::io::stderr().is_terminal() {
        anstream::eprint!("{}", summary::format_run(pipeline.name(), &result));
    }
    print_output(&result, context.printer)?;
    let post_run_succeeded = is_recorded && is_reported && !result.has_failed_action;
    Ok(ExitStatus::from_status(result.data_status, post_run_succeeded))
}

/// Prints the whole result with `--json`, and otherwise the output of a run that passed.
fn print_output(result: &RunResult, printer: Printer) -> Result<(), Error> {
    if printer.json {
        printer.print_result(result, String::new);
        return Ok(());
    }
    if result.data_status != Status::Passed {
        return Ok(());
    }
    let output = result.output.get();
    if std::io::stdout().is_terminal()
        && let Ok(value) = serde_json::from_str::<serde_json::Value>(output)
    {
        return printer.print_data(&format!("{value:#}"));
    }
    printer.print_data(output)
}
