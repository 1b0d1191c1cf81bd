//! Reads `.json`: an array of records or concatenated values, or the value at a `#path` selector.
//!
//! The reader finds the span of each record, and buffers about one chunk of the document at a time.

use std::{fmt::Display, ops::Range, sync::Arc};

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};
use rowgate_core::{batch::count_line_ends, formatting::format_list, limits};

use super::json_lines::{JsonDecoder, RecordFraming};
use crate::{
    error::{Error, Result},
    source::{Chunk, ReadSettings, Source, text::TextBuffer},
};

/// The maximum distance from the error offset of a truncated literal, such as `fals`, to its end.
const MAX_LITERAL_BYTES: usize = 12;
/// The maximum length of buffered whitespace. A longer run is dropped, to bound the buffer.
const MAX_BUFFERED_WHITESPACE: usize = 1 << 16;
const TRUNCATED: &str = "the document is truncated";

/// The position in the document's top level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Start,
    /// Just after `[`.
    FirstItem,
    AfterItem,
    AfterComma,
    AfterArray,
    /// Between top-level values that are not in an array.
    Concatenated,
    /// After the selected value. The rest of the document is only checked for syntax errors.
    AfterSelection,
    Done,
}

/// The outcome of one state transition.
enum Step {
    /// The span of a record in the pending bytes.
    Record(Range<usize>),
    /// A delimiter was consumed.
    Advanced,
    /// The next token is not completely buffered.
    NeedMore,
}

/// The extent of the value at the current offset.
enum Measurement {
    Length(usize),
    Invalid(JiterError),
    /// The value may continue past the pending bytes.
    NeedMore,
}

pub struct Reader {
    buffer: TextBuffer,
    decoder: Arc<JsonDecoder>,
    /// The offset of the next token in the pending bytes.
    offset: usize,
    state: State,
    /// The keys of the objects that enclose the selected value, outermost first.
    path: Vec<String>,
    /// Whether each concatenated value so far was on one line. `None` before the first.
    is_line_delimited: Option<bool>,
    /// See [`ReadSettings::whole_array`].
    whole_array: bool,
    blank_line_count: u64,
    chunk_bytes: usize,
    chunk_records: usize,
}

impl Reader {
    /// Advances to the value at `selector`, which is a dot-separated path of keys.
    pub fn open(
        buffer: TextBuffer,
        selector: Option<&str>,
        settings: &ReadSettings,
    ) -> Result<Self> {
        let decoder = Arc::new(JsonDecoder {
            source: buffer.name.clone(),
            names: settings.names.clone(),
            framing: RecordFraming::Spans,
        });
        let mut reader = Self {
            buffer,
            decoder,
            offset: 0,
            state: State::Start,
            path: Vec::new(),
            is_line_delimited: None,
            whole_array: settings.whole_array,
            blank_line_count: 0,
            chunk_bytes: settings.chunk_bytes,
            chunk_records: settings.max_chunk_records(0),
        };

        let mut remaining_path = selector;
        while let Some(path) = remaining_path {
            let key = reader.find_member(path)?;
            remaining_path = path[key.len()..].strip_prefix('.');
            reader.path.push(key);
        }
        Ok(reader)
    }

    fn build_syntax_error(&self, offset: usize, reason: impl Display) -> Error {
        let message = format!("not valid JSON, so the record boundaries are unknown: {reason}");
        self.buffer.error_at_offset(offset, message)
    }

    /// Converts an error in the value at the current offset.
    fn convert_parser_error(&self, error: &JiterError) -> Error {
        self.build_syntax_error(self.offset + error.index, &error.error_type)
    }

    /// Skips whitespace, and returns the next byte if one is pending.
    fn peek_byte(&mut self) -> Option<u8> {
        let bytes = &self.buffer.pending()[self.offset..];
        let whitespace_length =
            bytes.iter().position(|byte| !matches!(byte, b' ' | b'\n' | b'\r' | b'\t'))?;
        if self.state == State::Concatenated && whitespace_length > 1 {
            self.blank_line_count += count_line_ends(&bytes[..whitespace_length]).saturating_sub(1);
        }
        self.offset += whitespace_length;
        Some(bytes[whitespace_length])
    }

