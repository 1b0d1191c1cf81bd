//! Decodes binary `COPY` rows to Arrow arrays.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryBuilder, BooleanArray, PrimitiveArray,
        RecordBatch, StringArray,
        types::{
            Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, Time64MicrosecondType,
            TimestampMicrosecondType,
        },
    },
    buffer::{BooleanBuffer, NullBuffer},
    datatypes::{DataType, Field, Schema, TimeUnit},
};
use rowgate_core::{
    batch::render::Renderer,
    types::{
        Tag,
        extension::{build_json_field, build_mixed_field, encode_mixed_tag},
    },
};

use super::wire_format::WireFormat;

/// The offset from the Unix epoch to PostgreSQL's, which is 2000-01-01.
const EPOCH_OFFSET_DAYS: i32 = 10_957;
const EPOCH_OFFSET_MICROS: i64 = EPOCH_OFFSET_DAYS as i64 * 86_400_000_000;

/// The field count, -1, that follows the last row.
const TRAILER: [u8; 2] = [0xff; 2];

const NUMERIC_SIGN_POSITIVE: u16 = 0;
const NUMERIC_SIGN_NEGATIVE: u16 = 0x4000;

/// The encoded values of one column. `None` is SQL null.
type EncodedValues<'a> = [Option<&'a [u8]>];

/// Decodes `bytes`, which contain whole rows of `columns`. Returns `None` if they are malformed.
pub fn decode_rows(mut bytes: &[u8], columns: &[(String, WireFormat)]) -> Option<RecordBatch> {
    let mut column_values: Vec<Vec<Option<&[u8]>>> =
        columns.iter().map(|_| Vec::with_capacity(bytes.len() / (8 * columns.len()))).collect();
    while let Some((field_count, rest)) = bytes.split_first_chunk()
        && *field_count != TRAILER
    {
        if usize::from(u16::from_be_bytes(*field_count)) != columns.len() {
            return None;
        }
        bytes = rest;

        // Each field is a 32-bit length, which is -1 for null, and then its bytes.
        for values in &mut column_values {
            let (length, rest) = bytes.split_first_chunk()?;
            let length = i32::from_be_bytes(*length);
            let (value, rest) = rest.split_at_checked(length.max(0) as usize)?;
            values.push((length >= 0).then_some(value));
            bytes = rest;
        }
    }

    let (fields, arrays): (Vec<_>, _) = columns
        .iter()
        .zip(&column_values)
        .map(|((name, format), values)| build_column(name, *format, values))
        .collect::<Option<_>>()?;
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).ok()
}

/// Returns `None` if a text value is not valid UTF-8.
fn build_column(
    name: &str,
    format: WireFormat,
    values: &EncodedValues<'_>,
) -> Option<(Field, ArrayRef)> {
    let with_field = |array: ArrayRef| (Field::new(name, array.data_type().clone(), true), array);
    let column = match format {
        WireFormat::Bool => {
            let booleans = values.iter().map(|value| value.map(|bytes| bytes == [1]));
            with_field(Arc::new(BooleanArray::from_iter(booleans)))
        }
        WireFormat::Integer => {
            build_primitive_column::<Int64Type>(name, DataType::Int64, values, decode_integer)
        }
        WireFormat::Float32 => {
            let decode = |bytes: &[u8]| bytes.try_into().ok().map(f32::from_be_bytes);
            build_primitive_column::<Float32Type>(name, DataType::Float32, values, decode)
        }
        WireFormat::Float64 => {
            let decode = |bytes: &[u8]| bytes.try_into().ok().map(f64::from_be_bytes);
            build_primitive_column::<Float64Type>(name, DataType::Float64, values, decode)
        }
        WireFormat::Decimal { precision, scale } => {
            let data_type = DataType::Decimal128(precision, scale);
            let decode = |bytes: &[u8]| decode_decimal(bytes, scale);
            build_primitive_column::<Decimal128Type>(name, data_type, values, decode)
        }
        WireFormat::Date => {
            build_primitive_column::<Date32Type>(name, DataType::Date32, values, decode_date)
        }
        WireFormat::Time => {
            let data_type = DataType::Time64(TimeUnit::Microsecond);
            build_primitive_column::<Time64MicrosecondType>(name, data_type, values, decode_integer)
        }
        WireFormat::Timestamp { has_time_zone } => {
            let zone = has_time_zone.then(|| "+00:00".into());
            let data_type = DataType::Timestamp(TimeUnit::Microsecond, zone);
            build_primitive_column::<TimestampMicrosecondType>(
                name,
                data_type,
                values,
                decode_timestamp,
            )
        }
        WireFormat::Bytes => with_field(Arc::new(build_binary_array(values))),
        WireFormat::Text | WireFormat::OutputText | WireFormat::Unsupported => {
            with_field(Arc::new(build_string_array(values)?))
        }
        WireFormat::Json => (build_json_field(name), Arc::new(build_string_array(values)?) as _),
        WireFormat::TimestampArray => {
            let lists = build_string_array(values)?;
            let lists: StringArray = lists.iter().map(|list| list.map(convert_to_utc)).collect();
            (build_json_field(name), Arc::new(lists) as _)
        }
        WireFormat::UnboundedNumeric => {
            (build_mixed_field(name), Arc::new(build_string_array(values)?) as _)
        }
    };
    Some(column)
}

