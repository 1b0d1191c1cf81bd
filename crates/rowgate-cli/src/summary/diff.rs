//! The summary of `diff`: mismatch counts by column, sample rows, and the verdict.

use std::cmp::Reverse;

use rowgate::{
    DiffResult, Location,
    diff::{DifferenceSample, NamedValues},
    frontend::formatting::{format_count, format_percentage, format_thousands, truncate_text},
    recordable::Recordable,
};

use crate::terminal::{BOLD, escape_text, format_note, format_status, format_table, format_value};

const MAX_COLUMNS: usize = 20;
const MAX_SAMPLE_COLUMNS: usize = 6;
/// For a missing or extra row, which its key already identifies.
const MAX_UNMATCHED_SAMPLE_COLUMNS: usize = 2;
const MAX_NOTES: usize = 10;

/// Formats the result of `diff`. `out` is the location to which the differences were written.
pub fn format_diff(result: &DiffResult, out: Option<&Location>) -> String {
    let mut lines = result.problems.clone();
    lines.extend(describe_comparison(result));
    if let Some(out) = out {
        let rows = result.rows;
        let difference_count = rows.changed + rows.missing + rows.extra + rows.unreadable;
        lines.push(format!("wrote {} to {out}", format_count(difference_count, "difference")));
    }

    let mut summary = format_diff_details(result);
    summary += &format!("{}: {}\n", format_status(result.status), result.summary());
    for line in lines {
        summary += &format!("  {}\n", escape_text(&line));
    }
    summary
}

/// Formats the mismatch counts by column, the sample rows and the notes.
pub(super) fn format_diff_details(result: &DiffResult) -> String {
    let mut paragraphs = Vec::new();
    if !result.columns.is_empty() {
        paragraphs.push(format_column_counts(result));
    }
    if !result.samples.is_empty() {
        let headings =
            ["", &escape_text(&result.options.key.join(", ")), "column", "left", "right"];
        paragraphs.push(format_table(&headings, result.samples.iter().flat_map(build_sample_rows)));
    }
    paragraphs.extend(result.notes.iter().take(MAX_NOTES).map(|note| format_note(note)));
    paragraphs.into_iter().map(|paragraph| paragraph + "\n").collect()
}

fn format_column_counts(result: &DiffResult) -> String {
    let paired_count = result.rows.matched + result.rows.changed;
    let mut columns: Vec<_> = result.columns.iter().collect();
    columns.sort_by_key(|(_, row_count)| Reverse(**row_count));
    let rows = columns.into_iter().take(MAX_COLUMNS).map(|(name, &row_count)| {
        let percentage = format_percentage(row_count, paired_count);
        vec![
            format!("{BOLD}{}{BOLD:#}", escape_text(name)),
            format!("{} ({percentage})", format_thousands(row_count)),
        ]
    });
    format_table(&["column", "rows that differ"], rows)
}

/// Builds one table row per column of `sample`. Only the first has the difference type and the key.
fn build_sample_rows(sample: &DifferenceSample) -> Vec<Vec<String>> {
    let mut column_names: Vec<&str> = match sample.left.as_ref().or(sample.right.as_ref()) {
        Some(values) if !values.is_empty() => values.keys().map(String::as_str).collect(),
        _ => vec![""],
    };
    if sample.difference == "changed" || sample.key.is_empty() {
        column_names.truncate(MAX_SAMPLE_COLUMNS);
    } else {
        column_names.truncate(MAX_UNMATCHED_SAMPLE_COLUMNS);
    }

    let mut difference = sample.difference.to_owned();
    let mut key = sample.key.values().map(format_value).collect::<Vec<_>>().join(", ");
    let mut rows = Vec::new();
    for name in column_names {
        rows.push(vec![
            std::mem::take(&mut difference),
            std::mem::take(&mut key),
            escape_text(&truncate_text(name, 40)),
            format_column_value(sample.left.as_ref(), name),
            format_column_value(sample.right.as_ref(), name),
        ]);
    }
    rows
}

fn format_column_value(values: Option<&NamedValues>, column_name: &str) -> String {
    values.and_then(|values| values.get(column_name)).map(format_value).unwrap_or_default()
}

/// Describes the row counts, the options that relax equality, and the duplicate keys.
fn describe_comparison(result: &DiffResult) -> Vec<String> {
    let options = &result.options;
    let mut lines = vec![format!(
        "{} on the left, {} on the right",
        format_count(result.rows.left, "row"),
        format_thousands(result.rows.right)
    )];

    let mut relaxations: Vec<String> =
        options.tolerance.iter().map(|tolerance| format!("within {}", tolerance.text())).collect();
    if options.trim {
        relaxations.push("trimmed".to_owned());
    }
    if options.ignore_case {
        relaxations.push("in any letter case".to_owned());
    }
    if !options.ignore.is_empty() {
        relaxations.push(format!("without {}", options.ignore.join(", ")));
    }
    if !relaxations.is_empty() {
        lines.push(format!("compared {}", relaxations.join("; ")));
    }

    let duplicates = result.duplicate_keys;
    if duplicates.left + duplicates.right > 0 && !options.key.is_empty() {
        lines.push(format!(
            "{} repeated on the left, {} on the right",
            format_count(duplicates.left, "key"),
            format_thousands(duplicates.right)
        ));
    }
    lines
}
