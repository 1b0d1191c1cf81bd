//! `rowgate check`.

use std::sync::Arc;

use clap::ValueHint;
use rowgate::{
    Check, Error, Format, LoadMode, Location, Plan, Threshold, Variables, report::FailureSampler,
};
use rowgate_orchestration::{Recorder, Store, StoreLoader, build_check_report};

use crate::{
    context::{Context, EXIT_STATUS_HELP, ExitStatus},
    options::{ContractArgs, ReportArgs, ResourceArgs, StreamArgs, is_stdout},
    progress::run_with_progress,
    signals, summary,
};

const EXAMPLES: &str = "\
Examples:
  See what is wrong with a file:
    rowgate check orders.csv -c orders.yaml

  Load it if 99% of the records are valid, and keep the rest with their reasons:
    rowgate check orders.csv -c orders.yaml --threshold 0.99 --out clean.csv --rejects bad.csv

  Load one day into a table, so that a rerun loads it once:
    rowgate check 's3://lake/orders/${day}/*.parquet' -c orders.yaml --var day=2027-01-03 \\
      --out postgres://etl@db/shop#orders --replace-where 'ordered = ${day}'

  Clean a pipe:
    producer | rowgate check - --format jsonl -c events.yaml --out - --rejects bad.jsonl | loader

  Gate a topic, with a dead-letter topic:
    rowgate check 'kafka://broker:9092/raw?group=gate' -c events.yaml \\
      --out kafka://broker:9092/clean --rejects kafka://broker:9092/dead

  Check each product of an XML feed by its XSD:
    rowgate check feed.xml#product --schema feed.xsd --violations errors.csv

  Check the array under one key of a document, for one day:
    rowgate check 'export-${day}.json#records' -c users.yaml --var day=2027-01-03";

#[derive(clap::Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{EXIT_STATUS_HELP}"))]
pub struct Args {
    /// Files, globs, directories, objects or tables to read as one data set, a topic, or - for standard input
    #[arg(required = true, value_name = "INPUT", value_hint = ValueHint::FilePath)]
    inputs: Vec<String>,
    /// The contract, in YAML or JSON, or the name of a stored one
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath, required_unless_present = "schema")]
    contract: Option<String>,
    /// A JSON Schema or an XSD, instead of a contract
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with = "contract")]
    schema: Option<String>,
    /// The output for clean records, written only if the run passes
    #[arg(short, long, value_name = "LOCATION", value_hint = ValueHint::FilePath)]
    out: Option<String>,
    /// Whether to append to the --out table or replace its rows
    #[arg(long, value_parser = ["append", "replace"], default_value = "append", requires = "out")]
    mode: String,
    /// Replace only the table's rows that match this predicate, which every clean record must match
    #[arg(long, value_name = "SQL", conflicts_with = "mode", requires = "out")]
    replace_where: Option<String>,
    /// The output for invalid records, unmodified and with their reasons
    #[arg(short, long, value_name = "LOCATION", value_hint = ValueHint::FilePath)]
    rejects: Option<String>,
    /// The output for one row per failure, of any severity
    #[arg(long, value_name = "LOCATION", value_hint = ValueHint::FilePath)]
    violations: Option<String>,
    /// The fraction of records that must be valid, such as 0.99 or 99% [default: the contract's, or 1]
    #[arg(long, value_name = "FRACTION")]
    threshold: Option<Threshold>,
    /// The input format, if the file extension does not give it: jsonl, json, csv, tsv, xml, parquet, avro, arrows or xlsx
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    contract_args: ContractArgs,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    streaming: StreamArgs,
}

impl Args {
    pub fn writes_to_stdout(&self) -> bool {
        self.outputs().any(|location| is_stdout(location))
    }

    fn outputs(&self) -> impl Iterator<Item = &String> {
        [&self.out, &self.rejects, &self.violations].into_iter().flatten()
    }

    /// The value of `--contract` or `--schema`. Clap requires exactly one of them.
    fn contract_name(&self) -> &str {
        self.contract.as_deref().or(self.schema.as_deref()).unwrap_or_default()
    }

    fn load_plan(&self, store: Option<&Store>, variables: &Variables) -> Result<Plan, Error> {
        let loader = self.contract_args.build_loader(variables);
        match &self.schema {
            Some(schema) => loader.load_schema(schema),
            None => loader.compile(loader.load_contract(self.contract_name(), store)?),
        }
    }

    fn build_check(&self, variables: &Variables) -> Result<Check, Error> {
        let expand = |template: &String| Location::expand(template, variables);
        let out = self.out.as_ref().map(expand).transpose()?;
        let mode = LoadMode::from_options(
            self.mode == "replace",
            self.replace_where.as_deref(),
            variables,
            out.as_ref(),
        )?;
        Ok(Check {
            inputs: self.inputs.iter().map(expand).collect::<Result<_, _>>()?,
            format: self.format,
            out,
            mode,
            rejects: self.rejects.as_ref().map(expand).transpose()?,
            violations: self.violations.as_ref().map(expand).transpose()?,
            threshold: self.threshold,
            streaming: self.streaming.clone().into(),
            resources: self.resources.clone().into(),
            ..Check::default()
        })
    }
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus, Error> {
    let templates =
        args.inputs.iter().chain(&args.contract).chain(&args.schema).chain(args.outputs());
    context.open_reports(&args.reports, templates, Vec::new())?;
    let store = context.find_store()?;
    let plan = args.load_plan(store.as_ref(), &context.variables)?;
    let name = args.contract_name();

    // An invalid option is passed to the recorder, which stores it and runs `on_fail`.
    let mut job = args.build_check(&plan.contract.variables);
    let sampler = Arc::new(FailureSampler::default());
    if let Ok(check) = &mut job {
        if args.reports.is_requested() {
            check.watchers.push(sampler.clone());
        }
        signals::enable_drain(check);
    }
    let check = job.as_ref().cloned().unwrap_or_default();
    let recorder =
        Recorder { store: store.as_ref(), name, notify: &|event| context.print_event(event) };
    let recorded =
        run_with_progress(&check.progress, context.printer, || recorder.run_check(&plan, job))?;

    context.printer.print_result(&recorded, || summary::format_check(&recorded, &check));
    let inputs: Vec<String> = check.inputs.iter().map(Location::to_string).collect();
    let is_reported =
        context.write_reports(&recorded, || build_check_report(&recorded, name, &inputs, &sampler));
    Ok(ExitStatus::from_status(recorded.result.status, recorded.post_run_succeeded && is_reported))
}
