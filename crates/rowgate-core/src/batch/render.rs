//! Renders Arrow values as text, in the canonical form of their type.

use std::{fmt::Write as _, ops::Range};

use arrow::{
    array::{
        Array, ArrayRef, ArrowPrimitiveType, AsArray, OffsetSizeTrait, downcast_run_array, types::*,
    },
    buffer::{NullBuffer, ScalarBuffer},
    compute::cast,
    datatypes::{ArrowNativeType, DataType, Field, Fields, IntervalUnit, TimeUnit},
};
use base64::prelude::*;
use jiff::Timestamp;

use crate::{
    json,
    types::{
        QUOTIENT_SCALE, Tag, Value, Zone, extension::Extension, number::write_scaled, temporal,
    },
};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// Appends the text of the value at a row.
type WriteFn = Box<dyn Fn(usize, &mut String)>;
/// Maps a row to the index of a child renderer, and to a row of that child.
type LocateFn = Box<dyn Fn(usize) -> (usize, usize)>;

/// Renders the values of one Arrow array as text.
pub struct Renderer {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    /// Values with one tag, and the function that writes them.
    Direct(Tag, WriteFn),
    /// The values of a union, a dictionary or a run-end encoded array, which are stored in child arrays.
    Indirect(Vec<Renderer>, LocateFn),
}

/// The time zone in which a zoned timestamp is rendered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputZone {
    /// UTC.
    Utc,
    /// The zone in the array's data type.
    Source,
}

impl Renderer {
    /// Creates a renderer for `array` that renders timestamps in UTC.
    pub fn new(array: &ArrayRef) -> Self {
        Self::from_array(array, OutputZone::Utc)
    }

    /// Creates a renderer for `array` that applies the extension type of its `field`.
    pub fn from_field(field: &Field, array: &ArrayRef, zone: OutputZone) -> Self {
        let values = match Extension::from_field(field) {
            Extension::Uuid => render_uuids(array),
            Extension::Bool8 => render_primitives::<Int8Type>(array, Tag::Bool, |byte, out| {
                write_bool(byte != 0, out)
            }),
            // Readers reject an unsupported type, and `copy_string_cells` decodes JSON and mixed columns.
            Extension::None | Extension::Json | Extension::Mixed | Extension::Unsupported(_) => {
                return Self::from_array(array, zone);
            }
        };
        Self { nulls: array.nulls().cloned(), values }
    }

