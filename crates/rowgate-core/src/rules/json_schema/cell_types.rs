//! The types that a JSON Schema expects of each top-level property, by which untyped table cells are read.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use jsonschema::{Draft, Registry, Uri, Validator};
use serde_json::{Value as Json, json};

use crate::{
    batch::normalize_column_name,
    formatting::format_list,
    json::{
        parse_json_tag,
        tree::{Node, Token, Tree},
    },
    types::{Tag, Value, number::is_json_number},
};

const NUMBER_KEYWORDS: &[&str] =
    &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];

/// The expected types of every column of a table.
pub struct CellTypes {
    /// One entry for each subschema that applies to the record itself.
    record_schemas: Vec<RecordSchema>,
    /// From `unevaluatedProperties`, for a column that no other keyword covers.
    unevaluated: Option<ExpectedTypes>,
    /// The names under `properties` and `required`.
    declared_names: IndexSet<String>,
}

/// The expected types that one subschema of the record declares for its properties.
#[derive(Default)]
struct RecordSchema {
    properties: HashMap<String, ExpectedTypes>,
    /// Each validator accepts the names that match one of `patternProperties`.
    patterns: Vec<(Validator<Tree>, ExpectedTypes)>,
    additional: Option<ExpectedTypes>,
}

/// The types that any subschema of a property mentions.
#[derive(Clone, Copy, Default)]
pub struct ExpectedTypes {
    null: bool,
    boolean: bool,
    number: bool,
    string: bool,
    container: bool,
    /// Whether a subschema has one of [`NUMBER_KEYWORDS`].
    has_number_keyword: bool,
}

/// A subschema, and the base URI of its references.
#[derive(Clone)]
struct Subschema<'a> {
    contents: &'a Json,
    base_uri: Uri<String>,
}

/// Follows references across all the documents of a schema.
struct SchemaWalker<'a> {
    registry: &'a Registry<'a>,
    draft: Draft,
}

