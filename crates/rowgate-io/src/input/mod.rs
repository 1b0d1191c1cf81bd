//! Reads several locations in sequence, as one data set.

mod listing;

use std::{collections::VecDeque, io::Cursor, sync::Arc};

use rowgate_core::partition::Partition;

use self::listing::{ListedFile, Lister};
use crate::{
    error::{Context, Error, Result},
    format::Format,
    formats::{self, rejects_detection::contains_rejects},
    location::{Endpoint, Location},
    registry::{self, reserved::ensure_not_reserved},
    source::{Chunk, ReadSettings, Source, text::TextBuffer},
    storage::file_version::{FileVersion, ModificationGuard},
    tables::partitioned::PartitionedSource,
};

/// Expands a directory or a glob to the locations that [`Input`] would read, in the same order.
///
/// Any other location is returned as it is.
///
/// # Errors
///
/// Fails if nothing matches, if a file belongs to a Delta Lake, Iceberg or Hudi table, or if a
/// [`Reservation`](crate::Reservation) holds a file.
pub fn list_files(location: &Location) -> Result<Vec<Location>> {
    let files = Lister::new(1).list_files(&location.endpoint)?;
    let locations: Vec<_> =
        files.into_iter().map(|file| location.with_endpoint(file.endpoint)).collect();
    locations.iter().try_for_each(ensure_not_reserved)?;
    Ok(locations)
}

/// A file, table or topic that has been listed but not opened.
struct PendingSource {
    /// A table, a query, a topic and data in memory have no format.
    location_and_format: (Location, Option<Format>),
    version: Option<FileVersion>,
    partition: Arc<Partition>,
    /// The bytes that reading it adds to [`ReadSettings::bytes_read`], if that is known.
    byte_count: Option<u64>,
}

impl PendingSource {
    /// Describes `file`, which is in the listing of `parent`.
    fn new(parent: &Location, file: ListedFile, default_format: Option<Format>) -> Result<Self> {
        let location = parent.with_endpoint(file.endpoint);
        ensure_not_reserved(&location)?;

        let format = match location.endpoint {
            Endpoint::Database(_) | Endpoint::Topic(_) | Endpoint::Memory(_) => None,
            Endpoint::Stdio | Endpoint::File(_) | Endpoint::Object(_) => {
                let message = "cannot infer the format from the file extension; specify --format";
                let format = location.resolve_format(default_format);
                Some(format.ok_or_else(|| Error::invalid_option(message).within(&location))?)
            }
        };
        let is_random_access = format.is_some_and(formats::is_random_access);
        let partition = Partition::parse(&file.directories).context(Error::malformed, &location)?;
        Ok(Self {
            location_and_format: (location, format),
            version: file.version,
            partition: Arc::new(partition),
            byte_count: file.size.filter(|_| !is_random_access),
        })
    }
}

/// A [`Source`] that reads each of its locations in turn, and opens one at a time.
pub struct Input {
    pending_sources: VecDeque<PendingSource>,
    current_source: Option<Box<dyn Source>>,
    /// Set while `current_source` reads a regular file.
    guard: Option<ModificationGuard>,
    settings: ReadSettings,
    /// The final value of [`ReadSettings::bytes_read`], if every location's size is known.
    pub total_bytes: Option<u64>,
}

impl Input {
    /// Lists all `locations`, so that a missing one fails the run before any record is read.
    pub fn open(locations: &[Location], settings: ReadSettings) -> Result<Self> {
        let mut lister = Lister::new(locations.len());
        let mut pending_sources = VecDeque::new();
        for location in locations {
            let location = match &settings.scan.filter {
                Some(filter) => &push_down_filter(location, filter)?,
                None => location,
            };
            for file in lister.list_files(&location.endpoint)? {
                pending_sources.push_back(PendingSource::new(location, file, settings.format)?);
            }
        }

        let total_bytes = pending_sources.iter().map(|source| source.byte_count).sum();
        Ok(Self { pending_sources, current_source: None, guard: None, settings, total_bytes })
    }

    /// Reads `json` as the content of a `.json` file. `name` identifies it in messages.
    pub fn from_json(name: &str, json: String, settings: ReadSettings) -> Result<Self> {
        let buffer = TextBuffer::open(Box::new(Cursor::new(json)), name.into(), false, &settings)?;
        let source = formats::open_text_reader(Format::Json, buffer, None, &settings)?;
        Ok(Self {
            pending_sources: VecDeque::new(),
            current_source: Some(source),
            guard: None,
            settings,
            total_bytes: None,
        })
    }

    /// The locations that have not been opened, with their formats. Before the first chunk, that is all.
    pub fn pending_locations(&self) -> impl Iterator<Item = &(Location, Option<Format>)> {
        self.pending_sources.iter().map(|source| &source.location_and_format)
    }

    /// The settings of the locations that have not been opened.
    ///
    /// [`Self::open`] has already applied `format` and `scan.filter`.
    pub fn settings_mut(&mut self) -> &mut ReadSettings {
        &mut self.settings
    }

    fn open_source(&mut self, source: PendingSource) -> Result<()> {
        let (location, format) = source.location_and_format;
        tracing::debug!(%location, ?format, "opening input");
        let open_reader =
            |settings: &ReadSettings| registry::open_source(&location, format, settings);
        let reader = if source.partition.is_empty() {
            open_reader(&self.settings)
        } else {
            PartitionedSource::open(source.partition, &self.settings, open_reader)
        };

        // A concurrent modification takes precedence over the parse error that it causes.
        if let Some(version) = source.version {
            self.guard = Some(ModificationGuard::open(&location.endpoint, version)?);
        }
        self.current_source = Some(reader?);
        Ok(())
    }

    /// Returns the next chunk of `current_source`, and closes that source at its end.
    fn read_current_chunk(&mut self) -> Result<Option<Chunk>> {
        let Some(source) = &mut self.current_source else { return Ok(None) };
        let chunk = source.next_chunk();
        if let Some(guard) = &self.guard {
            guard.verify()?;
        }

        let chunk = chunk?;
        if chunk.is_none() {
            self.current_source = None;
            self.guard = None;
        }
        Ok(chunk)
    }
}

impl Source for Input {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if let Some(chunk) = self.read_current_chunk()? {
            return Ok(Some(Chunk { starts_source: false, ..chunk }));
        }

        while let Some(source) = self.pending_sources.pop_front() {
            let (location, format) = source.location_and_format.clone();
            self.open_source(source)?;
            let Some(chunk) = self.read_current_chunk()? else { continue };

            // A file of rejects is exempt, since it never has the trailer of the original input.
            if self.settings.options.trailer.is_some()
                && !matches!(format, Some(Format::Csv | Format::Tsv))
                && !contains_rejects(&chunk.clone().decode()?)
            {
                let message = "`read.trailer` can only be checked in CSV and TSV";
                return Err(Error::invalid_option(message).within(location));
            }
            return Ok(Some(Chunk { starts_source: true, ..chunk }));
        }
        Ok(None)
    }
}

/// Returns the query for the rows of `location` that satisfy `filter`.
fn push_down_filter(location: &Location, filter: &str) -> Result<Location> {
    if location.database().is_none() {
        let message = "a scan filter requires a database table or query";
        return Err(Error::unsupported(message).within(location));
    }
    // The line break ends a trailing `--` comment.
    Ok(location.with_select("*", &format!("where ({filter}\n)")))
}
