//! The HTTP API. One list of routes defines both the router and the OpenAPI document.

mod documents;
mod extract;
mod gate;
mod health;
mod openapi;
mod reconciliations;
mod route;
mod runs;
mod uploads;
mod workflows;

use std::sync::Arc;

use axum::{Extension, Json, Router, http::Method, routing::get};
use rowgate_orchestration::DocumentKind;

use self::route::Route;
use crate::app::App;

/// The path of each kind of document.
const COLLECTIONS: [(&str, DocumentKind); 5] = [
    ("contracts", DocumentKind::Contract),
    ("validations", DocumentKind::Component),
    ("schemas", DocumentKind::Schema),
    ("code-blocks", DocumentKind::CodeBlock),
    ("workflows", DocumentKind::Workflow),
];

/// Builds the router for `/health` and everything under `/api`.
pub fn build_router() -> Router<Arc<App>> {
    let mut routes = list_job_routes();
    for (path, kind) in COLLECTIONS {
        routes.extend(list_collection_routes(path, kind));
    }

    let mut router = Router::new()
        .route("/health", get(health::get_health))
        .route("/api/openapi.json", get(Json(openapi::build_document(&routes))));
    for route in routes {
        router = router.route(&route.path, route.handler);
    }
    router
}

/// Returns the routes that run jobs and report on them.
fn list_job_routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "overview", runs::get_overview, "Overview")
            .with_summary("Get the jobs that are failing, running and due"),
        Route::new(Method::GET, "runs", runs::list_runs, "Runs")
            .with_summary("List past runs, newest first")
            .with_query(runs::QUERY_PARAMETERS),
        Route::new(Method::GET, "runs/{id}", runs::get_run, "Run")
            .with_summary("Get a run and the actions that it triggered"),
        Route::new(Method::POST, "gate/{name}", gate::validate_records, "Verdict")
            .with_summary("Validate records against a stored contract or validation")
            .with_body("Records"),
        Route::new(Method::POST, "checks", uploads::create_check, "Check")
            .with_summary("Check a file, and retain its report and records for an hour")
            .with_body("File")
            .with_query(uploads::QUERY_PARAMETERS),
        Route::new(Method::GET, "checks/{id}/{part}", uploads::download_output, "File")
            .with_summary("Download the report, the clean records or the rejects of a file"),
        Route::new(Method::GET, "workflows/{name}/outline", workflows::get_outline, "Outline")
            .with_summary("Get the stages and the trigger of a workflow"),
        Route::new(Method::POST, "workflows/{name}/runs", workflows::run_workflow, "Ran")
            .with_summary("Run a workflow, and wait until it finishes")
            .with_body("Input"),
        Route::new(Method::POST, "workflows/{name}/webhook", workflows::trigger_webhook, "Started")
            .with_summary("Start a workflow whose trigger is a webhook")
            .with_body("Input"),
        Route::new(Method::GET, "reconciliations", reconciliations::list_reconciliations, "List")
            .with_summary("List the stored source-to-target validations"),
        Route::new(
            Method::POST,
            "reconciliations/{name}/runs",
            reconciliations::run_reconciliation,
            "Ran",
        )
        .with_summary("Run a source-to-target validation")
        .with_query(reconciliations::QUERY_PARAMETERS),
    ]
}

/// Returns the CRUD routes for the documents of `kind` under `path`.
fn list_collection_routes(path: &str, kind: DocumentKind) -> [Route; 5] {
    let item_path = format!("{path}/{{name}}");
    let kind_name = kind.display_name();
    let routes = [
        Route::new(Method::GET, path, documents::list_documents, "Documents")
            .with_summary(format!("List every stored {kind_name}")),
        Route::new(Method::POST, path, documents::create_document, "Document")
            .with_summary(format!("Create a {kind_name}"))
            .with_body("Definition"),
        Route::new(Method::GET, &item_path, documents::get_document, "Document")
            .with_summary(format!("Get a {kind_name} by name or id")),
        Route::new(Method::PUT, &item_path, documents::replace_document, "Document")
            .with_summary(format!("Replace a {kind_name}"))
            .with_body("Definition"),
        Route::new(Method::DELETE, &item_path, documents::delete_document, "Started")
            .with_summary(format!("Delete a {kind_name}")),
    ];
    routes.map(|route| Route { handler: route.handler.layer(Extension(kind)), ..route })
}
