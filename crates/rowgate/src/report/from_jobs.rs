//! Builds the reports of a diff and of a job that could not run, and the parts that other jobs'
//! reports share with them.

use rowgate_core::{
    contract::Threshold,
    formatting::{format_count, format_json_value, format_thousands, truncate_text},
    result::Status,
};
use serde_json::{Value, json};

use super::{ItemStatus, PassRate, Report, ReportItem, SampleCell, SampleTable};
use crate::{DiffResult, Error, diff::DifferenceSample, recordable::Recordable};

const MAX_VALUE_CHARS: usize = 120;

impl Report {
    /// Builds the report of the diff `name`.
    pub fn from_diff(result: &DiffResult, name: &str) -> Self {
        let rows = result.rows;
        Self {
            problems: result.problems.clone(),
            notes: result.notes.clone(),
            metrics: vec![
                ("Left", format_thousands(rows.left)),
                ("Right", format_thousands(rows.right)),
                ("Matched", format_thousands(rows.matched)),
                ("Different", format_thousands(rows.difference_count())),
            ],
            items: build_diff_items(result),
            ..Self::new(result.status, name, result.summary() + ".", "Differences")
        }
    }

    /// Builds the report of the job `name`, which could not run. It replaces any stale report.
    pub fn from_error(error: &Error, name: &str) -> Self {
        Self {
            problems: vec![error.summary()],
            ..Self::new(Status::Error, name, "The job could not run.".to_owned(), "")
        }
    }
}

/// Returns a cell for a JSON `value`, which is truncated if it is long.
pub fn build_value_cell(value: Option<&Value>, is_highlighted: bool) -> SampleCell {
    let text = match value {
        None | Some(Value::Null) => None,
        Some(value) => Some(truncate_text(&format_json_value(value), MAX_VALUE_CHARS)),
    };
    SampleCell { text, is_highlighted }
}

/// Returns a cell that identifies its row.
pub fn build_label_cell(text: impl Into<String>) -> SampleCell {
    SampleCell { text: Some(text.into()), is_highlighted: false }
}

/// Returns a table of `rows`, or `None` if there are none.
pub fn build_table(header: &[&str], rows: Vec<Vec<SampleCell>>) -> Option<SampleTable> {
    if rows.is_empty() {
        return None;
    }
    Some(SampleTable { header: header.iter().map(|name| (*name).to_owned()).collect(), rows })
}

/// Returns one item for each kind of difference, and one for each column that differs.
pub fn build_diff_items(result: &DiffResult) -> Vec<ReportItem> {
    let rows = result.rows;
    let pair_count = rows.matched + rows.changed;
    let missing_samples = build_unpaired_table(result, "missing");
    let extra_samples = build_unpaired_table(result, "extra");
    let mut items = vec![
        build_count_item("missing on the right", rows.missing, rows.left, missing_samples),
        build_count_item("extra on the right", rows.extra, rows.right, extra_samples),
        build_count_item("changed", rows.changed, pair_count, None),
    ];

    for (column, changed_count) in &result.columns {
        let samples = build_changed_table(result, column);
        items.push(build_count_item(
            &format!("column {column}"),
            *changed_count,
            pair_count,
            samples,
        ));
    }
    items
}

fn build_count_item(
    name: &str,
    failed_count: u64,
    row_count: u64,
    samples: Option<SampleTable>,
) -> ReportItem {
    let status = if failed_count == 0 { ItemStatus::Passed } else { ItemStatus::Failed };
    let detail =
        format!("{} of {}", format_thousands(failed_count), format_count(row_count, "row"));
    let pass_rate = (row_count > 0).then(|| PassRate {
        passed: row_count - failed_count,
        evaluated: row_count,
        threshold: Some(Threshold::ALL),
    });
    ReportItem { pass_rate, samples, ..ReportItem::new(name, status, detail) }
}

/// Returns the samples whose `difference` is `kind_name`: `missing` or `extra`.
fn build_unpaired_table(result: &DiffResult, kind_name: &str) -> Option<SampleTable> {
    let mut rows = Vec::new();
    for sample in result.samples.iter().filter(|sample| sample.difference == kind_name) {
        let values = json!(sample.left.as_ref().or(sample.right.as_ref()));
        rows.push(vec![build_key_cell(sample), build_value_cell(Some(&values), false)]);
    }
    build_table(&["key", "values"], rows)
}

/// Returns the samples that differ in `column`.
fn build_changed_table(result: &DiffResult, column: &str) -> Option<SampleTable> {
    let mut rows = Vec::new();
    for sample in result.samples.iter().filter(|sample| sample.difference == "changed") {
        let [left, right] =
            [&sample.left, &sample.right].map(|values| values.as_ref()?.get(column));
        if left.is_some() || right.is_some() {
            rows.push(vec![
                build_key_cell(sample),
                build_value_cell(left, false),
                build_value_cell(right, true),
            ]);
        }
    }
    build_table(&["key", "left", "right"], rows)
}

fn build_key_cell(sample: &DifferenceSample) -> SampleCell {
    let entries: Vec<String> =
        sample.key.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    build_label_cell(entries.join(", "))
}
