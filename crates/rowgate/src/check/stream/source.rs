//! The input of a stream, and a [`Source`] over one micro-batch of it.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError, sync_channel},
    time::{Duration, Instant},
};

use rowgate_io::{Chunk, Endpoint, Input, ReadSettings, Source, TopicReadOptions, TopicReader};

use super::metrics::Metrics;
use crate::{
    check::Check,
    error::Error,
    runtime::{cancellation::CancellationToken, threads::spawn_detached},
};

/// The maximum time that the first window waits for a partition assignment.
///
/// It exceeds the 45 s session timeout after which a consumer group evicts a killed member.
const GROUP_JOIN_TIMEOUT: Duration = Duration::from_secs(60);

/// The interval between deadline checks while a pipe is idle.
const PIPE_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The last offset commit of a run is retried for five seconds.
const FINAL_COMMIT_ATTEMPTS: usize = 20;
const FINAL_COMMIT_RETRY_DELAY: Duration = Duration::from_millis(250);

type ChunkResult = rowgate_io::Result<Option<Chunk>>;

pub enum StreamInput {
    Topic(TopicReader),
    /// The chunks from the thread that reads the pipe.
    Pipe(Receiver<ChunkResult>),
}

impl StreamInput {
    /// Subscribes to the topic of `check`, or starts to read `input` if it is a pipe.
    pub fn open(
        check: &Check,
        input: Input,
        settings: &ReadSettings,
        metrics: &Metrics,
    ) -> Result<Self, Error> {
        let drain = &check.streaming.drain;
        let Endpoint::Topic(topic) = &check.inputs[0].endpoint else {
            return spawn_pipe_reader(input, drain.clone()).map(Self::Pipe);
        };

        let options = TopicReadOptions { until_end: check.streaming.until_end, join_group: true };
        let reader = TopicReader::open(topic, settings, options)?;
        wait_for_assignment(&reader, drain, metrics)?;
        Ok(Self::Topic(reader))
    }

    /// Commits the offsets of every chunk that has been read. Has no effect on a pipe.
    ///
    /// A transient failure is not an error. The next micro-batch commits the same offsets, or
    /// the next run consumes the messages again.
    pub fn commit_offsets(&mut self, batch_end: BatchEnd) -> rowgate_io::Result<()> {
        let Self::Topic(reader) = self else { return Ok(()) };
        if !batch_end.is_last() {
            reader.commit()?;
            return Ok(());
        }

        for _ in 0..FINAL_COMMIT_ATTEMPTS {
            if reader.commit()? {
                return Ok(());
            }
            std::thread::sleep(FINAL_COMMIT_RETRY_DELAY);
        }
        tracing::warn!("the final offset commit failed; the next run repeats the last micro-batch");
        Ok(())
    }
}

/// Blocks until `reader` has partitions, so that the first window does not count the join as idle.
fn wait_for_assignment(
    reader: &TopicReader,
    drain: &CancellationToken,
    metrics: &Metrics,
) -> rowgate_io::Result<()> {
    let deadline = Instant::now() + GROUP_JOIN_TIMEOUT;
    while !reader.has_joined()? && drain.check_cancelled().is_ok() {
        if Instant::now() >= deadline {
            tracing::warn!(timeout = ?GROUP_JOIN_TIMEOUT, "no partitions have been assigned yet");
            break;
        }
        metrics.record_poll(reader.is_connected(), reader.lag());
    }
    Ok(())
}

/// Reads `input` on its own thread, so that a blocking read does not keep a window open.
fn spawn_pipe_reader(
    mut input: Input,
    drain: CancellationToken,
) -> Result<Receiver<ChunkResult>, Error> {
    let (sender, receiver) = sync_channel(1);
    spawn_detached(move || {
        while drain.check_cancelled().is_ok() {
            if sender.send(input.next_chunk()).is_err() {
                return;
            }
        }
        _ = sender.send(Ok(None));
    })?;
    Ok(receiver)
}

/// The reason that a micro-batch ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BatchEnd {
    /// The deadline passed, or the input needs a commit. Another micro-batch follows.
    Deadline,
    EndOfInput,
    /// A shutdown was requested, and every chunk that cannot be read again has been delivered.
    Drained,
}

