//! Parses the entries of `fields`.

use serde_json::{Value, json};

use super::{parse_description, rule::RULE_OPTIONS};
use crate::{
    contract::{
        Entry, FieldSpec, Node, NodeValue, Normalizer,
        schema::{self, KeyDefinition},
    },
    diagnostics::{ContractError, SourceSpan},
    rules::Constraint,
    types::{LogicalType, TYPES},
};

/// The maximum precision of a 128-bit decimal, in digits.
const MAX_PRECISION: u8 = 38;

const NORMALIZERS: &[(&str, Normalizer)] = &[
    ("trim", Normalizer::Trim),
    ("lower", Normalizer::Lower),
    ("upper", Normalizer::Upper),
    ("nfc", Normalizer::Nfc),
];

pub(super) fn parse_fields(fields: &Node) -> Result<Vec<FieldSpec>, ContractError> {
    let entries = fields
        .entries()
        .map_err(|error| error.with_help("write each field as `name: {type: …}`"))?;
    entries.iter().map(|entry| parse_field(&entry.key, &entry.key_span, &entry.value)).collect()
}

/// Expands the shorthand `age: int` to `age: {type: int}`.
pub(super) fn expand_shorthand(field: Node) -> Node {
    if matches!(field.value, NodeValue::Scalar(_)) && !field.is_null() {
        return field.with_map([("type", field.clone())]);
    }
    field
}

fn parse_field(name: &str, span: &SourceSpan, node: &Node) -> Result<FieldSpec, ContractError> {
    let node = &expand_shorthand(node.clone());
    let logical_type = match node.parse_key("type", parse_type)? {
        Some(logical_type) => logical_type,
        None if node.get("fields").is_some() => LogicalType::Object,
        None if node.get("items").is_some() => LogicalType::List,
        None => LogicalType::Any,
    };
    validate_field_keys(name, logical_type, node)?;

    // On a temporal field, `format` is a conversion option and not the `format` constraint.
    let datetime_formats = node.get("format").filter(|_| logical_type.is_temporal()).cloned();
    let is_constraint = |entry: &&Entry| {
        Constraint::is_key(&entry.key) && !(entry.key == "format" && logical_type.is_temporal())
    };
    let item = node.parse_key("items", |item| parse_field("", &item.span, item))?;
    Ok(FieldSpec {
        name: name.to_owned(),
        description: parse_description(node),
        span: span.clone(),
        logical_type,
        aliases: node.parse_key("aliases", Node::parse_strings)?.unwrap_or_default(),
        null_values: node.parse_key("null_values", Node::parse_strings)?.unwrap_or_default(),
        normalize: node.parse_key("normalize", parse_normalizers)?.unwrap_or_default(),
        map: node.parse_key("map", Node::entries)?.unwrap_or_default().to_vec(),
        default: node.get("default").cloned(),
        round: node.parse_key("round", parse_round)?,
        compute: node.get("compute").cloned(),
        datetime_formats,
        optional: node.parse_key("optional", Node::parse_bool)?.unwrap_or(false),
        sensitive: node.parse_key("sensitive", Node::parse_bool)?.unwrap_or(false),
        constraints: node.entries()?.iter().filter(is_constraint).cloned().collect(),
        children: node.parse_key("fields", parse_fields)?.unwrap_or(Vec::from_iter(item)),
    })
}

