//! Parses the entries of `rules`.

use crate::{
    contract::{
        Entry, Node, RuleSpec, Severity, Threshold,
        schema::{self, KeyDefinition},
    },
    diagnostics::ContractError,
    rules::{Constraint, RuleKind},
};

/// Returns whether `rule` has a `field` or a rule kind, as opposed to only options.
pub(super) fn defines_condition(rule: &Node) -> bool {
    rule.get("field").is_some()
        || RuleKind::KEYS.iter().any(|kind| rule.get(kind.key.name).is_some())
}

pub(super) fn parse_rule(node: &Node) -> Result<RuleSpec, ContractError> {
    let entries = node
        .entries()
        .map_err(|error| error.with_help("write a rule as a mapping, such as `{check: a <= b}`"))?;
    let field = node.get("field");
    let condition_keys: Vec<&str> = match field {
        Some(_) => Constraint::keys().map(|key| key.name).collect(),
        None => RuleKind::KEYS.iter().map(|kind| kind.key.name).collect(),
    };
    let conditions: Vec<Entry> =
        entries.iter().filter(|entry| condition_keys.contains(&&*entry.key)).cloned().collect();

    if conditions.is_empty()
        && let Some(entry) = entries.iter().find(|entry| Constraint::is_key(&entry.key))
    {
        return Err(entry.key_span.error(format!("`{}` requires a `field`", entry.key)));
    }

    let mut allowed_keys = KeyDefinition::list_names(RULE_OPTIONS);
    allowed_keys.extend(KeyDefinition::list_names(RULE_HEADER_KEYS));
    allowed_keys.extend(&condition_keys);
    for kind in RuleKind::KEYS.iter().filter(|kind| node.get(kind.key.name).is_some()) {
        allowed_keys.extend(KeyDefinition::list_names(kind.options));
    }
    node.validate_keys(&allowed_keys)?;

    if conditions.is_empty() {
        let help = format!("add one of: {}", condition_keys.join(", "));
        return Err(node.error("the rule has no condition").with_help(help));
    }
    if let ([first, second, ..], None) = (conditions.as_slice(), field) {
        let message = format!("a rule cannot be both `{}` and `{}`", first.key, second.key);
        return Err(second.key_span.error(message).with_help("split it into two rules"));
    }

    let parse_severity = |severity: &Node| severity.parse_choice("severity", Severity::CHOICES);
    Ok(RuleSpec {
        node: node.clone(),
        name: node.parse_key("name", Node::text)?.map(str::to_owned),
        field: field.cloned(),
        conditions,
        when: node.get("when").cloned(),
        severity: node.parse_key("severity", parse_severity)?.unwrap_or_default(),
        threshold: node.parse_key("threshold", Threshold::parse)?,
        message: node.parse_key("message", Node::text)?.map(str::to_owned),
        tags: node.parse_key("tags", Node::parse_strings)?.unwrap_or_default(),
        examples: node.get_items("examples").to_vec(),
    })
}

/// The keys that identify the subject of a rule and document it.
pub(crate) const RULE_HEADER_KEYS: &[KeyDefinition] = &[
    KeyDefinition {
        name: "field",
        summary: "The path of the field that the rule's constraints apply to.",
        details: "Write `address.zip` for a nested field, and `lines[].sku` for each item of a list. \
            Unlike constraints under `fields`, these can have rule options.",
        value_schema: schema::build_scalar_schema,
        example: "\
fields:
  address: {fields: {zip: string}}
rules:
  - {field: address.zip, required: true, severity: warning}",
    },
    KeyDefinition {
        name: "description",
        summary: "Free text that documents the rule.",
        details: "",
        value_schema: schema::build_any_schema,
        example: "\
fields: {total: float}
rules:
  - {check: total >= 0, description: Refunds are in a separate feed.}",
    },
];

/// The options that every rule accepts, and that a field declaration does not.
pub(crate) const RULE_OPTIONS: &[KeyDefinition] = &[
    KeyDefinition {
        name: "name",
        summary: "The rule's name in results.",
        details: "It must be unique. A contract that `extends` this one overrides the rule by name.",
        value_schema: schema::build_scalar_schema,
        example: "\
fields: {ordered: date, shipped: date}
rules:
  - {name: ships_after_order, check: shipped >= ordered}",
    },
    KeyDefinition {
        name: "when",
        summary: "An SQL predicate. Records for which it is false or null skip the rule.",
        details: "",
        value_schema: schema::build_scalar_schema,
        example: "\
fields: {country: string, zip: string}
rules:
  - {field: zip, required: true, when: country = 'US'}",
    },
    KeyDefinition {
        name: "severity",
        summary: "`error` (the default) makes a failing record invalid.",
        details: "Failures of `warning` and `info` rules are only counted and reported.",
        value_schema: || schema::build_choice_schema(Severity::CHOICES),
        example: "\
fields: {total: float}
rules:
  - {field: total, max: 10000, severity: warning}",
    },
    KeyDefinition {
        name: "threshold",
        summary: "The fraction of the checked records that must pass this rule, such as 0.99 or 99%.",
        details: "Skipped records are not counted. The rule's failures do not count against the \
            contract's `threshold`.",
        value_schema: schema::build_threshold_schema,
        example: "\
fields: {email: string}
rules:
  - {field: email, format: email, threshold: 99%}",
    },
    KeyDefinition {
        name: "message",
        summary: "Text that replaces the generated failure reason.",
        details: "",
        value_schema: schema::build_scalar_schema,
        example: "\
fields: {age: int}
rules:
  - {field: age, min: 18, message: customer is a minor}",
    },
    KeyDefinition {
        name: "tags",
        summary: "Labels by which `--tag` selects rules.",
        details: "",
        value_schema: schema::build_scalar_list_schema,
        example: "\
fields: {total: float}
rules:
  - {check: total >= 0, tags: [finance]}",
    },
    KeyDefinition {
        name: "examples",
        summary: "Test cases for `rowgate test`, each with `input` and `expected`.",
        details: "See [`rowgate test`](commands.md#test).",
        value_schema: || schema::build_one_or_many_schema(schema::build_open_object_schema()),
        example: "\
fields: {total: float}
rules:
  - check: total >= 0
    examples:
      - {input: {total: 5}, expected: pass}
      - {input: {total: -1}, expected: fail}",
    },
];
