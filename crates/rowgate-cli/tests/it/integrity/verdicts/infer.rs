//! `infer` keeps exact numbers exact, and prints no personal values.

use crate::{harness::TestDirectory, servers};

define_tests!(unconstrained_numeric_is_inferred_as_a_decimal: with_postgres);
fn unconstrained_numeric_is_inferred_as_a_decimal() {
    let database = servers::get_postgres();
    database.run_sql(
        "drop table if exists inferred_numeric;
        create table inferred_numeric(a numeric, b numeric, c numeric, list numeric[], long numeric, f float8);
        insert into inferred_numeric values (0.3, 0.1, 0.2, '{0.1}', 1e40 + 0.5, 0.5)",
    );

    let directory = TestDirectory::new();
    let table = database.format_table_url("inferred_numeric");
    let contract = directory.run(&format!("infer {table}")).assert_exit(0, "").stdout;

    for expected in [
        "a: {type: \"decimal(38,9)\"",
        "items: {type: \"decimal(38,9)\"",
        "long: {required: true}",
        "f: {type: float",
    ] {
        assert!(contract.contains(expected), "{expected}: {contract}");
    }

    directory.write_file("c.yaml", format!("{contract}rules: [{{check: a - b = c}}]"));
    directory.run_check(&table, &[]).assert_exit(0, "");
}

/// Returns the concatenated output of `infer` on `input` in every output mode.
fn collect_output(directory: &TestDirectory, input: &str) -> String {
    let mut output = String::new();
    for options in ["", " --json", " --profile", " --profile --json"] {
        output += &directory.run(&format!("infer {input}{options}")).assert_exit(0, "").stdout;
    }

    output
}

#[test]
fn personal_values_are_not_printed() {
    for (name, first, second) in [
        ("a", "4111111111111111", "5500000000000004"),
        ("a", "4111 1111 1111 1111", "paid"),
        ("a", "card 378282246310005 12/27", "cash"),
        ("a", "ada@example.org", "unknown"),
        ("a", "GB82 WEST 1234 5698 7654 32", "unknown"),
        ("a", "078-05-1120", "unknown"),
        ("a", "+44 20 7946 0958", "unknown"),
        ("a", "192.0.2.17", "unknown"),
        ("lastName", "Lovelace", "Hopper"),
        ("Date of Birth", "1815-12-10", "1906-12-09"),
        ("salary", "81234", "95678"),
    ] {
        let rows = format!("{first},open\n{second},closed\n").repeat(60);
        let directory = TestDirectory::with_files(&[("in.csv", &format!("{name},status\n{rows}"))]);
        let output = collect_output(&directory, "in.csv");
        assert!(!output.contains(&first[..5]) && !output.contains(second), "{output}");
        assert!(output.contains("one_of: [closed, open]"), "{output}");
    }
}

#[test]
fn example_of_a_nonconforming_personal_value_is_not_printed() {
    let rows = "12\n".repeat(30);
    let directory =
        TestDirectory::with_files(&[("in.csv", &format!("a\n{rows}ada@example.org\n"))]);
    let output = collect_output(&directory, "in.csv");
    assert!(output.contains("nearly int") && !output.contains("ada@"), "{output}");
}

#[test]
fn nested_personal_values_and_keys_are_not_printed() {
    let record = r#"{"address":{"numbers":[22187]},"scores":{"ada@example.org":1},"total":31415}"#;
    let directory = TestDirectory::with_files(&[("in.jsonl", &format!("{record}\n{record}\n"))]);
    let output = collect_output(&directory, "in.jsonl");
    assert!(!output.contains("22187") && !output.contains("ada@"), "{output}");
    assert!(output.contains("seen 31415"), "{output}");
    directory.write_file("c.yaml", directory.run("infer in.jsonl").stdout);
    directory.run_check("in.jsonl", &[]).assert_exit(0, "");
}

#[test]
fn ordinary_long_numbers_and_timestamps_keep_their_ranges() {
    let mut rows = String::new();
    for index in 0..100u64 {
        let millis = 1_767_225_600_000 + index;
        rows += &format!("{millis},0.41111111111111{index:02},2026-01-01T10:00:00+01:00\n");
    }

    let directory =
        TestDirectory::with_files(&[("in.csv", &format!("millis,ratio,created\n{rows}"))]);
    let contract = directory.run("infer in.csv").assert_exit(0, "").stdout;
    assert_eq!(contract.matches("# seen").count(), 3, "{contract}");
}
