//! Tests that run against every file format and connector.

use std::io::Write;

use crate::{harness::TestDirectory, servers::Backend};

test_each_backend!(every_type_round_trips);
fn every_type_round_trips(backend: Backend) {
    let contract = "fields: {i: int, f: float, d: 'decimal(30,2)', b: bool, s: string, day: date, t: time, at: timestamp,
  tags: {items: int}, home: {fields: {zip: string}}}";
    let data = r#"{"i":-9223372036854775808,"f":0.1,"d":12345678901234567890.12,"b":true,"s":"=1+'é\"\\\n,🙂","day":"9999-12-31","t":"23:59:59.000001","at":"0001-01-01T00:00:00.500Z","tags":[1,null],"home":{"zip":"01"},"x":"0042"}
{"i":0,"f":null,"d":-0.01,"b":false,"s":null,"day":null,"t":null,"at":null,"tags":[],"home":null,"x":null}
"#;
    let directory = TestDirectory::with_files(&[("c.yaml", contract), ("in.jsonl", data)]);

    for location in backend.list_locations(&directory, "types") {
        directory.run_check("in.jsonl", &["--out", &location]).assert_exit(0, "");
        // MySQL's `datetime` has no time zone.
        assert_eq!(
            directory.read_clean_records(&location).replace(".500\"", ".500Z\""),
            data,
            "{location}"
        );
    }
}

test_each_backend!(field_that_appears_only_in_the_last_record_is_kept);
fn field_that_appears_only_in_the_last_record_is_kept(backend: Backend) {
    let data = "{\"n\":1}\n".repeat(40_000) + "{\"n\":2,\"late\":\"x\"}\n";
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {n: int}"), ("in.jsonl", &data)]);

    for location in backend.list_locations(&directory, "late") {
        directory.run_check("in.jsonl", &["--out", &location]).assert_exit(0, "");

        let records = directory.read_clean_records(&location);
        assert!(
            records.ends_with("{\"n\":2,\"late\":\"x\"}\n") && records.lines().count() == 40_001,
            "{location}"
        );
    }
}

test_each_backend!(rejects_keep_values_of_the_wrong_type);
fn rejects_keep_values_of_the_wrong_type(backend: Backend) {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: int}"),
        ("any.yaml", "name: any"),
        ("in.jsonl", "{\"n\":\"x\"}\n{oops\n"),
    ]);

    for location in backend.list_locations(&directory, "rejects") {
        directory.run_check("in.jsonl", &["--rejects", &location]).assert_exit(1, "2 rejects");

        let rejects =
            directory.run(&format!("check {location} -c any.yaml --out=-?format=jsonl")).stdout;
        assert!(
            rejects.starts_with(r#"{"n":"x","error_reason":"n not convertible to int""#)
                && rejects.contains(r#""_raw":"{oops""#),
            "{location}: {rejects}"
        );
    }
}

test_each_backend!(failed_or_killed_run_leaves_the_output_unchanged);
fn failed_or_killed_run_leaves_the_output_unchanged(backend: Backend) {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: int}"),
        ("old.csv", "n\n7\n"),
        ("bad.csv", "n\n1\nx\n"),
    ]);

    for location in backend.list_locations(&directory, "kept") {
        let replace = if location.contains('#') { " --mode replace" } else { "" };
        directory.run_check("old.csv", &["--out", &location]).assert_exit(0, "");
        directory
            .run(&format!("check bad.csv -c c.yaml --out {location}{replace}"))
            .assert_exit(1, "was not written");

        let mut child = directory
            .build_command(&format!("check - --format csv -c c.yaml --out {location}{replace}"))
            .spawn()
            .unwrap();
        // This exceeds the pipe buffer, so most rows have been loaded when the write returns.
        let rows = "n\n".to_owned() + &"1234567\n".repeat(50_000);
        child.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(directory.read_clean_records(&location), "{\"n\":7}\n", "{location}");
    }
}

