//! An interrupted run leaves `--out` unchanged.

use std::{io::Write, process::Command, time::Instant};

use crate::{
    harness::{BINARY, CommandOutput, TestDirectory, run_command, wait_until},
    servers::{self, Backend, get_server_variable, start_truncating_proxy},
};

const RECORD_COUNT: usize = 8_000;

fn create_previous_output() -> TestDirectory {
    let data = "n\n".to_owned() + &"1\n".repeat(200_000) + "x\n";
    TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: int}\nthreshold: 0.5"),
        ("in.csv", &data),
        ("out.csv", "yesterday"),
    ])
}

fn assert_output_unchanged(directory: &TestDirectory) {
    assert_eq!(directory.list_file_names(), ["c.yaml", "in.csv", "out.csv"]);
    assert_eq!(directory.read_file("out.csv"), "yesterday");
}

#[test]
fn file_size_limit_on_the_clean_output_commits_nothing() {
    let directory = create_previous_output();
    let shell_arguments = [
        "-c",
        "ulimit -f 64; exec \"$0\" check in.csv -c c.yaml --out out.csv --rejects bad.csv",
        BINARY,
    ];
    let output =
        run_command(Command::new("sh").args(shell_arguments).current_dir(directory.path()));
    assert_eq!(output.status, Some(2));
    assert_eq!(output.stderr, "error: out.csv: File too large\n");
    assert_output_unchanged(&directory);
}

#[cfg(target_os = "linux")]
#[test]
fn full_device_for_the_rejects_commits_nothing() {
    let directory = create_previous_output();
    assert_eq!(
        directory.run("check in.csv -c c.yaml --out out.csv --rejects /dev/full").status,
        Some(2)
    );
    assert_output_unchanged(&directory);
}

#[test]
fn broken_pipe_commits_nothing() {
    let directory = create_previous_output();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let output = run_command(
        directory.build_command("check in.csv -c c.yaml --out out.csv --rejects -").stdout(writer),
    );
    assert_eq!(output.status, Some(2));
    assert_eq!(output.stderr, "error: standard output: Broken pipe\n");
    assert_output_unchanged(&directory);
}

#[test]
fn sigterm_commits_nothing_and_removes_temp_files() {
    let directory = create_previous_output();
    let mut child = directory
        .build_command("check - --format csv -c c.yaml --out out.csv --rejects bad.csv")
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"n\n1\n").unwrap();
    // Both outputs have a temporary file.
    wait_until(|| directory.list_file_names().len() >= 5);
    Command::new("sh").args(["-c", "kill $0", &child.id().to_string()]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    assert_output_unchanged(&directory);
}

/// `old.csv` has one record. `a.csv` and `b.csv` have `RECORD_COUNT` valid records and one invalid.
fn create_load_inputs() -> TestDirectory {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: int, s: string}\nthreshold: 0.5"),
        ("old.csv", "n,s\n0,old\n"),
    ]);

    for name in ["a", "b"] {
        let rows: String =
            (0..RECORD_COUNT).map(|n| format!("{},{name}\n", n * 7919 % 100_003)).collect();
        directory.write_file(&format!("{name}.csv"), format!("n,s\n{rows}x,{name}\n"));
    }

    directory
}

fn format_load_arguments(input: &str, location: &str) -> String {
    format!(
        "check {input}.csv -c c.yaml --rejects bad.csv --out {location}{}",
        if location.contains('#') { " --mode replace" } else { "" }
    )
}

/// Returns the name of the input whose records `location` holds. Panics if it holds a partial load.
#[track_caller]
fn identify_loaded_input(directory: &TestDirectory, location: &str) -> &'static str {
    let output = run_command(
        directory
            .build_command("check -c c.yaml --out=-?format=jsonl --rejects /dev/null")
            .arg(location),
    )
    .assert_exit(0, "");

    for (name, expected_count) in [("old", 1), ("a", RECORD_COUNT), ("b", RECORD_COUNT)] {
        let matching_count = output.stdout.matches(&format!("\"{name}\"")).count();
        if output.stdout.lines().count() == expected_count && matching_count == expected_count {
            return name;
        }
    }

    panic!("{location} holds a partial load");
}

