//! Drafts a contract from data, and profiles the data.
//!
//! [`Infer`] is the entry point. It reads its input once, and writes a contract that the input
//! passes and that similar data is likely to pass.

mod choice;
mod contract;
mod declared;
mod personal;
mod profile;
mod separators;
mod stats;
mod text_formats;

use arrow::array::RecordBatchReader;
use indexmap::IndexMap;
use rowgate_core::{
    Contract,
    batch::{Batch, Body},
    contract::{Node, ReadOptions},
    formatting::format_count,
};
use rowgate_io::{Format, InMemory, Location};
use serde::Serialize;

pub use self::profile::FieldProfile;
use self::{
    contract::ContractWriter,
    separators::detect_separators,
    stats::{FieldStats, ProfilingContext},
};
use crate::{
    Error, Progress, Resources,
    runtime::sequencer::Sequencer,
    scan::{Scan, ScanSummary},
};

/// A job that drafts a contract from data, as `rowgate infer` does.
///
/// Configure it with the `with_*` methods or through its fields, and then call [`run`](Self::run).
///
/// ```
/// use std::sync::Arc;
///
/// use rowgate::{
///     ArrowTable, Infer,
///     arrow::array::{ArrayRef, Int64Array, RecordBatch},
/// };
///
/// let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
/// let reader = ArrowTable::from_batch(RecordBatch::try_from_iter([("id", ids)])?).into_reader();
///
/// let result = Infer::from_reader("orders", reader).with_profile(true).run()?;
/// assert!(result.contract.contains("id: {type: int, required: true, unique: true}"));
/// assert_eq!(result.profile[0].distinct, Some(3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Infer {
    /// The data to read.
    pub input: Location,
    /// The format of the input. The default is the format that its file extension implies.
    pub format: Option<Format>,
    /// Options of a contract's `read` that cannot be inferred, such as `skip_rows`. They are copied
    /// into the contract.
    pub read: IndexMap<String, String>,
    /// Whether to compute [`InferResult::profile`]. The default is `false`.
    pub profile: bool,
    /// The limits on threads and memory, and the cancellation token.
    pub resources: Resources,
    /// The counters that the run updates.
    pub progress: Progress,
}

/// The result of an [`Infer`]. It serializes to the object that `--json` prints.
#[derive(Debug, Serialize)]
pub struct InferResult {
    /// The number of records, including the unreadable ones.
    pub records: u64,
    /// The number of records that could not be parsed.
    pub unreadable: u64,
    /// The contract as YAML, with comments.
    pub contract: String,
    /// The statistics of each field. It is empty unless [`Infer::profile`] is set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<FieldProfile>,
}

/// The statistics of the whole input.
#[derive(Default)]
struct InputSummary {
    /// The statistics of the records, as objects whose members are the columns.
    root: FieldStats,
    /// Whether any record came from a tabular source.
    has_table: bool,
    /// Whether any record came from a tabular source that is not comma-separated.
    has_other_delimiter: bool,
}

impl Infer {
    /// Creates a job that drafts a contract from `input`, without a profile.
    pub fn new(input: Location) -> Self {
        Self {
            input,
            format: None,
            read: IndexMap::new(),
            profile: false,
            resources: Resources::default(),
            progress: Progress::default(),
        }
    }

    /// Creates a job for the batches of `reader`, which messages refer to as `name`.
    ///
    /// The first run consumes the reader, and a second run fails with [`Error::Io`].
    pub fn from_reader(name: &str, reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::new(InMemory::from_reader(name, Box::new(reader)))
    }

