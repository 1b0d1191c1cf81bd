//! The clean records of a checked batch.

use crate::{contract::UnknownFields, plan::Checked, records::CleanRows};

impl<'a> CleanRows<'a> {
    /// Selects the valid records of `checked`.
    pub fn new(checked: &'a Checked<'_>) -> Self {
        let keep_unknown = checked.plan.contract.unknown_fields == UnknownFields::Keep;
        Self::from_converted(&checked.data, &checked.valid, keep_unknown)
    }
}
