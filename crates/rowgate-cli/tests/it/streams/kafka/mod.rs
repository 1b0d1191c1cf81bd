//! Kafka as an input and as an output.

mod cluster;
mod groups;
mod micro_batches;
mod refusals;
mod secured;
mod size_limit;

use std::time::Duration;

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::json;

pub use self::cluster::Cluster;
use super::{StreamProcess, create_project, format_event};
use crate::{harness::run_command, web::start_http_server};

define_tests!(delivery_is_at_least_once_under_sigkill_and_broker_failures: with_kcat);
fn delivery_is_at_least_once_under_sigkill_and_broker_failures() {
    let cluster = Cluster::start(32);
    let directory = create_project();
    // Returns the last offset in partition 0 of the `clean` topic.
    let read_last_offset = || {
        run_command(
            &mut cluster
                .build_kcat_command("clean", "-C -p 0 -o -1 -c 1 -e -X fetch.wait.max.ms=10 -f %o"),
        )
        .stdout
    };

    for round in 0..10 {
        let previous_offset = read_last_offset();
        let mut process =
            StreamProcess::start(&mut directory.build_command(&cluster.format_check()));
        cluster.produce_events(round * 20_000..round * 20_000 + 10_000);
        process.wait_until(|| read_last_offset() != previous_offset);
        if let Some(mock) = cluster.mock().filter(|_| round % 3 == 1) {
            mock.request_errors(
                RDKafkaApiKey::OffsetCommit,
                &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_COORDINATOR; 2],
            );
            mock.broker_down(-1).unwrap();
            std::thread::sleep(Duration::from_millis(700));
            mock.broker_up(-1).unwrap();
        }

        std::thread::sleep(Duration::from_millis(round as u64 * 370 % 1_300));
        cluster.produce_events(round * 20_000 + 10_000..(round + 1) * 20_000);
    }

    directory.run(&format!("{} --until-end", cluster.format_check())).assert_exit(0, "");
    eprintln!("duplicate events: {}", cluster.count_duplicates(200_000));
}

define_tests!(message_keeps_its_key_its_headers_and_its_order: with_kcat);
fn message_keeps_its_key_its_headers_and_its_order() {
    let cluster = Cluster::start(2);
    let directory = create_project();
    cluster.produce_messages(
        "-P -K| -Z -p 1 -H trace=7",
        format!("k|{}\nl|[\nm|\nn| {}\n", format_event(2), format_event(1)),
    );
    directory
        .run(&format!("{} --until-end", cluster.format_check()))
        .assert_exit(0, "4 records, 2 valid, 2 invalid");
    assert_eq!(
        cluster.read_messages("clean", "%p/%k/%h/%s"),
        "1/k/trace=7/{\"id\":2,\"kind\":\"a\"}\n1/n/trace=7/{\"id\":1,\"kind\":\"a\"}\n"
    );

    let source_headers = format!(
        "trace=7,rowgate.source={},rowgate.partition=1,rowgate.offset=",
        cluster.format_topic_url("raw")
    );
    assert_eq!(
        cluster.read_messages("dead", "%k/%h"),
        format!("l/{source_headers}1\nm/{source_headers}2\n")
    );

    let dead_letter = cluster.read_records("dead");
    assert_eq!(dead_letter[0]["_raw"], json!("["));
    assert_eq!(dead_letter[1]["error_reason"], json!("the message has no value"));
    cluster.produce_events(3..4);
    directory
        .run(&format!("{} --until-end", cluster.format_check()))
        .assert_exit(0, "1 record, all valid");
}

