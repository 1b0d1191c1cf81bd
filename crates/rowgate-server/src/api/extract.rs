//! Extractors for the parts of a request, which reject invalid input with an [`ApiError`].

use axum::{
    body::{Body, Bytes},
    extract::{FromRequestParts, Path, Query},
    http::request::Parts,
};
use serde::de::DeserializeOwned;

use crate::error::ApiError;

/// The maximum size of a body that is read into memory. Uploads are streamed instead.
const MAX_BODY_MIB: usize = 8;

/// Like [`Path`], with a JSON rejection.
pub struct ApiPath<T>(pub T);

/// Like [`Query`], with a JSON rejection.
pub struct ApiQuery<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for ApiPath<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(value)) => Ok(Self(value)),
            Err(rejection) => Err(ApiError::bad_request(rejection.to_string())),
        }
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for ApiQuery<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _state: &S) -> Result<Self, ApiError> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(value)) => Ok(Self(value)),
            Err(rejection) => Err(ApiError::bad_request(rejection.body_text())),
        }
    }
}

/// Reads `body` into memory, up to [`MAX_BODY_MIB`].
pub async fn read_body(body: Body) -> Result<Bytes, ApiError> {
    axum::body::to_bytes(body, MAX_BODY_MIB << 20).await.map_err(|_| {
        ApiError::payload_too_large(format!(
            "the request body must be complete and at most {MAX_BODY_MIB} MiB"
        ))
    })
}

/// Decodes a request body as UTF-8, without its byte order mark.
pub fn decode_utf8(bytes: &[u8]) -> Result<&str, ApiError> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}')),
        Err(error) => Err(ApiError::bad_request(format!("the request body is not UTF-8: {error}"))),
    }
}
