//! Operations on a project's definitions: validating them, storing them and running them.

mod apply;
mod file_schemas;
mod save;

use std::sync::Arc;

use rowgate::Resources;
use rowgate_core::contract::Variables;

pub use self::{
    apply::{Applied, apply_files},
    file_schemas::{FILE_KINDS, build_file_schema},
    save::save_document,
};
use crate::{actions::Runner, pipeline::PipelineHost, store::Store};

/// Creates a runner for the validations and actions in `store`.
///
/// `variables` override the defaults of each definition.
pub fn create_runner(store: &Store, variables: Variables, resources: Resources) -> Runner<'_> {
    Runner::new(store, variables, resources, Arc::new(PipelineHost::default()))
}
