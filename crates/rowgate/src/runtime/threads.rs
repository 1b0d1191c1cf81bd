//! Threads whose stacks are large enough for recursion up to the documented nesting limits.
//!
//! If the operating system cannot start a scoped thread, its work runs on the calling thread.

use std::thread::{Builder, Scope, ScopedJoinHandle};

use rowgate_core::limits::STACK_BYTES;

use crate::Error;

/// The minimum number of items for each thread. Processing fewer is faster than starting a thread.
const MIN_ITEMS_PER_THREAD: usize = 4_096;

/// Returns `None` if the operating system cannot start a thread.
pub(crate) fn spawn_scoped<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    task: impl FnOnce() -> T + Send + 's,
) -> Option<ScopedJoinHandle<'s, T>> {
    Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, task).ok()
}

/// Waits for `thread`, and propagates its panic.
pub(crate) fn join_thread<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `task` on a new thread that is never joined.
///
/// # Errors
///
/// [`Error::System`] if the thread cannot be started.
pub fn spawn_detached(task: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    match Builder::new().stack_size(STACK_BYTES).spawn(task) {
        Ok(_) => Ok(()),
        Err(source) => Err(Error::System { context: "cannot start a thread".to_owned(), source }),
    }
}

/// Runs a deeply recursive `task` on a thread with a large stack, and returns its result.
pub fn run_on_large_stack<T: Send>(task: impl Fn() -> T + Sync) -> T {
    std::thread::scope(|scope| match spawn_scoped(scope, &task) {
        Some(thread) => join_thread(thread),
        None => task(),
    })
}

/// Splits `items` into at most `thread_count` chunks, maps them in parallel, and concatenates the
/// results in order. `map_chunk` receives the index of a chunk's first item, and the chunk.
pub fn map_chunks_in_parallel<T: Sync, R: Send, E: Send>(
    items: &[T],
    thread_count: usize,
    map_chunk: impl Fn(usize, &[T]) -> Result<Vec<R>, E> + Sync,
) -> Result<Vec<R>, E> {
    let chunk_size = items.len().div_ceil(thread_count).max(MIN_ITEMS_PER_THREAD);
    if items.len() <= chunk_size {
        return map_chunk(0, items);
    }

    let map_chunk = &map_chunk;
    std::thread::scope(|scope| {
        let mut pending_chunks = Vec::new();
        for (chunk_index, chunk) in items.chunks(chunk_size).enumerate().skip(1) {
            let offset = chunk_index * chunk_size;
            let thread = spawn_scoped(scope, move || map_chunk(offset, chunk));
            pending_chunks.push((offset, chunk, thread));
        }

        let mut results = map_chunk(0, &items[..chunk_size])?;
        for (offset, chunk, thread) in pending_chunks {
            let mut chunk_results = match thread {
                Some(thread) => join_thread(thread)?,
                None => map_chunk(offset, chunk)?,
            };
            results.append(&mut chunk_results);
        }
        Ok(results)
    })
}

/// Runs `task` concurrently for the side indexes 0 (left) and 1 (right).
pub fn run_for_both_sides<T: Send>(task: impl Fn(usize) -> T + Sync) -> [T; 2] {
    std::thread::scope(|scope| {
        let right_thread = spawn_scoped(scope, || task(1));
        let left = task(0);
        let right = right_thread.map_or_else(|| task(1), join_thread);
        [left, right]
    })
}
