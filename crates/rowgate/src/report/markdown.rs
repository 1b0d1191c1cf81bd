//! Renders a report as Markdown for a pull request.
//!
//! Text from the data or the contract is put in code spans, so that it cannot create a link or
//! mention a user.

use rowgate_core::formatting::{format_count, format_percentage, truncate_text};

use super::{ItemStatus, Report, ReportItem, SampleCell, escape_control_chars};

/// The maximum size of a Markdown report. GitHub limits a comment to 65,536 characters.
const MAX_BYTES: usize = 60_000;

const MAX_CODE_SPAN_CHARS: usize = 400;
const MAX_LIST_LINES: usize = 30;
const MAX_OVERVIEW_ROWS: usize = 100;
const MAX_SAMPLE_ROWS: usize = 10;

impl Report {
    /// Renders the report as Markdown. Sections that would take it past 60,000 bytes are omitted.
    pub fn to_markdown(&self) -> String {
        let mut markdown = String::new();
        for block in self.format_blocks().into_iter().filter(|block| !block.is_empty()) {
            if markdown.len() + block.len() > MAX_BYTES {
                markdown.push_str("The rest is too long for a comment; the HTML report has it.\n");
                break;
            }
            markdown.push_str(&block);
            markdown.push('\n');
        }
        markdown
    }

    fn format_blocks(&self) -> Vec<String> {
        let status = self.status.as_str().to_uppercase();
        let mut blocks = vec![
            format!("## {status} {}\n", format_code_span(&self.name)),
            format_code_span(&self.summary) + "\n",
            format_list(&self.problems),
        ];

        let (passed_items, other_items): (Vec<_>, Vec<_>) =
            self.items.iter().partition(|item| item.status == ItemStatus::Passed);
        if !other_items.is_empty() {
            let header = ["", self.heading, "Found", "Passed", "Needed"].map(str::to_owned);
            let rows =
                other_items.iter().take(MAX_OVERVIEW_ROWS).map(|item| format_overview_row(item));
            blocks.push(format_table(&header, rows));
        }
        if !passed_items.is_empty() {
            let noun = if other_items.is_empty() { "check" } else { "other" };
            blocks.push(format!("{} passed.\n", format_count(passed_items.len() as u64, noun)));
        }
        blocks.push(format_list(&self.notes));

        for item in other_items {
            if item.samples.is_some() || !item.lines.is_empty() {
                blocks.push(format_item_section(item));
            }
        }
        blocks
    }
}

fn format_overview_row(item: &ReportItem) -> Vec<String> {
    let pass_rate = item.pass_rate.map(|rate| format_percentage(rate.passed, rate.evaluated));
    let threshold = item.pass_rate.and_then(|rate| rate.threshold);
    vec![
        item.status.as_str().to_owned(),
        format_code_span(&item.name),
        format_code_span(&item.detail),
        pass_rate.unwrap_or_default(),
        threshold.map(|threshold| threshold.to_string()).unwrap_or_default(),
    ]
}

fn format_item_section(item: &ReportItem) -> String {
    let mut section =
        format!("### {}\n\n{}", format_code_span(&item.name), format_list(&item.lines));
    if let Some(table) = &item.samples {
        let header: Vec<String> = table.header.iter().map(|name| format_code_span(name)).collect();
        let rows = table
            .rows
            .iter()
            .take(MAX_SAMPLE_ROWS)
            .map(|row| row.iter().map(format_cell).collect());
        section.push_str(&format_table(&header, rows));
    }
    section
}

fn format_cell(cell: &SampleCell) -> String {
    let text = cell.text.as_deref().map_or("null".to_owned(), format_code_span);
    if cell.is_highlighted { format!("**{text}** ←") } else { text }
}

fn format_list(lines: &[String]) -> String {
    lines
        .iter()
        .take(MAX_LIST_LINES)
        .map(|line| format!("- {}\n", format_code_span(line)))
        .collect()
}

fn format_table(header: &[String], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = format_table_row(header);
    table.push_str(&format_table_row(&vec!["---".to_owned(); header.len()]));
    for row in rows {
        table.push_str(&format_table_row(&row));
    }
    table
}

fn format_table_row(cells: &[String]) -> String {
    // A zero-width space keeps a backslash in the text from cancelling the escape of the next `|`.
    let escaped_cells: Vec<String> =
        cells.iter().map(|cell| cell.replace("\\|", "\\\u{200b}|").replace('|', "\\|")).collect();
    format!("| {} |\n", escaped_cells.join(" | "))
}

/// Wraps `text` in a code span whose delimiter is longer than any run of backticks in it.
fn format_code_span(text: &str) -> String {
    let text = escape_control_chars(&truncate_text(text, MAX_CODE_SPAN_CHARS));
    let text = text.replace(['\n', '\t'], " ");
    let max_backtick_run =
        text.split(|character| character != '`').map(str::len).max().unwrap_or(0);

    let delimiter = "`".repeat(max_backtick_run + 1);
    let padding = if max_backtick_run > 0 || text.is_empty() { " " } else { "" };
    format!("{delimiter}{padding}{text}{padding}{delimiter}")
}
