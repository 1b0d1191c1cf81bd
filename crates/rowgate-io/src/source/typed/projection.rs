//! Resolves a [`Projection`](crate::Projection) against the schema of a file.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use rowgate_core::{batch::Layout, records::is_rejects_header};

use super::list_field_names;
use crate::source::{ReadSettings, scan_request::ColumnUsage};

/// The top-level columns that a reader decodes.
///
/// Each other column stays in the batches as an array of type `Null`, so that it is still reported
/// as an unknown field.
#[derive(Debug)]
pub struct ColumnMask {
    /// In ascending order.
    selected_indexes: Vec<usize>,
    column_count: usize,
}

impl ColumnMask {
    /// Selects the columns of `schema` that the job's projection uses.
    pub fn new(schema: &Schema, settings: &ReadSettings) -> Self {
        let names = list_field_names(schema);
        // Replay reads the columns of a rejects file, which no contract declares.
        if is_rejects_header(names.iter().map(String::as_str)) {
            return Self::select_all(schema);
        }
        // The decoder reports an invalid header.
        let Ok(layout) = Layout::new(&names, &settings.names) else {
            return Self::select_all(schema);
        };

        let mut is_selected = vec![true; names.len()];
        for &column_index in &layout.unknown_columns {
            let name = &names[column_index];
            // An unnamed column is an unknown field only in the rows where it has a value.
            is_selected[column_index] = name.is_empty()
                || settings.scan.projection.classify_column(name, false) != ColumnUsage::Unused;
        }

        let mut selected_indexes: Vec<usize> =
            (0..names.len()).filter(|index| is_selected[*index]).collect();
        // Rows are counted in the data of some column, and not taken on trust from metadata.
        if selected_indexes.is_empty() && !names.is_empty() {
            selected_indexes.push(0);
        }
        tracing::debug!(
            selected_count = selected_indexes.len(),
            column_count = names.len(),
            "resolved the column projection"
        );
        Self { selected_indexes, column_count: names.len() }
    }

    /// Selects every column of `schema`.
    pub fn select_all(schema: &Schema) -> Self {
        let column_count = schema.fields().len();
        Self { selected_indexes: (0..column_count).collect(), column_count }
    }

    /// The indexes of the columns to decode, in ascending order.
    pub fn selected_indexes(&self) -> &[usize] {
        &self.selected_indexes
    }

    /// Whether no column is skipped.
    pub fn selects_all(&self) -> bool {
        self.selected_indexes.len() == self.column_count
    }

    /// Returns `schema` with the type `Null` for each skipped column.
    pub fn mask_schema(&self, schema: &SchemaRef) -> SchemaRef {
        if self.selects_all() {
            return schema.clone();
        }
        let mut fields: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| Arc::new(Field::new(field.name(), DataType::Null, true)))
            .collect();
        for &index in &self.selected_indexes {
            fields[index] = schema.fields()[index].clone();
        }
        Arc::new(Schema::new(fields))
    }

    /// Builds a batch of `masked_schema` from the arrays of the selected columns.
    pub fn expand_columns(
        &self,
        masked_schema: &SchemaRef,
        selected_columns: impl IntoIterator<Item = ArrayRef>,
        row_count: usize,
    ) -> arrow::error::Result<RecordBatch> {
        let nulls: ArrayRef = Arc::new(NullArray::new(row_count));
        let mut columns = vec![nulls; self.column_count];
        for (&index, array) in self.selected_indexes.iter().zip(selected_columns) {
            columns[index] = array;
        }
        let options = RecordBatchOptions::new().with_row_count(Some(row_count));
        RecordBatch::try_new_with_options(masked_schema.clone(), columns, &options)
    }

    /// Builds a batch of `masked_schema` from a batch of the selected columns.
    pub fn expand_batch(
        &self,
        masked_schema: &SchemaRef,
        batch: RecordBatch,
    ) -> arrow::error::Result<RecordBatch> {
        if self.selects_all() {
            return Ok(batch);
        }
        let (_, columns, row_count) = batch.into_parts();
        self.expand_columns(masked_schema, columns, row_count)
    }
}
