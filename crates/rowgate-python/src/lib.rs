//! `rowgate._native`: the extension module behind the Python package in `python/rowgate`.

mod cast;
mod check;
mod collector;
mod config;
mod contract;
mod data;
mod diff;
mod errors;
mod functions;
mod job;
mod lifecycle;
mod logging;
mod outcome;
mod pipeline;
mod records;
mod shard;
mod store;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| rowgate_cli::main(arguments))
}

#[pyfunction]
fn set_default_interpreter(program: Option<std::path::PathBuf>) {
    rowgate::python::set_default_interpreter(program);
}

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::{
        check::check,
        contract::Contract,
        data::Table,
        data::serialize_values,
        diff::{compute_key_hashes, diff, merge_diff_results},
        lifecycle::{check_compatibility, export, infer, test_examples},
        main,
        outcome::Outcome,
        pipeline::run_pipeline,
        set_default_interpreter,
        shard::Shard,
        store::{
            apply, delete_document, get_document, list_documents, list_runs, reconcile, run_action,
            save_document,
        },
    };
}
