//! Tracks the locations that stages read and write, and rejects a write that would destroy another
//! stage's data.
//!
//! Accesses are declared before the first stage runs. The exceptions are those that depend on a
//! variable that a stage sets, and those of a pipeline that an action starts, which are declared
//! just before they happen.

use std::sync::{Arc, Mutex};

use rowgate::Error;
use rowgate_core::{Plan, contract::Variables, lock_mutex};
use rowgate_io::{Location, list_files};

use super::Pipeline;
use crate::{
    reconcile::Sides,
    store::{Origin, Store, StoredDefinition},
};

/// The mode in which a stage accesses a location.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    /// Appends to a table, a topic or a pipe, and overwrites a file or an object.
    Write,
    /// Deletes rows of a table before writing.
    Replace,
}

/// A read or a write that is known from a stage's definition.
#[derive(Clone)]
pub struct PlannedAccess {
    pub kind: AccessKind,
    /// A location that may contain `${NAME}` and a connection name.
    template: String,
    base: TemplateBase,
}

/// The context in which the template of a [`PlannedAccess`] is resolved.
#[derive(Clone)]
enum TemplateBase {
    /// The file that defines the stage or the validation.
    Definition(Origin),
    /// The variables of a contract, whose paths are already joined to its directory.
    Contract(Variables),
}

impl PlannedAccess {
    /// Creates an access to `template`, which is written in the file of `origin`.
    pub fn from_definition(kind: AccessKind, template: &str, origin: &Origin) -> Self {
        Self { kind, template: template.to_owned(), base: TemplateBase::Definition(origin.clone()) }
    }

    /// Creates a read of `template`, which is written in the contract of `plan`.
    pub fn from_contract(template: &str, plan: &Plan) -> Self {
        let base = TemplateBase::Contract(plan.contract.variables.clone());
        Self { kind: AccessKind::Read, template: template.to_owned(), base }
    }

    /// Returns the reads of the contract's own files and of its `references`.
    pub fn list_for_plan(plan: &Plan) -> Vec<Self> {
        plan.files.iter().map(|file| Self::from_contract(file, plan)).collect()
    }

    /// Returns the accesses of a run of `validation` on `sides`.
    pub fn list_for_validation(validation: &StoredDefinition, sides: Sides) -> Vec<Self> {
        let candidates = [
            ("left", AccessKind::Read, sides != Sides::Right),
            ("right", AccessKind::Read, sides != Sides::Left),
            ("out", AccessKind::Write, true),
        ];
        let mut accesses = Vec::new();
        for (key, kind, is_used) in candidates {
            if is_used
                && let Some(node) = validation.node.get_non_null(key)
                && let Ok(template) = node.text()
            {
                accesses.push(Self::from_definition(kind, template, &validation.origin));
            }
        }
        accesses
    }

    /// Returns the location before its variables and its connection name are resolved.
    pub fn template(&self) -> &str {
        &self.template
    }

    /// Resolves the template. `variables` are ignored for a contract, which has its own.
    pub fn resolve_location(
        &self,
        store: Option<&Store>,
        variables: &Variables,
    ) -> Result<Location, Error> {
        match &self.base {
            TemplateBase::Definition(origin) => {
                origin.resolve_location(&self.template, store, variables)
            }
            TemplateBase::Contract(variables) => Ok(Location::expand(&self.template, variables)?),
        }
    }
}

/// An access whose location has been resolved.
struct Access {
    /// `None` stands for the run itself, which precedes every stage.
    stage_index: Option<usize>,
    kind: AccessKind,
    location: Location,
    /// The files of a directory or a glob that is read, or else only `location`.
    members: Vec<Location>,
}

impl Access {
    fn is_destructive(&self) -> bool {
        match self.kind {
            AccessKind::Read => false,
            AccessKind::Write => {
                self.location.database().is_none() && !self.location.is_streaming()
            }
            AccessKind::Replace => true,
        }
    }
}

/// The accesses of one run.
pub struct AccessLog {
    pipeline: Arc<Pipeline>,
    accesses: Mutex<Vec<Access>>,
    /// The stage whose action started this run. Each access is attributed to it as well.
    parent: Option<StageAccessLog>,
}

/// Declares accesses on behalf of one stage.
#[derive(Clone)]
pub struct StageAccessLog {
    pub log: Arc<AccessLog>,
    pub stage_index: usize,
}

