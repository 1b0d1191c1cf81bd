//! Rejects replay to the values of the input, and are safe to open in a spreadsheet.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use super::{parse_lines, split_records};
use crate::{harness::TestDirectory, servers::open_sqlite};

const EUROPEAN: &str = "read: {decimal: ',', thousands: '.'}
fields: {kg: 'decimal(10,3)', q: {type: int, min: 0}}";

/// Writes the rejects of `input` to `rejects`, replaces `-1` with `1`, and returns the replayed
/// records.
#[track_caller]
fn correct_and_replay(directory: &TestDirectory, input: &str, rejects: &str) -> String {
    directory.run_check(input, &["--rejects", rejects]).assert_exit(1, "");

    let corrected = directory.read_file(rejects).replace("-1,", "1,").replace("\"-1\"", "\"1\"");
    directory.write_file(rejects, corrected);
    directory.read_clean_records(rejects)
}

#[test]
fn json_number_ignores_the_locale_separators() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", EUROPEAN),
        ("in.jsonl", "{\"kg\":1.234,\"q\":-1}\n{\"kg\":\"1.234\",\"q\":-1}\n"),
    ]);
    assert_eq!(
        correct_and_replay(&directory, "in.jsonl", "r.csv"),
        "{\"kg\":1.234,\"q\":1}\n{\"kg\":1234,\"q\":1}\n"
    );
    assert_eq!(
        directory.read_file("r.csv"),
        "kg,q,error_reason,_raw\n1.234,1,q below 0,[rowgate kg=number]\n1.234,1,q below 0,\n"
    );

    directory.write_file("r.csv", directory.read_file("r.csv").replacen("1.234", "\"2,5\"", 1));
    assert!(directory.read_clean_records("r.csv").starts_with("{\"kg\":2.5,"));
}

#[test]
fn typed_spreadsheet_cells_replay_under_a_format() {
    let mut workbook = Workbook::new();
    let date = ExcelDateTime::from_ymd(2027, 1, 2).unwrap();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["kg", "day", "q"]).unwrap();
    sheet.write(1, 0, 1.234).unwrap().write(1, 2, -1).unwrap();
    sheet.write_with_format(1, 1, date, &Format::new().set_num_format("dd/mm/yyyy")).unwrap();

    let contract = EUROPEAN.replace("q:", "day: {type: date, format: '%d/%m/%Y'}, q:");
    let directory = TestDirectory::with_files(&[("c.yaml", &contract)]);
    directory.write_file("in.xlsx", workbook.save_to_buffer().unwrap());

    for rejects in ["r.csv", "r.jsonl"] {
        assert_eq!(
            correct_and_replay(&directory, "in.xlsx", rejects),
            "{\"kg\":1.234,\"day\":\"2027-01-02\",\"q\":1}\n"
        );
    }
}

#[test]
fn uncorrected_reject_is_rejected_again() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {s: string, n: int}"),
        ("in.jsonl", "{\"s\":true,\"n\":1}\n{\"s\":{\"a\":1},\"n\":1}\n{\"s\":\"x\",\"n\":\"\"}\n"),
    ]);
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["s", "n"]).unwrap().write(1, 1, 1).unwrap();
    sheet.write(1, 0, Formula::new("=NA()").set_result("#N/A")).unwrap();
    directory.write_file("in.xlsx", workbook.save_to_buffer().unwrap());

    for input in ["in.jsonl", "in.xlsx"] {
        let (clean, reasons) = split_records(&directory, input);
        assert_eq!(clean, "");

        for rejects in ["r.csv", "r.jsonl", "r.parquet", "r.xlsx"] {
            directory.run_check(input, &["--rejects", rejects]).assert_exit(1, "");
            assert_eq!(split_records(&directory, rejects), (String::new(), reasons.clone()));
        }
    }
}

