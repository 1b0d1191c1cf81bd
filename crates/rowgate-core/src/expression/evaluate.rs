//! Evaluates a compiled expression on a batch. A runtime error fails only the row that raised it.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array},
    buffer::BooleanBuffer,
    compute::concat,
    datatypes::{DataType, SchemaRef},
};
use datafusion_expr::Expr;
use datafusion_physical_expr::PhysicalExpr;

use super::format_datafusion_error;
use crate::{
    contract::Node,
    convert::ConvertedBatch,
    diagnostics::ContractError,
    fields::{Compute, ExpressionResult, FieldId},
    types::{LogicalType, QUOTIENT_SCALE},
};

/// A compiled scalar SQL expression.
#[derive(Debug)]
pub struct Expression {
    text: String,
    logical_expr: Expr,
    physical_expr: Arc<dyn PhysicalExpr>,
    inputs: Vec<FieldId>,
    schema: SchemaRef,
    data_type: DataType,
}

/// The result of a predicate. A row that is in no field evaluated to null, or was not selected.
pub struct PredicateResult {
    /// The rows for which the predicate is true.
    pub true_rows: BooleanBuffer,
    /// The rows for which the predicate is false.
    pub false_rows: BooleanBuffer,
    /// The row index and the message of each runtime error.
    pub errors: Vec<(usize, String)>,
}

impl Expression {
    pub(super) fn new(
        text: &str,
        logical_expr: Expr,
        physical_expr: Arc<dyn PhysicalExpr>,
        inputs: Vec<FieldId>,
        schema: SchemaRef,
    ) -> datafusion_common::Result<Self> {
        let data_type = physical_expr.data_type(&schema)?;
        // Some errors, such as an invalid regular expression, appear only on evaluation.
        physical_expr.evaluate(&RecordBatch::new_empty(schema.clone()))?;
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self { text, logical_expr, physical_expr, inputs, schema, data_type })
    }

    pub(super) fn physical_expr(&self) -> Arc<dyn PhysicalExpr> {
        self.physical_expr.clone()
    }

    /// The source text, with whitespace collapsed and variables unexpanded.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the logical form, for translation to another SQL dialect.
    ///
    /// For a record expression such as `check`, `when` or `compute`, this is the form before the
    /// rewrite, with variables bound. For a part of an aggregation it is the rewritten form.
    pub fn logical_expr(&self) -> &Expr {
        &self.logical_expr
    }

    pub(super) fn with_logical_expr(self, logical_expr: Expr) -> Self {
        Self { logical_expr, ..self }
    }

    /// The fields that the expression reads.
    pub fn inputs(&self) -> &[FieldId] {
        &self.inputs
    }

    /// The type of the result.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Infers the type of a field that this expression computes and that declares no `type`.
    pub(crate) fn infer_field_type(&self, node: &Node) -> Result<LogicalType, ContractError> {
        Ok(match &self.data_type {
            data_type if data_type.is_integer() => LogicalType::Int,
            data_type if data_type.is_floating() => LogicalType::Float,
            data_type if data_type.is_string() => LogicalType::String,
            DataType::Decimal128(_, scale) => {
                LogicalType::Decimal { precision: 38, scale: *scale.max(&0) as u8 }
            }
            DataType::Decimal256(_, scale) => LogicalType::Decimal {
                precision: 38,
                scale: *scale.clamp(&0, &QUOTIENT_SCALE) as u8,
            },
            DataType::Boolean => LogicalType::Bool,
            DataType::Date32 => LogicalType::Date,
            DataType::Time32(_) | DataType::Time64(_) => LogicalType::Time,
            DataType::Timestamp(..) => LogicalType::Timestamp,
            DataType::List(_) => LogicalType::List,
            DataType::Struct(_) => LogicalType::Object,
            other => {
                let error = node.error(format!(
                    "this expression has type {other}, which has no equivalent field type"
                ));
                return Err(
                    error.with_help("set the field's `type`, and `round` if it is a number")
                );
            }
        })
    }

    /// Evaluates the expression for `rows` of `data`. The values of other rows are unspecified.
    pub fn evaluate(&self, data: &ConvertedBatch<'_>, rows: &BooleanBuffer) -> ExpressionResult {
        let columns = self.inputs.iter().map(|id| data.values(*id).array().clone()).collect();
        self.evaluate_columns(columns, rows)
    }

    pub(super) fn evaluate_columns(
        &self,
        mut columns: Vec<ArrayRef>,
        rows: &BooleanBuffer,
    ) -> ExpressionResult {
        columns.truncate(self.schema.fields().len());
        let batch = build_record_batch(&self.schema, columns, rows.len());
        let mut arrays = Vec::new();
        let mut errors = Vec::new();
        self.evaluate_by_bisection(&batch, 0, rows, &mut arrays, &mut errors);
        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        ExpressionResult { values: concat(&arrays).expect("the arrays have the same type"), errors }
    }

    /// Evaluates `batch`, the slice of the input at `offset`.
    ///
    /// DataFusion fails a whole batch for one row, so a failing batch is split until the row is isolated.
    fn evaluate_by_bisection(
        &self,
        batch: &RecordBatch,
        offset: usize,
        rows: &BooleanBuffer,
        arrays: &mut Vec<ArrayRef>,
        errors: &mut Vec<(usize, String)>,
    ) {
        let row_count = batch.num_rows();
        if rows.slice(offset, row_count).set_indices().next().is_none() {
            arrays.push(new_null_array(&self.data_type, row_count));
            return;
        }
        match self.evaluate_batch(batch) {
            Ok(values) => arrays.push(values),
            Err(error) if row_count == 1 => {
                errors.push((offset, format_datafusion_error(&error)));
                arrays.push(new_null_array(&self.data_type, 1));
            }
            Err(_) => {
                // Splitting eight ways limits the recursion depth when most rows raise an error.
                let slice_length = if row_count > 16 { row_count.div_ceil(8) } else { 1 };
                for start in (0..row_count).step_by(slice_length) {
                    let slice = batch.slice(start, slice_length.min(row_count - start));
                    self.evaluate_by_bisection(&slice, offset + start, rows, arrays, errors);
                }
            }
        }
    }

    fn evaluate_batch(&self, batch: &RecordBatch) -> datafusion_common::Result<ArrayRef> {
        let values = self.physical_expr.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(arrow::compute::cast(&values, &self.data_type)?)
    }

    /// Evaluates a boolean expression for those of `rows` in which every input field was converted.
    pub fn evaluate_predicate(
        &self,
        data: &ConvertedBatch<'_>,
        rows: &BooleanBuffer,
    ) -> PredicateResult {
        let rows = data.filter_converted_rows(&self.inputs, rows);
        let ExpressionResult { values, errors } = self.evaluate(data, &rows);
        let non_null_rows = values.nulls().map_or(rows.clone(), |nulls| nulls.inner() & &rows);
        let is_true = values.as_boolean().values();
        PredicateResult {
            true_rows: &non_null_rows & is_true,
            false_rows: &non_null_rows & &!is_true,
            errors,
        }
    }
}

fn build_record_batch(schema: &SchemaRef, columns: Vec<ArrayRef>, row_count: usize) -> RecordBatch {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
        .expect("the columns match the schema")
}

impl Compute for Expression {
    fn inputs(&self) -> &[FieldId] {
        &self.inputs
    }

    fn compute_values(&self, columns: Vec<ArrayRef>, rows: &BooleanBuffer) -> ExpressionResult {
        self.evaluate_columns(columns, rows)
    }
}
