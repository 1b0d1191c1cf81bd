//! `anomaly`, which compares an aggregate of the valid records with its values in recent runs.

use super::{RuleDefinition, Signatures, list_json_signatures};
use crate::{
    contract::{
        Node, RuleSpec,
        schema::{KeyDefinition, build_count_schema, build_scalar_schema, build_string_schema},
    },
    diagnostics::ContractError,
    formatting::{format_count, format_significant},
    rules::{CompileContext, Evaluator, RuleAssertion, RuleCheck, SqlForm, format_sql_signature},
};

const DEFAULT_RUNS: usize = 10;
const MAX_RUNS: usize = 1_000;

/// Requires an aggregate to be close to its baseline.
pub struct Anomaly {
    aggregate: Node,
    pub(crate) bounds: AnomalyBounds,
}

/// The parameters from which an `anomaly` rule computes its allowed range.
#[derive(Debug, Clone, Copy)]
pub struct AnomalyBounds {
    tolerance: Tolerance,
    /// The number of most recent runs that form the baseline.
    pub runs: usize,
    /// The number of earlier runs below which the rule is skipped.
    pub min_runs: usize,
}

#[derive(Debug, Clone, Copy)]
enum Tolerance {
    /// A percentage of the median.
    Percent(f64),
    /// A number of standard deviations from the mean.
    Deviations(f64),
}

impl RuleDefinition for Anomaly {
    const KEY: &'static KeyDefinition = &KeyDefinition {
        name: "anomaly",
        summary: "A numeric SQL aggregate that must be close to its values in recent runs.",
        details: "It needs either `within` or `deviations`, and a store. See [anomaly](rules.md#anomaly).",
        value_schema: build_string_schema,
        example: "name: orders\nrules:\n  - {anomaly: count(*), within: 20%}",
    };
    const OPTIONS: &'static [KeyDefinition] = &[
        KeyDefinition {
            name: "within",
            summary: "The allowed distance from the baseline's median, as a percentage.",
            details: "",
            value_schema: build_string_schema,
            example: "name: orders\nfields: {total: float}\nrules:\n  - {anomaly: sum(total), within: 30%}",
        },
        KeyDefinition {
            name: "deviations",
            summary: "The allowed distance from the baseline's mean, in standard deviations.",
            details: "",
            value_schema: build_scalar_schema,
            example: "name: orders\nfields: {price: float}\nrules:\n  - {anomaly: avg(price), deviations: 3}",
        },
        KeyDefinition {
            name: "runs",
            summary: "The number of most recent passing runs that form the baseline.",
            details: "The default is 10, and the maximum is 1,000.",
            value_schema: build_count_schema,
            example: "name: orders\nrules:\n  - {anomaly: count(*), within: 20%, runs: 30}",
        },
        KeyDefinition {
            name: "min_runs",
            summary: "With fewer earlier runs than this, the rule is skipped, and the result says so.",
            details: "The default is 3 with `within`, and 5 with `deviations`.",
            value_schema: build_count_schema,
            example: "name: orders\nrules:\n  - {anomaly: count(*), within: 20%, min_runs: 7}",
        },
    ];
    const READS_WHOLE_RECORD: bool = false;
    const MAY_BLOCK: bool = false;

    fn parse(node: &Node, spec: &RuleSpec, _: &CompileContext<'_>) -> Result<Self, ContractError> {
        let bounds = AnomalyBounds::parse(&spec.node)?;
        if let Some(threshold) = spec.node.get("threshold") {
            return Err(threshold
                .error("an `anomaly` checks one value, so it does not support `threshold`"));
        }
        Ok(Self { aggregate: node.clone(), bounds })
    }

    fn build_check(
        &self,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let aggregation = context.sql.compile_aggregation(
            std::slice::from_ref(&self.aggregate),
            Vec::new(),
            context.compile_when(spec)?,
            context.fields,
        )?;
        if !aggregation.results[0].data_type().is_numeric() {
            let message = "expected a numeric aggregate, such as count(*) or avg(price)";
            return Err(self.aggregate.error(message));
        }
        if aggregation.is_sensitive() {
            let message = "this aggregate would store a sensitive value in the run history";
            return Err(self.aggregate.error(message));
        }

        let mut sql = aggregation.text().to_owned();
        if let Some(when) = &spec.when {
            sql.push_str(&format!(" where {}", when.template()?));
        }
        let title = format!("anomaly({sql})");
        let evaluator = Evaluator::Dataset(Box::new(aggregation));
        Ok(RuleCheck::new(Self::KEY.name, sql, Vec::new(), evaluator).with_title(title))
    }

    fn to_sql(&self) -> SqlForm {
        SqlForm::AGGREGATE
    }

    fn to_assertion(&self) -> RuleAssertion {
        RuleAssertion::Opaque
    }

    fn list_signatures(&self, spec: &RuleSpec) -> Result<Signatures, ContractError> {
        let mut signatures = list_json_signatures(spec, &KeyDefinition::list_names(Self::OPTIONS));
        signatures.push((Self::KEY.name, format_sql_signature(&self.aggregate)));
        Ok(signatures)
    }
}

