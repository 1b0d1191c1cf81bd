//! Splits JSON into cells, one nesting level at a time. Nested values are validated and kept as text.

use std::{fmt, ops::Range};

use jiter::{Jiter, JiterError, JiterErrorType, Peek};

use super::fast_path::{Cursor, KeyFingerprint, TokenRecorder};
use crate::{
    limits,
    types::{Cell, Tag, TextBuffer, Value},
};

/// The reason that text is not an accepted JSON value. It displays as the `error_reason` of a reject.
#[derive(Debug)]
pub enum JsonError {
    /// The text is not valid JSON.
    Syntax(JiterErrorType),
    /// An object has this key more than once.
    DuplicateKey(String),
    /// The nesting exceeds [`limits::MAX_NESTING_DEPTH`].
    TooDeep,
    /// The value is valid JSON, but an object is required.
    NotAnObject,
    /// This field and one of its aliases have different values.
    AliasConflict(String),
}

impl From<JiterError> for Box<JsonError> {
    #[cold]
    fn from(error: JiterError) -> Self {
        Box::new(JsonError::Syntax(error.error_type.clone()))
    }
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(error) => write!(f, "not valid JSON: {error}"),
            Self::DuplicateKey(key) => write!(f, "the key `{key}` is repeated"),
            Self::TooDeep => write!(f, "nested more than {} deep", limits::MAX_NESTING_DEPTH),
            Self::NotAnObject => f.write_str("not a JSON object"),
            Self::AliasConflict(field) => write!(f, "{field} and its alias hold different values"),
        }
    }
}

impl std::error::Error for JsonError {}

/// The result of a lexer operation. The error is boxed to keep the success path small.
pub type LexResult<T> = Result<T, Box<JsonError>>;

/// Parses JSON values at byte ranges of a batch's text.
pub struct Lexer<'t> {
    pub(crate) text: &'t str,
    /// The decoded text of the strings that had escapes.
    pub scratch: TextBuffer,
    /// The concatenated keys of the open objects, for duplicate detection in the slow path.
    key_text: String,
    key_spans: Vec<Range<usize>>,
    /// The keys of the open objects in the fast path.
    key_fingerprints: Vec<KeyFingerprint>,
}

impl<'t> Lexer<'t> {
    /// Creates a lexer whose cells point into `text`, or into [`Self::scratch`] after it.
    pub fn new(text: &'t str) -> Self {
        Self {
            text,
            scratch: TextBuffer::appending_to(text),
            key_text: String::new(),
            key_spans: Vec::new(),
            key_fingerprints: Vec::new(),
        }
    }

