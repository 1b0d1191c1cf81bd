//! Compares two data sets row by row, in any row order.
//!
//! [`Diff`] is the entry point. Both sides are read concurrently. Each row is encoded as canonical
//! bytes and assigned to a partition by the hash of its key. The partitions are then joined in
//! parallel.

mod columns;
mod encode;
mod join;
mod merge_join;
mod output;
mod partitions;
mod result;
mod row;
mod sorted_runs;
mod writer;

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use arrow::array::RecordBatchReader;
use indexmap::{IndexMap, IndexSet};
use rowgate_core::{Contract, batch::Batch, result::Status};
use rowgate_io::{Endpoint, InMemory, Location, Sink, open_sink};
use serde::Serialize;

pub use self::result::{
    DiffResult, DifferenceSample, NamedValues, PartialDiffResult, PerSide, RowCounts,
};
use self::{
    columns::{ColumnMatcher, ColumnPair},
    encode::RowEncoder,
    join::HashJoin,
    output::OutputLayout,
    partitions::{PartitionedRows, Partitioner, list_shards},
    writer::{DifferenceWriter, JoinSummary},
};
use crate::{
    Error, Progress, Resources, Tolerance,
    error::ensure_not_overwritten,
    memory_sink::{ArrowTable, MemorySink, SharedMemorySink},
    runtime::{sequencer::Sequencer, threads::run_for_both_sides, workers},
    scan::{ReadSide, Scan, ScanSummary, Side, get_or_insert_field, is_same_column_name},
};

/// The name of each side, by side index.
pub const SIDE_NAMES: [&str; 2] = ["left", "right"];

/// The problem that a comparison reports when neither side has a row.
pub const BOTH_EMPTY_MESSAGE: &str =
    "both sides are empty, so nothing was compared; set `allow_empty` to accept that";

/// A job that compares two data sets row by row, as `rowgate diff` does.
///
/// Configure it with the `with_*` methods or through its fields, and then call [`run`](Self::run).
///
/// ```
/// use std::sync::Arc;
///
/// use rowgate::{
///     ArrowTable, Diff,
///     arrow::array::{ArrayRef, Int64Array, RecordBatch},
/// };
///
/// let build_reader = |ids: Vec<i64>, totals: Vec<i64>| {
///     let ids: ArrayRef = Arc::new(Int64Array::from(ids));
///     let totals: ArrayRef = Arc::new(Int64Array::from(totals));
///     let batch = RecordBatch::try_from_iter([("id", ids), ("total", totals)]).unwrap();
///     ArrowTable::from_batch(batch).into_reader()
/// };
/// let source = build_reader(vec![1, 2, 3], vec![10, 20, 30]);
/// let target = build_reader(vec![2, 1], vec![25, 10]);
///
/// let (result, differences) = Diff::from_readers(source, target).with_key(["id"]).run_to_arrow()?;
/// assert_eq!((result.rows.matched, result.rows.changed, result.rows.missing), (1, 1, 1));
/// assert_eq!(differences.row_count(), 2);
/// # Ok::<(), rowgate::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Diff {
    /// The left side (the source) and the right side (the target).
    pub sides: [Side; 2],
    /// The options for pairing rows and comparing values.
    pub options: DiffOptions,
    /// Supplies types, formats and variables. Its rules are not run. The default has no fields.
    pub contract: Contract,
    /// Receives one row for each difference, whether or not the run passes. By default they are
    /// only counted.
    pub out: Option<Location>,
    /// Receives the differences if `out` is `None`.
    pub memory_sink: Option<Arc<MemorySink>>,
    /// The limits on threads and memory, and the cancellation token.
    pub resources: Resources,
    /// The counters that the run updates.
    pub progress: Progress,
}

/// The options of a [`Diff`]. Column names are those of the left side, and are case-insensitive.
#[derive(Debug, Clone, Default, Serialize)]
pub struct DiffOptions {
    /// The columns by which rows are paired. If it is empty, the whole row is the key.
    pub key: Vec<String>,
    /// Maps a left column to the right column that it is paired with. By default, columns of the
    /// same name are paired.
    pub map: IndexMap<String, String>,
    /// The columns that are not compared.
    pub ignore: Vec<String>,
    /// The allowed differences between numbers or times. They require a `key`.
    pub tolerance: Vec<Tolerance>,
    /// Whether to ignore whitespace around text. The default is `false`.
    pub trim: bool,
    /// Whether to ignore the letter case of text. The default is `false`.
    pub ignore_case: bool,
    /// Whether two empty sides pass. The default is `false`.
    pub allow_empty: bool,
    /// The side to which the contract's `read` options apply. By default, it is determined from the
    /// formats, and the run fails if that is ambiguous.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_side: Option<ReadSide>,
}

