//! Runs stored validations and the actions that they trigger.

mod chains;
mod definition;
mod execute;
mod host;
mod outcome;
mod payload;

use std::sync::Arc;

use jiff::Timestamp;
use rowgate::{
    Error, Resources,
    recordable::Recordable,
    runtime::retry::{AttemptError, retry_with_backoff},
};
use rowgate_core::{Contract, contract::Variables, result::Status};
use serde_json::Value;

use self::definition::ActionKind;
pub use self::{
    chains::find_missing_definitions,
    definition::Action,
    host::{ActionHost, PipelineRequest},
    outcome::{ActionResult, Outcome},
    payload::ActionPayload,
};
use crate::{
    reconcile::{self, Sides, Validation, ValidationContext, ValidationKind},
    store::{DefinitionKind, DocumentKind, Origin, Store, StoredDefinition, format_timestamp},
};

/// Runs the validations and actions of a store, and records their results in it.
///
/// Create one with [`create_runner`](crate::create_runner).
#[derive(Clone)]
pub struct Runner<'s> {
    store: &'s Store,
    variables: Variables,
    resources: Resources,
    host: Arc<dyn ActionHost>,
}

/// The policy for the remaining actions of a list after one has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailurePolicy {
    /// Skip them. Actions that follow a success may each depend on the previous one.
    SkipRemaining,
    /// Run them. Actions that follow a failure are alerts, and each one must be attempted.
    Continue,
}

impl<'s> Runner<'s> {
    pub(crate) fn new(
        store: &'s Store,
        variables: Variables,
        resources: Resources,
        host: Arc<dyn ActionHost>,
    ) -> Self {
        Self { store, variables, resources, host }
    }

    /// Runs the validation `code` on `sides`, and if `with_actions` its `on_pass` or `on_fail`.
    pub fn reconcile(
        &self,
        code: &str,
        sides: Sides,
        with_actions: bool,
    ) -> Result<Outcome, Error> {
        let definition = self.store.require_validation(code)?;
        let kind = Validation::parse(&definition.node, None)?.kind;
        if kind == ValidationKind::Rows && sides != Sides::Both {
            return Err(Error::InvalidUsage(format!(
                "{code} compares rows, which requires both sides in one run; run it with BOTH"
            )));
        }
        if with_actions {
            self.require_chains(&[code.to_owned()], &[])?;
        }

        let mut outcome = Outcome::default();
        self.run_validation(&definition, sides, with_actions, &mut outcome)?;
        Ok(outcome)
    }

    /// Runs every stored validation once, as [`Self::reconcile`] does.
    ///
    /// A `rows` validation is skipped for [`Sides::Left`], and otherwise reads both sides.
    pub fn reconcile_all(&self, sides: Sides, with_actions: bool) -> Result<Outcome, Error> {
        let mut codes = self.store.list_definition_keys(DefinitionKind::Validation)?;
        if codes.is_empty() {
            return Err(Error::InvalidUsage(
                "the store has no validations; add some with `rowgate apply FILE`".to_owned(),
            ));
        }
        if with_actions {
            self.require_chains(&codes, &[])?;
            // Validations that an action runs go last, so that they are skipped if it has run them.
            let chained_codes =
                self.store.list_column_values(DefinitionKind::Action, "validation")?;
            codes.sort_by_key(|code| chained_codes.contains(code));
        }

        // Mark the variables of every validation as used, so that none is reported as misspelled
        // by another. An error in this loop recurs in that validation's own result.
        for code in &codes {
            _ = self.store.require_validation(code)?.resolve_variables(&self.variables);
        }

        let mut outcome = Outcome::default();
        for code in codes {
            let definition = self.store.require_validation(&code)?;
            let effective_sides = match (Validation::parse(&definition.node, None)?.kind, sides) {
                (ValidationKind::Rows, Sides::Left) => continue,
                (ValidationKind::Rows, _) => Sides::Both,
                _ => sides,
            };
            let has_run = outcome
                .validations
                .iter()
                .any(|result| result.row.code == code && result.row.side == sides);
            if !has_run {
                self.run_validation(&definition, effective_sides, with_actions, &mut outcome)?;
            }
        }
        Ok(outcome)
    }