/// Rejects unknown keys, rule options, and options that do not apply to `logical_type`.
fn validate_field_keys(
    name: &str,
    logical_type: LogicalType,
    node: &Node,
) -> Result<(), ContractError> {
    let is_rule_option = |entry: &&Entry| RULE_OPTIONS.iter().any(|key| key.name == entry.key);
    if let Some(entry) = node.entries()?.iter().find(is_rule_option) {
        return Err(entry
            .key_span
            .error(format!("`{}` is a rule option, not a field option", entry.key))
            .with_help(format!("add an entry with `field: {name}` under `rules`")));
    }

    let mut allowed_keys = KeyDefinition::list_names(FIELD_OPTIONS);
    allowed_keys.extend(Constraint::keys().map(|key| key.name));
    node.validate_keys(&allowed_keys)?;

    let is_type_inferred = logical_type == LogicalType::Any && node.get("compute").is_some();
    for (key, is_supported, supported_types) in [
        ("fields", logical_type == LogicalType::Object, "objects"),
        ("items", logical_type == LogicalType::List, "lists"),
        ("round", logical_type.is_number() || is_type_inferred, "numbers"),
        ("normalize", !logical_type.is_nested(), "scalars"),
    ] {
        if !is_supported && let Some(value) = node.get(key) {
            return Err(value.error(format!(
                "`{key}` applies only to {supported_types}, and `{name}` has type {logical_type}"
            )));
        }
    }
    Ok(())
}

fn parse_type(node: &Node) -> Result<LogicalType, ContractError> {
    let text = node.text()?;
    if let Some(arguments) = text.strip_prefix("decimal") {
        return parse_decimal_arguments(arguments).ok_or_else(|| {
            node.error(format!(
                "`{text}` requires a precision from 1 to {MAX_PRECISION}, and a scale from 0 to the precision"
            ))
            .with_help("write it in quotes, as in `type: \"decimal(12,2)\"`")
        });
    }

    node.parse_choice("type", TYPES).map_err(|error| match text {
        "datetime" => error.with_help("did you mean `timestamp`?"),
        "array" => error.with_help("did you mean `list`?"),
        "text" | "varchar" => error.with_help("did you mean `string`?"),
        _ => error,
    })
}

/// Parses `(PRECISION,SCALE)` or `(PRECISION)`.
fn parse_decimal_arguments(text: &str) -> Option<LogicalType> {
    let arguments = text.trim().strip_prefix('(')?.strip_suffix(')')?;
    let (precision, scale) = arguments.split_once(',').unwrap_or((arguments, "0"));
    let precision: u8 = precision.trim().parse().ok()?;
    let scale: u8 = scale.trim().parse().ok()?;
    let is_valid = (1..=MAX_PRECISION).contains(&precision) && scale <= precision;
    is_valid.then_some(LogicalType::Decimal { precision, scale })
}

fn parse_normalizers(node: &Node) -> Result<Vec<Normalizer>, ContractError> {
    node.items().iter().map(|item| item.parse_choice("`normalize` step", NORMALIZERS)).collect()
}

fn parse_round(node: &Node) -> Result<u8, ContractError> {
    let scale = node.parse_usize()?;
    u8::try_from(scale).ok().filter(|scale| *scale <= MAX_PRECISION).ok_or_else(|| {
        node.error(format!("`round` must be from 0 to {MAX_PRECISION} decimal places, not {scale}"))
    })
}

pub(crate) fn build_type_schema() -> Value {
    let decimal = json!({"type": "string", "pattern": "^decimal"});
    json!({"anyOf": [schema::build_choice_schema(TYPES), decimal]})
}

pub(super) fn build_fields_schema() -> Value {
    json!({"type": "object", "additionalProperties": build_field_reference_schema()})
}

fn build_field_reference_schema() -> Value {
    json!({"$ref": "#/definitions/field"})
}

