//! Compares locations by the data that they refer to, and not by their text.

use std::{io, os::unix::fs::MetadataExt, path::Path};

use same_file::Handle;

use crate::{
    database::TableSet,
    fs::paths::is_same_file,
    location::{Endpoint, Location, Object},
};

impl Location {
    /// Whether writing `output` would modify the data at this location, under any alias.
    ///
    /// If the two could share a table, each is resolved on its server. That result is cached.
    pub fn is_modified_by(&self, output: &Self) -> bool {
        match (&self.endpoint, &output.endpoint) {
            (Endpoint::Database(_), Endpoint::Database(_)) => {
                self.get_table_sets(output).is_some_and(|[read, written]| read.overlaps(written))
            }
            (Endpoint::Topic(topic), Endpoint::Topic(other)) => topic.is_same_topic(other),
            (Endpoint::Object(object), Endpoint::Object(other)) => is_same_object(object, other),
            (Endpoint::Stdio, _) => {
                output.is_same_file_as_stream(Handle::stdin())
                    || output.is_same_file_as_stream(Handle::stdout())
            }
            (_, Endpoint::Stdio) => self.is_same_file_as_stream(Handle::stdout()),
            _ => match (self.get_file_path(), output.get_file_path()) {
                (Some(path), Some(other_path)) => is_same_file(path, other_path),
                _ => false,
            },
        }
    }

    /// Whether this location reads a table that writing `output` does not modify.
    pub fn reads_tables_besides(&self, output: &Self) -> bool {
        self.get_table_sets(output).is_some_and(|[read, written]| read.has_tables_besides(written))
    }

    /// Returns the tables of `self` and of `other`, or `None` if they cannot share a table.
    fn get_table_sets<'a>(&'a self, other: &'a Self) -> Option<[&'a TableSet; 2]> {
        if !self.database()?.may_share_tables(other.database()?) {
            return None;
        }
        Some([self.get_table_set()?, other.get_table_set()?])
    }

    fn get_table_set(&self) -> Option<&TableSet> {
        let database = self.database()?;
        let relation = self.query.as_deref().or(self.selector.as_deref())?;
        Some(self.table_cache.0.get_or_init(|| database.resolve_tables(relation)))
    }

    /// Returns the path of a local file, or of an embedded database's file.
    fn get_file_path(&self) -> Option<&Path> {
        self.path().or_else(|| self.database()?.file_path())
    }

    /// Whether the standard stream `stream` is redirected to or from this regular file.
    fn is_same_file_as_stream(&self, stream: io::Result<Handle>) -> bool {
        let Ok(stream) = stream else { return false };
        let Some(Ok(file)) = self.get_file_path().map(Path::metadata) else { return false };
        file.is_file() && file.dev() == stream.dev() && file.ino() == stream.ino()
    }
}

/// Identifies a bucket, regardless of the URL scheme that names it.
#[derive(PartialEq, Eq)]
enum BucketId {
    S3(String),
    Google(String),
    Azure { account: String, container: String },
}

fn is_same_object(object: &Object, other: &Object) -> bool {
    // The client drops a slash at either end of a key.
    object.key.trim_matches('/') == other.key.trim_matches('/')
        && identify_bucket(object) == identify_bucket(other)
}

fn identify_bucket(object: &Object) -> BucketId {
    let url = object.to_string();
    let (scheme, remainder) = url.split_once("://").unwrap_or_default();
    let authority = remainder.split('/').next().unwrap_or_default();
    match (scheme, authority.split_once('@')) {
        ("s3" | "s3a", _) => BucketId::S3(authority.to_owned()),
        ("gs", _) => BucketId::Google(authority.to_owned()),
        (_, Some((container, host))) => BucketId::Azure {
            account: host.split('.').next().unwrap_or_default().to_owned(),
            container: container.to_owned(),
        },
        (_, None) => BucketId::Azure {
            account: std::env::var("AZURE_STORAGE_ACCOUNT_NAME").unwrap_or_default(),
            container: authority.to_owned(),
        },
    }
}
