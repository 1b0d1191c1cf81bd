//! `rowgate.run`.

use std::sync::Arc;

use jiff::Timestamp;
use pyo3::prelude::*;
use rowgate::SourceFile;
use rowgate_cli::summary::format_run;
use rowgate_core::contract::Node;
use rowgate_orchestration::{Pipeline, Recorder, RunEvent, RunOptions, build_run_report};

use crate::{
    config::JobConfig,
    data::Data,
    job::run_interruptible,
    logging::{log_message, log_recorder_event},
    outcome::Outcome,
};

/// Runs the pipeline or code block in `text`, or else the one at the location or stored name `name`.
///
/// The input is either `input`, which is JSON or a location, or the data frame `records`.
#[pyfunction]
pub fn run_pipeline(
    py: Python<'_>,
    name: String,
    text: Option<String>,
    is_code_block: bool,
    input: Option<String>,
    records: Option<Bound<'_, PyAny>>,
    config: JobConfig,
) -> PyResult<Outcome> {
    let records = records.as_ref().map(Data::materialize).transpose()?;
    run_interruptible(py, move |cancellation| {
        let store = config.find_store()?;
        let loader = config.build_loader();
        let started_at = Timestamp::now();
        let pipeline = match text {
            None => Pipeline::load(&name, &loader, store.as_ref())?,
            Some(text) if is_code_block => {
                let block = Node::parse(SourceFile { name, text })?;
                Pipeline::from_code_block(&block, &loader, store.as_ref())?
            }
            Some(text) => Pipeline::from_file(SourceFile { name, text }, &loader, store.as_ref())?,
        };
        let mut options = RunOptions::new(input, config.build_resources(cancellation)?);
        options.records = records
            .map(|records| records.into_location("the input", &loader.variables))
            .transpose()?;
        options.on_event = Arc::new(log_run_event);

        let result = pipeline.run(options);
        let name = pipeline.name().to_owned();
        let recorder = Recorder { store: store.as_ref(), name: &name, notify: &log_recorder_event };
        let is_recorded = recorder.record_run("run", started_at, &result);
        let result = result?;

        let data_status = result.data_status;
        let mut outcome = Outcome::new(
            result.status,
            is_recorded && !result.has_failed_action,
            result,
            move |result| format_run(&name, result),
            move |result| Some(build_run_report(result, pipeline.name())),
        );
        outcome.data_status = data_status.as_str();
        Ok(outcome)
    })
}

fn log_run_event(event: RunEvent<'_>) {
    if let RunEvent::Log { stage, level, message } = event {
        // The prefix match maps `warn` to `warning`.
        let method =
            ["debug", "warning", "error"].into_iter().find(|method| method.starts_with(level));
        log_message(method.unwrap_or("info"), &format!("{stage}: {message}"));
    }
}
