//! Pub/Sub on Google's emulator, with curl as an independent client.

use std::{
    collections::BTreeMap,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use base64::prelude::*;
use serde_json::{Value, json};

use super::{
    StreamProcess, count_duplicates, create_project, fetch_metric, find_free_port, format_event,
    kafka::Cluster, wait_until,
};
use crate::{
    harness::{TestDirectory, run_command},
    servers::{get_server_variable, start_truncating_proxy},
    web::{run_curl, start_http_server},
};

/// An isolated project, with a topic and a subscription for each of `raw`, `clean` and `dead`.
struct Project {
    host: String,
    name: String,
    directory: TestDirectory,
}

impl Project {
    fn create(name: &str) -> Self {
        let name = format!("{name}-{}", std::process::id());
        let project = Self {
            host: get_server_variable("ROWGATE_TEST_PUBSUB"),
            name: name.clone(),
            directory: create_project(),
        };

        for topic in ["raw", "clean", "dead"] {
            project.send_request("PUT", &format!("topics/{topic}"), &json!({}));
            project.send_request(
                "PUT",
                &format!("subscriptions/{topic}"),
                &json!({"topic": format!("projects/{name}/topics/{topic}")}),
            );
        }

        project
    }

    fn send_request(&self, method: &str, path: &str, body: &Value) -> Value {
        self.directory.write_file("body", body.to_string());
        let url = format!("http://{}/v1/projects/{}/{path}", self.host, self.name);
        let body = format!("@{}/body", self.directory.path().display());
        serde_json::from_str(&run_curl(&url, &["-f", "-X", method, "--data-binary", &body]))
            .unwrap()
    }

    fn publish_events(&self, ids: std::ops::Range<usize>) {
        let messages: Vec<_> = ids.map(|id| json!({"data": BASE64_STANDARD.encode(format_event(id)), "attributes": {"trace": "7"}})).collect();

        for chunk in messages.chunks(1_000) {
            self.send_request("POST", "topics/raw:publish", &json!({"messages": chunk}));
        }
    }

    fn pull_messages(&self, subscription: &str, max_pull_count: usize) -> Vec<Value> {
        let pull_request = json!({"maxMessages": 1_000, "returnImmediately": true});
        let mut messages = Vec::new();
        for _ in 0..max_pull_count {
            let response = self.send_request(
                "POST",
                &format!("subscriptions/{subscription}:pull"),
                &pull_request,
            );
            let Some(deliveries) = response["receivedMessages"].as_array() else { break };

            let ack_ids: Vec<_> = deliveries.iter().map(|delivery| &delivery["ackId"]).collect();
            self.send_request(
                "POST",
                &format!("subscriptions/{subscription}:acknowledge"),
                &json!({"ackIds": ack_ids}),
            );
            messages.extend(deliveries.iter().map(|delivery| delivery["message"].clone()));
        }

        messages
    }

    fn build_check_command(&self, input: &str) -> Command {
        let name = &self.name;
        let mut command = self.directory.build_command(&format!("check pubsub://{name}/{input} -c c.yaml --out pubsub://{name}/clean --rejects pubsub://{name}/dead"));
        command.env("PUBSUB_EMULATOR_HOST", &self.host);
        command
    }
}

fn decode_record(message: &Value) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(message["data"].as_str().unwrap()).unwrap())
        .unwrap()
}

define_tests!(delivery_is_at_least_once_under_sigkill_and_dropped_connections: with_pubsub);
fn delivery_is_at_least_once_under_sigkill_and_dropped_connections() {
    let project = Project::create("kills");
    let events_per_round = std::env::var("ROWGATE_TEST_EVENTS")
        .map_or(2_000, |count| count.parse::<usize>().unwrap() / 10);
    let mut clean = Vec::new();
    // The limit is slightly above the size of a request with 1,000 messages.
    let proxy_host = start_truncating_proxy(&project.host, 200_000);

    for round in 0..10 {
        project.publish_events(round * events_per_round..(round + 1) * events_per_round);
        clean.extend(project.pull_messages("clean", usize::MAX));

        let previous_count = clean.len();
        let mut process = StreamProcess::start(
            project.build_check_command("raw").env("PUBSUB_EMULATOR_HOST", &proxy_host),
        );
        std::thread::sleep(Duration::from_millis(round as u64 * 370 % 1_500));
        process.wait_until(|| {
            clean.extend(project.pull_messages("clean", 1));
            clean.len() > previous_count
        });
    }

    // Messages that a killed process held are redelivered when their leases expire.
    std::thread::sleep(Duration::from_secs(16));
    run_command(project.build_check_command("raw").arg("--until-end")).assert_exit(0, "");
    clean.extend(project.pull_messages("clean", usize::MAX));

    let [clean, dead_letter] = [clean, project.pull_messages("dead", usize::MAX)]
        .map(|messages| Vec::from_iter(messages.iter().map(decode_record)));
    eprintln!(
        "duplicate events: {}",
        count_duplicates(events_per_round * 10, &clean, &dead_letter)
    );
}

