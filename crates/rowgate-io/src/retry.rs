//! Exponential backoff, shared by HTTP requests, actions and pipeline stages.

use std::{fmt::Display, time::Duration};

/// The upper bound on a delay, including one that a server requests.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// The retry schedule of one operation: each delay is twice the previous one, up to one minute.
///
/// The caller sleeps, so that it can make the delay cancellable.
#[derive(Debug)]
pub struct Backoff {
    next_delay: Duration,
    retry_count: usize,
    max_retries: usize,
}

impl Backoff {
    /// Creates a schedule of `max_retries` retries, the first of them after `initial_delay`.
    pub fn new(initial_delay: Duration, max_retries: usize) -> Self {
        Self { next_delay: initial_delay, retry_count: 0, max_retries }
    }

    /// Returns the delay before the next attempt, or `None` if the retries are exhausted.
    ///
    /// `min_delay` is a lower bound such as a `Retry-After` header. The retry is logged with
    /// `cause`, which must not contain a credential.
    pub fn schedule_retry(&mut self, cause: impl Display, min_delay: Duration) -> Option<Duration> {
        if self.retry_count == self.max_retries {
            return None;
        }

        let delay = self.next_delay.max(min_delay).min(MAX_DELAY);
        self.next_delay = self.next_delay.saturating_mul(2);
        self.retry_count += 1;
        tracing::warn!(
            retry = self.retry_count,
            max_retries = self.max_retries,
            ?delay,
            %cause,
            "retrying after a failed attempt"
        );
        Some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule_seconds(backoff: &mut Backoff, min_seconds: u64) -> Option<u64> {
        let delay = backoff.schedule_retry("timeout", Duration::from_secs(min_seconds))?;
        Some(delay.as_secs())
    }

    #[test]
    fn delay_doubles_up_to_maximum_until_retries_are_exhausted() {
        let mut backoff = Backoff::new(Duration::from_secs(10), 5);
        let delays: Vec<_> = std::iter::from_fn(|| schedule_seconds(&mut backoff, 0)).collect();
        assert_eq!(delays, [10, 20, 40, 60, 60]);
    }

    #[test]
    fn min_delay_applies_to_one_retry_and_is_capped() {
        let mut backoff = Backoff::new(Duration::from_secs(1), 3);
        assert_eq!(schedule_seconds(&mut backoff, 30), Some(30));
        assert_eq!(schedule_seconds(&mut backoff, 0), Some(2));
        assert_eq!(schedule_seconds(&mut backoff, 3_600), Some(60));
    }
}
