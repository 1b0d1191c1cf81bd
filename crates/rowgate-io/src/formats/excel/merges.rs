//! Tracks which cells of each row are covered by a merged range.

use std::{ops::Range, rc::Rc};

use rowgate_core::limits;

use super::value::CellValue;
use crate::error::{Error, Result};

/// A range of merged cells, with zero-based indexes. Its top-left cell, the anchor, has the value.
#[derive(Debug, Clone)]
pub struct MergedRange {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// The cells of one row that a merged range covers, excluding the anchor itself.
pub struct CoveredCells {
    pub columns: Range<usize>,
    pub anchor: Rc<CellValue>,
}

pub struct MergeTracker {
    /// The ranges that start below the current row, in descending order of their first row.
    pending: Vec<MergedRange>,
    /// The ranges that include the current row, each with its anchor's value.
    active: Vec<(MergedRange, Rc<CellValue>)>,
}

impl MergeTracker {
    pub fn new(mut ranges: Vec<MergedRange>) -> Self {
        ranges.sort_unstable_by_key(|range| std::cmp::Reverse(range.rows.start));
        Self { pending: ranges, active: Vec::new() }
    }

    /// Returns the covered cells of the row at `row_index`, whose `cells` are sorted by column.
    ///
    /// Call this for each non-blank row in ascending order. A range with an empty anchor is ignored.
    pub fn find_covered_cells(
        &mut self,
        row_index: usize,
        cells: &[(usize, CellValue)],
    ) -> Result<Vec<CoveredCells>> {
        self.active.retain(|(range, _)| range.rows.contains(&row_index));
        while let Some(range) = self.pending.pop_if(|range| range.rows.start <= row_index) {
            let search = cells.binary_search_by_key(&range.columns.start, |(column, _)| *column);
            if let Ok(anchor_index) = search
                && range.rows.start == row_index
            {
                self.active.push((range, Rc::new(cells[anchor_index].1.clone())));
            }
        }

        let covered_column_count: usize =
            self.active.iter().map(|(range, _)| range.columns.len()).sum();
        if covered_column_count > limits::MAX_COLUMNS {
            return Err(Error::malformed("merged ranges overlap; the workbook is corrupt"));
        }

        let covered = self.active.iter().map(|(range, anchor)| {
            let first_column = range.columns.start + usize::from(range.rows.start == row_index);
            CoveredCells { columns: first_column..range.columns.end, anchor: anchor.clone() }
        });
        Ok(covered.collect())
    }
}
