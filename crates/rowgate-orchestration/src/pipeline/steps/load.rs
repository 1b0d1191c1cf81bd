//! `load`: writes records to a file, a table or a topic.

use rowgate::{Check, Error};
use rowgate_core::{CheckResult, Contract, formatting::format_count, lock_mutex};
use rowgate_io::{Format, LoadMode, Location};

use super::{Config, Step, StepOutcome, check::build_check_outcome, config::DataSource};
use crate::pipeline::{access::AccessKind, context::StageContext, value::Json};

struct LoadStep {
    data: DataSource,
    out: String,
    mode: ConfiguredMode,
    allow_empty: bool,
}

/// The value of `mode` or `replace_where`.
enum ConfiguredMode {
    /// Neither key is set. A table is appended to, and a file is replaced.
    Unspecified,
    Append,
    Replace,
    /// A SQL condition whose variables are not yet bound.
    ReplaceWhere(String),
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&["data", "out", "mode", "replace_where", "allow_empty"])?;
    let data = config.parse_source(config.node.require("data")?)?;
    let mode = parse_mode(config)?;
    let access_kind = match mode {
        ConfiguredMode::Unspecified | ConfiguredMode::Append => AccessKind::Write,
        ConfiguredMode::Replace | ConfiguredMode::ReplaceWhere(_) => AccessKind::Replace,
    };
    let out = config.parse_location(config.node.require("out")?, access_kind)?;
    let allow_empty = config.parse_flag("allow_empty", false)?;
    Ok(Box::new(LoadStep { data, out, mode, allow_empty }))
}

fn parse_mode(config: &mut Config<'_>) -> Result<ConfiguredMode, Error> {
    match (config.node.get_non_null("mode"), config.parse_optional_text("replace_where")?) {
        (None, None) => Ok(ConfiguredMode::Unspecified),
        (None, Some(condition)) => Ok(ConfiguredMode::ReplaceWhere(condition)),
        (Some(mode), None) => {
            let replaces = mode.parse_choice("mode", &[("append", false), ("replace", true)])?;
            Ok(if replaces { ConfiguredMode::Replace } else { ConfiguredMode::Append })
        }
        (Some(mode), Some(_)) => Err(mode.error("set `mode` or `replace_where`, not both").into()),
    }
}

impl Step for LoadStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let dataset = self.data.resolve_dataset(context)?;
        let out = context.resolve_location(&self.out)?;
        let mode = self.resolve_mode(&out, context)?;
        if mode != LoadMode::Append && !dataset.holds_rejects {
            ensure_no_replaying_ancestor(context)?;
        }

        // An earlier stage may legitimately output no records, such as a check with no rejects.
        let appends_stage_output = mode == LoadMode::Append && dataset.record_count.is_some();
        let is_csv = matches!(out.resolve_format(None), Some(Format::Csv | Format::Tsv));
        let plan = context.create_loader().compile(Contract {
            allow_empty: self.allow_empty || appends_stage_output,
            copies_rejects_to_csv: dataset.holds_rejects && is_csv,
            ..dataset.contract.clone()
        })?;

        let check = Check {
            out: Some(out.clone()),
            mode,
            resources: context.resources.clone(),
            ..Check::new(vec![dataset.location.clone()])
        };
        let result = check.run_bounded(&plan)?;
        if result.published {
            context.record_commit(&out);
        }

        let output = Json::object([
            ("loaded", Json::number(if result.published { result.records.valid } else { 0 })),
            ("deleted", Json::number(result.deleted.unwrap_or(0))),
        ]);
        Ok(StepOutcome {
            message: describe_load(&result, &out),
            ..build_check_outcome(&result, &dataset, output)
        })
    }

    fn is_bulk(&self) -> bool {
        true
    }
}

impl LoadStep {
    fn resolve_mode(&self, out: &Location, context: &StageContext) -> Result<LoadMode, Error> {
        match &self.mode {
            ConfiguredMode::Append | ConfiguredMode::Replace if out.database().is_none() => {
                Err(Error::InvalidUsage(format!(
                    "`mode` is only for tables, and {out} is not a table; remove `mode`, because \
                     a file is always replaced"
                )))
            }
            ConfiguredMode::Unspecified | ConfiguredMode::Append => Ok(LoadMode::Append),
            ConfiguredMode::Replace => Ok(LoadMode::Replace),
            ConfiguredMode::ReplaceWhere(condition) => {
                Ok(LoadMode::replace_where(condition, &context.variables, Some(out))?)
            }
        }
    }
}

/// Fails if an ancestor has replayed rejects, because its records are only part of the table.
fn ensure_no_replaying_ancestor(context: &StageContext) -> Result<(), Error> {
    let graph = &context.pipeline().graph;
    for &stage_index in lock_mutex(&context.run.replaying_stages).iter() {
        if graph.is_ancestor(stage_index, context.stage_index) {
            return Err(Error::InvalidUsage(format!(
                "stage `{}` replays rejects, so `mode: replace` or `replace_where` would delete \
                 the rows that the original run loaded; append them instead",
                graph.stages[stage_index].id
            )));
        }
    }
    Ok(())
}

fn describe_load(result: &CheckResult, out: &Location) -> String {
    if !result.published {
        return format!("{out} was not written");
    }
    let mut message = format!("wrote {} to {out}", format_count(result.records.valid, "record"));
    if let Some(deleted_count) = result.deleted {
        message += &format!(", and deleted {}", format_count(deleted_count, "row"));
    }
    message
}
