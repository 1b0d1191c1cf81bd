//! `action`: runs the actions of one code, from the store or from the pipeline's file.

use rowgate::{Error, recordable::Recordable};
use rowgate_core::result::Status;

use super::{Config, Step, StepOutcome};
use crate::{
    actions::{ActionPayload, FailurePolicy, Outcome, find_missing_definitions},
    pipeline::{context::StageContext, template::Template, value::Json},
    store::{DefinitionKind, Store},
};

struct ActionStep {
    code: String,
    /// The default is a list of the failures of the stage's ancestors.
    message: Option<Template>,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&["code", "message"])?;
    let code = parse_definition_code(config, DefinitionKind::Action)?;
    let message = config.parse_optional_template(config.node.get("message"))?;
    Ok(Box::new(ActionStep { code, message }))
}

/// Returns the `code` of `config`, which names a validation or an action. Fails unless every
/// definition in its chain exists.
pub fn parse_definition_code(config: &Config<'_>, kind: DefinitionKind) -> Result<String, Error> {
    let node = config.node.require("code")?;
    let code = node.text()?.to_owned();
    let Some(store) = config.context.store else {
        let message = format!(
            "this file defines no {} `{code}`, and {}",
            kind.as_str(),
            Store::missing_error()
        );
        return Err(node.error(message).into());
    };

    let codes = std::slice::from_ref(&code);
    let errors = if kind == DefinitionKind::Validation {
        find_missing_definitions(store, codes, &[])?
    } else {
        find_missing_definitions(store, &[], codes)?
    };
    match errors.first() {
        Some(error) => Err(node.error(error.to_single_line()).into()),
        None => Ok(code),
    }
}

impl Step for ActionStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let failures =
            context.template_context.get("failures").and_then(Json::as_list).unwrap_or_default();
        let message = match &self.message {
            Some(template) => context.render_value(template)?.to_text(),
            None => failures.iter().map(Json::to_text).collect::<Vec<_>>().join("; "),
        };
        let run_status = Status::from_passed(failures.is_empty());
        let payload = ActionPayload::from_message(context.pipeline().name(), run_status, &message);
        let policy = if failures.is_empty() {
            FailurePolicy::SkipRemaining
        } else {
            FailurePolicy::Continue
        };

        let mut outcome = Outcome::default();
        let codes = std::slice::from_ref(&self.code);
        context.create_runner()?.run_actions(codes, &payload, policy, &mut outcome)?;

        let status = match outcome.validation_status() {
            Status::Passed if outcome.has_failed_action() => Status::Error,
            status => status,
        };
        Ok(StepOutcome {
            status,
            // The summary already describes the first failure.
            message: outcome.summary(),
            errors: describe_failed_actions(&outcome).skip(1).collect(),
            ..StepOutcome::from_output(Json::from_serialize(&outcome.actions))
        })
    }
}

/// Returns one line for each action of `outcome` that failed.
pub fn describe_failed_actions(outcome: &Outcome) -> impl Iterator<Item = String> {
    outcome.actions.iter().filter(|action| action.status == Status::Failed).map(|action| {
        format!("action {}: {}", action.code, action.message.as_deref().unwrap_or_default())
    })
}
