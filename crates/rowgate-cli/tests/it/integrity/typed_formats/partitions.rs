//! `key=value` directories become fields.

use serde_json::json;

use super::fixtures::{WRITABLE_FORMATS, convert_records, read_records};
use crate::{harness::TestDirectory, servers::get_bucket_url};

const CONTRACT: &str =
    "fields: {id: {type: int, min: 1}, region: string, year: {type: int, required: true}}";

fn write_record(directory: &TestDirectory, location: &str, id: i32) {
    convert_records(directory, "fields: {id: int}", &format!("{{\"id\":{id}}}"), location);
}

fn assert_directories_become_fields(root: &str, format: &str) {
    let directory = TestDirectory::with_files(&[("c.yaml", CONTRACT)]);

    for (id, partition) in [
        (1, "region=__HIVE_DEFAULT_PARTITION__/year=2025"),
        (2, "region=north%20east%2F%22a%22/year=2026"),
        (-3, "region=west/year=2027"),
    ] {
        let location = format!("{root}/{partition}/a.{format}");
        if format == "xml" {
            directory.write_file(&location, format!("<r><id>{id}</id></r>"));
        } else {
            write_record(&directory, &location, id);
        }
    }

    for (clean, rejects) in [("csv", "jsonl"), ("parquet", "csv")] {
        let outputs = format!("--threshold 0 --out clean.{clean} --rejects rejects.{rejects}");
        directory
            .run(&format!("check {root}/ -c c.yaml {outputs}"))
            .assert_exit(0, "2 valid, 1 invalid");
    }

    assert_eq!(
        directory.read_file("clean.csv"),
        "id,region,year\n1,,2025\n2,\"north east/\"\"a\"\"\",2026\n"
    );

    let expected = json!([
        {"id": 1, "region": null, "year": 2025},
        {"id": 2, "region": "north east/\"a\"", "year": 2026},
    ]);
    assert_eq!(read_records(&directory, "clean.parquet"), expected, "{format}");
    assert!(
        directory.read_file("rejects.jsonl").contains(r#""region":"west","year":2027"#),
        "{format}"
    );
    directory
        .write_file("corrected.csv", directory.read_file("rejects.csv").replacen("-3", "3", 1));

    let expected = json!([{"id": 3, "region": "west", "year": 2027}]);
    assert_eq!(read_records(&directory, "corrected.csv"), expected, "{format}");
}

#[test]
fn directories_become_fields_in_every_format() {
    for format in WRITABLE_FORMATS.into_iter().chain(["xml"]) {
        assert_directories_become_fields("sales", format);
    }
}

define_tests!(directories_become_fields_in_an_object_store: with_s3);
fn directories_become_fields_in_an_object_store() {
    let bucket = get_bucket_url();

    for format in ["csv", "jsonl", "parquet"] {
        assert_directories_become_fields(&format!("{bucket}/source=x/sales-{format}"), format);
    }
}

#[test]
fn only_directories_below_the_input_path_become_fields() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {id: int}")]);
    directory.write_file("a=1/b=2/plain/_c=3/d=4.csv", "id\n1\n");

    for (input, expected) in [
        ("a=1", json!({"id": 1, "b": "2", "_c": "3"})),
        ("./a=1/b=2/", json!({"id": 1, "_c": "3"})),
        ("./a=1/b=*/plain/_c=3/*.csv", json!({"id": 1, "b": "2", "_c": "3"})),
        ("**/*.csv", json!({"id": 1, "a": "1", "b": "2", "_c": "3"})),
        ("a=1/b=2/plain/_c=3/*.csv", json!({"id": 1})),
        ("a=1/b=2/plain/_c=3/d=4.csv", json!({"id": 1})),
    ] {
        assert_eq!(read_records(&directory, input), json!([expected]), "{input}");
    }
}

