//! Parses a pipeline or a workflow into a [`Graph`].

mod pipeline;
mod workflow;

use std::{path::Path, time::Duration};

use rowgate::{Error, runtime::cancellation::parse_duration};
use rowgate_core::{
    ContractError,
    contract::{
        Node,
        schema::{build_enum_schema, build_object_schema},
    },
};
use serde_json::{Value, json};

use super::{
    graph::{Graph, Output, Stage, StageIds, TriggerRule},
    requirement::Requirements,
    steps::{COMPONENTS, ParseContext, Step},
    template::Template,
};

/// The top-level keys of both forms. Those from `id` on are metadata, and do not affect a run.
const COMMON_FILE_KEYS: &[&str] = &[
    "name",
    "slug",
    "output",
    "output_stage_id",
    "input_schema",
    "vars",
    "connections",
    "validations",
    "actions",
    "schemas",
    "code_blocks",
    "trigger_type",
    "trigger_config",
    "id",
    "version",
    "description",
    "tags",
    "category",
    "output_schema",
    "$schema",
];

/// The keys that a pipeline's stage and a workflow's node share.
const COMMON_STAGE_KEYS: &[&str] =
    &["id", "label", "name", "description", "position", "timeout", "timeout_ms", "retries"];

/// Parses the file `root`, which is a workflow if it has `nodes` and otherwise a pipeline.
pub fn parse_graph(root: &Node, context: &ParseContext<'_>) -> Result<Graph, Error> {
    let is_workflow = root.get("nodes").is_some();
    let graph_keys: &[&str] = if is_workflow { &["nodes", "edges"] } else { &["stages"] };
    root.validate_keys(&[COMMON_FILE_KEYS, graph_keys].concat())?;

    let stage_list = root.require(graph_keys[0])?;
    let ids = StageIds::from_list(stage_list)?;
    let stages = if is_workflow {
        workflow::parse_stages(root, &ids, context)?
    } else {
        pipeline::parse_stages(stage_list, &ids, context)?
    };

    let output = parse_output(root, &ids)?;
    Ok(Graph::new(parse_name(root)?, stages, output, &ids, &context.loader.variables)?)
}

fn parse_output(root: &Node, ids: &StageIds) -> Result<Output, ContractError> {
    if let Some(node) = root.get_non_null("output") {
        let mut requirements = Requirements::default();
        let template = Template::compile(node, &mut requirements)?;
        return Ok(Output::Template(template, requirements));
    }
    match root.get_non_null("output_stage_id") {
        Some(id) => Ok(Output::Stage(ids.resolve_node(id)?)),
        None => Ok(Output::Last),
    }
}

fn parse_name(root: &Node) -> Result<String, ContractError> {
    if let Some(name) = root.get_non_null("slug").or(root.get_non_null("name")) {
        return Ok(name.text()?.to_owned());
    }
    let file_stem = Path::new(&root.span.file.name).file_stem().unwrap_or_default();
    Ok(file_stem.to_string_lossy().into_owned())
}

/// Builds a stage from the [`COMMON_STAGE_KEYS`] of `node`. It has no dependencies yet.
fn build_stage(
    node: &Node,
    component: &'static str,
    step: Box<dyn Step>,
    requirements: Requirements,
) -> Result<Stage, ContractError> {
    let id = node.require("id")?;
    let label = node.get_non_null("label").or(node.get_non_null("name"));
    Ok(Stage {
        id: id.text()?.to_owned(),
        label: label.map(Node::text).transpose()?.map(str::to_owned),
        component,
        step,
        incoming: Vec::new(),
        trigger_rule: TriggerRule::AllPassed,
        when: None,
        timeout: parse_timeout(node)?,
        retries: node.get_non_null("retries").map_or(Ok(0), Node::parse_usize)?,
        requirements,
        span: id.span.clone(),
    })
}

fn parse_timeout(stage: &Node) -> Result<Option<Duration>, ContractError> {
    if let Some(timeout) = stage.get_non_null("timeout") {
        return parse_duration(timeout).map(Some);
    }
    let Some(milliseconds) = stage.get_non_null("timeout_ms") else { return Ok(None) };
    Ok(Some(Duration::from_millis(milliseconds.parse_usize()? as u64)))
}

/// Builds the JSON Schema of a pipeline or workflow file. `build_section_schema` describes the
/// keys that it shares with a definitions file.
pub fn build_pipeline_schema(build_section_schema: fn(&str) -> Value) -> Result<Value, Error> {
    let keys = [COMMON_FILE_KEYS, &["stages", "nodes", "edges"]].concat();
    Ok(build_object_schema(keys, |key| match key {
        "stages" => build_list_schema(&[COMMON_STAGE_KEYS, pipeline::STAGE_KEYS].concat()),
        "nodes" => build_list_schema(&[COMMON_STAGE_KEYS, workflow::NODE_KEYS].concat()),
        "edges" => build_list_schema(workflow::EDGE_KEYS),
        _ => build_section_schema(key),
    }))
}

/// Builds the schema of a list of stages, nodes or edges that may have `item_keys`.
fn build_list_schema(item_keys: &[&str]) -> Value {
    let item_schema = build_object_schema(item_keys.iter().copied(), |key| match key {
        "component" => {
            let names: Vec<_> = COMPONENTS.iter().map(|(name, _)| *name).collect();
            json!({"type": "string", "examples": names})
        }
        "type" => build_enum_schema(workflow::NODE_TYPES.iter().map(|(name, _)| *name)),
        _ => json!({}),
    });
    json!({"type": "array", "items": item_schema})
}
