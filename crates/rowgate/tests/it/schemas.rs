//! JSON Schema, and `format` for strings.

use serde_json::json;

use crate::harness::{Job, assert_values, parse_json_lines, run_check};

#[test]
fn string_formats_accept_valid_and_reject_invalid_values() {
    for (format, valid, invalid) in [
        ("email", "a.b@example.org", "a@@example.org"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("uri", "https://example.org/a?b", "example org"),
        ("hostname", "db-1.example.org", "-db.example.org"),
        ("ipv4", "10.0.0.1", "10.0.0.256"),
        ("ipv6", "::1", ":::1"),
        ("country", "NA", "UK"),
        ("country_alpha3", "DEU", "GER"),
        ("currency", "EUR", "eur"),
    ] {
        let valid = json!(valid).to_string();
        let invalid = json!(invalid).to_string();
        assert_values(
            &format!("{{type: string, format: {format}}}"),
            "",
            &[(&valid, &valid), (&invalid, "!v not a")],
        );
    }
}

#[test]
fn every_error_has_its_path_and_keyword() {
    let contract =
        "schema: {required: [id], properties: {lines: {items: {properties: {q: {minimum: 1}}}}}}";
    let output = run_check(
        contract,
        "in.jsonl",
        "{\"id\":1}\n\"no object\"\n{\"lines\":[{\"q\":1},{\"q\":0}]}\n",
    );
    let mut actual: Vec<_> = parse_json_lines(&output.violations)
        .iter()
        .map(|row| {
            json!([row["line"], row["field"], row["code"], row["value"].as_str().unwrap().len()])
        })
        .collect();
    actual.sort_by_key(|row| row[2].to_string());
    assert_eq!(actual, [json!([3, "lines[1].q", "minimum", 1]), json!([3, null, "required", 27])]);
    assert!(output.list_reasons()[0].contains("lines[1].q is less than the minimum of 1"));
    assert_eq!(output.get_rule_counts("schema"), [2, 1, 0]);
    assert_eq!(output.clean.as_str(), "{\"id\":1}\n\"no object\"\n");
}

#[test]
fn schema_on_a_nested_field_validates_the_converted_value() {
    let field =
        "{items: {fields: {q: int}, schema: {properties: {q: {type: integer, maximum: 5}}}}}";
    assert_values(
        field,
        "",
        &[(r#"[{"q":"5"}]"#, r#"[{"q":5}]"#), (r#"[{"q":1},{"q":6}]"#, "!v[1].q is greater")],
    );
}

#[test]
fn csv_cells_are_converted_to_the_schema_types() {
    let contract = "schema: {required: [n], properties: {n: {type: integer}, zip: {type: string}, ok: {type: boolean}}}";
    let output = run_check(contract, "in.csv", "n,zip,ok\n1,1234,TRUE\n2,,\nx,1,\n,1,\n");
    assert_eq!(output.get_rule_counts("schema"), [2, 2, 0]);
    assert_eq!(output.list_reasons()[1].as_str(), "\"n\" is a required property");
}

#[test]
fn cell_type_is_derived_from_any_typed_keyword() {
    for schema in [
        "{properties: {n: {maximum: 5}}}",
        "{properties: {n: {type: [string, integer], maximum: 5}}}",
        "{properties: {n: {enum: [5, 6]}}}",
        "{allOf: [{$ref: '#/definitions/r'}], definitions: {r: {properties: {n: {type: integer, not: {const: 7}}}}}}",
    ] {
        assert_eq!(
            run_check(&format!("schema: {schema}"), "in.csv", "n\n5\n7\n").clean,
            "{\"n\":\"5\"}\n",
            "{schema}"
        );
    }
}

#[test]
fn array_schema_validates_the_document_as_one_record() {
    assert_eq!(
        run_check("schema: {type: array, minItems: 3}", "in.json", "[1,\n2]")
            .get_rule_counts("schema"),
        [0, 1, 0]
    );
}

#[test]
fn references_resolve_to_local_files_only() {
    let job = Job::new("schema: my schemas/root.json", "in.jsonl", "1\n-1\n", "jsonl");
    job.write_file("my schemas/parts/sign.yaml", "minimum: 0");

    for id in ["", r#""$id": "https://schemas.invalid/v1/root.json","#] {
        job.write_file(
            "my schemas/root.json",
            format!(r#"{{{id} "allOf": [{{"$ref": "parts/sign.yaml"}}]}}"#),
        );
        assert_eq!(job.run().get_rule_counts("schema"), [1, 1, 0]);
    }

    job.write_file("my schemas/root.json", r#"{"$ref": "http://127.0.0.1:9/other.json"}"#);
    assert!(job.expect_error().contains("is not fetched"));
    job.write_file("my schemas/root.json", r#"{"type": "integre"}"#);
    assert!(job.expect_error().contains("not a valid schema: at /type"));
}

#[test]
fn schema_keyword_selects_the_draft() {
    let draft4 = "schema: {$schema: 'http://json-schema.org/draft-04/schema#', minimum: 0, exclusiveMinimum: true}";
    assert_eq!(run_check(draft4, "in.jsonl", "0\n1\n").clean, "1\n");

    let draft_2020 = "schema: {$schema: 'https://json-schema.org/draft/2020-12/schema', prefixItems: [{format: date}]}";
    assert_eq!(run_check(draft_2020, "in.jsonl", "[\"2025-02-30\"]\n[]\n").clean, "[]\n");
}