    fn from_array(array: &ArrayRef, zone: OutputZone) -> Self {
        Self { nulls: array.nulls().cloned(), values: render_values(array, zone) }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Returns the tag of the value at `row`.
    pub fn tag(&self, row: usize) -> Tag {
        if self.is_null(row) {
            return Tag::Null;
        }
        match &self.values {
            Values::Direct(tag, _) => *tag,
            Values::Indirect(children, locate) => {
                let (child_index, child_row) = locate(row);
                children[child_index].tag(child_row)
            }
        }
    }

    /// Appends the text of the value at `row` to `out`. A null appends nothing.
    pub fn write_value(&self, row: usize, out: &mut String) {
        if self.is_null(row) {
            return;
        }
        match &self.values {
            Values::Direct(_, write) => write(row, out),
            Values::Indirect(children, locate) => {
                let (child_index, child_row) = locate(row);
                children[child_index].write_value(child_row, out);
            }
        }
    }

    /// Returns the text of the value at `row`, or `None` for a null.
    pub fn render_text(&self, row: usize) -> Option<String> {
        let mut text = String::new();
        self.write_value(row, &mut text);
        (self.tag(row) != Tag::Null).then_some(text)
    }

    fn write_json(&self, row: usize, out: &mut String) {
        let text = self.render_text(row).unwrap_or_default();
        let mut json = Vec::new();
        json::write_value(&mut json, Value::new(resolve_json_tag(self.tag(row), &text), &text));
        out.push_str(&String::from_utf8_lossy(&json));
    }
}

/// Returns `tag`, or `Literal` if `text` is `NaN` or an infinity, which JSON cannot represent as a number.
pub fn resolve_json_tag(tag: Tag, text: &str) -> Tag {
    if tag == Tag::Number && !text.ends_with(|c: char| c.is_ascii_digit()) {
        Tag::Literal
    } else {
        tag
    }
}

fn write_decimal(unscaled: &str, scale: i8, out: &mut String) {
    write_scaled(unscaled, scale.max(0) as usize, out);
    if scale < 0 && unscaled != "0" {
        out.extend(std::iter::repeat_n('0', scale.unsigned_abs().into()));
    }

    // A decimal with at least this scale is a quotient, whose trailing zeros are not significant.
    if scale >= QUOTIENT_SCALE {
        out.truncate(out.trim_end_matches('0').len());
        if out.ends_with('.') {
            out.push('0');
        }
    }
}

/// Returns the integer values of the temporal `array`, and the number of ticks of `unit` in a second.
fn extract_ticks(array: &ArrayRef, unit: &TimeUnit) -> (ScalarBuffer<i64>, i64) {
    let is_32_bit = matches!(array.data_type(), DataType::Time32(_));
    let integers = cast(array, if is_32_bit { &DataType::Int32 } else { &DataType::Int64 });
    let integers = integers
        .and_then(|integers| cast(&integers, &DataType::Int64))
        .expect("temporal arrays can be cast to their integer type");
    let ticks_per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    (integers.as_primitive::<Int64Type>().values().clone(), ticks_per_second)
}

/// Selects the rendering for the type of `array`. The match is exhaustive, so a new Arrow type is a compile error.
fn render_values(array: &ArrayRef, zone: OutputZone) -> Values {
    use DataType::*;
    match array.data_type() {
        Null => build_direct_values(Tag::Null, |_, _| {}),
        Boolean => {
            let values = array.as_boolean().clone();
            build_direct_values(Tag::Bool, move |row, out| write_bool(values.value(row), out))
        }
        Int8 => render_integers::<Int8Type>(array),
        Int16 => render_integers::<Int16Type>(array),
        Int32 => render_integers::<Int32Type>(array),
        Int64 => render_integers::<Int64Type>(array),
        UInt8 => render_integers::<UInt8Type>(array),
        UInt16 => render_integers::<UInt16Type>(array),
        UInt32 => render_integers::<UInt32Type>(array),
        UInt64 => render_integers::<UInt64Type>(array),
        Float16 => render_primitives::<Float16Type>(array, Tag::Number, |value, out| {
            out.push_str(zmij::Buffer::new().format(value.to_f64()))
        }),
        Float32 => render_primitives::<Float32Type>(array, Tag::Number, |value, out| {
            out.push_str(zmij::Buffer::new().format(value))
        }),
        Float64 => render_primitives::<Float64Type>(array, Tag::Number, |value, out| {
            out.push_str(zmij::Buffer::new().format(value))
        }),
        Decimal32(_, scale) => render_decimals::<Decimal32Type>(array, *scale),
        Decimal64(_, scale) => render_decimals::<Decimal64Type>(array, *scale),
        Decimal128(_, scale) => render_decimals::<Decimal128Type>(array, *scale),
        &Decimal256(_, scale) => {
            render_primitives::<Decimal256Type>(array, Tag::Number, move |unscaled, out| {
                write_decimal(&unscaled.to_string(), scale, out)
            })
        }
        Date32 => render_primitives::<Date32Type>(array, Tag::Literal, temporal::write_date),
        Date64 => render_primitives::<Date64Type>(array, Tag::Literal, |millis, out| {
            let days = millis.div_euclid(SECONDS_PER_DAY * 1_000);
            temporal::write_date(days.clamp(i32::MIN.into(), i32::MAX.into()) as i32, out)
        }),
        Time32(unit) | Time64(unit) => render_times(array, unit),
        Timestamp(unit, zone_name) => render_timestamps(array, unit, zone_name.as_deref(), zone),
        Duration(unit) => {
            let (ticks, ticks_per_second) = extract_ticks(array, unit);
            build_direct_values(Tag::Literal, move |row, out| {
                write_duration(0, 0, to_nanos(ticks[row], ticks_per_second), out)
            })
        }
        Interval(IntervalUnit::YearMonth) => {
            render_primitives::<IntervalYearMonthType>(array, Tag::Literal, |months, out| {
                write_duration(months, 0, 0, out)
            })
        }
        Interval(IntervalUnit::DayTime) => {
            render_primitives::<IntervalDayTimeType>(array, Tag::Literal, |interval, out| {
                write_duration(0, interval.days, to_nanos(interval.milliseconds.into(), 1_000), out)
            })
        }
        Interval(IntervalUnit::MonthDayNano) => {
            render_primitives::<IntervalMonthDayNanoType>(array, Tag::Literal, |interval, out| {
                write_duration(interval.months, interval.days, interval.nanoseconds.into(), out)
            })
        }
        Utf8 => render_strings(array.as_string::<i32>(), |array, row| array.value(row)),
        LargeUtf8 => render_strings(array.as_string::<i64>(), |array, row| array.value(row)),
        Utf8View => render_strings(array.as_string_view(), |array, row| array.value(row)),
        Binary => render_bytes(array.as_binary::<i32>(), |array, row| array.value(row)),
        LargeBinary => render_bytes(array.as_binary::<i64>(), |array, row| array.value(row)),
        BinaryView => render_bytes(array.as_binary_view(), |array, row| array.value(row)),
        FixedSizeBinary(_) => {
            render_bytes(array.as_fixed_size_binary(), |array, row| array.value(row))
        }
        List(item) => render_offset_lists::<i32>(array, item, zone),
        LargeList(item) => render_offset_lists::<i64>(array, item, zone),
        ListView(item) => render_list_views::<i32>(array, item, zone),
        LargeListView(item) => render_list_views::<i64>(array, item, zone),
        FixedSizeList(item, length) => {
            let items = Renderer::from_field(item, array.as_fixed_size_list().values(), zone);
            let length = length.as_usize();
            render_lists(items, move |row| row * length..(row + 1) * length)
        }
        Struct(fields) => render_structs(array, fields, zone),
        Map(..) => render_maps(array, zone),
        Union(fields, _) => {
            let unions = array.as_union().clone();
            let mut children = Vec::new();
            let mut child_indexes = [0; 128];
            for (type_id, field) in fields.iter() {
                child_indexes[type_id.as_usize()] = children.len();
                children.push(Renderer::from_field(field, unions.child(type_id), zone));
            }
            let locate = move |row| {
                (child_indexes[unions.type_id(row).as_usize()], unions.value_offset(row))
            };
            Values::Indirect(children, Box::new(locate))
        }
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            // Every key of an empty dictionary is null, and `normalized_keys` would panic.
            let is_empty = dictionary.values().is_empty();
            let keys = if is_empty { Vec::new() } else { dictionary.normalized_keys() };
            let values = Renderer::from_array(dictionary.values(), zone);
            Values::Indirect(vec![values], Box::new(move |row| (0, keys[row])))
        }
        RunEndEncoded(_, field) => {
            let runs = array.as_ref();
            downcast_run_array!(
                runs => {
                    let values = Renderer::from_field(field, runs.values(), zone);
                    let run_ends = runs.run_ends().clone();
                    Values::Indirect(vec![values], Box::new(move |row| (0, run_ends.get_physical_index(row))))
                },
                data_type => unreachable!("{data_type} is not a valid run-end encoded type")
            )
        }
    }
}