    /// Resets duplicate detection, and creates a slow-path parser for `span`.
    pub(crate) fn create_parser(&mut self, span: &Range<usize>) -> Jiter<'t> {
        self.key_text.clear();
        self.key_spans.clear();
        Jiter::new(&self.text.as_bytes()[span.clone()])
    }

    #[inline(always)]
    pub(crate) fn create_cursor(&self, span: &Range<usize>) -> Cursor<'t> {
        Cursor { bytes: self.text.as_bytes(), offset: span.start, end: span.end }
    }

    /// Reads the value at `cursor`, at nesting level `depth`, by the fast path.
    #[inline(always)]
    pub(crate) fn read_cell_fast(&mut self, cursor: &mut Cursor<'t>, depth: usize) -> Option<Cell> {
        let first_byte = cursor.peek()?;
        let start = cursor.offset;
        if !is_opening_bracket(first_byte) {
            return cursor.read_scalar(first_byte).or_else(|| {
                let (cell, end) = self.read_escaped_string(start..cursor.end)?;
                cursor.offset = end;
                Some(cell)
            });
        }

        let mut child_cursor = self.create_cursor(&(start..cursor.end));
        self.key_fingerprints.clear();
        child_cursor.skip_nested(first_byte, depth, &mut self.key_fingerprints, &mut ())?;
        cursor.offset = child_cursor.offset;
        let tag = if first_byte == b'{' { Tag::Object } else { Tag::List };
        Some(Cell::new(tag, start..cursor.offset))
    }

    /// Decodes the string at the start of `span`. Returns its cell and the offset after it.
    fn read_escaped_string(&mut self, span: Range<usize>) -> Option<(Cell, usize)> {
        let cursor = self.create_cursor(&span);
        let mut end = None;
        let cell = self.scratch.write_cell(Tag::Text, |out| {
            let original_length = out.len();
            end = cursor.unescape_string(self.text, out);
            if end.is_none() {
                out.truncate(original_length);
            }
        });
        if let Some(end) = end {
            return Some((cell, end));
        }

        let mut jiter = Jiter::new(self.text.as_bytes().get(span.clone())?);
        let peek = jiter.peek().ok().filter(|peek| *peek == Peek::String)?;
        let cell = self.read_cell(&mut jiter, peek, span.start, 0).ok()?;
        Some((cell, span.start + jiter.current_index()))
    }

    fn read_items_fast(&mut self, span: &Range<usize>, items: &mut Vec<Cell>) -> Option<()> {
        let mut cursor = self.create_cursor(span);
        if !cursor.consume_byte(b'[')? {
            return None;
        }

        let mut has_next = !cursor.consume_byte(b']')?;
        while has_next {
            items.push(self.read_cell_fast(&mut cursor, 1)?);
            has_next = cursor.consume_separator(b']')?;
        }
        (cursor.offset == span.end).then_some(())
    }

    /// Passes the tokens of the object or list in `span` to `recorder`.
    ///
    /// Returns false if the fast path declines the value. `recorder` may then have only a prefix.
    pub(crate) fn record_tokens_fast(
        &mut self,
        span: &Range<usize>,
        recorder: &mut impl TokenRecorder,
    ) -> bool {
        let mut cursor = self.create_cursor(span);
        self.key_fingerprints.clear();
        let Some(first_byte) = cursor.peek() else { return false };
        is_opening_bracket(first_byte)
            && cursor.skip_nested(first_byte, 0, &mut self.key_fingerprints, recorder).is_some()
            && cursor.offset == span.end
    }

    /// Reads `span` as exactly one JSON value.
    pub fn read_value(&mut self, span: Range<usize>) -> LexResult<Cell> {
        let mut cursor = self.create_cursor(&span);
        if let Some(cell) = self.read_cell_fast(&mut cursor, 0)
            && cursor.offset == span.end
        {
            return Ok(cell);
        }

        let mut jiter = self.create_parser(&span);
        let peek = jiter.peek()?;
        let cell = self.read_cell(&mut jiter, peek, span.start, 0)?;
        jiter.finish()?;
        Ok(cell)
    }

    /// Reads `span` as a JSON array, and appends its elements to `items`.
    pub fn read_items(&mut self, span: Range<usize>, items: &mut Vec<Cell>) -> LexResult<()> {
        let original_count = items.len();
        if self.read_items_fast(&span, items).is_some() {
            return Ok(());
        }
        items.truncate(original_count);

        let mut jiter = self.create_parser(&span);
        let mut next_item = jiter.next_array()?;
        while let Some(peek) = next_item {
            items.push(self.read_cell(&mut jiter, peek, span.start, 1)?);
            next_item = jiter.array_step()?;
        }
        Ok(jiter.finish()?)
    }

    /// Reads the value at `peek` by the slow path. The input of `jiter` starts at `base_offset`.
    #[inline(always)]
    pub(crate) fn read_cell(
        &mut self,
        jiter: &mut Jiter<'t>,
        peek: Peek,
        base_offset: usize,
        depth: usize,
    ) -> LexResult<Cell> {
        let start = base_offset + jiter.current_index();
        let tag = match peek {
            Peek::String => {
                let string = jiter.known_str()?;
                // jiter borrows a string from its input only if the string has no escapes.
                if string.as_ptr() == self.text.as_ptr().wrapping_add(start + 1) {
                    return Ok(Cell::new(Tag::Plain, start + 1..start + 1 + string.len()));
                }
                return Ok(self.scratch.push_cell(Tag::Text, string));
            }
            Peek::Null => return Ok(jiter.known_null().map(|()| Cell::NULL)?),
            Peek::True | Peek::False => jiter.known_bool(peek).map(|_| Tag::Bool)?,
            Peek::Object => self.skip_nested(jiter, peek, depth).map(|()| Tag::Object)?,
            Peek::Array => self.skip_nested(jiter, peek, depth).map(|()| Tag::List)?,
            _ if peek.is_num() => jiter.known_number_bytes(peek).map(|_| Tag::Number)?,
            _ => jiter.known_skip(peek).map(|()| Tag::Number)?,
        };
        Ok(Cell::new(tag, start..base_offset + jiter.current_index()))
    }

    /// Validates the object or array at `peek`, including its depth and the uniqueness of its keys.
    fn skip_nested(&mut self, jiter: &mut Jiter<'t>, peek: Peek, depth: usize) -> LexResult<()> {
        if depth >= limits::MAX_NESTING_DEPTH {
            return Err(Box::new(JsonError::TooDeep));
        }
        if peek == Peek::Array {
            let mut next_item = jiter.known_array()?;
            while let Some(peek) = next_item {
                self.skip_child(jiter, peek, depth)?;
                next_item = jiter.array_step()?;
            }
            return Ok(());
        }

        let first_key_index = self.key_spans.len();
        let key_text_length = self.key_text.len();
        let mut next_key = jiter.known_object()?;
        while let Some(key) = next_key {
            self.key_spans.push(self.key_text.len()..self.key_text.len() + key.len());
            self.key_text.push_str(key);
            let peek = jiter.peek()?;
            self.skip_child(jiter, peek, depth)?;
            next_key = jiter.next_key()?;
        }

        if let Some(key) =
            find_duplicate_key(&self.key_text, &mut self.key_spans[first_key_index..])
        {
            return Err(Box::new(JsonError::DuplicateKey(key.to_owned())));
        }
        self.key_spans.truncate(first_key_index);
        self.key_text.truncate(key_text_length);
        Ok(())
    }

    #[inline]
    fn skip_child(&mut self, jiter: &mut Jiter<'t>, peek: Peek, depth: usize) -> LexResult<()> {
        match peek {
            Peek::Object | Peek::Array => self.skip_nested(jiter, peek, depth + 1),
            Peek::String => Ok(jiter.known_str().map(drop)?),
            _ => Ok(jiter.known_skip(peek)?),
        }
    }
}

