//! Reports for `--report`: one model for the result of any job, rendered as HTML, JUnit XML or
//! Markdown.

mod file;
mod from_check;
pub mod from_jobs;
mod html;
mod junit;
mod markdown;
mod sampler;

use rowgate_core::{
    contract::Threshold, formatting::escape_unprintable, redact_credentials, result::Status,
};

pub use self::{file::ReportFile, sampler::FailureSampler};

/// The result of a job, independent of the output format. Its text is plain, and each renderer
/// escapes it.
#[derive(Debug)]
pub struct Report {
    /// The verdict.
    pub status: Status,
    /// The name of the contract or the job.
    pub name: String,
    /// One sentence with the main counts.
    pub summary: String,
    /// The reasons why the run failed.
    pub problems: Vec<String>,
    /// Information that does not fail the run.
    pub notes: Vec<String>,
    /// The locations that were read.
    pub inputs: Vec<String>,
    /// The label and the value of each headline figure.
    pub metrics: Vec<(&'static str, String)>,
    /// The distribution of the invalid records over the input.
    pub histogram: Option<Histogram>,
    /// The heading of `items`, such as `Rules`.
    pub heading: &'static str,
    /// The rules, columns, validations or stages.
    pub items: Vec<ReportItem>,
    /// When the report was created.
    pub created_at: jiff::Timestamp,
}

/// The outcome of one rule, column, validation or stage.
#[derive(Debug)]
pub struct ReportItem {
    /// The title of the item.
    pub name: String,
    /// Its outcome.
    pub status: ItemStatus,
    /// Its counts, or the value that it measured.
    pub detail: String,
    /// The fraction of records or rows that passed.
    pub pass_rate: Option<PassRate>,
    /// Messages that belong to no sample.
    pub lines: Vec<String>,
    /// Some of the failing records.
    pub samples: Option<SampleTable>,
    /// The distribution of its failures over the input.
    pub histogram: Option<Histogram>,
    /// Its duration in seconds.
    pub seconds: Option<f64>,
}

/// The outcome of a [`ReportItem`], ordered from most to least severe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ItemStatus {
    /// It is a reason why the run failed.
    Failed,
    /// It rejected records, but stayed within its threshold.
    Tolerated,
    /// It has failures of severity `warning`.
    Warning,
    /// It has failures of severity `info`.
    Info,
    /// It is waiting for the other side of a validation.
    Pending,
    /// It did not run, or evaluated no record.
    Skipped,
    /// It has no failures.
    Passed,
}

/// The fraction of records that passed a rule.
#[derive(Debug, Clone, Copy)]
pub struct PassRate {
    /// The number of records that passed.
    pub passed: u64,
    /// The number of records that passed or failed.
    pub evaluated: u64,
    /// The fraction that must pass, if there is one.
    pub threshold: Option<Threshold>,
}

/// Sample records in tabular form.
#[derive(Debug, Clone)]
pub struct SampleTable {
    /// The column names.
    pub header: Vec<String>,
    /// The rows, each with one cell for each column.
    pub rows: Vec<Vec<SampleCell>>,
}

/// One cell of a [`SampleTable`].
#[derive(Debug, Clone)]
pub struct SampleCell {
    /// The value, or `None` for null.
    pub text: Option<String>,
    /// Whether the value caused the failure.
    pub is_highlighted: bool,
}

/// Failure counts in equal-sized bins of consecutive records.
#[derive(Debug, Clone)]
pub struct Histogram {
    /// The number of records in the input.
    pub record_count: u64,
    /// The number of records in each bin. The last bin may have fewer.
    pub bin_size: u64,
    /// The number of failures in each bin.
    pub failures: Vec<u64>,
}

impl ItemStatus {
    /// Returns the item status that corresponds to the `status` of a job.
    pub fn from_status(status: Status) -> Self {
        match status {
            Status::Passed => Self::Passed,
            Status::Failed | Status::Error => Self::Failed,
            Status::Pending => Self::Pending,
            Status::Skipped => Self::Skipped,
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Tolerated => "tolerated",
            Self::Warning => "warning",
            Self::Info => "info",
            Self::Pending => "pending",
            Self::Skipped => "skipped",
            Self::Passed => "passed",
        }
    }
}

impl ReportItem {
    /// Creates an item that has no pass rate, messages or samples.
    pub fn new(name: &str, status: ItemStatus, detail: String) -> Self {
        Self {
            name: name.to_owned(),
            status,
            detail,
            pass_rate: None,
            lines: Vec::new(),
            samples: None,
            histogram: None,
            seconds: None,
        }
    }
}

impl Report {
    /// Creates a report that has no items. Credentials in `name` are redacted.
    pub fn new(status: Status, name: &str, summary: String, heading: &'static str) -> Self {
        Self {
            status,
            name: redact_credentials(name),
            summary,
            problems: Vec::new(),
            notes: Vec::new(),
            inputs: Vec::new(),
            metrics: Vec::new(),
            histogram: None,
            heading,
            items: Vec::new(),
            created_at: jiff::Timestamp::now(),
        }
    }
}

/// Escapes the control characters of `text`, except line feeds and tabs.
fn escape_control_chars(text: &str) -> String {
    escape_unprintable(text, &['\n', '\t'])
}