impl BatchEnd {
    pub fn is_last(self) -> bool {
        self != Self::Deadline
    }
}

/// A [`Source`] that yields the chunks of a [`StreamInput`] until a deadline.
pub struct MicroBatchSource<'a> {
    input: &'a mut StreamInput,
    drain: &'a CancellationToken,
    metrics: &'a Metrics,
    deadline: Option<Instant>,
    /// Whether the batch is stored separately, and so may end before `deadline`.
    is_micro_batch: bool,
    /// Whether the offsets are committed after this batch, and not only at the end of the run.
    commits_batch: bool,
    /// The memory for uncommitted messages above which the batch ends early.
    max_uncommitted_bytes: usize,
    has_polled: bool,
    batch_end: BatchEnd,
}

impl<'a> MicroBatchSource<'a> {
    pub fn new(
        check: &'a Check,
        input: &'a mut StreamInput,
        metrics: &'a Metrics,
        deadline: Option<Instant>,
    ) -> Self {
        let is_micro_batch = check.has_micro_batches();
        Self {
            input,
            drain: &check.streaming.drain,
            metrics,
            deadline,
            is_micro_batch,
            commits_batch: is_micro_batch && check.commits_offsets(),
            max_uncommitted_bytes: check.resources.memory_bytes() / 4,
            has_polled: false,
            batch_end: BatchEnd::Deadline,
        }
    }

    /// Returns the reason that the batch ended. Call this after the source has returned `None`.
    pub fn batch_end(&self) -> BatchEnd {
        self.batch_end
    }

    /// Returns whether to poll again. The source polls at least once, even after `deadline`.
    fn is_open(&self) -> bool {
        let is_expired = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        !self.has_polled || (self.batch_end != BatchEnd::Drained && !is_expired)
    }
}

impl Source for MicroBatchSource<'_> {
    fn next_chunk(&mut self) -> ChunkResult {
        while self.is_open() {
            self.has_polled = true;
            let is_draining = self.drain.check_cancelled().is_err();

            let chunk = match self.input {
                // The broker redelivers unread messages, so a topic can stop immediately.
                StreamInput::Topic(_) if is_draining => {
                    self.batch_end = BatchEnd::Drained;
                    break;
                }
                StreamInput::Topic(reader) => {
                    let chunk = reader.next_chunk()?;
                    self.metrics.record_poll(reader.is_connected(), reader.lag());

                    let exceeds_memory = reader.uncommitted_bytes() > self.max_uncommitted_bytes;
                    if !self.commits_batch {
                        ensure_readable_without_commits(reader, exceeds_memory)?;
                    }
                    if self.is_micro_batch && (exceeds_memory || reader.is_commit_requested()) {
                        self.deadline = Some(Instant::now());
                    }
                    chunk
                }
                StreamInput::Pipe(chunks) => match chunks.recv_timeout(PIPE_POLL_INTERVAL) {
                    Ok(chunk) => chunk?,
                    // A pipe cannot be replayed, so it stops only when no chunk is pending.
                    Err(RecvTimeoutError::Timeout) => {
                        if is_draining {
                            self.batch_end = BatchEnd::Drained;
                        }
                        continue;
                    }
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(rowgate_io::Error::internal("the pipe reader thread panicked"));
                    }
                },
            };

            if chunk.is_none() {
                self.batch_end = BatchEnd::EndOfInput;
            }
            return Ok(chunk);
        }
        Ok(None)
    }
}

/// Fails if `reader` cannot reach the end of its input without an intermediate commit.
fn ensure_readable_without_commits(
    reader: &TopicReader,
    exceeds_memory: bool,
) -> rowgate_io::Result<()> {
    let cause = if reader.is_blocked_until_commit() {
        "the messages have ordering keys, and the subscription has message ordering or its \
         settings cannot be read, so it may withhold messages until earlier ones are acknowledged"
    } else if exceeds_memory {
        "the IDs of unacknowledged messages exceed a quarter of --memory"
    } else {
        return Ok(());
    };
    Err(rowgate_io::Error::invalid_option(format!(
        "--until-end cannot read the subscription as one batch: {cause}; set --out and \
         --commit-every"
    )))
}
