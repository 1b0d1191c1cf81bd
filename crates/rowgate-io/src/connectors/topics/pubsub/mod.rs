//! Google Cloud Pub/Sub, through its REST API.

mod leases;
mod publisher;
mod requests;
mod subscription;
mod subscription_client;

use self::{publisher::PubSubPublisher, subscription::PubSubSubscription};
use super::broker::{Broker, Publisher, Subscription, TopicReadOptions};
use crate::{
    error::{Error, Result},
    location::{Topic, TopicScheme},
};

/// The [`Broker`] for `pubsub://` locations, which name a subscription to read or a topic to write.
pub struct PubSub;

impl Broker for PubSub {
    fn scheme(&self) -> TopicScheme {
        TopicScheme::PubSub
    }

    fn open_subscription(
        &self,
        topic: &Topic,
        options: TopicReadOptions,
    ) -> Result<Box<dyn Subscription>> {
        if !options.join_group {
            return Err(Error::unsupported(
                "a Pub/Sub subscription can be read only by `check`, because reading it consumes \
                 its messages; use `check --out` to copy them to a file or a table",
            ));
        }
        Ok(Box::new(PubSubSubscription::open(topic, options)?))
    }

    fn open_publisher(&self, topic: &Topic) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(PubSubPublisher::open(topic)?))
    }

    fn is_same_topic(&self, _input: &Topic, _output: &Topic) -> bool {
        // The name of a subscription does not identify its topic.
        false
    }
}
