//! `check` on unbounded inputs.

mod kafka;
mod pipes;
mod pubsub;
mod pubsub_leases;

use std::{
    collections::BTreeSet,
    net::TcpListener,
    process::{Child, Command},
};

use serde_json::Value;

use crate::{
    harness::{CommandOutput, TestDirectory, wait_until},
    web::run_curl,
};

const CONTRACT: &str = "{fields: {id: {type: int, required: true}, kind: {type: string, normalize: [lower], one_of: [a]}}, threshold: 0, allow_empty: true}";

fn create_project() -> TestDirectory {
    TestDirectory::with_files(&[("c.yaml", CONTRACT)])
}

/// Returns the JSON event `id`, which is invalid if `id` is a multiple of 20.
fn format_event(id: usize) -> String {
    format!(r#"{{"id":"{id}","kind":"{}"}}"#, if id.is_multiple_of(20) { "b" } else { "A" })
}

/// Asserts that each of `event_count` events is in the expected output, and returns the number of
/// duplicates.
fn count_duplicates(event_count: usize, clean: &[Value], rejects: &[Value]) -> usize {
    let (invalid_ids, valid_ids): (BTreeSet<_>, _) =
        (0..event_count).partition(|id| id.is_multiple_of(20));
    assert_eq!(valid_ids.symmetric_difference(&collect_ids(clean)).count(), 0);
    assert_eq!(invalid_ids.symmetric_difference(&collect_ids(rejects)).count(), 0);

    clean.len() + rejects.len() - event_count
}

fn collect_ids(records: &[Value]) -> BTreeSet<usize> {
    records
        .iter()
        .map(|record| record["id"].to_string().trim_matches('"').parse().unwrap())
        .collect()
}

fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn fetch_metric<T: std::str::FromStr>(port: u16, name: &str) -> Option<T> {
    let metrics = run_curl(&format!("http://127.0.0.1:{port}/metrics"), &[]);
    metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}

/// A process that is killed when it is dropped.
struct StreamProcess(Option<Child>);

impl StreamProcess {
    fn start(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    /// Polls until `condition` is true. Panics with the process's standard error if it exits first.
    #[track_caller]
    fn wait_until(&mut self, mut condition: impl FnMut() -> bool) {
        wait_until(|| {
            if self.0.as_mut().unwrap().try_wait().unwrap().is_some() {
                panic!("the process exited early: {}", Self(self.0.take()).wait_for_exit().stderr);
            }
            condition()
        });
    }

    /// Sends SIGTERM, and waits for the process to exit.
    fn terminate(self) -> CommandOutput {
        let process_id = self.0.as_ref().unwrap().id().to_string();
        assert!(Command::new("kill").arg(process_id).status().unwrap().success());
        self.wait_for_exit()
    }

    fn wait_for_exit(mut self) -> CommandOutput {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for StreamProcess {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

#[test]
fn invalid_stream_options_are_refused_before_connecting() {
    let directory = create_project();
    directory.write_file("u.yaml", "fields: {id: {type: int, unique: true}}");
    directory.write_file("a.jsonl", "{}");

    for (arguments, expected_text) in [
        ("kafka://127.0.0.1:1/t -c c.yaml", "?group=NAME"),
        ("kafka://127.0.0.1:1/t?group= -c c.yaml", "?group=NAME"),
        ("kafak://127.0.0.1:1/t -c c.yaml", "kafka, pubsub"),
        ("kafka://127.0.0.1:1/t?group=g -c u.yaml", "--horizon"),
        ("kafka://127.0.0.1:1/t?group=g -c c.yaml --out o.jsonl", "--rejects"),
        ("kafka://127.0.0.1:1/t?group=g a.jsonl -c c.yaml", "only input"),
        ("kafka://127.0.0.1:1/t?group=g&format=avro -c c.yaml", "registry=URL"),
        (
            "kafka://127.0.0.1:1/t?group=g&enable.auto.commit=true -c c.yaml",
            "could cause data loss",
        ),
        ("kafka://127.0.0.1:1/t?group=g&sasl.pasword=not-a-secret -c c.yaml", "sasl.pasword"),
        ("kafka://127.0.0.1:1/t?group=g&sasl.password=a&not-a-secret -c c.yaml", "%26"),
        ("a.jsonl -c c.yaml --window 1s", "--window requires a topic or a pipe"),
    ] {
        directory.run(&format!("check {arguments}")).assert_exit(2, expected_text);
    }
}
