//! Cooperative cancellation and timeouts. A cancelled job publishes nothing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use rowgate_core::{ContractError, contract::Node};

use crate::Error;

/// The interval at which a blocked thread checks its [`CancellationToken`].
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Cancels a job from another thread, or after a timeout.
///
/// Clones share one cancellation flag. The default token has no timeout.
///
/// ```
/// use rowgate::{CancellationToken, Error};
///
/// let token = CancellationToken::default();
/// token.clone().cancel();
/// assert!(matches!(token.check_cancelled(), Err(Error::Cancelled)));
/// ```
#[derive(Debug, Clone, Default)]
pub struct CancellationToken {
    is_cancelled: Arc<AtomicBool>,
    deadline: Option<Deadline>,
}

/// Ordered by `expires_at`, so the minimum is the deadline that expires first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Deadline {
    expires_at: Instant,
    timeout: Duration,
}

impl CancellationToken {
    /// Cancels this token and all of its clones.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Returns a clone that also expires after `timeout`. An earlier deadline still applies.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let expires_at = Instant::now().checked_add(timeout);
        let new_deadline = expires_at.map(|expires_at| Deadline { expires_at, timeout });
        let deadline = [self.deadline, new_deadline].into_iter().flatten().min();
        Self { is_cancelled: self.is_cancelled.clone(), deadline }
    }

    /// Returns `Ok` if the job may continue.
    ///
    /// # Errors
    ///
    /// [`Error::Cancelled`] after [`Self::cancel`], and [`Error::TimedOut`] after the deadline.
    pub fn check_cancelled(&self) -> Result<(), Error> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        if let Some(Deadline { expires_at, timeout }) = self.deadline
            && Instant::now() >= expires_at
        {
            return Err(Error::TimedOut { timeout });
        }
        Ok(())
    }

    /// Sleeps for `duration`, and fails early if the token is cancelled or expires.
    pub(crate) fn sleep(&self, duration: Duration) -> Result<(), Error> {
        let wake_time = Instant::now() + duration;
        while let Some(remaining) = wake_time.checked_duration_since(Instant::now()) {
            self.check_cancelled()?;
            std::thread::sleep(remaining.min(POLL_INTERVAL));
        }
        Ok(())
    }
}

/// Parses a positive duration: a number of seconds, or text such as `500ms`, `5m` or `1h 30m`.
pub fn parse_duration(node: &Node) -> Result<Duration, ContractError> {
    let text = node.text()?;
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let signed_duration = text.parse::<jiff::SignedDuration>().ok();
            signed_duration.and_then(|duration| Duration::try_from(duration).ok())
        }
    };
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| {
        node.error(format!("expected a positive duration such as 30s, 5m or 1h, not `{text}`"))
    })
}
