//! An error commits nothing, in any output.

use std::{
    io::Write,
    process::Child,
    time::{Duration, Instant},
};

use serde_json::json;

use super::count_rows;
use crate::{
    harness::{CommandOutput, TestDirectory, run_command},
    servers::{self, Backend},
    web::start_http_server,
};

const ROWS_BEFORE_PAUSE: u64 = 3_000;

fn create_directory() -> TestDirectory {
    TestDirectory::with_files(&[
        ("c.yaml", "threshold: 0\nfields: {id: int}"),
        ("in.csv", "id\n1\nx\n"),
    ])
}

/// Starts a check of standard input, and returns once it has opened its outputs and loaded some rows.
fn start_check(directory: &TestDirectory, arguments: &[&str]) -> Child {
    let mut command = directory.build_command("check - --format csv -c c.yaml");
    let mut child = command.args(arguments).spawn().unwrap();
    // This exceeds the pipe buffer and the reader's buffers.
    let rows = format!("1,{}\n", "p".repeat(1_000)).repeat(ROWS_BEFORE_PAUSE as usize);
    child.stdin.as_mut().unwrap().write_all(format!("id,padding\n{rows}").as_bytes()).unwrap();
    child
}

fn finish_check(mut child: Child, last_rows: &str) -> CommandOutput {
    child.stdin.take().unwrap().write_all(last_rows.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn error_in_the_clean_table_commits_no_rejects() {
    let directory = create_directory();
    let sqlite = servers::open_sqlite(&directory, "shop.db");
    sqlite.run_sql(
        "create table clean(id int); create table rejects(id text, error_reason text, _source text, _raw text);
        create trigger broken after insert on clean begin insert into missing values (1); end",
    );

    let arguments = [
        "--out",
        &sqlite.format_table_url("clean"),
        "--rejects",
        &sqlite.format_table_url("rejects"),
        "--violations",
        "v.csv",
    ];
    directory.run_check("in.csv", &arguments).assert_exit(2, "missing");
    assert_eq!(count_rows(&sqlite, "rejects"), 0);
    assert_eq!(directory.list_file_names(), ["c.yaml", "in.csv", "shop.db"]);
    sqlite.run_sql("drop trigger broken");
    directory.run_check("in.csv", &arguments).assert_exit(0, "");
    assert_eq!([count_rows(&sqlite, "clean"), count_rows(&sqlite, "rejects")], [1, 1]);
}

test_each_database!(error_in_the_violations_table_commits_no_other_table);
fn error_in_the_violations_table_commits_no_other_table(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    database.run_sql("create table narrow_violations(other int)");

    let [clean, rejects, violations] = ["first_clean", "first_rejects", "narrow_violations"]
        .map(|name| database.format_table_url(name));
    let arguments = ["--out", &clean, "--rejects", &rejects, "--violations", &violations];
    directory.run_check("in.csv", &arguments).assert_exit(2, "has no column");
    // Each statement fails if the run committed its table.
    database.run_sql("create table first_clean(id int); create table first_rejects(id int)");
}

define_tests!(deferred_key_violation_fails_the_run_and_keeps_the_rejects:
    with_sqlite(Sqlite),
    with_postgres(Postgres),
);
fn deferred_key_violation_fails_the_run_and_keeps_the_rejects(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    database.run_sql(
            "create table deferred_parent(id int primary key);
            create table deferred_child(id int references deferred_parent deferrable initially deferred)",
        );

    let [clean, rejects] =
        ["deferred_child", "deferred_rejects"].map(|name| database.format_table_url(name));
    let arguments = ["--out", &clean, "--rejects", &rejects];
    directory.run_check("in.csv", &arguments).assert_exit(1, "was not written");
    assert_eq!(count_rows(&database, "deferred_child"), 0);
    assert_eq!(count_rows(&database, "deferred_rejects"), 1);
    database.run_sql("insert into deferred_parent values (1)");
    directory.run_check("in.csv", &arguments).assert_exit(0, "");
    assert_eq!(count_rows(&database, "deferred_child"), 1);
}

define_tests!(tables_of_one_database_share_a_transaction: with_postgres);
fn tables_of_one_database_share_a_transaction() {
    let directory = create_directory();
    let postgres = servers::get_postgres();
    let [clean, rejects] =
        ["shared_clean", "shared_rejects"].map(|name| postgres.format_table_url(name));
    directory.run_check("in.csv", &["--out", &clean, "--rejects", &rejects]).assert_exit(0, "");

    let transactions =
        "select xmin::text from shared_clean union select xmin::text from shared_rejects";
    assert_eq!(postgres.run_sql(transactions).len(), 1);
}

test_each_database!(failed_rename_commits_no_rejects);
fn failed_rename_commits_no_rejects(backend: Backend) {
    let directory = create_directory();
    directory.write_file("v.csv", "previous");
    let database = backend.open_database(&directory);
    database.run_sql(
            "create table rename_rejects(id text, padding text, error_reason text, _source text, _raw text)",
        );

    let rejects = database.format_table_url("rename_rejects");
    let child = start_check(
        &directory,
        &["--out", "out.csv", "--rejects", &rejects, "--violations", "v.csv"],
    );
    let conflicting_path = directory.path().join("out.csv");
    std::fs::create_dir(&conflicting_path).unwrap();
    finish_check(child, "x,\n").assert_exit(2, "out.csv");
    std::fs::remove_dir(conflicting_path).unwrap();
    assert_eq!(count_rows(&database, "rename_rejects"), 0);
    assert_eq!(directory.read_file("v.csv"), "previous");
    assert!(directory.list_file_names().iter().all(|name| !name.starts_with('.')));
}

#[test]
fn failed_load_job_restores_files_and_commits_no_table() {
    let directory = create_directory();
    directory.write_file("v.csv", "previous");
    let sqlite = servers::open_sqlite(&directory, "shop.db");
    sqlite.run_sql("create table rejects(id text, error_reason text, _source text, _raw text)");

    for (reason, status, reject_count) in [("quotaExceeded", 2, 0), ("invalid", 1, 1)] {
        let host = start_http_server(move |request| match request.line.split(' ').next() {
            Some("GET") => (404, String::new(), json!({})),
            Some("POST") => {
                (200, format!("location: http://{}/upload\r\n", request.headers["host"]), json!({}))
            }
            _ => (
                200,
                String::new(),
                json!({"status": {"state": "DONE", "errorResult": {"reason": reason}}}),
            ),
        });
        let mut command = directory.build_command(
            "check in.csv -c c.yaml --out bigquery://p/d#t --violations v.csv --rejects",
        );
        run_command(
            command.arg(sqlite.format_table_url("rejects")).env("BIGQUERY_EMULATOR_HOST", host),
        )
        .assert_exit(status, "the job");
        assert_eq!(count_rows(&sqlite, "rejects"), reject_count);
        assert_eq!(directory.read_file("v.csv") == "previous", status == 2);
    }
}

#[test]
fn error_in_a_micro_batch_commits_no_rejects() {
    let directory = create_directory();
    let sqlite = servers::open_sqlite(&directory, "shop.db");
    sqlite.run_sql(
        "create table clean(id int); create table rejects(id text, error_reason text, _source text, _raw text);
        create trigger broken after insert on clean begin insert into missing values (1); end",
    );

    let mut command =
        directory.build_command("check - --format jsonl -c c.yaml --window 1h --commit-every 1h");
    let child = command
        .args([
            "--out",
            &sqlite.format_table_url("clean"),
            "--rejects",
            &sqlite.format_table_url("rejects"),
        ])
        .spawn();
    finish_check(child.unwrap(), "{\"id\":1}\n{\"id\":\"x\"}\n").assert_exit(2, "missing");
    assert_eq!(count_rows(&sqlite, "rejects"), 0);
}

test_each_database!(concurrent_first_loads_both_pass);
fn concurrent_first_loads_both_pass(backend: Backend) {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {id: int}"), ("in.csv", "id\n2\n")]);
    let database = backend.open_database(&directory);
    let output = database.format_table_url("raced");
    let first_load = start_check(&directory, &["--out", &output]);
    let mut second_load =
        directory.build_command("check in.csv -c c.yaml --out").arg(&output).spawn().unwrap();
    if backend == Backend::Postgres {
        // The second load blocks on the uncommitted table of the first.
        let blocked = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and query like 'create table \"raced\"%'";
        let deadline = Instant::now() + Duration::from_secs(120);
        while database.run_sql(blocked).is_empty() {
            assert!(Instant::now() < deadline && second_load.try_wait().unwrap().is_none());
        }
    } else {
        second_load.wait().unwrap();
        database.run_sql("alter table raced add column padding text");
    }

    finish_check(first_load, "").assert_exit(0, "");
    CommandOutput::from(second_load.wait_with_output().unwrap()).assert_exit(0, "");
    assert_eq!(count_rows(&database, "raced"), ROWS_BEFORE_PAUSE + 1);
}
