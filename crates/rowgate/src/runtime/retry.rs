//! Retries an operation of a job with exponential backoff, until the job is cancelled.

use std::time::Duration;

use rowgate_core::redact_credentials;
use rowgate_io::Backoff;

use crate::{CancellationToken, Error};

const INITIAL_DELAY: Duration = Duration::from_millis(500);

/// The error of one attempt, classified as permanent or retryable.
///
/// The `?` operator converts any error to a permanent one.
#[derive(Debug)]
pub struct AttemptError {
    error: Error,
    /// The minimum delay before a retry, or `None` if the error is permanent.
    min_delay: Option<Duration>,
}

impl AttemptError {
    /// Creates an error that is not retried.
    pub fn permanent(error: Error) -> Self {
        Self { error, min_delay: None }
    }

    /// Creates an error that is retried after the backoff delay.
    pub fn transient(error: Error) -> Self {
        Self::retry_after(error, Duration::ZERO)
    }

    /// Creates an error that is retried after the backoff delay or `min_delay`, whichever is longer.
    pub fn retry_after(error: Error, min_delay: Duration) -> Self {
        Self { error, min_delay: Some(min_delay) }
    }
}

impl<E: Into<Error>> From<E> for AttemptError {
    fn from(error: E) -> Self {
        Self::permanent(error.into())
    }
}

/// Calls `attempt` until it succeeds, fails permanently, or has been retried `max_retries` times.
///
/// The first delay is half a second, and each later one is twice as long, up to one minute.
///
/// # Errors
///
/// Returns the last attempt's error, or the error of `cancellation` if it interrupts a delay.
pub fn retry_with_backoff<T>(
    max_retries: usize,
    cancellation: &CancellationToken,
    mut attempt: impl FnMut() -> Result<T, AttemptError>,
) -> Result<T, Error> {
    let mut backoff = Backoff::new(INITIAL_DELAY, max_retries);
    loop {
        let AttemptError { error, min_delay } = match attempt() {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        let Some(min_delay) = min_delay else { return Err(error) };

        match backoff.schedule_retry(redact_credentials(&error.to_string()), min_delay) {
            Some(delay) => cancellation.sleep(delay)?,
            None => return Err(error),
        }
    }
}
