//! Message brokers as sources and sinks.
//!
//! [`TopicReader`] and the topic sink contain the logic that all brokers share. A broker implements
//! [`Broker`], [`Subscription`] and [`Publisher`] in its own directory, and is listed in [`BROKERS`].

mod broker;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "pubsub")]
mod pubsub;
mod reader;
mod schema_registry;
mod writer;

use self::{
    broker::{Broker, Publisher, Subscription},
    writer::TopicWriter,
};
pub use self::{
    broker::{Lag, TopicReadOptions},
    reader::TopicReader,
};
use crate::{
    error::{Error, Result},
    location::Topic,
    sink::Sink,
};

/// The brokers in this build.
const BROKERS: &[&dyn Broker] = &[
    #[cfg(feature = "kafka")]
    &kafka::Kafka,
    #[cfg(feature = "pubsub")]
    &pubsub::PubSub,
];

impl Topic {
    /// Returns whether `self` and `other` are known to be the same topic. This may query the broker.
    pub(crate) fn is_same_topic(&self, other: &Self) -> bool {
        self.scheme == other.scheme
            && self.find_broker().is_ok_and(|broker| broker.is_same_topic(self, other))
    }

    /// Opens this topic as a sink. See [`crate::SinkOptions::atomic_appends`].
    pub(crate) fn open_writer(&self, atomic_appends: bool) -> Result<Box<dyn Sink>> {
        Ok(Box::new(TopicWriter::new(self, self.open_publisher()?, atomic_appends)))
    }

    fn open_publisher(&self) -> Result<Box<dyn Publisher>> {
        self.find_broker()
            .and_then(|broker| broker.open_publisher(self))
            .map_err(|error| error.within(self))
    }

    fn open_subscription(&self, options: TopicReadOptions) -> Result<Box<dyn Subscription>> {
        self.find_broker()
            .and_then(|broker| broker.open_subscription(self, options))
            .map_err(|error| error.within(self))
    }

    fn find_broker(&self) -> Result<&'static dyn Broker> {
        let broker = BROKERS.iter().find(|broker| broker.scheme() == self.scheme);
        broker.copied().ok_or_else(|| Error::missing_feature(self.scheme.as_str()))
    }
}
