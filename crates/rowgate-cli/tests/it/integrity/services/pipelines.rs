//! The overwrite guard for stages, reported commits, and the checks of `--dry-run` and `apply`.

use serde_json::json;

use crate::{harness::TestDirectory, servers::open_sqlite};

const INPUT: &str = "id\n1\nx\n";
const GATE: &str = "{id: gate, component: check, config: {data: in.csv, contract: c.yaml, threshold: 0, rejects: r.csv}}";
const CLEAN: &str = "data: '{{ stages.gate.output.clean }}'";

fn create_pipeline(definitions: &str, stages: &[&str]) -> TestDirectory {
    let stages: String = stages.iter().map(|stage| format!("  - {stage}\n")).collect();
    TestDirectory::with_files(&[
        ("p.yaml", &format!("{definitions}\nstages:\n{stages}")),
        ("c.yaml", "fields: {id: int}"),
        ("in.csv", INPUT),
    ])
}

fn format_load(id: &str, depends_on: &str, config: &str) -> String {
    format!("{{id: {id}, component: load, depends_on: [{depends_on}], config: {{{config}}}}}")
}

#[test]
fn stage_cannot_overwrite_what_an_ancestor_or_a_concurrent_stage_uses() {
    for (out, expected_error) in [
        ("in.csv", "which stage `gate` reads"),
        ("link.csv", "which stage `gate` reads"),
        ("./r.csv", "which stage `gate` writes"),
        ("c.yaml?format=csv", "which stage `gate` reads"),
        ("p.yaml?format=csv", "which the run reads"),
    ] {
        for depends_on in ["gate", ""] {
            let load = format_load("load", depends_on, &format!("data: [{{id: 5}}], out: '{out}'"));
            let directory = create_pipeline("", &[GATE, &load]);
            let path = directory.path();
            std::fs::hard_link(path.join("in.csv"), path.join("link.csv")).unwrap();
            directory.run("run p.yaml --dry-run").assert_exit(2, expected_error);
            directory.run("run p.yaml").assert_exit(2, expected_error);
            assert_eq!(directory.read_file("in.csv"), INPUT);
            assert_eq!(directory.list_file_names(), ["c.yaml", "in.csv", "link.csv", "p.yaml"]);
        }
    }
}

#[test]
fn stage_cannot_overwrite_the_input_of_the_run_or_a_file_of_a_glob() {
    let load = format_load("load", "", "data: [{id: 5}], out: in.csv");
    let directory = create_pipeline("", &[&load]);
    directory.run("run p.yaml --input in.csv").assert_exit(2, "which the run reads");

    let directory = create_pipeline("", &[&GATE.replace("in.csv", "'i*.csv'"), &load]);
    directory.run("run p.yaml").assert_exit(2, "which stage `gate` reads");
    assert_eq!(directory.read_file("in.csv"), INPUT);
}

