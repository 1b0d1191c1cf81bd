//! Data sets, which stages pass by location, and their conversion to and from JSON values.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
    sync::Arc,
};

use rowgate::{Check, Error, Loader, Resources, runtime::scratch::ScratchDirectory};
use rowgate_core::{
    Contract, FieldId, Fields, Plan,
    contract::{FieldSpec, Node},
};
use rowgate_io::{Location, read_to_bytes};

use super::value::{Json, Parser};

/// Records in a file or a table.
#[derive(Debug)]
pub struct Dataset {
    pub location: Location,
    /// Declares the types that the columns are known to have. It has no rules.
    pub contract: Contract,
    /// The number of records, which is known only if a stage wrote them.
    pub record_count: Option<u64>,
    /// Whether the records are the `rejects` of a check.
    pub holds_rejects: bool,
}

impl Dataset {
    /// Creates a data set whose types and size are unknown.
    pub fn from_location(location: Location) -> Self {
        Self { location, contract: Contract::default(), record_count: None, holds_rejects: false }
    }

    /// Creates an untyped data set to which a stage has written `record_count` records.
    pub fn from_stage_output(location: Location, record_count: u64) -> Self {
        Self { record_count: Some(record_count), ..Self::from_location(location) }
    }

    /// Creates the data set of the clean records of a check, typed by the fields of `plan`.
    pub fn from_clean_output(location: Location, plan: &Plan, record_count: u64) -> Self {
        let mut contract = Contract { zone: plan.contract.zone.clone(), ..Contract::default() };
        let fields = &plan.fields;
        if !fields.is_passthrough {
            contract.fields =
                fields.top_level().iter().map(|id| build_field_spec(fields, *id)).collect();
        }
        Self { contract, ..Self::from_stage_output(location, record_count) }
    }

    /// Returns `value` if it is a data set, and otherwise writes it to a file in `scratch`.
    ///
    /// The items of a list are its records, and any other value is one record.
    pub fn from_value(
        value: &Json,
        scratch: &ScratchDirectory,
        resources: &Resources,
    ) -> Result<Arc<Self>, Error> {
        if let Json::Dataset(dataset) = value {
            return Ok(dataset.clone());
        }

        let value = materialize_datasets(value, scratch, resources)?;
        let records = value.as_list().unwrap_or(std::slice::from_ref(&value));
        let path = scratch.allocate_path("jsonl")?;
        write_json_lines(records, &path)
            .map_err(|source| Error::TempFile { directory: resources.temp_dir(), source })?;
        Ok(Arc::new(Self::from_stage_output(Location::from_path(path), records.len() as u64)))
    }

    /// Reads every record into memory, through a temporary JSON Lines file.
    fn read_to_list(
        &self,
        scratch: &ScratchDirectory,
        resources: &Resources,
    ) -> Result<Json, Error> {
        let path = scratch.allocate_path("jsonl")?;
        let copy_location = Location::from_path(path.clone());
        self.copy_records(&copy_location, resources)?;

        let bytes = read_to_bytes(&copy_location, get_max_json_bytes(resources)).map_err(|_| {
            Error::LimitExceeded(
                "a data set is too large to load as JSON values, which are limited to a sixth of \
                 --memory; raise --memory, or process it in a `sql` stage"
                    .to_owned(),
            )
        })?;
        _ = std::fs::remove_file(path);

        let mut parser = Parser::default();
        String::from_utf8_lossy(&bytes)
            .lines()
            .map(|line| parser.parse(line).map_err(Error::InvalidData))
            .collect()
    }

    /// Copies every record to `output`, and fails if any cannot be read.
    fn copy_records(&self, output: &Location, resources: &Resources) -> Result<(), Error> {
        let contract = Contract { allow_empty: true, ..self.contract.clone() };
        let check = Check {
            out: Some(output.clone()),
            resources: resources.clone(),
            ..Check::new(vec![self.location.clone()])
        };
        let result = check.run_bounded(&Loader::default().compile(contract)?)?;
        if result.published {
            return Ok(());
        }

        let first_sample = result.rules.iter().find_map(|rule| rule.samples.first());
        let reason = first_sample
            .map(|sample| sample.message.as_str())
            .or_else(|| result.problems.first().map(|problem| problem.message.as_str()))
            .unwrap_or_default();
        Err(Error::InvalidData(format!("{} cannot be read as a list: {reason}", self.location)))
    }
}

impl From<Dataset> for Json {
    fn from(dataset: Dataset) -> Self {
        Self::Dataset(Arc::new(dataset))
    }
}

/// Returns the maximum size of JSON text to parse. The parsed values take several times as much.
pub fn get_max_json_bytes(resources: &Resources) -> usize {
    resources.memory_bytes() / 6
}

/// Returns `value` with each data set in it replaced by a list of its records.
pub fn materialize_datasets(
    value: &Json,
    scratch: &ScratchDirectory,
    resources: &Resources,
) -> Result<Json, Error> {
    let materialize_all = |values: &[Json]| -> Result<Arc<[Json]>, Error> {
        values.iter().map(|value| materialize_datasets(value, scratch, resources)).collect()
    };
    match value {
        Json::Dataset(dataset) => dataset.read_to_list(scratch, resources),
        Json::List(items) if contains_dataset(value) => Ok(Json::List(materialize_all(items)?)),
        Json::Object(keys, values) if contains_dataset(value) => {
            Ok(Json::Object(keys.clone(), materialize_all(values)?))
        }
        _ => Ok(value.clone()),
    }
}

fn contains_dataset(value: &Json) -> bool {
    match value {
        Json::List(values) | Json::Object(_, values) => values.iter().any(contains_dataset),
        Json::Dataset(_) => true,
        _ => false,
    }
}

/// Builds an optional field that has the name, type and sensitivity of `id`, and no constraints.
fn build_field_spec(fields: &Fields, id: FieldId) -> FieldSpec {
    let field = &fields[id];
    let span = Node::from_text("column", &field.name).span;
    FieldSpec {
        optional: true,
        sensitive: field.sensitive,
        children: field.children.iter().map(|child| build_field_spec(fields, *child)).collect(),
        ..FieldSpec::new(&field.name, field.logical_type(), span)
    }
}

fn write_json_lines(records: &[Json], path: &Path) -> io::Result<()> {
    let mut writer = BufWriter::new(File::create(path)?);
    let mut line = Vec::new();
    for record in records {
        line.clear();
        record.write_json(&mut line);
        line.push(b'\n');
        writer.write_all(&line)?;
    }
    writer.flush()
}
