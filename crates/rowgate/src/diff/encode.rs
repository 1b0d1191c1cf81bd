//! Encodes the records of a batch as canonical rows.
//!
//! It processes a window of a few hundred records at a time. Each column is encoded in its own
//! loop, and the rows are then assembled from the encoded columns.

use std::collections::{BTreeMap, btree_map::Entry};

use arrow::{
    array::{
        Array, ArrayRef, ArrowPrimitiveType, AsArray,
        types::{Date32Type, Decimal128Type, Int64Type, TimestampMicrosecondType},
    },
    buffer::{BooleanBuffer, NullBuffer},
    compute::cast,
    datatypes::{DataType, TimeUnit},
};
use rowgate_core::{
    batch::{Batch, Body},
    types::{Cell, Cells, Tag},
};

use super::{
    DiffOptions,
    columns::{ColumnMatcher, ComparedColumn},
    row::{ColumnBuffers, EncodedColumn, EncodedRows},
};
use crate::{
    Error,
    compare::{Codec, ComparisonType, Datum, MAX_SMALL_MAGNITUDE, MAX_SMALL_SCALE},
    scan::{BatchColumn, ColumnStorage, Scan, format_position, get_undeclared_members},
};

/// The number of rows that are encoded at a time. It is small enough that the encoded columns stay
/// in the L1 cache, and that a rare JSON member adds a column to few rows.
const WINDOW_ROWS: usize = 256;

/// Encodes the batches of one side.
pub struct RowEncoder<'d> {
    pub side_index: usize,
    pub scan: &'d Scan,
    pub matcher: &'d ColumnMatcher<'d>,
    pub options: &'d DiffOptions,
}

/// The compared columns of one batch.
struct BatchColumns {
    /// The columns that have a value for every row, ordered by pair index.
    dense: Vec<(ComparedColumn, ColumnValues)>,
    /// The undeclared members of JSON records, by member index. `None` is not compared.
    sparse: Vec<Option<ComparedColumn>>,
}

/// The values of one dense column.
enum ColumnValues {
    Cells(Cells),
    /// A JSON column, and its SQL nulls. Any other null cell is the JSON value `null`.
    Json(Cells, Option<NullBuffer>),
    /// An array that is encoded directly, because parsing its text would produce the same values.
    Array(ArrayRef),
}

