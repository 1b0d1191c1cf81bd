//! A Kafka consumer with manual offset commits.

use std::{fmt::Display, sync::Arc, time::Duration};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
};
use rowgate_core::batch::Envelope;

use super::{
    client::{
        build_config, convert_kafka_error, fetch_partition_count, is_authentication_error,
        to_c_topic_name,
    },
    member::GroupMember,
    native::{FetchQueue, MessageBuffer},
    offsets::OffsetTracker,
};
use crate::{
    connectors::{
        CONNECT_TIMEOUT,
        topics::broker::{Lag, MessageHandler, PollStatus, Subscription, TopicReadOptions},
    },
    error::{Error, Result},
    location::Topic,
};

const DEFAULT_CONSUMER_CONFIG: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "earliest"),
    ("statistics.interval.ms", "2000"),
    // A small prefetch queue also bounds one fetch, which is much larger once it is decompressed.
    ("queued.max.messages.kbytes", "2048"),
    // With a small queue, the client must fetch again as soon as the queue has capacity.
    ("fetch.queue.backoff.ms", "2"),
    ("fetch.wait.max.ms", "40"),
    ("reconnect.backoff.max.ms", "2000"),
];

/// The timeout for unreachable brokers in an `until_end` run. An unbounded run has no limit.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(300);

/// The timeout for retrying authentication that succeeded at startup.
const AUTHENTICATION_TIMEOUT: Duration = Duration::from_secs(30);

/// The maximum number of queued events that are processed after a failed metadata request.
const MAX_STARTUP_EVENTS: usize = 20;

pub struct KafkaSubscription {
    // Field order matters: `messages` and `fetch_queue` must be dropped before `consumer`.
    messages: MessageBuffer,
    fetch_queue: Arc<FetchQueue>,
    consumer: BaseConsumer<GroupMember>,
    topic_name: String,
    /// With `until_end`, the end offset of each partition at startup.
    end_offsets: Option<Vec<i64>>,
    offsets: OffsetTracker,
    /// False if the partitions are assigned manually, in which case no offsets are committed.
    is_group_member: bool,
}

impl KafkaSubscription {
    pub fn open(topic: &Topic, options: TopicReadOptions) -> Result<Self> {
        // librdkafka requires a `group.id` even for manual assignment.
        let group = topic.consumer_group().unwrap_or("rowgate");
        let consumer: BaseConsumer<GroupMember> = build_config(topic, DEFAULT_CONSUMER_CONFIG)?
            .set("group.id", group)
            .set("enable.partition.eof", options.until_end.to_string())
            .create_with_context(GroupMember::default())
            .map_err(convert_kafka_error)?;
        let member = consumer.context();

        let poll_events = || {
            for _ in 0..MAX_STARTUP_EVENTS {
                _ = consumer.poll(Duration::ZERO);
            }
        };
        let partition_count =
            fetch_partition_count(consumer.client(), topic, &member.last_error, poll_events)?;
        let end_offsets = options
            .until_end
            .then(|| fetch_end_offsets(&consumer, &topic.name, partition_count))
            .transpose()
            .map_err(|error| Error::service(format!("failed to fetch the end offsets: {error}")))?;

        let c_topic_name = to_c_topic_name(topic)?;
        // SAFETY: the queue is dropped before `consumer`. `Self` declares it first, and on an early
        // return, locals are dropped in reverse order of declaration.
        let fetch_queue = Arc::new(unsafe { FetchQueue::new(consumer.client(), c_topic_name) });
        _ = member.fetch_queue.set(Arc::downgrade(&fetch_queue));

        let is_group_member = options.join_group && topic.has_durable_offsets();
        if is_group_member {
            tracing::info!(%topic, group, partition_count, "joining the consumer group");
            consumer.subscribe(&[&topic.name]).map_err(convert_kafka_error)?;
        } else {
            tracing::info!(%topic, partition_count, "reading from the earliest offsets");
            build_partition_list(&topic.name, partition_count, Offset::Beginning)
                .and_then(|partitions| member.assign_partitions(&consumer, &partitions))
                .map_err(convert_kafka_error)?;
        }

        Ok(Self {
            messages: MessageBuffer::default(),
            fetch_queue,
            consumer,
            topic_name: topic.name.clone(),
            end_offsets,
            offsets: OffsetTracker::default(),
            is_group_member,
        })
    }

