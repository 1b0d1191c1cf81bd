//! Adapts a [`TextBuffer`] to the XML parser, with line counting and a size limit for each event.

use std::io::{self, BufRead, Read};

use rowgate_core::limits::MAX_RECORD_BYTES;

use super::syntax::ParseError;
use crate::source::text::TextBuffer;

pub struct ParserInput {
    buffer: TextBuffer,
    /// The number of pending bytes in `buffer` that the parser has consumed.
    consumed_bytes: usize,
    /// The number of bytes consumed since [`Self::start_event`].
    event_bytes: usize,
}

impl ParserInput {
    pub fn new(buffer: TextBuffer) -> Self {
        Self { buffer, consumed_bytes: 0, event_bytes: 0 }
    }

    /// Resets the size limit. Call this before each parser event.
    pub fn start_event(&mut self) {
        self.event_bytes = 0;
    }

    /// Discards the consumed bytes, and returns the parser's current line number.
    #[inline]
    pub fn sync_line_number(&mut self) -> u64 {
        let consumed = &self.buffer.pending()[..self.consumed_bytes];
        // Keep a trailing CR, so that a CRLF pair counts as one line ending.
        let length = consumed.len() - usize::from(consumed.ends_with(b"\r"));
        self.buffer.skip_short(length);
        self.consumed_bytes -= length;
        self.buffer.line_number
    }

    fn refill_buffer(&mut self) -> io::Result<()> {
        self.sync_line_number();
        if self.event_bytes > MAX_RECORD_BYTES {
            return Err(io::Error::other(ParseError::NodeSizeLimit));
        }
        self.buffer.read_more().map_err(io::Error::other)?;
        self.buffer.check_decodable().map_err(io::Error::other)
    }
}

impl BufRead for ParserInput {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed_bytes == self.buffer.pending().len() && !self.buffer.is_eof {
            self.refill_buffer()?;
        }
        Ok(&self.buffer.pending()[self.consumed_bytes..])
    }

    #[inline]
    fn consume(&mut self, byte_count: usize) {
        self.consumed_bytes += byte_count;
        self.event_bytes += byte_count;
    }
}

impl Read for ParserInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.fill_buf()?.read(buffer)?;
        self.consume(byte_count);
        Ok(byte_count)
    }
}
