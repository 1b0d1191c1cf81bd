//! An idempotent Kafka producer: retries neither reorder nor duplicate messages.

use std::{ffi::CString, sync::Mutex, time::Duration};

use rdkafka::{
    ClientConfig, ClientContext,
    error::{KafkaError, RDKafkaErrorCode},
    message::{Header, Message, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext},
};
use rowgate_core::lock_mutex;

use super::{
    client::{
        LastClientError, build_config, convert_kafka_error, fetch_partition_count, to_c_topic_name,
    },
    native::{HeaderlessMessage, produce_batch},
    size_limit::fetch_max_message_bytes,
};
use crate::{
    connectors::topics::broker::{OutgoingMessage, Publisher},
    error::{Context, Error, Result},
    location::Topic,
};

const DEFAULT_PRODUCER_CONFIG: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    // Otherwise a mistyped name would create a topic that has no consumers.
    ("allow.auto.create.topics", "false"),
    ("linger.ms", "5"),
    ("compression.type", "lz4"),
    // Compatible with the default partitioner of the Java client.
    ("partitioner", "murmur2_random"),
    ("queue.buffering.max.kbytes", "16384"),
    ("reconnect.backoff.max.ms", "2000"),
    // High enough that the broker's limit applies, even to a reject, which exceeds its source message.
    ("message.max.bytes", "16000000"),
    ("delivery.report.only.error", "true"),
];

/// An upper bound on the framing of a record batch with one message.
const BATCH_OVERHEAD_BYTES: usize = 128;
/// An upper bound on the framing of one header.
const HEADER_OVERHEAD_BYTES: usize = 10;

/// The timeout of one poll while the send queue is full or is being flushed.
const DELIVERY_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The producer's callbacks, which record client errors and failed deliveries.
#[derive(Default)]
struct DeliveryContext {
    last_error: LastClientError,
    first_failure: Mutex<Option<DeliveryFailure>>,
}

struct DeliveryFailure {
    error: KafkaError,
    payload_bytes: usize,
}

impl ClientContext for DeliveryContext {
    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.record(&error, reason);
    }
}

impl ProducerContext for DeliveryContext {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let Err((error, message)) = result else { return };
        lock_mutex(&self.first_failure).get_or_insert_with(|| DeliveryFailure {
            error: error.clone(),
            payload_bytes: message.payload().map_or(0, <[u8]>::len),
        });
    }
}

pub struct KafkaPublisher {
    producer: BaseProducer<DeliveryContext>,
    topic_name: String,
    c_topic_name: CString,
    partition_count: i32,
    /// The largest batch that the producer builds. The topic is known or assumed to accept it.
    max_batch_bytes: usize,
}

impl KafkaPublisher {
    /// Connects to `topic`, with a batch size that does not exceed the topic's `max.message.bytes`.
    pub fn open(topic: &Topic) -> Result<Self> {
        let mut config = build_config(topic, DEFAULT_PRODUCER_CONFIG)?;
        let publisher = Self::connect(topic, &config)?;

        // The limit applies to a whole batch, so a large batch of small messages would also fail.
        match fetch_max_message_bytes(&build_config(topic, &[])?, &topic.name) {
            Some(limit) if limit < publisher.max_batch_bytes => {
                tracing::debug!(%topic, limit, "lowering `batch.size` to `max.message.bytes`");
                config.set("batch.size", limit.to_string());
                Self::connect(topic, &config)
            }
            _ => Ok(publisher),
        }
    }

    fn connect(topic: &Topic, config: &ClientConfig) -> Result<Self> {
        let producer: BaseProducer<DeliveryContext> =
            config.create_with_context(DeliveryContext::default()).map_err(convert_kafka_error)?;
        let last_error = &producer.context().last_error;
        let poll_events = || producer.poll(Duration::from_millis(50));

        // The first response lists the brokers. A second one, from a listed broker, makes the client
        // request its producer ID immediately instead of after 500 ms.
        fetch_partition_count(producer.client(), topic, last_error, poll_events)?;
        let partition_count =
            fetch_partition_count(producer.client(), topic, last_error, poll_events)?;

        Ok(Self {
            producer,
            topic_name: topic.name.clone(),
            c_topic_name: to_c_topic_name(topic)?,
            partition_count,
            max_batch_bytes: read_max_batch_bytes(config)?,
        })
    }

    /// Processes delivery reports for up to `timeout`. Fails if any delivery has failed.
    fn poll_delivery_reports(&self, timeout: Duration) -> Result<()> {
        self.producer.poll(timeout);

        let first_failure = lock_mutex(&self.producer.context().first_failure);
        let Some(DeliveryFailure { error, payload_bytes }) = &*first_failure else { return Ok(()) };
        if is_too_large(error) {
            return Err(Error::limit_exceeded(format!(
                "the broker rejected a batch as too large (its first message has {payload_bytes} \
                 bytes); raise the topic's `max.message.bytes`, or set `batch.size` in the \
                 location to that limit"
            )));
        }
        Err(Error::service(error.clone()))
    }

