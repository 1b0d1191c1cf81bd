//! Evaluates computed fields. A result is converted like an input value, so it fits its type or fails.

use std::sync::Arc;

use super::{Column, ConvertedBatch};
use crate::{
    batch::render::Renderer,
    fields::{ExpressionResult, FieldId},
    limits,
    types::{Cell, ConversionError, LogicalType, Tag, TextBuffer},
};

impl ConvertedBatch<'_> {
    /// Replaces the column of field `id` with the results of its `compute` expression.
    pub(super) fn compute_field(&mut self, id: FieldId) {
        let field = &self.fields[id];
        let Some(expression) = &field.compute else { return };
        let readable_rows = self.batch.readable_mask();
        let computable_rows = self.filter_converted_rows(expression.inputs(), &readable_rows);
        let inputs = expression.inputs().iter().map(|id| self.values(*id).array().clone());
        let ExpressionResult { values, errors: mut compute_errors } =
            expression.compute_values(inputs.collect(), &computable_rows);

        let renderer = Renderer::new(&values);
        let mut buffer = TextBuffer::appending_to(&self.batch.text);
        let mut cells = vec![Cell::MISSING; self.batch.len()];
        for row in computable_rows.set_indices() {
            let tag = match renderer.tag(row) {
                // `coerce: false` restricts JSON numbers in the input, and not computed ones.
                Tag::Number if field.logical_type() != LogicalType::Any => Tag::Literal,
                tag => tag,
            };
            let start = buffer.end_offset();
            let has_capacity = start < limits::MAX_BATCH_TEXT_BYTES;
            if has_capacity {
                cells[row] = buffer.write_cell(tag, |out| renderer.write_value(row, out));
            }
            if !has_capacity || buffer.end_offset() - start > limits::MAX_RECORD_BYTES {
                cells[row] = Cell::NULL;
                compute_errors.push((row, "the result is too long".to_owned()));
            }
        }
        buffer.append_to(&mut self.batch.text);
        compute_errors.sort_by_key(|(row, _)| *row);

        let Column { raw, conversion_errors: mut errors, .. } =
            std::mem::take(&mut self.columns[id]);
        errors.extend(compute_errors.iter().map(|(row, _)| (*row, ConversionError::ComputeFailed)));
        let skipped_rows = &readable_rows & &!&computable_rows;
        errors.extend(skipped_rows.set_indices().map(|row| (row, ConversionError::InputFailed)));

        self.columns[id] =
            Column { raw, cells: Arc::new(cells), compute_errors, ..Column::default() };
        self.convert_cells(id);
        self.columns[id].fail_slots(errors);
    }
}
