//! `check`, an SQL predicate over one record.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::{RuleDefinition, Signatures};
use crate::{
    batch::{FailureDetail, build_mask},
    contract::{
        Node, RuleSpec,
        schema::{KeyDefinition, build_scalar_schema},
    },
    convert::ConvertedBatch,
    diagnostics::ContractError,
    expression::Expression,
    rules::{
        CompileContext, Evaluator, RecordEvaluator, RuleAssertion, RuleCheck, RuleOutcome, SqlForm,
        format_sql_signature,
    },
};

/// Requires that an SQL predicate is not false for a record.
pub struct Check {
    source: Node,
    predicate: Arc<Expression>,
}

impl RuleDefinition for Check {
    const KEY: &'static KeyDefinition = &KeyDefinition {
        name: "check",
        summary: "An SQL predicate that each record must satisfy.",
        details: "A record for which it is null skips the rule. See [SQL](rules.md#sql).",
        value_schema: build_scalar_schema,
        example: "fields: {ordered: date, shipped: date}\nrules:\n  - check: shipped >= ordered",
    };
    const OPTIONS: &'static [KeyDefinition] = &[];
    const READS_WHOLE_RECORD: bool = false;
    const MAY_BLOCK: bool = false;

    fn parse(
        node: &Node,
        _: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<Self, ContractError> {
        let predicate = Arc::new(context.sql.compile_condition(node, context.fields)?);
        Ok(Self { source: node.clone(), predicate })
    }

    fn build_check(
        &self,
        spec: &RuleSpec,
        _: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let sql = self.predicate.text();
        let reason = format!("failed {} ({sql})", spec.name.as_deref().unwrap_or("check"));
        let inputs = self.predicate.inputs().to_vec();
        let evaluator = Evaluator::Records(Box::new(CheckEvaluator(self.predicate.clone())));
        Ok(RuleCheck::new(Self::KEY.name, reason, inputs, evaluator).with_title(sql))
    }

    fn to_sql(&self) -> SqlForm {
        SqlForm::AsWritten(self.predicate.logical_expr().clone())
    }

    fn to_assertion(&self) -> RuleAssertion {
        RuleAssertion::RowCondition(self.source.clone())
    }

    fn list_signatures(&self, _: &RuleSpec) -> Result<Signatures, ContractError> {
        Ok(vec![(Self::KEY.name, format_sql_signature(&self.source))])
    }
}

struct CheckEvaluator(Arc<Expression>);

impl RecordEvaluator for CheckEvaluator {
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let result = self.0.evaluate_predicate(data, scope);

        let mut failed: Vec<_> = result.false_rows.set_indices().map(|row| (row, None)).collect();
        for (row, error) in result.errors {
            failed.push((row, FailureDetail::from_expression_error(self.0.text(), error)));
        }
        let checked =
            &result.true_rows | &build_mask(scope.len(), failed.iter().map(|(row, _)| *row));
        Ok(RuleOutcome { checked, failed })
    }
}