/// The keys of a field declaration other than constraints. Conversion steps are in execution order.
pub(crate) const FIELD_OPTIONS: &[KeyDefinition] = &[
    KeyDefinition {
        name: "aliases",
        summary: "Other names of the field in the input.",
        details: "If a record has the field under two names, the values must be equal.",
        value_schema: schema::build_scalar_list_schema,
        example: "fields:\n  zip: {type: string, aliases: [postcode, postal_code]}",
    },
    KeyDefinition {
        name: "null_values",
        summary: "Strings that are read as null.",
        details: "",
        value_schema: schema::build_any_schema,
        example: "fields:\n  quantity: {type: int, null_values: [N/A, \"-\"]}",
    },
    KeyDefinition {
        name: "normalize",
        summary: "Any of `trim`, `lower`, `upper` and `nfc` (Unicode normalization), applied to text in the order given.",
        details: "",
        value_schema: || schema::build_one_or_many_schema(schema::build_choice_schema(NORMALIZERS)),
        example: "fields:\n  email: {type: string, normalize: [trim, lower]}",
    },
    KeyDefinition {
        name: "map",
        summary: "Replaces the listed values, and leaves others unchanged.",
        details: "",
        value_schema: schema::build_open_object_schema,
        example: "fields:\n  status: {type: string, map: {\"1\": active, \"0\": closed}}",
    },
    KeyDefinition {
        name: "default",
        summary: "The value to use if the field is missing or null.",
        details: "A table may omit the column of a field that has a default.",
        value_schema: schema::build_any_schema,
        example: "fields:\n  quantity: {type: int, default: 1}",
    },
    KeyDefinition {
        name: "type",
        summary: "The type that values are converted to.",
        details: "`age: int` is short for `age: {type: int}`. A field without a type accepts any \
            value and passes it through. See [Types](contracts.md#types).",
        value_schema: build_type_schema,
        example: "fields:\n  id: int\n  price: {type: \"decimal(12,2)\"}",
    },
    KeyDefinition {
        name: "format",
        summary: "On a date, time or timestamp: the strftime patterns to parse it with.",
        details: "Patterns are tried in order, and the output is ISO 8601. `\"%s\"` reads seconds \
            since 1970. On a string, `format` is a constraint.",
        value_schema: || schema::build_one_or_many_schema(schema::build_string_schema()),
        example: "fields:\n  ordered: {type: date, format: [\"%d/%m/%Y\", \"%Y%m%d\"]}",
    },
    KeyDefinition {
        name: "round",
        summary: "Rounds a number to this many decimal places, half away from zero.",
        details: "",
        value_schema: schema::build_count_schema,
        example: "fields:\n  price: {type: \"decimal(12,2)\", round: 2}",
    },
    KeyDefinition {
        name: "compute",
        summary: "An SQL expression whose result replaces the value.",
        details: "Only top-level fields can be computed. Without a `type`, the field takes the type \
            of the expression. A table may omit the field's column. See [SQL](rules.md#sql).",
        value_schema: schema::build_scalar_schema,
        example: "fields:\n  price: float\n  quantity: int\n  total: {compute: price * quantity, round: 2}",
    },
    KeyDefinition {
        name: "optional",
        summary: "Allows a table to omit the field's column.",
        details: "It does not affect null values, which only `required` and `not_null` reject.",
        value_schema: schema::build_boolean_schema,
        example: "fields:\n  id: int\n  coupon: {type: string, optional: true}",
    },
    KeyDefinition {
        name: "sensitive",
        summary: "Redacts the field's values everywhere except in the clean and rejected records.",
        details: "",
        value_schema: schema::build_boolean_schema,
        example: "fields:\n  card_number: {type: string, sensitive: true}",
    },
    KeyDefinition {
        name: "fields",
        summary: "The fields of an object.",
        details: "It implies `type: object`.",
        value_schema: build_fields_schema,
        example: "fields:\n  address:\n    fields: {city: string, zip: string}",
    },
    KeyDefinition {
        name: "items",
        summary: "The declaration of each item of a list.",
        details: "It implies `type: list`.",
        value_schema: build_field_reference_schema,
        example: "fields:\n  tags:\n    items: {type: string, max_length: 20}",
    },
    KeyDefinition {
        name: "description",
        summary: "Free text that documents the field.",
        details: "",
        value_schema: schema::build_any_schema,
        example: "fields:\n  weight: {type: float, description: Net weight in kilograms.}",
    },
];
