//! Definitions of contract keys, and builders for the JSON Schemas that editors use.

use serde_json::{Map, Value, json};

/// One key of a contract file. The parser, the editor schema and the reference page all use it.
#[derive(Debug)]
pub struct KeyDefinition {
    /// The key.
    pub name: &'static str,
    /// One sentence for editor tooltips and the reference page.
    pub summary: &'static str,
    /// Further Markdown for the reference page. It may be empty.
    pub details: &'static str,
    /// Builds the JSON Schema of the key's value.
    pub value_schema: fn() -> Value,
    /// A complete contract that uses the key.
    pub example: &'static str,
}

impl KeyDefinition {
    pub(crate) fn list_names(keys: &[Self]) -> Vec<&'static str> {
        keys.iter().map(|key| key.name).collect()
    }
}

/// Builds the schema document for files of `file_kind` from the keywords of `root_schema`.
pub fn build_schema_document(file_kind: &str, root_schema: Value) -> Value {
    let mut document = Map::new();
    document.insert("$schema".to_owned(), json!("http://json-schema.org/draft-07/schema#"));
    document.insert("title".to_owned(), json!(format!("A Rowgate {file_kind} file")));
    if let Value::Object(keywords) = root_schema {
        document.extend(keywords);
    }
    document.into()
}

/// Builds the schema of an object that allows only `keys`, with `build_property` giving each key's schema.
pub fn build_object_schema<'k>(
    keys: impl IntoIterator<Item = &'k str>,
    build_property: impl Fn(&str) -> Value,
) -> Value {
    let properties: Map<_, _> =
        keys.into_iter().map(|key| (key.to_owned(), build_property(key))).collect();
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

/// Builds the schema of an object that allows only `keys`, described by their summaries.
///
/// A name that has several definitions accepts a value of any of them.
pub(crate) fn build_mapping_schema<'k>(keys: impl IntoIterator<Item = &'k KeyDefinition>) -> Value {
    let keys: Vec<_> = keys.into_iter().collect();
    build_object_schema(keys.iter().map(|key| key.name), |name| {
        let definitions = keys.iter().filter(|key| key.name == name);
        let summaries: Vec<_> = definitions.clone().map(|key| key.summary).collect();
        let mut schemas: Vec<_> = definitions.map(|key| (key.value_schema)()).collect();
        schemas.dedup();

        let mut schema = match schemas.as_slice() {
            // Draft 7 ignores the siblings of `$ref`, including `description`.
            [schema] if schema.get("$ref").is_none() => schema.clone(),
            _ => json!({"anyOf": schemas}),
        };
        schema["description"] = summaries.join(" ").into();
        schema
    })
}

/// Builds the schema of a string that is one of `choices` or contains a variable.
pub fn build_enum_schema<'c>(choices: impl IntoIterator<Item = &'c str>) -> Value {
    let choices: Vec<_> = choices.into_iter().collect();
    json!({"anyOf": [{"enum": choices}, {"type": "string", "pattern": "\\$\\{"}]})
}

/// Builds the schema of a value that [`Node::parse_choice`](super::Node::parse_choice) accepts.
pub(crate) fn build_choice_schema<T>(choices: &[(&str, T)]) -> Value {
    build_enum_schema(choices.iter().map(|(name, _)| *name))
}

/// Builds the schema of either one `item` or an array of them.
pub fn build_one_or_many_schema(item: Value) -> Value {
    json!({"anyOf": [{"type": "array", "items": item}, item]})
}

pub(crate) fn build_any_schema() -> Value {
    json!({})
}

pub(crate) fn build_string_schema() -> Value {
    json!({"type": "string"})
}

pub(crate) fn build_scalar_schema() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

pub(crate) fn build_scalar_list_schema() -> Value {
    build_one_or_many_schema(build_scalar_schema())
}

pub(crate) fn build_open_object_schema() -> Value {
    json!({"type": "object"})
}

pub(crate) fn build_boolean_schema() -> Value {
    json!({"anyOf": [{"type": "boolean"}, build_enum_schema(["true", "false"])]})
}

pub(crate) fn build_count_schema() -> Value {
    json!({"type": ["integer", "string"], "minimum": 0})
}

pub(crate) fn build_threshold_schema() -> Value {
    json!({"type": ["number", "string"], "minimum": 0, "maximum": 1})
}
