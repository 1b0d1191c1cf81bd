//! SQL expressions over the fields of a record, planned and executed by DataFusion.
//!
//! A [`Compiler`] parses an expression, resolves its fields, rewrites it for checked arithmetic, and
//! produces an [`Expression`] or an [`Aggregation`].

mod accumulator;
mod aggregation;
mod arithmetic;
mod bind;
mod catalog;
mod evaluate;
mod operands;
mod parse;
mod query;
mod rewrite;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

pub use accumulator::{
    AggregateAccumulator, AggregateInput, GroupDescription, PartialAggregate,
    check_aggregate_memory,
};
pub use aggregation::Aggregation;
use arrow::datatypes::{DataType, Field as ArrowField, Schema};
pub use bind::bind_variables;
pub use catalog::list_scalar_functions;
use datafusion_common::{DFSchema, DataFusionError, tree_node::TreeNode};
use datafusion_expr::{
    Expr, Volatility, execution_props::ExecutionProps,
    physical_planning_context::PhysicalPlanningContext,
};
use datafusion_physical_expr::create_physical_expr;
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
pub use evaluate::{Expression, PredicateResult};
pub use parse::list_referenced_columns;
pub use query::create_query_planners;

use self::{
    catalog::FunctionCatalog,
    parse::{Parameter, ParsedExpression},
    rewrite::Rewriter,
};
use crate::{
    contract::{Contract, Node, Variables},
    diagnostics::{ContractError, find_closest_match},
    fields::{FieldId, Fields},
    types::{LogicalType, Zone},
};

/// Compiles the SQL of one contract. Creating one is free, so a contract without SQL costs nothing.
pub struct Compiler<'a> {
    variables: &'a Variables,
    zone: &'a Zone,
    started_at: jiff::Timestamp,
    reads_clock: AtomicBool,
}

/// A logical expression with resolved fields, before the rewrite.
struct PlannedExpression {
    expr: Expr,
    parameters: Vec<Parameter>,
    inputs: Vec<FieldId>,
    schema: Arc<DFSchema>,
}

impl<'a> Compiler<'a> {
    /// `started_at` is the value of `now()`.
    pub fn new(contract: &'a Contract, started_at: jiff::Timestamp) -> Self {
        Self {
            variables: &contract.variables,
            zone: &contract.zone,
            started_at,
            reads_clock: false.into(),
        }
    }

    /// Whether any compiled expression calls `now()`, `current_date` or `current_time`.
    pub fn reads_clock(&self) -> bool {
        self.reads_clock.load(Ordering::Relaxed)
    }

    /// Returns the fields that the expression in `node` reads.
    pub fn resolve_inputs(
        &self,
        node: &Node,
        fields: &Fields,
    ) -> Result<Vec<FieldId>, ContractError> {
        Ok(parse::parse_and_resolve(node, fields, self.variables)?.inputs)
    }

    /// Compiles a scalar expression of any type.
    pub fn compile_value(&self, node: &Node, fields: &Fields) -> Result<Expression, ContractError> {
        let PlannedExpression { expr, parameters, inputs, schema } =
            self.plan_expression(node, fields)?;
        if !datafusion_expr::utils::find_aggregate_exprs([&expr]).is_empty() {
            let error = node.error("an aggregate cannot be evaluated for a single record");
            return Err(error.with_help("use it in a `dataset` rule"));
        }
        let compile = || {
            let rewritten = self.create_rewriter(&schema).rewrite(expr.clone(), &parameters)?;
            let expression = self.build_expression(node, rewritten, inputs, &schema)?;
            Ok(expression.with_logical_expr(rewrite::bind_placeholders(expr, &parameters)?))
        };
        compile().map_err(|error| to_contract_error(node, &error))
    }

    /// Compiles a scalar expression that must be boolean.
    pub fn compile_condition(
        &self,
        node: &Node,
        fields: &Fields,
    ) -> Result<Expression, ContractError> {
        let expression = self.compile_value(node, fields)?;
        require_condition(node, &expression)?;
        Ok(expression)
    }

