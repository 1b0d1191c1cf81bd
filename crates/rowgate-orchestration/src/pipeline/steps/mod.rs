//! The components. Each one parses a stage's `config` into a [`Step`].
//!
//! To add a component, write a module with a `parse_config` function and list it in [`COMPONENTS`].

mod action;
mod check;
mod code;
mod config;
mod diff;
mod filter;
mod json_transform;
mod load;
mod logger;
mod reconcile;
mod schema_validate;
mod sql;
mod validation;
mod variable_set;

use rowgate::Error;
use rowgate_core::{formatting::truncate_text, result::Status};

pub use self::{
    code::parse_code_block,
    config::{Config, ParseContext},
    schema_validate::compile_schema,
    validation::parse_validation_node,
};
use super::{context::StageContext, value::Json};

/// The maximum number of errors that a stage's result lists.
const MAX_LISTED_ERRORS: usize = 1_000;

/// The maximum length of a value in one of those errors.
const MAX_VALUE_CHARACTERS: usize = 70;

/// Parses the `config` of one component.
pub type StepParser = fn(&mut Config<'_>) -> Result<Box<dyn Step>, Error>;

/// The name and the parser of each component.
pub const COMPONENTS: &[(&str, StepParser)] = &[
    ("schema_validate", schema_validate::parse_config),
    ("json_transform", json_transform::parse_config),
    ("filter", filter::parse_config),
    ("variable_set", variable_set::parse_config),
    ("logger", logger::parse_config),
    ("code", code::parse_config),
    ("check", check::parse_config),
    ("sql", sql::parse_config),
    ("load", load::parse_config),
    ("diff", diff::parse_config),
    ("reconcile", reconcile::parse_config),
    ("action", action::parse_config),
];

/// The work of one stage.
pub trait Step: Send + Sync {
    /// Makes one attempt. An error means that the stage could not run. Data that fails is reported
    /// in the outcome's status.
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error>;

    /// Returns whether the step processes data sets, and therefore needs a share of `--memory`.
    fn is_bulk(&self) -> bool {
        false
    }

    /// Returns whether the step sets the variable `name` for its descendants.
    fn sets_variable(&self, _name: &str) -> bool {
        false
    }

    /// Returns an error message if the way in which the graph uses this step would lose data.
    ///
    /// `is_read` returns whether any template reads a given member of the step's output.
    fn validate_usage(&self, _is_read: &dyn Fn(&str) -> bool) -> Result<(), String> {
        Ok(())
    }
}

/// The result of a [`Step`].
pub struct StepOutcome {
    /// `Failed` if the data failed, and `Error` if the step's code or action failed.
    pub status: Status,
    pub output: Json,
    /// A summary. It is stored and sent to actions, so it must not contain values from records.
    pub message: String,
    /// Details of the failures, which may contain values from records.
    pub errors: Vec<String>,
    /// The fraction of records that passed, if the step validates records.
    pub pass_rate: Option<f64>,
    /// The variables that the step has set.
    pub variables: Vec<(String, Json)>,
    /// Whether an action that the step's result triggered has failed.
    pub has_failed_action: bool,
}

impl StepOutcome {
    /// Creates the outcome of a step that passed.
    pub fn from_output(output: Json) -> Self {
        Self {
            status: Status::Passed,
            output,
            message: String::new(),
            errors: Vec::new(),
            pass_rate: None,
            variables: Vec::new(),
            has_failed_action: false,
        }
    }
}

impl Default for StepOutcome {
    fn default() -> Self {
        Self::from_output(Json::Null)
    }
}

/// Formats an item of [`StepOutcome::errors`] from a `reason` and the `value` that failed.
fn format_failure(reason: &str, value: &str) -> String {
    format!("{reason} ← {}", truncate_text(value, MAX_VALUE_CHARACTERS))
}
