//! Splits records with sparse keys into small batches, so that memory does not grow with rows times columns.

use std::{collections::BTreeMap, sync::Arc};

use arrow::array::{Array, ArrayRef, RecordBatch, StringBuilder, builder::ArrayBuilder};

use super::{Header, Row, Rows, arrays::append_text, build_record_batch};

/// The maximum cell count (rows times columns) of a batch. A larger batch is split.
const MAX_DENSE_CELLS: usize = 1 << 21;
/// The number of rows in each batch after a split.
const SLICE_ROWS: usize = 128;

/// Returns whether `row_count` records with `header` should be written with [`split_sparse_rows`].
pub fn is_sparse(header: &Header, row_count: usize) -> bool {
    header.may_have_more_columns && row_count * header.names.len() > MAX_DENSE_CELLS
}

/// Splits `rows` into consecutive batches, each without the text columns in which it has no value.
///
/// The first batch has every column of `header`. `typed_columns` is the result of
/// [`Rows::get_typed_columns`].
pub fn split_sparse_rows(
    rows: &dyn Rows,
    header: &Header,
    typed_columns: &[Option<ArrayRef>],
) -> Result<Vec<(Header, RecordBatch)>, String> {
    let is_text = |column_index: usize| !matches!(typed_columns.get(column_index), Some(Some(_)));
    let mut slices: Vec<BTreeMap<usize, StringBuilder>> = Vec::new();
    slices.resize_with(rows.row_count().div_ceil(SLICE_ROWS), BTreeMap::new);
    let mut row_index = 0;
    rows.visit_rows(None, &mut |row| {
        let Row::Values(values) = row else { return };
        for (column_index, value) in values.iter().enumerate() {
            if !value.tag.is_absent() && is_text(column_index) {
                let builders = &mut slices[row_index / SLICE_ROWS];
                let builder = builders.entry(column_index).or_insert_with(create_builder);
                builder.append_nulls(row_index % SLICE_ROWS - builder.len());
                append_text(builder, *value);
            }
        }
        row_index += 1;
    });

    let mut batches = Vec::new();
    for (slice_index, mut builders) in slices.into_iter().enumerate() {
        let start = slice_index * SLICE_ROWS;
        let row_count = SLICE_ROWS.min(rows.row_count() - start);
        let mut slice_header = Header {
            added_names: header.added_names,
            may_have_more_columns: true,
            ..Header::default()
        };
        let mut arrays = Vec::new();
        for column_index in 0..header.names.len() + header.added_names.len() {
            let name = header.names.get(column_index);
            if let Some(Some(array)) = typed_columns.get(column_index) {
                arrays.push(array.slice(start, row_count));
            } else if slice_index == 0 || name.is_none() || builders.contains_key(&column_index) {
                let mut builder = builders.remove(&column_index).unwrap_or_else(create_builder);
                builder.append_nulls(row_count - builder.len());
                arrays.push(Arc::new(builder.finish()));
            } else {
                continue;
            }
            slice_header.names.extend(name.cloned());
        }
        let batch = build_record_batch(slice_header.all_names(), arrays, row_count)?;
        batches.push((slice_header, batch));
    }
    Ok(batches)
}

fn create_builder() -> StringBuilder {
    StringBuilder::with_capacity(SLICE_ROWS, 0)
}
