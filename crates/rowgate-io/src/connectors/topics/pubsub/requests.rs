//! Request limits, and concurrent execution of independent requests.

use std::{sync::Mutex, thread};

use rowgate_core::lock_mutex;

use crate::error::Result;

/// The service's limit on messages per request. Their ack IDs also fit the 512 KB limit of an
/// acknowledge request.
pub const MAX_MESSAGES_PER_REQUEST: usize = 1_000;

/// The concurrency limit. It ignores the CPU count, because network latency dominates a request.
const MAX_CONCURRENT_REQUESTS: usize = 64;

/// Calls `send` for each of `requests` on a pool of threads. No request starts after a failure.
pub fn send_concurrently<T: Send>(
    requests: Vec<T>,
    send: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let thread_count = requests.len().min(MAX_CONCURRENT_REQUESTS);
    let queue = Mutex::new(requests.into_iter());
    let drain_queue = || {
        loop {
            let Some(request) = lock_mutex(&queue).next() else { return Ok(()) };
            if let Err(error) = send(request) {
                *lock_mutex(&queue) = Default::default();
                return Err(error);
            }
        }
    };

    thread::scope(|scope| {
        // The calling thread is one of the workers, so a failure to spawn only lowers concurrency.
        let workers: Vec<_> = (1..thread_count)
            .map_while(|_| thread::Builder::new().spawn_scoped(scope, drain_queue).ok())
            .collect();

        let mut result = drain_queue();
        for worker in workers {
            let worker_result =
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            result = result.and(worker_result);
        }
        result
    })
}
