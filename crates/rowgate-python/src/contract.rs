//! A compiled contract, which can be recompiled in a process that has no access to its files.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use pyo3::{
    prelude::*,
    types::{PyDict, PyString},
};
use rowgate::{Error, Gate, Loader, SourceFile, Variables};
use rowgate_core::{Field, Host, contract::Resolver, lock_mutex, types::LogicalType};
use rowgate_orchestration::StoreLoader;

use crate::{
    config::JobConfig,
    errors::to_exception,
    functions::InProcessRuntime,
    job::run_inline,
    records::{DictBuilder, JsonWriter, build_violations},
};

/// Resolves files from a cache, and adds those that it has to read from `fallback`.
struct CachingResolver {
    fallback: Arc<dyn Resolver>,
    files: Mutex<HashMap<String, Vec<u8>>>,
    uris: Mutex<HashMap<String, String>>,
}

impl Resolver for CachingResolver {
    fn join(&self, base: &str, reference: &str) -> String {
        self.fallback.join(base, reference)
    }

    fn to_uri(&self, location: &str) -> String {
        lock_mutex(&self.uris)
            .entry(location.to_owned())
            .or_insert_with(|| self.fallback.to_uri(location))
            .clone()
    }

    fn redact_location(&self, location: &str) -> String {
        self.fallback.redact_location(location)
    }

    fn read(&self, location: &str) -> Result<Vec<u8>, String> {
        let cached = lock_mutex(&self.files).get(location).cloned();
        let bytes = cached.map_or_else(|| self.fallback.read(location), Ok)?;
        lock_mutex(&self.files).insert(location.to_owned(), bytes.clone());
        Ok(bytes)
    }
}

/// Everything that a contract is compiled from, except its Python functions.
#[derive(Clone, Default, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct ContractBundle {
    name: String,
    /// `None` if `name` is a location or the name of a stored contract.
    text: Option<String>,
    tags: Vec<String>,
    vars: HashMap<String, String>,
    /// The contents of the referenced files, by location.
    files: HashMap<String, Vec<u8>>,
    uris: HashMap<String, String>,
}

impl ContractBundle {
    /// Compiles the contract, and returns it with a bundle that has every file and variable that it used.
    fn compile(
        self,
        functions: HashMap<String, Py<PyAny>>,
        config: &JobConfig,
        start_micros: Option<i64>,
    ) -> Result<(Gate, Self), Error> {
        let loader = Loader { variables: self.vars.into_iter().collect(), ..Loader::default() };
        let source = match self.text {
            Some(text) => SourceFile { name: self.name, text },
            None => loader.read_source(&self.name, config.find_store()?.as_ref())?,
        };
        let default_host = loader.build_host();
        let resolver = Arc::new(CachingResolver {
            fallback: default_host.resolver,
            files: self.files.into(),
            uris: self.uris.into(),
        });
        let mut contract = loader.parse_contract(&source, &*resolver)?;
        contract.retain_tagged_rules(&self.tags)?;

        let start_time = start_micros
            .and_then(|micros| jiff::Timestamp::from_microsecond(micros).ok())
            .unwrap_or(default_host.start_time);
        let python = Arc::new(InProcessRuntime { functions, fallback: default_host.python });
        let gate = Gate::new(contract, Host { resolver: resolver.clone(), python, start_time })?;

        let files = lock_mutex(&resolver.files).clone();
        let uris = lock_mutex(&resolver.uris).clone();
        let vars =
            collect_variables(&gate.compiled_plan().contract.variables, &source.text, &files);
        let bundle =
            Self { name: source.name, text: Some(source.text), tags: self.tags, vars, files, uris };
        Ok((gate, bundle))
    }
}

/// Whether the record is valid, its clean form if it is, and its violations.
type RecordResult<'py> = (bool, Option<Bound<'py, PyAny>>, Vec<Bound<'py, PyDict>>);

