//! `rowgate.check`.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use pyo3::{IntoPyObjectExt, prelude::*};
use rowgate::{
    CancellationToken, Check, Error, LoadMode, Location, Plan,
    check::{ArrowCollector, StreamOptions, Watcher},
    report::FailureSampler,
    runtime::cancellation::parse_duration,
};
use rowgate_cli::summary::format_check;
use rowgate_core::contract::Node;
use rowgate_orchestration::{Recorder, build_check_report};

use crate::{
    collector::DictCollector,
    config::{JobConfig, parse_option},
    contract::Contract,
    data::{Data, Table},
    errors::to_exception,
    job::{run_inline, run_interruptible},
    logging::log_recorder_event,
    outcome::Outcome,
};

#[derive(FromPyObject)]
pub struct CheckOptions {
    /// `dicts` or `arrow` to collect the records in memory.
    collect_as: Option<String>,
    out: Option<String>,
    rejects: Option<String>,
    violations: Option<String>,
    threshold: Option<String>,
    format: Option<String>,
    replace: bool,
    replace_where: Option<String>,
    until_end: bool,
    window: Option<String>,
    horizon: Option<String>,
    commit_every: Option<String>,
    metrics: Option<String>,
    /// False when a location is read again only to collect its records.
    is_recorded: bool,
}

impl CheckOptions {
    fn build_check(
        &self,
        data: Data,
        plan: &Plan,
        config: &JobConfig,
        cancellation: CancellationToken,
    ) -> Result<Check, Error> {
        let variables = &plan.contract.variables;
        let expand = |template: &Option<String>| {
            template.as_ref().map(|template| Location::expand(template, variables)).transpose()
        };
        let mut resources = config.build_resources(cancellation)?;
        if data.is_single_chunk() {
            resources.threads.get_or_insert(NonZeroUsize::MIN);
        }
        let out = expand(&self.out)?;
        Ok(Check {
            inputs: data.into_locations("the data", variables)?,
            format: parse_option(&self.format)?,
            mode: LoadMode::from_options(
                self.replace,
                self.replace_where.as_deref(),
                variables,
                out.as_ref(),
            )?,
            out,
            rejects: expand(&self.rejects)?,
            violations: expand(&self.violations)?,
            threshold: parse_option(&self.threshold)?,
            streaming: StreamOptions {
                until_end: self.until_end,
                window: parse_optional_duration(&self.window)?,
                horizon: parse_optional_duration(&self.horizon)?,
                commit_every: parse_optional_duration(&self.commit_every)?,
                metrics_address: self.metrics.clone(),
                ..StreamOptions::default()
            },
            resources,
            ..Check::default()
        })
    }

    /// Whether the job writes an output, runs an action or calls out from a rule.
    fn may_block(&self, plan: &Plan) -> bool {
        let has_actions = !plan.contract.on_pass.is_empty() || !plan.contract.on_fail.is_empty();
        let has_outputs = self.out.is_some() || self.rejects.is_some() || self.violations.is_some();
        plan.may_block() || has_actions || has_outputs
    }
}

fn parse_optional_duration(text: &Option<String>) -> Result<Option<Duration>, Error> {
    let Some(text) = text else { return Ok(None) };
    Ok(Some(parse_duration(&Node::from_text("time", text))?))
}

/// Collects the records of a check in the representation that `collect_as` names.
#[derive(Clone)]
enum Collector {
    Arrow(Arc<ArrowCollector>),
    Dicts(Arc<DictCollector>),
}

impl Collector {
    fn into_watcher(self) -> Arc<dyn Watcher> {
        match self {
            Self::Arrow(collector) => collector,
            Self::Dicts(collector) => collector,
        }
    }

    fn take_records<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::Arrow(collector) => {
                let tables = collector.take_tables().map_err(to_exception)?;
                tables.into_array().map(Table).into_bound_py_any(py)
            }
            Self::Dicts(collector) => Ok(collector.take_records(py)?.into_any()),
        }
    }
}

/// Returns the result, and the collected records if `options.collect_as` is set.
#[pyfunction]
pub fn check<'py>(
    data: &Bound<'py, PyAny>,
    contract: Py<Contract>,
    options: CheckOptions,
    config: JobConfig,
) -> PyResult<(Outcome, Option<Bound<'py, PyAny>>)> {
    let py = data.py();
    let plan = contract.get().gate.compiled_plan();
    let data = Data::extract(data, &plan.fields)?;
    let collector = match options.collect_as.as_deref() {
        Some("arrow") => Some(Collector::Arrow(Arc::default())),
        Some("dicts") => {
            let originals = data.original_records().map(|records| records.clone_ref(py));
            Some(Collector::Dicts(Arc::new(DictCollector::new(contract.clone_ref(py), originals))))
        }
        _ => None,
    };

    let is_short = data.is_single_chunk() && !options.may_block(plan);
    let watcher = collector.clone().map(Collector::into_watcher);
    let job = move |cancellation| {
        run_check(data, contract.get(), &options, &config, watcher, cancellation)
    };
    let outcome = if is_short {
        run_inline(py, || job(CancellationToken::default()))?
    } else {
        run_interruptible(py, job)?
    };
    let records = collector.map(|collector| collector.take_records(py)).transpose()?;
    Ok((outcome, records))
}

fn run_check(
    data: Data,
    contract: &Contract,
    options: &CheckOptions,
    config: &JobConfig,
    collector: Option<Arc<dyn Watcher>>,
    cancellation: CancellationToken,
) -> Result<Outcome, Error> {
    let store = config.find_store()?;
    let plan = contract.gate.refresh_plan()?;
    let sampler = Arc::new(FailureSampler::default());

    // An invalid option is passed to the recorder, which stores it and runs `on_fail`.
    let mut job = options.build_check(data, &plan, config, cancellation);
    let mut input_names = Vec::new();
    let mut summary_check = Check::default();
    if let Ok(check) = &mut job {
        input_names.extend(check.inputs.iter().map(Location::to_string));
        // The summary needs only the outputs, and must not keep the input data alive.
        summary_check = Check { inputs: Vec::new(), ..check.clone() };
        check.watchers.extend(collector);
        check.watchers.push(sampler.clone());
    }

    let name = contract.name.clone();
    let recorded = if options.is_recorded {
        Recorder { store: store.as_ref(), name: &name, notify: &log_recorder_event }
            .run_check(&plan, job)?
    } else {
        job?.run(&plan)?.into()
    };
    Ok(Outcome::new(
        recorded.result.status,
        recorded.post_run_succeeded,
        recorded,
        move |recorded| format_check(recorded, &summary_check),
        move |recorded| Some(build_check_report(recorded, &name, &input_names, &sampler)),
    ))
}