#[test]
fn formulas_are_escaped_in_reports_and_restored_by_replay() {
    let contract = "fields: {q: {type: int, min: 0}, note: string, '@id': string}";
    let csv = "q,note,@id\n-1,=1+1,'=kept\n-1,'=quoted,-5\n-1,@SUM(A1),+49 30\n";
    let directory = TestDirectory::with_files(&[("c.yaml", contract), ("in.csv", csv)]);
    let clean = correct_and_replay(&directory, "in.csv", "r.csv");
    assert_eq!(
        directory.read_file("r.csv"),
        "q,note,'@id,error_reason,_raw
1,'=1+1,''=kept,q below 0,[rowgate escaped]
1,'=quoted,-5,q below 0,
1,'@SUM(A1),+49 30,q below 0,[rowgate escaped]
"
    );
    directory.write_file("corrected.csv", csv.replace("-1,", "1,"));
    assert_eq!(clean, directory.read_clean_records("corrected.csv"));

    directory.run_check("r.csv", &["--out=clean.csv"]).assert_exit(0, "");
    assert_eq!(directory.read_file("clean.csv"), directory.read_file("corrected.csv"));
}

#[test]
fn formulas_are_escaped_in_violations_differences_and_raw_text() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {n: int}\nthreshold: 0"),
        ("in.csv", "n\n=1+1\n@SUM(A1),2\nx,[rowgate escaped] [rowgate nul]\n"),
        ("other.csv", "n\n1\n"),
    ]);
    directory.run_check("in.csv", &["--violations=v.tsv", "--rejects=r.csv"]).assert_exit(0, "");
    directory.run("diff in.csv other.csv --out d.csv").assert_exit(1, "");

    for report in ["v.tsv", "r.csv", "d.csv"] {
        let text = directory.read_file(report);
        assert!(text.contains("'=1+1") && text.contains("'@SUM(A1),2"), "{text}");
    }

    split_records(&directory, "r.csv");

    let rejects = parse_lines(&directory.read_file("rejects.jsonl"));
    assert_eq!(rejects[1]["_raw"], "@SUM(A1),2");
    assert_eq!(rejects[2]["_raw"], "x,[rowgate escaped] [rowgate nul]");
}

#[test]
fn rejects_without_markers_replay_unchanged() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {q: int, note: string}"),
        ("r.csv", "q,note,error_reason,_raw\n1,'=quoted,q below 0,\n2,=1+1,q below 0,\n"),
    ]);
    assert_eq!(
        directory.read_clean_records("r.csv"),
        "{\"q\":1,\"note\":\"'=quoted\"}\n{\"q\":2,\"note\":\"=1+1\"}\n"
    );
}

#[test]
fn nul_is_refused_in_clean_csv_and_survives_in_rejects() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {q: {type: int, min: 0}, s: string}"),
        ("good.jsonl", "{\"q\":1,\"s\":\"a\\u0000%00\"}\n"),
        ("bad.jsonl", "{\"q\":-1,\"s\":\"a\\u0000%00\"}\n"),
    ]);
    directory.run_check("good.jsonl", &["--out=clean.csv"]).assert_exit(1, "U+0000");
    assert!(!directory.contains_file("clean.csv"));
    assert_eq!(
        correct_and_replay(&directory, "bad.jsonl", "r.csv"),
        directory.read_file("good.jsonl")
    );
}

#[test]
fn single_null_column_is_not_read_back_as_empty_text() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {s: string}"),
        ("in.jsonl", "{\"s\":null}\n{\"s\":\"\"}\n"),
    ]);
    directory.run_check("in.jsonl", &["--out=clean.csv"]).assert_exit(0, "");
    assert_eq!(directory.read_file("clean.csv"), "s\n\n\"\"\n");

    let counts = directory.run_check("clean.csv", &["--json"]).parse_json()["records"].clone();
    assert_eq!(counts["total"].as_u64(), Some(1));
    assert_eq!(counts["blank"].as_u64(), Some(1));
}

