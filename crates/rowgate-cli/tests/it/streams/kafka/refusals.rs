//! A message that an output refuses goes to the rejects, and the stream continues.

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::{Value, json};

use super::Cluster;
use crate::{
    harness::{TestDirectory, run_command},
    servers::{Backend, open_sqlite},
    streams::{StreamProcess, create_project, fetch_metric, find_free_port},
    web::start_http_server,
};

fn format_lines(messages: impl IntoIterator<Item = Value>) -> String {
    messages.into_iter().map(|message| format!("{message}\n")).collect()
}

fn find_rule<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["rules"].as_array().unwrap().iter().find(|rule| rule["name"] == name).unwrap()
}

define_tests!(table_stores_every_message_that_it_does_not_refuse:
    with_kcat_and_sqlite(Sqlite),
    with_kcat_and_postgres(Postgres),
    with_kcat_and_mysql(Mysql),
);
fn table_stores_every_message_that_it_does_not_refuse(backend: Backend) {
    let cluster = Cluster::start(1);
    let mut messages: Vec<_> = (1..=40).map(|id| json!({"id": id, "amount": 1})).collect();
    messages[4] = json!({"id": 5, "amount": -100});
    messages[5] = json!({"id": 6, "amount": 100, "new_field": true});
    messages[20] = json!({"id": 1, "amount": 100});
    messages[39] = json!({"id": "x", "amount": 100});
    cluster.produce_messages("-P", format_lines(messages));

    let contract =
        "{fields: {id: int, amount: int}, threshold: 0.9, rules: [{dataset: sum(amount) = 36}]}";
    let directory = TestDirectory::with_files(&[("c.yaml", contract)]);
    let database = backend.open_database(&directory);
    database.run_sql("create table refusing (id int primary key, amount int check (amount > 0))");
    database.run_sql(
        "create table refused (id text, amount text, _source text, error_reason text, _raw text)",
    );

    let outputs = [
        "--out",
        &database.format_table_url("refusing"),
        "--rejects",
        &database.format_table_url("refused"),
    ];
    let arguments = [&outputs[..], &["--until-end", "--json"]].concat();
    let result = directory
        .run_check(&cluster.format_topic_url("raw"), &arguments)
        .assert_exit(0, "")
        .parse_json();
    assert_eq!(result["records"], json!({"total": 40, "valid": 36, "invalid": 4, "blank": 0}));

    let rule = find_rule(&result, "output");
    assert_eq!([&rule["passed"], &rule["failed"], &rule["skipped"]], [36, 3, 1]);
    assert_eq!(database.run_sql("select sum(amount) from refusing"), ["36"]);

    let refused = "from refused where error_reason like 'refused by the output: %'";
    assert_eq!(
        database.run_sql(&format!("select coalesce(id, _raw) {refused} order by _source")),
        ["1", "5", r#"{"id":6,"amount":100,"new_field":true}"#]
    );
}

define_tests!(unsupported_field_does_not_stop_a_load_into_new_tables:
    with_kcat_and_sqlite(Sqlite),
    with_kcat_and_postgres(Postgres),
    with_kcat_and_mysql(Mysql),
);
fn unsupported_field_does_not_stop_a_load_into_new_tables(backend: Backend) {
    let cluster = Cluster::start(1);
    let long_name = "n".repeat(100);
    let messages = [
        json!({"id": 1}),
        json!({"id": 2, "note": "a\0b"}),
        json!({"id": 3, long_name: 1}),
        json!({"id": 4, "": 1}),
        json!({"id": 5, "extra": 1, "EXTRA": 2}),
    ];
    cluster.produce_messages("-P", format_lines(messages));

    let directory = create_project();
    let database = backend.open_database(&directory);
    let outputs = [
        "--out",
        &database.format_table_url("new_out"),
        "--rejects",
        &database.format_table_url("new_bad"),
    ];
    directory
        .run_check(&cluster.format_topic_url("raw"), &[&outputs[..], &["--until-end"]].concat())
        .assert_exit(0, "");

    let count = "select (select count(*) from new_out) + (select count(*) from new_bad)";
    assert_eq!(database.run_sql(count), ["5"]);
}

define_tests!(refusal_counts_in_its_window_and_in_the_metrics_and_is_committed: with_kcat);
fn refusal_counts_in_its_window_and_in_the_metrics_and_is_committed() {
    let cluster = Cluster::start(1);
    let directory =
        TestDirectory::with_files(&[("c.yaml", "{fields: {id: int}, allow_empty: true}")]);
    let database = open_sqlite(&directory, "x.db");
    database.run_sql("create table t (id int check (id > 0))");
    cluster.produce_messages("-P", format_lines([1, -2, 3].map(|id| json!({"id": id}))));

    let port = find_free_port();
    let input = cluster.format_input_url();
    let dead_letter = cluster.format_topic_url("dead");
    let arguments = format!("check {input} -c c.yaml --out sqlite:x.db#t --rejects {dead_letter}");
    let streaming = format!("{arguments} --window 300ms --metrics {port}");
    let mut process = StreamProcess::start(&mut directory.build_command(&streaming));
    process
        .wait_until(|| fetch_metric(port, r#"rowgate_records_total{outcome="valid"}"#) == Some(2));
    assert_eq!(fetch_metric(port, r#"rowgate_records_total{outcome="invalid"}"#), Some(1));
    assert_eq!(fetch_metric(port, r#"rowgate_rule_failures_total{rule="output"}"#), Some(1));
    process
        .wait_until(|| fetch_metric(port, r#"rowgate_windows_total{status="failed"}"#) == Some(1));
    process.terminate().assert_exit(1, "2 valid, 1 invalid");
    directory.run(&format!("{arguments} --until-end")).assert_exit(0, "0 records");
    assert_eq!(database.run_sql("select id from t"), ["1", "3"]);

    // Replaying the reject restores the original message.
    let replay =
        format!("check {dead_letter} -c c.yaml --until-end --out=-?format=jsonl --rejects r.jsonl");
    assert_eq!(directory.run(&replay).assert_exit(0, "").stdout, "{\"id\":-2}\n");
}

define_tests!(table_that_lacks_a_declared_field_still_stops_the_stream: with_kcat);
fn table_that_lacks_a_declared_field_still_stops_the_stream() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    open_sqlite(&directory, "x.db").run_sql("create table t (id int)");
    cluster.produce_events(1..3);

    let input = cluster.format_input_url();
    let dead_letter = cluster.format_topic_url("dead");
    let arguments = format!(
        "check {input} -c c.yaml --out sqlite:x.db#t --rejects {dead_letter} --commit-every 100ms"
    );
    directory.run(&arguments).assert_exit(2, "no column `kind`");
    assert_eq!(cluster.read_messages("dead", "%s"), "");
}

define_tests!(message_that_is_too_large_for_both_topics_leaves_a_stub: with_kcat);
fn message_that_is_too_large_for_both_topics_leaves_a_stub() {
    let cluster = Cluster::start(1);
    let build_padded_record =
        |id: usize, length: usize| json!({"id": id, "padding": "x".repeat(length)});
    cluster.produce_messages(
        "-P",
        format_lines([
            build_padded_record(1, 1),
            build_padded_record(2, 1_500),
            build_padded_record(3, 9_000),
            build_padded_record(4, 1),
        ]),
    );

    let raw = cluster.format_topic_url("raw");
    let clean = cluster.format_topic_url("clean");
    let dead_letter = cluster.format_topic_url("dead");
    let outputs = format!(
        "--out {clean}?message.max.bytes=1000 --rejects {dead_letter}?message.max.bytes=4000"
    );
    create_project()
        .run(&format!("check {raw} -c c.yaml --until-end {outputs}"))
        .assert_exit(0, "2 valid, 2 invalid");
    assert_eq!(
        cluster.read_records("clean"),
        [build_padded_record(1, 1), build_padded_record(4, 1)]
    );

    let rejects = cluster.read_records("dead");
    assert_eq!(rejects[0]["padding"], build_padded_record(2, 1_500)["padding"]);
    assert_eq!(rejects[1]["_source"], format!("{raw}/0@2"));
    assert_eq!(rejects[1]["_raw"], "(9021 bytes omitted; see _source)");
    assert!(rejects[1]["error_reason"].as_str().unwrap().contains("exceeds `message.max.bytes`"));
    assert!(
        cluster.read_messages("dead", "%h").ends_with("rowgate.partition=0,rowgate.offset=2\n")
    );
}

define_tests!(reject_that_the_broker_refuses_leaves_a_stub: with_kcat);
fn reject_that_the_broker_refuses_leaves_a_stub() {
    let cluster = Cluster::start_mock(1, 1);
    cluster.produce_messages(
        "-P",
        format_lines([json!({"id": "x".repeat(5_000)}), json!({"id": "y"})]),
    );

    // One error for the reject, and one for its text in `_raw`.
    let errors = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE; 2];
    cluster.mock().unwrap().request_errors(RDKafkaApiKey::Produce, &errors);

    let raw = cluster.format_topic_url("raw");
    let dead_letter = cluster.format_topic_url("dead");
    let arguments =
        format!("check {raw} -c c.yaml --until-end --rejects {dead_letter}?batch.size=2000");
    create_project().run(&arguments).assert_exit(0, "2 invalid");

    let rejects = cluster.read_records("dead");
    assert_eq!(rejects.len(), 2);
    assert_eq!(rejects[0]["_source"], format!("{raw}/0@0"));
    assert_eq!(rejects[1]["id"], "y");
}

define_tests!(non_replayable_record_gets_no_stub: with_kcat);
fn non_replayable_record_gets_no_stub() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    directory.write_file("in.jsonl", format_lines([json!({"id": "x".repeat(5_000)})]));
    let dead_letter = cluster.format_topic_url("dead");
    let arguments = format!(
        "check - --format jsonl -c c.yaml --window 1m --rejects {dead_letter}?message.max.bytes=1000"
    );
    let input = std::fs::File::open(directory.path().join("in.jsonl")).unwrap();
    run_command(directory.build_command(&arguments).stdin(input))
        .assert_exit(2, "cannot be read again");
    assert_eq!(cluster.read_messages("dead", "%s"), "");
}

define_tests!(message_whose_schema_id_is_unknown_is_rejected: with_kcat);
fn message_whose_schema_id_is_unknown_is_rejected() {
    let cluster = Cluster::start(1);
    cluster.produce_messages("-P", b"\0garbage\n{\"id\":1}\n");

    let body = json!({"error_code": 40403, "message": "Schema not found"});
    let registry = start_http_server(move |_| (404, String::new(), body.clone()));
    let raw = cluster.format_topic_url("raw");
    let arguments = format!("check {raw}?registry=http://{registry} -c c.yaml --until-end");
    create_project().run(&arguments).assert_exit(0, "1 valid, 1 invalid");
}

define_tests!(violation_that_is_too_large_is_written_without_its_value: with_kcat);
fn violation_that_is_too_large_is_written_without_its_value() {
    let cluster = Cluster::start(1);
    cluster.produce_messages(
        "-P",
        format_lines([json!({"id": "x".repeat(5_000)}), json!({"id": "y"})]),
    );

    let raw = cluster.format_topic_url("raw");
    let dead_letter = cluster.format_topic_url("dead");
    let output = format!("--violations {dead_letter}?message.max.bytes=1000");
    create_project()
        .run(&format!("check {raw} -c c.yaml --until-end {output}"))
        .assert_exit(0, "2 invalid");

    let values: Vec<_> =
        cluster.read_records("dead").iter().map(|row| row["value"].clone()).collect();
    assert_eq!(values, [json!(null), json!("y")]);
}
