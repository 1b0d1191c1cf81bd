//! Prints results and errors, and formats text for a terminal.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use rowgate::{
    Error,
    frontend::formatting::{escape_unprintable, truncate_text},
    result::Status,
};
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const BLUE: Style = AnsiColor::Blue.on_default().bold();

/// Selects the format and the stream of a command's result.
#[derive(Clone, Copy)]
pub struct Printer {
    /// The value of `--json`.
    pub json: bool,
    /// Set when standard output carries records.
    pub use_stderr: bool,
}

impl Printer {
    /// Prints styled text. Write errors are ignored, because a closed pipe must not change the exit code.
    pub fn print_text(self, text: &str) {
        _ = if self.use_stderr {
            anstream::stderr().write_all(text.as_bytes())
        } else {
            anstream::stdout().write_all(text.as_bytes())
        };
    }

    /// Prints the job's output verbatim. Unlike [`Self::print_text`], a write error fails the job.
    pub fn print_data(self, line: &str) -> Result<(), Error> {
        writeln!(std::io::stdout(), "{line}")
            .map_err(|source| Error::System { context: "standard output".to_owned(), source })
    }

    /// Prints `result` with `--json`, and otherwise the text that `format_summary` returns.
    pub fn print_result(self, result: &impl Serialize, format_summary: impl FnOnce() -> String) {
        if !self.json {
            return self.print_text(&format_summary());
        }
        let line = serde_json::to_string(result).expect("results always serialize") + "\n";
        _ = if self.use_stderr {
            std::io::stderr().write_all(line.as_bytes())
        } else {
            std::io::stdout().write_all(line.as_bytes())
        };
    }

    /// Prints `error` to standard error, and also as the result with `--json`.
    pub fn print_error(self, error: &Error) {
        let text = if let Error::Contract(contract_error) = error {
            contract_error.render(true)
        } else {
            let message = rowgate::frontend::redact_credentials(&error.to_string());
            let lines: Vec<String> = message.lines().map(escape_text).collect();
            format!("{RED}error{RED:#}: {}", lines.join("\n"))
        };
        _ = writeln!(anstream::stderr(), "{text}");
        self.print_result(&error.to_json(), String::new);
    }
}

/// Prints a failure that does not change the job's result to standard error.
pub fn print_warning(message: &str) {
    let message = escape_text(&rowgate::frontend::redact_credentials(message));
    _ = writeln!(anstream::stderr(), "{YELLOW}warning{YELLOW:#}: {message}");
}

/// Formats `status` in upper case and in its color.
pub fn format_status(status: Status) -> String {
    colorize_status(status.as_str(), &status.as_str().to_uppercase())
}

/// Styles `text` in the color of the status named `status`.
pub fn colorize_status(status: &str, text: &str) -> String {
    let style = match status {
        "passed" => GREEN,
        "failed" | "error" => RED,
        "pending" => YELLOW,
        _ => DIM,
    };
    format!("{style}{text}{style:#}")
}

/// Formats one line that starts with `note`.
pub fn format_note(note: &str) -> String {
    format!("{BLUE}note{BLUE:#} {}\n", escape_text(note))
}

/// Formats a data value as escaped JSON of at most 48 characters.
pub fn format_value(value: &serde_json::Value) -> String {
    escape_text(&truncate_text(&value.to_string(), 48))
}

/// Formats `rows` under `headings`, with aligned columns. Cells may contain ANSI styles.
pub fn format_table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let headings = headings.iter().map(|heading| (*heading).to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(headings).chain(rows).collect();
    let column_widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| measure_width(&row[column])).max().unwrap_or(0))
        .collect();

    let mut table = String::new();
    for (row_index, row) in rows.iter().enumerate() {
        let mut line = String::new();
        for (cell, column_width) in row.iter().zip(&column_widths) {
            line += &format!("  {cell}{}", " ".repeat(column_width - measure_width(cell)));
        }
        let style = if row_index == 0 { DIM } else { Style::new() };
        table += &format!("{style}{}{style:#}\n", line.trim_end());
    }
    table
}

/// Counts the characters of `text`, excluding ANSI escape sequences.
fn measure_width(text: &str) -> usize {
    anstream::adapter::strip_str(text).map(|segment| segment.chars().count()).sum()
}

/// Escapes the control characters in user data, so that a terminal does not interpret them.
pub fn escape_text(text: &str) -> String {
    escape_unprintable(text, &[])
}
