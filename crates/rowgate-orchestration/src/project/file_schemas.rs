//! JSON Schemas of the files that users write, for editors.
//!
//! The keys and choices come from the parsers' own lists, so they cannot diverge.

use rowgate::Error;
use rowgate_core::contract::schema::{
    build_enum_schema, build_object_schema, build_one_or_many_schema, build_schema_document,
};
use serde_json::{Value, json};

use super::apply::FILE_KEYS;
use crate::{
    actions::Action,
    pipeline::build_pipeline_schema,
    reconcile::{self, Validation},
};

/// The kinds of file that [`build_file_schema`] describes.
pub const FILE_KINDS: [&str; 3] = ["contract", "definitions", "pipeline"];

/// Builds the JSON Schema for `kind`, which must be one of [`FILE_KINDS`].
pub fn build_file_schema(kind: &str) -> Result<Value, Error> {
    let root_schema = match kind {
        "contract" => return Ok(rowgate_core::reference::build_contract_schema()),
        "definitions" => build_object_schema(FILE_KEYS.iter().copied(), build_section_schema),
        "pipeline" => build_pipeline_schema(build_section_schema)?,
        _ => {
            return Err(Error::InvalidUsage(format!(
                "unknown kind of file `{kind}`; expected one of: {}",
                FILE_KINDS.join(", ")
            )));
        }
    };
    Ok(build_schema_document(kind, root_schema))
}

/// Builds the schema of a top-level `key` that definitions files and pipelines share.
fn build_section_schema(key: &str) -> Value {
    match key {
        "connections" => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        "vars" => json!({"type": "object"}),
        "validations" => build_one_or_many_schema(build_validation_schema()),
        "actions" => {
            build_one_or_many_schema(build_object_schema(Action::list_keys(), |_| json!({})))
        }
        _ => json!({}),
    }
}

fn build_validation_schema() -> Value {
    let source_to_target = build_object_schema(Validation::list_all_keys(), |key| match key {
        "kind" => build_enum_schema(reconcile::definition::KINDS.iter().map(|(name, _)| *name)),
        _ => json!({}),
    });
    let component = json!({"type": "object", "required": ["slug"]});
    json!({"anyOf": [source_to_target, component]})
}
