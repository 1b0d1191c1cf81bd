//! `rowgate diff`.

use clap::ValueHint;
use rowgate::{
    Contract, Diff, DiffOptions, Error, Loader, Location, ReadSide, Side, Tolerance, Variables,
    Zone, frontend::Node, report::Report,
};
use rowgate_orchestration::{Store, StoreLoader};

use crate::{
    context::{Context, ExitStatus},
    options::{ReportArgs, ResourceArgs, is_stdout, parse_assignment},
    progress::run_with_progress,
    summary,
};

const EXAMPLES: &str = "\
Examples:
  See whether a file arrived in its table:
    rowgate diff orders.csv postgres://etl@db/shop#orders --key order_id

  Compare one day in two databases, and keep every difference:
    rowgate diff postgres://etl@db/shop#orders mysql://etl@dw/mart#fact_orders --key order_id \\
      --where 'ordered = ${day}' --var day=2027-01-03 --ignore loaded_at --out differences.csv

  Allow a cent, where the target has another name for a column:
    rowgate diff a.parquet b.parquet --key id --map price=unit_price --tolerance price=0.01";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The source: a file, a glob, a directory, an object, a table or a query
    #[arg(value_hint = ValueHint::FilePath)]
    left: String,
    /// The target
    #[arg(value_hint = ValueHint::FilePath)]
    right: String,
    /// The key columns on which rows are joined [default: the whole row]
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    key: Vec<String>,
    /// A contract that gives the columns' types and formats; its rules are not run
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    contract: Option<String>,
    /// The output for every difference, with both values
    #[arg(short, long, value_name = "LOCATION", value_hint = ValueHint::FilePath)]
    out: Option<String>,
    /// Match a left column to a right column with a different name
    #[arg(long, value_name = "LEFT=RIGHT", value_delimiter = ',', value_parser = parse_assignment)]
    map: Vec<(String, String)>,
    /// Exclude these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Compare only the rows that match this predicate, on both sides
    #[arg(long = "where", value_name = "SQL")]
    filter: Option<String>,
    /// Like --where, for the left side only
    #[arg(long, value_name = "SQL")]
    left_where: Option<String>,
    /// Like --where, for the right side only
    #[arg(long, value_name = "SQL")]
    right_where: Option<String>,
    /// The allowed difference of numbers or times, such as 0.01, 0.1%, 2s or amount=0.01; may be repeated
    #[arg(long, value_name = "SIZE")]
    tolerance: Vec<Tolerance>,
    /// Ignore leading and trailing whitespace
    #[arg(long)]
    trim: bool,
    /// Ignore the letter case of text
    #[arg(long)]
    ignore_case: bool,
    /// The time zone of left timestamps that have no offset [default: the contract's, or UTC]
    #[arg(long, value_name = "ZONE")]
    left_timezone: Option<String>,
    /// The time zone of right timestamps that have no offset
    #[arg(long, value_name = "ZONE")]
    right_timezone: Option<String>,
    /// Which files the contract's `read` options describe: left, right or both
    #[arg(long, value_name = "SIDE", requires = "contract")]
    read_side: Option<ReadSide>,
    /// Pass if both sides are empty
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    reports: ReportArgs,
    #[command(flatten)]
    resources: ResourceArgs,
}

impl Args {
    pub fn writes_to_stdout(&self) -> bool {
        self.out.as_deref().is_some_and(is_stdout)
    }

    /// Loads `--contract`, or returns an empty contract that holds `variables`.
    fn load_contract(
        &self,
        store: Option<&Store>,
        variables: Variables,
    ) -> Result<Contract, Error> {
        match &self.contract {
            Some(location) => {
                Loader { variables, ..Loader::default() }.load_contract(location, store)
            }
            None => Ok(Contract { variables, ..Contract::default() }),
        }
    }

    fn build_diff(self, contract: Contract) -> Result<Diff, Error> {
        let variables = &contract.variables;
        let build_side = |location: &str, filter: Option<&str>, zone: Option<&str>| {
            Ok::<_, Error>(Side {
                location: Location::expand(location, variables)?,
                filter: Side::combine_filters(self.filter.as_deref(), filter),
                zone: zone
                    .map(|zone| Zone::parse(&Node::from_text("timezone", zone)))
                    .transpose()?,
            })
        };
        let left =
            build_side(&self.left, self.left_where.as_deref(), self.left_timezone.as_deref())?;
        let right =
            build_side(&self.right, self.right_where.as_deref(), self.right_timezone.as_deref())?;
        Ok(Diff {
            sides: [left, right],
            options: DiffOptions {
                key: trim_names(&self.key),
                map: self.map.into_iter().collect(),
                ignore: trim_names(&self.ignore),
                tolerance: self.tolerance,
                trim: self.trim,
                ignore_case: self.ignore_case,
                allow_empty: self.allow_empty,
                read_side: self.read_side,
            },
            out: self.out.map(|out| Location::expand(&out, variables)).transpose()?,
            memory_sink: None,
            contract,
            resources: self.resources.into(),
            progress: Default::default(),
        })
    }
}

fn trim_names(names: &[String]) -> Vec<String> {
    names.iter().map(|name| name.trim().to_owned()).collect()
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus, Error> {
    let templates = [&args.left, &args.right].into_iter().chain(&args.contract).chain(&args.out);
    context.open_reports(&args.reports, templates, Vec::new())?;
    let store = context.find_store()?;
    let contract = args.load_contract(store.as_ref(), context.variables.clone())?;
    let diff = args.build_diff(contract)?;

    let result = run_with_progress(&diff.progress, context.printer, || diff.run());
    let is_recorded = context.record_run(store.as_ref(), "diff", &diff.name(), &result);
    let result = result?;

    context.printer.print_result(&result, || summary::format_diff(&result, diff.out.as_ref()));
    let title = format!("{} against {}", diff.sides[0].location, diff.sides[1].location);
    let is_reported = context.write_reports(&result, || Report::from_diff(&result, &title));
    Ok(ExitStatus::from_status(result.status, is_recorded && is_reported))
}
