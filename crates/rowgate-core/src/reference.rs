//! Generates the editor schema and the reference page of contracts from the key definitions.

use serde_json::{Value, json};

use crate::{
    contract::{
        READ_OPTIONS,
        schema::{KeyDefinition, build_mapping_schema, build_schema_document},
    },
    parser::{CONTRACT_KEYS, FIELD_OPTIONS, RULE_HEADER_KEYS, RULE_OPTIONS, build_type_schema},
    rules::{Constraint, RuleKind},
};

const PAGE_HEADER: &str = "\
# Contract reference

<!-- Generated from the key definitions in crates/rowgate-core. To update it, run the tests with ROWGATE_UPDATE_GENERATED=1. -->

This page lists every key of a contract, and each example is a complete contract. [Contracts](contracts.md) explains types and
variables, and [Rules](rules.md) explains SQL expressions and when a run passes.

";

/// A section of the reference page.
struct Section {
    title: &'static str,
    introduction: &'static str,
    /// Each key with the options that only it takes.
    entries: Vec<(&'static KeyDefinition, &'static [KeyDefinition])>,
}

impl Section {
    fn new(
        title: &'static str,
        introduction: &'static str,
        keys: impl IntoIterator<Item = &'static KeyDefinition>,
    ) -> Self {
        Self { title, introduction, entries: keys.into_iter().map(|key| (key, &[][..])).collect() }
    }
}

/// Builds the JSON Schema of contract files, which is published as `schemas/contract.json`.
pub fn build_contract_schema() -> Value {
    let field = build_mapping_schema(FIELD_OPTIONS.iter().chain(Constraint::keys()));
    let kind_keys =
        RuleKind::KEYS.iter().flat_map(|kind| [kind.key].into_iter().chain(kind.options));
    let rule = build_mapping_schema(
        RULE_OPTIONS.iter().chain(RULE_HEADER_KEYS).chain(Constraint::keys()).chain(kind_keys),
    );

    let mut schema = build_mapping_schema(CONTRACT_KEYS);
    schema["definitions"] = json!({
        "field": {"anyOf": [build_type_schema(), {"type": "null"}, field]},
        "rule": rule,
    });
    build_schema_document("contract", schema)
}

/// Renders the Markdown reference of contract keys, which is published as `docs/reference.md`.
pub fn render_reference_page() -> String {
    let sections = list_sections();

    let mut page = PAGE_HEADER.to_owned();
    page.push_str("| Section | Keys |\n|---|---|\n");
    for Section { title, entries, .. } in &sections {
        let anchor = title.to_lowercase().replace(' ', "-");
        let names: Vec<_> = entries.iter().map(|(key, _)| format!("`{}`", key.name)).collect();
        page.push_str(&format!("| [{title}](#{anchor}) | {} |\n", names.join(", ")));
    }

    for Section { title, introduction, entries } in sections {
        page.push_str(&format!("\n## {title}\n\n{introduction}\n"));
        for (key, options) in entries {
            page.push_str(&render_key(key, "###"));
            for option in options {
                page.push_str(&render_key(option, "####"));
            }
        }
    }
    page
}

fn list_sections() -> [Section; 6] {
    [
        Section::new("Contract keys", "These are the top-level keys of a contract.", CONTRACT_KEYS),
        Section::new(
            "Field options",
            "These go in a field's declaration under `fields`. A value passes through the steps \
             from `aliases` to `compute` in this order, and is then checked against the constraints.",
            FIELD_OPTIONS,
        ),
        Section::new(
            "Constraints",
            "A constraint goes in a field's declaration, where its rule is named `FIELD.KEY`, or in \
             an entry of `rules` that has a `field`. Null skips every constraint except `required` \
             and `not_null`.",
            Constraint::keys(),
        ),
        Section {
            title: "Rule kinds",
            introduction: "An entry of `rules` without a `field` has exactly one of these keys.",
            entries: RuleKind::KEYS.iter().map(|kind| (kind.key, kind.options)).collect(),
        },
        Section::new(
            "Rule options",
            "These go in an entry of `rules`.",
            RULE_HEADER_KEYS.iter().chain(RULE_OPTIONS),
        ),
        Section::new("Read options", "These go under the contract's `read` key.", READ_OPTIONS),
    ]
}

fn render_key(key: &KeyDefinition, heading_marker: &str) -> String {
    let description = format!("{} {}", key.summary, key.details);
    format!(
        "\n{heading_marker} `{}`\n\n{}\n\n```yaml\n{}\n```\n",
        key.name,
        description.trim_end(),
        key.example
    )
}
