//! Runs Python rules whose functions are objects in this interpreter.

use std::{collections::HashMap, ffi::CString, sync::Arc};

use pyo3::{prelude::*, sync::PyOnceLock, types::PyBytes};
use rowgate_core::{FunctionSpec, PythonFunction};

/// Calls `functions` directly. Delegates any other name to `fallback`, which uses worker processes.
pub struct InProcessRuntime {
    pub functions: HashMap<String, Py<PyAny>>,
    pub fallback: Arc<dyn rowgate_core::PythonRuntime>,
}

impl rowgate_core::PythonRuntime for InProcessRuntime {
    fn load(&self, spec: FunctionSpec) -> Result<Arc<dyn PythonFunction>, String> {
        static WORKER: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
        let Some(function) = self.functions.get(&spec.name) else {
            return self.fallback.load(spec);
        };
        let rule = Python::attach(|py| {
            let worker = WORKER.get_or_try_init(py, || {
                let source = CString::new(rowgate::python::WORKER_SOURCE)?;
                PyModule::from_code(py, &source, c"worker.py", c"rowgate._worker")
                    .map(Bound::unbind)
            })?;
            worker.call_method1(py, "Rule", (function, spec.to_setup_json()))
        });
        Ok(Arc::new(InProcessFunction {
            rule: rule.map_err(|error| error.to_string())?,
            name: spec.name,
        }))
    }
}

struct InProcessFunction {
    name: String,
    rule: Py<PyAny>,
}

impl PythonFunction for InProcessFunction {
    fn call(&self, records: Vec<u8>) -> Result<Vec<(usize, Option<String>)>, String> {
        let response = Python::try_attach(|py| {
            let request = PyBytes::new(py, &records);
            let response = self.rule.call_method1(py, "handle_request", (request,));
            response.and_then(|response| response.extract::<String>(py)).map_err(|error| {
                reraise_interrupt(py, &error);
                format!("raised {error}")
            })
        });
        response
            .unwrap_or_else(|| Err("cannot run, because the interpreter has shut down".to_owned()))
            .and_then(|line| rowgate::python::parse_worker_response(&line))
            .map_err(|message| format!("the Python rule {} {message}", self.name))
    }
}

/// Signals the main thread again if `error` is a `KeyboardInterrupt` that a callback has consumed.
fn reraise_interrupt(py: Python<'_>, error: &PyErr) {
    if error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
        _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
    }
}
