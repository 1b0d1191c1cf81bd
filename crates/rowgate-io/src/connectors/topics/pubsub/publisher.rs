//! Publishes to a Pub/Sub topic. Requests with the same ordering key are sent sequentially.

use base64::prelude::*;
use indexmap::IndexMap;
use rowgate_core::batch::Envelope;
use serde_json::{Map, Value, json};

use super::requests::{MAX_MESSAGES_PER_REQUEST, send_concurrently};
use crate::{
    connectors::{
        google::{GoogleClient, parse_response},
        topics::broker::{OutgoingMessage, Publisher},
    },
    error::{Error, Result},
    location::Topic,
};

/// The maximum request size. It is below the service's limit of 10 MB after base64 encoding.
const MAX_REQUEST_BYTES: usize = 4 << 20;
/// The service's limit on the attributes of a message.
const MAX_ATTRIBUTES: usize = 100;
/// The service's limit on the name of an attribute.
const MAX_ATTRIBUTE_NAME_BYTES: usize = 256;
/// The service's limit on an attribute value or an ordering key.
const MAX_TEXT_BYTES: usize = 1_024;

pub struct PubSubPublisher {
    client: GoogleClient,
    publish_path: String,
}

/// The messages of one publish request, which must all have the same ordering key.
#[derive(Default)]
struct PublishRequest {
    messages: Vec<Value>,
    byte_count: usize,
}

impl PublishRequest {
    fn has_capacity_for(&self, message_bytes: usize) -> bool {
        self.messages.is_empty()
            || (self.messages.len() < MAX_MESSAGES_PER_REQUEST
                && self.byte_count + message_bytes <= MAX_REQUEST_BYTES)
    }
}

impl PubSubPublisher {
    /// Creates a publisher, and verifies that `topic` exists if the role permits that.
    pub fn open(topic: &Topic) -> Result<Self> {
        let client = GoogleClient::for_service("pubsub")?;
        let topic_path = format!("v1/projects/{}/topics/{}", topic.authority, topic.name);

        // A publish-only role does not include `pubsub.topics.get`, so 403 is not an error.
        let response = client.send_json(&topic_path, None)?;
        if response.status != 403 {
            parse_response::<Value>(&response)?;
        }
        Ok(Self { client, publish_path: format!("{topic_path}:publish") })
    }

    /// Sends `request`. Fails with [`Error::IncompatibleData`] if the service rejects its content.
    fn send_request(&self, request: PublishRequest) -> Result<()> {
        let body = json!({"messages": request.messages});
        let response = self.client.send_json(&self.publish_path, Some(&body))?;
        let Err(error) = parse_response::<Value>(&response) else { return Ok(()) };

        let is_invalid = response.parse_json_or_null()["error"]["status"] == "INVALID_ARGUMENT";
        if is_invalid || response.status == 413 {
            return Err(Error::IncompatibleData(error.to_string()));
        }
        Err(error)
    }
}

impl Publisher for PubSubPublisher {
    fn send(&self, messages: &mut dyn Iterator<Item = OutgoingMessage<'_>>) -> Result<()> {
        let mut requests_by_key = IndexMap::<String, PublishRequest>::new();
        for message in messages {
            let ordering_key = message.key().map(encode_as_text).unwrap_or_default();
            let message_bytes =
                message.value.len() + message.envelope.map_or(0, Envelope::size_bytes);

            let request = requests_by_key.entry(ordering_key.clone()).or_default();
            if !request.has_capacity_for(message_bytes) {
                self.send_request(std::mem::take(request))?;
            }
            request.messages.push(json!({
                "data": BASE64_STANDARD.encode(message.value),
                "attributes": build_attributes(&message),
                "orderingKey": ordering_key,
            }));
            request.byte_count += message_bytes;
        }

        // The remaining requests have distinct ordering keys, so they can run concurrently.
        let requests = requests_by_key.into_values().collect();
        send_concurrently(requests, |request| self.send_request(request))
    }

    fn flush(&self) -> Result<()> {
        // `send` is synchronous, so no message is in flight.
        Ok(())
    }

    fn may_exceed_limits(&self, message: &OutgoingMessage<'_>) -> bool {
        if message.value.len() > MAX_REQUEST_BYTES {
            return true;
        }
        let Some(envelope) = message.envelope else { return false };

        // Bytes that are not UTF-8 grow by a third when they are encoded as base64.
        let is_too_long =
            |bytes: Option<&[u8]>| bytes.is_some_and(|bytes| bytes.len() > MAX_TEXT_BYTES / 4 * 3);
        let is_duplicate =
            |name: &str| envelope.headers.iter().filter(|(other, _)| **other == *name).count() > 1;

        is_too_long(message.key())
            || envelope.headers.len() > MAX_ATTRIBUTES
            || envelope.headers.iter().any(|(name, value)| {
                !is_valid_attribute_name(name)
                    || is_too_long(value.as_deref())
                    || is_duplicate(name)
            })
    }

    fn send_and_confirm(&self, message: OutgoingMessage<'_>) -> Result<()> {
        self.send(&mut std::iter::once(message))
    }
}

/// Converts the source headers to attributes, and adds as many `rowgate.*` headers as fit.
fn build_attributes(message: &OutgoingMessage<'_>) -> Map<String, Value> {
    let mut attributes = Map::new();
    if let Some(envelope) = message.envelope {
        for (name, value) in &envelope.headers {
            let mut text = encode_as_text(value.as_deref().unwrap_or_default());
            // Kafka allows duplicate header names, whose values are joined with commas.
            if let Some(previous) = attributes.get(&**name).and_then(Value::as_str) {
                text = format!("{previous},{text}");
            }
            attributes.insert(name.to_string(), text.into());
        }
    }

    let remaining_capacity = MAX_ATTRIBUTES.saturating_sub(attributes.len());
    for (name, value) in message.added_headers.iter().take(remaining_capacity) {
        attributes.insert((*name).to_owned(), value.clone().into());
    }
    attributes
}

fn is_valid_attribute_name(name: &str) -> bool {
    (1..=MAX_ATTRIBUTE_NAME_BYTES).contains(&name.len()) && !name.starts_with("goog")
}

/// Returns `bytes` as a string if they are UTF-8, and otherwise as base64.
fn encode_as_text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => BASE64_STANDARD.encode(bytes),
    }
}
