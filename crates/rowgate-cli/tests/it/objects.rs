//! Object stores, and file gates whose schemas are in a bucket.

use std::process::Command;

use crate::{
    harness::{TestDirectory, run_command},
    servers::{PASSWORD, get_bucket_url, get_server_variable},
};

/// Uploads an object with curl, independently of Rowgate's client.
fn put_object(path: &str, text: &str) {
    let url = format!("{}/{path}", get_server_variable("AWS_ENDPOINT_URL"));
    let signing_arguments = [
        "-sf",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-H",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
    ];
    run_command(Command::new("curl").args(signing_arguments).args([
        "-u",
        &format!("rowgate:{PASSWORD}"),
        "-X",
        "PUT",
        "--data-raw",
        text,
        &url,
    ]))
    .assert_exit(0, "");
}

define_tests!(globs_prefixes_and_contracts_resolve_in_a_bucket: with_s3);
fn globs_prefixes_and_contracts_resolve_in_a_bucket() {
    let bucket = get_bucket_url();

    for (path, text) in [
        ("day/a.csv", "n\n1\n"),
        ("day/b.csv", "n\n-2\n"),
        ("day/_SUCCESS", ""),
        ("rules/c.yaml", "extends: ../base.yaml"),
        ("base.yaml", "fields: {n: {type: int, min: 0}}"),
    ] {
        put_object(&format!("lake/{path}"), text);
    }

    let directory = TestDirectory::new();

    for input in ["day", "day/", "d*/?.csv"] {
        directory
            .run(&format!("check {bucket}/{input} -c {bucket}/rules/c.yaml"))
            .assert_exit(1, "s3://lake/day/b.csv:2");
    }

    directory
        .run(&format!("check {bucket}/day/*.json -c {bucket}/base.yaml"))
        .assert_exit(2, "no input files match");
}

define_tests!(multipart_and_empty_uploads_round_trip: with_s3);
fn multipart_and_empty_uploads_round_trip() {
    let bucket = get_bucket_url();
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {s: string}\nallow_empty: true")]);

    for data in [format!("{{\"s\":\"{}\"}}\n", "x".repeat(1 << 20)).repeat(18), String::new()] {
        directory.write_file("in.jsonl", &data);
        directory
            .run_check("in.jsonl", &["--out", &format!("{bucket}/parts.jsonl")])
            .assert_exit(0, "");
        assert!(directory.read_clean_records(&format!("{bucket}/parts.jsonl")) == data);
    }
}

define_tests!(missing_bucket_or_invalid_credentials_are_an_error: with_s3);
fn missing_bucket_or_invalid_credentials_are_an_error() {
    let bucket = get_bucket_url();
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {n: int}"), ("in.csv", "n\n1\n")]);
    directory
        .run_check("s3://gone/in.csv", &[])
        .assert_exit(2, "s3://gone/in.csv: The specified bucket does not exist");
    directory
        .run_check("in.csv", &["--out", "s3://gone/out.csv", "--rejects", "bad.csv"])
        .assert_exit(2, "s3://gone/out.csv");
    run_command(
        directory
            .build_command(&format!("check {bucket}/x.csv -c c.yaml"))
            .env("AWS_SECRET_ACCESS_KEY", "wrong"),
    )
    .assert_exit(2, "signature");
    assert_eq!(directory.list_file_names(), ["c.yaml", "in.csv"]);
}

define_tests!(file_gate_reads_its_schema_from_the_environment_bucket: with_s3);
fn file_gate_reads_its_schema_from_the_environment_bucket() {
    put_object(
        "test-config/validation-schema/item.json",
        r#"{"properties": {"n": {"$ref": "n.json"}}}"#,
    );
    put_object("test-config/validation-schema/n.json", r#"{"minimum": 0}"#);
    put_object(
        "test-config/validation-schema/item.xsd",
        r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="n" type="unsignedByte"/></schema>"#,
    );

    for (format, schema, valid, invalid) in [
        ("JSON", "item.json", "{\"n\":1}\n{\"n\":2}", "[{\"n\":1},\n{\"n\":-1}]"),
        ("XML", "item.xsd", "<n>1</n>", "\n<n>-1</n>"),
    ] {
        let gate = serde_json::json!({"pipelineName": "items", "sourceFileFormat": format, "dataQuality": {"validationSchema": schema}});
        let directory = TestDirectory::with_files(&[
            ("c.yaml", &gate.to_string()),
            ("good.dat", valid),
            ("bad.dat", invalid),
        ]);
        run_command(
            directory.build_command("check good.dat -c c.yaml").env("ROWGATE_ENVIRONMENT", "test"),
        )
        .assert_exit(0, "PASSED items");
        directory.run_check("bad.dat", &["--environment", "test"]).assert_exit(1, "bad.dat:2");
        run_command(
            directory.build_command("check good.dat -c c.yaml").env_remove("ROWGATE_ENVIRONMENT"),
        )
        .assert_exit(2, "--environment");
    }
}
