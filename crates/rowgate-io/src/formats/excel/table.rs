//! Converts the cells of a sheet to chunks of a table. The header is detected as in CSV.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder},
    datatypes::Schema,
};
use rowgate_core::{
    batch::{Batch, MalformedRecord},
    contract::MergedCells,
    limits,
    records::is_rejects_header,
    types::{
        LogicalType,
        extension::{build_mixed_field, encode_mixed_tag},
    },
};

use super::{
    merges::{CoveredCells, MergeTracker, MergedRange},
    row::Row,
    value::CellValue,
};
use crate::{
    error::{Context, Error, Result},
    formats::{
        csv::PADDING,
        header_search::{
            HeaderMatch, HeaderMatcher, HeaderScore, MAX_HEADER_ROWS, PreambleRow,
            REORDERED_HEADER, REPEATED_HEADER, contains_records, describe_preamble,
        },
    },
    source::{
        Chunk, Decoder, Payload, ReadSettings, SourceDiagnostic,
        text::Text,
        typed::{ChunkSender, TypedDecoder},
    },
};

/// Receives the cells of one sheet in order, and sends them as chunks of a table.
pub struct SheetTable<'a> {
    source: Arc<str>,
    settings: ReadSettings,
    sender: &'a ChunkSender,
    merges: MergeTracker,
    current_row: Row,
    /// The non-blank rows of the next chunk.
    rows: Vec<Row>,
    /// The total size of `rows`.
    byte_count: usize,
    /// The column names, or `None` before the header is detected.
    names: Option<Vec<String>>,
    diagnostics: Vec<SourceDiagnostic>,
    /// The last row number that a chunk has covered, as a record or as a blank row.
    last_sent_line: u64,
}

