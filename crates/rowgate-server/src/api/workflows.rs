//! The routes that describe and run workflows.

use axum::{Json, body::Body, http::StatusCode};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rowgate::{Error, recordable::Recordable};
use rowgate_orchestration::{Document, DocumentKind, LeasedRun, Pipeline, StageOutline, Trigger};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::extract::{ApiPath, decode_utf8, read_body};
use crate::{app::AppState, error::ApiError};

/// The stages and the trigger of a workflow.
#[derive(Default, Serialize)]
pub struct WorkflowOutline {
    stages: Vec<StageOutline>,
    /// The error that prevents the workflow from being compiled or triggered.
    problem: Option<String>,
    /// The cron expression and its time zone.
    schedule: Option<String>,
    /// The next scheduled time.
    next: Option<String>,
    /// The path and query of the webhook URL.
    webhook: Option<String>,
}

/// The route through which a run was requested.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RunSource {
    Request,
    Webhook,
}

impl RunSource {
    /// Returns the value of the lease's `trigger` column.
    fn as_str(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Webhook => "webhook",
        }
    }
}

/// `GET /api/workflows/{name}/outline`
pub async fn get_outline(
    app: AppState,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<WorkflowOutline>, ApiError> {
    app.run_blocking(move |app, store| {
        let workflow = store.get_document(DocumentKind::Workflow, &name)?;
        let now = Timestamp::now();
        let mut outline = WorkflowOutline::default();

        match Trigger::parse(workflow.to_source_file()) {
            Ok(Trigger::Manual) => {}
            Ok(Trigger::Schedule(schedule)) => {
                outline.next = schedule.next_after(now).map(|time| time.to_string());
                outline.schedule = Some(schedule.text);
            }
            Ok(Trigger::Webhook) => {
                let encoded_name = utf8_percent_encode(&workflow.name, NON_ALPHANUMERIC);
                let token = app.authenticator.derive_webhook_token(&workflow.name);
                outline.webhook =
                    Some(format!("/api/workflows/{encoded_name}/webhook?token={token}"));
            }
            Err(error) => outline.problem = Some(error.to_single_line()),
        }

        let loader = app.scheduler.create_loader(&workflow, now);
        match Pipeline::from_file(workflow.to_source_file(), &loader, Some(store)) {
            Ok(pipeline) => outline.stages = pipeline.outline(),
            Err(error) => outline.problem = Some(error.summary()),
        }
        Ok(Json(outline))
    })
    .await
}

/// `POST /api/workflows/{name}/runs`
pub async fn run_workflow(
    app: AppState,
    ApiPath(name): ApiPath<String>,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    run_to_completion(async move {
        let run = prepare_run(&app, name, RunSource::Request, body).await?;
        let recorded =
            tokio::task::spawn_blocking(move || app.scheduler.run_with_lease(&run)).await??;

        let mut response = match recorded.result {
            Ok(result) => json!(result),
            Err(error) => json!({"status": "error", "error": error.summary()}),
        };
        response["run"] = json!(recorded.id);
        Ok(Json(response))
    })
    .await
}

/// `POST /api/workflows/{name}/webhook`
pub async fn trigger_webhook(
    app: AppState,
    ApiPath(name): ApiPath<String>,
    body: Body,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    run_to_completion(async move {
        let run = prepare_run(&app, name, RunSource::Webhook, body).await?;
        app.scheduler.spawn_run(run)?;
        Ok((StatusCode::ACCEPTED, Json(json!({"status": "started"}))))
    })
    .await
}

/// Runs `future` as its own task, so that a client that disconnects cannot cancel it between
/// acquiring a lease and starting the run.
async fn run_to_completion<T: Send + 'static>(
    future: impl Future<Output = Result<T, ApiError>> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::spawn(future).await?
}

/// Reads the run's input from `body`, and acquires the lease on the workflow `name`.
async fn prepare_run(
    app: &AppState,
    name: String,
    source: RunSource,
    body: Body,
) -> Result<LeasedRun, ApiError> {
    let input = read_input(body).await?;
    let (workflow, lease) = app
        .run_blocking(move |_, store| {
            let workflow = store.get_document(DocumentKind::Workflow, &name)?;
            if source == RunSource::Webhook && !has_webhook_trigger(&workflow) {
                let message = format!(
                    "the workflow `{name}` has no webhook trigger; set `trigger_type: webhook`"
                );
                return Err(Error::InvalidUsage(message));
            }
            let lease = store.acquire_lease(&workflow.name, source.as_str())?;
            Ok((workflow, lease))
        })
        .await?;

    let Some(lease) = lease else {
        let message =
            format!("`{}` is already running; retry when that run has finished", workflow.name);
        return Err(ApiError::new(StatusCode::CONFLICT, message));
    };
    Ok(LeasedRun { workflow, scheduled_at: lease.started_at, lease, input })
}

/// Returns the JSON text in `body`, or `None` if it is blank.
async fn read_input(body: Body) -> Result<Option<String>, ApiError> {
    let bytes = read_body(body).await?;
    let text = decode_utf8(&bytes)?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    match serde_json::from_str::<&RawValue>(text) {
        Ok(_) => Ok(Some(text.to_owned())),
        Err(error) => Err(ApiError::bad_request(format!("the input is not JSON: {error}"))),
    }
}

fn has_webhook_trigger(workflow: &Document) -> bool {
    matches!(Trigger::parse(workflow.to_source_file()), Ok(Trigger::Webhook))
}
