//! Streaming compression of an output file.

use std::io::{Result, Write};

use flate2::write::GzEncoder;

use crate::format::Compression;

/// The compression level of both codecs. It favours speed over size.
const LEVEL: u8 = 3;

/// An encoder that returns its output to the caller.
pub enum Compressor {
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Compressor {
    pub fn new(compression: Compression) -> Result<Self> {
        match compression {
            Compression::Gzip => {
                let level = flate2::Compression::new(LEVEL.into());
                Ok(Self::Gzip(Box::new(GzEncoder::new(Vec::new(), level))))
            }
            Compression::Zstd => Ok(Self::Zstd(zstd::Encoder::new(Vec::new(), LEVEL.into())?)),
        }
    }

    /// Compresses `bytes`, and returns the output that is ready, which may be empty.
    pub fn compress_bytes(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        let output = match self {
            Self::Gzip(encoder) => {
                encoder.write_all(bytes)?;
                encoder.get_mut()
            }
            Self::Zstd(encoder) => {
                encoder.write_all(bytes)?;
                encoder.get_mut()
            }
        };
        Ok(std::mem::take(output))
    }

    /// Ends the stream, and returns the remaining output.
    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
