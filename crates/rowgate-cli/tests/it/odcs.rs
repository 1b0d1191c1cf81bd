//! Import and export of the Open Data Contract Standard, and export of JSON Schema.

use crate::harness::TestDirectory;

fn build_odcs_document(object: &str) -> String {
    format!(
        "{{apiVersion: v3.1.0, kind: DataContract, id: x, version: 1.0.0, status: active, schema: [{{name: t, {object}}}]}}"
    )
}

#[test]
fn each_constraint_accepts_valid_values_and_rejects_invalid_ones() {
    for (property, valid_values, invalid_values) in [
        ("logicalType: string, required: true", r#""""#, "null"),
        ("logicalType: string, physicalType: varchar(2)", r#""ab""#, r#""abc""#),
        (
            "logicalType: integer, logicalTypeOptions: {minimum: 1, exclusiveMinimum: true}",
            "2",
            "1",
        ),
        (
            "logicalType: integer, logicalTypeOptions: {exclusiveMaximum: 5, format: u8}",
            "0 4",
            "-1",
        ),
        ("logicalType: string, physicalType: character varying(2)", r#""ab""#, r#""abc""#),
        (
            "logicalType: string, physicalType: VARCHAR2(2 CHAR), logicalTypeOptions: {maxLength: 9}",
            r#""ab""#,
            r#""abc""#,
        ),
        ("logicalType: number, physicalType: 'numeric(4,2)'", "1.25", "1.255"),
        (
            "logicalType: date, logicalTypeOptions: {format: \"dd.MM.yyyy 'at' HH:mmXXX\"}",
            r#""31.01.2026 at 10:00+01:00""#,
            r#""2026-01-31""#,
        ),
        (
            "logicalType: array, logicalTypeOptions: {uniqueItems: true}, items: {logicalType: integer}",
            "[1,2]",
            "[1,1]",
        ),
        (
            "logicalType: object, properties: [{name: b, logicalType: boolean, required: true}]",
            r#"{"b":true}"#,
            "{}",
        ),
        (
            "logicalType: integer, quality: [{metric: nullValues, mustBeLessThan: 50, unit: percent}]",
            "1 2 null",
            "1 null",
        ),
        (
            "logicalType: string, quality: [{metric: missingValues, arguments: {missingValues: [null, n/a]}, mustBe: 0}]",
            r#""""#,
            r#""n/a""#,
        ),
        (
            "logicalType: string, quality: [{metric: invalidValues, arguments: {validValues: [\"o'k\"]}, mustBe: 1}]",
            r#""o'k" "x" null"#,
            r#""x" "y""#,
        ),
        ("logicalType: integer, quality: [{rule: validValues, validValues: [1, 2]}]", "1 2", "3"),
        (
            "logicalType: integer, quality: [{metric: duplicateValues, mustBeLessOrEqualTo: 1}]",
            "1 1 null null",
            "1 1 1",
        ),
        (
            "logicalType: integer, quality: [{metric: rowCount, mustBeBetween: [1, 3]}]",
            "1 1",
            "1 1 1",
        ),
        (
            "logicalType: integer, quality: [{type: sql, query: 'SELECT max({property}) FROM t WHERE a < 9;', mustNotBe: 5}]",
            "4 9",
            "5 9",
        ),
        (
            "logicalType: integer, quality: [{type: sql, query: 'select count(*) from ${object} where a < 0', mustBe: 0}]",
            "0 null",
            "-1",
        ),
    ] {
        let directory = TestDirectory::with_files(&[(
            "c.yaml",
            &build_odcs_document(&format!("properties: [{{name: a, {property}}}]")),
        )]);

        for (values, status) in [(valid_values, 0), (invalid_values, 1)] {
            let values =
                serde_json::Deserializer::from_str(values).into_iter::<serde_json::Value>();
            directory.write_file(
                "in.jsonl",
                values.map(|value| format!("{{\"a\":{}}}\n", value.unwrap())).collect::<String>(),
            );
            let output = directory.run_check("in.jsonl", &[]);
            assert_eq!(
                output.status,
                Some(status),
                "{property}: {}{}",
                output.stdout,
                output.stderr
            );
        }
    }
}

#[test]
fn unenforceable_constraints_are_an_error_unless_waived() {
    let object = "properties: [{name: a, logicalType: integer, relationships: [{to: shops.id}]}], \
        quality: [{type: text, id: fresh}, {type: sql, query: select count(*) from other, mustBe: 0}]}, {name: shops, properties: [{name: id}]";
    let directory = TestDirectory::with_files(&[
        ("c.yaml", &build_odcs_document(object)),
        ("in.csv", "a\n1\n"),
        ("shops.csv", "id\n2\n"),
    ]);
    directory.run_check("in.csv", &[]).assert_exit(2, "t, shops");
    directory
        .run("check in.csv -c c.yaml#t")
        .assert_exit(2, "a.references.shops")
        .assert_exit(2, "fresh: the rule is only a description")
        .assert_exit(2, "t.sql");
    directory
        .run("check in.csv -c c.yaml#t --waive fresh --waive t.sql")
        .assert_exit(2, "--var shops=LOCATION");
    directory
        .run("check in.csv -c c.yaml#t --waive all")
        .assert_exit(0, "waived constraints are not checked: a.references.shops, fresh, t.sql");
    directory
        .run("check in.csv -c c.yaml#t --waive all --var shops=shops.csv")
        .assert_exit(1, "a not in");
}

const CONTRACT: &str = r#"
name: orders
fields:
  id: {type: int, required: true, unique: true, min: 1}
  status: {type: string, required: true, one_of: [new, "no"], normalize: [lower]}
  price: {type: "decimal(6,2)", exclusive_max: 100}
  day: {type: date, format: "%d/%m/%Y", min: 2026-01-01}
  box: {fields: {tags: {max_length: 1, items: {type: string, pattern: "^a"}}}}
rules: [{name: cheap, check: price < 50, when: id = 2}, {dataset: count(*) < 3}, {python: a.b}]
"#;

#[test]
fn export_is_equivalent_to_its_contract_except_for_reported_omissions() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", CONTRACT), ("a.py", "def b(record): return True")]);
    let odcs = directory
        .run("export c.yaml --to odcs")
        .assert_exit(0, "status.normalize")
        .assert_exit(0, "the rule python");
    assert_eq!(odcs.stderr.lines().count(), 2);
    directory.write_file("odcs.yaml", odcs.stdout);
    directory.write_file(
        "schema.json",
        directory
            .run("export c.yaml --to json-schema")
            .assert_exit(0, "id.unique")
            .assert_exit(0, "the rule cheap")
            .stdout,
    );

    for (records, expected_statuses) in [
        (
            r#"{"id":1,"status":"no","price":99.5,"box":{"tags":["ab"]}} {"id":2,"status":"new","price":null}"#,
            [0, 0, 0],
        ),
        (r#"{"id":0,"status":"no"}"#, [1; 3]),
        (r#"{"id":1,"status":""}"#, [1; 3]),
        (r#"{"id":1,"status":"no","price":100}"#, [1; 3]),
        (r#"{"id":1,"status":"no","day":"31/12/2025"}"#, [1; 3]),
        (r#"{"id":1,"status":"no","box":{"tags":["b"]}}"#, [1; 3]),
        (r#"{"id":2,"status":"no","price":50}"#, [1, 1, 0]),
        (r#"{"id":1,"status":"no"} {"id":3,"status":"no"} {"id":4,"status":"no"}"#, [1, 1, 0]),
    ] {
        directory.write_file("in.json", records);
        let actual_statuses =
            ["-c c.yaml", "-c odcs.yaml", "--schema schema.json"].map(|contract_option| {
                directory.run(&format!("check in.json {contract_option}")).status.unwrap()
            });
        assert_eq!(actual_statuses, expected_statuses, "{records}");
    }
}

#[test]
fn export_keeps_a_constraint_whose_value_is_false() {
    let contract = "fields: {flag: {type: string, pattern: 'false'}}";
    let directory = TestDirectory::with_files(&[("c.yaml", contract)]);
    let schema = directory.run("export c.yaml --to json-schema").parse_json();
    assert_eq!(schema["properties"]["flag"]["pattern"], "false");

    directory.write_file("odcs.yaml", directory.run("export c.yaml --to odcs").stdout);
    directory.write_file("in.csv", "flag\nfalse\ntrue\n");
    directory.run("check in.csv -c odcs.yaml").assert_exit(1, "1 valid, 1 invalid");
}
