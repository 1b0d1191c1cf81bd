//! `--mode replace` and `--replace-where` delete the rows that they name, report them, and delete no others.

use super::count_rows;
use crate::{
    harness::TestDirectory,
    servers::{self, Backend},
};

fn create_directory() -> TestDirectory {
    TestDirectory::with_files(&[("c.yaml", "fields: {id: int}"), ("in.csv", "id\n1\n")])
}

test_each_database!(replace_refuses_to_change_child_rows);
fn replace_refuses_to_change_child_rows(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);

    for (parent, action) in [("cascade_parent", "cascade"), ("nulling_parent", "set null")] {
        let child = format!("{parent}_child");
        database.run_sql(&format!(
                "create table {parent}(id int primary key); insert into {parent} values (1), (2), (3);
                create table {child}(parent_id int, foreign key (parent_id) references {parent}(id) on delete {action});
                insert into {child} values (2)"
            ));

        let output = database.format_table_url(parent);
        directory
            .run_check("in.csv", &["--out", &output, "--mode", "replace"])
            .assert_exit(2, &child);
        directory
            .run_check("in.csv", &["--out", &output, "--replace-where", "id < 3"])
            .assert_exit(2, &child);
        assert_eq!(count_rows(&database, parent), 3);
        directory
            .run_check("in.csv", &["--out", &output, "--replace-where", "id <> 2"])
            .assert_exit(0, "");
        assert_eq!(database.run_sql(&format!("select id from {parent} order by id")), ["1", "2"]);
        assert_eq!(database.run_sql(&format!("select parent_id from {child}")), ["2"]);
    }
}

test_each_database!(replace_follows_a_self_reference_only_within_the_replaced_rows);
fn replace_follows_a_self_reference_only_within_the_replaced_rows(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    database.run_sql(
            "create table tree(id int primary key, parent_id int, foreign key (parent_id) references tree(id) on delete cascade);
            insert into tree values (1, null), (2, 1), (3, 2)",
        );

    let output = database.format_table_url("tree");
    directory
        .run_check("in.csv", &["--out", &output, "--replace-where", "id < 3"])
        .assert_exit(2, "on delete");
    assert_eq!(count_rows(&database, "tree"), 3);
    directory
        .run_check("in.csv", &["--out", &output, "--mode", "replace"])
        .assert_exit(0, "deleted 3 rows");
}

#[test]
fn replace_detects_a_foreign_key_with_implicit_columns() {
    let directory = create_directory();
    let sqlite = servers::open_sqlite(&directory, "shop.db");
    sqlite.run_sql(
        "create table p(id int, code text collate nocase, primary key (code, id)); insert into p values (1, 'a');
        create table c(x text, y int, foreign key (x, y) references P on delete cascade); insert into c values ('A', 1)",
    );
    directory
        .run_check("in.csv", &["--out", &sqlite.format_table_url("p"), "--mode", "replace"])
        .assert_exit(2, "on delete");
    assert_eq!(count_rows(&sqlite, "c"), 1);
}

define_tests!(replace_detects_a_foreign_key_to_a_partition: with_postgres);
fn replace_detects_a_foreign_key_to_a_partition() {
    let directory = create_directory();
    let postgres = servers::get_postgres();
    postgres.run_sql(
        "create table split(id int primary key) partition by range (id);
        create table split_low partition of split for values from (0) to (9); insert into split values (1);
        create table split_child(id int references split_low on delete cascade); insert into split_child values (1)",
    );

    let arguments = ["--out", &postgres.format_table_url("split"), "--mode", "replace"];
    directory.run_check("in.csv", &arguments).assert_exit(2, "split_child");
    assert_eq!(count_rows(&postgres, "split_child"), 1);
}

test_each_database!(result_reports_deleted_rows);
fn result_reports_deleted_rows(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    database.run_sql("create table counted(id int); insert into counted values (1), (1), (2), (3)");

    let output = database.format_table_url("counted");
    let load = |options: &[&str]| {
        directory
            .run_check("in.csv", &[&["--out", &output, "--json"], options].concat())
            .assert_exit(0, "")
            .parse_json()
    };
    assert_eq!(load(&["--replace-where", "id = 1"])["deleted"], 2);
    assert_eq!(load(&["--mode", "replace"])["deleted"], 3);
    assert_eq!(load(&[]).get("deleted"), None);
}

define_tests!(trigger_that_skips_a_row_fails_the_load: with_sqlite(Sqlite), with_postgres(Postgres));
fn trigger_that_skips_a_row_fails_the_load(backend: Backend) {
    let directory = create_directory();
    directory.write_file("three.csv", "id\n1\n2\n3\n");
    let sqlite_triggers = "
        create trigger skip_insert before insert on skipping when new.id = 2 begin select raise(ignore); end;
        create trigger skip_delete before delete on skipping begin select raise(ignore); end";
    let postgres_triggers = "
        create function skip_row() returns trigger language plpgsql as 'begin return null; end';
        create trigger skip_insert before insert on skipping for each row when (new.id = 2) execute function skip_row();
        create trigger skip_delete before delete on skipping for each row execute function skip_row()";
    let triggers = if backend == Backend::Sqlite { sqlite_triggers } else { postgres_triggers };
    let database = backend.open_database(&directory);
    database.run_sql(&format!(
        "create table skipping(id int); insert into skipping values (7); {triggers}"
    ));

    let output = database.format_table_url("skipping");
    directory.run_check("three.csv", &["--out", &output]).assert_exit(1, "did not store 1 record");
    directory
        .run_check("in.csv", &["--out", &output, "--mode", "replace"])
        .assert_exit(2, "left 1 row");
    assert_eq!(database.run_sql("select id from skipping"), ["7"]);
}

define_tests!(trigger_may_route_rows_to_an_inheriting_table: with_postgres);
fn trigger_may_route_rows_to_an_inheriting_table() {
    let directory = create_directory();
    let postgres = servers::get_postgres();
    postgres.run_sql(
        "create table routing(id int); create table routed() inherits (routing);
        create function route_row() returns trigger language plpgsql as
            'begin if new.id < 3 then insert into routed values (new.id); end if; return null; end';
        create trigger route before insert on routing for each row execute function route_row()",
    );

    let output = postgres.format_table_url("routing");
    directory.write_file("all.csv", "id\n1\n2\n");
    directory.run_check("all.csv", &["--out", &output]).assert_exit(0, "wrote 2");
    directory.write_file("some.csv", "id\n1\n3\n");
    directory.run_check("some.csv", &["--out", &output]).assert_exit(1, "did not store 1 record");
    assert_eq!(postgres.run_sql("select id from routing order by id"), ["1", "2"]);
}
