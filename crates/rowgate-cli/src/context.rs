//! The state that every command shares: the printer, the variables, the store and open reports.

use std::sync::Mutex;

use jiff::Timestamp;
use rowgate::{
    Error, Location, Variables,
    frontend::lock_mutex,
    recordable::Recordable,
    report::{Report, ReportFile},
    result::Status,
};
use rowgate_orchestration::{Recorder, RecorderEvent, Store};
use serde::Serialize;

use crate::{
    options::ReportArgs,
    summary,
    terminal::{Printer, print_warning},
};

pub const EXIT_STATUS_HELP: &str = "\
Exit status: 0 passed, 1 the data failed, 2 the job could not run and published nothing,
3 it passed, but an action after it failed, or it could not be recorded or reported.";

/// The exit codes that [`EXIT_STATUS_HELP`] documents.
#[derive(Clone, Copy)]
pub enum ExitStatus {
    Passed = 0,
    DataFailed = 1,
    CouldNotRun = 2,
    PostRunFailed = 3,
}

impl ExitStatus {
    /// `post_run_succeeded` covers the actions, the history entry and the reports.
    pub fn from_status(status: Status, post_run_succeeded: bool) -> Self {
        match status {
            Status::Error => Self::CouldNotRun,
            Status::Failed => Self::DataFailed,
            _ if post_run_succeeded => Self::Passed,
            _ => Self::PostRunFailed,
        }
    }
}

impl From<ExitStatus> for u8 {
    fn from(status: ExitStatus) -> Self {
        status as u8
    }
}

pub struct Context {
    pub printer: Printer,
    pub variables: Variables,
    /// The value of `--store`.
    pub store_location: Option<String>,
    /// The report files that are open and not yet written.
    pending_reports: Mutex<Vec<ReportFile>>,
    started_at: Timestamp,
}

impl Context {
    pub fn new(printer: Printer, variables: Variables, store_location: Option<String>) -> Self {
        Self {
            printer,
            variables,
            store_location,
            pending_reports: Mutex::default(),
            started_at: Timestamp::now(),
        }
    }

    /// Opens the store that `--store` or the environment selects, if there is one.
    pub fn find_store(&self) -> Result<Option<Store>, Error> {
        Store::find(self.store_location.as_deref(), &self.variables)
    }

    /// Prints an event of a running check to standard error.
    pub fn print_event(&self, event: RecorderEvent<'_>) {
        match event {
            RecorderEvent::FailedWindow(started_at, result) => {
                anstream::eprint!("{}", summary::format_failed_window(started_at, result));
            }
            RecorderEvent::ActionsFinished(outcome) => {
                anstream::eprint!("{}", summary::format_outcome(outcome));
            }
            RecorderEvent::PostRunError(error) => print_warning(&error.summary()),
        }
    }

    /// Adds `result` to the history in `store`. On failure, prints a warning and returns `false`.
    pub fn record_run(
        &self,
        store: Option<&Store>,
        command: &str,
        name: &str,
        result: &dyn Recordable,
    ) -> bool {
        let recorder = Recorder { store, name, notify: &|event| self.print_event(event) };
        recorder.record_run(command, self.started_at, result)
    }

    /// Records `result` in the history, then prints it.
    pub fn record_and_print<T: Recordable + Serialize>(
        &self,
        store: Option<&Store>,
        command: &str,
        name: &str,
        result: Result<T, Error>,
        format_summary: impl FnOnce(&T) -> String,
    ) -> Result<ExitStatus, Error> {
        let is_recorded = self.record_run(store, command, name, &result);
        let result = result?;
        self.printer.print_result(&result, || format_summary(&result));
        Ok(ExitStatus::from_status(result.status(), is_recorded))
    }

    /// Opens the `--report` files before the job runs, so that an unwritable one prevents the run.
    ///
    /// A report must not overwrite what the job reads or writes: the location arguments in
    /// `templates`, and the already parsed `job_locations`.
    pub fn open_reports<'a>(
        &self,
        reports: &ReportArgs,
        templates: impl IntoIterator<Item = &'a String>,
        job_locations: Vec<Location>,
    ) -> Result<(), Error> {
        if !reports.is_requested() {
            return Ok(());
        }
        let protected: Vec<Location> = templates
            .into_iter()
            .filter_map(|template| Location::expand(template, &self.variables).ok())
            .chain(job_locations)
            .collect();
        for template in &reports.locations {
            let location = Location::expand(template, &self.variables)?;
            lock_mutex(&self.pending_reports).push(ReportFile::open(&location, &protected)?);
        }
        Ok(())
    }

    /// Writes every open report. If one fails, prints a warning and returns `false`.
    pub fn write_reports(
        &self,
        result: &impl Serialize,
        build_report: impl FnOnce() -> Report,
    ) -> bool {
        let files = self.take_pending_reports();
        if files.is_empty() {
            return true;
        }
        let report = build_report();
        let to_json = || serde_json::to_string(result).expect("results always serialize");
        let mut all_written = true;
        for file in files {
            if let Err(error) = file.write(&report, &to_json) {
                print_warning(&error.summary());
                all_written = false;
            }
        }
        all_written
    }

    /// Writes `error` to every open report, so that no stale report remains.
    pub fn write_error_reports(&self, error: &Error) {
        for file in self.take_pending_reports() {
            if let Err(write_error) = file.write_error(error, "Rowgate") {
                print_warning(&write_error.summary());
            }
        }
    }

    fn take_pending_reports(&self) -> Vec<ReportFile> {
        std::mem::take(&mut *lock_mutex(&self.pending_reports))
    }
}
