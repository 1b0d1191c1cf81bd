//! The [`Source`] trait: one thread splits an input into chunks, and any thread decodes them.

pub mod scan_request;
pub mod spool;
pub mod text;
pub mod typed;

use std::{
    path::PathBuf,
    sync::{Arc, atomic::AtomicU64},
};

use arrow::array::RecordBatch;
use rowgate_core::{
    Plan,
    batch::{Batch, Envelope, FailureDetail, FieldNames},
    contract::ReadOptions,
    formatting::format_count,
    limits,
    rules::Xsd,
};

use self::{scan_request::ScanRequest, text::Text};
use crate::{error::Result, format::Format};

/// The cell limit of a chunk, which short records with many fields would otherwise exceed.
const MAX_CHUNK_CELLS: usize = 1 << 19;
/// The minimum column count used to size a chunk, which bounds its row count.
const MIN_COUNTED_COLUMNS: usize = 32;

/// A sequence of chunks of records. [`ReadSettings::scan`] selects its columns and rows.
pub trait Source: Send {
    /// Returns the next chunk of complete records, or `None` at the end of the input.
    ///
    /// Every source returns at least one chunk, so that an empty table still has a header.
    fn next_chunk(&mut self) -> Result<Option<Chunk>>;
}

/// Decodes the chunks of one source, on any thread and in any order.
pub(crate) trait Decoder: Send + Sync {
    fn decode(&self, payload: Payload) -> Result<Batch>;
}

/// The undecoded records of a chunk. A source fills only the fields that its decoder reads.
#[derive(Clone, Default)]
pub(crate) struct Payload {
    pub text: Text,
    pub bytes: Vec<u8>,
    pub arrays: Option<RecordBatch>,
    pub envelopes: Arc<[Envelope]>,
}

impl From<Text> for Payload {
    fn from(text: Text) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Consecutive undecoded records, with the decoder for them.
#[derive(Clone)]
pub struct Chunk {
    pub(crate) payload: Payload,
    pub(crate) decoder: Arc<dyn Decoder>,
    /// Whether this is the first chunk of a file or table, where record numbers restart.
    pub starts_source: bool,
    /// The diagnostics that the reader has produced since the previous chunk.
    pub diagnostics: Vec<SourceDiagnostic>,
}

impl Chunk {
    pub(crate) fn new(payload: impl Into<Payload>, decoder: Arc<dyn Decoder>) -> Self {
        Self { payload: payload.into(), decoder, starts_source: false, diagnostics: Vec::new() }
    }

    /// Estimates the memory that the records occupy, in bytes.
    pub fn byte_count(&self) -> usize {
        let Payload { text, bytes, arrays, envelopes } = &self.payload;
        let array_bytes = arrays.as_ref().map_or(0, RecordBatch::get_array_memory_size);
        let envelope_bytes: usize =
            envelopes.iter().map(|envelope| size_of::<Envelope>() + envelope.size_bytes()).sum();
        text.text.len() + bytes.len() + array_bytes + envelope_bytes
    }

    /// Decodes the records. A malformed record is marked in the batch, and is not an error.
    pub fn decode(self) -> Result<Batch> {
        self.decoder.decode(self.payload)
    }
}

/// A diagnostic about a source as a whole, and not about one record.
#[derive(Debug, Clone)]
pub enum SourceDiagnostic {
    /// A message that does not affect the result.
    Note(String),
    /// A message that fails the run.
    Error(String),
    /// The record count that the source's trailer declares.
    TrailerCount(u64),
    /// An XSD violation outside every record.
    SchemaError(FailureDetail),
}

impl SourceDiagnostic {
    /// Returns the message that fails the run, if any, given that `source` had `record_count` records.
    pub fn to_error_message(&self, source: &str, record_count: u64) -> Option<String> {
        match self {
            Self::Error(message) => Some(message.clone()),
            Self::TrailerCount(expected) if *expected != record_count => Some(format!(
                "{source} has {}, but its trailer declares {expected}",
                format_count(record_count, "record")
            )),
            _ => None,
        }
    }
}

/// The configuration of a reader.
#[derive(Debug, Clone)]
pub struct ReadSettings {
    /// The names and aliases of the contract's fields.
    pub names: Arc<FieldNames>,
    /// The contract's `read` options.
    pub options: ReadOptions,
    /// The format of a location without `?format=`. It takes precedence over the file extension.
    pub format: Option<Format>,
    /// The schema that the XML reader validates against.
    pub xsd: Option<Xsd>,
    /// Whether a top-level JSON array is one record, and not a list of records.
    pub whole_array: bool,
    /// The columns, rows and value forms that the job uses.
    pub scan: ScanRequest,
    /// The number of threads that a reader may use.
    pub thread_count: usize,
    /// The job's `--memory`, in bytes.
    pub memory_bytes: usize,
    /// The directory for temporary copies of an input.
    pub temp_dir: PathBuf,
    /// The target size of a chunk of text, in bytes.
    pub chunk_bytes: usize,
    /// The number of bytes read so far, before decompression.
    pub bytes_read: Arc<AtomicU64>,
}

impl ReadSettings {
    /// Creates the settings for `plan`, with one thread and no memory limit.
    pub fn new(plan: &Plan) -> Self {
        Self {
            names: plan.fields.names().clone(),
            options: plan.contract.read.clone(),
            format: plan.contract.input_format.and_then(|name| name.parse().ok()),
            xsd: plan.xsd().cloned(),
            whole_array: plan.is_array_one_record,
            scan: ScanRequest::from_plan(plan),
            thread_count: 1,
            memory_bytes: usize::MAX,
            temp_dir: std::env::temp_dir(),
            chunk_bytes: limits::CHUNK_BYTES,
            bytes_read: Arc::default(),
        }
    }

    /// The maximum number of records in a chunk of a table with `column_count` columns.
    pub(crate) fn max_chunk_records(&self, column_count: usize) -> usize {
        let width = column_count.max(self.names.field_count()).max(MIN_COUNTED_COLUMNS);
        (MAX_CHUNK_CELLS / width).max(1)
    }
}
