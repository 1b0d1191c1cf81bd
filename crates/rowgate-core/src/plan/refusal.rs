//! Records that passed every rule, and that the output of a stream then refused.

use super::Checked;
use crate::batch::build_mask;

/// The prefix of the `error_reason` of a refused record.
pub(super) const REFUSAL_PREFIX: &str = "refused by the output: ";

/// A valid record that an output refused.
#[derive(Debug)]
pub struct Refusal {
    /// The record's index in its batch.
    pub row: usize,
    /// The `error_reason` of the reject.
    pub reason: String,
}

impl Refusal {
    /// The rule name under which results, violations and metrics count refusals.
    pub const RULE_NAME: &str = "output";

    /// Creates the refusal of the record at `row`, with the output's error `message`.
    pub fn new(row: usize, message: &str) -> Self {
        Self { row, reason: format!("{REFUSAL_PREFIX}{message}") }
    }
}

impl Checked<'_> {
    /// Marks the records of `refusals`, which must be in row order, as invalid, and excludes them from aggregates.
    pub fn reject_refused(&mut self, refusals: Vec<Refusal>) {
        let refused_rows = build_mask(self.valid.len(), refusals.iter().map(|refusal| refusal.row));
        self.data.render_rows(&refused_rows);
        self.valid = &self.valid & &!&refused_rows;
        self.refusals = refusals;
        self.evaluate_aggregate_inputs();
    }

    pub(super) fn find_refusal(&self, row: usize) -> Option<&Refusal> {
        let index = self.refusals.binary_search_by_key(&row, |refusal| refusal.row).ok()?;
        Some(&self.refusals[index])
    }
}
