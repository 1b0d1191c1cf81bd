//! Converts a batch's raw cells to typed columns. A conversion is either lossless or an error.

mod column;
mod compute;
mod direct;
mod nested;
mod probe;
mod typed;
mod write;
mod xml;

use std::{borrow::Cow, sync::Arc};

use arrow::buffer::BooleanBuffer;
pub(crate) use column::UnscaledValues;
pub use column::{ChildLayout, Column, Values};
pub use probe::ProbeOutcome;
pub use write::write_field;
pub(crate) use write::{get_output_tag, write_member, write_unknown_members};

use crate::{
    batch::{Batch, Body, Table, build_inverted_mask},
    fields::{FieldId, Fields},
    types::{Cell, Cells, ConversionError},
};

/// The padding after a batch's text, so that its last cells can be loaded as fixed-size blocks.
const TEXT_PADDING: [char; 64] = [' '; 64];

/// A batch with a converted column for each field of the contract, including nested fields.
#[derive(Debug)]
pub struct ConvertedBatch<'p> {
    /// The fields of the contract.
    pub fields: &'p Fields,
    /// The input, whose text also holds the converted values.
    pub batch: Batch,
    /// The columns, indexed by [`FieldId`].
    pub columns: Vec<Column>,
}

impl<'p> ConvertedBatch<'p> {
    /// Converts `batch` to the types of `fields`, and evaluates the computed fields.
    pub fn new(fields: &'p Fields, batch: Batch) -> Self {
        let columns = fields.all().iter().map(|_| Column::default()).collect();
        let mut data = Self { fields, batch, columns };
        for (field_index, &id) in fields.top_level().iter().enumerate() {
            if !data.try_convert_array(id, field_index) {
                data.convert_top_level_field(id, field_index);
            }
        }

        let typed = data.batch.as_table().and_then(|table| table.typed.as_ref());
        if typed.is_some_and(|typed| typed.needs_text) {
            data.render_rows(&BooleanBuffer::new_set(data.batch.len()));
        }
        for &id in fields.computed() {
            data.compute_field(id);
        }
        data.batch.text.extend(TEXT_PADDING);
        data
    }

    fn convert_top_level_field(&mut self, id: FieldId, field_index: usize) {
        let (raw, conflicting_rows) = match &self.batch.body {
            Body::Objects(objects) => (objects.columns[field_index].clone(), Vec::new()),
            Body::Table(table) => merge_alias_cells(table, field_index, &self.batch),
        };
        match &self.fields[id].compute {
            // The input value is replaced without being read, so it need not convert.
            Some(compute) if !compute.inputs().contains(&id) => self.columns[id].raw = raw,
            _ => self.convert_field(id, raw, None),
        }
        let conflicts =
            conflicting_rows.into_iter().map(|row| (row, ConversionError::AliasConflict));
        self.columns[id].fail_slots(conflicts);
    }

    /// Preprocesses and converts the `raw` cells of field `id`. Under a list, `rows` maps slots to rows.
    fn convert_field(&mut self, id: FieldId, raw: Cells, rows: Option<Arc<Vec<u32>>>) {
        let field = &self.fields[id];
        let parent_mask = self.parent_mask(id);
        let mut cells = raw.clone();
        if self.batch.is_xml {
            xml::adapt_xml_cells(field.logical_type(), &mut cells, &mut self.batch.text);
        }
        field.preprocessor.apply(&mut cells, &mut self.batch.text, parent_mask.as_ref());

        self.columns[id] = Column { raw, cells, rows, ..Column::default() };
        self.convert_cells(id);
        if self.batch.may_have_error_cells() {
            self.columns[id].fail_error_cells(&self.batch.text);
        }
    }

    fn convert_cells(&mut self, id: FieldId) {
        let options = &self.fields[id].conversion;
        if options.logical_type.is_nested() {
            self.convert_nested(id);
        } else {
            typed::convert_column(options, &mut self.columns[id], &mut self.batch.text);
        }
    }

    /// Returns the slots of field `id` whose parent record or object exists. `None` means all slots.
    pub fn parent_mask(&self, id: FieldId) -> Option<BooleanBuffer> {
        let Some(parent) = self.fields[id].parent else {
            return (!self.batch.malformed.is_empty()).then(|| self.batch.readable_mask());
        };
        match self.columns[parent].children {
            ChildLayout::Items(_) => None,
            _ => Some(self.columns[parent].present.clone()),
        }
    }

    /// Returns the converted values of field `id`.
    pub fn values(&self, id: FieldId) -> Values<'_> {
        Values { data: self, id, column: &self.columns[id] }
    }

    /// Formats the path of field `id` at `slot` with its list indexes, as in `lines[2].sku`.
    pub fn format_path(&self, id: FieldId, slot: usize) -> Cow<'p, str> {
        let field = &self.fields[id];
        let Some(parent) = field.parent.filter(|_| field.in_list) else {
            return Cow::Borrowed(&field.path);
        };
        let ChildLayout::Items(offsets) = &self.columns[parent].children else {
            return format!("{}.{}", self.format_path(parent, slot), field.name).into();
        };

        let list_slot = offsets.partition_point(|start| *start as usize <= slot) - 1;
        let item_index = slot - offsets[list_slot] as usize;
        format!("{}[{item_index}]", self.format_path(parent, list_slot)).into()
    }

    /// Returns the `rows` with no conversion error in `field_ids`, their ancestors or their descendants.
    pub fn filter_converted_rows(
        &self,
        field_ids: &[FieldId],
        rows: &BooleanBuffer,
    ) -> BooleanBuffer {
        let mut failed_rows = field_ids
            .iter()
            .flat_map(|&id| self.fields.ancestors(id).chain(id..self.fields[id].subtree_end))
            .map(|id| &self.columns[id])
            .flat_map(|column| {
                column.conversion_errors.iter().map(|(slot, _)| column.row_index(*slot))
            })
            .peekable();
        if failed_rows.peek().is_none() {
            return rows.clone();
        }
        rows & &build_inverted_mask(rows.len(), failed_rows)
    }
}

/// Coalesces the columns of the field at `field_index`. A field with aliases can have several.
///
/// Returns the cells, and the rows in which two of the columns have different values.
fn merge_alias_cells(table: &Table, field_index: usize, batch: &Batch) -> (Cells, Vec<usize>) {
    let Some((&first_column, alias_columns)) =
        table.layout.field_columns[field_index].split_first()
    else {
        return (Arc::new(vec![Cell::MISSING; batch.len()]), Vec::new());
    };

    let mut cells = table.columns[first_column].clone();
    let mut conflicting_rows = Vec::new();
    for &column in alias_columns {
        for (row, alias_cell) in table.columns[column].iter().enumerate() {
            if cells[row].is_absent() {
                Arc::make_mut(&mut cells)[row] = *alias_cell;
            } else if !alias_cell.is_absent()
                && alias_cell.text(&batch.text) != cells[row].text(&batch.text)
            {
                conflicting_rows.push(row);
            }
        }
    }
    (cells, conflicting_rows)
}
