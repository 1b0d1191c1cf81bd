//! `references` and `dataset` rules, and spilling of keys and groups.

use proptest::{collection::vec, prelude::*};
use rowgate::{MemoryLimit, result::Status};
use serde_json::{Value, json};

use crate::harness::{
    CheckOutput, Coverage, Job, build_proptest_config, parse_json_lines, run_check,
    serialize_output,
};

#[test]
fn references_compare_typed_keys() {
    let contract = "fields: {shop: string, day: {type: date, format: '%d.%m.%Y'}}
rules: [{references: {fields: [shop, day], in: known/open.csv, to: [name, on]}}]";
    let job = Job::new(contract, "in.csv", "shop,day\na,01.02.2025\na,02.02.2025\nb,\n", "jsonl");
    assert!(job.expect_error().contains("known/open.csv: No such file"));
    job.write_file("known/open.csv", "name,date\n");
    assert!(job.expect_error().contains("is missing the column on"));
    job.write_file("known/open.csv", "ON;name\n2025-02-01;a\n2025-02-02;b\nsoon;a\n");
    let output = job.run();
    assert_eq!(output.get_rule_counts("references(shop, day)"), [1, 1, 1]);
    assert_eq!(output.list_reasons(), vec!["shop, day not in known/open.csv".to_owned()]);
    assert!(output.result.notes[0].ends_with("no key could be read from 1 record"));
}

const SALES: &str = "shop,n,price,at\na,9223372036854775807,0.01,2025-01-01\na,1,0.01,2025-01-02\n,3,0.02,\nb,oops,9,\n";

fn evaluate_dataset_rule(rule: &str) -> (Status, String) {
    let contract = format!(
        "fields: {{shop: string, n: int, price: 'decimal(9,2)', at: timestamp}}\nrules: [{{{rule}}}]"
    );
    let output = Job::new(&contract, "in.csv", SALES, "jsonl").with_chunking(20, 2).run();
    let groups =
        parse_json_lines(&output.violations).into_iter().filter(|row| row["code"] == "dataset");
    let failures: Vec<_> = groups
        .map(|row| {
            format!(
                "{} <- {}",
                row["message"].as_str().unwrap(),
                row["value"].as_str().unwrap_or("")
            )
        })
        .collect();
    (
        output.result.status,
        output.result.rules.last().unwrap().measured.clone().unwrap_or(failures.join("\n")),
    )
}

#[test]
fn dataset_rules_measure_the_valid_records() {
    use Status::*;

    for (rule, expected_status, expected_text) in [
        ("dataset: count(*) = 3", Passed, "count(*) = 3"),
        ("dataset: sum(n) > 0", Passed, "sum(n) = 9223372036854775811"),
        ("dataset: count(shop) / count(*) >= 0.67", Failed, "count(shop) = 2, count(*) = 3"),
        ("dataset: count(distinct shop) = 1", Passed, "count(DISTINCT shop) = 1"),
        ("dataset: avg(price) <= 0.0133333333", Failed, "avg(price) = 0.013333333333333333"),
        ("dataset: max(at) > now() - interval '1 day'", Failed, "max(at) = 2025-01-02T00:00:00Z"),
        ("dataset: max(at) > now(), severity: warning", Passed, "max(at) = 2025-01-02T00:00:00Z"),
        ("dataset: count(*) = 0, when: n < 0", Passed, "count(*) = 0"),
        ("dataset: median(price) > 0, when: n < 0", Failed, "median(price) = null"),
        ("dataset: sum(6 / (n - 3)) filter (where n = 1) = -3", Passed, "= -3.0"),
        ("dataset: sum(6 / (n - 3)) < 9", Failed, "could not be computed <- division by zero"),
        (
            "dataset: count(*) > 1, group_by: [shop]",
            Failed,
            "failed count(*) > 1 for shop=null <- count(*) = 1",
        ),
        ("dataset: count(*) > 1, group_by: [shop], threshold: 0.5", Passed, "shop=null"),
        ("dataset: count(*) > 1 or shop is null, group_by: [shop]", Passed, ""),
        ("dataset: count(*) > 0, group_by: [shop], when: n < 0", Failed, "no group to measure"),
    ] {
        let (status, description) = evaluate_dataset_rule(rule);
        assert_eq!(status, expected_status, "{rule}: {description}");
        assert!(description.contains(expected_text), "{rule}: {description}");
    }
}

#[test]
fn invalid_dataset_rules_are_contract_errors() {
    for (sql, expected_text) in [
        ("n > 1", "inside an aggregate"),
        ("1 = 1", "requires an aggregate"),
        ("sum(n)", "expected a condition"),
    ] {
        let contract = format!("fields: {{n: int}}\nrules: [{{dataset: {sql}}}]");
        let error = Job::new(&contract, "in.csv", "", "csv").expect_error();
        assert!(error.contains(expected_text), "{sql}: {error}");
    }
}

