//! `diff` and `reconcile` between databases and files.

use serde_json::json;

use crate::{
    harness::{CommandOutput, TestDirectory, run_command},
    servers::{self, Backend, Database},
};

fn run_diff(directory: &TestDirectory, left: &str, right: &str, options: &str) -> CommandOutput {
    run_command(directory.build_command(&format!("diff --json {options}")).args([left, right]))
}

/// Stores `validations` between the locations `left` and `right`. Each is a YAML mapping's entries
/// without `left` and `right`.
fn apply_validations(directory: &TestDirectory, left: &str, right: &str, validations: &[&str]) {
    let lines = validations
        .iter()
        .map(|line| format!("  - {{left: {left:?}, right: {right:?}, {line}}}\n"));
    directory.write_file("etl.yaml", format!("validations:\n{}", lines.collect::<String>()));
    directory.run("apply etl.yaml").assert_exit(0, "stored");
}

fn create_table(database: &Database, table: &str, columns: &str, rows: &str) -> String {
    let options = if database.url.starts_with("mysql") { "default charset utf8mb4" } else { "" };
    database.run_sql(&format!("drop table if exists {table}; create table {table} ({columns}) {options}; insert into {table} values {rows}"));
    database.format_table_url(table)
}

test_each_database_pair!(rows_match_across_engines_regardless_of_order_and_collation);
fn rows_match_across_engines_regardless_of_order_and_collation(source: Backend, target: Backend) {
    let directory = TestDirectory::with_files(&[("a.csv", "ID,n,v\nB,1,\na-c,2,\"\"\nab,03,x \n")]);
    let source = source.open_database(&directory);
    let target = target.open_database(&directory);
    let columns = "id varchar(9), n decimal(20,2), v varchar(9)";
    let left = create_table(
        &source,
        "pairs_a",
        columns,
        "('same',4.5,null), ('null',1,null), ('word',1,null), ('pad',1,'ab'), ('case',1,'a'), ('big',20000000000000001,''), ('gone',1,''), (null,1,'p'), (null,1,'q'), ('two',1,''), ('Key',1,'')",
    );
    let right = create_table(
        &target,
        "pairs_b",
        columns,
        "('key',1,''), ('two',1,''), ('two',1,''), (null,1,'q'), (null,1,'p'), ('big',20000000000000002,''), ('case',1,'A'), ('pad',1,'ab '), ('word',1,'NULL'), ('null',1,''), ('same',4.50,null)",
    );
    let result = run_diff(&directory, &left, &right, "--key id").assert_exit(1, "").parse_json();
    assert_eq!(
        result["rows"],
        json!({"left": 11, "right": 11, "matched": 4, "changed": 5, "missing": 2, "extra": 2, "unreadable": 0}),
        "{left}"
    );
    assert_eq!(result["duplicate_keys"], json!({"left": 1, "right": 2}));
    assert_eq!(result["columns"], json!({"n": 1, "v": 4}));

    let filtered_output =
        run_command(directory.build_command("diff --key id --var id=same --where").args([
            "id = ${id}",
            &left,
            &right,
        ]));
    filtered_output.assert_exit(0, "1 row matched");
    run_diff(
        &directory,
        "a.csv",
        &create_table(&source, "pairs_c", columns, "('ab',3,'x '), ('B',1,null), ('a-c',2,'')"),
        "--key id",
    )
    .assert_exit(0, "\"matched\":3");
}