/// Returns whether `byte` is `{` or `[`, which differ only in bit 5.
#[inline(always)]
fn is_opening_bracket(byte: u8) -> bool {
    byte | 0x20 == b'{'
}

/// Returns a key that occurs more than once among the `spans` of `text`. It may reorder `spans`.
fn find_duplicate_key<'a>(text: &'a str, spans: &mut [Range<usize>]) -> Option<&'a str> {
    let get_key = |span: &Range<usize>| &text.as_bytes()[span.clone()];
    let duplicate_index = if spans.len() <= 16 {
        (1..spans.len()).find(|&index| {
            spans[..index].iter().any(|span| get_key(span) == get_key(&spans[index]))
        })
    } else {
        spans.sort_unstable_by_key(get_key);
        (1..spans.len()).find(|&index| get_key(&spans[index - 1]) == get_key(&spans[index]))
    };
    duplicate_index.map(|index| &text[spans[index].clone()])
}

/// Returns the tag of the JSON value in `text`, or `None` if `text` is not valid JSON.
pub(crate) fn parse_json_tag(text: &str) -> Option<Tag> {
    Lexer::new(text).read_value(0..text.len()).ok().map(Cell::tag)
}

/// Calls `visit` with the name and the value of each member of the JSON `object`, in document order.
pub fn for_each_member(object: &str, mut visit: impl FnMut(&str, Value<'_>)) -> LexResult<()> {
    let mut lexer = Lexer::new(object);
    let mut jiter = Jiter::new(object.as_bytes());
    let mut name = String::new();
    let mut next_key = jiter.next_object()?;
    while let Some(key) = next_key {
        key.clone_into(&mut name);
        let peek = jiter.peek()?;
        let cell = lexer.read_cell(&mut jiter, peek, 0, 1)?;
        visit(&name, lexer.scratch.get_value(cell, object));
        next_key = jiter.next_key()?;
    }
    Ok(())
}

/// A member of a JSON object that owns its text.
pub(crate) struct OwnedMember {
    pub name: String,
    pub tag: Tag,
    pub text: String,
}

impl OwnedMember {
    pub fn value(&self) -> Value<'_> {
        Value::new(self.tag, &self.text)
    }
}

/// Returns copies of the members of the JSON `object`, in document order.
pub(crate) fn collect_members(object: &str) -> LexResult<Vec<OwnedMember>> {
    let mut members = Vec::new();
    for_each_member(object, |name, Value { tag, text }| {
        members.push(OwnedMember { name: name.to_owned(), tag, text: text.to_owned() });
    })?;
    Ok(members)
}