impl Diff {
    /// Creates a comparison of `left` and `right` with the default options.
    pub fn new(left: Location, right: Location) -> Self {
        Self {
            sides: [left, right].map(Side::new),
            options: DiffOptions::default(),
            contract: Contract::default(),
            out: None,
            memory_sink: None,
            resources: Resources::default(),
            progress: Progress::default(),
        }
    }

    /// Creates a comparison of the batches of two readers.
    ///
    /// A reader can be read only once. A second run therefore fails, and so does a filter on a
    /// column whose type the contract does not declare.
    pub fn from_readers(
        left: impl RecordBatchReader + Send + 'static,
        right: impl RecordBatchReader + Send + 'static,
    ) -> Self {
        Self::new(
            InMemory::from_reader(SIDE_NAMES[0], Box::new(left)),
            InMemory::from_reader(SIDE_NAMES[1], Box::new(right)),
        )
    }

    /// Replaces all [`options`](Self::options), including the key and the tolerances.
    #[must_use]
    pub fn with_options(mut self, options: DiffOptions) -> Self {
        self.options = options;
        self
    }

    /// Sets [`DiffOptions::key`].
    #[must_use]
    pub fn with_key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.key = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets [`DiffOptions::ignore`].
    #[must_use]
    pub fn with_ignored(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.ignore = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Adds `tolerance` to [`DiffOptions::tolerance`].
    #[must_use]
    pub fn with_tolerance(mut self, tolerance: Tolerance) -> Self {
        self.options.tolerance.push(tolerance);
        self
    }

    /// Sets [`contract`](Self::contract).
    #[must_use]
    pub fn with_contract(mut self, contract: Contract) -> Self {
        self.contract = contract;
        self
    }

    /// Sets [`out`](Self::out).
    #[must_use]
    pub fn with_out(mut self, location: Location) -> Self {
        self.out = Some(location);
        self
    }

    /// Sets [`resources`](Self::resources).
    #[must_use]
    pub fn with_resources(mut self, resources: Resources) -> Self {
        self.resources = resources;
        self
    }

    /// Sets [`progress`](Self::progress). Keep a clone of `progress` to poll it.
    #[must_use]
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.progress = progress;
        self
    }

    /// Returns the name under which the run history records this comparison.
    pub fn name(&self) -> String {
        format!("{} {}", self.sides[0].location, self.sides[1].location)
    }

    /// Compares the two sides, and commits the output.
    ///
    /// A difference is not an error: the result then has a failed `status`.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidUsage`] if the options conflict, or if `out` would overwrite an input.
    /// - [`Error::Contract`] if a side lacks a key column, or a filter does not compile.
    /// - [`Error::InvalidData`] if a filter cannot be evaluated, or two columns have the same name.
    /// - [`Error::Io`] or [`Error::TempFile`] if reading, writing or spilling fails.
    /// - [`Error::Cancelled`] or [`Error::TimedOut`], from the cancellation token of `resources`.
    pub fn run(&self) -> Result<DiffResult, Error> {
        self.validate_options()?;
        let read_side = self.resolve_read_side()?;
        let [left, right] = run_for_both_sides(|side_index| self.open_side(side_index, read_side));
        let scans = [left?, right?];
        self.contract.variables.reject_misspelled_names()?;
        let sink = self.open_output(&scans)?;

        let matcher = ColumnMatcher::from_samples(self, &scans)?;
        let (sides, mut summary) = self.partition_sides(&scans, &matcher)?;
        let has_rows = sides.each_ref().map(PartitionedRows::has_rows);
        let columns = matcher.finish(has_rows, &mut summary.problems)?;
        if has_rows == [false; 2] && !self.options.allow_empty && !self.contract.allow_empty {
            summary.problems.push(BOTH_EMPTY_MESSAGE.to_owned());
        }
        summary.notes.extend(self.describe_unknown_columns(&columns));

        let layout = OutputLayout::new(self, columns, summary.unreadable_count);
        let join_summary = self.join_partitions(&sides, &layout, sink.as_deref())?;
        if let Some(mut sink) = sink {
            sink.prepare_commit()?;
            self.resources.cancellation.check_cancelled()?;
            sink.commit()?;
        }
        Ok(self.build_result(&layout, summary, join_summary))
    }

    /// Runs the comparison as [`run`](Self::run) does, but returns the differences as an Arrow table
    /// and does not write [`out`](Self::out). The table is held outside the memory budget.
    ///
    /// # Errors
    ///
    /// Those of [`run`](Self::run).
    pub fn run_to_arrow(&self) -> Result<(DiffResult, ArrowTable), Error> {
        let sink = Arc::new(MemorySink::default());
        let result = Self { out: None, memory_sink: Some(sink.clone()), ..self.clone() }.run()?;
        Ok((result, sink.take_table(None)?))
    }