#[test]
fn report_cannot_overwrite_what_a_stage_reads() {
    let directory = create_pipeline("", &[&format_load("load", "", "data: in.json, out: out.csv")]);
    directory.write_file("in.json", r#"[{"id":1}]"#);
    directory.run("run p.yaml --report in.json").assert_exit(2, "which this run uses");
    assert_eq!(directory.read_file("in.json"), r#"[{"id":1}]"#);
}

#[test]
fn overwrite_through_a_variable_or_a_nested_pipeline_is_refused() {
    let set =
        "{id: set, component: variable_set, depends_on: gate, config: {name: target, value: in}}";
    let load = format_load("load", "set", &format!("{CLEAN}, out: '${{target}}.csv'"));
    let directory = create_pipeline("", &[GATE, set, &load]);
    directory.run("run p.yaml").assert_exit(2, "which stage `gate` reads");
    assert_eq!(directory.read_file("in.csv"), INPUT);

    let action = "{id: nested, component: action, depends_on: gate, config: {code: NESTED}}";
    let directory = create_pipeline("actions: [{code: NESTED, run: nested.yaml}]", &[GATE, action]);
    let load = format_load("load", "", "data: [{id: 5}], out: in.csv");
    directory.write_file("nested.yaml", format!("stages: [{load}]"));
    directory.run("run p.yaml").assert_exit(3, "which stage `gate` reads");
    assert_eq!(directory.read_file("in.csv"), INPUT);
}

#[test]
fn stages_may_append_to_one_table_and_read_an_ancestors_output_but_not_replace_it() {
    let first = format_load("first", "", "data: [{id: 1}], out: 'sqlite:x.db#t', mode: replace");
    let second = format_load("second", "first", "data: [{id: 2}], out: 'sqlite:x.db#t'");
    let export = format_load("export", "second", "data: 'sqlite:x.db#t', out: all.csv");
    let directory = create_pipeline("", &[&first, &second, &export]);
    directory.run("run p.yaml").assert_exit(0, "");
    assert_eq!(directory.read_file("all.csv"), "id\n1\n2\n");

    let pipeline = directory.read_file("p.yaml");
    directory
        .write_file("p.yaml", pipeline.replace("[{id: 2}]", "[{id: 2}], replace_where: id > 0"));
    directory.run("run p.yaml").assert_exit(2, "which stage `first` writes");
    assert_eq!(open_sqlite(&directory, "x.db").run_sql("select id from t"), ["1", "2"]);
}

#[test]
fn run_that_ends_in_an_error_lists_the_stages_that_committed() {
    let load = format_load("load", "gate", &format!("{CLEAN}, out: out.csv"));
    let broken = format_load("broken", "load", "data: missing.csv, out: other.csv");
    let directory = create_pipeline("", &[GATE, &load, &broken]);
    let expected_text = "committed: gate (r.csv), load (out.csv)";
    let result = directory.run("run p.yaml --json").assert_exit(2, expected_text).parse_json();
    assert_eq!(result["stages"]["load"]["committed"], json!(["out.csv"]));
    assert_eq!(result["stages"]["broken"].get("committed"), None);

    let directory = create_pipeline("output: '{{ stages.load.output.a.b }}'", &[GATE, &load]);
    let error = directory
        .run("run p.yaml --json")
        .assert_exit(2, "committed before the error")
        .parse_json();
    assert_eq!(error["committed"], json!({"gate": ["r.csv"], "load": ["out.csv"]}));
}

#[test]
fn stage_that_has_committed_is_not_retried() {
    let gate =
        GATE.replace("r.csv", "'sqlite:x.db#bad'").replace("id: gate", "id: gate, retries: 1");
    let directory = create_pipeline("", &[&gate]);
    directory.run("apply c.yaml").assert_exit(0, "");
    open_sqlite(&directory, ".rowgate/store.db").run_sql(
        "create trigger refuse before insert on etl_runs begin select raise(abort, 'full'); end",
    );
    directory.run("run p.yaml").assert_exit(2, "committed: gate");
    assert_eq!(open_sqlite(&directory, "x.db").run_sql("select count(*) from bad"), ["1"]);
}

#[test]
fn pipeline_whose_last_action_fails_does_not_pass() {
    let action = "{id: last, component: action, config: {code: LAST}}";
    let directory = create_pipeline("actions: [{code: LAST, command: ['false']}]", &[action]);
    let output = directory.run("run p.yaml --json").assert_exit(3, "FAILED");
    assert!(!output.stderr.contains("PASSED"));
    assert_eq!(output.parse_json()["status"], "failed");

    let definitions = "actions: [{code: LAST, validation: COUNT}]
validations: [{code: COUNT, kind: row_count, left: in.csv, right: short.csv}]";
    let directory = create_pipeline(definitions, &[action]);
    directory.write_file("short.csv", "id\n1\n");
    directory.run("run p.yaml").assert_exit(1, "FAILED");
}

#[test]
fn dry_run_refuses_a_reference_that_cannot_resolve() {
    let export = format_load("export", "", "data: [{id: 1}], out: keys.csv");
    let gate = GATE.replace("id: gate", "id: gate, depends_on: export");
    let directory = create_pipeline("", &[&export, &gate]);
    directory.write_file("other.csv", "name\nx\n");

    for (location, expected_status, expected_text) in [
        ("missing.csv", 2, "`references` cannot be read"),
        ("other.csv", 2, "`references` cannot be read"),
        ("sqlite:missing.db#t", 2, "`references` cannot be read"),
        ("{{ stages.export.output }}", 2, "does not support templates"),
        ("${undefined_name}.csv", 2, "`undefined_name` is not defined"),
        ("keys.csv", 0, "ready to run"),
        ("in.csv", 0, "ready to run"),
    ] {
        let rule = format!("{{references: {{fields: [id], in: '{location}'}}}}");
        directory.write_file("c.yaml", format!("fields: {{id: int}}\nrules: [{rule}]"));
        directory.run("run p.yaml --dry-run").assert_exit(expected_status, expected_text);
    }

    assert_eq!(directory.list_file_names(), ["c.yaml", "in.csv", "other.csv", "p.yaml"]);
}

#[test]
fn apply_refuses_a_trigger_that_would_never_fire() {
    let stages = "stages: [{id: log, component: logger, config: {message: x}}]";
    let directory = TestDirectory::new();

    for (trigger, expected_error) in [
        ("trigger_type: bogus", "bogus"),
        ("trigger_type: schedule, trigger_config: {cron_expression: '0 25 * * *'}", "five fields"),
        (
            "trigger_type: schedule, trigger_config: {cron_expression: '0 0 30 2 *'}",
            "`0 0 30 2 *` never matches",
        ),
    ] {
        let workflow = format!("{{slug: w, {trigger}, {stages}}}");

        for text in [workflow.clone(), format!("workflows: [{workflow}]")] {
            directory.write_file("w.yaml", text);
            directory.run("apply w.yaml").assert_exit(2, expected_error);
        }
    }

    // A stored workflow with such a trigger blocks neither `apply` nor `run`.
    directory.write_file("w.yaml", format!("{{slug: w, trigger_type: manual, {stages}}}"));
    directory.run("apply w.yaml").assert_exit(0, "");
    open_sqlite(&directory, ".rowgate/store.db")
        .run_sql("update etl_definitions set body = replace(body, 'manual', 'bogus')");
    directory.write_file("c.yaml", "fields: {id: int}");
    directory.run("apply c.yaml").assert_exit(0, "");
    directory.run("run w").assert_exit(0, "");
}
