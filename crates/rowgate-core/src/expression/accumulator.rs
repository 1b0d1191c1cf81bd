//! Accumulates batches for an [`Aggregation`], and evaluates its result for each group.

use std::{collections::BTreeMap, hash::BuildHasher, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, UInt32Array},
    buffer::BooleanBuffer,
    compute::{filter, take_record_batch},
    row::{RowConverter, SortField},
};
use datafusion_expr::{EmitTo, GroupsAccumulator};
use datafusion_physical_expr::{GroupsAccumulatorAdapter, aggregate::AggregateFunctionExpr};
use indexmap::IndexSet;

use super::{Aggregation, Expression, aggregation::Measure, format_datafusion_error};
use crate::{
    batch::render::Renderer,
    convert::ConvertedBatch,
    fields::{ExpressionResult, Fields},
    formatting::format_list,
    records::{build_record_batch, from_ipc, to_ipc},
    secrets::REDACTED,
};

/// The lower bound of the memory limit, which any fixed-size aggregate state fits in.
const MIN_AGGREGATE_LIMIT_BYTES: usize = 1 << 20;

/// The estimated memory of one entry in the set of group keys, excluding the key bytes.
const GROUP_OVERHEAD_BYTES: usize = 64;

/// The evaluated inputs of an aggregation for one batch. Any worker thread can compute them.
pub struct AggregateInput {
    row_count: usize,
    group_columns: Vec<ArrayRef>,
    measure_inputs: Vec<MeasureInput>,
}

struct MeasureInput {
    arguments: Vec<ArrayRef>,
    /// The result of the aggregate's `filter (where …)` clause.
    filter: Option<BooleanArray>,
}

/// Group keys and accumulator states as an Arrow IPC stream, or an error message.
pub type PartialAggregate = Result<Vec<u8>, String>;

/// The key and the aggregate values of one group, formatted for a message.
pub struct GroupDescription {
    /// The key, such as `shop=Oslo`. `None` without `group_by`.
    pub group: Option<String>,
    /// The aggregates, such as `sum(n) = 1`.
    pub values: String,
}

impl Aggregation {
    /// Evaluates the group keys, arguments and filters for the `valid` rows of `data`.
    ///
    /// Returns the first error that an expression raises for one of those rows.
    pub fn evaluate_input(
        &self,
        data: &ConvertedBatch<'_>,
        valid: &BooleanBuffer,
    ) -> Result<AggregateInput, String> {
        let rows = select_rows(self.when.as_ref(), data, valid)?;
        let measure_inputs = self
            .measures
            .iter()
            .map(|measure| measure.evaluate_input(data, &rows))
            .collect::<Result<_, _>>()?;
        let group_columns = self
            .group_by
            .iter()
            .map(|id| filter_array(data.values(*id).array(), &rows))
            .collect::<Result<_, _>>()?;
        Ok(AggregateInput { row_count: rows.count_set_bits(), group_columns, measure_inputs })
    }
}

impl Measure {
    fn evaluate_input(
        &self,
        data: &ConvertedBatch<'_>,
        rows: &BooleanBuffer,
    ) -> Result<MeasureInput, String> {
        let included_rows = select_rows(self.filter.as_ref(), data, rows)?;
        let mut arguments = Vec::new();
        for argument in &self.arguments {
            let values = require_no_errors(argument.evaluate(data, &included_rows))?;
            arguments.push(filter_array(&values, rows)?);
        }
        let filter = match self.filter {
            Some(_) => {
                Some(filter_array(&BooleanArray::from(included_rows), rows)?.as_boolean().clone())
            }
            None => None,
        };
        Ok(MeasureInput { arguments, filter })
    }
}

/// Returns the subset of `rows` for which `predicate` is true.
fn select_rows(
    predicate: Option<&Expression>,
    data: &ConvertedBatch<'_>,
    rows: &BooleanBuffer,
) -> Result<BooleanBuffer, String> {
    let Some(predicate) = predicate else { return Ok(rows.clone()) };
    let result = predicate.evaluate_predicate(data, rows);
    match result.errors.into_iter().next() {
        Some((_, message)) => Err(message),
        None => Ok(result.true_rows),
    }
}

