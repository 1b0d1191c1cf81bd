//! Reuses an Arrow array of the source where converting its text would produce the same values.

use std::{ops::RangeInclusive, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, types::*},
    buffer::BooleanBuffer,
    compute::cast,
    datatypes::{DataType, TimeUnit},
};

use super::{Column, ConvertedBatch};
use crate::{
    batch::{Body, render::OutputZone, typed::copy_string_cells},
    fields::FieldId,
    types::{
        ConversionError, ConversionOptions, LogicalType, extension::Extension,
        temporal::MICROS_PER_DAY,
    },
};

/// The years 0 to 9999, in days since 1970-01-01.
const SUPPORTED_DAYS: RangeInclusive<i64> = -719_528..=2_932_896;

/// Returns whether every value of `array`, including those under nulls, satisfies `predicate`.
fn all_values_match<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    predicate: impl Fn(T::Native) -> bool,
) -> bool {
    // A fold without an early exit is auto-vectorized.
    array
        .as_primitive::<T>()
        .values()
        .iter()
        .fold(true, |is_match, value| is_match & predicate(*value))
}

/// Returns `array` in the Arrow type of `options`, or `None` if its values must be converted as text.
fn try_reuse_array(array: &ArrayRef, options: &ConversionOptions) -> Option<ArrayRef> {
    if options.round.is_some() {
        return None;
    }
    let is_lossless = match (options.logical_type, array.data_type()) {
        (LogicalType::Int, data_type) => data_type.is_integer() && *data_type != DataType::UInt64,
        (LogicalType::Bool, DataType::Boolean) => true,
        (LogicalType::Float, DataType::Float64) => {
            all_values_match::<Float64Type>(array, f64::is_finite)
        }
        (LogicalType::Decimal { precision, scale }, DataType::Decimal128(_, source_scale))
            if *source_scale == scale as i8 =>
        {
            let limit = 10u128.pow(precision.into());
            return try_relabel_array::<Decimal128Type>(array, options, |unscaled| {
                unscaled.unsigned_abs() < limit
            });
        }
        (LogicalType::Decimal { precision, scale: scale @ ..=15 }, DataType::Float64) => {
            return try_convert_floats_to_decimals(array, precision, scale);
        }
        (LogicalType::Date, DataType::Date32) => {
            all_values_match::<Date32Type>(array, |days| SUPPORTED_DAYS.contains(&days.into()))
        }
        (LogicalType::Time, DataType::Time64(TimeUnit::Microsecond)) => {
            all_values_match::<Time64MicrosecondType>(array, |micros| {
                (0..MICROS_PER_DAY).contains(&micros)
            })
        }
        (LogicalType::Timestamp, DataType::Timestamp(TimeUnit::Microsecond, zone))
            if zone.is_some() || options.zone.name == "+00:00" =>
        {
            let range = SUPPORTED_DAYS.start() * MICROS_PER_DAY
                ..(SUPPORTED_DAYS.end() + 1) * MICROS_PER_DAY;
            return try_relabel_array::<TimestampMicrosecondType>(array, options, |micros| {
                range.contains(&micros)
            });
        }
        _ => false,
    };
    if !is_lossless {
        return None;
    }
    cast(array, &options.data_type()).ok()
}

/// Returns the buffers of `array` under the Arrow type of `options`, if every value satisfies `is_in_range`.
fn try_relabel_array<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    options: &ConversionOptions,
    is_in_range: impl Fn(T::Native) -> bool,
) -> Option<ArrayRef> {
    if !all_values_match::<T>(array, is_in_range) {
        return None;
    }
    Some(Arc::new(array.as_primitive::<T>().clone().with_data_type(options.data_type())))
}

/// Converts a `Float64` `array` if every value is the float nearest to a decimal of up to 15 digits.
///
/// That decimal is then the float's shortest representation, so converting its text would agree.
fn try_convert_floats_to_decimals(array: &ArrayRef, precision: u8, scale: u8) -> Option<ArrayRef> {
    let factor = 10f64.powi(scale.into());
    let limit = 10f64.powi(precision.min(15).into());
    let to_unscaled = |float: f64| (float * factor + 0.5f64.copysign(float)) as i64;
    let is_exact = |float: f64| {
        let unscaled = to_unscaled(float) as f64;
        (unscaled / factor == float) & (unscaled.abs() < limit)
    };
    if !all_values_match::<Float64Type>(array, is_exact) {
        return None;
    }

    let floats = array.as_primitive::<Float64Type>();
    let decimals = floats.unary::<_, Decimal128Type>(|float| to_unscaled(float).into());
    Some(Arc::new(decimals.with_data_type(DataType::Decimal128(precision, scale as i8))))
}

impl ConvertedBatch<'_> {
    /// Converts the top-level field `id` from the source's Arrow array, and returns whether it did.
    ///
    /// If it returns false, the field's columns have cells for conversion from text.
    pub(super) fn try_convert_array(&mut self, id: FieldId, field_index: usize) -> bool {
        let field = &self.fields[id];
        let Body::Table(table) = &mut self.batch.body else { return false };
        let Some(typed) = &table.typed else { return false };
        let layout = table.layout.clone();
        let all_rows = BooleanBuffer::new_set(self.batch.records.len());

        if let [column] = layout.field_columns[field_index][..]
            && field.compute.is_none()
            && let Some(array) = typed.get_plain_array(column)
        {
            if field.preprocessor.is_noop()
                && let Some(array) = try_reuse_array(array, &field.conversion)
            {
                self.columns[id] = Column {
                    raw: table.columns[column].clone(),
                    cells: table.columns[column].clone(),
                    present: array.nulls().map_or(all_rows, |nulls| nulls.inner().clone()),
                    array: array.into(),
                    source_column: Some(column),
                    ..Column::default()
                };
                return true;
            }

            // Older Parquet writers store text as binary.
            if array.data_type().is_binary()
                && field.logical_type() != LogicalType::Any
                && let Ok(strings) = cast(array, &DataType::Utf8)
            {
                let invalid_utf8_errors: Vec<_> = (0..array.len())
                    .filter(|row| strings.is_null(*row) && array.is_valid(*row))
                    .map(|row| (row, ConversionError::TypeMismatch))
                    .collect();
                let cells = copy_string_cells(&strings, Extension::None, &mut self.batch.text);
                self.convert_field(id, Arc::new(cells), None);
                self.columns[id].fail_slots(invalid_utf8_errors);
                return true;
            }
        }

        // A timestamp converts to a date only at midnight in the source's own time zone.
        let has_date =
            (id..field.subtree_end).any(|id| self.fields[id].logical_type() == LogicalType::Date);
        let zone = if has_date { OutputZone::Source } else { OutputZone::Utc };
        for column in &layout.field_columns[field_index] {
            table.render_column_in_zone(zone, *column, &all_rows, &mut self.batch.text);
        }
        false
    }

    /// Renders the cells of `rows` in every unrendered column of a typed source.
    pub(crate) fn render_rows(&mut self, rows: &BooleanBuffer) {
        let Body::Table(table) = &mut self.batch.body else { return };
        if table.typed.is_none() {
            return;
        }

        table.render_all_columns(rows, &mut self.batch.text);
        for column in &mut self.columns {
            if let Some(source_column) = column.source_column {
                column.raw = table.columns[source_column].clone();
                column.cells = column.raw.clone();
            }
        }
    }
}
