//! A JSON Schema on a table checks its columns, or fails the run.

use crate::harness::TestDirectory;

const AMOUNT_SCHEMA: &str = r#"{"properties": {"id": {}, "amount": {"minimum": 100}}}"#;

#[test]
fn schema_that_matches_no_column_fails() {
    let directory = TestDirectory::with_files(&[
        ("s.json", AMOUNT_SCHEMA),
        ("good.csv", "amount,other\n500,1\n"),
        ("other.csv", "foo,bar\n1,5\n"),
    ]);
    directory.run("check good.csv --schema s.json").assert_exit(0, "");
    directory
        .run("check good.csv other.csv --schema s.json --out clean.jsonl")
        .assert_exit(1, "other.csv: none of the schema's properties is a column");
    assert!(!directory.contains_file("clean.jsonl"));

    crate::servers::open_sqlite(&directory, "t.db")
        .run_sql("create table t(foo int); insert into t values (1)");
    directory.run("check sqlite:t.db#t --schema s.json").assert_exit(1, "none of the schema's");
}

#[test]
fn column_that_differs_from_a_property_by_case_fails() {
    let directory =
        TestDirectory::with_files(&[("s.json", AMOUNT_SCHEMA), ("in.csv", "id,Amount\n1,5\n")]);
    directory
        .run("check in.csv --schema s.json")
        .assert_exit(1, "the column `Amount` does not match the schema's property `amount`");
}

#[test]
fn header_mismatch_of_a_warning_rule_is_a_note() {
    let directory = TestDirectory::with_files(&[
        ("s.json", AMOUNT_SCHEMA),
        ("c.yaml", "rules: [{schema: s.json, severity: warning}]"),
        ("in.csv", "foo\n1\n"),
    ]);
    directory
        .run_check("in.csv", &[])
        .assert_exit(0, "none of the schema's properties is a column");
}

#[test]
fn cells_take_their_types_from_every_applicable_subschema() {
    let directory = TestDirectory::with_files(&[("in.csv", "amount\n5\n500\n")]);
    directory
        .write_file("parts/order.json", r#"{"properties": {"amount": {"$ref": "amount.json"}}}"#);
    directory.write_file("parts/amount.json", r#"{"minimum": 100}"#);

    for schema in [
        r#"{"$ref": "parts/order.json"}"#,
        r#"{"$id": "https://schemas.invalid/v1/s.json", "allOf": [{"$ref": "parts/order.json"}]}"#,
        r##"{"properties": {"amount": {"$ref": "#big"}}, "definitions": {"a": {"$id": "#big", "minimum": 100}}}"##,
        r#"{"patternProperties": {"^am": {"minimum": 100}}}"#,
        r#"{"properties": {"id": {}}, "additionalProperties": {"minimum": 100}}"#,
        r#"{"dependencies": {"amount": {"properties": {"amount": {"minimum": 100}}}}}"#,
    ] {
        directory.write_file("s.json", schema);
        let result =
            directory.run("check in.csv --schema s.json --json").assert_exit(1, "").parse_json();
        assert_eq!(result["records"]["valid"], 1, "{schema}");
        assert_eq!(result["problems"].as_array().unwrap().len(), 1, "{schema}");
    }
}
