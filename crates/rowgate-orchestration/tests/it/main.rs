//! Tests of pipelines through the library.

#[expect(dead_code, reason = "the tests of `rowgate` use the rest")]
#[path = "../../../rowgate/tests/it/harness.rs"]
mod harness;
mod jmespath;
mod pipelines;
