//! The destination of encoded bytes: a staged file, a multipart upload or a stream.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{compressor::Compressor, objects::Upload, staging::StagedFile};
use crate::{
    error::{Context, Error, Result},
    fs::paths::is_directory_path,
    location::{Endpoint, Location},
};

/// A byte output with a two-phase commit. It compresses if its name ends in `.gz` or `.zst`.
///
/// A file or an object is unchanged until [`Target::commit`].
pub struct Target {
    /// The output's name in messages.
    pub name: String,
    kind: TargetKind,
    compressor: Option<Compressor>,
}

enum TargetKind {
    Staged(StagedFile),
    Upload(Upload),
    /// Standard output, a pipe or a device, which receives each write at once.
    Direct(Box<dyn Write + Send>),
}

impl TargetKind {
    fn open(location: &Location) -> Result<Self> {
        match &location.endpoint {
            Endpoint::Stdio => Ok(Self::Direct(Box::new(io::stdout()))),
            Endpoint::File(_) | Endpoint::Object(_) if is_directory(location) => {
                Err(Error::invalid_location("the output path is a directory; append a file name"))
            }
            Endpoint::File(path) if location.is_streaming() => {
                let file = OpenOptions::new().write(true).open(path).map_err(Error::io)?;
                Ok(Self::Direct(Box::new(file)))
            }
            Endpoint::File(path) => Ok(Self::Staged(StagedFile::create(path).map_err(Error::io)?)),
            Endpoint::Object(object) => Ok(Self::Upload(object.start_upload()?)),
            Endpoint::Database(_) | Endpoint::Topic(_) | Endpoint::Memory(_) => {
                Err(Error::invalid_location("expected a file, an object or `-`"))
            }
        }
    }
}

fn is_directory(location: &Location) -> bool {
    location.path().is_some_and(Path::is_dir) || is_directory_path(&location.endpoint.to_string())
}

impl Target {
    /// The caller must have checked that `location` is not reserved, as [`Self::open`] does.
    pub(crate) fn create(location: &Location) -> Result<Self> {
        let kind = TargetKind::open(location).map_err(|error| match location.endpoint {
            // The client has named the object already, without its selector.
            Endpoint::Object(_) => error.within(&location.endpoint),
            _ => error.within(location),
        })?;
        let compressor = location.compression().map(Compressor::new).transpose();
        let name = match location.endpoint {
            Endpoint::Stdio => "standard output".to_owned(),
            _ => location.to_string(),
        };
        Ok(Self { name, kind, compressor: compressor.context(Error::io, location)? })
    }

    /// The directory of a local output file, whose file system should have space for its rows.
    pub fn output_directory(&self) -> Option<PathBuf> {
        match &self.kind {
            TargetKind::Staged(file) => file.directory().map(Path::to_owned),
            TargetKind::Upload(_) | TargetKind::Direct(_) => None,
        }
    }

    /// Writes all of `bytes`. Unlike [`Write::write_all`], it names the output in an error.
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).context(Error::io, &self.name)
    }

    /// Makes every byte durable, so that a crash cannot leave a truncated file under the final name.
    pub fn prepare_commit(&mut self) -> Result<()> {
        if let Some(compressor) = self.compressor.take() {
            let remaining_bytes = compressor.finish().context(Error::io, &self.name)?;
            self.write_bytes(&remaining_bytes)?;
        }
        match &mut self.kind {
            TargetKind::Staged(file) => file.as_file().sync_all().context(Error::io, &self.name),
            TargetKind::Upload(upload) => upload.flush_part().context(Error::service, &self.name),
            TargetKind::Direct(_) => Ok(()),
        }
    }

    /// Makes the output visible. [`Self::prepare_commit`] must have succeeded.
    pub fn commit(self) -> Result<()> {
        match self.kind {
            TargetKind::Staged(file) => file.commit().context(Error::io, &self.name),
            TargetKind::Upload(upload) => upload.complete().context(Error::service, &self.name),
            TargetKind::Direct(_) => Ok(()),
        }
    }
}

impl Write for Target {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stored_bytes = match &mut self.compressor {
            Some(compressor) => &compressor.compress_bytes(bytes)?,
            None => bytes,
        };
        match &mut self.kind {
            TargetKind::Staged(file) => file.as_file().write_all(stored_bytes)?,
            TargetKind::Upload(upload) => upload.write_bytes(stored_bytes)?,
            TargetKind::Direct(writer) => {
                writer.write_all(stored_bytes)?;
                writer.flush()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
