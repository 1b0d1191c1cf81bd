//! Converts an Arrow array to another type that holds the same values.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, ListArray, MapArray, StringBuilder, StructArray, new_null_array,
    },
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, FieldRef, TimeUnit},
    error::ArrowError,
};

use super::render::{OutputZone, Renderer};
use crate::types::extension::Extension;

/// Returns the type in which files and tables store `field`.
///
/// Their writers store some Arrow types as plain integers or bytes, which would read back as
/// different values, and do not support others.
pub fn get_storable_type(field: &Field) -> DataType {
    use DataType::*;
    match Extension::from_field(field) {
        Extension::Uuid => return Utf8,
        Extension::Bool8 => return Boolean,
        Extension::None | Extension::Json | Extension::Mixed | Extension::Unsupported(_) => {}
    }
    let data_type = field.data_type();
    match data_type {
        Union(..) | Duration(_) | Interval(_) => Utf8,
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(_) => Time32(TimeUnit::Millisecond),
        Date64 => Date32,
        Dictionary(_, value_type) => {
            get_storable_type(&Field::new("", (**value_type).clone(), true))
        }
        RunEndEncoded(_, values) => get_storable_type(values),
        Struct(members) => Struct(members.iter().map(get_storable_field).collect()),
        Map(entries, is_sorted) => Map(get_storable_field(entries), *is_sorted),
        ListView(item) | LargeListView(item) => List(get_storable_field(item)),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let storable_item = get_storable_field(item);
            if storable_item == *item { data_type.clone() } else { List(storable_item) }
        }
        Null | Boolean | Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64
        | Float16 | Float32 | Float64 | Decimal32(..) | Decimal64(..) | Decimal128(..)
        | Decimal256(..) | Date32 | Time64(_) | Timestamp(..) | Utf8 | LargeUtf8 | Utf8View
        | Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => data_type.clone(),
    }
}

fn get_storable_field(field: &FieldRef) -> FieldRef {
    let storable_type = get_storable_type(field);
    if storable_type == *field.data_type() {
        return field.clone();
    }
    // A union or a run-end encoded array can have null values even if its field is not nullable.
    let is_nullable = field.is_nullable()
        || matches!(field.data_type(), DataType::Union(..) | DataType::RunEndEncoded(..));
    Arc::new(Field::new(field.name(), storable_type, is_nullable))
}

/// Converts `array`, which `field` describes, to `target`: its storable type, a wider type, or text.
///
/// Fails if `target` cannot represent a value.
pub fn retype_array(
    field: &Field,
    array: &ArrayRef,
    target: &DataType,
) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    let cast = |array: &ArrayRef, target: &DataType| {
        cast_with_options(array, target, &CastOptions { safe: false, ..CastOptions::default() })
    };
    match (array.data_type(), target) {
        (source, _) if source == target => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(target, array.len())),
        (_, Utf8) => Ok(render_array(field, array)),
        // Widen through text, because a binary cast would change the shortest decimal representation.
        (Float16 | Float32, Float64) => cast(&render_array(field, array), target),
        (Dictionary(_, value_type), _) => {
            let values = cast(array, value_type)?;
            retype_array(&Field::new("", (**value_type).clone(), true), &values, target)
        }
        (RunEndEncoded(_, values), _) => {
            retype_array(values, &cast(array, values.data_type())?, target)
        }
        (
            List(item)
            | LargeList(item)
            | ListView(item)
            | LargeListView(item)
            | FixedSizeList(item, _),
            List(target_item),
        ) => {
            let lists = cast(array, &List(item.clone()))?;
            let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
            let items = retype_array(item, &items, target_item.data_type())?;
            Ok(Arc::new(ListArray::try_new(target_item.clone(), offsets, items, nulls)?))
        }
        (Struct(members), Struct(target_members)) => {
            let structs = array.as_struct();
            let mut columns = Vec::new();
            for target_member in target_members {
                let member_type = target_member.data_type();
                columns.push(match members.find(target_member.name()) {
                    Some((index, member)) => {
                        retype_array(member, structs.column(index), member_type)?
                    }
                    None => new_null_array(member_type, array.len()),
                });
            }
            let nulls = structs.nulls().cloned();
            let structs = StructArray::try_new_with_length(
                target_members.clone(),
                columns,
                nulls,
                array.len(),
            )?;
            Ok(Arc::new(structs))
        }
        (Map(..), Map(target_entries, is_sorted)) => {
            let Struct(target_members) = target_entries.data_type() else {
                return cast(array, target);
            };
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            // Writers name the key and the value differently, so they are paired by index.
            let mut columns = Vec::new();
            for (index, target_member) in target_members.iter().enumerate() {
                let member = &entries.fields()[index];
                columns.push(retype_array(
                    member,
                    entries.column(index),
                    target_member.data_type(),
                )?);
            }
            let entries = StructArray::try_new(target_members.clone(), columns, None)?;
            Ok(Arc::new(MapArray::try_new(
                target_entries.clone(),
                offsets,
                entries,
                nulls,
                *is_sorted,
            )?))
        }
        _ => cast(array, target),
    }
}

/// Renders `array` as a `Utf8` array. Strings are unchanged, and nested values become JSON.
fn render_array(field: &Field, array: &ArrayRef) -> ArrayRef {
    let renderer = Renderer::from_field(field, array, OutputZone::Utc);
    let mut strings = StringBuilder::with_capacity(array.len(), 0);
    for row in 0..array.len() {
        strings.append_option(renderer.render_text(row));
    }
    Arc::new(strings.finish())
}
