//! Delta Lake, Iceberg and Hudi tables are refused, and uncommitted files are not read.

use serde_json::json;

use super::fixtures::{convert_records, get_path, read_records};
use crate::{harness::TestDirectory, servers::get_bucket_url};

const CONTRACT: &str = "fields: {id: int}";

fn write_record(directory: &TestDirectory, location: &str, id: u32) {
    convert_records(directory, CONTRACT, &format!("{{\"id\":{id}}}"), location);
}

fn assert_tables_are_refused(root: &str) {
    let directory = TestDirectory::with_files(&[("c.yaml", CONTRACT)]);

    for (name, metadata_file) in [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-5e1c7a52-0c3b-4f0e-9d11-7e21d4f6a953.metadata.json"),
        ("Hudi", ".hoodie/schema.json"),
    ] {
        let parent = format!("{root}/{name}");
        let table = format!("{parent}/orders");

        for file in [metadata_file, "data/day=1/a.parquet", "data/day=1/b.parquet"] {
            write_record(&directory, &format!("{table}/{file}"), 1);
        }

        for input in [
            table.clone(),
            format!("{parent}/"),
            format!("{table}/data/day=1/"),
            format!("{table}/data/day=1/*.parquet"),
            format!("{parent}/**/*.parquet"),
            format!("{table}/data/day=1/a.parquet {table}/data/day=1/b.parquet"),
        ] {
            let output = directory
                .run(&format!("check {input} -c c.yaml"))
                .assert_exit(2, "is not supported");
            let (location, reason) = output.stderr.split_once(" is a").unwrap();
            assert!(location.trim_end_matches('/').ends_with("/orders"), "{input}: {location}");
            assert!(reason.contains(name), "{input}: {reason}");
        }

        let one_file = format!("{table}/data/day=1/a.parquet");
        assert_eq!(read_records(&directory, &one_file), json!([{"id": 1}]));
    }

    // A sibling table or an ordinary `metadata` directory does not prevent the read.
    write_record(&directory, &format!("{root}/Delta/plain/a.parquet"), 2);
    write_record(&directory, &format!("{root}/Delta/metadata/plain.metadata.json"), 3);
    assert_eq!(read_records(&directory, &format!("{root}/Delta/p*/*.parquet")), json!([{"id": 2}]));
}

#[test]
fn local_tables_are_refused_by_name() {
    assert_tables_are_refused("lake");
}

define_tests!(tables_in_an_object_store_are_refused_by_name: with_s3);
fn tables_in_an_object_store_are_refused_by_name() {
    let bucket = get_bucket_url();
    assert_tables_are_refused(&format!("{bucket}/tables"));
}

#[test]
fn table_is_refused_through_a_link_and_from_inside() {
    let directory = TestDirectory::with_files(&[("c.yaml", CONTRACT)]);
    directory.write_file("orders/_delta_log/0.json", "{}");
    write_record(&directory, "orders/day=1/a.parquet", 1);
    std::os::unix::fs::symlink("orders/day=1", get_path(&directory, "link")).unwrap();
    directory.run("infer link").assert_exit(2, "orders is a Delta Lake table");

    let mut command = directory.build_command("diff *.parquet a.parquet");
    crate::harness::run_command(command.current_dir(get_path(&directory, "orders/day=1")))
        .assert_exit(2, "orders is a Delta Lake table");
}

fn assert_uncommitted_files_are_skipped(root: &str) {
    let directory = TestDirectory::with_files(&[("c.yaml", CONTRACT)]);

    for (id, file) in [(1, "a/part.csv"), (2, "_temporary/0/part.csv"), (3, "a/_2026.csv")] {
        write_record(&directory, &format!("{root}/{file}"), id);
    }

    write_record(&directory, &format!("{root}/a/_SUCCESS"), 4);

    for (pattern, expected) in [
        ("", json!([{"id": 1}])),
        ("**/part.csv", json!([{"id": 1}])),
        ("a/*", json!([{"id": 3}, {"id": 1}])),
        ("_temporary/*/*.csv", json!([{"id": 2}])),
        ("_t*/**/*.csv", json!([{"id": 2}])),
    ] {
        assert_eq!(read_records(&directory, &format!("{root}/{pattern}")), expected, "{pattern}");
    }
}

#[test]
fn local_glob_skips_uncommitted_files() {
    assert_uncommitted_files_are_skipped("./job");
}

define_tests!(object_glob_skips_uncommitted_files: with_s3);
fn object_glob_skips_uncommitted_files() {
    let bucket = get_bucket_url();
    assert_uncommitted_files_are_skipped(&format!("{bucket}/uncommitted"));
}
