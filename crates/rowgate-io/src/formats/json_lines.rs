//! Reads JSON Lines. Each non-blank line is one record, even if it is not valid JSON.

use std::{ops::Range, sync::Arc};

use rowgate_core::batch::{Batch, Body, FieldNames, LineNumbers, MalformedRecord, read_records};

use crate::{
    error::Result,
    source::{
        Chunk, Decoder, Payload, ReadSettings, Source,
        text::{ByteFinder, INVALID_ENCODING_REASON, Text, TextBuffer},
    },
};

pub struct Reader {
    buffer: TextBuffer,
    decoder: Arc<JsonDecoder>,
    chunk_bytes: usize,
    chunk_records: usize,
    is_finished: bool,
}

impl Reader {
    pub fn new(buffer: TextBuffer, settings: &ReadSettings) -> Self {
        let decoder = Arc::new(JsonDecoder {
            source: buffer.name.clone(),
            names: settings.names.clone(),
            framing: RecordFraming::Lines,
        });
        Self {
            buffer,
            decoder,
            chunk_bytes: settings.chunk_bytes,
            chunk_records: settings.max_chunk_records(0),
            is_finished: false,
        }
    }

    /// Returns the length of the complete lines that fit in a chunk, and at least `first_line_length`.
    fn find_chunk_length(&self, first_line_length: usize) -> usize {
        let bytes = self.buffer.pending();
        let mut window = self.chunk_bytes.min(bytes.len());
        while window > first_line_length
            && memchr::memchr_iter(b'\n', &bytes[..window]).count() > self.chunk_records
        {
            window /= 2;
        }
        // A final `\r` may belong to a `\r\n` that is not completely buffered.
        if bytes[..window].ends_with(b"\r") {
            window -= 1;
        }

        let last_line_end = memchr::memrchr2(b'\n', b'\r', &bytes[..window])
            .and_then(|offset| self.buffer.find_line_end(offset));
        last_line_end.map_or(0, |(_, next_line_start)| next_line_start).max(first_line_length)
    }
}

impl Source for Reader {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if self.is_finished {
            return Ok(None);
        }

        self.buffer.fill_buffer()?;
        let (_, first_line_length) = self.buffer.read_line_end(0)?;
        let text = self.buffer.take_text(self.find_chunk_length(first_line_length));
        self.is_finished = self.buffer.is_eof && self.buffer.pending().is_empty();
        Ok(Some(Chunk::new(text, self.decoder.clone())))
    }
}

/// Decodes a chunk of JSON records. The readers of JSON, XML and topics use it too.
pub struct JsonDecoder {
    pub source: Arc<str>,
    pub names: Arc<FieldNames>,
    pub framing: RecordFraming,
}

/// The framing of the records in a chunk.
#[derive(PartialEq, Eq)]
pub enum RecordFraming {
    /// One on each line.
    Lines,
    /// By [`Text::records`].
    Spans,
    /// By [`Text::records`]. They were converted from XML, so their line numbers are in [`Text::lines`].
    Xml,
}

impl Decoder for JsonDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        let mut chunk = payload.text;
        if self.framing == RecordFraming::Lines {
            split_lines(&mut chunk);
        }

        let mut malformed = find_misencoded_records(&chunk);
        let objects = read_records(&mut chunk.text, &chunk.records, &mut malformed, &self.names);
        let is_xml = self.framing == RecordFraming::Xml;
        let lines = if is_xml {
            LineNumbers::PerRecord(chunk.lines)
        } else {
            LineNumbers::StartingAt(chunk.first_line)
        };
        Ok(Batch {
            text: chunk.text,
            records: chunk.records,
            malformed,
            body: Body::Objects(objects),
            blank_count: chunk.blank_line_count,
            lines,
            is_xml,
            schema_errors: chunk.schema_errors,
            ..Batch::empty(self.source.clone())
        })
    }
}

fn find_misencoded_records(chunk: &Text) -> Vec<MalformedRecord> {
    let mut malformed = Vec::new();
    if chunk.invalid_offsets.is_empty() {
        return malformed;
    }
    for (row, &Range { start, end }) in chunk.records.iter().enumerate() {
        if chunk.has_invalid_bytes(&(start as usize..end as usize)) {
            malformed.push(MalformedRecord { row, reason: INVALID_ENCODING_REASON.to_owned() });
        }
    }
    malformed
}

/// Adds the trimmed span of each non-blank line to `chunk.records`, and counts the blank lines.
fn split_lines(chunk: &mut Text) {
    let text = chunk.text.as_str();
    let mut next_start = 0;
    for end in ByteFinder::new(text.as_bytes(), *b"\n\r").chain([text.len()]) {
        let start = next_start;
        next_start = end + 1;
        let line = &text[start..end];
        if line.starts_with('{') && line.ends_with('}') {
            chunk.records.push(start as u32..end as u32);
            continue;
        }

        // There is no line after the last line ending, nor between the bytes of `\r\n`.
        if line.is_empty()
            && (end == text.len() || text[..end].ends_with('\r') && text[end..].starts_with('\n'))
        {
            continue;
        }

        // In concatenated files, any line may start with a byte order mark.
        let unindented = line.trim_start_matches(|character: char| {
            character.is_whitespace() || character == '\u{feff}'
        });
        let record_start = end - unindented.len();
        let record_length = unindented.trim_end().len();
        if record_length == 0 {
            chunk.blank_line_count += 1;
        } else {
            chunk.records.push(record_start as u32..(record_start + record_length) as u32);
        }
    }
}
