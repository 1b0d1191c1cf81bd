//! The jobs on the store: documents, history, validations and actions. Data is returned as JSON.

use jiff::Timestamp;
use pyo3::prelude::*;
use rowgate::{Error, Loader};
use rowgate_cli::summary::format_outcome;
use rowgate_orchestration::{
    DocumentKind, HistoryFilter, Recorder, Runner, Sides, StoreLoader, apply_files,
    build_outcome_report, create_runner,
};

use crate::{
    config::JobConfig,
    job::run_interruptible,
    logging::log_recorder_event,
    outcome::{Outcome, to_json},
};

fn parse_document_kind(name: &str) -> Result<DocumentKind, Error> {
    DocumentKind::ALL
        .into_iter()
        .find(|kind| kind.as_str() == name)
        .ok_or_else(|| Error::InvalidUsage(format!("unknown document kind `{name}`")))
}

/// Creates a document, or updates the one whose id is `replaced_id`.
#[pyfunction]
pub fn save_document(
    py: Python<'_>,
    kind: String,
    text: String,
    replaced_id: Option<String>,
    config: JobConfig,
) -> PyResult<String> {
    run_interruptible(py, move |_| {
        let kind = parse_document_kind(&kind)?;
        let document = rowgate_orchestration::save_document(
            &mut config.open_or_create_store()?,
            kind,
            &text,
            replaced_id.as_deref(),
            &config.build_loader(),
        )?;
        Ok(to_json(&document))
    })
}

/// Returns the document, and the name and the text of its source file.
#[pyfunction]
pub fn get_document(
    py: Python<'_>,
    kind: String,
    name: String,
    config: JobConfig,
) -> PyResult<(String, String, String)> {
    run_interruptible(py, move |_| {
        let kind = parse_document_kind(&kind)?;
        let store = config.open_or_create_store()?;
        let document = store.get_document(kind, &name)?;
        let mut source = document.to_source_file();
        if kind == DocumentKind::Component {
            source = Loader::bundle_stored_schema(source, &store)?;
        }
        Ok((to_json(&document), source.name, source.text))
    })
}

#[pyfunction]
pub fn list_documents(py: Python<'_>, kind: String, config: JobConfig) -> PyResult<String> {
    run_interruptible(py, move |_| {
        let kind = parse_document_kind(&kind)?;
        let documents = match config.find_store()? {
            Some(store) => store.list_documents(kind)?,
            None => Vec::new(),
        };
        Ok(to_json(&documents))
    })
}

#[pyfunction]
pub fn delete_document(
    py: Python<'_>,
    kind: String,
    name: String,
    config: JobConfig,
) -> PyResult<()> {
    run_interruptible(py, move |_| {
        config.open_or_create_store()?.delete_document(parse_document_kind(&kind)?, &name)
    })
}

#[pyfunction]
pub fn apply(py: Python<'_>, files: Vec<String>, config: JobConfig) -> PyResult<String> {
    run_interruptible(py, move |_| {
        let mut store = config.open_or_create_store()?;
        let started_at = Timestamp::now();
        let applied = apply_files(&mut store, &files, &config.variables());
        Recorder { store: Some(&store), name: &files.join(" "), notify: &log_recorder_event }
            .record_run("apply", started_at, &applied);
        Ok(to_json(&applied?))
    })
}

#[pyfunction]
pub fn list_runs(
    py: Python<'_>,
    name: Option<String>,
    command: Option<String>,
    status: Option<String>,
    limit: usize,
    config: JobConfig,
) -> PyResult<String> {
    let filter = HistoryFilter { name, command, status, before: None, limit };
    run_interruptible(py, move |_| Ok(to_json(&config.require_store()?.list_runs(&filter)?)))
}

/// Runs the stored validation `code`, or all of them if it is `None`.
#[pyfunction]
pub fn reconcile(
    py: Python<'_>,
    code: Option<String>,
    sides: String,
    runs_actions: bool,
    config: JobConfig,
) -> PyResult<Outcome> {
    run_with_runner(py, config, move |runner| {
        let sides = Sides::from_name(&sides).ok_or_else(|| {
            Error::InvalidUsage(format!("`sides` must be left, right or both, not `{sides}`"))
        })?;
        match code {
            Some(code) => runner.reconcile(&code, sides, runs_actions),
            None => runner.reconcile_all(sides, runs_actions),
        }
    })
}

#[pyfunction]
pub fn run_action(py: Python<'_>, code: String, config: JobConfig) -> PyResult<Outcome> {
    run_with_runner(py, config, move |runner| runner.run_action(&code))
}

fn run_with_runner(
    py: Python<'_>,
    config: JobConfig,
    job: impl FnOnce(&Runner<'_>) -> Result<rowgate_orchestration::Outcome, Error> + Send + 'static,
) -> PyResult<Outcome> {
    run_interruptible(py, move |cancellation| {
        let store = config.require_store()?;
        let runner =
            create_runner(&store, config.variables(), config.build_resources(cancellation)?);
        let outcome = job(&runner)?;
        Ok(Outcome::new(
            outcome.overall_status(),
            !outcome.has_failed_action(),
            outcome,
            format_outcome,
            |outcome| Some(build_outcome_report(outcome)),
        ))
    })
}
