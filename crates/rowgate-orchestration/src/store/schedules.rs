//! The scheduler's progress through each workflow's schedule.

use std::collections::HashMap;

use jiff::Timestamp;
use rowgate::Error;
use rowgate_io::JsonRow;

use super::Store;

/// A row of `etl_schedules`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScheduleState {
    /// The schedule's text, or its parse error, when it was last polled. It detects edits.
    pub description: String,
    /// Every scheduled time up to this one has been fired or recorded as missed.
    pub watermark: Timestamp,
}

impl Store {
    /// Returns the state of each schedule, keyed by workflow name.
    pub(crate) fn load_schedule_states(&self) -> Result<HashMap<String, ScheduleState>, Error> {
        let rows = self.query_rows("select * from etl_schedules", &[])?;
        Ok(rows.iter().filter_map(decode_schedule_row).collect())
    }

    /// Replaces the schedule state of `workflow`, or deletes it if `state` is `None`.
    pub(crate) fn set_schedule_state(
        &self,
        workflow: &str,
        state: Option<&ScheduleState>,
    ) -> Result<(), Error> {
        let statement = "delete from etl_schedules where workflow = $1 returning workflow";
        self.query_rows(statement, &[Some(workflow)])?;

        if let Some(state) = state {
            self.insert_row(
                "etl_schedules",
                &[
                    ("workflow", Some(workflow)),
                    ("schedule", Some(&state.description)),
                    ("reached", Some(&state.watermark.as_second().to_string())),
                ],
            )?;
        }
        Ok(())
    }
}

fn decode_schedule_row(row: &JsonRow) -> Option<(String, ScheduleState)> {
    let state = ScheduleState {
        description: row["schedule"].as_str()?.to_owned(),
        watermark: Timestamp::from_second(row["reached"].as_i64()?).ok()?,
    };
    Some((row["workflow"].as_str()?.to_owned(), state))
}