define_tests!(attributes_are_preserved_and_a_drained_run_acknowledges_every_message: with_pubsub);
fn attributes_are_preserved_and_a_drained_run_acknowledges_every_message() {
    let project = Project::create("attributes");
    run_command(&mut project.build_check_command("missing")).assert_exit(2, "404");

    let process = StreamProcess::start(&mut project.build_check_command("raw"));
    let mut dead_letter = Vec::new();
    project.publish_events(0..2);
    wait_until(|| {
        dead_letter.extend(project.pull_messages("dead", usize::MAX));
        !dead_letter.is_empty()
    });
    process.terminate().assert_exit(0, "1 valid, 1 invalid");

    let clean = project.pull_messages("clean", usize::MAX);
    assert_eq!(decode_record(&clean[0]), json!({"id": 1, "kind": "a"}));
    assert_eq!(clean[0]["attributes"], json!({"trace": "7"}));
    assert_eq!(
        dead_letter[0]["attributes"]["rowgate.source"],
        json!(format!("pubsub://{}/raw", project.name))
    );
    assert_eq!(dead_letter[0]["attributes"]["trace"], json!("7"));
    assert!(project.pull_messages("raw", usize::MAX).is_empty());
}

define_tests!(lag_is_the_message_age_and_is_zero_without_a_backlog: with_pubsub);
fn lag_is_the_message_age_and_is_zero_without_a_backlog() {
    let project = Project::create("lag");
    let port = find_free_port();
    project.publish_events(0..10);
    std::thread::sleep(Duration::from_secs(1));

    let _process =
        StreamProcess::start(project.build_check_command("raw").arg(format!("--metrics={port}")));
    wait_until(|| fetch_metric(port, "rowgate_lag_seconds").is_some_and(|lag: f64| lag >= 1.0));
    wait_until(|| fetch_metric(port, "rowgate_lag_seconds") == Some(0.0));
}

define_tests!(order_is_preserved_for_each_ordering_key: with_kcat_and_pubsub);
fn order_is_preserved_for_each_ordering_key() {
    let project = Project::create("keys");
    let cluster = Cluster::start(1);
    // Key 100 has more messages than fit in one publish request.
    let get_ordering_key = |id: usize| if id.is_multiple_of(3) { id % 100 } else { 100 };
    cluster.produce_messages(
        "-P -K|",
        String::from_iter(
            (0..3_000).map(|id| format!("{}|{}\n", get_ordering_key(id), format_event(id))),
        ),
    );

    let raw = cluster.format_topic_url("raw");
    let name = &project.name;
    let arguments = format!(
        "check {raw} -c c.yaml --until-end --out pubsub://{name}/clean --rejects bad.jsonl"
    );
    run_command(
        project.directory.build_command(&arguments).env("PUBSUB_EMULATOR_HOST", &project.host),
    )
    .assert_exit(0, "");

    // The emulator assigns message ids in arrival order.
    let parse_number = |text: &Value| text.as_str().unwrap().parse::<usize>().unwrap();
    let mut clean = project.pull_messages("clean", usize::MAX);
    clean.sort_by_key(|message| parse_number(&message["messageId"]));

    let mut actual = BTreeMap::<_, Vec<_>>::new();
    let mut expected = BTreeMap::<_, Vec<_>>::new();
    for message in &clean {
        actual
            .entry(parse_number(&message["orderingKey"]))
            .or_default()
            .push(decode_record(message)["id"].take());
    }

    for id in (0..3_000_usize).filter(|id| !id.is_multiple_of(20)) {
        expected.entry(get_ordering_key(id)).or_default().push(json!(id));
    }

    assert_eq!(actual, expected);
}

