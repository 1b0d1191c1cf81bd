//! The progress counters of a running job.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

/// Counters that a job updates as it runs. Clones share them, so another thread can poll a clone.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub(crate) bytes_read: Arc<AtomicU64>,
    pub(crate) total_bytes: Arc<AtomicU64>,
    record_count: Arc<AtomicU64>,
}

impl Progress {
    /// Returns the number of input bytes read so far.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Returns the size of the input in bytes, or `None` if it is unknown, as for a pipe.
    pub fn total_bytes(&self) -> Option<u64> {
        let total_bytes = self.total_bytes.load(Ordering::Relaxed);
        (total_bytes > 0).then_some(total_bytes)
    }

    /// Returns the number of records processed so far.
    pub fn record_count(&self) -> u64 {
        self.record_count.load(Ordering::Relaxed)
    }

    pub(crate) fn add_records(&self, record_count: usize) {
        self.record_count.fetch_add(record_count as u64, Ordering::Relaxed);
    }
}
