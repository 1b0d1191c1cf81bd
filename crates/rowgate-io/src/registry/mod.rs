//! Maps a location to the format or the connector that reads or writes it.

pub mod databases;
mod identity;
mod parse;
pub mod reserved;

use self::reserved::ensure_not_reserved;
use crate::{
    connectors::topics::{TopicReadOptions, TopicReader},
    database::LoadStart,
    error::{Error, Result},
    format::Format,
    formats,
    location::{Endpoint, Location},
    sink::{LoadMode, Sink, SinkOptions},
    source::{ReadSettings, Source},
    storage::target::Target,
};

/// Opens one file, table or topic. `format` is `None` for an endpoint that has no file format.
pub fn open_source(
    location: &Location,
    format: Option<Format>,
    settings: &ReadSettings,
) -> Result<Box<dyn Source>> {
    if settings.xsd.is_some() && format != Some(Format::Xml) {
        let message = "an XSD can only check XML; specify an XML input, or remove the XSD rule";
        return Err(Error::invalid_option(message).within(location));
    }

    match &location.endpoint {
        Endpoint::Database(database) => databases::open_source(database, location, settings),
        Endpoint::Memory(memory) => memory.open_reader(settings),
        Endpoint::Topic(topic) => {
            Ok(Box::new(TopicReader::open(topic, settings, TopicReadOptions::SNAPSHOT)?))
        }
        Endpoint::Stdio | Endpoint::File(_) | Endpoint::Object(_) => {
            formats::open_reader(format.unwrap_or(Format::JsonLines), location, settings)
        }
    }
}

/// Opens `location` for writing. A file, an object or a table is unchanged until the sink commits.
pub fn open_sink(location: &Location, options: &SinkOptions) -> Result<Box<dyn Sink>> {
    if let Some(database) = location.database() {
        return databases::open_sink(database, location, options, LoadStart::Immediate);
    }
    if options.mode != LoadMode::Append {
        let message =
            "--mode and --replace-where apply only to table outputs; a file is always replaced";
        return Err(Error::invalid_option(message).within(location));
    }
    if let Endpoint::Topic(topic) = &location.endpoint {
        return topic.open_writer(options.atomic_appends);
    }

    ensure_not_reserved(location)?;
    let format = location.resolve_format(None).unwrap_or(options.format);
    formats::open_writer(format, location, options)
}

/// Opens an output that is prepared after another in a [`Commit`](crate::Commit).
///
/// Unlike with [`open_sink`], the rows for a table are spooled to a temporary file, so that they can
/// join the transaction of that other output.
pub fn open_secondary_sink(location: &Location, options: &SinkOptions) -> Result<Box<dyn Sink>> {
    match location.database() {
        Some(database) => databases::open_sink(database, location, options, LoadStart::Deferred),
        None => open_sink(location, options),
    }
}

impl Target {
    /// Opens `location` for writing. Fails if a [`Reservation`](crate::Reservation) holds it.
    pub fn open(location: &Location) -> Result<Self> {
        ensure_not_reserved(location)?;
        Self::create(location)
    }
}
