//! Triggers. The tests simulate elapsed time by decreasing the timestamps in the store.

use std::time::Duration;

use super::Server;
use crate::{
    harness::{TestDirectory, wait_for_value, wait_until},
    servers::{self, Database, open_sqlite},
};

/// Builds a workflow that appends a line to the file `ran`, and then blocks until the file `go`
/// exists or its directory is deleted.
fn build_workflow(trigger: &str) -> String {
    let code = "echo x >> ran; until [ -e go ] || [ ! -e ran ]; do sleep 0.05; done";
    format!(
        "slug: w\n{trigger}\ncode_blocks: [{{slug: b, language: bash, code: '{code}'}}]\nnodes: [{{id: n, type: codeblock, component_ref: b}}]"
    )
}

/// Builds a daily schedule that is due in the current minute, so that it is not due again during a
/// test.
fn build_due_workflow() -> String {
    let now = jiff::Timestamp::now().strftime("%-M %-H");
    build_workflow(&format!(
        "trigger_type: schedule\ntrigger_config: {{cron_expression: '{now} * * *'}}"
    ))
}

fn rewind_schedule(store: &Database, seconds: u32) {
    wait_for_value(|| store.run_sql("select reached from etl_schedules").pop());
    store.run_sql(&format!("update etl_schedules set reached = reached - {seconds}"));
}

fn wait_for_workflow_start(directory: &TestDirectory) {
    wait_until(|| directory.contains_file("ran"));
}

#[test]
fn webhook_trigger_has_a_scoped_token_and_runs_never_overlap() {
    let directory = TestDirectory::new();
    let server = Server::start(&directory, "");
    server.request_json("POST /api/workflows", &build_workflow("trigger_type: webhook"), 201);

    let path = server.request_json("GET /api/workflows/w/outline", "", 200)["webhook"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        server.send_request(&format!("POST {}", path.replace("/webhook", "/runs")), &[]).0,
        401
    );
    assert_eq!(
        server.send_request(&format!("POST {}", path.replace("/w/", "/other/")), &[]).0,
        401
    );

    for expected_status in [202, 409] {
        assert_eq!(server.send_request(&format!("POST {path}"), &["-d", "{}"]).0, expected_status);
    }

    server.request_json("POST /api/workflows/w/runs", "", 409);
    directory.write_file("go", "");
    assert!(server.wait_for_runs("w", 1)[0].starts_with("passed"));
    assert_eq!(server.request_json("POST /api/workflows/w/runs", "", 200)["status"], "passed");
    assert_eq!(directory.read_file("ran"), "x\nx\n");
}

#[test]
fn missed_overlapping_and_interrupted_runs_are_recorded() {
    let directory = TestDirectory::new();
    let text = build_due_workflow();
    let server = Server::start(&directory, "");
    let store = open_sqlite(&directory, ".rowgate/store.db");
    server.request_json("POST /api/workflows", &text.replace("* * *", "30 2 *"), 422);
    server.request_json("POST /api/workflows", &text, 201);
    rewind_schedule(&store, 3 * 86_400 + 600);
    wait_for_workflow_start(&directory);
    assert!(
        server.wait_for_runs("w", 1)[0].starts_with("error: missed 3 times while no server ran")
    );
    rewind_schedule(&store, 600);
    assert!(server.wait_for_runs("w", 2)[1].starts_with("skipped: the run was due at"));
    drop(server);
    store.run_sql("update etl_running set heard = heard - 600");
    assert_eq!(
        Server::start(&directory, "").wait_for_runs("w", 3)[2],
        "error: the run was interrupted: its server stopped, and its lease expired"
    );
    assert_eq!(directory.read_file("ran"), "x\n");
}

define_tests!(two_servers_on_one_store_run_each_occurrence_once: with_postgres);
fn two_servers_on_one_store_run_each_occurrence_once() {
    let postgres = servers::get_postgres();

    let directory = TestDirectory::with_files(&[("go", "")]);
    let store = postgres.create_database("two_servers");
    let servers = [(); 2].map(|()| Server::start(&directory, &format!("--store {}", store.url)));
    servers[0].request_json("POST /api/workflows", &build_due_workflow(), 201);

    for round in 1..=5 {
        rewind_schedule(&store, 600);
        servers[1].wait_for_runs("w", round);
    }

    // Both servers poll their schedules at least once more in this interval.
    std::thread::sleep(Duration::from_millis(1_500));
    assert_eq!(directory.read_file("ran"), "x\n".repeat(5));
    assert_eq!(store.run_sql("select status from etl_runs where command = 'run'"), ["passed"; 5]);
    assert_eq!(
        servers[0].request_json("GET /api/overview", "", 200)["subjects"][0]["recent"],
        serde_json::json!(vec!["passed"; 5])
    );
}
