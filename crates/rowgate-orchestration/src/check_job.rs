//! Runs a check against its history, records it, and runs its actions.
//!
//! The command line, Python, the server and a pipeline's `check` stage all call [`CheckJob::run`].

use jiff::Timestamp;
use rowgate::{Check, Error, recordable::Recordable};
use rowgate_core::{CheckResult, Plan, result::Status};
use serde::Serialize;

use crate::{
    actions::{Outcome, Runner},
    store::Store,
};

/// The steps that run before and after one check.
pub struct CheckJob<'a> {
    /// Provides the baseline and receives the result. Without a store there is neither.
    pub store: Option<&'a Store>,
    /// The check's name in the history.
    pub name: &'a str,
    /// The command under which the run is recorded, or `None` to leave it out of the history.
    pub command: Option<&'a str>,
    /// Runs the contract's `on_pass` or `on_fail`. Without a runner, no action runs.
    pub runner: Option<&'a Runner<'a>>,
    /// Whether the check is a stream that is evaluated in windows. It then has no baseline, and the
    /// caller runs `on_fail` for each window that fails.
    pub is_windowed: bool,
    /// Receives an error from recording the run or from starting its actions, after which the job
    /// continues. If this is `None`, the job returns that error.
    pub on_post_run_error: Option<&'a dyn Fn(&Error)>,
}

/// The result of a [`CheckJob`]. `--json` prints exactly this.
#[derive(Debug, Serialize)]
pub struct RecordedCheck {
    /// The result of the check.
    #[serde(flatten)]
    pub result: CheckResult,
    /// The results of the contract's actions, if any ran.
    #[serde(flatten)]
    pub action_outcome: Option<Outcome>,
    /// The run's id in the history, if it was recorded.
    #[serde(skip)]
    pub run_id: Option<i64>,
    /// False if recording the run failed, or if an action did not pass.
    #[serde(skip)]
    pub post_run_succeeded: bool,
}

/// Wraps the result of a check that was not recorded and ran no actions.
impl From<CheckResult> for RecordedCheck {
    fn from(result: CheckResult) -> Self {
        Self { result, action_outcome: None, run_id: None, post_run_succeeded: true }
    }
}

impl<'a> CheckJob<'a> {
    /// Creates a job that is recorded under the command `check` and runs no actions.
    pub fn new(store: Option<&'a Store>, name: &'a str) -> Self {
        Self {
            store,
            name,
            command: Some("check"),
            runner: None,
            is_windowed: false,
            on_post_run_error: None,
        }
    }

    /// Loads the baseline into `check`, passes it to `execute`, records the result, and runs the
    /// actions of the contract of `plan`.
    ///
    /// An error in `check` or from `execute` is also recorded and triggers `on_fail`, before it is
    /// returned.
    pub fn run(
        &self,
        plan: &Plan,
        check: Result<Check, Error>,
        execute: impl FnOnce(Check) -> Result<CheckResult, Error>,
    ) -> Result<RecordedCheck, Error> {
        let started_at = Timestamp::now();
        if let Some(runner) = self.runner {
            runner.require_actions(&plan.contract)?;
        }

        let result = check.and_then(|mut check| {
            if let Some(store) = self.store
                && !self.is_windowed
            {
                check.past = Some(store.load_baseline(self.name, plan)?);
            }
            execute(check)
        });

        let mut post_run_succeeded = true;
        let mut run_id = None;
        if let (Some(store), Some(command)) = (self.store, self.command) {
            let recorded = store.record_run(command, self.name, started_at, &result);
            run_id = self.handle_post_run_error(recorded)?;
            post_run_succeeded &= run_id.is_some();
        }

        let has_run_on_fail = self.is_windowed && result.status() == Status::Failed;
        let mut action_outcome = None;
        if let Some(runner) = self.runner
            && !has_run_on_fail
        {
            let outcome = runner.run_check_actions(&plan.contract, self.name, &result);
            action_outcome = self.handle_post_run_error(outcome)?;
            post_run_succeeded &=
                action_outcome.as_ref().is_some_and(|outcome| outcome.status() == Status::Passed);
        }

        Ok(RecordedCheck {
            result: result?,
            action_outcome: action_outcome.filter(|outcome| !outcome.actions.is_empty()),
            run_id,
            post_run_succeeded,
        })
    }

    /// Passes an error in `result` to [`Self::on_post_run_error`], or returns it if that is unset.
    fn handle_post_run_error<T>(&self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match (result, self.on_post_run_error) {
            (Ok(value), _) => Ok(Some(value)),
            (Err(error), Some(handler)) => {
                handler(&error);
                Ok(None)
            }
            (Err(error), None) => Err(error),
        }
    }
}
