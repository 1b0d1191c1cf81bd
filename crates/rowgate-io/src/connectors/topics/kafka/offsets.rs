//! Tracks the offsets that have been delivered since the last commit.
//!
//! A group can revoke a partition before that commit, and then assign it to the same consumer again.
//! The redelivered messages are skipped. Otherwise they would be written twice, and would fail
//! `unique` against their own first delivery.

/// The uncommitted range of each partition, indexed by partition.
#[derive(Default)]
pub struct OffsetTracker {
    ranges: Vec<Option<DeliveredRange>>,
}

/// Consecutive messages of one partition that were delivered and are not committed.
struct DeliveredRange {
    first_offset: i64,
    /// Distinguishes a redelivery from the same offset in a topic that was deleted and recreated.
    first_timestamp: i64,
    /// The offset after the last delivered message.
    end_offset: i64,
    state: RangeState,
}

#[derive(PartialEq)]
enum RangeState {
    /// The partition is assigned, and new messages extend the range.
    Active,
    /// The partition was revoked before the range was committed.
    Revoked,
    /// The partition was reassigned, and the range has been skipped up to `next_offset`.
    Redelivering { next_offset: i64 },
}

impl OffsetTracker {
    /// Records a fetched message. Returns false if it is a redelivery that the caller must skip.
    ///
    /// `get_timestamp` is called only for the first message of a range, since it is an FFI call.
    pub fn record_delivery(
        &mut self,
        partition: i32,
        offset: i64,
        get_timestamp: impl Fn() -> i64,
    ) -> bool {
        let index = partition as usize;
        if self.ranges.len() <= index {
            self.ranges.resize_with(index + 1, || None);
        }

        if let Some(range) = &mut self.ranges[index] {
            let is_redelivery = match range.state {
                RangeState::Active if offset >= range.end_offset => {
                    range.end_offset = offset + 1;
                    return true;
                }
                RangeState::Active => false,
                RangeState::Revoked => {
                    offset == range.first_offset && get_timestamp() == range.first_timestamp
                }
                RangeState::Redelivering { next_offset } => {
                    (next_offset..range.end_offset).contains(&offset)
                }
            };
            if is_redelivery {
                let next_offset = offset + 1;
                range.state = if next_offset == range.end_offset {
                    RangeState::Active
                } else {
                    RangeState::Redelivering { next_offset }
                };
                return false;
            }
        }

        self.ranges[index] = Some(DeliveredRange {
            first_offset: offset,
            first_timestamp: get_timestamp(),
            end_offset: offset + 1,
            state: RangeState::Active,
        });
        true
    }

    /// Excludes `partition` from commits, since another member may own it.
    pub fn revoke_partition(&mut self, partition: i32) {
        if let Some(Some(range)) = self.ranges.get_mut(partition as usize) {
            range.state = RangeState::Revoked;
        }
    }

    /// Returns each partition that has an offset to commit, with that offset.
    pub fn uncommitted_offsets(&self) -> impl Iterator<Item = (i32, i64)> {
        (0..).zip(&self.ranges).filter_map(|(partition, range)| {
            let range = range.as_ref()?;
            (range.state == RangeState::Active).then_some((partition, range.end_offset))
        })
    }

    /// Clears the ranges that [`Self::uncommitted_offsets`] returned.
    pub fn mark_committed(&mut self) {
        for range in &mut self.ranges {
            range.take_if(|range| range.state == RangeState::Active);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: i32 = 3;
    const ORIGINAL_TIMESTAMP: i64 = 1;

    /// Records each of `offsets`, and returns those that are not skipped.
    fn deliver_offsets(tracker: &mut OffsetTracker, offsets: &[i64], timestamp: i64) -> Vec<i64> {
        let is_new = |offset: &i64| tracker.record_delivery(PARTITION, *offset, || timestamp);
        offsets.iter().copied().filter(is_new).collect()
    }

    fn create_revoked_tracker(offsets: &[i64]) -> OffsetTracker {
        let mut tracker = OffsetTracker::default();
        assert_eq!(deliver_offsets(&mut tracker, offsets, ORIGINAL_TIMESTAMP), offsets);
        tracker.revoke_partition(PARTITION);
        assert_eq!(tracker.uncommitted_offsets().count(), 0);
        tracker
    }

    #[test]
    fn reassigned_partition_skips_delivered_offsets() {
        let mut tracker = create_revoked_tracker(&[5, 6, 9]);
        assert!(deliver_offsets(&mut tracker, &[5, 6], ORIGINAL_TIMESTAMP).is_empty());
        tracker.mark_committed();
        assert!(deliver_offsets(&mut tracker, &[9], ORIGINAL_TIMESTAMP).is_empty());
        assert_eq!(Vec::from_iter(tracker.uncommitted_offsets()), [(PARTITION, 10)]);
        assert_eq!(deliver_offsets(&mut tracker, &[10], ORIGINAL_TIMESTAMP), [10]);
    }

    #[test]
    fn recreated_topic_skips_no_offsets() {
        let mut tracker = create_revoked_tracker(&[0, 1, 2]);
        assert_eq!(deliver_offsets(&mut tracker, &[0, 1, 2], ORIGINAL_TIMESTAMP + 1), [0, 1, 2]);

        let mut tracker = create_revoked_tracker(&[5, 6, 7]);
        assert_eq!(deliver_offsets(&mut tracker, &[4, 5, 6], ORIGINAL_TIMESTAMP), [4, 5, 6]);

        let mut tracker = create_revoked_tracker(&[5, 6, 7]);
        assert_eq!(deliver_offsets(&mut tracker, &[5, 6, 0, 1, 0], ORIGINAL_TIMESTAMP), [0, 1, 0]);
        assert_eq!(Vec::from_iter(tracker.uncommitted_offsets()), [(PARTITION, 1)]);
    }
}
