//! The pipeline API of a build without the `pipelines` feature, in which no pipeline can be loaded.
//!
//! It has the same signatures as `mod.rs`, so that callers need no `cfg` of their own.

mod options;
mod result;

use std::sync::Arc;

use rowgate::{Error, Loader};
use rowgate_core::{
    SourceFile,
    contract::{Node, Variables},
};
use rowgate_io::Location;
use serde_json::Value;

pub use self::{
    options::{RunEvent, RunOptions},
    result::{RunResult, StageOutline, StageResult},
};
use crate::{
    actions::{ActionHost, PipelineRequest},
    reconcile::Sides,
    store::{Store, StoredDefinition},
};

/// A pipeline or a workflow. Without the `pipelines` feature, this type has no values.
pub enum Pipeline {}

#[expect(missing_docs, reason = "the methods are documented in builds with the feature")]
impl Pipeline {
    pub fn load(_: &str, _: &Loader, _: Option<&Store>) -> Result<Arc<Self>, Error> {
        Err(build_feature_error())
    }

    pub fn from_file(_: SourceFile, _: &Loader, _: Option<&Store>) -> Result<Arc<Self>, Error> {
        Err(build_feature_error())
    }

    pub fn from_code_block(_: &Node, _: &Loader, _: Option<&Store>) -> Result<Arc<Self>, Error> {
        Err(build_feature_error())
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn stage_ids(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }

    pub fn outline(&self) -> Vec<StageOutline> {
        match *self {}
    }

    pub fn to_mermaid(&self) -> String {
        match *self {}
    }

    pub fn list_locations(&self) -> Vec<Location> {
        match *self {}
    }

    pub fn dry_run(self: &Arc<Self>, _: &RunOptions) -> Result<(), Error> {
        match **self {}
    }

    pub fn run(self: &Arc<Self>, _: RunOptions) -> Result<RunResult, Error> {
        match **self {}
    }
}

/// The host of actions, which is always the top level because no stage can run.
#[derive(Default)]
pub struct PipelineHost {}

impl ActionHost for PipelineHost {
    fn declare_validation(
        &self,
        _: &StoredDefinition,
        _: Sides,
        _: &Variables,
    ) -> Result<(), Error> {
        Ok(())
    }

    fn run_pipeline(&self, _: PipelineRequest<'_>) -> Result<(), Error> {
        Err(build_feature_error())
    }
}

pub fn build_pipeline_schema(_: fn(&str) -> Value) -> Result<Value, Error> {
    Err(build_feature_error())
}

fn build_feature_error() -> Error {
    Error::InvalidUsage(
        "this build of Rowgate does not support pipelines, workflows or code blocks; rebuild it \
         with the cargo feature `pipelines`"
            .to_owned(),
    )
}
