//! The sink for CSV and TSV.
//!
//! The header is written first, but the last record may add a column. If that can happen, rows are
//! spooled to a temporary file and are rewritten under the final header at the end.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use indexmap::IndexSet;
use rowgate_core::{
    limits,
    records::{Escaping, Header, Row, Rows},
};

use super::{encode::RowEncoder, header::parse_cells, scan::Dialect};
use crate::{
    error::{Error, Result},
    formats::{
        FileOutput,
        header_search::{HeaderMatcher, describe_record_equal_to_header},
    },
    sink::{Append, Sink},
    source::spool::Spool,
    storage::target::Target,
};

/// The initial capacity of a chunk's buffer, for each row.
const ESTIMATED_ROW_BYTES: usize = 128;
/// The buffer size above which remapped rows are written.
const REMAP_BUFFER_BYTES: usize = 1 << 20;

pub struct Writer {
    encoder: RowEncoder,
    name: String,
    has_multiple_sources: bool,
    spool_directory: PathBuf,
    state: Mutex<State>,
}

struct State {
    target: Target,
    has_written_header: bool,
    spooled_rows: Option<SpooledRows>,
}

/// The lines of one chunk.
struct EncodedRows {
    header: Header,
    escaping: Escaping,
    /// The result of [`format_lone_null`].
    lone_null: &'static [u8],
    bytes: Vec<u8>,
}

impl Writer {
    pub fn new(output: FileOutput<'_>, delimiter: u8) -> Self {
        Self {
            encoder: RowEncoder::new(delimiter),
            name: output.target.name.clone(),
            has_multiple_sources: output.options.has_multiple_sources,
            spool_directory: output.spool_directory,
            state: Mutex::new(State {
                target: output.target,
                has_written_header: false,
                spooled_rows: None,
            }),
        }
    }

    /// Returns the lines of `rows`, with `lone_null` in place of an empty line.
    fn encode_lines(&self, rows: &dyn Rows, lone_null: &[u8]) -> Vec<u8> {
        let encoder = &self.encoder;
        let mut bytes = Vec::with_capacity(rows.row_count() * ESTIMATED_ROW_BYTES);
        if let Some(grid) = rows.as_grid(encoder.delimiter)
            && grid.columns.len() > 1
        {
            encoder.write_grid(grid, &mut bytes);
            return bytes;
        }

        let escaping = rows.escaping();
        rows.visit_rows(Some(encoder.delimiter), &mut |row| {
            let row_start = bytes.len();
            match row {
                Row::Values(values) => escaping.escape_row(values, |values| {
                    encoder.write_row(Row::Values(values), &mut bytes)
                }),
                Row::Line(..) => encoder.write_row(row, &mut bytes),
            }
            end_row(row_start, lone_null, &mut bytes);
        });
        bytes
    }

    /// Fails if the CSV reader would reject one of the lines in `bytes`, which encode `rows`.
    fn verify_readable(&self, rows: &dyn Rows, header: &Header, bytes: &[u8]) -> Result<()> {
        if memchr::memchr(0, bytes).is_some() {
            let message =
                "a value contains U+0000, which CSV cannot represent; write JSON Lines or Parquet";
            return Err(Error::incompatible_data(message));
        }
        if rows.has_only_text_columns() && self.repeats_header(header, bytes) {
            return Err(Error::incompatible_data(describe_record_equal_to_header()));
        }
        Ok(())
    }

    /// Whether the CSV reader would parse one of the lines in `bytes` as a repeat of `header`.
    fn repeats_header(&self, header: &Header, bytes: &[u8]) -> bool {
        let delimiter = self.encoder.delimiter;
        let dialect = Dialect { delimiter, quote: Some(b'"') };
        let matcher = HeaderMatcher::new(&header.all_names());
        let has_quoted_name =
            self.encoder.format_header_line(header, Escaping::None).contains(&b'"');

        let mut line_start = 0;
        for line_end in memchr::memchr_iter(b'\n', bytes) {
            let line = &bytes[line_start..line_end];
            line_start = line_end + 1;
            let first_cell = line.split(|byte| *byte == delimiter).next().unwrap_or_default();
            if !has_quoted_name && !matcher.may_match(first_cell) {
                continue;
            }
            let cells = parse_cells(line, dialect);
            if matcher.match_row(|column| cells.get(column).map_or("", String::as_str)).is_some() {
                return true;
            }
        }
        false
    }

    fn write_rows(&self, rows: EncodedRows) -> Result<()> {
        let mut state = self.state.lock().expect("no writer has panicked");
        if !state.has_written_header {
            state.has_written_header = true;
            let header_line = self.encoder.format_header_line(&rows.header, rows.escaping);
            state.target.write_bytes(&header_line)?;
        }
        state.target.write_bytes(&rows.bytes)
    }

    fn spool_rows(&self, rows: EncodedRows) -> Result<()> {
        let state = &mut *self.state.lock().expect("no writer has panicked");
        let spooled_rows = match &mut state.spooled_rows {
            Some(spooled_rows) => spooled_rows,
            None => state.spooled_rows.insert(SpooledRows::new(&self.spool_directory, &rows)?),
        };
        spooled_rows.push_rows(rows, &self.name)
    }
}

