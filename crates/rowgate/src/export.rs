//! `export`: translates a contract to another standard.

use rowgate_core::Contract;
pub use rowgate_interop::ExportedContract;

use crate::{Error, compat::compile_for_inspection};

/// Exports a JSON Schema of the clean records of `contract`.
///
/// # Errors
///
/// Fails if the contract does not compile. Its Python functions are not imported.
pub fn to_json_schema(contract: &Contract) -> Result<ExportedContract, Error> {
    Ok(rowgate_interop::export_json_schema(&compile_for_inspection(contract)?))
}

/// Exports `contract` in the Open Data Contract Standard 3.1.
///
/// # Errors
///
/// Fails if the contract does not compile. Its Python functions are not imported.
pub fn to_odcs(contract: &Contract) -> Result<ExportedContract, Error> {
    Ok(rowgate_interop::export_odcs(&compile_for_inspection(contract)?))
}
