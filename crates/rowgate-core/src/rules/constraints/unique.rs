//! `unique` on a field.

use super::{ConstraintContext, ConstraintDefinition};
use crate::{
    contract::{
        Node,
        schema::{KeyDefinition, build_boolean_schema},
    },
    diagnostics::ContractError,
    rules::{
        Assertion, ConstraintChange, Evaluator, RuleCheck, SqlForm,
        compatibility::{ConstraintSet, Ranked, compare_ranks, format_json_signature},
        sql_form::SqlColumn,
    },
};

/// Rejects a value that an earlier record had.
pub struct Unique;

impl ConstraintDefinition for Unique {
    const KEYS: &'static [KeyDefinition] = &[KeyDefinition {
        name: "unique",
        summary: "On a field, `true` rejects a value that an earlier record had.",
        details: "The first record with a value passes, whether or not it is otherwise valid.",
        value_schema: build_boolean_schema,
        example: "fields:\n  id: {type: int, unique: true}",
    }];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        Ok(context.node.parse_bool()?.then_some(Self))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        Ok(context.build_check(format!("duplicate {}", context.field.path), Evaluator::Unique))
    }

    fn to_sql(&self, _: &SqlColumn<'_>) -> SqlForm {
        SqlForm::CROSS_ROW
    }

    fn to_assertion(&self) -> Assertion {
        Assertion::Unique
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        let [old, new] = [old, new].map(|set| {
            let is_unique = !set.members.is_empty();
            Ranked::new(is_unique, is_unique)
        });
        Ok(Vec::from_iter(compare_ranks(Some("unique"), [old], [new])))
    }
}
