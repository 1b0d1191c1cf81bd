//! Splits Arrow batches of any size into chunks of a bounded size.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, MutableArrayData, RecordBatch, RecordBatchOptions, make_array},
    datatypes::SchemaRef,
};
use rowgate_core::{
    batch::{size::exceeds_size, typed::describe_oversized_record},
    limits,
};

use super::{ChunkSender, TypedDecoder, list_field_names};
use crate::{
    error::{Context, Error, Result},
    source::{Chunk, Payload, ReadSettings, Source, SourceDiagnostic},
};

/// A [`Source`] over an iterator of Arrow batches. Its first chunk is empty, and carries the schema.
pub struct SlicedSource<I> {
    batches: I,
    /// A stack of the unread slices of the last batch, with the earliest rows on top.
    pending_slices: Vec<RecordBatch>,
    decoder: Arc<TypedDecoder>,
    diagnostics: Vec<SourceDiagnostic>,
    max_rows: usize,
    max_bytes: usize,
}

impl<I: Iterator<Item = Result<RecordBatch>>> SlicedSource<I> {
    /// `types_vary` says whether a column's type may differ between batches.
    pub fn new(
        source: Arc<str>,
        schema: SchemaRef,
        batches: I,
        types_vary: bool,
        settings: &ReadSettings,
    ) -> Result<Self> {
        let (mut decoder, diagnostics) =
            TypedDecoder::new(source, &list_field_names(&schema), types_vary, settings)?;
        decoder.exclude_unsupported_columns(&schema, settings)?;
        Ok(Self {
            batches,
            decoder: Arc::new(decoder),
            diagnostics,
            // Larger than for text, since an output data frame has a fixed cost for each chunk.
            max_rows: 3 * settings.max_chunk_records(schema.fields().len()),
            max_bytes: 32 * settings.chunk_bytes,
            pending_slices: vec![RecordBatch::new_empty(schema)],
        })
    }

    /// Casts each chunk to `schema` as it is decoded, when it is small enough to copy its views.
    pub fn cast_chunks_to(mut self, schema: SchemaRef) -> Self {
        let decoder = Arc::get_mut(&mut self.decoder).expect("no chunk has been read");
        decoder.cast_schema.get_or_insert(schema);
        self
    }

    /// Sends every chunk to `sender`.
    pub fn send_chunks(mut self, sender: &ChunkSender) -> Result<()> {
        while let Some(chunk) = self.read_chunk()? {
            // Only a chunk of one record can exceed `max_bytes`.
            let is_oversized = chunk.payload.arrays.as_ref().is_some_and(|arrays| {
                arrays.num_rows() == 1 && exceeds_size(arrays, self.max_bytes)
            });
            if is_oversized {
                sender.send_and_wait(chunk)?;
            } else {
                sender.send(chunk)?;
            }
        }
        Ok(())
    }

    fn read_chunk(&mut self) -> Result<Option<Chunk>> {
        while let Some(slice) = self.pop_slice()? {
            let row_count = slice.num_rows();
            if row_count == 1 && exceeds_size(&slice, limits::MAX_RECORD_BYTES) {
                let error = Error::limit_exceeded(describe_oversized_record());
                return Err(error.within(&self.decoder.source));
            }
            let fits_chunk = row_count <= 1
                || row_count <= self.max_rows && !exceeds_size(&slice, self.max_bytes);
            if fits_chunk {
                return self.build_chunk(&slice).map(Some);
            }

            let head_rows = self.max_rows.min(row_count.div_ceil(2));
            self.pending_slices.push(slice.slice(head_rows, row_count - head_rows));
            self.pending_slices.push(slice.slice(0, head_rows));
        }
        Ok(None)
    }

    fn pop_slice(&mut self) -> Result<Option<RecordBatch>> {
        match self.pending_slices.pop() {
            Some(slice) => Ok(Some(slice)),
            None => self.batches.next().transpose(),
        }
    }

    fn build_chunk(&mut self, slice: &RecordBatch) -> Result<Chunk> {
        let arrays = compact_batch(slice).context(Error::malformed, &self.decoder.source)?;
        let payload = Payload { arrays: Some(arrays), ..Payload::default() };
        let diagnostics = std::mem::take(&mut self.diagnostics);
        Ok(Chunk { diagnostics, ..Chunk::new(payload, self.decoder.clone()) })
    }
}

impl<I: Iterator<Item = Result<RecordBatch>> + Send> Source for SlicedSource<I> {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        self.read_chunk()
    }
}

/// Splits `batches` into chunks, as [`SlicedSource`] does, and sends them to `sender`.
pub fn send_batches(
    source: Arc<str>,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    types_vary: bool,
    settings: &ReadSettings,
    sender: &ChunkSender,
) -> Result<()> {
    SlicedSource::new(source, schema, batches, types_vary, settings)?.send_chunks(sender)
}

/// Copies the nested columns of a slice. Otherwise their child arrays keep the items of the rows
/// outside the slice, which every later step would process.
fn compact_batch(batch: &RecordBatch) -> arrow::error::Result<RecordBatch> {
    let columns = batch.columns().iter().map(compact_array).collect::<arrow::error::Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), columns, &options)
}

fn compact_array(array: &ArrayRef) -> arrow::error::Result<ArrayRef> {
    if !array.data_type().is_nested() {
        return Ok(array.clone());
    }
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.try_extend(0, 0, data.len())?;
    Ok(make_array(copy.freeze()))
}
