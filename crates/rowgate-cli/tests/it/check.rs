//! The output streams and exit statuses of `check`.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::harness::{TestDirectory, run_command};

const NON_NEGATIVE_CONTRACT: (&str, &str) = ("c.yaml", "fields: {n: {type: int, min: 0}}");

#[test]
fn summary_lists_each_rule_with_its_count_and_locations() {
    let directory = TestDirectory::with_files(&[
        NON_NEGATIVE_CONTRACT,
        ("in.csv", "n,x\n1,a\n-1,b\n\u{1b}[2J,c\n-3,d\n"),
    ]);
    let output = directory.run("check in.csv -c c.yaml --out clean.csv --rejects bad.csv");
    let expected = "\
error n.min: 2 records (50%)
  in.csv:3  n below 0 ← -1
  in.csv:5  n below 0 ← -3

error n.type: 1 record (25%)
  in.csv:4  n not convertible to int ← \\u{1b}[2J

note not in the contract: x (4)

FAILED: 4 records, 1 valid, 3 invalid
  3 records failed; the pass rate of 25% is below the threshold of 100%
  clean.csv was not written; a lower --threshold would publish the valid records
  wrote 3 rejects to bad.csv
";
    assert_eq!(output.status, Some(1));
    assert_eq!(output.stdout, expected);
    assert_eq!(output.stderr, "");
    assert_eq!(directory.list_file_names(), ["bad.csv", "c.yaml", "in.csv"]);
}

#[test]
fn summary_counts_the_errors_that_a_sample_omits() {
    // The third record has more errors than are listed, so a summary entry carries part of its count.
    let records =
        [1, 3, 150].map(|error_count| json!({"items": vec!["x"; error_count]}).to_string());
    let directory = TestDirectory::with_files(&[
        ("schema.json", r#"{"properties": {"items": {"items": {"type": "integer"}}}}"#),
        ("in.jsonl", &records.join("\n")),
    ]);
    let stdout = directory.run("check in.jsonl --schema schema.json").stdout;
    let samples: Vec<&str> =
        stdout.lines().filter(|line| line.starts_with("  in.jsonl:")).collect();
    assert_eq!(samples.len(), 3, "{stdout}");
    assert!(!samples[0].contains("in this record"), "{stdout}");
    assert!(samples[1].ends_with("(and 2 more errors in this record)"), "{stdout}");
    assert!(samples[2].ends_with("(and 149 more errors in this record)"), "{stdout}");
}

#[test]
fn json_is_printed_for_an_error_too() {
    let output =
        TestDirectory::with_files(&[NON_NEGATIVE_CONTRACT]).run("check gone.csv -c c.yaml --json");
    let expected = json!({"status": "error", "published": false, "error": "gone.csv: No such file or directory"});
    assert_eq!(output.status, Some(2));
    assert_eq!(serde_json::from_str::<Value>(&output.stdout).unwrap(), expected);
}

#[test]
fn piped_record_is_written_before_the_next_is_read() {
    for (format, header, record) in
        [("jsonl", "", "{\"n\":1}\n"), ("json", "", "{\"n\":1}\n"), ("csv", "n\n", "1\n")]
    {
        let directory = TestDirectory::with_files(&[NON_NEGATIVE_CONTRACT]);
        let mut child = directory
            .build_command(&format!(
                "check - --format {format} -c c.yaml --out=-?format=jsonl --json"
            ))
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        stdin.write_all(header.as_bytes()).unwrap();

        for _ in 0..3 {
            stdin.write_all(record.as_bytes()).unwrap();
            assert_eq!(lines.next().unwrap().unwrap(), "{\"n\":1}");
        }

        drop(stdin);

        let result: Value =
            serde_json::from_slice(&child.wait_with_output().unwrap().stderr).unwrap();
        assert_eq!(result["records"]["valid"], 3);
    }
}

#[test]
fn file_on_standard_input_is_not_overwritten() {
    let directory = TestDirectory::with_files(&[NON_NEGATIVE_CONTRACT, ("in.csv", "n\n1\n")]);
    let input = std::fs::File::open(directory.path().join("in.csv")).unwrap();
    let mut command = directory.build_command("check - --format csv -c c.yaml --rejects in.csv");
    assert_eq!(run_command(command.stdin(input)).status, Some(2));
    assert_eq!(directory.read_file("in.csv"), "n\n1\n");
}

#[test]
fn variables_are_expanded_in_locations() {
    let directory = TestDirectory::with_files(&[NON_NEGATIVE_CONTRACT, ("in-7.csv", "n\n1\n")]);
    assert_eq!(
        directory.run("check in-${day}.csv -c c.yaml --out out-${day}.jsonl --var day=7").status,
        Some(0)
    );
    assert_eq!(directory.read_file("out-7.jsonl"), "{\"n\":1}\n");
}

#[test]
fn help_has_examples_and_completions_list_the_options() {
    let directory = TestDirectory::new();
    assert!(
        directory.run("check --help").stdout.contains("rowgate check orders.csv -c orders.yaml")
    );
    assert!(directory.run("completions bash").stdout.contains("--rejects"));
}
