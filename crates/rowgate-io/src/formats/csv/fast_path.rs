//! The SIMD fast path for a row without quotes or padding, which is the common case.

use std::ops::Range;

use rowgate_core::types::{Cell, Tag};
use wide::u8x16;

use super::scan::{Dialect, build_padding_table};

/// One byte for each bit of a `u128` mask.
const BLOCK_BYTES: usize = 128;

pub struct UnquotedRowParser {
    dialect: Dialect,
    /// For each byte, whether padding can start or end with it.
    padding_bytes: [bool; 256],
}

/// Bit `i` of each mask describes byte `i` of a block.
struct BlockMasks {
    delimiters: u128,
    /// Line endings and quotes, at which the fast path stops.
    stops: u128,
    /// Spaces, control characters and non-ASCII bytes, which include all padding.
    non_graphic: u128,
}

impl UnquotedRowParser {
    pub fn new(dialect: Dialect) -> Self {
        let mut padding_bytes = build_padding_table();
        padding_bytes[usize::from(dialect.delimiter)] = false;
        Self { dialect, padding_bytes }
    }

    /// Whether padding can start or end with `byte`.
    #[inline(always)]
    pub fn may_be_padding(&self, byte: u8) -> bool {
        self.padding_bytes[usize::from(byte)]
    }

    #[inline(always)]
    fn compute_masks(&self, block: &[u8; BLOCK_BYTES]) -> BlockMasks {
        let delimiter = u8x16::splat(self.dialect.delimiter);
        let quote = u8x16::splat(self.dialect.quote.unwrap_or(b'\n'));

        let mut masks = [[0; BLOCK_BYTES / 8]; 3];
        for (lane, bytes) in block.as_chunks().0.iter().enumerate() {
            let bytes = u8x16::from_array(*bytes);
            let delimiters = bytes.simd_eq(delimiter);
            let stops = bytes.simd_eq(u8x16::splat(b'\n'))
                | bytes.simd_eq(u8x16::splat(b'\r'))
                | bytes.simd_eq(quote);
            // The high bit is set for a non-ASCII byte, and by wrapping for a byte below `!`.
            let non_graphic = bytes | (bytes - u8x16::splat(b'!'));
            for (mask, matches) in masks.iter_mut().zip([delimiters, stops, non_graphic]) {
                mask[2 * lane..][..2].copy_from_slice(&(matches.to_bitmask() as u16).to_le_bytes());
            }
        }

        let [delimiters, stops, non_graphic] = masks.map(u128::from_le_bytes);
        BlockMasks { delimiters, stops, non_graphic }
    }

    /// Parses the line at offset `start` into index `row` of each column, and returns its end offset.
    ///
    /// Returns `None` if the line has a quote, padding or the wrong number of cells, or if it is
    /// within a block of the end of `bytes`. The cells at `row` are then unspecified.
    #[inline(always)]
    pub fn parse_row(
        &self,
        bytes: &[u8],
        start: usize,
        columns: &mut [Vec<Cell>],
        row: usize,
    ) -> Option<usize> {
        let mut block_offset = start;
        let mut cell_start = start;
        let mut columns = columns.iter_mut();
        loop {
            let block = bytes.get(block_offset..)?.first_chunk()?;
            let BlockMasks { delimiters, stops, non_graphic } = self.compute_masks(block);
            let before_stop = stops.wrapping_sub(1) & !stops;
            let stop_index = stops.trailing_zeros() as usize;
            let mut delimiters = delimiters & before_stop;

            // Padding matters only in the first or last byte of a cell. Either end of the block may be one.
            let cell_edges =
                delimiters << 1 | (delimiters | stops) >> 1 | 1 | 1 << (BLOCK_BYTES - 1);
            let mut padding_candidates = non_graphic & cell_edges & before_stop & !delimiters;
            while padding_candidates != 0 {
                if self.may_be_padding(block[padding_candidates.trailing_zeros() as usize]) {
                    return None;
                }
                padding_candidates &= padding_candidates - 1;
            }

            while delimiters != 0 {
                let cell_end = block_offset + delimiters.trailing_zeros() as usize;
                columns.next()?[row] = build_bare_cell(cell_start..cell_end);
                cell_start = cell_end + 1;
                delimiters &= delimiters - 1;
            }

            if let Some(stop) = block.get(stop_index) {
                let row_end = block_offset + stop_index;
                columns.next()?[row] = build_bare_cell(cell_start..row_end);
                let is_complete = matches!(stop, b'\n' | b'\r') && columns.next().is_none();
                return is_complete.then_some(row_end);
            }
            block_offset += BLOCK_BYTES;
        }
    }
}

#[inline(always)]
fn build_bare_cell(span: Range<usize>) -> Cell {
    Cell::new(if span.is_empty() { Tag::Null } else { Tag::Bare }, span)
}
