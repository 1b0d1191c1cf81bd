//! Streams a table or a query as Arrow record batches.

use std::{path::Path, sync::Arc};

use arrow::{
    array::{ArrayRef, BinaryArray, Float64Array, Int64Array, NullArray, RecordBatch, StringArray},
    datatypes::{Field, Schema},
};
use base64::prelude::*;
use rowgate_core::types::{
    Tag,
    extension::{build_mixed_field, encode_mixed_tag},
};
use rusqlite::{
    Rows,
    types::{Type, Value, ValueRef},
};

use super::open_existing;
use crate::{
    database::into_database_error,
    error::{Context, Error, Result},
    source::{
        ReadSettings, Source,
        typed::{ThreadedSource, send_batches},
    },
};

/// The size that each value adds to a batch, excluding its text or bytes.
const VALUE_OVERHEAD_BYTES: usize = 8;

pub fn open_source(
    path: &Path,
    source_name: Arc<str>,
    query: String,
    settings: ReadSettings,
) -> Result<Box<dyn Source>> {
    let connection =
        open_existing(path).map_err(|error| into_database_error(error, &source_name))?;
    connection.execute_batch("pragma query_only = on").context(Error::database, &source_name)?;

    ThreadedSource::spawn(source_name, move |source_name, sender| {
        let mut statement = connection.prepare(&query).context(Error::database, &source_name)?;
        let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
        let mut rows = statement.query([]).context(Error::database, &source_name)?;

        let schema = build_batch(&names, &vec![Vec::new(); names.len()])
            .map_err(|error| error.within(&source_name))?
            .schema();
        let batches = std::iter::from_fn(|| {
            read_batch(&mut rows, &names, settings.chunk_bytes)
                .map_err(|error| error.within(&source_name))
                .transpose()
        });
        // A column's Arrow type depends on its values, and so can change between batches.
        let types_vary = true;
        send_batches(source_name.clone(), schema, batches, types_vary, &settings, sender)
    })
}

/// Reads rows until they reach `target_bytes`. Returns `None` if no rows remain.
fn read_batch(
    rows: &mut Rows<'_>,
    names: &[String],
    target_bytes: usize,
) -> Result<Option<RecordBatch>> {
    let mut columns = vec![Vec::new(); names.len()];
    let mut batch_bytes = 0;
    while batch_bytes < target_bytes
        && let Some(row) = rows.next().map_err(Error::database)?
    {
        for (index, column) in columns.iter_mut().enumerate() {
            let value = row.get_ref(index).map_err(Error::database)?;
            batch_bytes += VALUE_OVERHEAD_BYTES + value.as_bytes().map_or(0, <[u8]>::len);
            column.push(row.get(index).map_err(Error::database)?);
        }
    }

    if batch_bytes == 0 {
        return Ok(None);
    }
    build_batch(names, &columns).map(Some)
}

fn build_batch(names: &[String], columns: &[Vec<Value>]) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, _) =
        names.iter().zip(columns).map(|(name, values)| build_column(name, values)).unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(Error::database)
}

/// Builds a typed array if the non-null `values` have one type, and a mixed column otherwise.
fn build_column(name: &str, values: &[Value]) -> (Field, ArrayRef) {
    let mut types =
        values.iter().map(Value::data_type).filter(|value_type| *value_type != Type::Null);
    let first_type = types.next().unwrap_or(Type::Null);
    if types.any(|value_type| value_type != first_type) {
        let array: StringArray = values.iter().map(format_mixed_value).collect();
        return (build_mixed_field(name), Arc::new(array));
    }

    let value_refs = values.iter().map(ValueRef::from);
    let array: ArrayRef = match first_type {
        Type::Null => Arc::new(NullArray::new(values.len())),
        Type::Integer => {
            Arc::new(Int64Array::from_iter(value_refs.map(|value| value.as_i64().ok())))
        }
        Type::Real => {
            Arc::new(Float64Array::from_iter(value_refs.map(|value| value.as_f64().ok())))
        }
        Type::Text => Arc::new(StringArray::from_iter(value_refs.map(|value| value.as_str().ok()))),
        Type::Blob => {
            Arc::new(BinaryArray::from_iter(value_refs.map(|value| value.as_blob().ok())))
        }
    };
    (Field::new(name, array.data_type().clone(), true), array)
}

/// Formats `value` as a cell of a mixed column: its tag, then its text.
fn format_mixed_value(value: &Value) -> Option<String> {
    let (tag, text) = match value {
        Value::Null => return None,
        Value::Integer(integer) => (Tag::Number, integer.to_string()),
        Value::Real(float) => (Tag::Number, zmij::Buffer::new().format(*float).to_owned()),
        Value::Text(text) => (Tag::Text, text.clone()),
        Value::Blob(bytes) => (Tag::Literal, BASE64_STANDARD.encode(bytes)),
    };
    Some(format!("{}{text}", encode_mixed_tag(tag)))
}
