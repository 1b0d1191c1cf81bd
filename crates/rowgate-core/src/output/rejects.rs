//! Rejects: the invalid records as they were read, with their error reasons.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BooleanArray, StringArray},
    compute::FilterBuilder,
};

use crate::{
    batch::make_unique_name,
    json::{self, ObjectWriter},
    plan::Checked,
    records::{
        Escaping, Header, MessageOrigins, OriginalRows, RAW_COLUMN, REASON_COLUMN, RejectsLayout,
        ReplayMarker, Row, Rows, SOURCE_COLUMN,
    },
};

/// The invalid records of a checked batch.
pub struct Rejects<'a> {
    checked: &'a Checked<'a>,
    originals: OriginalRows<'a>,
}

impl<'a> Rejects<'a> {
    /// Selects the invalid records of `checked`.
    pub fn new(checked: &'a Checked<'_>) -> Self {
        let invalid_rows = (!&checked.valid).set_indices().collect();
        Self { checked, originals: OriginalRows::new(&checked.data.batch, invalid_rows) }
    }

    /// Returns the value of `_source` for `row`, if the source is a message broker.
    fn format_origin(&self, row: usize) -> Option<String> {
        let batch = &self.checked.data.batch;
        Some(batch.envelopes.as_ref()?[row].format_origin(&batch.source))
    }

    /// Returns the value of `_raw` in a table: the text of a record that has no fields, or else its marker.
    fn format_raw_cell(&self, row: usize) -> Option<String> {
        if !self.originals.has_fields(row) {
            return Some(ReplayMarker::format_unparsed_text(
                self.checked.data.batch.record_text(row),
            ));
        }
        let marker = ReplayMarker::for_record(&self.checked.data, row, RejectsLayout::Table)?;
        Some(marker.append_to(""))
    }

    /// Returns the columns in the Arrow types of the source, followed by `error_reason`.
    ///
    /// Returns `None` if the source is not typed, or its schema may vary between batches.
    pub fn to_source_arrays(&self) -> Option<(Header, Vec<ArrayRef>)> {
        let table = self.checked.data.batch.as_table().filter(|table| !table.may_vary())?;
        let typed = table.typed.as_ref()?;
        let invalid_rows = !&self.checked.valid;
        let filter =
            FilterBuilder::new(&BooleanArray::from(invalid_rows.clone())).optimize().build();

        let mut arrays = Vec::new();
        for column in 0..table.columns.len() {
            let mut array = filter.filter(typed.get_passthrough_array(column)?).ok()?;
            // Without compaction, a few views would keep all of the source's string buffers alive.
            if let Some(views) = array.as_string_view_opt() {
                array = Arc::new(views.gc());
            }
            arrays.push(array);
        }

        let reasons: Vec<_> =
            invalid_rows.set_indices().map(|row| self.checked.format_reasons(row)).collect();
        arrays.push(Arc::new(StringArray::from_iter_values(reasons)));
        Some((self.originals.header(&[REASON_COLUMN]), arrays))
    }

    /// Adds `_raw`, `_source` and `error_reason` for `row` to `object`, under names for which `is_taken` is false.
    fn write_added_members(
        &self,
        row: usize,
        is_taken: &dyn Fn(&str) -> bool,
        object: &mut ObjectWriter<'_>,
    ) {
        let mut write_member = |name, text: &str| {
            json::write_string(object.start_member(&make_unique_name(name, is_taken)), text);
        };
        if let Some(marker) = ReplayMarker::for_record(&self.checked.data, row, RejectsLayout::Json)
        {
            write_member(RAW_COLUMN, &marker.append_to(""));
        }
        if let Some(origin) = self.format_origin(row) {
            write_member(SOURCE_COLUMN, &origin);
        }
        write_member(REASON_COLUMN, &self.checked.format_reasons(row));
    }
}

impl Rows for Rejects<'_> {
    fn origins(&self) -> Option<MessageOrigins> {
        MessageOrigins::from_batch(&self.checked.data.batch, &!&self.checked.valid, true)
    }

    fn escaping(&self) -> Escaping {
        Escaping::Reversible
    }

    fn row_count(&self) -> usize {
        self.checked.valid.len() - self.checked.valid.count_set_bits()
    }

    fn header(&self) -> Header {
        if self.checked.data.batch.envelopes.is_some() {
            self.originals.header(&[SOURCE_COLUMN, REASON_COLUMN, RAW_COLUMN])
        } else {
            self.originals.header(&[REASON_COLUMN, RAW_COLUMN])
        }
    }

    fn visit_rows(&self, delimiter: Option<u8>, visit: &mut dyn FnMut(Row<'_>)) {
        let get_added_values = |row| {
            let mut values = Vec::with_capacity(3);
            if let Some(origin) = self.format_origin(row) {
                values.push(Some(origin));
            }
            values.push(Some(self.checked.format_reasons(row)));
            values.push(self.format_raw_cell(row));
            values
        };
        self.originals.visit_rows(delimiter, get_added_values, visit);
    }

    fn write_json_lines(&self, out: &mut Vec<u8>) {
        for row in (!&self.checked.valid).set_indices() {
            if self.originals.has_fields(row) {
                self.originals.write_json(
                    row,
                    |row, is_taken, object| self.write_added_members(row, is_taken, object),
                    out,
                );
            } else {
                let mut object = ObjectWriter::open(out);
                json::write_string(
                    object.start_member(RAW_COLUMN),
                    self.checked.data.batch.record_text(row),
                );
                self.write_added_members(row, &|_| false, &mut object);
                object.close();
            }
            out.push(b'\n');
        }
    }
}
