//! Tables that are read as Arrow arrays. Their values are rendered as text only on demand.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray},
    buffer::BooleanBuffer,
    compute::cast,
    datatypes::DataType,
};

use super::{
    Batch, Body, Layout, Table,
    render::{OutputZone, Renderer, resolve_json_tag},
    size::exceeds_size,
};
use crate::{
    json::Lexer,
    limits,
    types::{
        Cell, Tag, TextBuffer,
        extension::{Extension, decode_mixed_tag},
    },
};

/// The Arrow arrays behind a [`Table`].
#[derive(Debug)]
pub struct TypedColumns {
    /// One array for each column of the table.
    pub arrays: RecordBatch,
    /// For each column, whether some of its cells are still null placeholders.
    pub is_unrendered: Vec<bool>,
    /// Whether every value must be rendered as text.
    pub needs_text: bool,
    /// Whether a column may have another type in another batch of the source.
    pub has_varying_types: bool,
}

impl TypedColumns {
    /// Returns the extension type of `column`.
    pub fn get_extension(&self, column: usize) -> Extension<'_> {
        Extension::from_field(self.arrays.schema_ref().field(column))
    }

    /// Returns whether `column` contains JSON text.
    pub fn is_json(&self, column: usize) -> bool {
        self.get_extension(column) == Extension::Json
    }

    /// Returns the array of `column` if an output can use it without decoding its strings.
    pub fn get_passthrough_array(&self, column: usize) -> Option<&ArrayRef> {
        let is_encoded = matches!(self.get_extension(column), Extension::Json | Extension::Mixed);
        (!is_encoded).then(|| self.arrays.column(column))
    }

    /// Returns the array of `column` if it has no extension type and is not a union.
    pub fn get_plain_array(&self, column: usize) -> Option<&ArrayRef> {
        let array = self.arrays.column(column);
        let is_union = matches!(array.data_type(), DataType::Union(..));
        (self.get_extension(column) == Extension::None && !is_union).then_some(array)
    }
}

/// Returns the error message for a record above [`limits::MAX_RECORD_BYTES`].
pub fn describe_oversized_record() -> String {
    format!("a record is larger than the limit of {} MiB", limits::MAX_RECORD_BYTES >> 20)
}

impl Batch {
    /// Creates a batch from `arrays`. The two flags are those of [`TypedColumns`].
    ///
    /// Fails if the values are too large for the text of one batch.
    pub fn from_arrays(
        source: Arc<str>,
        layout: Arc<Layout>,
        arrays: RecordBatch,
        needs_text: bool,
        has_varying_types: bool,
    ) -> Result<Self, String> {
        let is_large = |array: &ArrayRef| array.get_buffer_memory_size() > limits::MAX_RECORD_BYTES;
        if arrays.columns().iter().any(is_large)
            && exceeds_size(&arrays, 2 * limits::MAX_RECORD_BYTES)
        {
            return Err(describe_oversized_record());
        }

        let row_count = arrays.num_rows();
        let mut text = String::new();
        // The columns share one buffer of nulls until they are rendered.
        let null_cells = Arc::new(vec![Cell::NULL; row_count]);
        let mut columns = vec![null_cells; arrays.num_columns()];
        let mut is_unrendered = vec![true; arrays.num_columns()];
        for (column, field) in arrays.schema_ref().fields().iter().enumerate() {
            let extension = Extension::from_field(field);
            if *field.data_type() == DataType::Utf8 || extension == Extension::Json {
                let strings = cast(arrays.column(column), &DataType::Utf8).map_err(|error| {
                    format!("cannot read column `{}` as text: {error}", field.name())
                })?;
                columns[column] = Arc::new(copy_string_cells(&strings, extension, &mut text));
                is_unrendered[column] = false;
            }
        }

        let typed = Some(TypedColumns { arrays, is_unrendered, needs_text, has_varying_types });
        let table =
            Table { layout, columns, delimiter: None, can_copy_verbatim: Vec::new(), typed };
        Ok(Self {
            text,
            records: vec![0..0; row_count],
            body: Body::Table(table),
            ..Self::empty(source)
        })
    }
}

/// Appends the strings of a view, large or dictionary `array` to `text`, and returns their cells.
///
/// Returns `None` for any other type.
fn copy_text_cells(array: &ArrayRef, text: &mut String) -> Option<Vec<Cell>> {
    match array.data_type() {
        DataType::Utf8View => Some(copy_view_cells(array.as_string_view(), text)),
        DataType::LargeUtf8 => {
            let copy_value = |value: Option<&str>| {
                let Some(value) = value else { return Cell::NULL };
                text.push_str(value);
                Cell::new(Tag::Text, text.len() - value.len()..text.len())
            };
            Some(array.as_string::<i64>().iter().map(copy_value).collect())
        }
        DataType::Dictionary(_, value_type) if value_type.is_string() => {
            copy_text_cells(&cast(array, &DataType::Utf8View).ok()?, text)
        }
        _ => None,
    }
}

