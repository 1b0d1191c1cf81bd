//! Records that share one header.

use std::sync::Arc;

use super::{Batch, Body, Layout, MalformedRecord, typed::TypedColumns};
use crate::types::{Cell, Cells};

/// The cells of tabular records, column by column.
#[derive(Debug)]
pub struct Table {
    /// The header and its mapping to fields.
    pub layout: Arc<Layout>,
    /// The cells of each column of the header.
    pub columns: Vec<Cells>,
    /// The delimiter of the input text, if its lines may be copied to a CSV output that has the same one.
    pub delimiter: Option<u8>,
    /// For each row, whether its input line is exactly what the CSV writer would produce.
    pub can_copy_verbatim: Vec<bool>,
    /// The source arrays, if the source is typed.
    pub typed: Option<TypedColumns>,
}

impl Table {
    /// Returns whether another batch of the source may populate other columns, or type them differently.
    pub(crate) fn may_vary(&self) -> bool {
        self.layout.is_unnamed.contains(&true)
            || self.typed.as_ref().is_some_and(|typed| typed.has_varying_types)
    }

    /// Returns the `columns` that have a name, or a non-empty cell in one of the rows from `iter_rows`.
    pub(crate) fn filter_populated_columns<I: Iterator<Item = usize>>(
        &self,
        columns: impl IntoIterator<Item = usize>,
        iter_rows: impl Fn() -> I,
    ) -> Vec<usize> {
        let has_value =
            |column: usize| iter_rows().any(|row| !self.columns[column][row].span().is_empty());
        columns
            .into_iter()
            .filter(|column| !self.layout.is_unnamed[*column] || has_value(*column))
            .collect()
    }
}

impl Batch {
    /// Returns whether a cell may have the tag `Error`, which only spreadsheets and their rejects produce.
    pub(crate) fn may_have_error_cells(&self) -> bool {
        let typed = self.as_table().and_then(|table| table.typed.as_ref());
        typed.is_some_and(|typed| typed.has_varying_types) || self.replayed_count > 0
    }

    /// Marks the table row of `record` as malformed, clears its cells, and sets its text to `raw_text`.
    pub fn reject_table_row(&mut self, record: MalformedRecord, raw_text: &str) {
        let Body::Table(table) = &mut self.body else { return };
        for column in &mut table.columns {
            Arc::make_mut(column)[record.row] = Cell::MISSING;
        }

        let start = self.text.len() as u32;
        self.text.push_str(raw_text);
        self.records[record.row] = start..self.text.len() as u32;

        let index = self.malformed.partition_point(|other| other.row < record.row);
        self.malformed.insert(index, record);
    }
}
