//! `multiple_of`, evaluated on decimal digits so that 0.07 is a multiple of 0.01 even as a float.

use bigdecimal::{BigDecimal, Zero};

use super::{ConstraintContext, ConstraintDefinition, bound::parse_untyped_number};
use crate::{
    contract::{
        Node,
        schema::{KeyDefinition, build_scalar_schema},
    },
    diagnostics::ContractError,
    rules::{
        Assertion, ConstraintChange, RuleCheck, SqlForm, Strictness,
        assertion::convert_number_to_json,
        compatibility::{ConstraintSet, compare_signatures, format_json_signature},
        sql_form::SqlColumn,
    },
    types::{LogicalType, number::Digits, sum::parse_big_decimal},
};

/// Requires a number to be an exact multiple of a step.
pub struct MultipleOf {
    /// The step as written.
    text: String,
    /// The step as a significand and a power of ten.
    step: (u64, i64),
}

impl ConstraintDefinition for MultipleOf {
    const KEYS: &'static [KeyDefinition] = &[KeyDefinition {
        name: "multiple_of",
        summary: "The number must be an exact multiple of this step.",
        details: "Decimal digits are compared, so 0.07 is a multiple of 0.01 even in a `float` field.",
        value_schema: build_scalar_schema,
        example: "fields:\n  price: {type: float, multiple_of: 0.05}",
    }];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        let text = context.node.text()?;
        let digits = Digits::parse(text).filter(|step| !step.is_zero() && !step.is_negative());
        let Some(step) = digits.and_then(|digits| digits.to_divisor()) else {
            return Err(context.node.error(format!(
                "expected a number above 0 with up to 19 digits for `multiple_of`, not `{text}`"
            )));
        };

        let logical_type = context.field.logical_type();
        if !logical_type.is_number() && logical_type != LogicalType::Any {
            return Err(context.build_type_error("numbers"));
        }
        Ok(Some(Self { text: text.to_owned(), step }))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let violation = format!("not a multiple of {}", self.text);
        let step = self.step;
        let is_multiple = move |digits: Option<Digits<'_>>| {
            digits.is_some_and(|digits| digits.is_multiple_of(step))
        };

        Ok(match context.field.logical_type() {
            LogicalType::Float => context.build_value_check(&violation, move |values| {
                values.test_floats(|float| {
                    is_multiple(Digits::parse(zmij::Buffer::new().format(float)))
                })
            }),
            LogicalType::Any => context.build_value_check(&violation, move |values| {
                values.test_values(|value| is_multiple(parse_untyped_number(value)))
            }),
            exact_type => {
                let scale = get_scale(exact_type);
                context.build_value_check(&violation, move |values| {
                    values.test_unscaled(|units| {
                        let mut buffer = itoa::Buffer::new();
                        is_multiple(
                            Digits::parse(buffer.format(units))
                                .map(|digits| digits.shift_exponent(-scale)),
                        )
                    })
                })
            }
        })
    }

    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
        let scale = match column.field.logical_type() {
            LogicalType::Float => {
                return SqlForm::Unsupported(
                    "SQL divides floats in binary, not by their decimal digits",
                );
            }
            LogicalType::Any => return SqlForm::UNTYPED,
            exact_type => get_scale(exact_type),
        };

        let range = column.unscaled_range();
        let zero = column.build_literal(0);
        SqlForm::Exact(match self.compute_modulus(scale) {
            Some(modulus) if range.contains(&modulus) => {
                (column.expr() % column.build_literal(modulus)).eq(zero)
            }
            // The range of an integer has one more negative value than positive ones.
            Some(modulus) if range.contains(&-modulus) => {
                column.expr().in_list(vec![zero, column.build_literal(-modulus)], false)
            }
            _ => column.expr().eq(zero),
        })
    }

    fn to_assertion(&self) -> Assertion {
        convert_number_to_json(&self.text).map_or(Assertion::Opaque, Assertion::MultipleOf)
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        let mut changes = compare_signatures(old, new)?;
        if let Some(change) = changes.first_mut()
            && let Some(old_step) = find_only_step(old)
            && let Some(new_step) = find_only_step(new)
        {
            let accepts_all_old = (&old_step % &new_step).is_zero();
            let accepts_only_old = (&new_step % &old_step).is_zero();
            change.strictness = match (accepts_all_old, accepts_only_old) {
                (true, true) => Strictness::Equivalent,
                (true, false) => Strictness::Looser,
                (false, true) => Strictness::Stricter,
                (false, false) => Strictness::Incomparable,
            };
        }
        Ok(changes)
    }
}

impl MultipleOf {
    /// Returns the smallest positive multiple of the step in units of `scale` decimal places, or
    /// `None` if it overflows.
    fn compute_modulus(&self, scale: i64) -> Option<i128> {
        let (significand, exponent) = self.step;
        let mut modulus = i128::from(significand);
        let shift = exponent + scale;
        if shift >= 0 {
            return modulus.checked_mul(10i128.checked_pow(shift.try_into().ok()?)?);
        }

        // Reduce `significand / 10^-shift` to lowest terms, and take its numerator.
        for factor in [2, 5] {
            let mut remaining_count = -shift;
            while remaining_count > 0 && modulus % factor == 0 {
                modulus /= factor;
                remaining_count -= 1;
            }
        }
        Some(modulus)
    }
}

fn get_scale(logical_type: LogicalType) -> i64 {
    match logical_type {
        LogicalType::Decimal { scale, .. } => scale.into(),
        _ => 0,
    }
}

/// Returns the step of `set` if it has exactly one.
fn find_only_step(set: &ConstraintSet<'_, MultipleOf>) -> Option<BigDecimal> {
    let first = set.iter().next()?;
    if set.iter().any(|other| other.text != first.text) {
        return None;
    }
    parse_big_decimal(&first.text)
}
