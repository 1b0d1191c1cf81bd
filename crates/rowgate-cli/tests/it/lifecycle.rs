//! Schema drift, anomaly rules, reject replay and the JSON Schemas for editors.

use serde_json::json;

use crate::harness::TestDirectory;

fn create_project_with_store(contract: &str) -> TestDirectory {
    let directory = TestDirectory::with_files(&[("c.yaml", contract)]);
    directory.run("apply c.yaml").assert_exit(0, "");
    directory
}

fn build_csv(row_count: usize) -> String {
    "n\n".to_owned() + &"1\n".repeat(row_count)
}

#[test]
fn anomaly_rule_needs_history_and_excludes_failed_runs_from_its_baseline() {
    let directory =
        create_project_with_store("fields: {n: int}\nrules: [{anomaly: count(*), within: 20%}]");

    for row_count in [100, 90, 400] {
        directory.write_file("in.csv", build_csv(row_count));
        let result = directory
            .run_check("in.csv", &["--json"])
            .assert_exit(0, "was skipped: `min_runs` requires 3 passing runs")
            .parse_json();
        assert_eq!([&result["rules"][2]["passed"], &result["rules"][2]["skipped"]], [0, 1]);
    }

    directory.write_file("in.csv", build_csv(79));

    for _ in 0..6 {
        directory.run_check("in.csv", &[]).assert_exit(1, "count(*) is not within 80 to 120");
    }

    directory.write_file("in.csv", build_csv(80));
    assert_eq!(
        directory.run_check("in.csv", &["--json"]).assert_exit(0, "").parse_json()["rules"][2]["passed"],
        1
    );
}

#[test]
fn anomaly_rule_uses_standard_deviations_and_requires_a_store() {
    let contract = "fields: {n: int}\nrules: [{anomaly: avg(n), deviations: 2, runs: 3}]";
    TestDirectory::with_files(&[("c.yaml", contract), ("in.csv", "n\n1\n")])
        .run_check("in.csv", &[])
        .assert_exit(2, "there is no store");

    let directory = create_project_with_store(contract);

    for (value, status) in [(10, 0), (12, 0), (14, 0), (17, 1), (16, 0), (18, 0), (11, 1)] {
        directory.write_file("in.csv", format!("n\n{value}\n"));
        directory.run_check("in.csv", &[]).assert_exit(status, "");
    }
}

