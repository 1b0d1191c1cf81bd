//! Streams a table or a query as Arrow record batches.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, RecordBatch, StringArray, UInt64Array,
    },
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, Schema, TimeUnit},
    error::ArrowError,
};
use mysql::{
    Column, Conn, Row, Statement, Value,
    consts::{ColumnFlags, ColumnType::*},
    prelude::Queryable,
};
use rowgate_core::types::{
    Tag,
    extension::{build_json_field, build_mixed_field, encode_mixed_tag},
};

use super::{
    catalog::is_base_table,
    connect, convert_error,
    timestamps::{SET_EXACT_COPIES, SET_UTC, prepare_in_utc},
    types::{BINARY_CHARACTER_SET, get_decimal_precision},
};
use crate::{
    database::{Selection, ServerUrl, into_database_error},
    error::{Context, Error, Result},
    source::{
        ReadSettings, Source,
        typed::{ThreadedSource, send_batches},
    },
};

/// The size that each value adds to a batch, excluding its text or bytes.
const VALUE_OVERHEAD_BYTES: usize = 4;

pub fn open_source(
    url: &ServerUrl,
    source_name: Arc<str>,
    selection: &Selection,
    settings: ReadSettings,
) -> Result<Box<dyn Source>> {
    let add_location = |error| into_database_error(error, &source_name);
    let mut connection = connect(url).map_err(add_location)?;
    let statement = prepare_read_only(&mut connection, selection).map_err(add_location)?;
    let utc_statement =
        prepare_in_utc(&mut connection, &selection.query, &statement).map_err(add_location)?;

    ThreadedSource::spawn(source_name, move |source_name, sender| {
        let add_location = |error| into_database_error(error, &source_name);
        // The conversion to UTC changes the names and the types of the columns.
        let original_columns = utc_statement.is_some().then(|| statement.columns().to_vec());
        let mut rows = connection
            .exec_iter(utc_statement.as_ref().unwrap_or(&statement), ())
            .map_err(|error| add_location(convert_error(error)))?;
        let columns = original_columns.unwrap_or_else(|| rows.columns().as_ref().to_vec());

        let schema = read_batch(&mut rows, &columns, 0).map_err(add_location)?.schema();
        let batches =
            std::iter::from_fn(|| match read_batch(&mut rows, &columns, settings.chunk_bytes) {
                Ok(batch) if batch.num_rows() == 0 => None,
                result => Some(result.map_err(add_location)),
            });
        let types_vary = false;
        send_batches(source_name.clone(), schema, batches, types_vary, &settings, sender)
    })
}

/// Begins a read-only transaction, and prepares the query of `selection` in it.
fn prepare_read_only(connection: &mut Conn, selection: &Selection) -> Result<Statement> {
    connection.query_drop(SET_EXACT_COPIES).map_err(convert_error)?;

    // A scan of a base table runs none of the user's SQL, so it can use a time zone in which no
    // local time is ambiguous.
    if let Some(table) = &selection.table
        && is_base_table(connection, &table.name)?
    {
        connection.query_drop(SET_UTC).map_err(convert_error)?;
    }

    // A prepared statement cannot contain a second statement, and returns floats in binary form.
    connection.query_drop("start transaction read only").map_err(convert_error)?;
    connection.prep(&selection.query).map_err(convert_error)
}

