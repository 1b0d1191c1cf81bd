//! `run`: code blocks, timeouts, signals and the store.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{TestDirectory, wait_until};

fn build_code_stage(id: &str, language: &str, code: &str, extra_settings: Value) -> Value {
    let mut stage =
        json!({"id": id, "component": "code", "config": {"language": language, "code": code}});
    stage.as_object_mut().unwrap().extend(extra_settings.as_object().cloned().unwrap_or_default());
    stage
}

fn create_pipeline(stages: &[Value]) -> TestDirectory {
    TestDirectory::with_files(&[("p.json", &json!({"name": "p", "stages": stages}).to_string())])
}

#[test]
fn independent_stages_run_concurrently() {
    // Each stage exits only after the other has started.
    let build_barrier_stage = |id: &str, other_id: &str| {
        build_code_stage(
            id,
            "bash",
            &format!("touch {id}; until test -e {other_id}; do sleep 0.01; done"),
            json!({"timeout": "60s"}),
        )
    };
    create_pipeline(&[build_barrier_stage("a", "b"), build_barrier_stage("b", "a")])
        .run("run p.json")
        .assert_exit(0, "null");
}

#[test]
fn values_pass_through_each_language_as_data() {
    let directory = create_pipeline(&[
        build_code_stage(
            "py",
            "python",
            "import datetime\ndef main(rows):\n    print('noise')\n    return [{**row, 'on': datetime.date(2027, 1, 3)} for row in rows]",
            Value::Null,
        ),
        build_code_stage("sh", "bash", "echo \"${word}\" > word; cat", json!({"depends_on": "py"})),
        build_code_stage(
            "sql",
            "sql",
            "select s, n, \"on\" + interval '1 day' as next from input",
            json!({"depends_on": "sh"}),
        ),
    ]);
    let output = directory
        .run(r#"run p.json --var word=$(id) --input [{"s":"é\"$(id)","n":9007199254740993}]"#)
        .assert_exit(0, "noise");
    assert_eq!(
        output.parse_json(),
        json!([{"s": "é\"$(id)", "n": 9007199254740993u64, "next": "2027-01-04"}])
    );
    assert_eq!(directory.read_file("word"), "$(id)\n".to_owned());

    for (language, text, expected_text) in [
        ("python", "def main(rows):\n    raise ValueError('bad row')", "ValueError on line 2"),
        ("python", "def main():\n    return float('nan')", "ValueError"),
        ("python", "import os\nos._exit(0)", "Python ended with exit status: 0"),
        ("bash", "false | cat; echo 1", "bash ended with exit status: 1"),
    ] {
        let directory = create_pipeline(&[build_code_stage("x", language, text, Value::Null)]);
        assert_eq!(directory.run("run p.json").assert_exit(2, expected_text).stdout, "");
    }
}

#[test]
fn stage_is_retried_after_an_error_or_a_timeout() {
    let flaky_script =
        "echo x >> tries; test $(wc -l < tries) -gt 1 || sleep 600; test $(wc -l < tries) -gt 2";
    let result = create_pipeline(&[build_code_stage(
        "x",
        "bash",
        flaky_script,
        json!({"timeout": "2s", "retries": 2}),
    )])
    .run("run p.json --json")
    .assert_exit(0, "")
    .parse_json();
    assert_eq!(result["stages"]["x"]["tries"], 3);

    let blocked_directory = create_pipeline(&[
        json!({"id": "x", "component": "load", "timeout_ms": 200, "config": {"data": "pipe.csv", "out": "out.csv"}}),
    ]);
    assert!(
        Command::new("mkfifo")
            .arg(blocked_directory.path().join("pipe.csv"))
            .status()
            .unwrap()
            .success()
    );
    blocked_directory.run("run p.json").assert_exit(2, "exceeded its timeout of 200ms");
    assert_eq!(blocked_directory.list_file_names(), ["p.json", "pipe.csv"]);
}

#[test]
fn sigint_terminates_child_processes_and_removes_temp_files() {
    let directory = create_pipeline(&[
        build_code_stage("q", "sql", "select 1 as n", Value::Null),
        build_code_stage(
            "x",
            "bash",
            "sleep 600 & touch started; wait",
            json!({"depends_on": "q"}),
        ),
    ]);
    let child = directory.build_command("run p.json --temp-dir .").spawn().unwrap();
    wait_until(|| directory.contains_file("started"));
    assert!(
        Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success()
    );
    // Standard error closes only after `sleep` has exited too.
    assert_eq!(child.wait_with_output().unwrap().status.code(), None);
    assert_eq!(directory.list_file_names(), ["p.json", "started"]);
}

#[test]
fn action_starts_a_stored_workflow_and_the_run_is_recorded() {
    let definitions = "\
validations:
  - {slug: coded, rule_type: schema_validation, config: {schema_ref: result}}
  - {code: COUNT, kind: row_count, left: a.csv, right: a.csv, on_pass: NEXT}
schemas: [{slug: result, schema: {properties: {code: {const: COUNT}}}}]
code_blocks: [{slug: keep, language: bash, code: cat > kept}]
workflows:
  - slug: after
    nodes: [{id: gate, type: validation, component_ref: coded}, {id: keep, type: codeblock, component_ref: keep}]
    edges: [{source: gate, target: keep}]
actions: [{code: NEXT, run: after}, {code: AGAIN, run: loop.yaml}]";
    let recursive_pipeline = "stages: [{id: a, component: action, config: {code: AGAIN}}]";
    let directory = TestDirectory::with_files(&[
        ("etl.yaml", definitions),
        ("a.csv", "n\n1\n"),
        ("loop.yaml", recursive_pipeline),
    ]);
    directory.run("apply etl.yaml").assert_exit(0, "1 workflow");
    directory.run("reconcile COUNT BOTH Y").assert_exit(0, "action NEXT (run) passed");
    assert!(directory.read_file("kept").contains("\"left_value\":1"));
    directory.run(r#"run after --input {"code":"private"}"#).assert_exit(1, "private");

    let history = directory.run("history after --json").assert_exit(0, "");
    let stages = &history.parse_json()["runs"][0]["result"]["stages"];
    assert_eq!([&stages["gate"]["status"], &stages["keep"]["status"]], ["failed", "skipped"]);
    assert!(stages["gate"]["seconds"].is_number() && !history.stdout.contains("private"));
    directory.run("run loop.yaml").assert_exit(3, "would run in a loop");
    directory
        .write_file("etl.yaml", definitions.replace("component_ref: keep", "component_ref: none"));
    directory.run("apply etl.yaml").assert_exit(2, "`none` is neither");
}
