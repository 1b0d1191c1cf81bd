//! The pipelines and workflows under `examples/`, each run in a copy of its directory.

use serde_json::{Value, json};

use crate::{
    harness::TestDirectory,
    servers::{self, open_sqlite},
};

fn copy_example(example: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    let example_path = format!("{}/../../examples/{example}", env!("CARGO_MANIFEST_DIR"));

    for entry in std::fs::read_dir(example_path).unwrap() {
        let entry = entry.unwrap();
        directory
            .write_file(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap());
    }

    directory
}

#[test]
fn members_pipeline_filters_and_summarizes_records() {
    let output = copy_example("members")
        .run("run pipeline.yaml --input members.json")
        .assert_exit(0, "")
        .parse_json();
    let list_ids = |key: &str| {
        output[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|member| member["id"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(list_ids("valid_records").len(), 5);
    assert_eq!(list_ids("active_users"), vec!["m-1", "m-2", "m-4"]);
    assert_eq!(list_ids("high_value_users"), vec!["m-1", "m-3"]);
    assert_eq!(
        output["summary"].to_string(),
        r#"{"members":5,"active":3,"high_value":2,"points":1500}"#
    );
    assert_eq!(
        output["valid_records"][3],
        json!({"id": "m-4", "email": "m4@example.com", "adult": null, "status": "active", "points": 0})
    );
}

#[test]
fn signups_workflow_alerts_on_invalid_input() {
    let directory = copy_example("signups");
    assert_eq!(
        directory.run("run workflow.yaml --input monday.json").assert_exit(0, "").parse_json(),
        json!([{"plan": "free", "reachable": 2}, {"plan": "team", "reachable": 1}])
    );

    let failed_result = directory
        .run("run workflow.yaml --input tuesday.json --json")
        .assert_exit(1, "too few sign-ups")
        .assert_exit(1, "record 3: missing email")
        .parse_json();
    assert_eq!(
        [&failed_result["stages"]["count"]["status"], &failed_result["stages"]["alert"]["status"]],
        ["skipped", "passed"]
    );
    directory.run("run workflow.yaml --graph").assert_exit(0, "n1 -->|\"not valid\"| n3");
}

#[test]
fn nightly_job_is_idempotent_and_alerts_on_failure() {
    let directory = copy_example("nightly");
    open_sqlite(&directory, "shop.db").run_sql(&directory.read_file("shop.sql"));
    directory.run("run nightly.yaml --dry-run").assert_exit(2, "--var day=");

    for _ in 0..2 {
        let output = directory.run("run nightly.yaml --var day=2027-01-03").assert_exit(0, "");
        assert_eq!(output.parse_json()[1]["takings"].to_string(), "120.10");
    }

    assert_eq!(directory.read_file("rejects-2027-01-03.csv").lines().count(), 2);
    directory.run("run nightly.yaml --var day=2027-01-04").assert_exit(1, "amount below 0");
    assert_eq!(
        open_sqlite(&directory, "mart.db")
            .run_sql("select day || city || sales || ' ' || takings from daily"),
        ["2027-01-03Ghent2 24.95", "2027-01-03Porto2 120.10"]
    );

    let alert: Value = serde_json::from_str(&directory.read_file("alerts.jsonl")).unwrap();
    assert_eq!(
        alert,
        json!({"code": "nightly", "status": "failed", "message": "gate: 1 record, 1 invalid"})
    );
}

define_tests!(nightly_job_runs_between_postgres_tables: with_postgres);
fn nightly_job_runs_between_postgres_tables() {
    let server = servers::get_postgres();
    let directory = copy_example("nightly");
    server.run_sql(&format!(
        "drop table if exists stores, sales, daily; {}",
        directory.read_file("shop.sql")
    ));

    let job = directory
        .read_file("nightly.yaml")
        .replace("sqlite:shop.db", "${url}")
        .replace("sqlite:mart.db", "${url}")
        .replace("amount as takings", "amount::numeric as takings");
    directory.write_file("nightly.yaml", job);
    directory
        .run(&format!("run nightly.yaml --var day=2027-01-03 --var url={}", server.url))
        .assert_exit(0, "Porto");
    assert_eq!(
        server.run_sql("select sum(takings) || ' ' || pg_typeof(min(sales)) from daily"),
        ["145.05 bigint"]
    );
}
