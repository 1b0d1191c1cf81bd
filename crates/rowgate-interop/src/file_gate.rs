//! Imports a file gate: a pipeline configuration that names the schema of its input files.

use rowgate_core::{
    Contract, ContractError,
    contract::{Node, Variables},
};

use crate::{Entries, parse_translated};

/// The variable that specifies the deployment environment, which selects a file gate's schema bucket.
pub const ENVIRONMENT_VARIABLE: &str = "ROWGATE_ENVIRONMENT";

/// Each `sourceFileFormat`, and Rowgate's name for it.
const FILE_FORMATS: &[(&str, &str)] = &[
    ("json", "json"),
    ("jsonl", "jsonl"),
    ("ndjson", "jsonl"),
    ("xml", "xml"),
    ("csv", "csv"),
    ("parquet", "parquet"),
];

pub(crate) fn is_file_gate_document(root: &Node) -> bool {
    root.get("pipelineName").is_some() || root.get("dataQuality").is_some()
}

/// Imports the name, the schema and the input format. Other keys belong to other tools and are ignored.
pub(crate) fn import_file_gate(
    root: &Node,
    variables: &Variables,
) -> Result<Contract, ContractError> {
    let input_format = root.parse_key("sourceFileFormat", |format| {
        format.with_text(&format.text()?.to_lowercase()).parse_choice("format", FILE_FORMATS)
    })?;
    let schema = root.require("dataQuality")?.require("validationSchema")?;

    let mut entries = Entries::new();
    if let Some(name) = root.get("pipelineName") {
        entries.push(("name", name.clone()));
    }
    entries.push(("schema", schema.with_text(&resolve_schema_url(schema, variables)?)));
    Ok(Contract { input_format, ..parse_translated(&root.with_map(entries), variables)? })
}

fn resolve_schema_url(schema: &Node, variables: &Variables) -> Result<String, ContractError> {
    let name = schema.text()?;
    if name.contains("://") {
        return Ok(name.to_owned());
    }

    let environment = variables.get(ENVIRONMENT_VARIABLE).map_err(|_| {
        schema
            .error(format!("the bucket of the schema `{name}` depends on the environment"))
            .with_help(format!("pass --environment, or set {ENVIRONMENT_VARIABLE}"))
    })?;
    Ok(format!("s3://{environment}-config/validation-schema/{name}"))
}