define_tests!(engine_specific_types_compare_equal: with_postgres_and_mysql);
fn engine_specific_types_compare_equal() {
    let postgres = servers::get_postgres();
    let mysql = servers::get_mysql();
    let directory = TestDirectory::new();
    let uuid = "6ccd780c-baba-1026-9564-5b8c656024db";
    let max_decimal = "9".repeat(38);
    let left = create_table(
        &postgres,
        "kinds",
        "id int, code char(6), label varchar(9), at timestamptz, wall timestamp, big numeric(38), flag boolean, u uuid, spelt uuid, doc jsonb, f real, b bytea, t time",
        &format!(
            r#"(1, 'ab', 'x  ', '2024-03-01 01:30+05:30', '2024-07-01 00:00:00.25', {max_decimal}, true, '{uuid}', '{uuid}', '{{"a": 1.0, "b": [null]}}', 0.1, '\x00ff', '09:30'),
           (null, null, null, null, null, -1, false, null, null, 'null', null, null, null)"#
        ),
    );
    let right = create_table(
        &mysql,
        "kinds",
        "id bigint, code varchar(6), label char(9), at timestamp null, wall datetime(6), big decimal(38,0), flag boolean, u uuid, spelt varchar(36), doc json, f float, b longblob, t time",
        &format!(
            r#"(1, 'ab    ', 'x', from_unixtime(1709236800), '2024-07-01 02:00:00.25', {max_decimal}, 1, '{uuid}', upper('{uuid}'), '{{"b":[null],"a":1}}', 0.1, x'00ff', '09:30'),
           (null, null, null, null, null, -1, 0, null, null, 'null', null, null, null)"#
        ),
    );
    let options = "--key id --right-timezone Europe/Paris";
    run_diff(&directory, &left, &right, options).assert_exit(0, "\"matched\":2");
    assert_eq!(
        run_diff(&directory, &left, &right, "--key id").assert_exit(1, "").parse_json()["columns"],
        json!({"wall": 1})
    );
    mysql.run_sql("update kinds set big = big - 1, flag = 2, u = uuid(), doc = null, at = at + interval 1 second, code = ' ab'");

    let changed = run_diff(&directory, &left, &right, options).assert_exit(1, "").parse_json();
    assert_eq!(
        changed["columns"],
        json!({"code": 2, "at": 1, "big": 2, "flag": 2, "u": 2, "doc": 2})
    );

    apply_validations(&directory, &left, &right, &["code: TYPES, kind: data_types"]);

    let result = directory.run("reconcile TYPES --json").assert_exit(1, "").parse_json();
    let descriptions: Vec<_> = result["validations"][0]["mismatches"]
        .as_array()
        .unwrap()
        .iter()
        .map(|mismatch| mismatch["what"].as_str().unwrap())
        .collect();
    assert_eq!(descriptions, ["at is narrower on the right", "t is narrower on the right"]);
}

test_each_database_pair!(counts_and_sums_run_before_and_after_a_load);
fn counts_and_sums_run_before_and_after_a_load(source: Backend, target: Backend) {
    let directory = TestDirectory::new();
    let source = source.open_database(&directory);
    let target = target.open_database(&directory);
    let [left, right] = [(&source, "loads_a"), (&target, "loads_b")].map(|(database, table)| {
        create_table(
            database,
            table,
            "day date, n bigint",
            "('2027-01-03', 1), ('2027-01-03', 2), ('2027-01-04', 9)",
        )
    });
    apply_validations(
        &directory,
        &left,
        &right,
        &[
            "code: COUNT, kind: row_count, where: 'day = ${day}'",
            "code: SUMS, kind: aggregate, measures: [sum(n), max(day), round(avg(n), 1)]",
            "code: TYPES, kind: data_types",
        ],
    );

    let run_row_count = |side: &str, day: &str| {
        run_command(
            directory
                .build_command(&format!("reconcile COUNT {side} --var"))
                .arg(format!("day={day}")),
        )
    };
    run_row_count("RIGHT", "2027-01-03").assert_exit(2, "LEFT");
    run_row_count("left", "2027-01-03").assert_exit(0, "PENDING");
    source.run_sql("insert into loads_a values ('2027-01-03', 0)");
    run_row_count("RIGHT", "2027-01-04").assert_exit(2, "no LEFT result with the same variables");
    run_row_count("RIGHT", "2027-01-03").assert_exit(0, "2 rows on each side");
    run_row_count("RIGHT", "2027-01-03").assert_exit(2, "was consumed at 20");
    run_row_count("BOTH", "2027-01-03").assert_exit(1, "3 on the left, 2 on the right");
    run_row_count("BOTH", "2030-01-01").assert_exit(1, "allow_empty");
    assert!(!run_row_count("BOTH", "2027-01-04' or '1'='1").stdout.contains("4 on the left"));
    directory.run("reconcile SUMS").assert_exit(1, "round(avg(n), 1): 3");
    source.run_sql("delete from loads_a where n = 0");
    directory.run("reconcile --all --var day=2027-01-04").assert_exit(0, "3 measures agreed");
    target.run_sql("drop table loads_b; create table loads_b (day date, n text)");
    directory.run("reconcile TYPES").assert_exit(1, "n is of another family");
    target.run_sql("drop table loads_b");
    directory.run("reconcile SUMS").assert_exit(2, "loads_b");
}

