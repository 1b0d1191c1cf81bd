//! The history of runs. A run keeps counts and measures, and no values from records.

use std::collections::HashMap;

use jiff::Timestamp;
use rowgate::{Error, recordable::Recordable};
use rowgate_core::{Baseline, Plan, redact_credentials};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Store, format_timestamp};

/// The number of recent runs that drift detection searches for one that recorded its fields.
const DRIFT_LOOKBACK_RUNS: usize = 5;

/// A row of `etl_runs`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// The run's id, which increases with each recorded run.
    pub id: i64,
    /// The command that ran, such as `check`.
    pub command: String,
    /// The name of the contract, validation, action or workflow.
    pub name: String,
    /// The run's status, such as `passed`.
    pub status: String,
    /// A one-line summary of the result.
    pub summary: Option<String>,
    /// The start time, in RFC 3339 format.
    pub started_at: String,
    /// The duration in seconds.
    pub seconds: Option<f64>,
    /// The result's counts and measures, from [`Recordable::counts`].
    pub result: Value,
}

/// Selects runs for [`Store::list_runs`]. A field that is `None` matches every run.
#[derive(Debug, Clone, Default)]
pub struct HistoryFilter {
    /// Matches [`Run::name`].
    pub name: Option<String>,
    /// Matches [`Run::command`].
    pub command: Option<String>,
    /// Matches [`Run::status`].
    pub status: Option<String>,
    /// Matches runs with a lower id, for pagination.
    pub before: Option<i64>,
    /// The maximum number of runs.
    pub limit: usize,
}

impl Store {
    /// Records a run that began at `started_at` and has just finished, and returns its id.
    pub fn record_run(
        &self,
        command: &str,
        name: &str,
        started_at: Timestamp,
        result: &dyn Recordable,
    ) -> Result<i64, Error> {
        let seconds = Timestamp::now().duration_since(started_at).as_secs_f64();
        let row = self.insert_row(
            "etl_runs",
            &[
                ("command", Some(command)),
                ("name", Some(&redact_credentials(name))),
                ("status", Some(result.status().as_str())),
                ("summary", Some(&result.summary())),
                ("result", Some(&result.counts().to_string())),
                ("started_at", Some(&format_timestamp(started_at))),
                ("seconds", Some(&seconds.to_string())),
            ],
        )?;

        let run_id = row["id"].as_i64().unwrap_or_default();
        tracing::debug!(run_id, command, "recorded the run");
        Ok(run_id)
    }

    /// Loads the fields and measures of earlier checks called `name`, for drift detection and for
    /// the `anomaly` rules of `plan`.
    pub fn load_baseline(&self, name: &str, plan: &Plan) -> Result<Baseline, Error> {
        let mut filter = HistoryFilter {
            name: Some(redact_credentials(name)),
            command: Some("check".to_owned()),
            limit: DRIFT_LOOKBACK_RUNS,
            ..HistoryFilter::default()
        };
        let fields = self.list_runs(&filter)?.iter().find_map(extract_field_names);
        let mut baseline = Baseline { fields, ..Baseline::default() };

        let Some(run_count) = plan.anomalies().map(|(_, anomaly)| anomaly.runs).max() else {
            return Ok(baseline);
        };
        // Exclude failed runs. Otherwise retrying bad data would shift the baseline until it passed.
        filter.status = Some("passed".to_owned());
        filter.limit = run_count;
        for run in self.list_runs(&filter)? {
            for (measure, value) in extract_measures(&run) {
                baseline.values.entry(measure.to_owned()).or_default().push(value);
            }
        }
        Ok(baseline)
    }

    /// Returns the runs that match `filter`, newest first.
    pub fn list_runs(&self, filter: &HistoryFilter) -> Result<Vec<Run>, Error> {
        let mut conditions = format!("id < {}", filter.before.unwrap_or(i64::MAX));
        let mut parameters = Vec::new();
        for (column, value) in
            [("name", &filter.name), ("command", &filter.command), ("status", &filter.status)]
        {
            if value.is_some() {
                parameters.push(value.as_deref());
                conditions += &format!(" and {column} = ${}", parameters.len());
            }
        }

        let limit = filter.limit.min(i64::MAX as usize);
        let statement =
            format!("select * from etl_runs where {conditions} order by id desc limit {limit}");
        self.query_runs(&statement, &parameters)
    }

    /// Returns the run with this `id`, or [`Error::NotFound`].
    pub fn get_run(&self, id: i64) -> Result<Run, Error> {
        let mut runs = self.query_runs(&format!("select * from etl_runs where id = {id}"), &[])?;
        runs.pop().ok_or_else(|| Error::NotFound(format!("there is no run {id}")))
    }

    /// Runs a query that returns the columns of `etl_runs`, and decodes its rows.
    pub(super) fn query_runs(
        &self,
        statement: &str,
        parameters: &[Option<&str>],
    ) -> Result<Vec<Run>, Error> {
        let mut runs = Vec::new();
        for mut row in self.query_rows(statement, parameters)? {
            let result = row["result"].as_str().and_then(|json| serde_json::from_str(json).ok());
            row["result"] = result.unwrap_or_default();
            runs.push(serde_json::from_value(row.into()).map_err(|error| {
                Error::InvalidStore(format!("cannot decode a row of etl_runs: {error}"))
            })?);
        }
        Ok(runs)
    }
}

/// Returns the names of the fields that a check saw, if it recorded them.
fn extract_field_names(run: &Run) -> Option<Vec<String>> {
    Vec::deserialize(run.result.get("fields")?).ok()
}

/// Returns the value of each distinct measure that the `anomaly` rules of a check recorded.
fn extract_measures(run: &Run) -> HashMap<&str, f64> {
    let Some(rules) = run.result["rules"].as_array() else { return HashMap::new() };
    rules
        .iter()
        .filter_map(|rule| rule["measure"][0].as_str().zip(rule["measure"][1].as_f64()))
        .collect()
}
