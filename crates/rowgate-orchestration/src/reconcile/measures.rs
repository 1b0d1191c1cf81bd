//! Plans the SQL aggregates behind a validation's measures, and derives the measures from their
//! results, so that every engine produces comparable values.

use std::num::NonZero;

use bigdecimal::RoundingMode;
use indexmap::IndexSet;
use rowgate::{
    Error,
    compare::{ColumnProfile, ComparisonType},
};
use rowgate_core::{limits, types::sum::parse_big_decimal};
use rowgate_io::{AggregateCall, AggregateFunction, SqlDialect, TypeFamily};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The number of significant digits of an average.
const AVERAGE_PRECISION: NonZero<u64> = NonZero::new(60).unwrap();

/// The number of roundings that an exact sum allows for in the computation of each term.
const ROUNDINGS_PER_TERM: u64 = 8;

/// The measures of one side, by group.
///
/// A pending `LEFT` result stores it as JSON, so the serialized names must not change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SideAggregates {
    /// The type of each `group_by` expression, and then of each measure.
    pub profiles: Vec<ColumnProfile>,
    pub groups: Vec<Group>,
}

/// The measures of one group. Without `group_by`, all rows form one group.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Group {
    /// The value of each `group_by` expression.
    pub key: Vec<Value>,
    #[serde(rename = "rows")]
    pub row_count: u64,
    /// The value of each measure.
    pub values: Vec<Value>,
    /// For each measure, the largest error that floating-point rounding can explain.
    #[serde(rename = "slack")]
    pub error_bounds: Vec<f64>,
}

/// The aggregates to evaluate for a list of measures.
pub struct AggregatePlan {
    /// The distinct SQL aggregates. The first is `count(*)`.
    expressions: IndexSet<String>,
    measures: Vec<MeasurePlan>,
}

/// The derivation of one measure. Its indexes refer to [`AggregatePlan::expressions`].
#[derive(Default)]
struct MeasurePlan {
    value_index: usize,
    /// The divisor of an average, which is computed by Rowgate because engines round it
    /// differently.
    count_index: Option<usize>,
    /// The sum of the absolute values of the terms, if they are floats.
    magnitude_index: Option<usize>,
    /// Whether it is a `sum` or an `avg`.
    is_sum: bool,
    /// See [`rowgate_io::SumExpressions::is_exact`].
    is_exact_sum: bool,
    /// See [`rowgate_io::SumExpressions::is_widened`].
    is_widened: bool,
    /// Whether it is any expression other than a single aggregate call, which is sent unchanged.
    is_opaque: bool,
    /// The type of the argument of a `min` or a `max`.
    argument_type: ComparisonType,
}

impl AggregatePlan {
    /// Plans `measures` for an engine of `dialect`. `resolve_family` returns the type of a call's
    /// argument, and `source_name` names the side in errors.
    pub fn new(
        measures: &[String],
        dialect: &dyn SqlDialect,
        source_name: &str,
        mut resolve_family: impl FnMut(&str) -> Result<TypeFamily, Error>,
    ) -> Result<Self, Error> {
        let mut plan =
            Self { expressions: IndexSet::from(["count(*)".to_owned()]), measures: Vec::new() };
        for measure in measures {
            let Some(call) = AggregateCall::parse(measure, dialect) else {
                let value_index = plan.add_expression(measure.clone());
                plan.measures.push(MeasurePlan {
                    value_index,
                    is_opaque: true,
                    ..Default::default()
                });
                continue;
            };

            let family = resolve_family(&call.argument)?;
            let measure_plan = match call.function {
                AggregateFunction::Count => plan.plan_count(&call, family, dialect),
                AggregateFunction::Min | AggregateFunction::Max => {
                    plan.plan_min_max(&call, family, dialect)
                }
                AggregateFunction::Sum | AggregateFunction::Avg => {
                    plan.plan_sum(&call, family, dialect).ok_or_else(|| {
                        Error::InvalidData(format!(
                            "{measure} would sum text in {source_name}; cast the argument, or for \
                             a file declare its `type` in a contract to find the non-numeric value"
                        ))
                    })?
                }
            };
            plan.measures.push(measure_plan);
        }
        Ok(plan)
    }

    /// Iterates over the aggregates to evaluate, in the order in which their results are expected.
    pub fn iter_expressions(&self) -> impl ExactSizeIterator<Item = &String> {
        self.expressions.iter()
    }

    /// Adds `expression` unless it is planned already, and returns its index.
    fn add_expression(&mut self, expression: String) -> usize {
        self.expressions.insert_full(expression).0
    }

    fn plan_count(
        &mut self,
        call: &AggregateCall,
        family: TypeFamily,
        dialect: &dyn SqlDialect,
    ) -> MeasurePlan {
        let expression = if dialect.is_collated(family) {
            call.format_with("count", &dialect.collate_as_bytes(&call.argument))
        } else {
            call.format_with("count", &call.argument)
        };
        MeasurePlan { value_index: self.add_expression(expression), ..MeasurePlan::default() }
    }

