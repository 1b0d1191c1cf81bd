//! Runs each stage on its own thread, as soon as its dependencies have finished.

use std::sync::{
    Arc,
    mpsc::{self, Sender},
};

use rowgate::{
    Error, MemoryLimit, Resources, recordable::Recordable, runtime::threads::spawn_detached,
};
use rowgate_core::{contract::Variables, result::Status, types::number::is_json_number};

use super::{
    RunEvent, StageResult,
    attempt::{StageExecution, run_with_retries},
    context::{RunContext, StageContext},
    graph::{Edge, Graph, Stage, TriggerRule},
    steps::StepOutcome,
    value::Json,
};

const MAX_CONCURRENT_STAGES: usize = 16;

/// The maximum number of concurrent stages that process data sets. They divide `--memory`.
const MAX_CONCURRENT_BULK_STAGES: usize = 4;

/// A stage that has passed, failed or been skipped.
pub struct FinishedStage {
    pub outcome: StepOutcome,
    pub result: StageResult,
    /// Whether the stage failed, or follows a failure that it does not handle with
    /// `run_on: failure`.
    propagates_failure: bool,
}

/// The progress of one run.
pub struct Executor<'r> {
    context: &'r Arc<RunContext>,
    graph: &'r Graph,
    /// The state of each stage by index, which is `None` until the stage has finished.
    finished: Vec<Option<FinishedStage>>,
    /// The indexes of the stages that are running.
    running: Vec<usize>,
}

/// The result of evaluating the incoming edges of a stage.
#[derive(Default)]
struct FiredEdges<'a> {
    /// The id and the output of the source of each edge that fired.
    outputs: Vec<(&'a str, Json)>,
    /// Whether an edge from a failed stage did not fire.
    has_unhandled_failure: bool,
}

impl<'r> Executor<'r> {
    /// Runs every stage, and returns when all have finished.
    pub fn run(context: &'r Arc<RunContext>) -> Self {
        let graph = &context.pipeline.graph;
        let finished = graph.stages.iter().map(|_| None).collect();
        let mut executor = Self { context, graph, finished, running: Vec::new() };
        let mut pending: Vec<_> = graph.iter_in_order().map(|(index, _)| index).collect();
        let (sender, receiver) = mpsc::channel();

        loop {
            // `pending` is in topological order, so one pass also handles the descendants of a
            // stage that is skipped.
            pending.retain(|&stage_index| {
                let is_ready = executor.is_ready(stage_index);
                if is_ready {
                    executor.start_stage(stage_index, sender.clone());
                }
                !is_ready
            });
            if executor.running.is_empty() {
                return executor;
            }

            let (stage_index, execution) = receiver.recv().expect("this thread owns a sender");
            executor.running.retain(|&index| index != stage_index);
            executor.finish_stage(stage_index, execution);
        }
    }

    pub fn get_finished(&self, stage_index: usize) -> Option<&FinishedStage> {
        self.finished[stage_index].as_ref()
    }

    /// Returns the output of `stage_index`, if that stage passed.
    pub fn get_passed_output(&self, stage_index: usize) -> Option<&Json> {
        let finished = self.get_finished(stage_index)?;
        (finished.result.status == Status::Passed).then_some(&finished.outcome.output)
    }

    pub fn into_finished_stages(self) -> Vec<Option<FinishedStage>> {
        self.finished
    }

    /// Builds the object whose members the templates of `stage_index` can reference. For `None`,
    /// which stands for the run's output, it includes every stage.
    pub fn build_template_context(&self, stage_index: Option<usize>) -> Json {
        let mut stages = Vec::new();
        let mut upstream = Vec::new();
        let mut failures = Vec::new();
        let mut variables: Vec<_> = (self.context.pipeline.variables().defined_values())
            .map(|(name, text)| (name, parse_variable_value(text)))
            .collect();

        for (stage, FinishedStage { outcome, result, .. }) in self.iter_ancestors(stage_index) {
            let summary = Json::object([
                ("status", Json::text(result.status.as_str())),
                ("output", outcome.output.clone()),
                ("message", Json::text(&outcome.message)),
            ]);
            stages.push((&stage.id, summary));
            upstream.push((&stage.id, to_flowmason_output(stage, &outcome.output)));
            variables
                .extend(outcome.variables.iter().map(|(name, value)| (&**name, value.clone())));
            if result.status == Status::Failed {
                failures.push(Json::text(format!("{}: {}", stage.id, outcome.message)));
            }
        }

        Json::object([
            ("input", self.context.input.clone()),
            ("stages", Json::object(stages)),
            ("upstream", Json::object(upstream)),
            ("variables", Json::object(variables)),
            ("failures", Json::List(failures.into())),
        ])
    }