    /// Runs the actions that have this `code`, without a triggering run.
    pub fn run_action(&self, code: &str) -> Result<Outcome, Error> {
        let started_at = Timestamp::now();
        let codes = [code.to_owned()];
        self.require_chains(&[], &codes)?;

        let mut outcome = Outcome::default();
        let payload = ActionPayload::for_manual_run(code);
        self.run_actions(&codes, &payload, FailurePolicy::SkipRemaining, &mut outcome)?;
        self.store.record_run("action", code, started_at, &outcome)?;
        Ok(outcome)
    }

    /// Fails if a definition that the actions of `contract` need is missing or forms a cycle.
    pub(crate) fn require_actions(&self, contract: &Contract) -> Result<(), Error> {
        self.require_chains(&[], &[&contract.on_pass[..], &contract.on_fail].concat())
    }

    /// Runs the `on_pass` or `on_fail` of `contract`, after the check `name` has produced `result`.
    pub(crate) fn run_check_actions(
        &self,
        contract: &Contract,
        name: &str,
        result: &dyn Recordable,
    ) -> Result<Outcome, Error> {
        let (codes, policy) = match result.status() {
            Status::Passed => (&contract.on_pass, FailurePolicy::SkipRemaining),
            _ => (&contract.on_fail, FailurePolicy::Continue),
        };
        let mut outcome = Outcome::default();
        self.run_actions(codes, &ActionPayload::from_result(name, result), policy, &mut outcome)?;
        Ok(outcome)
    }

    /// Runs and records the actions of each of `codes` in order, and appends their results to
    /// `outcome`. An action that fails is a result, not an error.
    pub(crate) fn run_actions(
        &self,
        codes: &[String],
        payload: &ActionPayload,
        policy: FailurePolicy,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        let mut has_failed = false;
        for code in codes {
            let definitions = self.store.require_definitions(DefinitionKind::Action, code)?;
            for (index, definition) in definitions.iter().enumerate() {
                let started_at = Timestamp::now();
                let mut result = ActionResult {
                    code: code.clone(),
                    position: index + 1,
                    kind: Action::parse(&definition.node, None)?.kind.name(),
                    after: payload.name.clone(),
                    status: Status::Passed,
                    message: None,
                    seconds: 0.0,
                };

                if has_failed && policy == FailurePolicy::SkipRemaining {
                    result.status = Status::Skipped;
                    result.message = Some("an earlier action failed".to_owned());
                } else if let Err(error) = self.run_with_retries(definition, payload, outcome) {
                    has_failed = true;
                    result.status = Status::Failed;
                    result.message = Some(error.summary());
                }
                result.seconds = Timestamp::now().duration_since(started_at).as_secs_f64();

                tracing::info!(
                    code,
                    kind = result.kind,
                    status = result.status.as_str(),
                    "action finished"
                );
                self.record_action(&result, payload)?;
                outcome.actions.push(result);
            }
        }
        Ok(())
    }

    fn require_chains(
        &self,
        validation_codes: &[String],
        action_codes: &[String],
    ) -> Result<(), Error> {
        let errors = find_missing_definitions(self.store, validation_codes, action_codes)?;
        match errors.into_iter().next() {
            Some(error) => Err(error.into()),
            None => Ok(()),
        }
    }

    fn run_validation(
        &self,
        definition: &StoredDefinition,
        sides: Sides,
        with_actions: bool,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        let validation = Validation::parse(&definition.node, None)?;
        self.host.declare_validation(definition, sides, &self.variables)?;

        let context = ValidationContext {
            store: self.store,
            variables: &self.variables,
            resources: &self.resources,
        };
        let result = reconcile::run_validation(context, definition, &validation, sides)?;
        let status = result.row.status;
        let payload = ActionPayload::from_result(&validation.code, &result.row);
        outcome.validations.push(result);

        if !with_actions {
            return Ok(());
        }
        let (codes, policy) = match status {
            Status::Passed => (&validation.on_pass, FailurePolicy::SkipRemaining),
            Status::Failed | Status::Error => (&validation.on_fail, FailurePolicy::Continue),
            Status::Pending | Status::Skipped => return Ok(()),
        };
        self.run_actions(codes, &payload, policy, outcome)
    }

