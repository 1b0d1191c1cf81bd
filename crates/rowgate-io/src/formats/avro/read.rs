//! Decodes the projected fields of an Avro container file into Arrow batches.

use std::io::{BufRead, BufReader};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Schema},
};
use arrow_avro::{
    reader::{Decoder, DecoderMode, ReaderBuilder, read_header_info},
    schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore},
};

use super::blocks::{Block, BlockReader};
use crate::{
    error::{Context, Error, Result},
    formats::block_limit::BlockLimit,
    location::Location,
    source::{
        ReadSettings, Source,
        typed::{ColumnMask, ThreadedSource, send_batches},
    },
    storage::read::open_byte_stream,
};

const MAX_BATCH_ROWS: usize = 2048;
const READ_BUFFER_BYTES: usize = 1 << 16;

pub fn open_reader(location: &Location, settings: &ReadSettings) -> Result<Box<dyn Source>> {
    let bytes = open_byte_stream(location, &settings.bytes_read)?;
    let settings = settings.clone();
    ThreadedSource::spawn(location.to_string().into(), move |name, sender| {
        let mut input = BufReader::with_capacity(READ_BUFFER_BYTES, bytes);
        let header = read_header_info(&mut input).context(Error::malformed, &name)?;
        let writer_schema = header.writer_schema().context(Error::malformed, &name)?;
        let full_decoder =
            build_decoder(&writer_schema, ReaderBuilder::new()).context(Error::malformed, &name)?;

        let file_schema = full_decoder.schema();
        let (decoder, mask) = build_projected_decoder(&writer_schema, &file_schema, &settings)
            .unwrap_or_else(|| (full_decoder, ColumnMask::select_all(&file_schema)));
        let schema = mask.mask_schema(&file_schema);

        let mut reader = BatchReader {
            blocks: BlockReader::new(input, header, BlockLimit::new(&settings)),
            block: Block::default(),
            block_offset: 0,
            decoder,
            max_batch_rows: choose_batch_rows(&schema, &settings),
            max_batch_bytes: 4 * settings.chunk_bytes,
        };
        let batches = std::iter::from_fn(|| reader.read_batch().transpose()).map(|batch| {
            let batch = batch.map_err(|error| error.within(&name))?;
            mask.expand_batch(&schema, batch).context(Error::internal, &name)
        });
        send_batches(name.clone(), schema.clone(), batches, false, &settings, sender)
    })
}

fn build_decoder(schema: &AvroSchema, builder: ReaderBuilder) -> arrow::error::Result<Decoder> {
    let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    store.set(Fingerprint::Id(0), schema.clone())?;
    builder
        .with_writer_schema_store(store)
        .with_decoder_mode(DecoderMode::UnframedDatum)
        .with_batch_size(MAX_BATCH_ROWS)
        .build_decoder()
}

/// Builds a decoder that skips the fields outside the job's projection.
///
/// Returns `None` if there are no such fields, or if skipping them could change the other fields.
fn build_projected_decoder(
    writer_schema: &AvroSchema,
    file_schema: &Schema,
    settings: &ReadSettings,
) -> Option<(Decoder, ColumnMask)> {
    let mask = ColumnMask::new(file_schema, settings);
    if mask.selects_all() {
        return None;
    }
    // The library projects by schema resolution, which may match a union's branch with another
    // that it can be promoted to. It also skips every UUID as a string, even one that is `fixed`.
    let has_unsafe_type = file_schema.flattened_fields().iter().any(|field| {
        matches!(field.data_type(), DataType::Union(..) | DataType::FixedSizeBinary(16))
    });
    if has_unsafe_type {
        return None;
    }

    // This fails if a selected field refers to a named type that a skipped field defines.
    let builder = ReaderBuilder::new().with_projection(mask.selected_indexes().to_vec());
    let decoder = build_decoder(writer_schema, builder).ok()?;
    let expected_schema = file_schema.project(mask.selected_indexes()).ok()?;
    (decoder.schema().fields() == expected_schema.fields()).then_some((decoder, mask))
}

/// Bounds a batch by its `fixed` fields. A null takes one byte in the file, and the full width in an array.
fn choose_batch_rows(schema: &Schema, settings: &ReadSettings) -> usize {
    let fields = schema.flattened_fields();
    let mut fixed_bytes = 1;
    for field in &fields {
        if let DataType::FixedSizeBinary(width) = field.data_type() {
            fixed_bytes += *width as usize;
        }
    }
    let max_rows = MAX_BATCH_ROWS.min(settings.max_chunk_records(fields.len()));
    (4 * settings.chunk_bytes / fixed_bytes).clamp(1, max_rows)
}

struct BatchReader<R> {
    blocks: BlockReader<R>,
    /// Its `record_count` is the number of records that have not been decoded.
    block: Block,
    /// The offset of the next record in `block.data`.
    block_offset: usize,
    decoder: Decoder,
    max_batch_rows: usize,
    /// A batch ends once its encoded records reach this size.
    max_batch_bytes: usize,
}

impl<R: BufRead> BatchReader<R> {
    fn read_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut row_count = 0;
        let mut byte_count = 0;
        while row_count < self.max_batch_rows && byte_count < self.max_batch_bytes {
            if self.block.record_count > 0 {
                byte_count += self.decode_record()?;
                row_count += 1;
            } else if !self.advance_block()? {
                break;
            }
        }
        self.decoder.flush().map_err(Error::malformed)
    }

    /// Decodes the next record of the block, and returns its encoded size.
    fn decode_record(&mut self) -> Result<usize> {
        let data = &self.block.data[self.block_offset..];
        let record_bytes = self.decoder.decode(data).map_err(|error| {
            Error::malformed(format!("a record that its block declares cannot be decoded: {error}"))
        })?;
        self.block_offset += record_bytes;
        self.block.record_count -= 1;
        Ok(record_bytes)
    }

    /// Replaces the exhausted block with the next. Returns false at the end of the file.
    fn advance_block(&mut self) -> Result<bool> {
        if self.block_offset < self.block.data.len() {
            return Err(Error::malformed("a block has data after the records that it declares"));
        }

        // Free the exhausted block before the next is decompressed.
        self.block = Block::default();
        self.block_offset = 0;
        let Some(block) = self.blocks.read_block()? else { return Ok(false) };
        self.block = block;
        Ok(true)
    }
}