fn require_no_errors(result: ExpressionResult) -> Result<ArrayRef, String> {
    match result.errors.into_iter().next() {
        Some((_, message)) => Err(message),
        None => Ok(result.values),
    }
}

fn filter_array(array: &dyn Array, rows: &BooleanBuffer) -> Result<ArrayRef, String> {
    filter(array, &BooleanArray::from(rows.clone())).map_err(|error| error.to_string())
}

/// The running state of an [`Aggregation`].
pub struct AggregateAccumulator<'p> {
    aggregation: &'p Aggregation,
    fields: &'p Fields,
    /// The first error replaces the state, and later input is ignored.
    state: Result<AccumulatorState, String>,
}

impl<'p> AggregateAccumulator<'p> {
    /// Creates an accumulator that has no input yet.
    pub fn new(aggregation: &'p Aggregation, fields: &'p Fields) -> Self {
        let state = AccumulatorState::new(aggregation, fields)
            .map_err(|error| format_datafusion_error(&error));
        Self { aggregation, fields, state }
    }

    /// Adds one batch. Batches must arrive in input order, so that float sums are deterministic.
    pub fn update(&mut self, input: &Result<AggregateInput, String>) {
        let Ok(state) = &mut self.state else { return };
        let result = match input {
            Ok(input) => state.update(input).map_err(|error| format_datafusion_error(&error)),
            Err(message) => Err(message.clone()),
        };
        if let Err(message) = result {
            self.state = Err(message);
        }
    }

    /// Hash-partitions the groups, and returns each non-empty bucket with its index.
    ///
    /// The hash is seeded with a constant, so a group has the same bucket in every process.
    pub fn into_partials(self, bucket_count: u32) -> Vec<(u32, PartialAggregate)> {
        let partials = self.state.and_then(|state| state.into_partials(bucket_count));
        partials.unwrap_or_else(|message| vec![(0, Err(message))])
    }

    /// Merges a bucket from [`Self::into_partials`].
    pub fn merge_partial(&mut self, partial: PartialAggregate) {
        let Ok(state) = &mut self.state else { return };
        if let Err(message) = partial.and_then(|bytes| state.merge(&bytes)) {
            self.state = Err(message);
        }
    }

    /// Estimates the memory that spilling would free. Without `group_by` the state cannot spill.
    pub fn estimate_spillable_bytes(&self) -> usize {
        if self.aggregation.group_by.is_empty() { 0 } else { self.estimate_bytes() }
    }

    /// Estimates the memory of the state, including the values that `count(distinct …)` or `median` retain.
    pub fn estimate_bytes(&self) -> usize {
        let Ok(state) = &self.state else { return 0 };
        let accumulator_bytes: usize =
            state.accumulators.iter().map(|accumulator| accumulator.size()).sum();
        state.key_bytes + GROUP_OVERHEAD_BYTES * state.groups.len() + accumulator_bytes
    }

    /// Creates an empty accumulator for the same aggregation.
    pub fn to_empty(&self) -> Self {
        Self::new(self.aggregation, self.fields)
    }

