//! Parsed input: a chunk of a source, split into records and cells.

mod envelope;
mod failure_detail;
mod layout;
mod names;
mod objects;
pub mod render;
pub mod retype;
pub mod size;
mod table;
pub mod typed;

use std::{ops::Range, sync::Arc};

use arrow::{array::BooleanBufferBuilder, buffer::BooleanBuffer};
pub use envelope::{Envelope, MessageHeader};
pub use failure_detail::FailureDetail;
use indexmap::IndexSet;
pub use layout::{Layout, make_unique_name};
pub use names::{FieldNames, normalize_column_name};
pub use objects::{ObjectReader, read_records};
pub use table::Table;

use crate::{
    json::TokenIndex,
    types::{Cell, Cells},
};

/// Consecutive records of one source, as a reader passes them to the engine.
#[derive(Debug)]
pub struct Batch {
    /// The name of the file, table or topic that the records came from.
    pub source: Arc<str>,
    /// The input text, followed by any text that was derived from it. Cells point into it.
    pub text: String,
    /// The byte range of each record in `text`.
    pub records: Vec<Range<u32>>,
    /// The records that could not be parsed, in row order. All their cells are missing.
    pub malformed: Vec<MalformedRecord>,
    /// The cells of the records.
    pub body: Body,
    /// The number of blank lines or rows that the reader skipped.
    pub blank_count: u64,
    /// The number of records that were rejects, from which the added fields have been removed.
    pub replayed_count: u64,
    /// Whether the source contains rejects. A header shows this even if the batch has no records.
    pub is_replay: bool,
    /// The line numbers of the records.
    pub lines: LineNumbers,
    /// Whether the source is XML, whose strings are untyped text.
    pub is_xml: bool,
    /// The row and the details of each XSD validation error, in row order.
    pub schema_errors: Vec<(usize, FailureDetail)>,
    /// The envelope of each record, if the source is a message broker.
    pub envelopes: Option<Arc<[Envelope]>>,
}

/// A record that could not be parsed.
#[derive(Debug, Clone)]
pub struct MalformedRecord {
    /// The record's index in its batch.
    pub row: usize,
    /// The `error_reason` of the reject.
    pub reason: String,
}

/// The cells of a batch.
#[derive(Debug)]
pub enum Body {
    /// The text of each record is JSON.
    Objects(Objects),
    /// The records share a header.
    Table(Table),
}

/// The line on which each record of a batch starts.
#[derive(Debug)]
pub enum LineNumbers {
    /// The batch's text starts on this line, and line breaks are counted on demand.
    StartingAt(u64),
    /// One line number for each record.
    PerRecord(Vec<u64>),
    /// The source has no lines.
    None,
}

/// The members of a sequence of JSON objects.
#[derive(Debug, Default)]
pub struct Objects {
    /// One column for each declared field.
    pub columns: Vec<Cells>,
    /// The members that match no declared field.
    pub unknown: UndeclaredMembers,
    /// The tokens of each record. It is empty unless a JSON Schema requested it.
    pub token_index: TokenIndex,
}

/// The members of a sequence of objects that match no declared field.
#[derive(Debug, Default)]
pub struct UndeclaredMembers {
    /// The distinct member names, in order of first occurrence.
    pub names: IndexSet<Box<str>, foldhash::fast::RandomState>,
    /// The index in `names` and the value of each member.
    pub(crate) entries: Vec<(u32, Cell)>,
    /// For each object, the end of its range in `entries`.
    pub(crate) end_offsets: Vec<u32>,
}

impl UndeclaredMembers {
    /// Returns the index in [`Self::names`] and the value of each member of the object at `slot`.
    #[inline]
    pub fn get_members(&self, slot: usize) -> &[(u32, Cell)] {
        if self.entries.is_empty() {
            return &[];
        }
        let start = slot.checked_sub(1).map_or(0, |previous| self.end_offsets[previous]);
        &self.entries[start as usize..self.end_offsets[slot] as usize]
    }

