//! Users' SQL runs in the session's own time zone, and timestamps keep their instants.

use std::sync::OnceLock;

use super::load_records;
use crate::{
    harness::{TestDirectory, run_command},
    servers::{self, Backend, Database, PASSWORD},
};

const CONTRACT: &str =
    "timezone: Europe/Paris\nunknown_fields: drop\nfields: {id: int, ts: timestamp}";

/// Both instants are 02:30 in Europe/Paris.
const REPEATED_HOUR: [&str; 2] = ["2026-10-25T00:30:00.500Z", "2026-10-25T01:30:00.500Z"];

struct Server {
    /// The privileged connection, for setup and assertions.
    admin: Database,
    /// A connection whose session time zone is Europe/Paris.
    paris: Database,
    zoned_type: &'static str,
    local_type: &'static str,
    /// The SQL expression for the Unix time of the column `ts`.
    epoch: &'static str,
}

fn prepare_server(backend: Backend) -> Server {
    if backend == Backend::Postgres {
        let admin = servers::get_postgres();
        return Server {
            paris: Database::new(format!("{}?options=-c%20timezone%3DEurope/Paris", admin.url)),
            admin,
            zoned_type: "timestamptz",
            local_type: "timestamp",
            epoch: "extract(epoch from ts)",
        };
    }

    let admin = servers::get_mysql();
    Server {
        paris: create_mysql_user_in_paris(&admin),
        admin,
        zoned_type: "timestamp(6) null",
        local_type: "datetime(6)",
        epoch: "unix_timestamp(ts)",
    }
}

/// Defines a zone with the 2026 rules of Paris. `init_connect` does not run for the privileged user of other tests.
fn create_mysql_user_in_paris(admin: &Database) -> Database {
    static CREATED: OnceLock<Vec<String>> = OnceLock::new();
    CREATED.get_or_init(|| {
        admin.run_sql(&format!(
            "replace into mysql.time_zone values (9000, 'N'); replace into mysql.time_zone_name values ('Test/Paris', 9000);
            replace into mysql.time_zone_transition_type values (9000, 0, 3600, 0, 'CET'), (9000, 1, 7200, 1, 'CEST');
            replace into mysql.time_zone_transition values (9000, 1774746000, 1), (9000, 1792890000, 0);
            create user if not exists paris identified by '{PASSWORD}';
            replace into mysql.db (host, db, user, select_priv, insert_priv, delete_priv, create_tmp_table_priv)
                values ('%', 'shop', 'paris', 'Y', 'Y', 'Y', 'Y');
            flush privileges; set global init_connect = 'set time_zone = ''Test/Paris'''"
        ))
    });
    Database::new(admin.url.replace("//rowgate:", "//paris:"))
}

/// The rows of `location` as JSON Lines, under a contract with no fields.
fn select_records(directory: &TestDirectory, location: &str) -> String {
    directory.write_file("any.yaml", "name: any");
    run_command(directory.build_command("check -c any.yaml --out=-?format=jsonl").arg(location))
        .assert_exit(0, "")
        .stdout
}

test_each_database_server!(conditions_and_queries_use_the_session_time_zone);
fn conditions_and_queries_use_the_session_time_zone(backend: Backend) {
    let directory = TestDirectory::with_files(&[
        ("c.yaml", CONTRACT),
        ("noon.csv", "id,ts\n2,2026-07-01 12:00:00\n"),
    ]);
    let Server { admin, paris, zoned_type, .. } = prepare_server(backend);
    admin.run_sql(&format!("create table local_days(id int, ts {zoned_type})"));

    let records =
        "{\"id\":1,\"ts\":\"2026-07-01T00:30:00\"}\n{\"id\":3,\"ts\":\"2026-07-02T00:30:00\"}";
    load_records(&directory, &paris, "local_days", records).assert_exit(0, "");

    let table = paris.format_table_url("local_days");
    let condition = "cast(ts as date) = '2026-07-01'";
    directory
        .run_check("noon.csv", &["--out", &table, "--replace-where", condition])
        .assert_exit(0, "");
    assert_eq!(admin.run_sql("select id from local_days order by id"), ["2", "3"]);

    let query = paris.format_table_url(&format!("select id from local_days where {condition}"));
    assert_eq!(select_records(&directory, &query), "{\"id\":2}\n");

    let mut diff = directory.build_command("diff noon.csv -c c.yaml --key id");
    run_command(diff.args([&table, "--right-where", condition])).assert_exit(0, "1 row matched");
}

