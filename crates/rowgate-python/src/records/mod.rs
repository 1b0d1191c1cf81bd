//! Converts Python records to JSON Lines for the engine, and clean records back to Python objects.

mod build;
mod write;

use pyo3::{
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyType},
};
use rowgate::check::Checked;

pub use self::{build::DictBuilder, write::JsonWriter};

/// The standard library objects that the conversions need, imported once.
struct Classes {
    date: Py<PyType>,
    time: Py<PyType>,
    datetime: Py<PyType>,
    decimal: Py<PyType>,
    uuid: Py<PyType>,
    enumeration: Py<PyType>,
    mapping: Py<PyAny>,
    parse_json: Py<PyAny>,
}

fn get_classes(py: Python<'_>) -> PyResult<&Classes> {
    static CLASSES: PyOnceLock<Classes> = PyOnceLock::new();
    CLASSES.get_or_try_init(py, || {
        let import_attribute = |module, name| py.import(module)?.getattr(name);
        let import_class = |module, name| {
            Ok::<_, PyErr>(import_attribute(module, name)?.cast_into::<PyType>()?.unbind())
        };
        Ok(Classes {
            date: import_class("datetime", "date")?,
            time: import_class("datetime", "time")?,
            datetime: import_class("datetime", "datetime")?,
            decimal: import_class("decimal", "Decimal")?,
            uuid: import_class("uuid", "UUID")?,
            enumeration: import_class("enum", "Enum")?,
            mapping: import_attribute("collections.abc", "Mapping")?.unbind(),
            parse_json: import_attribute("json", "loads")?.unbind(),
        })
    })
}

pub fn build_violations<'py>(
    py: Python<'py>,
    checked: &Checked<'_>,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let build_violation = |failure| {
        let rule = checked.rule(failure);
        let violation = PyDict::new(py);
        violation.set_item(intern!(py, "field"), checked.format_field_path(failure))?;
        violation.set_item(intern!(py, "rule"), &rule.name)?;
        violation.set_item(intern!(py, "code"), checked.code(failure))?;
        violation.set_item(intern!(py, "severity"), rule.severity.as_str())?;
        violation.set_item(intern!(py, "value"), checked.format_value(failure))?;
        violation.set_item(intern!(py, "message"), checked.format_reason(failure))?;
        Ok(violation)
    };
    checked.failures.iter().map(build_violation).collect()
}