    fn measure_value(&self) -> Result<Measurement> {
        let bytes = &self.buffer.pending()[self.offset..];
        let mut parser = Jiter::new(bytes).with_allow_inf_nan();
        let length = match parser.next_skip() {
            Ok(()) => Ok(parser.current_index()),
            // The decoder rejects such a record, so only its end is required.
            Err(mut error) if is_record_level_error(&error) => {
                error.index = bytes.len();
                measure_by_brackets(bytes).ok_or(error)
            }
            Err(error) => Err(error),
        };
        let parsed_length = length.as_ref().map_or_else(|error| error.index, |length| *length);
        self.buffer.check_record_size(self.offset, parsed_length)?;

        let is_closed = length.is_ok() && matches!(bytes[0], b'{' | b'[' | b'"');
        let may_continue = parsed_length + MAX_LITERAL_BYTES >= bytes.len()
            && !bytes[parsed_length.min(bytes.len())..].contains(&b'\n');
        if may_continue && !is_closed && !self.buffer.is_eof {
            return Ok(Measurement::NeedMore);
        }
        Ok(length.map_or_else(Measurement::Invalid, Measurement::Length))
    }

    fn parse_step(&mut self) -> Result<Step> {
        let Some(byte) = self.peek_byte() else { return self.handle_buffer_end() };
        let has_selector = !self.path.is_empty();
        let after_array = if has_selector { State::AfterSelection } else { State::AfterArray };
        match (self.state, byte) {
            (State::Start | State::AfterArray, b'[') if !self.whole_array => {
                Ok(self.consume_delimiter(State::FirstItem))
            }
            (State::FirstItem | State::AfterItem, b']') => Ok(self.consume_delimiter(after_array)),
            (State::AfterItem, b',') => Ok(self.consume_delimiter(State::AfterComma)),
            (State::AfterItem, _) => {
                Err(self.build_syntax_error(self.offset, "expected `,` or `]`"))
            }
            (State::AfterArray, _) => {
                Err(self.build_syntax_error(self.offset, "unexpected data after the array"))
            }
            (State::FirstItem | State::AfterComma, _) => self.read_record(State::AfterItem),
            _ if has_selector => self.read_record(State::AfterSelection),
            _ => self.read_record(State::Concatenated),
        }
    }

    /// The transition when only whitespace is pending.
    fn handle_buffer_end(&mut self) -> Result<Step> {
        if !self.buffer.is_eof {
            return Ok(Step::NeedMore);
        }
        let is_top_level = self.path.is_empty()
            && matches!(self.state, State::Start | State::AfterArray | State::Concatenated);
        if !is_top_level {
            return Err(self.build_syntax_error(self.offset, TRUNCATED));
        }
        self.state = State::Done;
        Ok(Step::Advanced)
    }

    fn consume_delimiter(&mut self, next_state: State) -> Step {
        self.offset += 1;
        self.state = next_state;
        Step::Advanced
    }

    fn read_record(&mut self, next_state: State) -> Result<Step> {
        let start = self.offset;
        let may_be_json_lines =
            next_state == State::Concatenated && self.is_line_delimited != Some(false);
        let end = match self.measure_value()? {
            Measurement::NeedMore => return Ok(Step::NeedMore),
            Measurement::Length(length) => {
                if may_be_json_lines {
                    let record = &self.buffer.pending()[start..start + length];
                    self.is_line_delimited = Some(memchr::memchr2(b'\n', b'\r', record).is_none());
                }
                start + length
            }
            Measurement::Invalid(error) if may_be_json_lines => {
                let Some(line_end) = self.recover_invalid_line(&error)? else {
                    return Ok(Step::NeedMore);
                };
                line_end
            }
            Measurement::Invalid(error) => return Err(self.convert_parser_error(&error)),
        };

        self.offset = end;
        self.state = next_state;
        Ok(Step::Record(start..end))
    }

