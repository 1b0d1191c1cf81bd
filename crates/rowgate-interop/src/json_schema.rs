//! Exports a JSON Schema that describes a contract's clean records.

use rowgate_core::{
    DeclaredField, DeclaredRule, Plan,
    contract::{Severity, UnknownFields},
    rules::{Assertion, BoundSide, RuleAssertion, StringFormat},
    types::LogicalType,
};
use serde_json::{Map, Value, json};

use crate::export::{
    ExportedContract, describe_rule, get_bound_keyword, get_size_keyword, list_set_keys,
    list_transformations, list_unsupported_settings,
};

type Schema = Map<String, Value>;

/// Exports a draft 2020-12 JSON Schema of the clean records of `plan`.
pub fn export_json_schema(plan: &Plan) -> ExportedContract {
    let contract = &plan.contract;
    let mut exporter = Exporter { plan, left_out: list_unsupported_settings(contract) };

    let mut schema = Schema::new();
    add_keyword(&mut schema, "$schema", json!("https://json-schema.org/draft/2020-12/schema"));
    if let Some(name) = &contract.name {
        add_keyword(&mut schema, "title", json!(name));
    }
    if let Some(description) = &contract.description {
        add_keyword(&mut schema, "description", json!(description));
    }
    if !contract.fields.is_empty() {
        add_keyword(&mut schema, "type", json!("object"));
        exporter.add_properties(&plan.declared_fields(), &mut schema);
    }

    for rule in plan.declared_rules().iter().filter(|rule| !rule.spec.is_unconditional()) {
        match translate_rule(rule) {
            Some(subschema) => add_keyword(&mut schema, "allOf", json!([subschema])),
            None => exporter.left_out.push(describe_rule(rule.spec)),
        }
    }

    let document = Value::from(schema);
    ExportedContract { text: format!("{document:#}\n"), document, left_out: exporter.left_out }
}

/// Returns the subschema that is equivalent to a rule, if there is one.
fn translate_rule(rule: &DeclaredRule<'_>) -> Option<Value> {
    if rule.spec.when.is_some() || rule.spec.severity != Severity::Error {
        return None;
    }
    match rule.kind()?.to_assertion() {
        RuleAssertion::JsonSchema(schema) => is_embeddable(&schema).then_some(schema),
        RuleAssertion::RowCondition(_)
        | RuleAssertion::AggregateCondition(_)
        | RuleAssertion::UniqueKey(_)
        | RuleAssertion::Opaque => None,
    }
}

/// Returns whether `schema` keeps its meaning inside another schema, which `$ref` or `$id` would not.
fn is_embeddable(schema: &Value) -> bool {
    !schema.to_string().contains("\"$")
}

/// Adds a keyword to `schema`. If the schema already has it, the new one goes under `allOf`.
fn add_keyword(schema: &mut Schema, keyword: &str, value: Value) {
    if !schema.contains_key(keyword) {
        schema.insert(keyword.to_owned(), value);
    } else if let Value::Array(subschemas) = schema.entry("allOf").or_insert(json!([])) {
        subschemas.push(json!({keyword: value}));
    }
}

struct Exporter<'a> {
    plan: &'a Plan,
    left_out: Vec<String>,
}

