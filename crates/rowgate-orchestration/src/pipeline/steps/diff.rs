//! `diff`: compares two data sets row by row.

use rowgate::{Diff, Error, recordable::Recordable};
use rowgate_core::{Contract, contract::Node, result::Status};

use super::{
    Config, Step, StepOutcome,
    config::{DataSource, load_stage_contract},
};
use crate::{
    pipeline::{context::StageContext, dataset::Dataset, value::Json},
    reconcile::{
        ValidationKind,
        definition::{parse_diff_options, parse_filters, parse_time_zones},
    },
};

struct DiffStep {
    left: DataSource,
    right: DataSource,
    out: Option<String>,
    /// The options are parsed again for each attempt, with the variables that ancestors have set.
    config: Node,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    let node = config.node;
    let mut keys = vec!["left", "right", "contract", "allow_empty"];
    keys.extend(ValidationKind::Rows.list_keys());
    node.validate_keys(&keys)?;

    let out = config.parse_optional_output("out")?;
    let left = config.parse_source(node.require("left")?)?;
    let right = config.parse_source(node.require("right")?)?;

    // Validate the remaining keys, and declare the variables and the file that they need.
    for key in ["where", "left_where", "right_where"] {
        config.parse_optional_text(key)?;
    }
    if let Some(contract) = node.get_non_null("contract") {
        config.declare_definition_file(contract);
    }
    parse_diff_options(node, None)?;
    parse_time_zones(node, None)?;

    Ok(Box::new(DiffStep { left, right, out, config: node.clone() }))
}

impl Step for DiffStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let diff = self.build_diff(context)?;
        let result = diff.run()?;
        if let Some(out) = &diff.out {
            context.record_commit(out);
        }

        let output = Json::object([
            ("valid", Json::Bool(result.status == Status::Passed)),
            ("rows", Json::from_serialize(&result.rows)),
            ("columns", Json::from_serialize(&result.columns)),
        ]);
        Ok(StepOutcome {
            status: result.status,
            message: result.summary(),
            errors: result.format_lines(),
            ..StepOutcome::from_output(output)
        })
    }

    fn is_bulk(&self) -> bool {
        true
    }
}

impl DiffStep {
    fn build_diff(&self, context: &StageContext) -> Result<Diff, Error> {
        let left = self.left.resolve_dataset(context)?;
        let right = self.right.resolve_dataset(context)?;
        let variables = Some(&context.variables);

        let mut diff = Diff::new(left.location.clone(), right.location.clone());
        diff.contract = self.resolve_contract(&left, &right, context)?;
        let filters = parse_filters(&self.config)?;
        let zones = parse_time_zones(&self.config, variables)?;
        for ((side, filter), zone) in diff.sides.iter_mut().zip(filters).zip(zones) {
            side.filter = filter;
            side.zone = zone;
        }
        diff.options = parse_diff_options(&self.config, variables)?;
        diff.out = context.resolve_optional_location(self.out.as_deref())?;
        diff.resources = context.resources.clone();
        Ok(diff)
    }

    /// Returns the configured contract, or else the column types of the first side that has any.
    fn resolve_contract(
        &self,
        left: &Dataset,
        right: &Dataset,
        context: &StageContext,
    ) -> Result<Contract, Error> {
        if let Some(node) = self.config.get_non_null("contract") {
            return load_stage_contract(node, context);
        }
        let typed_side = if left.contract.fields.is_empty() { right } else { left };
        Ok(Contract { variables: context.variables.clone(), ..typed_side.contract.clone() })
    }
}
