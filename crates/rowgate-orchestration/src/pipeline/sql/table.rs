//! Exposes a data set to DataFusion as a streaming table.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    buffer::BooleanBuffer,
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, Schema, SchemaRef},
    error::ArrowError,
};
use datafusion::{
    catalog::streaming::StreamingTable,
    common::TableReference,
    error::DataFusionError,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{stream::RecordBatchReceiverStream, streaming::PartitionStream},
    prelude::SessionContext,
};
use rowgate::{
    Error, Resources, Side,
    runtime::{sequencer::Sequencer, threads::run_on_large_stack},
    scan::{ColumnSelection, Scan, infer_column_types},
};
use rowgate_core::{
    Contract,
    batch::{Batch, normalize_column_name},
    convert::ConvertedBatch,
    records::{CleanRows, Rows},
    types::{LogicalType, extension::build_json_field},
};

use crate::pipeline::dataset::Dataset;

/// The key in a table's schema metadata whose value is the table's approximate size in bytes.
pub const SIZE_METADATA_KEY: &str = "rowgate.bytes";

/// The size that is assumed if the source reports none. It makes the table the probe side of a join.
const UNKNOWN_SIZE_BYTES: u64 = 1 << 40;

/// The number of batches that are buffered between the scan and the query.
const CHANNEL_CAPACITY: usize = 2;

/// A data set with a known schema, which is scanned again each time that the query reads it.
#[derive(Debug, Clone)]
pub struct Table {
    name: String,
    side: Side,
    /// Declares a typed field for each column that the query may read.
    contract: Contract,
    schema: SchemaRef,
    resources: Resources,
}

impl Table {
    /// Infers the schema of `dataset`. If `identifiers` is given, the table has only the columns
    /// whose normalized names are among them.
    pub fn open(
        name: &str,
        dataset: &Dataset,
        identifiers: Option<&[String]>,
        resources: &Resources,
    ) -> Result<Self, Error> {
        let side = Side::new(dataset.location.clone());
        let mut contract = Contract {
            read: dataset.contract.read.clone(),
            ..side.build_scan_contract(&dataset.contract)
        };
        if let Some(identifiers) = identifiers {
            contract
                .fields
                .retain(|field| identifiers.contains(&normalize_column_name(&field.name)));
        }
        let selection = identifiers.map_or(ColumnSelection::All, ColumnSelection::Matching);
        infer_column_types(&side.location, None, &mut contract, selection, resources)?;

        let schema = Arc::new(build_schema(&open_scan(&side, &contract, resources)?)?);
        Ok(Self { name: name.to_owned(), side, contract, schema, resources: resources.clone() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn has_columns(&self) -> bool {
        !self.schema.fields().is_empty()
    }

    /// Makes the table available to the queries of `session`.
    pub fn register(&self, session: &SessionContext) -> Result<(), DataFusionError> {
        let provider = StreamingTable::try_new(self.schema.clone(), vec![Arc::new(self.clone())])?;
        session.register_table(TableReference::bare(self.name()), Arc::new(provider))?;
        Ok(())
    }

    /// Passes each batch to `send` in order, until `send` returns false.
    fn stream_batches(&self, send: impl Fn(RecordBatch) -> bool + Sync) -> Result<(), Error> {
        let scan = open_scan(&self.side, &self.contract, &self.resources)?;
        let sequencer = Sequencer::new(());
        let process_batch = |batch_index, batch| {
            let record_batch = self.convert_batch(&scan, batch)?;
            if sequencer.run_in_order(batch_index, |()| send(record_batch)) == Some(true) {
                return Ok(Some(()));
            }
            sequencer.cancel();
            Ok(None)
        };

        let summary = scan.for_each_batch(process_batch, || sequencer.cancel())?;
        match summary.problems.into_iter().next() {
            Some(problem) => Err(Error::InvalidData(problem)),
            None => Ok(()),
        }
    }

    fn convert_batch(&self, scan: &Scan, batch: Batch) -> Result<RecordBatch, Error> {
        let to_error = |reason: String| Error::InvalidData(format!("{}: {reason}", scan.name));
        let (converted, rows) = scan.convert_batch(batch, scan.plan.fields.top_level())?;

        let mut arrays = Vec::new();
        if self.has_columns() {
            arrays = CleanRows::from_converted(&converted, &rows, false)
                .to_arrays()
                .map_err(|error| to_error(error.to_string()))?;
        }
        cast_to_batch(&arrays, &self.schema, rows.count_set_bits())
            .map_err(|error| to_error(error.to_string()))
    }
}

impl PartitionStream for Table {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut builder = RecordBatchReceiverStream::builder(self.schema.clone(), CHANNEL_CAPACITY);
        let sender = builder.tx();
        let table = self.clone();
        builder.spawn_blocking(move || {
            // Scan on a new thread. A connector blocks on its own async runtime, which is not
            // allowed on a thread of this one.
            run_on_large_stack(|| {
                table.stream_batches(|batch| sender.blocking_send(Ok(batch)).is_ok())
            })
            .map_err(|error| DataFusionError::External(error.into()))
        });
        builder.build()
    }
}

fn open_scan(side: &Side, contract: &Contract, resources: &Resources) -> Result<Scan, Error> {
    Ok(Scan::open(side, contract.clone(), &[], resources)?.skip_undeclared_columns())
}

/// Derives the table's schema from a batch at the start of `scan`.
fn build_schema(scan: &Scan) -> Result<Schema, Error> {
    let Some(batch) = scan.peek_batches()?.pop() else {
        return Err(Error::InvalidData(format!(
            "{} has no batch to infer a schema from",
            scan.name
        )));
    };
    let fields = &scan.plan.fields;
    let converted = ConvertedBatch::new(fields, batch);
    let no_rows = BooleanBuffer::new_unset(converted.batch.len());
    let data_types = CleanRows::from_converted(&converted, &no_rows, false).column_types();

    let mut columns = Vec::new();
    for (&id, data_type) in fields.top_level().iter().zip(data_types) {
        let field = &fields[id];
        let is_json_text =
            data_type == DataType::Utf8 && field.logical_type() != LogicalType::String;
        columns.push(if is_json_text {
            build_json_field(&field.name)
        } else {
            Field::new(&field.name, data_type, true)
        });
    }

    let size_bytes = scan.size_bytes.unwrap_or(UNKNOWN_SIZE_BYTES);
    let metadata = HashMap::from([(SIZE_METADATA_KEY.to_owned(), size_bytes.to_string())]);
    Ok(Schema::new(columns).with_metadata(metadata))
}

/// Builds a batch by casting `arrays` to the types of `schema`. A value that does not fit its type
/// is an error, not a null.
pub fn cast_to_batch(
    arrays: &[ArrayRef],
    schema: &SchemaRef,
    row_count: usize,
) -> Result<RecordBatch, ArrowError> {
    let cast_options = CastOptions { safe: false, ..CastOptions::default() };
    let columns = arrays
        .iter()
        .zip(schema.fields())
        .map(|(array, field)| cast_with_options(array, field.data_type(), &cast_options))
        .collect::<Result<_, _>>()?;
    let batch_options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(schema.clone(), columns, &batch_options)
}
