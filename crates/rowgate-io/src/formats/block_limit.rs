//! Bounds the decompressed size of an Avro block or an Arrow message, which is held in memory whole.

use std::io::Read;

use rowgate_core::limits;

use crate::{
    error::{Error, Result},
    source::ReadSettings,
};

/// The maximum size of a block in bytes: a quarter of `--memory`, and at least `MIN_BYTES`.
#[derive(Clone, Copy)]
pub struct BlockLimit(u64);

impl BlockLimit {
    /// The minimum block limit. It fits a record of the maximum size and the rest of its block.
    const MIN_BYTES: usize = limits::MAX_RECORD_BYTES / 2 * 3;

    pub fn new(settings: &ReadSettings) -> Self {
        Self((settings.memory_bytes / 4).max(Self::MIN_BYTES) as u64)
    }

    /// Fails if `block_bytes` exceeds the limit.
    pub fn check_size(self, block_bytes: u64) -> Result<()> {
        if block_bytes <= self.0 {
            return Ok(());
        }
        Err(Error::limit_exceeded(format!(
            "a block of records is larger than {} MiB once decompressed; write smaller blocks, or raise --memory to four times the block's size",
            self.0 >> 20
        )))
    }

    /// Reads `block` to its end, or fails as soon as it exceeds the limit.
    pub fn read_block(self, block: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        block.take(self.0 + 1).read_to_end(&mut bytes).map_err(Error::io)?;
        self.check_size(bytes.len() as u64)?;
        Ok(bytes)
    }
}
