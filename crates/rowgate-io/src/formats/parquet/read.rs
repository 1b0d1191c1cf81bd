//! Reads the projected columns of a Parquet file, which it distributes round-robin over threads.

use std::sync::{
    Arc,
    mpsc::{Receiver, SyncSender, sync_channel},
};

use arrow::{array::RecordBatch, datatypes::SchemaRef, error::ArrowError};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder},
    },
    file::metadata::{ParquetMetaData, ParquetMetaDataReader},
};
use rowgate_core::{batch::typed::describe_oversized_record, limits};

use super::{
    batch_size::{estimate_row_bytes, needs_views},
    schema::{build_reader_metadata, build_table_schema},
    shared_file::SharedFile,
};
use crate::{
    error::{Context, Error, Result},
    location::Location,
    source::{
        ReadSettings, Source,
        typed::{ChunkSender, ColumnMask, SlicedSource, ThreadedSource},
    },
    storage::read::open_seekable,
};

const MAX_BATCH_ROWS: usize = 8192;
/// The number of batches that a decoder thread may produce before it blocks.
const QUEUE_CAPACITY: usize = 4;

type BatchResult = std::result::Result<RecordBatch, ArrowError>;

pub fn open_reader(location: &Location, settings: &ReadSettings) -> Result<Box<dyn Source>> {
    let file = SharedFile::new(open_seekable(location, settings)?).context(Error::io, location)?;
    let settings = settings.clone();
    ThreadedSource::spawn(location.to_string().into(), move |name, sender| {
        let reader = FileReader::open(file, &settings).map_err(|error| error.within(&name))?;
        reader.send_chunks(name, &settings, sender)
    })
}

struct FileReader {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// The schema of the chunks. That of `metadata` may have views where this has plain strings.
    table_schema: SchemaRef,
    mask: ColumnMask,
    /// For each row group, the number of rows in a batch.
    batch_sizes: Vec<usize>,
    /// The number of rows that the footer declares.
    expected_rows: i64,
}

impl FileReader {
    /// Reads the footer.
    fn open(file: SharedFile, settings: &ReadSettings) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file);
        let footer = Arc::new(footer.map_err(Error::malformed)?);
        let plain_metadata = build_reader_metadata(&footer, false).map_err(Error::malformed)?;
        let metadata =
            build_reader_metadata(&footer, needs_views(&footer)).map_err(Error::malformed)?;

        let file_schema = build_table_schema(&plain_metadata);
        let mask = ColumnMask::new(&file_schema, settings);
        let batch_sizes = choose_batch_sizes(&file, &footer, file_schema.fields().len(), settings)?;
        Ok(Self {
            file,
            metadata,
            table_schema: mask.mask_schema(&file_schema),
            mask,
            batch_sizes,
            expected_rows: footer.row_groups().iter().map(|group| group.num_rows()).sum(),
        })
    }

    fn send_chunks(
        &self,
        name: Arc<str>,
        settings: &ReadSettings,
        sender: &ChunkSender,
    ) -> Result<()> {
        let decoded_schema = self.mask.mask_schema(self.metadata.schema());
        let mut row_count = 0;
        std::thread::scope(|scope| {
            let receivers = self.spawn_decoders(scope, settings);
            let batches = std::iter::from_fn(|| {
                let batch = self.receive_batch(&receivers, &decoded_schema).transpose()?;
                row_count += batch.as_ref().map_or(0, RecordBatch::num_rows) as i64;
                Some(batch.context(Error::malformed, &name))
            });
            SlicedSource::new(name.clone(), self.table_schema.clone(), batches, false, settings)?
                .cast_chunks_to(self.table_schema.clone())
                .send_chunks(sender)
        })?;

        if row_count != self.expected_rows {
            let message = format!(
                "the footer declares {} records, but {row_count} could be read; the file is corrupt",
                self.expected_rows
            );
            return Err(Error::malformed(message).within(name));
        }
        Ok(())
    }

    /// Starts `n` threads, of which thread `i` decodes the selected columns `i`, `i + n`, and so on.
    fn spawn_decoders<'scope>(
        &'scope self,
        scope: &'scope std::thread::Scope<'scope, '_>,
        settings: &ReadSettings,
    ) -> Vec<Receiver<BatchResult>> {
        let selected_indexes = self.mask.selected_indexes();
        let first_batch_size = self.batch_sizes.first().copied().unwrap_or(0);
        let thread_count = if self.expected_rows as usize <= first_batch_size {
            1
        } else {
            settings.thread_count.min(selected_indexes.len()).max(1)
        };
        // A batch of one row may be as large as the record size limit.
        let queue_capacity = if self.batch_sizes.contains(&1) { 0 } else { QUEUE_CAPACITY };

        let mut receivers = Vec::new();
        for thread_index in 0..thread_count {
            let column_indexes = selected_indexes.iter().skip(thread_index).step_by(thread_count);
            let projection =
                ProjectionMask::roots(self.metadata.parquet_schema(), column_indexes.copied());
            let (sender, receiver) = sync_channel(queue_capacity);
            scope.spawn(move || {
                if let Err(error) = self.decode_columns(&projection, &sender) {
                    _ = sender.send(Err(error.into()));
                }
            });
            receivers.push(receiver);
        }
        receivers
    }

    /// Sends the columns of `projection` in batches, until the file ends or the receiver is dropped.
    fn decode_columns(
        &self,
        projection: &ProjectionMask,
        sender: &SyncSender<BatchResult>,
    ) -> parquet::errors::Result<()> {
        for (group_index, batch_size) in self.batch_sizes.iter().enumerate() {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                self.file.clone(),
                self.metadata.clone(),
            );
            let batches = builder
                .with_row_groups(vec![group_index])
                .with_projection(projection.clone())
                .with_batch_size(*batch_size)
                .build()?;
            for batch in batches {
                if sender.send(batch).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Receives the next batch of each thread, and interleaves their columns.
    fn receive_batch(
        &self,
        receivers: &[Receiver<BatchResult>],
        schema: &SchemaRef,
    ) -> arrow::error::Result<Option<RecordBatch>> {
        let mut batches = Vec::new();
        for receiver in receivers {
            let Ok(batch) = receiver.recv() else { return Ok(None) };
            batches.push(batch?);
        }

        let thread_count = batches.len();
        let columns = (0..self.mask.selected_indexes().len())
            .map(|index| batches[index % thread_count].column(index / thread_count).clone());
        self.mask.expand_columns(schema, columns, batches[0].num_rows()).map(Some)
    }
}

/// Returns the number of rows in a batch of each row group.
fn choose_batch_sizes(
    file: &SharedFile,
    footer: &ParquetMetaData,
    column_count: usize,
    settings: &ReadSettings,
) -> Result<Vec<usize>> {
    let max_batch_rows = MAX_BATCH_ROWS.min(settings.max_chunk_records(column_count));
    let mut batch_sizes = Vec::new();
    for group in footer.row_groups() {
        let row_bytes = estimate_row_bytes(file, group).map_err(Error::malformed)?;
        if row_bytes > 2 * limits::MAX_RECORD_BYTES {
            return Err(Error::limit_exceeded(describe_oversized_record()));
        }
        batch_sizes.push((4 * settings.chunk_bytes / row_bytes).clamp(1, max_batch_rows));
    }
    Ok(batch_sizes)
}
