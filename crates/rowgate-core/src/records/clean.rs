//! Clean records: the declared fields in contract order, then the unknown fields that are kept.

use std::{ops::Range, sync::Arc};

use arrow::{array::ArrayRef, buffer::BooleanBuffer, datatypes::DataType};
use indexmap::IndexSet;

use super::{
    Grid, Header, MessageOrigins, OriginalRows, Row, Rows,
    member_writer::{self, MemberWriter},
};
use crate::{
    batch::{Batch, Body, Table},
    convert::{ConvertedBatch, get_output_tag, write_field, write_member, write_unknown_members},
    fields::FieldId,
    json::ObjectWriter,
    types::{LogicalType, Value},
};

/// Selected rows of a converted batch, as the clean output receives them.
pub struct CleanRows<'a> {
    pub(super) data: &'a ConvertedBatch<'a>,
    pub(super) rows: &'a BooleanBuffer,
    /// Whether undeclared fields are included.
    pub(super) keep_unknown: bool,
    /// Whether source arrays may keep any Arrow type and string layout.
    pub(super) allow_any_layout: bool,
}

impl<'a> CleanRows<'a> {
    /// Selects `rows` of `data`, valid or not. Undeclared fields are included if `keep_unknown` is set.
    pub fn from_converted(
        data: &'a ConvertedBatch<'a>,
        rows: &'a BooleanBuffer,
        keep_unknown: bool,
    ) -> Self {
        Self { data, rows, keep_unknown, allow_any_layout: false }
    }

    /// Keeps source arrays in their own Arrow layout. A data frame does not need the copy that files do.
    pub fn with_any_layout(self) -> Self {
        Self { allow_any_layout: true, ..self }
    }

