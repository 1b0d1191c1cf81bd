//! A table stores each value exactly, or the load fails.

use serde_json::json;

use super::{count_rows, load_records};
use crate::{
    harness::{TestDirectory, run_command},
    servers::{self, Backend},
    web::start_http_server,
};

const POSTGRES_TYPES: &str = "
    create domain PREFIX_price as numeric(5,2); create type PREFIX_line as (amount numeric(5,2), day date, note text);
    create table PREFIX(amounts numeric(5,2)[], clock timetz(0), span interval(0), spans interval(0)[], years interval year,
        moments timestamp(0)[], instants timestamptz[], days date[], period tsrange, periods datemultirange,
        prices PREFIX_price[], line PREFIX_line, codes varchar(2)[], docs jsonb[], hour time(0))";

define_tests!(postgres_refuses_an_altered_value_at_any_depth: with_postgres);
fn postgres_refuses_an_altered_value_at_any_depth() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let postgres = servers::get_postgres();
    postgres.run_sql(&POSTGRES_TYPES.replace("PREFIX", "altered"));

    for (column, value, alteration) in [
        ("amounts", "[[1.5],[1.005]]", "round"),
        ("amounts", r#""{1.5, \"1.005\"}""#, "round"),
        ("clock", r#""10:00:00.5+02""#, "round"),
        ("clock", r#""10:00:00""#, "have to guess"),
        ("span", r#""1 day 00:00:01.5""#, "round"),
        ("spans", r#"["PT1.5S"]"#, "round"),
        ("years", r#""14 months""#, "round"),
        ("moments", r#"["2026-01-02T03:04:05.5"]"#, "round"),
        ("days", r#"["01/02/2026"]"#, "have to guess"),
        ("days", r#"["2026-01-02T10:00:00"]"#, "cut"),
        ("period", r#""[01/02/2026,)""#, "have to guess"),
        ("periods", r#""{[2026-01-01,2026-01-05), [01/02/2026,)}""#, "have to guess"),
        ("prices", "[1.005]", "round"),
        ("line", r#""(1.005,,)""#, "round"),
        ("line", r#"{"day":"01/02/2026"}"#, "have to guess"),
        ("line", r#"{"other":1}"#, "cut"),
        ("codes", r#"["ab "]"#, "cut"),
        ("hour", r#""1:02:03.5""#, "round"),
    ] {
        load_records(&directory, &postgres, "altered", &format!("{{\"{column}\":{value}}}"))
            .assert_exit(1, &format!("`{column}` would {alteration}"));
    }

    assert_eq!(count_rows(&postgres, "altered"), 0);
}

define_tests!(postgres_stores_nested_values_exactly: with_postgres);
fn postgres_stores_nested_values_exactly() {
    let directory = TestDirectory::with_files(&[("c.yaml", "timezone: Asia/Tokyo")]);
    let postgres = servers::get_postgres();
    postgres.run_sql(&POSTGRES_TYPES.replace("PREFIX", "exact"));

    for (column, value, expected) in [
        ("amounts", "[[1.5],[null]]", "{{1.50},{NULL}}"),
        ("clock", r#""10:00+02:00""#, "10:00:00+02"),
        ("spans", r#"["P1DT2S"]"#, r#"{"1 day 00:00:02"}"#),
        ("moments", r#"["2026-01-02T03:04:05+02:00"]"#, r#"{"2026-01-02 10:04:05"}"#),
        ("instants", r#"["2026-01-02T09:00:00"]"#, r#"{"2026-01-02 00:00:00+00"}"#),
        ("days", r#""[0:2]={2026-01-02, NULL ,infinity}""#, "[0:2]={2026-01-02,NULL,infinity}"),
        (
            "period",
            r#""[\"2026-01-02 00:00Z\", 2026-01-03)""#,
            r#"["2026-01-02 09:00:00","2026-01-03 00:00:00")"#,
        ),
        (
            "periods",
            r#""{[2026-01-01,2026-01-05), empty, [2026-02-01,)}""#,
            "{[2026-01-01,2026-01-05),[2026-02-01,)}",
        ),
        ("line", r#"{"note":"a\"b, (c)","amount":1}"#, r#"(1.00,,"a""b, (c)")"#),
        ("line", r#""(2,2026-01-02,\"a\"\"b\")""#, r#"(2.00,2026-01-02,"a""b")"#),
        ("codes", r#""{ a  ,\"\",\"\\\\\"}""#, r#"{a,"","\\"}"#),
        ("docs", r#"["1",[2]]"#, r#"{"\"1\"",[2]}"#),
    ] {
        load_records(&directory, &postgres, "exact", &format!("{{\"{column}\":{value}}}"))
            .assert_exit(0, "");

        let stored = postgres
            .run_sql(&format!("set timezone = 'UTC'; delete from exact returning {column}"));
        assert_eq!(stored, [expected]);
    }
}

define_tests!(json_null_is_not_sql_null: with_postgres);
fn json_null_is_not_sql_null() {
    let directory = TestDirectory::new();
    let postgres = servers::get_postgres();
    postgres.run_sql(
        "create table json_source(id int, doc jsonb); insert into json_source values (1, 'null'), (2, null);
        create table json_copy(id int, doc jsonb)",
    );

    for contract in [
        "name: any",
        "fields: {id: int}",
        "fields: {doc: object}",
        "fields: {doc: {fields: {a: int}}}",
    ] {
        directory.write_file("c.yaml", contract);
        let source = postgres.format_table_url("json_source");
        directory
            .run_check(
                &source,
                &["--out", &postgres.format_table_url("json_copy"), "--mode", "replace"],
            )
            .assert_exit(0, "");

        let stored =
            postgres.run_sql("select coalesce(doc::text, 'SQL') from json_copy order by id");
        assert_eq!(stored, ["null", "SQL"], "{contract}");
        directory.run_check(&source, &["--out", "out.csv"]).assert_exit(0, "");
        assert!(!directory.read_file("out.csv").contains("null"), "{contract}");
    }
}

define_tests!(inet_is_read_without_an_added_mask: with_postgres);
fn inet_is_read_without_an_added_mask() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let postgres = servers::get_postgres();
    let query = "select '10.0.0.1'::inet a, '10.0.0.1/8'::inet b, '10.0.0.1'::cidr c, null::inet d";
    let expected = "{\"a\":\"10.0.0.1\",\"b\":\"10.0.0.1/8\",\"c\":\"10.0.0.1/32\",\"d\":null}\n";
    assert_eq!(directory.read_clean_records(&postgres.format_table_url(query)), expected);
}

define_tests!(unsupported_postgres_type_is_an_error_if_its_column_is_needed: with_postgres);
fn unsupported_postgres_type_is_an_error_if_its_column_is_needed() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {id: int}")]);
    let postgres = servers::get_postgres();
    let query = postgres.format_table_url("select 1 as id, '10:20:'::pg_snapshot as snapshot");
    directory
        .run_check(&query, &["--out", "out.csv"])
        .assert_exit(2, "`snapshot` has the type pg_snapshot");
    directory.write_file("in.csv", "id\n1\n");
    let rule = json!({"references": {"fields": ["id"], "in": query}});
    directory.write_file("c.yaml", json!({"fields": {"id": "int"}, "rules": [rule]}).to_string());
    directory.run_check("in.csv", &[]).assert_exit(0, "1 record");
}

define_tests!(mysql_json_keeps_its_digits_or_fails: with_mysql);
/// MariaDB stores JSON as text, and MySQL stores a double for any number but a 64-bit integer.
fn mysql_json_keeps_its_digits_or_fails() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {doc: object}")]);
    let mysql = servers::get_mysql();
    mysql.run_sql("create table json_numbers(doc json)");

    let exact = r#"{"doc":{"a":[18446744073709551615,0.1,"1.00000000000000000001"]}}"#;
    load_records(&directory, &mysql, "json_numbers", exact).assert_exit(0, "");

    let long = r#"{"doc":{"a":12345678901234567890.12}}"#;
    let load = load_records(&directory, &mysql, "json_numbers", long);
    let expected = if mysql.run_sql("select version()")[0].contains("MariaDB") {
        load.assert_exit(0, "");
        format!("{exact}\n{long}\n")
    } else {
        load.assert_exit(1, "`doc` would round a number");
        format!("{exact}\n")
    };
    assert_eq!(
        directory.read_clean_records(&mysql.format_table_url("json_numbers")).replace(' ', ""),
        expected
    );
}

test_each_database!(data_types_takes_the_declared_length_in_sqlite);
fn data_types_takes_the_declared_length_in_sqlite(backend: Backend) {
    let directory = TestDirectory::new();
    let sqlite = servers::open_sqlite(&directory, "left.db");
    sqlite.run_sql("create table lengths(a varchar(50), b varchar(51), c text)");

    let database = backend.open_database(&directory);
    let options = if backend == Backend::Mysql { "character set utf8mb4" } else { "" };
    let columns = "a varchar(50), b varchar(50), c varchar(50)";
    database.run_sql(&format!("create table lengths({columns}) {options}"));

    let validation = json!({"code": "T", "kind": "data_types", "left": sqlite.format_table_url("lengths"), "right": "${TARGET}#lengths"});
    directory.write_file("etl.yaml", json!({"validations": [validation]}).to_string());
    run_command(directory.build_command("apply etl.yaml").env("TARGET", &database.url))
        .assert_exit(0, "");

    let result =
        run_command(directory.build_command("reconcile T --json").env("TARGET", &database.url))
            .assert_exit(1, "")
            .parse_json();
    let mismatches = result["validations"][0]["mismatches"].as_array().unwrap();
    let descriptions: Vec<_> = mismatches.iter().map(|mismatch| &mismatch["what"]).collect();
    assert_eq!(descriptions, ["b is narrower on the right", "c is narrower on the right"]);
}

test_each_database!(double_quotes_in_a_filter_enclose_a_name);
fn double_quotes_in_a_filter_enclose_a_name(backend: Backend) {
    let directory =
        TestDirectory::with_files(&[("left.csv", "id,status\n1,it's \"open\"\n2,closed\n")]);
    let filter = "\"status\" = ${status}";
    let database = backend.open_database(&directory);
    database.run_sql("create table filtered(id int, status text); insert into filtered values (1, 'it''s \"open\"'), (3, 'closed')");

    let mut command = directory.build_command("diff left.csv --key id");
    command.args([
        &database.format_table_url("filtered"),
        "--where",
        filter,
        "--var",
        "status=it's \"open\"",
    ]);
    run_command(&mut command).assert_exit(0, "1 row matched");
}

#[test]
fn double_quotes_in_a_bigquery_filter_become_backticks() {
    let directory = TestDirectory::with_files(&[("left.csv", "id,status\n1,open\n")]);
    let filter = "\"status\" = ${status}";
    let host = start_http_server(|request| {
        let message = request.parse_json()["query"].clone();
        (400, String::new(), json!({"error": {"message": message}}))
    });
    let mut command =
        directory.build_command("diff left.csv bigquery://p/d#t --key id --var status=x --where");
    run_command(command.arg(filter).env("BIGQUERY_EMULATOR_HOST", host))
        .assert_exit(2, "(`status` =");
}

define_tests!(printed_values_do_not_depend_on_the_output_styles_of_the_session: with_postgres);
fn printed_values_do_not_depend_on_the_output_styles_of_the_session() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {i: string, r: string}")]);
    let postgres = servers::get_postgres();
    let options = "?options=-c%20intervalstyle%3Dsql_standard%20-c%20datestyle%3DSQL,DMY";
    let query =
        "select interval '-1 day -2 hours' as i, daterange('02/01/2026', '03/02/2026') as r";
    assert_eq!(
        directory.read_clean_records(&format!("{}{options}#{query}", postgres.url)),
        "{\"i\":\"-1 days -02:00:00\",\"r\":\"[2026-01-02,2026-02-03)\"}\n"
    );
}
