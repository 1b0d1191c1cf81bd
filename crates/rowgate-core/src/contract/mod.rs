//! The model of a contract, and the syntax tree that it is parsed from.
//!
//! [`Plan::compile`](crate::Plan::compile) converts its constraints and rules to their typed form.

pub mod emit;
mod field;
mod node;
mod read;
mod resolver;
mod rule;
pub mod schema;
mod threshold;
mod variables;
mod yaml;

use std::collections::BTreeSet;

pub use self::{
    field::{FieldSpec, Normalizer},
    node::{Entry, Node, NodeValue},
    read::{MergedCells, ReadOptions, Trailer},
    resolver::{Resolver, decode_text, detect_xml_encoding, read_schema, read_text},
    rule::{RuleSpec, Severity},
    threshold::Threshold,
    variables::Variables,
};
pub(crate) use self::{read::READ_OPTIONS, variables::VARIABLE_PATTERN};
use crate::{diagnostics::ContractError, types::Zone};

/// The policy for fields that the contract does not declare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnknownFields {
    /// Copy them to the clean records.
    Keep,
    /// Omit them from the clean records.
    Drop,
    /// Reject the records that have any.
    Reject,
}

impl UnknownFields {
    /// The name of each variant, in declaration order.
    pub(crate) const CHOICES: &[(&str, Self)] =
        &[("keep", Self::Keep), ("drop", Self::Drop), ("reject", Self::Reject)];

    /// Returns the name used in contracts.
    pub fn as_str(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }
}

impl Zone {
    /// Parses an IANA time zone name or a fixed offset.
    pub fn parse(node: &Node) -> Result<Self, ContractError> {
        let name = node.text()?;
        Self::from_name(name).ok_or_else(|| {
            node.error(format!("unknown time zone `{name}`"))
                .with_help("use a name such as Europe/Paris, or an offset such as \"+05:30\"")
        })
    }
}

/// A parsed contract, with `extends` merged and variables expanded.
#[derive(Debug, Clone)]
pub struct Contract {
    /// The name in results and in the store.
    pub name: Option<String>,
    /// Free text that documents the contract.
    pub description: Option<String>,
    /// The top-level fields, in output order.
    pub fields: Vec<FieldSpec>,
    /// The top-level `schema`, if there is one, followed by the entries of `rules`.
    pub rules: Vec<RuleSpec>,
    /// The policy for undeclared fields.
    pub unknown_fields: UnknownFields,
    /// The fraction of records that must be valid.
    pub threshold: Threshold,
    /// Whether a JSON value may be converted from another JSON type.
    pub coerce: bool,
    /// The time zone of timestamps that have no offset.
    pub zone: Zone,
    /// Whether an input with no records passes.
    pub allow_empty: bool,
    /// The codes of the actions to run after a check passes.
    pub on_pass: Vec<String>,
    /// The codes of the actions to run after a check fails.
    pub on_fail: Vec<String>,
    /// The dialect of the input files.
    pub read: ReadOptions,
    /// The caller's variables and the contract's defaults.
    pub variables: Variables,
    /// The locations of the contract and of those that it extends.
    pub files: Vec<String>,
    /// Whether clean records are written unchanged, so that `fields` only serves the rules.
    pub is_passthrough: bool,
    /// Whether the input is the rejects of an earlier pipeline stage, and the output is CSV.
    pub copies_rejects_to_csv: bool,
    /// The name of the input format, if the contract specifies one.
    pub input_format: Option<&'static str>,
    /// Messages to include in every result, such as the list of waived constraints.
    pub notes: Vec<String>,
}

/// A contract with no fields and no rules.
impl Default for Contract {
    fn default() -> Self {
        Self {
            name: None,
            description: None,
            fields: Vec::new(),
            rules: Vec::new(),
            unknown_fields: UnknownFields::Keep,
            threshold: Threshold::ALL,
            coerce: true,
            zone: Zone::utc(),
            allow_empty: false,
            on_pass: Vec::new(),
            on_fail: Vec::new(),
            read: ReadOptions::default(),
            variables: Variables::default(),
            files: Vec::new(),
            is_passthrough: false,
            copies_rejects_to_csv: false,
            input_format: None,
            notes: Vec::new(),
        }
    }
}

impl Contract {
    /// Keeps only the entries of `rules` that have one of `tags`, or all of them if `tags` is empty.
    ///
    /// Fails if no rule has one of the tags.
    pub fn retain_tagged_rules(&mut self, tags: &[String]) -> Result<(), ContractError> {
        if tags.is_empty() {
            return Ok(());
        }

        let declared_tags: BTreeSet<&str> =
            self.rules.iter().flat_map(|rule| &rule.tags).map(String::as_str).collect();
        if let Some(tag) = tags.iter().find(|tag| !declared_tags.contains(tag.as_str())) {
            let error = ContractError::new(format!("no rule has the tag `{tag}`"));
            return Err(error.with_suggestion(tag, declared_tags));
        }
        self.rules.retain(|rule| rule.tags.iter().any(|tag| tags.contains(tag)));
        Ok(())
    }
}
