//! The results of a chain of validations and actions.

use rowgate::recordable::Recordable;
use rowgate_core::{formatting::format_count, result::Status};
use serde::Serialize;
use serde_json::{Value, json};

use crate::reconcile::ValidationResult;

/// The result of every validation and action that one call of a [`Runner`](super::Runner) ran.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Outcome {
    /// The validations, in the order in which they ran.
    pub validations: Vec<ValidationResult>,
    /// The actions, in the order in which they finished.
    pub actions: Vec<ActionResult>,
}

/// The result of one action.
#[derive(Debug, Clone, Serialize)]
pub struct ActionResult {
    /// The action's code.
    pub code: String,
    /// The 1-based position among the actions that share `code`.
    pub position: usize,
    /// The kind of action, such as `webhook`.
    pub kind: &'static str,
    /// The name of the validation, contract or pipeline that triggered the action.
    pub after: String,
    /// `passed`, `failed` or `skipped`.
    pub status: Status,
    /// The reason why the action failed or was skipped.
    pub message: Option<String>,
    /// The duration in seconds, including retries.
    pub seconds: f64,
}

impl Outcome {
    /// Returns the most severe status of the validations.
    pub fn validation_status(&self) -> Status {
        Status::most_severe(self.validations.iter().map(|result| result.row.status))
    }

    /// Returns [`Self::validation_status`], or the status of the actions if no validation ran.
    pub fn overall_status(&self) -> Status {
        if self.validations.is_empty() { self.action_status() } else { self.validation_status() }
    }

    /// Returns whether any action failed.
    pub fn has_failed_action(&self) -> bool {
        self.actions.iter().any(|action| action.status == Status::Failed)
    }

    fn action_status(&self) -> Status {
        Status::from_passed(!self.has_failed_action())
    }
}

impl Recordable for Outcome {
    fn status(&self) -> Status {
        Status::most_severe([self.validation_status(), self.action_status()])
    }

    fn summary(&self) -> String {
        let first_failure = self.actions.iter().find_map(|action| action.message.clone());
        first_failure.unwrap_or_else(|| format_count(self.actions.len() as u64, "action"))
    }

    fn counts(&self) -> Value {
        json!({"actions": self.actions})
    }
}
