//! `FIELD.type` and `FIELD.compute`, which report the values that failed conversion.

use arrow::buffer::BooleanBuffer;

use crate::{
    batch::{FailureDetail, build_mask},
    convert::{ConvertedBatch, Values},
    fields::{Field, FieldId},
    rules::{Evaluator, RecordEvaluator, RuleCheck, RuleOutcome},
    types::{ConversionError, LogicalType},
};

/// Returns `None` for a field whose conversion cannot fail.
pub fn build_check(field_id: FieldId, field: &Field) -> Option<RuleCheck> {
    if !can_fail(field) {
        return None;
    }
    let code = if field.compute.is_some() { "compute" } else { "type" };
    let reason = ConversionError::TypeMismatch.format_reason(&field.path, field.logical_type());
    let evaluator = Evaluator::Records(Box::new(ConversionEvaluator(field_id)));
    Some(RuleCheck::new(code, reason, vec![field_id], evaluator))
}

pub(super) fn can_fail(field: &Field) -> bool {
    field.logical_type() != LogicalType::Any || field.has_aliases || field.compute.is_some()
}

struct ConversionEvaluator(FieldId);

impl RecordEvaluator for ConversionEvaluator {
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let values = data.values(self.0);
        let column = values.column;
        let failed: Vec<_> = column
            .conversion_errors
            .iter()
            .filter(|(_, cause)| *cause != ConversionError::InputFailed)
            .map(|&(slot, cause)| (slot, describe_failure(values, slot, cause)))
            .collect();

        let attempted = if failed.is_empty() {
            column.present.clone()
        } else {
            &column.present | &build_mask(values.slot_count(), failed.iter().map(|(slot, _)| *slot))
        };
        let (_, checked) = RuleOutcome::restrict_to_scope(values, &attempted, scope);
        Ok(RuleOutcome { checked, failed })
    }
}

/// Returns `None` if the check's default reason applies.
fn describe_failure(
    values: Values<'_>,
    slot: usize,
    cause: ConversionError,
) -> Option<Box<FailureDetail>> {
    let field = values.field();
    let errors = &values.column.compute_errors;
    match errors.binary_search_by_key(&slot, |(error_slot, _)| *error_slot) {
        Ok(index) => FailureDetail::from_expression_error(&field.path, errors[index].1.clone()),
        Err(_) if cause == ConversionError::TypeMismatch => None,
        Err(_) => {
            FailureDetail::from_reason(cause.format_reason(&field.path, field.logical_type()))
        }
    }
}
