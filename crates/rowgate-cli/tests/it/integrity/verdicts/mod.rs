//! Verdicts, sensitive values and memory bounds.

mod aggregates;
mod compat;
mod error_limits;
mod hot_keys;
mod infer;
mod table_schemas;
mod variables;
mod xsd;

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::harness::{BINARY, CommandOutput, TestDirectory, run_command};

/// 256 MB for `--memory`, and 1 GB of headroom.
const DATA_LIMIT_MEGABYTES: usize = 1_280;

/// The binary under `RLIMIT_DATA`, so that it aborts if it maps more than `limit_megabytes`.
fn build_limited_command(
    directory: &TestDirectory,
    limit_megabytes: usize,
    arguments: &str,
) -> Command {
    let script = format!("ulimit -d {}; exec \"$@\"", limit_megabytes * 1024);
    let mut command = Command::new("sh");
    command.args(["-c", &script, "sh", BINARY]).args(arguments.split(' '));
    command.current_dir(directory.path()).env_remove("ROWGATE_STORE").stdin(Stdio::null());
    command
}

/// Runs the binary on two threads, under [`DATA_LIMIT_MEGABYTES`].
fn run_with_data_limit(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    let arguments = format!("{arguments} --threads 2");
    run_command(&mut build_limited_command(directory, DATA_LIMIT_MEGABYTES, &arguments))
}

fn read_json_lines(directory: &TestDirectory, name: &str) -> Vec<Value> {
    directory.read_file(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
