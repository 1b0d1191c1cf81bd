//! Building blocks for text formats: buffering, transcoding, UTF-8 validation and line numbers.

mod buffer;
mod byte_finder;

use std::{fmt::Write, ops::Range};

use rowgate_core::batch::FailureDetail;

pub use self::{buffer::TextBuffer, byte_finder::ByteFinder};

/// The `error_reason` of a record that is not valid in the input's encoding.
pub const INVALID_ENCODING_REASON: &str =
    "holds bytes that are not text in the expected encoding (see `read.encoding`)";

/// The number of bytes added by escaping one byte as `\xNN`.
const ESCAPE_GROWTH: u32 = 3;

/// A chunk of complete records, as UTF-8.
#[derive(Debug, Default, Clone)]
pub struct Text {
    /// Each invalid byte and each NUL is escaped as `\xNN`.
    pub text: String,
    /// The ascending offsets in `text` of those escapes, and of U+FFFD in transcoded input.
    pub invalid_offsets: Vec<u32>,
    /// The line number at which `text` starts.
    pub first_line: u64,
    /// The span of each record, if the reader has already found them.
    pub records: Vec<Range<u32>>,
    /// The line number of each record, if `text` was converted from another format.
    pub lines: Vec<u64>,
    /// XSD violations, each with the index of its record.
    pub schema_errors: Vec<(usize, FailureDetail)>,
    /// The number of blank lines that the reader has skipped for this chunk.
    pub blank_line_count: u64,
}

impl Text {
    /// Validates `bytes` as UTF-8.
    ///
    /// With `is_transcoded`, U+FFFD counts as invalid, since the decoder substitutes it for
    /// malformed input.
    pub fn new(bytes: &[u8], is_transcoded: bool) -> Self {
        // The spare capacity is for the unescaped values that decoding appends.
        let text = String::with_capacity(bytes.len() + bytes.len() / 8);
        let mut chunk = Self { text, ..Self::default() };
        match simdutf8::basic::from_utf8(bytes) {
            Ok(valid) if memchr::memchr(0, bytes).is_none() => chunk.text.push_str(valid),
            _ => chunk.push_with_escapes(bytes),
        }

        if is_transcoded {
            let replacements = memchr::memmem::find_iter(chunk.text.as_bytes(), "\u{fffd}");
            chunk.invalid_offsets.extend(replacements.map(|offset| offset as u32));
            chunk.invalid_offsets.sort_unstable();
        }
        chunk
    }

    fn push_with_escapes(&mut self, bytes: &[u8]) {
        for run in bytes.utf8_chunks() {
            for (index, segment) in run.valid().split('\0').enumerate() {
                if index > 0 {
                    self.push_escaped_byte(0);
                }
                self.text.push_str(segment);
            }
            for &byte in run.invalid() {
                self.push_escaped_byte(byte);
            }
        }
    }

    fn push_escaped_byte(&mut self, byte: u8) {
        self.invalid_offsets.push(self.text.len() as u32);
        write!(self.text, "\\x{byte:02X}").expect("writing to a String cannot fail");
    }

    /// Whether `span` contains one of `invalid_offsets`.
    #[inline]
    pub fn has_invalid_bytes(&self, span: &Range<usize>) -> bool {
        if self.invalid_offsets.is_empty() {
            return false;
        }
        let index = self.invalid_offsets.partition_point(|offset| (*offset as usize) < span.start);
        self.invalid_offsets.get(index).is_some_and(|offset| (*offset as usize) < span.end)
    }

    /// Sets `records` from spans in the original bytes, which it shifts past the `\xNN` escapes.
    pub fn set_records(&mut self, mut records: Vec<Range<u32>>) {
        let is_escape = |offset: &u32| self.text.as_bytes()[*offset as usize] == b'\\';
        let mut escapes = self.invalid_offsets.iter().copied().filter(is_escape).peekable();
        let mut shift = 0;
        for offset in records.iter_mut().flat_map(|record| [&mut record.start, &mut record.end]) {
            while escapes.next_if(|escape| *escape < *offset + shift).is_some() {
                shift += ESCAPE_GROWTH;
            }
            *offset += shift;
        }
        self.records = records;
    }
}
