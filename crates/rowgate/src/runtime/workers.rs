//! Distributes the items of a source to worker threads, with a sequence number for each item.

use std::sync::Mutex;

use super::threads;
use crate::{Error, Resources};

struct SharedSource<F> {
    /// `None` after the source has ended or failed.
    next_item: Option<F>,
    next_sequence: u64,
}

/// Calls `process_item` with each item of `next_item` and its sequence number, on the number of
/// threads that `resources` allows, including the calling thread.
///
/// A worker exits when `process_item` returns `Ok(None)`. If a worker fails or panics, `cancel` is
/// called, and it must wake any worker that is blocked on a
/// [`Sequencer`](super::sequencer::Sequencer).
pub fn process_in_parallel<T>(
    resources: &Resources,
    next_item: impl FnMut() -> Result<Option<T>, Error> + Send,
    process_item: impl Fn(u64, T) -> Result<Option<()>, Error> + Sync,
    cancel: impl Fn() + Sync,
) -> Result<(), Error> {
    let source = Mutex::new(SharedSource { next_item: Some(next_item), next_sequence: 0 });
    let take_item = || -> Result<Option<(u64, T)>, Error> {
        let Ok(mut source) = source.lock() else { return Ok(None) };
        // The function is put back only after it has returned an item.
        let Some(mut next_item) = source.next_item.take() else { return Ok(None) };
        resources.cancellation.check_cancelled()?;
        let Some(item) = next_item()? else { return Ok(None) };

        let sequence = source.next_sequence;
        source.next_sequence += 1;
        source.next_item = Some(next_item);
        Ok(Some((sequence, item)))
    };

    let run_worker = || {
        let guard = CancelGuard(&cancel);
        while let Some((sequence, item)) = take_item()? {
            if process_item(sequence, item)?.is_none() {
                break;
            }
        }
        std::mem::forget(guard);
        Ok(())
    };

    std::thread::scope(|scope| {
        let spawned_threads: Vec<_> = (1..resources.thread_count())
            .map_while(|_| threads::spawn_scoped(scope, run_worker))
            .collect();
        let result = run_worker();
        spawned_threads.into_iter().map(threads::join_thread).fold(result, Result::and)
    })
}

/// Calls its function on drop, so that both an error and a panic cancel the other workers.
struct CancelGuard<'a>(&'a dyn Fn());

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        (self.0)();
    }
}
