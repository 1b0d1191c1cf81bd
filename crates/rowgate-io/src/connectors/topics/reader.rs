//! Collects messages into chunks. Each message is one record.

use std::{
    collections::HashMap,
    ops::{ControlFlow, Range},
    sync::Arc,
    time::Duration,
};

use rowgate_core::batch::{Batch, Envelope, LineNumbers, MalformedRecord};

use super::{
    broker::{Lag, PollStatus, Subscription, TopicReadOptions},
    schema_registry::{SchemaRegistry, has_confluent_framing},
};
use crate::{
    error::{Error, Result},
    formats::json_lines::{JsonDecoder, RecordFraming},
    location::Topic,
    source::{Chunk, Decoder, Payload, ReadSettings, Source, text::Text},
};

/// The timeout of one poll when no message is available.
const POLL_TIMEOUT: Duration = Duration::from_millis(50);

/// A [`Source`] that consumes a Kafka topic or a Pub/Sub subscription.
///
/// Delivery is at least once: messages are acknowledged only by [`Self::commit`]. An idle topic
/// yields empty chunks, so that the caller can check its deadlines between them.
pub struct TopicReader {
    subscription: Box<dyn Subscription>,
    decoder: Arc<MessageDecoder>,
    max_chunk_bytes: usize,
    max_chunk_records: usize,
    status: PollStatus,
}

impl TopicReader {
    /// Connects to the broker of `topic`.
    ///
    /// # Errors
    ///
    /// Fails if the broker is unreachable, if the topic does not exist, or if `settings` has an
    /// option that applies only to files.
    pub fn open(topic: &Topic, settings: &ReadSettings, options: TopicReadOptions) -> Result<Self> {
        if settings.xsd.is_some() || settings.whole_array || settings.options.trailer.is_some() {
            let message = "an XSD, `read.trailer` and a JSON Schema for a whole array apply only \
                           to files; remove them to read a topic";
            return Err(Error::unsupported(message).within(topic));
        }

        let decoder = MessageDecoder {
            json: JsonDecoder {
                source: topic.to_string().into(),
                names: settings.names.clone(),
                framing: RecordFraming::Spans,
            },
            registry: topic.parameter("registry").map(SchemaRegistry::new),
            is_json_only: topic.parameter("format") == Some("json"),
        };
        Ok(Self {
            subscription: topic.open_subscription(options)?,
            decoder: Arc::new(decoder),
            max_chunk_bytes: settings.chunk_bytes,
            max_chunk_records: settings.max_chunk_records(0),
            status: PollStatus::Open,
        })
    }

    /// Acknowledges every message that has been read. Call it after the outputs have stored them.
    ///
    /// Returns false after a transient failure. The next call then includes the same messages.
    pub fn commit(&mut self) -> Result<bool> {
        self.subscription.commit().map_err(|error| self.decoder.add_location(error))
    }

    /// Returns whether the consumer group has assigned partitions. Blocks for up to 50 ms.
    pub fn has_joined(&self) -> Result<bool> {
        self.subscription.has_joined(POLL_TIMEOUT).map_err(|error| self.decoder.add_location(error))
    }

    /// Returns whether the caller should commit before it reads the next chunk.
    ///
    /// During a rebalance, that commit prevents duplicates at the partition's next owner.
    pub fn is_commit_requested(&self) -> bool {
        self.subscription.is_commit_requested()
    }

    /// Returns whether the broker withholds further messages until the next commit.
    pub fn is_blocked_until_commit(&self) -> bool {
        self.subscription.is_blocked_until_commit()
    }

    /// Returns the memory that the next commit frees, in bytes.
    pub fn uncommitted_bytes(&self) -> usize {
        self.subscription.uncommitted_bytes()
    }

    /// Returns the consumer lag, or `None` before the broker has reported it.
    pub fn lag(&self) -> Option<Lag> {
        self.subscription.lag()
    }

    /// Returns whether the broker was reachable at the last attempt.
    pub fn is_connected(&self) -> bool {
        self.subscription.is_connected()
    }
}

impl Source for TopicReader {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if self.status == PollStatus::Ended {
            return Ok(None);
        }

        let mut payload = Payload::default();
        let mut envelopes = Vec::new();
        let mut envelope_bytes = 0;
        let mut append_message = |value: &[u8], envelope: Envelope| {
            let start = payload.bytes.len() as u32;
            payload.bytes.extend_from_slice(value);
            payload.text.records.push(start..payload.bytes.len() as u32);
            payload.bytes.push(b'\n');
            envelope_bytes += envelope.size_bytes();
            envelopes.push(envelope);

            let is_full = payload.bytes.len() + envelope_bytes >= self.max_chunk_bytes
                || envelopes.len() >= self.max_chunk_records;
            if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        self.status = self
            .subscription
            .poll(POLL_TIMEOUT, &mut append_message)
            .map_err(|error| self.decoder.add_location(error))?;

        payload.envelopes = envelopes.into();
        Ok(Some(Chunk::new(payload, self.decoder.clone())))
    }
}

/// Decodes message values as JSON, after converting any Avro values to JSON.
struct MessageDecoder {
    json: JsonDecoder,
    registry: Option<SchemaRegistry>,
    /// With `format=json`, a value with Confluent framing is reported as invalid JSON.
    is_json_only: bool,
}

impl MessageDecoder {
    fn add_location(&self, error: Error) -> Error {
        error.within(&self.json.source)
    }
}

impl Decoder for MessageDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        let Payload { text: Text { records: mut spans, .. }, mut bytes, envelopes, .. } = payload;
        let avro_failures = match &self.registry {
            Some(registry) => registry
                .convert_to_json(&mut bytes, &mut spans)
                .map_err(|error| self.add_location(error))?,
            None => HashMap::new(),
        };

        let mut text = Text::new(&bytes, false);
        text.set_records(spans.iter().map(|span| trim_span(&bytes, span)).collect());
        let mut batch = self.json.decode(text.into())?;

        // Replace the JSON parser's reason where the value was not meant to be JSON.
        for MalformedRecord { row, reason } in &mut batch.malformed {
            let span = &spans[*row];
            let value = &bytes[span.start as usize..span.end as usize];
            if let Some(avro_reason) = avro_failures.get(row) {
                reason.clone_from(avro_reason);
            } else if !self.is_json_only && has_confluent_framing(value) {
                "the message looks like Avro; add `registry=URL` to read it".clone_into(reason);
            } else if batch.records[*row].is_empty() {
                "the message has no value".clone_into(reason);
            }
        }

        // A Kafka offset serves as the record's line number.
        let offsets: Option<_> = envelopes
            .iter()
            .map(|envelope| envelope.partition_offset.map(|(_, offset)| offset as u64))
            .collect();
        batch.lines = offsets.map_or(LineNumbers::None, LineNumbers::PerRecord);
        batch.envelopes = Some(envelopes);
        Ok(batch)
    }
}

/// Removes a byte order mark and surrounding whitespace from the value at `span`.
///
/// A value that starts with a zero byte is binary, so it is not trimmed.
fn trim_span(bytes: &[u8], span: &Range<u32>) -> Range<u32> {
    let value = &bytes[span.start as usize..span.end as usize];
    if value.first() == Some(&0) {
        return span.clone();
    }

    let content = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value).trim_ascii_start();
    let start = span.end - content.len() as u32;
    start..start + content.trim_ascii_end().len() as u32
}
