//! Converts errors to the exceptions of `rowgate.errors`.

use std::fmt::Display;

use pyo3::prelude::*;
use rowgate::Error;
use rowgate_core::redact_credentials;

fn get_exception_name(error: &Error) -> &'static str {
    match error {
        Error::Contract(_) => "ContractError",
        Error::Io(_) => "LocationError",
        Error::InvalidUsage(_) => "UsageError",
        Error::NotFound(_) => "NotFoundError",
        Error::PartiallyCommitted { cause, .. } => get_exception_name(cause),
        _ => "JobError",
    }
}

/// Creates the exception for the variant of `error`, with credentials redacted from its message.
pub fn to_exception(error: Error) -> PyErr {
    let class_name = get_exception_name(&error);
    let message = redact_credentials(&error.to_string());
    Python::attach(|py| {
        match py
            .import("rowgate.errors")
            .and_then(|errors| errors.call_method1(class_name, (message,)))
        {
            Ok(exception) => PyErr::from_value(exception),
            Err(import_error) => import_error,
        }
    })
}

/// Creates a `JobError` for data that Arrow could not import, cast or assemble.
pub fn to_data_exception(error: impl Display) -> PyErr {
    to_exception(Error::InvalidData(error.to_string()))
}
