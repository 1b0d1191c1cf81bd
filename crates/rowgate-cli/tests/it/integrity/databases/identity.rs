//! The overwrite guard compares the resources that locations resolve to.

use serde_json::json;

use super::count_rows;
use crate::{
    harness::{TestDirectory, run_command},
    servers::{self, Backend, get_bucket_url},
    web::start_http_server,
};

fn create_directory() -> TestDirectory {
    TestDirectory::with_files(&[
        ("c.yaml", "unknown_fields: drop\nfields: {id: int}"),
        ("in.csv", "id\n1\n"),
    ])
}

define_tests!(host_alias_and_default_port_are_the_same_server:
    with_postgres(Postgres, "PGPORT"),
    with_mysql(Mysql, "MYSQL_TCP_PORT"),
);
fn host_alias_and_default_port_are_the_same_server(backend: Backend, variable: &str) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    database
        .run_sql("create table aliased(id int, note text); insert into aliased values (1, 'kept')");

    let table = database.format_table_url("aliased");
    let port = database.port();

    for alias in [table.replace("127.0.0.1", "localhost"), table.replace(&format!(":{port}"), "")] {
        let mut command = directory.build_command("check -c c.yaml --mode replace");
        run_command(command.args([&table, "--out", &alias]).env(variable, port))
            .assert_exit(2, "would overwrite");
    }

    assert_eq!(database.run_sql("select note from aliased"), ["kept"]);
}

test_each_database!(view_and_query_resolve_to_their_base_tables);
fn view_and_query_resolve_to_their_base_tables(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    database.run_sql(
            "create table base(id int, note text); insert into base values (1, 'kept');
            create view inner_view as select * from base; create view outer_view as select id from inner_view",
        );

    for source in [
        "outer_view",
        "select * from base",
        "select v.id from (select id from outer_view) v",
        "with base as (select id from inner_view) select * from base",
    ] {
        for mode in ["replace", "append"] {
            let arguments = ["--out", &database.format_table_url("base"), "--mode", mode];
            directory
                .run_check(&database.format_table_url(source), &arguments)
                .assert_exit(2, "would overwrite");
        }
    }

    assert_eq!(database.run_sql("select note from base"), ["kept"]);
}

define_tests!(partition_and_function_resolve_to_their_base_tables: with_postgres);
fn partition_and_function_resolve_to_their_base_tables() {
    let directory = create_directory();
    let postgres = servers::get_postgres();
    postgres.run_sql(
        "create table whole(id int) partition by list (id); create table whole_one partition of whole for values in (1);
        insert into whole values (1); create function read_whole() returns setof whole language sql as 'select * from whole'",
    );

    for (source, output) in [
        ("whole", "whole_one"),
        ("whole_one", "whole"),
        ("select * from read_whole()", "whole"),
        ("select * from only Public.WHOLE_ONE", "whole_one"),
    ] {
        let arguments = ["--out", &postgres.format_table_url(output), "--mode", "replace"];
        directory
            .run_check(&postgres.format_table_url(source), &arguments)
            .assert_exit(2, "would overwrite");
    }
}

test_each_database!(query_may_shadow_the_output_name_or_read_it_in_a_subquery);
fn query_may_shadow_the_output_name_or_read_it_in_a_subquery(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    database.run_sql("create table feed(id int, sink int); insert into feed values (1, 0), (2, 0); create table sink(id int)");

    let output = database.format_table_url("sink");
    let same_names = database.format_table_url(
        "with sink as (select id, sink from feed where id = 1) select * from sink",
    );
    directory.run_check(&same_names, &["--out", &output, "--mode", "replace"]).assert_exit(0, "");

    let incremental_query =
        database.format_table_url("select id from feed where id > (select max(id) from sink)");
    directory
        .run_check(&incremental_query, &["--out", &output, "--mode", "replace"])
        .assert_exit(2, "would overwrite");
    directory.run_check(&incremental_query, &["--out", &output]).assert_exit(0, "");
    assert_eq!(database.run_sql("select id from sink order by id"), ["1", "2"]);
}

test_each_database!(two_aliases_of_a_new_table_are_refused);
fn two_aliases_of_a_new_table_are_refused(backend: Backend) {
    let directory = create_directory();
    let database = backend.open_database(&directory);
    let alias = match backend {
        Backend::Sqlite => "sqlite:./shop.db#UNMADE".to_owned(),
        Backend::Mysql => {
            database.format_table_url("shop.unmade").replace("127.0.0.1", "localhost")
        }
        _ => database.format_table_url("public.unmade").replace("127.0.0.1", "localhost"),
    };
    let arguments = ["--out", &database.format_table_url("unmade"), "--rejects", &alias];
    directory.run_check("in.csv", &arguments).assert_exit(2, "both refer to");
}

#[test]
fn sqlite_file_cannot_be_a_table_output_and_a_file_output() {
    create_directory()
        .run_check("in.csv", &["--out", "sqlite:new.db#t", "--rejects", "new.db"])
        .assert_exit(2, "both refer to");
}

define_tests!(connection_parameters_select_the_database: with_postgres);
fn connection_parameters_select_the_database() {
    let directory = create_directory();
    let postgres = servers::get_postgres();
    postgres.run_sql("create table selected(id int); insert into selected values (1)");
    postgres.run_sql("create database selected");

    let [source, output] =
        ["postgres", "selected"].map(|name| format!("{}?dbname={name}#selected", postgres.url));
    directory.run_check(&source, &["--out", &output]).assert_exit(0, "");
    assert_eq!(directory.read_clean_records(&output), "{\"id\":1}\n");
    postgres.run_sql("drop database selected with (force)");

    // No server has its socket in this directory, so the error is that of the connection.
    let socket_url = format!("{}?host={}#selected", postgres.url, directory.path().display());
    directory.run_check(&source, &["--out", &socket_url]).assert_exit(2, "error connecting");
    assert_eq!(count_rows(&postgres, "selected"), 1);
}

define_tests!(object_has_one_identity_under_any_scheme: with_s3);
fn object_has_one_identity_under_any_scheme() {
    let directory = create_directory();
    let bucket = get_bucket_url();
    let source = format!("{bucket}/identity/in.csv");
    directory.run_check("in.csv", &["--out", &source]).assert_exit(0, "");

    for output in [source.replace("s3:", "s3a:"), source.replace("/identity", "//identity")] {
        directory.run_check(&source, &["--out", &output]).assert_exit(2, "would overwrite");
    }
}

#[test]
fn bigquery_view_query_and_partition_resolve_to_their_base_table() {
    let directory = create_directory();
    let host = start_http_server(|request| match request.line.as_str() {
        "GET /bigquery/v2/projects/p/datasets/d/tables/v" => {
            (200, String::new(), json!({"view": {"query": "select * from `p.d.t`"}}))
        }
        _ => (404, String::new(), json!({})),
    });

    for (source, output) in [("v", "t"), ("select * from d.t", "t"), ("t", "t$20270103")] {
        let mut command = directory.build_command("check -c c.yaml --mode replace");
        command
            .args([format!("bigquery://p/d#{source}"), format!("--out=bigquery://p/d#{output}")]);
        run_command(command.env("BIGQUERY_EMULATOR_HOST", &host)).assert_exit(2, "would overwrite");
    }
}
