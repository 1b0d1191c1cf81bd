//! Fuzzes the CSV, JSON and XML readers.
//!
//! For any input, the result and the outputs must be independent of the chunk size, and every
//! counted record must be written. The first byte selects the input format, the contract and the
//! output format, and the second byte selects the chunk size.

#![no_main]

use std::{fs, num::NonZeroUsize, path::Path, sync::LazyLock};

use rowgate::{Check, Loader, Location, Plan, Resources};
use serde_json::value::RawValue;

const INPUTS: [&str; 6] = ["in.csv", "in.jsonl", "in.json", "in.json#a", "in.xml#a", "in.xml"];
const CONTRACTS: [&str; 4] = [
    "fields: {a: {type: int, unique: true}, b: {type: string, normalize: [trim, nfc]}, c: {type: 'decimal(9,2)', round: 2}}",
    "fields: {a: {items: timestamp}, b: {fields: {a: float, b: bool}}, c: {type: date, optional: true}}\nread: {trim: false}",
    "schema: {additionalProperties: {$ref: '#'}, items: {$ref: '#'}, maxLength: 5, minimum: 1}",
    "fields: {a: {}}\nread: {skip_rows: 1, decimal: ',', quote: \"'\"}",
];

static PLANS: LazyLock<[Plan; 4]> =
    LazyLock::new(|| CONTRACTS.map(|text| Loader::default().compile_text(text).unwrap()));

#[derive(Debug, PartialEq)]
struct CheckOutput {
    result_json: String,
    clean: String,
    rejects: String,
}

fn resolve_location(directory: &Path, name: &str) -> Location {
    Location::parse(&format!("{}/{name}", directory.display())).unwrap()
}

/// Returns the contents of an output file, or an empty string if the check did not write it.
fn read_output(location: &Location) -> String {
    fs::read_to_string(location.path().unwrap()).unwrap_or_default()
}

/// Counts the lines of `text`, and panics if one is not valid JSON.
fn count_json_lines(text: &str) -> u64 {
    for line in text.lines() {
        serde_json::from_str::<&RawValue>(line).unwrap();
    }
    text.lines().count() as u64
}

/// Checks the file `input` in `directory`. Returns `None` if the check ends in an error.
fn run_check(
    directory: &Path,
    input: &str,
    plan: &Plan,
    output_format: &str,
    chunk_bytes: Option<NonZeroUsize>,
) -> Option<CheckOutput> {
    let clean_location = resolve_location(directory, &format!("clean.{output_format}"));
    let rejects_location = resolve_location(directory, &format!("rejects.{output_format}"));
    let check = Check {
        out: Some(clean_location.clone()),
        rejects: Some(rejects_location.clone()),
        threshold: "0".parse().ok(),
        resources: Resources { threads: NonZeroUsize::new(1), chunk_bytes, ..Resources::default() },
        ..Check::new(vec![resolve_location(directory, input)])
    };
    let result = check.run(plan).ok()?;

    let clean = read_output(&clean_location);
    let rejects = read_output(&rejects_location);
    if output_format == "jsonl" {
        let expected_clean_count = if result.published { result.records.valid } else { 0 };
        assert_eq!(count_json_lines(&clean), expected_clean_count);
        assert_eq!(count_json_lines(&rejects), result.records.invalid);
    }

    Some(CheckOutput { result_json: serde_json::to_string(&result).unwrap(), clean, rejects })
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [selector, chunk_size, contents @ ..] = data else { return };
    let selector = usize::from(*selector);
    let input = INPUTS[selector % INPUTS.len()];
    let plan = &PLANS[selector / INPUTS.len() % CONTRACTS.len()];
    let output_format = if selector >= 128 { "csv" } else { "jsonl" };
    let chunk_bytes = NonZeroUsize::new(1 + usize::from(*chunk_size));

    let directory = tempfile::tempdir().unwrap();
    fs::write(resolve_location(directory.path(), input).path().unwrap(), contents).unwrap();

    let actual = run_check(directory.path(), input, plan, output_format, chunk_bytes);
    let expected = run_check(directory.path(), input, plan, output_format, None);
    assert_eq!(actual, expected);
});
