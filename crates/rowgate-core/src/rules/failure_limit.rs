//! Limits the number of failures that one check lists for one record.

use std::collections::BTreeMap;

use crate::{
    batch::FailureDetail,
    formatting::{format_count, format_thousands},
};

/// The maximum number of failures that are listed for one record and one check. A final entry counts the rest.
pub const MAX_FAILURES_PER_RECORD: usize = 100;

const OMITTED_CODE: &str = "omitted";

impl FailureDetail {
    /// Creates the summary of `count` failures that are not listed.
    pub fn for_omitted_errors(count: u64) -> Self {
        Self::build_summary(count, format!("{} omitted", format_count(count, "more error")))
    }

    /// Creates the summary of an unknown number of failures, after validation stopped at `built_count` errors.
    pub(super) fn for_uncounted_errors(built_count: u64) -> Self {
        let reason = format!(
            "further errors omitted: counting stopped at {}",
            format_thousands(built_count)
        );
        Self {
            is_count_incomplete: true,
            ..Self::build_summary(built_count.saturating_sub(1), reason)
        }
    }

    fn build_summary(count: u64, reason: String) -> Self {
        Self {
            reason: Some(reason),
            code: Some(OMITTED_CODE.to_owned()),
            omitted_count: Some(count),
            ..Self::default()
        }
    }
}

/// Counts one check's failures in a batch, by row.
#[derive(Default)]
pub struct FailureLimiter {
    listed_counts: Vec<u32>,
    omitted_counts: BTreeMap<usize, u64>,
}

impl FailureLimiter {
    /// Counts a failure of `row`, and returns whether to list it.
    pub fn admit_failure(&mut self, row: usize, detail: Option<&FailureDetail>) -> bool {
        if self.listed_counts.len() <= row {
            self.listed_counts.resize(row + 1, 0);
        }
        let omitted_count = detail.and_then(|detail| detail.omitted_count);
        let listed_count = self.listed_counts[row] as usize;
        // A summary that follows a full list replaces the one from `into_summaries`.
        if listed_count < MAX_FAILURES_PER_RECORD + usize::from(omitted_count.is_some()) {
            self.listed_counts[row] += 1;
            return true;
        }
        *self.omitted_counts.entry(row).or_default() += omitted_count.unwrap_or(1);
        false
    }

    /// Yields a summary for each row whose failures exceeded the limit.
    pub fn into_summaries(self) -> impl Iterator<Item = (usize, FailureDetail)> {
        let rows = self.omitted_counts.into_iter();
        rows.map(|(row, count)| (row, FailureDetail::for_omitted_errors(count)))
    }
}
