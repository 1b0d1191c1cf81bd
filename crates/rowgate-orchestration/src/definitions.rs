//! Parses the connections, validations and actions that a definitions file or a pipeline declares.

use rowgate::Error;
use rowgate_core::{ContractError, contract::Node};

use crate::{actions::Action, reconcile::Validation, store::DefinitionKind};

/// Returns the items of the list under `key` in `node`, or no items if the key is absent.
pub fn get_section<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.get(key).map_or(&[], Node::items)
}

/// Validates the `connections`, `validations` and `actions` of `root`, and returns each definition
/// with its kind. Validation components are omitted.
pub fn parse_definitions(root: &Node) -> Result<Vec<(DefinitionKind, Node)>, ContractError> {
    let mut definitions = Vec::new();

    if let Some(connections) = root.get("connections") {
        for entry in connections.entries()? {
            // The URL must be a scalar.
            entry.value.text()?;
            let name = Node { span: entry.key_span.clone(), ..root.with_text(&entry.key) };
            let connection = root.with_map([("name", name), ("url", entry.value.clone())]);
            definitions.push((DefinitionKind::Connection, connection));
        }
    }

    for validation in get_section(root, "validations") {
        if !is_component(validation) {
            Validation::parse(validation, None)?;
            definitions.push((DefinitionKind::Validation, validation.clone()));
        }
    }

    for action in get_section(root, "actions") {
        Action::parse(action, None)?;
        action.require("code")?;
        definitions.push((DefinitionKind::Action, action.clone()));
    }
    Ok(definitions)
}

/// Returns whether an item of `validations` is a component, not a source-to-target validation.
pub fn is_component(validation: &Node) -> bool {
    ["slug", "rule_type", "validator_ref"].iter().any(|key| validation.get(key).is_some())
}

/// Returns the name of the variable, if `error` reports one that could not be resolved.
pub fn get_unresolved_variable(error: &Error) -> Option<&str> {
    let Error::Contract(error) = error else { return None };
    error.unresolved_variable()
}

/// Maps an error about an unresolved variable to `Ok(None)`.
///
/// A definition is stored before its variables have values, so it can only be validated up to the
/// first variable that it needs.
pub fn ignore_unresolved_variable<T>(
    result: Result<T, impl Into<Error>>,
) -> Result<Option<T>, Error> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if get_unresolved_variable(&error).is_some() => Ok(None),
        Err(error) => Err(error),
    }
}