define_tests!(duplicate_header_names_are_joined: with_kcat_and_pubsub);
fn duplicate_header_names_are_joined() {
    let project = Project::create("joined");
    let cluster = Cluster::start(1);
    cluster.produce_messages("-P -H hop=a -H hop=b", format!("{}\n", format_event(1)));

    let arguments = format!(
        "check {} -c c.yaml --until-end --out pubsub://{}/clean --rejects bad.jsonl",
        cluster.format_topic_url("raw"),
        project.name
    );
    run_command(
        project.directory.build_command(&arguments).env("PUBSUB_EMULATOR_HOST", &project.host),
    )
    .assert_exit(0, "");
    assert_eq!(project.pull_messages("clean", usize::MAX)[0]["attributes"], json!({"hop": "a,b"}));
}

define_tests!(run_without_an_output_releases_its_messages_immediately: with_pubsub);
fn run_without_an_output_releases_its_messages_immediately() {
    let project = Project::create("look");
    project.publish_events(0..2);

    let mut command = project
        .directory
        .build_command(&format!("check pubsub://{}/raw -c c.yaml --until-end", project.name));
    run_command(command.env("PUBSUB_EMULATOR_HOST", &project.host)).assert_exit(0, "2 records");
    assert_eq!(project.pull_messages("raw", usize::MAX).len(), 2);
}

#[test]
fn outage_fails_the_health_check_and_does_not_end_the_run() {
    let directory = create_project();
    let port = find_free_port();
    let is_down = Arc::new(AtomicBool::new(false));
    let server_is_down = is_down.clone();
    let mut pull_count = 0;
    // One message is delivered before the outage, and one after it.
    let host = start_http_server(move |request| {
        if !request.line.ends_with(":pull") {
            return (200, String::new(), json!({}));
        }

        if server_is_down.load(Ordering::SeqCst) {
            return (503, String::new(), json!({}));
        }

        pull_count += 1;
        server_is_down.store(pull_count == 1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(50));

        let message = json!({"ackId": pull_count.to_string(), "message": {"data": BASE64_STANDARD.encode(format_event(1))}});
        (
            200,
            String::new(),
            json!({"receivedMessages": Vec::from_iter((pull_count <= 2).then_some(message))}),
        )
    });
    let mut command = directory
        .build_command(&format!("check pubsub://p/s -c c.yaml --until-end --metrics {port}"));
    let mut process = StreamProcess::start(command.env("PUBSUB_EMULATOR_HOST", &host));
    let fetch_health = || run_curl(&format!("http://127.0.0.1:{port}/health"), &[]);
    process.wait_until(|| fetch_health() == "the input cannot be reached\n");
    std::thread::sleep(Duration::from_secs(6));
    is_down.store(false, Ordering::SeqCst);
    process.wait_until(|| fetch_health() == "ok\n");
    process.wait_for_exit().assert_exit(0, "2 records");
}

#[test]
fn message_that_the_topic_refuses_is_rejected_and_the_others_are_published_once() {
    let directory = create_project();
    let (sender, published) = std::sync::mpsc::channel();
    let host = start_http_server(move |request| {
        if request.line.ends_with(":publish") {
            let body = request.parse_json();
            let messages = body["messages"].as_array().unwrap();
            let ids: Vec<_> =
                messages.iter().map(|message| decode_record(message)["id"].take()).collect();
            if ids.contains(&json!(3)) {
                let error = json!({"status": "INVALID_ARGUMENT", "message": "schema mismatch"});
                return (400, String::new(), json!({"error": error}));
            }
            sender.send(ids).unwrap();
        }

        (200, String::new(), json!({}))
    });
    directory.write_file("in.jsonl", String::from_iter((1..=5).map(|id| format_event(id) + "\n")));
    let input = std::fs::File::open(directory.path().join("in.jsonl")).unwrap();
    let mut command = directory.build_command(
        "check - --format jsonl -c c.yaml --window 1m --out pubsub://p/clean --rejects bad.jsonl",
    );
    run_command(command.env("PUBSUB_EMULATOR_HOST", &host).stdin(input))
        .assert_exit(0, "4 valid, 1 invalid");
    assert_eq!(published.try_iter().flatten().collect::<Vec<_>>(), [1, 2, 4, 5]);
    assert!(directory.read_file(&directory.list_file_names()[0]).contains("schema mismatch"));
}
