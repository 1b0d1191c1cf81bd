//! The consumer's callbacks, which track partition assignment, lag and connection state.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, OnceLock, Weak},
    time::Instant,
};

use rdkafka::{
    ClientContext, Statistics, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol},
    error::{KafkaError, KafkaResult},
    types::RDKafkaRespErr,
};
use rowgate_core::lock_mutex;

use super::{client::LastClientError, native::FetchQueue};

/// The context of a consumer. It defers each revocation, so that the caller can commit first.
#[derive(Default)]
pub struct GroupMember {
    pub last_error: LastClientError,
    /// Weak, because the queue must be dropped before the client that owns this context.
    pub fetch_queue: OnceLock<Weak<FetchQueue>>,
    state: Mutex<MemberState>,
}

#[derive(Default)]
pub struct MemberState {
    /// The assigned partitions that have not reached their end offset. `None` between assignments.
    pub unfinished_partitions: Option<HashSet<i32>>,
    /// The revoked partitions. The rebalance is blocked until [`GroupMember::complete_revocation`].
    pub pending_revocation: Option<TopicPartitionList>,
    /// The number of messages after the committed offsets, from the latest statistics.
    pub lag: Option<u64>,
    /// The time at which the last broker connection was lost, if no broker is connected.
    pub disconnected_since: Option<Instant>,
}

impl GroupMember {
    pub fn lock_state(&self) -> MutexGuard<'_, MemberState> {
        lock_mutex(&self.state)
    }

    /// Adds `partitions` to the assignment, and forwards their messages to the fetch queue.
    pub fn assign_partitions(
        &self,
        consumer: &BaseConsumer<Self>,
        partitions: &TopicPartitionList,
    ) -> KafkaResult<()> {
        let partition_ids = list_partition_ids(partitions);
        tracing::info!(partitions = ?partition_ids, "Kafka partitions assigned");
        if let Some(fetch_queue) = self.upgrade_fetch_queue() {
            for partition in &partition_ids {
                fetch_queue.forward_partition(consumer.client(), *partition);
            }
        }
        self.lock_state().unfinished_partitions.get_or_insert_default().extend(partition_ids);

        if is_cooperative(consumer) {
            consumer.incremental_assign(partitions)
        } else {
            consumer.assign(partitions)
        }
    }

    /// Unassigns the partitions of a pending revocation, and returns their IDs.
    pub fn complete_revocation(&self, consumer: &BaseConsumer<Self>) -> Vec<i32> {
        let Some(partitions) = self.lock_state().pending_revocation.take() else {
            return Vec::new();
        };
        let result = if is_cooperative(consumer) {
            consumer.incremental_unassign(&partitions)
        } else {
            consumer.unassign()
        };
        if let Err(error) = result {
            tracing::warn!(%error, "failed to unassign Kafka partitions");
        }

        let revoked_ids = list_partition_ids(&partitions);
        let mut state = self.lock_state();
        if let Some(unfinished) = &mut state.unfinished_partitions {
            unfinished.retain(|partition| !revoked_ids.contains(partition));
            // An empty set would mean that the input has ended, but a new assignment follows.
            if unfinished.is_empty() {
                state.unfinished_partitions = None;
            }
        }
        revoked_ids
    }

    /// Records that `partition` has reached its end offset.
    pub fn mark_finished(&self, partition: i32) {
        if let Some(unfinished) = &mut self.lock_state().unfinished_partitions {
            unfinished.remove(&partition);
        }
    }

    /// Returns whether there is an assignment, and all of its partitions are at their end offsets.
    pub fn has_finished_all_partitions(&self) -> bool {
        self.lock_state().unfinished_partitions.as_ref().is_some_and(HashSet::is_empty)
    }

    /// Returns `None` before the subscription is open and after it is dropped.
    fn upgrade_fetch_queue(&self) -> Option<Arc<FetchQueue>> {
        self.fetch_queue.get()?.upgrade()
    }
}

impl ClientContext for GroupMember {
    fn stats(&self, statistics: Statistics) {
        let is_connected = statistics.brokers.values().any(|broker| broker.state == "UP");

        let mut state = self.lock_state();
        state.lag = compute_lag(&statistics);
        if is_connected {
            state.disconnected_since = None;
        } else {
            state.disconnected_since.get_or_insert_with(Instant::now);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.record(&error, reason);
    }
}

impl ConsumerContext for GroupMember {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            // Assignment fails only after a fatal error, which the client reports separately.
            _ = self.assign_partitions(consumer, partitions);
            return;
        }

        tracing::info!(partitions = ?list_partition_ids(partitions), "Kafka partitions revoked");
        self.lock_state().pending_revocation = Some(partitions.clone());
        // While the consumer closes, no later poll would complete the revocation.
        if self.upgrade_fetch_queue().is_none() {
            self.complete_revocation(consumer);
        }
    }
}

/// Sums the lag of the assigned partitions. Returns `None` if no high watermark is known.
fn compute_lag(statistics: &Statistics) -> Option<u64> {
    statistics
        .topics
        .values()
        .flat_map(|topic| topic.partitions.values())
        .filter(|partition| partition.desired && partition.hi_offset >= 0)
        .map(|partition| {
            let start_offset = partition.committed_offset.max(partition.lo_offset).max(0);
            (partition.hi_offset - start_offset).max(0) as u64
        })
        .reduce(|total, lag| total + lag)
}

fn list_partition_ids(partitions: &TopicPartitionList) -> Vec<i32> {
    partitions.elements().iter().map(|element| element.partition()).collect()
}

fn is_cooperative(consumer: &BaseConsumer<GroupMember>) -> bool {
    matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative)
}
