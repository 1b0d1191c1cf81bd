//! `check`: validates records against a contract, and splits them into clean records and rejects.

use rowgate::{Check, Error, check::references::list_references, recordable::Recordable};
use rowgate_core::{
    CheckResult, ContractError, Plan,
    contract::{Node, Threshold, Variables},
    lock_mutex,
    result::{Sample, Status},
};
use rowgate_io::{Format, Input, Location, ReadSettings};

use super::{
    Config, Step, StepOutcome,
    action::describe_failed_actions,
    config::{DataSource, load_stage_contract},
    format_failure,
};
use crate::{
    check_job::CheckJob,
    definitions::get_unresolved_variable,
    pipeline::{
        access::PlannedAccess,
        context::StageContext,
        dataset::Dataset,
        requirement::{PlannedReference, Requirement, Requirements},
        value::Json,
    },
};

struct CheckStep {
    data: DataSource,
    /// The contract is compiled again for each attempt, with the variables that ancestors have set.
    contract: Node,
    threshold: Option<Threshold>,
    rejects: Option<String>,
    violations: Option<String>,
    /// Whether the check is known, before the run, to be able to pass with invalid records.
    can_pass_with_invalid: bool,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&["data", "contract", "threshold", "rejects", "violations"])?;
    let contract = config.node.require("contract")?;
    let threshold = parse_threshold(config.node, &config.context.loader.variables)?;
    let plan = precompile_contract(contract, config)?;

    Ok(Box::new(CheckStep {
        data: config.parse_source(config.node.require("data")?)?,
        contract: contract.clone(),
        threshold,
        rejects: config.parse_optional_output("rejects")?,
        violations: config.parse_optional_output("violations")?,
        can_pass_with_invalid: plan.is_some_and(|plan| {
            plan.can_pass_with_invalid(threshold.unwrap_or(plan.contract.threshold))
        }),
    }))
}

fn parse_threshold(
    config: &Node,
    variables: &Variables,
) -> Result<Option<Threshold>, ContractError> {
    let Some(node) = config.get_non_null("threshold") else { return Ok(None) };
    let threshold = variables.expand(node.text()?)?.parse::<Threshold>();
    threshold.map(Some).map_err(|message| node.error(message))
}

/// Compiles the contract `node` and declares its reads. Returns `None` if it needs a variable that
/// is not yet defined.
fn precompile_contract(node: &Node, config: &mut Config<'_>) -> Result<Option<Plan>, Error> {
    let context = config.context;
    match context.load_contract(node).and_then(|contract| context.loader.compile(contract)) {
        Ok(plan) => {
            declare_plan_reads(&plan, node, config.requirements)?;
            Ok(Some(plan))
        }
        Err(error) => {
            let Some(name) = get_unresolved_variable(&error) else { return Err(error) };
            // This requirement makes the graph invalid unless an ancestor sets the variable.
            config.requirements.add(Requirement::Substitution(name.to_owned()), node.span.clone());
            Ok(None)
        }
    }
}

/// Adds the files and the `references` of `plan`, which `node` defines, to `requirements`.
pub fn declare_plan_reads(
    plan: &Plan,
    node: &Node,
    requirements: &mut Requirements,
) -> Result<(), ContractError> {
    for (_, reference) in list_references(plan) {
        if reference.location.contains("{{") {
            return Err(node
                .error("the `in` of `references` is a location, and does not support templates")
                .with_help("write the records with a `load` stage, and set `in` to its `out`"));
        }
        let planned = PlannedReference {
            access: PlannedAccess::from_contract(&reference.location, plan),
            contract: reference.contract.clone(),
        };
        requirements.add(Requirement::Reference(Box::new(planned)), node.span.clone());
    }
    for access in PlannedAccess::list_for_plan(plan) {
        requirements.add(Requirement::Access(access), node.span.clone());
    }
    Ok(())
}

impl Step for CheckStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let plan =
            context.create_loader().compile(load_stage_contract(&self.contract, context)?)?;
        let plan_reads = PlannedAccess::list_for_plan(&plan);
        context.access_log().declare_planned(&plan_reads, &context.variables)?;

        let contract = &plan.contract;
        let has_actions = !contract.on_pass.is_empty() || !contract.on_fail.is_empty();
        let runner = has_actions.then(|| context.create_runner()).transpose()?;
        let dataset = self.data.resolve_dataset(context)?;
        let check = self.build_check(&dataset, &plan, context)?;
        let clean_location = check.out.clone();
        let rejects_location = check.rejects.clone();

        let name = contract.name.as_ref().unwrap_or(&context.stage().id);
        let store = context.pipeline().store.as_ref();
        let job = CheckJob { runner: runner.as_ref(), ..CheckJob::new(store, name) };
        let recorded = job.run(&plan, Ok(check), |check| {
            let result = check.run_bounded(&plan)?;
            self.record_commits(&check, context);
            Ok(result)
        })?;

        let result = &recorded.result;
        if result.is_replay {
            lock_mutex(&context.run.replaying_stages).push(context.stage_index);
        }
        let output = build_output(result, &plan, clean_location, rejects_location);
        let mut outcome = build_check_outcome(result, &dataset, output);
        outcome.has_failed_action = !recorded.post_run_succeeded;
        if let Some(action_outcome) = &recorded.action_outcome {
            outcome.errors.extend(describe_failed_actions(action_outcome));
        }
        Ok(outcome)
    }

    fn is_bulk(&self) -> bool {
        true
    }

    fn validate_usage(&self, is_read: &dyn Fn(&str) -> bool) -> Result<(), String> {
        let keeps_rejects = self.rejects.is_some() || is_read("rejects");
        if self.can_pass_with_invalid && is_read("clean") && !keeps_rejects {
            return Err("with a threshold under 1, this check can pass and silently drop invalid \
             records; set `rejects`, or read its `output.rejects`"
                .to_owned());
        }
        Ok(())
    }
}