impl AnomalyBounds {
    fn parse(rule: &Node) -> Result<Self, ContractError> {
        let tolerance = match (rule.get("within"), rule.get("deviations")) {
            (Some(within), None) => {
                Tolerance::Percent(parse_distance(within, "%", "a percentage, such as 20%")?)
            }
            (None, Some(deviations)) => {
                Tolerance::Deviations(parse_distance(deviations, "", "a number, such as 3")?)
            }
            _ => {
                return Err(
                    rule.error("an `anomaly` requires either `within: 20%` or `deviations: 3`")
                );
            }
        };
        // A standard deviation needs at least two values.
        let (lowest_min_runs, default_min_runs) = match tolerance {
            Tolerance::Percent(_) => (1, 3),
            Tolerance::Deviations(_) => (2, 5),
        };

        let runs = rule.parse_key("runs", Node::parse_usize)?.unwrap_or(DEFAULT_RUNS);
        let min_runs =
            rule.parse_key("min_runs", Node::parse_usize)?.unwrap_or(default_min_runs.min(runs));
        if !(lowest_min_runs..=runs).contains(&min_runs) || runs > MAX_RUNS {
            return Err(rule.error(format!(
                "`min_runs` must be from {lowest_min_runs} to `runs`, and `runs` at most {MAX_RUNS}; \
                 `min_runs` is {min_runs} and `runs` is {runs}"
            )));
        }
        Ok(Self { tolerance, runs, min_runs })
    }

    /// Returns the lowest and highest passing values and a description of that range.
    ///
    /// `history` has the values of earlier runs, newest first. Returns `None` if there are too few.
    pub fn compute_range(&self, history: &[f64]) -> Option<(f64, f64, String)> {
        let mut values: Vec<f64> = history.iter().copied().take(self.runs).collect();
        let count = values.len();
        if count < self.min_runs {
            return None;
        }
        values.sort_by(f64::total_cmp);

        let (center, radius, tolerance) = match self.tolerance {
            Tolerance::Percent(percent) => {
                let median = (values[(count - 1) / 2] + values[count / 2]) / 2.0;
                (median, median.abs() * percent / 100.0, format!("{percent}% around the median"))
            }
            Tolerance::Deviations(deviations) => {
                // Summing offsets from the first value makes the mean of equal values exact.
                let offset_sum: f64 = values.iter().map(|value| value - values[0]).sum();
                let mean = values[0] + offset_sum / count as f64;
                let square_sum: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
                let standard_deviation = (square_sum / (count - 1) as f64).sqrt();
                let tolerance = format!("{deviations} deviations around the mean");
                (mean, standard_deviation * deviations, tolerance)
            }
        };

        let lowest = center - radius;
        let highest = center + radius;
        let description = format!(
            "{} to {}, which is {tolerance} of {}",
            format_significant(lowest),
            format_significant(highest),
            format_count(count as u64, "run")
        );
        Some((lowest, highest, description))
    }
}

/// Parses a finite non-negative number followed by `suffix`. `expected` describes it in the error.
fn parse_distance(node: &Node, suffix: &str, expected: &str) -> Result<f64, ContractError> {
    let text = node.text()?;
    text.strip_suffix(suffix)
        .and_then(|number| number.trim().parse::<f64>().ok())
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| node.error(format!("expected {expected}, not `{text}`")))
}
