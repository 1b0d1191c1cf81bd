//! Converts an entire column to one scalar type.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, types::*},
    buffer::BooleanBuffer,
    datatypes::ArrowNativeType,
};

use super::Column;
use crate::types::{
    Cell, ConversionError, ConversionOptions, LogicalType, Tag, TextBuffer,
    scalar::{self, Scalar},
};

/// Converts the cells of `column`, and appends any canonical text that differs to the batch's `text`.
pub fn convert_column(options: &ConversionOptions, column: &mut Column, text: &mut String) {
    let array = match options.logical_type {
        LogicalType::Int => convert_primitives::<scalar::Int, Int64Type>(options, column, text),
        LogicalType::Float => {
            convert_primitives::<scalar::Float, Float64Type>(options, column, text)
        }
        LogicalType::Decimal { .. } => {
            convert_primitives::<scalar::Decimal, Decimal128Type>(options, column, text)
        }
        LogicalType::Date => convert_primitives::<scalar::Date, Date32Type>(options, column, text),
        LogicalType::Time => {
            convert_primitives::<scalar::Time, Time64MicrosecondType>(options, column, text)
        }
        LogicalType::Timestamp => {
            convert_primitives::<scalar::Timestamp, TimestampMicrosecondType>(options, column, text)
        }
        LogicalType::Bool => {
            let values = convert_scalars::<scalar::Bool>(options, column, text);
            Arc::new(BooleanArray::new(values.into(), column.nulls()))
        }
        LogicalType::String => return convert_strings(options, column),
        LogicalType::Any | LogicalType::Object | LogicalType::List => {
            column.present = build_presence_mask(&column.cells);
            return;
        }
    };
    column.array = array.into();
}

/// Returns a mask of the `cells` that are neither missing nor null.
pub fn build_presence_mask(cells: &[Cell]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(cells.len(), |slot| !cells[slot].is_absent())
}

fn convert_strings(options: &ConversionOptions, column: &mut Column) {
    let cells = column.cells.as_slice();
    let accepted_tags = Tag::build_mask(|tag| options.accepts_as_string(tag));
    column.present = BooleanBuffer::collect_bool(cells.len(), |slot| {
        accepted_tags >> cells[slot].tag_code() & 1 == 1
    });

    let not_accepted = !&column.present;
    let failed_slots = not_accepted.set_indices().filter(|slot| !cells[*slot].is_absent());
    column.conversion_errors = failed_slots
        .map(|slot| match cells[slot].tag() {
            Tag::Number => (slot, ConversionError::CoercionDisabled),
            _ => (slot, ConversionError::TypeMismatch),
        })
        .collect();
}

fn convert_primitives<S, A>(
    options: &ConversionOptions,
    column: &mut Column,
    text: &mut String,
) -> ArrayRef
where
    S: Scalar<Native: ArrowNativeType>,
    A: ArrowPrimitiveType<Native = S::Native>,
{
    let values = convert_scalars::<S>(options, column, text);
    let array = PrimitiveArray::<A>::new(values.into(), column.nulls());
    Arc::new(array.with_data_type(options.data_type()))
}

/// Returns the value of each slot, by the fast path where possible. A slot that is not present has the default value.
fn convert_scalars<S: Scalar>(
    options: &ConversionOptions,
    column: &mut Column,
    text: &mut String,
) -> Vec<S::Native> {
    let cells = column.cells.as_slice();
    let fast_path_tags = Tag::build_mask(|tag| {
        !tag.is_absent() && options.accepts_tag::<S>(tag) && S::has_fast_path(options, tag)
    });
    let mut values = vec![S::Native::default(); cells.len()];
    let mut slow_path_slots = Vec::new();

    // Iterating over the mask avoids a mispredicted branch on null values.
    column.present = build_presence_mask(cells);
    for slot in column.present.set_indices() {
        let cell = cells[slot];
        if fast_path_tags >> cell.tag_code() & 1 == 1
            && let Some(value) = S::parse_fast_path(options, cell.bytes(text))
        {
            values[slot] = value;
        } else {
            slow_path_slots.push(slot);
        }
    }

    convert_by_slow_path::<S>(options, column, &slow_path_slots, &mut values, text);
    values
}

/// Converts the `slots` of `column` into `values`, and replaces the cells whose text is not canonical.
fn convert_by_slow_path<S: Scalar>(
    options: &ConversionOptions,
    column: &mut Column,
    slots: &[usize],
    values: &mut [S::Native],
    text: &mut String,
) {
    let mut buffer = TextBuffer::appending_to(text);
    let mut canonical = String::new();
    let mut errors = Vec::new();
    let mut has_blanks = false;
    for &slot in slots {
        let value = column.cells[slot].value(text);
        if options.is_blank(value) {
            Arc::make_mut(&mut column.cells)[slot] = Cell::NULL;
            has_blanks = true;
            continue;
        }

        canonical.clear();
        match options.convert_value::<S>(value, &mut canonical) {
            Ok(converted) => {
                values[slot] = converted;
                if canonical != value.text {
                    Arc::make_mut(&mut column.cells)[slot] =
                        buffer.push_cell(Tag::Literal, &canonical);
                }
            }
            Err(error) => errors.push((slot, error)),
        }
    }

    buffer.append_to(text);
    if has_blanks {
        column.present = build_presence_mask(&column.cells);
    }
    column.fail_slots(errors);
}