    /// Returns the cell of the member `name` in the object at `slot`.
    pub(crate) fn find_cell_mut(&mut self, slot: usize, name: &str) -> Option<&mut Cell> {
        let name_index = self.names.get_index_of(name)? as u32;
        let end = self.end_offsets[slot] as usize;
        let start = end - self.get_members(slot).len();
        let member = self.entries[start..end].iter_mut().rfind(|(index, _)| *index == name_index);
        member.map(|(_, cell)| cell)
    }
}

impl Batch {
    /// Creates a batch of `source` with no records.
    pub fn empty(source: Arc<str>) -> Self {
        Self {
            source,
            text: String::new(),
            records: Vec::new(),
            malformed: Vec::new(),
            body: Body::Objects(Objects::default()),
            blank_count: 0,
            replayed_count: 0,
            is_replay: false,
            lines: LineNumbers::None,
            is_xml: false,
            schema_errors: Vec::new(),
            envelopes: None,
        }
    }

    /// Returns the number of records, including malformed ones.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Returns whether the batch has no records.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Returns the input text of the record at `row`.
    #[inline]
    pub fn record_text(&self, row: usize) -> &str {
        let span = &self.records[row];
        &self.text[span.start as usize..span.end as usize]
    }

    /// Returns the table, unless the records are JSON.
    pub(crate) fn as_table(&self) -> Option<&Table> {
        match &self.body {
            Body::Table(table) => Some(table),
            Body::Objects(_) => None,
        }
    }

    /// Returns a mask of the records that are not malformed.
    pub fn readable_mask(&self) -> BooleanBuffer {
        build_inverted_mask(self.len(), self.malformed.iter().map(|record| record.row))
    }

    /// Returns a function from a row to its line number. Rows must be passed in ascending order.
    pub fn build_line_finder(&self) -> impl FnMut(usize) -> Option<u64> + '_ {
        let mut scanned_bytes = 0;
        let mut line_end_count = 0;
        move |row| match &self.lines {
            LineNumbers::StartingAt(first_line) => {
                let start = self.records[row].start as usize;
                line_end_count += count_line_ends(&self.text.as_bytes()[scanned_bytes..start]);
                scanned_bytes = start;
                Some(first_line + line_end_count)
            }
            LineNumbers::PerRecord(lines) => Some(lines[row]),
            LineNumbers::None => None,
        }
    }

    /// Stores the line number of each record, so that the records can then be moved within `text`.
    pub(crate) fn materialize_line_numbers(&mut self) {
        let lines: Option<Vec<u64>> = (0..self.len()).map(self.build_line_finder()).collect();
        self.lines = lines.map_or(LineNumbers::None, LineNumbers::PerRecord);
    }
}

/// Returns a mask of `length` bits in which only `indexes` are set.
pub fn build_mask(length: usize, indexes: impl IntoIterator<Item = usize>) -> BooleanBuffer {
    build_mask_with_bit(length, indexes, true)
}

/// Returns a mask of `length` bits in which all except `indexes` are set.
pub fn build_inverted_mask(
    length: usize,
    indexes: impl IntoIterator<Item = usize>,
) -> BooleanBuffer {
    build_mask_with_bit(length, indexes, false)
}

fn build_mask_with_bit(
    length: usize,
    indexes: impl IntoIterator<Item = usize>,
    bit: bool,
) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(length);
    mask.append_n(length, !bit);
    for index in indexes {
        mask.set_bit(index, bit);
    }
    mask.build()
}

/// Counts the line terminators in `bytes`: `\n`, `\r\n` and a lone `\r`.
pub fn count_line_ends(bytes: &[u8]) -> u64 {
    let lone_carriage_returns =
        memchr::memchr_iter(b'\r', bytes).filter(|offset| bytes.get(offset + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_carriage_returns.count()) as u64
}
