//! `min`, `max`, `exclusive_min` and `exclusive_max`, for numbers, dates and times.

use std::{cmp::Ordering, ops::RangeInclusive};

use bigdecimal::{BigDecimal, RoundingMode};
use datafusion_expr::{Expr, lit};

use super::{ConstraintContext, ConstraintDefinition};
use crate::{
    contract::{
        Node,
        schema::{KeyDefinition, build_scalar_schema},
    },
    diagnostics::ContractError,
    fields::TypedValue,
    rules::{
        Assertion,
        BoundSide::{self, Lower, Upper},
        ConstraintChange, RuleCheck, SqlForm,
        assertion::convert_number_to_json,
        compatibility::{ConstraintSet, Ranked, compare_ranks, format_json_signature},
        sql_form::SqlColumn,
    },
    types::{LogicalType, Tag, Value, number::Digits, sum::parse_big_decimal},
};

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

/// A lower or upper bound on a number, a date or a time.
pub struct Bound {
    side: BoundSide,
    is_exclusive: bool,
    /// The bound as written.
    text: String,
    limit: Limit,
}

/// A bound in the representation of the field's type.
enum Limit {
    /// The nearest values of an integer or decimal type, in its smallest unit.
    Exact {
        floor: i128,
        ceiling: i128,
    },
    /// Days for a date, and microseconds for a time or a timestamp.
    Temporal {
        units: i128,
        iso_text: String,
    },
    Float(f64),
    /// The field has no type, so each value is compared by its decimal digits.
    Untyped,
}

impl ConstraintDefinition for Bound {
    const KEYS: &'static [KeyDefinition] = &[
        KeyDefinition {
            name: "min",
            summary: "The inclusive lower bound of a number, a date or a time.",
            details: "",
            value_schema: build_scalar_schema,
            example: "fields:\n  quantity: {type: int, min: 1}",
        },
        KeyDefinition {
            name: "max",
            summary: "The inclusive upper bound of a number, a date or a time.",
            details: "",
            value_schema: build_scalar_schema,
            example: "fields:\n  ordered: {type: date, max: 2030-12-31}",
        },
        KeyDefinition {
            name: "exclusive_min",
            summary: "The exclusive lower bound of a number, a date or a time.",
            details: "",
            value_schema: build_scalar_schema,
            example: "fields:\n  price: {type: float, exclusive_min: 0}",
        },
        KeyDefinition {
            name: "exclusive_max",
            summary: "The exclusive upper bound of a number, a date or a time.",
            details: "",
            value_schema: build_scalar_schema,
            example: "fields:\n  opened: {type: time, exclusive_max: \"18:00\"}",
        },
    ];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        let (side, is_exclusive) = match context.key {
            "min" => (Lower, false),
            "max" => (Upper, false),
            "exclusive_min" => (Lower, true),
            _ => (Upper, true),
        };
        let text = context.node.text()?.to_owned();
        Ok(Some(Self { side, is_exclusive, limit: parse_limit(&text, context)?, text }))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let violation = format!("{} {}", self.describe_violation(), self.text);
        let passing_order = if self.side == Lower { Ordering::Greater } else { Ordering::Less };
        let is_inclusive = !self.is_exclusive;
        let is_allowed =
            move |order: Ordering| order == passing_order || (is_inclusive && order.is_eq());

        Ok(match self.limit {
            Limit::Exact { floor, ceiling } | Limit::Temporal { units: floor @ ceiling, .. } => {
                let allowed = self.compute_allowed_units(floor, ceiling);
                context.build_value_check(&violation, move |values| {
                    values.test_unscaled(|units| allowed.contains(&units))
                })
            }
            Limit::Float(bound) => context.build_value_check(&violation, move |values| {
                values.test_floats(move |float| float.partial_cmp(&bound).is_some_and(is_allowed))
            }),
            Limit::Untyped => {
                let text = self.text.clone();
                context.build_value_check(&format!("not a number, or {violation}"), move |values| {
                    let bound = Digits::parse(&text);
                    let compare = |value| Some(parse_untyped_number(value)?.compare(&bound?));
                    values.test_values(|value| compare(value).is_some_and(is_allowed))
                })
            }
        })
    }

    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
        match self.limit {
            Limit::Exact { floor, ceiling } | Limit::Temporal { units: floor @ ceiling, .. } => {
                let allowed = self.compute_allowed_units(floor, ceiling);
                let threshold = if self.side == Lower { *allowed.start() } else { *allowed.end() };
                // A threshold outside the column's range makes every value pass, or none.
                let range = column.unscaled_range();
                let clamped = threshold.clamp(*range.start(), *range.end());
                let is_strict = !allowed.contains(&clamped);
                SqlForm::Exact(self.build_comparison(
                    column,
                    is_strict,
                    column.build_literal(clamped),
                ))
            }
            Limit::Float(bound) if bound.is_infinite() => {
                SqlForm::Unsupported("the bound is outside the range of a float")
            }
            Limit::Float(mut bound) => {
                // Arrow orders -0.0 before 0.0, so choose the zero that keeps both on one side.
                if bound == 0.0 {
                    bound = if (self.side == Lower) == self.is_exclusive { 0.0 } else { -0.0 };
                }
                SqlForm::Exact(self.build_comparison(column, self.is_exclusive, lit(bound)))
            }
            Limit::Untyped => SqlForm::UNTYPED,
        }
    }

    fn to_assertion(&self) -> Assertion {
        let value = match &self.limit {
            Limit::Temporal { iso_text, .. } => Some(iso_text.as_str().into()),
            Limit::Exact { .. } | Limit::Float(_) | Limit::Untyped => {
                convert_number_to_json(&self.text)
            }
        };
        value.map_or(Assertion::Opaque, |value| Assertion::Bound {
            side: self.side,
            is_exclusive: self.is_exclusive,
            value,
        })
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        let mut changes = Vec::new();
        for (key, side) in [("min", Lower), ("max", Upper)] {
            let [old, new] = [old, new].map(|set| {
                let bounds = set.iter().filter(move |bound| bound.side == side);
                bounds.filter_map(|bound| bound.compute_rank(set.field.logical_type()))
            });
            changes.extend(compare_ranks(Some(key), old, new));
        }
        Ok(changes)
    }
}

