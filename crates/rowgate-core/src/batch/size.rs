//! Measures the size of Arrow values after dictionaries, views and runs are expanded.

use std::ops::Range;

use arrow::{
    array::{Array, AsArray, OffsetSizeTrait, RecordBatch, downcast_run_array},
    datatypes::{ArrowNativeType, DataType},
};

/// The minimum size of any value, so that a list of nulls has a nonzero size.
const MIN_VALUE_BYTES: usize = 4;
/// The maximum expanded size, in bytes, of a dictionary that is not measured row by row.
const SMALL_DICTIONARY_BYTES: usize = 1 << 20;

/// Returns whether the expanded values of `batch` exceed `limit` bytes, without expanding them.
pub fn exceeds_size(batch: &RecordBatch, limit: usize) -> bool {
    let columns = batch.columns().iter();
    sum_until(limit, columns.map(|array| measure_rows(array, 0..array.len(), limit))) > limit
}

/// Sums `sizes`, and stops as soon as the total exceeds `limit`.
fn sum_until(limit: usize, sizes: impl Iterator<Item = usize>) -> usize {
    let mut total: usize = 0;
    for size in sizes {
        total = total.saturating_add(size);
        if total > limit {
            break;
        }
    }
    total
}

fn get_child_range<O: OffsetSizeTrait>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

/// Returns the size of `rows` of `array` in bytes. A result above `limit` is only a lower bound.
fn measure_rows(array: &dyn Array, rows: Range<usize>, limit: usize) -> usize {
    use DataType::*;
    let row_count = rows.len();
    let measure_views = |views: &[u128]| views.iter().map(|view| *view as u32 as usize).sum();
    let content_bytes = match array.data_type() {
        Null | Boolean | Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | Float16 | Float32
        | Date32 | Time32(_) | Decimal32(..) => 0,
        data_type @ (Int64 | UInt64 | Float64 | Date64 | Time64(_) | Timestamp(..)
        | Duration(_) | Interval(_) | Decimal64(..) | Decimal128(..)
        | Decimal256(..)) => {
            return row_count.saturating_mul(data_type.primitive_width().unwrap_or_default());
        }
        FixedSizeBinary(width) => row_count.saturating_mul(width.as_usize()),
        Utf8 => get_child_range(array.as_string::<i32>().offsets(), &rows).len(),
        LargeUtf8 => get_child_range(array.as_string::<i64>().offsets(), &rows).len(),
        Binary => get_child_range(array.as_binary::<i32>().offsets(), &rows).len(),
        LargeBinary => get_child_range(array.as_binary::<i64>().offsets(), &rows).len(),
        Utf8View => measure_views(&array.as_string_view().views()[rows]),
        BinaryView => measure_views(&array.as_binary_view().views()[rows]),
        List(_) => measure_lists::<i32>(array, rows, limit),
        LargeList(_) => measure_lists::<i64>(array, rows, limit),
        ListView(_) => measure_list_views::<i32>(array, rows, limit),
        LargeListView(_) => measure_list_views::<i64>(array, rows, limit),
        FixedSizeList(_, length) => {
            let items = rows.start * length.as_usize()..rows.end * length.as_usize();
            measure_rows(array.as_fixed_size_list().values(), items, limit)
        }
        Map(..) => {
            let maps = array.as_map();
            let entries = get_child_range(maps.offsets(), &rows);
            let key_bytes = measure_rows(maps.keys(), entries.clone(), limit);
            key_bytes.saturating_add(measure_rows(maps.values(), entries, limit))
        }
        Struct(fields) => {
            // The JSON text of each row repeats the member names.
            let sizes = fields.iter().zip(array.as_struct().columns()).map(|(field, member)| {
                let name_bytes = row_count.saturating_mul(field.name().len());
                name_bytes.saturating_add(measure_rows(member, rows.clone(), limit))
            });
            sum_until(limit, sizes)
        }
        Union(..) => {
            let unions = array.as_union();
            let sizes = rows.map(|row| {
                let index = unions.value_offset(row);
                measure_rows(unions.child(unions.type_id(row)), index..index + 1, limit)
            });
            sum_until(limit, sizes)
        }
        Dictionary(..) => measure_dictionary(&array.slice(rows.start, row_count), limit),
        RunEndEncoded(..) => downcast_run_array!(
            array => {
                let indexes = rows.map(|row| array.get_physical_index(row));
                sum_until(limit, indexes.map(|index| measure_rows(array.values(), index..index + 1, limit)))
            },
            data_type => unreachable!("{data_type} is not a valid run-end encoded type")
        ),
    };
    row_count.saturating_mul(MIN_VALUE_BYTES).saturating_add(content_bytes)
}

fn measure_lists<O: OffsetSizeTrait>(array: &dyn Array, rows: Range<usize>, limit: usize) -> usize {
    let lists = array.as_list::<O>();
    measure_rows(lists.values(), get_child_range(lists.offsets(), &rows), limit)
}

fn measure_list_views<O: OffsetSizeTrait>(
    array: &dyn Array,
    rows: Range<usize>,
    limit: usize,
) -> usize {
    let lists = array.as_list_view::<O>();
    let sizes = rows.map(|row| {
        let start = lists.offsets()[row].as_usize();
        measure_rows(lists.values(), start..start + lists.sizes()[row].as_usize(), limit)
    });
    sum_until(limit, sizes)
}

fn measure_dictionary(array: &dyn Array, limit: usize) -> usize {
    let dictionary = array.as_any_dictionary();
    let values = dictionary.values();
    if values.is_empty() {
        return 0;
    }
    if values.len() <= array.len() {
        let sizes = (0..values.len()).map(|index| measure_rows(values, index..index + 1, limit));
        let upper_bound = sizes.max().unwrap_or(0).saturating_mul(array.len());
        if upper_bound <= SMALL_DICTIONARY_BYTES {
            return upper_bound;
        }
    }
    let keys = dictionary.normalized_keys().into_iter().enumerate();
    let valid_keys = keys.filter(|(row, _)| array.is_valid(*row));
    sum_until(limit, valid_keys.map(|(_, key)| measure_rows(values, key..key + 1, limit)))
}
