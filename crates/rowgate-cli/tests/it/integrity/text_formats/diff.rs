//! `diff` reads a file as `check` does, and keeps sensitive values out of its output.

use crate::harness::TestDirectory;

const EUROPEAN: &str =
    "read: {decimal: ',', thousands: '.'}\nfields: {id: int, kg: 'decimal(10,3)'}";

fn write_european_loads() -> TestDirectory {
    TestDirectory::with_files(&[
        ("c.yaml", EUROPEAN),
        ("source.csv", "id,kg\n1,1.250\n"),
        ("right.csv", "id,kg\n1,1250\n"),
        ("wrong.csv", "id,kg\n1,1.250\n"),
    ])
}

#[test]
fn read_options_describe_the_named_side() {
    let directory = write_european_loads();
    let diff = |arguments: &str| directory.run(&format!("diff -c c.yaml --key id {arguments}"));
    diff("source.csv wrong.csv").assert_exit(2, "--read-side");
    diff("source.csv wrong.csv --read-side left").assert_exit(1, "1 changed");
    diff("source.csv right.csv --read-side left").assert_exit(0, "");
    diff("right.csv source.csv --read-side right").assert_exit(0, "");
    diff("source.csv wrong.csv --read-side both").assert_exit(0, "");
}

#[test]
fn read_options_do_not_apply_to_the_text_of_a_typed_side() {
    let directory = write_european_loads();
    directory.write_file("text.yaml", "fields: {id: int, kg: string}");

    for (loaded, status) in [("right", 0), ("wrong", 1)] {
        directory
            .run(&format!("check {loaded}.csv -c text.yaml --out t.parquet"))
            .assert_exit(0, "");
        directory.run("diff source.csv t.parquet -c c.yaml --key id").assert_exit(status, "");
    }
}

#[test]
fn stored_validations_take_read_side() {
    let directory = write_european_loads();

    for kind in ["kind: rows, key: [id]", "kind: aggregate, measures: [sum(kg)]"] {
        for (rest, status) in [
            ("right: wrong.csv", 2),
            ("right: wrong.csv, read_side: left", 1),
            ("right: right.csv, read_side: left", 0),
        ] {
            let validation =
                format!("{{code: V, {kind}, contract: c.yaml, left: source.csv, {rest}}}");
            directory.write_file("etl.yaml", format!("validations: [{validation}]"));
            directory.run("apply etl.yaml").assert_exit(0, "");
            directory.run("reconcile V").assert_exit(status, "");
        }
    }
}

#[test]
fn file_equals_its_own_clean_output() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {id: int, name: string, n: int}\nread: {null_values: [NA]}"),
        ("in.csv", "id,name,n,other\n1,Ada ,\"\",NA\n2,NA,NA, x\n"),
        ("in.jsonl", "{\"id\":1,\"name\":\"NA\",\"n\":\"NA\",\"other\":\"NA\"}\n"),
    ]);

    for input in ["in.csv", "in.jsonl"] {
        directory.run_check(input, &["--out=clean.csv"]).assert_exit(0, "");

        for read_side in ["", " --read-side left"] {
            directory
                .run(&format!("diff {input} clean.csv -c c.yaml --key id{read_side}"))
                .assert_exit(0, "");
        }
    }
}

#[test]
fn whitespace_is_significant_without_a_contract() {
    let directory =
        TestDirectory::with_files(&[("a.csv", "id,name\n1,Ada \n"), ("b.csv", "id,name\n1,Ada\n")]);
    directory.run("diff a.csv b.csv --key id").assert_exit(1, "1 changed");
}

#[test]
fn sensitive_values_are_masked_in_the_differences() {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", "fields: {id: int, card: {type: string, sensitive: true}}"),
        ("a.csv", "id,card\n1,41110001\n2,41110002\n3,41110003,x\n"),
        ("b.csv", "id,card\n1,41110009\n"),
    ]);

    for key in ["id", "card"] {
        let result = directory.run(&format!("diff a.csv b.csv -c c.yaml --key {key} --out d.csv"));
        let written = directory.read_file("d.csv") + &result.assert_exit(1, "").stdout;
        assert!(written.contains("***") && !written.contains("4111"), "{written}");
    }
}

#[test]
fn nested_values_are_compared_by_their_declared_types() {
    let contract = "fields: {id: int, o: {fields: {at: timestamp, n: int, s: string}}}";
    let directory = TestDirectory::with_files(&[
        ("c.yaml", contract),
        ("a.jsonl", r#"{"id":1,"o":{"at":"2027-01-02T12:00:00+01:00","n":"007"}}"#),
        ("same.jsonl", r#"{"id":1,"o":{"n":7,"s":null,"at":"2027-01-02T11:00:00.000Z"}}"#),
        ("other.jsonl", r#"{"id":1,"o":{"at":"2027-01-02T12:00:00Z","n":"007"}}"#),
    ]);
    directory.run("diff a.jsonl same.jsonl -c c.yaml --key id").assert_exit(0, "");
    directory.run("diff a.jsonl other.jsonl -c c.yaml --key id").assert_exit(1, "1 changed");
}

#[test]
fn references_verify_the_trailer_as_check_does() {
    let rule = "{fields: [id], in: ids.csv, read: {trailer: {match: ^END, count: 2}}}";
    let directory = TestDirectory::with_files(&[
        ("c.yaml", &format!("fields: {{id: int}}\nrules: [{{references: {rule}}}]")),
        ("in.csv", "id\n1\n"),
        ("ids.csv", "id,name\n1,a\nEND,2\n"),
    ]);
    directory.run_check("in.csv", &[]).assert_exit(2, "its trailer declares 2");
}
