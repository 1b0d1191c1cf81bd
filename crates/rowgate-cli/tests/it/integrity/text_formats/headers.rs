//! Header detection never skips a possible record, and never accepts a header as a record.

use super::{build_workbook, split_records};
use crate::harness::TestDirectory;

const INPUTS: [&str; 2] = ["in.csv", "in.xlsx"];
const CONCATENATED: &str = "id,name\n1,a\n2,b\nid,name,email\n3,c,c@example.com\n";

fn write_inputs(contract: &str, csv: &str) -> TestDirectory {
    let directory = TestDirectory::with_files(&[("c.yaml", contract), ("in.csv", csv)]);
    directory.write_file("in.xlsx", build_workbook(csv));
    directory
}

#[test]
fn first_sufficient_header_takes_precedence_over_a_later_one() {
    let contract = "fields: {id: int, name: string, email: {type: string, optional: true}}";
    let directory = write_inputs(contract, CONCATENATED);

    for input in INPUTS {
        let (clean, reasons) = split_records(&directory, input);
        assert!(clean.starts_with("{\"id\":1,\"name\":\"a\"}\n{\"id\":2,\"name\":\"b\"}\n"));
        assert_eq!(clean.lines().count() + reasons.len(), 4, "{input}");
    }
}

#[test]
fn records_under_an_earlier_header_fail_the_run() {
    for id_type in ["int", "string"] {
        let contract = format!("fields: {{id: {id_type}, name: string, email: string}}");
        let directory = write_inputs(&contract, CONCATENATED);

        for input in INPUTS {
            directory.run_check(input, &[]).assert_exit(1, "`read.skip_rows: 3`");
        }
    }
}

#[test]
fn records_sorted_above_the_header_fail_the_run() {
    let sorted = "ann,-5\nbob,7\nname,amount\nzoe,1\n";

    for contract in
        ["fields: {name: string, amount: int}", "fields: {name: string, amount: string}"]
    {
        let directory = write_inputs(contract, sorted);
        directory.write_file("rest.csv", "name,amount\nzoe,1\n");

        for input in INPUTS {
            directory.run_check(input, &[]).assert_exit(1, "`read.skip_rows: 2`");
            directory.run(&format!("diff {input} rest.csv -c c.yaml")).assert_exit(1, "skip_rows");
            directory.run(&format!("diff {input} rest.csv --key name")).assert_exit(1, "skip_rows");
        }

        directory.write_file("c.yaml", format!("{contract}\nread: {{skip_rows: 2}}"));

        for input in INPUTS {
            directory.run_check(input, &[]).assert_exit(0, "1 record");
        }
    }
}

#[test]
fn number_above_an_untyped_key_is_data() {
    let directory =
        TestDirectory::with_files(&[("a.csv", "1,a\nid,name\n2,b\n"), ("b.csv", "id,name\n2,b\n")]);
    directory.run("diff a.csv b.csv --key id").assert_exit(1, "skip_rows");
}

#[test]
fn title_rows_are_skipped() {
    let directory = write_inputs(
        "fields: {name: string, amount: int}",
        "Monthly report,\nAuthor,Finance\nname,amount\nzoe,1\n",
    );

    for input in INPUTS {
        directory.run_check(input, &[]).assert_exit(0, "skipped 2 rows above the header");
    }
}

#[test]
fn diff_finds_the_header_that_check_finds() {
    let directory =
        write_inputs("fields: {day: date, amount: int}", "day,all\nday,amount\n2027-01-02,1\n");
    directory.run_check("in.csv", &["--out=clean.csv"]).assert_exit(0, "1 record");
    directory.run("diff in.csv clean.csv -c c.yaml").assert_exit(0, "");
}

#[test]
fn repeated_header_is_a_reject() {
    let csv = "first,last\nAda,King\nfirst,last\nFirst,Last\nfirst,Smith\n";
    let directory = write_inputs("fields: {first: string, last: string}", csv);

    for input in INPUTS {
        let (clean, reasons) = split_records(&directory, input);
        assert_eq!(clean.lines().count(), 2, "{input}");
        assert_eq!(reasons, ["repeats the header row"; 2], "{input}");
    }

    directory.write_file(
        "in.csv",
        "\"first\",\"last\"\nAda,King\n".repeat(2).replacen("g\n", "g\n\u{feff}", 1),
    );
    assert_eq!(split_records(&directory, "in.csv").1, ["repeats the header row"]);
}

#[test]
fn later_header_with_other_columns_never_passes() {
    let contract = "fields: {id: string, name: string, email: string}";
    let directory = write_inputs(contract, "id,name,email\nA,a,x\nid,name,mail\nB,b,y\n");

    for input in INPUTS {
        assert_eq!(split_records(&directory, input).1, ["repeats the header row"]);
    }

    let directory = write_inputs(contract, "id,name,email\nA,a,x\nid,email,name\nB,y,b\n");

    for input in INPUTS {
        let message = format!("{input}:3: a second header");
        directory.run_check(input, &["--threshold=0"]).assert_exit(2, &message);
    }
}

#[test]
fn sparse_short_and_differently_separated_records_above_the_header_fail() {
    let strings = "fields: {id: string, name: string, email: string}";
    let typed = "fields: {id: int, name: string, email: string}";

    for (contract, above) in [(strings, "A1,a,\nA2,b,"), (typed, "1,a"), (strings, "id;name\nA;a")]
    {
        let directory = write_inputs(contract, &format!("{above}\nid,name,email\n4,d,x\n"));
        directory.run_check("in.csv", &[]).assert_exit(1, "skip_rows");
    }

    let statement = "Opening balance,100\nClosing balance,200\nname,id,email\nd,4,x\n";
    write_inputs(typed, statement).run_check("in.csv", &[]).assert_exit(0, "skipped 2 rows");
}

#[test]
fn record_that_equals_the_header_is_not_written_to_a_table() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {word: string}"),
        ("in.jsonl", "{\"word\":\"word\"}\n"),
    ]);

    for output in ["--out=out.csv", "--out=out.xlsx"] {
        directory.run_check("in.jsonl", &[output]).assert_exit(1, "equal the column names");
    }

    assert_eq!(directory.list_file_names(), ["c.yaml", "in.jsonl"]);
}