    /// Treats the input as JSON Lines, in which `error` invalidates only the current line.
    ///
    /// Returns the end of that line, or `None` if more input is needed. Fails if this is the first
    /// value, unless the next line starts an object or the input ends.
    fn recover_invalid_line(&mut self, error: &JiterError) -> Result<Option<usize>> {
        let Some((line_end, next_line_start)) = self.buffer.find_line_end(self.offset) else {
            return Ok(None);
        };
        if self.is_line_delimited.is_none() {
            let following_bytes = &self.buffer.pending()[next_line_start..];
            match following_bytes.iter().find(|byte| !matches!(byte, b'\n' | b'\r')) {
                None if !self.buffer.is_eof => return Ok(None),
                None | Some(b'{') => self.is_line_delimited = Some(true),
                Some(_) => return Err(self.convert_parser_error(error)),
            }
        }
        Ok(Some(line_end))
    }

    /// Drops the bytes before the current offset, and reads more.
    fn read_more(&mut self) -> Result<()> {
        let bytes = &self.buffer.pending()[self.offset..];
        let whitespace_length = bytes.iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        let mut dropped_whitespace = 0;
        if whitespace_length > MAX_BUFFERED_WHITESPACE {
            // Keep the last two bytes, and do not split a `\r\n`.
            dropped_whitespace = whitespace_length - 2;
            if bytes[dropped_whitespace - 1] == b'\r' {
                dropped_whitespace -= 1;
            }
        }

        self.buffer.skip_bytes(self.offset + dropped_whitespace);
        self.offset = 0;
        self.buffer.read_more()
    }
}

/// Navigation outside the selected value. These methods drop consumed bytes, so no record may be pending.
impl Reader {
    /// Advances to the value of the key that is a prefix of `path`, and returns that key.
    ///
    /// A key may itself contain dots.
    fn find_member(&mut self, path: &str) -> Result<String> {
        let mut other_keys = Vec::new();
        let mut has_more_members = false;
        if self.find_next_byte()? == Some(b'{') {
            self.offset += 1;
            has_more_members = self.find_next_byte()? != Some(b'}');
        }
        while has_more_members {
            let key = self.read_key()?;
            let suffix = path.strip_prefix(&key);
            if suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.')) {
                return Ok(key);
            }
            if other_keys.len() < limits::MAX_UNKNOWN_FIELD_NAMES {
                other_keys.push(key);
            }
            self.skip_value(0)?;
            has_more_members = self.expect_byte(b",}")? == b',';
        }

