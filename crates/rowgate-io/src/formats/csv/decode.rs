//! Decodes a chunk of complete rows into columns of cells.

use std::{ops::Range, sync::Arc};

use rowgate_core::{
    batch::{Batch, Body, Layout, LineNumbers, MalformedRecord, Table, count_line_ends},
    formatting::format_count,
    types::{Cell, Tag, TextBuffer},
};

use super::{
    fast_path::UnquotedRowParser,
    scan::{Dialect, PADDING, RawCell, ScanResult, Scanner},
};
use crate::{
    error::{Error, Result},
    formats::header_search::{
        HeaderMatch, HeaderMatcher, REORDERED_HEADER, REPEATED_HEADER, count_named_columns,
    },
    source::{
        Decoder, Payload,
        text::{INVALID_ENCODING_REASON, Text},
    },
};

/// The decoder for the chunks of one file.
pub struct TableDecoder {
    source: Arc<str>,
    layout: Arc<Layout>,
    dialect: Dialect,
    fast_path: UnquotedRowParser,
    header: HeaderMatcher,
    /// For each byte, whether a cell that contains a column name can start with it.
    may_start_name: [bool; 256],
    /// The `read.trim` option.
    trim: bool,
    /// A row may omit the unnamed columns at the end of the header.
    min_cell_count: usize,
}

/// The rows of a chunk, before repeated headers are detected.
struct ParsedRows {
    columns: Vec<Vec<Cell>>,
    records: Vec<Range<u32>>,
    malformed: Vec<MalformedRecord>,
    can_copy_verbatim: Vec<bool>,
    blank_count: u64,
    /// The text of the cells that had escapes, which must be appended to the chunk's text.
    unescaped_text: TextBuffer,
}

impl TableDecoder {
    pub fn new(
        source: Arc<str>,
        column_names: &[String],
        layout: Layout,
        dialect: Dialect,
        trim: bool,
    ) -> Self {
        let header = HeaderMatcher::new(column_names);
        let fast_path = UnquotedRowParser::new(dialect);
        let may_start_name = std::array::from_fn(|index| {
            let byte = index as u8;
            header.has_name_starting_with(byte) || fast_path.may_be_padding(byte) || byte == b'"'
        });
        Self {
            source,
            layout: Arc::new(layout),
            dialect,
            fast_path,
            header,
            may_start_name,
            trim,
            min_cell_count: count_named_columns(column_names),
        }
    }

    /// Parses each row with the fast path if it can, and otherwise with the scanner.
    fn parse_rows(&self, chunk: &Text) -> ParsedRows {
        let text = chunk.text.as_str();
        let bytes = text.as_bytes();
        let width = self.layout.names.len();
        let mut scanner = Scanner::with_cells(bytes, self.dialect, true);

        let mut columns: Vec<Vec<Cell>> = vec![Vec::new(); width];
        let mut records = Vec::new();
        let mut malformed = Vec::new();
        let mut can_copy_verbatim = Vec::new();
        let mut blank_count = chunk.blank_line_count;
        let mut unescaped_text = TextBuffer::appending_to(text);
        let mut row_capacity = 0;
        loop {
            let row = records.len();
            let start = scanner.offset;
            if row == row_capacity {
                row_capacity = estimate_row_capacity(row, start, text.len());
                for column in &mut columns {
                    column.resize(row_capacity, Cell::NULL);
                }
            }

            // A row of fewer bytes than columns has only delimiters, and is blank.
            if let Some(end) = self.fast_path.parse_row(bytes, start, &mut columns, row)
                && end - start >= width
                && !chunk.has_invalid_bytes(&(start..end))
            {
                scanner.offset = end + 1 + usize::from(bytes[end..].starts_with(b"\r\n"));
                records.push(start as u32..end as u32);
                can_copy_verbatim.push(true);
                continue;
            }

            let mut cell_count = 0;
            let mut needs_rewrite = false;
            scanner.seek_to_offset();
            let result = scanner.scan_row(|raw| {
                if let Some(column) = columns.get_mut(cell_count) {
                    column[row] =
                        self.decode_cell(raw, text, &mut unescaped_text, &mut needs_rewrite);
                }
                cell_count += 1;
            });
            let (span, malformed_reason) = match result {
                ScanResult::End | ScanResult::NeedMore => break,
                ScanResult::Row { span, .. } if self.is_blank(&text[span.clone()]) => {
                    blank_count += 1;
                    continue;
                }
                ScanResult::Row { span, .. } | ScanResult::Unclosed(span)
                    if chunk.has_invalid_bytes(&span) =>
                {
                    (span, Some(INVALID_ENCODING_REASON.to_owned()))
                }
                ScanResult::Unclosed(span) => {
                    (span, Some("a quoted cell is not closed properly".to_owned()))
                }
                ScanResult::Row { span, .. }
                    if cell_count < self.min_cell_count || cell_count > width =>
                {
                    let cells = format_count(cell_count as u64, "cell");
                    (span, Some(format!("has {cells} where the header has {width}")))
                }
                ScanResult::Row { span, has_irregular_quotes } => {
                    fill_row(&mut columns[cell_count..], row, Cell::NULL);
                    needs_rewrite |= has_irregular_quotes || cell_count < width;
                    (span, None)
                }
            };

            if let Some(reason) = malformed_reason {
                fill_row(&mut columns, row, Cell::MISSING);
                malformed.push(MalformedRecord { row, reason });
            }
            records.push(span.start as u32..span.end as u32);
            can_copy_verbatim.push(!needs_rewrite);
        }

        for column in &mut columns {
            column.truncate(records.len());
        }
        ParsedRows { columns, records, malformed, can_copy_verbatim, blank_count, unescaped_text }
    }

