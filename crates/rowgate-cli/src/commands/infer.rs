//! `rowgate infer`.

use clap::ValueHint;
use rowgate::{
    Error, Format, Infer, Location,
    frontend::formatting::{format_percentage, format_thousands, truncate_text},
    infer::FieldProfile,
};

use crate::{
    context::{Context, ExitStatus},
    options::{ResourceArgs, parse_assignment},
    progress::run_with_progress,
    terminal::{BOLD, escape_text, format_table},
};

const EXAMPLES: &str = "\
Examples:
  Infer a contract from today's file, and check tomorrow's:
    rowgate infer orders-monday.csv > orders.yaml
    rowgate check orders-tuesday.csv -c orders.yaml

  Profile a table:
    rowgate infer postgres://etl@db/shop#orders --profile";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file, a glob, a directory, an object, a table, a topic, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    input: String,
    /// Print each field's null count, distinct count, range and most frequent values instead of the contract
    #[arg(long)]
    profile: bool,
    /// An option of the contract's `read`, such as skip_rows=2 or encoding=latin1; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    read: Vec<(String, String)>,
    /// The input format, if the file extension does not give it
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    resources: ResourceArgs,
}

pub fn run(args: Args, context: &Context) -> Result<ExitStatus, Error> {
    let infer = Infer {
        format: args.format,
        read: args.read.into_iter().collect(),
        profile: args.profile,
        resources: args.resources.into(),
        ..Infer::new(Location::expand(&args.input, &context.variables)?)
    };
    let inferred = run_with_progress(&infer.progress, context.printer, || infer.run())?;
    if context.printer.json || args.profile {
        let headings = ["field", "type", "nulls", "distinct", "range", "commonest"];
        let rows = inferred.profile.iter().map(build_profile_row);
        context.printer.print_result(&inferred, || format_table(&headings, rows));
    } else {
        context.printer.print_data(inferred.contract.trim_end())?;
    }
    Ok(ExitStatus::Passed)
}

fn build_profile_row(profile: &FieldProfile) -> Vec<String> {
    let mut nulls = format_thousands(profile.nulls);
    if profile.nulls > 0 {
        nulls += &format!(" ({})", format_percentage(profile.nulls, profile.slots));
    }
    let distinct = match profile.distinct {
        Some(count) if profile.is_estimate => format!("~{}", format_thousands(count)),
        Some(count) => format_thousands(count),
        None => String::new(),
    };
    vec![
        format!("{BOLD}{}{BOLD:#}", escape_text(&truncate_text(&profile.field, 40))),
        profile.kind.clone(),
        nulls,
        distinct,
        escape_text(&truncate_text(profile.range.as_deref().unwrap_or_default(), 56)),
        format_frequent_values(profile),
    ]
}

fn format_frequent_values(profile: &FieldProfile) -> String {
    if profile.is_personal {
        return "(looks personal)".to_owned();
    }
    // An estimated count is a lower bound.
    let suffix = if profile.is_estimate { "+" } else { "" };
    let entries: Vec<String> = profile
        .commonest
        .iter()
        .take(3)
        .map(|(value, count)| {
            format!("{} ({}{suffix})", truncate_text(value, 24), format_thousands(*count))
        })
        .collect();
    escape_text(&entries.join(", "))
}
