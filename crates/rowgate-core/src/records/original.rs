//! Records as they were read, for rejects and for data that no contract converts.

use indexmap::IndexSet;

use super::{Header, Row, escape::needs_prefix};
use crate::{
    batch::{Batch, Body, Table},
    json::{self, Lexer, ObjectWriter},
    types::{Cell, TextBuffer, Value},
};

/// The column that contains a clean JSON record that is not an object.
const VALUE_COLUMN: &str = "value";

/// Selected rows of a batch, without conversion.
pub struct OriginalRows<'a> {
    batch: &'a Batch,
    rows: Vec<usize>,
}

impl Table {
    /// Adds the `columns` of `row` to `object`, except empty cells of unnamed columns. `text` is the batch's text.
    pub(super) fn write_members(
        &self,
        columns: impl Iterator<Item = usize>,
        row: usize,
        text: &str,
        object: &mut ObjectWriter<'_>,
    ) {
        for column in columns {
            let cell = self.columns[column][row];
            if !self.layout.is_unnamed[column] || !cell.span().is_empty() {
                json::write_value(
                    object.start_member(&self.layout.names[column]),
                    cell.value(text),
                );
            }
        }
    }
}

impl<'a> OriginalRows<'a> {
    /// Selects `rows` of `batch`, which must be in ascending order.
    pub fn new(batch: &'a Batch, rows: Vec<usize>) -> Self {
        Self { batch, rows }
    }

    /// Returns whether the record at `row` is a table row or a JSON object, and is not malformed.
    pub fn has_fields(&self, row: usize) -> bool {
        let is_object =
            self.batch.as_table().is_some() || self.batch.record_text(row).starts_with('{');
        is_object && self.batch.malformed.binary_search_by_key(&row, |record| record.row).is_err()
    }

    fn list_table_columns(&self, table: &Table) -> Vec<usize> {
        table.filter_populated_columns(0..table.columns.len(), || self.rows.iter().copied())
    }

    /// Visits the members of the JSON record at `row`.
    ///
    /// A record that is not an object is the single member [`VALUE_COLUMN`]. If `has_added_columns`
    /// is set it has no members, because `_raw` holds it.
    fn visit_members(
        &self,
        row: usize,
        has_added_columns: bool,
        mut visit: impl FnMut(&str, Value<'_>),
    ) {
        let record = self.batch.record_text(row);
        if self.has_fields(row) {
            json::for_each_member(record, visit).expect("the reader validated the record");
        } else if !has_added_columns {
            let mut lexer = Lexer::new(record);
            let cell = lexer.read_value(0..record.len()).unwrap_or(Cell::NULL);
            visit(VALUE_COLUMN, lexer.scratch.get_value(cell, record));
        }
    }

    fn collect_member_names(&self, has_added_columns: bool) -> IndexSet<String> {
        let mut names = IndexSet::new();
        for &row in &self.rows {
            self.visit_members(row, has_added_columns, |name, _| {
                if !names.contains(name) {
                    names.insert(name.to_owned());
                }
            });
        }
        names
    }

    /// Returns the columns that the selected rows populate, followed by `added_names`.
    pub fn header(&self, added_names: &'static [&'static str]) -> Header {
        let Some(table) = self.batch.as_table() else {
            let names = self.collect_member_names(!added_names.is_empty()).into_iter().collect();
            return Header { names, added_names, may_have_more_columns: true };
        };
        let columns = self.list_table_columns(table).into_iter();
        let names = columns.map(|column| table.layout.names[column].clone()).collect();
        Header { names, added_names, may_have_more_columns: table.may_vary() }
    }

