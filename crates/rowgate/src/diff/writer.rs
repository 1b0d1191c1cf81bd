//! Appends differences to the output in a deterministic order, and keeps their counts and samples.

use std::sync::atomic::{AtomicBool, Ordering};

use rowgate_io::{Append, Sink};

use super::{
    join::{Difference, JoinBatch},
    output::{DifferenceRows, OutputLayout},
    result::JoinCounts,
};
use crate::Error;

const MAX_SAMPLES: usize = 5;

/// The maximum number of differences that are buffered so that they can be written in key order.
const MAX_SORTED_DIFFERENCES: usize = 100_000;

/// The maximum number of buffered differences that are encoded at once.
const ENCODE_BATCH_ROWS: usize = 4_096;

pub struct DifferenceWriter<'a> {
    layout: &'a OutputLayout,
    sink: Option<&'a dyn Sink>,
    max_buffered_bytes: usize,
    /// Whether differences bypass the sort buffer, because it overflowed or there is no sink.
    is_streaming: AtomicBool,
}

/// The state that workers update in shard order.
pub struct WriterState {
    summary: JoinSummary,
    buffered: Vec<Difference>,
    buffered_bytes: usize,
}

pub struct JoinSummary {
    pub counts: JoinCounts,
    /// The differences with the lowest keys, in key order.
    pub samples: Vec<Difference>,
}

/// A batch on which the work that needs no ordering has been done.
pub struct PreparedBatch<'a> {
    batch: JoinBatch,
    samples: Vec<Difference>,
    /// The encoded differences, if the writer was already streaming.
    append: Option<Append<'a>>,
}

impl<'a> DifferenceWriter<'a> {
    pub fn new(layout: &'a OutputLayout, sink: Option<&'a dyn Sink>, memory_bytes: usize) -> Self {
        Self {
            layout,
            sink,
            max_buffered_bytes: (memory_bytes / 8).max(1 << 20),
            is_streaming: AtomicBool::new(sink.is_none()),
        }
    }

    pub fn create_state(&self) -> WriterState {
        let counts = JoinCounts::new(self.layout.columns.len());
        let summary = JoinSummary { counts, samples: Vec::new() };
        WriterState { summary, buffered: Vec::new(), buffered_bytes: 0 }
    }

    /// Selects the samples of `batch` and encodes it. It can be called concurrently.
    pub fn prepare_batch(&self, batch: JoinBatch) -> Result<PreparedBatch<'a>, Error> {
        let samples = select_samples(&batch.differences);
        let append = match self.sink {
            Some(sink) if self.is_streaming.load(Ordering::Relaxed) => {
                Some(self.encode_differences(sink, &batch.differences)?)
            }
            _ => None,
        };
        Ok(PreparedBatch { batch, samples, append })
    }

    /// Counts `prepared`, and writes or buffers its differences. Batches must come in shard order.
    pub fn append_batch(
        &self,
        state: &mut WriterState,
        prepared: PreparedBatch<'a>,
    ) -> Result<(), Error> {
        let JoinBatch { counts, mut differences } = prepared.batch;
        let summary = &mut state.summary;
        summary.counts.merge(&counts);
        summary.samples.extend(prepared.samples);
        summary.samples.sort_by(Difference::compare_by_key);
        summary.samples.truncate(MAX_SAMPLES);

        if let Some(append) = prepared.append {
            return Ok(append()?);
        }
        if self.is_streaming.load(Ordering::Relaxed) {
            return self.write_differences(&differences);
        }

        state.buffered_bytes += differences.iter().map(Difference::size_bytes).sum::<usize>();
        state.buffered.append(&mut differences);
        if state.buffered.len() > MAX_SORTED_DIFFERENCES
            || state.buffered_bytes > self.max_buffered_bytes
        {
            tracing::debug!(
                difference_count = state.buffered.len(),
                buffered_bytes = state.buffered_bytes,
                "the sort buffer is full; writing differences unsorted"
            );
            self.is_streaming.store(true, Ordering::Relaxed);
            self.write_differences(&std::mem::take(&mut state.buffered))?;
        }
        Ok(())
    }

    /// Writes the buffered differences in key order. The caller commits the sink.
    pub fn finish(&self, mut state: WriterState) -> Result<JoinSummary, Error> {
        if let Some(sink) = self.sink {
            // An empty batch writes the header of an output that has no differences.
            let append = self.encode_differences(sink, &[])?;
            append()?;
        }

        state.buffered.sort_by(Difference::compare_by_key);
        self.write_differences(&state.buffered)?;
        Ok(state.summary)
    }

    fn write_differences(&self, differences: &[Difference]) -> Result<(), Error> {
        let Some(sink) = self.sink else { return Ok(()) };
        for chunk in differences.chunks(ENCODE_BATCH_ROWS) {
            let append = self.encode_differences(sink, chunk)?;
            append()?;
        }
        Ok(())
    }

    fn encode_differences(
        &self,
        sink: &'a dyn Sink,
        differences: &[Difference],
    ) -> rowgate_io::Result<Append<'a>> {
        sink.encode(&DifferenceRows { layout: self.layout, differences })
    }
}

/// Returns the readable `differences` with the lowest keys, without sorting all of them.
fn select_samples(differences: &[Difference]) -> Vec<Difference> {
    let mut readable: Vec<&Difference> =
        differences.iter().filter(|difference| !difference.any_row().is_unreadable()).collect();
    if readable.len() > MAX_SAMPLES {
        readable.select_nth_unstable_by(MAX_SAMPLES, |first, second| first.compare_by_key(second));
    }
    readable.into_iter().take(MAX_SAMPLES).cloned().collect()
}
