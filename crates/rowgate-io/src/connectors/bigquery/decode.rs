//! Decodes result rows to Arrow arrays.
//!
//! The API encodes every scalar as a string, a row or a record as `{"f": [CELL, …]}`, and a cell as
//! `{"v": VALUE}`.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BinaryArray, RecordBatch, StringArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, Schema, TimeUnit},
};
use base64::prelude::*;
use rowgate_core::types::{
    Tag,
    extension::{build_json_field, build_mixed_field, encode_mixed_tag, mark_unsupported},
    number::is_json_number,
    temporal,
};
use serde_json::Value;

use super::schema::FieldSchema;
use crate::{
    database::TypeFamily,
    error::{Error, Result},
};

/// Decodes `rows`, whose columns are `fields`.
pub fn decode_rows(fields: &[FieldSchema], rows: &[Value]) -> Result<RecordBatch> {
    let mut arrow_fields = Vec::new();
    let mut arrays = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let values = rows.iter().map(|row| get_cell_value(row, index));
        let (arrow_field, array) =
            decode_column(field, values).map_err(|error| error.within(&field.name))?;
        arrow_fields.push(arrow_field);
        arrays.push(array);
    }
    RecordBatch::try_new(Arc::new(Schema::new(arrow_fields)), arrays).map_err(Error::malformed)
}

fn get_cell_value(record: &Value, index: usize) -> &Value {
    &record["f"][index]["v"]
}

fn decode_column<'a>(
    field: &FieldSchema,
    values: impl ExactSizeIterator<Item = &'a Value>,
) -> Result<(Field, ArrayRef)> {
    let name = &field.name;
    let type_name = field.type_name.as_str();
    let family = field.to_type_family();
    if family == TypeFamily::Json {
        let documents: StringArray = values
            .map(|value| (!value.is_null()).then(|| convert_to_json(field, value).to_string()))
            .collect();
        return Ok((build_json_field(name), Arc::new(documents)));
    }

    let texts = values.map(Value::as_str);
    let data_type = match family {
        // Its precision can exceed that of any Arrow decimal.
        _ if type_name == "BIGNUMERIC" => {
            let tag = encode_mixed_tag(Tag::Number);
            let numbers: StringArray = texts.map(|text| Some(format!("{tag}{}", text?))).collect();
            return Ok((build_mixed_field(name), Arc::new(numbers)));
        }
        TypeFamily::Binary { .. } => {
            let bytes: BinaryArray = texts
                .map(|text| text.map(|text| BASE64_STANDARD.decode(text)).transpose())
                .collect::<std::result::Result<_, _>>()
                .map_err(Error::malformed)?;
            return Ok((Field::new(name, DataType::Binary, true), Arc::new(bytes)));
        }
        TypeFamily::Exact { scale, .. } if type_name == "NUMERIC" => {
            DataType::Decimal128(38, scale as i8)
        }
        TypeFamily::Exact { .. } => DataType::Int64,
        TypeFamily::Float64 => DataType::Float64,
        TypeFamily::Bool => DataType::Boolean,
        TypeFamily::Date => DataType::Date32,
        TypeFamily::Time { .. } => DataType::Time64(TimeUnit::Microsecond),
        TypeFamily::Timestamp { has_time_zone, .. } => {
            DataType::Timestamp(TimeUnit::Microsecond, has_time_zone.then(|| "+00:00".into()))
        }
        TypeFamily::Text { .. } => DataType::Utf8,
        _ if matches!(type_name, "GEOGRAPHY" | "INTERVAL" | "RANGE") => DataType::Utf8,
        _ => {
            let arrow_field = mark_unsupported(Field::new(name, DataType::Utf8, true), type_name);
            return Ok((arrow_field, Arc::new(StringArray::new_null(texts.len()))));
        }
    };

    let mut array: ArrayRef = Arc::new(StringArray::from_iter(texts));
    if type_name == "TIMESTAMP" {
        // Its text is the number of microseconds since the epoch.
        array = cast_strictly(&array, &DataType::Int64)?;
    }
    let array = cast_strictly(&array, &data_type)?;
    Ok((Field::new(name, data_type, true), array))
}

/// Fails on a value that `data_type` cannot represent, where the default cast would return null.
fn cast_strictly(array: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, data_type, &options).map_err(Error::malformed)
}

/// Converts a `value` of `field` from the API's encoding to plain JSON.
fn convert_to_json(field: &FieldSchema, value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            items.iter().map(|item| convert_to_json(field, &item["v"])).collect()
        }
        Value::Object(_) => field
            .fields
            .iter()
            .enumerate()
            .map(|(index, member)| {
                (member.name.clone(), convert_to_json(member, get_cell_value(value, index)))
            })
            .collect(),
        Value::String(text) => match field.type_name.as_str() {
            "TIMESTAMP" => format_timestamp(text).into(),
            "JSON" | "BOOLEAN" | "BOOL" => {
                serde_json::from_str(text).unwrap_or_else(|_| value.clone())
            }
            "INTEGER" | "INT64" | "FLOAT" | "FLOAT64" | "NUMERIC" | "BIGNUMERIC"
                if is_json_number(text.as_bytes()) =>
            {
                text.parse().map_or(Value::Null, Value::Number)
            }
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

/// Formats `micros`, a count of microseconds since the epoch, as RFC 3339.
fn format_timestamp(micros: &str) -> Option<String> {
    let mut text = String::new();
    temporal::write_datetime(micros.parse::<i128>().ok()? * 1_000, 'T', &mut text);
    Some(text + "Z")
}
