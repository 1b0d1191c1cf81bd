//! Summary queries for the web interface.

use rowgate::Error;
use rowgate_core::redact_credentials;
use serde::Serialize;
use serde_json::Value;

use super::{Run, Store};

const MAX_JOB_SUMMARIES: usize = 200;
const RECENT_RUN_COUNT: usize = 20;

/// The state of a job: all the runs that have the same command and name.
#[derive(Debug, Serialize)]
pub struct JobSummary {
    /// The latest run that was neither skipped nor pending, or else the latest run. Its `result`
    /// is null.
    pub last: Run,
    /// An array of the statuses of the most recent runs, newest first.
    pub recent: Value,
}

impl Store {
    /// Returns a summary of each job. Failing jobs come first, and then the most recently run.
    pub fn list_job_summaries(&self) -> Result<Vec<JobSummary>, Error> {
        // A skipped or pending run must not hide an earlier failure.
        let statement = format!(
            r#"
            select id, command, name, status, summary, started_at, seconds, (
                select '["' || string_agg(status, '","' order by id desc) || '"]' from (
                    select id, status from etl_runs job_run
                    where job_run.command = last_run.command and job_run.name = last_run.name
                    order by id desc limit {RECENT_RUN_COUNT}) recent
            ) as result
            from etl_runs last_run
            where id in (
                select coalesce((
                    select id from etl_runs completed
                    where completed.command = newest.command and completed.name = newest.name
                        and status not in ('skipped', 'pending')
                    order by id desc limit 1), newest.id)
                from (
                    select command, name, max(id) as id from etl_runs
                    where command in ('check', 'window', 'diff', 'reconcile', 'run', 'action')
                    group by command, name) newest)
            order by status in ('failed', 'error') desc, id desc
            limit {MAX_JOB_SUMMARIES}"#
        );

        // The query returns the recent statuses in the `result` column.
        let runs = self.query_runs(&statement, &[])?;
        Ok(runs
            .into_iter()
            .map(|mut last| JobSummary { recent: last.result.take(), last })
            .collect())
    }

    /// Returns the code, kind, description and locations of each source-to-target validation, with
    /// credentials redacted.
    pub fn list_reconciliations(&self) -> Result<Vec<Value>, Error> {
        let statement =
            r#"select code, kind, description, "left", "right" from etl_validations order by code"#;
        let mut rows = self.query_rows(statement, &[])?;
        for value in rows.iter_mut().flat_map(|row| row.values_mut()) {
            *value = value.as_str().map(redact_credentials).into();
        }
        Ok(rows.into_iter().map(Value::from).collect())
    }

    /// Returns the results of the actions that followed the row `result_id` of
    /// `etl_validation_results`.
    pub fn list_actions_for_result(&self, result_id: i64) -> Result<Vec<Value>, Error> {
        let statement = format!(
            "select code, kind, status, message, seconds from etl_action_results \
             where result_id = {result_id} order by id"
        );
        Ok(self.query_rows(&statement, &[])?.into_iter().map(Value::from).collect())
    }
}
