//! Executes one attempt of a command, webhook or SQL action.
//!
//! Values from the data reach each of them only as data, never as code or markup.

use std::{path::Path, process::Command, time::Duration};

use rowgate::{
    CancellationToken, Error,
    runtime::{process, retry::AttemptError},
};
use rowgate_core::{contract::Variables, expression::bind_variables, formatting::truncate_text};
use rowgate_io::{Database, post_json};
use serde_json::{Value, json};

use super::ActionPayload;

pub const DEFAULT_COMMAND_TIMEOUT: Duration = Duration::from_secs(600);
pub const DEFAULT_WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);
pub const DEFAULT_WEBHOOK_RETRIES: usize = 3;

const MAX_WEBHOOK_TEXT_CHARACTERS: usize = 3_000;
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];

/// Runs the program `arguments[0]` in `directory`, with the run's result as JSON on standard input.
pub fn run_command(
    arguments: &[String],
    directory: &Path,
    variables: &Variables,
    payload: &ActionPayload,
    cancellation: &CancellationToken,
) -> Result<(), AttemptError> {
    let program = variables.expand(&arguments[0])?;
    let directory = std::path::absolute(directory.join(".")).unwrap_or_default();
    let mut command = if program.contains('/') {
        Command::new(directory.join(&program))
    } else {
        Command::new(&program)
    };

    let is_shell = SHELLS.iter().any(|shell| Path::new(&program).ends_with(shell));
    for [previous, argument] in arguments.array_windows() {
        if is_shell && is_script_flag(previous) {
            // Let the shell expand the variables from its environment, so that it never parses a
            // value as code.
            command.envs(variables.resolve_references(argument)).arg(argument);
        } else {
            command.arg(variables.expand(argument)?);
        }
    }
    // Rowgate's standard output is reserved for its own result.
    command.current_dir(directory).stdout(std::io::stderr());

    let input = format!("{}\n", payload.result).into_bytes();
    let error = match process::run_subprocess(command, input, cancellation) {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => Error::External {
            context: "the command failed".to_owned(),
            source: format!("{program} ended with {}", output.status).into(),
        },
        Err(error) => error,
    };
    Err(AttemptError::transient(error))
}

/// Returns whether `argument` is a shell's `-c` flag, alone or at the end of a group such as `-ec`.
fn is_script_flag(argument: &str) -> bool {
    argument.starts_with('-') && !argument.starts_with("--") && argument.ends_with('c')
}

/// Posts `payload` to `url` in a format that Slack accepts. No error contains the URL, which is a
/// secret.
pub fn send_webhook(
    url: &str,
    payload: &ActionPayload,
    timeout: Duration,
) -> Result<(), AttemptError> {
    if !url.starts_with("http://") && !url.starts_with("https://") {
        let message = "the `webhook` URL must start with https:// or http://";
        return Err(Error::InvalidUsage(message.to_owned()).into());
    }

    // Slack parses these three characters as markup, such as a mention of a whole channel.
    let text = truncate_text(&payload.text, MAX_WEBHOOK_TEXT_CHARACTERS)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let body = json!({"text": text, "mrkdwn": false, "result": payload.result});

    let to_error = |source| Error::External { context: "the webhook failed".to_owned(), source };
    let response = post_json(url, &body.to_string(), timeout)
        .map_err(|error| AttemptError::transient(to_error(error.into())))?;
    if (200..300).contains(&response.status) {
        return Ok(());
    }

    let error = to_error(format!("the server returned HTTP status {}", response.status).into());
    if response.is_retryable() {
        Err(AttemptError::retry_after(error, response.retry_after.unwrap_or_default()))
    } else {
        Err(AttemptError::permanent(error))
    }
}

/// Executes `statement` on the database `connection`.
///
/// Each member of the run's result is available as a variable, such as `${result_status}`.
pub fn execute_sql(
    connection: &str,
    statement: &str,
    mut variables: Variables,
    payload: &ActionPayload,
) -> Result<(), Error> {
    let Some(database) = Database::from_template(connection, &variables)? else {
        return Err(Error::InvalidUsage(
            "the `connection` of a `sql` action must be a connection name or a database URL"
                .to_owned(),
        ));
    };

    if let Value::Object(members) = &payload.result {
        for (name, value) in members {
            let text = match value {
                Value::Null => String::new(),
                Value::String(text) => text.replace('\0', "\\0"),
                other => other.to_string(),
            };
            variables.set(&format!("result_{name}"), text);
        }
    }

    let statement = bind_variables(statement, &variables, database.has_backslash_escapes())?;
    Ok(database.execute(&statement)?)
}
