//! The store: its location, its contents and concurrent access.

use serde_json::json;

use crate::{
    harness::{TestDirectory, run_command},
    servers::{Backend, Database, open_sqlite},
};

const DEFINITIONS: &str = "\
vars: {name: a}
validations:
  - {code: COUNT, kind: row_count, left: '${name}.csv', right: b.csv, on_fail: MARK}
actions:
  - {code: MARK, command: [touch, marked]}
";

fn create_project() -> TestDirectory {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "name: people\nfields: {age: {type: int}}"),
        ("bad.csv", "age\nforty-one\n"),
    ]);
    directory.write_file("jobs/etl.yaml", DEFINITIONS);
    directory.write_file("jobs/a.csv", "age\n1\n");
    directory.write_file("jobs/b.csv", "age\n2\n");
    directory
}

#[test]
fn runs_are_recorded_only_when_a_store_exists() {
    let directory = create_project();
    directory.run("check bad.csv -c c.yaml").assert_exit(1, "");
    directory.run("history").assert_exit(2, "rowgate apply");
    assert_eq!(directory.list_file_names(), ["bad.csv", "c.yaml", "jobs"]);
    directory
        .run("apply jobs/etl.yaml c.yaml")
        .assert_exit(0, "1 validation, 1 action, 1 contract");
    directory.run("check bad.csv -c people").assert_exit(1, "forty-one");
    directory.run("check none.csv -c people").assert_exit(2, "none.csv");
    directory.run("diff jobs/a.csv jobs/a.csv").assert_exit(0, "");
    run_command(
        directory.build_command("reconcile COUNT").current_dir(directory.path().join("jobs")),
    )
    .assert_exit(0, "");

    let history = directory.run("history --json").assert_exit(0, "");
    let runs: Vec<_> = history.parse_json()["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| json!([run["command"], run["status"]]))
        .collect();
    assert_eq!(
        json!(runs),
        json!([
            ["reconcile", "passed"],
            ["diff", "passed"],
            ["check", "error"],
            ["check", "failed"],
            ["apply", "passed"]
        ])
    );
    assert!(!history.stdout.contains("forty"));

    let failed_runs =
        directory.run("history people --status failed").assert_exit(0, "1 record, 1 invalid");
    assert_eq!(failed_runs.stdout.lines().count(), 2);
}

#[test]
fn project_directory_is_relocatable_with_its_store() {
    let directory = create_project();
    let destination = TestDirectory::new();
    directory.run("apply jobs/etl.yaml").assert_exit(0, "");
    directory.write_file("jobs/more.csv", "age\n1\n2\n");

    for name in ["jobs", ".rowgate"] {
        std::fs::rename(directory.path().join(name), destination.path().join(name)).unwrap();
    }

    destination.run("reconcile COUNT BOTH Y --var name=more").assert_exit(1, "2 on the left");
    assert_eq!(destination.read_file("jobs/marked"), "");
}

#[test]
fn invalid_definitions_file_leaves_the_store_unchanged() {
    let directory = create_project();
    directory.run("apply jobs/etl.yaml").assert_exit(0, "");

    for (text, expected_text) in [
        (
            "validations: [{code: COUNT, kind: rows, left: a.csv, right: b.csv}, {code: X, kind: row_cont, left: a, right: b}]",
            "did you mean `row_count`",
        ),
        (
            "validations: [{code: COUNT, kind: row_count, left: a, right: b, key: id}]",
            "`key` does not apply",
        ),
        (
            "validations: [{code: COUNT, kind: row_count, left: a, right: b, tolerance: -1}]",
            "expected a tolerance such as",
        ),
        ("actions: [{code: MARK, validation: COUNT}]", "COUNT → MARK → COUNT"),
        ("actions: [{code: MARK, command: rm -r x}]", "must be a list of arguments"),
        ("actions: [{code: MARK, command: [ls], webhook: x}]", "exactly one of"),
    ] {
        directory.write_file("new.yaml", text);
        directory.run("apply new.yaml").assert_exit(2, expected_text);
    }

    directory.run("reconcile COUNT BOTH Y").assert_exit(0, "1 row on each side");
    directory.run("reconcile CUONT").assert_exit(2, "did you mean `COUNT`");
}

/// Returns an empty database for a store. `name` must be unique among the tests.
fn create_store_database(backend: Backend, directory: &TestDirectory, name: &str) -> Database {
    let database = backend.open_database(directory);
    if backend == Backend::Sqlite { database } else { database.create_database(name) }
}

define_tests!(concurrent_runs_create_and_write_one_store:
    with_sqlite(Sqlite),
    with_postgres(Postgres),
);
fn concurrent_runs_create_and_write_one_store(backend: Backend) {
    let directory = create_project();
    let store = create_store_database(backend, &directory, "store_at_once");
    let count_concurrent_successes = |arguments: &str| {
        let children: Vec<_> = (0..6)
            .map(|_| {
                directory.build_command(arguments).env("ROWGATE_STORE", &store.url).spawn().unwrap()
            })
            .collect();
        children
            .into_iter()
            .map(|child| child.wait_with_output().unwrap())
            .filter(|output| output.status.success())
            .count()
    };
    assert_eq!(
        [
            count_concurrent_successes("apply jobs/etl.yaml"),
            count_concurrent_successes("reconcile COUNT LEFT"),
            count_concurrent_successes("reconcile COUNT RIGHT")
        ],
        [6, 6, 1]
    );
    assert_eq!(
        [
            store.run_sql("select count(*) from etl_actions"),
            store.run_sql("select count(*) from etl_runs")
        ],
        [["1"], ["18"]]
    );
    assert_eq!(
        store.run_sql(
            "select left_value || right_value from etl_validation_results where status = 'passed'"
        ),
        ["11"]
    );
}

define_tests!(store_tables_accept_direct_sql_and_a_newer_schema_version_is_refused:
    with_sqlite(Sqlite),
    with_postgres(Postgres),
);
fn store_tables_accept_direct_sql_and_a_newer_schema_version_is_refused(backend: Backend) {
    let directory = create_project();
    let store = create_store_database(backend, &directory, "store_by_hand");
    let run = |arguments: &str| directory.run(&format!("{arguments} --store {}", store.url));
    run("apply jobs/etl.yaml").assert_exit(0, "");
    store.run_sql(r#"insert into etl_validations (code, kind, "left", "right", measures, tolerance, allow_empty) values ('SUMS', 'aggregate', 'jobs/a.csv', 'jobs/b.csv', 'sum(age), round(avg(age), 1)', '1', '1')"#);
    run("reconcile SUMS LEFT").assert_exit(0, "");
    store.run_sql("update etl_validations set measures = '[\"sum(age)\"]' where code = 'SUMS'");
    run("reconcile SUMS RIGHT").assert_exit(2, "has changed since");
    run("reconcile SUMS").assert_exit(0, "1 measure agreed");
    store.run_sql("update etl_validations set on_pass = 'NONE'");
    run("reconcile SUMS BOTH Y").assert_exit(2, "no action `NONE`");
    run("history").assert_exit(0, "SUMS");
    store.run_sql("update rowgate_store set version = version + 1");
    run("history").assert_exit(2, "upgrade Rowgate");
}

#[test]
fn stores_of_earlier_schema_versions_migrate_without_loss() {
    let to_version_2 =
        "alter table etl_validations drop column read_side; update rowgate_store set version = 2;";
    let to_version_1 = "drop table etl_schedules; drop table etl_running; drop index etl_runs_by_subject;
        drop index etl_runs_by_status; drop index etl_action_results_by_result; update rowgate_store set version = 1";

    for downgrade in [to_version_2.to_owned(), format!("{to_version_2} {to_version_1}")] {
        let directory = create_project();
        directory.run("apply jobs/etl.yaml c.yaml").assert_exit(0, "");
        directory.run("check bad.csv -c people").assert_exit(1, "");

        let history = directory.run("history --json").stdout;
        let store = open_sqlite(&directory, ".rowgate/store.db");
        store.run_sql(&downgrade);

        assert_eq!(directory.run("history --json").stdout, history);

        let version = "select version + (select count(*) from etl_running)
            + (select count(read_side) from etl_validations) from rowgate_store";
        assert_eq!(store.run_sql(version), ["3"]);
        directory.run("reconcile COUNT").assert_exit(0, "");
    }
}