    /// Returns the hash of each row's key on the side at `side_index`, in input order.
    ///
    /// Rows that can be paired have the same hash on any machine, so a distributed engine can
    /// partition by it. Only the columns and types of the other side are used.
    ///
    /// # Errors
    ///
    /// Those of [`run`](Self::run).
    pub fn compute_key_hashes(&self, side_index: usize) -> Result<Vec<u64>, Error> {
        let read_side = self.resolve_read_side()?;
        let scans = [self.open_side(0, read_side)?, self.open_side(1, read_side)?];
        let matcher = ColumnMatcher::from_samples(self, &scans)?;
        let scan = &scans[side_index];
        let encoder = RowEncoder { side_index, scan, matcher: &matcher, options: &self.options };

        let hasher = foldhash::quality::FixedState::default();
        let hashes = Sequencer::new(Vec::new());
        let hash_batch = |sequence, batch: Batch| {
            let row_mask = batch.readable_mask();
            let mut batch_hashes = Vec::new();
            encoder.encode_batch(sequence, batch, &row_mask, |rows| {
                batch_hashes.extend(rows.iter_padded().map(|(row, _)| hasher.hash_one(row.key())));
                Ok(())
            })?;
            Ok(hashes.run_in_order(sequence, |hashes| hashes.append(&mut batch_hashes)))
        };
        scan.for_each_batch(hash_batch, || hashes.cancel())?;
        Ok(hashes.into_inner())
    }

    fn validate_options(&self) -> Result<(), Error> {
        if let Some(tolerance) = self.options.tolerance.first()
            && self.options.key.is_empty()
        {
            return Err(Error::InvalidUsage(format!(
                "the tolerance `{}` requires a key, by which unequal rows are paired; set --key",
                tolerance.text()
            )));
        }
        if self.sides.iter().all(|side| side.location.endpoint == Endpoint::Stdio) {
            return Err(Error::InvalidUsage(
                "only one side can be standard input; read the other side from a file".to_owned(),
            ));
        }
        Ok(())
    }

    fn resolve_read_side(&self) -> Result<ReadSide, Error> {
        let locations = self.sides.each_ref().map(|side| &side.location);
        ReadSide::resolve(self.options.read_side, locations, &self.contract)
    }

    fn open_side(&self, side_index: usize, read_side: ReadSide) -> Result<Scan, Error> {
        let side = &self.sides[side_index];
        let mut contract =
            side.build_scan_contract(&read_side.apply_to_contract(side_index, &self.contract));

        // Required fields let the reader find a header that is not in the first row.
        for name in &self.options.key {
            get_or_insert_field(&mut contract, name).optional = false;
        }
        if side_index == 1 {
            for field in &mut contract.fields {
                let mapping = self
                    .options
                    .map
                    .iter()
                    .find(|(left, _)| is_same_column_name(left, &field.name));
                if let Some((_, right_name)) = mapping {
                    field.name.clone_from(right_name);
                    field.aliases.clear();
                }
            }
        }

        let scan = Scan::open(side, contract, &[], &self.resources)?;
        Ok(scan.skip_columns(&self.options.ignore))
    }

    fn open_output(&self, scans: &[Scan; 2]) -> Result<Option<Box<dyn Sink>>, Error> {
        let Some(out) = &self.out else {
            let Some(memory_sink) = &self.memory_sink else { return Ok(None) };
            return Ok(Some(Box::new(SharedMemorySink(memory_sink.clone()))));
        };

        let contract_files: Vec<_> =
            self.contract.files.iter().filter_map(|file| Location::parse(file).ok()).collect();
        let inputs = scans.iter().flat_map(|scan| &scan.locations).chain(&contract_files);
        ensure_not_overwritten("--out", out, inputs)?;
        Ok(Some(open_sink(out, &self.resources.build_sink_options())?))
    }

    /// Reads and partitions both sides concurrently. Returns their rows and their merged summary.
    fn partition_sides(
        &self,
        scans: &[Scan; 2],
        matcher: &ColumnMatcher<'_>,
    ) -> Result<([PartitionedRows; 2], ScanSummary), Error> {
        let has_failed = AtomicBool::new(false);
        let [left, right] = run_for_both_sides(|side_index| {
            let scan = &scans[side_index];
            let encoder = RowEncoder { side_index, scan, matcher, options: &self.options };
            self.partition_side(&encoder, &has_failed)
        });
        let (left_rows, mut summary) = left?;
        let (right_rows, right_summary) = right?;

        summary.problems.extend(right_summary.problems);
        summary.notes.extend(right_summary.notes);
        summary.unreadable_count += right_summary.unreadable_count;
        Ok(([left_rows, right_rows], summary))
    }

