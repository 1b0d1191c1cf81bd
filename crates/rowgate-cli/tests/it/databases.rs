//! Behaviour that is specific to database tables.

use std::io::Read;

use crate::{
    harness::{CommandOutput, TestDirectory, run_command},
    servers::{self, Backend, Database, PASSWORD, get_server_variable, open_sqlite},
};

/// Loads the JSON Lines `records` into `table`, with the contract `c.yaml` of `directory`.
pub fn load_records(
    directory: &TestDirectory,
    database: &Database,
    table: &str,
    records: &str,
) -> CommandOutput {
    directory.write_file("in.jsonl", records);
    directory.run_check("in.jsonl", &["--out", &database.format_table_url(table)])
}

test_each_database!(lists_tables_and_views_by_name);
fn lists_tables_and_views_by_name(backend: Backend) {
    let directory = TestDirectory::with_files(&[]);
    let database = backend.open_database(&directory);
    database.run_sql(
        "create table listed_table(n int); create index listed_index on listed_table(n); \
         create view listed_alias as select n from listed_table",
    );

    let location = rowgate::Location::parse(&database.format_table_url("listed_table")).unwrap();
    let mut names = location.database().unwrap().list_tables().unwrap();

    // Other tests share the database.
    names.retain(|name| name.starts_with("listed_"));
    assert_eq!(names, ["listed_alias", "listed_table"]);
}

test_each_database!(rerun_is_idempotent_and_keeps_the_table_indexes);
fn rerun_is_idempotent_and_keeps_the_table_indexes(backend: Backend) {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {day: date, n: int}\nallow_empty: false")]);
    let database = backend.open_database(&directory);
    database.run_sql("create table days(id int default 5, day date, N int); create unique index one_n on days(n); insert into days values (1, '2025-01-01', 7)");

    let load_rows = |rows: &str, extra_arguments: &[&str]| {
        directory.write_file("in.csv", format!("day,n\n{rows}"));
        directory.run_check(
            "in.csv",
            &[
                &["--out", &database.format_table_url("days"), "--var", "day=2025-01-02"],
                extra_arguments,
            ]
            .concat(),
        )
    };
    let replace_second_day = ["--replace-where", "day = ${day}"];
    load_rows("2025-01-02,8\n", &replace_second_day).assert_exit(0, "");
    load_rows("2025-01-02,9\n", &replace_second_day).assert_exit(0, "");
    load_rows("2025-01-03,1\n,2\n2025-01-02,3\n", &replace_second_day)
        .assert_exit(1, "does not hold for 2 records");
    load_rows("2025-01-02,7\n", &replace_second_day).assert_exit(1, "was not written");
    load_rows(
        "x,1\n",
        &[
            "--mode",
            "replace",
            "--threshold",
            "0",
            "--rejects",
            &database.format_table_url("bad_days"),
        ],
    )
    .assert_exit(1, "allow_empty");
    assert_eq!(
        database.run_sql("select id * 10 + n from days order by n"),
        ["17", "59"],
        "{}",
        database.url
    );
    load_rows("2025-01-05,7\n", &["--mode", "replace"]).assert_exit(0, "");
    load_rows("2025-01-05,8\n", &[]).assert_exit(0, "");
    assert_eq!(database.run_sql("select n from days order by n"), ["7", "8"]);
}

