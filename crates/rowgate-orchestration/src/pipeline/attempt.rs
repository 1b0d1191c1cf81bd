//! Runs one stage with its timeout and its retries.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    time::{Duration, Instant},
};

use rowgate::{
    Error,
    runtime::{
        retry::{AttemptError, retry_with_backoff},
        threads::spawn_detached,
    },
};
use rowgate_core::result::Status;

use super::{context::StageContext, steps::StepOutcome};

/// The time allowed for a stage to observe that it has timed out, before the run abandons its
/// thread.
const CANCELLATION_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// The result of a stage's last attempt, and the cost of all its attempts.
pub struct StageExecution {
    pub result: Result<StepOutcome, Error>,
    pub attempt_count: usize,
    pub duration: Duration,
}

impl StageExecution {
    /// Describes a stage that was skipped or could not be started.
    pub fn without_attempts(result: Result<StepOutcome, Error>) -> Self {
        Self { result, attempt_count: 0, duration: Duration::ZERO }
    }
}

/// Runs the stage, and retries it after an error. It is not retried if its data failed, because the
/// same data would fail again.
pub fn run_with_retries(context: &StageContext) -> StageExecution {
    let stage = context.stage();
    let _span = tracing::info_span!("stage", id = stage.id).entered();
    let started_at = Instant::now();
    let mut attempt_count = 0;
    let mut last_error_outcome = None;

    let result = retry_with_backoff(stage.retries, &context.resources.cancellation, || {
        attempt_count += 1;
        let outcome = run_with_timeout(context)?;
        if outcome.status != Status::Error {
            return Ok(outcome);
        }
        let error = Error::Evaluation(outcome.message.clone().into());
        last_error_outcome = Some(outcome);
        Err(AttemptError::transient(error))
    });

    // If the final error came from an outcome, return that outcome, which has more details.
    let result = match (result, last_error_outcome) {
        (Err(error), Some(outcome)) if outcome.message == error.to_string() => Ok(outcome),
        (result, _) => result,
    };
    StageExecution { result, attempt_count, duration: started_at.elapsed() }
}

/// Makes one attempt, on another thread if the stage has a timeout.
fn run_with_timeout(context: &StageContext) -> Result<StepOutcome, AttemptError> {
    let Some(timeout) = context.stage().timeout else {
        return run_step(context).map_err(|error| classify_error(error, context));
    };

    let mut attempt_context = context.clone();
    attempt_context.resources.cancellation = context.resources.cancellation.with_timeout(timeout);
    let cancellation = attempt_context.resources.cancellation.clone();
    let (sender, receiver) = mpsc::channel();
    spawn_detached(move || _ = sender.send(run_step(&attempt_context)))
        .map_err(AttemptError::transient)?;

    match receiver.recv_timeout(timeout.saturating_add(CANCELLATION_GRACE_PERIOD)) {
        Ok(result) => result.map_err(|error| classify_error(error, context)),
        // The stage is blocked, for example on a database. It checks its token again before it
        // publishes anything. It is not retried, because this attempt is still running.
        Err(_) => {
            tracing::warn!(?timeout, "abandoning a stage that is blocked past its timeout");
            let error = cancellation.check_cancelled().err();
            Err(AttemptError::permanent(error.unwrap_or(Error::TimedOut { timeout })))
        }
    }
}

fn run_step(context: &StageContext) -> Result<StepOutcome, Error> {
    context.resources.cancellation.check_cancelled()?;
    context.declare_accesses()?;

    let stage = context.stage();
    catch_unwind(AssertUnwindSafe(|| stage.step.run(context)))
        .unwrap_or_else(|_| Err(Error::Internal(format!("stage `{}` panicked", stage.id))))
}

/// Decides whether a retry after `error` could succeed and is safe.
fn classify_error(error: Error, context: &StageContext) -> AttemptError {
    let is_deterministic =
        matches!(error, Error::Contract(_) | Error::InvalidUsage(_) | Error::Internal(_));
    // A retry would append the committed records a second time.
    let has_committed = !context.run.list_committed_outputs(context.stage_index).is_empty();
    if is_deterministic || has_committed {
        AttemptError::permanent(error)
    } else {
        AttemptError::transient(error)
    }
}
