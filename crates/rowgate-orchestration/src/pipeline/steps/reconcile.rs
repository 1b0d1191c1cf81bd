//! `reconcile`: runs a source-to-target validation from the store or from the pipeline's file.

use rowgate::Error;
use rowgate_core::{ContractError, contract::Node, result::Status};

use super::{
    Config, Step, StepOutcome,
    action::{describe_failed_actions, parse_definition_code},
};
use crate::{
    pipeline::{
        access::PlannedAccess, context::StageContext, requirement::Requirement, value::Json,
    },
    reconcile::{Sides, ValidationResult},
    store::DefinitionKind,
};

struct ReconcileStep {
    code: String,
    sides: Sides,
    with_actions: bool,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&["code", "side", "act"])?;
    let code = parse_definition_code(config, DefinitionKind::Validation)?;
    let sides = config.node.get_non_null("side").map_or(Ok(Sides::Both), parse_sides)?;
    let with_actions = config.parse_flag("act", false)?;

    if let Some(store) = config.context.store {
        let span = &config.node.require("code")?.span;
        for access in PlannedAccess::list_for_validation(&store.require_validation(&code)?, sides) {
            config.requirements.add(Requirement::Access(access), span.clone());
        }
    }
    Ok(Box::new(ReconcileStep { code, sides, with_actions }))
}

/// Parses `left`, `right` or `both`, case-insensitively.
fn parse_sides(node: &Node) -> Result<Sides, ContractError> {
    let choices = [Sides::Left, Sides::Right, Sides::Both].map(|sides| (sides.as_str(), sides));
    node.with_text(&node.text()?.to_lowercase()).parse_choice("side", &choices)
}

impl Step for ReconcileStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let chain =
            context.create_runner()?.reconcile(&self.code, self.sides, self.with_actions)?;
        let status = chain.validation_status();
        let first_row = chain.validations.first().map(|result| &result.row);

        let mut outcome = StepOutcome {
            // A pending result has measured its side, which is all that this stage had to do.
            status: if status == Status::Pending { Status::Passed } else { status },
            has_failed_action: chain.has_failed_action(),
            ..StepOutcome::from_output(Json::from_serialize(&first_row))
        };
        // Report the validation in the chain that determined the status.
        if let Some(result) = chain.validations.iter().find(|result| result.row.status == status) {
            outcome.message = format!("{}: {}", result.row.code, result.row.message);
            outcome.errors = describe_differences(result);
        }
        outcome.errors.extend(describe_failed_actions(&chain));
        Ok(outcome)
    }

    fn is_bulk(&self) -> bool {
        true
    }
}

fn describe_differences(result: &ValidationResult) -> Vec<String> {
    let mut lines = Vec::new();
    // The result's message already describes the first mismatch.
    for mismatch in result.mismatches.iter().skip(1) {
        lines.push(format!(
            "{}: {} on the left, {} on the right",
            mismatch.format_subject(),
            mismatch.left,
            mismatch.right
        ));
    }
    if let Some(diff) = &result.diff {
        lines.extend(diff.format_lines());
    }
    lines
}
