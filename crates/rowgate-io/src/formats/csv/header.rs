//! Detects the delimiter and the header row of delimited text.

use std::cmp::Reverse;

use rowgate_core::{
    batch::FieldNames, contract::ReadOptions, limits, records::unescape_header, types::Tag,
};

use super::scan::{Dialect, ScanResult, Scanner};
use crate::{
    error::Result,
    formats::header_search::{
        HeaderScore, MAX_HEADER_ROWS, PreambleRow, contains_earlier_export, contains_records,
    },
    source::{ReadSettings, text::TextBuffer},
};

/// The delimiters that are tried when `read.delimiter` is not set.
const DELIMITERS: &[u8] = b",;\t|";

/// A header row, with its offsets in the pending bytes.
pub struct Header {
    pub dialect: Dialect,
    /// Empty for a file with no rows.
    pub names: Vec<String>,
    pub start: usize,
    /// The offset of the first record.
    pub end: usize,
    pub preceding_blank_lines: u64,
}

/// Orders header candidates by each field in turn. The greatest is the header.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    score: HeaderScore,
    cell_count: usize,
    delimiter_index: Reverse<usize>,
}

struct Candidate {
    rank: Rank,
    header: Header,
}

struct SearchResult {
    best: Option<Candidate>,
    /// Whether the search stopped at a row that is not completely buffered.
    needs_more: bool,
}

/// A summary of the rows above the header.
pub struct Preamble {
    /// The number of non-blank rows.
    pub row_count: usize,
    pub may_contain_records: bool,
}

/// Finds the header without consuming any bytes. `default_delimiter` wins a tie.
pub fn find_header(
    buffer: &mut TextBuffer,
    default_delimiter: u8,
    settings: &ReadSettings,
) -> Result<Header> {
    let delimiters = list_candidate_delimiters(default_delimiter, &settings.options);
    buffer.fill_buffer()?;
    loop {
        let SearchResult { best, needs_more } = search_pending_rows(buffer, &delimiters, settings);
        let pending_length = buffer.pending().len();
        let is_final = !needs_more || pending_length > 2 * limits::MAX_RECORD_BYTES;
        match best {
            Some(best) if is_final || best.rank.score.is_complete => return Ok(best.header),
            None if !needs_more => {
                return Ok(Header {
                    dialect: Dialect { delimiter: delimiters[0], quote: settings.options.quote },
                    names: Vec::new(),
                    start: 0,
                    end: 0,
                    preceding_blank_lines: 0,
                });
            }
            _ => {
                buffer.check_record_size(0, pending_length / 2)?;
                buffer.read_more()?;
            }
        }
    }
}

/// Returns the delimiters to try, in order of preference.
fn list_candidate_delimiters(default_delimiter: u8, options: &ReadOptions) -> Vec<u8> {
    if let Some(delimiter) = options.delimiter {
        return vec![delimiter];
    }
    // Locales with a decimal comma delimit with a semicolon.
    let is_decimal_separator = options.separators.decimal == char::from(default_delimiter);
    let preferred = if is_decimal_separator { b';' } else { default_delimiter };

    let mut delimiters = vec![preferred];
    delimiters.extend(DELIMITERS.iter().filter(|delimiter| **delimiter != preferred));
    delimiters
}

