//! Collects the clean records, rejects and violations of a check as Python objects.

use std::sync::Mutex;

use pyo3::{
    prelude::*,
    types::{PyBytes, PyTuple},
};
use rowgate::{
    Error,
    check::{Checked, OrderedStep, Watcher},
};
use rowgate_core::{
    lock_mutex,
    output::{Rejects, Violations},
    records::Rows,
    result::DatasetViolation,
};

use crate::{contract::Contract, records::DictBuilder};

pub struct DictCollector {
    contract: Py<Contract>,
    /// The caller's records. `None` if the input is a location or a frame.
    originals: Option<Py<PyTuple>>,
    collected: Mutex<CollectedRecords>,
}

#[derive(Default)]
struct CollectedRecords {
    clean: Vec<Py<PyAny>>,
    /// The index and the `error_reason` of each invalid record in `originals`.
    reasons: Vec<(u64, String)>,
    /// The rejects as JSON Lines, if there are no `originals`.
    rejects: Vec<u8>,
    /// The violations as JSON Lines.
    violations: Vec<u8>,
}

impl DictCollector {
    pub fn new(contract: Py<Contract>, originals: Option<Py<PyTuple>>) -> Self {
        Self { contract, originals, collected: Mutex::default() }
    }

    /// Returns the fields of [`CollectedRecords`] as a tuple, and leaves the collector empty.
    pub fn take_records<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let CollectedRecords { clean, reasons, rejects, violations } =
            std::mem::take(&mut *lock_mutex(&self.collected));
        (clean, reasons, PyBytes::new(py, &rejects), PyBytes::new(py, &violations))
            .into_pyobject(py)
    }

    fn build_clean_records(
        &self,
        py: Python<'_>,
        checked: &Checked<'_>,
    ) -> PyResult<Vec<Py<PyAny>>> {
        let builder = DictBuilder::new(py, &self.contract.get().field_names, checked);
        let build_record = |row| {
            let original = match &self.originals {
                Some(originals) => {
                    Some(originals.bind(py).get_item(checked.record_offset as usize + row)?)
                }
                None => None,
            };
            builder.build_record(row, original.as_ref()).map(Bound::unbind)
        };
        checked.valid.set_indices().map(build_record).collect()
    }
}

impl Watcher for DictCollector {
    fn needs_text(&self) -> bool {
        true
    }

    fn observe_batch<'s>(&'s self, checked: &Checked<'_>) -> Result<OrderedStep<'s>, Error> {
        let clean = Python::try_attach(|py| {
            self.build_clean_records(py, checked).map_err(|error| error.to_string())
        })
        .unwrap_or_else(|| Err("the Python interpreter has shut down".to_owned()))
        .map_err(Error::evaluation)?;
        let mut batch = CollectedRecords { clean, ..CollectedRecords::default() };
        if self.originals.is_some() {
            for row in (!&checked.valid).set_indices() {
                batch
                    .reasons
                    .push((checked.record_offset + row as u64, checked.format_reasons(row)));
            }
        } else {
            Rejects::new(checked).write_json_lines(&mut batch.rejects);
        }
        Violations::Records(checked).write_json_lines(&mut batch.violations);

        Ok(Box::new(move || {
            let mut collected = lock_mutex(&self.collected);
            collected.clean.append(&mut batch.clean);
            collected.reasons.append(&mut batch.reasons);
            collected.rejects.append(&mut batch.rejects);
            collected.violations.append(&mut batch.violations);
            Ok(())
        }))
    }

    fn observe_dataset_violations(&self, violations: &[DatasetViolation]) -> Result<(), Error> {
        Violations::Dataset(violations)
            .write_json_lines(&mut lock_mutex(&self.collected).violations);
        Ok(())
    }
}