define_tests!(offsets_are_not_committed_without_an_output_or_after_a_failed_write: with_kcat);
fn offsets_are_not_committed_without_an_output_or_after_a_failed_write() {
    let cluster = Cluster::start_mock(2, 1);
    let directory = create_project();
    cluster.produce_events(0..100);
    directory
        .run(&format!("check {} -c c.yaml --until-end", cluster.format_input_url()))
        .assert_exit(0, "100 records");
    cluster.mock().unwrap().request_errors(
        RDKafkaApiKey::Produce,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE],
    );
    directory.run(&cluster.format_check()).assert_exit(2, "raise the topic's `max.message.bytes`");
    directory.run(&format!("{} --until-end", cluster.format_check())).assert_exit(0, "100 records");
    cluster.count_duplicates(100);
}

define_tests!(avro_round_trips_through_a_schema_registry: with_kcat);
fn avro_round_trips_through_a_schema_registry() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    let writer_schema = json!({"type": "record", "name": "e", "fields": [{"name": "id", "type": "long"}, {"name": "kind", "type": "string"}]});
    let mut schemas = vec![json!({"schema": writer_schema.to_string()})];
    let subject = cluster.format_topic_url("clean").rsplit_once('/').unwrap().1.to_owned();
    let subject = format!("POST /subjects/{subject}-value/versions");
    let registry =
        start_http_server(move |request| match request.line.strip_prefix("GET /schemas/ids/") {
            Some(id) => (200, String::new(), schemas[id.parse::<usize>().unwrap() - 1].clone()),
            None => {
                assert_eq!(request.line, subject);
                schemas.push(request.parse_json());
                (200, String::new(), json!({"id": schemas.len()}))
            }
        });
    // A valid record, one that violates a rule, and a truncated one.
    cluster.produce_messages(
        "-P",
        b"\0\0\0\0\x01\x0e\x02A\n\0\0\0\0\x01\x10\x02b\n\0\0\0\0\x01\x12\x08b\n",
    );

    let [raw, clean] = ["raw", "clean"]
        .map(|topic| format!("{}?registry=http://{registry}", cluster.format_topic_url(topic)));
    directory
        .run(&format!(
            "check {raw} -c c.yaml --until-end --out {clean} --rejects {}",
            cluster.format_topic_url("dead")
        ))
        .assert_exit(0, "1 valid, 2 invalid");
    assert_eq!(cluster.read_messages("clean", "%s"), "\0\0\0\0\x02\x02\x0e\x02\x02a\n");
    assert_eq!(cluster.read_records("dead")[1]["error_reason"], "not valid Avro for its schema");

    let output = directory.run(&format!(
        "check {clean} -c c.yaml --until-end --out=-?format=jsonl --rejects bad.jsonl"
    ));
    assert_eq!(output.assert_exit(0, "").stdout, "{\"id\":7,\"kind\":\"a\"}\n");
}

define_tests!(file_is_written_to_a_topic_and_diff_reads_the_topic: with_kcat);
fn file_is_written_to_a_topic_and_diff_reads_the_topic() {
    let cluster = Cluster::start(3);
    let directory = create_project();
    directory.write_file("in.csv", "id,kind\n1,a\n2,a\n");
    directory
        .run_check("in.csv", &["--out", &cluster.format_topic_url("clean"), "--rejects", "bad.csv"])
        .assert_exit(0, "");
    directory
        .run(&format!("diff in.csv {} --key id", cluster.format_topic_url("clean")))
        .assert_exit(0, "");
    cluster.produce_events(1..2);
    directory
        .run(&format!("diff in.csv {} --key id", cluster.format_topic_url("raw")))
        .assert_exit(1, "");
}

