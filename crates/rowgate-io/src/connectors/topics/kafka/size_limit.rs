//! Fetches the maximum size of a record batch from a topic's configuration.

use std::time::Duration;

use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, ResourceSpecifier},
    client::DefaultClientContext,
};

use crate::async_runtime::get_runtime;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the topic's `max.message.bytes`.
///
/// Returns `None` if the request fails, as it does without the `DescribeConfigs` permission.
pub fn fetch_max_message_bytes(config: &ClientConfig, topic_name: &str) -> Option<usize> {
    let client: AdminClient<DefaultClientContext> = config.create().ok()?;
    let metadata = client.inner().fetch_metadata(Some(topic_name), REQUEST_TIMEOUT).ok()?;

    // Any broker can serve the request. The default, the controller, may be unknown to the client.
    let leader_id = metadata.topics().first()?.partitions().first()?.leader();
    let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT)).broker_id(leader_id);
    let topic = ResourceSpecifier::Topic(topic_name);
    let response = get_runtime().block_on(client.describe_configs([&topic], &options));

    // Dropping the client blocks for up to 100 ms on its polling thread, so drop it in the background.
    _ = std::thread::Builder::new().spawn(move || drop(client));

    let resource = response.ok()?.pop()?.ok()?;
    resource.get("max.message.bytes")?.value.as_ref()?.parse().ok()
}
