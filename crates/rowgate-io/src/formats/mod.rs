//! The reader and the writer of each [`Format`].
//!
//! To add a format, add its variant and its extensions in `format.rs`, write its module here, and
//! register it in [`get_handler`].

mod arrow_stream;
pub mod avro;
mod block_limit;
pub mod column_union;
mod csv;
mod excel;
mod header_search;
mod json;
pub mod json_lines;
mod json_writer;
pub mod memory;
mod parallel_encoder;
mod parquet;
pub mod rejects_detection;
mod retained_memory;
mod typed_writer;
mod xml;

use std::path::PathBuf;

use self::{json_writer::Framing, rejects_detection::detect_rejects, typed_writer::TypedWriter};
use crate::{
    error::{Context, Error, Result},
    format::Format,
    location::{Endpoint, Location},
    sink::{Sink, SinkOptions},
    source::{ReadSettings, Source, text::TextBuffer},
    storage::{read::open_byte_stream, target::Target},
};

/// The registration of one format.
struct FormatHandler {
    reader: ReaderFactory,
    /// `None` for a format that can only be read.
    writer: Option<WriterFactory>,
    selector: SelectorSupport,
}

enum ReaderFactory {
    /// Receives UTF-8 text after `read.encoding` and `read.skip_rows` are applied, and the selector.
    Text(TextReaderFactory),
    /// Opens the location itself, and reads it sequentially.
    Sequential(fn(&Location, &ReadSettings) -> Result<Box<dyn Source>>),
    /// Opens the location itself, and seeks in it.
    RandomAccess(fn(&Location, &ReadSettings) -> Result<Box<dyn Source>>),
}

type TextReaderFactory = fn(TextBuffer, Option<&str>, &ReadSettings) -> Result<Box<dyn Source>>;
type WriterFactory = fn(FileOutput<'_>) -> Result<Box<dyn Sink>>;

/// The operations for which a location may have a `#selector`.
#[derive(PartialEq, Eq)]
enum SelectorSupport {
    None,
    Read,
    ReadAndWrite,
}

/// An open output file, from which a format's writer is created.
pub struct FileOutput<'a> {
    target: Target,
    location: &'a Location,
    /// The directory for rows that cannot be written until all columns are known.
    spool_directory: PathBuf,
    options: &'a SinkOptions,
}

fn get_handler(format: Format) -> FormatHandler {
    match format {
        Format::JsonLines => FormatHandler {
            reader: ReaderFactory::Text(|text, _, settings| {
                Ok(Box::new(json_lines::Reader::new(text, settings)))
            }),
            writer: Some(|output| Ok(Box::new(json_writer::Writer::new(output, Framing::Lines)))),
            selector: SelectorSupport::None,
        },
        Format::Json => FormatHandler {
            reader: ReaderFactory::Text(|text, selector, settings| {
                Ok(Box::new(json::Reader::open(text, selector, settings)?))
            }),
            writer: Some(|output| Ok(Box::new(json_writer::Writer::new(output, Framing::Array)))),
            selector: SelectorSupport::Read,
        },
        Format::Csv => build_delimited_handler::<b','>(),
        Format::Tsv => build_delimited_handler::<b'\t'>(),
        Format::Xml => FormatHandler {
            reader: ReaderFactory::Text(|text, selector, settings| {
                Ok(Box::new(xml::Reader::open(text, selector, settings)?))
            }),
            writer: None,
            selector: SelectorSupport::Read,
        },
        Format::Parquet => FormatHandler {
            reader: ReaderFactory::RandomAccess(parquet::open_reader),
            writer: Some(|output| {
                Ok(Box::new(TypedWriter::new(parquet::Encoder::new(output.options), output)))
            }),
            selector: SelectorSupport::None,
        },
        Format::Avro => FormatHandler {
            reader: ReaderFactory::Sequential(avro::open_reader),
            writer: Some(|output| {
                Ok(Box::new(TypedWriter::new(avro::Encoder::new(output.options), output)))
            }),
            selector: SelectorSupport::None,
        },
        Format::ArrowStream => FormatHandler {
            reader: ReaderFactory::Sequential(arrow_stream::open_reader),
            writer: Some(|output| {
                Ok(Box::new(TypedWriter::new(arrow_stream::Encoder::default(), output)))
            }),
            selector: SelectorSupport::None,
        },
        Format::Excel => FormatHandler {
            reader: ReaderFactory::RandomAccess(excel::open_reader),
            writer: Some(|output| {
                let sheet_name = output.location.selector.as_deref();
                let encoder = excel::Encoder::new(sheet_name, &output.spool_directory)
                    .context(Error::invalid_location, output.location)?;
                Ok(Box::new(TypedWriter::new(encoder, output)))
            }),
            selector: SelectorSupport::ReadAndWrite,
        },
    }
}

