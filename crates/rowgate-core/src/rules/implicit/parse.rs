//! `parse`, which reports malformed records.

use arrow::buffer::BooleanBuffer;

use super::conversion;
use crate::{
    batch::{Body, FailureDetail},
    contract::Contract,
    convert::ConvertedBatch,
    rules::{Evaluator, RecordEvaluator, RuleCheck, RuleOutcome},
    types::{ConversionError, LogicalType, Tag},
};

pub fn build_check(contract: &Contract) -> RuleCheck {
    let checks_every_column = contract.fields.is_empty() && !contract.rules.is_empty();
    let evaluator = Evaluator::Records(Box::new(ParseEvaluator { checks_every_column }));
    RuleCheck::new("parse", "not a record".to_owned(), Vec::new(), evaluator)
}

struct ParseEvaluator {
    /// Set for a contract with no fields, whose rules read the whole record.
    checks_every_column: bool,
}

impl ParseEvaluator {
    /// Finds the spreadsheet error cells that a rule would read and no `FIELD.type` rule reports.
    fn find_error_cells(
        &self,
        data: &ConvertedBatch<'_>,
    ) -> Vec<(usize, Option<Box<FailureDetail>>)> {
        let describe_error_cell = |name: &str| {
            FailureDetail::from_reason(
                ConversionError::ErrorCell.format_reason(name, LogicalType::Any),
            )
        };

        let mut failed = Vec::new();
        for &field_id in data.fields.top_level() {
            let field = &data.fields[field_id];
            if !conversion::can_fail(field) {
                let causes = data.columns[field_id].conversion_errors.iter();
                failed.extend(causes.map(|(row, _)| (*row, describe_error_cell(&field.path))));
            }
        }

        if self.checks_every_column
            && let Body::Table(table) = &data.batch.body
        {
            for (name, cells) in table.layout.names.iter().zip(&table.columns) {
                let rows = (0..cells.len()).filter(|row| cells[*row].tag() == Tag::Error);
                failed.extend(rows.map(|row| (row, describe_error_cell(name))));
            }
        }
        failed
    }
}

impl RecordEvaluator for ParseEvaluator {
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        _: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let mut failed = Vec::new();
        for malformed in &data.batch.malformed {
            let detail = FailureDetail {
                reason: Some(malformed.reason.clone()),
                value: Some(data.batch.record_text(malformed.row).to_owned()),
                ..FailureDetail::default()
            };
            failed.push((malformed.row, Some(Box::new(detail))));
        }
        if data.batch.may_have_error_cells() {
            failed.extend(self.find_error_cells(data));
        }
        Ok(RuleOutcome { checked: BooleanBuffer::new_set(data.batch.len()), failed })
    }
}
