//! Opens a file, an object or standard input for reading.

use std::{
    fs::File,
    io::{self, Read, Seek},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use crate::{
    error::{Context, Error, Result},
    format::Compression,
    location::{Endpoint, Location},
    source::ReadSettings,
};

struct CountingReader {
    reader: Box<dyn Read + Send>,
    bytes_read: Arc<AtomicU64>,
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.reader.read(buffer)?;
        self.bytes_read.fetch_add(byte_count as u64, Ordering::Relaxed);
        Ok(byte_count)
    }
}

/// Returns the decompressed bytes of `location`. `bytes_read` counts them before decompression.
pub fn open_byte_stream(
    location: &Location,
    bytes_read: &Arc<AtomicU64>,
) -> Result<Box<dyn Read + Send>> {
    let reader: Box<dyn Read + Send> = match &location.endpoint {
        Endpoint::Stdio => Box::new(io::stdin()),
        Endpoint::File(path) => Box::new(File::open(path).context(Error::io, location)?),
        Endpoint::Object(object) => object.start_download()?,
        Endpoint::Database(_) | Endpoint::Topic(_) | Endpoint::Memory(_) => {
            let error = Error::invalid_location("expected a file, an object or `-`");
            return Err(error.within(location));
        }
    };

    let reader = CountingReader { reader, bytes_read: bytes_read.clone() };
    Ok(match location.compression() {
        None => Box::new(reader),
        Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(reader)),
        Some(Compression::Zstd) => {
            Box::new(zstd::Decoder::new(reader).context(Error::io, location)?)
        }
    })
}

/// Opens `location` for random access.
///
/// Anything but an uncompressed regular file is first copied to a temporary file.
pub fn open_seekable(location: &Location, settings: &ReadSettings) -> Result<File> {
    if let Some(path) = location.path()
        && path.is_file()
        && location.compression().is_none()
    {
        return File::open(path).context(Error::io, location);
    }

    tracing::debug!(%location, "copying the input to a temporary file for random access");
    let temp_dir = &settings.temp_dir;
    let mut copy = tempfile::tempfile_in(temp_dir).context(Error::io, temp_dir.display())?;
    let mut bytes = open_byte_stream(location, &settings.bytes_read)?;
    io::copy(&mut bytes, &mut copy).context(Error::io, location)?;
    copy.rewind().context(Error::io, location)?;
    Ok(copy)
}
