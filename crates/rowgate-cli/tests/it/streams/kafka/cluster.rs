//! The Kafka cluster of a test, with kcat as an independent client.
//!
//! It is librdkafka's mock cluster, unless `ROWGATE_TEST_KAFKA` names a real one and the test
//! injects no faults.

use std::{
    io::Write,
    ops::Range,
    process::{Command, Stdio},
    time::SystemTime,
};

use futures_util::FutureExt;
use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    mocking::MockCluster,
    producer::DefaultProducerContext,
};
use serde_json::Value;

use crate::{
    harness::{run_command, wait_for_value},
    servers::get_server_variable,
    streams::format_event,
};

const TOPICS: [&str; 3] = ["raw", "clean", "dead"];

type Mock = MockCluster<'static, DefaultProducerContext>;

pub struct Cluster {
    mock: Option<Mock>,
    pub brokers: String,
    /// Isolates the topics and consumer groups of tests that share a real broker.
    prefix: String,
}

impl Cluster {
    pub fn start(partition_count: i32) -> Self {
        let Ok(brokers) = std::env::var("ROWGATE_TEST_KAFKA") else {
            return Self::start_mock(2, partition_count);
        };
        let prefix =
            format!("rowgate-test-{}-", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos());
        let admin: AdminClient<DefaultClientContext> =
            ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();

        for name in TOPICS.map(|topic| format!("{prefix}{topic}")) {
            let topic = NewTopic::new(&name, partition_count, TopicReplication::Fixed(1));
            let mut creation = Box::pin(admin.create_topics([&topic], &AdminOptions::new()));
            wait_for_value(|| creation.as_mut().now_or_never()).unwrap().remove(0).unwrap();
        }

        Self { mock: None, brokers, prefix }
    }

    pub fn start_mock(broker_count: i32, partition_count: i32) -> Self {
        let mock = MockCluster::new(broker_count).unwrap();

        for topic in TOPICS {
            mock.create_topic(topic, partition_count, broker_count).unwrap();
        }

        Self { brokers: mock.bootstrap_servers(), mock: Some(mock), prefix: String::new() }
    }

    pub fn mock(&self) -> Option<&Mock> {
        self.mock.as_ref()
    }

    pub fn format_topic_url(&self, topic: &str) -> String {
        format!("kafka://{}/{}{topic}", self.brokers, self.prefix)
    }

    /// Returns the `raw` topic's URL with a consumer group and a short session timeout. A real
    /// broker's minimum is 6 s.
    pub fn format_input_url(&self) -> String {
        let timeout = if self.mock.is_some() { 2_500 } else { 6_000 };
        let raw = self.format_topic_url("raw");
        let prefix = &self.prefix;
        format!("{raw}?group={prefix}g&session.timeout.ms={timeout}&heartbeat.interval.ms=200")
    }

    pub fn format_check(&self) -> String {
        self.format_check_with_properties("")
    }

    /// Returns the `check` arguments, with `properties` appended to the input URL.
    pub fn format_check_with_properties(&self, properties: &str) -> String {
        let input = self.format_input_url();
        let clean = self.format_topic_url("clean");
        let dead_letter = self.format_topic_url("dead");
        format!("check {input}{properties} -c c.yaml --out {clean} --rejects {dead_letter}")
    }

    pub fn build_kcat_command(&self, topic: &str, arguments: &str) -> Command {
        let mut command = Command::new(get_server_variable("ROWGATE_TEST_KCAT"));
        let topic = format!("{}{topic}", self.prefix);
        command.args(["-q", "-b", &self.brokers, "-t", &topic]).args(arguments.split(' '));
        command
    }

    pub fn produce_messages(&self, arguments: &str, lines: impl AsRef<[u8]>) {
        let mut child =
            self.build_kcat_command("raw", arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(lines.as_ref()).unwrap();
        assert!(child.wait().unwrap().success());
    }

    pub fn produce_events(&self, ids: Range<usize>) {
        self.produce_messages(
            "-P -K| -X enable.idempotence=true",
            ids.map(|id| format!("{id}|{}\n", format_event(id))).collect::<String>(),
        );
    }

    pub fn read_messages(&self, topic: &str, format: &str) -> String {
        run_command(
            &mut self.build_kcat_command(
                topic,
                &format!("-C -e -X fetch.wait.max.ms=10 -f {format}\\n"),
            ),
        )
        .stdout
    }

    pub fn read_records(&self, topic: &str) -> Vec<Value> {
        self.read_messages(topic, "%s")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Asserts that each of `count` events is in the expected topic, and returns the number of
    /// duplicates.
    pub fn count_duplicates(&self, count: usize) -> usize {
        crate::streams::count_duplicates(
            count,
            &self.read_records("clean"),
            &self.read_records("dead"),
        )
    }
}
