//! Buffers a micro-batch before the engine processes it.
//!
//! A load locks a SQLite file from its first row to its commit. With the input buffered, the lock
//! is held only while rows are inserted, and not while the stream waits for messages.

use std::collections::VecDeque;

use rowgate_io::{Chunk, Result, Source};

/// The memory of a chunk, excluding its records.
const CHUNK_OVERHEAD_BYTES: usize = 512;

/// A [`Source`] that yields buffered chunks, and then the remainder of another source.
pub struct Prefetched<'a> {
    chunks: VecDeque<Chunk>,
    /// `None` if the source ended during the read-ahead.
    source: Option<&'a mut dyn Source>,
}

impl<'a> Prefetched<'a> {
    /// Buffers chunks from `source` until it ends, or until they total `max_bytes`.
    pub fn read_ahead(source: &'a mut dyn Source, max_bytes: usize) -> Result<Self> {
        let mut chunks = VecDeque::new();
        let mut byte_count = 0;
        while byte_count < max_bytes {
            let Some(chunk) = source.next_chunk()? else {
                return Ok(Self { chunks, source: None });
            };
            byte_count += chunk.byte_count() + CHUNK_OVERHEAD_BYTES;
            chunks.push_back(chunk);
        }
        Ok(Self { chunks, source: Some(source) })
    }
}

impl Source for Prefetched<'_> {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if let Some(chunk) = self.chunks.pop_front() {
            return Ok(Some(chunk));
        }
        match &mut self.source {
            Some(source) => source.next_chunk(),
            None => Ok(None),
        }
    }
}
