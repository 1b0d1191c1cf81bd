//! Reads a data set without validating it, for jobs that compare, aggregate or profile its values.

mod column_types;
mod columns;
pub(crate) mod lattice;
mod read_side;
mod side;

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use arrow::buffer::BooleanBuffer;
use rowgate_core::{
    Contract, FieldId, Plan, REDACTED,
    batch::{Batch, FieldNames},
    contract::Node,
    convert::ConvertedBatch,
    expression::{Compiler, Expression, list_referenced_columns, redact_quoted_values},
    formatting::format_count,
    lock_mutex,
    types::LogicalType,
};
use rowgate_io::{Chunk, Input, Location, Projection, Source, SourceDiagnostic, ValueDemand};

pub use self::{
    column_types::{ColumnSelection, infer_column_types},
    columns::BatchColumn,
    read_side::ReadSide,
    side::{Side, get_or_insert_field},
};
pub(crate) use self::{
    columns::{ColumnStorage, get_undeclared_members, visit_values},
    side::is_same_column_name,
};
use crate::{Error, Loader, Resources, runtime::workers};

/// The number of records that [`Scan::peek_batches`] samples.
const PEEK_RECORD_COUNT: usize = 1_000;

/// An open data set, which can be read once.
pub struct Scan {
    /// The compiled fields, which determine how values are parsed.
    pub plan: Plan,
    /// The location, as messages show it.
    pub name: String,
    /// Every file, object or table that the scan reads.
    pub locations: Vec<Location>,
    /// The total size of `locations`, if it is known.
    pub size_bytes: Option<u64>,
    /// The names of the fields whose types were inferred from untyped text.
    pub inferred_fields: Vec<String>,
    /// The filter, unless a database evaluates it.
    filter: Option<Expression>,
    resources: Resources,
    source: Mutex<PeekableInput>,
}

struct PeekableInput {
    peeked_chunks: VecDeque<Chunk>,
    input: Input,
}

/// The summary of a scan's whole input.
#[derive(Default)]
pub struct ScanSummary {
    /// The input errors, each of which fails the job.
    pub problems: Vec<String>,
    /// Information that does not fail the job.
    pub notes: Vec<String>,
    /// The number of records that could not be parsed.
    pub unreadable_count: u64,
}

impl Scan {
    /// Opens `side` with a `contract` from [`Side::build_scan_contract`].
    ///
    /// If the filter or one of `expressions` reads a column that has no type, the input is scanned
    /// first to infer it.
    pub fn open(
        side: &Side,
        mut contract: Contract,
        expressions: &[Node],
        resources: &Resources,
    ) -> Result<Self, Error> {
        let database_filter = side.bind_database_filter(&contract)?;
        let database_filter = database_filter.as_deref();
        let local_filter = match (&side.filter, database_filter) {
            (Some(filter), None) => Some(Node::from_text("where", filter)),
            _ => None,
        };

        let mut untyped_names = Vec::new();
        for expression in expressions.iter().chain(&local_filter) {
            for name in list_referenced_columns(expression, &contract.variables)? {
                if get_or_insert_field(&mut contract, &name).logical_type == LogicalType::Any {
                    untyped_names.push(name);
                }
            }
        }
        let mut inferred_fields = Vec::new();
        if !untyped_names.is_empty() {
            let selection = ColumnSelection::Required(&untyped_names);
            inferred_fields = infer_column_types(
                &side.location,
                database_filter,
                &mut contract,
                selection,
                resources,
            )?;
        }

        let mut scan = Self::from_location(&side.location, database_filter, contract, resources)?;
        scan.inferred_fields = inferred_fields;
        if let Some(filter) = local_filter {
            scan.filter =
                Some(scan.create_compiler().compile_condition(&filter, &scan.plan.fields)?);
        }
        Ok(scan)
    }

