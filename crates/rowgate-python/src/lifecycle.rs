//! The jobs on contracts: `infer`, `compat`, `export` and `test`.

use pyo3::prelude::*;
use rowgate::{Error, Infer, check::test_rule_examples};
use rowgate_cli::summary::{format_compatibility, format_examples};
use rowgate_core::Fields;

use crate::{
    config::{JobConfig, parse_option},
    contract::Contract,
    data::Data,
    job::{run_inline, run_interruptible},
    outcome::{Outcome, to_json},
};

/// Returns the result as JSON.
#[pyfunction]
pub fn infer(
    data: &Bound<'_, PyAny>,
    format: Option<String>,
    read: Vec<(String, String)>,
    profile: bool,
    config: JobConfig,
) -> PyResult<String> {
    let py = data.py();
    let data = Data::extract(data, &Fields::default())?;
    run_interruptible(py, move |cancellation| {
        let input = data.into_location("the data", &config.variables())?;
        let infer = Infer {
            format: parse_option(&format)?,
            read: read.into_iter().collect(),
            profile,
            resources: config.build_resources(cancellation)?,
            ..Infer::new(input)
        };
        Ok(to_json(&infer.run()?))
    })
}

#[pyfunction]
pub fn check_compatibility(py: Python<'_>, old: &Contract, new: &Contract) -> PyResult<Outcome> {
    let old = &old.gate.compiled_plan().contract;
    let new = &new.gate.compiled_plan().contract;
    let result = run_inline(py, || rowgate::check_compatibility(old, new))?;
    Ok(Outcome::new(result.status, true, result, format_compatibility, |_| None))
}

/// Returns the exported document, and the parts of the contract that it omits.
#[pyfunction]
pub fn export(py: Python<'_>, contract: &Contract, to: &str) -> PyResult<(String, Vec<String>)> {
    let contract = &contract.gate.compiled_plan().contract;
    let exported = run_inline(py, || match to {
        "odcs" => rowgate::to_odcs(contract),
        "json-schema" => rowgate::to_json_schema(contract),
        _ => Err(Error::InvalidUsage(format!("`to` must be odcs or json-schema, not `{to}`"))),
    })?;
    Ok((exported.text, exported.left_out))
}

#[pyfunction]
pub fn test_examples(py: Python<'_>, contract: Py<Contract>) -> PyResult<Outcome> {
    run_interruptible(py, move |_| {
        let plan = contract.get().gate.refresh_plan()?;
        let result = test_rule_examples(&plan)?;
        Ok(Outcome::new(result.status, true, result, format_examples, |_| None))
    })
}
