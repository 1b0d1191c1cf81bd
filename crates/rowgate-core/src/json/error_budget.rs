//! Bounds the errors that `jsonschema` builds for one value.
//!
//! The crate has no such limit: it builds every error, and those of every `anyOf` and `oneOf` branch,
//! before it returns the first. Its one callback per error is `Node::to_value`, which charges this budget
//! and unwinds out of the validator once the budget is exhausted.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use jsonschema::json::{Array, Node as _, Object};

use super::tree::Node;

/// The estimated size of one error, without its paths and property names.
const ERROR_BYTES: usize = 256;
/// The estimated size of one level of an error's instance path and evaluation path, without its name.
const PATH_SEGMENT_BYTES: usize = 32;
/// The fixed part of the error budget, in bytes. The rest grows with the value, so that the time
/// for a batch is linear in its size.
const BASE_BUDGET_BYTES: usize = 256 << 10;
const BUDGET_BYTES_PER_TOKEN: usize = 1 << 10;
const MAX_BUDGET_BYTES: usize = 32 << 20;

#[derive(Clone, Copy)]
struct Budget {
    remaining_bytes: usize,
    bytes_per_error: usize,
    error_count: u64,
    first_error_address: Option<usize>,
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

/// Validation was aborted because its errors exceeded the budget.
pub struct BudgetExceeded {
    /// The number of errors that were built, including those of branches.
    pub error_count: u64,
    /// The [`Node::address`] of the first value that had an error.
    pub first_error_address: usize,
}

/// Runs `validate`, which builds the errors of `root`, and aborts it if they exceed the budget.
pub fn run_within_budget<T>(
    root: Node<'_>,
    validate: impl FnOnce() -> T,
) -> Result<T, BudgetExceeded> {
    let budget_bytes = BASE_BUDGET_BYTES + BUDGET_BYTES_PER_TOKEN * root.0.len();
    BUDGET.set(Some(Budget {
        remaining_bytes: budget_bytes.min(MAX_BUDGET_BYTES),
        bytes_per_error: ERROR_BYTES + measure_longest_path(root),
        error_count: 0,
        first_error_address: None,
    }));
    let result = catch_unwind(AssertUnwindSafe(validate));
    BUDGET.set(None);
    result.map_err(|payload| match payload.downcast::<BudgetExceeded>() {
        Ok(exceeded) => *exceeded,
        Err(panic) => resume_unwind(panic),
    })
}

/// Charges the budget for one error at `node`. The first error is always within the budget.
pub(super) fn charge_error(node: Node<'_>) {
    let Some(mut budget) = BUDGET.get() else { return };
    let mut cost = budget.bytes_per_error;
    // An `additionalProperties` error copies the object's property names.
    if let Some(object) = node.as_object() {
        cost += object.members().map(|(name, _)| name.len() + 1).sum::<usize>();
    }
    let first_error_address = *budget.first_error_address.get_or_insert(node.address());
    if budget.remaining_bytes == 0 {
        // Unlike `panic!`, this does not run the panic hook.
        let exceeded = BudgetExceeded { error_count: budget.error_count, first_error_address };
        resume_unwind(Box::new(exceeded));
    }
    budget.remaining_bytes = budget.remaining_bytes.saturating_sub(cost);
    budget.error_count += 1;
    BUDGET.set(Some(budget));
}

/// Returns an upper bound, in bytes, on the paths of an error below `node`.
fn measure_longest_path(node: Node<'_>) -> usize {
    let longest_child_path = if let Some(object) = node.as_object() {
        object.members().map(|(name, value)| name.len() + measure_longest_path(value)).max()
    } else if let Some(array) = node.as_array() {
        array.elements().map(measure_longest_path).max()
    } else {
        None
    };
    longest_child_path.map_or(0, |bytes| bytes + PATH_SEGMENT_BYTES)
}
