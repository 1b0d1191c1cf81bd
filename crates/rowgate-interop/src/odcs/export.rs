//! Exports a contract as an ODCS 3.1 document.

use rowgate_core::{
    DeclaredField, DeclaredRule, Field, Plan,
    contract::{FieldSpec, Node, Severity, UnknownFields, emit::format_block},
    rules::{Assertion, BoundSide, RuleAssertion},
    types::{LogicalType, Zone},
};
use serde_json::{Map, Value, json};

use super::date_patterns::convert_to_java;
use crate::export::{
    ExportedContract, describe_rule, get_bound_keyword, get_size_keyword, list_set_keys,
    list_transformations, list_unsupported_settings,
};

/// Exports the contract of `plan` in the Open Data Contract Standard 3.1.
pub fn export_odcs(plan: &Plan) -> ExportedContract {
    let contract = &plan.contract;
    let mut exporter = Exporter { plan, left_out: list_unsupported_settings(contract) };
    exporter.left_out.extend(list_set_keys(
        "",
        &[
            ("unknown_fields", contract.unknown_fields != UnknownFields::Keep),
            ("coerce", !contract.coerce),
        ],
    ));

    let name = contract.name.as_deref().unwrap_or("records");
    let mut object = json!({"name": name, "logicalType": "object"});
    if let Some(description) = &contract.description {
        object["description"] = json!(description);
    }
    object["properties"] = exporter.export_properties(&plan.declared_fields());

    let mut quality_rules = Vec::new();
    for rule in plan.declared_rules().iter().filter(|rule| !rule.spec.is_unconditional()) {
        match translate_rule(rule) {
            Some(quality_rule) => quality_rules.push(quality_rule),
            None => exporter.left_out.push(describe_rule(rule.spec)),
        }
    }
    if !quality_rules.is_empty() {
        object["quality"] = quality_rules.into();
    }

    let document = json!({
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": name,
        "name": name,
        "version": "1.0.0",
        "status": "draft",
        "schema": [object],
    });
    let text = format_block(&document).join("\n") + "\n";
    ExportedContract { document, left_out: exporter.left_out, text }
}

/// Returns the quality rule that is equivalent to `rule`, if there is one.
fn translate_rule(rule: &DeclaredRule<'_>) -> Option<Value> {
    let spec = rule.spec;
    if spec.threshold.is_some() {
        return None;
    }
    let when = match &spec.when {
        Some(when) => Some(get_portable_sql(when)?),
        None => None,
    };

    let mut quality_rule = match (rule.kind()?.to_assertion(), when) {
        (RuleAssertion::RowCondition(condition), _) => {
            let condition = get_portable_sql(&condition)?;
            let filter = when.map(|when| format!("({when}) and ")).unwrap_or_default();
            let query = format!("select count(*) from {{object}} where {filter}not ({condition})");
            json!({"type": "sql", "query": query, "mustBe": 0})
        }
        (RuleAssertion::AggregateCondition(condition), None) => {
            let condition = get_portable_sql(&condition)?;
            let query = format!("select case when {condition} then 1 else 0 end from {{object}}");
            json!({"type": "sql", "query": query, "mustBe": 1})
        }
        (RuleAssertion::UniqueKey(paths), None) => {
            json!({"metric": "duplicateValues", "arguments": {"properties": paths}, "mustBe": 0})
        }
        (RuleAssertion::AggregateCondition(_) | RuleAssertion::UniqueKey(_), Some(_))
        | (RuleAssertion::JsonSchema(_) | RuleAssertion::Opaque, _) => return None,
    };

    if let Some(name) = &spec.name {
        let is_valid_id =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        quality_rule[if is_valid_id { "id" } else { "name" }] = json!(name);
    }
    if spec.severity != Severity::Error {
        quality_rule["severity"] = json!(spec.severity.as_str());
    }
    Some(quality_rule)
}

/// Returns the SQL in `node` unless it has variables, whose values are bound and never written as SQL.
fn get_portable_sql(node: &Node) -> Option<&str> {
    node.template().ok().filter(|sql| !sql.contains("${"))
}

struct Exporter<'a> {
    plan: &'a Plan,
    left_out: Vec<String>,
}

