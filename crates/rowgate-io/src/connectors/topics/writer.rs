//! Publishes each record as one message, with the key and the headers of its source message.

use std::ops::Range;

use rowgate_core::records::{MessageOrigins, Rows};

use super::{
    broker::{OutgoingMessage, Publisher},
    schema_registry::SchemaRegistry,
};
use crate::{
    error::{Error, Result},
    location::Topic,
    sink::{Append, Sink},
};

/// A [`Sink`] for a topic. Records are published when they are appended, and cannot be rolled back.
pub struct TopicWriter {
    location: String,
    publisher: Box<dyn Publisher>,
    encoding: MessageEncoding,
    atomic_appends: bool,
}

enum MessageEncoding {
    Json,
    Avro { registry: SchemaRegistry, subject: String },
}

impl TopicWriter {
    pub fn new(topic: &Topic, publisher: Box<dyn Publisher>, atomic_appends: bool) -> Self {
        let encoding = match topic.parameter("registry") {
            Some(url) if topic.parameter("format") != Some("json") => MessageEncoding::Avro {
                registry: SchemaRegistry::new(url),
                subject: format!("{}-value", topic.name),
            },
            _ => MessageEncoding::Json,
        };
        Self { location: topic.to_string(), publisher, encoding, atomic_appends }
    }

    /// Appends the encoded `rows` to the empty buffer `bytes`, and returns the span of each value.
    fn encode_values(&self, rows: &dyn Rows, bytes: &mut Vec<u8>) -> Result<Vec<Range<usize>>> {
        if rows.row_count() == 0 {
            return Ok(Vec::new());
        }
        if let MessageEncoding::Avro { registry, subject } = &self.encoding {
            return registry.encode_rows(subject, rows, bytes);
        }

        rows.write_json_lines(bytes);
        let mut spans = Vec::with_capacity(rows.row_count());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            spans.push(start..end);
            start = end + 1;
        }
        Ok(spans)
    }

    /// Publishes `messages` such that [`Error::IncompatibleData`] identifies a rejected message.
    ///
    /// A group with a message that may exceed a limit is rejected before anything is sent. The
    /// caller then bisects the group until that message is isolated.
    fn send_atomically<'a>(
        &self,
        mut messages: impl ExactSizeIterator<Item = OutgoingMessage<'a>> + Clone,
    ) -> Result<()> {
        if !messages.clone().any(|message| self.publisher.may_exceed_limits(&message)) {
            return self.publisher.send(&mut messages);
        }
        if messages.len() > 1 {
            return Err(Error::IncompatibleData(
                "a message may exceed the broker's limits, and must be sent separately".to_owned(),
            ));
        }
        messages.try_for_each(|message| self.publisher.send_and_confirm(message))
    }

    /// Converts an error after which other messages may have been published, so that the caller
    /// does not treat it as a rejection of specific records.
    fn convert_to_fatal_error(&self, error: Error) -> Error {
        let error = match error {
            Error::IncompatibleData(message) => Error::service(message),
            other => other,
        };
        error.within(&self.location)
    }
}

impl Sink for TopicWriter {
    fn encode<'s>(&'s self, rows: &dyn Rows) -> Result<Append<'s>> {
        let mut bytes = Vec::new();
        let spans =
            self.encode_values(rows, &mut bytes).map_err(|error| error.within(&self.location))?;
        let origins = rows.origins();
        let added_headers: Vec<_> = match &origins {
            Some(origins) if origins.are_rejects => {
                origins.rows.iter().map(|row| build_origin_headers(origins, *row)).collect()
            }
            _ => Vec::new(),
        };

        Ok(Box::new(move || {
            let mut messages = spans.iter().enumerate().map(|(index, span)| OutgoingMessage {
                value: &bytes[span.clone()],
                envelope: origins.as_ref().map(|origins| &origins.envelopes[origins.rows[index]]),
                added_headers: added_headers.get(index).map_or(&[], Vec::as_slice),
            });
            if self.atomic_appends {
                self.send_atomically(messages).map_err(|error| error.within(&self.location))
            } else {
                self.publisher
                    .send(&mut messages)
                    .map_err(|error| self.convert_to_fatal_error(error))
            }
        }))
    }

    fn has_atomic_appends(&self) -> bool {
        self.atomic_appends
    }

    fn flush(&self) -> Result<()> {
        self.publisher.flush().map_err(|error| self.convert_to_fatal_error(error))
    }

    fn prepare_commit(&mut self) -> Result<()> {
        self.flush()
    }

    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Builds the `rowgate.*` headers that identify the source message of the reject at `row`.
fn build_origin_headers(origins: &MessageOrigins, row: usize) -> Vec<(&'static str, String)> {
    let envelope = &origins.envelopes[row];
    let mut headers = Vec::with_capacity(3);
    headers.push(("rowgate.source", origins.source.to_string()));
    if let Some((partition, offset)) = envelope.partition_offset {
        headers.push(("rowgate.partition", partition.to_string()));
        headers.push(("rowgate.offset", offset.to_string()));
    }
    if let Some(message_id) = &envelope.id {
        headers.push(("rowgate.id", message_id.to_string()));
    }
    headers
}
