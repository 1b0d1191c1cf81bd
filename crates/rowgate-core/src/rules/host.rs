//! The services that compiling and running a plan need from outside the core.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;

use crate::{contract::Resolver, sync::lock_mutex};

/// The environment that a contract is compiled in.
#[derive(Clone)]
pub struct Host {
    /// Reads the schemas that the contract refers to.
    pub resolver: Arc<dyn Resolver>,
    /// Loads the functions of `python` rules.
    pub python: Arc<dyn PythonRuntime>,
    /// The value of `now()` in SQL.
    pub start_time: jiff::Timestamp,
}

/// Loads the functions of `python` rules.
pub trait PythonRuntime: Send + Sync {
    /// Imports the function that `spec` describes. The error is a message for the user.
    fn load(&self, spec: FunctionSpec) -> Result<Arc<dyn PythonFunction>, String>;
}

/// The form in which a Python function receives records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Batching {
    /// One dict per call.
    Single,
    /// A list of dicts.
    Records,
    /// A Polars data frame.
    Polars,
    /// A pandas data frame.
    Pandas,
    /// A PyArrow table.
    Pyarrow,
}

/// A Python function and the way to call it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionSpec {
    /// The qualified name, as `module.function`.
    pub name: String,
    /// The JSON that is passed as the second argument, if the function has one.
    pub config: String,
    /// The path segments of each field to pass as a `Decimal`, with `[]` for the items of a list.
    pub decimal_paths: Vec<Vec<String>>,
    /// The form of the first argument.
    pub batching: Batching,
    /// The time limit for one call.
    pub timeout: Duration,
    /// The location of the contract, whose directory is searched for the module.
    pub contract_location: String,
}

impl FunctionSpec {
    /// Serializes `[config, decimal_paths, batching]` for the Python worker.
    pub fn to_setup_json(&self) -> String {
        format!("[{},{},{}]", self.config, json!(self.decimal_paths), json!(self.batching))
    }
}

/// A loaded Python function.
pub trait PythonFunction: Send + Sync {
    /// Calls the function on `records`: JSON Lines, or an Arrow IPC stream for a data frame.
    ///
    /// Returns the index of each failing record, with an optional message. An error stops the run.
    fn call(&self, records: Vec<u8>) -> Result<Vec<(usize, Option<String>)>, String>;
}

/// Calls `load` with a wrapper of `resolver`, and also returns the locations that it read.
pub(crate) fn record_reads<T>(
    resolver: Arc<dyn Resolver>,
    load: impl FnOnce(Arc<dyn Resolver>) -> T,
) -> (T, Vec<String>) {
    let recorder = Arc::new(RecordingResolver { inner: resolver, locations: Mutex::default() });
    let result = load(recorder.clone());
    let locations = lock_mutex(&recorder.locations).clone();
    (result, locations)
}

struct RecordingResolver {
    inner: Arc<dyn Resolver>,
    locations: Mutex<Vec<String>>,
}

impl Resolver for RecordingResolver {
    fn join(&self, base: &str, reference: &str) -> String {
        self.inner.join(base, reference)
    }

    fn to_uri(&self, location: &str) -> String {
        self.inner.to_uri(location)
    }

    fn redact_location(&self, location: &str) -> String {
        self.inner.redact_location(location)
    }

    fn read(&self, location: &str) -> Result<Vec<u8>, String> {
        lock_mutex(&self.locations).push(location.to_owned());
        self.inner.read(location)
    }
}
