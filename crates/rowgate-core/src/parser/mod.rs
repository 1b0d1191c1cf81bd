//! Parses a document in Rowgate's own contract format into a [`Contract`].
//!
//! The parser is a layer above `rules`, because it validates keys against the registered constraints
//! and rule kinds. `rowgate-interop` translates other formats into this one.

mod extends;
mod field;
mod rule;

pub(crate) use field::{FIELD_OPTIONS, build_type_schema};
pub(crate) use rule::{RULE_HEADER_KEYS, RULE_OPTIONS};
use serde_json::json;

use crate::{
    contract::{
        Contract, Node, READ_OPTIONS, ReadOptions, Resolver, Threshold, UnknownFields, Variables,
        schema::{self, KeyDefinition},
    },
    diagnostics::{ContractError, SourceFile},
    types::Zone,
};

impl Contract {
    /// Parses YAML or JSON text in Rowgate's own format. Locations in it are relative to `file.name`.
    ///
    /// `rowgate_interop::parse_contract` also accepts other tools' formats.
    pub fn parse(
        file: SourceFile,
        variables: &Variables,
        resolver: &dyn Resolver,
    ) -> Result<Self, ContractError> {
        Self::from_node(Node::parse(file)?, variables, resolver)
    }

    /// Parses a contract from a document, loading the contracts that it extends through `resolver`.
    pub fn from_node(
        root: Node,
        variables: &Variables,
        resolver: &dyn Resolver,
    ) -> Result<Self, ContractError> {
        let mut documents = extends::load_ancestors(root, variables, resolver)?;
        let mut variables = variables.clone();
        let allowed_keys = KeyDefinition::list_names(CONTRACT_KEYS);
        for document in documents.iter().rev() {
            document.validate_keys(&allowed_keys)?;
            document.parse_key("vars", |defaults| variables.add_defaults(defaults))?;
        }
        let files = documents.iter().map(|document| document.span.file.name.clone()).collect();

        let base = documents.remove(0);
        let mut merged = documents.into_iter().fold(base, extends::merge_contracts);
        merged.remove("vars");
        merged.remove("extends");
        variables.expand_all(&mut merged)?;
        Self::from_merged_node(&merged, variables, files)
    }

    /// Creates a contract whose only rule is the JSON Schema or XSD at `location`.
    pub fn from_schema(location: &str, variables: &Variables) -> Result<Self, ContractError> {
        let location = Node::from_text("--schema", location);
        let root = location.with_map([("schema", location.clone())]);
        Self::from_merged_node(&root, variables.clone(), Vec::new())
    }

    /// Parses a document without resolving `extends` or expanding variables, as importers require.
    ///
    /// `files` lists the locations that the document was read from.
    pub fn from_merged_node(
        root: &Node,
        variables: Variables,
        files: Vec<String>,
    ) -> Result<Self, ContractError> {
        let coerce = root.parse_key("coerce", Node::parse_bool)?.unwrap_or(true);
        let fields = root.parse_key("fields", field::parse_fields)?.unwrap_or_default();
        let unknown_fields = root
            .parse_key("unknown_fields", |node| parse_unknown_fields(node, !fields.is_empty()))?;
        let name = root.parse_key("name", Node::text)?.map(str::to_owned);

        let mut rules = Vec::new();
        if let Some(schema) = root.get("schema") {
            rules.push(rule::parse_rule(&schema.with_map([("schema", schema.clone())]))?);
        }
        for node in root.get_items("rules") {
            rules.push(rule::parse_rule(node)?);
        }

        Ok(Self {
            name,
            description: parse_description(root),
            fields,
            rules,
            unknown_fields: unknown_fields.unwrap_or(UnknownFields::Keep),
            threshold: root.parse_key("threshold", Threshold::parse)?.unwrap_or(Threshold::ALL),
            coerce,
            zone: root.parse_key("timezone", Zone::parse)?.unwrap_or_else(Zone::utc),
            allow_empty: root.parse_key("allow_empty", Node::parse_bool)?.unwrap_or(false),
            on_pass: root.parse_key("on_pass", Node::parse_strings)?.unwrap_or_default(),
            on_fail: root.parse_key("on_fail", Node::parse_strings)?.unwrap_or_default(),
            read: ReadOptions::parse(root.get("read"), coerce)?,
            variables,
            files,
            ..Self::default()
        })
    }
}

fn parse_unknown_fields(node: &Node, has_fields: bool) -> Result<UnknownFields, ContractError> {
    let policy = node.parse_choice("`unknown_fields` value", UnknownFields::CHOICES)?;
    if policy != UnknownFields::Keep && !has_fields {
        return Err(node
            .error("`unknown_fields` requires `fields`; without it, every field would be unknown")
            .with_help("declare `fields`, or remove `unknown_fields`"));
    }
    Ok(policy)
}

fn parse_description(node: &Node) -> Option<String> {
    node.get("description")?.text().ok().map(str::to_owned)
}

