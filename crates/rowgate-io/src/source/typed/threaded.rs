//! Adapts a push-based reader to the pull-based [`Source`] trait.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
};

use crate::{
    error::{Context, Error, Result},
    source::{Chunk, Source},
};

/// The number of chunks that the reader may produce before it blocks.
const QUEUE_CAPACITY: usize = 8;
/// The stack size of the reader thread. Decoders recurse into nested types.
const READER_STACK_BYTES: usize = 16 << 20;

/// Runs a push-based reader on its own thread, and receives its chunks through a bounded queue.
pub struct ThreadedSource {
    chunks: Receiver<QueuedChunk>,
    producer: Option<JoinHandle<()>>,
    name: Arc<str>,
}

struct QueuedChunk {
    chunk: Result<Chunk>,
    /// Dropped when the chunk leaves the queue, which wakes [`ChunkSender::send_and_wait`].
    _dequeue_signal: Option<SyncSender<()>>,
}

impl ThreadedSource {
    /// Calls `produce` with `name` on a new thread. Its error is returned after its last chunk.
    pub fn spawn(
        name: Arc<str>,
        produce: impl FnOnce(Arc<str>, &ChunkSender) -> Result<()> + Send + 'static,
    ) -> Result<Box<dyn Source>> {
        let (sender, chunks) = sync_channel(QUEUE_CAPACITY);
        let producer_name = name.clone();
        let run_producer = move || {
            let sender = ChunkSender(sender);
            if let Err(error) = produce(producer_name, &sender) {
                _ = sender.enqueue_chunk(Err(error), None);
            }
        };

        let builder = thread::Builder::new().stack_size(READER_STACK_BYTES);
        let producer = builder.spawn(run_producer).context(Error::io, &name)?;
        Ok(Box::new(Self { chunks, producer: Some(producer), name }))
    }
}

impl Source for ThreadedSource {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if let Ok(queued) = self.chunks.recv() {
            return queued.chunk.map(Some);
        }

        // A panic also closes the queue, and must not be taken for the end of the input.
        if let Some(producer) = self.producer.take()
            && producer.join().is_err()
        {
            let message = "the reader panicked; the input may be corrupt";
            return Err(Error::malformed(message).within(&self.name));
        }
        Ok(None)
    }
}

/// The producer's end of the queue of a [`ThreadedSource`].
pub struct ChunkSender(SyncSender<QueuedChunk>);

impl ChunkSender {
    /// Blocks while the queue is full. Fails with [`Error::Cancelled`] once the source is dropped.
    pub fn send(&self, chunk: Chunk) -> Result<()> {
        self.enqueue_chunk(Ok(chunk), None)
    }

    /// Blocks until `chunk` is dequeued, so that the queue never holds several oversized records.
    pub(super) fn send_and_wait(&self, chunk: Chunk) -> Result<()> {
        let (dequeue_signal, dequeued) = sync_channel(0);
        self.enqueue_chunk(Ok(chunk), Some(dequeue_signal))?;
        _ = dequeued.recv();
        Ok(())
    }

    fn enqueue_chunk(&self, chunk: Result<Chunk>, signal: Option<SyncSender<()>>) -> Result<()> {
        self.0
            .send(QueuedChunk { chunk, _dequeue_signal: signal })
            .map_err(|_| Error::cancelled("the job stopped before the end of the input"))
    }
}