impl Bound {
    fn describe_violation(&self) -> &'static str {
        let is_temporal = matches!(self.limit, Limit::Temporal { .. });
        match (is_temporal, self.side, self.is_exclusive) {
            (false, Lower, false) => "below",
            (false, Lower, true) => "not above",
            (false, Upper, false) => "above",
            (false, Upper, true) => "not below",
            (true, Lower, false) => "before",
            (true, Lower, true) => "not after",
            (true, Upper, false) => "after",
            (true, Upper, true) => "not before",
        }
    }

    /// Returns the passing values, given the nearest representable values below and above the bound.
    fn compute_allowed_units(&self, floor: i128, ceiling: i128) -> RangeInclusive<i128> {
        match (self.side, self.is_exclusive) {
            (Lower, false) => ceiling..=i128::MAX,
            (Lower, true) => floor + 1..=i128::MAX,
            (Upper, false) => i128::MIN..=floor,
            (Upper, true) => i128::MIN..=ceiling - 1,
        }
    }

    fn build_comparison(&self, column: &SqlColumn<'_>, is_strict: bool, limit: Expr) -> Expr {
        match (self.side, is_strict) {
            (Lower, false) => column.expr().gt_eq(limit),
            (Lower, true) => column.expr().gt(limit),
            (Upper, false) => column.expr().lt_eq(limit),
            (Upper, true) => column.expr().lt(limit),
        }
    }

    /// Ranks the bound by its value, negated for an upper bound, and then by exclusiveness.
    fn compute_rank(&self, logical_type: LogicalType) -> Option<Ranked<(BigDecimal, bool)>> {
        let value = match self.limit {
            // Dates are ranked in microseconds, so that they compare with timestamps.
            Limit::Temporal { units, .. } if logical_type == LogicalType::Date => {
                BigDecimal::from(units) * MICROSECONDS_PER_DAY
            }
            Limit::Temporal { units, .. } => BigDecimal::from(units),
            Limit::Exact { .. } | Limit::Float(_) | Limit::Untyped => {
                parse_big_decimal(&self.text)?
            }
        };
        let value = if self.side == Lower { value } else { -value };

        // On integers, `exclusive_min: 0` is the same as `min: 1`.
        let rank = match (logical_type, self.is_exclusive) {
            (LogicalType::Int, true) => (value.with_scale_round(0, RoundingMode::Floor) + 1, false),
            (LogicalType::Int, false) => (value.with_scale_round(0, RoundingMode::Ceiling), false),
            _ => (value, self.is_exclusive),
        };
        let suffix = if self.is_exclusive { " (exclusive)" } else { "" };
        Some(Ranked::new(rank, format!("{}{suffix}", self.text)))
    }
}

fn parse_limit(text: &str, context: &ConstraintContext<'_>) -> Result<Limit, ContractError> {
    const SUPPORTED_TYPES: &str = "numbers, dates and times";

    let ConstraintContext { key, node, field, .. } = context;
    let invalid_number = || node.error(format!("expected a number for `{key}`, not `{text}`"));
    let parse_digits = || Digits::parse(text).ok_or_else(invalid_number);
    let parse_exact = |scale: u8| {
        let (floor, ceiling) = parse_digits()?.floor_and_ceiling(scale.into());
        Ok(Limit::Exact { floor, ceiling })
    };

    match field.logical_type() {
        LogicalType::Int => parse_exact(0),
        LogicalType::Decimal { scale, .. } => parse_exact(scale),
        LogicalType::Date | LogicalType::Time | LogicalType::Timestamp => {
            let literal = field.conversion.parse_literal(node)?;
            let TypedValue::Unscaled(units) = literal.typed else {
                return Err(node.error(format!("`{key}` cannot be null")));
            };
            Ok(Limit::Temporal { units, iso_text: literal.text })
        }
        LogicalType::Float => {
            parse_digits()?;
            text.parse().map(Limit::Float).map_err(|_| invalid_number())
        }
        LogicalType::Any => parse_digits().map(|_| Limit::Untyped),
        LogicalType::String | LogicalType::List => Err(context
            .build_type_error(SUPPORTED_TYPES)
            .with_help("for a length, use `min_length` or `max_length`")),
        LogicalType::Bool | LogicalType::Object => Err(context.build_type_error(SUPPORTED_TYPES)),
    }
}

/// Parses a value of an untyped field, if it is a JSON number or a table cell that contains a number.
pub(super) fn parse_untyped_number(value: Value<'_>) -> Option<Digits<'_>> {
    if value.tag != Tag::Number && !value.tag.is_untyped() {
        return None;
    }
    Digits::parse(value.text.trim())
}
