//! The threads, memory and disk that a job may use.

use std::{num::NonZeroUsize, path::PathBuf};

use rowgate_core::{Plan, types::Zone};
use rowgate_io::{Format, LoadMode, ReadSettings, SinkOptions};

use crate::{CancellationToken, MemoryLimit};

/// The resource limits of a job. No limit changes the result of a job that completes.
///
/// ```
/// use std::num::NonZeroUsize;
///
/// use rowgate::{MemoryLimit, Resources};
///
/// let resources = Resources::default()
///     .with_threads(NonZeroUsize::MIN)
///     .with_memory(MemoryLimit(256 << 20));
/// assert_eq!(resources.thread_count(), 1);
/// ```
#[derive(Debug, Clone, Default)]
pub struct Resources {
    /// The number of worker threads. The default is one for each core.
    pub threads: Option<NonZeroUsize>,
    /// The memory budget, beyond which keys, groups and rows spill to disk. The default is half of
    /// the machine's or container's memory.
    pub memory: Option<MemoryLimit>,
    /// The directory for temporary files. The default is [`std::env::temp_dir`].
    pub temp_dir: Option<PathBuf>,
    /// The target size of one chunk of input. The default is about 256 KiB.
    pub chunk_bytes: Option<NonZeroUsize>,
    /// Cancels the job. The default token has no timeout.
    pub cancellation: CancellationToken,
}

impl Resources {
    /// Sets [`threads`](Self::threads).
    #[must_use]
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Sets [`memory`](Self::memory).
    #[must_use]
    pub fn with_memory(mut self, memory: MemoryLimit) -> Self {
        self.memory = Some(memory);
        self
    }

    /// Sets [`temp_dir`](field@Self::temp_dir).
    #[must_use]
    pub fn with_temp_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.temp_dir = Some(directory.into());
        self
    }

    /// Sets [`cancellation`](Self::cancellation).
    #[must_use]
    pub fn with_cancellation(mut self, cancellation: CancellationToken) -> Self {
        self.cancellation = cancellation;
        self
    }

    /// Returns the number of worker threads, with the default applied.
    pub fn thread_count(&self) -> usize {
        self.threads
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get)
    }

    /// Returns the memory budget in bytes, with the default applied.
    pub fn memory_bytes(&self) -> usize {
        self.memory.unwrap_or_default().0
    }

    /// Returns the directory for temporary files, with the default applied.
    pub fn temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// Returns the settings for reading the input of `plan` within these limits.
    pub fn build_read_settings(&self, plan: &Plan) -> ReadSettings {
        let defaults = ReadSettings::new(plan);
        ReadSettings {
            chunk_bytes: self.chunk_bytes.map_or(defaults.chunk_bytes, NonZeroUsize::get),
            thread_count: self.thread_count(),
            memory_bytes: self.memory_bytes(),
            temp_dir: self.temp_dir(),
            ..defaults
        }
    }

    pub(crate) fn build_sink_options(&self) -> SinkOptions {
        SinkOptions {
            format: Format::JsonLines,
            has_multiple_sources: false,
            temp_dir: self.temp_dir.clone(),
            thread_count: self.thread_count(),
            memory_bytes: self.memory_bytes(),
            mode: LoadMode::Append,
            allow_empty: false,
            time_zone: Zone::utc(),
            atomic_appends: false,
        }
    }
}
