//! The address of a Kafka topic, or of a Pub/Sub topic or subscription.

use std::fmt;

use percent_encoding::percent_decode_str;

use super::is_valid_resource_name;
use crate::error::{Error, Result};

/// The URL scheme of a [`Topic`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TopicScheme {
    Kafka,
    PubSub,
}

impl TopicScheme {
    fn parse(scheme: &str) -> Option<Self> {
        [Self::Kafka, Self::PubSub].into_iter().find(|candidate| candidate.as_str() == scheme)
    }

    /// Returns the scheme's text, which is also the name of its cargo feature.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kafka => "kafka",
            Self::PubSub => "pubsub",
        }
    }

    fn url_syntax(self) -> &'static str {
        match self {
            Self::Kafka => "kafka://host:9092/topic?group=name",
            Self::PubSub => "pubsub://project/name",
        }
    }

    fn is_valid_authority(self, authority: &str) -> bool {
        match self {
            // Credentials belong in the query string, which is never displayed.
            Self::Kafka => !authority.is_empty() && !authority.contains('@'),
            Self::PubSub => is_valid_resource_name(authority),
        }
    }
}

/// A Kafka topic, or a Pub/Sub topic or subscription.
///
/// `Display` and `Debug` omit the query parameters, which can contain credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Topic {
    pub(crate) scheme: TopicScheme,
    /// Kafka's comma-separated bootstrap servers, or the Google Cloud project.
    pub(crate) authority: String,
    pub(crate) name: String,
    /// The percent-decoded query parameters: Rowgate's own, and librdkafka properties for Kafka.
    pub(crate) parameters: Vec<(String, String)>,
}

impl Topic {
    /// Parses `url`. Returns `None` if its scheme is not that of a message broker.
    pub(crate) fn parse(url: &str) -> Result<Option<Self>> {
        let Some((scheme, remainder)) = url.split_once("://") else { return Ok(None) };
        let Some(scheme) = TopicScheme::parse(scheme) else { return Ok(None) };

        let (address, query) = remainder.split_once('?').unwrap_or((remainder, ""));
        let (authority, name) = address.split_once('/').unwrap_or((address, ""));
        if !scheme.is_valid_authority(authority) || !is_valid_resource_name(name) {
            let message = format!("invalid stream URL; expected {}", scheme.url_syntax());
            return Err(Error::invalid_location(message));
        }

        let topic = Self {
            scheme,
            authority: authority.to_owned(),
            name: name.to_owned(),
            parameters: parse_query(query)?,
        };
        topic.validate_parameters().map_err(|error| error.within(&topic))?;
        Ok(Some(topic))
    }

    fn validate_parameters(&self) -> Result<()> {
        let is_common = |name: &str| matches!(name, "format" | "registry");
        if self.scheme == TopicScheme::PubSub
            && !self.parameters.iter().all(|(name, _)| is_common(name))
        {
            return Err(Error::invalid_location(
                "unknown query parameter; Pub/Sub accepts only `format` and `registry`",
            ));
        }

        match self.parameter("format") {
            Some("avro") if self.parameter("registry").is_none() => {
                Err(Error::invalid_location("`format=avro` requires `registry=URL`"))
            }
            None | Some("json" | "avro") => Ok(()),
            Some(format) => Err(Error::invalid_location(format!(
                "unsupported message format `{format}`; set `format` to json or avro"
            ))),
        }
    }

    /// Returns the value of the first query parameter called `name`.
    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        let (_, value) = self.parameters.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    /// Returns the Kafka consumer group from `group` or `group.id`, unless it is empty.
    pub(crate) fn consumer_group(&self) -> Option<&str> {
        self.parameter("group").or(self.parameter("group.id")).filter(|name| !name.is_empty())
    }

    /// Returns whether the broker stores the read position between runs.
    ///
    /// A Pub/Sub subscription always does. Kafka does only for a consumer group.
    pub fn has_durable_offsets(&self) -> bool {
        match self.scheme {
            TopicScheme::Kafka => self.consumer_group().is_some(),
            TopicScheme::PubSub => true,
        }
    }
}

/// Splits `query` into percent-decoded names and values.
fn parse_query(query: &str) -> Result<Vec<(String, String)>> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();

    let mut parameters = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        // `pair` may be the tail of a password that contains `&`, so the error omits it.
        let Some((name, value)) = pair.split_once('=') else {
            return Err(Error::invalid_location(
                "each query parameter of a stream URL must be NAME=VALUE; \
                 encode `&` in a value as %26",
            ));
        };
        parameters.push((decode(name), decode(value)));
    }
    Ok(parameters)
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}/{}", self.scheme.as_str(), self.authority, self.name)
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
