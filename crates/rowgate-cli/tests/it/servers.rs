//! The servers that `scripts/with-servers` starts, and their native clients.

use std::{
    io::Read,
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
};

use crate::harness::{TestDirectory, run_command};

pub const PASSWORD: &str = "not-a-secret";

/// Returns the environment variable `name`, which `scripts/with-servers` sets for a running server.
#[track_caller]
pub fn get_server_variable(name: &str) -> String {
    match std::env::var(name) {
        Ok(value) => value,
        Err(_) => panic!("{name} is not set; run this test with scripts/test"),
    }
}

pub fn get_postgres() -> Database {
    Database::new(get_server_variable("ROWGATE_TEST_POSTGRES"))
}

pub fn get_mysql() -> Database {
    Database::new(get_server_variable("ROWGATE_TEST_MYSQL"))
}

pub fn get_bucket_url() -> String {
    get_server_variable("ROWGATE_TEST_S3")
}

pub fn open_sqlite(directory: &TestDirectory, file_name: &str) -> Database {
    Database::new(format!("sqlite:{}", directory.path().join(file_name).display()))
}

/// The storage system that a parameterized test runs against.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Backend {
    Files,
    S3,
    Sqlite,
    Postgres,
    Mysql,
}

impl Backend {
    /// Returns this backend's database. SQLite's is the file `shop.db` in `directory`.
    pub fn open_database(self, directory: &TestDirectory) -> Database {
        match self {
            Self::Sqlite => open_sqlite(directory, "shop.db"),
            Self::Postgres => get_postgres(),
            Self::Mysql => get_mysql(),
            Self::Files | Self::S3 => panic!("{self:?} is not a database"),
        }
    }

    /// Returns one output location for each format. `name` must be unique among the tests.
    pub fn list_locations(self, directory: &TestDirectory, name: &str) -> Vec<String> {
        match self {
            Self::Files => ["jsonl", "json.gz", "csv.zst", "parquet", "avro", "xlsx"]
                .map(|extension| format!("{name}.{extension}"))
                .into(),
            Self::S3 => ["csv.gz", "parquet"]
                .map(|extension| format!("{}/{name}.{extension}", get_bucket_url()))
                .into(),
            Self::Sqlite | Self::Postgres | Self::Mysql => {
                vec![self.open_database(directory).format_table_url(name)]
            }
        }
    }
}

pub struct Database {
    pub url: String,
}

impl Database {
    pub fn new(url: String) -> Self {
        Self { url }
    }

    /// Returns the port in the URL of a database server.
    pub fn port(&self) -> &str {
        self.url.rsplit([':', '/']).nth(1).unwrap()
    }

    /// Returns the location of `table`, which is a table name or a query.
    pub fn format_table_url(&self, table: &str) -> String {
        format!("{}#{table}", self.url)
    }

    /// Creates the empty database `name` on the same server.
    pub fn create_database(&self, name: &str) -> Self {
        self.run_sql(&format!("drop database if exists {name}"));
        self.run_sql(&format!("create database {name}"));

        let (server_url, _) = self.url.rsplit_once('/').unwrap();
        Self::new(format!("{server_url}/{name}"))
    }

    /// Runs `sql` through the database's native client, and returns the first column of the result.
    pub fn run_sql(&self, sql: &str) -> Vec<String> {
        if let Some(path) = self.url.strip_prefix("sqlite:") {
            return run_sqlite_sql(path, sql);
        }

        let output = run_command(self.build_client_command().arg(sql));
        assert_eq!(output.status, Some(0), "{sql}: {}", output.stderr);
        output.stdout.lines().map(str::to_owned).collect()
    }

    /// Builds a client command whose next argument is the SQL to run.
    fn build_client_command(&self) -> Command {
        if self.url.starts_with("mysql") {
            let mut command = Command::new("mariadb");
            command.args(["--no-defaults", "--skip-ssl", "--default-character-set=utf8mb4"]);
            command.args(["-h127.0.0.1", "-P", self.port(), "-urowgate", &format!("-p{PASSWORD}")]);
            command.args(["-N", "shop", "-e"]);
            command
        } else {
            let mut command = Command::new("psql");
            command.args([&self.url, "-XqAt", "-v", "ON_ERROR_STOP=1", "-c"]);
            command
        }
    }
}

fn run_sqlite_sql(path: &str, sql: &str) -> Vec<String> {
    let connection = rusqlite::Connection::open(path).unwrap();
    if !sql.starts_with("select") {
        connection.execute_batch(sql).unwrap();
        return Vec::new();
    }

    let query = format!("with q(v) as ({sql}) select cast(v as text) from q");
    let mut statement = connection.prepare(&query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Starts a TCP proxy for the server in `url`, and returns `url` with the proxy's address.
///
/// The proxy closes each connection after the client has sent `byte_limit` bytes.
pub fn start_truncating_proxy(url: &str, byte_limit: u64) -> String {
    let port = url.split("127.0.0.1:").nth(1).unwrap().split('/').next().unwrap();
    let server_address = format!("127.0.0.1:{port}");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = url.replace(&server_address, &listener.local_addr().unwrap().to_string());

    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&server_address).unwrap();
            forward_bytes(&client, &server, byte_limit);
            forward_bytes(&server, &client, u64::MAX);
        }
    });
    proxy_url
}

/// Copies up to `byte_limit` bytes on a new thread, and then shuts both streams down.
fn forward_bytes(source: &TcpStream, destination: &TcpStream, byte_limit: u64) {
    let source = source.try_clone().unwrap();
    let destination = destination.try_clone().unwrap();

    std::thread::spawn(move || {
        _ = std::io::copy(&mut (&source).take(byte_limit), &mut &destination);
        _ = source.shutdown(Shutdown::Both);
        _ = destination.shutdown(Shutdown::Both);
    });
}
