//! A job's result, which is formatted as text, JSON or a report only on demand.

use std::sync::Arc;

use pyo3::prelude::*;
use rowgate::{
    Location, Status,
    report::{Report, ReportFile},
};

use crate::{errors::to_exception, job::run_inline};

type Lazy<T> = Box<dyn Fn() -> T + Send + Sync>;

#[pyclass(frozen, module = "rowgate._native")]
pub struct Outcome {
    #[pyo3(get)]
    status: &'static str,
    /// For a pipeline, the status excluding failures of its final actions. Otherwise equal to `status`.
    #[pyo3(get)]
    pub data_status: &'static str,
    #[pyo3(get)]
    post_run_succeeded: bool,
    json: Lazy<String>,
    summary: Lazy<String>,
    report: Lazy<Option<Report>>,
}

impl Outcome {
    pub fn new<T: serde::Serialize + Send + Sync + 'static>(
        status: Status,
        post_run_succeeded: bool,
        result: T,
        summary: impl Fn(&T) -> String + Send + Sync + 'static,
        report: impl Fn(&T) -> Option<Report> + Send + Sync + 'static,
    ) -> Self {
        let [for_json, for_summary, for_report] = std::array::repeat(Arc::new(result));
        Self {
            status: status.as_str(),
            data_status: status.as_str(),
            post_run_succeeded,
            json: Box::new(move || to_json(&*for_json)),
            summary: Box::new(move || {
                anstream::adapter::strip_str(&summary(&for_summary)).to_string()
            }),
            report: Box::new(move || report(&for_report)),
        }
    }
}

#[pymethods]
impl Outcome {
    fn to_json(&self) -> String {
        (self.json)()
    }

    fn format_summary(&self) -> String {
        (self.summary)()
    }

    fn write_report(&self, py: Python<'_>, location: &str) -> PyResult<()> {
        let report = (self.report)().ok_or_else(|| {
            to_exception(rowgate::Error::InvalidUsage(
                "this result has no report; only check, diff, reconcile and run results do"
                    .to_owned(),
            ))
        })?;
        run_inline(py, || {
            ReportFile::open(&Location::parse(location)?, &[])?.write(&report, &*self.json)
        })
    }
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("results always serialize")
}
