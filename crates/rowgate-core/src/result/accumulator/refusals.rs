//! Counts the records that the output of a stream refused, as an extra rule after those of the plan.

use super::{MAX_SAMPLE_MESSAGE_CHARACTERS, ResultAccumulator};
use crate::{
    contract::Severity,
    formatting::truncate_text,
    plan::{Checked, Refusal},
    result::{MAX_SAMPLES, RuleResult, Sample},
};

impl ResultAccumulator<'_> {
    /// Adds the rule that counts refusals. If any batch can have refusals, call this before the first one.
    pub fn add_output_rule(&mut self) {
        self.rules.push(RuleResult::new(Refusal::RULE_NAME.to_owned(), Severity::Error));
    }

    pub(super) fn add_refusals(&mut self, checked: &Checked<'_>) {
        let Some(rule) = self.rules.get_mut(self.plan.rules.len()) else { return };
        let batch = &checked.data.batch;
        let accepted_count = checked.valid.count_set_bits() as u64;
        let refused_count = checked.refusals.len() as u64;
        let skipped_count = batch.len() as u64 - accepted_count - refused_count;
        rule.add_counts(accepted_count, refused_count, skipped_count);
        self.threshold_failure_count += refused_count;

        let mut find_line = batch.build_line_finder();
        for refusal in checked.refusals.iter().take(MAX_SAMPLES - rule.samples.len()) {
            rule.samples.push(Sample {
                source: Some(batch.source.to_string()),
                line: find_line(refusal.row),
                record: Some(checked.record_offset + refusal.row as u64 + 1),
                message: truncate_text(&refusal.reason, MAX_SAMPLE_MESSAGE_CHARACTERS),
                ..Sample::default()
            });
        }
    }
}
