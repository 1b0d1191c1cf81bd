//! Losslessly casts a table to types that a data frame library can import.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    compute::cast,
    datatypes::{DataType, FieldRef, Schema},
    error::ArrowError,
};
use rowgate::ArrowTable;

/// Returns the replacement for a type, or `None` to keep it.
type TypeMapper = fn(&DataType) -> Option<DataType>;

/// Polars supports only whole-hour fixed offsets.
pub fn map_polars_type(data_type: &DataType) -> Option<DataType> {
    let DataType::Timestamp(unit, Some(zone)) = data_type else { return None };
    (zone.starts_with(['+', '-']) && !zone.ends_with("00"))
        .then(|| DataType::Timestamp(*unit, Some("UTC".into())))
}

/// pyarrow cannot convert a list of string views to pandas.
pub fn map_pandas_type(data_type: &DataType) -> Option<DataType> {
    (*data_type == DataType::Utf8View).then_some(DataType::LargeUtf8)
}

fn map_field(field: &FieldRef, map_type: TypeMapper) -> FieldRef {
    let map_child = |field| map_field(field, map_type);
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(map_child).collect()),
        DataType::List(item) => DataType::List(map_child(item)),
        DataType::LargeList(item) => DataType::LargeList(map_child(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(map_child(item), *size),
        other => map_type(other).unwrap_or_else(|| other.clone()),
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

pub fn cast_table(table: &ArrowTable, map_type: TypeMapper) -> Result<ArrowTable, ArrowError> {
    let fields: Vec<_> =
        table.schema.fields().iter().map(|field| map_field(field, map_type)).collect();
    let schema = Arc::new(Schema::new_with_metadata(fields, table.schema.metadata().clone()));
    let cast_batch = |batch: &RecordBatch| {
        let pairs = batch.columns().iter().zip(schema.fields());
        let arrays = pairs.map(|(array, field)| cast(array, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(
            schema.clone(),
            arrays.collect::<Result<_, _>>()?,
            &options,
        )
    };
    Ok(ArrowTable {
        batches: table.batches.iter().map(cast_batch).collect::<Result<_, _>>()?,
        schema,
    })
}
