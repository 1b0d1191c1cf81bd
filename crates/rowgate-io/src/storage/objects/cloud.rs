//! S3, Google Cloud Storage and Azure Blob Storage, through the `object_store` crate.
//!
//! Each client is configured from its provider's standard environment variables.

use std::{
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    ClientConfigKey, GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    azure::{AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey},
    path::Path,
};
use rowgate_core::redact_credentials;

use super::{Bucket, MultipartWriter};
use crate::{
    async_runtime::get_runtime,
    error::{Error, Result, format_error_chain},
    location::Object,
};

/// The client's timeouts. They limit each read, since the 30-second default covers a whole download.
const CLIENT_TIMEOUTS: [(ClientConfigKey, &str); 2] =
    [(ClientConfigKey::Timeout, "7d"), (ClientConfigKey::ReadTimeout, "60s")];

/// The number of objects in one page of a listing.
const PAGE_SIZE: usize = 1_000;

/// Creates the client for `bucket_url`, whose scheme selects the provider.
pub(super) fn connect(bucket_url: &str) -> Result<Arc<dyn Bucket>> {
    let store: Box<dyn ObjectStore> = if bucket_url.starts_with("s3") {
        Box::new(build_s3_store(bucket_url).map_err(convert_store_error)?)
    } else if bucket_url.starts_with("gs") {
        Box::new(build_gcs_store(bucket_url).map_err(convert_store_error)?)
    } else {
        Box::new(build_azure_store(bucket_url).map_err(convert_store_error)?)
    };
    Ok(Arc::new(CloudBucket { store }))
}

fn build_s3_store(bucket_url: &str) -> object_store::Result<AmazonS3> {
    let mut builder =
        AmazonS3Builder::from_env().with_url(bucket_url).with_retry(build_retry_config());
    for (key, value) in CLIENT_TIMEOUTS {
        builder = builder.with_config(AmazonS3ConfigKey::Client(key), value);
    }

    let endpoint = builder
        .get_config_value(&AmazonS3ConfigKey::S3Endpoint)
        .or(builder.get_config_value(&AmazonS3ConfigKey::Endpoint));
    builder.with_allow_http(is_http_endpoint(endpoint)).build()
}

fn build_gcs_store(bucket_url: &str) -> object_store::Result<GoogleCloudStorage> {
    let mut builder =
        GoogleCloudStorageBuilder::from_env().with_url(bucket_url).with_retry(build_retry_config());
    for (key, value) in CLIENT_TIMEOUTS {
        builder = builder.with_config(GoogleConfigKey::Client(key), value);
    }
    builder.build()
}

fn build_azure_store(bucket_url: &str) -> object_store::Result<MicrosoftAzure> {
    let mut builder =
        MicrosoftAzureBuilder::from_env().with_url(bucket_url).with_retry(build_retry_config());
    for (key, value) in CLIENT_TIMEOUTS {
        builder = builder.with_config(AzureConfigKey::Client(key), value);
    }

    let endpoint = builder.get_config_value(&AzureConfigKey::Endpoint);
    builder.with_allow_http(is_http_endpoint(endpoint)).build()
}

/// Returns a shorter retry policy than the default, which retries for three minutes.
fn build_retry_config() -> RetryConfig {
    RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(15), ..RetryConfig::default() }
}

fn is_http_endpoint(endpoint: Option<String>) -> bool {
    endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"))
}

struct CloudBucket {
    store: Box<dyn ObjectStore>,
}

impl CloudBucket {
    /// Lists at most `limit` objects below `prefix`, as objects in the bucket of `directory`.
    fn list_objects(
        &self,
        directory: &Object,
        prefix: &Path,
        limit: usize,
    ) -> object_store::Result<Vec<(Object, u64)>> {
        let listing = self.store.list(Some(prefix)).take(limit);
        let objects = listing.map_ok(|metadata| convert_metadata(directory, metadata));
        get_runtime().block_on(objects.try_collect())
    }
}

impl Bucket for CloudBucket {
    fn head(&self, object: &Object) -> Result<Option<(Object, u64)>> {
        let response = get_runtime().block_on(self.store.head(&parse_key(object)?));
        Ok(response.ok().map(|metadata| convert_metadata(object, metadata)))
    }