impl CheckStep {
    fn build_check(
        &self,
        dataset: &Dataset,
        plan: &Plan,
        context: &StageContext,
    ) -> Result<Check, Error> {
        let out = allocate_output_if_read("clean", dataset, plan, context)?;
        let rejects = match &self.rejects {
            Some(template) => Some(context.resolve_location(template)?),
            None => allocate_output_if_read("rejects", dataset, plan, context)?,
        };
        Ok(Check {
            out,
            rejects,
            violations: context.resolve_optional_location(self.violations.as_deref())?,
            threshold: self.threshold,
            resources: context.resources.clone(),
            ..Check::new(vec![dataset.location.clone()])
        })
    }

    /// Records the outputs of `check` that the user named. Temporary files are omitted.
    fn record_commits(&self, check: &Check, context: &StageContext) {
        if self.rejects.is_some()
            && let Some(rejects) = &check.rejects
        {
            context.record_commit(rejects);
        }
        if let Some(violations) = &check.violations {
            context.record_commit(violations);
        }
    }
}

/// Allocates a temporary file for `member` of the stage's output, if any template reads it.
fn allocate_output_if_read(
    member: &str,
    dataset: &Dataset,
    plan: &Plan,
    context: &StageContext,
) -> Result<Option<Location>, Error> {
    if !context.pipeline().graph.is_output_read(context.stage_index, member) {
        return Ok(None);
    }

    // For JSON and XML, JSON Lines preserves what Arrow would lose: which fields are missing, and
    // the types of undeclared fields.
    let input = Input::open(std::slice::from_ref(&dataset.location), ReadSettings::new(plan))?;
    let is_semi_structured = input
        .pending_locations()
        .any(|(_, format)| matches!(format, Some(Format::Json | Format::JsonLines | Format::Xml)));
    let extension = if is_semi_structured { "jsonl" } else { "arrows" };
    Ok(Some(Location::from_path(context.run.scratch.allocate_path(extension)?)))
}

fn build_output(
    result: &CheckResult,
    plan: &Plan,
    clean_location: Option<Location>,
    rejects_location: Option<Location>,
) -> Json {
    let mut members = vec![
        ("valid", Json::Bool(result.status == Status::Passed)),
        ("records", Json::from_serialize(&result.records)),
    ];
    if result.published
        && let Some(location) = clean_location
    {
        let clean = Dataset::from_clean_output(location, plan, result.records.valid);
        members.push(("clean", clean.into()));
    }
    if let Some(location) = rejects_location {
        let rejects = Dataset::from_stage_output(location, result.records.invalid);
        members.push(("rejects", Dataset { holds_rejects: true, ..rejects }.into()));
    }
    Json::object(members)
}

/// Builds the outcome of a step whose check of `dataset` gave `result`.
pub fn build_check_outcome(result: &CheckResult, dataset: &Dataset, output: Json) -> StepOutcome {
    let problems = result.problems.iter().map(|problem| problem.message.clone());
    let samples = result.rules.iter().flat_map(|rule| &rule.samples);
    StepOutcome {
        status: result.status,
        message: result.summary(),
        errors: problems.chain(samples.map(|sample| describe_sample(sample, dataset))).collect(),
        pass_rate: Some(result.records.valid as f64 / result.records.total.max(1) as f64),
        ..StepOutcome::from_output(output)
    }
}

/// Describes a failure in `dataset` with its position. For the output of an earlier stage the
/// position is a record number, because the name of a temporary file would mean nothing.
pub fn describe_sample(sample: &Sample, dataset: &Dataset) -> String {
    let is_stage_output = dataset.record_count.is_some();
    let message = &sample.message;
    let reason = match (&sample.source, sample.line, sample.record) {
        (Some(source), Some(line), _) if !is_stage_output => format!("{source}:{line}: {message}"),
        (_, _, Some(record_number)) => format!("record {record_number}: {message}"),
        _ => message.clone(),
    };
    match &sample.value {
        Some(value) => format_failure(&reason, value),
        None => reason,
    }
}
