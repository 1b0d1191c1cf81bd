//! `rowgate test`.

use clap::ValueHint;
use rowgate::Error;
use rowgate_orchestration::StoreLoader;

use crate::{
    context::{Context, ExitStatus},
    options::ContractArgs,
    summary,
};

const EXAMPLE: &str = "\
A rule's examples look like this:
  - check: shipped >= ordered
    examples:
      - {input: {ordered: 2026-03-01, shipped: 2026-03-02}, expected: pass}
      - {input: {ordered: 2026-03-01, shipped: 2026-02-27}, expected: fail}";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The contract, in YAML or JSON
    #[arg(value_hint = ValueHint::FilePath)]
    contract: String,
    #[command(flatten)]
    contract_args: ContractArgs,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus, Error> {
    let store = context.find_store()?;
    let loader = args.contract_args.build_loader(&context.variables);
    let plan = loader.compile(loader.load_contract(&args.contract, store.as_ref())?)?;
    let result = rowgate::check::test_rule_examples(&plan);
    context.record_and_print(
        store.as_ref(),
        "test",
        &args.contract,
        result,
        summary::format_examples,
    )
}
