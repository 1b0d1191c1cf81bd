//! Parses the pipeline form: stages that each have a component and a list of dependencies.

use rowgate::Error;
use rowgate_core::{ContractError, contract::Node};

use super::{COMMON_STAGE_KEYS, build_stage};
use crate::pipeline::{
    graph::{Edge, Stage, StageIds, TriggerRule},
    requirement::Requirements,
    steps::{COMPONENTS, Config, ParseContext, StepParser},
    template::Expression,
};

/// The keys of a stage, in addition to [`COMMON_STAGE_KEYS`].
pub const STAGE_KEYS: &[&str] =
    &["component", "component_type", "config", "depends_on", "run_on", "when"];

/// The values of `run_on`.
const TRIGGER_RULES: &[(&str, TriggerRule)] = &[
    ("success", TriggerRule::AllPassed),
    ("failure", TriggerRule::Failure),
    ("always", TriggerRule::Always),
];

/// Parses each item of the `stages` list.
pub fn parse_stages(
    list: &Node,
    ids: &StageIds,
    context: &ParseContext<'_>,
) -> Result<Vec<Stage>, Error> {
    list.items().iter().map(|node| parse_stage(node, ids, context)).collect()
}

fn parse_stage(node: &Node, ids: &StageIds, context: &ParseContext<'_>) -> Result<Stage, Error> {
    node.validate_keys(&[COMMON_STAGE_KEYS, STAGE_KEYS].concat())?;
    let (component, parse_step) = find_component(node)?;

    // Without a `config`, an error about a missing key points at the stage's id.
    let empty_config = node.require("id")?.with_map([]);
    let config_node = node.get_non_null("config").unwrap_or(&empty_config);
    let mut requirements = Requirements::default();
    let step =
        parse_step(&mut Config { node: config_node, requirements: &mut requirements, context })?;

    let mut stage = build_stage(node, component, step, requirements)?;
    for id in node.get_non_null("depends_on").map_or(&[][..], Node::items) {
        stage.incoming.push(Edge { source_index: ids.resolve_node(id)?, condition: None });
    }
    if let Some(run_on) = node.get_non_null("run_on") {
        stage.trigger_rule = run_on.parse_choice("choice", TRIGGER_RULES)?;
        if stage.trigger_rule == TriggerRule::Failure && stage.incoming.is_empty() {
            let error = run_on
                .error("`run_on: failure` requires `depends_on`")
                .with_help("list the stages whose failure should trigger this stage");
            return Err(error.into());
        }
    }
    if let Some(when) = node.get_non_null("when") {
        stage.when = Some(Expression::parse_condition(when, &[], &mut stage.requirements)?);
    }
    Ok(stage)
}

/// Returns the entry of [`COMPONENTS`] that the stage `node` names. `-` may be written for `_`.
fn find_component(node: &Node) -> Result<(&'static str, StepParser), ContractError> {
    let name = match node.get("component_type") {
        Some(name) => name,
        None => node.require("component")?,
    };
    let choices: Vec<_> = COMPONENTS.iter().map(|component| (component.0, *component)).collect();
    name.with_text(&name.text()?.replace('-', "_")).parse_choice("component", &choices)
}