    /// The number of distinct group keys so far.
    pub fn group_count(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.groups.len())
    }

    /// Returns the `group_by` columns, then one column per result. Returns none if there is no group.
    pub fn into_columns(self) -> Result<Vec<ArrayRef>, String> {
        let group_count = self.group_count();
        let aggregates = self.state?.finish().map_err(|error| format_datafusion_error(&error))?;
        if group_count == 0 {
            return Ok(Vec::new());
        }
        let all_groups = BooleanBuffer::new_set(group_count);
        let mut columns = aggregates[..self.aggregation.group_by.len()].to_vec();
        for result in &self.aggregation.results {
            columns
                .push(require_no_errors(result.evaluate_columns(aggregates.clone(), &all_groups))?);
        }
        Ok(columns)
    }

    /// Returns the single result of an aggregation without `group_by`, if it is a finite number.
    pub fn into_number(self) -> Result<Option<f64>, String> {
        let columns = self.into_columns()?;
        let text = columns.first().and_then(|column| Renderer::new(column).render_text(0));
        Ok(text.and_then(|text| text.parse().ok()).filter(|number: &f64| number.is_finite()))
    }

    /// Evaluates the predicate for each group.
    ///
    /// `visit` receives whether the group passed, and a function that formats its description.
    pub fn finish(
        self,
        mut visit: impl FnMut(bool, &dyn Fn() -> GroupDescription),
    ) -> Result<(), String> {
        let group_count = self.group_count();
        let Self { aggregation, fields, state } = self;
        let columns = state?.finish().map_err(|error| format_datafusion_error(&error))?;
        if group_count == 0 {
            return Ok(());
        }
        let result = aggregation.results[0]
            .evaluate_columns(columns.clone(), &BooleanBuffer::new_set(group_count));

        let key_labels =
            aggregation.group_by.iter().map(|id| (&fields[*id].path, fields[*id].sensitive));
        let measure_labels =
            aggregation.measures.iter().map(|measure| (&measure.name, measure.is_sensitive));
        let labeled_columns: Vec<LabeledColumn<'_>> = key_labels
            .chain(measure_labels)
            .zip(&columns)
            .map(|((name, is_sensitive), column)| LabeledColumn {
                name,
                is_sensitive,
                renderer: Renderer::new(column),
            })
            .collect();
        let (keys, measures) = labeled_columns.split_at(aggregation.group_by.len());

        for (group_index, passed) in result.values.as_boolean().iter().enumerate() {
            visit(passed == Some(true), &|| GroupDescription {
                group: (!keys.is_empty()).then(|| format_assignments(keys, group_index, "=")),
                values: format_assignments(measures, group_index, " = "),
            });
        }
        Ok(())
    }
}

struct LabeledColumn<'a> {
    name: &'a str,
    is_sensitive: bool,
    renderer: Renderer,
}

/// Joins the distinct `name{separator}value` pairs of one group with commas.
fn format_assignments(
    columns: &[LabeledColumn<'_>],
    group_index: usize,
    separator: &str,
) -> String {
    let mut assignments = IndexSet::new();
    for column in columns {
        let value = if column.is_sensitive {
            Some(REDACTED.to_owned())
        } else {
            column.renderer.render_text(group_index)
        };
        assignments.insert(format!(
            "{}{separator}{}",
            column.name,
            value.as_deref().unwrap_or("null")
        ));
    }
    Vec::from_iter(assignments).join(", ")
}

/// Fails if `accumulators`, which cannot spill further, together exceed a quarter of `memory_bytes`.
pub fn check_aggregate_memory<'a, 'p: 'a>(
    accumulators: impl IntoIterator<Item = &'a AggregateAccumulator<'p>>,
    memory_bytes: usize,
) -> Result<(), String> {
    let limit_bytes = (memory_bytes / 4).max(MIN_AGGREGATE_LIMIT_BYTES);
    let sizes: Vec<_> = accumulators
        .into_iter()
        .map(|accumulator| (accumulator.estimate_bytes(), accumulator))
        .collect();
    let total_bytes: usize = sizes.iter().map(|(bytes, _)| bytes).sum();
    match sizes.iter().max_by_key(|(bytes, _)| bytes) {
        Some((_, largest)) if total_bytes > limit_bytes => {
            let measures = largest.aggregation.measures.iter();
            Err(format!(
                "the state of {} exceeds a quarter of --memory ({} MB); raise --memory, or use an aggregate of constant size, such as approx_distinct or approx_median",
                format_list(measures.map(|measure| measure.name.as_str())),
                limit_bytes.div_ceil(1 << 20)
            ))
        }
        _ => Ok(()),
    }
}

struct AccumulatorState {
    converter: RowConverter,
    /// The row-encoded group keys, in order of first occurrence.
    groups: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
    key_bytes: usize,
    /// One for each measure.
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

impl AccumulatorState {
    fn new(aggregation: &Aggregation, fields: &Fields) -> datafusion_common::Result<Self> {
        let key_fields =
            aggregation.group_by.iter().map(|id| SortField::new(fields.data_type(*id)));
        let converter = RowConverter::new(key_fields.collect())?;
        let accumulators = aggregation
            .measures
            .iter()
            .map(|measure| create_groups_accumulator(measure.function.clone()))
            .collect::<Result<_, _>>()?;
        let mut state = Self { converter, groups: IndexSet::default(), key_bytes: 0, accumulators };
        // Without `group_by` there is exactly one group, even for empty input.
        if aggregation.group_by.is_empty() {
            state.get_or_insert_group(&[]);
        }
        Ok(state)
    }