    /// Returns whether the dependencies of the stage have finished, and the concurrency limits
    /// allow it to start.
    fn is_ready(&self, stage_index: usize) -> bool {
        let stage = &self.graph.stages[stage_index];
        let running_bulk_count =
            self.running.iter().filter(|&&index| self.graph.stages[index].step.is_bulk()).count();
        let has_capacity = self.running.len() < MAX_CONCURRENT_STAGES
            && (!stage.step.is_bulk() || running_bulk_count < MAX_CONCURRENT_BULK_STAGES);
        has_capacity && stage.incoming.iter().all(|edge| self.finished[edge.source_index].is_some())
    }

    /// Starts the stage on a thread that reports to `sender`, or finishes it at once if it is
    /// skipped or cannot start.
    fn start_stage(&mut self, stage_index: usize, sender: Sender<(usize, StageExecution)>) {
        let result = match self.prepare_stage(stage_index) {
            Ok(Some(context)) => {
                let id = &self.graph.stages[stage_index].id;
                (self.context.on_event)(RunEvent::Started { stage: id });
                let spawned = spawn_detached(move || {
                    let execution = run_with_retries(&context);
                    // Release the run's temporary files before the run can return.
                    drop(context);
                    _ = sender.send((stage_index, execution));
                });
                match spawned {
                    Ok(()) => return self.running.push(stage_index),
                    Err(error) => Err(error),
                }
            }
            Ok(None) => Ok(StepOutcome { status: Status::Skipped, ..StepOutcome::default() }),
            Err(error) => Err(error),
        };
        self.finish_stage(stage_index, StageExecution::without_attempts(result));
    }

    fn finish_stage(&mut self, stage_index: usize, execution: StageExecution) {
        let stage = &self.graph.stages[stage_index];
        let outcome = execution.result.unwrap_or_else(|error| StepOutcome {
            status: Status::Error,
            message: describe_error(&error),
            ..StepOutcome::default()
        });
        let result = StageResult {
            status: if outcome.status == Status::Error { Status::Failed } else { outcome.status },
            component: stage.component,
            after: self.graph.list_dependency_ids(stage),
            seconds: execution.duration.as_secs_f64(),
            tries: execution.attempt_count,
            message: outcome.message.clone(),
            errors: outcome.errors.clone(),
            committed: self.context.list_committed_outputs(stage_index),
        };
        tracing::debug!(stage = stage.id, status = result.status.as_str(), "stage finished");
        (self.context.on_event)(RunEvent::Ended { stage: &stage.id, result: &result });

        let propagates_failure = result.status == Status::Failed
            || (stage.trigger_rule != TriggerRule::Failure && self.has_upstream_failure(stage));
        self.finished[stage_index] = Some(FinishedStage { outcome, result, propagates_failure });
    }

    /// Builds the context in which the stage runs, or returns `None` if it is to be skipped.
    fn prepare_stage(&self, stage_index: usize) -> Result<Option<StageContext>, Error> {
        let stage = &self.graph.stages[stage_index];
        let template_context = self.build_template_context(Some(stage_index));
        let fired = self.evaluate_edges(stage, &template_context)?;
        if !self.is_triggered(stage_index, &fired) {
            return Ok(None);
        }
        if let Some(when) = &stage.when
            && !when.evaluate_condition(&template_context)?
        {
            return Ok(None);
        }

        let upstream = match &fired.outputs[..] {
            [] => self.context.input.clone(),
            [(_, first), rest @ ..] if rest.iter().all(|(_, output)| output == first) => {
                first.clone()
            }
            _ => Json::object(fired.outputs),
        };
        Ok(Some(StageContext {
            run: self.context.clone(),
            stage_index,
            template_context,
            upstream,
            variables: self.collect_variables(stage_index),
            resources: self.allocate_resources(stage_index),
        }))
    }