    /// Implements [`Rows::visit_rows`](super::Rows::visit_rows). `get_added_values` returns the values to append to a row.
    pub fn visit_rows(
        &self,
        delimiter: Option<u8>,
        mut get_added_values: impl FnMut(usize) -> Vec<Option<String>>,
        visit: &mut dyn FnMut(Row<'_>),
    ) {
        let table = self.batch.as_table();
        let columns = table.map_or_else(Vec::new, |table| self.list_table_columns(table));
        let mut member_names = None;
        for &row in &self.rows {
            let added_texts = get_added_values(row);
            let added: Vec<Value<'_>> =
                added_texts.iter().map(|text| Value::text_or_null(text.as_deref())).collect();

            let Some(table) = table else {
                let names = member_names
                    .get_or_insert_with(|| self.collect_member_names(!added.is_empty()));
                self.visit_json_row(row, names, added, visit);
                continue;
            };
            let has_same_layout = delimiter.is_some()
                && table.delimiter == delimiter
                && columns.len() == table.columns.len();
            // A writer can escape values, but not a finished line. Only rows with added values are escaped.
            if has_same_layout
                && self.has_fields(row)
                && table.can_copy_verbatim[row]
                && (added.is_empty() || !self.may_need_escaping(table, row, &added))
            {
                visit(Row::Line(self.batch.record_text(row), &added));
            } else {
                let values = columns
                    .iter()
                    .map(|column| table.columns[*column][row].value(&self.batch.text));
                visit(Row::Values(&values.chain(added).collect::<Vec<_>>()));
            }
        }
    }

    /// Returns whether a cell of `row` or one of its `added` values may need formula or NUL escaping.
    fn may_need_escaping(&self, table: &Table, row: usize, added: &[Value<'_>]) -> bool {
        let text = self.batch.text.as_str();
        let cell_needs_prefix = |cell: Cell| {
            cell.bytes(text).first().is_some_and(|byte| !byte.is_ascii_alphanumeric())
                && needs_prefix(cell.text(text))
        };
        table.columns.iter().any(|column| cell_needs_prefix(column[row]))
            || added.iter().any(|value| needs_prefix(value.text) || value.text.contains('\0'))
    }

    /// Visits the JSON record at `row` with one value for each of `names`, followed by `added`.
    fn visit_json_row(
        &self,
        row: usize,
        names: &IndexSet<String>,
        added: Vec<Value<'_>>,
        visit: &mut dyn FnMut(Row<'_>),
    ) {
        let mut buffer = TextBuffer::appending_to("");
        let mut cells = vec![Cell::MISSING; names.len()];
        self.visit_members(row, !added.is_empty(), |name, value| {
            let index = names.get_index_of(name).expect("`names` was collected from these records");
            cells[index] = buffer.push_cell(value.tag, value.text);
        });
        let values = cells.iter().map(|cell| buffer.get_value(*cell, ""));
        visit(Row::Values(&values.chain(added).collect::<Vec<_>>()));
    }

    /// Appends one line of JSON for each selected row to `out`.
    pub(super) fn write_json_lines(&self, out: &mut Vec<u8>) {
        for &row in &self.rows {
            self.write_json(row, |_, _, _| {}, out);
            out.push(b'\n');
        }
    }

    /// Returns the record at `row` as single-line JSON.
    pub fn to_json(&self, row: usize) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_json(row, |_, _, _| {}, &mut out);
        out
    }

    /// Appends the record at `row` to `out` as JSON.
    ///
    /// If the record is an object, `add_members` may append members. It receives `row` and a predicate
    /// for the names that the record already has.
    pub(crate) fn write_json(
        &self,
        row: usize,
        add_members: impl FnOnce(usize, &dyn Fn(&str) -> bool, &mut ObjectWriter<'_>),
        out: &mut Vec<u8>,
    ) {
        let record = self.batch.record_text(row);
        match &self.batch.body {
            Body::Objects(_) if !record.starts_with('{') => json::write_compact(out, record),
            Body::Objects(_) => {
                let members = record[1..record.len() - 1].trim();
                let mut object = ObjectWriter::open(out);
                if !members.is_empty() {
                    json::write_compact(object.start_quoted_member(""), members);
                }
                add_members(row, &|name| self.has_member(row, name), &mut object);
                object.close();
            }
            Body::Table(table) => {
                let mut object = ObjectWriter::open(out);
                table.write_members(0..table.columns.len(), row, &self.batch.text, &mut object);
                add_members(
                    row,
                    &|name| table.layout.names.iter().any(|other| other == name),
                    &mut object,
                );
                object.close();
            }
        }
    }

    /// Returns whether the JSON record at `row` has the member `name`.
    fn has_member(&self, row: usize, name: &str) -> bool {
        let record = self.batch.record_text(row);
        // Parse the record only if the name can occur in it, literally or with escapes.
        if !record.contains(name) && !record.contains("\\u") {
            return false;
        }
        let mut has_member = false;
        self.visit_members(row, true, |member_name, _| has_member |= member_name == name);
        has_member
    }
}