impl StageAccessLog {
    /// Declares `accesses`, and fails if one conflicts with an access of another stage.
    ///
    /// An access that does not resolve is skipped, because the job that uses it reports the error.
    pub fn declare_planned<'a>(
        &self,
        accesses: impl IntoIterator<Item = &'a PlannedAccess>,
        variables: &Variables,
    ) -> Result<(), Error> {
        let store = self.log.pipeline.store.as_ref();
        for access in accesses {
            if let Ok(location) = access.resolve_location(store, variables) {
                self.log.declare_access(Some(self.stage_index), access.kind, location)?;
            }
        }
        Ok(())
    }
}

impl AccessLog {
    /// Declares the run's `input`, its definition file, and every access that resolves before the
    /// run starts.
    pub fn build(
        pipeline: &Arc<Pipeline>,
        input: Option<Location>,
        parent: Option<StageAccessLog>,
    ) -> Result<Arc<Self>, Error> {
        let log = Arc::new(Self { pipeline: pipeline.clone(), accesses: Mutex::default(), parent });
        for location in [input, pipeline.definition_file.clone()].into_iter().flatten() {
            log.declare_access(None, AccessKind::Read, location)?;
        }

        for (stage_index, stage) in pipeline.graph.iter_in_order() {
            let stage_log = StageAccessLog { log: log.clone(), stage_index };
            for (access, span) in stage.requirements.iter_accesses() {
                if !pipeline.graph.uses_runtime_variable(stage_index, &access.template) {
                    stage_log
                        .declare_planned([access], pipeline.variables())
                        .map_err(|error| span.error(error.to_string()))?;
                }
            }
        }
        Ok(log)
    }

    /// Returns the locations that the ancestors of `stage_index` are known to write.
    pub fn list_ancestor_outputs(&self, stage_index: usize) -> Vec<Location> {
        lock_mutex(&self.accesses)
            .iter()
            .filter(|access| access.kind != AccessKind::Read)
            .filter(|access| self.is_ancestor(access.stage_index, Some(stage_index)))
            .map(|access| access.location.clone())
            .collect()
    }

    fn declare_access(
        &self,
        stage_index: Option<usize>,
        kind: AccessKind,
        location: Location,
    ) -> Result<(), Error> {
        let mut accesses = lock_mutex(&self.accesses);
        let is_declared = accesses.iter().any(|access| {
            access.stage_index == stage_index && access.kind == kind && access.location == location
        });
        if is_declared {
            return Ok(());
        }

        let access = Access { stage_index, kind, members: list_members(kind, &location), location };
        for other in accesses.iter() {
            self.ensure_no_overwrite(&access, other)?;
            self.ensure_no_overwrite(other, &access)?;
        }
        if let Some(parent) = &self.parent {
            parent.log.declare_access(Some(parent.stage_index), kind, access.location.clone())?;
        }
        accesses.push(access);
        Ok(())
    }

    fn is_ancestor(&self, ancestor: Option<usize>, descendant: Option<usize>) -> bool {
        match (ancestor, descendant) {
            (Some(ancestor), Some(descendant)) => {
                self.pipeline.graph.is_ancestor(ancestor, descendant)
            }
            _ => false,
        }
    }

    /// Fails if `writer` would destroy data that `other` reads or writes, unless it precedes
    /// `other`. Within one stage, the job itself compares its outputs with its inputs.
    fn ensure_no_overwrite(&self, writer: &Access, other: &Access) -> Result<(), Error> {
        let Some(writer_index) = writer.stage_index else { return Ok(()) };
        if !writer.is_destructive()
            || writer.stage_index == other.stage_index
            || self.is_ancestor(writer.stage_index, other.stage_index)
            || !other.members.iter().any(|member| member.is_modified_by(&writer.location))
        {
            return Ok(());
        }

        let stages = &self.pipeline.graph.stages;
        let other_name = match other.stage_index {
            Some(other_index) => format!("stage `{}`", stages[other_index].id),
            None => "the run".to_owned(),
        };
        let verb = if other.kind == AccessKind::Read { "reads" } else { "writes" };
        Err(Error::InvalidUsage(format!(
            "stage `{}` would overwrite {}, which {other_name} {verb}",
            stages[writer_index].id, writer.location
        )))
    }
}

fn list_members(kind: AccessKind, location: &Location) -> Vec<Location> {
    if kind == AccessKind::Read
        && let Ok(files) = list_files(location)
    {
        return files;
    }
    // An input that cannot be listed yet may be the output of an ancestor.
    vec![location.clone()]
}
