//! Replace modes on a stream, and the commits that are reported after an error.

use serde_json::json;

use super::Cluster;
use crate::{
    harness::run_command,
    servers::open_sqlite,
    streams::{StreamProcess, create_project},
};

define_tests!(stream_replaces_rows_only_when_it_reads_the_whole_topic_in_one_transaction: with_kcat);
fn stream_replaces_rows_only_when_it_reads_the_whole_topic_in_one_transaction() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    let database = open_sqlite(&directory, "x.db");
    database.run_sql("create table t (id integer, kind text); insert into t values (-1, 'a')");
    cluster.produce_events(0..100);

    let outputs = "-c c.yaml --out sqlite:x.db#t --rejects bad.jsonl";
    let topic = cluster.format_topic_url("raw");

    for (input, expected_error) in [
        (format!("{topic} --until-end --commit-every 200ms"), "--commit-every"),
        (format!("{} --until-end", cluster.format_input_url()), "that earlier runs committed"),
        ("pubsub://project/subscription --until-end".to_owned(), "that earlier runs committed"),
        (cluster.format_input_url(), "can only be appended"),
        ("- --format jsonl --window 1s".to_owned(), "can only be appended"),
    ] {
        for mode in ["--mode=replace", "--replace-where=kind='a'"] {
            let mut command = directory.build_command(&format!("check {input} {outputs} {mode}"));
            run_command(command.env("PUBSUB_EMULATOR_HOST", "127.0.0.1:1"))
                .assert_exit(2, expected_error);
        }
    }

    assert_eq!(database.run_sql("select id from t"), ["-1"]);
    directory
        .run(&format!("check {topic} --until-end {outputs} --mode replace"))
        .assert_exit(0, "");
    assert_eq!(database.run_sql("select count(*) || ' ' || min(id) from t"), ["95 1"]);
}

define_tests!(error_reports_the_micro_batches_that_were_committed: with_kcat);
fn error_reports_the_micro_batches_that_were_committed() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    directory.write_file("rejects/.keep", "");
    cluster.produce_events(0..1);

    let arguments = "-c c.yaml --rejects rejects/bad.jsonl --commit-every 100ms --json";
    let mut process = StreamProcess::start(
        &mut directory.build_command(&format!("check {} {arguments}", cluster.format_input_url())),
    );
    let rejects_directory = directory.path().join("rejects");
    process.wait_until(|| {
        let mut entries = std::fs::read_dir(&rejects_directory).unwrap();
        entries.any(|entry| entry.unwrap().file_name().to_string_lossy().starts_with("bad-"))
    });
    std::fs::rename(&rejects_directory, directory.path().join("moved")).unwrap();

    let output =
        process.wait_for_exit().assert_exit(2, "committed before the error: 1 micro-batch,");
    assert_eq!(output.parse_json()["committed"], json!({"batches": 1, "valid": 0, "invalid": 1}));
}

define_tests!(message_that_starts_with_a_zero_byte_is_rejected: with_kcat);
fn message_that_starts_with_a_zero_byte_is_rejected() {
    let cluster = Cluster::start(1);
    cluster.produce_messages("-P", b"\0garbage\n{\"id\":1}\n");

    let directory = create_project();
    directory
        .run(&format!("{} --until-end", cluster.format_check()))
        .assert_exit(0, "1 valid, 1 invalid");

    let rejects = cluster.read_records("dead");
    assert_eq!(rejects[0]["_raw"], "\\x00garbage");
    assert!(rejects[0]["error_reason"].as_str().unwrap().contains("add `registry=URL`"));
    assert_eq!(cluster.read_records("clean"), [json!({"id": 1})]);
}

define_tests!(key_rotation_does_not_split_a_single_batch_load: with_kcat);
fn key_rotation_does_not_split_a_single_batch_load() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    cluster.produce_events(0..20_000);

    let topic = cluster.format_topic_url("raw");
    let outputs = "--out clean.jsonl --rejects bad.jsonl";
    directory
        .run(&format!("check {topic} -c c.yaml --until-end --horizon 1ms {outputs}"))
        .assert_exit(0, "19,000 valid");

    assert_eq!(directory.read_file("clean.jsonl").lines().count(), 19_000);
    assert_eq!(directory.read_file("bad.jsonl").lines().count(), 1_000);
}