test_each_backend!(load_is_atomic_under_sigkill_and_a_rerun_removes_temp_files);
fn load_is_atomic_under_sigkill_and_a_rerun_removes_temp_files(backend: Backend) {
    let directory = create_load_inputs();
    directory.run("apply c.yaml").assert_exit(0, "");

    for (index, location) in backend.list_locations(&directory, "killed").into_iter().enumerate() {
        let start = Instant::now();
        directory.run(&format_load_arguments("a", &location)).assert_exit(0, "");

        let run_duration = start.elapsed();

        for round in 0..3 {
            directory.run(&format_load_arguments("old", &location)).assert_exit(0, "");
            let mut child =
                directory.build_command(&format_load_arguments("b", &location)).spawn().unwrap();
            // Multiples of the golden ratio spread the kill times over 110% of a run's duration.
            let sample_index = 18 * backend as usize + 3 * index + round;
            std::thread::sleep(run_duration.mul_f64((sample_index as f64 * 0.618).fract() * 1.1));
            child.kill().unwrap();
            child.wait().unwrap();
            let loaded_input = identify_loaded_input(&directory, &location);
            assert!(
                loaded_input == "old"
                    || loaded_input == "b" && directory.read_file("bad.csv").contains("x,b"),
                "{location}"
            );
        }

        directory.run(&format_load_arguments("a", &location)).assert_exit(0, "");
        assert!(
            directory.list_file_names().iter().all(|name| !name.ends_with(".tmp")),
            "{location}"
        );
    }

    assert_eq!(
        servers::open_sqlite(&directory, ".rowgate/store.db")
            .run_sql("select * from pragma_integrity_check"),
        ["ok"]
    );
}

#[test]
fn rerun_removes_temp_directories_of_killed_pipelines_only() {
    let stages = "[{id: a, component: check, config: {data: '${FROM}', contract: c.yaml, rejects: bad.csv}}, {id: b, component: load, depends_on: [a], config: {data: '{{ stages.a.output.clean }}', out: out.csv}}]";
    let directory = create_load_inputs();
    directory.write_file("p.yaml", format!("stages: {stages}"));
    directory.write_file("temp/rowgate-mine/keep", "");
    let count_temp_entries = || std::fs::read_dir(directory.path().join("temp")).unwrap().count();
    let build_run =
        |input| directory.build_command(&format!("run p.yaml --temp-dir temp --var FROM={input}"));
    let mut blocked_child = build_run("-?format=csv").spawn().unwrap();
    wait_until(|| count_temp_entries() >= 2);
    run_command(&mut build_run("old.csv")).assert_exit(0, "");
    assert_eq!(count_temp_entries(), 2);
    blocked_child.kill().unwrap();
    blocked_child.wait().unwrap();
    run_command(&mut build_run("old.csv")).assert_exit(0, "");
    assert_eq!(count_temp_entries(), 1);
    assert_eq!(directory.read_file("temp/rowgate-mine/keep"), "");
}

test_each_backend!(last_commit_wins_when_two_runs_write_one_output);
fn last_commit_wins_when_two_runs_write_one_output(backend: Backend) {
    let directory = create_load_inputs();

    for location in backend.list_locations(&directory, "twice") {
        directory.run(&format_load_arguments("old", &location)).assert_exit(0, "");

        let children = ["a", "b"].map(|name| {
            directory.build_command(&format_load_arguments(name, &location)).spawn().unwrap()
        });

        for child in children {
            CommandOutput::from(child.wait_with_output().unwrap()).assert_exit(0, "");
        }

        let loaded_input = identify_loaded_input(&directory, &location);
        assert!(
            directory.read_file("bad.csv").contains(&format!("x,{loaded_input}")),
            "{location}"
        );
    }
}

fn run_with_file_size_limit(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -f 24; exec \"$@\"", "sh", BINARY]).args(arguments.split(' '));
    run_command(command.env_remove("ROWGATE_STORE").current_dir(directory.path()))
}

