//! A callback interface through which a program observes each batch of a check.

use rowgate_core::{Checked, result::DatasetViolation};

use crate::Error;

/// The part of handling a batch that must run in input order.
pub type OrderedStep<'s> = Box<dyn FnOnce() -> Result<(), Error> + 's>;

/// Observes every checked batch, whether or not the run passes. An error from it stops the run.
pub trait Watcher: Send + Sync {
    /// Returns whether it reads the clean values of a typed source as text. The default is `false`.
    fn needs_text(&self) -> bool {
        false
    }

    /// Called concurrently and in any order, once for each batch. The returned step runs after the
    /// steps of all earlier batches.
    fn observe_batch<'s>(&'s self, checked: &Checked<'_>) -> Result<OrderedStep<'s>, Error>;

    /// Called with the violations that belong to no single record. The default ignores them.
    fn observe_dataset_violations(&self, _violations: &[DatasetViolation]) -> Result<(), Error> {
        Ok(())
    }
}

impl std::fmt::Debug for dyn Watcher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Watcher")
    }
}
