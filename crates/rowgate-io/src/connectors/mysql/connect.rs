//! Opens a connection with the settings that the `mysql` client would use: those of the URL, then
//! the environment variables.

use std::path::PathBuf;

use mysql::{Conn, DriverError, OptsBuilder, SslOpts, prelude::Queryable};

use super::convert_error;
use crate::{
    connectors::CONNECT_TIMEOUT,
    database::ServerUrl,
    error::{Error, Result},
};

const SUPPORTED_PARAMETERS: &[&str] = &["user", "password", "socket", "ssl-mode", "ssl-ca"];

const DEFAULT_PORT: u16 = 3306;

/// The session settings. String literals require backslash escapes, and strict mode turns a
/// truncation into an error. The long write timeout keeps the server from disconnecting a scan
/// under backpressure.
const CONFIGURE_SESSION: &str = "set names utf8mb4, net_write_timeout = 3600, \
    sql_mode = concat_ws(',', nullif(replace(@@sql_mode, 'NO_BACKSLASH_ESCAPES', 'STRICT_ALL_TABLES'), ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')";

/// Connects to `url`, and configures the session.
pub fn connect(url: &ServerUrl) -> Result<Conn> {
    url.check_parameters(SUPPORTED_PARAMETERS)?;
    let options = build_options(url)?;

    let root_path = url.get_parameter("ssl-ca");
    let default_mode = if root_path.is_some() { "verify_ca" } else { "preferred" };
    let ssl_mode = url.get_parameter("ssl-mode").unwrap_or(default_mode.to_owned()).to_lowercase();
    let ssl_options = build_ssl_options(&ssl_mode, root_path)?;

    tracing::debug!(%url, "connecting to MySQL");
    let result = match Conn::new(options.clone().ssl_opts(ssl_options)) {
        Err(mysql::Error::DriverError(DriverError::TlsNotSupported)) if ssl_mode == "preferred" => {
            tracing::debug!(%url, "the server does not support TLS; connecting without it");
            Conn::new(options)
        }
        result => result,
    };
    let mut connection = result.map_err(convert_error)?;

    connection.query_drop(CONFIGURE_SESSION).map_err(convert_error)?;
    Ok(connection)
}

fn build_options(url: &ServerUrl) -> Result<OptsBuilder> {
    let read_environment = ServerUrl::read_environment;
    let host =
        url.host().or_else(|| read_environment("MYSQL_HOST")).unwrap_or("localhost".to_owned());
    let port = match url.port().or_else(|| read_environment("MYSQL_TCP_PORT")) {
        Some(port) => ServerUrl::parse_port(&port)?,
        None => DEFAULT_PORT,
    };
    let default_socket = read_environment("MYSQL_UNIX_PORT").filter(|_| url.host().is_none());
    let socket = url.get_parameter("socket").or(default_socket);
    let user = url.get_parameter("user").or(url.user()).or_else(|| read_environment("USER"));
    let password =
        url.get_parameter("password").or(url.password()).or_else(|| read_environment("MYSQL_PWD"));

    Ok(OptsBuilder::new()
        .ip_or_hostname(Some(host))
        .tcp_port(port)
        .socket(socket)
        .prefer_socket(false)
        .user(user)
        .pass(password)
        .db_name(url.database_name())
        .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
        .tcp_keepalive_time_ms(Some(10_000)))
}

/// Returns the TLS options for `ssl_mode`, or `None` if it disables TLS.
fn build_ssl_options(ssl_mode: &str, root_path: Option<String>) -> Result<Option<SslOpts>> {
    match ssl_mode {
        "disabled" => Ok(None),
        "preferred" | "required" | "verify_ca" | "verify_identity" => {
            let options = SslOpts::default()
                .with_root_cert_path(root_path.map(PathBuf::from))
                .with_danger_accept_invalid_certs(matches!(ssl_mode, "preferred" | "required"))
                .with_danger_skip_domain_validation(ssl_mode != "verify_identity");
            Ok(Some(options))
        }
        _ => Err(Error::invalid_location(format!(
            "invalid ssl-mode `{ssl_mode}`; \
             choose from: disabled, preferred, required, verify_ca, verify_identity"
        ))),
    }
}
