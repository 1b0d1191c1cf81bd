//! Leases, which keep servers that share a store from running one workflow concurrently.

use std::time::Duration;

use jiff::Timestamp;
use rowgate::Error;
use serde::{Deserialize, Serialize};

use super::{Store, format_timestamp};

/// The exclusive right to run a workflow. It expires unless it is renewed.
#[derive(Debug, Clone)]
pub struct Lease {
    /// The name of the workflow.
    pub workflow: String,
    /// The time at which the lease was acquired.
    pub started_at: Timestamp,
    /// A random id that distinguishes this lease from later ones on the same workflow.
    holder_id: String,
}

/// A run that holds a lease.
#[derive(Debug, Serialize, Deserialize)]
pub struct ActiveRun {
    /// The name of the workflow.
    pub workflow: String,
    /// The trigger of the run: `schedule`, `webhook` or `request`.
    pub trigger: String,
    /// The start time, in RFC 3339 format.
    pub started_at: String,
}

impl Store {
    /// Returns the runs that hold a lease, oldest first.
    pub fn list_active_runs(&self) -> Result<Vec<ActiveRun>, Error> {
        self.query_active_runs("select * from etl_running order by started_at")
    }

    /// Acquires the lease on `workflow`, or returns `None` if another run holds it.
    pub fn acquire_lease(&self, workflow: &str, trigger: &str) -> Result<Option<Lease>, Error> {
        let lease = Lease {
            workflow: workflow.to_owned(),
            started_at: Timestamp::now(),
            holder_id: uuid::Uuid::new_v4().to_string(),
        };
        let statement = format!(
            "insert into etl_running values ($1, $2, $3, $4, {}) \
             on conflict do nothing returning holder",
            self.epoch_seconds_sql()
        );
        let parameters = [workflow, &lease.holder_id, trigger, &format_timestamp(lease.started_at)];
        let inserted_rows = self.query_rows(&statement, &parameters.map(Some))?;
        Ok((!inserted_rows.is_empty()).then_some(lease))
    }

    /// Renews `lease`. Returns false if it has expired and been deleted.
    pub(crate) fn renew_lease(&self, lease: &Lease) -> Result<bool, Error> {
        let statement = format!(
            "update etl_running set heard = {} where holder = $1 returning holder",
            self.epoch_seconds_sql()
        );
        let updated_rows = self.query_rows(&statement, &[Some(&lease.holder_id)])?;
        Ok(!updated_rows.is_empty())
    }

    /// Releases `lease`, if it is still held.
    pub(crate) fn release_lease(&self, lease: &Lease) -> Result<(), Error> {
        let statement = "delete from etl_running where holder = $1 returning holder";
        self.query_rows(statement, &[Some(&lease.holder_id)])?;
        Ok(())
    }

    /// Returns whether any lease has not been renewed within `timeout`.
    pub(crate) fn has_expired_leases(&self, timeout: Duration) -> Result<bool, Error> {
        let condition = self.format_expiry_condition(timeout);
        let runs =
            self.query_active_runs(&format!("select * from etl_running where {condition}"))?;
        Ok(!runs.is_empty())
    }

    /// Deletes the leases that have not been renewed within `timeout`, and returns their runs.
    pub(crate) fn delete_expired_leases(&self, timeout: Duration) -> Result<Vec<ActiveRun>, Error> {
        let condition = self.format_expiry_condition(timeout);
        self.query_active_runs(&format!("delete from etl_running where {condition} returning *"))
    }

    fn format_expiry_condition(&self, timeout: Duration) -> String {
        format!("heard < {} - {}", self.epoch_seconds_sql(), timeout.as_secs())
    }

    /// Returns SQL for the current Unix time. Leases use the database's clock, so that clock skew
    /// between servers has no effect.
    fn epoch_seconds_sql(&self) -> &'static str {
        if self.database.file_path().is_some() {
            "unixepoch()"
        } else {
            "extract(epoch from clock_timestamp())::bigint"
        }
    }

    fn query_active_runs(&self, statement: &str) -> Result<Vec<ActiveRun>, Error> {
        let rows = self.query_rows(statement, &[])?;
        let runs = rows.into_iter().map(|row| serde_json::from_value(row.into()));
        runs.collect::<Result<_, _>>().map_err(|error| {
            Error::InvalidStore(format!("cannot decode a row of etl_running: {error}"))
        })
    }
}
