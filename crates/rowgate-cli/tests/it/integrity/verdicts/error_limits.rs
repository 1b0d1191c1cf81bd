//! The errors of one record are bounded, and those that are omitted are counted.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use super::{DATA_LIMIT_MEGABYTES, build_limited_command, read_json_lines, run_with_data_limit};
use crate::{harness::TestDirectory, web::run_curl};

const CHECK: &str = "check in.jsonl -c c.yaml --violations v.jsonl --memory 256MB";

fn build_recursive_schema(keyword: &str) -> Value {
    let build_branch = |name: &str| json!({"type": "object", "required": [name], "properties": {"child": {"$ref": "#"}}});
    json!({keyword: [build_branch("a"), build_branch("b")]})
}

fn build_deep_record(depth: usize) -> Value {
    let mut record = json!("bad");
    for _ in 0..depth {
        record = json!({"a": 1, "child": record});
    }

    record
}

/// Checks one invalid record, and returns its violations.
fn list_violations(contract: &Value, record: &Value) -> Vec<Value> {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", &contract.to_string()),
        ("in.jsonl", &record.to_string()),
    ]);
    run_with_data_limit(&directory, CHECK).assert_exit(1, "");
    read_json_lines(&directory, "v.jsonl")
}

fn get_message(violation: &Value) -> &str {
    violation["message"].as_str().unwrap()
}

#[test]
fn recursive_combinators_reject_a_deep_record() {
    for (keyword, expected_reason) in [
        ("oneOf", "the record is not valid under"),
        ("anyOf", "the record is not valid under"),
        ("allOf", ""),
    ] {
        let contract = json!({"schema": build_recursive_schema(keyword)});
        let violations = list_violations(&contract, &build_deep_record(60));
        assert_eq!(violations.len(), 2, "{keyword}");
        assert!(get_message(&violations[0]).starts_with(expected_reason), "{}", violations[0]);
        assert!(
            get_message(&violations[1]).starts_with("further errors omitted: counting stopped")
        );
    }
}

#[test]
fn combinator_over_the_budget_is_reported_with_its_path() {
    let branch = json!({"type": "object", "properties": {"child": {"$ref": "#/definitions/tree"}}});
    let schema = json!({
        "properties": {"trees": {"items": {"$ref": "#/definitions/tree"}}},
        "definitions": {"tree": {"anyOf": [branch, branch]}},
    });
    let record = json!({"id": 1, "trees": [{}, build_deep_record(30)]});
    let violations = list_violations(&json!({"schema": schema}), &record);
    assert_eq!(violations[0]["field"], "trees[1]");
    assert_eq!(violations[0]["value"], build_deep_record(30).to_string());
}

#[test]
fn errors_over_the_limit_are_counted() {
    let record = json!({"list": vec![-1; 5_000]});

    for contract in [
        json!({"schema": {"properties": {"list": {"items": {"minimum": 0}}}}}),
        json!({"fields": {"list": {"items": {"type": "int", "min": 0}}}}),
        json!({"fields": {"list": {"items": {"schema": {"minimum": 0}}, "sensitive": true}}}),
        json!({"fields": {"list": {"items": "int"}}, "rules": [{"field": "list[]", "min": 0, "message": "negative"}]}),
    ] {
        let violations = list_violations(&contract, &record);
        assert_eq!(violations.len(), 101, "{contract}");
        assert_eq!(violations[99]["field"], "list[99]", "{contract}");
        assert_eq!(violations[100]["code"], "omitted");
        assert_eq!(get_message(&violations[100]), "4,900 more errors omitted");
    }
}

#[test]
fn long_property_name_is_not_copied_into_every_error() {
    let contract = json!({"schema": {"additionalProperties": {"items": {"type": "string"}}}});
    let record = json!({"k".repeat(200_000): vec![0; 20_000]});
    let violations = list_violations(&contract, &record);
    assert_eq!(violations[0]["code"], json!("type"));
    assert_eq!(violations[1]["code"], json!("omitted"));
}

