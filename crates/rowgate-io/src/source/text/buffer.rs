//! A sliding window over a stream of text, from whose front a reader takes complete records.

use std::{
    fmt::Display,
    io::{self, BufReader, Cursor, ErrorKind, Read},
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rowgate_core::{
    batch::{count_line_ends, typed::describe_oversized_record},
    contract::detect_xml_encoding,
    limits,
};

use super::{INVALID_ENCODING_REASON, Text};
use crate::{
    error::{Context, Error, Result},
    source::ReadSettings,
};

const MIN_BUFFER_BYTES: usize = 1 << 16;
const MAX_BOM_BYTES: u64 = 3;
const MAX_XML_DECLARATION_BYTES: u64 = 200;
/// The number of pending bytes below which a live input is rescanned after every read.
const MAX_EAGER_SCAN_BYTES: usize = 1 << 20;

/// Transcodes an input to UTF-8 and buffers it. Offsets are relative to [`Self::pending`].
pub struct TextBuffer {
    /// The input's name in messages.
    pub name: Arc<str>,
    /// Whether a read can block indefinitely, as on a pipe. Buffered records then do not wait for more.
    pub is_live: bool,
    /// Whether the pending bytes are all that remain of the input.
    pub is_eof: bool,
    /// The line on which the pending bytes start.
    pub line_number: u64,
    reader: Box<dyn Read + Send>,
    is_transcoded: bool,
    /// `buffer[start..end]` is pending.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    chunk_bytes: usize,
}

impl TextBuffer {
    /// Detects the encoding from a byte order mark, then `read.encoding`, then an XML declaration.
    /// The default is UTF-8.
    pub fn open(
        mut reader: Box<dyn Read + Send>,
        name: Arc<str>,
        is_live: bool,
        settings: &ReadSettings,
    ) -> Result<Self> {
        let mut prefix = read_encoding_prefix(&mut reader).context(Error::io, &name)?;
        let declared_encoding = settings.options.encoding.or_else(|| detect_xml_encoding(&prefix));
        let (encoding, bom_length) =
            Encoding::for_bom(&prefix).unwrap_or((declared_encoding.unwrap_or(UTF_8), 0));

        let mut reader: Box<dyn Read + Send> =
            Box::new(Cursor::new(prefix.split_off(bom_length)).chain(reader));
        let is_transcoded = encoding != UTF_8;
        if is_transcoded {
            tracing::debug!(input = %name, encoding = encoding.name(), "transcoding to UTF-8");
            let decoder = DecodeReaderBytesBuilder::new()
                .encoding(Some(encoding))
                .bom_sniffing(false)
                .build_with_buffer(reader, vec![0; MIN_BUFFER_BYTES])
                .context(Error::io, &name)?;
            // On a final read of under four bytes, the decoder drops the rest of its last character.
            reader = Box::new(BufReader::new(decoder));
        }

        Ok(Self {
            name,
            is_live,
            is_eof: false,
            line_number: 1,
            reader,
            is_transcoded,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            chunk_bytes: settings.chunk_bytes,
        })
    }

    /// The bytes that have been read but not consumed.
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Reads until `chunk_bytes` are pending. It does nothing for a live input, which could block.
    pub fn fill_buffer(&mut self) -> Result<()> {
        if self.is_live {
            return Ok(());
        }
        self.read_until_length(self.chunk_bytes, false)
    }

    /// Reads more, for when no complete record is pending. Doubling keeps rescanning linear.
    pub fn read_more(&mut self) -> Result<()> {
        let pending_length = self.pending().len();
        let growth = pending_length.clamp(1, limits::MAX_RECORD_BYTES / 4);
        let target_length = (pending_length + growth).max(self.chunk_bytes);
        let is_single_read = self.is_live && pending_length < MAX_EAGER_SCAN_BYTES;
        self.read_until_length(target_length, is_single_read)
    }

    /// Reads until `target_length` bytes are pending, or only once if `is_single_read`.
    fn read_until_length(&mut self, target_length: usize, is_single_read: bool) -> Result<()> {
        if self.pending().len() >= target_length {
            return Ok(());
        }
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= self.start;
        self.start = 0;

        while self.end < target_length && !self.is_eof {
            // The buffer grows with the input, so that a small file does not allocate a whole chunk.
            if self.buffer.len() < target_length.min(self.end * 2 + 1) {
                self.buffer.resize(target_length.min((self.end * 4).max(MIN_BUFFER_BYTES)), 0);
            }
            let read_end = target_length.min(self.buffer.len());
            let byte_count = match self.reader.read(&mut self.buffer[self.end..read_end]) {
                Ok(byte_count) => byte_count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(Error::io(error).within(&self.name)),
            };
            self.end += byte_count;
            self.is_eof = byte_count == 0;
            if is_single_read {
                break;
            }
        }
        Ok(())
    }

    /// Fails if `length`, that of the record at `offset`, exceeds the record size limit.
    pub fn check_record_size(&self, offset: usize, length: usize) -> Result<()> {
        if length <= limits::MAX_RECORD_BYTES {
            return Ok(());
        }
        Err(Error::limit_exceeded(describe_oversized_record()).within(self.format_position(offset)))
    }

    /// Creates an [`Error::Malformed`] whose location has the line number of `offset`.
    pub fn error_at_offset(&self, offset: usize, message: impl Display) -> Error {
        Error::malformed(message.to_string()).within(self.format_position(offset))
    }

    /// Returns `name:line` for `offset`.
    fn format_position(&self, offset: usize) -> String {
        let preceding = &self.pending()[..offset.min(self.pending().len())];
        format!("{}:{}", self.name, self.line_number + count_line_ends(preceding))
    }

    /// Consumes `length` bytes, which must not end between `\r` and `\n`.
    pub fn skip_bytes(&mut self, length: usize) {
        self.line_number += count_line_ends(&self.pending()[..length]);
        self.start += length;
    }

    /// The same as [`Self::skip_bytes`], but faster for a few bytes without a line ending.
    #[inline]
    pub fn skip_short(&mut self, length: usize) {
        if self.pending()[..length].iter().any(|byte| *byte <= b'\r') {
            self.skip_bytes(length);
        } else {
            self.start += length;
        }
    }

    /// Fails if the pending bytes had a transcoding error, for a format that cannot reject one record.
    pub fn check_decodable(&self) -> Result<()> {
        if self.is_transcoded
            && let Some(offset) = memchr::memmem::find(self.pending(), "\u{fffd}".as_bytes())
        {
            return Err(self.error_at_offset(offset, INVALID_ENCODING_REASON));
        }
        Ok(())
    }

    /// Consumes `length` bytes, and returns them as a chunk.
    pub fn take_text(&mut self, length: usize) -> Text {
        let mut text = Text::new(&self.pending()[..length], self.is_transcoded);
        text.first_line = self.line_number;
        self.skip_bytes(length);
        text
    }

    /// Returns the end of the line that contains `offset`, and the start of the next line.
    ///
    /// Returns `None` if the line or its ending is not completely buffered.
    pub fn find_line_end(&self, offset: usize) -> Option<(usize, usize)> {
        let bytes = self.pending();
        let Some(length) = memchr::memchr2(b'\n', b'\r', &bytes[offset..]) else {
            return self.is_eof.then_some((bytes.len(), bytes.len()));
        };
        let line_end = offset + length;
        match bytes[line_end..] {
            [b'\r', b'\n', ..] => Some((line_end, line_end + 2)),
            [b'\r'] if !self.is_eof => None,
            _ => Some((line_end, line_end + 1)),
        }
    }

    /// Reads until [`Self::find_line_end`] succeeds, and returns its result.
    pub fn read_line_end(&mut self, offset: usize) -> Result<(usize, usize)> {
        loop {
            if let Some((line_end, next_line_start)) = self.find_line_end(offset) {
                self.check_record_size(offset, line_end - offset)?;
                return Ok((line_end, next_line_start));
            }
            // The last pending byte may be the `\r` of a line ending.
            self.check_record_size(offset, self.pending().len().saturating_sub(offset + 1))?;
            self.read_more()?;
        }
    }

    /// Consumes `line_count` lines, or all of a shorter input.
    pub fn skip_lines(&mut self, line_count: usize) -> Result<()> {
        for _ in 0..line_count {
            let (_, next_line_start) = self.read_line_end(0)?;
            if next_line_start == 0 {
                break;
            }
            self.skip_bytes(next_line_start);
        }
        Ok(())
    }
}

/// Reads enough of the input to contain a byte order mark or an XML declaration.
fn read_encoding_prefix(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut prefix = Vec::new();
    reader.by_ref().take(MAX_BOM_BYTES).read_to_end(&mut prefix)?;
    if prefix == b"<?x" {
        reader.by_ref().take(MAX_XML_DECLARATION_BYTES).read_to_end(&mut prefix)?;
    }
    Ok(prefix)
}
