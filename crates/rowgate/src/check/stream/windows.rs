//! Tumbling processing-time windows, over which thresholds and `dataset` rules are evaluated.

use std::time::{Duration, Instant};

use rowgate_core::{
    CheckResult, Plan,
    result::{ProblemKind, Status},
    rules::Evaluator,
};

use super::metrics::Metrics;
use crate::check::Check;

const DEFAULT_WINDOW: Duration = Duration::from_secs(60);

/// The window schedule of a stream, and the merged result of its closed windows.
///
/// With `until_end`, the whole input is a single window that has no deadline.
pub struct Windows<'a> {
    check: &'a Check,
    length: Duration,
    deadline: Option<Instant>,
    has_dataset_rule: bool,
    merged_result: Option<CheckResult>,
}

impl<'a> Windows<'a> {
    /// Opens the first window at `started_at`.
    pub fn new(check: &'a Check, plan: &Plan, started_at: Instant) -> Self {
        let length = check.streaming.window.unwrap_or(DEFAULT_WINDOW);
        Self {
            check,
            length,
            deadline: (!check.streaming.until_end).then(|| started_at + length),
            has_dataset_rule: plan
                .evaluators()
                .any(|evaluator| matches!(evaluator, Evaluator::Dataset(_))),
            merged_result: None,
        }
    }

    /// Returns the end time of the current window.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Returns whether the current window has ended at `now`.
    pub fn is_due(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Returns the merged result of the windows that have been reported.
    pub fn merged_result(&self) -> Option<&CheckResult> {
        self.merged_result.as_ref()
    }

    /// Schedules the next window, and returns the final `result` of the current one.
    pub fn close_window(
        &mut self,
        mut result: CheckResult,
        is_last: bool,
        now: Instant,
    ) -> CheckResult {
        let Some(deadline) = self.deadline else { return result };
        // After a stall, the next window still gets at least half of its length.
        self.deadline = Some((deadline + self.length).max(now + self.length / 2));

        if result.records.total == 0 {
            let is_evaluated = self.evaluates_empty_window(is_last);
            result.problems.retain(|problem| is_evaluated && problem.kind != ProblemKind::Empty);
            result.status = Status::from_passed(result.problems.is_empty());
        }
        result
    }

    /// Reports the `result` of a closed window, and merges it into the result of the run.
    pub fn report_window(&mut self, mut result: CheckResult, is_last: bool, metrics: &Metrics) {
        if !self.check.streaming.until_end {
            if result.records.total > 0 || self.evaluates_empty_window(is_last) {
                tracing::info!(status = ?result.status, records = result.records.total, "closed a window");
                metrics.record_window(result.status);
                if let Some(on_window) = &self.check.streaming.on_window {
                    on_window(&result);
                }
            }
            for problem in &mut result.problems {
                problem.message.insert_str(0, "in the last window that failed: ");
            }
        }

        self.merged_result = Some(match self.merged_result.take() {
            Some(previous) => previous.merge_window(result),
            None => result,
        });
    }

    /// Returns the result of the run. The last window must have been reported.
    pub fn into_result(self) -> CheckResult {
        let mut result = self.merged_result.expect("the last micro-batch closes a window");
        // A failed window does not roll back its valid records.
        if !self.check.streaming.until_end {
            result.published = self.check.out.is_some();
        }
        result
    }

    /// Returns whether an empty window can fail, which requires a `dataset` rule such as one on
    /// `count(*)`. The last window is exempt, because the shutdown truncates it.
    fn evaluates_empty_window(&self, is_last: bool) -> bool {
        self.has_dataset_rule && !is_last
    }
}
