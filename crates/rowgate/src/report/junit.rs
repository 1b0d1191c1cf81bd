//! Renders a report as JUnit XML.

use maud::{Html, html};
use rowgate_core::result::Status;

use super::{ItemStatus, Report, ReportItem, escape_control_chars};

impl Report {
    /// Renders the report as JUnit XML, with one test case for the verdict and one for each item. A
    /// test case fails only if the run fails.
    pub fn to_junit(&self) -> String {
        let name = escape_control_chars(&self.name);
        let summary = escape_control_chars(&self.summary);
        let problems = escape_control_chars(&self.problems.join("\n"));

        let count_items = |status| self.items.iter().filter(|item| item.status == status).count();
        let count_verdict = |status| usize::from(self.status == status);
        let test_count = self.items.len() + 1;
        let failure_count = count_items(ItemStatus::Failed) + count_verdict(Status::Failed);
        let error_count = count_verdict(Status::Error);
        let skipped_count = count_items(ItemStatus::Skipped)
            + count_items(ItemStatus::Pending)
            + count_verdict(Status::Pending);

        let document = html! {
            (Html::from_already_escaped_const("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
            testsuites name="rowgate" tests=(test_count) failures=(failure_count) errors=(error_count) {
                testsuite name=(name) tests=(test_count) failures=(failure_count) errors=(error_count)
                    skipped=(skipped_count) timestamp=(self.created_at.strftime("%FT%T"))
                {
                    "\n"
                    testcase classname=(name) name="verdict" {
                        @match self.status {
                            Status::Failed => failure message=(summary) { (problems) },
                            Status::Error => error message=(summary) { (problems) },
                            Status::Passed => system-out { (summary) },
                            _ => skipped message=(summary) {},
                        }
                    }
                    @for item in &self.items { "\n" (render_test_case(item, &name)) }
                    "\n"
                }
            }
            "\n"
        };
        document.into_string()
    }
}

fn render_test_case(item: &ReportItem, class_name: &str) -> Html {
    let detail = escape_control_chars(&item.detail);
    let time = item.seconds.map(|seconds| format!("{seconds:.3}"));
    html! {
        testcase classname=(class_name) name=(escape_control_chars(&item.name)) time=[time] {
            @match item.status {
                ItemStatus::Failed => failure message=(detail) { (format_details(item)) },
                ItemStatus::Skipped | ItemStatus::Pending => skipped message=(detail) {},
                ItemStatus::Passed => {},
                status => system-out { (status.as_str()) ": " (detail) "\n" (format_details(item)) },
            }
        }
    }
}

/// Returns the messages and the samples of `item`, one on each line.
fn format_details(item: &ReportItem) -> String {
    let mut lines = item.lines.clone();
    if let Some(table) = &item.samples {
        for row in &table.rows {
            let cells: Vec<String> = std::iter::zip(&table.header, row)
                .map(|(name, cell)| format!("{name}: {}", cell.text.as_deref().unwrap_or("null")))
                .collect();
            lines.push(cells.join(" | "));
        }
    }
    escape_control_chars(&lines.join("\n"))
}