fn copy_view_cells(strings: &StringViewArray, text: &mut String) -> Vec<Cell> {
    const MAX_INLINE_BYTES: usize = 12;
    let base_offset = text.len();
    let mut bytes = Vec::with_capacity(strings.len() * 2 * MAX_INLINE_BYTES);
    let copy_view = |(row, view): (usize, &u128)| {
        if strings.is_null(row) {
            return Cell::NULL;
        }
        let start = bytes.len();
        let length = *view as u32 as usize;
        if length <= MAX_INLINE_BYTES {
            // A short string follows the length in its view. A fixed-size copy avoids a `memcpy` call.
            bytes.extend_from_slice(&view.to_le_bytes()[4..]);
            bytes.truncate(start + length);
        } else {
            bytes.extend_from_slice(strings.value(row).as_bytes());
        }
        Cell::new(Tag::Text, base_offset + start..base_offset + start + length)
    };

    let cells = strings.views().iter().enumerate().map(copy_view).collect();
    text.push_str(simdutf8::basic::from_utf8(&bytes).expect("Arrow strings are valid UTF-8"));
    cells
}

/// Appends the value buffer of the `Utf8` `array` to `text` in one copy, and returns its cells.
pub(crate) fn copy_string_cells(
    array: &ArrayRef,
    extension: Extension<'_>,
    text: &mut String,
) -> Vec<Cell> {
    let strings = array.as_string::<i32>();
    let offsets = strings.value_offsets();
    let base_offset = text.len();
    let bytes = &strings.value_data()[offsets[0] as usize..offsets[offsets.len() - 1] as usize];
    text.push_str(simdutf8::basic::from_utf8(bytes).expect("Arrow strings are valid UTF-8"));

    let to_text_offset = |offset: i32| base_offset + (offset - offsets[0]) as usize;
    let mut cells: Vec<Cell> = offsets
        .windows(2)
        .map(|bounds| Cell::new(Tag::Text, to_text_offset(bounds[0])..to_text_offset(bounds[1])))
        .collect();
    if let Some(nulls) = strings.nulls() {
        for row in (!nulls.inner()).set_indices() {
            cells[row] = Cell::NULL;
        }
    }

    match extension {
        Extension::Json => decode_json_cells(&mut cells, text),
        Extension::Mixed => decode_mixed_cells(&mut cells, text),
        _ => {}
    }
    cells
}

/// Replaces each of the string `cells` with the JSON value that it contains.
fn decode_json_cells(cells: &mut [Cell], text: &mut String) {
    let mut lexer = Lexer::new(text);
    for cell in cells.iter_mut().filter(|cell| !cell.is_absent()) {
        match lexer.read_value(cell.span()) {
            // A JSON null keeps its text, by which a database load distinguishes it from SQL null.
            Ok(Cell::NULL) => *cell = Cell::new(Tag::Null, cell.span()),
            Ok(parsed) => *cell = parsed,
            // JSON that the lexer rejects, for example for a duplicate key, stays a string.
            Err(_) => {}
        }
    }
    lexer.scratch.append_to(text);
}

/// Moves the type prefix of each of the `cells` of a mixed column into its tag.
fn decode_mixed_cells(cells: &mut [Cell], text: &str) {
    for cell in cells.iter_mut().filter(|cell| !cell.is_absent()) {
        if let Some(tag) = decode_mixed_tag(cell.bytes(text))
            && !tag.is_nested()
        {
            let span = cell.span();
            *cell = Cell::new(resolve_json_tag(tag, cell.text(text)), span.start + 1..span.end);
        }
    }
}

impl Table {
    /// Renders the `rows` of an unrendered `column` into the batch's `text`, with timestamps in UTC.
    pub fn render_column(&mut self, column: usize, rows: &BooleanBuffer, text: &mut String) {
        self.render_column_in_zone(OutputZone::Utc, column, rows, text)
    }

    /// Renders the `rows` of every unrendered column into the batch's `text`.
    pub(crate) fn render_all_columns(&mut self, rows: &BooleanBuffer, text: &mut String) {
        for column in 0..self.columns.len() {
            self.render_column(column, rows, text);
        }
    }

    pub(crate) fn render_column_in_zone(
        &mut self,
        zone: OutputZone,
        column: usize,
        rows: &BooleanBuffer,
        text: &mut String,
    ) {
        let Some(typed) = self.typed.as_mut().filter(|typed| typed.is_unrendered[column]) else {
            return;
        };
        let array = typed.arrays.column(column);
        let selected_count = rows.count_set_bits();
        let is_entire_column = selected_count == rows.len();
        if !is_entire_column && selected_count == 0 {
            return;
        }
        if is_entire_column && let Some(cells) = copy_text_cells(array, text) {
            self.columns[column] = Arc::new(cells);
            typed.is_unrendered[column] = false;
            return;
        }

        let renderer = Renderer::from_field(typed.arrays.schema_ref().field(column), array, zone);
        let mut buffer = TextBuffer::appending_to(text);
        let cells = Arc::make_mut(&mut self.columns[column]);
        for row in rows.set_indices() {
            let cell = buffer.write_cell(renderer.tag(row), |out| renderer.write_value(row, out));
            let tag = resolve_json_tag(cell.tag(), buffer.get_value(cell, text).text);
            cells[row] = Cell::new(tag, cell.span());
        }
        buffer.append_to(text);
        typed.is_unrendered[column] = !is_entire_column;
    }
}