    /// Returns the original records if the contract passes them through unconverted.
    fn as_original_rows(&self) -> Option<OriginalRows<'a>> {
        let is_passthrough = self.data.fields.is_passthrough;
        is_passthrough
            .then(|| OriginalRows::new(&self.data.batch, self.rows.set_indices().collect()))
    }

    /// Returns the indexes of the unknown table columns or member names that the selected rows populate.
    pub(super) fn list_unknown_columns(&self) -> Vec<usize> {
        if !self.keep_unknown {
            return Vec::new();
        }
        match &self.data.batch.body {
            Body::Table(table) => {
                let columns = table.layout.unknown_columns.iter().copied();
                table.filter_populated_columns(columns, || self.rows.set_indices())
            }
            Body::Objects(objects) => {
                let members =
                    self.rows.set_indices().flat_map(|row| objects.unknown.get_members(row));
                let name_indexes: IndexSet<usize, foldhash::fast::RandomState> =
                    members.map(|(name_index, _)| *name_index as usize).collect();
                name_indexes.into_iter().collect()
            }
        }
    }

    fn has_nested_columns(&self) -> bool {
        self.data.fields.top_level().iter().any(|id| self.data.columns[*id].has_children())
    }

    /// Returns the rows whose input line is also their output line with `delimiter`.
    ///
    /// Returns `None` if the output's delimiter or columns differ from those of `table`.
    fn find_verbatim_rows(
        &self,
        table: &Table,
        delimiter: u8,
        unknown_columns: &[usize],
    ) -> Option<BooleanBuffer> {
        let declared_columns = table.layout.field_columns.iter().map(|columns| match columns[..] {
            [column] => column,
            _ => usize::MAX,
        });
        let output_columns = declared_columns.chain(unknown_columns.iter().copied());
        if table.delimiter != Some(delimiter)
            || self.has_nested_columns()
            || !output_columns.eq(0..table.columns.len())
        {
            return None;
        }

        let mut verbatim_rows = BooleanBuffer::from(table.can_copy_verbatim.as_slice());
        for &id in self.data.fields.top_level() {
            let column = &self.data.columns[id];
            if !Arc::ptr_eq(&column.raw, &column.cells) {
                let unchanged_rows = BooleanBuffer::collect_bool(verbatim_rows.len(), |row| {
                    column.raw[row] == column.cells[row]
                });
                verbatim_rows = &verbatim_rows & &unchanged_rows;
            }
        }
        Some(verbatim_rows)
    }

    /// Visits `values` with the converted JSON of each of `nested_fields` at `row`, by output index.
    fn visit_nested_row(
        &self,
        row: usize,
        values: &[Value<'_>],
        nested_fields: &[(usize, FieldId)],
        visit: &mut dyn FnMut(Row<'_>),
    ) {
        let format_json = |&(_, id): &(usize, FieldId)| {
            let mut json = Vec::new();
            write_field(self.data, id, row, self.keep_unknown, &mut json);
            String::from_utf8(json).unwrap_or_default()
        };
        let json_texts: Vec<String> = nested_fields.iter().map(format_json).collect();

        let mut values = values.to_vec();
        for (&(index, _), json) in nested_fields.iter().zip(&json_texts) {
            if !values[index].tag.is_absent() {
                values[index].text = json;
            }
        }
        visit(Row::Values(&values));
    }
}

/// Returns whether the record at `row` follows `span` after exactly one `\n`.
fn is_next_line(batch: &Batch, span: &Range<u32>, row: usize) -> bool {
    batch.records[row].start == span.end + 1 && batch.text.as_bytes()[span.end as usize] == b'\n'
}

impl Rows for CleanRows<'_> {
    fn origins(&self) -> Option<MessageOrigins> {
        MessageOrigins::from_batch(&self.data.batch, self.rows, false)
    }

    fn row_count(&self) -> usize {
        self.rows.count_set_bits()
    }

    fn header(&self) -> Header {
        if let Some(originals) = self.as_original_rows() {
            return originals.header(&[]);
        }

        let fields = self.data.fields;
        let mut names: Vec<_> =
            fields.top_level().iter().map(|id| fields[*id].name.clone()).collect();
        let unknown_columns = self.list_unknown_columns().into_iter();
        let may_have_more_columns = match &self.data.batch.body {
            Body::Table(table) => {
                names.extend(unknown_columns.map(|column| table.layout.names[column].clone()));
                let has_untyped_field =
                    fields.all().iter().any(|field| field.logical_type() == LogicalType::Any);
                table.may_vary() && (self.keep_unknown || has_untyped_field)
            }
            Body::Objects(objects) => {
                names.extend(unknown_columns.map(|index| objects.unknown.names[index].to_string()));
                self.keep_unknown
            }
        };
        Header { names, added_names: &[], may_have_more_columns }
    }

    fn as_grid(&self, delimiter: u8) -> Option<Grid<'_>> {
        let ConvertedBatch { batch, fields, columns } = self.data;
        if fields.is_passthrough || self.has_nested_columns() {
            return None;
        }

        let unknown_columns = self.list_unknown_columns();
        let mut output_columns: Vec<_> =
            fields.top_level().iter().map(|id| columns[*id].cells.as_slice()).collect();
        if let Some(table) = batch.as_table() {
            // If at least half of the lines can be copied verbatim, `visit_rows` is faster.
            let verbatim_rows = self.find_verbatim_rows(table, delimiter, &unknown_columns);
            if verbatim_rows.is_some_and(|rows| 2 * rows.count_set_bits() >= rows.len()) {
                return None;
            }
            output_columns
                .extend(unknown_columns.iter().map(|column| table.columns[*column].as_slice()));
        } else if !unknown_columns.is_empty() {
            return None;
        }
        Some(Grid { text: &batch.text, columns: output_columns, rows: self.rows })
    }

    fn column_types(&self) -> Vec<DataType> {
        self.resolve_column_types()
    }

    fn has_only_text_columns(&self) -> bool {
        // A declared type decides this without converting the source's arrays.
        let fields = self.data.fields;
        let is_typed = |id: &FieldId| {
            fields[*id].logical_type() != LogicalType::Any && !fields.data_type(*id).is_string()
        };
        let has_typed_field = !fields.is_passthrough && fields.top_level().iter().any(is_typed);
        !has_typed_field && self.column_types().iter().all(DataType::is_string)
    }

    fn to_arrays(&self) -> Result<Vec<ArrayRef>, String> {
        self.build_typed_arrays()
    }

    fn get_typed_columns(&self) -> Result<Vec<Option<ArrayRef>>, String> {
        self.build_typed_columns()
    }

    fn visit_rows(&self, delimiter: Option<u8>, visit: &mut dyn FnMut(Row<'_>)) {
        if let Some(originals) = self.as_original_rows() {
            return originals.visit_rows(delimiter, |_| Vec::new(), visit);
        }

        let ConvertedBatch { batch, fields, columns } = self.data;
        let text = batch.text.as_str();
        let field_ids = fields.top_level();
        let unknown_columns = self.list_unknown_columns();
        let mut verbatim_rows = None;
        // Maps the index of an undeclared member name to its position in `unknown_columns`.
        let mut unknown_positions = Vec::new();
        match (&batch.body, delimiter) {
            (Body::Table(table), Some(delimiter)) => {
                verbatim_rows = self.find_verbatim_rows(table, delimiter, &unknown_columns);
            }
            (Body::Table(_), None) => {}
            (Body::Objects(objects), _) => {
                unknown_positions.resize(objects.unknown.names.len(), 0);
                for (position, name_index) in unknown_columns.iter().enumerate() {
                    unknown_positions[*name_index] = position;
                }
            }
        }
        let nested_fields: Vec<(usize, FieldId)> = field_ids
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, id)| !fields[*id].children.is_empty())
            .collect();

        let mut values = vec![Value::MISSING; field_ids.len() + unknown_columns.len()];
        let mut rows = self.rows.set_indices().peekable();
        while let Some(row) = rows.next() {
            if let Some(verbatim_rows) = &verbatim_rows
                && verbatim_rows.value(row)
            {
                // Merge adjacent rows that are separated by a single `\n`.
                let mut span = batch.records[row].clone();
                while let Some(next_row) = rows
                    .next_if(|row| verbatim_rows.value(*row) && is_next_line(batch, &span, *row))
                {
                    span.end = batch.records[next_row].end;
                }
                visit(Row::Line(&text[span.start as usize..span.end as usize], &[]));
                continue;
            }

            let (declared_values, unknown_values) = values.split_at_mut(field_ids.len());
            for (value, id) in declared_values.iter_mut().zip(field_ids) {
                let cell = columns[*id].cells[row];
                *value = Value::new(get_output_tag(&fields[*id], cell.tag()), cell.text(text));
            }
            match &batch.body {
                Body::Table(table) => {
                    for (value, column) in unknown_values.iter_mut().zip(&unknown_columns) {
                        *value = table.columns[*column][row].value(text);
                    }
                }
                Body::Objects(objects) if self.keep_unknown => {
                    unknown_values.fill(Value::MISSING);
                    for (name_index, cell) in objects.unknown.get_members(row) {
                        unknown_values[unknown_positions[*name_index as usize]] = cell.value(text);
                    }
                }
                Body::Objects(_) => {}
            }

            if nested_fields.is_empty() {
                visit(Row::Values(&values));
            } else {
                self.visit_nested_row(row, &values, &nested_fields, visit);
            }
        }
    }

    fn write_json_lines(&self, out: &mut Vec<u8>) {
        if let Some(originals) = self.as_original_rows() {
            return originals.write_json_lines(out);
        }

        let ConvertedBatch { batch, fields, .. } = self.data;
        let writers: Vec<_> =
            fields.top_level().iter().map(|id| MemberWriter::new(self.data, *id)).collect();
        let write_by_slow_path = |id, row, out: &mut Vec<u8>| {
            write_member(self.data, id, row, self.keep_unknown, &mut ObjectWriter::resume(out));
        };
        let has_unknown = |row| {
            self.keep_unknown
                && match &batch.body {
                    Body::Objects(objects) => !objects.unknown.get_members(row).is_empty(),
                    Body::Table(table) => !table.layout.unknown_columns.is_empty(),
                }
        };
        let write_unknown = |row, out: &mut Vec<u8>| {
            let mut object = ObjectWriter::resume(out);
            match &batch.body {
                Body::Objects(objects) => {
                    write_unknown_members(&objects.unknown, row, &batch.text, &mut object)
                }
                Body::Table(table) => {
                    let columns = table.layout.unknown_columns.iter().copied();
                    table.write_members(columns, row, &batch.text, &mut object);
                }
            }
        };

        out.reserve(batch.text.len() + batch.text.len() / 4);
        member_writer::write_lines(
            &writers,
            self.rows.set_indices(),
            write_by_slow_path,
            has_unknown,
            write_unknown,
            out,
        );
    }
}
