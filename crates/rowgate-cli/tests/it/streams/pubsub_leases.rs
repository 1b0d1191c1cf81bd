//! Pub/Sub's ordering, leases and exactly-once delivery, against a mock of one subscription.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::prelude::*;
use serde_json::{Value, json};

use super::{create_project, format_event};
use crate::{
    harness::{CommandOutput, TestDirectory, run_command},
    servers::open_sqlite,
};

/// An ack id is `MESSAGE_ID-DELIVERY_NUMBER`.
#[derive(Default)]
struct Subscription {
    is_ordered: bool,
    forbids_reading_settings: bool,
    /// Whether the first acknowledgement of message 1 fails with an expired ack id.
    expires_first_ack: bool,
    ordering_key: &'static str,
    /// Message ids and delivery numbers.
    backlog: VecDeque<(usize, usize)>,
    outstanding_count: usize,
    acknowledged: Vec<String>,
    active_renewal_count: usize,
    max_active_renewal_count: usize,
}

impl Subscription {
    fn with_messages(count: usize) -> Self {
        Self { backlog: (0..count).map(|id| (id, 1)).collect(), ..Self::default() }
    }

    fn pull_messages(&mut self) -> Value {
        let is_blocked = self.is_ordered && self.outstanding_count > 0;
        let count = if is_blocked { 0 } else { self.backlog.len().min(1_000) };
        self.outstanding_count += count;

        let mut messages = Vec::new();
        for (id, delivery) in self.backlog.drain(..count) {
            let data = BASE64_STANDARD.encode(format_event(id));
            let message = json!({"messageId": id.to_string(), "data": data, "orderingKey": self.ordering_key});
            messages.push(json!({"ackId": format!("{id}-{delivery}"), "message": message}));
        }

        json!({"receivedMessages": messages})
    }

    fn acknowledge_messages(&mut self, request: &Value) -> (u16, Value) {
        let mut response = (200, json!({}));
        for ack_id in request["ackIds"].as_array().unwrap() {
            self.outstanding_count -= 1;
            if self.expires_first_ack && ack_id == "1-1" {
                self.backlog.push_back((1, 2));
                let metadata = json!({"1-1": "PERMANENT_FAILURE_INVALID_ACK_ID"});
                let details =
                    json!([{"reason": "EXACTLY_ONCE_ACKID_FAILURE", "metadata": metadata}]);
                response =
                    (400, json!({"error": {"status": "INVALID_ARGUMENT", "details": details}}));
            } else {
                self.acknowledged.push(ack_id.as_str().unwrap().to_owned());
            }
        }

        response
    }
}

fn handle_request(subscription: &Mutex<Subscription>, path: &str, body: &Value) -> (u16, Value) {
    let lock_state = || subscription.lock().unwrap();
    match path.rsplit(':').next().unwrap() {
        "pull" => {
            std::thread::sleep(Duration::from_millis(20));
            (200, lock_state().pull_messages())
        }
        "acknowledge" => lock_state().acknowledge_messages(body),
        "modifyAckDeadline" => {
            {
                let mut state = lock_state();
                state.active_renewal_count += usize::from(body["ackDeadlineSeconds"] != 0);
                state.max_active_renewal_count =
                    state.max_active_renewal_count.max(state.active_renewal_count);
            }
            std::thread::sleep(Duration::from_millis(500));
            lock_state().active_renewal_count -= usize::from(body["ackDeadlineSeconds"] != 0);
            (200, json!({}))
        }
        _ if lock_state().forbids_reading_settings => (403, json!({})),
        _ => (200, json!({"enableMessageOrdering": lock_state().is_ordered})),
    }
}

fn serve_connection(subscription: &Mutex<Subscription>, stream: TcpStream) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;

    let request = serde_json::from_slice(&body).unwrap_or_default();
    let (status, response) = handle_request(subscription, path, &request);
    let response = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{response}");
    reader.get_mut().write_all(response.as_bytes())
}

/// Runs `check --until-end` with `arguments`, and returns the subscription's final state too.
fn run_check(
    directory: &TestDirectory,
    subscription: Subscription,
    arguments: &str,
) -> (CommandOutput, Arc<Mutex<Subscription>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let subscription = Arc::new(Mutex::new(subscription));
    let served = subscription.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let served = served.clone();
            std::thread::spawn(move || serve_connection(&served, stream));
        }
    });

    let arguments = format!("check pubsub://p/s -c c.yaml --until-end {arguments}");
    let output =
        run_command(directory.build_command(arguments.trim()).env("PUBSUB_EMULATOR_HOST", address));
    (output, subscription)
}

const TABLE_OUTPUT: &str = "--out sqlite:x.db#t --rejects bad.jsonl";

fn build_ordered_subscription() -> Subscription {
    Subscription { is_ordered: true, ordering_key: "key", ..Subscription::with_messages(1_500) }
}

#[test]
fn ordered_subscription_is_not_read_as_one_batch() {
    let directory = create_project();

    for arguments in ["", "--commit-every 100ms", TABLE_OUTPUT] {
        let (output, state) = run_check(&directory, build_ordered_subscription(), arguments);
        output.assert_exit(2, "set --out and --commit-every");
        assert!(state.lock().unwrap().acknowledged.is_empty());
    }

    let subscription =
        Subscription { forbids_reading_settings: true, ..build_ordered_subscription() };
    run_check(&directory, subscription, TABLE_OUTPUT).0.assert_exit(2, "settings cannot be read");
    assert_eq!(directory.list_file_names(), ["c.yaml"]);
}

#[test]
fn ordered_subscription_is_fully_read_regardless_of_the_commit_interval() {
    let directory = create_project();
    let arguments = format!("{TABLE_OUTPUT} --commit-every 1h");
    let (output, state) = run_check(&directory, build_ordered_subscription(), &arguments);
    output.assert_exit(0, "1,500 records");
    assert_eq!(state.lock().unwrap().acknowledged.len(), 1_500);
    assert_eq!(open_sqlite(&directory, "x.db").run_sql("select count(*) from t"), ["1425"]);
}

#[test]
fn leases_are_renewed_concurrently_and_a_redelivery_is_counted_once() {
    let mut subscription =
        Subscription { ordering_key: "key", ..Subscription::with_messages(5_000) };
    subscription.backlog.extend((0..100).map(|id| (id, 2)));

    let (output, state) = run_check(&create_project(), subscription, TABLE_OUTPUT);
    output.assert_exit(0, "5,000 records");

    let state = state.lock().unwrap();
    assert!(state.max_active_renewal_count > 1);
    assert_eq!(state.acknowledged.len(), 5_000);
    assert_eq!(state.acknowledged.iter().filter(|ack_id| ack_id.ends_with("-2")).count(), 100);
}

#[test]
fn expired_ack_id_neither_ends_the_run_nor_repeats_its_record() {
    let directory = create_project();
    let subscription = Subscription { expires_first_ack: true, ..Subscription::with_messages(3) };
    let (output, state) = run_check(&directory, subscription, TABLE_OUTPUT);
    output.assert_exit(0, "3 records");
    assert_eq!(state.lock().unwrap().acknowledged, ["0-1", "2-1", "1-2"]);
    assert_eq!(open_sqlite(&directory, "x.db").run_sql("select id from t"), ["1", "2"]);
}

#[test]
fn unacknowledged_messages_are_bounded_by_the_memory_limit() {
    let subscription = Subscription::with_messages(100_000);
    let (output, _) = run_check(&create_project(), subscription, "--memory 16MB");
    output.assert_exit(2, "exceed a quarter of --memory");
}
