//! Planner extensions that apply the checked arithmetic of contract expressions to full SQL queries.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, Result, internal_err};
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
    expr::{AggregateFunction, WindowFunction, WindowFunctionParams},
    planner::{ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr},
    simplify::{ExprSimplifyResult, SimplifyContext},
};
use datafusion_sql::sqlparser::ast::BinaryOperator;

use super::{arithmetic::OperationTypes, catalog::FunctionCatalog, operands::cast};

/// Creates the expression planners for a DataFusion session that runs queries.
pub fn create_query_planners() -> Vec<Arc<dyn ExprPlanner>> {
    let mut planners: Vec<Arc<dyn ExprPlanner>> = vec![Arc::new(ExactArithmeticPlanner)];
    planners.extend(FunctionCatalog::shared().planners.iter().cloned());
    planners
}

#[derive(Debug)]
struct ExactArithmeticPlanner;

impl ExprPlanner for ExactArithmeticPlanner {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let op = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        if let Ok(left_type) = raw.left.get_type(schema)
            && let Ok(right_type) = raw.right.get_type(schema)
            && let Some(types) = OperationTypes::resolve(op, &left_type, &right_type)
        {
            return Ok(PlannerResult::Planned(types.build_operation(op, raw.left, raw.right)));
        }
        Ok(PlannerResult::Original(raw))
    }

    /// Sums integers as decimals and casts the result back, because an integer sum wraps on overflow.
    fn plan_aggregate(&self, raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        if raw.func.name() != "sum" {
            return Ok(PlannerResult::Original(raw));
        }
        let terms = widen_terms(raw.args);
        let sum = AggregateFunction::new_udf(
            raw.func,
            terms,
            raw.distinct,
            raw.filter,
            raw.order_by,
            raw.null_treatment,
        );
        Ok(PlannerResult::Planned(build_deferred_cast(
            CastDirection::Narrow,
            Expr::AggregateFunction(sum),
        )))
    }

    fn plan_window(&self, raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if raw.func_def.name() != "sum" {
            return Ok(PlannerResult::Original(raw));
        }
        let params = WindowFunctionParams {
            args: widen_terms(raw.args),
            partition_by: raw.partition_by,
            order_by: raw.order_by,
            window_frame: raw.window_frame,
            filter: raw.filter,
            null_treatment: raw.null_treatment,
            distinct: raw.distinct,
        };
        let sum = WindowFunction { fun: raw.func_def, params };
        Ok(PlannerResult::Planned(build_deferred_cast(CastDirection::Narrow, sum.into())))
    }
}

fn widen_terms(terms: Vec<Expr>) -> Vec<Expr> {
    terms.into_iter().map(|term| build_deferred_cast(CastDirection::Widen, term)).collect()
}

fn build_deferred_cast(direction: CastDirection, argument: Expr) -> Expr {
    let signature = Signature::any(1, Volatility::Immutable);
    ScalarUDF::from(DeferredCast { direction, signature }).call(vec![argument])
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum CastDirection {
    /// From an integer term to a decimal.
    Widen,
    /// From the decimal sum of integers to an integer.
    Narrow,
}

/// Simplifies to a cast, or to its argument, once the argument's type is known.
#[derive(Debug, PartialEq, Eq, Hash)]
struct DeferredCast {
    direction: CastDirection,
    signature: Signature,
}

impl ScalarUDFImpl for DeferredCast {
    fn name(&self) -> &str {
        match self.direction {
            CastDirection::Widen => "widened",
            CastDirection::Narrow => "narrowed",
        }
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(arguments[0].schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match (self.direction, &arguments[0]) {
            (CastDirection::Widen, data_type) if data_type.is_integer() => {
                DataType::Decimal128(20, 0)
            }
            // In DataFusion, a sum has ten more digits of precision than its terms.
            (CastDirection::Narrow, DataType::Decimal128(30, 0)) => DataType::Int64,
            (_, data_type) => data_type.clone(),
        })
    }

    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let argument = arguments.remove(0);
        let argument_type = context.get_data_type(&argument)?;
        let target_type = self.return_type(std::slice::from_ref(&argument_type))?;
        if target_type == argument_type {
            return Ok(ExprSimplifyResult::Simplified(argument));
        }
        Ok(ExprSimplifyResult::Simplified(cast(argument, target_type)))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match &arguments.args[..] {
            [argument] => argument.cast_to(arguments.return_type(), None),
            _ => internal_err!("expected one argument"),
        }
    }
}
