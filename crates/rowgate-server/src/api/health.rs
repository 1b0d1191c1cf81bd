//! The health check. It requires no token, so its response omits the cause of a failure.

use std::time::Duration;

use axum::{Json, http::StatusCode};
use serde_json::{Value, json};

use crate::{app::AppState, error::ApiError};

const STORE_TIMEOUT: Duration = Duration::from_secs(5);

/// `GET /health`
pub async fn get_health(app: AppState) -> Result<Json<Value>, ApiError> {
    let query_store = async {
        let guard = app.health_check_lock.clone().lock_owned().await;
        app.run_blocking(move |_, store| {
            // The query outlives a timeout, so it holds the lock itself.
            let _guard = guard;
            store.check_health()
        })
        .await
    };
    match tokio::time::timeout(STORE_TIMEOUT, query_store).await {
        Ok(Ok(())) => Ok(Json(json!({"status": "ok"}))),
        _ => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the store is unavailable")),
    }
}
