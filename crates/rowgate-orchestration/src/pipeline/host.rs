//! Lets actions run pipelines, and attributes what they access to the stage that started them.

use jiff::Timestamp;
use rowgate::{Error, Loader, recordable::Recordable};
use rowgate_core::{contract::Variables, result::Status};

use super::{
    Pipeline, RunOptions,
    access::{PlannedAccess, StageAccessLog},
};
use crate::{
    actions::{ActionHost, PipelineRequest},
    reconcile::Sides,
    store::StoredDefinition,
};

/// The pipeline stage, if any, on whose behalf actions run. The default is the top level.
#[derive(Clone, Default)]
pub struct PipelineHost {
    /// The names of the enclosing pipelines, outermost first, to detect recursion.
    pub(super) pipeline_stack: Vec<String>,
    /// The access log of the enclosing stage.
    pub(super) stage_log: Option<StageAccessLog>,
}

impl ActionHost for PipelineHost {
    fn declare_validation(
        &self,
        validation: &StoredDefinition,
        sides: Sides,
        variables: &Variables,
    ) -> Result<(), Error> {
        let Some(stage_log) = &self.stage_log else { return Ok(()) };
        stage_log.declare_planned(&PlannedAccess::list_for_validation(validation, sides), variables)
    }

    fn run_pipeline(&self, request: PipelineRequest<'_>) -> Result<(), Error> {
        let PipelineRequest { location, input, store, variables, resources } = request;
        let started_at = Timestamp::now();
        let loader = Loader { variables: variables.clone(), ..Loader::default() };
        let pipeline = Pipeline::load(&location, &loader, Some(store))?;

        let result = pipeline.run_in_host(RunOptions::new(Some(input), resources), self.clone());
        store.record_run("run", pipeline.name(), started_at, &result)?;

        let result = result?;
        if result.status != Status::Passed || result.has_failed_action {
            let message = format!("{} did not pass: {}", pipeline.name(), result.summary());
            return Err(Error::InvalidData(message));
        }
        Ok(())
    }
}