#[test]
fn diff_infer_and_references_read_partition_fields() {
    for format in ["csv", "jsonl", "parquet"] {
        let rule = "- references: {fields: [id, region], in: eu/}";
        let directory =
            TestDirectory::with_files(&[("c.yaml", &format!("{CONTRACT}\nrules:\n{rule}"))]);
        write_record(&directory, &format!("eu/region=eu/year=2026/a.{format}"), 1);
        write_record(&directory, &format!("us/region=us/year=2026/a.{format}"), 1);
        directory.run("diff eu/ us/ --key id --out d.csv").assert_exit(1, "region");
        directory.run("diff eu/ us/ --key id --where year=2026 --ignore region").assert_exit(0, "");

        for flat_format in ["jsonl", "parquet"] {
            directory
                .run(&format!("check eu/ -c c.yaml --out flat.{flat_format}"))
                .assert_exit(0, "");
            directory.run(&format!("diff eu/ flat.{flat_format} --key id")).assert_exit(0, "");
        }

        directory.run("check us/ -c c.yaml").assert_exit(1, "0 valid, 1 invalid");

        let inferred = directory.run("infer eu/").assert_exit(0, "region:").stdout;
        let year_line = inferred.lines().find(|line| line.contains("year:")).unwrap();
        assert!(year_line.contains("int"), "{format}: {inferred}");
    }
}

#[test]
fn values_are_untyped_text_in_every_format() {
    let contract =
        "coerce: false\nfields: {id: int, year: int, day: {type: date, format: '%Y%m%d'}}";

    for format in ["csv", "jsonl", "avro"] {
        let directory = TestDirectory::with_files(&[("c.yaml", contract)]);
        write_record(&directory, &format!("in/year=2026/day=20260701/a.{format}"), 1);
        assert_eq!(
            read_records(&directory, "in"),
            json!([{"id": 1, "year": 2026, "day": "2026-07-01"}])
        );
    }
}

#[test]
fn column_of_the_same_name_must_agree_with_its_directory() {
    let contract = "fields: {month: int, active: bool, at: timestamp}";
    let record = json!({"month": 7, "active": true, "at": "2026-07-01T10:00:00Z"});

    for format in ["csv", "jsonl", "parquet"] {
        let directory = TestDirectory::with_files(&[("c.yaml", contract)]);

        for partition in
            ["same/month=07/active=True/at=2026-07-01%2010%3A00%3A00", "other/month=08"]
        {
            convert_records(
                &directory,
                contract,
                &record.to_string(),
                &format!("{partition}/a.{format}"),
            );
        }

        assert_eq!(read_records(&directory, "same"), json!([record]));
        directory
            .run_check("other", &[])
            .assert_exit(2, "`month` differs from the value of its `month=` directory");
    }
}

#[test]
fn ambiguous_directory_names_are_refused() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {id: int}")]);
    directory.write_file("twice/a=1/a=2/a.csv", "id\n1\n");
    directory.write_file("bytes/a=%ff/a.csv", "id\n1\n");
    directory.run_check("twice", &[]).assert_exit(2, "partition key `a` has conflicting values");
    directory.run_check("bytes", &[]).assert_exit(2, "`a=%ff` is not valid UTF-8");
}

#[test]
fn unparsed_record_keeps_its_line_and_stays_rejected_on_replay() {
    for (format, text) in [("csv", "id\n1\n2,3\n"), ("jsonl", "\n{\"id\":1}\n{\"id\":\n")] {
        let directory = TestDirectory::with_files(&[("c.yaml", "fields: {id: int, day: int}")]);
        directory.write_file(&format!("in/day=1/a.{format}"), text);
        let rejects = format!("rejects/run=1/a.{format}");
        directory.write_file(&rejects, "");
        directory
            .run_check("in", &["--rejects", &rejects])
            .assert_exit(1, &format!("a.{format}:3"));
        directory.run_check("rejects", &[]).assert_exit(1, "0 valid, 1 invalid");
    }
}

#[test]
fn numeric_value_ignores_the_separators_of_the_files() {
    let contract = "read: {decimal: ',', thousands: '.'}\nfields: {n: int, kg: float}";
    let directory = TestDirectory::with_files(&[("c.yaml", contract)]);
    directory.write_file("data/kg=1.234/a.csv", "n\n1.000\n");
    directory.write_file("data/kg=1.234/b.jsonl", "{\"n\":2}\n");
    assert_eq!(
        directory.read_clean_records("data"),
        "{\"n\":1000,\"kg\":1.234}\n{\"n\":2,\"kg\":1.234}\n"
    );
}
