//! The values of one field in one batch.
//!
//! A column has one *slot* for each record or, under a list, for each list item.

use std::sync::{Arc, OnceLock};

use arrow::{
    array::{ArrayRef, AsArray, ListArray, StringViewBuilder, StructArray, types::*},
    buffer::{BooleanBuffer, NullBuffer, OffsetBuffer},
    datatypes::DataType,
};

use super::ConvertedBatch;
use crate::{
    batch::{UndeclaredMembers, build_inverted_mask},
    fields::{Field, FieldId},
    types::{Cells, ConversionError, LogicalType, Tag, Value},
};

/// The raw and converted values of one field.
#[derive(Debug)]
pub struct Column {
    /// The cells as they were read.
    pub raw: Cells,
    /// The cells after preprocessing and conversion.
    pub cells: Cells,
    /// The slots that have a converted, non-null value.
    pub present: BooleanBuffer,
    /// The slots that failed conversion, in ascending order.
    pub conversion_errors: Vec<(usize, ConversionError)>,
    /// The slots in which the `compute` expression failed, with its error messages.
    pub compute_errors: Vec<(usize, String)>,
    /// Under a list, the row of each slot.
    pub rows: Option<Arc<Vec<u32>>>,
    /// The mapping from the slots to those of the child columns.
    pub children: ChildLayout,
    /// The index of the table column whose Arrow array this column reuses, if any.
    pub(super) source_column: Option<usize>,
    /// The values as an Arrow array. For text and nested values it is built lazily.
    pub(super) array: OnceLock<ArrayRef>,
}

/// The mapping from the slots of a nested column to those of its children.
#[derive(Debug, Default)]
pub enum ChildLayout {
    /// The field has no declared children.
    #[default]
    None,
    /// An object with its undeclared members. Declared members have the same slots as the object.
    Members(UndeclaredMembers),
    /// A list with the offsets of its items in the child column.
    Items(OffsetBuffer<i32>),
}

impl Default for Column {
    fn default() -> Self {
        Self {
            raw: Cells::default(),
            cells: Cells::default(),
            present: BooleanBuffer::new_unset(0),
            conversion_errors: Vec::new(),
            compute_errors: Vec::new(),
            rows: None,
            children: ChildLayout::None,
            source_column: None,
            array: OnceLock::new(),
        }
    }
}

impl Column {
    /// Returns the index of the record that `slot` belongs to.
    #[inline]
    pub fn row_index(&self, slot: usize) -> usize {
        self.rows.as_ref().map_or(slot, |rows| rows[slot] as usize)
    }

    /// Returns whether the column has child columns.
    pub(crate) fn has_children(&self) -> bool {
        !matches!(self.children, ChildLayout::None)
    }

    /// Marks the slot of each of `errors` as not present. A new error replaces an earlier one in its slot.
    pub(super) fn fail_slots(
        &mut self,
        errors: impl IntoIterator<Item = (usize, ConversionError)>,
    ) {
        let mut errors: Vec<_> = errors.into_iter().collect();
        if errors.is_empty() || self.present.is_empty() {
            return;
        }
        let failed_slots = errors.iter().map(|(slot, _)| *slot);
        self.present = &self.present & &build_inverted_mask(self.present.len(), failed_slots);

        // The sort is stable, so deduplication keeps the new error.
        errors.append(&mut self.conversion_errors);
        errors.sort_by_key(|(slot, _)| *slot);
        errors.dedup_by_key(|(slot, _)| *slot);
        self.conversion_errors = errors;
    }

    /// Fails the slots that hold a spreadsheet error value, regardless of the field's type.
    pub(super) fn fail_error_cells(&mut self, text: &str) {
        let cells = self.cells.clone();
        let error_cells = cells.iter().enumerate().filter(|(_, cell)| cell.tag() == Tag::Error);
        self.fail_slots(error_cells.map(|(slot, cell)| {
            let is_error_value = cell.text(text).starts_with('#');
            (
                slot,
                if is_error_value {
                    ConversionError::ErrorCell
                } else {
                    ConversionError::LostDigits
                },
            )
        }));
    }

    /// Returns [`Self::present`] as an Arrow validity buffer.
    pub(crate) fn nulls(&self) -> Option<NullBuffer> {
        Some(NullBuffer::new(self.present.clone()))
    }
}

/// A rule's view of one field. The value of a slot that is not present is unspecified.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    /// The batch that holds the values.
    pub data: &'a ConvertedBatch<'a>,
    /// The ID of the field.
    pub id: FieldId,
    /// The column of the field.
    pub column: &'a Column,
}