impl RowEncoder<'_> {
    /// Encodes the rows of `batch` that are set in `row_mask`, and then its malformed records, and
    /// passes them to `consume_rows` in windows. `sequence` is the batch's sequence number.
    pub fn encode_batch(
        &self,
        sequence: u64,
        mut batch: Batch,
        row_mask: &BooleanBuffer,
        mut consume_rows: impl FnMut(&EncodedRows) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let columns = self.load_columns(&mut batch)?;
        // Without a key, every column is a key column.
        let key_column_count = match self.options.key.len() {
            0 => usize::MAX,
            count => count,
        };

        let row_indexes: Vec<u32> = row_mask.set_indices_u32().collect();
        let mut pool = Vec::new();
        let mut rows = EncodedRows::default();
        for window in row_indexes.chunks(WINDOW_ROWS) {
            let window_buffers = match batch.body {
                Body::Table(_) => self.encode_table_window(&batch, &columns, window, &mut pool),
                Body::Objects(_) => {
                    self.encode_object_window(&batch, &columns, window, &mut pool)?
                }
            };
            rows.assemble_rows(window_buffers, key_column_count, window.len());
            consume_rows(&rows)?;
        }

        let mut find_line = batch.build_line_finder();
        for record in &batch.malformed {
            let position = format_position(&batch, find_line(record.row));
            rows.set_unreadable_row(
                [self.side_index as i64, sequence as i64, record.row as i64],
                &format!("{position}: {}", record.reason),
                batch.record_text(record.row),
            );
            consume_rows(&rows)?;
        }
        Ok(())
    }

    fn load_columns(&self, batch: &mut Batch) -> Result<BatchColumns, Error> {
        let batch_columns = BatchColumn::list_all(batch, self.scan.plan.fields.names());
        let compared_columns = self.matcher.resolve_columns(self.side_index, &batch_columns)?;

        let mut dense = Vec::new();
        let mut sparse = Vec::new();
        for (column, compared) in batch_columns.iter().zip(compared_columns) {
            if matches!(column.storage, ColumnStorage::Member) {
                sparse.push(compared);
            } else if let Some(compared) = compared {
                let values = ColumnValues::from_column(column, &compared.codec, batch);
                dense.push((compared, values));
            }
        }
        dense.sort_by_key(|(column, _)| column.index);

        let has_duplicate =
            dense.array_windows().any(|[(first, _), (second, _)]| first.index == second.index);
        if has_duplicate && matches!(batch.body, Body::Table(_)) {
            return Err(build_duplicate_column_error(batch));
        }
        Ok(BatchColumns { dense, sparse })
    }

    fn encode_table_window<'b>(
        &self,
        batch: &Batch,
        columns: &BatchColumns,
        window: &[u32],
        pool: &'b mut Vec<ColumnBuffers>,
    ) -> &'b mut [ColumnBuffers] {
        let window_buffers = borrow_buffers(pool, columns.dense.len());
        for ((column, values), buffers) in columns.dense.iter().zip(window_buffers.iter_mut()) {
            let mut encoder = CellEncoder::new(batch, column, self.options, buffers);
            let row_indexes = window.iter().map(|row_index| *row_index as usize);
            match values {
                ColumnValues::Cells(cells) => {
                    encoder.encode_cells(row_indexes.map(|row_index| cells[row_index]))
                }
                ColumnValues::Json(cells, sql_nulls) => {
                    encoder.encode_json_cells(cells, sql_nulls.as_ref(), row_indexes)
                }
                ColumnValues::Array(array) => encode_array(array, window, encoder.compared),
            }
        }
        window_buffers
    }

    fn encode_object_window<'b>(
        &self,
        batch: &Batch,
        columns: &BatchColumns,
        window: &[u32],
        pool: &'b mut Vec<ColumnBuffers>,
    ) -> Result<&'b mut [ColumnBuffers], Error> {
        let gathered = gather_object_cells(batch, columns, window)?;
        let window_buffers = borrow_buffers(pool, gathered.len());
        for ((column, cells), buffers) in gathered.values().zip(window_buffers.iter_mut()) {
            CellEncoder::new(batch, column, self.options, buffers)
                .encode_cells(cells.iter().copied());
        }
        Ok(window_buffers)
    }
}

/// Returns `count` buffers from `pool`, which only grows, so that windows reuse the allocations.
fn borrow_buffers(pool: &mut Vec<ColumnBuffers>, count: usize) -> &mut [ColumnBuffers] {
    if pool.len() < count {
        pool.resize_with(count, ColumnBuffers::default);
    }
    &mut pool[..count]
}

fn build_duplicate_column_error(batch: &Batch) -> Error {
    Error::InvalidData(format!(
        "{}: two columns match the same name, because names are case-insensitive; map or ignore \
         one",
        batch.source
    ))
}

/// By pair index: a column, and its cell for each row of a window.
type GatheredColumns<'c> = BTreeMap<usize, (&'c ComparedColumn, Vec<Cell>)>;

/// Transposes the JSON objects of `window` into columns. A member that none of them has is omitted.
fn gather_object_cells<'c>(
    batch: &Batch,
    columns: &'c BatchColumns,
    window: &[u32],
) -> Result<GatheredColumns<'c>, Error> {
    const UNASSIGNED: u32 = u32::MAX;

    let mut cell_columns: Vec<(&ComparedColumn, Vec<Cell>)> = Vec::new();
    for (column, values) in &columns.dense {
        if let ColumnValues::Cells(cells) = values {
            let window_cells = window.iter().map(|row_index| cells[*row_index as usize]);
            cell_columns.push((column, window_cells.collect()));
        }
    }

    // For each undeclared member, its index in `cell_columns`.
    let mut column_indexes = vec![UNASSIGNED; columns.sparse.len()];
    for (window_index, row_index) in window.iter().enumerate() {
        for (member_index, cell) in get_undeclared_members(batch, *row_index as usize) {
            let Some(column) = &columns.sparse[*member_index as usize] else { continue };
            let column_index = &mut column_indexes[*member_index as usize];
            if *column_index == UNASSIGNED {
                *column_index = cell_columns.len() as u32;
                cell_columns.push((column, vec![Cell::MISSING; window.len()]));
            }
            let (_, cells) = &mut cell_columns[*column_index as usize];
            cells[window_index] = *cell;
        }
    }

    let mut gathered = GatheredColumns::new();
    for (column, cells) in cell_columns {
        match gathered.entry(column.index) {
            Entry::Vacant(entry) => _ = entry.insert((column, cells)),
            // Different records may write one name in different letter cases.
            Entry::Occupied(mut entry) => merge_cells(batch, &mut entry.get_mut().1, cells)?,
        }
    }
    Ok(gathered)
}

