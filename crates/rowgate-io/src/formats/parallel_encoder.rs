//! Encodes the parts of a file on several threads, and returns them in order.
//!
//! A part is a Parquet row group or a run of Avro blocks.

use std::{collections::VecDeque, thread::JoinHandle};

use arrow::array::{ArrayRef, RecordBatch};

use super::retained_memory::RetainedMemory;
use crate::{
    error::{Error, Result},
    sink::SinkOptions,
};

const MAX_THREADS: usize = 6;
const MIN_PART_BYTES: usize = 1 << 20;
/// The size limit of a part in serial mode, regardless of `--memory`.
const MAX_SERIAL_PART_BYTES: usize = 256 << 20;

/// Which of the parts in progress to wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    /// Those that exceed the thread count.
    Excess,
    /// Every part, at the end of the file.
    All,
}

/// Groups batches into parts, each of which a thread encodes to a `T`.
pub struct ParallelEncoder<T> {
    thread_count: usize,
    max_rows: usize,
    max_bytes: usize,
    buffered_batches: Vec<RecordBatch>,
    retained_memory: RetainedMemory,
    encoder_threads: VecDeque<JoinHandle<Result<T>>>,
}

impl<T: Send + 'static> ParallelEncoder<T> {
    /// A part is full at `max_rows` or `max_bytes`. A low `--memory` reduces `max_bytes`.
    pub fn new(options: &SinkOptions, max_rows: usize, max_bytes: usize) -> Self {
        let thread_count = options.thread_count.min(MAX_THREADS);
        Self {
            thread_count,
            max_rows,
            max_bytes: (options.memory_bytes / 16 / thread_count).clamp(MIN_PART_BYTES, max_bytes),
            buffered_batches: Vec::new(),
            retained_memory: RetainedMemory::default(),
            encoder_threads: VecDeque::new(),
        }
    }

    /// Switches to encoding one part at a time, and raises the size of a part to `part_bytes`.
    pub fn serialize_parts(&mut self, part_bytes: usize) {
        self.thread_count = 0;
        self.max_bytes = part_bytes.clamp(self.max_bytes, MAX_SERIAL_PART_BYTES);
    }

    /// Whether no batch has been pushed since the last [`Self::start_part`].
    pub fn is_empty(&self) -> bool {
        self.buffered_batches.is_empty()
    }

    /// Buffers `batch`, and returns whether the part is full.
    pub fn push_batch(&mut self, batch: RecordBatch) -> bool {
        // Columns that share one array of nulls still take a pointer each.
        let pointer_bytes =
            (self.buffered_batches.len() + 1) * batch.num_columns() * size_of::<ArrayRef>();
        let byte_count = self.retained_memory.add_batch(&batch) + pointer_bytes;
        self.buffered_batches.push(batch);

        let row_count: usize = self.buffered_batches.iter().map(RecordBatch::num_rows).sum();
        byte_count >= self.max_bytes || row_count >= self.max_rows
    }

    /// Calls `encode` with the buffered batches on a new thread, unless there are none.
    pub fn start_part(
        &mut self,
        encode: impl FnOnce(Vec<RecordBatch>) -> Result<T> + Send + 'static,
    ) -> Result<()> {
        let batches = std::mem::take(&mut self.buffered_batches);
        self.retained_memory = RetainedMemory::default();
        if !batches.is_empty() {
            let thread = std::thread::Builder::new().spawn(move || encode(batches));
            self.encoder_threads.push_back(thread.map_err(Error::io)?);
        }
        Ok(())
    }

    /// Waits for the oldest part in progress. Returns `None` if `drain` does not include it.
    pub fn join_next_part(&mut self, drain: Drain) -> Result<Option<T>> {
        if drain == Drain::Excess && self.encoder_threads.len() <= self.thread_count {
            return Ok(None);
        }
        let Some(thread) = self.encoder_threads.pop_front() else { return Ok(None) };
        let part = thread.join().map_err(|_| Error::internal("an encoder thread panicked"))?;
        part.map(Some)
    }
}
