//! Configuration, metadata requests and error handling that consumers and producers share.

use std::{
    ffi::CString,
    sync::Mutex,
    time::{Duration, Instant},
};

use rdkafka::{
    ClientConfig, ClientContext,
    client::Client,
    error::{KafkaError, RDKafkaErrorCode},
    metadata::Metadata,
    producer::{BaseProducer, Producer},
};
use rowgate_core::lock_mutex;

use crate::{
    connectors::CONNECT_TIMEOUT,
    error::{Error, Result},
    location::Topic,
};

/// The query parameters that Rowgate interprets. All others are librdkafka properties.
const ROWGATE_PARAMETERS: &[&str] = &["group", "format", "registry"];

/// The reserved properties. Overriding one could commit the offset of a record that is not stored.
const RESERVED_PROPERTIES: &[&str] = &[
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "delivery.report.only.error",
    "transactional.id",
];

/// The retry timeout for a missing topic. Topic creation returns before all brokers have the
/// metadata.
const TOPIC_PROPAGATION_TIMEOUT: Duration = Duration::from_secs(5);
const TOPIC_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Builds the client configuration for `topic`, whose query parameters override `defaults`.
pub fn build_config(topic: &Topic, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &topic.authority)
        .set("client.id", "rowgate")
        .set("enable.metrics.push", "false");

    // The vendored OpenSSL honors these variables, but has no default path for the system's CAs.
    if ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().all(|name| std::env::var_os(name).is_none()) {
        config.set("ssl.ca.location", "probe");
    }
    for (name, value) in defaults {
        config.set(*name, *value);
    }

    for (name, value) in &topic.parameters {
        if ROWGATE_PARAMETERS.contains(&name.as_str()) {
            continue;
        }
        let disables_acks = name.ends_with("acks") && value == "0";
        if disables_acks || RESERVED_PROPERTIES.contains(&name.as_str()) {
            return Err(Error::invalid_location(format!(
                "`{name}={value}` is not allowed, because it could cause data loss; \
                 remove the parameter"
            )));
        }
        config.set(name, value);
    }
    Ok(config)
}

/// Returns the ID of the cluster of `topic`, or `None` on an error, which opening the topic reports.
pub fn fetch_cluster_id(topic: &Topic) -> Option<String> {
    let producer: BaseProducer = build_config(topic, &[]).ok()?.create().ok()?;
    producer.client().fetch_cluster_id(CONNECT_TIMEOUT)
}

/// Returns the partition count of `topic`, which also verifies the connection.
///
/// `poll_events` must run the client's callbacks, which update `last_error`.
pub fn fetch_partition_count<C: ClientContext>(
    client: &Client<C>,
    topic: &Topic,
    last_error: &LastClientError,
    poll_events: impl Fn(),
) -> Result<i32> {
    use RDKafkaErrorCode::{LeaderNotAvailable, UnknownTopicOrPartition};

    let started_at = Instant::now();
    // A short first timeout detects a wrong password before the client retries it many times.
    let mut request_timeout = CONNECT_TIMEOUT / 32;
    loop {
        let metadata = match client.fetch_metadata(Some(&topic.name), request_timeout) {
            Ok(metadata) => metadata,
            Err(error) => {
                poll_events();
                request_timeout *= 2;
                if last_error.is_authentication_error() || request_timeout >= CONNECT_TIMEOUT {
                    return Err(convert_connection_error(&error, last_error));
                }
                continue;
            }
        };

        match count_partitions(&metadata) {
            Ok(partition_count) => return Ok(partition_count),
            Err(UnknownTopicOrPartition | LeaderNotAvailable)
                if started_at.elapsed() < TOPIC_PROPAGATION_TIMEOUT =>
            {
                std::thread::sleep(TOPIC_POLL_INTERVAL);
            }
            Err(code @ UnknownTopicOrPartition) => {
                return Err(Error::not_found(format!(
                    "{code}; create the topic, or add `allow.auto.create.topics=true`"
                )));
            }
            Err(code) => return Err(Error::service(code)),
        }
    }
}

fn count_partitions(metadata: &Metadata) -> std::result::Result<i32, RDKafkaErrorCode> {
    let topic = metadata.topics().first().ok_or(RDKafkaErrorCode::UnknownTopicOrPartition)?;
    if let Some(error) = topic.error() {
        return Err(error.into());
    }
    match topic.partitions().len() {
        0 => Err(RDKafkaErrorCode::UnknownTopicOrPartition),
        partition_count => Ok(partition_count as i32),
    }
}

fn convert_connection_error(error: &KafkaError, last_error: &LastClientError) -> Error {
    // A broker that requires TLS or SASL closes a plaintext connection without a reason.
    Error::service(last_error.take_reason().unwrap_or_else(|| {
        format!("{error}; if the broker requires TLS or SASL, set `security.protocol`")
    }))
}

pub fn to_c_topic_name(topic: &Topic) -> Result<CString> {
    CString::new(&*topic.name).map_err(Error::invalid_location)
}

pub fn convert_kafka_error(error: KafkaError) -> Error {
    match error {
        // The error's own message includes the property's value, which may be a secret.
        KafkaError::ClientConfig(_, description, name, _) => {
            Error::invalid_location(format!("`{name}`: {description}"))
        }
        other => Error::service(other),
    }
}

/// Returns whether TLS or SASL authentication failed.
///
/// A broker that shuts down during the handshake causes the same errors.
pub fn is_authentication_error(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL)
    )
}

/// The last error from the client's error callback, which often explains a later failed call.
#[derive(Default)]
pub struct LastClientError(Mutex<Option<ClientError>>);

struct ClientError {
    reason: String,
    is_authentication_error: bool,
}

impl LastClientError {
    /// Logs `error`, and stores it unless it is the generic `AllBrokersDown`.
    pub fn record(&self, error: &KafkaError, reason: &str) {
        tracing::warn!(%error, reason, "Kafka client error");
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::AllBrokersDown) {
            return;
        }

        *lock_mutex(&self.0) = Some(ClientError {
            reason: reason.to_owned(),
            is_authentication_error: is_authentication_error(error),
        });
    }

    pub fn is_authentication_error(&self) -> bool {
        lock_mutex(&self.0).as_ref().is_some_and(|error| error.is_authentication_error)
    }

    /// Removes the stored error, and returns its reason.
    pub fn take_reason(&self) -> Option<String> {
        lock_mutex(&self.0).take().map(|error| error.reason)
    }
}