    fn plan_expression(
        &self,
        node: &Node,
        fields: &Fields,
    ) -> Result<PlannedExpression, ContractError> {
        let mut parsed = parse::parse_and_resolve(node, fields, self.variables)?;
        let mut columns = Vec::new();
        for &id in &parsed.inputs {
            let field = &fields[id];
            if field.logical_type() == LogicalType::Any {
                let message =
                    format!("SQL reads only typed fields, and `{}` has no `type`", field.path);
                return Err(node.span.narrow_to_word(&field.path).error(message));
            }
            columns.push(ArrowField::new(&field.path, fields.data_type(id), true));
        }
        let function_names = std::mem::take(&mut parsed.function_names);
        self.create_logical_expr(parsed, Schema::new(columns)).map_err(|error| {
            // DataFusion suggests the nearest function name however distant it is.
            match function_names.iter().find(|name| !catalog::contains_function(name)) {
                Some(name) => build_unknown_function_error(node, name),
                None => to_contract_error(node, &error),
            }
        })
    }

    fn create_logical_expr(
        &self,
        parsed: ParsedExpression,
        schema: Schema,
    ) -> Result<PlannedExpression, DataFusionError> {
        let schema = Arc::new(DFSchema::try_from(schema)?);
        let options = ParserOptions::new()
            .with_parse_float_as_decimal(true)
            .with_enable_ident_normalization(false);
        let planner = SqlToRel::new_with_options(FunctionCatalog::shared(), options);
        let expr = planner.sql_to_expr(parsed.ast, &schema, &mut PlannerContext::new())?;
        let reads_clock = expr.exists(|child| Ok(is_clock_function(child)))?;
        self.reads_clock.fetch_or(reads_clock, Ordering::Relaxed);
        Ok(PlannedExpression { expr, parameters: parsed.parameters, inputs: parsed.inputs, schema })
    }

    fn create_rewriter(&self, schema: &Arc<DFSchema>) -> Rewriter<'a> {
        Rewriter::new(schema.clone(), self.zone, self.started_at)
    }

    fn build_expression(
        &self,
        node: &Node,
        expr: Expr,
        inputs: Vec<FieldId>,
        schema: &Arc<DFSchema>,
    ) -> Result<Expression, DataFusionError> {
        let expr = self.create_rewriter(schema).simplify(expr)?;
        let physical = create_physical_expr(
            &expr,
            schema,
            &ExecutionProps::new(),
            &PhysicalPlanningContext::default(),
        )?;
        Expression::new(
            node.template().unwrap_or_default(),
            expr,
            physical,
            inputs,
            schema.inner().clone(),
        )
    }
}

/// The functions that DataFusion marks as stable are those that read the query's start time.
fn is_clock_function(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable)
}

pub(crate) fn require_condition(node: &Node, expression: &Expression) -> Result<(), ContractError> {
    match expression.data_type() {
        DataType::Boolean => Ok(()),
        other => {
            Err(node.error(format!("expected a condition, but this expression has type {other}")))
        }
    }
}

fn build_unknown_function_error(node: &Node, name: &str) -> ContractError {
    let error = node.span.narrow_to_word(name).error(format!("unknown SQL function `{name}`"));
    match find_closest_match(name, catalog::list_function_names()) {
        Some(suggestion) => error.with_help(format!("did you mean `{suggestion}`?")),
        None => error
            .with_help("use one of DataFusion's scalar or aggregate functions, or a `python` rule"),
    }
}

fn to_contract_error(node: &Node, error: &DataFusionError) -> ContractError {
    node.error(format!("cannot compile the SQL expression: {}", format_datafusion_error(error)))
}

/// Formats the root cause of `error` on one line, without the prefixes that DataFusion adds.
pub fn format_datafusion_error(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::ArrowError(error, _) => error.to_string(),
        other => other.message().into_owned(),
    };
    let message = message.split("\nThis issue was likely caused").next().unwrap_or_default();
    message
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace("Divide by zero error", "division by zero")
}

/// Removes the text between the first and the last single quote, so that a stored `message` holds no data value.
pub fn redact_quoted_values(message: &str) -> String {
    if let Some((prefix, rest)) = message.split_once('\'')
        && let Some((_, suffix)) = rest.rsplit_once('\'')
    {
        return format!("{prefix}'…'{suffix}");
    }
    message.to_owned()
}
