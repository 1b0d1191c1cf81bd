//! Evaluates the rules of a plan on one batch.

use arrow::buffer::BooleanBuffer;

use super::{Checked, Failure, Plan, checked::NO_SLOT};
use crate::{
    batch::{FailureDetail, build_inverted_mask, build_mask},
    contract::Severity,
    convert::ConvertedBatch,
    expression::Expression,
    fields::FieldId,
    keys::{KeyLookup, Keys},
    rules::{Evaluator, FailureLimiter, Rule, RuleOutcome},
    secrets::REDACTED,
};

/// A batch after every rule except those that compare keys across batches.
pub struct Evaluated<'p> {
    plan: &'p Plan,
    /// The converted records.
    pub data: ConvertedBatch<'p>,
    /// The key lookups, which the caller must resolve in input order before [`Self::finish`].
    pub lookups: Vec<KeyLookup>,
    failures: Vec<Failure>,
    evaluated_counts: Vec<u64>,
}

impl<'p> Evaluated<'p> {
    /// Evaluates on `data` the rules of `plan` for which `should_evaluate` returns true.
    pub(crate) fn new(
        plan: &'p Plan,
        data: ConvertedBatch<'p>,
        should_evaluate: impl Fn(&Rule) -> bool,
    ) -> Result<Self, String> {
        let readable_rows = data.batch.readable_mask();
        let mut evaluated = Self {
            plan,
            data,
            lookups: Vec::new(),
            failures: Vec::new(),
            evaluated_counts: Vec::new(),
        };
        for (rule_index, rule) in plan.rules.iter().enumerate() {
            if should_evaluate(rule) {
                let evaluated_rows = evaluated.evaluate_rule(rule_index, &readable_rows)?;
                evaluated.evaluated_counts.push(evaluated_rows.count_set_bits() as u64);
            }
        }
        Ok(evaluated)
    }

    /// Records the failures of one rule, and returns the rows that it did not skip.
    fn evaluate_rule(
        &mut self,
        rule_index: usize,
        readable_rows: &BooleanBuffer,
    ) -> Result<BooleanBuffer, String> {
        let rule = &self.plan.rules[rule_index];
        let mut scope = readable_rows.clone();
        let mut evaluated_rows = None;
        if let Some(condition) = &rule.when {
            let result = condition.evaluate_predicate(&self.data, readable_rows);
            evaluated_rows =
                Some(build_mask(scope.len(), result.errors.iter().map(|(row, _)| *row)));
            self.record_condition_errors(rule_index, condition, result.errors);
            scope = result.true_rows;
        }

        for check_index in 0..rule.checks.len() {
            let outcome = self.evaluate_check(rule_index, check_index, &scope)?;
            self.record_failures(rule_index, check_index, outcome.failed);
            evaluated_rows = Some(match evaluated_rows {
                Some(rows) => &rows | &outcome.checked,
                None => outcome.checked,
            });
        }
        Ok(evaluated_rows.unwrap_or(scope))
    }

    /// Records a failure for each of the `errors` that evaluating the rule's `when` returned.
    fn record_condition_errors(
        &mut self,
        rule_index: usize,
        condition: &Expression,
        errors: Vec<(usize, String)>,
    ) {
        let must_redact = self.plan.fields.any_sensitive(condition.inputs());
        for (row, message) in errors {
            let message = if must_redact { REDACTED.to_owned() } else { message };
            self.failures.push(Failure {
                row: row as u32,
                rule_index: rule_index as u32,
                check_index: 0,
                slot: NO_SLOT,
                detail: FailureDetail::from_expression_error(condition.text(), message),
            });
        }
    }

