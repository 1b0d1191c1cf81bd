//! Reads the blocks of an Avro container file.
//!
//! The library's own reader decompresses a block of any size, and does not terminate on a block that
//! declares fewer records than it contains.

use std::io::{BufRead, ErrorKind, Read};

use arrow_avro::{compression::CompressionCodec, reader::HeaderInfo};

use super::MARKER_BYTES;
use crate::{
    error::{Error, Result},
    formats::block_limit::BlockLimit,
};

const CHECKSUM_BYTES: usize = 4;

#[derive(Default)]
pub struct Block {
    pub record_count: u64,
    /// The encoded records, decompressed.
    pub data: Vec<u8>,
}

pub struct BlockReader<R> {
    input: R,
    header: HeaderInfo,
    limit: BlockLimit,
}

impl<R: BufRead> BlockReader<R> {
    /// `input` must be positioned after `header`.
    pub fn new(input: R, header: HeaderInfo, limit: BlockLimit) -> Self {
        Self { input, header, limit }
    }

    /// Returns the next block, or `None` at the end of the file.
    pub fn read_block(&mut self) -> Result<Option<Block>> {
        if self.input.fill_buf().map_err(Error::io)?.is_empty() {
            return Ok(None);
        }

        let record_count = self.read_length()?;
        let stored_bytes = self.read_length()?;
        let stored = self.limit.read_block(self.input.by_ref().take(stored_bytes))?;
        if self.read_array::<MARKER_BYTES>()? != self.header.sync() {
            return Err(Error::malformed("an Avro block does not end with the file's sync marker"));
        }
        Ok(Some(Block { record_count, data: self.decompress_block(stored)? }))
    }

    fn decompress_block(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        match self.header.compression().map_err(Error::unsupported)? {
            None => Ok(stored),
            Some(CompressionCodec::Deflate) => {
                self.limit.read_block(flate2::bufread::DeflateDecoder::new(&stored[..]))
            }
            Some(CompressionCodec::ZStandard) => {
                self.limit.read_block(zstd::Decoder::with_buffer(&stored[..]).map_err(Error::io)?)
            }
            Some(CompressionCodec::Snappy) => self.decompress_snappy(&stored),
            Some(codec @ (CompressionCodec::Bzip2 | CompressionCodec::Xz)) => {
                Err(Error::unsupported(format!(
                    "the codec {codec:?} is not supported; write the file with deflate, snappy or zstandard"
                )))
            }
        }
    }

    /// `stored` ends with the big-endian CRC-32 of the decompressed data.
    fn decompress_snappy(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let (compressed, checksum) = stored.split_at(stored.len().saturating_sub(CHECKSUM_BYTES));
        let data_bytes = snap::raw::decompress_len(compressed).map_err(Error::malformed)?;
        self.limit.check_size(data_bytes as u64)?;
        let data =
            snap::raw::Decoder::new().decompress_vec(compressed).map_err(Error::malformed)?;

        let mut crc = flate2::Crc::new();
        crc.update(&data);
        if crc.sum().to_be_bytes() != checksum {
            return Err(Error::malformed(
                "an Avro block does not match its checksum (CRC-32); the file is corrupt",
            ));
        }
        Ok(data)
    }

    /// Reads an Avro `long`, which is a zigzag varint, and fails if it is negative.
    fn read_length(&mut self) -> Result<u64> {
        let mut zigzag = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.read_array()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte >= 0x80 {
                continue;
            }
            if zigzag & 1 == 0 {
                return Ok(zigzag >> 1);
            }
            break;
        }
        Err(Error::malformed("an Avro block has a record count or a size that is out of range"))
    }

    fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        match self.input.read_exact(&mut bytes) {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                Err(Error::malformed("the file is truncated in the middle of a block"))
            }
            Err(error) => Err(Error::io(error)),
        }
    }
}