impl Exporter<'_> {
    fn export_properties(&mut self, fields: &[DeclaredField<'_>]) -> Value {
        fields.iter().map(|declared| self.export_property(declared)).collect()
    }

    fn export_property(&mut self, declared: &DeclaredField<'_>) -> Value {
        let spec = declared.spec;
        let path = &declared.field.path;
        let logical_type = declared.field.logical_type();

        let mut property = self.export_names(spec, path);
        if let Some(description) = &spec.description {
            property["description"] = json!(description);
        }
        if let Some(type_name) = get_type_name(logical_type) {
            property["logicalType"] = json!(type_name);
        }
        if matches!(logical_type, LogicalType::Decimal { .. }) {
            property["physicalType"] = json!(logical_type.to_string());
        }
        if declared.rejects_null() {
            property["required"] = json!(true);
        }
        if declared.is_unique() {
            property["unique"] = json!(true);
        }
        if spec.sensitive {
            property["classification"] = json!("restricted");
        }

        self.left_out.extend(list_transformations(spec, path));
        if spec.optional {
            self.left_out.push(format!("{path}.optional"));
        }
        let options = self.export_type_options(spec, logical_type, path);
        self.export_constraints(declared, options, &mut property);

        match (logical_type, declared.children.as_slice()) {
            (LogicalType::List, [item]) => property["items"] = self.export_property(item),
            (LogicalType::Object, members @ [_, ..]) => {
                property["properties"] = self.export_properties(members);
            }
            _ => {}
        }
        property
    }

    /// Creates a property with its names. The first alias becomes the logical name, because the
    /// field's own name is the one that clean records have.
    fn export_names(&mut self, spec: &FieldSpec, path: &str) -> Value {
        if spec.name.is_empty() {
            return json!({});
        }
        if spec.aliases.len() > 1 {
            self.left_out.push(format!("{path}.aliases, beyond the first"));
        }
        match spec.aliases.first() {
            Some(alias) => json!({"name": alias, "physicalName": spec.name}),
            None => json!({"name": spec.name}),
        }
    }

    /// Returns the `logicalTypeOptions` that follow from the field's type and datetime formats.
    fn export_type_options(
        &mut self,
        spec: &FieldSpec,
        logical_type: LogicalType,
        path: &str,
    ) -> Map<String, Value> {
        let mut options = Map::new();
        if let Some(formats) = &spec.datetime_formats {
            let pattern = match formats.items() {
                [format] => format.text().ok().and_then(convert_to_java),
                _ => None,
            };
            if let Some(pattern) = pattern {
                options.insert("format".to_owned(), json!(pattern));
            } else {
                self.left_out.push(format!("{path}.format"));
            }
        }

        let zone_name = &self.plan.contract.zone.name;
        if logical_type == LogicalType::Timestamp && *zone_name != Zone::utc().name {
            options.insert("defaultTimezone".to_owned(), json!(zone_name));
        }
        if logical_type == LogicalType::Int {
            options.insert("format".to_owned(), json!("i64"));
        }
        options
    }

    /// Adds the constraints of `declared` to `options`, and sets the `logicalTypeOptions` and `quality` of `property`.
    fn export_constraints(
        &mut self,
        declared: &DeclaredField<'_>,
        mut options: Map<String, Value>,
        property: &mut Value,
    ) {
        let field = declared.field;
        let mut quality_rules = Vec::new();
        let mut rejects_empty = false;
        for (key, assertion) in declared.assertions() {
            rejects_empty |= assertion == Assertion::NotEmpty;
            match translate_assertion(assertion, field) {
                Translation::TypeOption(keyword, value) if !options.contains_key(keyword) => {
                    options.insert(keyword.to_owned(), value);
                }
                Translation::QualityRule(quality_rule) => quality_rules.push(quality_rule),
                Translation::PropertyFlag => {}
                Translation::TypeOption(..) | Translation::Unsupported => {
                    self.left_out.push(format!("{}.{key}", field.path));
                }
            }
        }

        if rejects_empty
            && let Some(keyword) = get_size_keyword(BoundSide::Lower, field.logical_type())
            && options.get(keyword).is_none_or(|min_size| min_size == 0)
        {
            options.insert(keyword.to_owned(), json!(1));
        }
        if !options.is_empty() {
            property["logicalTypeOptions"] = options.into();
        }
        if !quality_rules.is_empty() {
            property["quality"] = quality_rules.into();
        }
    }
}

fn get_type_name(logical_type: LogicalType) -> Option<&'static str> {
    match logical_type {
        LogicalType::Any => None,
        LogicalType::String => Some("string"),
        LogicalType::Int => Some("integer"),
        LogicalType::Float | LogicalType::Decimal { .. } => Some("number"),
        LogicalType::Bool => Some("boolean"),
        LogicalType::Date => Some("date"),
        LogicalType::Time => Some("time"),
        LogicalType::Timestamp => Some("timestamp"),
        LogicalType::Object => Some("object"),
        LogicalType::List => Some("array"),
    }
}

/// The ODCS equivalent of an [`Assertion`].
enum Translation {
    /// An entry of `logicalTypeOptions`.
    TypeOption(&'static str, Value),
    QualityRule(Value),
    /// The property's `required` or `unique` flag.
    PropertyFlag,
    Unsupported,
}

fn translate_assertion(assertion: Assertion, field: &Field) -> Translation {
    use Translation::{PropertyFlag, QualityRule, TypeOption, Unsupported};

    let logical_type = field.logical_type();
    match assertion {
        Assertion::NotNull | Assertion::Unique => PropertyFlag,
        // Options and quality rules need a `logicalType`.
        _ if logical_type == LogicalType::Any => Unsupported,
        Assertion::NotEmpty => PropertyFlag,
        Assertion::Bound { side, is_exclusive, value } => {
            TypeOption(get_bound_keyword(side, is_exclusive), value)
        }
        Assertion::MultipleOf(step) => TypeOption("multipleOf", step),
        Assertion::Length { side, limit } => get_size_keyword(side, logical_type)
            .map_or(Unsupported, |keyword| TypeOption(keyword, json!(limit))),
        Assertion::Pattern(pattern) => TypeOption("pattern", json!(pattern)),
        Assertion::Format(format) => TypeOption("format", json!(format.name())),
        Assertion::OneOf(_) if logical_type.is_nested() || field.in_list => Unsupported,
        Assertion::OneOf(values) => QualityRule(
            json!({"metric": "invalidValues", "arguments": {"validValues": values}, "mustBe": 0}),
        ),
        Assertion::JsonSchema(_) | Assertion::Opaque => Unsupported,
    }
}
