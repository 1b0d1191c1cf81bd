//! An unused variable is refused if one with a similar name fell back on its default.

use crate::harness::TestDirectory;

const REFUSAL: &str = "`leats` is not used, and `least` fell back on its default";

fn create_directory() -> TestDirectory {
    let contract = r#"
vars: {least: 0}
fields: {n: int}
rules: [{field: n, min: "${least}", examples: [{input: {n: 5}, expected: pass}]}]"#;
    TestDirectory::with_files(&[("c.yaml", contract), ("in.csv", "n\n5\n")])
}

#[test]
fn misspelled_variable_is_refused_by_each_command() {
    let directory = create_directory();
    directory.write_file("child.yaml", "extends: c.yaml");

    for command in [
        "check in.csv -c c.yaml",
        "check in.csv -c child.yaml",
        "diff in.csv in.csv -c c.yaml",
        "test c.yaml",
        "compat c.yaml c.yaml",
        "export c.yaml --to json-schema",
    ] {
        directory.run(&format!("{command} --var leats=100")).assert_exit(2, REFUSAL);
        directory.run(&format!("{command} --var region=eu")).assert_exit(0, "");
    }
}

#[test]
fn similar_variable_is_accepted_if_it_is_used_or_no_default_applies() {
    let directory = create_directory();
    directory.run("check ${leats}.csv -c c.yaml --var leats=in").assert_exit(0, "");
    directory.run("check in.csv -c c.yaml --var leats=1 --var least=100").assert_exit(1, "");
}

#[test]
fn misspelled_variable_is_refused_before_a_pipeline_starts() {
    let directory = create_directory();
    let first_stage = "{id: copy, component: load, config: {data: in.csv, out: copy.csv}}";
    let second_stage = "{id: gate, component: check, depends_on: [copy], config: {data: in.csv, contract: c.yaml}}";
    directory.write_file("p.yaml", format!("stages: [{first_stage}, {second_stage}]"));
    directory.run("run p.yaml --var leats=100").assert_exit(2, REFUSAL);
    directory.run("run p.yaml --var leats=100 --dry-run").assert_exit(2, REFUSAL);
    assert!(!directory.contains_file("copy.csv"));
}

#[test]
fn variable_of_another_stage_is_not_reported_as_misspelled() {
    let directory = create_directory();
    directory.write_file(
        "p.yaml",
        r#"
vars: {label: none}
stages:
  - {id: lower, component: check, config: {data: in.csv, contract: c.yaml}}
  - id: upper
    component: check
    config: {data: in.csv, contract: {vars: {last: 0}, fields: {n: {type: int, max: "${last}"}}}}
  - {id: copy, component: variable_set, config: {variables: {copied: "{{ variables.labels }}"}}}
"#,
    );
    directory.run("run p.yaml --var last=9 --var labels=all").assert_exit(0, "");
}

#[test]
fn misspelled_variable_is_refused_by_an_action() {
    let directory = TestDirectory::with_files(&[(
        "etl.yaml",
        "vars: {least: 0}\nactions: [{code: MARK, command: [touch, 'marker-${least}']}]",
    )]);
    directory.run("apply etl.yaml").assert_exit(0, "");

    let refused = directory.run("action MARK --var leats=100");
    assert!(refused.status != Some(0) && (refused.stdout + &refused.stderr).contains(REFUSAL));
    assert!(!directory.contains_file("marker-0"));
}

#[test]
fn misspelled_variable_is_refused_by_reconcile() {
    let directory = create_directory();
    directory.write_file("other.csv", "n\n500\n");
    directory.write_file(
        "etl.yaml",
        r#"
vars: {least: 0}
validations:
  - {code: COUNT, kind: row_count, left: in.csv, right: other.csv, where: "n >= ${least}"}
  - {code: OTHER, kind: row_count, left: in.csv, right: in.csv, where: "n <= ${last}"}
"#,
    );
    directory.run("apply etl.yaml").assert_exit(0, "");
    directory.run("reconcile COUNT --var least=100").assert_exit(1, "");
    directory.run("reconcile COUNT --var leats=100").assert_exit(2, REFUSAL);
    directory.run("reconcile OTHER --var last=9").assert_exit(0, "");
    directory.run("reconcile --all --var last=9").assert_exit(0, "");
}
