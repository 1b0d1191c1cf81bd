//! Fires the schedules of stored workflows, and runs workflows under a lease.
//!
//! A scheduled time is claimed in the same transaction that acquires the lease. Of several servers
//! that share a store exactly one fires it, and a crash cannot lose it without a record.

mod incomplete_run;
mod leased_run;

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use rowgate::{Error, Loader, Resources, runtime::threads::spawn_detached};
use rowgate_core::types::Zone;

use self::incomplete_run::IncompleteRun;
pub use self::leased_run::{LeasedRun, RecordedRun};
use crate::{
    store::{Document, DocumentKind, ScheduleState, Store, StorePool},
    trigger::{Schedule, Trigger},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The delay after which a scheduled time is recorded as missed instead of being fired.
const MISFIRE_THRESHOLD: SignedDuration = SignedDuration::from_secs(120);

/// The maximum number of missed times to count, which bounds the work after a long outage.
const MAX_COUNTED_MISFIRES: usize = 100_000;

/// The time without a renewal after which a lease expires, and its server is considered stopped.
const LEASE_TIMEOUT: Duration = Duration::from_secs(120);

/// Runs the workflows in a store, on their schedules and on request.
#[derive(Clone)]
pub struct Scheduler {
    /// The connections to the store.
    pub stores: Arc<StorePool>,
    /// Compiles each workflow.
    pub loader: Loader,
    /// The memory and threads of each run.
    pub resources: Resources,
    /// Receives the errors of background threads, which have no caller to return to.
    pub on_error: fn(&Error),
}

impl Scheduler {
    /// Starts a background thread that polls the schedules until the process exits.
    pub fn start(&self) -> Result<(), Error> {
        let scheduler = self.clone();
        spawn_detached(move || scheduler.poll_forever())
    }

    /// Returns the loader for a run of `workflow`, with the variables `scheduled_at` and
    /// `scheduled_date` set from `scheduled_at`.
    pub fn create_loader(&self, workflow: &Document, scheduled_at: Timestamp) -> Loader {
        let zone = match Trigger::parse(workflow.to_source_file()) {
            Ok(Trigger::Schedule(schedule)) => schedule.zone,
            _ => Zone::utc(),
        };
        let scheduled_date = scheduled_at.to_zoned_datetime(zone.rules).date();

        let mut loader = self.loader.clone();
        loader.variables.set("scheduled_at", format!("{scheduled_at:.0}"));
        loader.variables.set("scheduled_date", scheduled_date.to_string());
        loader
    }

    fn poll_forever(&self) {
        let mut last_error_message = None;
        loop {
            match self.stores.with_store(|store| self.poll_schedules(store)) {
                Ok(()) => last_error_message = None,
                Err(error) => {
                    // Report a persistent error once, not on every poll.
                    let message = Some(error.to_string());
                    if message != last_error_message {
                        (self.on_error)(&error);
                    }
                    last_error_message = message;
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn poll_schedules(&self, store: &mut Store) -> Result<(), Error> {
        record_interrupted_runs(store)?;

        let workflows = store.list_documents(DocumentKind::Workflow)?;
        let states = store.load_schedule_states()?;
        let now = Timestamp::now();

        for name in states.keys() {
            let is_deleted = workflows.iter().all(|workflow| workflow.name != *name);
            if is_deleted {
                store.set_schedule_state(name, None)?;
            }
        }
        for workflow in &workflows {
            if let Some(run) = poll_workflow(store, workflow, states.get(&workflow.name), now)? {
                self.spawn_run(run)?;
            }
        }
        Ok(())
    }
}

/// Deletes the expired leases, and records their runs as interrupted.
fn record_interrupted_runs(store: &mut Store) -> Result<(), Error> {
    // Read first, so that an idle server does not take the store's write lock on every poll.
    if !store.has_expired_leases(LEASE_TIMEOUT)? {
        return Ok(());
    }
    store.transaction(|store| {
        for run in store.delete_expired_leases(LEASE_TIMEOUT)? {
            let started_at = run.started_at.parse().unwrap_or_else(|_| Timestamp::now());
            IncompleteRun::Interrupted.record(store, &run.workflow, started_at)?;
        }
        Ok(())
    })
}

/// Advances the schedule of `workflow` from `state` to `now`, and returns the run to start, if one
/// is due and this server has claimed it.
fn poll_workflow(
    store: &mut Store,
    workflow: &Document,
    state: Option<&ScheduleState>,
    now: Timestamp,
) -> Result<Option<LeasedRun>, Error> {
    let name = &workflow.name;
    let trigger = Trigger::parse(workflow.to_source_file());
    let description = match &trigger {
        Ok(Trigger::Schedule(schedule)) => Some(schedule.text.clone()),
        Ok(Trigger::Manual | Trigger::Webhook) => None,
        Err(error) => Some(format!("the trigger cannot be read: {}", error.to_single_line())),
    };

    let has_changed = description.as_ref() != state.map(|state| &state.description);
    // A new or edited schedule starts from `now`, so it is not yet due.
    let due_schedule = match (&trigger, state) {
        (Ok(Trigger::Schedule(schedule)), Some(state)) if !has_changed => {
            let is_due = schedule.next_after(state.watermark).is_some_and(|time| time <= now);
            is_due.then_some((schedule, state.watermark))
        }
        _ => None,
    };
    if !has_changed && due_schedule.is_none() {
        return Ok(None);
    }

    store.transaction(|store| {
        // Compare and swap: another server may have advanced the schedule since it was read.
        if store.load_schedule_states()?.get(name) != state {
            return Ok(None);
        }
        let new_state =
            description.map(|description| ScheduleState { description, watermark: now });
        store.set_schedule_state(name, new_state.as_ref())?;

        if let Some((schedule, watermark)) = due_schedule {
            return claim_due_run(store, workflow, schedule, watermark, now);
        }
        if let (Err(_), Some(ScheduleState { description, .. })) = (&trigger, new_state) {
            IncompleteRun::InvalidTrigger { description }.record(store, name, now)?;
        }
        Ok(None)
    })
}

/// Records the times between `watermark` and `now` that were missed, and acquires the lease for the
/// latest time that is within [`MISFIRE_THRESHOLD`].
fn claim_due_run(
    store: &Store,
    workflow: &Document,
    schedule: &Schedule,
    watermark: Timestamp,
    now: Timestamp,
) -> Result<Option<LeasedRun>, Error> {
    let iter_elapsed_times = |start| schedule.iter_after(start).take_while(|time| *time <= now);
    let due_time = iter_elapsed_times(watermark.max(now - MISFIRE_THRESHOLD)).last();

    let missed_times: Vec<_> = iter_elapsed_times(watermark)
        .filter(|time| Some(*time) != due_time)
        .take(MAX_COUNTED_MISFIRES)
        .collect();
    if let (Some(&first), Some(&last)) = (missed_times.first(), missed_times.last()) {
        let count = missed_times.len() as u64;
        IncompleteRun::Missed { count, first, last }.record(store, &workflow.name, now)?;
    }

    let Some(scheduled_at) = due_time else { return Ok(None) };
    let Some(lease) = store.acquire_lease(&workflow.name, "schedule")? else {
        IncompleteRun::Overlap { scheduled_at }.record(store, &workflow.name, now)?;
        return Ok(None);
    };
    let input = schedule.input.clone();
    Ok(Some(LeasedRun { workflow: workflow.clone(), lease, input, scheduled_at }))
}
