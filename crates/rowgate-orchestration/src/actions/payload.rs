//! The description of a finished run that is passed to its actions.

use rowgate::recordable::Recordable;
use rowgate_core::result::Status;
use serde_json::{Value, json};

/// The description of the triggering run that an action receives.
pub struct ActionPayload {
    /// The name of the validation, contract or pipeline that ran.
    pub(super) name: String,
    /// A human-readable summary, for a chat message.
    pub(super) text: String,
    /// The run's result, as a JSON object.
    pub(super) result: Value,
}

impl ActionPayload {
    /// Describes a run by its status, its summary and its counts.
    pub fn from_result(name: &str, result: &dyn Recordable) -> Self {
        let mut payload = Self::from_message(name, result.status(), &result.summary());
        if let (Value::Object(members), Value::Object(counts)) =
            (&mut payload.result, result.counts())
        {
            members.extend(counts);
        }
        payload
    }

    /// Describes a run by its status and a message.
    pub fn from_message(name: &str, status: Status, message: &str) -> Self {
        Self {
            name: name.to_owned(),
            text: format!("Rowgate: {name} {}. {message}", status.as_str().to_uppercase()),
            result: json!({"code": name, "status": status, "message": message}),
        }
    }

    /// Describes a manual run of the action `code`, which no other run triggered.
    pub fn for_manual_run(code: &str) -> Self {
        Self {
            name: code.to_owned(),
            text: format!("Rowgate: the action {code} was run without a triggering result"),
            result: json!({"code": code}),
        }
    }
}
