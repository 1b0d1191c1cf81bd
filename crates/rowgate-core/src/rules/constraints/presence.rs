//! `required` and `not_null`, the only constraints that a null value fails.

use arrow::buffer::BooleanBuffer;
use datafusion_expr::{Case, Expr, lit};

use super::{ConstraintContext, ConstraintDefinition};
use crate::{
    batch::build_inverted_mask,
    contract::{
        Node,
        schema::{KeyDefinition, build_boolean_schema},
    },
    convert::ConvertedBatch,
    diagnostics::ContractError,
    fields::FieldId,
    rules::{
        Assertion, ConstraintChange, Evaluator, RecordEvaluator, RuleCheck, RuleOutcome, SqlForm,
        compatibility::{ConstraintSet, Ranked, compare_ranks, format_json_signature},
        sql_form::SqlColumn,
    },
    types::{LogicalType, Value},
};

/// Rejects a missing or null value, and optionally an empty one.
pub struct Presence {
    rejects_empty: bool,
}

impl ConstraintDefinition for Presence {
    const KEYS: &'static [KeyDefinition] = &[
        KeyDefinition {
            name: "required",
            summary: "The value must not be missing, null, `\"\"`, `[]` or `{}`.",
            details: "Inside an object, it applies only to records that have the object.",
            value_schema: build_boolean_schema,
            example: "fields:\n  email: {type: string, required: true}",
        },
        KeyDefinition {
            name: "not_null",
            summary: "The value must not be missing or null, but may be empty.",
            details: "Inside an object, it applies only to records that have the object.",
            value_schema: build_boolean_schema,
            example: "fields:\n  comment: {type: string, not_null: true}",
        },
    ];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        let rejects_empty = context.key == "required";
        Ok(context.node.parse_bool()?.then_some(Self { rejects_empty }))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let evaluator =
            PresenceEvaluator { field_id: context.field_id, rejects_empty: self.rejects_empty };
        let reason = format!("missing {}", context.field.path);
        Ok(context.build_check(reason, Evaluator::Records(Box::new(evaluator))))
    }

    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
        let is_not_null = column.expr().is_not_null();
        let logical_type = column.field.logical_type();
        let predicate = if !self.rejects_empty || !can_be_empty(logical_type) {
            is_not_null
        } else if logical_type == LogicalType::Object {
            return SqlForm::Unsupported("undeclared members also make an object non-empty");
        } else {
            match column.length_expr() {
                Ok(length) => is_not_null.and(length.gt(lit(0))),
                Err(unsupported) => return unsupported,
            }
        };

        let Some(parent) = column.parent_expr() else { return SqlForm::Exact(predicate) };
        let branch = (Box::new(parent.is_not_null()), Box::new(predicate));
        SqlForm::Exact(Expr::Case(Case::new(None, vec![branch], None)))
    }

    fn to_assertion(&self) -> Assertion {
        if self.rejects_empty { Assertion::NotEmpty } else { Assertion::NotNull }
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        Ok(Vec::from_iter(compare_ranks(None, [rank_presence(old)], [rank_presence(new)])))
    }
}

fn can_be_empty(logical_type: LogicalType) -> bool {
    matches!(logical_type, LogicalType::String | LogicalType::Any) || logical_type.is_nested()
}

fn rank_presence(set: &ConstraintSet<'_, Presence>) -> Ranked<u8> {
    if set.members.is_empty() {
        return Ranked::new(0, "optional");
    }
    let accepts_empty = can_be_empty(set.field.logical_type())
        && set.iter().all(|presence| !presence.rejects_empty);
    if accepts_empty { Ranked::new(1, "not null") } else { Ranked::new(2, "required") }
}

struct PresenceEvaluator {
    field_id: FieldId,
    rejects_empty: bool,
}

impl RecordEvaluator for PresenceEvaluator {
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let values = data.values(self.field_id);
        let column = values.column;
        let logical_type = values.field().logical_type();
        let passing = if !self.rejects_empty || !can_be_empty(logical_type) {
            column.present.clone()
        } else if logical_type == LogicalType::String {
            &column.present & &values.test_text(|text| !text.is_empty())
        } else {
            values.test_values(|value| !is_empty(value))
        };

        // A value that failed conversion is reported by `FIELD.type`, and not as missing.
        let converted = build_inverted_mask(
            values.slot_count(),
            column.conversion_errors.iter().map(|(slot, _)| *slot),
        );
        let candidates = match data.parent_mask(self.field_id) {
            Some(parent_slots) => &parent_slots & &converted,
            None => converted,
        };
        Ok(RuleOutcome::from_slots(values, &candidates, &passing, scope))
    }
}

#[inline]
fn is_empty(value: Value<'_>) -> bool {
    if value.tag.is_nested() {
        return value.text[1..value.text.len() - 1].trim().is_empty();
    }
    value.text.is_empty()
}
