//! Sizes batches by their decoded bytes, which an encoding can make far larger than the file.

use std::sync::Arc;

use parquet::{
    basic::{Encoding, Type as PhysicalType},
    column::reader::ColumnReaderImpl,
    data_type::ByteArrayType,
    errors::Result,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData},
        reader::ChunkReader,
        serialized_reader::SerializedPageReader,
    },
};

/// The maximum total size of a column chunk's strings for which they are copied during decoding.
const MAX_COPIED_CHUNK_BYTES: i64 = 32 << 20;
/// The size of the repetition and definition levels of one value.
const LEVEL_BYTES: i64 = 4;
/// The number of rows that `measure_strings` decodes at a time.
const MEASURED_BATCH_ROWS: usize = 16;

/// Whether copying a dictionary value for each of its rows could exhaust memory.
pub fn needs_views(metadata: &ParquetMetaData) -> bool {
    let mut chunks = metadata.row_groups().iter().flat_map(RowGroupMetaData::columns);
    chunks.any(|chunk| {
        chunk.column_type() == PhysicalType::BYTE_ARRAY
            && chunk
                .unencoded_byte_array_data_bytes()
                .is_none_or(|bytes| bytes > MAX_COPIED_CHUNK_BYTES)
    })
}

/// Estimates the mean decoded size of a row of `group`, in bytes.
pub fn estimate_row_bytes(
    file: &(impl ChunkReader + Clone + 'static),
    group: &RowGroupMetaData,
) -> Result<usize> {
    let mut group_bytes: i64 = 0;
    for chunk in group.columns() {
        let is_prefix_encoded = chunk.column_type() == PhysicalType::BYTE_ARRAY
            && chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY);
        // Views cannot share a value that is built from a prefix of the previous one, and pyarrow's
        // size statistics count only the suffixes.
        let string_bytes = if is_prefix_encoded {
            measure_strings(file, chunk, group.num_rows())?
        } else {
            chunk.unencoded_byte_array_data_bytes().unwrap_or(0)
        };
        let value_width = i64::from(chunk.column_descr().type_length()).max(LEVEL_BYTES);
        let fixed_bytes = chunk.num_values().saturating_mul(value_width);
        let chunk_bytes = chunk.uncompressed_size().max(string_bytes).max(fixed_bytes);
        group_bytes = group_bytes.saturating_add(chunk_bytes);
    }
    Ok((group_bytes / group.num_rows().max(1)).max(1) as usize)
}

/// Decodes `chunk` in small batches, and returns the total length of its values.
fn measure_strings(
    file: &(impl ChunkReader + Clone + 'static),
    chunk: &ColumnChunkMetaData,
    row_count: i64,
) -> Result<i64> {
    let pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, row_count as usize, None)?;
    let mut reader =
        ColumnReaderImpl::<ByteArrayType>::new(chunk.column_descr_ptr(), Box::new(pages));
    let mut total_bytes = 0;
    loop {
        let mut values = Vec::new();
        let (_, _, level_count) = reader.read_records(
            MEASURED_BATCH_ROWS,
            Some(&mut Vec::new()),
            Some(&mut Vec::new()),
            &mut values,
        )?;
        if level_count == 0 {
            return Ok(total_bytes);
        }
        total_bytes += values.iter().map(|value| value.len() as i64).sum::<i64>();
    }
}
