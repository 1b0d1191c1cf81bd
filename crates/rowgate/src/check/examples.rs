//! `rowgate test`: runs the `examples` of each rule through the engine that checks data.

use std::num::NonZeroUsize;

use rowgate_core::{
    Baseline, Plan,
    contract::{Node, ReadOptions, Threshold},
    result::{RuleResult, Status},
};
use rowgate_io::{Input, ReadSettings};
use serde::Serialize;

use super::{Check, engine, outputs::Outputs};
use crate::{Error, Resources};

/// The result of [`test_rule_examples`].
#[derive(Debug, Serialize)]
pub struct TestResult {
    /// Passed if there is at least one example, and every example has its expected outcome.
    pub status: Status,
    /// The result of each example, in contract order.
    pub examples: Vec<ExampleResult>,
}

/// The result of one entry of a rule's `examples`.
#[derive(Debug, Serialize)]
pub struct ExampleResult {
    /// The name of the rule.
    pub rule: String,
    /// The file and line of the example.
    pub place: String,
    /// `pass` or `fail`.
    pub expected: &'static str,
    /// `pass`, `fail`, or `invalid` if the input did not convert and the rule was skipped.
    pub outcome: &'static str,
    /// The failure message, unless `outcome` is `pass`.
    pub reason: Option<String>,
}

/// Runs the `examples` of every rule of `plan`.
///
/// # Errors
///
/// [`Error::Contract`] if an example is malformed. An unexpected outcome is not an error.
pub fn test_rule_examples(plan: &Plan) -> Result<TestResult, Error> {
    plan.contract.variables.reject_misspelled_names()?;

    let mut examples = Vec::new();
    for (rule_index, rule) in plan.rules.iter().enumerate() {
        for example in &rule.examples {
            examples.push(run_example(plan, rule_index, example)?);
        }
    }

    let has_passed =
        !examples.is_empty() && examples.iter().all(|example| example.expected == example.outcome);
    Ok(TestResult { status: Status::from_passed(has_passed), examples })
}

fn run_example(plan: &Plan, rule_index: usize, example: &Node) -> Result<ExampleResult, Error> {
    if plan.anomalies().any(|(anomaly_index, _)| anomaly_index == rule_index) {
        let message = "an `anomaly` rule cannot have `examples`, because an example has no \
                       earlier runs to compare with; remove them";
        return Err(example.error(message).into());
    }
    example.validate_keys(&["input", "expected", "name", "description"])?;
    let expected = example
        .require("expected")?
        .parse_choice("outcome", &[("pass", "pass"), ("fail", "fail")])?;

    let rule_results = check_example_input(plan, example.require("input")?)?;
    let rule_result = &rule_results[rule_index];
    let conversion_failure = rule_results
        .iter()
        .zip(&plan.rules)
        .find(|(result, rule)| rule.built_in && result.failed > 0);
    let (outcome, failed_result) = match conversion_failure {
        _ if rule_result.failed > 0 => ("fail", Some(rule_result)),
        Some((conversion_result, _)) if rule_result.skipped > 0 => {
            ("invalid", Some(conversion_result))
        }
        _ => ("pass", None),
    };
    let first_sample = failed_result.and_then(|result| result.samples.first());

    Ok(ExampleResult {
        rule: plan.rules[rule_index].name.clone(),
        place: example.span.to_string(),
        expected,
        outcome,
        reason: first_sample.map(|sample| sample.message.clone()),
    })
}

/// Checks the records of `input` as JSON, without the contract's `read` options.
fn check_example_input(plan: &Plan, input: &Node) -> Result<Vec<RuleResult>, Error> {
    let settings = ReadSettings { options: ReadOptions::default(), ..ReadSettings::new(plan) };
    let input = Input::from_json("example", input.to_json(), settings)?;
    let check = Check {
        resources: Resources::default().with_threads(NonZeroUsize::MIN),
        past: Some(Baseline::default()),
        ..Check::default()
    };

    let accumulator = engine::run_check(&check, plan, input, &Outputs::default())?;
    Ok(accumulator.finish(Threshold::ALL).rules)
}
