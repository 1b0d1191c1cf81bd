//! `rowgate compat`, `rowgate export` and `rowgate schema`: the commands that read no data.

use clap::ValueHint;
use rowgate::{Contract, Error};
use rowgate_orchestration::{StoreLoader, build_file_schema};

use crate::{
    context::{Context, ExitStatus},
    options::ContractArgs,
    summary,
    terminal::format_note,
};

#[derive(clap::Args)]
#[command(
    after_help = "Example, in CI:\n  git show origin/main:orders.yaml > old.yaml\n  rowgate compat old.yaml orders.yaml"
)]
pub struct CompatArgs {
    /// The current contract
    #[arg(value_hint = ValueHint::FilePath)]
    old: String,
    /// The proposed contract
    #[arg(value_hint = ValueHint::FilePath)]
    new: String,
    #[command(flatten)]
    contract_args: ContractArgs,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// The contract, or the name of a stored one
    #[arg(value_hint = ValueHint::FilePath)]
    contract: String,
    /// The Open Data Contract Standard, or a JSON Schema of the clean records
    #[arg(long, value_parser = ["odcs", "json-schema"], value_name = "STANDARD")]
    to: String,
    #[command(flatten)]
    contract_args: ContractArgs,
}

fn load_contract(
    location: &str,
    args: &ContractArgs,
    context: &Context,
) -> Result<Contract, Error> {
    let loader = args.build_loader(&context.variables);
    let mut contract = loader.load_contract(location, context.find_store()?.as_ref())?;
    contract.retain_tagged_rules(&loader.tags)?;
    Ok(contract)
}

pub fn run_compat(args: &CompatArgs, context: &Context) -> Result<ExitStatus, Error> {
    let old = load_contract(&args.old, &args.contract_args, context)?;
    let new = load_contract(&args.new, &args.contract_args, context)?;
    let result = rowgate::check_compatibility(&old, &new)?;
    context.printer.print_result(&result, || summary::format_compatibility(&result));
    Ok(ExitStatus::from_status(result.status, true))
}

pub fn run_export(args: &ExportArgs, context: &Context) -> Result<ExitStatus, Error> {
    let contract = load_contract(&args.contract, &args.contract_args, context)?;
    let export = if args.to == "odcs" { rowgate::to_odcs } else { rowgate::to_json_schema };
    let exported = export(&contract)?;
    if context.printer.json {
        context.printer.print_result(&exported, String::new);
        return Ok(ExitStatus::Passed);
    }
    context.printer.print_data(exported.text.trim_end())?;
    for omission in &exported.left_out {
        anstream::eprint!("{}", format_note(&format!("not exported: {omission}")));
    }
    Ok(ExitStatus::Passed)
}

pub fn print_schema(kind: &str, context: &Context) -> Result<ExitStatus, Error> {
    let schema = build_file_schema(kind)?;
    context.printer.print_data(&format!("{schema:#}"))?;
    Ok(ExitStatus::Passed)
}