fn build_direct_values(tag: Tag, write: impl Fn(usize, &mut String) + 'static) -> Values {
    Values::Direct(tag, Box::new(write))
}

fn render_primitives<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    tag: Tag,
    write: impl Fn(T::Native, &mut String) + 'static,
) -> Values {
    let values = array.as_primitive::<T>().values().clone();
    build_direct_values(tag, move |row, out| write(values[row], out))
}

fn render_integers<T: ArrowPrimitiveType<Native: itoa::Integer>>(array: &ArrayRef) -> Values {
    render_primitives::<T>(array, Tag::Number, |value, out| {
        out.push_str(itoa::Buffer::new().format(value))
    })
}

fn render_decimals<T: ArrowPrimitiveType<Native: itoa::Integer>>(
    array: &ArrayRef,
    scale: i8,
) -> Values {
    render_primitives::<T>(array, Tag::Number, move |unscaled, out| {
        write_decimal(itoa::Buffer::new().format(unscaled), scale, out)
    })
}

fn render_strings<A: Clone + 'static>(
    array: &A,
    get_value: impl Fn(&A, usize) -> &str + 'static,
) -> Values {
    let array = array.clone();
    build_direct_values(Tag::Text, move |row, out| out.push_str(get_value(&array, row)))
}

fn render_bytes<A: Clone + 'static>(
    array: &A,
    get_value: impl Fn(&A, usize) -> &[u8] + 'static,
) -> Values {
    let array = array.clone();
    build_direct_values(Tag::Literal, move |row, out| {
        BASE64_STANDARD.encode_string(get_value(&array, row), out)
    })
}

fn render_uuids(array: &ArrayRef) -> Values {
    let uuids = array.as_fixed_size_binary().clone();
    build_direct_values(Tag::Text, move |row, out| {
        for (index, byte) in uuids.value(row).iter().enumerate() {
            if matches!(index, 4 | 6 | 8 | 10) {
                out.push('-');
            }
            write!(out, "{byte:02x}").expect("writing to a String cannot fail");
        }
    })
}

fn write_bool(value: bool, out: &mut String) {
    out.push_str(if value { "true" } else { "false" });
}

fn to_nanos(ticks: i64, ticks_per_second: i64) -> i128 {
    i128::from(ticks) * i128::from(NANOS_PER_SECOND / ticks_per_second)
}

/// Writes an ISO 8601 duration in which each part has its own sign, as PostgreSQL does: `P1M-2DT3.5S`.
fn write_duration(months: i32, days: i32, nanos: i128, out: &mut String) {
    out.push('P');
    for (count, unit) in [(months, 'M'), (days, 'D')] {
        if count != 0 {
            out.push_str(itoa::Buffer::new().format(count));
            out.push(unit);
        }
    }
    if nanos != 0 || months == 0 && days == 0 {
        out.push('T');
        write_scaled(itoa::Buffer::new().format(nanos), 9, out);
        out.truncate(out.trim_end_matches('0').trim_end_matches('.').len());
        out.push('S');
    }
}