test_each_backend!(rules_and_spilled_keys_work_on_any_source);
fn rules_and_spilled_keys_work_on_any_source(backend: Backend) {
    let data: String =
        (0..9000).map(|n| format!("{},k{n},2025-01-0{}\n", n % 8999, n % 9 + 1)).collect();
    let directory = TestDirectory::with_files(&[("in.csv", &format!("n,s,day\n{data}"))]);

    for location in backend.list_locations(&directory, "rules") {
        directory.write_file("c.yaml", "fields: {n: int, s: string, day: date}");
        directory.run_check("in.csv", &["--out", &location]).assert_exit(0, "");

        let contract = format!(
            "fields: {{n: {{type: int, unique: true}}, day: date}}
rules: [{{references: {{fields: [n], in: '{location}'}}}}, {{check: day < '2025-01-09' or n > 0}}]"
        );
        directory.write_file("c.yaml", contract);
        directory
            .run_check(&location, &["--memory", "1KB", "--rejects", "bad.csv"])
            .assert_exit(1, "8,999 valid, 1 invalid");
        assert!(
            directory
                .read_file("bad.csv")
                .contains("\n0,k8999,2025-01-09,duplicate n; failed check"),
            "{location}"
        );
    }
}

#[test]
fn truncated_file_is_an_error() {
    let data: String = (0..30_000).map(|n| format!("{{\"n\":{}}}\n", n * 7919 % 30_011)).collect();
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {n: int}"), ("in.jsonl", &data)]);

    for name in ["a.csv.gz", "a.jsonl.zst", "a.parquet", "a.avro", "a.xlsx"] {
        directory.run_check("in.jsonl", &["--out", name]).assert_exit(0, "");

        let bytes = std::fs::read(directory.path().join(name)).unwrap();

        for length in [0, bytes.len() / 2, bytes.len() - 3] {
            directory.write_file(name, &bytes[..length]);
            let output = directory.run_check(name, &["--out", "clean.csv"]);
            assert!(
                output.status == Some(2) && output.stderr.contains(name)
                    || length == 0 && output.status == Some(1),
                "{name} at {length}: {}",
                output.stdout
            );
        }
    }

    assert!(!directory.contains_file("clean.csv"));
}

#[test]
fn directories_and_globs_are_one_dataset() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {n: {type: int, unique: true}}")]);

    for (name, text) in [
        ("in/b.csv", "n\n2\n"),
        ("in/a/c.jsonl", "{\"n\":1}"),
        ("in/_SUCCESS", ""),
        ("in/.b.crc", ""),
    ] {
        directory.write_file(name, text);
    }

    assert_eq!(directory.read_clean_records("in"), "{\"n\":1}\n{\"n\":2}\n");
    directory.write_file("in/a/d.csv", "n\n2\n");
    directory.run_check("in/**/*.csv", &[]).assert_exit(1, "in/b.csv:2");
    directory.write_file("in/notes.txt", "");
    directory.run_check("in", &[]).assert_exit(2, "in/notes.txt");
}

#[test]
fn typed_format_refuses_a_lossy_write() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {o: {fields: {a: int}}, at: timestamp}")]);

    for (record, name, expected_text) in [
        (r#"{"o":{"a":1,"b":2}}"#, "o.parquet", "o.b is not in the contract"),
        (r#"{"at":"2025-01-01T00:00:00.0000001Z"}"#, "o.parquet", "finer than"),
        (r#"{"o":null,"a b":1}"#, "o.avro", "does not allow the name"),
        (&format!(r#"{{"o":null,"s":"{}"}}"#, "x".repeat(40_000)), "o.xlsx", "32,767"),
    ] {
        directory.write_file("in.jsonl", record);
        directory.run_check("in.jsonl", &["--out", name]).assert_exit(1, expected_text);
        assert_eq!(directory.list_file_names(), ["c.yaml", "in.jsonl"]);
    }
}
