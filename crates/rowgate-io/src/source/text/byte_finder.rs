//! Finds every occurrence of a few bytes with SIMD comparisons.

use wide::u8x16;

/// One byte for each bit of a `u64` mask.
const BLOCK_BYTES: usize = 64;
const LANE_BYTES: usize = 16;

/// An iterator over the offsets of `N` needle bytes, in ascending order.
pub struct ByteFinder<'a, const N: usize> {
    bytes: &'a [u8],
    needles: [u8x16; N],
    /// The offset of the block that `match_mask` describes.
    block_offset: usize,
    /// A bit for each match in the block that has not been returned.
    match_mask: u64,
}

impl<'a, const N: usize> ByteFinder<'a, N> {
    /// No needle may be zero, with which the last block is padded.
    pub fn new(bytes: &'a [u8], needles: [u8; N]) -> Self {
        let needles = needles.map(u8x16::splat);
        let mut finder = Self { bytes, needles, block_offset: 0, match_mask: 0 };
        finder.seek(0);
        finder
    }

    /// Continues the search at `offset`.
    #[inline]
    pub fn seek(&mut self, offset: usize) {
        let remaining = &self.bytes[offset.min(self.bytes.len())..];
        self.block_offset = offset;
        self.match_mask = match remaining.first_chunk() {
            Some(block) => self.search_block(block),
            None => {
                let mut padded_block = [0; BLOCK_BYTES];
                padded_block[..remaining.len()].copy_from_slice(remaining);
                self.search_block(&padded_block)
            }
        };
    }

    /// Undoes the last call of `next`, which must have returned `offset`.
    #[inline(always)]
    pub fn put_back(&mut self, offset: usize) {
        self.match_mask |= 1 << (offset - self.block_offset);
    }

    #[inline(always)]
    fn search_block(&self, block: &[u8; BLOCK_BYTES]) -> u64 {
        let mut mask = 0;
        for (lane, bytes) in block.as_chunks::<LANE_BYTES>().0.iter().enumerate() {
            let bytes = u8x16::from_array(*bytes);
            let mut matches = u8x16::splat(0);
            for needle in &self.needles {
                matches |= bytes.simd_eq(*needle);
            }
            mask |= u64::from(matches.to_bitmask()) << (LANE_BYTES * lane);
        }
        mask
    }
}

impl<const N: usize> Iterator for ByteFinder<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.match_mask == 0 {
            if self.block_offset + BLOCK_BYTES >= self.bytes.len() {
                return None;
            }
            self.seek(self.block_offset + BLOCK_BYTES);
        }
        let offset = self.block_offset + self.match_mask.trailing_zeros() as usize;
        self.match_mask &= self.match_mask - 1;
        Some(offset)
    }
}