define_tests!(order_is_preserved_across_header_changes_and_backpressure: with_kcat);
fn order_is_preserved_across_header_changes_and_backpressure() {
    let cluster = Cluster::start(1);
    let directory = create_project();

    for (ids, headers) in [(0..700, ""), (700..720, " -H trace=a"), (720..1_500, "")] {
        cluster.produce_messages(
            &format!("-P{headers}"),
            ids.map(|id| format_event(id) + "\n").collect::<String>(),
        );
    }

    let raw = cluster.format_topic_url("raw");
    let clean = cluster.format_topic_url("clean");
    let dead_letter = cluster.format_topic_url("dead");
    let out = format!("--out {clean}?queue.buffering.max.messages=37 --rejects {dead_letter}");
    directory.run(&format!("check {raw} -c c.yaml --until-end {out}")).assert_exit(0, "");

    let filter_valid = |ids: std::ops::Range<u64>| ids.filter(|id| !id.is_multiple_of(20));
    assert!(
        cluster
            .read_records("clean")
            .iter()
            .map(|record| record["id"].as_u64().unwrap())
            .eq(filter_valid(0..1_500))
    );

    let traced_count =
        cluster.read_messages("clean", "%h").lines().filter(|line| *line == "trace=a").count();
    assert_eq!(traced_count, filter_valid(700..720).count());
}

define_tests!(unknown_topic_is_not_created: with_kcat);
fn unknown_topic_is_not_created() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    cluster.produce_events(0..10);

    let arguments = format!("{} --until-end", cluster.format_check());
    let runs = ["raw", "clean", "dead"].map(|name| {
        StreamProcess::start(&mut directory.build_command(
            &arguments.replace(&cluster.format_topic_url(name), &cluster.format_topic_url("typo")),
        ))
    });

    for run in runs {
        run.wait_for_exit().assert_exit(2, "Unknown topic");
    }

    directory.run(&arguments).assert_exit(0, "10 records");
}

define_tests!(unknown_topic_is_retried_until_its_metadata_propagates: with_kcat);
fn unknown_topic_is_retried_until_its_metadata_propagates() {
    let cluster = Cluster::start_mock(1, 1);
    let directory = create_project();
    cluster.produce_events(0..10);

    let raw = cluster.format_topic_url("raw");
    let late = cluster.format_topic_url("late");
    let arguments = format!("check {raw} -c c.yaml --until-end --out {late} --rejects bad.jsonl");
    let process = StreamProcess::start(&mut directory.build_command(&arguments));
    std::thread::sleep(Duration::from_secs(1));
    cluster.mock().unwrap().create_topic("late", 1, 1).unwrap();
    process.wait_for_exit().assert_exit(0, "10 records");
    assert_eq!(cluster.read_records("late").len(), 9);
}

define_tests!(input_topic_is_identified_by_its_cluster_and_not_its_address: with_kcat);
fn input_topic_is_identified_by_its_cluster_and_not_its_address() {
    let cluster = Cluster::start_mock(1, 1);
    let other_cluster = Cluster::start_mock(1, 1);
    let directory = create_project();
    let raw = cluster.format_topic_url("raw");
    cluster.produce_events(1..3);

    let copy_topic = |out: String| {
        directory.run(&format!("check {raw} -c c.yaml --until-end --out {out} --rejects bad.jsonl"))
    };
    copy_topic(raw.replace("127.0.0.1", "localhost")).assert_exit(2, "which this run reads");
    copy_topic(other_cluster.format_topic_url("raw")).assert_exit(0, "");
    assert_eq!(cluster.read_records("raw").len(), 2);
    assert_eq!(other_cluster.read_records("raw").len(), 2);
}

define_tests!(replayed_reject_has_only_its_latest_source_headers: with_kcat);
fn replayed_reject_has_only_its_latest_source_headers() {
    let cluster = Cluster::start(1);
    let directory = create_project();
    cluster.produce_messages(
        "-P -H rowgate.offset=99",
        format!("{}\n{}\n", format_event(0), format_event(1)),
    );
    directory.run(&format!("{} --until-end", cluster.format_check())).assert_exit(0, "");

    let source_headers = format!(
        "rowgate.source={},rowgate.partition=0,rowgate.offset=0\n",
        cluster.format_topic_url("raw")
    );
    assert_eq!(
        [cluster.read_messages("dead", "%h"), cluster.read_messages("clean", "%h")],
        [source_headers, "rowgate.offset=99\n".to_owned()]
    );
}
