//! Fuzzes the contract parser and compiler.
//!
//! Any text must either fail with a non-empty error message, or compile to a plan that checks a
//! record without panicking.

#![no_main]

use std::sync::Arc;

use rowgate::{Gate, Loader, SourceFile};
use rowgate_core::{FunctionSpec, Host, PythonFunction, PythonRuntime, contract::Resolver};

const SAMPLE_RECORD: &[u8] = br#"{"a":1,"b":"x","c":[{"a":null}],"price":"1.5"}"#;

/// Refuses every file read and Python import, so that a generated contract has no side effects.
struct Sandbox;

impl Resolver for Sandbox {
    fn join(&self, _base: &str, reference: &str) -> String {
        reference.to_owned()
    }

    fn to_uri(&self, _location: &str) -> String {
        "file:///contract".to_owned()
    }

    fn redact_location(&self, location: &str) -> String {
        location.to_owned()
    }

    fn read(&self, location: &str) -> Result<Vec<u8>, String> {
        Err(format!("cannot read {location}: file access is disabled while fuzzing"))
    }
}

impl PythonRuntime for Sandbox {
    fn load(&self, _spec: FunctionSpec) -> Result<Arc<dyn PythonFunction>, String> {
        Err("Python rules are disabled while fuzzing".to_owned())
    }
}

fn compile_contract(text: &str) -> Result<Gate, rowgate::Error> {
    let loader = Loader::default();
    let file = SourceFile { name: "c.yaml".to_owned(), text: text.to_owned() };
    let contract = loader.parse_contract(&file, &Sandbox)?;

    let host =
        Host { resolver: Arc::new(Sandbox), python: Arc::new(Sandbox), ..loader.build_host() };
    Gate::new(contract, host)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    match compile_contract(text) {
        Err(error) => assert!(!error.to_string().is_empty()),
        // A `references` rule would read its keys from an arbitrary location.
        Ok(gate) if gate.compiled_plan().may_block() => {}
        Ok(gate) => _ = gate.check_lines(gate.compiled_plan(), SAMPLE_RECORD),
    }
});
