//! Builds a field's output array, and restores from the Arrow source what the field's type cannot
//! represent: nanoseconds, undeclared members and untyped values.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, StringArray, StructArray,
        UInt64Array, types::Int64Type,
    },
    buffer::OffsetBuffer,
    compute::{cast, is_not_null, is_null, kernels::zip::zip, nullif, take},
    datatypes::{DataType, Field as ArrowField, FieldRef, TimeUnit},
    error::ArrowError,
};

use super::CleanRows;
use crate::{
    batch::render::Renderer,
    convert::ChildLayout,
    fields::{Field, FieldId, Literal, TypedValue},
    json,
    types::{Cell, LogicalType, Tag, Value, scalar::get_submicrosecond_digits},
};

/// Returns the first non-null value in each row of `arrays`, which are the columns of a field and its aliases.
///
/// Returns `None` if there are no arrays, one is `None`, or their types differ.
pub(super) fn coalesce_arrays(
    mut arrays: impl Iterator<Item = Option<ArrayRef>>,
) -> Option<ArrayRef> {
    let mut coalesced = arrays.next()??;
    for array in arrays {
        let array = array?;
        if coalesced.data_type().is_null() {
            coalesced = array;
        } else if !array.data_type().is_null() {
            coalesced = zip(&is_not_null(&coalesced).ok()?, &coalesced, &array).ok()?;
        }
    }
    Some(coalesced)
}

/// Returns whether `data_type` exactly represents every value that preprocessing can produce for the untyped `field`.
fn can_patch_array(field: &Field, data_type: &DataType) -> bool {
    let to_canonical = |value: Value<'_>| {
        let mut json = Vec::new();
        json::write_canonical(&mut json, value);
        json
    };
    let round_trips = |value: Value<'_>| {
        let Ok(array) = cast(&StringArray::from(vec![value.text]), data_type) else { return false };
        let renderer = Renderer::new(&array);
        let text = renderer.render_text(0).unwrap_or_default();
        to_canonical(Value::new(renderer.tag(0), &text)) == to_canonical(value)
    };

    let mut literals = field.preprocessor.literals().iter();
    (data_type.is_primitive() || *data_type == DataType::Boolean)
        && !field.preprocessor.has_normalization()
        && literals.all(|literal| literal.tag == Tag::Null || round_trips(literal.value()))
}

/// Returns whether the time or timestamp `literal` is in the range of 64-bit nanoseconds.
fn fits_nanoseconds(literal: &Literal) -> bool {
    match literal.typed {
        TypedValue::Unscaled(micros) => i64::try_from(micros * 1000).is_ok(),
        _ => true,
    }
}

