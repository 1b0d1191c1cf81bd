//! Compiles JSON Schemas with the `jsonschema` crate, and validates records and fields against them.

mod cell_types;
mod errors;
mod retriever;

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use jsonschema::{Draft, Registry, Validator};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

pub use self::errors::is_schema_reason;
use self::{
    cell_types::{CellTypes, ExpectedTypes},
    errors::list_failure_details,
    retriever::SchemaRetriever,
};
use super::{MAX_FAILURES_PER_RECORD, RecordEvaluator, RuleOutcome, schema_source::SchemaSource};
use crate::{
    batch::{Body, FailureDetail, Objects},
    contract::{self, Resolver},
    convert::{ConvertedBatch, write_field},
    diagnostics::{ContractError, SourceFile},
    fields::{FieldId, Fields},
    json::{
        self, ObjectWriter,
        tree::{Node, Token, Tree, tokenize, tokenize_from_index},
    },
    records::{CleanRows, Row, Rows},
};

/// The maximum number of errors that a pipeline lists for one value, which may contain a whole data set.
const MAX_PIPELINE_ERRORS: usize = 10_000;

/// The characters that are percent-encoded in a base URI.
const PATH_ESCAPE_SET: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b':').remove(b'.').remove(b'-').remove(b'_');

type Failures = Vec<(usize, Option<Box<FailureDetail>>)>;

/// A compiled JSON Schema.
pub struct JsonSchema {
    validator: Validator<Tree>,
    /// The field to validate, or `None` for the whole record.
    field_id: Option<FieldId>,
    is_array_schema: bool,
    cell_types: CellTypes,
}

impl JsonSchema {
    pub(super) fn new(
        file: &SourceFile,
        field_id: Option<FieldId>,
        resolver: &Arc<dyn Resolver>,
    ) -> Result<Self, String> {
        let schema: Value = serde_json::from_str(&file.text)
            .map_err(|error| format!("{} is not valid JSON: {error}", file.name))?;
        let base_uri =
            utf8_percent_encode(&resolver.to_uri(&file.name), PATH_ESCAPE_SET).to_string();
        let retriever = SchemaRetriever::new(resolver.clone(), &file.name, &schema);

        let mut options = jsonschema::options_for::<Tree>()
            .should_validate_formats(true)
            .with_base_uri(base_uri.clone())
            .with_retriever(retriever.clone());
        if schema.get("$schema").is_none() {
            options = options.with_draft(Draft::Draft7);
        }
        let validator =
            options.build(&schema).map_err(|error| match error.instance_path().as_str() {
                "" => format!("{} is not a valid schema: {error}", file.name),
                pointer => format!("{} is not a valid schema: at {pointer}, {error}", file.name),
            })?;

        let cell_types = find_cell_types(&schema, &base_uri, validator.draft(), retriever)
            .map_err(|error| format!("{} is not a valid schema: {error}", file.name))?;
        Ok(Self { validator, field_id, is_array_schema: schema["type"] == "array", cell_types })
    }

    /// Compiles the schema that `node` contains, or whose location it contains.
    pub fn from_node(
        node: &contract::Node,
        resolver: &Arc<dyn Resolver>,
    ) -> Result<Self, ContractError> {
        SchemaSource::load(node, resolver)?.compile_json_schema(None)
    }

