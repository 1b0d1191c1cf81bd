//! Defines one test for each server that a test function runs against.
//!
//! A test that requires a server is `#[ignore]`d, and panics if it is run without that server.
//! `scripts/test` includes the ignored tests, and skips those of an absent server by the last part
//! of their name, which is `with_SERVER` or `with_SERVER_and_SERVER`.

/// Defines the tests `FUNCTION::VARIANT`, each of which calls `FUNCTION` with its own arguments:
/// `define_tests!(load_is_atomic: with_sqlite(Sqlite), with_postgres(Postgres));`
macro_rules! define_tests {
    ($function:ident: $($variant:ident $(($($argument:expr),*))?),+ $(,)?) => {
        mod $function {
            #[allow(unused_imports)]
            use {super::*, crate::servers::Backend::*};

            $(define_variant!($variant, super::$function($($($argument),*)?));)+
        }
    };
}

/// Defines one test. Its name determines the servers that it requires.
macro_rules! define_variant {
    (with_files, $call:expr) => { define_variant!(@ with_files, $call); };
    (with_sqlite, $call:expr) => { define_variant!(@ with_sqlite, $call); };
    (with_postgres, $call:expr) => { define_variant!(@ with_postgres, $call, "requires PostgreSQL"); };
    (with_mysql, $call:expr) => { define_variant!(@ with_mysql, $call, "requires MariaDB"); };
    (with_s3, $call:expr) => { define_variant!(@ with_s3, $call, "requires MinIO"); };
    (with_kcat, $call:expr) => { define_variant!(@ with_kcat, $call, "requires kcat"); };
    (with_pubsub, $call:expr) => {
        define_variant!(@ with_pubsub, $call, "requires the Pub/Sub emulator");
    };
    (with_sqlite_and_postgres, $call:expr) => {
        define_variant!(@ with_sqlite_and_postgres, $call, "requires PostgreSQL");
    };
    (with_postgres_and_mysql, $call:expr) => {
        define_variant!(@ with_postgres_and_mysql, $call, "requires PostgreSQL and MariaDB");
    };
    (with_mysql_and_sqlite, $call:expr) => {
        define_variant!(@ with_mysql_and_sqlite, $call, "requires MariaDB");
    };
    (with_kcat_and_sqlite, $call:expr) => {
        define_variant!(@ with_kcat_and_sqlite, $call, "requires kcat");
    };
    (with_kcat_and_postgres, $call:expr) => {
        define_variant!(@ with_kcat_and_postgres, $call, "requires kcat and PostgreSQL");
    };
    (with_kcat_and_mysql, $call:expr) => {
        define_variant!(@ with_kcat_and_mysql, $call, "requires kcat and MariaDB");
    };
    (with_kcat_and_pubsub, $call:expr) => {
        define_variant!(@ with_kcat_and_pubsub, $call, "requires kcat and the Pub/Sub emulator");
    };
    (@ $name:ident, $call:expr $(, $reason:tt)?) => {
        #[test]
        $(#[ignore = $reason])?
        fn $name() {
            $call;
        }
    };
}

/// Calls `FUNCTION(backend)` in one test for each database.
macro_rules! test_each_database {
    ($function:ident) => {
        define_tests!($function: with_sqlite(Sqlite), with_postgres(Postgres), with_mysql(Mysql));
    };
}

/// Calls `FUNCTION(backend)` in one test for each database that runs as a server.
macro_rules! test_each_database_server {
    ($function:ident) => {
        define_tests!($function: with_postgres(Postgres), with_mysql(Mysql));
    };
}

/// Calls `FUNCTION(source, target)` so that each database is a source and a target.
macro_rules! test_each_database_pair {
    ($function:ident) => {
        define_tests!($function:
            with_sqlite(Sqlite, Sqlite),
            with_sqlite_and_postgres(Sqlite, Postgres),
            with_postgres_and_mysql(Postgres, Mysql),
            with_mysql_and_sqlite(Mysql, Sqlite),
        );
    };
}

/// Calls `FUNCTION(backend)` in one test each for local files, S3 and every database.
macro_rules! test_each_backend {
    ($function:ident) => {
        define_tests!($function:
            with_files(Files),
            with_s3(S3),
            with_sqlite(Sqlite),
            with_postgres(Postgres),
            with_mysql(Mysql),
        );
    };
}