#[test]
fn groups_and_measures_of_sensitive_fields_are_masked() {
    let contract = "fields: {pin: {type: string, sensitive: true}}\nrules: [{dataset: min(pin) = '' and count(pin) > 0, group_by: [pin]}]";
    let violation =
        &parse_json_lines(&run_check(contract, "in.csv", "pin\ns3cret\n").violations)[0];
    assert_eq!(violation["value"], "min(pin) = ***, count(pin) = 1");
    assert!(!violation.to_string().contains("s3cret"));
}

/// Generates dense integers, and sparse ones for a third of the cases.
fn generate_integer_key() -> impl Strategy<Value = i64> {
    (-300..3000i64).prop_map(|key| if key % 3 == 0 { key << 20 } else { key })
}

/// Returns a distinct key for each `seed`. Multiples of 50 get a prefix of up to 12 KB.
fn format_text_key(seed: u32) -> String {
    let prefix_length = if seed.is_multiple_of(50) { seed as usize % 7 * 2000 } else { 0 };
    format!("{}{seed}", "k".repeat(prefix_length))
}

proptest! {
    #![proptest_config(build_proptest_config(40))]

    #[test]
    fn spilled_keys_match_in_memory_keys(
        rows in vec((generate_integer_key(), 0..400u32), 1..900),
        reference_keys in vec(0..400u32, 0..300),
        memory_bytes in 1..30_000usize,
        is_json: bool,
        thread_count in 1..4usize,
    ) {
        let contract = "fields: {n: {type: int, unique: true}, s: string}
rules: [{unique: [s], when: n % 2 = 0}, {references: {fields: [s], in: known.csv}}, {dataset: sum(n) < 0}]";
        let (input, data) = if is_json {
            let records = rows.iter().map(|(number, seed)| json!({"n": number, "s": format_text_key(*seed)}));
            ("in.json", Value::from_iter(records).to_string())
        } else {
            let lines = rows.iter().map(|(number, seed)| format!("{number},{}\n", format_text_key(*seed)));
            ("in.csv", format!("n,s\n{}", String::from_iter(lines)))
        };
        let reference_lines: String = reference_keys.iter().map(|seed| format_text_key(*seed) + "\n").collect();

        let run_job = |memory_bytes| {
            let mut job = Job::new(contract, input, &data, "jsonl").with_chunking(500, thread_count);
            job.write_file("known.csv", format!("s\n{reference_lines}"));
            job.check.resources.memory = Some(MemoryLimit(memory_bytes));
            serialize_output(&job.run(), &job)
        };
        prop_assert_eq!(run_job(memory_bytes), run_job(1 << 30));
    }
}

#[test]
fn keys_over_the_memory_limit_spill_to_the_temp_directory() {
    let mut job =
        Job::new("fields: {n: {type: int, unique: true}}", "in.csv", "n\n1\n2\n3\n", "jsonl")
            .with_chunking(1, 1);
    job.check.resources.temp_dir = Some(job.resolve_path("missing"));
    assert_eq!(job.run().result.records.valid, 3);
    job.check.resources.memory = Some(MemoryLimit(1));
    assert!(job.expect_error().starts_with("missing: "));
}

#[test]
fn spilled_groups_match_in_memory_groups() {
    let contract = "fields: {k: string, n: int}
rules: [{dataset: sum(n) > 4 and count(distinct n) < 4, group_by: [k]}, {dataset: median(n) < avg(n), group_by: [k], when: n > 0}, {dataset: count(*) > 60}]";
    let spilled_runs = Coverage::default();

    proptest!(build_proptest_config(40), |(rows in vec((0..25usize, -3..9), 1..120), chunk_bytes in 10..300usize)| {
        let lines = rows.iter().map(|(key_length, number)| format!("{},{number}\n", "k".repeat(*key_length)));
        let data = format!("k,n\n{}", String::from_iter(lines));
        let mut job = Job::new(contract, "in.csv", data, "csv").with_chunking(chunk_bytes, 2);
        let expected = summarize_unordered(&job.run());

        job.check.resources.memory = Some(MemoryLimit(8 << 10));
        prop_assert_eq!(summarize_unordered(&job.run()), expected);

        // Only a run that spills fails on a missing temporary directory.
        job.check.resources.temp_dir = Some(job.resolve_path("missing"));
        spilled_runs.record_case(job.try_run().is_err());
    });
    spilled_runs.assert_percent(50..=100);
}

/// Returns the status, the passed and failed counts of each rule, and the sorted violations.
fn summarize_unordered(output: &CheckOutput) -> (Status, Vec<[u64; 2]>, Vec<String>) {
    let rule_counts = output.result.rules.iter().map(|rule| [rule.passed, rule.failed]).collect();
    let mut violations: Vec<_> = output.violations.lines().map(str::to_owned).collect();
    violations.sort();
    (output.result.status, rule_counts, violations)
}
