//! Writes Parquet, with each row group encoded on its own thread.

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use parquet::{
    arrow::{
        ArrowSchemaConverter, ArrowWriter,
        arrow_writer::{
            ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
            compute_leaves,
        },
    },
    basic::Compression,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
};

use super::coalescer::Coalescer;
use crate::{
    error::{Error, Result},
    formats::{
        parallel_encoder::{Drain, ParallelEncoder},
        typed_writer::ArrayEncoder,
    },
    sink::SinkOptions,
    storage::target::Target,
};

const ROW_GROUP_ROWS: usize = 1 << 17;
const ROW_GROUP_BYTES: usize = 32 << 20;
/// The dictionary page limit. It is low so that high-cardinality columns switch to plain encoding
/// early.
const DICTIONARY_PAGE_BYTES: usize = 64 << 10;
/// The leaf column count above which a file has no dictionaries or page indexes, and is encoded on
/// one thread. The library allocates tens of kilobytes for each dictionary, regardless of the row
/// count.
const WIDE_COLUMN_COUNT: usize = 512;
/// The memory that the footer takes for each column of each row group, until the file is closed.
const COLUMN_CHUNK_METADATA_BYTES: usize = 1 << 10;
/// The minimum of the footer's memory limit, which is otherwise half of `--memory`.
const MIN_FOOTER_BYTES: usize = 128 << 20;

/// Encodes Snappy-compressed Parquet.
pub struct Encoder {
    /// Set by `start`.
    file: Option<OpenFile>,
    row_group_count: usize,
    memory_bytes: usize,
    /// Set only for a wide table.
    coalescer: Option<Coalescer>,
    parallel_encoder: ParallelEncoder<Vec<ArrowColumnChunk>>,
}

struct OpenFile {
    /// Its buffer is moved to the target after each row group.
    writer: SerializedFileWriter<Vec<u8>>,
    row_group_factory: ArrowRowGroupWriterFactory,
}

impl Encoder {
    pub fn new(options: &SinkOptions) -> Self {
        Self {
            file: None,
            row_group_count: 0,
            memory_bytes: options.memory_bytes,
            coalescer: None,
            parallel_encoder: ParallelEncoder::new(options, ROW_GROUP_ROWS, ROW_GROUP_BYTES),
        }
    }

    /// Starts to encode the buffered batches, if there are any.
    fn start_row_group(&mut self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        if self.parallel_encoder.is_empty() {
            return Ok(());
        }

        let group_index = self.row_group_count;
        self.row_group_count += 1;
        self.check_footer_size(file.writer.schema_descr().num_columns())?;
        let writers = file
            .row_group_factory
            .create_column_writers(group_index)
            .map_err(Error::unsupported)?;
        self.parallel_encoder
            .start_part(|batches| encode_row_group(writers, batches).map_err(Error::unsupported))
    }

    fn check_footer_size(&self, column_count: usize) -> Result<()> {
        let max_footer_bytes = (self.memory_bytes / 2).max(MIN_FOOTER_BYTES);
        if self.row_group_count * column_count * COLUMN_CHUNK_METADATA_BYTES <= max_footer_bytes {
            return Ok(());
        }
        Err(Error::incompatible_data(format!(
            "the Parquet metadata of {} row groups with {column_count} columns exceeds {} MiB; raise --memory, or write JSON Lines",
            self.row_group_count,
            max_footer_bytes >> 20
        )))
    }

    fn write_row_groups(&mut self, drain: Drain, target: &mut Target) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        while let Some(columns) = self.parallel_encoder.join_next_part(drain)? {
            append_row_group(&mut file.writer, columns).map_err(Error::io)?;
            target.write_bytes(&std::mem::take(file.writer.inner_mut()))?;
        }
        Ok(())
    }
}

fn encode_row_group(
    mut writers: Vec<ArrowColumnWriter>,
    batches: Vec<RecordBatch>,
) -> parquet::errors::Result<Vec<ArrowColumnChunk>> {
    for batch in batches {
        let mut leaf_writers = writers.iter_mut();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            for (leaf, writer) in compute_leaves(field, array)?.iter().zip(&mut leaf_writers) {
                writer.write(leaf)?;
            }
        }
    }
    writers.into_iter().map(ArrowColumnWriter::close).collect()
}

fn append_row_group(
    writer: &mut SerializedFileWriter<Vec<u8>>,
    columns: Vec<ArrowColumnChunk>,
) -> parquet::errors::Result<()> {
    let mut group = writer.next_row_group()?;
    for column in columns {
        column.append_to_row_group(&mut group)?;
    }
    group.close()?;
    Ok(())
}

impl ArrayEncoder for Encoder {
    fn start(&mut self, schema: &SchemaRef) -> Result<()> {
        let parquet_schema =
            ArrowSchemaConverter::new().convert(schema).map_err(Error::incompatible_data)?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(DICTIONARY_PAGE_BYTES);

        let column_count = parquet_schema.num_columns();
        if column_count > WIDE_COLUMN_COUNT {
            tracing::debug!(column_count, "writing wide Parquet serially, without dictionaries");
            properties = properties
                .set_dictionary_enabled(false)
                .set_statistics_enabled(EnabledStatistics::Chunk)
                .set_offset_index_disabled(true);
            self.coalescer = Some(Coalescer::default());
            self.parallel_encoder.serialize_parts(self.memory_bytes / 8);
        }

        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let (writer, row_group_factory) =
            ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)
                .and_then(ArrowWriter::into_serialized_writer)
                .map_err(Error::incompatible_data)?;
        self.file = Some(OpenFile { writer, row_group_factory });
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch, target: &mut Target) -> Result<()> {
        let batch = match &mut self.coalescer {
            Some(coalescer) => coalescer.push_batch(batch).map_err(Error::internal)?,
            None => Some(batch),
        };
        if let Some(batch) = batch
            && self.parallel_encoder.push_batch(batch)
        {
            self.write_row_groups(Drain::Excess, target)?;
            self.start_row_group()?;
        }
        Ok(())
    }

    fn finish(&mut self, target: &mut Target) -> Result<()> {
        if let Some(coalescer) = &mut self.coalescer
            && let Some(batch) = coalescer.take_batch().map_err(Error::internal)?
        {
            self.parallel_encoder.push_batch(batch);
        }
        self.write_row_groups(Drain::Excess, target)?;
        self.start_row_group()?;
        self.write_row_groups(Drain::All, target)?;

        let Some(file) = self.file.take() else { return Ok(()) };
        let footer = file.writer.into_inner().map_err(Error::io)?;
        target.write_bytes(&footer)
    }
}