    /// Sets `has_failed` on an error, and stops early if the other side has set it.
    fn partition_side(
        &self,
        encoder: &RowEncoder<'_>,
        has_failed: &AtomicBool,
    ) -> Result<(PartitionedRows, ScanSummary), Error> {
        let partitioner = Partitioner::new(&self.resources);
        let partition_batch = |sequence, batch| {
            let (batch, row_mask) = encoder.scan.filter_batch(batch)?;
            self.progress.add_records(batch.len());
            let mut writer = partitioner.create_writer();
            encoder.encode_batch(sequence, batch, &row_mask, |rows| writer.write_rows(rows))?;
            Ok((!has_failed.load(Ordering::Relaxed)).then_some(()))
        };

        let summary = encoder
            .scan
            .for_each_batch(partition_batch, || has_failed.store(true, Ordering::Relaxed))?;
        Ok((partitioner.finish(), summary))
    }

    /// Returns a note for each name in `ignore` or `tolerance` that is not among `columns`.
    fn describe_unknown_columns(&self, columns: &[ColumnPair]) -> Vec<String> {
        let ignored_names = self.options.ignore.iter().map(String::as_str);
        let tolerance_names = self.options.tolerance.iter().filter_map(Tolerance::column);

        let mut notes = Vec::new();
        for name in ignored_names.chain(tolerance_names) {
            let mut known_names =
                columns.iter().map(|column| &column.name).chain(self.options.map.values());
            if !known_names.any(|known_name| is_same_column_name(known_name, name)) {
                notes.push(format!("neither side has a column `{name}`"));
            }
        }
        notes
    }

    /// Joins the shards of `sides` in parallel, and appends the differences to `sink`.
    fn join_partitions(
        &self,
        sides: &[PartitionedRows; 2],
        layout: &OutputLayout,
        sink: Option<&dyn Sink>,
    ) -> Result<JoinSummary, Error> {
        let memory_bytes = self.resources.memory_bytes();
        // The hash table entry of a short row is several times larger than the row.
        let shard_bytes = (memory_bytes / 16 / self.resources.thread_count()).max(16 << 10);
        tracing::debug!(shard_bytes, "joining the partitions of both sides");

        let mut shards = list_shards(sides, shard_bytes);
        let join = HashJoin::new(&self.options, &layout.columns);
        let writer = DifferenceWriter::new(layout, sink, memory_bytes);
        let sequencer = Sequencer::new(writer.create_state());

        let join_shard = |sequence, shard| {
            let (batch, merge_join) =
                join.join_shard(sides, shard, shard_bytes, &self.resources)?;
            let first_batch = writer.prepare_batch(batch)?;
            let result = sequencer.run_in_order(sequence, |state| {
                writer.append_batch(state, first_batch)?;
                let Some(mut merge_join) = merge_join else { return Ok(()) };
                while let Some(batch) = merge_join.pair_batch(&join)? {
                    self.resources.cancellation.check_cancelled()?;
                    writer.append_batch(state, writer.prepare_batch(batch)?)?;
                }
                Ok(())
            });
            result.transpose()
        };
        workers::process_in_parallel(
            &self.resources,
            || Ok(shards.next()),
            join_shard,
            || sequencer.cancel(),
        )?;
        writer.finish(sequencer.into_inner())
    }

    fn build_result(
        &self,
        layout: &OutputLayout,
        scan_summary: ScanSummary,
        JoinSummary { counts, samples }: JoinSummary,
    ) -> DiffResult {
        let ScanSummary { problems, mut notes, unreadable_count } = scan_summary;
        let hints: IndexSet<String> =
            samples.iter().flat_map(|difference| layout.list_hints(difference)).collect();
        notes.extend(hints);

        let mut columns = IndexMap::new();
        for &column_index in &layout.value_columns {
            let changed_count = counts.changed_by_column[column_index];
            if changed_count > 0 {
                columns.insert(layout.columns[column_index].name.clone(), changed_count);
            }
        }

        let rows = RowCounts {
            left: counts.rows[0],
            right: counts.rows[1],
            matched: counts.matched,
            changed: counts.changed,
            missing: counts.unpaired[0],
            extra: counts.unpaired[1],
            unreadable: unreadable_count,
        };
        DiffResult {
            status: Status::from_passed(problems.is_empty() && rows.difference_count() == 0),
            rows,
            duplicate_keys: counts.duplicate_keys.into(),
            columns,
            options: self.options.clone(),
            filters: self.sides.each_ref().map(|side| side.filter.clone()).into(),
            problems,
            notes,
            samples: samples.iter().map(|difference| layout.build_sample(difference)).collect(),
        }
    }
}
