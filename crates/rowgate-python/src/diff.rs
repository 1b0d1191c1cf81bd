//! `rowgate.diff`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use pyo3::prelude::*;
use rowgate::{
    CancellationToken, Diff, DiffOptions, DiffResult, Error, Location, Side, Zone,
    memory_sink::MemorySink, report::Report,
};
use rowgate_cli::summary::format_diff;
use rowgate_core::contract::Node;
use rowgate_orchestration::Recorder;

use crate::{
    config::{JobConfig, parse_option},
    contract::Contract,
    data::{Data, Table},
    errors::{to_data_exception, to_exception},
    job::run_interruptible,
    logging::log_recorder_event,
    outcome::Outcome,
};

#[derive(FromPyObject)]
pub struct DiffArguments {
    key: Vec<String>,
    map: Vec<(String, String)>,
    ignore: Vec<String>,
    tolerance: Vec<String>,
    trim: bool,
    ignore_case: bool,
    allow_empty: bool,
    read_side: Option<String>,
    filter: Option<String>,
    filters: [Option<String>; 2],
    timezones: [Option<String>; 2],
    out: Option<String>,
    collect_differences: bool,
}

impl DiffArguments {
    fn build_options(&self) -> Result<DiffOptions, Error> {
        let tolerance =
            self.tolerance.iter().map(|tolerance| tolerance.parse().map_err(Error::InvalidUsage));
        Ok(DiffOptions {
            tolerance: tolerance.collect::<Result<_, _>>()?,
            key: self.key.clone(),
            map: self.map.iter().cloned().collect(),
            ignore: self.ignore.clone(),
            trim: self.trim,
            ignore_case: self.ignore_case,
            allow_empty: self.allow_empty,
            read_side: parse_option(&self.read_side)?,
        })
    }

    fn build_diff(
        self,
        [left, right]: [Data; 2],
        contract: Option<Py<Contract>>,
        config: &JobConfig,
        cancellation: CancellationToken,
    ) -> Result<Diff, Error> {
        let contract = match contract {
            Some(contract) => contract.get().gate.compiled_plan().contract.clone(),
            None => rowgate::Contract { variables: config.variables(), ..Default::default() },
        };
        let build_side = |index: usize, data: Data| {
            let zone = self.timezones[index]
                .as_ref()
                .map(|zone| Zone::parse(&Node::from_text("timezone", zone)));
            Ok::<_, Error>(Side {
                location: data.into_location(["left", "right"][index], &contract.variables)?,
                filter: Side::combine_filters(
                    self.filter.as_deref(),
                    self.filters[index].as_deref(),
                ),
                zone: zone.transpose()?,
            })
        };
        Ok(Diff {
            sides: [build_side(0, left)?, build_side(1, right)?],
            options: self.build_options()?,
            memory_sink: (self.collect_differences && self.out.is_none())
                .then(Arc::<MemorySink>::default),
            out: self.out.map(|out| Location::expand(&out, &contract.variables)).transpose()?,
            contract,
            resources: config.build_resources(cancellation)?,
            progress: Default::default(),
        })
    }
}

fn materialize_sides(sides: &[Bound<'_, PyAny>; 2]) -> PyResult<[Data; 2]> {
    Ok([Data::materialize(&sides[0])?, Data::materialize(&sides[1])?])
}

/// Returns the result, and the differences if `options.collect_differences` is set.
#[pyfunction]
pub fn diff(
    py: Python<'_>,
    sides: [Bound<'_, PyAny>; 2],
    contract: Option<Py<Contract>>,
    options: DiffArguments,
    config: JobConfig,
) -> PyResult<(Outcome, Option<Table>)> {
    let sides = materialize_sides(&sides)?;
    run_interruptible(py, move |cancellation| {
        let store = config.find_store()?;
        let started_at = jiff::Timestamp::now();
        let diff = options.build_diff(sides, contract, &config, cancellation)?;
        let name = diff.name();

        let result = diff.run();
        let recorder = Recorder { store: store.as_ref(), name: &name, notify: &log_recorder_event };
        let is_recorded = recorder.record_run("diff", started_at, &result);
        let result = result?;

        let differences = diff.memory_sink.map(|sink| sink.take_table(None)).transpose()?;
        let out = diff.out;
        let outcome = Outcome::new(
            result.status,
            is_recorded,
            result,
            move |result| format_diff(result, out.as_ref()),
            move |result| Some(Report::from_diff(result, &name)),
        );
        Ok((outcome, differences.map(Table)))
    })
}

/// Hashes the key of each row of `sides[side]`. Rows with equal keys get equal hashes on both sides.
#[pyfunction]
pub fn compute_key_hashes(
    py: Python<'_>,
    sides: [Bound<'_, PyAny>; 2],
    side: usize,
    contract: Option<Py<Contract>>,
    options: DiffArguments,
    config: JobConfig,
) -> PyResult<Table> {
    let sides = materialize_sides(&sides)?;
    let hashes = run_interruptible(py, move |cancellation| {
        options.build_diff(sides, contract, &config, cancellation)?.compute_key_hashes(side)
    })?;
    let column: ArrayRef =
        Arc::new(Int64Array::from_iter_values(hashes.iter().map(|hash| *hash as i64)));
    Table::from_columns(["hash".to_owned()], vec![column])
}

/// Merges the JSON `results` of the partitions of one comparison.
#[pyfunction]
pub fn merge_diff_results(
    results: Vec<String>,
    options: DiffArguments,
    allow_empty: bool,
) -> PyResult<Outcome> {
    let options = DiffOptions { allow_empty, ..options.build_options().map_err(to_exception)? };
    let partials = results.iter().map(|json| serde_json::from_str(json).map_err(to_data_exception));
    let result = DiffResult::from_partials(partials.collect::<PyResult<_>>()?, options);
    Ok(Outcome::new(
        result.status,
        true,
        result,
        |result| format_diff(result, None),
        |result| Some(Report::from_diff(result, "DataFrames")),
    ))
}