    fn evaluate_edges(
        &self,
        stage: &Stage,
        template_context: &Json,
    ) -> Result<FiredEdges<'r>, Error> {
        let mut fired = FiredEdges::default();
        for edge in &stage.incoming {
            let Some(source) = self.get_finished(edge.source_index) else { continue };
            if evaluate_edge(edge, source, template_context)? {
                let source_id = &self.graph.stages[edge.source_index].id;
                fired.outputs.push((source_id, source.outcome.output.clone()));
            } else if source.result.status == Status::Failed {
                fired.has_unhandled_failure = true;
            }
        }
        Ok(fired)
    }

    /// Returns whether the trigger rule of the stage is met.
    fn is_triggered(&self, stage_index: usize, fired: &FiredEdges<'_>) -> bool {
        let stage = &self.graph.stages[stage_index];
        match stage.trigger_rule {
            TriggerRule::AllPassed => {
                fired.outputs.len() == stage.incoming.len() && !self.has_upstream_failure(stage)
            }
            TriggerRule::Failure => self
                .iter_ancestors(Some(stage_index))
                .any(|(_, ancestor)| ancestor.result.status == Status::Failed),
            TriggerRule::Always => true,
            TriggerRule::Edges if stage.incoming.is_empty() => true,
            TriggerRule::Edges => !fired.outputs.is_empty() && !fired.has_unhandled_failure,
        }
    }

    fn has_upstream_failure(&self, stage: &Stage) -> bool {
        stage
            .incoming
            .iter()
            .filter_map(|edge| self.get_finished(edge.source_index))
            .any(|dependency| dependency.propagates_failure)
    }

    /// Returns the pipeline's variables with the scalar ones that the stage's ancestors have set.
    fn collect_variables(&self, stage_index: usize) -> Variables {
        let mut variables = self.context.pipeline.variables().clone();
        for (_, ancestor) in self.iter_ancestors(Some(stage_index)) {
            for (name, value) in &ancestor.outcome.variables {
                if matches!(value, Json::Bool(_) | Json::Number(_) | Json::Text(_)) {
                    variables.set(name, value.to_text());
                }
            }
        }
        variables
    }

    /// Returns the run's resources. A bulk stage divides the memory with the bulk stages that may
    /// run concurrently with it.
    fn allocate_resources(&self, stage_index: usize) -> Resources {
        let graph = self.graph;
        let mut share_count = 1;
        if graph.stages[stage_index].step.is_bulk() {
            // The count includes the stage itself.
            share_count = (0..graph.stages.len())
                .filter(|&index| graph.stages[index].step.is_bulk())
                .filter(|&index| !graph.is_ancestor(index, stage_index))
                .filter(|&index| !graph.is_ancestor(stage_index, index))
                .count()
                .min(MAX_CONCURRENT_BULK_STAGES);
        }
        let resources = &self.context.resources;
        let memory = MemoryLimit(resources.memory_bytes() / share_count);
        Resources { memory: Some(memory), ..resources.clone() }
    }

    /// Iterates over the finished ancestors of `stage_index` in topological order, or for `None`
    /// over every finished stage.
    fn iter_ancestors(
        &self,
        stage_index: Option<usize>,
    ) -> impl Iterator<Item = (&Stage, &FinishedStage)> {
        self.graph
            .iter_in_order()
            .filter(move |(index, _)| {
                stage_index.is_none_or(|stage_index| self.graph.is_ancestor(*index, stage_index))
            })
            .filter_map(|(index, stage)| Some((stage, self.get_finished(index)?)))
    }
}

/// Returns whether `edge` fires, given the result of its `source`.
fn evaluate_edge(
    edge: &Edge,
    source: &FinishedStage,
    template_context: &Json,
) -> Result<bool, Error> {
    let FinishedStage { outcome, result, .. } = source;
    let has_passed = result.status == Status::Passed;
    let Some(condition) = &edge.condition else { return Ok(has_passed) };
    if result.status == Status::Skipped {
        return Ok(false);
    }

    let pass_rate = outcome.pass_rate.unwrap_or(if has_passed { 1.0 } else { 0.0 });
    let source_members = [
        ("valid", Json::Bool(has_passed)),
        ("pass_rate", Json::float(pass_rate)),
        ("errors", outcome.errors.iter().map(Json::text).collect()),
        ("status", Json::text(result.status.as_str())),
        ("output", outcome.output.clone()),
    ];
    let shared_members = template_context.members().map(|(name, value)| (name, value.clone()));
    condition.expression.evaluate_condition(&Json::object(shared_members.chain(source_members)))
}

/// Returns the value of `upstream.ID`, which has the shape of the component's output in FlowMason.
fn to_flowmason_output(stage: &Stage, output: &Json) -> Json {
    match stage.component {
        "schema_validate" | "variable_set" => output.clone(),
        _ => Json::object([("data", output.clone()), ("result", output.clone())]),
    }
}

/// Infers the type of a variable, so that `false` is falsy and `5` can be compared with a number.
fn parse_variable_value(text: &str) -> Json {
    if let Ok(flag) = text.to_ascii_lowercase().parse() {
        Json::Bool(flag)
    } else if is_json_number(text.as_bytes()) {
        Json::number(text)
    } else {
        Json::text(text)
    }
}

/// Summarizes `error` on one line, with its position if it is in a definition.
fn describe_error(error: &Error) -> String {
    if let Error::Contract(contract_error) = error
        && let Some(span) = &contract_error.span
    {
        return format!("{} ({span})", error.summary());
    }
    error.summary()
}