/// Returns the item field of any Arrow list layout.
fn get_list_item_field(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

impl CleanRows<'_> {
    /// Returns whether a source array of `source_type` can hold data that the array of field `id` cannot.
    pub(super) fn needs_source_array(&self, id: FieldId, source_type: &DataType) -> bool {
        let field = &self.data.fields[id];
        let mut literals = field.preprocessor.literals().iter();
        // The source has no values for the members or items of a non-empty default.
        let is_empty_container = |literal: &Literal| matches!(literal.text.as_str(), "{}" | "[]");
        match (field.logical_type(), source_type) {
            (LogicalType::Any, _) => {
                field.preprocessor.is_noop() || can_patch_array(field, source_type)
            }
            (_, DataType::Dictionary(_, value_type)) => self.needs_source_array(id, value_type),
            (
                LogicalType::Time | LogicalType::Timestamp,
                DataType::Time64(unit) | DataType::Timestamp(unit, _),
            ) => {
                self.allow_any_layout
                    && *unit == TimeUnit::Nanosecond
                    && literals.all(fits_nanoseconds)
            }
            (LogicalType::Object | LogicalType::List, _) if field.children.is_empty() => {
                self.allow_any_layout && source_type.is_nested() && field.preprocessor.is_noop()
            }
            (LogicalType::Object, DataType::Struct(_)) => literals.all(is_empty_container),
            (LogicalType::List, _) => {
                get_list_item_field(source_type).is_some() && literals.all(is_empty_container)
            }
            _ => false,
        }
    }

    /// Returns the `source` of the untyped field `id`, with the values that preprocessing replaced.
    fn patch_source_array(&self, id: FieldId, source: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let column = &self.data.columns[id];
        let text = self.data.batch.text.as_str();
        let cell_pairs = column.raw.iter().zip(column.cells.iter());
        let is_replaced: BooleanArray =
            cell_pairs.clone().map(|(raw, cell)| Some(raw != cell)).collect();
        let replacements: StringArray = cell_pairs
            .map(|(raw, cell)| (raw != cell && !cell.is_absent()).then(|| cell.text(text)))
            .collect();
        zip(&is_replaced, &cast(&replacements, source.data_type())?, source)
    }

    /// Builds the array of field `id` for every slot. `source` must also have one value for each slot.
    ///
    /// Returns a `CastError` if the array would lose data of the selected rows.
    pub(super) fn build_field_array(
        &self,
        id: FieldId,
        source: Option<&ArrayRef>,
    ) -> Result<ArrayRef, ArrowError> {
        let field = &self.data.fields[id];
        let Some(source) = source.filter(|source| self.needs_source_array(id, source.data_type()))
        else {
            for descendant_id in id..field.subtree_end {
                self.ensure_lossless(descendant_id).map_err(ArrowError::CastError)?;
            }
            return Ok(self.data.values(id).array().clone());
        };

        match (field.logical_type(), source.data_type(), &self.data.columns[id].children) {
            (LogicalType::Time | LogicalType::Timestamp, ..) => self.build_nanosecond_array(id),
            _ if field.children.is_empty() && field.preprocessor.is_noop() => Ok(source.clone()),
            (LogicalType::Any, ..) => self.patch_source_array(id, source),
            (_, DataType::Dictionary(_, value_type), _) => {
                self.build_field_array(id, Some(&cast(source, value_type)?))
            }
            (_, _, ChildLayout::Items(offsets)) => self.build_list_array(id, source, offsets),
            _ => self.build_struct_array(id, source.as_struct()),
        }
    }

    /// Fails if the converted array of field `id` omits data of the selected rows.
    fn ensure_lossless(&self, id: FieldId) -> Result<(), String> {
        let field = &self.data.fields[id];
        let column = &self.data.columns[id];
        let mut slots =
            (0..column.cells.len()).filter(|slot| self.rows.value(column.row_index(*slot)));

        if self.keep_unknown
            && let ChildLayout::Members(members) = &column.children
            && let Some((name_index, _)) = slots.find_map(|slot| members.get_members(slot).first())
        {
            return Err(format!(
                "{}.{} is not in the contract, and a typed output stores only the declared members of an object; declare it, or set `unknown_fields: drop`",
                field.path, members.names[*name_index as usize]
            ));
        }

        let has_submicrosecond_digits = |cell: Cell| {
            cell.tag() != Tag::Null
                && cell.span().len() > "HH:MM:SS.ffffff".len()
                && !get_submicrosecond_digits(cell.text(&self.data.batch.text)).is_empty()
        };
        if matches!(field.logical_type(), LogicalType::Time | LogicalType::Timestamp)
            && slots.any(|slot| has_submicrosecond_digits(column.cells[slot]))
        {
            return Err(format!(
                "{} has a time finer than the microsecond precision of a typed output; declare it as `string`, or write CSV or JSON",
                field.path
            ));
        }
        Ok(())
    }

    fn build_struct_array(
        &self,
        id: FieldId,
        source: &StructArray,
    ) -> Result<ArrayRef, ArrowError> {
        let field = &self.data.fields[id];
        let source_nulls = is_null(source)?;
        // A default can make a null struct valid, and the members of a null struct have arbitrary values.
        let mask_nulls = |array: &ArrayRef| {
            if field.preprocessor.is_noop() {
                Ok(array.clone())
            } else {
                nullif(array, &source_nulls)
            }
        };
        // Returns the source members of the child at `child_index`, or the undeclared ones for `None`.
        let iter_source_members = |child_index: Option<usize>| {
            let members = source.column_names().into_iter().zip(source.columns());
            members.filter(move |(name, _)| {
                field.names.find_field(name).map(|(_, index)| index) == child_index
            })
        };

        let mut members = Vec::new();
        for (child_index, &child_id) in field.children.iter().enumerate() {
            let child_sources =
                iter_source_members(Some(child_index)).map(|(_, array)| mask_nulls(array).ok());
            let array =
                self.build_field_array(child_id, coalesce_arrays(child_sources).as_ref())?;
            members.push((self.data.fields[child_id].name.as_str(), array));
        }
        if self.keep_unknown {
            for (name, array) in iter_source_members(None) {
                members.push((name, mask_nulls(array)?));
            }
        }

        let member_fields = members
            .iter()
            .map(|(name, array)| ArrowField::new(*name, array.data_type().clone(), true))
            .collect();
        let arrays = members.into_iter().map(|(_, array)| array).collect();
        Ok(Arc::new(StructArray::try_new(member_fields, arrays, self.data.columns[id].nulls())?))
    }

    fn build_list_array(
        &self,
        id: FieldId,
        source: &ArrayRef,
        offsets: &OffsetBuffer<i32>,
    ) -> Result<ArrayRef, ArrowError> {
        let Some(source_item_field) = get_list_item_field(source.data_type()) else {
            return self.build_field_array(id, None);
        };
        let source_lists = cast(source, &DataType::LargeList(source_item_field.clone()))?;
        let source_lists = source_lists.as_list::<i64>();
        let starts = source_lists.offsets().iter().map(|start| *start as u64);
        let item_indexes =
            starts.zip(offsets.lengths()).flat_map(|(start, length)| start..start + length as u64);
        let source_items =
            take(source_lists.values(), &UInt64Array::from_iter_values(item_indexes), None)?;

        let items =
            self.build_field_array(self.data.fields[id].children[0], Some(&source_items))?;
        let item_field = Arc::new(ArrowField::new_list_field(items.data_type().clone(), true));
        let nulls = self.data.columns[id].nulls();
        Ok(Arc::new(ListArray::try_new(item_field, offsets.clone(), items, nulls)?))
    }

    /// Builds the array of the time or timestamp field `id` from its microseconds and the further digits of its text.
    fn build_nanosecond_array(&self, id: FieldId) -> Result<ArrayRef, ArrowError> {
        let values = self.data.values(id);
        let to_nanos = |(slot, micros): (usize, Option<i64>)| {
            let Some(micros) = micros else { return Ok(None) };
            let digits =
                get_submicrosecond_digits(values.value(slot).text).bytes().chain(*b"000").take(3);
            let nanos = digits
                .fold(i128::from(micros), |value, digit| value * 10 + i128::from(digit - b'0'));
            i64::try_from(nanos).map(Some).map_err(|_| {
                ArrowError::CastError(format!(
                    "{} has a timestamp outside the years 1677 to 2262 that nanosecond precision supports; cast the source column to microseconds",
                    values.field().path
                ))
            })
        };

        let micros = cast(values.array(), &DataType::Int64)?;
        let nanos: Int64Array = micros
            .as_primitive::<Int64Type>()
            .iter()
            .enumerate()
            .map(to_nanos)
            .collect::<Result<_, _>>()?;
        let output_type = match values.array().data_type() {
            DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
            _ => DataType::Time64(TimeUnit::Nanosecond),
        };
        cast(&nanos, &output_type)
    }
}