/// Copies the present `cells` into `merged`. Fails if a row has a value in both.
fn merge_cells(batch: &Batch, merged: &mut [Cell], cells: Vec<Cell>) -> Result<(), Error> {
    for (merged_cell, cell) in merged.iter_mut().zip(cells) {
        if merged_cell.is_absent() {
            *merged_cell = cell;
        } else if !cell.is_absent() {
            return Err(build_duplicate_column_error(batch));
        }
    }
    Ok(())
}

impl ColumnValues {
    fn from_column(column: &BatchColumn, codec: &Codec, batch: &mut Batch) -> Self {
        if let Some(array) = column.get_array(batch)
            && let Some(array) = to_encodable_array(array, codec)
        {
            return Self::Array(array);
        }
        if let Some(array) = column.get_json_array(batch) {
            let sql_nulls = array.nulls().cloned();
            return Self::Json(column.load_cells(batch), sql_nulls);
        }
        Self::Cells(column.load_cells(batch))
    }
}

/// Returns `array` in a type that [`encode_array`] supports, or `None` if it must be read as text.
fn to_encodable_array(array: &ArrayRef, codec: &Codec) -> Option<ArrayRef> {
    let is_small = |unscaled: i128| unscaled.unsigned_abs() <= u128::from(MAX_SMALL_MAGNITUDE);
    let is_encodable = match (codec.kind, array.data_type()) {
        (ComparisonType::Number, data_type) if data_type.is_signed_integer() => {
            let integers = cast(array, &DataType::Int64).ok()?;
            let values = integers.as_primitive::<Int64Type>().values();
            return values.iter().all(|value| is_small((*value).into())).then_some(integers);
        }
        (ComparisonType::Number, DataType::Decimal128(_, scale)) => {
            let values = array.as_primitive::<Decimal128Type>().values();
            (0..=MAX_SMALL_SCALE as i8).contains(scale)
                && values.iter().all(|value| is_small(*value))
        }
        (ComparisonType::Date, DataType::Date32) => true,
        (ComparisonType::Instant, DataType::Timestamp(TimeUnit::Microsecond, zone)) => {
            zone.is_some() || codec.zone().name == "+00:00"
        }
        _ => false,
    };
    is_encodable.then(|| array.clone())
}

/// Encodes the rows `window` of an array that [`to_encodable_array`] returned.
fn encode_array(array: &ArrayRef, window: &[u32], output: &mut EncodedColumn) {
    match array.data_type() {
        DataType::Int64 => encode_primitives::<Int64Type>(array, window, output, |integer| {
            Datum::from_scaled(integer, 0)
        }),
        DataType::Decimal128(_, scale) => {
            encode_primitives::<Decimal128Type>(array, window, output, |unscaled| {
                Datum::from_scaled(unscaled as i64, *scale as usize)
            })
        }
        DataType::Date32 => {
            encode_primitives::<Date32Type>(array, window, output, |days| Some(Datum::Date(days)))
        }
        _ => encode_primitives::<TimestampMicrosecondType>(array, window, output, |micros| {
            Some(Datum::from_micros(micros, 0))
        }),
    }
}

fn encode_primitives<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    window: &[u32],
    output: &mut EncodedColumn,
    to_datum: impl Fn(T::Native) -> Option<Datum<'static>>,
) {
    let array = array.as_primitive::<T>();
    for row_index in window.iter().map(|row_index| *row_index as usize) {
        let datum = if array.is_valid(row_index) { to_datum(array.value(row_index)) } else { None };
        output.push(datum.unwrap_or(Datum::Null));
    }
}

