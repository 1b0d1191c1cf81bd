//! The references of a stage, collected during parsing so that it can be validated before the run.

use rowgate_core::{Contract, SourceSpan};

use super::access::PlannedAccess;

/// Something that must exist when a stage runs.
pub enum Requirement {
    /// The result of the stage `id`. `suffix` is the rest of the expression after the id.
    Stage { id: String, suffix: String },
    /// A variable that a template uses as `variables.NAME`.
    Variable(String),
    /// A variable that is used as `${NAME}`, which may also come from the environment.
    Substitution(String),
    /// A location that the stage reads or writes.
    Access(PlannedAccess),
    /// The data set of a `references` rule.
    Reference(Box<PlannedReference>),
}

/// The data set of a `references` rule.
pub struct PlannedReference {
    pub access: PlannedAccess,
    /// Declares the key fields that the data set must have.
    pub contract: Contract,
}

/// The requirements of a stage or of the run's output, each with the span that caused it.
#[derive(Default)]
pub struct Requirements(Vec<(Requirement, SourceSpan)>);

impl Requirements {
    pub fn add(&mut self, requirement: Requirement, span: SourceSpan) {
        self.0.push((requirement, span));
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Requirement, SourceSpan)> {
        self.0.iter()
    }

    /// Iterates over the requirements that are a [`Requirement::Access`].
    pub fn iter_accesses(&self) -> impl Iterator<Item = (&PlannedAccess, &SourceSpan)> {
        self.iter().filter_map(|(requirement, span)| match requirement {
            Requirement::Access(access) => Some((access, span)),
            _ => None,
        })
    }
}