    /// Sets `needs_rewrite` if the CSV writer would quote or pad the cell differently.
    #[inline(always)]
    fn decode_cell(
        &self,
        raw: RawCell,
        text: &str,
        unescaped_text: &mut TextBuffer,
        needs_rewrite: &mut bool,
    ) -> Cell {
        if raw.has_escapes {
            return unescaped_text.write_cell(Tag::Quoted, |output| {
                self.dialect
                    .for_each_segment(&raw, text.as_bytes(), |span| output.push_str(&text[span]))
            });
        }

        let bytes = &text.as_bytes()[raw.span.clone()];
        if raw.is_quoted {
            *needs_rewrite |= memchr::memchr2(self.dialect.delimiter, b'\n', bytes).is_none();
            return Cell::new(Tag::Quoted, raw.span);
        }
        if bytes.is_empty() {
            return Cell::NULL;
        }
        // `|` avoids a branch.
        let may_have_padding = self.fast_path.may_be_padding(bytes[0])
            | self.fast_path.may_be_padding(bytes[bytes.len() - 1]);
        if !may_have_padding {
            return Cell::new(Tag::Bare, raw.span);
        }

        let padded = &text[raw.span.clone()];
        let trimmed_start = raw.span.end - padded.trim_start_matches(PADDING).len();
        let trimmed_length = padded.trim_matches(PADDING).len();
        *needs_rewrite |= trimmed_length < padded.len();
        if !self.trim {
            Cell::new(Tag::Bare, raw.span)
        } else if trimmed_length == 0 {
            Cell::NULL
        } else {
            Cell::new(Tag::Bare, trimmed_start..trimmed_start + trimmed_length)
        }
    }

    /// Returns the index of each row that matches the header, in ascending order.
    fn find_header_rows(&self, columns: &[Vec<Cell>], text: &str) -> Vec<(usize, HeaderMatch)> {
        let Some(probe_column) = self.header.probe_column() else { return Vec::new() };
        let mut header_rows = Vec::new();
        for (row, cell) in columns[probe_column].iter().enumerate() {
            let first_byte = text.as_bytes().get(cell.span().start).copied().unwrap_or(0);
            if !self.may_start_name[usize::from(first_byte)] || cell.is_absent() {
                continue;
            }
            let get_cell = |column: usize| self.extract_column_name(columns[column][row], text);
            if let Some(header_match) = self.header.match_row(get_cell) {
                header_rows.push((row, header_match));
            }
        }
        header_rows
    }

    /// Returns the text of `cell` as it would be read in a header.
    fn extract_column_name<'a>(&self, cell: Cell, text: &'a str) -> &'a str {
        let value = cell.value(text);
        // In a concatenated file, a byte order mark before a quote makes the cell unquoted.
        let may_be_wrapped = !self.trim || !value.text.starts_with(char::is_alphanumeric);
        if value.tag == Tag::Bare && may_be_wrapped {
            value.text.trim_matches(PADDING).trim_matches('"')
        } else {
            value.text
        }
    }

    /// Whether every cell of `row` is empty. A lone `""` is a one-column record with an empty string.
    #[inline]
    fn is_blank(&self, row: &str) -> bool {
        if row.as_bytes().first().is_some_and(u8::is_ascii_alphanumeric) {
            return false;
        }
        let delimiter = char::from(self.dialect.delimiter);
        let quote = self.dialect.quote.map(char::from);
        let is_empty = |cell: &str| {
            cell.is_empty() || cell.chars().map(Some).eq([quote, quote]) && row.contains(delimiter)
        };
        row.split(delimiter).map(|cell| cell.trim_matches(PADDING)).all(is_empty)
    }
}

impl Decoder for TableDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        let mut rows = self.parse_rows(&payload.text);
        let Text { mut text, first_line, .. } = payload.text;
        rows.unescaped_text.append_to(&mut text);

        for (row, header_match) in self.find_header_rows(&rows.columns, &text) {
            if header_match == HeaderMatch::Reordered {
                let preceding = &text.as_bytes()[..rows.records[row].start as usize];
                let line = first_line + count_line_ends(preceding);
                let position = format!("{}:{line}", self.source);
                return Err(Error::malformed(REORDERED_HEADER).within(position));
            }
            fill_row(&mut rows.columns, row, Cell::MISSING);
            rows.malformed.push(MalformedRecord { row, reason: REPEATED_HEADER.to_owned() });
        }
        rows.malformed.sort_by_key(|record| record.row);

        let table = Table {
            layout: self.layout.clone(),
            columns: rows.columns.into_iter().map(Arc::new).collect(),
            delimiter: (self.dialect.quote == Some(b'"')).then_some(self.dialect.delimiter),
            can_copy_verbatim: rows.can_copy_verbatim,
            typed: None,
        };
        Ok(Batch {
            text,
            records: rows.records,
            malformed: rows.malformed,
            body: Body::Table(table),
            blank_count: rows.blank_count,
            lines: LineNumbers::StartingAt(first_line),
            ..Batch::empty(self.source.clone())
        })
    }
}

/// Extrapolates a chunk's row count from the `row_count` rows in its first `parsed_bytes`.
///
/// The estimate has a margin of an eighth, and grows at most 256-fold in one step.
fn estimate_row_capacity(row_count: usize, parsed_bytes: usize, total_bytes: usize) -> usize {
    let estimate = row_count * total_bytes / parsed_bytes.max(1) * 9 / 8;
    estimate.min(row_count * 256) + 32
}

#[inline]
fn fill_row(columns: &mut [Vec<Cell>], row: usize, cell: Cell) {
    for column in columns {
        column[row] = cell;
    }
}