impl Sink for Writer {
    fn encode<'s>(&'s self, rows: &dyn Rows) -> Result<Append<'s>> {
        let header = rows.header();
        let escaping = rows.escaping();
        let lone_null = format_lone_null(rows, &header);
        let is_spooled = header.may_have_more_columns || self.has_multiple_sources;

        // A spooled row gets `lone_null` later, if the final header still has one column.
        let bytes = self.encode_lines(rows, if is_spooled { b"" } else { lone_null });
        if escaping == Escaping::None {
            self.verify_readable(rows, &header, &bytes)
                .map_err(|error| error.within(&self.name))?;
        }

        let rows = EncodedRows { header, escaping, lone_null, bytes };
        Ok(Box::new(move || if is_spooled { self.spool_rows(rows) } else { self.write_rows(rows) }))
    }

    fn prepare_commit(&mut self) -> Result<()> {
        let state = self.state.get_mut().expect("no writer has panicked");
        if let Some(spooled_rows) = state.spooled_rows.take() {
            spooled_rows.write_to(&mut state.target, &self.encoder)?;
        }
        state.target.prepare_commit()
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.state.into_inner().expect("no writer has panicked").target.commit()
    }
}

/// Chunks of lines on disk, each under its own header.
struct SpooledRows {
    spool: Spool,
    /// The union of the chunks' data columns.
    names: IndexSet<String>,
    /// The columns that Rowgate appends to every row, such as `error_reason`.
    metadata_columns: &'static [&'static str],
    escaping: Escaping,
    /// One for each entry of `spool`.
    segments: Vec<Segment>,
}

struct Segment {
    /// For each cell of a row, the index of its column in the final header.
    column_indexes: Vec<usize>,
    lone_null: &'static [u8],
}

impl SpooledRows {
    fn new(directory: &Path, first_rows: &EncodedRows) -> Result<Self> {
        Ok(Self {
            spool: Spool::new(directory.to_owned())?,
            names: IndexSet::new(),
            metadata_columns: first_rows.header.added_names,
            escaping: first_rows.escaping,
            segments: Vec::new(),
        })
    }

    fn push_rows(&mut self, rows: EncodedRows, output_name: &str) -> Result<()> {
        let names = rows.header.names.into_iter();
        let column_indexes = names.map(|name| self.names.insert_full(name).0).collect();
        if self.names.len() > limits::MAX_COLUMNS {
            return Err(Error::too_many_columns().within(output_name));
        }
        self.segments.push(Segment { column_indexes, lone_null: rows.lone_null });
        self.spool.push(&rows.bytes)
    }

    /// Writes the final header, and then every row under it.
    fn write_to(mut self, target: &mut Target, encoder: &RowEncoder) -> Result<()> {
        let data_width = self.names.len();
        let width = data_width + self.metadata_columns.len();
        let header = Header {
            names: self.names.into_iter().collect(),
            added_names: self.metadata_columns,
            may_have_more_columns: false,
        };
        target.write_bytes(&encoder.format_header_line(&header, self.escaping))?;

        for mut segment in self.segments {
            let lines = self.spool.pop()?;
            if width > 1 && segment.column_indexes.iter().copied().eq(0..data_width) {
                target.write_bytes(&lines)?;
            } else {
                segment.column_indexes.extend(data_width..width);
                segment.remap_columns(&lines, width, encoder.delimiter, target)?;
            }
        }
        Ok(())
    }
}

impl Segment {
    /// Writes `lines` with each cell moved to its index among `width` columns.
    fn remap_columns(
        &self,
        lines: &[u8],
        width: usize,
        delimiter: u8,
        target: &mut Target,
    ) -> Result<()> {
        let mut output = Vec::new();
        let mut cells: Vec<&[u8]> = vec![&[]; width];
        let mut cell_start = 0;
        let mut cell_index = 0;
        let mut is_in_quotes = false;
        for offset in memchr::memchr3_iter(delimiter, b'"', b'\n', lines) {
            let byte = lines[offset];
            is_in_quotes ^= byte == b'"';
            if is_in_quotes || byte == b'"' {
                continue;
            }
            if let Some(&column_index) = self.column_indexes.get(cell_index) {
                cells[column_index] = &lines[cell_start..offset];
            }
            cell_start = offset + 1;
            cell_index += 1;
            if byte != b'\n' {
                continue;
            }

            let row_start = output.len();
            for (column_index, cell) in cells.iter().enumerate() {
                if column_index > 0 {
                    output.push(delimiter);
                }
                output.extend_from_slice(cell);
            }
            end_row(row_start, self.lone_null, &mut output);
            cell_index = 0;
            if output.len() > REMAP_BUFFER_BYTES {
                target.write_bytes(&output)?;
                output.clear();
            }
        }
        target.write_bytes(&output)
    }
}

/// Returns the line for a null in a table of one column.
///
/// An empty line would be skipped as blank, so `""` is used. In a text column that would be an
/// empty string, so there the line stays empty.
fn format_lone_null(rows: &dyn Rows, header: &Header) -> &'static [u8] {
    let has_one_column = header.names.len() + header.added_names.len() == 1;
    if has_one_column && !rows.has_only_text_columns() { b"\"\"" } else { b"" }
}

/// Ends the row that starts at `row_start` in `output`.
#[inline]
fn end_row(row_start: usize, lone_null: &[u8], output: &mut Vec<u8>) {
    if output.len() == row_start {
        output.extend_from_slice(lone_null);
    }
    output.push(b'\n');
}