    fn evaluate_check(
        &mut self,
        rule_index: usize,
        check_index: usize,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String> {
        let check = &self.plan.rules[rule_index].checks[check_index];
        Ok(match &check.evaluator {
            Evaluator::Records(evaluator) => evaluator.evaluate(&self.data, scope)?,
            Evaluator::Values(predicate) => {
                let values = self.data.values(check.inputs[0]);
                RuleOutcome::from_slots(values, &values.column.present, &predicate(values), scope)
            }
            Evaluator::Unique | Evaluator::References(_) => {
                self.create_key_lookup(rule_index, check_index, &check.inputs, scope)
            }
            Evaluator::Dataset(_) => {
                RuleOutcome { checked: BooleanBuffer::new_unset(scope.len()), failed: Vec::new() }
            }
            Evaluator::Xsd(_) => {
                let errors = std::mem::take(&mut self.data.batch.schema_errors);
                let failed =
                    errors.into_iter().map(|(row, detail)| (row, Some(Box::new(detail)))).collect();
                RuleOutcome { checked: BooleanBuffer::new_set(scope.len()), failed }
            }
        })
    }

    /// Adds a lookup for the keys of `field_ids` in `scope`. Keys with a null or unconverted part are skipped.
    fn create_key_lookup(
        &mut self,
        rule_index: usize,
        check_index: usize,
        field_ids: &[FieldId],
        scope: &BooleanBuffer,
    ) -> RuleOutcome {
        let first_values = self.data.values(field_ids[0]);
        let mut complete_slots = first_values.column.present.clone();
        for id in &field_ids[1..] {
            complete_slots = &complete_slots & &self.data.columns[*id].present;
        }
        let nested_ids: Vec<FieldId> = field_ids
            .iter()
            .copied()
            .filter(|id| self.plan.fields[*id].logical_type().is_nested())
            .collect();
        let scope = self.data.filter_converted_rows(&nested_ids, scope);
        let (slots, checked) =
            RuleOutcome::restrict_to_scope(first_values, &complete_slots, &scope);

        let slots: Vec<u32> = slots.set_indices_u32().collect();
        let keys = Keys::from_fields(&self.data, field_ids, &slots);
        self.lookups.push(KeyLookup {
            rule_index,
            check_index,
            keys,
            slots,
            failed_indexes: Vec::new(),
        });
        RuleOutcome { checked, failed: Vec::new() }
    }

    /// Records the `failed_slots` of one check. Those above the per-record limit become one summary.
    fn record_failures(
        &mut self,
        rule_index: usize,
        check_index: usize,
        failed_slots: impl IntoIterator<Item = (usize, Option<Box<FailureDetail>>)>,
    ) {
        let check = &self.plan.rules[rule_index].checks[check_index];
        let column = check.inputs.first().map(|id| &self.data.columns[*id]);
        let mut add_failure = |row: usize, slot: usize, detail: Option<Box<FailureDetail>>| {
            let is_summary = detail.as_ref().is_some_and(|detail| detail.omitted_count.is_some());
            self.failures.push(Failure {
                row: row as u32,
                rule_index: rule_index as u32,
                check_index: check_index as u32,
                slot: if is_summary { NO_SLOT } else { slot as u32 },
                detail,
            });
        };

        let mut limiter = FailureLimiter::default();
        for (slot, detail) in failed_slots {
            let row = column.map_or(slot, |column| column.row_index(slot));
            if limiter.admit_failure(row, detail.as_deref()) {
                add_failure(row, slot, detail);
            }
        }
        for (row, summary) in limiter.into_summaries() {
            add_failure(row, row, Some(Box::new(summary)));
        }
    }

    /// Adds the failures of the resolved lookups, and determines which records are valid.
    ///
    /// `record_offset` is the number of records of the same source that precede this batch.
    pub fn finish(mut self, record_offset: u64) -> Checked<'p> {
        for lookup in std::mem::take(&mut self.lookups) {
            let failed_slots = lookup
                .failed_indexes
                .iter()
                .map(|index| (lookup.slots[*index as usize] as usize, None));
            self.record_failures(lookup.rule_index, lookup.check_index, failed_slots);
        }

        let Self { plan, mut data, mut failures, evaluated_counts, .. } = self;
        let row_count = data.batch.len();
        failures.sort_by_key(|failure| (failure.row, failure.rule_index, failure.check_index));
        data.render_rows(&build_mask(
            row_count,
            failures.iter().map(|failure| failure.row as usize),
        ));

        let invalid_rows = failures
            .iter()
            .filter(|failure| plan.rules[failure.rule_index as usize].severity == Severity::Error)
            .map(|failure| failure.row as usize);
        let valid = build_inverted_mask(row_count, invalid_rows);

        let mut checked = Checked {
            plan,
            data,
            failures,
            evaluated_counts,
            aggregate_inputs: Vec::new(),
            valid,
            record_offset,
            refusals: Vec::new(),
        };
        checked.evaluate_aggregate_inputs();
        checked
    }
}
