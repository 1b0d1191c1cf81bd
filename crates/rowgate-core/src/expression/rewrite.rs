//! Rewrites expressions where DataFusion's default semantics would produce a wrong result.
//!
//! By default, integer arithmetic wraps, `/` and casts truncate, NaN propagates, and timestamps
//! are in nanoseconds, which overflow in the year 2262.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{
    DFSchema, Result, plan_datafusion_err, plan_err,
    tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, Operator, Volatility,
    expr::{Placeholder, ScalarFunction},
    lit,
    simplify::SimplifyContext,
};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;

use super::{
    arithmetic::{OperationTypes, build_checked_operation},
    operands::{
        align_operand_types, build_timestamp_literal, cast, cast_to_timestamp,
        parse_numeric_literal,
    },
    parse::Parameter,
};
use crate::{limits, types::Zone};

pub struct Rewriter<'a> {
    schema: Arc<DFSchema>,
    simplifier: ExprSimplifier,
    zone: &'a Zone,
    started_at: jiff::Timestamp,
}

impl<'a> Rewriter<'a> {
    pub fn new(schema: Arc<DFSchema>, zone: &'a Zone, started_at: jiff::Timestamp) -> Self {
        let simplifier =
            ExprSimplifier::new(SimplifyContext::builder().with_schema(schema.clone()).build());
        Self { schema, simplifier, zone, started_at }
    }

    /// Rewrites `expr` bottom-up, and binds `parameters`.
    pub fn rewrite(&self, expr: Expr, parameters: &[Parameter]) -> Result<Expr> {
        if estimate_expanded_operand_count(&expr) > limits::MAX_SQL_OPERANDS {
            return plan_err!(
                "coalesce(), `between` or `in` is nested too deeply; flatten the calls, as in coalesce(a, b, c)"
            );
        }
        let mut subexpressions = RewrittenSubexpressions::default();
        let root = expr
            .transform_up(|expr| {
                let expr = self.resolve_operands(expr, parameters)?;
                let expr = self.coerce(self.apply_checked_semantics(expr)?)?;
                let expr = self.normalize_timestamp_type(expr)?;
                subexpressions.replace_with_placeholder(expr, &self.schema).map(Transformed::yes)
            })
            .data()?;
        subexpressions.restore_placeholders(root)
    }

    pub fn coerce(&self, expr: Expr) -> Result<Expr> {
        self.simplifier.coerce(expr, &self.schema)
    }

    pub fn simplify(&self, expr: Expr) -> Result<Expr> {
        self.simplifier.simplify(expr)
    }

    /// Replaces a parameter or a clock function with its value, and casts the operands of anything else.
    fn resolve_operands(&self, expr: Expr, parameters: &[Parameter]) -> Result<Expr> {
        match expr {
            Expr::Placeholder(placeholder) => bind_placeholder(&placeholder, parameters),
            Expr::Alias(alias) => Ok(*alias.expr),
            Expr::ScalarFunction(call)
                if call.func.signature().volatility == Volatility::Volatile =>
            {
                plan_err!(
                    "{}() is not deterministic, so every run would produce a different result",
                    call.name()
                )
            }
            Expr::ScalarFunction(call) if call.args.is_empty() => {
                Ok(self.fold_clock_function(call.name()).unwrap_or(Expr::ScalarFunction(call)))
            }
            other => align_operand_types(other, &self.schema, self.zone),
        }
    }

    /// Folds a clock function to the start time of the run, so that all records see the same value.
    fn fold_clock_function(&self, function_name: &str) -> Option<Expr> {
        let now = build_timestamp_literal(self.started_at.as_microsecond(), self.zone);
        match function_name {
            "now" => Some(now),
            "current_date" => Some(cast(now, DataType::Date32)),
            "current_time" => Some(cast(now, DataType::Time64(TimeUnit::Microsecond))),
            _ => None,
        }
    }

    fn apply_checked_semantics(&self, expr: Expr) -> Result<Expr> {
        let get_type = |expr: &Expr| expr.get_type(&self.schema);
        match expr {
            Expr::Negative(operand) if get_type(&operand)?.is_integer() => {
                let operand = cast(*operand, DataType::Int64);
                Ok(build_checked_operation(Operator::Minus, lit(0i64), operand, DataType::Int64))
            }
            Expr::BinaryExpr(binary) => self.rewrite_binary_operation(binary),
            Expr::ScalarFunction(call) if is_to_char_without_specifiers(&call) => {
                plan_err!("to_char() requires strftime codes, such as '%Y-%m'")
            }
            // A checked addition of zero fails if the function's result is not finite.
            call @ Expr::ScalarFunction(_) if get_type(&call)? == DataType::Float64 => {
                Ok(build_checked_operation(Operator::Plus, call, lit(0.0), DataType::Float64))
            }
            Expr::Cast(Cast { expr, field }) if field.data_type().is_signed_integer() => {
                let source_type = get_type(&expr)?;
                let mut operand = *expr;
                if source_type.is_numeric() && !source_type.is_integer() {
                    operand = datafusion_functions::math::round().call(vec![operand]);
                }
                Ok(cast(operand, DataType::Int64))
            }
            // `float` has 64 bits in SQL, as it does in a contract.
            Expr::Cast(Cast { expr, field }) if field.data_type() == &DataType::Float32 => {
                Ok(cast(*expr, DataType::Float64))
            }
            other => Ok(other),
        }
    }

