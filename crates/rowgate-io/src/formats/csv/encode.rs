//! Formats rows as delimited text, and quotes a cell only if it would not otherwise round-trip.

use rowgate_core::{
    json,
    records::{Escaping, Grid, Header, Row},
    types::{Tag, Value},
};
use wide::u8x16;

use super::scan::{PADDING, build_padding_table};

/// The fixed number of bytes that [`RowEncoder::write_grid`] copies for a short cell.
const BLOCK_BYTES: usize = 32;
/// The class of a byte that always requires quotes.
const REQUIRES_QUOTES: u8 = 1;
/// The class of a byte that can start padding, which requires quotes at either end of a cell.
const STARTS_PADDING: u8 = 2;

pub struct RowEncoder {
    pub delimiter: u8,
    /// For each byte, `REQUIRES_QUOTES`, `STARTS_PADDING` or zero.
    byte_classes: [u8; 256],
    /// For each byte, whether padding can start or end with it.
    padding_bytes: [bool; 256],
}

impl RowEncoder {
    pub fn new(delimiter: u8) -> Self {
        let mut byte_classes = [0; 256];
        for character in PADDING {
            byte_classes[usize::from(character.to_string().as_bytes()[0])] = STARTS_PADDING;
        }
        for byte in [delimiter, b'"', b'\n', b'\r'] {
            byte_classes[usize::from(byte)] = REQUIRES_QUOTES;
        }
        Self { delimiter, byte_classes, padding_bytes: build_padding_table() }
    }

    /// Returns the header line with its line ending, or nothing if there are no columns.
    pub fn format_header_line(&self, header: &Header, escaping: Escaping) -> Vec<u8> {
        let names = header.all_names();
        let escaped_names: Vec<_> = names.iter().map(|name| escaping.escape_name(name)).collect();
        let values: Vec<_> = escaped_names.iter().map(|name| Value::new(Tag::Text, name)).collect();

        let mut line = Vec::new();
        if !values.is_empty() {
            self.write_row(Row::Values(&values), &mut line);
            line.push(b'\n');
        }
        line
    }

    /// Appends `row` without a line ending.
    pub fn write_row(&self, row: Row<'_>, output: &mut Vec<u8>) {
        let remaining_values = match row {
            Row::Values([]) => return,
            Row::Values([first, remaining @ ..]) => {
                self.write_cell(*first, output);
                remaining
            }
            Row::Line(line, appended) => {
                output.extend_from_slice(line.as_bytes());
                appended
            }
        };
        for value in remaining_values {
            output.push(self.delimiter);
            self.write_cell(*value, output);
        }
    }

    /// Appends the rows of `grid` with their line endings. This is the fast path of [`Self::write_row`].
    ///
    /// A short cell is copied as a fixed-size block, and `output` is then truncated to its length.
    pub fn write_grid(&self, grid: Grid<'_>, output: &mut Vec<u8>) {
        let Grid { text, columns, rows } = grid;
        for row in rows.set_indices() {
            for column in &columns {
                let cell = column[row];
                let start = output.len();
                let length = cell.span().len();
                // `|` avoids a branch.
                if let Some(block) = cell.padded_block(text)
                    && cell.is_absent() | self.is_safe_unquoted(block, length)
                {
                    output.extend_from_slice(block);
                    output.truncate(start + if cell.is_absent() { 0 } else { length });
                } else {
                    self.write_cell(cell.value(text), output);
                }
                output.push(self.delimiter);
            }
            output.pop();
            output.push(b'\n');
        }
    }

    #[inline]
    fn write_cell(&self, value: Value<'_>, output: &mut Vec<u8>) {
        match value.tag {
            Tag::Missing | Tag::Null => {}
            Tag::Number | Tag::Bool => output.extend_from_slice(value.text.as_bytes()),
            Tag::Object | Tag::List => {
                let mut compact_json = Vec::new();
                json::write_compact(&mut compact_json, value.text);
                self.write_text(&String::from_utf8_lossy(&compact_json), output);
            }
            _ => self.write_text(value.text, output),
        }
    }

    /// An empty string is quoted, which distinguishes it from null.
    #[inline]
    fn write_text(&self, text: &str, output: &mut Vec<u8>) {
        let bytes = text.as_bytes();
        let classes =
            bytes.iter().fold(0, |classes, byte| classes | self.byte_classes[usize::from(*byte)]);
        let has_padding = || text.starts_with(PADDING) || text.ends_with(PADDING);
        if !bytes.is_empty() && (classes == 0 || classes == STARTS_PADDING && !has_padding()) {
            output.extend_from_slice(bytes);
            return;
        }

        output.push(b'"');
        for segment in bytes.split_inclusive(|byte| *byte == b'"') {
            output.extend_from_slice(segment);
            if segment.ends_with(b"\"") {
                output.push(b'"');
            }
        }
        output.push(b'"');
    }

    /// Returns true only if the first `length` bytes of `block` need no quotes. False is inconclusive.
    #[inline(always)]
    fn is_safe_unquoted(&self, block: &[u8; BLOCK_BYTES], length: usize) -> bool {
        let find_special_bytes = |half: &[u8; 16]| {
            let bytes = u8x16::from_array(*half);
            let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
            let is_special = is_control
                | bytes.simd_eq(u8x16::splat(b'"'))
                | bytes.simd_eq(u8x16::splat(self.delimiter));
            u64::from(is_special.to_bitmask())
        };
        let [low_half, high_half] = block.as_chunks().0 else { return false };
        let special_mask = find_special_bytes(low_half) | find_special_bytes(high_half) << 16;

        let last_index = length.wrapping_sub(1) % BLOCK_BYTES;
        let may_have_padding = self.padding_bytes[usize::from(block[0])]
            | self.padding_bytes[usize::from(block[last_index])];
        special_mask & ((1 << length) - 1) == 0 && !may_have_padding && length > 0
    }
}