    fn plan_min_max(
        &mut self,
        call: &AggregateCall,
        family: TypeFamily,
        dialect: &dyn SqlDialect,
    ) -> MeasurePlan {
        let function = call.function.as_str();
        let expression = if dialect.is_collated(family) {
            let bytes = dialect.collate_as_bytes(&call.argument);
            dialect.decode_collated_text(&format!("{function}({bytes})"))
        } else {
            format!("{function}({})", call.argument)
        };
        MeasurePlan {
            value_index: self.add_expression(expression),
            argument_type: ComparisonType::from_family(family),
            ..MeasurePlan::default()
        }
    }

    /// Plans a `sum` or an `avg`. Returns `None` if `dialect` cannot sum values of `family`.
    fn plan_sum(
        &mut self,
        call: &AggregateCall,
        family: TypeFamily,
        dialect: &dyn SqlDialect,
    ) -> Option<MeasurePlan> {
        let expressions = dialect.build_sum(call, family)?;
        let value_index = self.add_expression(expressions.sum);
        let magnitude_index = expressions.magnitude.map(|sql| self.add_expression(sql));
        let count_index = (call.function == AggregateFunction::Avg)
            .then(|| self.add_expression(call.format_with("count", &call.argument)));
        Some(MeasurePlan {
            value_index,
            count_index,
            magnitude_index,
            is_sum: true,
            is_exact_sum: expressions.is_exact,
            is_widened: expressions.is_widened,
            ..MeasurePlan::default()
        })
    }

    /// Derives the measures of each of `rows`. A row has a value for each of `key_profiles`, and
    /// then one for each planned expression, whose types are `result_types`.
    pub fn build_aggregates(
        &self,
        key_profiles: Vec<ColumnProfile>,
        result_types: &[ComparisonType],
        rows: Vec<Vec<Value>>,
    ) -> Result<SideAggregates, Error> {
        check_group_count(rows.len())?;

        let mut groups = Vec::with_capacity(rows.len());
        for mut row in rows {
            let results = row.split_off(key_profiles.len());
            let row_count = results[0].as_u64().unwrap_or(0);
            let (values, error_bounds) = self
                .measures
                .iter()
                .map(|measure| measure.compute_value(&results, result_types, row_count))
                .unzip();
            groups.push(Group { key: row, row_count, values, error_bounds });
        }

        let mut profiles = key_profiles;
        for measure in &self.measures {
            let kind = if measure.is_sum {
                ComparisonType::Number
            } else {
                measure.argument_type.max(result_types[measure.value_index])
            };
            profiles.push(ColumnProfile { kind, ..ColumnProfile::default() });
        }
        Ok(SideAggregates { profiles, groups })
    }
}

/// Fails if `group_count` exceeds [`limits::MAX_GROUPS`].
pub fn check_group_count(group_count: usize) -> Result<(), Error> {
    if group_count > limits::MAX_GROUPS {
        return Err(Error::LimitExceeded(format!(
            "`group_by` produces more than {} groups; use a coarser `group_by`, or the kind `rows`",
            limits::MAX_GROUPS
        )));
    }
    Ok(())
}

impl MeasurePlan {
    /// Returns the measure's value and its error bound, for a group of `row_count` rows.
    fn compute_value(
        &self,
        results: &[Value],
        result_types: &[ComparisonType],
        row_count: u64,
    ) -> (Value, f64) {
        let value = results[self.value_index].clone();
        let mut error_bound = self.compute_error_bound(results, result_types, row_count);
        if !self.is_sum {
            return (value, error_bound);
        }
        // An engine returns a sum as a number or as text.
        let Some(mut number) = parse_big_decimal(value.as_str().unwrap_or(&value.to_string()))
        else {
            return (value, error_bound);
        };

        if let Some(count_index) = self.count_index
            && let Some(count @ 1..) = results[count_index].as_u64()
        {
            number =
                (number / count).with_precision_round(AVERAGE_PRECISION, RoundingMode::HalfEven);
            error_bound /= count as f64;
        }
        let value = number.normalized().to_plain_string().parse().map_or(value, Value::Number);
        (value, error_bound)
    }

    fn compute_error_bound(
        &self,
        results: &[Value],
        result_types: &[ComparisonType],
        row_count: u64,
    ) -> f64 {
        let magnitude = match self.magnitude_index {
            Some(index) => results[index].as_f64(),
            None if self.is_opaque && result_types[self.value_index] == ComparisonType::Float => {
                results[self.value_index].as_f64().map(f64::abs)
            }
            None => None,
        };

        // Each addition, and the parsing of the terms, errs by at most half a unit in the last place.
        let rounding_count = if self.is_exact_sum { ROUNDINGS_PER_TERM } else { row_count + 1 };
        let mut relative_error = rounding_count as f64 * f64::EPSILON;
        if self.is_widened {
            relative_error += f64::from(f32::EPSILON);
        }
        magnitude.unwrap_or(0.0) * relative_error / 2.0
    }
}
