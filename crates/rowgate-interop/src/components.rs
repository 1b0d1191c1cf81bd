//! Imports validation components.
//!
//! They become a contract with untyped fields, whose records pass through unchanged.

use rowgate_core::{
    Contract, ContractError,
    contract::{Entry, Node, NodeValue, Variables},
};

use crate::{Entries, parse_translated};

const COMPONENT_KEYS: &[&str] = &[
    "id",
    "name",
    "slug",
    "description",
    "validator_ref",
    "rule_type",
    "field",
    "config",
    "severity",
    "threshold",
    "tags",
    "examples",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum RuleType {
    NotNull,
    Unique,
    Range,
    Pattern,
    Schema,
    Custom,
}

const RULE_TYPES: &[(&str, RuleType)] = &[
    ("not_null", RuleType::NotNull),
    ("unique", RuleType::Unique),
    ("range", RuleType::Range),
    ("pattern", RuleType::Pattern),
    ("schema_validation", RuleType::Schema),
    ("custom", RuleType::Custom),
];

pub(crate) fn is_component_document(root: &Node) -> bool {
    matches!(root.value, NodeValue::List(_))
        || ["validations", "validator_ref", "rule_type"].iter().any(|key| root.get(key).is_some())
}

/// Imports one validation component, a list of them, or a mapping with `validations` and `schemas`.
pub fn import_components(root: &Node, variables: &Variables) -> Result<Contract, ContractError> {
    let validations = root.get("validations");
    if validations.is_some() {
        root.validate_keys(&["name", "description", "validations", "schemas"])?;
    }

    let mut fields = root.with_map([]);
    let mut rules = Vec::new();
    for node in validations.unwrap_or(root).items() {
        let component = Component::parse(node)?;
        rules.push(component.translate_rule(root.get_items("schemas"))?);
        for path in component.list_field_paths() {
            declare_field(&mut fields, &path, path.text()?);
        }
    }
    if rules.is_empty() {
        return Err(root.error("the file defines no validations; add at least one"));
    }

    let mut entries = vec![("fields", fields), ("rules", root.with_list(rules))];
    if let Some(name) = root.get("name") {
        entries.push(("name", name.clone()));
    }
    Ok(Contract { is_passthrough: true, ..parse_translated(&root.with_map(entries), variables)? })
}

struct Component<'a> {
    node: &'a Node,
    rule_type: RuleType,
    /// The `config` mapping, which is empty if the component has none.
    config: Node,
    field: Option<Node>,
}

impl<'a> Component<'a> {
    fn parse(node: &'a Node) -> Result<Self, ContractError> {
        node.validate_keys(COMPONENT_KEYS)?;
        let config = node.get_non_null("config").cloned().unwrap_or_else(|| node.with_map([]));
        let field = node.get_non_null("field").or(config.get_non_null("field")).cloned();
        let rule_type = match node.get_non_null("rule_type") {
            Some(rule_type) => rule_type.parse_choice("rule type", RULE_TYPES)?,
            None => RuleType::Custom,
        };
        Ok(Self { node, rule_type, config, field })
    }

    /// Translates the component to an entry of `rules`. `schemas` holds the targets of `schema_ref`.
    fn translate_rule(&self, schemas: &[Node]) -> Result<Node, ContractError> {
        let mut entries = self.translate_condition(schemas)?;
        for key in ["severity", "threshold", "tags", "examples"] {
            if let Some(value) = self.node.get_non_null(key) {
                entries.push((key, value.clone()));
            }
        }
        if let Some(name) = self.node.get_non_null("slug").or(self.node.get_non_null("name")) {
            entries.push(("name", name.clone()));
        }
        // The `config` of a custom validation belongs to its function.
        if self.rule_type != RuleType::Custom
            && let Some(message) = self.config.get_non_null("message")
        {
            entries.push(("message", message.clone()));
        }
        Ok(self.node.with_map(entries))
    }