    fn record_action(&self, result: &ActionResult, payload: &ActionPayload) -> Result<(), Error> {
        let validation_result_id = payload.result.get("id").map(Value::to_string);
        self.store.insert_row(
            "etl_action_results",
            &[
                ("code", Some(&result.code)),
                ("position", Some(&result.position.to_string())),
                ("kind", Some(result.kind)),
                ("status", Some(result.status.as_str())),
                ("message", result.message.as_deref()),
                ("subject", Some(&result.after)),
                ("result_id", validation_result_id.as_deref()),
                ("recorded_at", Some(&format_timestamp(Timestamp::now()))),
                ("seconds", Some(&result.seconds.to_string())),
            ],
        )?;
        Ok(())
    }

    fn run_with_retries(
        &self,
        definition: &StoredDefinition,
        payload: &ActionPayload,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        let variables = definition.resolve_variables(&self.variables)?;
        variables.reject_misspelled_names()?;
        let action = Action::parse(&definition.node, Some(&variables))?;

        let retries = action.retries.unwrap_or(match action.kind {
            ActionKind::Webhook(_) => execute::DEFAULT_WEBHOOK_RETRIES,
            _ => 0,
        });
        retry_with_backoff(retries, &self.resources.cancellation, || {
            self.attempt_action(&action, &definition.origin, &variables, payload, outcome)
        })
    }

    /// Makes one attempt at `action`. Only a command or a webhook can fail with a retryable error.
    fn attempt_action(
        &self,
        action: &Action,
        origin: &Origin,
        variables: &Variables,
        payload: &ActionPayload,
        outcome: &mut Outcome,
    ) -> Result<(), AttemptError> {
        match &action.kind {
            ActionKind::Command(arguments) => {
                let timeout = action.timeout.unwrap_or(execute::DEFAULT_COMMAND_TIMEOUT);
                let cancellation = self.resources.cancellation.with_timeout(timeout);
                execute::run_command(
                    arguments,
                    &origin.directory,
                    variables,
                    payload,
                    &cancellation,
                )
            }
            ActionKind::Webhook(url) => {
                let timeout = action.timeout.unwrap_or(execute::DEFAULT_WEBHOOK_TIMEOUT);
                execute::send_webhook(variables.expand(url)?.trim(), payload, timeout)
            }
            ActionKind::Sql { connection, statement } => {
                let (connection, variables) =
                    origin.resolve_connection(connection, Some(self.store), &self.variables)?;
                Ok(execute::execute_sql(&connection, statement, variables, payload)?)
            }
            ActionKind::Run(name) => {
                let location =
                    match self.store.find_document_source(DocumentKind::Workflow, name)? {
                        Some(_) => name.clone(),
                        None => origin.resolve_path(name, variables),
                    };
                Ok(self.host.run_pipeline(PipelineRequest {
                    location,
                    input: payload.result.to_string(),
                    store: self.store,
                    variables,
                    resources: self.apply_timeout(action),
                })?)
            }
            ActionKind::Validation(code) => {
                let runner = Runner { resources: self.apply_timeout(action), ..self.clone() };
                Ok(runner.run_chained_validation(code, outcome)?)
            }
        }
    }

    /// Returns the runner's resources, with the timeout of `action` starting now.
    fn apply_timeout(&self, action: &Action) -> Resources {
        let mut resources = self.resources.clone();
        if let Some(timeout) = action.timeout {
            resources.cancellation = resources.cancellation.with_timeout(timeout);
        }
        resources
    }

    /// Runs the validation `code` with its actions. Fails if it, or any validation further down its
    /// chain, did not pass, so that the actions that depend on it are skipped.
    fn run_chained_validation(&self, code: &str, outcome: &mut Outcome) -> Result<(), Error> {
        let first_index = outcome.validations.len();
        self.run_validation(&self.store.require_validation(code)?, Sides::Both, true, outcome)?;

        let results = &outcome.validations[first_index..];
        match results.iter().find(|result| result.row.status != Status::Passed) {
            Some(result) => Err(Error::InvalidData(format!("{} did not pass", result.row.code))),
            None => Ok(()),
        }
    }
}
