//! `--report`, for each command and in each format.

use crate::harness::TestDirectory;

const ALL_REPORTS: &str = "--report r.html --report r.xml --report r.md --report r.json";

#[test]
fn values_are_escaped_and_sensitive_values_are_omitted() {
    let contract = "fields: {n: int, pin: {type: int, sensitive: true}}\nrules: [{field: n, max: 1, severity: warning}]";
    let directory = TestDirectory::with_files(&[
        ("c.yaml", contract),
        ("in.csv", "n,pin,extra\n<b>]]>`|@a\u{1},1234,private\n2,secret,private\n1,2,3,secret\n"),
    ]);
    let output =
        directory.run(&format!("check in.csv -c c.yaml --json {ALL_REPORTS}")).assert_exit(1, "");
    assert_eq!(directory.read_file("r.json"), output.stdout);
    assert!(directory.read_file("r.html").contains("<mark>&lt;b&gt;]]&gt;`|@a\\u{1}</mark>"));
    assert!(directory.read_file("r.md").contains("**`` <b>]]>`\\|@a\\u{1} ``**"));

    for report in ["r.html", "r.xml", "r.md"].map(|name| directory.read_file(name)) {
        assert!(
            ["1234", "secret", "private"].iter().all(|value| !report.contains(value)),
            "{report}"
        );
    }

    directory.write_file(
        "cases.yaml",
        "fields: {name: string, failure: {}}\nrules: [{dataset: count(*) = 5}]",
    );
    let cases = directory
        .run("check r.xml#testcase -c cases.yaml --out=-?format=jsonl")
        .assert_exit(0, "")
        .stdout;
    assert_eq!(cases.lines().filter(|case| case.contains("\"failure\"")).count(), 4, "{cases}");
}

#[test]
fn passing_run_has_no_failed_test_case_and_reports_reject_clusters() {
    let rows: String =
        (1..=10_000).map(|n| if (9_001..=9_100).contains(&n) { "x\n" } else { "1\n" }).collect();
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: int}\nthreshold: 0.99"),
        ("in.csv", &format!("n\n{rows}")),
    ]);
    directory.run(&format!("check in.csv -c c.yaml {ALL_REPORTS}")).assert_exit(0, "");
    assert!(
        !directory.read_file("r.xml").contains("<failure")
            && directory
                .read_file("r.md")
                .contains("| tolerated | `n.type` | `100 of 10,000 records` | 99% | 99% |")
    );
    assert!(directory.read_file("r.html").contains("88% of them lie in records 8,961 to 9,088"));
}

#[test]
fn error_replaces_a_stale_report_and_no_input_is_overwritten() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: int}"),
        ("in.json", r#"{"n":1}"#),
        ("r.md", "PASSED"),
    ]);
    directory.run("check absent.csv -c c.yaml --report r.md").assert_exit(2, "");
    assert!(directory.read_file("r.md").starts_with("## ERROR"));
    directory.run("check *.json -c c.yaml --report in.json").assert_exit(2, "would overwrite");
    directory.run("check in.json -c c.yaml --report r.pdf --out out.csv").assert_exit(2, ".html");
    assert_eq!(directory.list_file_names(), ["c.yaml", "in.json", "r.md"]);
}

#[test]
fn diff_reconcile_and_run_write_reports() {
    let directory = TestDirectory::with_files(&[
        ("a.csv", "id,v\n1,x\n2,y\n"),
        ("b.csv", "id,v\n1,z\n"),
        ("d.yaml", "validations: [{code: COUNT, kind: row_count, left: a.csv, right: b.csv}]"),
        (
            "p.yaml",
            "stages: [{id: gate, component: check, config: {data: a.csv, contract: {fields: {v: int}}}}]",
        ),
    ]);
    directory.run("apply d.yaml").assert_exit(0, "");

    for (command, expected_text) in [
        ("diff a.csv b.csv --key id", "column v"),
        ("reconcile COUNT", "2 on the left, 1 on the right"),
        ("run p.yaml", "v not convertible"),
    ] {
        directory.run(&format!("{command} {ALL_REPORTS}")).assert_exit(1, "");
        assert!(
            ["r.html", "r.xml", "r.md"]
                .iter()
                .all(|name| directory.read_file(name).contains(expected_text)),
            "{command}"
        );
        assert!(directory.read_file("r.json").starts_with(r#"{"status":"failed""#));
    }
}

#[test]
fn report_cannot_overwrite_an_indirect_input() {
    let input_files = [("ids.json", r#"[{"id":1}]"#), ("base.json", r#"{"fields":{"id":"int"}}"#)];
    let directory = TestDirectory::with_files(&input_files);
    directory.write_file("in.jsonl", r#"{"id":1}"#);
    directory.write_file(
        "c.yaml",
        "extends: base.json\nrules: [{references: {fields: [id], in: ids.json}}]",
    );
    directory.write_file("p.yaml", "stages: [{id: q, component_type: sql, config: {tables: {t: ids.json}, query: select * from t}}]");

    for job in [
        "check in.jsonl -c c.yaml --report ids.json",
        "check in.jsonl -c c.yaml --report base.json",
        "run p.yaml --report ids.json",
    ] {
        directory.run(job).assert_exit(2, "--report would overwrite");

        for (name, text) in input_files {
            assert_eq!(directory.read_file(name), text);
        }
    }
}
