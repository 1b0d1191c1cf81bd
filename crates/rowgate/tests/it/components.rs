//! Validation components, tags and examples.

use rowgate::result::Status;
use serde_json::json;

use crate::harness::{Job, run_check};

#[test]
fn records_pass_through_unchanged() {
    let contract = json!([{"slug": "age", "rule_type": "range", "field": "age", "config": {"min": 0, "max": null}, "threshold": null}]).to_string();
    let data = "{\"z\": \" a \", \"age\": 1.50}\n";
    assert_eq!(run_check(&contract, "in.jsonl", data.to_owned() + "{\"age\":\"3\"}\n").clean, data);
    assert_eq!(
        Job::new(&contract, "in.csv", "z,AGE\nx,007\ny,-1\n", "csv").run().clean,
        "z,AGE\nx,007\n"
    );
}

#[test]
fn not_null_fails_when_a_parent_object_is_missing() {
    let contract = json!({"slug": "zip", "rule_type": "not_null", "config": {"field": "home.zip"}})
        .to_string();
    assert_eq!(
        run_check(&contract, "in.jsonl", "{\"home\":{\"zip\":0}}\n{\"home\":{}}\n{}\n")
            .get_rule_counts("zip"),
        [1, 2, 0]
    );
}

#[test]
fn tags_select_rules_and_their_required_fields() {
    let build_rule = |field: &str| json!({"slug": field, "rule_type": "unique", "field": field, "tags": [field]});
    let mut job = Job::new(
        &json!({"validations": [build_rule("a"), build_rule("b")]}).to_string(),
        "in.csv",
        "a\n1\n",
        "csv",
    );
    assert_eq!(job.run().format_problems(), "no record has the field b\n");
    job.tags = vec!["a".to_owned()];
    assert_eq!(job.run().result.status, Status::Passed);
    job.tags = vec!["c".to_owned()];
    assert!(job.expect_error().contains("no rule has the tag `c`"));
}

#[test]
fn misspelled_setting_is_refused() {
    let contract =
        json!({"rule_type": "range", "field": "a", "config": {"mni": 0, "max": 1}}).to_string();
    assert!(
        Job::new(&contract, "in.csv", "", "csv").expect_error().contains("did you mean `min`?")
    );
}

#[test]
fn examples_run_through_the_engine() {
    let contract = "fields: {n: int, other: {required: true}}
rules:
  - check: n > 0
    examples:
      - {input: {n: 1}, expected: pass}
      - {input: {n: 1}, expected: fail}
      - {input: {n: x}, expected: pass}
  - {unique: [n], examples: [{input: [{n: 1}, {n: '1'}], expected: fail}]}
  - {dataset: count(*) > 1, examples: [{input: {other: 1}, expected: fail}]}";
    let result = rowgate::check::test_rule_examples(
        &Job::new(contract, "in.csv", "", "csv").compile_plan().unwrap(),
    )
    .unwrap();
    assert_eq!(
        result.examples.iter().map(|example| example.outcome).collect::<Vec<_>>(),
        ["pass", "pass", "invalid", "fail", "fail"]
    );
    assert!(
        result.status == Status::Failed && result.examples[1].place.ends_with("contract.yaml:6")
    );
    assert_eq!(
        rowgate::check::test_rule_examples(
            &Job::new("name: none", "in.csv", "", "csv").compile_plan().unwrap()
        )
        .unwrap()
        .status,
        Status::Failed
    );
}
