//! Parses the definition of an action.

use std::time::Duration;

use rowgate::runtime::cancellation::parse_duration;
use rowgate_core::{
    ContractError,
    contract::{Node, Variables},
};

use crate::reconcile::definition::expand_setting;

/// The keys that select an [`ActionKind`]. A definition has exactly one of them.
const ACTION_KIND_KEYS: &[&str] = &["validation", "command", "webhook", "sql", "run"];

/// One action.
#[derive(Debug, Clone)]
pub struct Action {
    pub kind: ActionKind,
    /// The timeout of each attempt, if it differs from the kind's default.
    pub timeout: Option<Duration>,
    /// The number of retries, if it differs from the kind's default.
    pub retries: Option<usize>,
}

/// The operation that an action performs. The variables in its text are not yet expanded.
#[derive(Debug, Clone)]
pub enum ActionKind {
    /// Runs the validation with this code.
    Validation(String),
    /// Runs the pipeline with this path or stored name.
    Run(String),
    /// Runs a program. The first item is the program, and the others are its arguments.
    Command(Vec<String>),
    /// Posts to this URL.
    Webhook(String),
    /// Executes `statement` on `connection`, which is a connection name or a database URL.
    Sql { connection: String, statement: String },
}

impl ActionKind {
    /// Returns the key that selects this kind.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Validation(_) => "validation",
            Self::Run(_) => "run",
            Self::Command(_) => "command",
            Self::Webhook(_) => "webhook",
            Self::Sql { .. } => "sql",
        }
    }

    fn parse(node: &Node) -> Result<Self, ContractError> {
        let entries: Vec<_> = ACTION_KIND_KEYS
            .iter()
            .filter_map(|key| Some((*key, node.get_non_null(key)?)))
            .collect();
        let [(key, value)] = entries[..] else {
            return Err(node
                .error(format!(
                    "an action requires exactly one of: {}",
                    ACTION_KIND_KEYS.join(", ")
                ))
                .with_help(
                    "to run several operations, define several actions with the same `code`",
                ));
        };

        Ok(match key {
            "validation" => Self::Validation(value.text()?.to_owned()),
            "run" => Self::Run(value.text()?.to_owned()),
            "webhook" => Self::Webhook(value.text()?.to_owned()),
            "sql" => {
                value.validate_keys(&["connection", "statement"])?;
                Self::Sql {
                    connection: value.require("connection")?.text()?.to_owned(),
                    statement: value.require("statement")?.text()?.to_owned(),
                }
            }
            _ => Self::Command(parse_command(value)?),
        })
    }
}

impl Action {
    /// Returns every key that the definition of an action may have.
    pub fn list_keys() -> Vec<&'static str> {
        [ACTION_KIND_KEYS, &["code", "description", "timeout", "retries"]].concat()
    }

    /// Parses `node`. If `variables` is `None`, a setting that references a variable is left unset.
    pub fn parse(node: &Node, variables: Option<&Variables>) -> Result<Self, ContractError> {
        node.validate_keys(&Self::list_keys())?;
        let kind = ActionKind::parse(node)?;

        if matches!(kind, ActionKind::Sql { .. })
            && let Some(setting) = node.get_non_null("timeout").or(node.get_non_null("retries"))
        {
            return Err(setting
                .error("a `sql` action does not support `timeout` or `retries`")
                .with_help(
                    "remove the key; the statement runs once, under the database's \
                 statement timeout",
                ));
        }

        let timeout = expand_setting(node, "timeout", variables)?;
        let retries = expand_setting(node, "retries", variables)?;
        Ok(Self {
            kind,
            timeout: timeout.as_ref().map(parse_duration).transpose()?,
            retries: retries.as_ref().map(Node::parse_usize).transpose()?,
        })
    }
}

fn parse_command(node: &Node) -> Result<Vec<String>, ContractError> {
    let is_command_line = node.text().is_ok_and(|text| text.trim().contains(' '));
    if is_command_line || node.items().is_empty() {
        return Err(node
            .error("`command` must be a list of arguments, because no shell parses it")
            .with_help("write [./page.sh, orders], or [sh, -c, \"…\"]"));
    }
    node.parse_strings()
}
