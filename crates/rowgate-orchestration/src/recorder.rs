//! Records the jobs that a user starts directly, from the command line or from Python.
//!
//! Such a job has published its outputs by the time it is recorded. An error in recording it is
//! therefore reported as an event, so that the caller does not conclude that nothing ran.

use std::sync::{Arc, mpsc::sync_channel};

use jiff::Timestamp;
use rowgate::{Check, Error, Resources, recordable::Recordable};
use rowgate_core::{CheckResult, Contract, Plan, result::Status};

use crate::{
    actions::{Outcome, Runner},
    check_job::{CheckJob, RecordedCheck},
    project::create_runner,
    store::Store,
};

/// The maximum number of finished windows queued for recording. A full queue blocks the stream.
const WINDOW_QUEUE_CAPACITY: usize = 64;

/// Records jobs in the store, if there is one.
pub struct Recorder<'a> {
    /// The store. Without one, nothing is recorded.
    pub store: Option<&'a Store>,
    /// The job's name in the history. For a check, the contract's own name takes precedence.
    pub name: &'a str,
    /// Receives each event, possibly on another thread.
    pub notify: &'a (dyn Fn(RecorderEvent<'_>) + Sync),
}

/// An event that accompanies a job and does not affect its status.
pub enum RecorderEvent<'a> {
    /// The window of a stream that started at this time has failed.
    FailedWindow(Timestamp, &'a CheckResult),
    /// The `on_fail` actions of a failed window have finished.
    ActionsFinished(&'a Outcome),
    /// A run could not be recorded, or its actions could not be started.
    PostRunError(&'a Error),
}

impl Recorder<'_> {
    /// Runs `check` as a [`CheckJob`], with the contract's actions.
    ///
    /// If `check` is an error, that error is recorded and triggers `on_fail`.
    pub fn run_check(
        &self,
        plan: &Plan,
        check: Result<Check, Error>,
    ) -> Result<RecordedCheck, Error> {
        let contract = &plan.contract;
        let has_actions = !contract.on_pass.is_empty() || !contract.on_fail.is_empty();
        if has_actions && self.store.is_none() {
            let message = format!(
                "the contract declares `on_pass` or `on_fail` actions, but {}",
                Store::missing_error()
            );
            return Err(Error::InvalidUsage(message));
        }

        let resources = match &check {
            Ok(check) => check.resources.clone(),
            Err(_) => Resources::default(),
        };
        let runner =
            self.store.map(|store| create_runner(store, contract.variables.clone(), resources));
        let recorder = Recorder { name: contract.name.as_deref().unwrap_or(self.name), ..*self };

        let job = CheckJob {
            runner: runner.as_ref(),
            is_windowed: check.as_ref().is_ok_and(Check::has_windows),
            on_post_run_error: Some(&|error| self.report_error(error)),
            ..CheckJob::new(self.store, recorder.name)
        };
        job.run(plan, check, |check| {
            if job.is_windowed {
                recorder.run_windowed(check, plan, job.runner)
            } else {
                check.run(plan)
            }
        })
    }

    /// Records `result` under `command`. Returns false, after reporting the error, if that failed.
    pub fn record_run(
        &self,
        command: &str,
        started_at: Timestamp,
        result: &dyn Recordable,
    ) -> bool {
        let Some(store) = self.store else { return true };
        let recorded = store.record_run(command, self.name, started_at, result);
        recorded.inspect_err(|error| self.report_error(error)).is_ok()
    }

    fn report_error(&self, error: &Error) {
        (self.notify)(RecorderEvent::PostRunError(error));
    }

    /// Runs a stream, and handles its windows on another thread so that actions do not delay it.
    fn run_windowed(
        &self,
        mut check: Check,
        plan: &Plan,
        runner: Option<&Runner<'_>>,
    ) -> Result<CheckResult, Error> {
        let (sender, windows) = sync_channel::<CheckResult>(WINDOW_QUEUE_CAPACITY);
        check.streaming.on_window = Some(Arc::new(move |window| _ = sender.send(window.clone())));

        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut next_start = Timestamp::now();
                for window in windows {
                    let started_at = std::mem::replace(&mut next_start, Timestamp::now());
                    self.handle_window(&window, started_at, &plan.contract, runner);
                }
            });
            // Dropping the check drops the sender, which ends the thread before the scope joins it.
            let check = check;
            check.run(plan)
        })
    }

    /// Records `window`, and runs the contract's `on_fail` if it failed.
    fn handle_window(
        &self,
        window: &CheckResult,
        started_at: Timestamp,
        contract: &Contract,
        runner: Option<&Runner<'_>>,
    ) {
        self.record_run("window", started_at, window);
        if window.status == Status::Passed {
            return;
        }

        (self.notify)(RecorderEvent::FailedWindow(started_at, window));
        let Some(runner) = runner else { return };
        match runner.run_check_actions(contract, self.name, window) {
            Ok(outcome) => (self.notify)(RecorderEvent::ActionsFinished(&outcome)),
            Err(error) => self.report_error(&error),
        }
    }
}
