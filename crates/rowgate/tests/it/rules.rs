//! Constraints, severities and thresholds.

use rowgate::result::Status;

use crate::harness::{Job, assert_values, parse_json_lines, run_check};

#[test]
fn required_rejects_null_and_empty_values() {
    let missing = "!missing v";
    assert_values(
        "{required: true}",
        "",
        &[
            ("0", "0"),
            ("false", "false"),
            (r#""""#, missing),
            ("[ ]", missing),
            ("{}", missing),
            ("null", missing),
        ],
    );
    assert_eq!(
        run_check("fields: {v: {type: int, required: true}}", "in.csv", "v\nx\n").list_reasons(),
        ["v not convertible to int"]
    );
}

#[test]
fn bounds_are_exact() {
    assert_values(
        "{type: int, min: 0.5, exclusive_max: 2.5}",
        "",
        &[("0", "!below 0.5"), ("1", "1"), ("2", "2"), ("3", "!not below")],
    );
    assert_values("{type: int, max: 9007199254740992}", "", &[("9007199254740993", "!above")]);
    assert_values(
        "{type: 'decimal(5,2)', exclusive_min: -0.005, max: 1e50}",
        "",
        &[("0", "0"), ("-0.01", "!not above")],
    );
    assert_values(
        "{type: float, exclusive_min: 0.1}",
        "",
        &[("0.1", "!not above"), ("0.11", "0.11")],
    );
    assert_values(
        "{min: -1.5}",
        "",
        &[("-15e-1", "-15e-1"), ("-1.51", "!below"), (r#""3""#, "!not a number")],
    );
    assert_values(
        "{type: timestamp, min: '2025-01-01T00:00:00Z'}",
        "",
        &[(r#""2025-01-01T00:30:00+01:00""#, "!before")],
    );
}

#[test]
fn multiple_of_length_pattern_and_one_of_are_enforced() {
    assert_values(
        "{type: float, multiple_of: 0.01}",
        "",
        &[("0.07", "0.07"), ("1e20", "1e20"), ("0.075", "!multiple")],
    );
    assert_values(
        "{type: int, multiple_of: 250}",
        "",
        &[("-1000", "-1000"), ("0", "0"), ("100", "!multiple")],
    );
    assert_values(
        "{type: list, min_length: 2}",
        "",
        &[("[[1,2]]", "!shorter than 2 items"), ("[1,2]", "[1,2]")],
    );
    assert_values(
        "{type: string, pattern: 'b+'}",
        "",
        &[(r#""abc""#, r#""abc""#), (r#""ac""#, "!does not match")],
    );
    assert_values("{type: string, pattern: '^a$'}", "", &[(r#""a\n""#, "!does not match")]);
    assert_values(
        "{type: string, one_of: [NO, 01]}",
        "",
        &[(r#""NO""#, r#""NO""#), (r#""01""#, r#""01""#), (r#""1""#, "!not one of")],
    );
    assert_values(
        "{type: 'decimal(4,2)', one_of: [1.5]}",
        "",
        &[("1.50", "1.50"), ("1.51", "!not one of")],
    );
    assert_values(
        "{one_of: [1, {a: 1, b: 2}]}",
        "",
        &[("1.0", "1.0"), (r#"{"b":2,"a":1}"#, r#"{"b":2,"a":1}"#), (r#""1""#, "!not one of")],
    );
}

#[test]
fn unique_compares_converted_values() {
    for (field_type, first, duplicate, distinct) in [
        ("int", "1", "\"01\"", "65"),
        ("float", "0.0", "-0.0", "1e-300"),
        ("'decimal(9,2)'", "1.5", "1.50", "15"),
        (
            "timestamp",
            "\"2025-01-01T01:00:00+01:00\"",
            "\"2025-01-01\"",
            "\"2025-01-01T00:00:00.000000001Z\"",
        ),
        ("{items: int}", "[1,2]", "[\"1\",2]", "[12]"),
    ] {
        let contract = format!("fields: {{v: {field_type}}}\nrules: [{{field: v, unique: true}}]");
        let output = run_check(
            &contract,
            "in.jsonl",
            [first, distinct, duplicate].map(|v| format!("{{\"v\":{v}}}\n")).concat(),
        );
        assert_eq!(output.get_rule_counts("v.unique"), [2, 1, 0], "{field_type}");
        assert_eq!(parse_json_lines(&output.violations)[0]["line"], 3);
    }
}

#[test]
fn invalid_record_still_registers_its_unique_key() {
    let output =
        run_check("fields: {id: {type: int, unique: true}, n: int}", "in.csv", "id,n\n1,x\n1,2\n");
    assert_eq!(output.list_reasons(), ["n not convertible to int", "duplicate id"]);
}

#[test]
fn rule_threshold_is_evaluated_separately() {
    let format_contract = |threshold| {
        format!(
            "fields: {{n: int}}\nrules: [{{name: sign, field: n, min: 0, threshold: {threshold}}}]"
        )
    };

    for (threshold, status) in [("0.75", Status::Passed), ("76%", Status::Failed)] {
        let mut job =
            Job::new(&format_contract(threshold), "in.csv", "n,m\n1,\n2,\n,x\n3,\n-1,\n", "csv");
        job.check.threshold = None;

        let output = job.run();
        assert_eq!(output.result.status, status);
        assert_eq!(output.get_rule_counts("sign"), [3, 1, 1]);
        assert_eq!(output.result.records.invalid, 1);
    }
}

#[test]
fn conditional_warning_is_reported_without_rejecting() {
    let contract = "fields: {kind: string, mail: string}
rules:
  - {field: mail, required: true, when: \"kind = 'person'\", severity: warning, message: no address}
  - {name: idle, field: mail, min_length: 3}";
    let output = run_check(contract, "in.csv", "kind,mail\nperson,\nrobot,\n");
    assert_eq!(output.get_rule_counts("mail.required"), [0, 1, 1]);
    assert_eq!(output.result.records.valid, 2);
    assert_eq!(parse_json_lines(&output.violations)[0]["message"], "no address");
    assert_eq!(output.result.notes, ["skipped every record: idle"]);
}

#[test]
fn sensitive_values_appear_only_in_record_outputs() {
    let contract = "fields: {pin: {type: string, sensitive: true}, n: int, twice: {compute: pin || pin, max_length: 1}}
rules: [{check: cast(pin as int) > n}]";
    let output =
        run_check(contract, "in.jsonl", "{\"pin\":\"s3cret\",\"n\":1}\n{\"pin\":\"s3cret\"\n");
    assert_eq!(parse_json_lines(&output.violations).len(), 3);

    let reports = output.violations.clone()
        + &serde_json::to_string(&output.result).unwrap()
        + &output.list_reasons().concat();
    assert!(!reports.contains("s3cret"), "{reports}");
    assert_eq!(output.rejects.matches("s3cret").count(), 2);
}

#[test]
fn sensitive_values_do_not_leak_as_names() {
    let object = "fields: {m: {fields: {a: int}, sensitive: true, schema: {additionalProperties: false}}}\nunknown_fields: reject";

    for output in [
        run_check(object, "in.jsonl", r#"{"m":{"s3cret":1}}"#),
        run_check(object, "in.csv", "1,s3cret\n2,x\n"),
    ] {
        let reports = serde_json::to_string(&output.result).unwrap() + &output.violations;
        assert!(reports.contains("***") && !reports.contains("s3cret"), "{reports}");
    }
}

#[test]
fn entirely_malformed_input_fails_at_any_threshold() {
    assert!(
        run_check("fields: {n: int}", "in.jsonl", "oops\n")
            .format_problems()
            .contains("no record could be parsed")
    );
}
