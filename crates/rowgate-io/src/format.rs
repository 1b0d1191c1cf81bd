//! The names and file extensions of formats and compression codecs.

use std::{fmt, str::FromStr};

/// A file format. It is parsed from its name or from a file extension, in any letter case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One JSON value on each line.
    JsonLines,
    /// A JSON array of records, or concatenated JSON values.
    Json,
    /// Delimited text, with a comma as the default delimiter.
    Csv,
    /// Delimited text, with a tab as the default delimiter.
    Tsv,
    /// XML, which can only be read.
    Xml,
    /// Apache Parquet.
    Parquet,
    /// An Apache Avro object container file.
    Avro,
    /// An xlsx, xlsm or xls workbook. Only xlsx can be written.
    Excel,
    /// The Apache Arrow IPC streaming format.
    ArrowStream,
}

/// The format names. Each is also a file extension. A format's first name is its canonical one.
const FORMAT_NAMES: &[(&str, Format)] = &[
    ("jsonl", Format::JsonLines),
    ("json", Format::Json),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("xml", Format::Xml),
    ("parquet", Format::Parquet),
    ("avro", Format::Avro),
    ("arrows", Format::ArrowStream),
    ("xlsx", Format::Excel),
    ("xls", Format::Excel),
    ("xlsm", Format::Excel),
    ("ndjson", Format::JsonLines),
    ("tab", Format::Tsv),
];

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        for (candidate, format) in FORMAT_NAMES {
            if candidate.eq_ignore_ascii_case(name) {
                return Ok(*format);
            }
        }
        let names: Vec<&str> = FORMAT_NAMES.iter().map(|(name, _)| *name).collect();
        Err(format!("unknown format `{name}`; choose from: {}", names.join(", ")))
    }
}

/// Writes the canonical name, such as `jsonl`.
impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = FORMAT_NAMES.iter().find(|(_, format)| format == self);
        let (name, _) = entry.expect("every format is in FORMAT_NAMES");
        formatter.write_str(name)
    }
}

/// A codec that is applied to a whole file.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }
}
