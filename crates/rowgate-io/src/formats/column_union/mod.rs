//! Unifies batches with different columns and types under one schema.

mod common_type;

use std::{collections::HashMap, sync::OnceLock};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array},
    datatypes::{DataType, Field, SchemaRef},
};
use indexmap::IndexMap;
use rowgate_core::{
    batch::retype::retype_array,
    limits,
    records::{Header, build_record_batch},
};

use self::common_type::find_common_type;
use crate::error::{Error, Result};

/// The union of the columns of several batches, in order of first occurrence.
///
/// Add every batch first, and then widen each to the union.
#[derive(Debug, Default)]
pub struct ColumnUnion {
    columns: IndexMap<String, ColumnState>,
    /// The columns that Rowgate appends to every batch, such as `error_reason`.
    metadata_columns: &'static [&'static str],
    /// Shared by the widened batches, since a wide table's schema can be larger than their values.
    schema: OnceLock<SchemaRef>,
}

#[derive(Debug)]
struct ColumnState {
    data_type: DataType,
    /// False while the column has had only nulls, whose type does not constrain `data_type`.
    has_values: bool,
}

impl ColumnUnion {
    /// Adds the columns of `batch`, which `header` names, and widens their types as needed.
    pub fn add_batch(&mut self, header: &Header, batch: &RecordBatch) -> Result<()> {
        for (name, array) in header.names.iter().zip(batch.columns()) {
            let data_type = array.data_type();
            let column = self
                .columns
                .entry(name.clone())
                .or_insert_with(|| ColumnState { data_type: data_type.clone(), has_values: false });
            if array.logical_null_count() == array.len() {
                continue;
            }
            column.data_type = if column.has_values {
                find_common_type(&column.data_type, data_type)
            } else {
                data_type.clone()
            };
            column.has_values = true;
        }

        self.metadata_columns = header.added_names;
        self.schema.take();
        if self.columns.len() > limits::MAX_COLUMNS {
            return Err(Error::too_many_columns());
        }
        Ok(())
    }

    /// Converts a batch that was added to the union's schema. A missing column is null.
    pub fn widen_batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let row_count = batch.num_rows();
        let data_column_count = batch.num_columns() - self.metadata_columns.len();
        let fields = &batch.schema_ref().fields()[..data_column_count];
        let column_indexes: HashMap<&String, usize> =
            fields.iter().enumerate().map(|(index, field)| (field.name(), index)).collect();

        let mut null_arrays = HashMap::new();
        let mut arrays = Vec::new();
        for (name, ColumnState { data_type, .. }) in &self.columns {
            let non_null_index = column_indexes
                .get(name)
                .filter(|index| batch.column(**index).logical_null_count() < row_count);
            arrays.push(match non_null_index {
                Some(&index) => widen_array(&fields[index], batch.column(index), data_type)?,
                None => null_arrays
                    .entry(data_type)
                    .or_insert_with(|| new_null_array(data_type, row_count))
                    .clone(),
            });
        }
        arrays.extend_from_slice(&batch.columns()[data_column_count..]);
        self.build_batch(arrays, row_count)
    }

    fn build_batch(&self, arrays: Vec<ArrayRef>, row_count: usize) -> Result<RecordBatch> {
        if let Some(schema) = self.schema.get() {
            let options = RecordBatchOptions::new().with_row_count(Some(row_count));
            return RecordBatch::try_new_with_options(schema.clone(), arrays, &options)
                .map_err(Error::internal);
        }

        let names = self.columns.keys().cloned().collect();
        let header =
            Header { names, added_names: self.metadata_columns, may_have_more_columns: false };
        let batch =
            build_record_batch(header.all_names(), arrays, row_count).map_err(Error::internal)?;
        self.schema.get_or_init(|| batch.schema());
        Ok(batch)
    }
}

fn widen_array(field: &Field, array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    retype_array(field, array, data_type).map_err(|_| {
        Error::incompatible_data(format!(
            "column `{}` has different types across inputs, and {data_type} cannot represent all its values; set its `type` in the contract",
            field.name()
        ))
    })
}
