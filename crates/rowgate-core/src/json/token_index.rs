//! The tokens that the lexer found in each record, so that a JSON Schema need not parse it again.

use super::fast_path::TokenRecorder;
use crate::types::Cell;

/// The keys and values of each record of a batch, in document order.
#[derive(Debug, Default)]
pub struct TokenIndex {
    /// Each key or value, with the number of tokens in its subtree, itself included.
    tokens: Vec<(Cell, u32)>,
    /// For each record, the end of its range in `tokens`.
    end_offsets: Vec<u32>,
}

impl TokenIndex {
    /// Reserves capacity for typical JSON text of `length` bytes.
    pub(crate) fn with_text_length(length: usize) -> Self {
        Self { tokens: Vec::with_capacity(length / 6), end_offsets: Vec::new() }
    }

    /// Ends the current record, and discards its tokens unless it `is_complete`.
    pub(crate) fn end_record(&mut self, is_complete: bool) {
        if !is_complete {
            self.tokens.truncate(self.end_offsets.last().map_or(0, |end| *end as usize));
        }
        self.end_offsets.push(self.tokens.len() as u32);
    }

    /// Returns the tokens of the record at `row`. They are empty if the fast path declined it.
    pub(crate) fn record_tokens(&self, row: usize) -> &[(Cell, u32)] {
        let Some(end) = self.end_offsets.get(row) else { return &[] };
        let start = row.checked_sub(1).map_or(0, |previous| self.end_offsets[previous]);
        &self.tokens[start as usize..*end as usize]
    }
}

impl TokenRecorder for TokenIndex {
    #[inline(always)]
    fn add_token(&mut self, cell: Cell) -> usize {
        self.tokens.push((cell, 1));
        self.tokens.len() - 1
    }

    #[inline(always)]
    fn close_token(&mut self, index: usize, cell: Cell) {
        self.tokens[index] = (cell, (self.tokens.len() - index) as u32);
    }
}