test_each_database_pair!(sums_are_exact_and_float_sums_tolerate_only_reordering);
fn sums_are_exact_and_float_sums_tolerate_only_reordering(source: Backend, target: Backend) {
    let directory = TestDirectory::new();
    let source = source.open_database(&directory);
    let target = target.open_database(&directory);
    let columns = "i bigint, d decimal(12,2), f double precision";
    let max_bigint = i64::MAX;
    let left = create_table(
        &source,
        "sums_a",
        columns,
        &format!("({max_bigint}, 0.10, 0.1), ({max_bigint}, 0.20, 0.2), (1, 0.01, -0.3)"),
    );
    let right = create_table(
        &target,
        "sums_b",
        columns,
        &format!("(1, 0.01, 0.1), ({max_bigint}, 0.20, -0.3), ({max_bigint}, 0.10, 0.2)"),
    );
    directory.write_file(
        "sums.csv",
        format!("i,d,f\n{max_bigint},0.1,0.1\n{max_bigint},0.2,0.2\n1,0.01,-0.3\n"),
    );
    let sums = "kind: aggregate, measures: [sum(i), sum(d), avg(d), sum(f), sum(d * 3), count(distinct i)]";

    for left in ["sums.csv", &left] {
        apply_validations(
            &directory,
            left,
            &right,
            &[&format!("code: SUMS, {sums}"), &format!("code: NEAR, tolerance: 4%, {sums}")],
        );

        let result = directory.run("reconcile SUMS --json").assert_exit(0, "").parse_json();
        assert_eq!(
            result["validations"][0]["left_value"]["sum(i)"].to_string(),
            "18446744073709551615"
        );
    }

    for (change, revert, measure) in [
        ("i = 2", "i = 1", "sum(i)"),
        ("f = 0.100000000001", "f = 0.1", "sum(f)"),
        ("d = 0.02", "d = d", "sum(d)"),
    ] {
        target.run_sql(&format!("update sums_b set {change} where i < 9"));
        directory.run("reconcile SUMS").assert_exit(1, &format!("SUMS: {measure}"));
        target.run_sql(&format!("update sums_b set {revert} where i < 9"));
    }

    directory.run("reconcile NEAR").assert_exit(0, "");
}

test_each_database_pair!(group_keys_are_compared_bytewise);
fn group_keys_are_compared_bytewise(source: Backend, target: Backend) {
    let directory =
        TestDirectory::with_files(&[("groups.csv", "Country,N\nde,1\nDE,2\nde ,3\n,4\n007,5\n")]);
    let source = source.open_database(&directory);
    let target = target.open_database(&directory);
    let format_columns = |database: &Database| {
        format!(
            "country varchar(9) {}, n integer",
            if database.url.starts_with("sqlite") { "collate nocase" } else { "" }
        )
    };
    let rows = "('de', 1), ('DE', 2), ('de ', 3), (null, 4), ('007', 5)";
    let left = create_table(&source, "groups_a", &format_columns(&source), rows);
    let right = create_table(&target, "groups_b", &format_columns(&target), rows);

    for left in ["groups.csv", &left] {
        let grouped = [
            "code: BY, kind: aggregate, measures: [sum(n)], group_by: [country]",
            "code: ODD, kind: row_count, group_by: ['n % 2']",
        ];
        apply_validations(
            &directory,
            left,
            &right,
            &[
                grouped[0],
                grouped[1],
                "code: ENDS, kind: aggregate, measures: [min(country), max(country), count(distinct country)]",
            ],
        );
        directory.run("reconcile --all").assert_exit(0, "1 measure agreed in 5 groups");
    }

    target.run_sql("update groups_b set n = 3 - n where n < 3");
    directory.run("reconcile BY").assert_exit(
        1,
        "sum(n) where country = \"DE\": 2 on the left, 1 on the right (and 1 more)",
    );
    target.run_sql("update groups_b set country = '7' where n = 5");
    directory
        .run("reconcile BY")
        .assert_exit(1, "rows where country = \"007\": 1 on the left, 0 on the right");
}

