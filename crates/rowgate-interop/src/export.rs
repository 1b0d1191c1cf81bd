//! Code shared by the exporters.

use rowgate_core::{
    Contract,
    contract::{FieldSpec, ReadOptions, RuleSpec, Threshold},
    formatting::truncate_text,
    redact_credentials,
    rules::BoundSide::{self, Lower, Upper},
    types::LogicalType,
};
use serde::Serialize;
use serde_json::Value;

/// The maximum number of characters of a rule's source that identify it in [`ExportedContract::left_out`].
const MAX_RULE_SOURCE_LENGTH: usize = 60;

/// A contract translated to another standard.
#[derive(Debug, Serialize)]
pub struct ExportedContract {
    /// The exported document.
    pub document: Value,
    /// The settings, options, constraints and rules that the standard cannot express.
    pub left_out: Vec<String>,
    /// The document serialized in the standard's usual syntax.
    #[serde(skip)]
    pub text: String,
}

/// Returns the keys whose flag is set, each preceded by `prefix`.
pub(crate) fn list_set_keys(prefix: &str, keys: &[(&str, bool)]) -> Vec<String> {
    keys.iter().filter(|(_, is_set)| *is_set).map(|(key, _)| format!("{prefix}{key}")).collect()
}

/// Lists the options of the field at `path` that transform its values, which no target can express.
pub(crate) fn list_transformations(spec: &FieldSpec, path: &str) -> Vec<String> {
    list_set_keys(
        &format!("{path}."),
        &[
            ("null_values", !spec.null_values.is_empty()),
            ("normalize", !spec.normalize.is_empty()),
            ("map", !spec.map.is_empty()),
            ("default", spec.default.is_some()),
            ("round", spec.round.is_some()),
            ("compute", spec.compute.is_some()),
        ],
    )
}

/// Lists the top-level keys of `contract` that no target can express.
pub(crate) fn list_unsupported_settings(contract: &Contract) -> Vec<String> {
    let default_read = ReadOptions { trim: contract.coerce, ..ReadOptions::default() };
    list_set_keys(
        "",
        &[
            ("threshold", contract.threshold != Threshold::ALL),
            ("read", contract.read != default_read),
            ("allow_empty", contract.allow_empty),
            ("on_pass", !contract.on_pass.is_empty()),
            ("on_fail", !contract.on_fail.is_empty()),
        ],
    )
}

/// Identifies a rule by its name, or by the start of its source if it has none.
pub(crate) fn describe_rule(rule: &RuleSpec) -> String {
    if let Some(name) = &rule.name {
        return format!("the rule {name}");
    }

    let condition = &rule.conditions[0];
    let subject = rule.field.as_ref().unwrap_or(&condition.value).to_json();
    let source = format!("{} {}", condition.key, truncate_text(&subject, MAX_RULE_SOURCE_LENGTH));
    format!("the rule {}", redact_credentials(&source))
}

/// Returns the keyword of a bound, which JSON Schema and ODCS name alike.
pub(crate) fn get_bound_keyword(side: BoundSide, is_exclusive: bool) -> &'static str {
    match (side, is_exclusive) {
        (Lower, false) => "minimum",
        (Lower, true) => "exclusiveMinimum",
        (Upper, false) => "maximum",
        (Upper, true) => "exclusiveMaximum",
    }
}

/// Returns the keyword that bounds the size of a value, which JSON Schema and ODCS name alike.
///
/// Returns `None` for a type that has no size.
pub(crate) fn get_size_keyword(side: BoundSide, logical_type: LogicalType) -> Option<&'static str> {
    match (logical_type, side) {
        (LogicalType::String, Lower) => Some("minLength"),
        (LogicalType::String, Upper) => Some("maxLength"),
        (LogicalType::List, Lower) => Some("minItems"),
        (LogicalType::List, Upper) => Some("maxItems"),
        (LogicalType::Object, Lower) => Some("minProperties"),
        (LogicalType::Object, Upper) => Some("maxProperties"),
        _ => None,
    }
}
