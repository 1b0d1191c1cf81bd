//! The routes for the history of runs and the overview.

use axum::Json;
use jiff::Timestamp;
use rowgate::Error;
use rowgate_orchestration::{DocumentKind, HistoryFilter, Store, Trigger};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    extract::{ApiPath, ApiQuery},
    route::QueryParameter,
};
use crate::{app::AppState, error::ApiError};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 500;

/// Documents the fields of [`RunParameters`].
pub const QUERY_PARAMETERS: &[QueryParameter] = &[
    QueryParameter::string("name", "The name of the contract, validation or workflow"),
    QueryParameter::string("command", "The command, such as check, upload, diff, reconcile or run"),
    QueryParameter::string("status", "The status, such as failed"),
    QueryParameter::integer("before", "Only runs with a lower id, for pagination"),
    QueryParameter::integer("limit", "The page size: 50 by default, and at most 500"),
];

#[derive(Deserialize)]
pub struct RunParameters {
    name: Option<String>,
    command: Option<String>,
    status: Option<String>,
    before: Option<i64>,
    limit: Option<usize>,
}

/// `GET /api/runs`
pub async fn list_runs(
    app: AppState,
    ApiQuery(parameters): ApiQuery<RunParameters>,
) -> Result<Json<Value>, ApiError> {
    let RunParameters { name, command, status, before, limit } = parameters;
    let limit = limit.unwrap_or(DEFAULT_PAGE_SIZE).min(MAX_PAGE_SIZE);
    let filter = HistoryFilter { name, command, status, before, limit };
    app.run_blocking(move |_, store| Ok(Json(json!({"runs": store.list_runs(&filter)?})))).await
}

/// `GET /api/runs/{id}`
pub async fn get_run(app: AppState, ApiPath(id): ApiPath<i64>) -> Result<Json<Value>, ApiError> {
    app.run_blocking(move |_, store| {
        let run = store.get_run(id)?;
        // Only the result of a reconciliation has an id.
        let actions = match run.result["id"].as_i64() {
            Some(result_id) => store.list_actions_for_result(result_id)?,
            None => Vec::new(),
        };

        let mut response = json!(run);
        response["actions"] = json!(actions);
        Ok(Json(response))
    })
    .await
}

/// `GET /api/overview`
pub async fn get_overview(app: AppState) -> Result<Json<Value>, ApiError> {
    app.run_blocking(|_, store| {
        Ok(Json(json!({
            "subjects": store.list_job_summaries()?,
            "running": store.list_active_runs()?,
            "due": list_upcoming_runs(store)?,
        })))
    })
    .await
}

/// Returns the next time of each scheduled workflow, in ascending order.
fn list_upcoming_runs(store: &Store) -> Result<Vec<Value>, Error> {
    let now = Timestamp::now();
    let mut upcoming = Vec::new();
    for workflow in store.list_documents(DocumentKind::Workflow)? {
        if let Ok(Trigger::Schedule(schedule)) = Trigger::parse(workflow.to_source_file())
            && let Some(time) = schedule.next_after(now)
        {
            upcoming.push((time, workflow.name));
        }
    }
    upcoming.sort();
    Ok(upcoming
        .iter()
        .map(|(time, name)| json!({"workflow": name, "at": time.to_string()}))
        .collect())
}