/// Reads `rows` until they reach `target_bytes`. The batch is empty if no rows remain.
fn read_batch(
    rows: &mut impl Iterator<Item = mysql::Result<Row>>,
    columns: &[Column],
    target_bytes: usize,
) -> Result<RecordBatch> {
    let mut builders: Vec<_> = columns.iter().map(|_| BinaryBuilder::new()).collect();
    let mut batch_bytes = 0;
    while batch_bytes < target_bytes
        && let Some(row) = rows.next()
    {
        let values = row.map_err(convert_error)?.unwrap();
        for ((value, column), builder) in values.into_iter().zip(columns).zip(&mut builders) {
            let bytes = encode_as_text(value, column);
            batch_bytes += VALUE_OVERHEAD_BYTES + bytes.as_ref().map_or(0, Vec::len);
            builder.append_option(bytes);
        }
    }

    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for (column, builder) in columns.iter().zip(&mut builders) {
        let (field, array) = cast_column(column, builder.finish())
            .context(Error::malformed, format_args!("column `{}`", column.name_str()))?;
        fields.push(field);
        arrays.push(array);
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(Error::database)
}

/// Formats `value` as text that Arrow can cast to the type of `column`. Bytes are unchanged.
fn encode_as_text(value: Value, column: &Column) -> Option<Vec<u8>> {
    let text = match value {
        Value::NULL => return None,
        Value::Bytes(bytes) => return Some(bytes),
        Value::Int(integer) => integer.to_string(),
        Value::UInt(integer) => integer.to_string(),
        Value::Float(float) => float.to_string(),
        Value::Double(float) => float.to_string(),
        Value::Date(year, month, day, ..) if column.column_type() == MYSQL_TYPE_DATE => {
            format!("{year:04}-{month:02}-{day:02}")
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{micros:06}")
        }
        Value::Time(is_negative, days, hours, minute, second, micros) => {
            let sign = if is_negative { "-" } else { "" };
            let hours = days * 24 + u32::from(hours);
            if micros == 0 {
                format!("{sign}{hours:02}:{minute:02}:{second:02}")
            } else {
                format!("{sign}{hours:02}:{minute:02}:{second:02}.{micros:06}")
            }
        }
    };
    Some(text.into_bytes())
}

/// Casts `values`, which [`encode_as_text`] produced, to the Arrow type of `column`.
fn cast_column(
    column: &Column,
    values: BinaryArray,
) -> std::result::Result<(Field, ArrayRef), ArrowError> {
    let name = column.name_str();
    let scale = column.decimals() as i8;
    let data_type = match column.column_type() {
        MYSQL_TYPE_LONGLONG if column.flags().contains(ColumnFlags::UNSIGNED_FLAG) => {
            DataType::UInt64
        }
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_LONGLONG | MYSQL_TYPE_YEAR => DataType::Int64,
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => DataType::Float64,
        MYSQL_TYPE_NEWDECIMAL => match get_decimal_precision(column) {
            precision @ ..=38 => DataType::Decimal128(precision.max(1) as u8, scale),
            _ => DataType::Decimal256(76, scale),
        },
        MYSQL_TYPE_DATE => DataType::Date32,
        MYSQL_TYPE_TIME => DataType::Time64(TimeUnit::Microsecond),
        MYSQL_TYPE_DATETIME => DataType::Timestamp(TimeUnit::Microsecond, None),
        MYSQL_TYPE_TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        MYSQL_TYPE_JSON => {
            return Ok((build_json_field(&name), cast_strictly(&values, &DataType::Utf8)?));
        }
        MYSQL_TYPE_BIT => {
            let numbers: UInt64Array = values.iter().map(|bytes| bytes.map(decode_bits)).collect();
            return Ok((Field::new(name, DataType::UInt64, true), Arc::new(numbers)));
        }
        MYSQL_TYPE_VARCHAR
        | MYSQL_TYPE_VAR_STRING
        | MYSQL_TYPE_STRING
        | MYSQL_TYPE_ENUM
        | MYSQL_TYPE_SET
        | MYSQL_TYPE_TINY_BLOB
        | MYSQL_TYPE_BLOB
        | MYSQL_TYPE_MEDIUM_BLOB
        | MYSQL_TYPE_LONG_BLOB
        | MYSQL_TYPE_NULL
        | MYSQL_TYPE_GEOMETRY
        | MYSQL_TYPE_VECTOR => {
            if column.character_set() == BINARY_CHARACTER_SET {
                return Ok((Field::new(name, DataType::Binary, true), Arc::new(values)));
            }
            DataType::Utf8
        }
        // No supported server sends these types in a result set.
        unsupported @ (MYSQL_TYPE_DECIMAL
        | MYSQL_TYPE_NEWDATE
        | MYSQL_TYPE_TIMESTAMP2
        | MYSQL_TYPE_DATETIME2
        | MYSQL_TYPE_TIME2
        | MYSQL_TYPE_TYPED_ARRAY
        | MYSQL_TYPE_UNKNOWN) => {
            return Err(ArrowError::SchemaError(format!(
                "the type {unsupported:?} is not supported; cast the column in a query"
            )));
        }
    };

    let text = cast_strictly(&values, &DataType::Utf8)?;
    match cast_strictly(&text, &data_type) {
        Ok(array) => Ok((Field::new(name, array.data_type().clone(), true), array)),
        // The Arrow type cannot represent some value of this batch, such as a zero date.
        Err(_) => Ok(build_mixed_column(&name, text.as_string(), &data_type)),
    }
}

/// Fails on a value that `data_type` cannot represent, where the default cast would return null.
fn cast_strictly(
    array: &dyn Array,
    data_type: &DataType,
) -> std::result::Result<ArrayRef, ArrowError> {
    cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Decodes the big-endian `bytes` of a `bit` value.
fn decode_bits(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| (number << 8) | u64::from(*byte))
}

/// Builds a mixed column from the `texts` of a numeric or temporal `data_type`.
fn build_mixed_column(name: &str, texts: &StringArray, data_type: &DataType) -> (Field, ArrayRef) {
    let tag = encode_mixed_tag(if data_type.is_numeric() { Tag::Number } else { Tag::Literal });
    let offset = if matches!(data_type, DataType::Timestamp(_, Some(_))) { "Z" } else { "" };
    let values: StringArray =
        texts.iter().map(|text| Some(format!("{tag}{}{offset}", text?))).collect();
    (build_mixed_field(name), Arc::new(values))
}
