//! First-in, first-out queues of chunks and arrays in temporary files.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Read, Seek, Write},
    mem,
    path::PathBuf,
};

use arrow::array::RecordBatch;
use rowgate_core::records::{from_ipc, to_ipc};

use super::{Chunk, Payload, Source};
use crate::error::{Context, Error, Result};

/// A queue of byte strings in an unnamed temporary file. Every push must precede the first pop.
pub struct Spool {
    file: File,
    directory: PathBuf,
    /// The length of each entry that has not been popped.
    lengths: VecDeque<usize>,
    is_reading: bool,
}

impl Spool {
    /// Creates the temporary file in `directory`.
    pub fn new(directory: PathBuf) -> Result<Self> {
        tracing::debug!(directory = %directory.display(), "spooling to a temporary file");
        let file = tempfile::tempfile_in(&directory).context(Error::io, directory.display())?;
        Ok(Self { file, directory, lengths: VecDeque::new(), is_reading: false })
    }

    /// Appends `bytes` as one entry.
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.lengths.push_back(bytes.len());
        self.file.write_all(bytes).context(Error::io, self.directory.display())
    }

    /// Removes the oldest entry. Returns an empty vector if there is none.
    pub fn pop(&mut self) -> Result<Vec<u8>> {
        if !self.is_reading {
            self.is_reading = true;
            self.file.rewind().context(Error::io, self.directory.display())?;
        }
        let mut bytes = vec![0; self.lengths.pop_front().unwrap_or(0)];
        self.file.read_exact(&mut bytes).context(Error::io, self.directory.display())?;
        Ok(bytes)
    }

    /// Appends `batch` in the Arrow IPC format, or an empty entry for `None`.
    pub fn push_batch(&mut self, batch: Option<&RecordBatch>) -> Result<()> {
        let bytes = match batch {
            Some(batch) => to_ipc(batch).context(Error::internal, self.directory.display())?,
            None => Vec::new(),
        };
        self.push(&bytes)
    }

    /// Removes an entry of [`Self::push_batch`]. Also returns `None` if the queue is empty.
    pub fn pop_batch(&mut self) -> Result<Option<RecordBatch>> {
        let bytes = self.pop()?;
        if bytes.is_empty() {
            return Ok(None);
        }
        from_ipc(&bytes).context(Error::malformed, self.directory.display())
    }

    fn push_integers(&mut self, integers: impl Iterator<Item = u64>) -> Result<()> {
        self.push(&integers.flat_map(u64::to_le_bytes).collect::<Vec<_>>())
    }

    fn pop_integers(&mut self) -> Result<Vec<u64>> {
        Ok(self.pop()?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }
}

/// Stores chunks on disk, and replays them in order as a [`Source`].
pub struct ChunkSpool {
    spool: Spool,
    /// The chunks without their text, bytes and arrays, which are in `spool`.
    pending_chunks: VecDeque<Chunk>,
}

impl ChunkSpool {
    /// Creates the temporary file in `directory`.
    pub fn new(directory: PathBuf) -> Result<Self> {
        Ok(Self { spool: Spool::new(directory)?, pending_chunks: VecDeque::new() })
    }

    /// Appends a copy of `chunk`. Every push must precede the first [`Source::next_chunk`].
    pub fn push(&mut self, chunk: &Chunk) -> Result<()> {
        let mut chunk = chunk.clone();
        let Payload { text, bytes, arrays, .. } = &mut chunk.payload;
        let packed_spans = mem::take(&mut text.records)
            .into_iter()
            .map(|span| u64::from(span.start) << 32 | u64::from(span.end));

        self.spool.push_integers(packed_spans)?;
        self.spool.push_integers(mem::take(&mut text.lines).into_iter())?;
        self.spool.push(mem::take(&mut text.text).as_bytes())?;
        self.spool.push(&mem::take(bytes))?;
        self.spool.push_batch(arrays.take().as_ref())?;
        self.pending_chunks.push_back(chunk);
        Ok(())
    }
}

impl Source for ChunkSpool {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let Some(mut chunk) = self.pending_chunks.pop_front() else { return Ok(None) };
        let Payload { text, bytes, arrays, .. } = &mut chunk.payload;

        let packed_spans = self.spool.pop_integers()?.into_iter();
        text.records = packed_spans.map(|packed| (packed >> 32) as u32..packed as u32).collect();
        text.lines = self.spool.pop_integers()?;
        text.text = simdutf8::basic::from_utf8(&self.spool.pop()?)
            .context(Error::malformed, self.spool.directory.display())?
            .to_owned();
        *bytes = self.spool.pop()?;
        *arrays = self.spool.pop_batch()?;
        Ok(Some(chunk))
    }
}
