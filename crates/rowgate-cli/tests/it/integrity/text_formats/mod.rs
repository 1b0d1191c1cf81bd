//! CSV, spreadsheets and replay.

mod diff;
mod headers;
mod replay;
mod spreadsheets;
mod xls;

use serde_json::Value;

use crate::harness::TestDirectory;

fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks `input` by `c.yaml` with no threshold. Returns the clean records as JSON Lines, and the
/// reason of each reject.
#[track_caller]
fn split_records(directory: &TestDirectory, input: &str) -> (String, Vec<String>) {
    let options = ["--threshold=0", "--out=clean.jsonl", "--rejects=rejects.jsonl"];
    directory.run_check(input, &options).assert_exit(0, "");

    let get_reason = |reject: &Value| reject["error_reason"].as_str().unwrap().to_owned();
    let reasons =
        parse_lines(&directory.read_file("rejects.jsonl")).iter().map(get_reason).collect();
    (directory.read_file("clean.jsonl"), reasons)
}

/// A workbook with one sheet of text cells, from lines of comma-separated values.
fn build_workbook(csv: &str) -> Vec<u8> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();

    for (line, row) in csv.lines().zip(0..) {
        sheet.write_row(row, 0, line.split(',')).unwrap();
    }

    workbook.save_to_buffer().unwrap()
}
