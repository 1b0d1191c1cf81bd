//! The state of a run, and the view of it that one stage gets.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use rowgate::{Error, Loader, Resources, runtime::scratch::ScratchDirectory};
use rowgate_core::{contract::Variables, lock_mutex};
use rowgate_io::Location;

use super::{
    Pipeline, PipelineHost, RunEvent,
    access::{AccessLog, StageAccessLog},
    dataset::{Dataset, materialize_datasets},
    graph::Stage,
    template::Template,
    value::Json,
};
use crate::{actions::Runner, store::Store};

/// The state that the stages of one run share.
pub struct RunContext {
    pub pipeline: Arc<Pipeline>,
    pub input: Json,
    pub resources: Resources,
    pub on_event: Arc<dyn Fn(RunEvent<'_>) + Send + Sync>,
    /// The names of the enclosing pipelines and of this one, outermost first.
    pub pipeline_stack: Vec<String>,
    /// Holds the intermediate data sets.
    pub scratch: ScratchDirectory,
    pub access_log: Arc<AccessLog>,
    /// The outputs that each stage has committed, by stage index.
    pub committed_outputs: Mutex<HashMap<usize, Vec<String>>>,
    /// The indexes of the stages that have replayed rejects.
    pub replaying_stages: Mutex<Vec<usize>>,
}

impl RunContext {
    pub fn list_committed_outputs(&self, stage_index: usize) -> Vec<String> {
        lock_mutex(&self.committed_outputs).get(&stage_index).cloned().unwrap_or_default()
    }
}

/// Everything that one stage needs while it runs.
#[derive(Clone)]
pub struct StageContext {
    pub run: Arc<RunContext>,
    pub stage_index: usize,
    /// The object whose members the stage's templates can reference.
    pub template_context: Json,
    /// The output of the stage's dependencies, or the run's input if no edge fired. Outputs that
    /// differ are combined in an object, keyed by stage id.
    pub upstream: Json,
    /// The pipeline's variables, and the scalar ones that the stage's ancestors have set.
    pub variables: Variables,
    /// The run's resources, with this stage's share of the memory.
    pub resources: Resources,
}

impl StageContext {
    pub fn pipeline(&self) -> &Pipeline {
        &self.run.pipeline
    }

    pub fn stage(&self) -> &Stage {
        &self.pipeline().graph.stages[self.stage_index]
    }

    pub fn access_log(&self) -> StageAccessLog {
        StageAccessLog { log: self.run.access_log.clone(), stage_index: self.stage_index }
    }

    /// Declares the stage's reads and writes, resolved with the variables that its ancestors set.
    pub fn declare_accesses(&self) -> Result<(), Error> {
        let accesses = self.stage().requirements.iter_accesses().map(|(access, _)| access);
        self.access_log().declare_planned(accesses, &self.variables)
    }

    /// Records that the stage has published `output`.
    pub fn record_commit(&self, output: &Location) {
        let mut committed_outputs = lock_mutex(&self.run.committed_outputs);
        committed_outputs.entry(self.stage_index).or_default().push(output.to_string());
    }

    /// Renders `template`. A data set in the result stays a reference.
    pub fn render_template(&self, template: &Template) -> Result<Json, Error> {
        template.render(&self.template_context)
    }

    /// Renders `template`, and loads each data set in the result into memory.
    pub fn render_value(&self, template: &Template) -> Result<Json, Error> {
        self.materialize_datasets(&self.render_template(template)?)
    }

    /// Returns `value` with each data set in it replaced by a list of its records.
    pub fn materialize_datasets(&self, value: &Json) -> Result<Json, Error> {
        materialize_datasets(value, &self.run.scratch, &self.resources)
    }

    /// Converts `value` with [`Dataset::from_value`].
    pub fn convert_to_dataset(&self, value: &Json) -> Result<Arc<Dataset>, Error> {
        Dataset::from_value(value, &self.run.scratch, &self.resources)
    }

    /// Resolves the connection name, relative path and variables of `template`.
    pub fn resolve_location(&self, template: &str) -> Result<Location, Error> {
        let pipeline = self.pipeline();
        pipeline.origin.resolve_location(template, pipeline.store.as_ref(), &self.variables)
    }

    /// Applies [`Self::resolve_location`] to an optional `template`.
    pub fn resolve_optional_location(
        &self,
        template: Option<&str>,
    ) -> Result<Option<Location>, Error> {
        template.map(|template| self.resolve_location(template)).transpose()
    }

    /// Returns the pipeline's loader, with the stage's variables.
    pub fn create_loader(&self) -> Loader {
        Loader { variables: self.variables.clone(), ..self.pipeline().loader.clone() }
    }

    /// Returns a runner whose validations and actions run on behalf of this stage.
    pub fn create_runner(&self) -> Result<Runner<'_>, Error> {
        let store = self.pipeline().store.as_ref().ok_or_else(Store::missing_error)?;
        let host = PipelineHost {
            pipeline_stack: self.run.pipeline_stack.clone(),
            stage_log: Some(self.access_log()),
        };
        Ok(Runner::new(store, self.variables.clone(), self.resources.clone(), Arc::new(host)))
    }
}
