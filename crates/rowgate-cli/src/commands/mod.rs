//! The subcommands. Each module holds the arguments of its commands and runs them.

mod check;
mod contracts;
mod diff;
mod infer;
mod reconcile;
mod run;
mod serve;
mod store;
mod test;

use clap::Subcommand;
use rowgate::Error;

use crate::context::{Context, ExitStatus};

#[derive(Subcommand)]
pub enum Command {
    /// Validate records against a contract, and split them into clean records and rejects
    Check(Box<check::Args>),
    /// Infer a contract that the input passes
    Infer(infer::Args),
    /// Report whether a contract change breaks producers or consumers
    Compat(contracts::CompatArgs),
    /// Export a contract to another standard
    Export(contracts::ExportArgs),
    /// Print the JSON Schema of a Rowgate file type, for editors
    Schema {
        #[arg(value_parser = rowgate_orchestration::FILE_KINDS, default_value = "contract")]
        kind: String,
    },
    /// Run the examples of every rule in a contract
    Test(test::Args),
    /// Compare two data sets row by row
    Diff(Box<diff::Args>),
    /// Load connections, validations, actions, contracts and workflows into the store
    Apply(store::ApplyArgs),
    /// Run a stored source-to-target validation
    Reconcile(reconcile::Args),
    /// Run a stored action
    Action(reconcile::ActionArgs),
    /// Run a pipeline or a workflow, and print its output
    Run(run::Args),
    /// List past runs
    History(store::HistoryArgs),
    /// Serve the web pages and the HTTP API, and run schedules
    Serve(serve::Args),
    /// Print a shell completion script
    #[command(
        after_help = "Example:\n  rowgate completions bash > ~/.local/share/bash-completion/completions/rowgate"
    )]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Whether standard output carries records, so that the summary must go to standard error.
    pub fn writes_records_to_stdout(&self) -> bool {
        match self {
            Self::Check(args) => args.writes_to_stdout(),
            Self::Diff(args) => args.writes_to_stdout(),
            _ => false,
        }
    }

    /// Runs the command. `describe_cli` builds the definition for which completions are generated.
    pub fn run(
        self,
        context: &Context,
        describe_cli: fn() -> clap::Command,
    ) -> Result<ExitStatus, Error> {
        match self {
            Self::Check(args) => check::run(*args, context),
            Self::Infer(args) => infer::run(args, context),
            Self::Compat(args) => contracts::run_compat(&args, context),
            Self::Export(args) => contracts::run_export(&args, context),
            Self::Schema { kind } => contracts::print_schema(&kind, context),
            Self::Test(args) => test::run(args, context),
            Self::Diff(args) => diff::run(*args, context),
            Self::Apply(args) => store::run_apply(&args, context),
            Self::Reconcile(args) => reconcile::run(args, context),
            Self::Action(args) => reconcile::run_action(args, context),
            Self::Run(args) => run::run(args, context),
            Self::History(args) => store::run_history(args, context),
            Self::Serve(args) => serve::run(args, context),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut describe_cli(), "rowgate", &mut script);
                context.printer.print_text(&String::from_utf8_lossy(&script));
                Ok(ExitStatus::Passed)
            }
        }
    }
}
