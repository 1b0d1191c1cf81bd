//! Runs the library on files in a temporary directory.

use std::{cell::Cell, fs, num::NonZeroUsize, ops::RangeInclusive, path::PathBuf};

use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
use rowgate::{Check, Error, Loader, Location, Plan, Variables, result::CheckResult};
use serde_json::Value;

/// A check, with its contract, input and outputs in a temporary directory.
pub struct Job {
    pub directory: tempfile::TempDir,
    pub check: Check,
    pub variables: Vec<(String, String)>,
    pub tags: Vec<String>,
}

/// The result of a check, and the contents of its output files.
pub struct CheckOutput {
    pub result: CheckResult,
    pub clean: String,
    pub rejects: String,
    pub violations: String,
}

impl Job {
    /// Creates a check of the file `input` with a threshold of 0. The clean records and the rejects
    /// are written in the format of `extension`.
    pub fn new(contract: &str, input: &str, data: impl AsRef<[u8]>, extension: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut job =
            Self { directory, check: Check::default(), variables: Vec::new(), tags: Vec::new() };
        job.write_file("contract.yaml", contract);
        job.write_file(input.split('#').next().unwrap(), data);
        job.check = Check {
            out: Some(job.resolve_location(&format!("clean.{extension}"))),
            rejects: Some(job.resolve_location(&format!("rejects.{extension}"))),
            violations: Some(job.resolve_location("violations.jsonl")),
            threshold: Some("0".parse().unwrap()),
            ..Check::new(vec![job.resolve_location(input)])
        };
        job
    }

    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn resolve_location(&self, name: &str) -> Location {
        Location::parse(self.resolve_path(name).to_str().unwrap()).unwrap()
    }

    pub fn write_file(&self, name: &str, data: impl AsRef<[u8]>) {
        fs::create_dir_all(self.resolve_path(name).parent().unwrap()).unwrap();
        fs::write(self.resolve_path(name), data).unwrap();
    }

    pub fn with_chunking(mut self, chunk_bytes: usize, thread_count: usize) -> Self {
        self.check.resources.chunk_bytes = NonZeroUsize::new(chunk_bytes);
        self.check.resources.threads = NonZeroUsize::new(thread_count);
        self
    }

    pub fn compile_plan(&self) -> Result<Plan, Error> {
        let variables: Variables = self.variables.iter().cloned().collect();
        Loader { variables, tags: self.tags.clone(), python: None }
            .contract(self.resolve_path("contract.yaml").to_str().unwrap())
    }

    pub fn try_run(&self) -> Result<CheckOutput, String> {
        let strip_directory =
            |text: String| text.replace(&format!("{}/", self.directory.path().display()), "");
        let result = self.compile_plan().and_then(|plan| self.check.run(&plan));
        let result = result.map_err(|error| strip_directory(error.to_string()))?;
        let read_output = |output: &Option<Location>| {
            let path = output.as_ref().and_then(Location::path);
            strip_directory(path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default())
        };
        let Check { out, rejects, violations, .. } = &self.check;
        Ok(CheckOutput {
            result,
            clean: read_output(out),
            rejects: read_output(rejects),
            violations: read_output(violations),
        })
    }

    pub fn run(&self) -> CheckOutput {
        self.try_run().unwrap_or_else(|error| panic!("{error}"))
    }

    /// Runs a check that must end in an error, and returns the error message.
    pub fn expect_error(&self) -> String {
        self.try_run().err().expect("the check should return an error")
    }
}

pub fn run_check(contract: &str, input: &str, data: impl AsRef<[u8]>) -> CheckOutput {
    Job::new(contract, input, data, "jsonl").run()
}

pub fn parse_json_lines(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl CheckOutput {
    pub fn list_reasons(&self) -> Vec<String> {
        let get_reason = |reject: &Value| reject["error_reason"].as_str().unwrap().to_owned();
        parse_json_lines(&self.rejects).iter().map(get_reason).collect()
    }

    pub fn format_problems(&self) -> String {
        self.result.problems.iter().map(|problem| problem.message.clone() + "\n").collect()
    }

    /// Returns the passed, failed and skipped counts of the rule `rule_name`.
    pub fn get_rule_counts(&self, rule_name: &str) -> [u64; 3] {
        let Some(rule) = self.result.rules.iter().find(|rule| rule.name == rule_name) else {
            let names: Vec<_> = self.result.rules.iter().map(|rule| &rule.name).collect();
            panic!("no rule is named `{rule_name}`; the rules are {names:?}");
        };
        [rule.passed, rule.failed, rule.skipped]
    }
}

/// Checks each JSON value in `cases` against `field`. An expected value is the clean JSON, or `!`
/// followed by a substring of the rejection reason.
#[track_caller]
pub fn assert_values(field: &str, settings: &str, cases: &[(&str, &str)]) {
    for (value, expected) in cases {
        let contract = format!("fields: {{v: {field}}}\n{settings}");
        let output = run_check(&contract, "in.jsonl", format!("{{\"v\":{value}}}\n"));
        let description = format!("input {value}, output {}{}", output.clean, output.rejects);
        match expected.strip_prefix('!') {
            Some(expected_text) => assert!(
                output.list_reasons().iter().any(|reason| reason.contains(expected_text)),
                "{description}"
            ),
            None => assert_eq!(output.clean, format!("{{\"v\":{expected}}}\n"), "{description}"),
        }
    }
}

/// Serializes the result and every output of `job`, without the path of its directory.
pub fn serialize_output(output: &CheckOutput, job: &Job) -> String {
    let result = serde_json::to_string(&output.result).unwrap();
    let result = result.replace(job.directory.path().to_str().unwrap(), "");
    [result.as_str(), &output.clean, &output.rejects, &output.violations].join("\n--\n")
}

/// Counts the generated cases that reach the behaviour that a property is about.
#[derive(Default)]
pub struct Coverage {
    covered_count: Cell<u32>,
    total_count: Cell<u32>,
}

impl Coverage {
    pub fn record_case(&self, is_covered: bool) {
        self.covered_count.update(|count| count + u32::from(is_covered));
        self.total_count.update(|count| count + 1);
    }

    /// Asserts that the percentage of covered cases is in `expected_percent`.
    #[track_caller]
    pub fn assert_percent(&self, expected_percent: RangeInclusive<u32>) {
        let percent = 100 * self.covered_count.get() / self.total_count.get();
        assert!(
            expected_percent.contains(&percent),
            "{percent}% of the cases are covered, expected {expected_percent:?}"
        );
    }
}

/// Returns a deterministic configuration that runs `cases` cases.
pub fn build_proptest_config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(20_270_103),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
