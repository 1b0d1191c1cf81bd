//! Lists, downloads and uploads objects, through the [`Bucket`] client that the build includes.

#[cfg(feature = "object-store")]
mod cloud;

use std::{
    collections::HashMap,
    io::{self, Read},
    sync::{Arc, LazyLock, Mutex},
};

use rowgate_core::lock_mutex;

use crate::{
    error::{Error, Result},
    location::Object,
};

/// Creates the client for a bucket URL such as `s3://lake`.
type Connect = fn(bucket_url: &str) -> Result<Arc<dyn Bucket>>;

/// The constructor of the client for all object store schemes.
const CONNECT: Option<Connect> = cfg_select! {
    feature = "object-store" => Some(cloud::connect),
    _ => None,
};

/// A blocking client for one bucket. Its errors have no location.
trait Bucket: Send + Sync {
    /// Implements [`Object::head`].
    fn head(&self, object: &Object) -> Result<Option<(Object, u64)>>;

    /// Lists the objects below the key of `directory`, with their sizes.
    fn list(&self, directory: &Object) -> Result<Vec<(Object, u64)>>;

    /// Implements [`Object::list_first_page`].
    fn list_first_page(&self, directory: &Object) -> Result<Vec<(Object, u64)>>;

    /// Implements [`Object::start_download`].
    fn start_download(&self, object: &Object) -> Result<Box<dyn Read + Send>>;

    /// Implements [`Object::start_upload`].
    fn start_upload(&self, object: &Object) -> Result<Box<dyn MultipartWriter>>;
}

/// A multipart upload in progress. Dropping it before it is complete aborts the upload.
trait MultipartWriter: Send {
    /// Uploads the next part, and blocks until the store has accepted it.
    fn put_part(&mut self, bytes: Vec<u8>) -> io::Result<()>;

    /// Combines the parts, which makes the object visible.
    fn complete(self: Box<Self>) -> io::Result<()>;
}

impl Object {
    /// Returns this object with its current ETag, and its size.
    ///
    /// Returns `None` if the request fails for any reason. A HEAD response has no error body, so
    /// the caller should list the key to get a useful error.
    pub(crate) fn head(&self) -> Result<Option<(Self, u64)>> {
        self.call_bucket(|bucket| bucket.head(self))
    }

    /// Lists the objects of this bucket below the directory `prefix`, with their sizes.
    pub(crate) fn list(&self, prefix: &str) -> Result<Vec<(Self, u64)>> {
        self.call_bucket(|bucket| bucket.list(&self.with_key(prefix)))
    }

    /// Lists up to 1,000 objects below this key, with their sizes.
    ///
    /// The list is empty if permission is denied, since credentials may be limited to a prefix.
    pub(crate) fn list_first_page(&self) -> Result<Vec<(Self, u64)>> {
        self.call_bucket(|bucket| bucket.list_first_page(self))
    }

    /// Starts a streaming download. Fails if the object has changed since it was listed.
    pub(crate) fn start_download(&self) -> Result<Box<dyn Read + Send>> {
        self.call_bucket(|bucket| bucket.start_download(self))
    }

    /// Starts a multipart upload.
    ///
    /// The first request is sent immediately, so that a missing bucket or invalid credentials are
    /// reported before any record is read.
    pub(crate) fn start_upload(&self) -> Result<Upload> {
        let writer = self.call_bucket(|bucket| bucket.start_upload(self))?;
        Ok(Upload { writer, buffer: Vec::new(), part_count: 0 })
    }

    /// Calls `operation` with this object's bucket client, and adds the location to an error.
    fn call_bucket<T>(&self, operation: impl FnOnce(&dyn Bucket) -> Result<T>) -> Result<T> {
        get_bucket(&self.bucket_url)
            .and_then(|bucket| operation(&*bucket))
            .map_err(|error| error.within(self))
    }
}

/// Returns the process-wide client for `bucket_url`, which is created on first use.
fn get_bucket(bucket_url: &str) -> Result<Arc<dyn Bucket>> {
    static BUCKETS: LazyLock<Mutex<HashMap<String, Arc<dyn Bucket>>>> =
        LazyLock::new(Mutex::default);

    let mut buckets = lock_mutex(&BUCKETS);
    if let Some(bucket) = buckets.get(bucket_url) {
        return Ok(bucket.clone());
    }

    let Some(connect) = CONNECT else { return Err(Error::missing_feature("object-store")) };
    let bucket = connect(bucket_url)?;
    buckets.insert(bucket_url.to_owned(), bucket.clone());
    Ok(bucket)
}

/// A buffered multipart upload. The object is not visible until [`Self::complete`].
pub struct Upload {
    writer: Box<dyn MultipartWriter>,
    buffer: Vec<u8>,
    part_count: usize,
}

impl Upload {
    const INITIAL_PART_BYTES: usize = 8 << 20;

    /// The number of parts after which the part size doubles. An upload is limited to 10,000 parts.
    const PARTS_PER_SIZE: usize = 2_000;

    /// Buffers `bytes`, and uploads a part once the buffer is large enough.
    pub fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);

        let part_bytes = Self::INITIAL_PART_BYTES << (self.part_count / Self::PARTS_PER_SIZE);
        if self.buffer.len() >= part_bytes {
            self.flush_part()?;
        }
        Ok(())
    }

    /// Uploads the buffered bytes as one part, if there are any.
    pub fn flush_part(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.part_count += 1;
        self.writer.put_part(std::mem::take(&mut self.buffer))
    }

    /// Makes the object visible. The caller must call [`Self::flush_part`] first.
    pub fn complete(self) -> io::Result<()> {
        self.writer.complete()
    }
}
