//! A batch after every rule, and the formatting of its failures.

use std::borrow::Cow;

use arrow::buffer::BooleanBuffer;

use super::{Plan, Refusal};
use crate::{
    batch::FailureDetail,
    contract::Severity,
    convert::ConvertedBatch,
    expression::AggregateInput,
    fields::FieldId,
    rules::{Evaluator, Rule, RuleCheck},
    secrets::REDACTED,
};

/// The [`Failure::slot`] of a failure that is about no field value.
pub(super) const NO_SLOT: u32 = u32::MAX;

/// One failure of one rule. [`Checked`] formats its message on demand.
#[derive(Debug)]
pub struct Failure {
    /// The record's index in its batch.
    pub row: u32,
    /// The rule's index in [`Plan::rules`].
    pub rule_index: u32,
    pub(super) check_index: u32,
    /// The slot in the columns of the check's inputs, or [`NO_SLOT`].
    pub(super) slot: u32,
    pub(super) detail: Option<Box<FailureDetail>>,
}

impl Failure {
    /// Returns the line of the failure, if it is more precise than the first line of its record.
    pub fn line(&self) -> Option<u64> {
        self.detail.as_ref()?.line
    }

    /// Returns the details, if this entry is a summary of omitted failures.
    pub(crate) fn as_summary(&self) -> Option<&FailureDetail> {
        self.detail.as_deref().filter(|detail| detail.omitted_count.is_some())
    }

    fn get_detail_text(&self, select: impl Fn(&FailureDetail) -> &Option<String>) -> Option<&str> {
        select(self.detail.as_ref()?).as_deref()
    }
}

/// A batch after every rule.
pub struct Checked<'p> {
    /// The plan that was evaluated.
    pub plan: &'p Plan,
    /// The converted records.
    pub data: ConvertedBatch<'p>,
    /// The failures, ordered by row and then by rule.
    pub failures: Vec<Failure>,
    /// For each rule, the number of records that it did not skip.
    pub(crate) evaluated_counts: Vec<u64>,
    /// For each `dataset` or `anomaly` rule, the aggregate inputs from the valid records.
    pub(crate) aggregate_inputs: Vec<Result<AggregateInput, String>>,
    /// The records with no failure of severity `error`.
    pub valid: BooleanBuffer,
    /// The number of records of the same source that precede this batch.
    pub record_offset: u64,
    /// The records that are invalid only because an output refused them, in row order.
    pub refusals: Vec<Refusal>,
}

impl Checked<'_> {
    /// Sets [`Self::aggregate_inputs`] from the records that are currently valid.
    pub(super) fn evaluate_aggregate_inputs(&mut self) {
        self.aggregate_inputs.clear();
        for evaluator in self.plan.evaluators() {
            if let Evaluator::Dataset(aggregation) = evaluator {
                self.aggregate_inputs.push(aggregation.evaluate_input(&self.data, &self.valid));
            }
        }
    }

    /// Returns the rule of `failure`.
    pub fn rule(&self, failure: &Failure) -> &Rule {
        &self.plan.rules[failure.rule_index as usize]
    }

    fn rule_check(&self, failure: &Failure) -> &RuleCheck {
        &self.rule(failure).checks[failure.check_index as usize]
    }

    /// Returns the fields that `failure` is about. An error in `when` or a summary of omitted failures has none.
    pub fn field_ids(&self, failure: &Failure) -> &[FieldId] {
        if failure.slot == NO_SLOT { &[] } else { &self.rule_check(failure).inputs }
    }

    /// Returns whether the details of `failure` could expose a sensitive value.
    fn is_sensitive(&self, failure: &Failure) -> bool {
        match self.field_ids(failure) {
            [] => self.plan.fields.has_sensitive(),
            ids => self.plan.fields.any_sensitive(ids),
        }
    }

    /// Returns the `code` of `failure` in the violations output, such as `min`.
    pub fn code<'a>(&'a self, failure: &'a Failure) -> &'a str {
        failure.get_detail_text(|detail| &detail.code).unwrap_or(self.rule_check(failure).code)
    }

    /// Formats the path of the field that failed, with list indexes, if `failure` is about exactly one.
    pub fn format_field_path<'a>(&'a self, failure: &'a Failure) -> Option<Cow<'a, str>> {
        if let Some(path) = failure.get_detail_text(|detail| &detail.field) {
            return Some(path.into());
        }
        let [id] = self.field_ids(failure) else { return None };
        Some(self.data.format_path(*id, failure.slot as usize))
    }

    /// Formats the input value of `failure`, or `path=value` pairs if it is about several fields.
    pub fn format_value<'a>(&'a self, failure: &'a Failure) -> Option<Cow<'a, str>> {
        if let Some(value) = failure.get_detail_text(|detail| &detail.value) {
            return Some(if self.is_sensitive(failure) { REDACTED } else { value }.into());
        }

        let slot = failure.slot as usize;
        let format_pair = |id: &FieldId| {
            let text = self.get_reported_text(*id, slot).unwrap_or("null");
            format!("{}={text}", self.plan.fields[*id].path)
        };
        match self.field_ids(failure) {
            [] => None,
            [id] => self.get_reported_text(*id, slot).map(Cow::Borrowed),
            ids => Some(ids.iter().map(format_pair).collect::<Vec<_>>().join(", ").into()),
        }
    }

    /// Returns the input text of field `id` at `slot`, or its computed or default value. Sensitive text is redacted.
    fn get_reported_text(&self, id: FieldId, slot: usize) -> Option<&str> {
        let field = &self.plan.fields[id];
        let column = &self.data.columns[id];
        let is_derived = field.compute.is_some() || column.raw[slot].is_absent();
        let cell = if is_derived { column.cells[slot] } else { column.raw[slot] };
        if cell.is_absent() {
            return None;
        }
        Some(if field.sensitive { REDACTED } else { cell.text(&self.data.batch.text) })
    }

    /// Formats the `error_reason` of the invalid record at `row`.
    pub fn format_reasons(&self, row: usize) -> String {
        if let Some(refusal) = self.find_refusal(row) {
            return refusal.reason.clone();
        }

        let start = self.failures.partition_point(|failure| (failure.row as usize) < row);
        let row_failures =
            self.failures[start..].iter().take_while(|failure| failure.row as usize == row);
        let mut reasons = String::new();
        for failure in row_failures.filter(|failure| self.rule(failure).severity == Severity::Error)
        {
            if !reasons.is_empty() {
                reasons.push_str("; ");
            }
            reasons.push_str(&self.format_reason(failure));
        }
        reasons
    }

    /// Formats the reason for `failure`: the rule's `message`, or else the generated reason.
    pub fn format_reason<'a>(&'a self, failure: &'a Failure) -> Cow<'a, str> {
        if failure.as_summary().is_none()
            && let Some(message) = &self.rule(failure).message
        {
            return message.into();
        }

        let default_reason = &self.rule_check(failure).reason;
        let mut reason = Cow::Borrowed(
            failure.get_detail_text(|detail| &detail.reason).unwrap_or(default_reason),
        );
        if let [id] = self.field_ids(failure)
            && self.plan.fields[*id].in_list
        {
            let indexed_path = self.data.format_path(*id, failure.slot as usize);
            reason = reason.replacen(&self.plan.fields[*id].path, &indexed_path, 1).into();
        }

        match failure.get_detail_text(|detail| &detail.detail) {
            Some(detail) if !self.is_sensitive(failure) => format!("{reason}: {detail}").into(),
            _ => reason,
        }
    }
}
