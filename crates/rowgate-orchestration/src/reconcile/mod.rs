//! Source-to-target reconciliation: runs one stored validation, and records its result.

mod compare_aggregates;
mod compare_types;
mod database_aggregates;
pub(crate) mod definition;
mod file_aggregates;
mod measures;
mod pending;
mod result;
mod run;

use jiff::Timestamp;
use rowgate::{Error, Resources, recordable::Recordable};
use rowgate_core::{contract::Variables, formatting::format_json_value, result::Status};
use rowgate_io::ColumnType;
use serde::{Deserialize, Serialize};

pub use self::{
    definition::{Validation, ValidationKind},
    result::{Mismatch, ResultRow, Sides, ValidationResult},
};
use self::{measures::SideAggregates, run::ValidationRun};
use crate::store::{Store, StoredDefinition, format_timestamp};

/// The indexes of the two sides in arrays such as [`Validation::locations`].
const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The environment in which a validation runs.
#[derive(Clone, Copy)]
pub struct ValidationContext<'a> {
    /// Holds the connections and contracts, and receives the result.
    pub store: &'a Store,
    /// The caller's variables, which override the definition's defaults.
    pub variables: &'a Variables,
    /// The memory, threads and cancellation token of the run.
    pub resources: &'a Resources,
}

/// The measurement of one side. A pending `LEFT` result stores it as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
enum Measurement {
    #[serde(rename = "totals")]
    Aggregates(SideAggregates),
    #[serde(rename = "types")]
    Types(Vec<ColumnType>),
}

/// Runs the validation `stored` on `sides`, and records the result in the store. `unexpanded` is
/// `stored` parsed without variables.
///
/// # Errors
///
/// Fails only if the store does. Any other error becomes a result with [`Status::Error`].
pub fn run_validation(
    context: ValidationContext<'_>,
    stored: &StoredDefinition,
    unexpanded: &Validation,
    sides: Sides,
) -> Result<ValidationResult, Error> {
    let started_at = Timestamp::now();
    let mut result = ValidationResult::new(unexpanded, sides);
    let outcome =
        ValidationRun::new(context, stored).and_then(|run| run.execute(sides, &mut result));
    let pending_measurement = match outcome {
        Ok(measurement) => measurement,
        Err(error) => {
            result.row.status = Status::Error;
            result.row.message = error.summary();
            None
        }
    };

    let row = &mut result.row;
    let finished_at = Timestamp::now();
    row.recorded_at = format_timestamp(finished_at);
    row.seconds = finished_at.duration_since(started_at).as_secs_f64();
    tracing::info!(code = row.code, sides = sides.as_str(), status = ?row.status, "validation finished");

    row.id = insert_result(context.store, row, unexpanded, pending_measurement.as_ref())?;
    context.store.record_run("reconcile", &row.code, started_at, row)?;
    Ok(result)
}

/// Inserts `row` into `etl_validation_results`, and returns its id. A pending result also stores
/// its measurement, and the definition under which it was measured.
fn insert_result(
    store: &Store,
    row: &ResultRow,
    validation: &Validation,
    pending_measurement: Option<&Measurement>,
) -> Result<i64, Error> {
    let row_json = serde_json::json!(row);
    let mut columns = vec![
        ("definition", pending_measurement.map(|_| validation.format_left_definition())),
        (
            "measured",
            pending_measurement.map(|measurement| serde_json::json!(measurement).to_string()),
        ),
    ];
    for (name, value) in row_json.as_object().into_iter().flatten() {
        // The store generates `id`, and has no column for `group_by`.
        if name != "id" && name != "group_by" {
            columns.push((name, (!value.is_null()).then(|| format_json_value(value))));
        }
    }

    let columns: Vec<_> = columns.iter().map(|(name, text)| (*name, text.as_deref())).collect();
    let inserted = store.insert_row("etl_validation_results", &columns)?;
    Ok(inserted["id"].as_i64().unwrap_or_default())
}
