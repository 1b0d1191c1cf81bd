//! `--dry-run`: the validation of a pipeline that needs access to its locations.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rowgate::{Error, Loader, Resources, recordable::Recordable};
use rowgate_core::Contract;
use rowgate_io::{Input, Location, Source, SourceDiagnostic};

use super::{
    Pipeline, RunOptions,
    access::{AccessKind, AccessLog},
    requirement::Requirement,
};

impl Pipeline {
    /// Validates the pipeline's locations without running any stage.
    ///
    /// Fails if a location does not resolve, if a stage would overwrite another stage's data, or if
    /// the data set of a `references` rule cannot be read.
    pub fn dry_run(self: &Arc<Self>, options: &RunOptions) -> Result<(), Error> {
        let log = AccessLog::build(self, self.locate_input(options)?, None)?;
        for (stage_index, stage) in self.graph.stages.iter().enumerate() {
            for (requirement, span) in stage.requirements.iter() {
                self.verify_requirement(stage_index, requirement, &log, &options.resources)
                    .map_err(|error| span.error(error.summary()))?;
            }
        }
        Ok(())
    }

    fn verify_requirement(
        &self,
        stage_index: usize,
        requirement: &Requirement,
        log: &AccessLog,
        resources: &Resources,
    ) -> Result<(), Error> {
        let access = match requirement {
            Requirement::Access(access) => access,
            Requirement::Reference(reference) => &reference.access,
            Requirement::Stage { .. } | Requirement::Variable(_) | Requirement::Substitution(_) => {
                return Ok(());
            }
        };
        if self.graph.uses_runtime_variable(stage_index, access.template()) {
            return Ok(());
        }

        let location = access.resolve_location(self.store.as_ref(), self.variables())?;
        if let Requirement::Reference(reference) = requirement
            && !self.may_ancestor_create(stage_index, &location, log)
        {
            read_first_chunk(&location, &reference.contract, resources).map_err(|error| {
                Error::InvalidData(format!("`references` cannot be read: {}", error.summary()))
            })?;
        }
        Ok(())
    }

    /// Returns whether an ancestor of `stage_index` writes `location`, or might write it.
    fn may_ancestor_create(
        &self,
        stage_index: usize,
        location: &Location,
        log: &AccessLog,
    ) -> bool {
        if self.graph.iter_ancestors(stage_index).any(|index| self.has_unknown_output(index)) {
            return true;
        }

        let directory = location.path().map(strip_wildcards);
        log.list_ancestor_outputs(stage_index).iter().any(|output| {
            match (&directory, output.path()) {
                (Some(directory), Some(path)) if path.starts_with(directory) => true,
                _ => location.is_modified_by(output),
            }
        })
    }

    /// Returns whether the stage may write a location that is not known before the run.
    fn has_unknown_output(&self, stage_index: usize) -> bool {
        let stage = &self.graph.stages[stage_index];
        matches!(stage.component, "code" | "action")
            || stage.requirements.iter_accesses().any(|(access, _)| {
                access.kind != AccessKind::Read
                    && self.graph.uses_runtime_variable(stage_index, access.template())
            })
    }
}

/// Returns the components of `path` before the first one that contains a wildcard.
fn strip_wildcards(path: &Path) -> PathBuf {
    path.iter().take_while(|name| !name.to_string_lossy().contains(['*', '?', '['])).collect()
}

/// Opens `location` and reads one chunk, to verify that it has the fields of `contract`.
fn read_first_chunk(
    location: &Location,
    contract: &Contract,
    resources: &Resources,
) -> Result<(), Error> {
    let plan = Loader::default().compile(contract.clone())?;
    let settings = resources.build_read_settings(&plan);
    let mut input = Input::open(std::slice::from_ref(location), settings)?;
    // Reading a pipe would consume its data.
    if location.is_streaming() {
        return Ok(());
    }

    let Some(chunk) = input.next_chunk()? else { return Ok(()) };
    for diagnostic in chunk.diagnostics {
        if let SourceDiagnostic::Error(message) = diagnostic {
            return Err(Error::InvalidData(message));
        }
    }
    Ok(())
}
