//! Reads the Arrow batches or the JSON Lines of an [`InMemory`] location.

use std::sync::Arc;

use rowgate_core::{
    batch::{Batch, FieldNames, LineNumbers, typed::describe_oversized_record},
    limits, lock_mutex,
};

use super::json_lines::{JsonDecoder, RecordFraming};
use crate::{
    error::{Context, Error, Result},
    location::{Content, InMemory},
    source::{Chunk, Decoder, Payload, ReadSettings, Source, text::Text, typed::SlicedSource},
};

impl InMemory {
    pub(crate) fn open_reader(&self, settings: &ReadSettings) -> Result<Box<dyn Source>> {
        let name = self.name.clone();
        match &*self.content {
            Content::Batches(schema, batches) => {
                let batches = batches.clone().into_iter().map(Ok);
                Ok(Box::new(SlicedSource::new(name, schema.clone(), batches, false, settings)?))
            }
            Content::Stream(reader) => {
                let Some(reader) = lock_mutex(reader).take() else {
                    let message = "an Arrow stream can be read only once; pass a table instead";
                    return Err(Error::unsupported(message).within(name));
                };
                let schema = reader.schema();
                let source = name.clone();
                let batches = reader.map(move |batch| batch.context(Error::malformed, &source));
                Ok(Box::new(SlicedSource::new(name, schema, batches, false, settings)?))
            }
            Content::JsonLines(_) => Ok(Box::new(JsonLinesSource {
                content: self.content.clone(),
                decoder: Arc::new(LineDecoder { source: name, names: settings.names.clone() }),
                next_chunk_index: 0,
            })),
        }
    }
}

/// Decodes `lines`, which are JSON Lines in memory, to a batch without line numbers.
///
/// `source` identifies them in messages, and `names` are the contract's field names.
pub fn decode_json_lines(source: Arc<str>, lines: &[u8], names: Arc<FieldNames>) -> Result<Batch> {
    let is_oversized = |bytes: &[u8]| bytes.len() > limits::MAX_RECORD_BYTES;
    if is_oversized(lines) && lines.split(|byte| *byte == b'\n').any(is_oversized) {
        return Err(Error::limit_exceeded(describe_oversized_record()).within(source));
    }

    let decoder = JsonDecoder { source, names, framing: RecordFraming::Lines };
    let batch = decoder.decode(Text::new(lines, false).into())?;
    Ok(Batch { lines: LineNumbers::None, ..batch })
}

struct LineDecoder {
    source: Arc<str>,
    names: Arc<FieldNames>,
}

impl Decoder for LineDecoder {
    fn decode(&self, payload: Payload) -> Result<Batch> {
        decode_json_lines(self.source.clone(), &payload.bytes, self.names.clone())
    }
}

struct JsonLinesSource {
    content: Arc<Content>,
    decoder: Arc<LineDecoder>,
    next_chunk_index: usize,
}

impl Source for JsonLinesSource {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let Content::JsonLines(chunks) = &*self.content else { return Ok(None) };
        let bytes = match chunks.get(self.next_chunk_index) {
            Some(bytes) => bytes.clone(),
            // A source returns at least one chunk.
            None if self.next_chunk_index == 0 => Vec::new(),
            None => return Ok(None),
        };
        self.next_chunk_index += 1;
        Ok(Some(Chunk::new(Payload { bytes, ..Payload::default() }, self.decoder.clone())))
    }
}