test_each_database!(value_that_the_column_would_alter_fails_the_run);
fn value_that_the_column_would_alter_fails_the_run(backend: Backend) {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let database = backend.open_database(&directory);
    database.run_sql(
        "create table narrow(d decimal(5,2), r real, s varchar(2), day date, at timestamp(0) null)",
    );

    let mut records = vec![
        r#"{"r":0.12345678901234567891}"#,
        r#"{"d":12345678901234567890.5}"#,
        r#"{"other":1}"#,
    ];
    if backend != Backend::Sqlite {
        records.extend([
            r#"{"d":1.005}"#,
            r#"{"s":"ab "}"#,
            r#"{"day":"2025-01-01T10:00:00"}"#,
            r#"{"day":"01/02/2025"}"#,
            r#"{"at":"2025-01-01T10:00:00.5Z"}"#,
            r#"{"d":"s3cret"}"#,
        ]);
    }

    for record in records {
        directory.write_file("in.jsonl", record);
        let output = directory
            .run_check("in.jsonl", &["--out", &database.format_table_url("narrow")])
            .assert_exit(1, "#narrow: ");
        assert!(!output.stdout.contains("s3cret"), "{}", output.stdout);
    }

    assert_eq!(database.run_sql("select count(*) from narrow"), ["0"]);
}

test_each_database!(column_names_and_variables_cannot_inject_sql);
fn column_names_and_variables_cannot_inject_sql(backend: Backend) {
    let injection = r#"a"`'\); drop table odd; --"#;
    let record = serde_json::json!({"n": 1, injection: injection}).to_string() + "\n";
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {n: int}"), ("in.jsonl", &record)]);
    let database = backend.open_database(&directory);
    directory
        .run_check("in.jsonl", &["--out", &database.format_table_url("odd")])
        .assert_exit(0, "");
    assert_eq!(directory.read_clean_records(&database.format_table_url("odd")), record);

    let query =
        database.format_table_url("select n, ${v} as a, 'x${v}' as b from odd where n = ${n}");
    let output = directory
        .run_check(&query, &["--var", &format!("v={injection}"), "--var", "n=1", "--out", "-"])
        .assert_exit(0, "");
    assert_eq!(
        output.stdout,
        serde_json::json!({"n": 1, "a": injection, "b": format!("x{injection}")}).to_string()
            + "\n"
    );
    directory
        .run_check(&database.format_table_url("select 1; delete from odd"), &[])
        .assert_exit(2, "");
    directory
        .run_check(&database.format_table_url("odd"), &["--out", &database.format_table_url("odd")])
        .assert_exit(2, "overwrite");
    directory
        .run_check(
            &database.format_table_url("odd"),
            &["--out", &database.format_table_url("odd_copy")],
        )
        .assert_exit(0, "");
}

define_tests!(timestamps_keep_their_instant_in_local_and_zoned_columns:
    with_postgres(Postgres, "timestamp", "timestamptz"),
    with_mysql(Mysql, "datetime", "timestamp"),
);
fn timestamps_keep_their_instant_in_local_and_zoned_columns(
    backend: Backend,
    local_type: &str,
    zoned_type: &str,
) {
    let contract = "timezone: Asia/Tokyo\nfields: {plain: timestamp, zoned: timestamp}";
    let directory = TestDirectory::with_files(&[
        ("c.yaml", contract),
        ("in.csv", "plain,zoned\n2025-01-01T00:00:00Z,2025-01-01 09:00\n"),
    ]);
    let database = backend.open_database(&directory);
    database.run_sql(&format!("create table zones(plain {local_type}, zoned {zoned_type})"));
    directory
        .run_check("in.csv", &["--out", &database.format_table_url("zones")])
        .assert_exit(0, "");
    assert_eq!(
        directory.read_clean_records(&database.format_table_url("zones")),
        "{\"plain\":\"2025-01-01T09:00:00\",\"zoned\":\"2025-01-01T00:00:00Z\"}\n"
    );
}

define_tests!(postgres_specific_types_are_read_exactly: with_postgres);
fn postgres_specific_types_are_read_exactly() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let query = r#"select -0.00001234::numeric(38,9) a, 'NaN'::numeric(5,2) b, 1e40::numeric c, '-infinity'::date d, 0.1::real e, 'x'::char(3) f,
        '\x00ff'::bytea g, array[1,null] h, '{"k": 1.0}'::jsonb i, interval '1 day' j, 99999999999999999999999999999999999999::numeric(38) k, 120000::numeric(9,1) l"#;
    let expected = r#"{"a":-0.000012340,"b":"NaN","c":10000000000000000000000000000000000000000,"d":"-infinity","e":0.1,"f":"x","g":"AP8=","h":[1,null],"i":{"k": 1.0},"j":"1 day","k":99999999999999999999999999999999999999,"l":120000.0}"#;
    let database = servers::get_postgres();
    assert_eq!(directory.read_clean_records(&database.format_table_url(query)).trim(), expected);
}

