//! The routes that list and run source-to-target validations.

use axum::Json;
use rowgate::Error;
use rowgate_orchestration::{HistoryFilter, Outcome, Sides, Store, create_runner};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    extract::{ApiPath, ApiQuery},
    route::QueryParameter,
};
use crate::{app::AppState, error::ApiError};

/// The number of recent runs of a validation that are searched for the one that a request started.
const RUN_SEARCH_LIMIT: usize = 20;

/// Documents the fields of [`ReconcileParameters`].
pub const QUERY_PARAMETERS: &[QueryParameter] = &[
    QueryParameter::string("sides", "The sides to measure: left, right or both (the default)"),
    QueryParameter::boolean("act", "Whether to run the validation's actions"),
];

#[derive(Deserialize)]
pub struct ReconcileParameters {
    sides: Option<String>,
    act: Option<bool>,
}

/// `GET /api/reconciliations`
pub async fn list_reconciliations(app: AppState) -> Result<Json<Vec<Value>>, ApiError> {
    app.run_blocking(|_, store| store.list_reconciliations().map(Json)).await
}

/// `POST /api/reconciliations/{name}/runs`
pub async fn run_reconciliation(
    app: AppState,
    ApiPath(code): ApiPath<String>,
    ApiQuery(parameters): ApiQuery<ReconcileParameters>,
) -> Result<Json<Value>, ApiError> {
    let sides_name = parameters.sides.as_deref().unwrap_or("both");
    let sides = Sides::from_name(sides_name).ok_or_else(|| {
        ApiError::bad_request(format!("`sides` must be left, right or both, not `{sides_name}`"))
    })?;
    let with_actions = parameters.act.unwrap_or(false);

    app.run_blocking(move |app, store| {
        let runner = create_runner(store, app.loader().variables.clone(), app.resources().clone());
        let outcome = runner.reconcile(&code, sides, with_actions)?;

        let mut response = json!(outcome);
        response["run"] = json!(find_run_id(store, code, &outcome)?);
        response["status"] = json!(outcome.overall_status());
        Ok(Json(response))
    })
    .await
}

/// Returns the id in the history of the first validation of `outcome`, whose code is `code`.
fn find_run_id(store: &Store, code: String, outcome: &Outcome) -> Result<Option<i64>, Error> {
    let result_id = outcome.validations.first().map(|validation| validation.row.id);
    let runs = store.list_runs(&HistoryFilter {
        name: Some(code),
        command: Some("reconcile".to_owned()),
        limit: RUN_SEARCH_LIMIT,
        ..HistoryFilter::default()
    })?;
    Ok(runs.iter().find(|run| run.result["id"].as_i64() == result_id).map(|run| run.id))
}
