//! Loads the JSON Schema or XSD that a `schema` key contains or refers to.

use std::sync::Arc;

use serde_json::Value;

use super::{JsonSchema, Xsd, record_reads};
use crate::{
    contract::{Node, Resolver, read_schema},
    diagnostics::{ContractError, SourceFile},
    fields::FieldId,
};

/// The root document of a schema.
pub(super) struct SchemaSource {
    /// The value of the `schema` key.
    node: Node,
    /// The JSON or XML text, and the location that its references are relative to.
    file: SourceFile,
    resolver: Arc<dyn Resolver>,
}

impl SchemaSource {
    pub fn load(node: &Node, resolver: &Arc<dyn Resolver>) -> Result<Self, ContractError> {
        let contract_location = &node.span.file.name;
        let file = match node.text() {
            Ok(text) if text.trim_start().starts_with(['<', '{']) => {
                SourceFile { name: contract_location.clone(), text: text.to_owned() }
            }
            Ok("true" | "false") | Err(_) => {
                SourceFile { name: contract_location.clone(), text: node.to_json() }
            }
            Ok(reference) => {
                let name = resolver.join(contract_location, reference);
                let text =
                    read_schema(&name, &**resolver).map_err(|message| node.error(message))?;
                SourceFile { name, text }
            }
        };
        Ok(Self { node: node.clone(), file, resolver: resolver.clone() })
    }

    /// Returns whether the document is XML.
    pub fn is_xsd(&self) -> bool {
        self.file.text.trim_start().starts_with('<')
    }

    /// Compiles the document as a JSON Schema for the field `field_id`, or for the record if `None`.
    pub fn compile_json_schema(
        &self,
        field_id: Option<FieldId>,
    ) -> Result<JsonSchema, ContractError> {
        JsonSchema::new(&self.file, field_id, &self.resolver)
            .map_err(|message| self.node.error(message))
    }

    pub fn compile_xsd(&self) -> Result<Xsd, ContractError> {
        Xsd::new(self.file.clone(), self.resolver.clone())
            .map_err(|message| self.node.error(message))
    }

    /// Returns the schema if the contract contains it as a mapping.
    pub fn to_inline_value(&self) -> Option<Value> {
        Some(self.node.to_value()).filter(Value::is_object)
    }

    /// Concatenates the normalized root document and every document that it refers to.
    ///
    /// Two copies of a directory of schemas have the same signature.
    pub fn format_signature(&self) -> Result<String, ContractError> {
        let resolver = &self.resolver;
        let (compiled, mut locations) = record_reads(resolver.clone(), |recorder| {
            if self.is_xsd() {
                Xsd::new(self.file.clone(), recorder).map(drop)
            } else {
                JsonSchema::new(&self.file, None, &recorder).map(drop)
            }
        });
        compiled.map_err(|message| self.node.error(message))?;

        let root_uri = resolver.to_uri(&self.file.name);
        let root_directory = &root_uri[..root_uri.rfind('/').map_or(0, |index| index + 1)];
        locations.sort_by_cached_key(|location| {
            let uri = resolver.to_uri(location);
            (!uri.starts_with(root_directory), uri)
        });
        locations.dedup();

        let mut documents = vec![normalize_document(&self.file.text)];
        for location in locations {
            // The schema compiled, so an unreadable file is an import that it does not need.
            if let Ok(text) = read_schema(&location, &**resolver) {
                documents.push(normalize_document(&text));
            }
        }
        Ok(documents.join(" "))
    }
}

/// Formats a JSON Schema as compact JSON with sorted keys, and an XSD as a JSON string.
fn normalize_document(text: &str) -> String {
    let mut value: Value =
        serde_json::from_str(text).unwrap_or_else(|_| text.replace("\r\n", "\n").into());
    value.sort_all_objects();
    value.to_string()
}
