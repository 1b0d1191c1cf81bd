//! The traits that a message broker implements. Their errors have no location: the caller adds it.

use std::{ops::ControlFlow, time::Duration};

use rowgate_core::batch::Envelope;

use crate::{
    error::Result,
    location::{Topic, TopicScheme},
};

/// The options with which a [`TopicReader`](crate::TopicReader) consumes its topic.
#[derive(Debug, Clone, Copy)]
pub struct TopicReadOptions {
    /// Whether to stop at the end that the topic has when it is opened.
    pub until_end: bool,
    /// Whether to consume as a member of the consumer group or subscription, and so be able to
    /// commit. If false, a Kafka topic is read from its earliest offsets without joining a group,
    /// and a Pub/Sub subscription cannot be read.
    pub join_group: bool,
}

impl TopicReadOptions {
    /// Reads the current contents of a topic once, without affecting any consumer group.
    pub const SNAPSHOT: Self = Self { until_end: true, join_group: false };
}

/// The lag of a consumer behind its producers.
#[derive(Debug, Clone, Copy)]
pub enum Lag {
    /// The number of messages after the committed offsets.
    Messages(u64),
    /// The age of the last message when it was consumed. Pub/Sub does not report a backlog size.
    Time(Duration),
}

/// A message broker, selected by the URL scheme of a [`Topic`].
pub trait Broker: Sync {
    /// Returns the URL scheme that this broker handles.
    fn scheme(&self) -> TopicScheme;

    /// Connects as a consumer. Fails if the topic or subscription does not exist.
    fn open_subscription(
        &self,
        topic: &Topic,
        options: TopicReadOptions,
    ) -> Result<Box<dyn Subscription>>;

    /// Connects as a producer. Fails if the topic does not exist.
    fn open_publisher(&self, topic: &Topic) -> Result<Box<dyn Publisher>>;

    /// Returns whether `input` is known to receive the messages that are published to `output`.
    fn is_same_topic(&self, input: &Topic, output: &Topic) -> bool;
}

/// Receives the value and the metadata of a message, and returns whether the poll should continue.
pub type MessageHandler<'a> = dyn FnMut(&[u8], Envelope) -> ControlFlow<()> + 'a;

/// Whether a subscription can deliver more messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PollStatus {
    Open,
    /// Occurs only with [`TopicReadOptions::until_end`].
    Ended,
}

/// A consumer that delivers messages in order, and acknowledges them only in [`Self::commit`].
pub trait Subscription: Send {
    /// Passes the available messages to `on_message` until it breaks.
    ///
    /// Blocks for up to `timeout` if no message is available.
    fn poll(
        &mut self,
        timeout: Duration,
        on_message: &mut MessageHandler<'_>,
    ) -> Result<PollStatus>;

    /// Acknowledges every delivered message. Returns false after a transient failure.
    fn commit(&mut self) -> Result<bool>;

    /// Returns whether partitions have been assigned, after waiting for up to `timeout`.
    fn has_joined(&self, _timeout: Duration) -> Result<bool> {
        Ok(true)
    }

    /// Returns whether the caller should commit before the next poll, as during a rebalance.
    fn is_commit_requested(&self) -> bool {
        false
    }

    /// Returns whether the broker withholds further messages until the next commit.
    fn is_blocked_until_commit(&self) -> bool {
        false
    }

    /// Returns the memory that is retained for uncommitted messages, in bytes.
    fn uncommitted_bytes(&self) -> usize {
        0
    }

    /// Returns the consumer lag, or `None` before the broker has reported it.
    fn lag(&self) -> Option<Lag>;

    /// Returns whether the broker was reachable at the last attempt.
    fn is_connected(&self) -> bool;
}

/// A record that is encoded as a message.
pub struct OutgoingMessage<'a> {
    pub value: &'a [u8],
    /// The metadata of the source message, if the record came from a topic.
    pub envelope: Option<&'a Envelope>,
    /// The `rowgate.*` headers of a reject.
    pub added_headers: &'a [(&'static str, String)],
}

impl<'a> OutgoingMessage<'a> {
    /// Returns the key of the source message.
    pub fn key(&self) -> Option<&'a [u8]> {
        self.envelope?.key.as_deref()
    }

    /// Returns the source headers, then the `rowgate.*` headers.
    ///
    /// An added header replaces a source header of the same name, so a message that is rejected
    /// twice identifies only its latest source.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> {
        let source_headers = self.envelope.map_or(&[][..], |envelope| &envelope.headers);
        let added_headers =
            self.added_headers.iter().map(|(name, value)| (*name, Some(value.as_bytes())));
        source_headers
            .iter()
            .map(|(name, value)| (&**name, value.as_deref()))
            .filter(|(name, _)| self.added_headers.iter().all(|(added, _)| added != name))
            .chain(added_headers)
    }
}

/// A producer that preserves the order of messages within a partition or an ordering key.
pub trait Publisher: Send + Sync {
    /// Enqueues `messages`. Blocks while the send queue is full.
    fn send(&self, messages: &mut dyn Iterator<Item = OutgoingMessage<'_>>) -> Result<()>;

    /// Blocks until the broker has acknowledged every enqueued message.
    fn flush(&self) -> Result<()>;

    /// Returns whether `message` is close to a broker limit, and so requires
    /// [`Self::send_and_confirm`].
    fn may_exceed_limits(&self, message: &OutgoingMessage<'_>) -> bool;

    /// Sends one message, and blocks until the broker responds.
    ///
    /// The publisher remains usable after [`Error::IncompatibleData`](crate::Error::IncompatibleData).
    fn send_and_confirm(&self, message: OutgoingMessage<'_>) -> Result<()>;
}
