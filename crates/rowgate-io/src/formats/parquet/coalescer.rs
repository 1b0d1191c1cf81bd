//! Merges the batches of a wide table. With few rows, an array's fixed overhead exceeds its data.

use arrow::{array::RecordBatch, compute::concat_batches, error::Result};

use crate::formats::retained_memory::RetainedMemory;

const TARGET_ROWS: usize = 64;
const MAX_PENDING_BATCHES: usize = 12;
const MAX_PENDING_BYTES: usize = 16 << 20;

/// Buffers batches until they reach `TARGET_ROWS`, `MAX_PENDING_BATCHES` or `MAX_PENDING_BYTES`.
#[derive(Default)]
pub struct Coalescer {
    pending: Vec<RecordBatch>,
    retained_memory: RetainedMemory,
}

impl Coalescer {
    /// Adds `batch`, and returns the merged batch if a limit is reached.
    pub fn push_batch(&mut self, batch: RecordBatch) -> Result<Option<RecordBatch>> {
        let pending_bytes = self.retained_memory.add_batch(&batch);
        self.pending.push(batch);
        let is_full = self.pending.iter().map(RecordBatch::num_rows).sum::<usize>() >= TARGET_ROWS
            || self.pending.len() >= MAX_PENDING_BATCHES
            || pending_bytes >= MAX_PENDING_BYTES;
        if is_full { self.take_batch() } else { Ok(None) }
    }

    /// Returns the pending batches as one, or `None` if there are none.
    pub fn take_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Self { mut pending, .. } = std::mem::take(self);
        if pending.len() <= 1 {
            return Ok(pending.pop());
        }
        concat_batches(pending[0].schema_ref(), &pending).map(Some)
    }
}
