//! A client for Google Cloud REST APIs and their emulators.

use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};
use reqwest::{Client, RequestBuilder, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::http::{HttpResponse, send_with_retry};
use crate::{
    async_runtime::get_runtime,
    error::{Error, Result},
};

/// Sends authenticated requests to one Google Cloud service.
#[derive(Clone)]
pub struct GoogleClient {
    /// The scheme and authority of the service or its emulator.
    pub base_url: String,
    /// `None` for an emulator, so that no credential lookup takes place.
    credentials: Option<GcpCredentialProvider>,
}

impl GoogleClient {
    /// Creates a client for `service_name`, which is `pubsub` or `bigquery`.
    ///
    /// If a variable such as `PUBSUB_EMULATOR_HOST` is set, the client uses that emulator.
    pub fn for_service(service_name: &str) -> Result<Self> {
        let emulator_variable = format!("{}_EMULATOR_HOST", service_name.to_uppercase());
        if let Ok(host) = std::env::var(emulator_variable)
            && !host.is_empty()
        {
            let base_url = if host.contains("://") { host } else { format!("http://{host}") };
            return Ok(Self { base_url, credentials: None });
        }

        // `object_store` implements Application Default Credentials, and its tokens are scoped to
        // every Google Cloud service. The bucket name is required but never used.
        let store = GoogleCloudStorageBuilder::from_env()
            .with_bucket_name(service_name)
            .build()
            .map_err(Error::service)?;
        Ok(Self {
            base_url: format!("https://{service_name}.googleapis.com"),
            credentials: Some(store.credentials().clone()),
        })
    }

    /// Sends the request from `build_request` with an access token, and retries transient failures.
    pub fn send(&self, build_request: impl Fn(&Client) -> RequestBuilder) -> Result<HttpResponse> {
        send_with_retry(|client| {
            let Some(provider) = &self.credentials else { return Ok(build_request(client)) };
            let credential = get_runtime().block_on(provider.get_credential()).map_err(|error| {
                Error::service(format!(
                    "no credentials for Google Cloud were found: {error}; set GOOGLE_APPLICATION_CREDENTIALS"
                ))
            })?;
            Ok(build_request(client).bearer_auth(&credential.bearer))
        })
    }

    /// Builds a POST request for `path` with the JSON `body`, or a GET request if `body` is `None`.
    pub fn build_request(
        &self,
        client: &Client,
        path: &str,
        body: Option<&Value>,
    ) -> RequestBuilder {
        let url = format!("{}/{path}", self.base_url);
        match body {
            Some(body) => {
                client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string())
            }
            None => client.get(url),
        }
    }

    /// Sends the request that [`Self::build_request`] builds. An error status is a normal response.
    pub fn send_json(&self, path: &str, body: Option<&Value>) -> Result<HttpResponse> {
        self.send(|client| self.build_request(client, path, body))
    }

    /// Sends the request that [`Self::build_request`] builds, and deserializes a 2xx response.
    pub fn call_api<T: DeserializeOwned>(&self, path: &str, body: Option<&Value>) -> Result<T> {
        parse_response(&self.send_json(path, body)?)
    }
}

/// Deserializes a 2xx `response`. Any other status is an error with the service's message.
pub fn parse_response<T: DeserializeOwned>(response: &HttpResponse) -> Result<T> {
    if !(200..300).contains(&response.status) {
        let body = response.parse_json_or_null();
        let message = body["error"]["message"].as_str().unwrap_or("the request failed");
        return Err(Error::service(format!("{message} (status {})", response.status)));
    }

    serde_json::from_slice(&response.body)
        .map_err(|error| Error::service(format!("failed to parse the JSON response: {error}")))
}
