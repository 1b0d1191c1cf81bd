//! Runs jobs with the GIL released.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use pyo3::prelude::*;
use rowgate::{CancellationToken, Error, runtime::threads::spawn_detached};

use crate::{errors::to_exception, logging};

/// The timeout for a cancelled job to exit. A job that is blocked on its input is then detached.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(30);

fn catch_panic<T>(job: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(job))
        .unwrap_or_else(|_| Err(Error::Internal("the job panicked".to_owned())))
}

/// Runs a short `job` on the calling thread. It cannot be interrupted.
pub fn run_inline<T: Send>(
    py: Python<'_>,
    job: impl FnOnce() -> Result<T, Error> + Send,
) -> PyResult<T> {
    logging::install_subscriber();
    let result = py.detach(|| catch_panic(job));
    logging::flush_events(py)?;
    result.map_err(to_exception)
}

/// Runs `job` on another thread, while the calling thread polls for signals such as Ctrl-C.
pub fn run_interruptible<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce(CancellationToken) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    logging::install_subscriber();
    let (sender, receiver) = mpsc::channel();
    let cancellation = CancellationToken::default();
    let job_cancellation = cancellation.clone();
    spawn_detached(move || _ = sender.send(catch_panic(|| job(job_cancellation))))
        .map_err(to_exception)?;

    let result = py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                Ok(result) => return result.map_err(to_exception),
                Err(RecvTimeoutError::Disconnected) => {
                    let error =
                        Error::Internal("the job thread exited without a result".to_owned());
                    return Err(to_exception(error));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            let polled =
                Python::attach(|py| py.check_signals().and_then(|()| logging::flush_events(py)));
            if let Err(signal) = polled {
                cancellation.cancel();
                _ = receiver.recv_timeout(CANCEL_TIMEOUT);
                return Err(signal);
            }
        }
    });
    logging::flush_events(py)?;
    result
}