impl<'a> SchemaWalker<'a> {
    /// Applies the `$id` of `contents`, if it has one.
    fn enter_subschema(&self, contents: &'a Json, parent_base_uri: &Uri<String>) -> Subschema<'a> {
        let resolver = self.registry.resolver(parent_base_uri.clone());
        let base_uri = match resolver.in_subresource(self.draft.create_resource_ref(contents)) {
            Ok(resolver) => (*resolver.base_uri()).clone(),
            Err(_) => parent_base_uri.clone(),
        };
        Subschema { contents, base_uri }
    }

    fn resolve_reference(&self, schema: &Subschema<'a>, keyword: &str) -> Option<Subschema<'a>> {
        let reference = schema.contents[keyword].as_str()?;
        let target = self.registry.resolver(schema.base_uri.clone()).lookup(reference).ok()?;
        let base_uri = (*target.resolver().base_uri()).clone();
        Some(Subschema { contents: target.contents(), base_uri })
    }

    /// Returns `schema` and every subschema that applies to the same value.
    fn list_applied_schemas(&self, schema: Subschema<'a>) -> Vec<Subschema<'a>> {
        let mut applied = Vec::new();
        let mut visited = HashSet::new();
        let mut pending = vec![schema];
        while let Some(schema) = pending.pop() {
            let contents = schema.contents;
            if !visited.insert(std::ptr::from_ref(contents)) {
                continue;
            }
            let mut children: Vec<&Json> = Vec::new();
            for keyword in ["allOf", "anyOf", "oneOf"] {
                children.extend(contents[keyword].as_array().into_iter().flatten());
            }
            for keyword in ["if", "then", "else", "not"] {
                children.extend(contents.get(keyword));
            }
            for keyword in ["dependencies", "dependentSchemas"] {
                children.extend(list_members(&contents[keyword]).map(|(_, child)| child));
            }
            for child in children {
                pending.push(self.enter_subschema(child, &schema.base_uri));
            }
            for keyword in ["$ref", "$dynamicRef"] {
                pending.extend(self.resolve_reference(&schema, keyword));
            }
            applied.push(schema);
        }
        applied
    }

    fn collect_types(&self, property: &'a Json, parent: &Subschema<'a>) -> ExpectedTypes {
        let mut types = ExpectedTypes::default();
        for schema in self.list_applied_schemas(self.enter_subschema(property, &parent.base_uri)) {
            types.add_keywords(schema.contents);
        }
        types
    }
}

fn list_members(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}

impl CellTypes {
    /// `registry` contains `root` under `base_uri`, and every document that it refers to.
    pub fn new(root: &Json, base_uri: &Uri<String>, registry: &Registry<'_>, draft: Draft) -> Self {
        let walker = SchemaWalker { registry, draft };
        let mut cell_types =
            Self { record_schemas: Vec::new(), unevaluated: None, declared_names: IndexSet::new() };
        for schema in walker.list_applied_schemas(walker.enter_subschema(root, base_uri)) {
            let contents = schema.contents;
            let mut record_schema = RecordSchema::default();
            for (name, property) in list_members(&contents["properties"]) {
                let types = walker.collect_types(property, &schema);
                record_schema.properties.insert(name.clone(), types);
                cell_types.declared_names.insert(name.clone());
            }
            let required = contents["required"].as_array().into_iter().flatten();
            cell_types.declared_names.extend(required.filter_map(Json::as_str).map(str::to_owned));
            for (pattern, property) in list_members(&contents["patternProperties"]) {
                // Only a pattern in a subschema that the validator ignores can fail to compile.
                if let Ok(matcher) =
                    jsonschema::options_for::<Tree>().build(&json!({"pattern": pattern}))
                {
                    record_schema.patterns.push((matcher, walker.collect_types(property, &schema)));
                }
            }
            let collect_types_under = |keyword: &str| {
                let property = contents.get(keyword).filter(|property| has_keywords(property))?;
                Some(walker.collect_types(property, &schema))
            };
            record_schema.additional = collect_types_under("additionalProperties");
            if let Some(types) = collect_types_under("unevaluatedProperties") {
                cell_types.unevaluated.get_or_insert_default().merge(types);
            }
            cell_types.record_schemas.push(record_schema);
        }
        cell_types
    }

    /// Returns `None` if no subschema applies to `column`.
    pub fn get_expected_types(&self, column: &str) -> Option<ExpectedTypes> {
        let mut expected: Option<ExpectedTypes> = None;
        for schema in &self.record_schemas {
            let mut matches: Vec<_> = schema.properties.get(column).into_iter().collect();
            for (matcher, types) in &schema.patterns {
                if matcher.is_valid(Node(&[Token::string(column)])) {
                    matches.push(types);
                }
            }
            if matches.is_empty() {
                matches.extend(&schema.additional);
            }
            for types in matches {
                expected.get_or_insert_default().merge(*types);
            }
        }
        expected.or(self.unevaluated)
    }

    /// Returns a message if a table with `columns` would bypass the schema's constraints.
    pub fn describe_header_mismatch(&self, columns: &[String]) -> Option<String> {
        let present: HashSet<&String> = columns.iter().collect();
        let absent_properties: HashMap<String, &String> = self
            .declared_names
            .iter()
            .filter(|name| !present.contains(name))
            .map(|name| (normalize_column_name(name), name))
            .collect();
        for column in columns.iter().filter(|column| !self.declared_names.contains(*column)) {
            if let Some(property) = absent_properties.get(&normalize_column_name(column)) {
                return Some(format!(
                    "the column `{column}` does not match the schema's property `{property}`; JSON Schema compares names exactly"
                ));
            }
        }
        let is_checked = |column: &String| {
            self.declared_names.contains(column) || self.get_expected_types(column).is_some()
        };
        let has_patterns = self.record_schemas.iter().any(|schema| !schema.patterns.is_empty());
        let selects_columns = has_patterns || !self.declared_names.is_empty();
        if !selects_columns || columns.iter().any(is_checked) {
            return None;
        }
        Some(format!(
            "none of the schema's properties is a column (properties: {}; columns: {})",
            format_list(self.declared_names.iter().map(String::as_str)),
            format_list(columns.iter().map(String::as_str))
        ))
    }
}

fn has_keywords(schema: &Json) -> bool {
    schema.as_object().is_some_and(|keywords| !keywords.is_empty())
}

impl ExpectedTypes {
    fn add_keywords(&mut self, schema: &Json) {
        let type_names = match &schema["type"] {
            Json::Array(names) => names.as_slice(),
            name => std::slice::from_ref(name),
        };
        for name in type_names.iter().filter_map(Json::as_str) {
            match name {
                "null" => self.null = true,
                "boolean" => self.boolean = true,
                "number" | "integer" => self.number = true,
                "string" => self.string = true,
                "object" | "array" => self.container = true,
                _ => {}
            }
        }
        for choice in schema["enum"].as_array().into_iter().flatten().chain(schema.get("const")) {
            self.boolean |= choice.is_boolean();
            self.number |= choice.is_number();
            self.string |= choice.is_string();
        }
        self.has_number_keyword |= NUMBER_KEYWORDS.iter().any(|key| schema.get(key).is_some());
    }

    fn merge(&mut self, other: Self) {
        self.null |= other.null;
        self.boolean |= other.boolean;
        self.number |= other.number;
        self.string |= other.string;
        self.container |= other.container;
        self.has_number_keyword |= other.has_number_keyword;
    }

    /// Converts a cell to the JSON value to validate. An empty cell is omitted, unless null is expected.
    pub fn convert_cell<'a>(&self, value: Value<'a>) -> Option<Value<'a>> {
        if value.tag.is_absent() {
            return (value.tag == Tag::Null && self.null).then_some(value);
        }
        if !value.tag.is_untyped() {
            return Some(value);
        }
        let text = value.text;
        let expects_number = if self.string {
            self.number && self.has_number_keyword
        } else {
            self.number || self.has_number_keyword
        };
        if expects_number && is_json_number(text.as_bytes()) {
            return Some(Value::new(Tag::Number, text));
        }
        if self.string {
            return Some(value);
        }
        if self.boolean {
            for literal in ["true", "false"] {
                if text.eq_ignore_ascii_case(literal) {
                    return Some(Value::new(Tag::Bool, literal));
                }
            }
        }
        if self.container
            && let Some(tag) = parse_json_tag(text)
            && tag.is_nested()
        {
            return Some(Value::new(tag, text));
        }
        Some(value)
    }
}