        let other_keys = format_list(other_keys.iter().map(String::as_str));
        let message = format!("the document contains no key `{path}` (found: {other_keys})");
        Err(Error::not_found(message).within(&self.buffer.name))
    }

    /// Checks the rest of the document after the selected value.
    fn close_document(&mut self) -> Result<()> {
        while let Some(key) = self.path.pop() {
            while self.expect_byte(b",}")? == b',' {
                if self.read_key()? == key {
                    let message = format!("the key `{key}` is repeated");
                    return Err(self.buffer.error_at_offset(self.offset, message));
                }
                self.skip_value(0)?;
            }
        }

        if self.find_next_byte()?.is_some() {
            return Err(self.build_syntax_error(self.offset, "unexpected data after the document"));
        }
        Ok(())
    }

    /// Skips whitespace, reading as needed. Returns the next byte, or `None` at the end of the input.
    fn find_next_byte(&mut self) -> Result<Option<u8>> {
        loop {
            let byte = self.peek_byte();
            if byte.is_some() || self.buffer.is_eof {
                return Ok(byte);
            }
            self.read_more()?;
        }
    }

    /// Consumes the next byte, which must be one of `expected`.
    fn expect_byte(&mut self, expected: &[u8]) -> Result<u8> {
        if let Some(byte) = self.find_next_byte()?
            && expected.contains(&byte)
        {
            self.offset += 1;
            return Ok(byte);
        }
        let choices: Vec<_> =
            expected.iter().map(|byte| format!("`{}`", char::from(*byte))).collect();
        Err(self.build_syntax_error(self.offset, format!("expected {}", choices.join(" or "))))
    }

    /// Consumes a string, a number or a literal, and returns its span in the pending bytes.
    fn read_scalar(&mut self) -> Result<Range<usize>> {
        loop {
            if self.find_next_byte()?.is_none() {
                return Err(self.build_syntax_error(self.offset, TRUNCATED));
            }
            match self.measure_value()? {
                Measurement::NeedMore => self.read_more()?,
                Measurement::Invalid(error) => return Err(self.convert_parser_error(&error)),
                Measurement::Length(length) => {
                    self.offset += length;
                    return Ok(self.offset - length..self.offset);
                }
            }
        }
    }

    /// Consumes a key and its colon.
    fn read_key(&mut self) -> Result<String> {
        let span = self.read_scalar()?;
        let key = serde_json::from_slice(&self.buffer.pending()[span])
            .map_err(|_| self.build_syntax_error(self.offset, "expected a key"))?;
        self.expect_byte(b":")?;
        Ok(key)
    }

    /// Consumes a value of any size, without buffering all of it.
    fn skip_value(&mut self, depth: usize) -> Result<()> {
        let first_byte = self.find_next_byte()?;
        if depth > limits::MAX_NESTING_DEPTH {
            let reason = format!("nesting exceeds {} levels", limits::MAX_NESTING_DEPTH);
            return Err(self.build_syntax_error(self.offset, reason));
        }
        let closing_byte = match first_byte {
            Some(b'{') => b'}',
            Some(b'[') => b']',
            _ => return self.read_scalar().map(drop),
        };

        self.offset += 1;
        if self.find_next_byte()? == Some(closing_byte) {
            self.offset += 1;
            return Ok(());
        }
        loop {
            if closing_byte == b'}' {
                self.read_key()?;
            }
            self.skip_value(depth + 1)?;
            if self.expect_byte(&[b',', closing_byte])? == closing_byte {
                return Ok(());
            }
        }
    }
}

impl Source for Reader {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        match self.state {
            State::Done => return Ok(None),
            State::AfterSelection => {
                self.state = State::Done;
                self.close_document()?;
                return Ok(None);
            }
            _ => self.buffer.fill_buffer()?,
        }

        let mut records = Vec::new();
        while !matches!(self.state, State::Done | State::AfterSelection) {
            match self.parse_step()? {
                Step::Record(span) => records.push(span.start as u32..span.end as u32),
                Step::Advanced => {}
                Step::NeedMore if records.is_empty() => self.read_more()?,
                Step::NeedMore => break,
            }
            let is_full = !records.is_empty() && self.offset >= self.chunk_bytes
                || records.len() >= self.chunk_records;
            if is_full {
                break;
            }
        }

        let mut text = self.buffer.take_text(std::mem::take(&mut self.offset));
        text.set_records(records);
        text.blank_line_count = std::mem::take(&mut self.blank_line_count);
        Ok(Some(Chunk::new(text, self.decoder.clone())))
    }
}

/// Whether `error` leaves the structure of the document intact.
fn is_record_level_error(error: &JiterError) -> bool {
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            JsonErrorType::RecursionLimitExceeded
                | JsonErrorType::NumberOutOfRange
                | JsonErrorType::LoneLeadingSurrogateInHexEscape
                | JsonErrorType::UnexpectedEndOfHexEscape
                | JsonErrorType::InvalidUnicodeCodePoint
        )
    )
}

/// Returns the length of an object, an array or a string, by matching only brackets and quotes.
fn measure_by_brackets(bytes: &[u8]) -> Option<usize> {
    let mut depth: i64 = 0;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for (offset, &byte) in bytes.iter().enumerate() {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if is_in_string {
            continue;
        }
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        if depth == 0 && matches!(byte, b'}' | b']' | b'"') {
            return Some(offset + 1);
        }
    }
    None
}
