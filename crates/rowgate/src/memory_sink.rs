//! An output that is collected in memory as an Arrow table.

use std::sync::{Arc, Mutex};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader},
    datatypes::{Field, Schema, SchemaRef},
};
use rowgate_core::{
    lock_mutex,
    records::{Header, Rows, build_record_batch},
};
use rowgate_io::{Append, ColumnUnion, Error, Result, Sink};

/// Arrow record batches that share one schema.
#[derive(Debug, Clone)]
pub struct ArrowTable {
    /// The schema of every batch.
    pub schema: SchemaRef,
    /// The batches, in output order.
    pub batches: Vec<RecordBatch>,
}

impl ArrowTable {
    /// Creates a table of one batch.
    pub fn from_batch(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }

    /// Returns the number of rows in all batches.
    pub fn row_count(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// Converts the table into a reader of its batches, without copying them.
    pub fn into_reader(self) -> impl RecordBatchReader + Send + 'static {
        RecordBatchIterator::new(self.batches.into_iter().map(Ok), self.schema)
    }
}

/// Collects the rows of one output. Batches may have different columns, and the table has the
/// union of them.
#[derive(Debug, Default)]
pub struct MemorySink(Mutex<BufferedBatches>);

#[derive(Debug, Default)]
struct BufferedBatches {
    columns: ColumnUnion,
    batches: Vec<RecordBatch>,
}

/// One batch that is ready to be appended to a [`MemorySink`].
pub(crate) struct OutputBatch {
    header: Header,
    batch: RecordBatch,
}

impl OutputBatch {
    pub fn from_arrays(header: Header, arrays: Vec<ArrayRef>, row_count: usize) -> Result<Self> {
        let batch = build_record_batch(header.all_names(), arrays, row_count)
            .map_err(Error::unsupported)?;
        Ok(Self { header, batch })
    }

    pub fn from_rows(rows: &dyn Rows) -> Result<Self> {
        let arrays = rows.to_arrays().map_err(Error::unsupported)?;
        Self::from_arrays(rows.header(), arrays, rows.row_count())
    }
}

impl MemorySink {
    pub(crate) fn append_batch(&self, OutputBatch { header, batch }: OutputBatch) -> Result<()> {
        let mut buffered = lock_mutex(&self.0);
        buffered.columns.add_batch(&header, &batch)?;
        // The first batch is kept even if it is empty, because it provides the schema.
        if batch.num_rows() > 0 || buffered.batches.is_empty() {
            buffered.batches.push(batch);
        }
        Ok(())
    }

    /// Removes the collected rows, and returns them as one table.
    ///
    /// A column that has the same name and type as a field of `source_schema` gets its metadata.
    pub fn take_table(&self, source_schema: Option<&Schema>) -> Result<ArrowTable> {
        let buffered = std::mem::take(&mut *lock_mutex(&self.0));
        let mut widened_batches = Vec::new();
        for batch in &buffered.batches {
            widened_batches.push(buffered.columns.widen_batch(batch)?);
        }

        let mut fields = Vec::new();
        if let Some(first_batch) = widened_batches.first() {
            for field in first_batch.schema_ref().fields() {
                fields.push(restore_field_metadata(field, source_schema));
            }
        }
        let schema = Arc::new(Schema::new(fields));

        let mut batches = Vec::new();
        for batch in widened_batches.into_iter().filter(|batch| batch.num_rows() > 0) {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let columns = batch.columns().to_vec();
            let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options);
            batches.push(batch.map_err(Error::internal)?);
        }
        Ok(ArrowTable { schema, batches })
    }
}

fn restore_field_metadata(field: &Field, source_schema: Option<&Schema>) -> Field {
    match source_schema.and_then(|schema| schema.field_with_name(field.name()).ok()) {
        Some(source_field) if source_field.data_type() == field.data_type() => {
            source_field.clone().with_nullable(true)
        }
        _ => field.clone(),
    }
}

/// Adapts a [`MemorySink`] to [`Sink`]. Committing has no effect.
pub(crate) struct SharedMemorySink(pub Arc<MemorySink>);

impl Sink for SharedMemorySink {
    fn encode<'s>(&'s self, rows: &dyn Rows) -> Result<Append<'s>> {
        let batch = OutputBatch::from_rows(rows)?;
        Ok(Box::new(move || self.0.append_batch(batch)))
    }

    fn prepare_commit(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
