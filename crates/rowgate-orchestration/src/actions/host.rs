//! The interface through which actions reach pipelines.
//!
//! A stage can run an action, and an action can run a pipeline. This trait breaks the dependency
//! cycle: the pipeline module implements it, and this module does not import that one.

use rowgate::{Error, Resources};
use rowgate_core::contract::Variables;

use crate::{
    reconcile::Sides,
    store::{Store, StoredDefinition},
};

/// The environment in which a [`Runner`](super::Runner) runs: the top level, or a pipeline's stage.
pub trait ActionHost: Send + Sync {
    /// Called before `validation` runs on `sides`. An error prevents it from running.
    fn declare_validation(
        &self,
        validation: &StoredDefinition,
        sides: Sides,
        variables: &Variables,
    ) -> Result<(), Error>;

    /// Runs and records a pipeline, and fails unless all its stages and actions passed.
    fn run_pipeline(&self, request: PipelineRequest<'_>) -> Result<(), Error>;
}

/// The pipeline that a `run` action starts.
pub struct PipelineRequest<'a> {
    /// The pipeline's path, or its name in `store`.
    pub location: String,
    /// The run's input, as JSON.
    pub input: String,
    pub store: &'a Store,
    pub variables: &'a Variables,
    pub resources: Resources,
}
