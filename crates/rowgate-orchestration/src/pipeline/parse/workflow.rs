//! Parses the workflow form: nodes that reference components, and edges between the nodes.

use rowgate::Error;
use rowgate_core::{ContractError, contract::Node};

use super::{COMMON_STAGE_KEYS, build_stage};
use crate::{
    pipeline::{
        graph::{Edge, EdgeCondition, Stage, StageIds, TriggerRule},
        requirement::Requirements,
        steps::{ParseContext, parse_code_block, parse_validation_node},
        template::Expression,
    },
    store::{DocumentKind, Store},
};

/// The keys of a node, in addition to [`COMMON_STAGE_KEYS`].
pub const NODE_KEYS: &[&str] = &["type", "component_ref"];

pub const EDGE_KEYS: &[&str] = &["source", "target", "condition", "id", "label"];

/// The names with which an edge's condition references the result of its source node.
const SOURCE_NODE_NAMES: &[&str] = &["valid", "pass_rate", "errors", "status", "output"];

/// The values of a node's `type`.
pub const NODE_TYPES: &[(&str, NodeType)] = &[
    ("codeblock", NodeType::CodeBlock),
    ("code_block", NodeType::CodeBlock),
    ("validation", NodeType::Validation),
];

/// The kind of component that a node references.
#[derive(Clone, Copy)]
pub enum NodeType {
    CodeBlock,
    Validation,
}

/// Parses the `nodes` and `edges` of the workflow `root`.
pub fn parse_stages(
    root: &Node,
    ids: &StageIds,
    context: &ParseContext<'_>,
) -> Result<Vec<Stage>, Error> {
    let mut stages = Vec::new();
    for node in get_list(root, "nodes") {
        stages.push(parse_node(node, root, context)?);
    }

    for edge in get_list(root, "edges") {
        edge.validate_keys(EDGE_KEYS)?;
        let source_index = ids.resolve_node(edge.require("source")?)?;
        let target = &mut stages[ids.resolve_node(edge.require("target")?)?];
        let condition = parse_edge_condition(edge, &mut target.requirements)?;
        target.incoming.push(Edge { source_index, condition });
    }
    Ok(stages)
}

fn get_list<'a>(root: &'a Node, key: &str) -> &'a [Node] {
    root.get_non_null(key).map_or(&[], Node::items)
}

fn parse_node(node: &Node, root: &Node, context: &ParseContext<'_>) -> Result<Stage, Error> {
    node.validate_keys(&[COMMON_STAGE_KEYS, NODE_KEYS].concat())?;
    let node_type = node.require("type")?.parse_choice("type of node", NODE_TYPES)?;
    let definition =
        find_component(node.require("component_ref")?, node_type, root, context.store)?;

    let mut requirements = Requirements::default();
    let (component, step) = match node_type {
        NodeType::CodeBlock => ("code", parse_code_block(&definition)?),
        NodeType::Validation => {
            let schemas = get_list(root, "schemas");
            ("validation", parse_validation_node(&definition, schemas, context, &mut requirements)?)
        }
    };
    let stage = build_stage(node, component, step, requirements)?;
    Ok(Stage { trigger_rule: TriggerRule::Edges, ..stage })
}

/// Returns the definition whose slug or id is `reference`, from the file `root` or else from `store`.
fn find_component(
    reference: &Node,
    node_type: NodeType,
    root: &Node,
    store: Option<&Store>,
) -> Result<Node, Error> {
    let (section, kind) = match node_type {
        NodeType::CodeBlock => ("code_blocks", DocumentKind::CodeBlock),
        NodeType::Validation => ("validations", DocumentKind::Component),
    };
    let name = reference.text()?;
    let local_components = get_list(root, section);

    for component in local_components {
        if iter_component_names(component).any(|candidate| candidate == name) {
            return Ok(component.clone());
        }
    }
    if let Some(store) = store
        && let Some(source) = store.find_document_source(kind, name)?
    {
        return Ok(Node::parse(source)?);
    }

    let error = reference
        .error(format!("`{name}` is neither in this file's `{section}` nor in the store"))
        .with_suggestion(name, local_components.iter().flat_map(iter_component_names));
    Err(error.into())
}

/// Iterates over the slug and the id of `component`.
fn iter_component_names(component: &Node) -> impl Iterator<Item = &str> {
    ["slug", "id"].into_iter().filter_map(|key| component.get(key)?.text().ok())
}

/// Parses the `condition` of `edge`. An empty string counts as no condition.
fn parse_edge_condition(
    edge: &Node,
    requirements: &mut Requirements,
) -> Result<Option<EdgeCondition>, ContractError> {
    let Some(node) = edge.get_non_null("condition") else { return Ok(None) };
    let text = node.text()?;
    if text.is_empty() {
        return Ok(None);
    }
    let expression = Expression::parse_condition(node, SOURCE_NODE_NAMES, requirements)?;
    Ok(Some(EdgeCondition { expression, text: text.to_owned() }))
}
