//! Opens a connection with the settings that libpq would use: those of the URL, then the `PG…`
//! environment variables, then the password file.

use std::{path::PathBuf, time::Duration};

use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{convert_error, run_request, tls::configure_tls};
use crate::{
    async_runtime::get_runtime,
    connectors::CONNECT_TIMEOUT,
    database::ServerUrl,
    error::{Error, Result},
};

const SUPPORTED_PARAMETERS: &[&str] = &[
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "options",
    "application_name",
    "connect_timeout",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
];

/// Connects to `url`, and configures the session.
pub fn connect(url: &ServerUrl) -> Result<Client> {
    url.check_parameters(SUPPORTED_PARAMETERS)?;
    let mut config = build_config(url)?;
    let tls = MakeRustlsConnect::new(configure_tls(url, &mut config)?);
    let timeout = resolve_setting(url, "connect_timeout", "PGCONNECT_TIMEOUT")
        .and_then(|seconds| seconds.parse().ok())
        .filter(|seconds| *seconds > 0)
        .map_or(CONNECT_TIMEOUT, Duration::from_secs);

    tracing::debug!(%url, "connecting to PostgreSQL");
    let runtime = get_runtime();
    let Ok(result) =
        runtime.block_on(async { tokio::time::timeout(timeout, config.connect(tls)).await })
    else {
        return Err(Error::database(format!(
            "the connection timed out after {} s; check the host and the port, \
             or raise `connect_timeout`",
            timeout.as_secs()
        )));
    };
    let (client, connection) = result.map_err(convert_error)?;
    runtime.spawn(connection);

    configure_session(&client)?;
    Ok(client)
}

/// Returns the URL's query `parameter`, or else the environment `variable`.
pub fn resolve_setting(url: &ServerUrl, parameter: &str, variable: &str) -> Option<String> {
    url.get_parameter(parameter).or_else(|| ServerUrl::read_environment(variable))
}

fn build_config(url: &ServerUrl) -> Result<Config> {
    // A query parameter overrides the URL component of the same meaning.
    let resolve_component = |parameter: &str, component: Option<String>, variable: &str| {
        url.get_parameter(parameter).or(component).or_else(|| ServerUrl::read_environment(variable))
    };
    let host = resolve_component("host", url.host(), "PGHOST").unwrap_or("localhost".to_owned());
    let port = resolve_component("port", url.port(), "PGPORT").unwrap_or("5432".to_owned());
    let user = resolve_component("user", url.user(), "PGUSER")
        .or_else(|| std::env::var("USER").ok())
        .unwrap_or("postgres".to_owned());
    let database =
        resolve_component("dbname", url.database_name(), "PGDATABASE").unwrap_or(user.clone());
    let password = resolve_component("password", url.password(), "PGPASSWORD")
        .or_else(|| read_password_file([&host, &port, &database, &user]));
    let application_name =
        resolve_setting(url, "application_name", "PGAPPNAME").unwrap_or("rowgate".to_owned());

    let mut config = Config::new();
    config
        .host(&host)
        .port(ServerUrl::parse_port(&port)?)
        .user(&user)
        .dbname(&database)
        .application_name(application_name)
        .keepalives_idle(Duration::from_secs(10))
        .keepalives_interval(Duration::from_secs(5));
    if let Some(password) = password {
        config.password(password);
    }
    if let Some(options) = resolve_setting(url, "options", "PGOPTIONS") {
        config.options(options);
    }
    Ok(config)
}

fn configure_session(client: &Client) -> Result<()> {
    // Bound string literals require the first setting, and exact floats the second. The time zone and
    // the date style remain the user's.
    run_request(
        client.batch_execute("set standard_conforming_strings = on; set extra_float_digits = 3"),
    )?;
    for (setting, variable) in [("timezone", "PGTZ"), ("datestyle", "PGDATESTYLE")] {
        if let Some(value) = ServerUrl::read_environment(variable) {
            run_request(client.execute("select set_config($1, $2, false)", &[&setting, &value]))?;
        }
    }
    Ok(())
}

/// Returns the password on the first line of the password file that matches `key`: the host, the
/// port, the database and the user.
fn read_password_file(key: [&str; 4]) -> Option<String> {
    let path = match std::env::var_os("PGPASSFILE") {
        Some(path) => PathBuf::from(path),
        None => std::env::home_dir()?.join(".pgpass"),
    };
    std::fs::read_to_string(path).ok()?.lines().find_map(|line| {
        let fields = split_password_line(line);
        let is_match = fields.iter().zip(key).all(|(field, value)| field == "*" || field == value);
        fields.into_iter().nth(key.len()).filter(|_| is_match)
    })
}

/// Splits `line` at its first four colons, and unescapes `\:` and `\\`.
fn split_password_line(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                field.push(characters.next_if(|next| matches!(next, '\\' | ':')).unwrap_or('\\'))
            }
            ':' if fields.len() < 4 => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn password_line_is_split_at_unescaped_colons() {
        let fields = split_password_line(r"\:\:1:*:shop\\:etl:a:b\c");
        assert_eq!(fields, ["::1", "*", r"shop\", "etl", r"a:b\c"]);
    }
}