define_tests!(mysql_specific_types_are_read_exactly_and_myisam_is_refused: with_mysql);
fn mysql_specific_types_are_read_exactly_and_myisam_is_refused() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let database = servers::get_mysql();
    database.run_sql("create table own(a bigint unsigned, b date, c decimal(50,2), d bit(9), e blob, f time); insert into own values (18446744073709551615, 0, -1.5, 257, x'00ff', '-30:00:00')");
    assert_eq!(
        directory.read_clean_records(&database.format_table_url("own")).trim(),
        r#"{"a":18446744073709551615,"b":"0000-00-00","c":-1.50,"d":257,"e":"AP8=","f":"-30:00:00"}"#
    );
    database.run_sql("create table loose(n int) engine = MyISAM");
    directory
        .run_check(
            &database.format_table_url("select 1 n"),
            &["--out", &database.format_table_url("loose")],
        )
        .assert_exit(2, "no transactions");
}

#[test]
fn sqlite_column_may_mix_storage_classes() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let sqlite = open_sqlite(&directory, "shop.db");
    sqlite.run_sql(
        "create table own(v); insert into own values (1), (2.5), ('3'), (x'00ff'), (null)",
    );
    assert_eq!(
        directory.read_clean_records(&sqlite.format_table_url("own")),
        "{\"v\":1}\n{\"v\":2.5}\n{\"v\":\"3\"}\n{\"v\":\"AP8=\"}\n{\"v\":null}\n"
    );
}

#[test]
fn sqlite_never_silently_drops_or_reinterprets_a_value() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let sqlite = open_sqlite(&directory, "shop.db");
    sqlite.run_sql("create table quiet(n int unique on conflict ignore)");

    load_records(&directory, &sqlite, "quiet", "{\"n\":1}\n{\"n\":1}").assert_exit(1, "UNIQUE");
    load_records(&directory, &sqlite, "quiet", r#"{"n":"007"}"#).assert_exit(1, "would cut");
    directory
        .run_check(&sqlite.format_table_url("quiet"), &["--out", &sqlite.format_table_url("QUIET")])
        .assert_exit(2, "overwrite");
}

