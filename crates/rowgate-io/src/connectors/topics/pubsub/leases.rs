//! Tracks the lease of each message that has been pulled and not yet acknowledged.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::{IndexMap, map::Entry};

/// The delay before a lease's first renewal. It is below the minimum ack deadline of 10 seconds.
const FIRST_RENEWAL_DELAY: Duration = Duration::from_secs(3);
/// The shortest extension, and the step by which extensions grow.
const MIN_LEASE_SECONDS: u64 = 15;
/// The service's maximum for `ackDeadlineSeconds`.
const MAX_LEASE_SECONDS: u64 = 600;
/// The size of a map entry and its allocator overhead, excluding the message ID and the ack ID.
const BYTES_PER_LEASE: usize = 160;

#[derive(Clone, Copy, PartialEq, Eq)]
enum LeaseState {
    /// Not yet delivered to the engine.
    Queued,
    /// Delivered to the engine, so the next commit acknowledges it.
    Delivered,
    /// Stored in the outputs, but its ack ID expired. A redelivery provides a new ack ID.
    Expired,
}

struct Lease {
    ack_id: Arc<str>,
    state: LeaseState,
    received_at: Instant,
    renew_at: Instant,
}

/// The reason why the service rejected an ack ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AckFailure {
    /// The same ack ID can be retried.
    Transient,
    /// The ack ID is permanently invalid.
    Expired,
}

/// The leases by message ID, in order of first delivery.
#[derive(Default)]
pub struct Leases {
    leases: IndexMap<Box<str>, Lease>,
    byte_count: usize,
}

impl Leases {
    /// Records a pulled message. For a redelivery, replaces the ack ID and returns false.
    pub fn insert_message(&mut self, message_id: &str, ack_id: &str, now: Instant) -> bool {
        let renew_at = now + FIRST_RENEWAL_DELAY;
        match self.leases.entry(message_id.into()) {
            Entry::Occupied(entry) => {
                let lease = entry.into_mut();
                self.byte_count = self.byte_count - lease.ack_id.len() + ack_id.len();
                lease.ack_id = ack_id.into();
                lease.renew_at = renew_at;
                if lease.state == LeaseState::Expired {
                    lease.state = LeaseState::Delivered;
                }
                false
            }
            Entry::Vacant(entry) => {
                self.byte_count += message_id.len() + ack_id.len() + BYTES_PER_LEASE;
                let state = LeaseState::Queued;
                entry.insert(Lease { ack_id: ack_id.into(), state, received_at: now, renew_at });
                true
            }
        }
    }

    /// Includes the message in the next commit.
    pub fn mark_delivered(&mut self, message_id: &str) {
        if let Some(lease) = self.leases.get_mut(message_id) {
            lease.state = LeaseState::Delivered;
        }
    }

    /// Returns the ack IDs that are due, grouped by extension in seconds, and reschedules them.
    ///
    /// The extension grows with the age of the lease, which keeps the renewal rate low even when
    /// many messages are leased.
    pub fn take_due_renewals(&mut self, now: Instant) -> BTreeMap<u64, Vec<Arc<str>>> {
        let mut renewals = BTreeMap::<u64, Vec<Arc<str>>>::new();
        for lease in self.leases.values_mut() {
            if lease.state == LeaseState::Expired || lease.renew_at > now {
                continue;
            }

            let age_seconds = now.duration_since(lease.received_at).as_secs();
            let seconds = (age_seconds / MIN_LEASE_SECONDS + 1) * MIN_LEASE_SECONDS;
            let seconds = seconds.min(MAX_LEASE_SECONDS);
            lease.renew_at = now + Duration::from_secs(seconds / 3);
            renewals.entry(seconds).or_default().push(lease.ack_id.clone());
        }
        renewals
    }

    pub fn list_delivered_ack_ids(&self) -> Vec<Arc<str>> {
        let delivered = self.leases.values().filter(|lease| lease.state == LeaseState::Delivered);
        delivered.map(|lease| lease.ack_id.clone()).collect()
    }

    pub fn list_unexpired_ack_ids(&self) -> Vec<Arc<str>> {
        let unexpired = self.leases.values().filter(|lease| lease.state != LeaseState::Expired);
        unexpired.map(|lease| lease.ack_id.clone()).collect()
    }

    /// Removes the acknowledged leases. Returns whether every delivered message is acknowledged.
    ///
    /// `get_outcome` returns the result for an ack ID, or `None` if that ID was not in the request.
    pub fn apply_acknowledgements(
        &mut self,
        get_outcome: impl Fn(&str) -> Option<Result<(), AckFailure>>,
        now: Instant,
    ) -> bool {
        let mut is_complete = true;
        self.leases.retain(|message_id, lease| {
            let is_retained = match get_outcome(&lease.ack_id) {
                Some(Ok(())) => false,
                Some(Err(AckFailure::Expired)) => {
                    lease.state = LeaseState::Expired;
                    true
                }
                Some(Err(AckFailure::Transient)) => true,
                // After the maximum lease time, the message has been redelivered to another process.
                None if lease.state == LeaseState::Expired => {
                    now < lease.renew_at + Duration::from_secs(MAX_LEASE_SECONDS)
                }
                None => true,
            };
            if !is_retained {
                self.byte_count -= message_id.len() + lease.ack_id.len() + BYTES_PER_LEASE;
            } else if lease.state != LeaseState::Queued {
                is_complete = false;
            }
            is_retained
        });
        is_complete
    }

    /// Returns an estimate of the memory that the leases use, in bytes.
    pub fn byte_count(&self) -> usize {
        self.byte_count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lease_is_renewed_before_expiry_at_growing_intervals() {
        let start = Instant::now();
        let mut leases = Leases::default();
        leases.insert_message("message", "ack", start);
        let mut expiry_second = 10;
        let mut renewal_count = 0;
        for second in 0..3_600 {
            assert!(expiry_second - second >= 7, "at second {second}");
            for seconds in leases.take_due_renewals(start + Duration::from_secs(second)).keys() {
                assert!(*seconds <= 600);
                expiry_second = second + seconds;
                renewal_count += 1;
            }
        }
        assert!(renewal_count < 35, "{renewal_count}");
    }
}
