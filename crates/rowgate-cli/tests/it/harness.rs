//! Runs the real binary in a temporary directory.

use std::{
    fs,
    path::Path,
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use crate::servers::PASSWORD;

pub const BINARY: &str = env!("CARGO_BIN_EXE_rowgate");

const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The working directory of a test, which is deleted on drop.
pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Creates a directory from pairs of a file name and its contents.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let directory = Self::new();
        for (name, contents) in files {
            directory.write_file(name, contents);
        }
        directory
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// Writes `contents` to the file `name`, and creates its parent directories.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn contains_file(&self, name: &str) -> bool {
        self.path().join(name).exists()
    }

    /// Returns the sorted names of the top-level entries.
    pub fn list_file_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Builds a `rowgate` command with piped standard streams. `arguments` is split at spaces.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split(' ')).current_dir(self.path());
        command.env_remove("ROWGATE_STORE").env("NO_PROXY", "127.0.0.1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `rowgate` to completion. `arguments` is split at spaces.
    pub fn run(&self, arguments: &str) -> CommandOutput {
        run_command(&mut self.build_command(arguments))
    }

    /// Checks `input` against `c.yaml`. Each of `extra_arguments` may contain spaces.
    pub fn run_check(&self, input: &str, extra_arguments: &[&str]) -> CommandOutput {
        run_command(self.build_command("check -c c.yaml").arg(input).args(extra_arguments))
    }

    /// Returns the clean records of `input` as JSON Lines, and asserts that the check passes.
    #[track_caller]
    pub fn read_clean_records(&self, input: &str) -> String {
        self.run_check(input, &["--out=-?format=jsonl"]).assert_exit(0, "").stdout
    }
}

/// The exit status and the output of a finished process.
pub struct CommandOutput {
    /// `None` if a signal terminated the process.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Parses standard output as JSON.
    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Asserts the exit status, and that the output contains `expected_text` and no password.
    #[track_caller]
    pub fn assert_exit(self, expected_status: i32, expected_text: &str) -> Self {
        let output = format!("{}{}", self.stdout, self.stderr);
        assert!(
            self.status == Some(expected_status) && contains_phrase(&output, expected_text),
            "expected exit status {expected_status} and `{expected_text}`, got {:?}: {output}",
            self.status
        );
        assert!(!output.contains(PASSWORD), "the output contains the password: {output}");
        self
    }
}

/// Whether `text` contains `phrase` other than inside a number: `0 records` is not in `500 records`.
fn contains_phrase(text: &str, phrase: &str) -> bool {
    if !phrase.starts_with(|first: char| first.is_ascii_digit()) {
        return text.contains(phrase);
    }

    text.match_indices(phrase).any(|(offset, _)| {
        let preceding_text = text[..offset].trim_end_matches(',');
        !preceding_text.ends_with(|last: char| last.is_ascii_digit())
    })
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

pub fn run_command(command: &mut Command) -> CommandOutput {
    command.output().unwrap().into()
}

/// Calls `poll` until it returns a value. Panics after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_for_value<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < WAIT_TIMEOUT, "the condition was not met in {WAIT_TIMEOUT:?}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Polls until `condition` is true. Panics after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    wait_for_value(|| condition().then_some(()));
}
