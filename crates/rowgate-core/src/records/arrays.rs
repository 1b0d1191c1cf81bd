//! Builds and serializes Arrow record batches.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringBuilder},
    datatypes::{Field, Schema},
    ipc::{reader::StreamReader, writer::StreamWriter},
};

use super::{Row, Rows};
use crate::{json, types::Value};

/// Builds a batch of `row_count` rows whose nullable columns are `arrays`, with these `names`.
pub fn build_record_batch(
    names: impl IntoIterator<Item = String>,
    arrays: Vec<ArrayRef>,
    row_count: usize,
) -> Result<RecordBatch, String> {
    let fields: Vec<Field> = names
        .into_iter()
        .zip(&arrays)
        .map(|(name, array)| Field::new(name, array.data_type().clone(), true))
        .collect();
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
        .map_err(|error| error.to_string())
}

/// Serializes `batch` in the Arrow IPC streaming format.
pub fn to_ipc(batch: &RecordBatch) -> Result<Vec<u8>, String> {
    let encode = || {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        writer.into_inner()
    };
    encode().map_err(|error| error.to_string())
}

/// Deserializes the first batch of the Arrow IPC stream in `bytes`, if it has one.
pub fn from_ipc(bytes: &[u8]) -> Result<Option<RecordBatch>, String> {
    let reader = StreamReader::try_new(bytes, None);
    reader.and_then(|mut reader| reader.next().transpose()).map_err(|error| error.to_string())
}

/// Builds a string array for each column of `rows`. Values other than strings become JSON text.
pub fn build_text_arrays(rows: &(impl Rows + ?Sized)) -> Vec<ArrayRef> {
    let header = rows.header();
    let column_count = header.names.len() + header.added_names.len();
    let mut builders: Vec<_> =
        (0..column_count).map(|_| StringBuilder::with_capacity(rows.row_count(), 0)).collect();
    rows.visit_rows(None, &mut |row| {
        let Row::Values(values) = row else { return };
        for (builder, value) in builders.iter_mut().zip(values) {
            append_text(builder, *value);
        }
    });
    builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect()
}

/// Appends the text of `value` to `builder`. A nested value becomes single-line JSON.
pub(super) fn append_text(builder: &mut StringBuilder, value: Value<'_>) {
    if value.tag.is_nested() {
        let mut compact = Vec::new();
        json::write_compact(&mut compact, value.text);
        builder.append_value(String::from_utf8_lossy(&compact));
    } else {
        builder.append_option((!value.tag.is_absent()).then_some(value.text));
    }
}
