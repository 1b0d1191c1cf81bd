//! Kafka, through librdkafka.

mod client;
mod consumer;
mod member;
mod native;
mod offsets;
mod producer;
mod size_limit;

use self::{client::fetch_cluster_id, consumer::KafkaSubscription, producer::KafkaPublisher};
use super::broker::{Broker, Publisher, Subscription, TopicReadOptions};
use crate::{
    error::Result,
    location::{Topic, TopicScheme},
};

/// The [`Broker`] for `kafka://` locations.
pub struct Kafka;

impl Broker for Kafka {
    fn scheme(&self) -> TopicScheme {
        TopicScheme::Kafka
    }

    fn open_subscription(
        &self,
        topic: &Topic,
        options: TopicReadOptions,
    ) -> Result<Box<dyn Subscription>> {
        Ok(Box::new(KafkaSubscription::open(topic, options)?))
    }

    fn open_publisher(&self, topic: &Topic) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(KafkaPublisher::open(topic)?))
    }

    fn is_same_topic(&self, input: &Topic, output: &Topic) -> bool {
        if input.name != output.name {
            return false;
        }

        let is_output_server = |server| output.authority.split(',').any(|other| other == server);
        if input.authority.split(',').any(is_output_server) {
            return true;
        }

        // Different bootstrap servers can belong to one cluster.
        fetch_cluster_id(input).is_some_and(|id| fetch_cluster_id(output) == Some(id))
    }
}
