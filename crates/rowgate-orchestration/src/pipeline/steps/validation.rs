//! A workflow's validation node, which checks its input and passes it on unchanged.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use rowgate::{Check, Error};
use rowgate_core::{
    Plan,
    contract::{Node, Severity},
    result::Sample,
};
use rowgate_io::Location;

use super::{
    MAX_LISTED_ERRORS, ParseContext, Step, StepOutcome,
    check::{build_check_outcome, declare_plan_reads, describe_sample},
};
use crate::{
    pipeline::{context::StageContext, requirement::Requirements},
    store::StoreLoader,
};

struct ValidationStep {
    plan: Plan,
}

/// Compiles the validation `component`, whose `schema_ref` may be in `schemas` or in the store.
pub fn parse_validation_node(
    component: &Node,
    schemas: &[Node],
    context: &ParseContext<'_>,
    requirements: &mut Requirements,
) -> Result<Box<dyn Step>, Error> {
    let contract = context.loader.parse_component(component, schemas, context.store)?;
    let plan = context.loader.compile(contract)?;
    declare_plan_reads(&plan, component, requirements)?;
    Ok(Box::new(ValidationStep { plan }))
}

impl Step for ValidationStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let dataset = context.convert_to_dataset(&context.upstream)?;
        let violations_path = context.run.scratch.allocate_path("jsonl")?;
        let check = Check {
            violations: Some(Location::from_path(violations_path.clone())),
            resources: context.resources.clone(),
            ..Check::new(vec![dataset.location.clone()])
        };
        let mut result = check.run_bounded(&self.plan)?;

        // List the violations instead of the samples, which are only the first few of them.
        for rule in &mut result.rules {
            rule.samples.clear();
        }
        let mut outcome = build_check_outcome(&result, &dataset, context.upstream.clone());
        let violations = read_violations(&violations_path);
        outcome.errors.extend(violations.iter().map(|sample| describe_sample(sample, &dataset)));

        // A warning leaves its records valid, but it still lowers the pass rate.
        let failed_count =
            result.rules.iter().map(|rule| rule.failed).fold(result.records.invalid, u64::max);
        let record_count = result.records.total;
        outcome.pass_rate = Some((record_count - failed_count) as f64 / record_count.max(1) as f64);

        let mut failed_rules = result.rules.iter().filter(|rule| rule.failed > 0);
        if let Some(rule) = failed_rules.find(|rule| rule.severity != Severity::Error) {
            let severity = rule.severity.as_str();
            outcome.message += &format!(", {} with a failure of severity {severity}", rule.failed);
        }
        Ok(outcome)
    }

    fn is_bulk(&self) -> bool {
        true
    }
}

/// Reads the first [`MAX_LISTED_ERRORS`] violations from the JSON Lines file at `path`, if it exists.
fn read_violations(path: &Path) -> Vec<Sample> {
    let Ok(file) = File::open(path) else { return Vec::new() };
    BufReader::new(file)
        .lines()
        .take(MAX_LISTED_ERRORS)
        .filter_map(|line| serde_json::from_str(&line.ok()?).ok())
        .collect()
}