#[test]
fn rounded_scientific_notation_is_not_an_integer() {
    let csv = "v\n4.00638E+12\n1e12\n4.006380000001E+12\n1e3\n9.5E+10\n";

    for field_type in ["int", "'decimal(20,0)'"] {
        let contract = format!("fields: {{v: {field_type}}}");
        let directory = TestDirectory::with_files(&[("c.yaml", &contract), ("in.csv", csv)]);
        let (clean, reasons) = split_records(&directory, "in.csv");
        assert_eq!(clean, "{\"v\":4006380000001}\n{\"v\":1000}\n{\"v\":95000000000}\n");
        assert!(reasons.len() == 2 && reasons[0].contains("lost digits"), "{reasons:?}");

        directory.write_file("scaled.yaml", "fields: {v: 'decimal(20,2)'}");
        directory.run("check in.csv -c scaled.yaml").assert_exit(1, "lost digits");

        directory.write_file("in.jsonl", "{\"v\":1e12}");
        assert_eq!(directory.read_clean_records("in.jsonl"), "{\"v\":1000000000000}\n");
    }
}

#[test]
fn replay_cannot_replace_the_rows_that_passed() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "threshold: 0\nallow_empty: true\nfields: {day: int, q: {type: int, min: 0}}"),
        ("in.csv", "day,q\n1,5\n1,-1\n"),
        ("empty.csv", "day,q,error_reason,_raw\n"),
    ]);
    let table = "--out=sqlite:t.db#t";

    for rejects in ["r.csv", "r.jsonl"] {
        directory
            .run_check("in.csv", &[table, "--mode=replace", "--rejects", rejects])
            .assert_exit(0, "");
    }

    directory.write_file("old_rule.jsonl", r#"{"day":1,"q":1,"error_reason":"too small"}"#);

    for rejects in ["r.csv", "r.jsonl", "empty.csv", "old_rule.jsonl"] {
        for mode in ["--mode=replace", "--replace-where=day = 1"] {
            directory
                .run_check(rejects, &[table, mode, "--rejects=again.csv"])
                .assert_exit(2, "append");
        }
    }

    assert_eq!(open_sqlite(&directory, "t.db").run_sql("select q from t"), ["5"]);
}

fn write_pipeline(directory: &TestDirectory, data: &str, load: &str) {
    let gate = format!("{{data: {data}, contract: c.yaml, threshold: 0}}");
    let stages = format!(
        "stages:
- {{id: gate, component: check, config: {gate}}}
- {{id: load, component: load, depends_on: [gate], config: {load}}}"
    );
    directory.write_file("p.yaml", stages);
}

#[test]
fn rejects_that_a_pipeline_loads_to_csv_are_escaped_and_replay() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", EUROPEAN),
        ("in.jsonl", "{\"kg\":1.234,\"q\":-1,\"note\":\"=1+1\"}\n"),
        ("in.csv", "kg,q,note\n\"1,234\",-1,=1+1\n"),
    ]);

    for input in ["in.jsonl", "in.csv"] {
        write_pipeline(&directory, input, "{data: '{{ stages.gate.output.rejects }}', out: r.csv}");
        directory.run("run p.yaml").assert_exit(0, "");
        assert!(
            directory.read_file("r.csv").contains(",-1,'=1+1,"),
            "{}",
            directory.read_file("r.csv")
        );
        directory.write_file("r.csv", directory.read_file("r.csv").replace("-1,", "1,"));
        assert_eq!(
            directory.read_clean_records("r.csv"),
            "{\"kg\":1.234,\"q\":1,\"note\":\"=1+1\"}\n"
        );
    }
}

#[test]
fn pipeline_cannot_replace_with_replayed_records() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {q: int}"),
        ("r.csv", "q,error_reason,_raw\n1,q below 0,\n"),
    ]);
    let database = open_sqlite(&directory, "t.db");
    database.run_sql("create table t(q integer); insert into t values (5)");

    let load = "{data: '{{ stages.gate.output.clean }}', out: 'sqlite:t.db#t', mode: replace}";
    write_pipeline(&directory, "r.csv", load);
    directory.write_file("p.yaml", directory.read_file("p.yaml").replace(", threshold: 0", ""));
    directory.run("run p.yaml").assert_exit(2, "replays rejects");
    assert_eq!(database.run_sql("select q from t"), ["5"]);
}