    fn rewrite_binary_operation(&self, binary: BinaryExpr) -> Result<Expr> {
        let op = binary.op;
        if matches!(
            op,
            Operator::BitwiseXor | Operator::BitwiseShiftLeft | Operator::BitwiseShiftRight
        ) {
            return plan_err!(
                "the operator `{op}` differs between SQL dialects; for a power, use power(a, b)"
            );
        }
        let left_type = binary.left.get_type(&self.schema)?;
        let right_type = binary.right.get_type(&self.schema)?;
        Ok(match OperationTypes::resolve(op, &left_type, &right_type) {
            Some(types) => types.build_operation(op, *binary.left, *binary.right),
            None => Expr::BinaryExpr(binary),
        })
    }

    /// Casts a timestamp to the unit and the time zone of the contract's timestamp fields.
    fn normalize_timestamp_type(&self, expr: Expr) -> Result<Expr> {
        let target_type = self.zone.data_type();
        let data_type = expr.get_type(&self.schema)?;
        if data_type == target_type || !matches!(data_type, DataType::Timestamp(..)) {
            return Ok(expr);
        }
        match expr {
            Expr::Cast(Cast { expr, .. }) if !expr.get_type(&self.schema)?.is_numeric() => {
                Ok(cast_to_timestamp(*expr, self.zone))
            }
            other => Ok(cast(other, target_type)),
        }
    }
}

/// Detects a PostgreSQL-style pattern such as `'YYYY'`, which `to_char` would return unchanged.
fn is_to_char_without_specifiers(call: &ScalarFunction) -> bool {
    let pattern = call.args.get(1).and_then(Expr::as_literal);
    call.name() == "to_char" && pattern.is_some_and(|pattern| !pattern.to_string().contains('%'))
}

/// Estimates the operand count after DataFusion expands `coalesce`, `between` and `in`, which duplicates operands.
fn estimate_expanded_operand_count(expr: &Expr) -> usize {
    let mut total_count = 0usize;
    let mut last_count = 0;
    _ = expr.apply_children(|child| {
        last_count = estimate_expanded_operand_count(child);
        total_count = total_count.saturating_add(last_count);
        Ok(TreeNodeRecursion::Continue)
    });
    match expr {
        Expr::Column(_) => 1,
        Expr::ScalarFunction(call) if ["coalesce", "nvl", "nvl2"].contains(&call.name()) => {
            // Every argument except the last also appears in a null test.
            total_count.saturating_add(total_count - last_count).max(1)
        }
        Expr::Between(_) | Expr::InList(_) => total_count.max(1).saturating_mul(2),
        _ => total_count,
    }
}

/// The rewritten subexpressions, each of which is temporarily replaced by a typed placeholder.
///
/// Otherwise DataFusion would derive their types and names again for every enclosing expression.
#[derive(Default)]
struct RewrittenSubexpressions(Vec<Expr>);

impl RewrittenSubexpressions {
    const PREFIX: &str = "$rowgate_part_";

    fn replace_with_placeholder(&mut self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        if !matches!(expr, Expr::ScalarFunction(_) | Expr::BinaryExpr(_) | Expr::Case(_)) {
            return Ok(expr);
        }
        let id = format!("{}{}", Self::PREFIX, self.0.len());
        let (_, field) = expr.to_field(schema)?;
        self.0.push(expr);
        Ok(Expr::Placeholder(Placeholder::new_with_field(id, Some(field))))
    }

    fn restore_placeholders(&self, expr: Expr) -> Result<Expr> {
        expr.transform_down(|expr| match self.find_subexpression(&expr) {
            Some(subexpression) => Ok(Transformed::yes(subexpression.clone())),
            None => Ok(Transformed::no(expr)),
        })
        .data()
    }

    fn find_subexpression(&self, expr: &Expr) -> Option<&Expr> {
        let Expr::Placeholder(placeholder) = expr else { return None };
        let index: usize = placeholder.id.strip_prefix(Self::PREFIX)?.parse().ok()?;
        self.0.get(index)
    }
}

/// Converts a parameter to a literal of the type inferred for `placeholder`.
///
/// If no type was inferred, a numeric value becomes a number and any other a string.
fn bind_placeholder(placeholder: &Placeholder, parameters: &[Parameter]) -> Result<Expr> {
    let parameter =
        parameters.iter().find(|parameter| parameter.name == placeholder.id).ok_or_else(|| {
            plan_datafusion_err!("write a variable as ${{NAME}}, not as {}", placeholder.id)
        })?;
    let text = &parameter.value;
    let number = parse_numeric_literal(text);
    match placeholder.field.as_ref().map(|field| field.data_type()) {
        Some(data_type)
            if data_type.is_string()
                || matches!(data_type, DataType::Date32 | DataType::Timestamp(..)) =>
        {
            Ok(lit(text))
        }
        Some(data_type) if data_type.is_numeric() => number.ok_or_else(|| {
            plan_datafusion_err!("expected a number as the value of the variable, not `{text}`")
        }),
        Some(data_type) if !data_type.is_null() => Ok(cast(lit(text), data_type.clone())),
        _ => Ok(number.unwrap_or_else(|| lit(text))),
    }
}

/// Replaces each variable placeholder in `expr` with its value, and changes nothing else.
pub(super) fn bind_placeholders(expr: Expr, parameters: &[Parameter]) -> Result<Expr> {
    expr.transform_up(|expr| match expr {
        Expr::Placeholder(placeholder) => {
            bind_placeholder(&placeholder, parameters).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    })
    .data()
}
