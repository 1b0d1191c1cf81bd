//! `schema_validate`: validates a JSON value against a JSON Schema.

use std::sync::Arc;

use rowgate::Error;
use rowgate_core::{
    ContractError,
    batch::FailureDetail,
    contract::{Node, Resolver},
    formatting::format_count,
    result::Status,
    rules::JsonSchema,
};
use rowgate_io::FileResolver;

use super::{Config, MAX_LISTED_ERRORS, Step, StepOutcome, format_failure};
use crate::pipeline::{context::StageContext, template::Template, value::Json};

struct SchemaValidateStep {
    data: Template,
    schema: JsonSchema,
    /// Whether an error fails the stage.
    is_strict: bool,
    /// Whether to report every error, rather than only the first.
    collects_all_errors: bool,
}

/// Compiles `node`, which is an inline JSON Schema or its location.
pub fn compile_schema(node: &Node) -> Result<JsonSchema, ContractError> {
    let resolver: Arc<dyn Resolver> = Arc::new(FileResolver);
    JsonSchema::from_node(node, &resolver)
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&[
        "data",
        "schema",
        "json_schema",
        "strict",
        "collect_errors",
        "collect_all_errors",
    ])?;
    let data = config.parse_template(&["data"])?;
    let schema_node = config.require_any(&["schema", "json_schema"])?;
    config.declare_definition_file(schema_node);

    Ok(Box::new(SchemaValidateStep {
        data,
        schema: compile_schema(schema_node)?,
        is_strict: config.parse_flag("strict", true)?,
        collects_all_errors: config.parse_flag("collect_errors", true)?
            && config.parse_flag("collect_all_errors", true)?,
    }))
}

impl Step for SchemaValidateStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let data = context.render_value(&self.data)?;
        let mut errors = self.schema.list_errors(&data.to_tokens(), "");
        if !self.collects_all_errors {
            errors.truncate(1);
        }
        // An item with `omitted_count` stands for that many errors past the limit.
        let error_count: u64 = errors.iter().map(|error| error.omitted_count.unwrap_or(1)).sum();

        let mut outcome = StepOutcome::from_output(Json::object([
            ("valid", Json::Bool(errors.is_empty())),
            ("data", data),
            ("errors", errors.iter().map(to_error_object).collect()),
            ("error_count", Json::number(error_count)),
        ]));
        if !errors.is_empty() {
            outcome.status = Status::from_passed(!self.is_strict);
            outcome.message = format!("{} against the schema", format_count(error_count, "error"));
            outcome.errors = errors.iter().take(MAX_LISTED_ERRORS).map(describe_error).collect();
        }
        Ok(outcome)
    }
}

fn to_error_object(error: &FailureDetail) -> Json {
    let members = [
        ("path", &error.field),
        ("message", &error.reason),
        ("code", &error.code),
        ("value", &error.value),
    ];
    Json::object(members.map(|(name, text)| (name, text.as_ref().map_or(Json::Null, Json::text))))
}

fn describe_error(error: &FailureDetail) -> String {
    let reason = error.reason.as_deref().unwrap_or_default();
    format_failure(reason, error.value.as_deref().unwrap_or_default())
}
