//! Finds the boundaries of rows and cells.
//!
//! Header detection, chunking and decoding all use this scanner, so that they agree on the effect of
//! an unmatched quote. A quote opens a cell only at the cell's start. If it is never closed, or if
//! anything but spaces follows the closing quote, the row's first line is malformed and scanning
//! resumes on the next line.

use std::ops::Range;

use rowgate_core::limits;

use crate::source::text::ByteFinder;

/// The characters that are trimmed from both ends of an unquoted cell.
pub const PADDING: [char; 7] =
    [' ', '\t', '\u{a0}', '\u{2007}', '\u{202f}', '\u{3000}', '\u{feff}'];

/// Returns, for each byte, whether a character of [`PADDING`] starts or ends with it in UTF-8.
pub fn build_padding_table() -> [bool; 256] {
    let mut table = [false; 256];
    for character in PADDING {
        let bytes = character.to_string().into_bytes();
        table[usize::from(bytes[0])] = true;
        table[usize::from(bytes[bytes.len() - 1])] = true;
    }
    table
}

#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// `None` disables quoting.
    pub quote: Option<u8>,
}

impl Dialect {
    /// Calls `visit` with each span of `bytes` that makes up the cell's unescaped text.
    #[inline]
    pub fn for_each_segment(
        self,
        cell: &RawCell,
        bytes: &[u8],
        mut visit: impl FnMut(Range<usize>),
    ) {
        let Range { start, end } = cell.span;
        let mut segment_start = start;
        if cell.has_escapes
            && let Some(quote) = self.quote
        {
            // A segment includes the first quote of a pair, and the next starts after the second.
            let mut quotes = ByteFinder::new(&bytes[start..], [quote]).map(|offset| start + offset);
            while let Some(first_quote) = quotes.next()
                && first_quote < end
            {
                visit(segment_start..first_quote + 1);
                segment_start = quotes.next().map_or(end, |second_quote| second_quote + 1);
            }
        }
        visit(segment_start..end);
    }
}

/// A cell before unescaping and trimming.
#[derive(Debug, Clone)]
pub struct RawCell {
    /// Excludes the enclosing quotes.
    pub span: Range<usize>,
    pub is_quoted: bool,
    /// Whether the span contains a doubled quote.
    pub has_escapes: bool,
}

pub enum ScanResult {
    Row {
        /// Excludes the line ending.
        span: Range<usize>,
        /// Whether an unquoted cell contains a quote, or a quoted cell has spaces outside its quotes.
        has_irregular_quotes: bool,
    },
    /// The first line of a row with a malformed quoted cell.
    Unclosed(Range<usize>),
    /// The row may continue past the end of the bytes.
    NeedMore,
    /// The input has no more rows.
    End,
}

enum QuotedCellResult {
    Closed(RawCell),
    /// The offset at which the cell was found to be malformed.
    Malformed(usize),
    NeedMore,
}

pub struct Scanner<'a> {
    bytes: &'a [u8],
    finder: ByteFinder<'a, 4>,
    dialect: Dialect,
    /// Whether the input ends where `bytes` does.
    is_eof: bool,
    /// The start of the next row.
    pub offset: usize,
    /// The scan position in a malformed quoted cell. A quoted cell that reaches a line ending
    /// before this offset is malformed too, which keeps scanning linear.
    pub malformed_quote_end: usize,
}

impl<'a> Scanner<'a> {
    /// Creates a scanner that reports each cell. `is_eof` says whether the input ends with `bytes`.
    pub fn with_cells(bytes: &'a [u8], dialect: Dialect, is_eof: bool) -> Self {
        Self::new(bytes, dialect, is_eof, dialect.delimiter)
    }

    /// Creates a faster scanner that finds the same rows, but whose cells are unspecified.
    pub fn rows_only(bytes: &'a [u8], dialect: Dialect, is_eof: bool) -> Self {
        Self::new(bytes, dialect, is_eof, b'\n')
    }

    fn new(bytes: &'a [u8], dialect: Dialect, is_eof: bool, cell_terminator: u8) -> Self {
        let quote = dialect.quote.unwrap_or(b'\n');
        let finder = ByteFinder::new(bytes, [b'\n', b'\r', cell_terminator, quote]);
        Self { bytes, finder, dialect, is_eof, offset: 0, malformed_quote_end: 0 }
    }

    /// Resumes scanning at `offset`. It must be called after the caller has changed that field.
    #[inline(always)]
    pub fn seek_to_offset(&mut self) {
        self.finder.seek(self.offset);
    }

