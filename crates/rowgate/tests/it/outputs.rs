//! The contents of output files, and how they are committed.

use std::fs;

use crate::harness::Job;

const NON_NEGATIVE_CONTRACT: &str = "fields: {n: {type: int, min: 0}}";

#[test]
fn field_in_the_last_record_gets_its_column() {
    let data = "{\"n\":1}\n{\"b\":\"x,y\",\"n\":2}\n{\"n\":-1,\"_raw\":0}\n{\"a\":[1],\"b\":\"\",\"n\":3}\n[4]\n";

    for chunk_bytes in [1, 30, 999] {
        let output = Job::new(NON_NEGATIVE_CONTRACT, "in.jsonl", data, "csv")
            .with_chunking(chunk_bytes, 2)
            .run();
        assert_eq!(output.clean, "n,b,a\n1,,\n2,\"x,y\",\n3,\"\",[1]\n");
        assert_eq!(
            output.rejects,
            "n,_raw,error_reason,__raw\n-1,0,n below 0,\n,,not a JSON object,[4]\n"
        );
    }
}

#[test]
fn rejects_keep_the_original_header_and_cells() {
    let contract =
        "fields: {n: {type: int, min: 0}, s: {type: string, normalize: [upper], default: x}}";
    let output = Job::new(contract, "in.csv", "S;N\na,b;-01\n;-2\nshort\n", "csv").run();
    assert_eq!(
        output.rejects,
        "S,N,error_reason,_raw\n\"a,b\",-01,n below 0,\n,-2,n below 0,\n,,has 1 cell where the header has 2,short\n"
    );
}

#[test]
fn json_array_output_is_well_formed_for_any_record_count() {
    for (data, clean) in [("n\n-1\n", "[]\n"), ("n\n-1\n1\n2\n", "[\n{\"n\":1},\n{\"n\":2}\n]\n")] {
        assert_eq!(
            Job::new(NON_NEGATIVE_CONTRACT, "in.csv", data, "json").with_chunking(1, 2).run().clean,
            clean
        );
    }
}

#[test]
fn single_null_column_is_still_a_row() {
    assert_eq!(
        Job::new(NON_NEGATIVE_CONTRACT, "in.jsonl", "{\"n\":null}\n", "csv").run().clean,
        "n\n\"\"\n"
    );
}

#[test]
fn several_inputs_are_one_data_set() {
    let mut job = Job::new("fields: {n: {type: int, unique: true}}", "a.csv", "n,x\n1,p\n", "tsv");
    job.write_file("b.jsonl", "{\"y\":true,\"n\":2}\n{\"n\":1}\n");
    job.check.inputs.push(job.resolve_location("b.jsonl"));

    let output = job.run();
    assert_eq!(output.clean, "n\tx\ty\n1\tp\t\n2\t\ttrue\n");
    assert!(
        output.violations.starts_with(r#"{"source":"b.jsonl","line":2,"record":2,"field":"n""#),
        "{}",
        output.violations
    );
}

#[test]
fn input_without_the_declared_fields_fails_among_valid_inputs() {
    let mut job = Job::new(NON_NEGATIVE_CONTRACT, "a.csv", "n\n1\n", "csv");
    job.write_file("empty.csv", "");
    job.write_file("wrong.jsonl", "{\"z\":1}");
    job.check.inputs.extend(["empty.csv", "wrong.jsonl"].map(|name| job.resolve_location(name)));

    let output = job.run();
    assert!(
        output.format_problems().contains("wrong.jsonl (found: z)")
            && output.result.notes[0].ends_with("empty.csv")
    );
}

#[cfg(unix)]
#[test]
fn commit_keeps_symlinks_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let job = Job::new(NON_NEGATIVE_CONTRACT, "in.csv", "n\n1\n", "csv");
    job.write_file("real/data.csv", "yesterday");
    fs::set_permissions(job.resolve_path("real/data.csv"), fs::Permissions::from_mode(0o640))
        .unwrap();
    symlink("real/data.csv", job.resolve_path("clean.csv")).unwrap();
    assert_eq!(job.run().clean, "n\n1\n");
    assert!(job.resolve_path("clean.csv").is_symlink());
    assert_eq!(
        job.resolve_path("real/data.csv").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn conflicting_or_unwritable_outputs_are_refused() {
    for (name, expected_text) in [
        ("link.csv", "overwrite"),
        ("contract.yaml", "overwrite"),
        ("./clean.csv", "both refer to"),
        ("no/r.csv", "the parent directory does not exist"),
    ] {
        let mut job = Job::new(NON_NEGATIVE_CONTRACT, "in.csv", "n\n1\n", "csv");
        fs::hard_link(job.resolve_path("in.csv"), job.resolve_path("link.csv")).unwrap();
        job.check.rejects = Some(job.resolve_location(name));
        assert!(job.expect_error().contains(expected_text), "{}", job.expect_error());
        assert_eq!(fs::read_dir(job.directory.path()).unwrap().count(), 3);
    }
}

#[test]
fn blocks_encoded_in_parallel_keep_their_order() {
    let data: String = (0..9_000).map(|n| format!("{{\"n\":{n},\"s\":\"{n:01000}\"}}\n")).collect();
    let contract = "fields: {n: int, s: string}";

    for format in ["avro", "parquet"] {
        let mut job = Job::new(contract, "in.jsonl", &data, format).with_chunking(100_000, 2);
        job.check.resources.memory = Some("32MB".parse().unwrap());
        job.run();

        let name = format!("in.{format}");
        let written_path = job.resolve_path(&format!("clean.{format}"));
        let reread_job = Job::new(contract, &name, std::fs::read(written_path).unwrap(), "jsonl");
        assert!(reread_job.run().clean == data, "{format}");
    }
}