fn build_delimited_handler<const DELIMITER: u8>() -> FormatHandler {
    FormatHandler {
        reader: ReaderFactory::Text(|text, _, settings| {
            Ok(Box::new(csv::Reader::open(text, DELIMITER, settings)?))
        }),
        writer: Some(|output| Ok(Box::new(csv::Writer::new(output, DELIMITER)))),
        selector: SelectorSupport::None,
    }
}

/// Whether the reader of `format` seeks, and so does not report its progress in bytes.
pub fn is_random_access(format: Format) -> bool {
    matches!(get_handler(format).reader, ReaderFactory::RandomAccess(_))
}

/// Opens the file, object or standard input at `location` as `format`.
pub fn open_reader(
    format: Format,
    location: &Location,
    settings: &ReadSettings,
) -> Result<Box<dyn Source>> {
    let handler = get_handler(format);
    if let Some(selector) = &location.selector
        && handler.selector == SelectorSupport::None
    {
        let message = format!("{format} input does not support the selector `#{selector}`");
        return Err(Error::invalid_location(message).within(location));
    }

    match handler.reader {
        ReaderFactory::Text(_) => open_text_location(format, location, settings),
        ReaderFactory::Sequential(open) | ReaderFactory::RandomAccess(open) => {
            open(location, settings)
        }
    }
}

fn open_text_location(
    format: Format,
    location: &Location,
    settings: &ReadSettings,
) -> Result<Box<dyn Source>> {
    let is_live =
        location.endpoint == Endpoint::Stdio || location.path().is_some_and(|path| !path.is_file());
    let mut bytes = open_byte_stream(location, &settings.bytes_read)?;

    let mut settings = settings.clone();
    if let Some(rejects_options) = settings.options.without_layout_options() {
        let has_rejects;
        (has_rejects, bytes) = detect_rejects(bytes, format).context(Error::io, location)?;
        if has_rejects {
            settings.options = rejects_options;
        }
    }

    let text = TextBuffer::open(bytes, location.endpoint.to_string().into(), is_live, &settings)?;
    open_text_reader(format, text, location.selector.as_deref(), &settings)
}

/// Reads `text` as `format`, which must be a text format.
pub fn open_text_reader(
    format: Format,
    mut text: TextBuffer,
    selector: Option<&str>,
    settings: &ReadSettings,
) -> Result<Box<dyn Source>> {
    let ReaderFactory::Text(open) = get_handler(format).reader else {
        return Err(Error::internal(format!("{format} is not a text format")));
    };
    text.skip_lines(settings.options.skip_rows)?;
    open(text, selector, settings)
}

/// Creates a sink that writes `format` to the file, object or standard output at `location`.
pub fn open_writer(
    format: Format,
    location: &Location,
    options: &SinkOptions,
) -> Result<Box<dyn Sink>> {
    let handler = get_handler(format);
    let Some(create_writer) = handler.writer else {
        let message = format!("{format} can be read but not written; choose another output format");
        return Err(Error::unsupported(message).within(location));
    };
    if has_read_only_excel_extension(location) {
        let message = "xls and xlsm can be read but not written; use the extension .xlsx";
        return Err(Error::unsupported(message).within(location));
    }
    if let Some(selector) = &location.selector
        && handler.selector != SelectorSupport::ReadAndWrite
    {
        let message = format!("{format} output does not support the selector `#{selector}`");
        return Err(Error::invalid_location(message).within(location));
    }

    let target = Target::create(location)?;
    let spool_directory = options
        .temp_dir
        .clone()
        .or_else(|| target.output_directory())
        .unwrap_or_else(std::env::temp_dir);
    create_writer(FileOutput { target, location, spool_directory, options })
}

fn has_read_only_excel_extension(location: &Location) -> bool {
    location.path().and_then(|path| path.extension()).is_some_and(|extension| {
        extension.eq_ignore_ascii_case("xls") || extension.eq_ignore_ascii_case("xlsm")
    })
}