    /// Scans the next row, and calls `visit` with each cell.
    ///
    /// The visited cells are valid only if the result is [`ScanResult::Row`].
    #[inline(always)]
    pub fn scan_row(&mut self, mut visit: impl FnMut(RawCell)) -> ScanResult {
        let row_start = self.offset;
        if row_start == self.bytes.len() {
            return if self.is_eof { ScanResult::End } else { ScanResult::NeedMore };
        }

        let mut cell_start = row_start;
        let mut has_irregular_quotes = false;
        loop {
            let mut offset = self.finder.next().unwrap_or(self.bytes.len());
            let mut byte = self.bytes.get(offset).copied();
            let mut cell =
                RawCell { span: cell_start..offset, is_quoted: false, has_escapes: false };
            if byte != Some(self.dialect.delimiter) && self.is_quote(byte) {
                if !self.is_opening_quote(row_start, offset) {
                    has_irregular_quotes = true;
                    continue;
                }
                cell = match self.scan_quoted_cell(row_start, offset) {
                    QuotedCellResult::Closed(cell) => cell,
                    QuotedCellResult::Malformed(scanned_end) => {
                        return self.skip_malformed_row(row_start, scanned_end);
                    }
                    QuotedCellResult::NeedMore => return ScanResult::NeedMore,
                };

                offset = self.finder.next().unwrap_or(self.bytes.len());
                byte = self.bytes.get(offset).copied();
                has_irregular_quotes |= offset - cell_start != cell.span.len() + 2;
                // `rows_only` does not stop at delimiters, so this may be the quote of a later cell.
                if self.is_quote(byte) {
                    self.finder.put_back(offset);
                    continue;
                }
            }

            visit(cell);
            if byte == Some(self.dialect.delimiter) {
                cell_start = offset + 1;
            } else if self.consume_line_ending(offset) {
                return ScanResult::Row { span: row_start..offset, has_irregular_quotes };
            } else {
                return ScanResult::NeedMore;
            }
        }
    }

    /// Moves past the line ending at `row_end`. Returns false if it is not completely buffered.
    #[inline(always)]
    fn consume_line_ending(&mut self, row_end: usize) -> bool {
        self.offset = match self.bytes[row_end..] {
            [b'\n', ..] => row_end + 1,
            [b'\r', b'\n', ..] => self.finder.next().map_or(row_end + 2, |newline| newline + 1),
            [] | [b'\r'] if !self.is_eof => return false,
            [] => row_end,
            _ => row_end + 1,
        };
        true
    }

    #[inline(always)]
    fn is_quote(&self, byte: Option<u8>) -> bool {
        byte.is_some() && byte == self.dialect.quote
    }

    /// Whether `byte` may separate a quote from a delimiter.
    fn is_padding(&self, byte: &u8) -> bool {
        *byte == b' ' && self.dialect.delimiter != b' '
    }

    /// Whether only padding precedes the quote at `quote_offset` in its cell.
    #[inline]
    fn is_opening_quote(&self, row_start: usize, quote_offset: usize) -> bool {
        self.bytes[row_start..quote_offset]
            .iter()
            .rfind(|byte| !self.is_padding(byte))
            .is_none_or(|byte| *byte == self.dialect.delimiter)
    }

    /// Scans from the opening quote at `quote_offset` to the closing quote.
    #[inline]
    fn scan_quoted_cell(&mut self, row_start: usize, quote_offset: usize) -> QuotedCellResult {
        let mut has_escapes = false;
        while let Some(offset) = self.finder.next() {
            let byte = self.bytes[offset];
            if offset - row_start > limits::MAX_RECORD_BYTES
                || offset < self.malformed_quote_end && matches!(byte, b'\n' | b'\r')
            {
                return QuotedCellResult::Malformed(offset);
            }
            if Some(byte) != self.dialect.quote {
                continue;
            }
            if self.bytes.get(offset + 1) == Some(&byte) {
                has_escapes = self.finder.next().is_some();
                continue;
            }

            return match self.bytes[offset + 1..].iter().find(|byte| !self.is_padding(byte)) {
                None if !self.is_eof => QuotedCellResult::NeedMore,
                Some(next) if *next != self.dialect.delimiter && !matches!(next, b'\n' | b'\r') => {
                    QuotedCellResult::Malformed(offset)
                }
                _ => {
                    let span = quote_offset + 1..offset;
                    QuotedCellResult::Closed(RawCell { span, is_quoted: true, has_escapes })
                }
            };
        }

        if self.is_eof || self.bytes.len() - row_start > limits::MAX_RECORD_BYTES {
            QuotedCellResult::Malformed(self.bytes.len())
        } else {
            QuotedCellResult::NeedMore
        }
    }

    /// Resumes after the first line of a row whose quoted cell was scanned up to `scanned_end`.
    #[cold]
    fn skip_malformed_row(&mut self, row_start: usize, scanned_end: usize) -> ScanResult {
        self.malformed_quote_end = self.malformed_quote_end.max(scanned_end);
        let line_end = memchr::memchr2(b'\n', b'\r', &self.bytes[row_start..])
            .map_or(self.bytes.len(), |length| row_start + length);
        self.finder.seek(line_end + 1);
        if self.consume_line_ending(line_end) {
            ScanResult::Unclosed(row_start..line_end)
        } else {
            ScanResult::NeedMore
        }
    }
}