    fn get_or_insert_group(&mut self, key: &[u8]) -> usize {
        self.groups.get_index_of(key).unwrap_or_else(|| {
            self.key_bytes += key.len();
            self.groups.insert_full(key.into()).0
        })
    }

    /// Each partial has the group keys, then state columns that are named by their measure's index.
    fn into_partials(mut self, bucket_count: u32) -> Result<Vec<(u32, PartialAggregate)>, String> {
        if self.groups.is_empty() {
            return Ok(Vec::new());
        }
        let mut names = vec!["group".to_owned()];
        let mut arrays: Vec<ArrayRef> = vec![Arc::new(BinaryArray::from_iter_values(&self.groups))];
        for (measure_index, accumulator) in self.accumulators.iter_mut().enumerate() {
            let states =
                accumulator.state(EmitTo::All).map_err(|error| format_datafusion_error(&error))?;
            for state in states {
                names.push(measure_index.to_string());
                arrays.push(state);
            }
        }
        let batch = build_record_batch(names, arrays, self.groups.len())?;

        let mut rows_by_bucket = BTreeMap::<u32, Vec<u32>>::new();
        for (group_index, key) in self.groups.iter().enumerate() {
            let hash = foldhash::quality::FixedState::default().hash_one(key);
            // The single group of an ungrouped aggregation shares bucket 0 with errors.
            let bucket = if key.is_empty() { 0 } else { hash % u64::from(bucket_count) };
            rows_by_bucket.entry(bucket as u32).or_default().push(group_index as u32);
        }
        let encode_rows = |rows| {
            let bucket_batch = take_record_batch(&batch, &UInt32Array::from(rows))
                .map_err(|error| error.to_string())?;
            to_ipc(&bucket_batch)
        };
        Ok(rows_by_bucket.into_iter().map(|(bucket, rows)| (bucket, encode_rows(rows))).collect())
    }

    fn merge(&mut self, bytes: &[u8]) -> Result<(), String> {
        let batch = from_ipc(bytes)?.ok_or("a partial aggregate has no record batch")?;
        let keys = batch.column(0).as_binary::<i32>();
        let group_indices: Vec<usize> =
            keys.iter().flatten().map(|key| self.get_or_insert_group(key)).collect();
        for (measure_index, accumulator) in self.accumulators.iter_mut().enumerate() {
            let column_name = measure_index.to_string();
            let states: Vec<ArrayRef> = batch
                .schema_ref()
                .fields()
                .iter()
                .zip(batch.columns())
                .filter(|(field, _)| *field.name() == column_name)
                .map(|(_, state)| state.clone())
                .collect();
            accumulator
                .merge_batch(&states, &group_indices, self.groups.len())
                .map_err(|error| format_datafusion_error(&error))?;
        }
        Ok(())
    }

    fn update(&mut self, input: &AggregateInput) -> datafusion_common::Result<()> {
        let group_indices = if input.group_columns.is_empty() {
            vec![0; input.row_count]
        } else {
            let keys = self.converter.convert_columns(&input.group_columns)?;
            keys.iter().map(|key| self.get_or_insert_group(key.data())).collect()
        };
        for (accumulator, measure) in self.accumulators.iter_mut().zip(&input.measure_inputs) {
            accumulator.update_batch(
                &measure.arguments,
                &group_indices,
                measure.filter.as_ref(),
                self.groups.len(),
            )?;
        }
        Ok(())
    }

    /// Returns the group key columns, then one column per measure.
    fn finish(mut self) -> datafusion_common::Result<Vec<ArrayRef>> {
        if self.groups.is_empty() {
            return Ok(Vec::new());
        }
        let parser = self.converter.parser();
        let keys = self.groups.iter().filter(|key| !key.is_empty()).map(|key| parser.parse(key));
        let mut columns = self.converter.convert_rows(keys)?;
        for accumulator in &mut self.accumulators {
            columns.push(accumulator.evaluate(EmitTo::All)?);
        }
        Ok(columns)
    }
}

fn create_groups_accumulator(
    function: Arc<AggregateFunctionExpr>,
) -> datafusion_common::Result<Box<dyn GroupsAccumulator>> {
    if function.groups_accumulator_supported() {
        return function.create_groups_accumulator();
    }
    Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
}
