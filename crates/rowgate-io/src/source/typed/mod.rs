//! Building blocks for sources that produce Arrow arrays: Parquet, Avro, spreadsheets and databases.

mod projection;
mod sliced;
mod threaded;

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, RecordBatchOptions, new_null_array},
    compute::cast,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use rowgate_core::{
    batch::{Batch, Layout, LineNumbers},
    types::extension::find_unsupported_type,
};

pub use self::{
    projection::ColumnMask,
    sliced::{SlicedSource, send_batches},
    threaded::{ChunkSender, ThreadedSource},
};
use super::{
    Decoder, Payload, ReadSettings, SourceDiagnostic,
    scan_request::{ColumnUsage, ValueDemand},
};
use crate::error::{Context, Error, Result};

/// Converts the Arrow batches of one table to [`Batch`]es.
pub struct TypedDecoder {
    /// The table's name in messages.
    pub source: Arc<str>,
    layout: Arc<Layout>,
    needs_text: bool,
    types_vary: bool,
    /// The schema that each chunk is cast to, if it differs from that of the source's batches.
    cast_schema: Option<SchemaRef>,
}

impl TypedDecoder {
    /// Creates a decoder for the columns `names`, and the diagnostics for the first chunk, which
    /// report missing columns.
    ///
    /// `types_vary` says whether a column's type may differ between batches.
    pub fn new(
        source: Arc<str>,
        names: &[String],
        types_vary: bool,
        settings: &ReadSettings,
    ) -> Result<(Self, Vec<SourceDiagnostic>)> {
        let layout = Layout::new(names, &settings.names).context(Error::malformed, &source)?;
        let missing_columns = layout
            .describe_missing_columns(&settings.names)
            .map(|description| SourceDiagnostic::Error(format!("{source} {description}")));
        let decoder = Self {
            source,
            layout: Arc::new(layout),
            needs_text: settings.scan.values == ValueDemand::Text,
            types_vary,
            cast_schema: None,
        };
        Ok((decoder, Vec::from_iter(missing_columns)))
    }

    /// Fails if the job requires a column of an unsupported type. Any other such column is read as null.
    fn exclude_unsupported_columns(
        &mut self,
        schema: &Schema,
        settings: &ReadSettings,
    ) -> Result<()> {
        let mut fields = schema.fields().to_vec();
        for (column_index, field) in schema.fields().iter().enumerate() {
            let Some(type_name) = find_unsupported_type(field) else { continue };
            self.ensure_column_unused(column_index, field.name(), type_name, settings)?;
            fields[column_index] = Arc::new(Field::new(field.name(), DataType::Null, true));
        }

        if fields[..] != schema.fields()[..] {
            self.cast_schema = Some(Arc::new(Schema::new(fields)));
        }
        Ok(())
    }

    /// Fails if the projection requires the column at `column_index`, whose type is not supported.
    pub fn ensure_column_unused(
        &self,
        column_index: usize,
        name: &str,
        type_name: &str,
        settings: &ReadSettings,
    ) -> Result<()> {
        let is_declared = !self.layout.unknown_columns.contains(&column_index);
        if settings.scan.projection.classify_column(name, is_declared) != ColumnUsage::Required {
            return Ok(());
        }
        let message = format!(
            "column `{name}` has the type {type_name}, which is not supported; cast or drop it in the source"
        );
        Err(Error::unsupported(message).within(&self.source))
    }

    /// Converts `arrays`, which must have the columns that were passed to [`Self::new`].
    pub fn build_batch(&self, mut arrays: RecordBatch) -> Result<Batch> {
        if let Some(schema) = &self.cast_schema {
            arrays = cast_batch(&arrays, schema).context(Error::malformed, &self.source)?;
        }
        Batch::from_arrays(
            self.source.clone(),
            self.layout.clone(),
            arrays,
            self.needs_text,
            self.types_vary,
        )
        .context(Error::limit_exceeded, &self.source)
    }
}

impl Decoder for TypedDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        let Some(arrays) = payload.arrays else {
            return Err(Error::internal("a typed chunk has no Arrow arrays").within(&self.source));
        };
        let lines = if payload.text.lines.is_empty() {
            LineNumbers::None
        } else {
            LineNumbers::PerRecord(payload.text.lines)
        };
        Ok(Batch { lines, blank_count: payload.text.blank_line_count, ..self.build_batch(arrays)? })
    }
}

/// Casts each column to its type in `schema`. Unlike Arrow's cast, any type can become `Null`.
fn cast_batch(batch: &RecordBatch, schema: &SchemaRef) -> arrow::error::Result<RecordBatch> {
    let mut columns = Vec::new();
    for (array, field) in batch.columns().iter().zip(schema.fields()) {
        columns.push(match field.data_type() {
            DataType::Null => new_null_array(&DataType::Null, array.len()),
            data_type => cast(array, data_type)?,
        });
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}

fn list_field_names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}
