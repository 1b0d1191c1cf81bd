//! Detects a regular file that is modified between its listing and the end of its read.

use std::{
    fs::{File, Metadata},
    os::{fd::AsFd, unix::fs::MetadataExt},
};

use crate::{
    error::{Context, Error, Result},
    location::Endpoint,
};

/// The metadata that changes when the content of a file does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileVersion {
    inode: u64,
    size: u64,
    /// Seconds and nanoseconds. `ctime` would also change on a rename, which leaves the data intact.
    modified: (i64, i64),
}

impl FileVersion {
    /// Returns `None` for a pipe or a device, whose metadata does not describe its content.
    pub fn from_metadata(metadata: &Metadata) -> Option<Self> {
        metadata.is_file().then(|| Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        })
    }

    /// Returns the current version of a path, or of the file that standard input is redirected from.
    pub fn from_endpoint(endpoint: &Endpoint) -> Option<Self> {
        let metadata = match endpoint {
            Endpoint::File(path) => path.metadata(),
            Endpoint::Stdio => duplicate_stdin().and_then(|file| file.metadata()),
            _ => return None,
        };
        Self::from_metadata(&metadata.ok()?)
    }
}

fn duplicate_stdin() -> std::io::Result<File> {
    Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Holds a descriptor of the file being read, so that replacing its path by a rename is not an error.
pub struct ModificationGuard {
    file: File,
    name: String,
    expected: FileVersion,
}

impl ModificationGuard {
    /// Call this after the reader has opened `endpoint`: if the path still has the `expected` version,
    /// both descriptors refer to one file.
    pub fn open(endpoint: &Endpoint, expected: FileVersion) -> Result<Self> {
        let file = match endpoint {
            Endpoint::File(path) => File::open(path),
            _ => duplicate_stdin(),
        };
        let guard =
            Self { file: file.context(Error::io, endpoint)?, name: endpoint.to_string(), expected };
        guard.verify()?;
        Ok(guard)
    }

    /// Fails unless every byte read so far belongs to the expected version.
    pub fn verify(&self) -> Result<()> {
        let metadata = self.file.metadata().context(Error::io, &self.name)?;
        if FileVersion::from_metadata(&metadata) == Some(self.expected) {
            return Ok(());
        }
        let message = format!(
            "the file was modified during the read (its size was {} bytes and is {}); run again after its writer has finished",
            self.expected.size,
            metadata.len()
        );
        Err(Error::modified(message).within(&self.name))
    }
}
