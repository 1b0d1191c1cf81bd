//! Drives the parser, splits its output into chunks, and attaches the validator's failures.

use std::{collections::VecDeque, sync::Arc};

use quick_xml::NsReader;
use rowgate_core::formatting::format_list;

use super::{
    document::Document,
    input::ParserInput,
    syntax::{ParseError, ParseResult},
    validator::XsdFailure,
    validator_thread::{MAX_QUEUED_TAPES, ValidatorThread},
};
use crate::{
    error::{Error, Result},
    formats::json_lines::{JsonDecoder, RecordFraming},
    source::{
        Chunk, ReadSettings, Source, SourceDiagnostic,
        text::{Text, TextBuffer},
    },
};

/// The approximate size of a tape, relative to the XML that it encodes.
const TAPE_EXPANSION_FACTOR: usize = 4;

/// A [`Source`] that reads the records of one XML document.
pub struct Reader {
    parser: NsReader<ParserInput>,
    event_buffer: Vec<u8>,
    document: Document,
    decoder: Arc<JsonDecoder>,
    validator: Option<ValidatorThread>,
    parsed_chunks: VecDeque<ParsedChunk>,
    /// The number of XML bytes after which a tape is sent, and a chunk ends at the next boundary.
    chunk_bytes: u64,
    max_chunk_records: usize,
}

/// A chunk whose validation results have not been received yet.
struct ParsedChunk {
    records: Text,
    /// The index of the chunk's first record within the document.
    first_record_index: u64,
    /// A record that is larger than a chunk spans several tapes.
    tape_count: usize,
}

impl Reader {
    /// Creates a reader for which each element called `record_name` is a record.
    ///
    /// A namespace prefix in `record_name` is ignored. With `None`, the root is the only record.
    pub fn open(
        buffer: TextBuffer,
        record_name: Option<&str>,
        settings: &ReadSettings,
    ) -> Result<Self> {
        let decoder = Arc::new(JsonDecoder {
            source: buffer.name.clone(),
            names: settings.names.clone(),
            framing: RecordFraming::Xml,
        });
        let validator = settings
            .xsd
            .clone()
            .map(|xsd| ValidatorThread::spawn(xsd, settings.memory_bytes))
            .transpose()
            .map_err(|error| error.within(&buffer.name))?;

        let mut parser = NsReader::from_reader(ParserInput::new(buffer));
        parser.config_mut().expand_empty_elements = true;
        parser.config_mut().check_comments = true;

        let local_record_name = record_name.and_then(|name| name.rsplit(':').next());
        Ok(Self {
            parser,
            event_buffer: Vec::new(),
            document: Document::new(local_record_name, settings.scan.values),
            decoder,
            validator,
            parsed_chunks: VecDeque::new(),
            chunk_bytes: settings.chunk_bytes.div_ceil(TAPE_EXPANSION_FACTOR) as u64,
            max_chunk_records: settings.max_chunk_records(0),
        })
    }

    /// Parses until the chunk is full and no record is open, or until the document ends.
    fn parse_chunk(&mut self) -> Result<ParsedChunk> {
        let first_record_index = self.document.record_count();
        let chunk_end_offset = self.parser.buffer_position() + self.chunk_bytes;
        let mut tape_end_offset = chunk_end_offset;
        let mut tape_count = 0;
        loop {
            if let Err(error) = self.parse_event() {
                return Err(self.convert_parse_error(&error));
            }

            let offset = self.parser.buffer_position();
            let is_chunk_complete = !self.document.is_in_record()
                && (self.document.is_finished()
                    || offset >= chunk_end_offset
                    || self.document.buffered_record_count() >= self.max_chunk_records);

            if is_chunk_complete || offset >= tape_end_offset {
                let tape = self.document.take_tape();
                if let Some(validator) = &self.validator {
                    validator.send_tape(tape);
                }
                tape_count += 1;
                tape_end_offset = offset + self.chunk_bytes;
            }
            if is_chunk_complete {
                let records = self.document.take_records();
                return Ok(ParsedChunk { records, first_record_index, tape_count });
            }
        }
    }

    #[inline]
    fn parse_event(&mut self) -> ParseResult<()> {
        self.event_buffer.clear();
        self.parser.get_mut().start_event();
        let start_offset = self.parser.buffer_position() as usize;
        let event = self.parser.read_event_into(&mut self.event_buffer)?;
        self.document.handle_event(event, start_offset, &mut self.parser)
    }

    #[cold]
    fn convert_parse_error(&mut self, error: &ParseError) -> Error {
        let line = self.parser.get_mut().sync_line_number();
        Error::malformed(format!("invalid or unsupported XML: {error}"))
            .within(format_args!("{}:{line}", self.decoder.source))
    }

    /// Blocks until the validator has processed the next `tape_count` tapes.
    fn receive_xsd_failures(&self, tape_count: usize) -> Result<Vec<XsdFailure>> {
        let Some(validator) = &self.validator else { return Ok(Vec::new()) };
        validator.receive_failures(tape_count).map_err(|error| error.within(&self.decoder.source))
    }

    /// Returns a note after the last chunk, if no element had the record name.
    fn describe_missing_records(&self) -> Option<SourceDiagnostic> {
        let record_name = self.document.record_name()?;
        let is_last_chunk = self.document.is_finished() && self.parsed_chunks.is_empty();
        if !is_last_chunk || self.document.record_count() > 0 {
            return None;
        }

        let names = format_list(self.document.local_names());
        Some(SourceDiagnostic::Note(format!(
            "{} has no element `{record_name}` (found: {names})",
            self.decoder.source
        )))
    }
}

impl Source for Reader {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        // Parsing ahead keeps the validator thread busy while the caller processes a chunk.
        let lookahead = if self.validator.is_some() { MAX_QUEUED_TAPES } else { 1 };
        while !self.document.is_finished() && self.parsed_chunks.len() < lookahead {
            let parsed = self.parse_chunk()?;
            self.parsed_chunks.push_back(parsed);
        }
        let Some(mut parsed) = self.parsed_chunks.pop_front() else { return Ok(None) };

        let mut diagnostics = Vec::new();
        for XsdFailure { record_index, detail } in self.receive_xsd_failures(parsed.tape_count)? {
            match record_index {
                Some(record_index) => {
                    let row = (record_index - parsed.first_record_index) as usize;
                    parsed.records.schema_errors.push((row, detail));
                }
                None => diagnostics.push(SourceDiagnostic::SchemaError(detail)),
            }
        }
        diagnostics.extend(self.describe_missing_records());

        let mut chunk = Chunk::new(parsed.records, self.decoder.clone());
        chunk.diagnostics = diagnostics;
        Ok(Some(chunk))
    }
}
