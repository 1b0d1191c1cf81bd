//! Aggregates that buffer their input values stay within `--memory`, or are refused.

use super::run_with_data_limit;
use crate::harness::{TestDirectory, run_command};

const ROW_COUNT: usize = 150_000;
const REFUSAL: &str = "exceeds a quarter of --memory";

fn create_directory() -> TestDirectory {
    let rows: String = (0..ROW_COUNT).map(|id| format!("{id},same,{}\n", id % 50)).collect();
    TestDirectory::with_files(&[("in.csv", &format!("id,constant,bucket\n{rows}"))])
}

fn write_contract(directory: &TestDirectory, rule: &str) {
    let fields = "fields: {id: int, constant: string, bucket: int}";
    directory.write_file("c.yaml", format!("{fields}\nrules: [{{{rule}}}]"));
}

#[test]
fn aggregate_over_the_memory_limit_is_refused() {
    let directory = create_directory();

    for rule in [
        "dataset: count(distinct id) > 0",
        "dataset: median(id) > 0, severity: warning",
        "dataset: cardinality(array_agg(id)) > 0",
        "dataset: count(distinct id) > 0, group_by: [constant]",
    ] {
        write_contract(&directory, rule);
        run_with_data_limit(&directory, "check in.csv -c c.yaml --memory 4MB --out clean.csv")
            .assert_exit(2, REFUSAL);
        assert_eq!(directory.list_file_names(), ["c.yaml", "in.csv"]);
    }
}

#[test]
fn aggregate_within_the_memory_limit_is_exact() {
    let directory = create_directory();

    for (rule, memory) in [
        ("dataset: count(distinct id) = 150000 and median(id) between 74999 and 75000", "256MB"),
        ("dataset: count(distinct id) = 3000, group_by: [bucket]", "4MB"),
        ("dataset: count(distinct bucket) = 50", "4MB"),
    ] {
        write_contract(&directory, rule);
        run_with_data_limit(&directory, &format!("check in.csv -c c.yaml --memory {memory}"))
            .assert_exit(0, "");
    }
}

#[test]
fn reconcile_refuses_an_aggregate_over_the_memory_limit() {
    let directory = create_directory();
    let validation =
        "{code: IDS, kind: aggregate, left: in.csv, right: in.csv, measures: [count(distinct id)]}";
    directory.write_file("etl.yaml", format!("validations: [{validation}]"));
    directory.run("apply etl.yaml").assert_exit(0, "");
    run_with_data_limit(&directory, "reconcile IDS --memory 4MB").assert_exit(2, REFUSAL);
}

#[test]
fn stream_refuses_an_aggregate_over_the_memory_limit() {
    let directory = create_directory();
    write_contract(&directory, "dataset: count(distinct id) > 0");

    let arguments = "check - --format csv -c c.yaml --window 1h --memory 4MB";
    let input = std::fs::File::open(directory.path().join("in.csv")).unwrap();
    run_command(directory.build_command(arguments).stdin(input)).assert_exit(2, REFUSAL);
}
