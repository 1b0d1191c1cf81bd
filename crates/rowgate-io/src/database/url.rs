//! Connection strings, and the settings in the URL of a database server.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::error::{Error, Result};

/// The text of a database location, which a connector parses.
pub struct ConnectionString<'a> {
    /// The text before the first `:`.
    pub scheme: &'a str,
    /// The text between that `:` and the `#`. It may contain a password.
    pub address: &'a str,
    /// The text after the `#`.
    pub selector: Option<&'a str>,
}

/// A URL of the form `scheme://user:password@host:port/database?parameter=value`.
///
/// `Display` omits the password and the parameters.
#[derive(Clone)]
pub struct ServerUrl(Url);

impl ServerUrl {
    /// Parses `connection`. The error does not quote it, because it may contain a password.
    pub fn parse(connection: &ConnectionString<'_>) -> Result<Self> {
        let ConnectionString { scheme, address, selector } = connection;

        // An unencoded `#`, `/` or `?` in a password moves the `@` into a later component.
        let first_selector_word = selector.and_then(|selector| selector.split(' ').next());
        let is_split_at_password =
            !address.contains('@') && first_selector_word.is_some_and(|word| word.contains('@'));
        if !is_split_at_password
            && address.starts_with("//")
            && let Ok(url) = Url::parse(&format!("{scheme}:{address}"))
            && !url.path().contains('@')
            && url.query_pairs().all(|(name, _)| !name.contains('@'))
        {
            return Ok(Self(url));
        }

        Err(Error::invalid_location(format!(
            "a database location must have the form {scheme}://user:password@host/database#table, \
             with special characters in the password percent-encoded"
        )))
    }

    /// The whole URL, including the password.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The decoded user name, unless it is empty.
    pub fn user(&self) -> Option<String> {
        decode_component(self.0.username())
    }

    /// The decoded password, unless it is empty.
    pub fn password(&self) -> Option<String> {
        decode_component(self.0.password()?)
    }

    /// The decoded host, without the brackets of an IPv6 address.
    pub fn host(&self) -> Option<String> {
        decode_component(self.0.host_str()?.trim_matches(['[', ']']))
    }

    /// The port, as text like the parameter or environment variable that can replace it.
    pub fn port(&self) -> Option<String> {
        Some(self.0.port()?.to_string())
    }

    /// The decoded path without its leading slash, unless it is empty.
    pub fn database_name(&self) -> Option<String> {
        decode_component(self.0.path().strip_prefix('/')?)
    }

    /// The value of the query parameter `name`.
    pub fn get_parameter(&self, name: &str) -> Option<String> {
        let (_, value) = self.0.query_pairs().find(|(parameter, _)| parameter == name)?;
        Some(value.into_owned())
    }

    /// The value of the environment variable `name`, unless it is empty.
    pub fn read_environment(name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|value| !value.is_empty())
    }

    /// Fails on a query parameter that is not in `supported`. Ignoring it could disable a security
    /// setting silently.
    pub fn check_parameters(&self, supported: &[&str]) -> Result<()> {
        match self.0.query_pairs().find(|(name, _)| !supported.contains(&name.as_ref())) {
            Some((name, _)) => Err(Error::invalid_location(format!(
                "unknown parameter `{name}`; choose from: {}",
                supported.join(", ")
            ))),
            None => Ok(()),
        }
    }

    /// Formats the settings that select a server and a database, for comparison.
    pub fn format_address(&self) -> String {
        let host = self.get_parameter("host").or_else(|| self.host());
        let port = self.get_parameter("port").or_else(|| self.port());
        let database = self.get_parameter("dbname").or_else(|| self.database_name());
        format!("{:?}", [host, port, self.get_parameter("socket"), database])
    }

    /// Parses the value of a port setting. The error does not quote it, because it may be a
    /// misplaced password.
    pub fn parse_port(port: &str) -> Result<u16> {
        port.parse()
            .map_err(|_| Error::invalid_location("the port must be an integer between 0 and 65535"))
    }
}

fn decode_component(component: &str) -> Option<String> {
    if component.is_empty() {
        return None;
    }
    Some(percent_decode_str(component).decode_utf8_lossy().into_owned())
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = &self.0;
        write!(formatter, "{}://", url.scheme())?;
        if !url.username().is_empty() {
            write!(formatter, "{}@", url.username())?;
        }
        formatter.write_str(url.host_str().unwrap_or_default())?;
        if let Some(port) = url.port() {
            write!(formatter, ":{port}")?;
        }
        formatter.write_str(url.path())
    }
}