#[test]
fn additional_items_are_counted_in_the_reason() {
    let contract = json!({"schema": {"items": [{}], "additionalItems": false}});
    let violations = list_violations(&contract, &json!([1, "a\n", {"b": null}]));
    assert_eq!(get_message(&violations[0]), "Additional items are not allowed (2 items)");
    assert_eq!(violations[0]["value"], r#"[1,"a\n",{"b":null}]"#);
}

#[test]
fn unique_items_compares_exact_values() {
    // These all round to one `f64`, so a hash of that would compare five billion pairs.
    let long_numbers: Vec<String> =
        (0..100_000).map(|index| (10u128.pow(30) + index).to_string()).collect();
    let long_numbers = long_numbers.join(",");
    let unique_lists = [
        &format!("[{long_numbers}]"),
        r#"[1,"1",true,"true",null,[1],[[1]],[],{},[1,2],[12],{"a":1},{"a":"1"}]"#,
    ];
    let repeating_lists = [
        &format!("[{long_numbers},1e30]"),
        "[1,1.0]",
        "[0,-0.0]",
        r#"["a","\u0061"]"#,
        r#"[{"a":1,"b":[2]},{"b":[2.0],"a":1}]"#,
    ];
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "schema: {uniqueItems: true}"),
        ("in.jsonl", &[unique_lists.join("\n"), repeating_lists.join("\n")].join("\n")),
    ]);
    run_with_data_limit(&directory, CHECK).assert_exit(1, "");

    let violations = read_json_lines(&directory, "v.jsonl");
    let lines: Vec<_> = violations.iter().map(|violation| &violation["line"]).collect();
    assert_eq!(lines, [3, 4, 5, 6, 7]);
}

/// `rowgate serve` under the data limit, with one stored contract.
struct GateServer {
    directory: TestDirectory,
    process: Child,
    url: String,
    token: String,
}

impl GateServer {
    fn start(mut contract: Value, options: &str) -> Self {
        contract["name"] = json!("records");

        let directory = TestDirectory::with_files(&[("c.yaml", &contract.to_string())]);
        directory.run("apply c.yaml").assert_exit(0, "");

        let arguments = format!("serve --port 0 {options}");
        let mut command = build_limited_command(&directory, DATA_LIMIT_MEGABYTES, &arguments);
        command.env_remove("ROWGATE_TOKEN").stdout(Stdio::piped());

        let mut process = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();

        let address = line.split_whitespace().last().unwrap();
        let (url, token) = address.split_once("/?token=").unwrap();
        Self { directory, process, url: url.to_owned(), token: token.to_owned() }
    }

    fn post_records(&self, body: &str) -> Value {
        self.directory.write_file("body.jsonl", body);
        let file = format!("@{}", self.directory.path().join("body.jsonl").display());
        let url = format!("{}/api/gate/records", self.url);
        let response = run_curl(&url, &["--oauth2-bearer", &self.token, "--data-binary", &file]);
        serde_json::from_str(&response).unwrap()
    }
}

impl Drop for GateServer {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
fn gate_rejects_a_deep_record_and_keeps_serving() {
    let contract = json!({"schema": build_recursive_schema("oneOf")});
    let server = GateServer::start(contract, "--memory 256MB");
    let response = server.post_records(&build_deep_record(30).to_string());
    assert_eq!(response["records"]["invalid"], 1);
    assert_eq!(server.post_records(r#"{"a": 1}"#)["status"], "passed");
}

#[test]
fn gate_counts_the_violations_past_its_limit() {
    let contract = json!({"fields": {"list": {"items": {"type": "int", "min": 0}}}});
    let server = GateServer::start(contract, "--memory 256MB");
    let record = json!({"list": vec![-1; 150]});
    let response = server.post_records(&format!("{record}\n").repeat(500));
    assert_eq!(response["rejects"].as_array().unwrap().len(), 500);
    assert_eq!(response["violations"].as_array().unwrap().len(), 50_000);
    assert_eq!(response["omitted_violations"], 500 * 101 - 50_000);
}

#[test]
fn gate_refuses_a_misspelled_variable() {
    let contract =
        json!({"vars": {"least": 0}, "fields": {"n": {"type": "int", "min": "${least}"}}});
    let response = GateServer::start(contract, "--var leats=100").post_records(r#"{"n": 5}"#);
    assert!(response["error"].as_str().unwrap().contains("`leats` is not used"), "{response}");
}

#[test]
fn pipeline_counts_the_schema_errors_that_it_omits() {
    let stage = json!({
        "id": "validate",
        "component": "schema_validate",
        "config": {"data": vec![-1; 12_000], "schema": {"items": {"minimum": 0}}},
    });
    let directory =
        TestDirectory::with_files(&[("p.json", &json!({"stages": [stage]}).to_string())]);
    directory.run("run p.json").assert_exit(1, "12,000 errors against the schema");
}