    fn list(&self, directory: &Object) -> Result<Vec<(Object, u64)>> {
        self.list_objects(directory, &parse_key(directory)?, usize::MAX)
            .map_err(convert_store_error)
    }

    fn list_first_page(&self, directory: &Object) -> Result<Vec<(Object, u64)>> {
        match self.list_objects(directory, &parse_key(directory)?, PAGE_SIZE) {
            Err(object_store::Error::PermissionDenied { .. }) => Ok(Vec::new()),
            listing => listing.map_err(convert_store_error),
        }
    }

    fn start_download(&self, object: &Object) -> Result<Box<dyn Read + Send>> {
        let options = GetOptions { if_match: object.listed_e_tag.clone(), ..GetOptions::default() };
        match get_runtime().block_on(self.store.get_opts(&parse_key(object)?, options)) {
            Ok(response) => {
                let stream = response.into_stream().fuse().boxed();
                Ok(Box::new(Download { stream, unread: Bytes::new() }))
            }
            Err(object_store::Error::Precondition { .. }) => Err(Error::modified(
                "the object was modified during the read; run again after its writer has finished",
            )),
            Err(error) => Err(convert_store_error(error)),
        }
    }

    fn start_upload(&self, object: &Object) -> Result<Box<dyn MultipartWriter>> {
        let upload = get_runtime()
            .block_on(self.store.put_multipart(&parse_key(object)?))
            .map_err(convert_store_error)?;
        Ok(Box::new(CloudUpload { upload, is_complete: false }))
    }
}

fn parse_key(object: &Object) -> Result<Path> {
    Path::parse(&object.key).map_err(Error::invalid_location)
}

/// Returns the object that `metadata` describes in the bucket of `sibling`, and its size.
fn convert_metadata(sibling: &Object, metadata: ObjectMeta) -> (Object, u64) {
    let mut object = sibling.with_key(metadata.location.as_ref());
    object.listed_e_tag = metadata.e_tag;
    (object, metadata.size)
}

/// Adapts the body stream of a GET response to [`Read`].
struct Download {
    stream: BoxStream<'static, object_store::Result<Bytes>>,
    unread: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(bytes) = get_runtime().block_on(self.stream.next()) else { return Ok(0) };
            self.unread = bytes.map_err(convert_to_io_error)?;
        }
        (&mut self.unread).reader().read(buffer)
    }
}

struct CloudUpload {
    upload: Box<dyn MultipartUpload>,
    is_complete: bool,
}

impl MultipartWriter for CloudUpload {
    fn put_part(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        get_runtime()
            .block_on(async { self.upload.put_part(bytes.into()).await })
            .map_err(convert_to_io_error)
    }

    fn complete(mut self: Box<Self>) -> io::Result<()> {
        get_runtime().block_on(self.upload.complete()).map_err(convert_to_io_error)?;
        self.is_complete = true;
        Ok(())
    }
}

impl Drop for CloudUpload {
    fn drop(&mut self) {
        if !self.is_complete
            && let Err(error) = get_runtime().block_on(self.upload.abort())
        {
            tracing::warn!(error = summarize_error(&error), "failed to abort a multipart upload");
        }
    }
}

fn convert_store_error(error: object_store::Error) -> Error {
    let message = summarize_error(&error);
    match error {
        object_store::Error::NotFound { .. } => Error::not_found(message),
        _ => Error::service(message),
    }
}

fn convert_to_io_error(error: object_store::Error) -> io::Error {
    io::Error::other(summarize_error(&error))
}

/// Extracts the provider's message from `error`, whose text includes the request and the response.
fn summarize_error(error: &object_store::Error) -> String {
    let text = format_error_chain(error);
    if let Some((_, after_start_tag)) = text.split_once("<Message>")
        && let Some((message, _)) = after_start_tag.split_once("</Message>")
    {
        return message.to_owned();
    }

    match error {
        object_store::Error::NotFound { .. } => {
            "the object or its bucket does not exist".to_owned()
        }
        _ => redact_credentials(&text),
    }
}
