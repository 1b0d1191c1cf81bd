//! Runs a workflow while renewing its lease.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rowgate::{CancellationToken, Error, Resources, runtime::threads::spawn_detached};

use super::Scheduler;
use crate::{
    pipeline::{Pipeline, RunOptions, RunResult},
    store::{Document, Lease},
};

const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_secs(5);

/// The time without a lease renewal after which a run cancels itself. It is well below
/// [`super::LEASE_TIMEOUT`], so the run stops before another server can start the workflow.
const LEASE_RENEWAL_TIMEOUT: Duration = Duration::from_secs(90);

/// A run of a workflow whose lease has been acquired.
pub struct LeasedRun {
    /// The workflow to run.
    pub workflow: Document,
    /// The lease on the workflow, which is released when the run finishes.
    pub lease: Lease,
    /// The run's input, as JSON.
    pub input: Option<String>,
    /// The time at which the run was due, or was requested.
    pub scheduled_at: Timestamp,
}

/// A run that has finished and is in the history.
pub struct RecordedRun {
    /// The run's id in the history.
    pub id: i64,
    /// The run's result, or the error that prevented it from running.
    pub result: Result<RunResult, Error>,
}

impl Scheduler {
    /// Calls [`Self::run_with_lease`] on a background thread.
    pub fn spawn_run(&self, run: LeasedRun) -> Result<(), Error> {
        let scheduler = self.clone();
        spawn_detached(move || {
            if let Err(error) = scheduler.run_with_lease(&run) {
                (scheduler.on_error)(&error);
            }
        })
    }

    /// Runs the workflow, and then releases its lease and records it in one transaction.
    ///
    /// Fails only if the run cannot be recorded.
    pub fn run_with_lease(&self, run: &LeasedRun) -> Result<RecordedRun, Error> {
        let lease = &run.lease;
        tracing::info!(workflow = lease.workflow, scheduled_at = %run.scheduled_at, "starting a run");

        let cancellation = CancellationToken::default();
        let result = std::thread::scope(|scope| {
            // Dropping the sender stops the renewals, also if the workflow panics.
            let (_sender, run_finished) = mpsc::channel();
            let cancellation = &cancellation;
            scope.spawn(move || self.renew_until_finished(lease, &run_finished, cancellation));
            self.run_workflow(run, cancellation.clone())
        });

        let release_and_record = || {
            self.stores.with_store(|store| {
                store.transaction(|store| {
                    store.release_lease(lease)?;
                    store.record_run("run", &lease.workflow, lease.started_at, &result)
                })
            })
        };
        // Retry once, because the database may have closed an idle connection during a long run.
        let id = release_and_record().or_else(|_| release_and_record())?;
        Ok(RecordedRun { id, result })
    }

    fn run_workflow(
        &self,
        run: &LeasedRun,
        cancellation: CancellationToken,
    ) -> Result<RunResult, Error> {
        let loader = self.create_loader(&run.workflow, run.scheduled_at);
        let resources = Resources { cancellation, ..self.resources.clone() };
        // The leading space keeps the JSON text from matching the name of a file.
        let input = run.input.as_ref().map(|json| format!(" {json}"));

        self.stores.with_store(|store| {
            let pipeline =
                Pipeline::from_file(run.workflow.to_source_file(), &loader, Some(store))?;
            pipeline.run(RunOptions::new(input, resources))
        })
    }

    /// Renews `lease` until `run_finished` disconnects, and cancels the run if the lease is lost.
    fn renew_until_finished(
        &self,
        lease: &Lease,
        run_finished: &Receiver<()>,
        cancellation: &CancellationToken,
    ) {
        let mut renewed_at = Instant::now();
        while run_finished.recv_timeout(LEASE_RENEWAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            match self.stores.with_store(|store| store.renew_lease(lease)) {
                Ok(true) => renewed_at = Instant::now(),
                Err(error) if renewed_at.elapsed() < LEASE_RENEWAL_TIMEOUT => {
                    tracing::warn!(workflow = lease.workflow, %error, "lease renewal failed");
                }
                Ok(false) | Err(_) => {
                    tracing::warn!(workflow = lease.workflow, "lease lost; cancelling the run");
                    cancellation.cancel();
                }
            }
        }
    }
}