#[test]
fn added_and_removed_fields_are_reported_as_drift() {
    let directory = create_project_with_store("fields: {n: int, note: string}");
    let detect_drift = |record: &str| {
        directory.write_file("in.jsonl", record);
        directory.run_check("in.jsonl", &["--json"]).parse_json()["drift"].clone()
    };
    assert_eq!(detect_drift(r#"{"n":1,"note":"a","old":1}"#), json!(null));
    assert_eq!(detect_drift(r#"{"n":"x","other":1}"#), json!(null));
    assert_eq!(
        detect_drift(r#"{"n":1,"new":1}"#),
        json!({"appeared": ["new"], "vanished": ["note", "old"]})
    );
}

#[test]
fn corrected_rejects_replay_to_clean_records() {
    let contract = "fields: {id: {type: int, required: true}, tags: {items: int, optional: true}}\nunknown_fields: reject\nthreshold: 0";
    let lines = "{\"id\":\"x\"}\n{\"id\":2,\"tags\":[1,\"x\"]}\n{\"id\":3,x\n{}\n{still broken\n";
    let directory = TestDirectory::with_files(&[
        ("c.yaml", contract),
        ("in.jsonl", lines),
        ("in.csv", "id\nx\n1,2\ny\n"),
    ]);
    directory.run("check in.jsonl -c c.yaml --rejects bad.jsonl");
    directory.write_file(
        "fixed.jsonl",
        directory.read_file("bad.jsonl").replace("\"x\"", "1").replace(",x", "}"),
    );
    directory
        .run("check fixed.jsonl -c c.yaml --out ok.jsonl --rejects again.jsonl")
        .assert_exit(0, "5 replayed records");
    assert_eq!(
        directory.read_file("ok.jsonl"),
        "{\"id\":1}\n{\"id\":2,\"tags\":[1,1]}\n{\"id\":3}\n"
    );
    assert!(directory.read_file("bad.jsonl").ends_with(&directory.read_file("again.jsonl")));

    for format in ["csv", "parquet", "xlsx"] {
        directory.run(&format!("check in.csv -c c.yaml --rejects bad.{format}"));
        directory.write_file("lax.yaml", "fields: {id: string}\nthreshold: 0");
        directory
            .run(&format!("check bad.{format} -c lax.yaml --out ok.csv --rejects again.csv"))
            .assert_exit(0, "1 invalid");
        assert_eq!(directory.read_file("ok.csv"), "id\nx\ny\n");
        assert!(
            directory.read_file("again.csv").starts_with("id,error_reason,_raw\n")
                && directory.read_file("again.csv").ends_with("\"1,2\"\n")
        );
    }
}

#[test]
fn error_reason_column_of_the_source_data_is_preserved() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: {type: int, min: 0}}"),
        ("s.json", r#"{"required": ["m"], "maxProperties": 3}"#),
    ]);
    directory.write_file("in.jsonl", r#"{"n":1,"error_reason":"missing parcel"}"#);
    assert_eq!(
        directory.read_clean_records("in.jsonl"),
        "{\"n\":1,\"error_reason\":\"missing parcel\"}\n"
    );
    directory.run("check in.jsonl --schema s.json --rejects bad.jsonl").assert_exit(1, "");
    directory.write_file("fixed.jsonl", directory.read_file("bad.jsonl").replace('}', ",\"m\":2}"));
    let clean =
        directory.run("check fixed.jsonl --schema s.json --out -").assert_exit(0, "").stdout;
    assert_eq!(clean, "{\"n\":1,\"error_reason\":\"missing parcel\",\"m\":2}\n");
    directory.write_file("in.csv", "n,error_reason\n1,n below 0\n");
    assert!(directory.read_clean_records("in.csv").contains("n below 0"));
}

#[test]
fn published_schemas_are_current_and_accept_the_examples() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let directory = TestDirectory::new();
    let write_pipeline = |kind: &str| {
        let config = json!({"data": "{{input}}", "schema": format!("{root}/schemas/{kind}.json")});
        directory.write_file(
            "p.json",
            json!({"stages": [{"id": "v", "component": "schema_validate", "config": config}]})
                .to_string(),
        );
    };

    for (kind, example) in [
        ("contract", "orders/contract"),
        ("pipeline", "members/pipeline"),
        ("pipeline", "nightly/nightly"),
        ("pipeline", "signups/workflow"),
        ("definitions", ""),
    ] {
        let schema = directory.run(&format!("schema {kind}")).assert_exit(0, "").stdout;
        assert!(
            std::fs::read_to_string(format!("{root}/schemas/{kind}.json")).unwrap() == schema,
            "schemas/{kind}.json is out of date; regenerate it with `rowgate schema {kind}`"
        );
        write_pipeline(kind);
        directory.write_file(
            "d.yaml",
            "validations: [{code: A, kind: rows, left: a, right: b, key: [id]}]",
        );
        let file = if example.is_empty() {
            "d.yaml".to_owned()
        } else {
            format!("{root}/examples/{example}.yaml")
        };
        directory.run(&format!("run p.json --input {file}")).assert_exit(0, "");
        directory.run(r#"run p.json --input {"feilds":1}"#).assert_exit(1, "feilds");
    }
}

#[test]
fn csv_rejects_replay_regardless_of_the_source_read_options() {
    let read =
        "{delimiter: ';', skip_rows: 1, encoding: latin1, decimal: ',', trailer: {match: ^END}}";
    let directory = TestDirectory::with_files(&[(
        "c.yaml",
        &format!("read: {read}\nfields: {{n: {{type: float, min: 5}}}}"),
    )]);
    directory.write_file("in.csv", b"Report\nn;name;_source\n1,5;Ren\xe9;web\nEND\n");
    directory.run_check("in.csv", &["--rejects=bad.csv"]).assert_exit(1, "1 invalid");
    directory.write_file("bad.csv", directory.read_file("bad.csv").replace("1,5", "6,5"));
    assert_eq!(
        directory.read_clean_records("bad.csv"),
        "{\"n\":6.5,\"name\":\"René\",\"_source\":\"web\"}\n"
    );
}