/// Encodes the cells of one column for one window.
struct CellEncoder<'a> {
    batch: &'a Batch,
    codec: &'a Codec,
    options: &'a DiffOptions,
    compared: &'a mut EncodedColumn,
    original: &'a mut EncodedColumn,
}

impl<'a> CellEncoder<'a> {
    /// Clears `buffers`, and encodes into them.
    fn new(
        batch: &'a Batch,
        column: &'a ComparedColumn,
        options: &'a DiffOptions,
        ColumnBuffers { compared, original }: &'a mut ColumnBuffers,
    ) -> Self {
        compared.reset(column.index);
        original.reset(column.index);
        Self { batch, codec: &column.codec, options, compared, original }
    }

    fn encode_cells(&mut self, cells: impl Iterator<Item = Cell>) {
        if self.options.trim || self.options.ignore_case || !self.codec.has_default_formats {
            for cell in cells {
                self.encode_slow_path(cell);
            }
            return;
        }

        // A constant argument specializes the inlined loop for each of the most common types.
        match self.codec.kind {
            ComparisonType::Unknown | ComparisonType::Text => self.encode_text_cells(cells),
            ComparisonType::Number => self.encode_fast_path(cells, ComparisonType::Number),
            ComparisonType::Instant => self.encode_fast_path(cells, ComparisonType::Instant),
            kind => self.encode_fast_path(cells, kind),
        }
    }

    fn encode_text_cells(&mut self, cells: impl Iterator<Item = Cell>) {
        let text = self.batch.text.as_str();
        let textual_tags = Tag::build_mask(Tag::is_textual);
        for cell in cells {
            if let Some(block) = cell.padded_block(text)
                && textual_tags >> cell.tag_code() & 1 == 1
            {
                self.compared.push_text(block, cell.span().len());
            } else {
                self.encode_slow_path(cell);
            }
        }
    }

    fn encode_json_cells(
        &mut self,
        cells: &[Cell],
        sql_nulls: Option<&NullBuffer>,
        row_indexes: impl Iterator<Item = usize>,
    ) {
        for row_index in row_indexes {
            let cell = cells[row_index];
            if cell.is_absent() && sql_nulls.is_none_or(|nulls| nulls.is_valid(row_index)) {
                self.compared.push(Datum::Json("null"));
            } else {
                self.encode_slow_path(cell);
            }
        }
    }

    #[inline(always)]
    fn encode_fast_path(&mut self, cells: impl Iterator<Item = Cell>, kind: ComparisonType) {
        let text = self.batch.text.as_str();
        let codec = self.codec;
        let fast_path_tags =
            Tag::build_mask(|tag| codec.has_fast_path(BatchColumn::resolve_tag(self.batch, tag)));
        for cell in cells {
            if fast_path_tags >> cell.tag_code() & 1 == 1
                && let Some(datum) = codec.decode_fast_path(kind, cell.bytes(text))
            {
                self.compared.push(datum);
            } else {
                self.encode_slow_path(cell);
            }
        }
    }

    #[inline(never)]
    fn encode_slow_path(&mut self, cell: Cell) {
        let mut buffer = Vec::new();
        let datum = self.codec.decode_value(BatchColumn::get_value(self.batch, cell), &mut buffer);

        let DiffOptions { trim, ignore_case, .. } = *self.options;
        if let Datum::Text(text) = datum
            && (trim || ignore_case)
            && cell.tag() != Tag::Literal
        {
            self.encode_normalized_text(text);
        } else {
            self.compared.push(datum);
        }
    }

    /// Applies `trim` and `ignore_case`, and keeps the original `text` if they change it.
    fn encode_normalized_text(&mut self, text: &str) {
        let trimmed = if self.options.trim { text.trim() } else { text };
        // Uppercasing first makes ß equal to ss, and the two lowercase sigmas equal.
        let case_folded = self.options.ignore_case.then(|| trimmed.to_uppercase().to_lowercase());
        let normalized = case_folded.as_deref().unwrap_or(trimmed);

        if normalized != text {
            self.original.pad_with_nulls(self.compared.value_count());
            self.original.push(Datum::Text(text));
        }
        self.compared.push(Datum::Text(normalized));
    }
}