define_tests!(file_size_limit_keeps_the_previous_output: with_files(Files), with_sqlite(Sqlite));
fn file_size_limit_keeps_the_previous_output(backend: Backend) {
    let directory = create_load_inputs();

    for location in &backend.list_locations(&directory, "full") {
        directory.run(&format_load_arguments("old", location)).assert_exit(0, "");

        let before = directory.list_file_names();
        run_with_file_size_limit(&directory, &format_load_arguments("a", location))
            .assert_exit(2, "error");
        assert_eq!(identify_loaded_input(&directory, location), "old", "{location}");
        assert_eq!(directory.list_file_names(), before, "{location}");
    }
}

#[test]
fn file_size_limit_on_a_spill_file_suggests_temp_dir() {
    let directory = create_load_inputs();
    directory.write_file(
        "keys.yaml",
        "fields: {n: {unique: true}}\nrules: [{dataset: count(*) = 1, group_by: [n]}]",
    );
    run_with_file_size_limit(&directory, "check a.csv b.csv -c keys.yaml --memory 1KB")
        .assert_exit(2, "--temp-dir");
    run_with_file_size_limit(&create_previous_output(), "diff in.csv in.csv --memory 1KB")
        .assert_exit(2, "--temp-dir");
}

#[test]
fn failed_store_write_is_reported_and_keeps_the_history() {
    let directory = create_load_inputs();
    directory.run("apply c.yaml").assert_exit(0, "");

    let before = directory.run("history --json").stdout;
    let output = run_with_file_size_limit(&directory, &format_load_arguments("old", "out.csv"));
    assert_eq!(output.status == Some(3), directory.contains_file("out.csv"), "{}", output.stderr);
    assert!(
        matches!(output.status, Some(2 | 3)) && output.stderr.contains("store"),
        "{}",
        output.stderr
    );
    assert_eq!(directory.run("history --json").stdout, before);
}

define_tests!(dropped_connection_during_a_load_keeps_the_previous_records:
    with_s3(S3),
    with_postgres(Postgres),
    with_mysql(Mysql),
);
fn dropped_connection_during_a_load_keeps_the_previous_records(backend: Backend) {
    let directory = create_load_inputs();

    for location in &backend.list_locations(&directory, "dropped") {
        directory.run(&format_load_arguments("old", location)).assert_exit(0, "");

        let output = if backend == Backend::S3 {
            let endpoint = start_truncating_proxy(&get_server_variable("AWS_ENDPOINT_URL"), 12_000);
            run_command(
                directory
                    .build_command(&format_load_arguments("a", location))
                    .env("AWS_ENDPOINT_URL", endpoint),
            )
        } else {
            directory.run(&format_load_arguments("a", &start_truncating_proxy(location, 12_000)))
        };
        output.assert_exit(2, "dropped");
        assert_eq!(identify_loaded_input(&directory, location), "old", "{location}");
    }
}

define_tests!(exit_status_reflects_the_commit_when_the_store_connection_drops: with_postgres);
fn exit_status_reflects_the_commit_when_the_store_connection_drops() {
    let directory = create_load_inputs();
    let postgres = servers::get_postgres();
    let store = postgres.create_database("drops");
    directory.run(&format!("apply c.yaml --store {}", store.url)).assert_exit(0, "");

    let mut statuses = Vec::new();
    for byte_limit in (500..20_000).step_by(500) {
        directory.write_file("out.csv", "yesterday");
        let status = directory
            .run(&format!(
                "{} --store {}",
                format_load_arguments("old", "out.csv"),
                start_truncating_proxy(&store.url, byte_limit)
            ))
            .status
            .unwrap();
        assert_eq!(status == 2, directory.read_file("out.csv") == "yesterday");
        statuses.push(status);
        if status == 0 {
            break;
        }
    }

    statuses.dedup();
    assert_eq!(statuses, [2, 3, 0]);
    assert_ne!(
        store
            .run_sql("select count(*) from etl_runs where command = 'check' and status = 'passed'"),
        ["0"]
    );
}