#[pyclass(frozen, module = "rowgate._native")]
pub struct Contract {
    pub gate: Gate,
    /// The name under which runs are recorded if the contract has no `name`.
    pub name: String,
    /// The interned name of each field, by field id.
    pub field_names: Vec<Py<PyString>>,
    bundle: ContractBundle,
}

#[pymethods]
impl Contract {
    /// `start_micros` fixes the value of `now()`, so that it is the same on every Spark executor.
    #[new]
    #[pyo3(signature = (bundle, functions, config, start_micros = None))]
    fn new(
        py: Python<'_>,
        bundle: ContractBundle,
        functions: HashMap<String, Py<PyAny>>,
        config: JobConfig,
        start_micros: Option<i64>,
    ) -> PyResult<Self> {
        let name = bundle.name.clone();
        let (gate, bundle) =
            run_inline(py, move || bundle.compile(functions, &config, start_micros))?;
        let fields = gate.compiled_plan().fields.all();
        let field_names =
            fields.iter().map(|field| PyString::intern(py, &field.name).unbind()).collect();
        Ok(Self { gate, name, field_names, bundle })
    }

    fn get_bundle(&self) -> ContractBundle {
        self.bundle.clone()
    }

    #[getter]
    fn name(&self) -> &str {
        self.gate.compiled_plan().contract.name.as_deref().unwrap_or(&self.name)
    }

    /// Lists the top-level fields whose clean values may differ from the input.
    fn list_converted_fields(&self) -> Vec<&str> {
        let fields = &self.gate.compiled_plan().fields;
        if fields.is_passthrough {
            return Vec::new();
        }
        let top_level = fields.top_level().iter().map(|id| &fields[*id]);
        top_level.filter(|field| is_converted(field)).map(|field| field.name.as_str()).collect()
    }

    fn check_record<'py>(&self, record: &Bound<'py, PyAny>) -> PyResult<RecordResult<'py>> {
        let py = record.py();
        let compiled_plan = self.gate.compiled_plan();
        let mut line = Vec::with_capacity(512);
        JsonWriter::new(&compiled_plan.fields, &mut line).write_record(record)?;

        // Reacquiring the GIL can cost more than the check, so it is released only for slow steps.
        let refresh_plan = || self.gate.refresh_plan();
        let plan = if compiled_plan.reads_clock { py.detach(refresh_plan) } else { refresh_plan() };
        let plan = plan.map_err(to_exception)?;
        let check_line = || self.gate.check_lines(&plan, &line);
        let checked = if plan.may_block() { py.detach(check_line) } else { check_line() };
        let checked = match checked {
            Ok(checked) => checked,
            Err(error) => {
                py.check_signals()?;
                return Err(to_exception(error));
            }
        };

        let is_valid = checked.valid.value(0);
        let clean = if is_valid {
            Some(DictBuilder::new(py, &self.field_names, &checked).build_record(0, Some(record))?)
        } else {
            None
        };
        Ok((is_valid, clean, build_violations(py, &checked)?))
    }
}

fn is_converted(field: &Field) -> bool {
    let is_typed_scalar =
        field.logical_type() != LogicalType::Any && !field.logical_type().is_nested();
    is_typed_scalar
        || !field.children.is_empty()
        || !field.preprocessor.is_noop()
        || field.has_aliases
        || field.compute.is_some()
}

/// Collects the variables that the caller passed, and those that `text` or `files` reference.
fn collect_variables(
    variables: &Variables,
    text: &str,
    files: &HashMap<String, Vec<u8>>,
) -> HashMap<String, String> {
    let mut values: HashMap<_, _> = variables
        .defined_values()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    for text in files.values().map(|bytes| String::from_utf8_lossy(bytes)).chain([text.into()]) {
        values.extend(
            variables.resolve_references(&text).map(|(name, value)| (name.to_owned(), value)),
        );
    }
    // The defaults are in the text. A later compilation must not treat them as the caller's values.
    values.retain(|name, _| !variables.is_defaulted(name));
    values
}