impl Exporter<'_> {
    /// Adds the keywords that describe `fields` to the schema of their object.
    fn add_properties(&mut self, fields: &[DeclaredField<'_>], schema: &mut Schema) {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for declared in fields {
            properties.insert(declared.spec.name.clone(), self.export_field(declared));
            if declared.rejects_null() {
                required.push(&declared.spec.name);
            }
        }

        add_keyword(schema, "properties", properties.into());
        if !required.is_empty() {
            add_keyword(schema, "required", json!(required));
        }
        if self.plan.contract.unknown_fields != UnknownFields::Keep {
            add_keyword(schema, "additionalProperties", json!(false));
        }
    }

    fn export_field(&mut self, declared: &DeclaredField<'_>) -> Value {
        let spec = declared.spec;
        let path = &declared.field.path;
        let logical_type = declared.field.logical_type();

        let mut schema = Schema::new();
        if let Some(description) = &spec.description {
            add_keyword(&mut schema, "description", json!(description));
        }
        if let Some(name) = get_type_name(logical_type) {
            let types = if declared.rejects_null() { json!(name) } else { json!([name, "null"]) };
            add_keyword(&mut schema, "type", types);
            // The `time` and `date-time` formats require an offset, which a clean value may not have.
            match logical_type {
                LogicalType::Date => add_keyword(&mut schema, "format", json!("date")),
                LogicalType::Decimal { .. } | LogicalType::Time | LogicalType::Timestamp => {
                    self.left_out.push(format!("{path}.type, beyond {name}"));
                }
                _ => {}
            }
        }

        self.left_out.extend(list_transformations(spec, path));
        self.left_out.extend(list_set_keys(
            &format!("{path}."),
            &[("aliases", !spec.aliases.is_empty()), ("format", spec.datetime_formats.is_some())],
        ));

        for (key, assertion) in declared.assertions() {
            match translate_assertion(assertion, declared) {
                Translation::Keyword(keyword, value) => add_keyword(&mut schema, keyword, value),
                Translation::ImpliedByType => {}
                Translation::Unsupported => self.left_out.push(format!("{path}.{key}")),
            }
        }

        match (logical_type, declared.children.as_slice()) {
            (LogicalType::List, [item]) => {
                add_keyword(&mut schema, "items", self.export_field(item));
            }
            (LogicalType::Object, members @ [_, ..]) => {
                self.add_properties(members, &mut schema);
            }
            _ => {}
        }
        schema.into()
    }
}

fn get_type_name(logical_type: LogicalType) -> Option<&'static str> {
    match logical_type {
        LogicalType::Any => None,
        LogicalType::String | LogicalType::Date | LogicalType::Time | LogicalType::Timestamp => {
            Some("string")
        }
        LogicalType::Int => Some("integer"),
        LogicalType::Float | LogicalType::Decimal { .. } => Some("number"),
        LogicalType::Bool => Some("boolean"),
        LogicalType::Object => Some("object"),
        LogicalType::List => Some("array"),
    }
}

/// The JSON Schema equivalent of an [`Assertion`].
enum Translation {
    Keyword(&'static str, Value),
    /// The `type` keyword already excludes null.
    ImpliedByType,
    Unsupported,
}

fn translate_assertion(assertion: Assertion, declared: &DeclaredField<'_>) -> Translation {
    use Translation::{ImpliedByType, Keyword, Unsupported};

    let logical_type = declared.field.logical_type();
    let is_untyped = logical_type == LogicalType::Any;
    match assertion {
        Assertion::NotNull if is_untyped => Keyword("not", json!({"type": "null"})),
        Assertion::NotNull => ImpliedByType,
        Assertion::NotEmpty if is_untyped => Keyword("not", json!({"enum": [null, "", [], {}]})),
        Assertion::NotEmpty => get_size_keyword(BoundSide::Lower, logical_type)
            .map_or(ImpliedByType, |keyword| Keyword(keyword, json!(1))),
        Assertion::Bound { .. } if logical_type.is_temporal() => Unsupported,
        Assertion::Bound { side, is_exclusive, value } => {
            Keyword(get_bound_keyword(side, is_exclusive), value)
        }
        Assertion::MultipleOf(step) => Keyword("multipleOf", step),
        Assertion::Length { side, limit } => get_size_keyword(side, logical_type)
            .map_or(Unsupported, |keyword| Keyword(keyword, json!(limit))),
        Assertion::Pattern(pattern) => Keyword("pattern", json!(pattern)),
        // Equal times can have different text.
        Assertion::OneOf(_)
            if matches!(logical_type, LogicalType::Time | LogicalType::Timestamp) =>
        {
            Unsupported
        }
        Assertion::OneOf(mut values) => {
            if !declared.rejects_null() {
                values.push(Value::Null);
            }
            Keyword("enum", values.into())
        }
        Assertion::Format(
            format @ (StringFormat::Email
            | StringFormat::Uuid
            | StringFormat::Uri
            | StringFormat::Hostname
            | StringFormat::Ipv4
            | StringFormat::Ipv6),
        ) => Keyword("format", json!(format.name())),
        Assertion::Format(
            StringFormat::Country | StringFormat::CountryAlpha3 | StringFormat::Currency,
        ) => Unsupported,
        Assertion::JsonSchema(schema) if is_embeddable(&schema) => {
            Keyword("anyOf", json!([schema, {"type": "null"}]))
        }
        Assertion::JsonSchema(_) | Assertion::Unique | Assertion::Opaque => Unsupported,
    }
}