    /// Lists the errors in one value of a pipeline. `path` prefixes the path of each error.
    pub fn list_errors(&self, tokens: &[Token<'_>], path: &str) -> Vec<FailureDetail> {
        self.validate_value(tokens, path, MAX_PIPELINE_ERRORS)
    }

    fn validate_value(
        &self,
        tokens: &[Token<'_>],
        path: &str,
        max_count: usize,
    ) -> Vec<FailureDetail> {
        if self.validator.is_valid(Node(tokens)) {
            return Vec::new();
        }
        list_failure_details(&self.validator, Node(tokens), path, max_count)
    }

    /// Appends a failure of `slot` for each error in `tokens`.
    fn validate_tokens(
        &self,
        tokens: &[Token<'_>],
        slot: usize,
        path: &str,
        failed: &mut Failures,
    ) {
        for detail in self.validate_value(tokens, path, MAX_FAILURES_PER_RECORD) {
            failed.push((slot, Some(Box::new(detail))));
        }
    }

    fn validate_json(&self, json: &[u8], slot: usize, path: &str, failed: &mut Failures) {
        let json = String::from_utf8_lossy(json);
        let mut tokens = Vec::new();
        tokenize(&json, &mut tokens);
        self.validate_tokens(&tokens, slot, path, failed);
    }

    fn evaluate_field(
        &self,
        field_id: FieldId,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> RuleOutcome {
        let values = data.values(field_id);
        let scope = data.filter_converted_rows(&[field_id], scope);
        let (slots, checked) =
            RuleOutcome::restrict_to_scope(values, &values.column.present, &scope);

        let mut failed = Vec::new();
        let mut json = Vec::new();
        for slot in slots.set_indices() {
            json.clear();
            write_field(data, field_id, slot, true, &mut json);
            self.validate_json(&json, slot, &data.format_path(field_id, slot), &mut failed);
        }
        RuleOutcome { checked, failed }
    }

    fn evaluate_objects(
        &self,
        objects: &Objects,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> RuleOutcome {
        let mut failed = Vec::new();
        let mut tokens = Vec::new();
        for row in scope.set_indices() {
            if !tokenize_from_index(&objects.token_index, row, &data.batch.text, &mut tokens) {
                tokenize(data.batch.record_text(row), &mut tokens);
            }
            self.validate_tokens(&tokens, row, "", &mut failed);
        }
        RuleOutcome { checked: scope.clone(), failed }
    }

    fn evaluate_table(&self, data: &ConvertedBatch<'_>, scope: &BooleanBuffer) -> RuleOutcome {
        let checked = data.filter_converted_rows(data.fields.top_level(), scope);
        let records = CleanRows::from_converted(data, &checked, true);
        let mut columns = Vec::new();
        for name in records.header().names {
            let types = self.cell_types.get_expected_types(&name).unwrap_or_default();
            columns.push((name, types));
        }

        let mut failed = Vec::new();
        let mut json = Vec::new();
        let mut rows = checked.set_indices();
        records.visit_rows(None, &mut |record| {
            let (Row::Values(values), Some(row)) = (record, rows.next()) else { return };
            json.clear();
            write_row(&columns, values, &mut json);
            self.validate_json(&json, row, "", &mut failed);
        });
        RuleOutcome { checked: checked.clone(), failed }
    }
}

impl RecordEvaluator for JsonSchema {
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let mut outcome = match (self.field_id, &data.batch.body) {
            (Some(field_id), _) => self.evaluate_field(field_id, data, scope),
            (None, Body::Objects(objects)) => self.evaluate_objects(objects, data, scope),
            (None, Body::Table(_)) => self.evaluate_table(data, scope),
        };

        let reads_sensitive = match self.field_id {
            Some(field_id) => data.fields[field_id].sensitive,
            None => data.fields.has_sensitive(),
        };
        if reads_sensitive {
            for detail in outcome.failed.iter_mut().filter_map(|(_, detail)| detail.as_mut()) {
                redact_detail(detail, data.fields);
            }
        }
        Ok(outcome)
    }

    fn describe_header_mismatch(&self, data: &ConvertedBatch<'_>) -> Option<String> {
        if self.field_id.is_some() || !matches!(data.batch.body, Body::Table(_)) {
            return None;
        }
        let rows = data.batch.readable_mask();
        let header = CleanRows::from_converted(data, &rows, true).header();
        self.cell_types.describe_header_mismatch(&header.names)
    }

    fn expects_array(&self) -> bool {
        self.is_array_schema
    }
}

/// Removes the reason, the value and any undeclared path, since they can contain object keys from the data.
fn redact_detail(detail: &mut FailureDetail, fields: &Fields) {
    if detail.omitted_count.is_some() {
        return;
    }
    let is_public_field =
        |path: &String| fields.find_by_path(path).is_some_and(|id| !fields[id].sensitive);
    *detail = FailureDetail {
        code: detail.code.take(),
        field: detail.field.take().filter(is_public_field),
        ..FailureDetail::default()
    };
}

fn find_cell_types(
    schema: &Value,
    base_uri: &str,
    draft: Draft,
    retriever: SchemaRetriever,
) -> Result<CellTypes, jsonschema::ReferencingError> {
    let registry = Registry::new()
        .retriever(retriever)
        .draft(draft)
        .add(base_uri, draft.create_resource_ref(schema))?
        .skip_ignored_conditionals()
        .prepare()?;
    Ok(CellTypes::new(schema, &jsonschema::uri::from_str(base_uri)?, &registry, draft))
}

/// Writes a table row as a JSON object. `columns` has each column's name and expected types.
fn write_row(
    columns: &[(String, ExpectedTypes)],
    values: &[crate::types::Value<'_>],
    out: &mut Vec<u8>,
) {
    let mut object = ObjectWriter::open(out);
    for ((name, types), value) in columns.iter().zip(values) {
        if let Some(value) = types.convert_cell(*value) {
            json::write_value(object.start_member(name), value);
        }
    }
    object.close();
}
