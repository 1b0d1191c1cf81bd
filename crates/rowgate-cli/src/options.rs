//! Argument groups and value parsers that several commands share.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::ValueHint;
use rowgate::{
    Loader, MemoryLimit, Resources, Variables,
    check::StreamOptions,
    frontend::{ENVIRONMENT_VARIABLE, Node, WAIVE_VARIABLE},
};

use crate::signals::get_drain_token;

#[derive(Clone, clap::Args)]
pub struct ContractArgs {
    /// Run only the contract's `rules` that have this tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// For a file gate: the ENV of the bucket ENV-config [default: $ROWGATE_ENVIRONMENT]
    #[arg(long, value_name = "ENV")]
    environment: Option<String>,
    /// Skip this constraint of an Open Data Contract, or `all` that cannot be enforced; may be repeated
    #[arg(long, value_name = "NAME")]
    waive: Vec<String>,
    /// The interpreter for Python rules [default: the active virtual environment's, or python3]
    #[arg(long, value_name = "PROGRAM", value_hint = ValueHint::ExecutablePath)]
    python: Option<PathBuf>,
}

impl ContractArgs {
    /// Builds a contract loader from these arguments and the `--var` values in `variables`.
    pub fn build_loader(&self, variables: &Variables) -> Loader {
        let mut variables = variables.clone();
        if let Some(environment) = &self.environment {
            variables.set(ENVIRONMENT_VARIABLE, environment.clone());
        }
        if !self.waive.is_empty() {
            variables.set(WAIVE_VARIABLE, self.waive.join(","));
        }
        Loader { variables, tags: self.tags.clone(), python: self.python.clone() }
    }
}

#[derive(Clone, clap::Args)]
pub struct ResourceArgs {
    /// The memory that keys and rows may use before they spill to disk, such as 256MB [default: half of the machine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<MemoryLimit>,
    /// The number of worker threads [default: one per core]
    #[arg(long, value_name = "COUNT")]
    threads: Option<NonZeroUsize>,
    /// The directory for temporary files
    #[arg(long, value_name = "DIRECTORY", value_hint = ValueHint::DirPath)]
    temp_dir: Option<PathBuf>,
}

impl From<ResourceArgs> for Resources {
    fn from(ResourceArgs { memory, threads, temp_dir }: ResourceArgs) -> Self {
        Self { memory, threads, temp_dir, ..Self::default() }
    }
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Streams")]
pub struct StreamArgs {
    /// Stop at the current end of the topic, and evaluate it as one input
    #[arg(long)]
    until_end: bool,
    /// The window over which thresholds and dataset rules are evaluated [default: 1m for a topic; all of a pipe]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    window: Option<Duration>,
    /// The minimum time for which `unique` retains a key
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    horizon: Option<Duration>,
    /// The interval at which outputs and offsets are committed [default: 1s for topics, 5s for tables, 1m for files]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    commit_every: Option<Duration>,
    /// Serve /metrics and /health on this loopback port, or at this address
    #[arg(long, value_name = "PORT|ADDRESS")]
    metrics: Option<String>,
}

impl From<StreamArgs> for StreamOptions {
    fn from(args: StreamArgs) -> Self {
        Self {
            until_end: args.until_end,
            window: args.window,
            horizon: args.horizon,
            commit_every: args.commit_every,
            metrics_address: args.metrics,
            drain: get_drain_token(),
            on_window: None,
        }
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct ReportArgs {
    /// Write a report as HTML (.html), JUnit (.xml), Markdown (.md) or JSON; may be repeated
    #[arg(long = "report", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub locations: Vec<String>,
}

impl ReportArgs {
    pub fn is_requested(&self) -> bool {
        !self.locations.is_empty()
    }
}

/// Parses `NAME=VALUE`.
pub fn parse_assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Parses a duration such as `30s` or `5m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    rowgate::runtime::cancellation::parse_duration(&Node::from_text("time", text))
        .map_err(|error| error.message)
}

/// Whether `location` names standard output.
pub fn is_stdout(location: &str) -> bool {
    location == "-" || location.starts_with("-?") || location == "/dev/stdout"
}