/// The top-level keys of a contract.
pub(crate) const CONTRACT_KEYS: &[KeyDefinition] = &[
    KeyDefinition {
        name: "$schema",
        summary: "The JSON Schema that an editor validates this file against.",
        details: "Rowgate ignores it. `rowgate schema contract` prints the schema.",
        value_schema: schema::build_string_schema,
        example: "$schema: schemas/contract.json\nfields: {id: int}",
    },
    KeyDefinition {
        name: "name",
        summary: "The contract's name in results and in the store.",
        details: "",
        value_schema: schema::build_scalar_schema,
        example: "name: orders\nfields: {id: int}",
    },
    KeyDefinition {
        name: "description",
        summary: "Free text that documents the contract.",
        details: "",
        value_schema: schema::build_any_schema,
        example: "description: One record for each order.\nfields: {id: int}",
    },
    KeyDefinition {
        name: "extends",
        summary: "One or more contracts to inherit from, relative to this file.",
        details: "Fields are merged by key, and rules by name. A rule with an inherited name and no \
            condition changes only the options of the inherited rule.",
        value_schema: || schema::build_one_or_many_schema(schema::build_string_schema()),
        example: "extends: common.yaml\nfields:\n  price: {type: float, max: 500}",
    },
    KeyDefinition {
        name: "vars",
        summary: "Default values for `${NAME}` variables.",
        details: "See [Variables](contracts.md#variables).",
        value_schema: schema::build_open_object_schema,
        example: "vars: {max_price: 500}\nfields:\n  price: {type: float, max: ${max_price}}",
    },
    KeyDefinition {
        name: "fields",
        summary: "The fields, in the order that clean records have them.",
        details: "Each takes [field options](#field-options) and [constraints](#constraints).",
        value_schema: field::build_fields_schema,
        example: "fields:\n  id: {type: int, required: true}\n  email: string",
    },
    KeyDefinition {
        name: "rules",
        summary: "Rules in addition to the constraints under `fields`.",
        details: "Each entry is one [rule kind](#rule-kinds), or a `field` with constraints, and \
            takes [rule options](#rule-options).",
        value_schema: || schema::build_one_or_many_schema(json!({"$ref": "#/definitions/rule"})),
        example: "fields: {net: float, gross: float}\nrules:\n  - check: net <= gross",
    },
    KeyDefinition {
        name: "schema",
        summary: "A JSON Schema or XSD for each record, inline or as a location.",
        details: "It is short for a `schema` entry at the start of `rules`. See [Schemas](schemas.md).",
        value_schema: schema::build_any_schema,
        example: "schema: {type: object, required: [id]}",
    },
    KeyDefinition {
        name: "unknown_fields",
        summary: "What to do with undeclared fields: `keep` (the default), `drop` or `reject`.",
        details: "It also applies inside objects.",
        value_schema: || schema::build_choice_schema(UnknownFields::CHOICES),
        example: "unknown_fields: reject\nfields: {id: int}",
    },
    KeyDefinition {
        name: "threshold",
        summary: "The fraction of records that must be valid, such as 0.99 or 99%.",
        details: "The default is 1.",
        value_schema: schema::build_threshold_schema,
        example: "threshold: 99%\nfields: {id: int}",
    },
    KeyDefinition {
        name: "coerce",
        summary: "If `false`, a JSON value must already have its field's type, and nothing is trimmed.",
        details: "The default is `true`.",
        value_schema: schema::build_boolean_schema,
        example: "coerce: false\nfields: {id: int}",
    },
    KeyDefinition {
        name: "timezone",
        summary: "The time zone of timestamps without an offset, such as `Europe/Paris` or `\"+05:30\"`.",
        details: "The default is UTC, never the machine's time zone.",
        value_schema: schema::build_string_schema,
        example: "timezone: Europe/Paris\nfields: {created: timestamp}",
    },
    KeyDefinition {
        name: "allow_empty",
        summary: "Whether an input with no records passes.",
        details: "The default is `false`.",
        value_schema: schema::build_boolean_schema,
        example: "allow_empty: true\nfields: {id: int}",
    },
    KeyDefinition {
        name: "on_pass",
        summary: "The codes of stored actions to run after a `check` that passes.",
        details: "See [Actions](reconciliation.md#actions).",
        value_schema: schema::build_scalar_list_schema,
        example: "on_pass: [LOAD_ORDERS]\nfields: {id: int}",
    },
    KeyDefinition {
        name: "on_fail",
        summary: "The codes of stored actions to run after a `check` that fails or cannot run.",
        details: "See [Actions](reconciliation.md#actions).",
        value_schema: schema::build_scalar_list_schema,
        example: "on_fail: [NOTIFY_TEAM]\nfields: {id: int}",
    },
    KeyDefinition {
        name: "read",
        summary: "The dialect of the input files.",
        details: "See [Read options](#read-options).",
        value_schema: || schema::build_mapping_schema(READ_OPTIONS),
        example: "read: {delimiter: \";\", decimal: \",\"}\nfields: {price: float}",
    },
];
