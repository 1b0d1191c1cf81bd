//! One non-blank row of a sheet, stored sparsely.

use rowgate_core::{
    contract::MergedCells,
    types::{LogicalType, Tag},
};

use super::{merges::CoveredCells, value::CellValue};

#[derive(Default)]
pub struct Row {
    /// The one-based row number, which serves as the record's line number.
    pub line: u64,
    /// The non-empty cells with their column indexes, sorted by column once the row is complete.
    pub cells: Vec<(usize, CellValue)>,
    /// The cells that merged ranges cover.
    pub covered: Vec<CoveredCells>,
    /// An estimate of the row's memory, which is compared with the record size limit.
    pub byte_count: usize,
}

impl Row {
    pub fn get_cell(&self, column: usize) -> Option<&CellValue> {
        let index = self.cells.binary_search_by_key(&column, |(column, _)| *column).ok()?;
        Some(&self.cells[index].1)
    }

    /// Returns the number of columns up to and including the last non-empty cell.
    pub fn column_count(&self) -> usize {
        self.cells.last().map_or(0, |(column, _)| column + 1)
    }

    pub fn sort_cells(&mut self) {
        self.cells.sort_by_key(|(column, _)| *column);
    }

    /// Returns a column that has two cells. The cells must be sorted.
    pub fn find_duplicate_column(&self) -> Option<usize> {
        let mut pairs = self.cells.array_windows();
        pairs.find_map(|[(left, _), (right, _)]| (left == right).then_some(*left))
    }

    /// Returns the tag and the trimmed text of each column. An empty cell has empty text.
    pub fn to_dense_cells(&self) -> Vec<(Tag, String)> {
        let convert_cell = |column| {
            let Some(cell) = self.get_cell(column) else { return (Tag::Null, String::new()) };
            let (tag, text) = cell.to_tagged_text(LogicalType::Any);
            (tag, text.trim().to_owned())
        };
        (0..self.column_count()).map(convert_cell).collect()
    }

    /// Returns the trimmed text of each column.
    pub fn to_strings(&self) -> Vec<String> {
        self.to_dense_cells().into_iter().map(|(_, text)| text).collect()
    }

    /// Applies `policy` to the covered cells in the columns that `header` names.
    ///
    /// Returns the reject reason if the policy rejects the row.
    pub fn resolve_merged_cells(
        &mut self,
        policy: MergedCells,
        header: &[String],
    ) -> Option<String> {
        let is_named = |column: &usize| header.get(*column).is_some_and(|name| !name.is_empty());

        let mut filled_cells = Vec::new();
        for CoveredCells { columns, anchor } in std::mem::take(&mut self.covered) {
            let mut named_columns = columns.filter(is_named);
            match policy {
                MergedCells::Reject => {
                    // Some writers store the value in every cell of the range, which is unambiguous.
                    let lacks_value = |column: &usize| self.get_cell(*column) != Some(&*anchor);
                    if let Some(column) = named_columns.find(lacks_value) {
                        return Some(format!(
                            "column {} is covered by a merged cell; set `read.merged_cells` to \
                             `fill` or `null`",
                            column + 1
                        ));
                    }
                }
                MergedCells::Fill => {
                    for column in named_columns.filter(|column| self.get_cell(*column).is_none()) {
                        filled_cells.push((column, CellValue::clone(&anchor)));
                    }
                }
                MergedCells::Null => {}
            }
        }

        if !filled_cells.is_empty() {
            self.cells.append(&mut filled_cells);
            self.sort_cells();
        }
        None
    }
}
