//! Splits delimited text into chunks of complete rows, and validates its header and trailer.

use std::{ops::Range, sync::Arc};

use rowgate_core::{batch::Layout, contract::Trailer};

use super::{
    decode::TableDecoder,
    header::{Header, find_header, inspect_preamble, parse_cells},
    scan::{Dialect, ScanResult, Scanner},
};
use crate::{
    error::{Context, Error, Result},
    formats::header_search::describe_preamble,
    source::{
        Chunk, ReadSettings, Source, SourceDiagnostic,
        text::{INVALID_ENCODING_REASON, TextBuffer},
    },
};

pub struct Reader {
    buffer: TextBuffer,
    dialect: Dialect,
    decoder: Arc<TableDecoder>,
    trailer: Option<Trailer>,
    /// The diagnostics for the next chunk.
    diagnostics: Vec<SourceDiagnostic>,
    /// The number of blank lines above the header, which the first chunk reports.
    preceding_blank_lines: u64,
    /// [`Scanner::malformed_quote_end`], relative to the pending bytes.
    malformed_quote_end: usize,
    chunk_bytes: usize,
    chunk_records: usize,
    is_finished: bool,
}

/// The extent of the next chunk in the pending bytes.
struct ChunkEnd {
    length: usize,
    /// At the end of an input that must have a trailer, its last non-blank row.
    last_row: Option<Range<usize>>,
}

impl Reader {
    /// Reads up to the end of the header. `default_delimiter` is that of the file's format.
    pub fn open(
        mut buffer: TextBuffer,
        default_delimiter: u8,
        settings: &ReadSettings,
    ) -> Result<Self> {
        let name = buffer.name.clone();
        let header = find_header(&mut buffer, default_delimiter, settings)?;
        let mut diagnostics = Vec::new();
        let column_names = match &settings.options.columns {
            // The file has no header row, so the row that was found is its first record.
            Some(columns) => {
                buffer.skip_bytes(header.start);
                columns.clone()
            }
            None => consume_header(&mut buffer, &header, settings, &mut diagnostics),
        };

        let layout =
            Layout::new(&column_names, &settings.names).context(Error::malformed, &name)?;
        if !column_names.is_empty()
            && let Some(description) = layout.describe_missing_columns(&settings.names)
        {
            diagnostics.push(SourceDiagnostic::Error(format!("{name} {description}")));
        }

        let decoder =
            TableDecoder::new(name, &column_names, layout, header.dialect, settings.options.trim);
        Ok(Self {
            buffer,
            dialect: header.dialect,
            decoder: Arc::new(decoder),
            trailer: settings.options.trailer.clone(),
            diagnostics,
            preceding_blank_lines: header.preceding_blank_lines,
            malformed_quote_end: 0,
            chunk_bytes: settings.chunk_bytes,
            chunk_records: settings.max_chunk_records(column_names.len()),
            is_finished: false,
        })
    }

    /// Finds the end of the next chunk, and sets `is_finished` at the end of the input.
    ///
    /// If a trailer is expected, the last non-blank row is deferred to the following chunk.
    fn find_chunk_end(&mut self) -> Result<ChunkEnd> {
        self.buffer.fill_buffer()?;
        loop {
            let bytes = self.buffer.pending();
            let mut scanner = Scanner::rows_only(bytes, self.dialect, self.buffer.is_eof);
            scanner.malformed_quote_end = self.malformed_quote_end;

            let mut row_count = 0;
            let mut length = 0;
            let mut last_row = None;
            while length == 0 || scanner.offset < self.chunk_bytes && row_count < self.chunk_records
            {
                let span = match scanner.scan_row(drop) {
                    ScanResult::Row { span, .. } | ScanResult::Unclosed(span) => span,
                    ScanResult::NeedMore => break,
                    ScanResult::End => {
                        self.is_finished = true;
                        return Ok(ChunkEnd { length: scanner.offset, last_row });
                    }
                };
                self.buffer.check_record_size(span.start, span.len())?;
                if self.trailer.is_some() && !self.is_blank_row(&bytes[span.clone()]) {
                    last_row = Some(span);
                }
                row_count += 1;
                length = last_row.as_ref().map_or(scanner.offset, |row| row.start);
            }
            if length > 0 {
                self.malformed_quote_end = scanner.malformed_quote_end.saturating_sub(length);
                return Ok(ChunkEnd { length, last_row: None });
            }

            // The last pending byte may be the `\r` of a line ending.
            let partial_length = (bytes.len() - scanner.offset).saturating_sub(1);
            self.buffer.check_record_size(scanner.offset, partial_length)?;
            self.buffer.read_more()?;
        }
    }

    fn is_blank_row(&self, row: &[u8]) -> bool {
        row.iter().all(|byte| *byte == self.dialect.delimiter || byte.is_ascii_whitespace())
    }

    /// Returns whether the pending bytes at `row_span` match `trailer`, and adds their diagnostics.
    fn check_trailer(&mut self, trailer: &Trailer, row_span: Range<usize>) -> bool {
        let name = &self.buffer.name;
        let row = &self.buffer.pending()[row_span];
        if row.is_empty() || !trailer.pattern.is_match(&String::from_utf8_lossy(row)) {
            self.diagnostics.push(SourceDiagnostic::Error(format!(
                "{name} does not end with a trailer that matches {}, so it may be truncated",
                trailer.pattern
            )));
            return false;
        }

        if let Some(cell_number) = trailer.count_column {
            let cells = parse_cells(row, self.dialect);
            self.diagnostics.push(match cells.get(cell_number - 1).map(|cell| cell.parse()) {
                Some(Ok(count)) => SourceDiagnostic::TrailerCount(count),
                _ => SourceDiagnostic::Error(format!(
                    "cell {cell_number} of the trailer of {name} is not a valid record count; check `read.trailer.count`"
                )),
            });
        }
        true
    }
}

impl Source for Reader {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if self.is_finished {
            return Ok(None);
        }

        let ChunkEnd { mut length, last_row } = self.find_chunk_end()?;
        if self.is_finished
            && let Some(trailer) = self.trailer.take()
        {
            let last_row = last_row.unwrap_or_default();
            if self.check_trailer(&trailer, last_row.clone()) {
                length = last_row.start;
            }
        }

        let mut text = self.buffer.take_text(length);
        text.blank_line_count = std::mem::take(&mut self.preceding_blank_lines);
        let diagnostics = std::mem::take(&mut self.diagnostics);
        Ok(Some(Chunk { diagnostics, ..Chunk::new(text, self.decoder.clone()) }))
    }
}

/// Advances `buffer` past the preamble and `header`, and returns the column names.
fn consume_header(
    buffer: &mut TextBuffer,
    header: &Header,
    settings: &ReadSettings,
    diagnostics: &mut Vec<SourceDiagnostic>,
) -> Vec<String> {
    let preamble = inspect_preamble(&buffer.pending()[..header.start], header, &settings.names);
    buffer.skip_bytes(header.start);
    diagnostics.extend(describe_preamble(
        &buffer.name,
        preamble.row_count,
        preamble.may_contain_records,
        ("on line", buffer.line_number),
    ));

    let mut names = header.names.clone();
    let header_text = buffer.take_text(header.end - header.start);
    if !header_text.invalid_offsets.is_empty() {
        let message = format!("the header of {} {INVALID_ENCODING_REASON}", buffer.name);
        diagnostics.push(SourceDiagnostic::Error(message));
        // Distinct names can decode to the same replacement characters, which is not a duplicate.
        for name in &mut names {
            if name.contains(['\u{fffd}', '\0']) {
                name.clear();
            }
        }
    }
    names
}
