//! Importers and exporters between Rowgate contracts and other tools' formats.
//!
//! | Format | Import | Export |
//! |---|---|---|
//! | Open Data Contract Standard 3.x | [`parse_contract`] | [`export_odcs`] |
//! | JSON Schema | | [`export_json_schema`] |
//! | Validation components | [`parse_contract`], [`import_components`] | |
//! | File gate configuration | [`parse_contract`] | |
//!
//! An importer translates a document's syntax tree into Rowgate's own format and keeps its source
//! spans, so errors point at the original text. An exporter maps the format-neutral
//! [`Assertion`](rowgate_core::rules::Assertion) of each constraint to the target's keywords.

#![deny(missing_docs)]

mod components;
mod export;
mod file_gate;
mod json_schema;
mod odcs;

use rowgate_core::{
    Contract, ContractError,
    contract::{Node, Resolver, Variables},
};

pub use self::{
    components::import_components,
    export::ExportedContract,
    file_gate::ENVIRONMENT_VARIABLE,
    json_schema::export_json_schema,
    odcs::{WAIVE_VARIABLE, export_odcs},
};

/// Parses a contract in Rowgate's own format or in any importable one, which is detected from its keys.
pub fn parse_contract(
    root: Node,
    variables: &Variables,
    resolver: &dyn Resolver,
) -> Result<Contract, ContractError> {
    if odcs::is_odcs_document(&root) {
        odcs::import_odcs(&root, variables)
    } else if file_gate::is_file_gate_document(&root) {
        file_gate::import_file_gate(&root, variables)
    } else if components::is_component_document(&root) {
        import_components(&root, variables)
    } else {
        Contract::from_node(root, variables, resolver)
    }
}

/// The entries of a mapping in Rowgate's own format, in output order.
type Entries = Vec<(&'static str, Node)>;

/// Parses the document that an importer produced.
fn parse_translated(root: &Node, variables: &Variables) -> Result<Contract, ContractError> {
    Contract::from_merged_node(root, variables.clone(), vec![root.span.file.name.clone()])
}

/// Returns the items under `key`, treating null as absent.
fn get_non_null_items<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.get_non_null(key).map_or(&[], Node::items)
}
