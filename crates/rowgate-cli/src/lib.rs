//! The `rowgate` command line, which both the binary and the Python package start.

mod commands;
mod context;
mod logging;
mod options;
mod progress;
mod signals;
mod stage_progress;
pub mod summary;
mod terminal;

use std::{
    ffi::OsString,
    panic::{AssertUnwindSafe, catch_unwind},
};

use clap::{CommandFactory, Parser};
use rowgate::Error;

use crate::{
    commands::Command,
    context::{Context, EXIT_STATUS_HELP, ExitStatus},
    logging::LogArgs,
    terminal::Printer,
};

/// Stops bad data before it is loaded.
#[derive(Parser)]
#[command(name = "rowgate", version, after_help = EXIT_STATUS_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
    /// Set ${NAME} in contracts, definitions and locations; may be repeated
    #[arg(long = "var", global = true, value_name = "NAME=VALUE", value_parser = options::parse_assignment)]
    assignments: Vec<(String, String)>,
    /// The store: a file or a PostgreSQL URL [default: $ROWGATE_STORE, or the nearest .rowgate/store.db]
    #[arg(long, global = true, value_name = "LOCATION")]
    store: Option<String>,
    #[command(flatten)]
    logging: LogArgs,
}

/// Runs the command line and returns the exit code. `arguments` starts with the program name.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            // A usage error quotes the argument, which may be a URL with a password.
            let message = error.render().ansi().to_string();
            anstream::eprint!("{}", rowgate::frontend::redact_credentials(&message));
            return ExitStatus::CouldNotRun.into();
        }
        Err(help) => help.exit(),
    };
    cli.logging.install_subscriber();
    signals::install_signal_handlers();

    let printer = Printer { json: cli.json, use_stderr: cli.command.writes_records_to_stdout() };
    let context = Context::new(printer, cli.assignments.into_iter().collect(), cli.store);
    let error = match catch_unwind(AssertUnwindSafe(|| cli.command.run(&context, Cli::command))) {
        Ok(Ok(exit_status)) => return exit_status.into(),
        Ok(Err(error)) => error,
        Err(_) => Error::Internal("the command panicked".to_owned()),
    };
    context.write_error_reports(&error);
    printer.print_error(&error);
    ExitStatus::CouldNotRun.into()
}
