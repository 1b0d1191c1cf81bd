//! The canonical binary encoding of a row. Two rows are equal exactly if their key and value
//! sections are equal as bytes.
//!
//! A row is a header with three lengths, followed by three sections:
//!
//! 1. The key columns.
//! 2. The other columns.
//! 3. The original text of the values that trimming or case folding changed.
//!
//! A section holds its non-null values in column order. The first byte of a value has a type code
//! in its high four bits, and the payload length in its low four bits.

use std::{cmp::Ordering, hash::BuildHasher};

use rowgate_core::types::number::load_word;

use crate::compare::Datum;

/// The bit that is set in a key fingerprint that is a hash, and clear in one that contains the key
/// itself.
pub const HASHED_KEY_BIT: u64 = 1 << 63;

// The type codes whose payload is a zigzag-encoded, little-endian integer.
const FALSE: u8 = 0;
const TRUE: u8 = 1;
const SMALL_DECIMAL: u8 = 2;
const DATE: u8 = 3;
const TIME: u8 = 4;
const TIMESTAMP: u8 = 5;
/// The tag that precedes a `TIMESTAMP` that has a fraction of a second.
const NANOS: u8 = 6;
/// The tag that skips a number of null columns.
const SKIP: u8 = 7;
/// The tag that starts the key of a record that could not be parsed.
const UNREADABLE: u8 = 8;

// The type codes whose payload is UTF-8 text.
const BIG_DECIMAL: u8 = 9;
const TEXT: u8 = 10;
const JSON: u8 = 11;

/// The four-bit length of a text whose actual length follows as an integer.
const LONG_LENGTH_MARKER: u8 = 15;

/// The size of a short header: three one-byte lengths, each below `SHORT_LENGTH_LIMIT`.
const SHORT_HEADER_BYTES: usize = 3;
const SHORT_LENGTH_LIMIT: u8 = 0x80;

/// The size of a long header: `LONG_HEADER_MARKER` and three four-byte lengths.
const LONG_HEADER_BYTES: usize = 13;
const LONG_HEADER_MARKER: u8 = 0xff;

/// The block size for copying short values. A fixed-size copy requires no loop.
const BLOCK_BYTES: usize = 32;
const PADDING_BYTES: usize = 2 * BLOCK_BYTES;

/// A byte buffer whose content is always followed by at least `PADDING_BYTES` initialized bytes.
struct PaddedBuffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Default for PaddedBuffer {
    fn default() -> Self {
        Self { bytes: vec![0; PADDING_BYTES], length: 0 }
    }
}

impl PaddedBuffer {
    /// Appends the first `length` bytes of `block`.
    #[inline(always)]
    fn write_block<const N: usize>(&mut self, block: &[u8; N], length: usize) {
        self.reserve(N);
        self.bytes[self.length..][..N].copy_from_slice(block);
        self.length += length;
    }

    #[inline(always)]
    fn reserve(&mut self, additional: usize) {
        if self.bytes.len() < self.length + additional + PADDING_BYTES {
            self.grow(additional);
        }
    }

    #[cold]
    fn grow(&mut self, additional: usize) {
        self.bytes.resize((self.length + additional + PADDING_BYTES).max(2 * self.length), 0);
    }

    fn write_all(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    #[inline(always)]
    fn write_integer(&mut self, type_code: u8, integer: i64) {
        let zigzag = (integer << 1 ^ integer >> 63) as u64;
        let length = 8 - zigzag.leading_zeros() as u8 / 8;
        let encoded = u128::from(zigzag) << 8 | u128::from(type_code << 4 | length);
        self.write_block(&encoded.to_le_bytes(), 1 + usize::from(length));
    }

    #[inline(always)]
    fn write_length(&mut self, type_code: u8, length: usize) {
        self.write_block(&[type_code << 4 | length.min(LONG_LENGTH_MARKER.into()) as u8], 1);
        if length >= LONG_LENGTH_MARKER.into() {
            self.write_integer(0, length as i64);
        }
    }

    fn write_text(&mut self, type_code: u8, text: &str) {
        self.write_length(type_code, text.len());
        self.write_all(text.as_bytes());
    }
}

/// The encoded values of one column for a window of rows. A null has no bytes.
#[derive(Default)]
pub struct EncodedColumn {
    column_index: usize,
    buffer: PaddedBuffer,
    /// The start offset of each value, and the end offset of the last.
    offsets: Vec<usize>,
}

impl EncodedColumn {
    /// Removes all values, and prepares for those of the column at `column_index`.
    pub fn reset(&mut self, column_index: usize) {
        self.column_index = column_index;
        self.buffer.length = 0;
        self.offsets.clear();
        self.offsets.push(0);
    }