impl<'a> SheetTable<'a> {
    pub fn new(source: Arc<str>, settings: ReadSettings, sender: &'a ChunkSender) -> Self {
        Self {
            source,
            settings,
            sender,
            merges: MergeTracker::new(Vec::new()),
            current_row: Row::default(),
            rows: Vec::new(),
            byte_count: 0,
            names: None,
            diagnostics: Vec::new(),
            last_sent_line: 0,
        }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn add_diagnostic(&mut self, diagnostic: SourceDiagnostic) {
        self.diagnostics.push(diagnostic);
    }

    /// Sets the sheet's merged ranges. Call this before the first [`Self::add_cell`].
    pub fn set_merged_ranges(&mut self, ranges: Vec<MergedRange>) {
        self.merges = MergeTracker::new(ranges);
    }

    /// Adds the cell at the zero-based `row` and `column`. Rows must arrive in ascending order.
    ///
    /// A `value` of `None` stores no cell, but its row is still counted as a blank row.
    pub fn add_cell(&mut self, row: usize, column: usize, value: Option<CellValue>) -> Result<()> {
        let line = row as u64 + 1;
        if line < self.current_row.line {
            let message = format!("row {line} is out of order; the workbook is corrupt");
            return Err(self.add_current_line(Error::malformed(message)));
        }
        if line > self.current_row.line {
            self.finish_row()?;
            self.current_row.line = line;
        }

        let Some(mut value) = value else { return Ok(()) };
        if let CellValue::Text(text) = &mut value {
            let trimmed = text.trim_matches(PADDING);
            if self.settings.options.trim && trimmed.len() < text.len() {
                *text = trimmed.to_owned();
            }
            if text.is_empty() {
                return Ok(());
            }
        }
        if column >= limits::MAX_COLUMNS {
            let message = format!("the sheet exceeds the limit of {} columns", limits::MAX_COLUMNS);
            return Err(self.add_current_line(Error::limit_exceeded(message)));
        }
        self.add_row_bytes(value.as_text().len() + size_of::<(usize, CellValue)>())?;
        self.current_row.cells.push((column, value));
        Ok(())
    }

    /// Sends the last chunk.
    pub fn finish(mut self) -> Result<()> {
        let last_line = self.current_row.line;
        self.finish_row()?;
        self.send_chunk(last_line)
    }

    /// Adds the source and the current row number to `error`.
    pub fn add_current_line(&self, error: Error) -> Error {
        self.add_line(error, self.current_row.line)
    }

    fn add_line(&self, error: Error, line: u64) -> Error {
        error.within(format_args!("{}:{line}", self.source))
    }

    /// Adds `byte_count` to the size of the current row, and enforces the record size limit.
    fn add_row_bytes(&mut self, byte_count: usize) -> Result<()> {
        self.current_row.byte_count += byte_count;
        if self.current_row.byte_count <= limits::MAX_RECORD_BYTES {
            return Ok(());
        }
        let limit_mib = limits::MAX_RECORD_BYTES >> 20;
        let message = format!("a record is larger than the limit of {limit_mib} MiB");
        Err(self.add_current_line(Error::limit_exceeded(message)))
    }

    /// Moves the current row to `rows` unless it is blank or skipped, and sends a full chunk.
    fn finish_row(&mut self) -> Result<()> {
        let row = &mut self.current_row;
        if row.cells.is_empty() {
            return Ok(());
        }
        row.sort_cells();
        if let Some(column) = row.find_duplicate_column() {
            let message = format!("column {} has two cells; the workbook is corrupt", column + 1);
            return Err(self.add_current_line(Error::malformed(message)));
        }

        let covered = self.merges.find_covered_cells(row.line as usize - 1, &row.cells);
        let covered = covered.map_err(|error| self.add_current_line(error))?;
        if self.settings.options.merged_cells == MergedCells::Fill {
            for CoveredCells { columns, anchor } in &covered {
                self.add_row_bytes(columns.len() * anchor.as_text().len())?;
            }
        }
        let row = Row { covered, ..std::mem::take(&mut self.current_row) };

        // Rowgate wrote a rejects sheet, so the layout options for the producer's files do not apply.
        if row.line == 1
            && is_rejects_header(row.cells.iter().map(|(_, cell)| cell.as_text()))
            && let Some(options) = self.settings.options.without_layout_options()
        {
            self.settings.options = options;
        }
        if row.line <= self.settings.options.skip_rows as u64 {
            return Ok(());
        }

        let line = row.line;
        self.byte_count += row.byte_count;
        self.rows.push(row);
        if self.is_chunk_full() { self.send_chunk(line) } else { Ok(()) }
    }

    fn is_chunk_full(&self) -> bool {
        match &self.names {
            Some(names) => {
                self.byte_count >= self.settings.chunk_bytes
                    || self.rows.len() >= self.settings.max_chunk_records(names.len())
            }
            // The first chunk must contain every header candidate.
            None => {
                self.rows.len() >= MAX_HEADER_ROWS || self.byte_count >= limits::MAX_RECORD_BYTES
            }
        }
    }

    /// Removes the header and the rows above it from `rows`, and returns the column names.
    fn take_header(&mut self) -> Vec<String> {
        self.last_sent_line = self.settings.options.skip_rows as u64;
        if let Some(columns) = &self.settings.options.columns {
            return columns.clone();
        }
        let count_fields = self.settings.names.build_header_scorer();
        let score_row =
            |index: &usize| HeaderScore::new(*index, count_fields(&self.rows[*index].to_strings()));
        let Some(header_index) = (0..self.rows.len()).max_by_key(score_row) else {
            return Vec::new();
        };

        let header = self.rows[header_index].to_strings();
        self.last_sent_line = self.rows[header_index].line;
        let preamble: Vec<_> = self
            .rows
            .drain(..=header_index)
            .take(header_index)
            .map(|row| PreambleRow { cells: row.to_dense_cells(), has_fixed_width: false })
            .collect();
        self.diagnostics.extend(describe_preamble(
            &self.source,
            preamble.len(),
            contains_records(&preamble, &header, &self.settings.names),
            ("in row", self.last_sent_line),
        ));
        header
    }

    /// Clears each of `rows` that repeats `header` or violates `read.merged_cells`, and returns them.
    fn extract_rejected_rows(
        &self,
        rows: &mut [Row],
        header: &[String],
    ) -> Result<Vec<RejectedRow>> {
        let matcher = HeaderMatcher::new(header);
        let mut rejected_rows = Vec::new();
        for (row_index, row) in rows.iter_mut().enumerate() {
            let get_text = |column| row.get_cell(column).map_or("", CellValue::as_text);
            let reason = match matcher.match_row(get_text) {
                Some(HeaderMatch::Reordered) => {
                    return Err(self.add_line(Error::malformed(REORDERED_HEADER), row.line));
                }
                Some(HeaderMatch::Repeated) => Some(REPEATED_HEADER.to_owned()),
                None => row.resolve_merged_cells(self.settings.options.merged_cells, header),
            };

            if let Some(reason) = reason {
                rejected_rows.push(RejectedRow {
                    record: MalformedRecord { row: row_index, reason },
                    raw_text: serde_json::Value::from(row.to_strings()).to_string(),
                });
                row.cells.clear();
            }
        }
        Ok(rejected_rows)
    }

    /// Sends `rows`, and counts the other lines up to `last_line` as blank.
    fn send_chunk(&mut self, last_line: u64) -> Result<()> {
        let is_first = self.names.is_none();
        let mut names = self.names.take().unwrap_or_else(|| self.take_header());
        let has_header = !names.is_empty();
        let mut rows = std::mem::take(&mut self.rows);
        self.byte_count = 0;
        let rejected_rows = self.extract_rejected_rows(&mut rows, &names)?;

        // Always include one unnamed column, because a later row may be wider than the header.
        let min_column_count = names.len() + usize::from(is_first);
        let column_count = rows.iter().map(Row::column_count).fold(min_column_count, usize::max);
        names.resize(column_count.min(limits::MAX_COLUMNS), String::new());
        let (typed, missing_columns) =
            TypedDecoder::new(self.source.clone(), &names, true, &self.settings)?;
        if is_first && has_header {
            self.diagnostics.extend(missing_columns);
        }

        let lines: Vec<u64> = rows.iter().map(|row| row.line).collect();
        let blank_line_count = last_line.saturating_sub(self.last_sent_line + lines.len() as u64);
        let payload = Payload {
            text: Text { lines, blank_line_count, ..Text::default() },
            arrays: Some(self.build_arrays(&rows, &names)?),
            ..Payload::default()
        };
        self.names = Some(names);
        self.last_sent_line = last_line;
        let mut chunk = Chunk::new(payload, Arc::new(SheetDecoder { typed, rejected_rows }));
        chunk.diagnostics = std::mem::take(&mut self.diagnostics);
        self.sender.send(chunk)
    }

    /// Builds one array for each of `names`. Each value is a type tag followed by the cell's text.
    fn build_arrays(&self, rows: &[Row], names: &[String]) -> Result<RecordBatch> {
        let conversions = self.settings.names.find_conversions(names);
        let build_column = |column: usize| -> ArrayRef {
            let field_type =
                conversions[column].map_or(LogicalType::Any, |options| options.logical_type);
            let mut builder = StringBuilder::with_capacity(rows.len(), 0);
            let mut tagged_text = String::new();
            for row in rows {
                let Some(cell) = row.get_cell(column) else {
                    builder.append_null();
                    continue;
                };
                let (tag, text) = cell.to_tagged_text(field_type);
                tagged_text.clear();
                tagged_text.push(encode_mixed_tag(tag));
                tagged_text.push_str(text);
                builder.append_value(&tagged_text);
            }
            Arc::new(builder.finish())
        };
        let fields: Vec<_> = names.iter().map(|name| build_mixed_field(name)).collect();
        RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            (0..names.len()).map(build_column).collect(),
            &RecordBatchOptions::new().with_row_count(Some(rows.len())),
        )
        .context(Error::internal, &self.source)
    }
}

/// A row that is rejected before any field is converted.
struct RejectedRow {
    record: MalformedRecord,
    /// The row's cells as a JSON array, for the `_raw` column.
    raw_text: String,
}

struct SheetDecoder {
    typed: TypedDecoder,
    rejected_rows: Vec<RejectedRow>,
}

impl Decoder for SheetDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        let mut batch = self.typed.decode(payload)?;
        for RejectedRow { record, raw_text } in &self.rejected_rows {
            batch.reject_table_row(record.clone(), raw_text);
        }
        Ok(batch)
    }
}
