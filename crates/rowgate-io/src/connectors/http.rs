//! A blocking HTTP client for webhooks and REST APIs.
//!
//! A URL can contain a secret, so errors and log events omit it.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use reqwest::{Client, RequestBuilder, Response, header, redirect::Policy};

use super::CONNECT_TIMEOUT;
use crate::{
    async_runtime::get_runtime,
    error::{Error, Result, format_error_chain},
    retry::Backoff,
};

/// The timeout of each attempt of [`send_with_retry`].
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// The first backoff delay. With [`MAX_RETRIES`], the delays total about one minute.
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(125);
const MAX_RETRIES: usize = 9;

/// The response to an HTTP request.
#[derive(Debug)]
pub struct HttpResponse {
    /// The HTTP status code.
    pub status: u16,
    /// The `Retry-After` header, if it is a number of seconds.
    pub retry_after: Option<Duration>,
    pub(crate) headers: header::HeaderMap,
    pub(crate) body: Bytes,
}

impl HttpResponse {
    /// Returns whether the status indicates a timeout, throttling or a server error.
    pub fn is_retryable(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }

    /// Parses the body as JSON. Returns null if it is not JSON, as a proxy's error page is not.
    pub(crate) fn parse_json_or_null(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Copies the status and the headers of `response`, and leaves the body empty.
    fn from_head(response: &Response) -> Self {
        let headers = response.headers().clone();
        let retry_after = headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok())
            .map(Duration::from_secs);
        Self { status: response.status().as_u16(), retry_after, headers, body: Bytes::new() }
    }
}

/// Posts the JSON text `body` to `url` once. The response body is not read.
///
/// # Errors
///
/// Fails if the connection fails or `timeout` expires. An error status is a normal response.
pub fn post_json(url: &str, body: &str, timeout: Duration) -> Result<HttpResponse> {
    let request = get_client()?
        .post(url)
        .header(header::CONTENT_TYPE, "application/json")
        .body(body.to_owned())
        .timeout(timeout);
    get_runtime()
        .block_on(async { request.send().await.map(|response| HttpResponse::from_head(&response)) })
        .map_err(|error| convert_request_error(error, timeout))
}

/// Sends a request, and retries transport errors and retryable statuses for about one minute.
///
/// `build_request` is called for each attempt. Returns the result of the last attempt.
pub(crate) fn send_with_retry(
    build_request: impl Fn(&Client) -> Result<RequestBuilder>,
) -> Result<HttpResponse> {
    let mut backoff = Backoff::new(INITIAL_RETRY_DELAY, MAX_RETRIES);
    loop {
        let result = send_request(build_request(get_client()?)?);
        let delay = match &result {
            Ok(response) if !response.is_retryable() => None,
            Ok(response) => backoff.schedule_retry(
                format_args!("HTTP status {}", response.status),
                response.retry_after.unwrap_or_default(),
            ),
            Err(error) => backoff.schedule_retry(error, Duration::ZERO),
        };
        let Some(delay) = delay else { return result };
        std::thread::sleep(delay);
    }
}

/// Sends `request` once, and reads the whole response.
fn send_request(request: RequestBuilder) -> Result<HttpResponse> {
    let exchange = async {
        let response = request.timeout(REQUEST_TIMEOUT).send().await?;
        let head = HttpResponse::from_head(&response);
        Ok(HttpResponse { body: response.bytes().await?, ..head })
    };
    get_runtime().block_on(exchange).map_err(|error| convert_request_error(error, REQUEST_TIMEOUT))
}

/// Returns the shared client. It does not follow redirects, which can turn a POST into a GET.
fn get_client() -> Result<&'static Client> {
    static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
        Client::builder()
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent("rowgate")
            .build()
    });
    CLIENT.as_ref().map_err(|error| Error::service(format_error_chain(error)))
}

fn convert_request_error(error: reqwest::Error, timeout: Duration) -> Error {
    if error.is_timeout() {
        return Error::service(format!("the request timed out after {timeout:?}"));
    }
    Error::service(format_error_chain(&error.without_url()))
}
