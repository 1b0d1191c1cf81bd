//! Error responses.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use rowgate::{Error, recordable::Recordable};
use serde_json::json;
use tokio::task::JoinError;

/// An error that is sent as `{"status": "error", "error": …, "line": …}`.
pub struct ApiError {
    status: StatusCode,
    message: String,
    /// The 1-based line of the error, if it is in a definition.
    line: Option<usize>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), line: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn payload_too_large(message: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::StoreUnavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::TempFile { .. } => StatusCode::INSUFFICIENT_STORAGE,
            Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        let line = match &error {
            Error::Contract(error) => error.span.as_ref().map(|span| span.line_number()),
            _ => None,
        };
        // The summary omits the source line, which in a stored definition may contain a secret.
        Self { status, message: error.summary(), line }
    }
}

impl From<JoinError> for ApiError {
    fn from(_: JoinError) -> Self {
        Error::Internal("a request handler panicked".to_owned()).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = json!({"status": "error", "error": self.message, "line": self.line});
        (self.status, Json(body)).into_response()
    }
}

/// Handles a request that matches no route.
pub async fn handle_unknown_route() -> ApiError {
    ApiError::not_found("no route matches the request path; /api/openapi.json lists the routes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_depends_on_the_variant_and_not_on_the_message() {
        let message = "the store at store.db: database is locked";
        let cases = [
            (Error::StoreUnavailable(message.into()), StatusCode::SERVICE_UNAVAILABLE),
            (Error::InvalidUsage(message.to_owned()), StatusCode::UNPROCESSABLE_ENTITY),
            (Error::NotFound(message.to_owned()), StatusCode::NOT_FOUND),
            (Error::Internal(message.to_owned()), StatusCode::INTERNAL_SERVER_ERROR),
        ];
        for (error, expected) in cases {
            assert_eq!(ApiError::from(error).status, expected);
        }
    }
}
