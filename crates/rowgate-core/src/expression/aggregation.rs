//! Splits an expression into its aggregate calls and a scalar expression over their results.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Schema};
use datafusion_common::{
    DFSchema, Result, plan_err,
    tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{Expr, ExprSchemable, ident};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

use super::{Compiler, Expression, PlannedExpression, operands::cast, to_contract_error};
use crate::{
    contract::Node,
    diagnostics::ContractError,
    fields::{FieldId, Fields},
};

/// Compiled expressions over aggregates, with an optional row filter and grouping.
pub struct Aggregation {
    pub(super) when: Option<Expression>,
    pub(super) group_by: Vec<FieldId>,
    pub(super) measures: Vec<Measure>,
    /// The input columns of each are the `group_by` keys, then the measures planned up to and including it.
    pub(crate) results: Vec<Expression>,
}

/// One aggregate call, such as `sum(price)`.
pub(super) struct Measure {
    pub name: String,
    pub function: Arc<AggregateFunctionExpr>,
    pub arguments: Vec<Expression>,
    pub filter: Option<Expression>,
    /// Whether the result could reveal a value of a `sensitive` field.
    pub is_sensitive: bool,
}

impl Aggregation {
    /// Whether an aggregate could reveal a value of a `sensitive` field.
    pub fn is_sensitive(&self) -> bool {
        self.measures.iter().any(|measure| measure.is_sensitive)
    }

    /// The source text of the first expression.
    pub fn text(&self) -> &str {
        self.results[0].text()
    }
}

impl Compiler<'_> {
    /// Compiles the expressions in `nodes`, over the rows that match `when`, for each `group_by` key.
    pub fn compile_aggregation(
        &self,
        nodes: &[Node],
        group_by: Vec<FieldId>,
        when: Option<Expression>,
        fields: &Fields,
    ) -> std::result::Result<Aggregation, ContractError> {
        let mut aggregation =
            Aggregation { when, group_by, measures: Vec::new(), results: Vec::new() };
        for node in nodes {
            let planned = self.plan_expression(node, fields)?;
            self.add_result(&mut aggregation, node, &planned, fields)
                .map_err(|error| to_contract_error(node, &error))?;
        }
        Ok(aggregation)
    }

    /// Adds the aggregate calls in `planned` to `measures`, and the expression around them to `results`.
    fn add_result(
        &self,
        aggregation: &mut Aggregation,
        node: &Node,
        planned: &PlannedExpression,
        fields: &Fields,
    ) -> Result<()> {
        let Aggregation { group_by, measures, results, .. } = aggregation;
        let previous_measure_count = measures.len();
        let extract_measure = |expr: Expr| {
            let name = match &expr {
                Expr::Alias(alias) if matches!(*alias.expr, Expr::AggregateFunction(_)) => {
                    alias.name.clone()
                }
                Expr::AggregateFunction(_) => expr.human_display().to_string(),
                Expr::Column(column)
                    if group_by.iter().all(|id| fields[*id].path != column.name) =>
                {
                    return plan_err!(
                        "`{}` must be inside an aggregate such as sum(), or under `group_by`",
                        column.name
                    );
                }
                _ => return Ok(Transformed::no(expr)),
            };
            let column = ident(format_measure_column(measures.len()));
            measures.push(self.compile_measure(name, expr, node, planned, fields)?);
            Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
        };
        let result = planned.expr.clone().transform_down(extract_measure).data()?;
        if measures.len() == previous_measure_count {
            return plan_err!("the expression requires an aggregate, such as count(*)");
        }

        let key_columns = group_by
            .iter()
            .map(|id| ArrowField::new(&fields[*id].path, fields.data_type(*id), true));
        let measure_columns = measures.iter().enumerate().map(|(index, measure)| {
            ArrowField::new(
                format_measure_column(index),
                measure.function.field().data_type().clone(),
                true,
            )
        });
        let columns: Vec<ArrowField> = key_columns.chain(measure_columns).collect();
        let schema = Arc::new(DFSchema::try_from(Schema::new(columns))?);
        let result = self.create_rewriter(&schema).rewrite(result, &planned.parameters)?;
        results.push(self.build_expression(node, result, Vec::new(), &schema)?);
        Ok(())
    }

    fn compile_measure(
        &self,
        name: String,
        call: Expr,
        node: &Node,
        planned: &PlannedExpression,
        fields: &Fields,
    ) -> Result<Measure> {
        let schema = &planned.schema;
        let rewriter = self.create_rewriter(schema);
        let rewrite = |expr| rewriter.rewrite(expr, &planned.parameters);
        let Expr::AggregateFunction(mut call) = call.unalias() else {
            return plan_err!("expected an aggregate");
        };
        if !call.params.order_by.is_empty() {
            return plan_err!(
                "an aggregate does not support `order by`; remove it, because records are aggregated in input order"
            );
        }

        let function_name = call.func.name().to_owned();
        call.params.args = call
            .params
            .args
            .into_iter()
            .map(|argument| widen_argument(&function_name, rewrite(argument)?, schema))
            .collect::<Result<_>>()?;
        let filter = call.params.filter.take().map(|filter| rewrite(*filter)).transpose()?;
        let Expr::AggregateFunction(call) = rewriter.coerce(Expr::AggregateFunction(call))? else {
            return plan_err!("expected an aggregate");
        };
        let is_sensitive = function_name != "count"
            && call.params.args.iter().any(|argument| reads_sensitive_field(argument, fields));

        let compile = |expr| self.build_expression(node, expr, planned.inputs.clone(), schema);
        let arguments: Vec<Expression> =
            call.params.args.into_iter().map(compile).collect::<Result<_>>()?;
        let physical_arguments = arguments.iter().map(Expression::physical_expr).collect();
        let function = AggregateExprBuilder::new(call.func, physical_arguments)
            .schema(schema.inner().clone())
            .alias(&name)
            .with_distinct(call.params.distinct)
            .build()?;
        // Unsupported argument types are reported only when an accumulator is created.
        function.create_accumulator()?;
        Ok(Measure {
            name,
            function: Arc::new(function),
            arguments,
            filter: filter.map(compile).transpose()?,
            is_sensitive,
        })
    }
}

fn format_measure_column(index: usize) -> String {
    format!("measure {index}")
}

/// Widens `argument`, because DataFusion's `sum` wraps on overflow and its decimal `avg` adds only four digits of scale.
fn widen_argument(function_name: &str, argument: Expr, schema: &DFSchema) -> Result<Expr> {
    let wide_type = match (function_name, argument.get_type(schema)?) {
        ("sum", data_type) if data_type.is_integer() => DataType::Decimal128(20, 0),
        ("sum", DataType::Decimal128(20.., scale)) => DataType::Decimal256(40, scale),
        ("avg", DataType::Decimal128(_, scale)) => DataType::Decimal256(52, scale.max(14)),
        _ => return Ok(argument),
    };
    Ok(cast(argument, wide_type))
}

fn reads_sensitive_field(expr: &Expr, fields: &Fields) -> bool {
    let mut ids =
        expr.column_refs().into_iter().filter_map(|column| fields.find_by_path(&column.name));
    ids.any(|id| fields[id].sensitive)
}