    /// Enqueues `messages` with the batch API, and clears the vector.
    fn send_without_headers(&self, messages: &mut Vec<HeaderlessMessage<'_>>) -> Result<()> {
        let mut remaining = &messages[..];
        while !remaining.is_empty() {
            let enqueued_count =
                produce_batch(self.producer.client(), &self.c_topic_name, remaining)
                    .map_err(convert_send_error)?;
            if enqueued_count == 0 {
                self.poll_delivery_reports(DELIVERY_POLL_INTERVAL)?;
            }
            remaining = &remaining[enqueued_count..];
        }
        messages.clear();
        Ok(())
    }

    fn send_with_headers(
        &self,
        message: &HeaderlessMessage<'_>,
        headers: OwnedHeaders,
    ) -> Result<()> {
        let mut record = BaseRecord::to(&self.topic_name).payload(message.value).headers(headers);
        record.key = message.key;
        record.partition = message.partition;

        while let Err((error, unsent_record)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(convert_send_error(error));
            }
            self.poll_delivery_reports(DELIVERY_POLL_INTERVAL)?;
            record = unsent_record;
        }
        Ok(())
    }
}

impl Publisher for KafkaPublisher {
    fn send(&self, messages: &mut dyn Iterator<Item = OutgoingMessage<'_>>) -> Result<()> {
        let mut batch = Vec::with_capacity(messages.size_hint().0);
        for outgoing in messages {
            // Mapping each source partition to one partition preserves order, even without keys.
            let partition = outgoing
                .envelope
                .and_then(|envelope| envelope.partition_offset)
                .map(|(source_partition, _)| source_partition % self.partition_count);
            let message =
                HeaderlessMessage { value: outgoing.value, key: outgoing.key(), partition };

            match build_headers(&outgoing) {
                None => batch.push(message),
                Some(headers) => {
                    self.send_without_headers(&mut batch)?;
                    self.send_with_headers(&message, headers)?;
                }
            }
        }
        self.send_without_headers(&mut batch)?;
        self.poll_delivery_reports(Duration::ZERO)
    }

    fn flush(&self) -> Result<()> {
        // `Producer::flush` polls only every 100 ms. This loop terminates because every delivery
        // succeeds or fails within `message.timeout.ms`.
        while self.producer.in_flight_count() > 0 {
            self.poll_delivery_reports(DELIVERY_POLL_INTERVAL)?;
        }
        self.poll_delivery_reports(Duration::ZERO)
    }

    fn may_exceed_limits(&self, message: &OutgoingMessage<'_>) -> bool {
        let mut byte_count = message.value.len() + BATCH_OVERHEAD_BYTES;
        if let Some(envelope) = message.envelope {
            byte_count += envelope.size_bytes() + envelope.headers.len() * HEADER_OVERHEAD_BYTES;
        }
        for (name, value) in message.added_headers {
            byte_count += name.len() + value.len() + HEADER_OVERHEAD_BYTES;
        }
        byte_count > self.max_batch_bytes
    }

    fn send_and_confirm(&self, message: OutgoingMessage<'_>) -> Result<()> {
        // After this flush, any failed delivery belongs to `message`.
        self.flush()?;
        let result = self.send(&mut std::iter::once(message)).and_then(|()| self.flush());

        let mut first_failure = lock_mutex(&self.producer.context().first_failure);
        match first_failure.take_if(|failure| is_too_large(&failure.error)) {
            Some(DeliveryFailure { payload_bytes, .. }) => Err(Error::IncompatibleData(format!(
                "a message of {payload_bytes} bytes exceeds the topic's `max.message.bytes`"
            ))),
            None => result,
        }
    }
}

/// Returns the lower of `batch.size` and `message.max.bytes`, including librdkafka's defaults.
fn read_max_batch_bytes(config: &ClientConfig) -> Result<usize> {
    let native_config = config.create_native_config().map_err(convert_kafka_error)?;
    let read_property = |name: &str| -> Result<usize> {
        let value = native_config.get(name).map_err(convert_kafka_error)?;
        value.parse().context(Error::invalid_location, name)
    };
    Ok(read_property("batch.size")?.min(read_property("message.max.bytes")?))
}

/// Returns the headers of `message`, or `None` without allocating if it has none.
fn build_headers(message: &OutgoingMessage<'_>) -> Option<OwnedHeaders> {
    let mut headers = None;
    for (key, value) in message.headers() {
        headers = Some(headers.unwrap_or_else(OwnedHeaders::new).insert(Header { key, value }));
    }
    headers
}

fn is_too_large(error: &KafkaError) -> bool {
    error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge)
}

/// Converts an enqueue error. The client rejects an oversized message before it sends anything.
fn convert_send_error(error: KafkaError) -> Error {
    if is_too_large(&error) {
        return Error::IncompatibleData("the message exceeds `message.max.bytes`".to_owned());
    }
    convert_kafka_error(error)
}