    pub fn value_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Appends nulls until there are `value_count` values.
    pub fn pad_with_nulls(&mut self, value_count: usize) {
        self.offsets.resize(value_count + 1, self.buffer.length);
    }

    #[inline(always)]
    pub fn push(&mut self, datum: Datum<'_>) {
        let buffer = &mut self.buffer;
        match datum {
            Datum::Null => {}
            Datum::Bool(value) => buffer.write_integer(if value { TRUE } else { FALSE }, 0),
            Datum::SmallDecimal(unscaled, scale) => {
                buffer.write_integer(SMALL_DECIMAL, unscaled << 4 | i64::from(scale))
            }
            Datum::Date(days) => buffer.write_integer(DATE, days.into()),
            Datum::Time(nanos) => buffer.write_integer(TIME, nanos),
            Datum::Timestamp(seconds, nanos) => {
                if nanos > 0 {
                    buffer.write_integer(NANOS, nanos.into());
                }
                buffer.write_integer(TIMESTAMP, seconds);
            }
            Datum::BigDecimal(text) => buffer.write_text(BIG_DECIMAL, text),
            Datum::Text(text) => buffer.write_text(TEXT, text),
            Datum::Json(text) => buffer.write_text(JSON, text),
        }
        self.offsets.push(buffer.length);
    }

    /// Appends the first `length` bytes of `block` as a text value.
    #[inline(always)]
    pub fn push_text(&mut self, block: &[u8; BLOCK_BYTES], length: usize) {
        self.buffer.write_length(TEXT, length);
        self.buffer.write_block(block, length);
        self.offsets.push(self.buffer.length);
    }
}

/// The two encodings of one column for a window of rows.
#[derive(Default)]
pub struct ColumnBuffers {
    /// The values as they are compared.
    pub compared: EncodedColumn,
    /// The original text of the values that trimming or case folding changed. Others are null.
    pub original: EncodedColumn,
}

/// A window of concatenated rows.
#[derive(Default)]
pub struct EncodedRows(PaddedBuffer);

impl EncodedRows {
    /// Replaces the content with the `row_count` rows of `columns`, which are in index order.
    pub fn assemble_rows(
        &mut self,
        columns: &mut [ColumnBuffers],
        key_column_count: usize,
        row_count: usize,
    ) {
        let mut compared_columns = Vec::with_capacity(columns.len());
        let mut original_columns = Vec::new();
        for ColumnBuffers { compared, original } in columns {
            compared_columns.push(&*compared);
            if original.value_count() > 0 {
                original.pad_with_nulls(row_count);
                original_columns.push(&*original);
            }
        }
        let key_end =
            compared_columns.partition_point(|column| column.column_index < key_column_count);
        let (key_columns, value_columns) = compared_columns.split_at(key_end);

        // Moving the buffer into a local variable lets the compiler keep its length in a register.
        let mut buffer = PaddedBuffer { bytes: std::mem::take(&mut self.0.bytes), length: 0 };
        for row_index in 0..row_count {
            let row_start = buffer.length;
            buffer.write_block(&[0; SHORT_HEADER_BYTES], SHORT_HEADER_BYTES);
            let lengths = [
                write_section(&mut buffer, key_columns, 0, row_index),
                write_section(&mut buffer, value_columns, key_column_count, row_index),
                write_section(&mut buffer, &original_columns, 0, row_index),
            ];
            write_row_header(&mut buffer, row_start, lengths);
        }
        self.0 = buffer;
    }

    /// Replaces the content with one row for a record that could not be parsed.
    ///
    /// `position` becomes the key. It must be unique, so that the row is never paired.
    pub fn set_unreadable_row(&mut self, position: [i64; 3], reason: &str, raw_text: &str) {
        let buffer = &mut self.0;
        buffer.length = SHORT_HEADER_BYTES;
        buffer.write_integer(UNREADABLE, 0);
        for component in position {
            buffer.write_integer(SMALL_DECIMAL, component << 4);
        }
        let key_end = buffer.length;

        buffer.write_text(TEXT, reason);
        buffer.write_text(TEXT, raw_text);
        write_row_header(buffer, 0, [key_end - SHORT_HEADER_BYTES, buffer.length - key_end, 0]);
    }

