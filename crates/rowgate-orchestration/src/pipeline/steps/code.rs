//! `code`: runs a block of Python, Bash or SQL.
//!
//! The block receives its data on standard input or as a table, never as part of its source.

use std::process::{Command, Output, Stdio};

use rowgate::{Error, python, runtime::process::run_subprocess};
use rowgate_core::{contract::Node, result::Status};

use super::{Config, Step, StepOutcome, sql::run_query};
use crate::pipeline::{
    context::StageContext,
    sql::Query,
    template::Template,
    value::{Json, Parser},
};

const BLOCK_KEYS: &[&str] = &["language", "code", "entry_point"];
const LANGUAGES: [&str; 3] = ["python", "bash", "sql"];

/// The name under which a SQL block reads its input.
const INPUT_TABLE: &str = "input";

/// The script that runs a Python block.
const PYTHON_RUNNER: &str = include_str!("block.py");

struct CodeStep {
    program: Program,
    /// The block's input. The default is [`StageContext::upstream`].
    data: Option<Template>,
}

enum Program {
    Python { code: String, entry_point: String },
    Bash { code: String },
    Sql(Query),
}

/// Parses the `config` of a pipeline's `code` stage.
pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&[BLOCK_KEYS, &["data"]].concat())?;
    let data = config.parse_optional_template(config.node.get("data"))?;
    Ok(Box::new(CodeStep { program: parse_program(config.node)?, data }))
}

/// Parses the code block that a workflow's node references.
pub fn parse_code_block(block: &Node) -> Result<Box<dyn Step>, Error> {
    block.validate_keys(&[BLOCK_KEYS, &["id", "slug", "name", "description", "tags"]].concat())?;
    Ok(Box::new(CodeStep { program: parse_program(block)?, data: None }))
}

fn parse_program(block: &Node) -> Result<Program, Error> {
    let code_node = block.require("code")?;
    let code = code_node.text()?.to_owned();
    let entry_point = block.get_non_null("entry_point").map_or(Ok("main"), Node::text)?;

    let choices = LANGUAGES.map(|name| (name, name));
    Ok(match block.require("language")?.parse_choice("language", &choices)? {
        "python" => Program::Python { code, entry_point: entry_point.to_owned() },
        "bash" => Program::Bash { code },
        _ => Program::Sql(Query::parse(code_node, &[INPUT_TABLE])?),
    })
}

impl Step for CodeStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        match &self.program {
            Program::Python { code, entry_point } => {
                let input = context.materialize_datasets(&self.render_input(context)?)?;
                run_python(code, entry_point, &input, context)
            }
            Program::Bash { code } => {
                let input = context.materialize_datasets(&self.render_input(context)?)?;
                run_bash(code, &input, context)
            }
            Program::Sql(query) if query.reads_tables() => {
                let input = context.convert_to_dataset(&self.render_input(context)?)?;
                run_query(query, &[(INPUT_TABLE, input)], context)
            }
            Program::Sql(query) => run_query(query, &[], context),
        }
    }

    fn is_bulk(&self) -> bool {
        matches!(self.program, Program::Sql(_))
    }
}

impl CodeStep {
    fn render_input(&self, context: &StageContext) -> Result<Json, Error> {
        match &self.data {
            Some(template) => context.render_template(template),
            None => Ok(context.upstream.clone()),
        }
    }
}

fn run_python(
    code: &str,
    entry_point: &str,
    input: &Json,
    context: &StageContext,
) -> Result<StepOutcome, Error> {
    let pipeline = context.pipeline();
    let mut command = Command::new(python::resolve_interpreter(pipeline.loader.python.as_deref()));
    command
        .args(["-c", PYTHON_RUNNER, &context.stage().id, entry_point])
        .arg(&pipeline.origin.directory);

    let mut stdin = (Json::text(code).to_json() + "\n").into_bytes();
    input.write_json(&mut stdin);
    let output = run_program(command, stdin, context)?;
    if output.stdout.is_empty() {
        return Err(build_block_error(format!("Python ended with {}", output.status)));
    }
    let response =
        Parser::default().parse(&String::from_utf8_lossy(&output.stdout)).map_err(|reason| {
            build_block_error(format!("the code block's return value is invalid: {reason}"))
        })?;

    if let Some(value) = response.get("value") {
        return Ok(StepOutcome::from_output(value.clone()));
    }
    // The exception's message may contain data, so it goes in `errors` and not in `message`.
    Ok(StepOutcome {
        status: Status::Error,
        message: response.get("summary").map(Json::to_text).unwrap_or_default(),
        errors: Vec::from_iter(response.get("error").map(Json::to_text)),
        ..StepOutcome::default()
    })
}

fn run_bash(code: &str, input: &Json, context: &StageContext) -> Result<StepOutcome, Error> {
    let mut command = Command::new("bash");
    command.args(["-e", "-o", "pipefail", "-c", code, &context.stage().id]);
    command.envs(context.variables.resolve_references(code));

    let output = run_program(command, (input.to_json() + "\n").into_bytes(), context)?;
    if !output.status.success() {
        return Err(build_block_error(format!("bash ended with {}", output.status)));
    }
    let stdout = String::from_utf8(output.stdout).map_err(|_| {
        build_block_error("the code block's standard output is not UTF-8".to_owned())
    })?;

    let value = match stdout.trim_end_matches(['\n', '\r']) {
        "" => Json::Null,
        text => Parser::default().parse(text).unwrap_or_else(|_| Json::text(text)),
    };
    Ok(StepOutcome::from_output(value))
}

/// Runs `command` with each variable in its environment as `ROWGATE_VAR_NAME`, and captures its
/// standard output.
fn run_program(
    mut command: Command,
    stdin: Vec<u8>,
    context: &StageContext,
) -> Result<Output, Error> {
    for (name, value) in context.variables.defined_values() {
        let is_valid_name = !name.is_empty() && !name.contains(['=', '\0']);
        if is_valid_name {
            command.env(format!("ROWGATE_VAR_{name}"), value);
        }
    }
    command.stdout(Stdio::piped());
    run_subprocess(command, stdin, &context.resources.cancellation)
}

fn build_block_error(reason: String) -> Error {
    Error::External { context: "the code block failed".to_owned(), source: reason.into() }
}
