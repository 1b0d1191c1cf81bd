//! Matches the fields of a batch to the columns of a table, and converts their values.

use arrow::datatypes::DataType;
use base64::prelude::*;
use rowgate_core::types::{Tag, Value, Zone};

use crate::{
    database::{Column, InsertValue, SqlDialect, TableColumns, TypeFamily, spool::RowBatch},
    error::{Error, Result},
};

/// Finds the column for `field_name`, which is one of `fields`.
///
/// Without an exact match, a column that differs only in letter case is used, unless another of
/// `fields` has exactly its name.
pub fn find_column(
    table_columns: &TableColumns,
    fields: &[(String, DataType)],
    field_name: &str,
    dialect: &dyn SqlDialect,
) -> Result<Column> {
    let find_ignoring_case = || {
        table_columns.iter().find(|(column_name, _)| {
            column_name.to_lowercase() == field_name.to_lowercase()
                && fields.iter().all(|(name, _)| name != *column_name)
        })
    };
    let Some((name, family)) = table_columns.get_key_value(field_name).or_else(find_ignoring_case)
    else {
        return Err(Error::IncompatibleData(format!(
            "the table has no column `{field_name}`; add it, \
             or leave the field out of clean records with `unknown_fields: drop`"
        )));
    };
    Ok(Column { name: name.clone(), quoted_name: dialect.quote_identifier(name), family: *family })
}

/// Converts the values of `batch`, in row-major order. `columns` has one entry for each field.
pub fn convert_values<'a>(
    batch: &'a RowBatch,
    columns: &[Column],
    zone: &Zone,
) -> Result<Vec<InsertValue<'a>>> {
    let typed_columns = columns.iter().zip(batch.columns.iter()).cycle();
    batch
        .iter_values()
        .zip(typed_columns)
        .map(|(value, (column, (_, data_type)))| convert_value(value, data_type, column, zone))
        .collect()
}

/// Converts a `value` of `data_type` for `column`. Fails if the column would alter it.
fn convert_value<'a>(
    value: Value<'a>,
    data_type: &DataType,
    column: &Column,
    zone: &Zone,
) -> Result<InsertValue<'a>> {
    match column.family {
        // Only a JSON `null` from a JSON column has text, which distinguishes it from SQL null.
        TypeFamily::Json if value.tag == Tag::Null && value.text.trim() == "null" => {
            Ok(InsertValue::Text(Tag::Literal, value.text.into()))
        }
        _ if value.tag.is_absent() => Ok(InsertValue::Null),
        TypeFamily::Binary { .. } if value.tag == Tag::Literal && data_type.is_binary() => {
            Ok(InsertValue::Bytes(BASE64_STANDARD.decode(value.text).unwrap_or_default()))
        }
        TypeFamily::Binary { .. } => Ok(InsertValue::Bytes(value.text.into())),
        TypeFamily::Exact { scale: 0, .. } if value.text.parse::<u64>().is_ok() => {
            Ok(InsertValue::Text(Tag::Number, value.text.into()))
        }
        family => match family.format_losslessly(value, data_type.is_floating(), zone) {
            Ok(text) => Ok(InsertValue::Text(value.tag, text)),
            Err(alteration) => Err(column.build_lossy_error(alteration)),
        },
    }
}
