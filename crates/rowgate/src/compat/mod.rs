//! `compat`: classifies the changes between two contracts by whether they break producers or consumers.

mod fields;
mod rules;

use std::{fmt::Display, sync::Arc};

use rowgate_core::{
    Contract, FunctionSpec, Host, Plan, PythonFunction, PythonRuntime,
    contract::{ReadOptions, UnknownFields},
    result::Status,
    rules::Strictness,
};
use serde::Serialize;

use crate::{Error, Loader, runtime::threads::run_on_large_stack};

/// The result of comparing two versions of a contract.
#[derive(Debug, Serialize)]
pub struct Compatibility {
    /// Failed if any change breaks producers or consumers.
    pub status: Status,
    /// The changes to fields, then to rules, then to settings.
    pub changes: Vec<Change>,
}

/// One difference between two versions of a contract.
#[derive(Debug, Serialize)]
pub struct Change {
    /// The field, rule or contract key that changed.
    pub subject: String,
    /// The change as text, to follow `subject`.
    pub change: String,
    /// Whether the new contract can reject records that the old one accepted.
    pub breaks_producers: bool,
    /// Whether clean records lose a guarantee that they had.
    pub breaks_consumers: bool,
    /// If false, the effect cannot be determined, and the change counts as breaking both sides.
    pub is_certain: bool,
}

/// Compares two versions of a contract.
///
/// # Errors
///
/// Fails if either contract does not compile. Their Python functions are not imported.
pub fn check_compatibility(old: &Contract, new: &Contract) -> Result<Compatibility, Error> {
    let old = compile_for_inspection(old)?;
    let new = compile_for_inspection(new)?;

    let mut comparison = Comparison { old: &old, new: &new, changes: Vec::new() };
    comparison.compare_fields(&old.declared_fields(), &new.declared_fields(), None)?;
    comparison.compare_rules()?;
    comparison.compare_settings();

    let changes = comparison.changes;
    let is_breaking =
        changes.iter().any(|change| change.breaks_producers || change.breaks_consumers);
    Ok(Compatibility { status: Status::from_passed(!is_breaking), changes })
}

/// Compiles `contract` for a job that inspects the plan and never runs it.
pub(crate) fn compile_for_inspection(contract: &Contract) -> Result<Plan, Error> {
    contract.variables.reject_misspelled_names()?;
    let host = Host { python: Arc::new(DisabledPython), ..Loader::default().build_host() };
    Ok(run_on_large_stack(|| Plan::compile(contract.clone(), &host))?)
}

/// A Python runtime that imports nothing, since functions are compared by name.
struct DisabledPython;

impl PythonRuntime for DisabledPython {
    fn load(&self, _: FunctionSpec) -> Result<Arc<dyn PythonFunction>, String> {
        Ok(Arc::new(Self))
    }
}

impl PythonFunction for DisabledPython {
    fn call(&self, _: Vec<u8>) -> Result<Vec<(usize, Option<String>)>, String> {
        Err("the plan was compiled for inspection, so its Python functions were not imported"
            .to_owned())
    }
}

/// The parties that a change breaks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Impact {
    None,
    Producers,
    Consumers,
    Both,
    Unknown,
}

impl Impact {
    fn new(breaks_producers: bool, breaks_consumers: bool) -> Self {
        match (breaks_producers, breaks_consumers) {
            (false, false) => Self::None,
            (true, false) => Self::Producers,
            (false, true) => Self::Consumers,
            (true, true) => Self::Both,
        }
    }

    fn producers_if(condition: bool) -> Self {
        Self::new(condition, false)
    }

    /// A stricter setting breaks producers, and a looser one breaks consumers.
    fn from_direction(is_stricter: bool) -> Self {
        if is_stricter { Self::Producers } else { Self::Consumers }
    }
}

impl From<Strictness> for Impact {
    fn from(strictness: Strictness) -> Self {
        match strictness {
            Strictness::Equivalent => Self::None,
            Strictness::Stricter => Self::Producers,
            Strictness::Looser => Self::Consumers,
            Strictness::Incomparable => Self::Both,
            Strictness::Unknown => Self::Unknown,
        }
    }
}

/// Accumulates the changes from `old` to `new`.
struct Comparison<'a> {
    old: &'a Plan,
    new: &'a Plan,
    changes: Vec<Change>,
}

impl Comparison<'_> {
    fn add_change(&mut self, subject: &str, impact: Impact, description: impl Into<String>) {
        self.changes.push(Change {
            subject: subject.to_owned(),
            change: description.into(),
            breaks_producers: matches!(impact, Impact::Producers | Impact::Both | Impact::Unknown),
            breaks_consumers: matches!(impact, Impact::Consumers | Impact::Both | Impact::Unknown),
            is_certain: impact != Impact::Unknown,
        });
    }

    /// Adds a change with `impact` if the old and the new value differ.
    fn compare_values<T: PartialEq + Display>(
        &mut self,
        subject: &str,
        [old, new]: [T; 2],
        impact: Impact,
    ) {
        if old != new {
            self.add_change(subject, impact, format!("was {old}, and is now {new}"));
        }
    }

    fn compare_settings(&mut self) {
        use UnknownFields::{Drop, Keep, Reject};

        let contracts = [&self.old.contract, &self.new.contract];
        let [old, new] = contracts;

        let changes_output_fields =
            matches!((old.unknown_fields, new.unknown_fields), (_, Keep) | (Keep, Drop));
        self.compare_values(
            "unknown_fields",
            contracts.map(|contract| contract.unknown_fields.as_str()),
            Impact::new(new.unknown_fields == Reject, changes_output_fields),
        );
        self.compare_values(
            "threshold",
            [old.threshold, new.threshold],
            Impact::from_direction(new.threshold > old.threshold),
        );
        self.compare_values("coerce", [old.coerce, new.coerce], Impact::producers_if(!new.coerce));
        self.compare_values(
            "allow_empty",
            [old.allow_empty, new.allow_empty],
            Impact::from_direction(!new.allow_empty),
        );
        self.compare_values("timezone", [&old.zone.name, &new.zone.name], Impact::Unknown);
        self.compare_values(
            "whether records are converted",
            [!old.is_passthrough, !new.is_passthrough],
            Impact::Unknown,
        );
        self.compare_values(
            "the input's format",
            contracts.map(|contract| contract.input_format.unwrap_or("any")),
            Impact::producers_if(new.input_format.is_some()),
        );

        let names = contracts.map(|contract| contract.name.as_deref().unwrap_or("none"));
        self.compare_values("name", names, Impact::None);
        for (key, actions) in
            [("on_pass", [&old.on_pass, &new.on_pass]), ("on_fail", [&old.on_fail, &new.on_fail])]
        {
            self.compare_values(key, actions.map(|codes| format!("{codes:?}")), Impact::None);
        }

        // `trim` defaults to `coerce`, whose change is reported above.
        let [old_options, new_options] = contracts.map(|contract| ReadOptions {
            trim: contract.read.trim == contract.coerce,
            ..contract.read.clone()
        });
        if old_options != new_options {
            self.add_change("read", Impact::Unknown, "files are read with different options");
        }
    }
}
