//! Runs a pipeline, and assembles its result and its output.

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use rowgate::{
    Error,
    runtime::{scratch::ScratchDirectory, threads::spawn_detached},
};
use rowgate_core::result::Status;
use serde_json::value::RawValue;

use super::{
    Pipeline, PipelineHost, RunOptions, RunResult, access::AccessLog, context::RunContext,
    dataset::materialize_datasets, executor::Executor, graph::Output, value::Json,
};

impl Pipeline {
    /// Runs the stages, independent ones concurrently.
    ///
    /// A stage that fails or cannot run is reported in the result. An error means that the run
    /// could not start, or that its output could not be built.
    pub fn run(self: &Arc<Self>, options: RunOptions) -> Result<RunResult, Error> {
        self.run_in_host(options, PipelineHost::default())
    }

    /// Like [`Self::run`], for a run that an action of `host` starts.
    pub(super) fn run_in_host(
        self: &Arc<Self>,
        options: RunOptions,
        host: PipelineHost,
    ) -> Result<RunResult, Error> {
        let context = Arc::new(self.create_run_context(options, host)?);
        let executor = Executor::run(&context);

        let mut result = self.collect_results(&executor);
        if result.data_status == Status::Passed {
            result.output =
                self.render_output(&executor, &context).map_err(|cause| {
                    match result.list_committed() {
                        Some(committed) => {
                            Error::PartiallyCommitted { cause: Box::new(cause), committed }
                        }
                        None => cause,
                    }
                })?;
        }

        // Freeing many values is slow, so do it on another thread. The context is dropped here, so
        // that its temporary files are deleted before this returns.
        let values = (executor.into_finished_stages(), context.input.clone());
        drop(context);
        _ = spawn_detached(move || drop(values));
        Ok(result)
    }

    fn create_run_context(
        self: &Arc<Self>,
        options: RunOptions,
        host: PipelineHost,
    ) -> Result<RunContext, Error> {
        let input_location = self.locate_input(&options)?;

        let PipelineHost { mut pipeline_stack, stage_log } = host;
        let is_recursive = pipeline_stack.iter().any(|name| name == self.name());
        pipeline_stack.push(self.name().to_owned());
        if is_recursive {
            let cycle = pipeline_stack.join(" → ");
            return Err(Error::InvalidUsage(format!("actions would run in a loop: {cycle}")));
        }

        let access_log = AccessLog::build(self, input_location.clone(), stage_log)?;
        let scratch = ScratchDirectory::new(options.resources.temp_dir());
        let input = self.load_input(&options, input_location, &scratch)?;
        Ok(RunContext {
            pipeline: self.clone(),
            input,
            resources: options.resources,
            on_event: options.on_event,
            pipeline_stack,
            scratch,
            access_log,
            committed_outputs: Mutex::default(),
            replaying_stages: Mutex::default(),
        })
    }

    /// Combines the results of the stages. The output is left null.
    fn collect_results(&self, executor: &Executor<'_>) -> RunResult {
        let mut result = RunResult {
            status: Status::Passed,
            data_status: Status::Passed,
            output: RawValue::NULL.to_owned(),
            stages: IndexMap::new(),
            has_failed_action: false,
        };
        for (stage_index, stage) in self.graph.iter_in_order() {
            let Some(finished) = executor.get_finished(stage_index) else { continue };
            let status = finished.outcome.status;
            result.has_failed_action |= finished.outcome.has_failed_action;

            // An action stage has the status `Error` if an action failed, and `Failed` if a
            // validation that it ran failed.
            let is_terminal_action = stage.component == "action" && self.graph.is_leaf(stage_index);
            if is_terminal_action && status == Status::Error {
                result.has_failed_action = true;
                result.status = Status::Failed;
            } else {
                result.data_status = Status::most_severe([result.data_status, status]);
            }
            result.stages.insert(stage.id.clone(), finished.result.clone());
        }
        result.status = Status::most_severe([result.status, result.data_status]);
        result
    }

    fn render_output(
        &self,
        executor: &Executor<'_>,
        context: &RunContext,
    ) -> Result<Box<RawValue>, Error> {
        let output = match &self.graph.output {
            Output::Template(template, _) => {
                template.render(&executor.build_template_context(None))?
            }
            Output::Stage(stage_index) => {
                executor.get_passed_output(*stage_index).cloned().unwrap_or_default()
            }
            Output::Last => self.find_last_output(executor),
        };

        let json = materialize_datasets(&output, &context.scratch, &context.resources)?.to_json();
        RawValue::from_string(json)
            .map_err(|error| Error::Internal(format!("the run's output is not JSON: {error}")))
    }

    /// Returns the output of the last stage in the file that passed, or null if none did.
    fn find_last_output(&self, executor: &Executor<'_>) -> Json {
        for (stage_index, stage) in self.graph.stages.iter().enumerate().rev() {
            let Some(output) = executor.get_passed_output(stage_index) else { continue };
            if stage.component != "check" {
                return output.clone();
            }
            // The file did not ask for the check's records, so output only its counts.
            let counts = output.members().filter(|(_, value)| !matches!(value, Json::Dataset(_)));
            return Json::object(counts.map(|(name, value)| (name, value.clone())));
        }
        Json::Null
    }
}