test_each_database_server!(column_defaults_use_the_session_time_zone);
fn column_defaults_use_the_session_time_zone(backend: Backend) {
    let directory = TestDirectory::with_files(&[("c.yaml", CONTRACT)]);
    let Server { admin, paris, zoned_type, local_type, .. } = prepare_server(backend);
    admin.run_sql(&format!(
            "create table defaults(id int, ts {zoned_type}, zoned {zoned_type} default current_timestamp(6),
                wall {local_type} default current_timestamp(6))"
        ));

    for instant in REPEATED_HOUR {
        load_records(&directory, &paris, "defaults", &format!("{{\"id\":1,\"ts\":\"{instant}\"}}"))
            .assert_exit(0, "");
    }

    let query = paris.format_table_url(&format!(
        "select count(*) as n from defaults where wall = cast(zoned as {local_type})"
    ));
    assert_eq!(select_records(&directory, &query), "{\"n\":2}\n");
}

test_each_database_server!(zoned_column_keeps_both_instants_of_the_repeated_hour);
fn zoned_column_keeps_both_instants_of_the_repeated_hour(backend: Backend) {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {id: int, ts: timestamp}")]);
    let lines = [
        format!("{{\"id\":1,\"ts\":\"{}\"}}\n", REPEATED_HOUR[0]),
        format!("{{\"id\":2,\"ts\":\"{}\"}}\n", REPEATED_HOUR[1]),
        "{\"id\":3,\"ts\":null}\n".to_owned(),
    ];
    let reversed: String = lines.iter().rev().cloned().collect();
    let Server { admin, paris, zoned_type, epoch, .. } = prepare_server(backend);
    admin.run_sql(&format!("create table instants(id int, ts {zoned_type})"));
    load_records(&directory, &paris, "instants", &lines.concat()).assert_exit(0, "");

    let seconds = admin.run_sql(&format!("select {epoch} from instants where id < 3 order by id"));
    assert_eq!(seconds, ["1792888200.500000", "1792891800.500000"]);

    for (source, expected) in [
        ("instants", &lines.concat()),
        ("select * from instants", &lines.concat()),
        ("select * from instants order by id desc", &reversed),
        ("select * from instants order by id desc limit 3", &reversed),
    ] {
        assert_eq!(
            &directory.read_clean_records(&paris.format_table_url(source)),
            expected,
            "{source}"
        );
    }
}

test_each_database_server!(local_column_refuses_the_second_instant_of_the_repeated_hour);
fn local_column_refuses_the_second_instant_of_the_repeated_hour(backend: Backend) {
    let directory = TestDirectory::with_files(&[("c.yaml", CONTRACT)]);
    let Server { admin, local_type, .. } = prepare_server(backend);
    admin.run_sql(&format!("create table wall_times(id int, ts {local_type})"));

    let [first, second] = REPEATED_HOUR.map(|instant| format!("{{\"id\":1,\"ts\":\"{instant}\"}}"));
    load_records(&directory, &admin, "wall_times", &first).assert_exit(0, "");
    load_records(&directory, &admin, "wall_times", &second).assert_exit(1, "repeated DST hour");
    assert_eq!(admin.run_sql("select extract(hour from ts) from wall_times"), ["2"]);
}

define_tests!(postgres_takes_the_zone_from_pgtz_and_reads_arrays_in_utc: with_postgres);
fn postgres_takes_the_zone_from_pgtz_and_reads_arrays_in_utc() {
    let directory = TestDirectory::with_files(&[("c.yaml", "name: any")]);
    let postgres = servers::get_postgres();
    let query = postgres
        .format_table_url("select array['2026-07-01 12:00'::timestamptz, null, 'infinity'] as v");
    let mut command = directory.build_command("check -c c.yaml --out=-?format=jsonl");
    let output =
        run_command(command.arg(query).env("PGTZ", "Asia/Tokyo")).assert_exit(0, "").stdout;
    assert_eq!(output, "{\"v\":[\"2026-07-01T03:00:00+00:00\",null,\"infinity\"]}\n");
}