define_tests!(mysql_never_silently_drops_or_reinterprets_a_value: with_mysql);
fn mysql_never_silently_drops_or_reinterprets_a_value() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let mysql = servers::get_mysql();
    mysql.run_sql("create table quiet(b bit(8), e enum('x','y'), y year, f float)");

    load_records(&directory, &mysql, "quiet", r#"{"e":"2"}"#).assert_exit(1, "guess");
    load_records(&directory, &mysql, "quiet", r#"{"y":26}"#).assert_exit(1, "guess");
    load_records(&directory, &mysql, "quiet", r#"{"b":"1","f":1000004}"#).assert_exit(0, "");
    assert_eq!(
        directory.read_clean_records(&mysql.format_table_url("select b, f from quiet")),
        "{\"b\":1,\"f\":1000004.0}\n"
    );
}

define_tests!(postgres_never_silently_drops_or_reinterprets_a_value: with_postgres);
fn postgres_never_silently_drops_or_reinterprets_a_value() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let postgres = servers::get_postgres();
    postgres.run_sql("create table quiet(j jsonb, t time)");

    load_records(&directory, &postgres, "quiet", r#"{"t":"10:00:00+05"}"#)
        .assert_exit(1, "would cut");
    load_records(&directory, &postgres, "quiet", r#"{"j":"123"}"#).assert_exit(0, "");
    assert_eq!(postgres.run_sql("select jsonb_typeof(j) from quiet"), ["string"]);
    directory
        .run_check(
            &postgres.format_table_url("quiet"),
            &["--out", &postgres.format_table_url("public.quiet")],
        )
        .assert_exit(2, "overwrite");
    directory.run_check("in.jsonl", &["--mode", &postgres.url]).assert_exit(2, "invalid value");
}

define_tests!(password_is_read_from_the_environment_and_always_redacted:
    with_postgres(Postgres, "PGPASSWORD"),
    with_mysql(Mysql, "MYSQL_PWD"),
);
fn password_is_read_from_the_environment_and_always_redacted(backend: Backend, variable: &str) {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let database = backend.open_database(&directory);
    let query = database.format_table_url("select 1");
    let url_without_password = query.replace(&format!(":{PASSWORD}"), "");
    run_command(
        directory
            .build_command("check -c c.yaml")
            .arg(&url_without_password)
            .env(variable, PASSWORD),
    )
    .assert_exit(0, "");

    for wrong_password in [
        format!("{PASSWORD}2"),
        format!("12#{PASSWORD}"),
        format!("a/{PASSWORD}"),
        format!("1?{PASSWORD}"),
    ] {
        directory.run_check(&query.replace(PASSWORD, &wrong_password), &[]).assert_exit(2, "://");
    }

    directory.run_check(&database.format_table_url("gone"), &["--json"]).assert_exit(2, "#gone");
    directory
        .write_file("bad.yaml", format!("rules: [{{references: {{in: '{query}', feilds: []}}}}]"));
    directory.run("check x.csv -c bad.yaml").assert_exit(2, "rowgate:****");
}

define_tests!(verify_mode_checks_the_certificate_and_host_name:
    with_postgres(Postgres, "sslmode=verify-full", "sslrootcert"),
    with_mysql(Mysql, "ssl-mode=verify_identity", "ssl-ca"),
);
fn verify_mode_checks_the_certificate_and_host_name(
    backend: Backend,
    mode: &str,
    ca_parameter: &str,
) {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let authority = get_server_variable("ROWGATE_TEST_AUTHORITY");
    let database = backend.open_database(&directory);
    let url_with_ca = format!("{}?{mode}&{ca_parameter}={authority}#select 1", database.url);
    directory.run_check(&url_with_ca, &[]).assert_exit(0, "");
    directory
        .run_check(&url_with_ca.replace("127.0.0.1", "localhost"), &[])
        .assert_exit(2, "certificate");
    directory.run_check(&format!("{}?{mode}#select 1", database.url), &[]).assert_exit(2, "");
    directory
        .run_check(&format!("{}?ssl=true#select 1", database.url), &[])
        .assert_exit(2, "unknown parameter");
}

test_each_database_server!(dropped_connection_during_a_read_is_an_error);
fn dropped_connection_during_a_read_is_an_error(backend: Backend) {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {n: int}")]);
    let (query, session_query, kill_statement) = match backend {
        Backend::Postgres => (
            "select generate_series(1, 90000000) n, 'dropped' s",
            "select pid from pg_stat_activity where query like 'copy %dropped%'",
            "select pg_terminate_backend(ID)",
        ),
        _ => (
            "select seq n, 'dropped' s from seq_1_to_90000000",
            "select id from information_schema.processlist where info like 'select seq%'",
            "kill ID",
        ),
    };
    let database = backend.open_database(&directory);
    let mut child = directory
        .build_command("check -c c.yaml --out - --rejects bad.csv")
        .arg(database.format_table_url(query))
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    database.run_sql(&kill_statement.replace("ID", &database.run_sql(session_query)[0]));

    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(directory.list_file_names(), vec!["c.yaml".to_owned()]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("rowgate@127.0.0.1"));
}
