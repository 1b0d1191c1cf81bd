//! Converts objects and lists by parsing one level of JSON text into the columns of their child fields.

use std::sync::Arc;

use arrow::buffer::OffsetBuffer;

use super::{ChildLayout, ConvertedBatch, typed::build_presence_mask};
use crate::{
    batch::ObjectReader,
    fields::FieldId,
    json::{JsonError, Lexer},
    types::{Cell, ConversionError, LogicalType, Tag},
};

impl ConvertedBatch<'_> {
    /// Converts the object or list field `id` and its descendants.
    pub(super) fn convert_nested(&mut self, id: FieldId) {
        self.parse_nested_cells(id);
        let field = &self.fields[id];
        if field.children.is_empty() {
            return;
        }
        if field.logical_type() == LogicalType::List {
            self.convert_list_items(id);
        } else {
            self.convert_object_members(id);
        }
    }

    /// Parses table cells as JSON text, and fails the slots whose JSON type is not that of field `id`.
    fn parse_nested_cells(&mut self, id: FieldId) {
        let field = &self.fields[id];
        let column = &mut self.columns[id];
        let expected_tag =
            if field.logical_type() == LogicalType::List { Tag::List } else { Tag::Object };
        let is_table_column = self.batch.as_table().is_some() && field.parent.is_none();

        let mut lexer = Lexer::new(&self.batch.text);
        let mut errors = Vec::new();
        for slot in 0..column.cells.len() {
            let cell = column.cells[slot];
            if cell.tag() == expected_tag || cell.is_absent() {
                continue;
            }

            let value = cell.value(&self.batch.text);
            let is_json_text = value.tag.is_untyped()
                || value.tag == Tag::Literal
                || is_table_column && value.tag.is_string();
            let parsed = if field.conversion.is_blank(value) {
                Some(Cell::NULL)
            } else if is_json_text {
                lexer.read_value(cell.span()).ok()
            } else {
                None
            };
            match parsed {
                Some(parsed) if parsed.tag() == expected_tag || parsed.tag() == Tag::Null => {
                    Arc::make_mut(&mut column.cells)[slot] = parsed;
                }
                _ => errors.push((slot, ConversionError::TypeMismatch)),
            }
        }

        column.present = build_presence_mask(&column.cells);
        column.fail_slots(errors);
    }

    fn convert_object_members(&mut self, id: FieldId) {
        let field = &self.fields[id];
        let column = &mut self.columns[id];
        let mut reader = ObjectReader::new(&self.batch.text, &field.names, column.cells.len());
        let mut errors = Vec::new();
        for (slot, cell) in column.cells.iter().enumerate() {
            let span = column.present.value(slot).then(|| cell.span());
            match reader.read_object(span).map_err(|error| *error) {
                Ok(()) => {}
                Err(JsonError::AliasConflict(_)) => {
                    errors.push((slot, ConversionError::AliasConflict))
                }
                Err(_) => errors.push((slot, ConversionError::TypeMismatch)),
            }
        }

        let (objects, decoded_strings) = reader.finish();
        decoded_strings.append_to(&mut self.batch.text);
        column.fail_slots(errors);
        column.children = ChildLayout::Members(objects.unknown);

        let rows = column.rows.clone();
        for (&child_id, cells) in field.children.iter().zip(objects.columns) {
            self.convert_field(child_id, cells, rows.clone());
        }
    }

    fn convert_list_items(&mut self, id: FieldId) {
        let column = &mut self.columns[id];
        let mut lexer = Lexer::new(&self.batch.text);
        let mut items = Vec::new();
        let mut item_rows = Vec::new();
        let mut offsets = vec![0];
        let mut errors = Vec::new();
        for (slot, cell) in column.cells.iter().enumerate() {
            if column.present.value(slot) && lexer.read_items(cell.span(), &mut items).is_err() {
                items.truncate(item_rows.len());
                errors.push((slot, ConversionError::TypeMismatch));
            }
            item_rows.resize(items.len(), column.row_index(slot) as u32);
            offsets.push(items.len() as i32);
        }

        lexer.scratch.append_to(&mut self.batch.text);
        column.fail_slots(errors);
        column.children = ChildLayout::Items(OffsetBuffer::new(offsets.into()));
        self.convert_field(self.fields[id].children[0], Arc::new(items), Some(Arc::new(item_rows)));
    }
}
