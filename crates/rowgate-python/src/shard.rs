//! The steps that `rowgate.spark` runs on executors. Partial results are exchanged as JSON.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use pyo3::prelude::*;
use rowgate::{
    ArrowTable, Check, Error, InMemory, Location, Plan, check::ArrowCollector,
    report::FailureSampler, shard,
};
use rowgate_cli::summary::format_check;
use rowgate_core::{ResultAccumulator, expression::PartialAggregate, rules::Evaluator};
use rowgate_orchestration::{RecordedCheck, build_check_report};

use crate::{
    config::parse_option,
    contract::Contract,
    data::{Table, import_table},
    errors::to_exception,
    job::run_inline,
    outcome::{Outcome, to_json},
};

/// A partial aggregate as a Spark row: the rule index, the bucket, whether it is `Ok`, and the
/// state or the error message.
type PartialAggregateRow = (usize, u32, bool, Vec<u8>);

#[pyclass(frozen, module = "rowgate._native")]
pub struct Shard(Py<Contract>);

impl Shard {
    fn plan(&self) -> &Plan {
        self.0.get().gate.compiled_plan()
    }

    fn open_shard(&self) -> Result<shard::Shard<'_>, Error> {
        shard::Shard::new(self.plan())
    }

    fn accumulate_results(&self, results: &[String]) -> Result<ResultAccumulator<'_>, Error> {
        let mut accumulator = ResultAccumulator::new(self.plan());
        for json in results {
            accumulator.add_partial_result(parse_executor_json(json)?);
        }
        Ok(accumulator)
    }
}

#[pymethods]
impl Shard {
    #[new]
    fn new(contract: Py<Contract>) -> Self {
        Self(contract)
    }

    /// Lists the location of each `references` rule, and `None` for each `unique` rule.
    fn list_key_constraints(&self) -> PyResult<Vec<Option<String>>> {
        let shard = self.open_shard().map_err(to_exception)?;
        Ok(shard.list_key_constraints().map(|location| location.map(str::to_owned)).collect())
    }

    fn has_aggregates(&self) -> bool {
        self.plan().evaluators().any(|evaluator| matches!(evaluator, Evaluator::Dataset(_)))
    }

    /// Returns one column of encoded keys for each key constraint.
    fn extract_keys(&self, data: &Bound<'_, PyAny>) -> PyResult<Table> {
        let location = import_location(data)?;
        build_key_table(run_inline(data.py(), || self.open_shard()?.extract_keys(&location))?)
    }

    /// Reads the keys of a `references` rule from `data`, or else from the rule's location.
    fn read_reference_keys(
        &self,
        py: Python<'_>,
        constraint_index: usize,
        data: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<Table>> {
        let location = data.map(import_location).transpose()?;
        let batches =
            run_inline(py, || self.open_shard()?.read_reference_keys(constraint_index, location))?;
        batches.into_iter().map(|keys| build_key_table(vec![Arc::new(keys)])).collect()
    }

    /// Returns the output tables of the batch `data`, its partial result and its partial aggregates.
    ///
    /// `key_failures` has one boolean column for each key constraint.
    fn check_batch(
        &self,
        data: &Bound<'_, PyAny>,
        key_failures: &Bound<'_, PyAny>,
        bucket_count: u32,
    ) -> PyResult<([Table; 4], String, Vec<PartialAggregateRow>)> {
        let location = import_location(data)?;
        let key_failures = import_table(key_failures)?;
        run_inline(data.py(), || {
            let columns = key_failures.batches.iter().flat_map(|batch| batch.columns());
            let masks: Vec<_> = columns.map(|column| column.as_boolean()).collect();
            let collector = ArrowCollector::default();
            let mut accumulator =
                self.open_shard()?.check_records(&location, &masks, &collector)?;
            let partials =
                accumulator.take_partials(bucket_count).into_iter().map(encode_partial).collect();
            let tables = collector.take_tables()?.into_array().map(Table);
            Ok((tables, to_json(&accumulator.into_partial_result()), partials))
        })
    }

    fn merge_results(&self, results: Vec<String>) -> PyResult<String> {
        let accumulator = self.accumulate_results(&results).map_err(to_exception)?;
        Ok(to_json(&accumulator.into_partial_result()))
    }

    /// Merges and evaluates the partial aggregates of one `dataset` rule.
    fn evaluate_aggregates(
        &self,
        py: Python<'_>,
        rule_index: usize,
        partials: Vec<(bool, Vec<u8>)>,
    ) -> PyResult<String> {
        run_inline(py, || {
            let partials = partials.into_iter().map(decode_partial);
            Ok(to_json(&ResultAccumulator::new(self.plan()).measure_partials(rule_index, partials)))
        })
    }

    /// Merges the partial `results` and the `measurements` of all executors into the final result.
    fn finish(
        &self,
        py: Python<'_>,
        results: Vec<String>,
        measurements: Vec<String>,
        threshold: Option<String>,
    ) -> PyResult<Outcome> {
        run_inline(py, || {
            let mut accumulator = self.accumulate_results(&results)?;
            let measurements = measurements.iter().map(|json| parse_executor_json(json));
            accumulator.add_measurements(measurements.collect::<Result<_, _>>()?);
            let threshold = parse_option(&threshold)?.unwrap_or(self.plan().contract.threshold);
            let recorded = RecordedCheck::from(accumulator.finish(threshold));
            Ok(Outcome::new(
                recorded.result.status,
                true,
                recorded,
                |recorded| format_check(recorded, &Check::default()),
                |recorded| {
                    Some(build_check_report(recorded, "DataFrame", &[], &FailureSampler::default()))
                },
            ))
        })
    }
}

fn import_location(data: &Bound<'_, PyAny>) -> PyResult<Location> {
    let ArrowTable { schema, batches } = import_table(data)?;
    Ok(InMemory::from_batches("the DataFrame", schema, batches))
}

fn build_key_table(columns: Vec<ArrayRef>) -> PyResult<Table> {
    Table::from_columns((0..columns.len()).map(|index| format!("key{index}")), columns)
}

fn parse_executor_json<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| Error::External {
        context: "cannot parse the result of a Spark executor; install the same rowgate version on all of them".to_owned(),
        source: error.into(),
    })
}

fn encode_partial(
    (rule_index, bucket, partial): (usize, u32, PartialAggregate),
) -> PartialAggregateRow {
    (rule_index, bucket, partial.is_ok(), partial.unwrap_or_else(String::into_bytes))
}

fn decode_partial((is_ok, bytes): (bool, Vec<u8>)) -> PartialAggregate {
    if is_ok { Ok(bytes) } else { Err(String::from_utf8_lossy(&bytes).into_owned()) }
}
