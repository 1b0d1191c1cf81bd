//! The interface between a computed field and the expression that produces its values.

use std::fmt::Debug;

use arrow::{array::ArrayRef, buffer::BooleanBuffer};

use super::FieldId;

/// The compiled `compute` expression of a field.
pub trait Compute: Debug + Send + Sync {
    /// Returns the fields that the expression reads.
    fn inputs(&self) -> &[FieldId];

    /// Evaluates the expression for `rows`. `columns` has one array for each of [`Self::inputs`].
    fn compute_values(&self, columns: Vec<ArrayRef>, rows: &BooleanBuffer) -> ExpressionResult;
}

/// The result of evaluating an expression on a batch.
pub struct ExpressionResult {
    /// One value for each record. It is unspecified for the rows that were not selected.
    pub values: ArrayRef,
    /// The row and the message of each evaluation error, in row order.
    pub errors: Vec<(usize, String)>,
}