    /// Opens `location`. `database_filter` is a predicate that the database evaluates.
    pub fn from_location(
        location: &Location,
        database_filter: Option<&str>,
        contract: Contract,
        resources: &Resources,
    ) -> Result<Self, Error> {
        let plan = Loader::default().compile(contract)?;
        let mut names = FieldNames::clone(plan.fields.names());
        names.needs_members = true;
        names.allows_missing_columns = true;

        let mut settings = resources.build_read_settings(&plan);
        settings.names = Arc::new(names);
        settings.scan.values = settings.scan.values.max(ValueDemand::Native);
        settings.scan.filter = database_filter.map(str::to_owned);
        let input = Input::open(std::slice::from_ref(location), settings)?;

        let locations: Vec<Location> =
            input.pending_locations().map(|(location, _)| location.clone()).collect();
        let size_bytes = input.total_bytes.or_else(|| {
            locations.iter().map(|file| Some(file.path()?.metadata().ok()?.len())).sum()
        });
        Ok(Self {
            plan,
            name: location.to_string(),
            locations,
            size_bytes,
            inferred_fields: Vec::new(),
            filter: None,
            resources: resources.clone(),
            source: Mutex::new(PeekableInput { peeked_chunks: VecDeque::new(), input }),
        })
    }

    /// Restricts the columns that are read. It must be called before the first batch is read.
    pub fn with_projection(self, projection: Projection) -> Self {
        lock_mutex(&self.source).input.settings_mut().scan.projection = projection;
        self
    }

    /// Reads only the columns of declared fields.
    pub fn skip_undeclared_columns(self) -> Self {
        self.with_projection(Projection::Declared)
    }

    /// Skips the columns `names`, which may then have unsupported types.
    pub fn skip_columns(self, names: &[String]) -> Self {
        self.with_projection(Projection::AllExcept(names.to_vec()))
    }

    /// Returns a compiler for SQL over the fields of this scan.
    pub fn create_compiler(&self) -> Compiler<'_> {
        Compiler::new(&self.plan.contract, jiff::Timestamp::now())
    }

    /// Returns the batches that hold the first 1,000 records. [`Self::for_each_batch`] visits them
    /// again.
    pub fn peek_batches(&self) -> Result<Vec<Batch>, Error> {
        let mut source = lock_mutex(&self.source);
        let mut batches = Vec::new();
        let mut record_count = 0;
        while record_count < PEEK_RECORD_COUNT && source.peeked_chunks.len() < PEEK_RECORD_COUNT {
            let Some(chunk) = source.input.next_chunk()? else { break };
            source.peeked_chunks.push_back(chunk.clone());
            let batch = chunk.decode()?;
            record_count += batch.len();
            batches.push(batch);
        }
        Ok(batches)
    }

    /// Calls `visit_batch` with each batch and its sequence number, on several threads.
    ///
    /// A thread exits when `visit_batch` returns `Ok(None)`. If a thread fails, `cancel` is called,
    /// and it must wake any thread that is blocked in `visit_batch`.
    pub fn for_each_batch(
        &self,
        visit_batch: impl Fn(u64, Batch) -> Result<Option<()>, Error> + Sync,
        cancel: impl Fn() + Sync,
    ) -> Result<ScanSummary, Error> {
        let next_chunk = || {
            let mut source = lock_mutex(&self.source);
            match source.peeked_chunks.pop_front() {
                Some(chunk) => Ok(Some(chunk)),
                None => Ok(source.input.next_chunk()?),
            }
        };

        let summary_builder = Mutex::new(SummaryBuilder::default());
        let process_chunk = |sequence, mut chunk: Chunk| {
            let diagnostics = std::mem::take(&mut chunk.diagnostics);
            let batch = chunk.decode()?;
            lock_mutex(&summary_builder).add_batch(sequence, &batch, diagnostics);
            visit_batch(sequence, batch)
        };
        workers::process_in_parallel(&self.resources, next_chunk, process_chunk, cancel)?;
        Ok(std::mem::take(&mut *lock_mutex(&summary_builder)).finish())
    }

    /// Returns `batch`, and the mask of its readable rows that satisfy the filter.
    pub fn filter_batch(&self, batch: Batch) -> Result<(Batch, BooleanBuffer), Error> {
        if self.filter.is_none() {
            let row_mask = batch.readable_mask();
            return Ok((batch, row_mask));
        }
        let (converted, row_mask) = self.convert_batch(batch, &[])?;
        Ok((converted.batch, row_mask))
    }

    /// Like [`Self::filter_batch`], but also converts the values to their fields' types.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidData`] if the filter cannot be evaluated for a row, or if a selected row has
    /// a value in `required_fields` that does not convert.
    pub fn convert_batch(
        &self,
        batch: Batch,
        required_fields: &[FieldId],
    ) -> Result<(ConvertedBatch<'_>, BooleanBuffer), Error> {
        let converted = ConvertedBatch::new(&self.plan.fields, batch);
        let mut row_mask = converted.batch.readable_mask();

        if let Some(filter) = &self.filter {
            require_converted(&converted, filter.inputs(), &row_mask)?;
            let result = filter.evaluate_predicate(&converted, &row_mask);
            if let Some((row_index, error)) = result.errors.first() {
                let is_sensitive = converted.fields.any_sensitive(filter.inputs());
                let reason = if is_sensitive { REDACTED } else { &redact_quoted_values(error) };
                let message = format!("the filter cannot be computed: {reason}");
                return Err(build_row_error(&converted.batch, *row_index, &message));
            }
            row_mask = result.true_rows;
        }

        require_converted(&converted, required_fields, &row_mask)?;
        Ok((converted, row_mask))
    }
}

