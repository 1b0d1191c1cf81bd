//! The CRUD routes for each kind of stored document.

use axum::{Extension, Json, body::Body, http::StatusCode};
use rowgate::{Error, SourceFile};
use rowgate_core::contract::Node;
use rowgate_orchestration::{Document, DocumentKind, save_document};
use serde_json::{Value, json};

use super::extract::{ApiPath, decode_utf8, read_body};
use crate::{app::AppState, error::ApiError, secrets};

/// `GET /api/{collection}`
pub async fn list_documents(
    app: AppState,
    Extension(kind): Extension<DocumentKind>,
) -> Result<Json<Vec<Value>>, ApiError> {
    app.run_blocking(move |_, store| {
        Ok(Json(store.list_documents(kind)?.iter().map(to_redacted_json).collect()))
    })
    .await
}

/// `GET /api/{collection}/{name}`
pub async fn get_document(
    app: AppState,
    Extension(kind): Extension<DocumentKind>,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<Value>, ApiError> {
    app.run_blocking(move |_, store| Ok(Json(to_redacted_json(&store.get_document(kind, &name)?))))
        .await
}

/// `POST /api/{collection}`
pub async fn create_document(
    app: AppState,
    Extension(kind): Extension<DocumentKind>,
    body: Body,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    Ok((StatusCode::CREATED, save_request_body(app, kind, None, body).await?))
}

/// `PUT /api/{collection}/{name}`
pub async fn replace_document(
    app: AppState,
    Extension(kind): Extension<DocumentKind>,
    ApiPath(name): ApiPath<String>,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    save_request_body(app, kind, Some(name), body).await
}

/// `DELETE /api/{collection}/{name}`
pub async fn delete_document(
    app: AppState,
    Extension(kind): Extension<DocumentKind>,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<Value>, ApiError> {
    app.run_blocking(move |app, store| {
        store.delete_document(kind, &name)?;
        app.gates.clear();
        Ok(Json(json!({"status": "deleted"})))
    })
    .await
}

/// Stores `body` as a new document, or in place of the one that `replaces` names.
async fn save_request_body(
    app: AppState,
    kind: DocumentKind,
    replaces: Option<String>,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    let text = decode_utf8(&read_body(body).await?)?.to_owned();
    // Saving a redacted text would overwrite the secret with its mask.
    if let Some(line) = secrets::find_masked_line(&text) {
        let message = format!(
            "a secret is still redacted on line {line}; enter its value again, or write ${{NAME}}"
        );
        return Err(Error::InvalidUsage(message).into());
    }

    app.run_blocking(move |app, store| {
        let document = save_document(store, kind, &text, replaces.as_deref(), app.loader())?;
        app.gates.clear();
        Ok(Json(to_redacted_json(&document)))
    })
    .await
}

fn to_redacted_json(document: &Document) -> Value {
    let text = secrets::redact_secrets(document.to_source_file());
    let root = Node::parse(SourceFile { name: String::new(), text: text.clone() }).ok();
    let definition = root.map(|root| root.to_value());
    json!({"id": document.id, "name": document.name, "text": text, "definition": definition})
}