define_tests!(narrowing_fails_and_widening_passes: with_postgres);
fn narrowing_fails_and_widening_passes() {
    let postgres = servers::get_postgres();
    let directory = TestDirectory::new();

    for (wide_type, narrow_type) in [
        ("bigint", "integer"),
        ("numeric(19)", "bigint"),
        ("bigint", "numeric(18)"),
        ("numeric(12,3)", "numeric(11,2)"),
        ("numeric", "numeric(38,2)"),
        ("text", "varchar(5)"),
        ("float8", "real"),
        ("timestamp", "date"),
    ] {
        let [wide_type, narrow_type] = [wide_type, narrow_type]
            .map(|kind| postgres.format_table_url(&format!("select null::{kind} as v")));
        apply_validations(&directory, &narrow_type, &wide_type, &["code: TYPES, kind: data_types"]);
        directory.run("reconcile TYPES").assert_exit(0, "1 column agreed");
        apply_validations(&directory, &wide_type, &narrow_type, &["code: TYPES, kind: data_types"]);
        directory.run("reconcile TYPES").assert_exit(1, "v is narrower");
    }
}

define_tests!(mariadb_narrow_types_and_identifier_quoting_are_handled: with_postgres_and_mysql);
fn mariadb_narrow_types_and_identifier_quoting_are_handled() {
    let postgres = servers::get_postgres();
    let mysql = servers::get_mysql();
    let directory = TestDirectory::new();
    let rows = "(1, 'A', 'x', 'x', 0.1, 2.5), (1, 'A', 'x', 'y', 19.99, 2.5)";
    let left = create_table(
        &postgres,
        "quirks",
        "n numeric(10,2), b bytea, t varchar(200), c varchar(9), f real, m money",
        rows,
    );
    let right = create_table(
        &mysql,
        "quirks",
        "n decimal(10,2) unsigned, b varbinary(4), t tinytext, c varchar(9) charset latin1, f float, m decimal(19,2)",
        rows,
    );
    apply_validations(
        &directory,
        &left,
        &right,
        &[
            "code: TYPES, kind: data_types",
            "code: SUMS, kind: aggregate, measures: [sum(f)], group_by: ['\"t\"']",
        ],
    );
    directory.run("reconcile TYPES").assert_exit(1, "n is narrower on the right: \"numeric(10,2)\" on the left, \"decimal(10,2) unsigned\" on the right (and 3 more)");
    directory.run("reconcile SUMS").assert_exit(0, "");
    run_diff(&directory, &left, &right, "--ignore-case").assert_exit(0, "");
    // In base64 these bytes are QQ== and qQ==.
    mysql.run_sql("update quirks set b = x'a9'");
    run_diff(&directory, &left, &right, "--ignore-case").assert_exit(1, "");
}

#[test]
fn files_need_a_contract_for_their_types_and_must_be_readable() {
    let directory = TestDirectory::with_files(&[
        (
            "c.yaml",
            "fields: {id: {type: int}, pay: {type: 'decimal(9,2)', sensitive: true, aliases: wage}}",
        ),
        ("a.csv", "id,pay\n1,2.50\n"),
    ]);
    directory.run("check a.csv -c c.yaml --out b.parquet").assert_exit(0, "");
    apply_validations(
        &directory,
        "a.csv",
        "b.parquet",
        &[
            "code: BARE, kind: data_types",
            "code: TYPED, kind: data_types, contract: c.yaml",
            "code: COUNT, kind: row_count",
            "code: SECRET, kind: aggregate, measures: max(wage), contract: c.yaml",
            "code: ROWS, kind: rows, key: id, out: differences.csv",
        ],
    );
    directory.run("reconcile BARE").assert_exit(1, "id has no declared type");
    directory.run("reconcile TYPED").assert_exit(0, "");
    directory.run("reconcile SECRET").assert_exit(2, "sensitive");
    directory.run("reconcile ROWS LEFT").assert_exit(2, "BOTH");
    directory.write_file("a.csv", "id,pay\n1,7.75\n2\n");
    directory.run("reconcile COUNT").assert_exit(1, "1 record could not be read");
    directory.run("reconcile ROWS").assert_exit(1, "1 changed");
    assert!(directory.read_file("differences.csv").contains("1,changed,pay,7.75,2.5"));

    let store_bytes = std::fs::read(directory.path().join(".rowgate/store.db")).unwrap();
    assert!(!String::from_utf8_lossy(&store_bytes).contains("7.75"));
}
