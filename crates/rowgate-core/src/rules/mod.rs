//! Typed rules: their parsing, evaluation, SQL form, export and compatibility order.
//!
//! A [`Constraint`] applies to one field, and a [`RuleKind`] to a record or to the data set. Each
//! variant is defined in one file, which implements `ConstraintDefinition` or `RuleDefinition`, and
//! is registered in `constraints/mod.rs` or `kinds/mod.rs`. Both compile to a [`RuleCheck`].

mod assertion;
mod compatibility;
mod constraints;
mod context;
mod failure_limit;
mod host;
pub(crate) mod implicit;
mod json_schema;
mod kinds;
mod rule;
mod schema_source;
mod sql_form;
mod xsd;

pub use self::{
    assertion::{Assertion, BoundSide, RuleAssertion},
    compatibility::{ConstraintChange, Strictness},
    constraints::{Constraint, DeclaredConstraint, format, format::StringFormat},
    failure_limit::MAX_FAILURES_PER_RECORD,
    host::{Batching, FunctionSpec, Host, PythonFunction, PythonRuntime},
    json_schema::{JsonSchema, is_schema_reason},
    kinds::{RuleKind, anomaly::AnomalyBounds, references::Reference},
    rule::{CheckDefinition, Evaluator, RecordEvaluator, Rule, RuleCheck, RuleOutcome},
    sql_form::SqlForm,
    xsd::{Xsd, build_xml_name_classes},
};
pub(crate) use self::{
    compatibility::{format_json_signature, format_sql_signature},
    context::CompileContext,
    failure_limit::FailureLimiter,
    host::record_reads,
};