fn build_binary_array(values: &EncodedValues<'_>) -> BinaryArray {
    let total_bytes = values.iter().flatten().map(|value| value.len()).sum();
    let mut builder = BinaryBuilder::with_capacity(values.len(), total_bytes);
    for value in values {
        builder.append_option(*value);
    }
    builder.finish()
}

fn build_string_array(values: &EncodedValues<'_>) -> Option<StringArray> {
    StringArray::try_from_binary(build_binary_array(values)).ok()
}

/// Builds an array of `data_type`. If `decode` returns `None` for any value, that value is NaN or
/// an infinity that the Arrow type cannot represent, and the batch uses a mixed column instead.
fn build_primitive_column<T: ArrowPrimitiveType>(
    name: &str,
    data_type: DataType,
    values: &EncodedValues<'_>,
    decode: impl Fn(&[u8]) -> Option<T::Native>,
) -> (Field, ArrayRef) {
    let mut has_special_value = false;
    let decoded = values.iter().map(|value| {
        let Some(bytes) = value else { return T::Native::default() };
        decode(bytes).unwrap_or_else(|| {
            has_special_value = true;
            T::Native::default()
        })
    });
    let validity = BooleanBuffer::collect_bool(values.len(), |row| values[row].is_some());
    let array = PrimitiveArray::<T>::new(decoded.collect(), Some(NullBuffer::new(validity)));
    let array: ArrayRef = Arc::new(array.with_data_type(data_type.clone()));
    if !has_special_value {
        return (Field::new(name, data_type, true), array);
    }

    let renderer = Renderer::new(&array);
    let mixed_values = values.iter().enumerate().map(|(row, value)| {
        let bytes = (*value)?;
        if decode(bytes).is_none() {
            let text = get_special_value_text(bytes, &data_type);
            return Some(format!("{}{text}", encode_mixed_tag(Tag::Literal)));
        }
        Some(format!("{}{}", encode_mixed_tag(renderer.tag(row)), renderer.render_text(row)?))
    });
    (build_mixed_field(name), Arc::new(mixed_values.collect::<StringArray>()))
}

/// Returns the text of a value that `data_type` cannot represent. Dates and timestamps encode
/// `-infinity` as the minimum integer.
fn get_special_value_text(bytes: &[u8], data_type: &DataType) -> &'static str {
    if data_type.is_decimal() {
        "NaN"
    } else if bytes.first() == Some(&0x80) {
        "-infinity"
    } else {
        "infinity"
    }
}

#[inline]
fn decode_integer(bytes: &[u8]) -> Option<i64> {
    match bytes.len() {
        2 => bytes.try_into().ok().map(i16::from_be_bytes).map(i64::from),
        4 => bytes.try_into().ok().map(i32::from_be_bytes).map(i64::from),
        _ => bytes.try_into().ok().map(i64::from_be_bytes),
    }
}

/// Returns the days since the Unix epoch, or `None` for an infinity.
#[inline]
fn decode_date(bytes: &[u8]) -> Option<i32> {
    match decode_integer(bytes)? as i32 {
        i32::MIN => None,
        days => days.checked_add(EPOCH_OFFSET_DAYS),
    }
}

/// Returns the microseconds since the Unix epoch, or `None` for an infinity.
#[inline]
fn decode_timestamp(bytes: &[u8]) -> Option<i64> {
    match decode_integer(bytes)? {
        i64::MIN => None,
        micros => micros.checked_add(EPOCH_OFFSET_MICROS),
    }
}

/// Returns the unscaled value of a `numeric` at `scale`, or `None` for NaN.
///
/// The encoding is a sequence of 16-bit words: the digit count, the weight of the first digit, the
/// sign, the display scale, and then the digits in base 10,000.
#[inline]
fn decode_decimal(bytes: &[u8], scale: i8) -> Option<i128> {
    let [_, weight, sign, _, digits @ ..] = bytes.as_chunks().0 else { return None };

    // `remaining_digits` counts the decimal digits not yet appended to `unscaled`.
    let mut unscaled = 0_i128;
    let mut remaining_digits = 4 * (i32::from(i16::from_be_bytes(*weight)) + 1) + i32::from(scale);
    for digit in digits {
        let digit = u16::from_be_bytes(*digit);
        if remaining_digits >= 4 {
            unscaled = unscaled * 10_000 + i128::from(digit);
        } else {
            let kept_digits = remaining_digits.max(0) as u32;
            let leading_digits = digit / 10_u16.pow(4 - kept_digits);
            unscaled = unscaled * 10_i128.pow(kept_digits) + i128::from(leading_digits);
        }
        remaining_digits -= 4;
    }

    // The encoding omits trailing zeros.
    if unscaled != 0 {
        unscaled = unscaled.checked_mul(10_i128.checked_pow(remaining_digits.max(0) as u32)?)?;
    }
    match u16::from_be_bytes(*sign) {
        NUMERIC_SIGN_POSITIVE => Some(unscaled),
        NUMERIC_SIGN_NEGATIVE => Some(-unscaled),
        _ => None,
    }
}

/// Converts the timestamps in the JSON array `list` from the session's time zone to UTC.
fn convert_to_utc(list: &str) -> String {
    let convert_segment = |segment: &str| match segment.parse::<jiff::Timestamp>() {
        Ok(instant) => instant.display_with_offset(jiff::tz::Offset::UTC).to_string(),
        Err(_) => segment.to_owned(),
    };
    list.split('"').map(convert_segment).collect::<Vec<_>>().join("\"")
}