    /// Sets [`format`](Self::format).
    #[must_use]
    pub fn with_format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// Sets the option `key` of [`read`](Self::read).
    #[must_use]
    pub fn with_read_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.read.insert(key.into(), value.into());
        self
    }

    /// Sets [`profile`](Self::profile).
    #[must_use]
    pub fn with_profile(mut self, profile: bool) -> Self {
        self.profile = profile;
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

    /// Reads the input, and returns the drafted contract.
    ///
    /// # Errors
    ///
    /// - [`Error::Contract`] if an option of `read` is invalid.
    /// - [`Error::InvalidUsage`] if the input has no records or no fields, or if most of its records
    ///   are unreadable or most of its columns are unnamed.
    /// - [`Error::Io`] if the input cannot be read.
    /// - [`Error::Cancelled`] or [`Error::TimedOut`], from the cancellation token of `resources`.
    pub fn run(&self) -> Result<InferResult, Error> {
        let mut input = self.input.clone();
        if let Some(format) = self.format {
            input = input.with_default_format(format);
        }

        let (mut summary, scan_summary) = self.collect_stats(&input)?;
        validate_input(&input, &summary.root, &scan_summary)?;
        declared::mark_exact_columns(&input, &mut summary.root)?;
        personal::mark_personal_fields(&mut summary.root);

        let separators = detect_separators(&summary, &self.read);
        let writer = ContractWriter {
            infer: self,
            summary: &summary,
            scan_summary: &scan_summary,
            separators,
        };
        let mut profile = Vec::new();
        if self.profile {
            profile = profile::build_profiles(&summary.root, separators.locale());
        }

        Ok(InferResult {
            records: summary.root.count + scan_summary.unreadable_count,
            unreadable: scan_summary.unreadable_count,
            contract: writer.write_contract(),
            profile,
        })
    }

    fn parse_read_options(&self) -> Result<ReadOptions, Error> {
        let entries = self
            .read
            .iter()
            .map(|(key, value)| (key.as_str(), Node::from_text(&format!("--read {key}"), value)));
        let node = Node::from_text("--read", "").with_map(entries);
        Ok(ReadOptions::parse(Some(&node), true)?)
    }

    fn collect_stats(&self, input: &Location) -> Result<(InputSummary, ScanSummary), Error> {
        let read_options = self.parse_read_options()?;
        let contract = Contract { read: read_options.clone(), ..Contract::default() };
        let scan = Scan::from_location(input, None, contract, &self.resources)?;

        let key_budget_bytes = self.resources.memory_bytes() / 4;
        let context = ProfilingContext::new(read_options, self.profile, key_budget_bytes);
        let sequencer = Sequencer::new(InputSummary::default());
        let profile_batch = |sequence, mut batch: Batch| {
            let batch_stats = FieldStats::from_batch(&mut batch, &context);
            self.progress.add_records(batch.len());

            Ok(sequencer.run_in_order(sequence, |summary| {
                summary.root.merge_records(batch_stats, &context);
                if let Body::Table(table) = &batch.body {
                    summary.has_table = true;
                    summary.has_other_delimiter |= table.delimiter != Some(b',');
                }
            }))
        };

        let scan_summary = scan.for_each_batch(profile_batch, || sequencer.cancel())?;
        Ok((sequencer.into_inner(), scan_summary))
    }
}

/// Fails if `input` is empty or appears to be misread, so that its contract would be useless.
fn validate_input(
    input: &Location,
    root: &FieldStats,
    scan_summary: &ScanSummary,
) -> Result<(), Error> {
    let record_count = root.count + scan_summary.unreadable_count;
    if record_count == 0 {
        return Err(Error::InvalidUsage(format!(
            "{input} has no records to infer a contract from"
        )));
    }
    if 2 * scan_summary.unreadable_count > record_count {
        return Err(Error::InvalidUsage(format!(
            "of {}, {}; set skip_rows, delimiter or encoding with --read, or select the records \
             with a `#` selector",
            format_count(record_count, "record"),
            scan_summary.problems.join("; ")
        )));
    }
    if root.members.is_empty() {
        return Err(Error::InvalidUsage(format!(
            "the records of {input} have no fields, or too many to list"
        )));
    }

    let unnamed_count = root.members.values().filter(|stats| stats.is_unnamed).count();
    if 2 * unnamed_count > root.members.len() {
        return Err(Error::InvalidUsage(format!(
            "most columns of {input} have no name, so its first row may be a title; \
             --read skip_rows=N skips the lines above the header"
        )));
    }
    Ok(())
}