/// Fails if a row of `row_mask` has a value in `field_ids` that did not convert.
fn require_converted(
    converted: &ConvertedBatch<'_>,
    field_ids: &[FieldId],
    row_mask: &BooleanBuffer,
) -> Result<(), Error> {
    for &field_id in field_ids {
        let failed_rows = row_mask ^ &converted.filter_converted_rows(&[field_id], row_mask);
        if let Some(row_index) = failed_rows.set_indices().next() {
            let field = &converted.fields[field_id];
            let message = format!(
                "{} is not convertible to {}; correct the value, or change the field's `type`",
                field.path,
                field.logical_type()
            );
            return Err(build_row_error(&converted.batch, row_index, &message));
        }
    }
    Ok(())
}

fn build_row_error(batch: &Batch, row_index: usize, message: &str) -> Error {
    let line = batch.build_line_finder()(row_index);
    Error::InvalidData(format!("{}: {message}", format_position(batch, line)))
}

/// Returns `SOURCE:LINE`, or only the source if it has no lines.
pub(crate) fn format_position(batch: &Batch, line: Option<u64>) -> String {
    match line {
        Some(line) => format!("{}:{line}", batch.source),
        None => batch.source.to_string(),
    }
}

/// Accumulates a [`ScanSummary`] from batches that arrive in any order.
#[derive(Default)]
struct SummaryBuilder {
    /// Each diagnostic, with the sequence number and the source of its batch.
    diagnostics: Vec<(u64, Arc<str>, SourceDiagnostic)>,
    record_count_by_source: HashMap<Arc<str>, u64>,
    unreadable_count: u64,
    /// The sequence number of the batch with the first unreadable record, and that record's error.
    first_unreadable: Option<(u64, String)>,
}

impl SummaryBuilder {
    fn add_batch(&mut self, sequence: u64, batch: &Batch, diagnostics: Vec<SourceDiagnostic>) {
        for diagnostic in diagnostics {
            self.diagnostics.push((sequence, batch.source.clone(), diagnostic));
        }
        *self.record_count_by_source.entry(batch.source.clone()).or_default() += batch.len() as u64;
        self.unreadable_count += batch.malformed.len() as u64;

        if let Some(record) = batch.malformed.first()
            && self.first_unreadable.as_ref().is_none_or(|(earliest, _)| sequence < *earliest)
        {
            let position = format_position(batch, batch.build_line_finder()(record.row));
            self.first_unreadable = Some((sequence, format!("{position}: {}", record.reason)));
        }
    }

    fn finish(mut self) -> ScanSummary {
        let mut summary =
            ScanSummary { unreadable_count: self.unreadable_count, ..ScanSummary::default() };
        if let Some((_, error)) = self.first_unreadable {
            let records = format_count(self.unreadable_count, "record");
            summary.problems.push(format!("{records} could not be read, such as {error}"));
        }

        self.diagnostics.sort_by_key(|(sequence, ..)| *sequence);
        for (_, source, diagnostic) in self.diagnostics {
            let record_count = self.record_count_by_source[&source];
            summary.problems.extend(diagnostic.to_error_message(&source, record_count));
            if let SourceDiagnostic::Note(note) = diagnostic {
                summary.notes.push(note);
            }
        }
        summary
    }
}
