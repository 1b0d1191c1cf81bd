//! Loads the input of a run, as a JSON value or as a data set.

use std::path::Path;

use rowgate::{
    Error, Resources,
    runtime::{scratch::ScratchDirectory, threads::run_on_large_stack},
};
use rowgate_core::{
    SourceFile,
    contract::{Node, decode_text},
};
use rowgate_io::{Format, Location, read_to_bytes};

use super::{
    Pipeline, RunOptions,
    dataset::{Dataset, get_max_json_bytes, materialize_datasets},
    value::{Json, Parser},
};

impl Pipeline {
    /// Returns the location of the run's input, or `None` if the input is absent or is JSON text.
    pub(super) fn locate_input(&self, options: &RunOptions) -> Result<Option<Location>, Error> {
        if options.records.is_some() {
            return Ok(options.records.clone());
        }
        let Some(input) = &options.input else { return Ok(None) };

        let looks_like_json =
            input.trim_start().starts_with(['{', '[', '"']) || parse_json("input", input).is_ok();
        if looks_like_json && !Path::new(input).exists() {
            return Ok(None);
        }
        Ok(Some(Location::expand(input, self.variables())?))
    }

    /// Loads the run's input, and validates it against `input_schema`. `location` is the result of
    /// [`Self::locate_input`].
    pub(super) fn load_input(
        &self,
        options: &RunOptions,
        location: Option<Location>,
        scratch: &ScratchDirectory,
    ) -> Result<Json, Error> {
        let argument = options.input.as_deref().unwrap_or("{}");
        let input = match location {
            None => parse_json("the input", argument)?,
            Some(location) if options.records.is_some() => Dataset::from_location(location).into(),
            Some(location) => load_location(argument, location, &options.resources)?,
        };

        if let Some(schema) = &self.input_schema {
            let value = materialize_datasets(&input, scratch, &options.resources)?;
            if let Some(error) = schema.list_errors(&value.to_tokens(), "").first() {
                return Err(Error::InvalidUsage(format!(
                    "the input does not match `input_schema`: {}",
                    error.reason.as_deref().unwrap_or_default()
                )));
            }
        }
        Ok(input)
    }
}

/// Loads a JSON or YAML document as a value, and wraps any other location as a data set. `argument`
/// is the text that `location` was parsed from.
fn load_location(argument: &str, location: Location, resources: &Resources) -> Result<Json, Error> {
    let is_yaml = argument.ends_with(".yaml") || argument.ends_with(".yml");
    let is_json = match location.resolve_format(None) {
        Some(format) => format == Format::Json,
        None => argument == "-",
    };
    let is_document = is_yaml || (is_json && location.selector.is_none());
    if !is_document {
        return Ok(Dataset::from_location(location).into());
    }

    let bytes = match read_to_bytes(&location, get_max_json_bytes(resources)) {
        Ok(bytes) => bytes,
        Err(reason @ rowgate_io::Error::LimitExceeded { .. }) => {
            return Err(Error::LimitExceeded(format!(
                "{reason}, a sixth of --memory; raise --memory, or read it in a `check` or `sql` \
                 stage, which streams it"
            )));
        }
        Err(error) => return Err(error.into()),
    };

    let name = location.to_string();
    let text = decode_text(&bytes, &name).map_err(Error::InvalidData)?;
    if is_yaml {
        let root = Node::parse(SourceFile { name: name.clone(), text: text.into_owned() })?;
        return parse_json(&name, &root.to_json());
    }
    parse_json(&name, &text)
}

/// Parses `text`, and prefixes an error with `name`.
fn parse_json(name: &str, text: &str) -> Result<Json, Error> {
    run_on_large_stack(|| Parser::default().parse(text))
        .map_err(|error| Error::InvalidData(format!("{name}: {error}")))
}