    /// Runs the rebalance, statistics and error callbacks. Blocks for up to `timeout` if idle.
    fn poll_events(&self, mut timeout: Duration) -> Result<()> {
        while let Some(event) = self.consumer.poll(std::mem::take(&mut timeout)) {
            match event {
                Err(error) if is_transient_error(&error) => {}
                Err(error) => return Err(self.add_last_reason(error)),
                Ok(_) => {
                    return Err(Error::internal(
                        "received a Kafka message on the event queue instead of the fetch queue",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Completes a pending revocation, and discards the buffered messages of its partitions.
    fn release_revoked_partitions(&mut self) {
        for partition in self.consumer.context().complete_revocation(&self.consumer) {
            self.offsets.revoke_partition(partition);
            self.messages.discard_partition(partition);
        }
    }

    /// Passes fetched messages to `on_message` until it breaks or the fetch queue is empty.
    fn deliver_messages(
        &mut self,
        mut timeout: Duration,
        on_message: &mut MessageHandler<'_>,
    ) -> Result<()> {
        loop {
            self.fetch_queue.fill_buffer(&mut self.messages, std::mem::take(&mut timeout));
            let Some(message) = self.messages.pop_front() else { return Ok(()) };
            match message.error() {
                None => {}
                Some(KafkaError::PartitionEOF(partition)) => {
                    self.consumer.context().mark_finished(partition);
                    continue;
                }
                Some(error) if is_transient_error(&error) => {
                    tracing::warn!(%error, "transient Kafka fetch error");
                    continue;
                }
                Some(error) => {
                    let reason = String::from_utf8_lossy(message.value());
                    return Err(Error::service(format!("{error}: {reason}")));
                }
            }

            let (partition, offset) = message.partition_and_offset();
            if self.is_past_end(partition, offset) {
                self.consumer.context().mark_finished(partition);
                return Ok(());
            }
            if !self.offsets.record_delivery(partition, offset, || message.timestamp()) {
                continue;
            }

            let envelope = Envelope {
                key: message.key().map(Into::into),
                headers: message.headers(),
                partition_offset: Some((partition, offset)),
                id: None,
            };
            if on_message(message.value(), envelope).is_break() {
                return Ok(());
            }
        }
    }

    /// Returns whether, with `until_end`, the message or its partition is newer than the run.
    #[inline]
    fn is_past_end(&self, partition: i32, offset: i64) -> bool {
        let Some(end_offsets) = &self.end_offsets else { return false };
        end_offsets.get(partition as usize).is_none_or(|end_offset| offset >= *end_offset)
    }

    /// Fails if no broker has been reachable for longer than the applicable timeout.
    fn check_outage_duration(&self) -> Result<()> {
        let member = self.consumer.context();
        let Some(disconnected_since) = member.lock_state().disconnected_since else {
            return Ok(());
        };
        let timeout = if member.last_error.is_authentication_error() {
            AUTHENTICATION_TIMEOUT
        } else if self.end_offsets.is_some() {
            OUTAGE_TIMEOUT
        } else {
            return Ok(());
        };

        if disconnected_since.elapsed() > timeout {
            return Err(self.add_last_reason(format!("no broker could be reached for {timeout:?}")));
        }
        Ok(())
    }

    /// Creates an error from `message` and the reason of the client's last error, if it has one.
    fn add_last_reason(&self, message: impl Display) -> Error {
        match self.consumer.context().last_error.take_reason() {
            Some(reason) => Error::service(format!("{message}: {reason}")),
            None => Error::service(message.to_string()),
        }
    }
}

impl Subscription for KafkaSubscription {
    fn poll(
        &mut self,
        timeout: Duration,
        on_message: &mut MessageHandler<'_>,
    ) -> Result<PollStatus> {
        self.release_revoked_partitions();
        self.poll_events(Duration::ZERO)?;
        if self.is_commit_requested() {
            return Ok(PollStatus::Open);
        }

        self.deliver_messages(timeout, on_message)?;
        self.check_outage_duration()?;

        if self.end_offsets.is_some() && self.consumer.context().has_finished_all_partitions() {
            return Ok(PollStatus::Ended);
        }
        Ok(PollStatus::Open)
    }

    fn commit(&mut self) -> Result<bool> {
        let mut offsets = TopicPartitionList::new();
        for (partition, next_offset) in self.offsets.uncommitted_offsets() {
            offsets
                .add_partition_offset(&self.topic_name, partition, Offset::Offset(next_offset))
                .map_err(convert_kafka_error)?;
        }

        if self.is_group_member && offsets.count() > 0 {
            match self.consumer.commit(&offsets, CommitMode::Sync) {
                Ok(()) => tracing::debug!(?offsets, "committed Kafka offsets"),
                Err(error) if is_transient_error(&error) => {
                    tracing::warn!(%error, "failed to commit Kafka offsets");
                    return Ok(false);
                }
                Err(error) => return Err(convert_kafka_error(error)),
            }
        }
        self.offsets.mark_committed();
        Ok(true)
    }

    fn has_joined(&self, timeout: Duration) -> Result<bool> {
        self.poll_events(if self.is_group_member { timeout } else { Duration::ZERO })?;
        Ok(self.consumer.context().lock_state().unfinished_partitions.is_some())
    }

    fn is_commit_requested(&self) -> bool {
        self.consumer.context().lock_state().pending_revocation.is_some()
    }

    fn lag(&self) -> Option<Lag> {
        self.consumer.context().lock_state().lag.map(Lag::Messages)
    }

    fn is_connected(&self) -> bool {
        self.consumer.context().lock_state().disconnected_since.is_none()
    }
}

impl Drop for KafkaSubscription {
    fn drop(&mut self) {
        // Closing the consumer blocks while a revocation is pending.
        self.consumer.context().complete_revocation(&self.consumer);
    }
}

/// Lists every partition of a topic, each with `offset`.
fn build_partition_list(
    topic_name: &str,
    partition_count: i32,
    offset: Offset,
) -> KafkaResult<TopicPartitionList> {
    let mut partitions = TopicPartitionList::new();
    for partition in 0..partition_count {
        partitions.add_partition_offset(topic_name, partition, offset)?;
    }
    Ok(partitions)
}

/// Returns the current end offset of each partition, indexed by partition.
fn fetch_end_offsets(
    consumer: &BaseConsumer<GroupMember>,
    topic_name: &str,
    partition_count: i32,
) -> KafkaResult<Vec<i64>> {
    let request = build_partition_list(topic_name, partition_count, Offset::End)?;
    let response = consumer.offsets_for_times(request, CONNECT_TIMEOUT)?;

    let mut end_offsets = Vec::new();
    for partition in response.elements() {
        partition.error()?;
        end_offsets.push(partition.offset().to_raw().unwrap_or(0));
    }
    Ok(end_offsets)
}

/// Returns whether librdkafka recovers from `error` by reconnecting or rejoining the group.
fn is_transient_error(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;

    is_authentication_error(error)
        || matches!(
            error.rdkafka_error_code(),
            Some(
                BrokerTransportFailure
                    | AllBrokersDown
                    | Resolve
                    | OperationTimedOut
                    | RequestTimedOut
                    | NetworkException
                    | BrokerNotAvailable
                    | LeaderNotAvailable
                    | NotLeaderForPartition
                    | NotCoordinator
                    | CoordinatorNotAvailable
                    | CoordinatorLoadInProgress
                    | WaitingForCoordinator
                    | RebalanceInProgress
                    | IllegalGeneration
                    | UnknownMemberId
                    | AssignmentLost
                    | PollExceeded
            )
        )
}
