//! `dataset`, an SQL predicate over aggregates of the valid records.

use super::{RuleDefinition, Signatures, list_json_signatures};
use crate::{
    contract::{
        Node, RuleSpec,
        schema::{KeyDefinition, build_scalar_list_schema, build_scalar_schema},
    },
    diagnostics::ContractError,
    expression::require_condition,
    fields::FieldId,
    rules::{CompileContext, Evaluator, RuleAssertion, RuleCheck, SqlForm, format_sql_signature},
};

/// Requires a predicate over aggregates to be true, for the whole data set or for each group.
pub struct Dataset {
    predicate: Node,
    group_by: Vec<FieldId>,
}

impl RuleDefinition for Dataset {
    const KEY: &'static KeyDefinition = &KeyDefinition {
        name: "dataset",
        summary: "An SQL predicate over aggregates of the valid records.",
        details: "False or null fails the run. See [dataset](rules.md#dataset).",
        value_schema: build_scalar_schema,
        example: "\
fields: {email: string}
rules:
  - dataset: count(*) >= 1000
  - dataset: count(email) / count(*) >= 0.9",
    };
    const OPTIONS: &'static [KeyDefinition] = &[KeyDefinition {
        name: "group_by",
        summary: "The fields that group the records of a `dataset` rule.",
        details: "The predicate must be true for every group, or for the fraction of the groups that \
            the rule's `threshold` gives. Having no groups fails the rule.",
        value_schema: build_scalar_list_schema,
        example: "\
fields: {shop: string, total: float}
rules:
  - {dataset: sum(total) > 0, group_by: [shop]}",
    }];
    const READS_WHOLE_RECORD: bool = false;
    const MAY_BLOCK: bool = false;

    fn parse(
        node: &Node,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<Self, ContractError> {
        let group_by =
            spec.node.parse_key("group_by", |paths| context.resolve_key_fields(paths))?;
        let group_by = group_by.unwrap_or_default();
        if let Some(field_id) = group_by.iter().find(|id| context.fields[**id].in_list) {
            let path = &context.fields[*field_id].path;
            return Err(spec
                .node
                .error(format!("`{path}` is in a list, so `group_by` cannot use it")));
        }
        Ok(Self { predicate: node.clone(), group_by })
    }

    fn build_check(
        &self,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let aggregation = context.sql.compile_aggregation(
            std::slice::from_ref(&self.predicate),
            self.group_by.clone(),
            context.compile_when(spec)?,
            context.fields,
        )?;
        require_condition(&self.predicate, &aggregation.results[0])?;

        let sql = aggregation.text().to_owned();
        let title = if self.group_by.is_empty() {
            sql.clone()
        } else {
            format!("{sql} by {}", context.join_paths(&self.group_by))
        };
        let evaluator = Evaluator::Dataset(Box::new(aggregation));
        Ok(RuleCheck::new(Self::KEY.name, sql, Vec::new(), evaluator).with_title(title))
    }

    fn to_sql(&self) -> SqlForm {
        SqlForm::AGGREGATE
    }

    fn to_assertion(&self) -> RuleAssertion {
        if !self.group_by.is_empty() {
            return RuleAssertion::Opaque;
        }
        RuleAssertion::AggregateCondition(self.predicate.clone())
    }

    fn list_signatures(&self, spec: &RuleSpec) -> Result<Signatures, ContractError> {
        let mut signatures = list_json_signatures(spec, &["group_by"]);
        signatures.push((Self::KEY.name, format_sql_signature(&self.predicate)));
        Ok(signatures)
    }
}