/// Ranks each of the first pending rows under each of `delimiters`.
fn search_pending_rows(
    buffer: &TextBuffer,
    delimiters: &[u8],
    settings: &ReadSettings,
) -> SearchResult {
    let options = &settings.options;
    let score_names = settings.names.build_header_scorer();
    let has_fields_to_find = options.columns.is_none() && settings.names.field_count() > 0;
    let max_rows = if has_fields_to_find { MAX_HEADER_ROWS } else { 1 };
    let bytes = buffer.pending();

    let mut best: Option<Candidate> = None;
    let mut needs_more = false;
    for (delimiter_index, &delimiter) in delimiters.iter().enumerate() {
        let dialect = Dialect { delimiter, quote: options.quote };
        let mut scanner = Scanner::with_cells(bytes, dialect, buffer.is_eof);
        let mut row_count = 0;
        let mut preceding_blank_lines = 0;
        while row_count < max_rows {
            let start = scanner.offset;
            // A complete header outranks every later row.
            if let Some(best) = &best
                && best.rank.score.is_complete
                && best.header.start < start
            {
                break;
            }

            let (result, mut names) = read_next_row(&mut scanner, bytes, dialect);
            needs_more |= matches!(result, ScanResult::NeedMore);
            if matches!(result, ScanResult::NeedMore | ScanResult::End) {
                break;
            }
            if is_blank(&names, delimiters) {
                preceding_blank_lines += 1;
                continue;
            }

            unescape_header(&mut names);
            let matched_fields = match &options.columns {
                Some(columns) if columns.len() == names.len() => (1, true),
                Some(_) => (0, false),
                None => score_names(&names),
            };
            let rank = Rank {
                score: HeaderScore::new(start, matched_fields),
                cell_count: names.len(),
                delimiter_index: Reverse(delimiter_index),
            };
            if best.as_ref().is_none_or(|best| rank > best.rank) {
                let end = scanner.offset;
                let header = Header { dialect, names, start, end, preceding_blank_lines };
                best = Some(Candidate { rank, header });
            }
            row_count += 1;
        }
    }
    SearchResult { best, needs_more }
}

/// Summarizes `bytes`, which end where `header` starts.
pub fn inspect_preamble(bytes: &[u8], header: &Header, names: &FieldNames) -> Preamble {
    let rows = read_preamble(bytes, header.dialect);
    // An earlier export in a concatenated file may have another delimiter.
    let has_earlier_export = |&delimiter: &u8| {
        let dialect = Dialect { delimiter, ..header.dialect };
        contains_earlier_export(&read_preamble(bytes, dialect), names)
    };
    Preamble {
        row_count: rows.len(),
        may_contain_records: contains_records(&rows, &header.names, names)
            || DELIMITERS.iter().any(has_earlier_export),
    }
}

/// Returns the non-blank rows of `bytes`.
fn read_preamble(bytes: &[u8], dialect: Dialect) -> Vec<PreambleRow> {
    let mut scanner = Scanner::with_cells(bytes, dialect, true);
    let mut rows = Vec::new();
    loop {
        let (result, cells) = read_next_row(&mut scanner, bytes, dialect);
        if matches!(result, ScanResult::NeedMore | ScanResult::End) {
            return rows;
        }
        if !is_blank(&cells, DELIMITERS) {
            let cells = cells.into_iter().map(|text| (Tag::Bare, text)).collect();
            rows.push(PreambleRow { cells, has_fixed_width: true });
        }
    }
}

/// Returns the trimmed cells of the first row of `bytes`.
pub fn parse_cells(bytes: &[u8], dialect: Dialect) -> Vec<String> {
    let mut scanner = Scanner::with_cells(bytes, dialect, true);
    let (_, cells) = read_next_row(&mut scanner, bytes, dialect);
    cells
}

/// Scans one row, and returns its trimmed cells. A row with an unclosed quote is a single cell.
fn read_next_row(
    scanner: &mut Scanner<'_>,
    bytes: &[u8],
    dialect: Dialect,
) -> (ScanResult, Vec<String>) {
    let mut cells = Vec::new();
    let result = scanner.scan_row(|cell| {
        // One cell past the limit is enough for the layout to report it.
        if cells.len() <= limits::MAX_COLUMNS {
            let mut text = Vec::new();
            dialect.for_each_segment(&cell, bytes, |span| text.extend_from_slice(&bytes[span]));
            cells.push(String::from_utf8_lossy(&text).trim().to_owned());
        }
    });
    if let ScanResult::Unclosed(line) = &result {
        cells = vec![String::from_utf8_lossy(&bytes[line.clone()]).into_owned()];
    }
    (result, cells)
}

/// Whether `cells` contain nothing but `delimiters`.
fn is_blank(cells: &[String], delimiters: &[u8]) -> bool {
    cells.iter().all(|cell| cell.bytes().all(|byte| delimiters.contains(&byte)))
}