    /// Returns each row, together with the `PADDING_BYTES` bytes that start at its offset.
    #[inline(always)]
    pub fn iter_padded(&self) -> impl Iterator<Item = (EncodedRow<'_>, &[u8; PADDING_BYTES])> {
        let mut offset = 0;
        EncodedRow::iter_block(&self.0.bytes[..self.0.length]).map_while(move |row| {
            let padded_row = self.0.bytes[offset..].first_chunk()?;
            offset += row.0.len();
            Some((row, padded_row))
        })
    }
}

/// Appends the values of `columns` at `row_index`, and returns their length in bytes. The section
/// starts at the column `first_column_index`.
#[inline(always)]
fn write_section(
    output: &mut PaddedBuffer,
    columns: &[&EncodedColumn],
    first_column_index: usize,
    row_index: usize,
) -> usize {
    let section_start = output.length;
    let mut next_column_index = first_column_index;
    for EncodedColumn { column_index, buffer, offsets } in columns {
        let offset = offsets[row_index];
        let length = offsets[row_index + 1] - offset;
        if length == 0 {
            continue;
        }

        if *column_index != next_column_index {
            output.write_integer(SKIP, (column_index - next_column_index) as i64);
        }
        next_column_index = column_index + 1;

        match buffer.bytes[offset..].first_chunk::<BLOCK_BYTES>() {
            Some(block) if length <= BLOCK_BYTES => output.write_block(block, length),
            _ => output.write_all(&buffer.bytes[offset..offset + length]),
        }
    }
    output.length - section_start
}

/// Writes the section `lengths` of the last row, which starts at `row_start` with a placeholder
/// for a short header.
#[inline(always)]
fn write_row_header(output: &mut PaddedBuffer, row_start: usize, lengths: [usize; 3]) {
    let short_header_end = row_start + SHORT_HEADER_BYTES;
    if lengths[0] | lengths[1] | lengths[2] < SHORT_LENGTH_LIMIT.into() {
        let header = lengths.map(|length| length as u8);
        output.bytes[row_start..short_header_end].copy_from_slice(&header);
        return;
    }

    let long_header_end = row_start + LONG_HEADER_BYTES;
    output.reserve(LONG_HEADER_BYTES);
    output.bytes.copy_within(short_header_end..output.length, long_header_end);
    output.length += LONG_HEADER_BYTES - SHORT_HEADER_BYTES;

    let header = lengths.map(|length| (length as u32).to_le_bytes());
    output.bytes[row_start] = LONG_HEADER_MARKER;
    output.bytes[row_start + 1..long_header_end].copy_from_slice(header.as_flattened());
}

/// Removes a zigzag-encoded integer of `length` bytes from the start of `bytes`.
fn read_integer(length: u8, bytes: &mut &[u8]) -> i64 {
    let payload = bytes.split_off(..usize::from(length)).unwrap_or_default();
    let zigzag = payload.iter().rev().fold(0, |zigzag: u64, byte| zigzag << 8 | u64::from(*byte));
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// Returns each value of the section `bytes`, with its column index relative to the section.
pub fn decode_section(mut bytes: &[u8]) -> impl Iterator<Item = (usize, Datum<'_>)> {
    let mut next_column_index = 0;
    std::iter::from_fn(move || {
        let mut nanos = 0;
        loop {
            let first_byte = *bytes.split_off_first()?;
            let type_code = first_byte >> 4;
            let length = first_byte & 15;
            // The payload of an integer type, or the length of a text.
            let integer = if type_code < BIG_DECIMAL {
                read_integer(length, &mut bytes)
            } else if length == LONG_LENGTH_MARKER {
                read_integer(*bytes.split_off_first()?, &mut bytes)
            } else {
                length.into()
            };
            let mut read_text = || str::from_utf8(bytes.split_off(..integer as usize)?).ok();

            let datum = match type_code {
                FALSE | TRUE => Datum::Bool(type_code == TRUE),
                SMALL_DECIMAL => Datum::SmallDecimal(integer >> 4, integer as u8 & 15),
                DATE => Datum::Date(integer as i32),
                TIME => Datum::Time(integer),
                TIMESTAMP => Datum::Timestamp(integer, nanos),
                BIG_DECIMAL => Datum::BigDecimal(read_text()?),
                TEXT => Datum::Text(read_text()?),
                JSON => Datum::Json(read_text()?),
                NANOS => {
                    nanos = integer as u32;
                    continue;
                }
                // `SKIP`, or `UNREADABLE` with its payload of 0.
                _ => {
                    next_column_index += integer as usize;
                    continue;
                }
            };
            let column_index = next_column_index;
            next_column_index += 1;
            return Some((column_index, datum));
        }
    })
}

/// The bytes of one row, including its header.
#[derive(Clone, Copy)]
pub struct EncodedRow<'a>(pub &'a [u8]);

impl<'a> EncodedRow<'a> {
    /// Returns the rows that are concatenated in `block`.
    #[inline]
    pub fn iter_block(mut block: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            if block.is_empty() {
                return None;
            }
            let [.., row_end] = Self(block).section_offsets();
            block.split_off(..row_end).map(Self)
        })
    }

    /// Returns the start offset of each section, and the end offset of the last.
    #[inline(always)]
    fn section_offsets(self) -> [usize; 4] {
        let (key_start, [key_length, value_length, original_length]) = match *self.0 {
            [key_length @ ..SHORT_LENGTH_LIMIT, value_length, original_length, ..] => {
                (SHORT_HEADER_BYTES, [key_length, value_length, original_length].map(usize::from))
            }
            _ => {
                let read_length = |offset: usize| {
                    u32::from_le_bytes(std::array::from_fn(|index| self.0[offset + index])) as usize
                };
                (LONG_HEADER_BYTES, [1, 5, 9].map(read_length))
            }
        };
        let value_start = key_start + key_length;
        let original_start = value_start + value_length;
        [key_start, value_start, original_start, original_start + original_length]
    }

    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        let [start, end, ..] = self.section_offsets();
        &self.0[start..end]
    }

    #[inline(always)]
    pub fn value_section(self) -> &'a [u8] {
        let [_, start, end, _] = self.section_offsets();
        &self.0[start..end]
    }

    /// For a key under 8 bytes, returns its bytes with its length in the top byte. For any other
    /// key, returns a hash with [`HASHED_KEY_BIT`] set.
    #[inline(always)]
    pub fn key_fingerprint(self, hasher: &impl BuildHasher) -> u64 {
        // Fast path: a short header, and 8 bytes after it that can be loaded as one word.
        if let Some(word) = self.0.get(SHORT_HEADER_BYTES..).and_then(<[u8]>::first_chunk)
            && self.0[0] < 8
        {
            let key_length = self.0[0];
            let key_mask = (1 << (8 * key_length)) - 1;
            return u64::from_le_bytes(*word) & key_mask | u64::from(key_length) << 56;
        }

        let key = self.key();
        if key.len() < 8 {
            load_word(key) | (key.len() as u64) << 56
        } else {
            hasher.hash_one(key) | HASHED_KEY_BIT
        }
    }

    pub fn is_unreadable(self) -> bool {
        self.key().first() == Some(&(UNREADABLE << 4))
    }

    /// Fills `values`, by column index, with the values as they are compared.
    pub fn decode_compared(self, key_column_count: usize, values: &mut [Datum<'a>]) {
        values.fill(Datum::Null);
        for (column_index, datum) in decode_section(self.key()) {
            values[column_index] = datum;
        }
        for (relative_index, datum) in decode_section(self.value_section()) {
            values[key_column_count + relative_index] = datum;
        }
    }

    /// Like [`Self::decode_compared`], but with text as it was before trimming and case folding.
    pub fn decode_original(self, key_column_count: usize, values: &mut [Datum<'a>]) {
        self.decode_compared(key_column_count, values);
        let [_, _, original_start, _] = self.section_offsets();
        for (column_index, datum) in decode_section(&self.0[original_start..]) {
            values[column_index] = datum;
        }
    }
}

/// Orders two sections for output: column by column, with nulls first.
pub fn compare_sections(first: &[u8], second: &[u8]) -> Ordering {
    for ((first_index, first_datum), (second_index, second_datum)) in
        decode_section(first).zip(decode_section(second))
    {
        // The section with the greater index has a null in the other's column.
        let ordering = second_index
            .cmp(&first_index)
            .then_with(|| first_datum.compare_for_display(second_datum));
        if ordering.is_ne() {
            return ordering;
        }
    }
    first.len().cmp(&second.len())
}
