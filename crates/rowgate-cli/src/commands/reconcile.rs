//! `rowgate reconcile` and `rowgate action`.

use rowgate::{Error, result::Status};
use rowgate_orchestration::{Outcome, Runner, Sides, Store, build_outcome_report, create_runner};

use crate::{
    context::{Context, ExitStatus},
    options::{ReportArgs, ResourceArgs},
    summary,
    terminal::print_warning,
};

const EXAMPLES: &str = "\
LEFT measures the source and waits. RIGHT measures the target and compares. BOTH does the two at once.
Y runs the validation's on_pass or on_fail. The default is BOTH N.

Examples:
  Around a nightly load:
    rowgate reconcile ORDERS LEFT --var day=2027-01-03
    rowgate reconcile ORDERS RIGHT Y --var day=2027-01-03

  Everything in the store, with alerts:
    rowgate reconcile --all BOTH Y";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "rowgate reconcile [OPTIONS] <CODE|--all> [LEFT|RIGHT|BOTH] [Y|N]")]
pub struct Args {
    /// The validation's code, the side, and whether to run its action
    #[arg(value_name = "ARGUMENT", required_unless_present = "all")]
    arguments: Vec<String>,
    /// Run every stored validation
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    resources: ResourceArgs,
}

#[derive(clap::Args)]
pub struct ActionArgs {
    /// The action's code
    code: String,
    #[command(flatten)]
    resources: ResourceArgs,
}

/// The `--json` output.
#[derive(serde::Serialize)]
struct OutcomeWithStatus<'a> {
    status: Status,
    #[serde(flatten)]
    outcome: &'a Outcome,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus, Error> {
    context.open_reports(&args.reports, [], Vec::new())?;
    let mut arguments = args.arguments.iter().map(String::as_str).peekable();
    let code = if args.all { None } else { arguments.next() };
    let sides = arguments.peek().and_then(|argument| Sides::from_name(&argument.to_lowercase()));
    if sides.is_some() {
        arguments.next();
    }
    let sides = sides.unwrap_or(Sides::Both);
    let runs_actions = parse_action_flag(&arguments.collect::<Vec<_>>().join(" "))?;

    run_with_runner(args.resources, context, |runner| match code {
        Some(code) => runner.reconcile(code, sides, runs_actions),
        None => runner.reconcile_all(sides, runs_actions),
    })
}

pub fn run_action(args: ActionArgs, context: &Context) -> Result<ExitStatus, Error> {
    run_with_runner(args.resources, context, |runner| runner.run_action(&args.code))
}

fn parse_action_flag(text: &str) -> Result<bool, Error> {
    match text.to_lowercase().as_str() {
        "y" => Ok(true),
        "n" | "" => Ok(false),
        other => Err(Error::InvalidUsage(format!(
            "expected LEFT, RIGHT or BOTH and then Y or N, not `{other}`"
        ))),
    }
}

/// Runs `job` against the store, then prints and reports its outcome.
fn run_with_runner(
    resources: ResourceArgs,
    context: &Context,
    job: impl FnOnce(&Runner<'_>) -> Result<Outcome, Error>,
) -> Result<ExitStatus, Error> {
    let store = context.find_store()?.ok_or_else(Store::missing_error)?;
    let outcome = job(&create_runner(&store, context.variables.clone(), resources.into()))?;

    let output = OutcomeWithStatus { status: outcome.overall_status(), outcome: &outcome };
    context.printer.print_result(&output, || summary::format_outcome(&outcome));
    if context.printer.json {
        // Errors go to standard error as well, as they do for the other commands.
        for validation in &outcome.validations {
            let row = &validation.row;
            if row.status == Status::Error {
                print_warning(&format!("{}: {}", row.code, row.message));
            }
        }
    }
    let is_reported = context.write_reports(&output, || build_outcome_report(&outcome));
    let post_run_succeeded = is_reported && !outcome.has_failed_action();
    Ok(ExitStatus::from_status(outcome.validation_status(), post_run_succeeded))
}