impl<'a> Values<'a> {
    /// Returns the field.
    pub fn field(&self) -> &'a Field {
        &self.data.fields[self.id]
    }

    /// Returns the number of slots.
    pub fn slot_count(&self) -> usize {
        self.column.present.len()
    }

    /// Returns the converted cell at `slot`, with its text.
    #[inline]
    pub fn value(&self, slot: usize) -> Value<'a> {
        self.column.cells[slot].value(&self.data.batch.text)
    }

    /// Evaluates `predicate` on the text of every slot.
    #[inline]
    pub fn test_text(&self, mut predicate: impl FnMut(&'a [u8]) -> bool) -> BooleanBuffer {
        let cells = self.column.cells.as_slice();
        let text = self.data.batch.text.as_str();
        BooleanBuffer::collect_bool(cells.len(), |slot| predicate(cells[slot].bytes(text)))
    }

    /// Evaluates `predicate` on the tag and text of each present slot. Other slots are false.
    pub fn test_values(&self, mut predicate: impl FnMut(Value<'a>) -> bool) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.slot_count(), |slot| {
            self.column.present.value(slot) && predicate(self.value(slot))
        })
    }

    /// Evaluates `predicate` on every slot of a `float` field.
    pub fn test_floats(&self, predicate: impl Fn(f64) -> bool) -> BooleanBuffer {
        let floats = self.array().as_primitive::<Float64Type>().values();
        BooleanBuffer::collect_bool(floats.len(), |slot| predicate(floats[slot]))
    }

    /// Evaluates `predicate` on the integer representation of every slot of an exact or temporal field.
    #[inline]
    pub fn test_unscaled(&self, mut predicate: impl FnMut(i128) -> bool) -> BooleanBuffer {
        fn test_slice<T: Copy + Into<i128>>(
            values: &[T],
            mut predicate: impl FnMut(i128) -> bool,
        ) -> BooleanBuffer {
            BooleanBuffer::collect_bool(values.len(), |slot| predicate(values[slot].into()))
        }

        match self.unscaled_values() {
            UnscaledValues::Int32(values) => test_slice(values, predicate),
            UnscaledValues::Int64(values) => test_slice(values, predicate),
            UnscaledValues::Int128(values) => test_slice(values, predicate),
            UnscaledValues::Boolean(bits) => {
                BooleanBuffer::collect_bool(bits.len(), |slot| predicate(bits.value(slot).into()))
            }
        }
    }

    pub(crate) fn unscaled_values(&self) -> UnscaledValues<'a> {
        use UnscaledValues::*;
        let array = self.array();
        match self.field().logical_type() {
            LogicalType::Date => Int32(array.as_primitive::<Date32Type>().values()),
            LogicalType::Time => Int64(array.as_primitive::<Time64MicrosecondType>().values()),
            LogicalType::Timestamp => {
                Int64(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            LogicalType::Decimal { .. } => Int128(array.as_primitive::<Decimal128Type>().values()),
            LogicalType::Bool => Boolean(array.as_boolean().values()),
            _ => Int64(array.as_primitive::<Int64Type>().values()),
        }
    }

    /// Returns the values as an Arrow array of the type [`Fields::data_type`](crate::fields::Fields::data_type).
    pub fn array(&self) -> &'a ArrayRef {
        self.column.array.get_or_init(|| self.build_array())
    }

    /// Builds the array of a text or nested field. Conversion sets the arrays of the other types.
    fn build_array(&self) -> ArrayRef {
        let child_ids = &self.field().children;
        let get_child_array = |id: &FieldId| self.data.values(*id).array().clone();
        match (self.data.fields.data_type(self.id), &self.column.children) {
            (DataType::List(item_field), ChildLayout::Items(offsets)) => {
                let items = get_child_array(&child_ids[0]);
                Arc::new(ListArray::new(item_field, offsets.clone(), items, self.column.nulls()))
            }
            (DataType::Struct(member_fields), _) => {
                let members = child_ids.iter().map(get_child_array).collect();
                Arc::new(StructArray::new(member_fields, members, self.column.nulls()))
            }
            _ => {
                let mut strings = StringViewBuilder::with_capacity(self.slot_count());
                let get_text =
                    |slot| self.column.present.value(slot).then(|| self.value(slot).text);
                strings.extend((0..self.slot_count()).map(get_text));
                Arc::new(strings.finish())
            }
        }
    }
}

/// The integer representation of an exact or temporal column, in its native width.
pub(crate) enum UnscaledValues<'a> {
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Int128(&'a [i128]),
    Boolean(&'a BooleanBuffer),
}

impl UnscaledValues<'_> {
    #[inline]
    pub fn get(&self, slot: usize) -> i128 {
        match self {
            Self::Int32(values) => values[slot].into(),
            Self::Int64(values) => values[slot].into(),
            Self::Int128(values) => values[slot],
            Self::Boolean(bits) => bits.value(slot).into(),
        }
    }
}
