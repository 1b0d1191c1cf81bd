//! Clean records as Arrow arrays, for typed outputs.
//!
//! A declared field has its declared type. Any other column keeps the type of an Arrow source, or is text.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BooleanArray, StringBuilder},
    compute::FilterBuilder,
    datatypes::DataType,
    error::ArrowError,
};

use super::{CleanRows, Rows, build_text_arrays, from_source::coalesce_arrays};
use crate::{
    batch::retype::{get_storable_type, retype_array},
    fields::FieldId,
    types::LogicalType,
};

/// The source of an output column's values.
enum ColumnSource {
    /// The converted values of a field.
    Field(FieldId),
    /// An array of the source.
    Source(ArrayRef),
    /// A field, and the source array with the data that the field's type cannot represent.
    Both(FieldId, ArrayRef),
    /// The text of the cells.
    Text,
}

impl CleanRows<'_> {
    /// Returns the source array of `column`, if there is one, in a type that the output can store.
    fn get_source_array(&self, column: usize) -> Result<Option<ArrayRef>, String> {
        let Some(table) = self.data.batch.as_table() else { return Ok(None) };
        let Some(typed) = &table.typed else { return Ok(None) };
        let Some(array) = typed.get_passthrough_array(column) else { return Ok(None) };
        if self.allow_any_layout {
            return Ok(Some(array.clone()));
        }

        let field = typed.arrays.schema_ref().field(column);
        match retype_array(field, array, &get_storable_type(field)) {
            Ok(array) => Ok(Some(array)),
            Err(error) => Err(format!("column `{}` cannot be stored: {error}", field.name())),
        }
    }

    /// Returns the source of each output column. It is empty for JSON records that pass through.
    fn resolve_column_sources(&self) -> Result<Vec<ColumnSource>, String> {
        let mut sources = Vec::new();
        let undeclared_columns = if self.data.fields.is_passthrough {
            let Some(table) = self.data.batch.as_table() else { return Ok(sources) };
            table.filter_populated_columns(0..table.columns.len(), || self.rows.set_indices())
        } else {
            for (field_index, &id) in self.data.fields.top_level().iter().enumerate() {
                sources.push(self.resolve_field_source(id, field_index)?);
            }
            self.list_unknown_columns()
        };

        for column in undeclared_columns {
            sources.push(
                self.get_source_array(column)?.map_or(ColumnSource::Text, ColumnSource::Source),
            );
        }
        Ok(sources)
    }

    fn resolve_field_source(
        &self,
        id: FieldId,
        field_index: usize,
    ) -> Result<ColumnSource, String> {
        let Some(table) = self.data.batch.as_table() else { return Ok(ColumnSource::Field(id)) };
        let field = &self.data.fields[id];
        let source_arrays = table.layout.field_columns[field_index]
            .iter()
            .map(|column| self.get_source_array(*column))
            .collect::<Result<Vec<_>, _>>()?;
        let source_array = coalesce_arrays(source_arrays.into_iter());
        let Some(array) = source_array.filter(|_| field.compute.is_none()) else {
            return Ok(ColumnSource::Field(id));
        };

        let column = &self.data.columns[id];
        let is_unchanged = Arc::ptr_eq(&column.raw, &column.cells);
        let has_output_type = match (field.logical_type(), array.data_type()) {
            (LogicalType::Any, _) | (LogicalType::String, DataType::Utf8) => true,
            (LogicalType::String, data_type) => {
                self.allow_any_layout && field.preprocessor.is_noop() && data_type.is_string()
            }
            _ => false,
        };
        Ok(if is_unchanged && has_output_type {
            ColumnSource::Source(array)
        } else if self.needs_source_array(id, array.data_type()) {
            ColumnSource::Both(id, array)
        } else {
            ColumnSource::Field(id)
        })
    }

    /// Implements [`Rows::column_types`]. It ignores errors, which [`Self::build_typed_arrays`] reports.
    pub(super) fn resolve_column_types(&self) -> Vec<DataType> {
        let fields = self.data.fields;
        let get_type = |source| match source {
            ColumnSource::Both(id, source_array) => {
                match self.build_field_array(id, Some(&source_array)) {
                    Ok(array) => array.data_type().clone(),
                    Err(_) => fields.data_type(id),
                }
            }
            ColumnSource::Field(id) => match fields.data_type(id) {
                DataType::Utf8View => DataType::Utf8,
                data_type => data_type,
            },
            ColumnSource::Source(array) => array.data_type().clone(),
            ColumnSource::Text => DataType::Utf8,
        };

        let sources = self.resolve_column_sources().unwrap_or_default();
        let mut types: Vec<_> = sources.into_iter().map(get_type).collect();
        types.resize(self.header().names.len(), DataType::Utf8);
        types
    }

    /// Implements [`Rows::to_arrays`].
    pub(super) fn build_typed_arrays(&self) -> Result<Vec<ArrayRef>, String> {
        let columns = self.build_typed_columns()?;
        if self.data.fields.is_passthrough && columns.is_empty() {
            return Ok(build_text_arrays(self));
        }

        let mut text_arrays = None;
        let arrays = columns.into_iter().enumerate().map(|(index, array)| match array {
            Some(array) => array,
            None => text_arrays.get_or_insert_with(|| build_text_arrays(self))[index].clone(),
        });
        Ok(arrays.collect())
    }

    /// Implements [`Rows::get_typed_columns`].
    pub(super) fn build_typed_columns(&self) -> Result<Vec<Option<ArrayRef>>, String> {
        let sources = self.resolve_column_sources()?;
        let filter = FilterBuilder::new(&BooleanArray::from(self.rows.clone())).optimize().build();
        let fields = self.data.fields;
        let build_column = |source| {
            let unfiltered = match source {
                ColumnSource::Source(array) => array,
                ColumnSource::Both(id, array) => self.build_field_array(id, Some(&array))?,
                ColumnSource::Field(id) if fields[id].logical_type() == LogicalType::String => {
                    return Ok(Some(self.build_string_array(id)));
                }
                ColumnSource::Field(id) if fields.data_type(id) != DataType::Utf8View => {
                    self.build_field_array(id, None)?
                }
                ColumnSource::Field(_) | ColumnSource::Text => return Ok(None),
            };
            filter.filter(&unfiltered).map(Some)
        };

        let columns: Result<_, ArrowError> = sources.into_iter().map(build_column).collect();
        columns.map_err(|error| match error {
            ArrowError::CastError(message) => message,
            error => error.to_string(),
        })
    }

    /// Builds a `Utf8` array of the selected rows of the string field `id`.
    fn build_string_array(&self, id: FieldId) -> ArrayRef {
        let cells = &self.data.columns[id].cells;
        let text = self.data.batch.text.as_str();
        let byte_count = self.rows.set_indices().map(|row| cells[row].span().len()).sum();
        let mut builder = StringBuilder::with_capacity(self.row_count(), byte_count);
        for row in self.rows.set_indices() {
            builder.append_option((!cells[row].is_absent()).then(|| cells[row].text(text)));
        }
        Arc::new(builder.finish())
    }
}
