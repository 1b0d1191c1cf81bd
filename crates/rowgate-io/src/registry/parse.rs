//! Parses a location, and selects its kind of endpoint by the URL scheme.

use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rowgate_core::{contract::Variables, expression::bind_variables, is_credential_offset};

use super::databases;
use crate::{
    database::Database,
    error::{Context, Error, Result},
    location::{Endpoint, Location, Object, Topic},
};

impl Location {
    /// Parses a path, a URL or `-`, with an optional `?format=NAME` and `#SELECTOR`.
    ///
    /// # Errors
    ///
    /// Fails for an unknown URL scheme or format, and for a database URL without a selector.
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(topic) = Topic::parse(text)? {
            return Ok(Self::from_endpoint(Endpoint::Topic(topic)));
        }

        let (address, selector) = split_selector(text);
        if let Some(database) = Database::parse(address, selector)? {
            if selector.is_none_or(str::is_empty) {
                let message = "no table is selected; add `#` and a table or a query";
                return Err(Error::invalid_location(message).within(database));
            }
            let selector = selector.map(str::to_owned);
            return Ok(Self { selector, ..Self::from_endpoint(Endpoint::Database(database)) });
        }

        let (address, format) = match address.rsplit_once("?format=") {
            Some((address, name)) => {
                (address, Some(name.parse().context(Error::invalid_location, address)?))
            }
            None => (address, None),
        };
        let endpoint = parse_file_endpoint(address)?;
        Ok(Self { selector: selector.map(str::to_owned), format, ..Self::from_endpoint(endpoint) })
    }

    /// Substitutes `variables` for each `${NAME}` in `template`, and parses the result.
    ///
    /// A value is percent-encoded in a URL's credentials, and is bound as a literal in a SQL query.
    pub fn expand(template: &str, variables: &Variables) -> Result<Self> {
        let (address, fragment) = template.split_at(template.find('#').unwrap_or(template.len()));
        let mut text = expand_url_variables(address, variables)?;
        text += &variables.expand(fragment).map_err(Error::invalid_location)?;
        let mut location = Self::parse(&text)?;

        if let Some(database) = location.database()
            && let Some(selector) = fragment.strip_prefix('#')
            && Database::is_query(selector)
        {
            let query = bind_variables(selector, variables, database.has_backslash_escapes());
            location.selector = Some(query.map_err(Error::invalid_location)?);
        }
        Ok(location)
    }
}

impl Database {
    /// Substitutes `variables` in a connection URL and parses it. Returns `None` for any other text.
    pub fn from_template(template: &str, variables: &Variables) -> Result<Option<Self>> {
        Self::parse(&expand_url_variables(template, variables)?, None)
    }
}

/// Splits `text` at the `#` that starts its selector.
///
/// A file name may itself contain `#`, so the longest prefix that is an existing path takes
/// precedence over the first `#`.
fn split_selector(text: &str) -> (&str, Option<&str>) {
    let hash_offsets = text.match_indices('#').map(|(offset, _)| offset);
    let path_length =
        hash_offsets.chain([text.len()]).rfind(|length| Path::new(&text[..*length]).exists());
    let address_length = path_length.or_else(|| text.find('#')).unwrap_or(text.len());
    let (address, fragment) = text.split_at(address_length);
    (address, fragment.strip_prefix('#'))
}

fn parse_file_endpoint(address: &str) -> Result<Endpoint> {
    match address.strip_prefix("file://").unwrap_or(address) {
        "" => Err(Error::invalid_location("a location is empty; specify a path, a URL or `-`")),
        "-" => Ok(Endpoint::Stdio),
        url if url.contains("://") => {
            Ok(Endpoint::Object(Object::parse(url, databases::list_schemes())?))
        }
        path => Ok(Endpoint::File(path.into())),
    }
}

/// Substitutes `variables` in `template`, and percent-encodes the values that are credentials.
fn expand_url_variables(template: &str, variables: &Variables) -> Result<String> {
    let escape_value = |offset, value: String| {
        // A shared access signature is already percent-encoded.
        if is_credential_offset(template, offset) && !template[..offset].ends_with("sig=") {
            utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string()
        } else {
            value
        }
    };
    variables.expand_with(template, escape_value).map_err(Error::invalid_location)
}
