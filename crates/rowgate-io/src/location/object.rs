//! The address of an object in S3, Google Cloud Storage or Azure Blob Storage.

use std::fmt;

use rowgate_core::redact_credentials;

use crate::error::{Error, Result};

const SCHEMES: &[&str] = &["s3", "s3a", "gs", "az", "abfs", "abfss"];

/// An object, a key prefix or a glob in a bucket. Equality ignores the listed version.
#[derive(Debug, Clone, Eq)]
pub struct Object {
    /// The scheme and the bucket, such as `s3://lake`.
    pub(crate) bucket_url: String,
    /// The path within the bucket, without a leading slash.
    pub key: String,
    /// The ETag that a listing returned. A download fails if the object's ETag has changed.
    pub(crate) listed_e_tag: Option<String>,
}

impl Object {
    /// Parses a URL such as `s3://lake/orders.csv`.
    ///
    /// # Errors
    ///
    /// Fails if the scheme is not that of an object store. Object stores are tried last when a
    /// location is parsed, so the message lists every supported scheme.
    ///
    /// The error for an unknown scheme also suggests `database_schemes`.
    pub(crate) fn parse(
        url: &str,
        database_schemes: impl Iterator<Item = &'static str>,
    ) -> Result<Self> {
        let (scheme, path) = url.split_once("://").unwrap_or_default();
        if !SCHEMES.contains(&scheme) {
            return Err(Error::invalid_location(format!(
                "unknown URL scheme `{scheme}://`; choose from: s3, gs, az, {}, kafka, pubsub",
                database_schemes.collect::<Vec<_>>().join(", ")
            )));
        }

        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        Ok(Self {
            bucket_url: format!("{scheme}://{bucket}"),
            key: key.to_owned(),
            listed_e_tag: None,
        })
    }

    /// Returns the object with `key` in the same bucket.
    pub fn with_key(&self, key: &str) -> Self {
        Self { bucket_url: self.bucket_url.clone(), key: key.to_owned(), listed_e_tag: None }
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.bucket_url == other.bucket_url && self.key == other.key
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", redact_credentials(&self.bucket_url), self.key)
    }
}