fn render_times(array: &ArrayRef, unit: &TimeUnit) -> Values {
    let (ticks, ticks_per_second) = extract_ticks(array, unit);
    build_direct_values(Tag::Literal, move |row, out| {
        let nanos = to_nanos(ticks[row], ticks_per_second);
        if (0..=SECONDS_PER_DAY * ticks_per_second).contains(&ticks[row]) {
            temporal::write_time(nanos as i64, out);
        } else {
            // The value is outside a day, and `write_time` would wrap it around.
            write_duration(0, 0, nanos, out);
        }
    })
}

fn render_timestamps(
    array: &ArrayRef,
    unit: &TimeUnit,
    zone_name: Option<&str>,
    output_zone: OutputZone,
) -> Values {
    let (ticks, ticks_per_second) = extract_ticks(array, unit);
    let has_zone = zone_name.is_some();
    let zone = zone_name.filter(|_| output_zone == OutputZone::Source).and_then(Zone::from_name);
    build_direct_values(Tag::Literal, move |row, out| {
        let offset = zone.as_ref().and_then(|zone| {
            let instant = Timestamp::from_second(ticks[row].div_euclid(ticks_per_second)).ok()?;
            // ISO 8601 has no seconds in an offset.
            Some(zone.rules.to_offset(instant).seconds()).filter(|offset| offset % 60 == 0)
        });
        let offset = offset.unwrap_or(0);
        let local_nanos = to_nanos(ticks[row], ticks_per_second) + to_nanos(offset.into(), 1);
        temporal::write_datetime(local_nanos, 'T', out);
        if has_zone {
            temporal::write_offset(offset, out);
        }
    })
}

fn render_offset_lists<O: OffsetSizeTrait>(
    array: &ArrayRef,
    item: &Field,
    zone: OutputZone,
) -> Values {
    let lists = array.as_list::<O>();
    let offsets = lists.offsets().clone();
    let items = Renderer::from_field(item, lists.values(), zone);
    render_lists(items, move |row| offsets[row].as_usize()..offsets[row + 1].as_usize())
}

fn render_list_views<O: OffsetSizeTrait>(
    array: &ArrayRef,
    item: &Field,
    zone: OutputZone,
) -> Values {
    let lists = array.as_list_view::<O>().clone();
    let items = Renderer::from_field(item, lists.values(), zone);
    render_lists(items, move |row| {
        let start = lists.offsets()[row].as_usize();
        start..start + lists.sizes()[row].as_usize()
    })
}

fn render_lists(items: Renderer, get_range: impl Fn(usize) -> Range<usize> + 'static) -> Values {
    build_direct_values(Tag::List, move |row, out| {
        out.push('[');
        for (index, item_row) in get_range(row).enumerate() {
            if index > 0 {
                out.push(',');
            }
            items.write_json(item_row, out);
        }
        out.push(']');
    })
}

fn render_structs(array: &ArrayRef, fields: &Fields, zone: OutputZone) -> Values {
    let mut members = Vec::new();
    for (field, column) in fields.iter().zip(array.as_struct().columns()) {
        members.push((
            json::quote_string(field.name()) + ":",
            Renderer::from_field(field, column, zone),
        ));
    }
    build_direct_values(Tag::Object, move |row, out| {
        out.push('{');
        for (index, (key, member)) in members.iter().enumerate() {
            out.extend([if index > 0 { "," } else { "" }, key]);
            member.write_json(row, out);
        }
        out.push('}');
    })
}

fn render_maps(array: &ArrayRef, zone: OutputZone) -> Values {
    let maps = array.as_map();
    let (key_field, value_field) = maps.entries_fields();
    let keys = Renderer::from_field(key_field, maps.keys(), zone);
    let values = Renderer::from_field(value_field, maps.values(), zone);
    let offsets = maps.offsets().clone();
    build_direct_values(Tag::Object, move |row, out| {
        // For a duplicate key the last value wins, as the Parquet specification requires.
        let mut entries = indexmap::IndexMap::new();
        for entry_row in offsets[row].as_usize()..offsets[row + 1].as_usize() {
            entries.insert(keys.render_text(entry_row).unwrap_or_default(), entry_row);
        }
        out.push('{');
        for (index, (key, entry_row)) in entries.into_iter().enumerate() {
            out.extend([if index > 0 { "," } else { "" }, &json::quote_string(&key), ":"]);
            values.write_json(entry_row, out);
        }
        out.push('}');
    })
}
