//! Detects an input that is a rejects file.
//!
//! Rowgate wrote such a file, so the `read` options that describe the producer's layout do not apply.

use std::io::{BufRead, BufReader, Cursor, Read};

use rowgate_core::{
    batch::{Batch, Body},
    limits,
    records::{find_last_reason_name, is_rejects_header},
};

use crate::format::Format;

/// Reads the first record of `reader`. Returns whether it is a reject, and a reader of the whole input.
pub fn detect_rejects(
    reader: Box<dyn Read + Send>,
    format: Format,
) -> std::io::Result<(bool, Box<dyn Read + Send>)> {
    let mut reader = BufReader::new(reader);
    let mut prefix = Vec::new();
    let mut read_line = |prefix: &mut Vec<u8>| {
        reader.by_ref().take(limits::MAX_RECORD_BYTES as u64).read_until(b'\n', prefix)
    };
    read_line(&mut prefix)?;
    if format == Format::Json && prefix.trim_ascii() == b"[" {
        read_line(&mut prefix)?;
    }

    let text = String::from_utf8_lossy(&prefix);
    let has_rejects = match format {
        Format::Csv | Format::Tsv => {
            let names = text.split([',', ';', '\t']).map(|name| name.trim().trim_matches('"'));
            is_rejects_header(names)
        }
        Format::Json | Format::JsonLines => ends_with_reason(&text),
        _ => false,
    };
    Ok((has_rejects, Box::new(Cursor::new(prefix).chain(reader))))
}

/// Whether the first batch of a source contains rejects.
pub fn contains_rejects(batch: &Batch) -> bool {
    match &batch.body {
        Body::Table(table) => is_rejects_header(table.layout.names.iter().map(String::as_str)),
        Body::Objects(_) => !batch.is_empty() && ends_with_reason(batch.record_text(0)),
    }
}

/// Whether `line` is a JSON object whose last member is `error_reason`.
fn ends_with_reason(line: &str) -> bool {
    let record = line.trim_matches(|character: char| {
        character.is_whitespace() || "\u{feff}[],".contains(character)
    });
    find_last_reason_name(record).is_some()
}
