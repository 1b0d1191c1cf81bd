//! Compiles contracts without a file system or a Python interpreter.

use std::sync::Arc;

use rowgate_core::{
    Contract, FunctionSpec, Host, Plan, PythonFunction, PythonRuntime, SourceFile,
    contract::{Resolver, Variables},
};

/// Serves one parent contract, `common.yaml`, and loads Python functions that accept every record.
struct InMemoryHost;

impl Resolver for InMemoryHost {
    fn join(&self, _: &str, reference: &str) -> String {
        reference.to_owned()
    }

    fn to_uri(&self, location: &str) -> String {
        format!("file:///{location}")
    }

    fn redact_location(&self, location: &str) -> String {
        location.to_owned()
    }

    fn read(&self, location: &str) -> Result<Vec<u8>, String> {
        match location {
            "common.yaml" => Ok(b"fields: {id: int}".to_vec()),
            _ => Err(format!("{location} does not exist")),
        }
    }
}

impl PythonRuntime for InMemoryHost {
    fn load(&self, _: FunctionSpec) -> Result<Arc<dyn PythonFunction>, String> {
        Ok(Arc::new(Self))
    }
}

impl PythonFunction for InMemoryHost {
    fn call(&self, _: Vec<u8>) -> Result<Vec<(usize, Option<String>)>, String> {
        Ok(Vec::new())
    }
}

/// Compiles the contract in `text`, and panics with the error if it is invalid.
#[track_caller]
pub fn compile_contract(text: &str) -> Plan {
    let file = SourceFile { name: "contract.yaml".to_owned(), text: text.to_owned() };
    let host = Host {
        resolver: Arc::new(InMemoryHost),
        python: Arc::new(InMemoryHost),
        start_time: jiff::Timestamp::UNIX_EPOCH,
    };
    Contract::parse(file, &Variables::default(), &InMemoryHost)
        .and_then(|contract| Plan::compile(contract, &host))
        .unwrap_or_else(|error| panic!("{error}"))
}