    fn translate_condition(&self, schemas: &[Node]) -> Result<Entries, ContractError> {
        match self.rule_type {
            RuleType::NotNull => {
                self.validate_config_keys(&[])?;
                Ok(vec![
                    ("field", self.require_field()?),
                    ("required", self.node.with_text("true")),
                ])
            }
            RuleType::Pattern => {
                self.validate_config_keys(&["pattern"])?;
                let field = self.require_field()?;
                Ok(vec![("field", field), ("pattern", self.config.require("pattern")?.clone())])
            }
            RuleType::Range => self.translate_range(),
            RuleType::Unique => {
                self.validate_config_keys(&["scope"])?;
                self.require_field()?;
                Ok(vec![("unique", self.node.with_list(self.list_field_paths()))])
            }
            RuleType::Schema => self.translate_schema(schemas),
            RuleType::Custom => Ok(vec![
                ("python", self.node.require("validator_ref")?.clone()),
                ("config", self.config.clone()),
            ]),
        }
    }

    fn translate_range(&self) -> Result<Entries, ContractError> {
        self.validate_config_keys(&["min", "max", "inclusive"])?;
        let min = self.config.get_non_null("min");
        let max = self.config.get_non_null("max");
        if min.is_none() && max.is_none() {
            return Err(self.config.error("a range requires `min`, `max`, or both"));
        }
        let is_inclusive =
            self.config.get_non_null("inclusive").map_or(Ok(true), Node::parse_bool)?;

        let mut entries = vec![("field", self.require_field()?)];
        if let Some(min) = min {
            entries.push((if is_inclusive { "min" } else { "exclusive_min" }, min.clone()));
        }
        if let Some(max) = max {
            entries.push((if is_inclusive { "max" } else { "exclusive_max" }, max.clone()));
        }
        Ok(entries)
    }

    /// Resolves `schema_ref` by `slug` or `id` in `schemas`, and otherwise treats it as a location.
    fn translate_schema(&self, schemas: &[Node]) -> Result<Entries, ContractError> {
        self.validate_config_keys(&["schema_ref"])?;
        let reference = self.config.require("schema_ref")?;
        let is_referenced = |definition: &&Node| {
            let mut names = ["slug", "id"].into_iter().filter_map(|key| definition.get(key));
            names.any(|name| name.text().ok() == reference.text().ok())
        };
        let schema = match schemas.iter().find(is_referenced) {
            Some(definition) => definition.require("schema")?,
            None => reference,
        };

        let mut entries = Entries::new();
        if let Some(field) = &self.field {
            entries.push(("field", field.clone()));
        }
        entries.push(("schema", schema.clone()));
        Ok(entries)
    }

    /// Returns the paths of the fields that the rule reads: the `scope` of a unique key, then `field`.
    fn list_field_paths(&self) -> Vec<Node> {
        let mut paths = Vec::new();
        if self.rule_type == RuleType::Unique
            && let Some(scope) = self.config.get_non_null("scope")
            && !scope.text().is_ok_and(|scope| scope == "dataset")
        {
            paths.extend_from_slice(scope.items());
        }
        paths.extend(self.field.clone());
        paths
    }

    fn require_field(&self) -> Result<Node, ContractError> {
        self.field.clone().ok_or_else(|| self.node.error("the validation requires a `field`"))
    }

    fn validate_config_keys(&self, rule_keys: &[&str]) -> Result<(), ContractError> {
        self.config.validate_keys(&[rule_keys, &["field", "message"]].concat())
    }
}

/// Declares the field at the dotted `path` in `fields`, using the span of `origin`.
///
/// Each enclosing object defaults to `{}`, so that `not_null` fails a record without the object.
fn declare_field(fields: &mut Node, origin: &Node, path: &str) {
    let declaration = origin.with_map([("optional", origin.with_text("true"))]);
    let Some((name, nested_path)) = path.split_once('.') else {
        get_or_insert_entry(fields, path, declaration);
        return;
    };

    let object = get_or_insert_entry(fields, name, declaration);
    get_or_insert_entry(object, "default", origin.with_map([]));
    declare_field(get_or_insert_entry(object, "fields", origin.with_map([])), origin, nested_path);
}

/// Returns the value of `key` in `mapping`, inserting `default` if the key is absent.
fn get_or_insert_entry<'a>(mapping: &'a mut Node, key: &str, default: Node) -> &'a mut Node {
    let NodeValue::Map(entries) = &mut mapping.value else {
        unreachable!("declare_field creates only mappings")
    };
    let index = entries.iter().position(|entry| entry.key == key).unwrap_or(entries.len());
    if index == entries.len() {
        entries.push(Entry::new(key, default));
    }
    &mut entries[index].value
}
