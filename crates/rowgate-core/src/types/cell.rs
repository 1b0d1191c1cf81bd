//! Raw values: a tag for the source representation, and a byte range in the batch's text.

use std::{ops::Range, sync::Arc};

/// The representation of a value in the source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    /// The record has no such field.
    Missing,
    /// An explicit null.
    Null,
    /// `true` or `false`.
    Bool,
    /// A number in JSON syntax.
    Number,
    /// A JSON string that needs no escapes.
    Plain,
    /// Any other string, with its escapes decoded.
    Text,
    /// An unquoted table cell, which is untyped.
    Bare,
    /// A quoted table cell, which is untyped.
    Quoted,
    /// A typed value in canonical form, to which no `read` option or `format` applies.
    Literal,
    /// The JSON text of an object.
    Object,
    /// The JSON text of an array.
    List,
    /// A spreadsheet error value, such as `#N/A`. It converts to no type.
    Error,
}

impl Tag {
    /// Every tag, indexed by [`Cell::tag_code`].
    pub const ALL: [Self; 12] = {
        use Tag::*;
        [Missing, Null, Bool, Number, Plain, Text, Bare, Quoted, Literal, Object, List, Error]
    };

    /// Returns a bit mask, indexed by [`Cell::tag_code`], of the tags that satisfy `predicate`.
    pub fn build_mask(predicate: impl Fn(Self) -> bool) -> u32 {
        let tags = Self::ALL.into_iter().filter(|tag| predicate(*tag));
        tags.fold(0, |mask, tag| mask | 1 << tag as u32)
    }

    /// Returns whether the value is missing or null.
    pub fn is_absent(self) -> bool {
        matches!(self, Self::Missing | Self::Null)
    }

    /// Returns whether the source typed the value as a string.
    pub fn is_string(self) -> bool {
        matches!(self, Self::Plain | Self::Text)
    }

    /// Returns whether the value is a table cell with no source type.
    pub fn is_untyped(self) -> bool {
        matches!(self, Self::Bare | Self::Quoted)
    }

    /// Returns whether the value is an object or a list.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::Object | Self::List)
    }

    /// Returns whether the value is written as a string in JSON.
    pub fn is_textual(self) -> bool {
        self.is_string() || self.is_untyped() || matches!(self, Self::Literal | Self::Error)
    }
}

/// A tag and a byte range in the batch's text, packed into 8 bytes because every stage scans every cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    start: u32,
    length_and_tag: u32,
}

/// The cells of one column. They are copied on write.
pub type Cells = Arc<Vec<Cell>>;

impl Cell {
    /// The cell of a field that the record does not have.
    pub const MISSING: Self = Self::new(Tag::Missing, 0..0);
    /// The cell of an explicit null.
    pub const NULL: Self = Self::new(Tag::Null, 0..0);

    /// Creates a cell for the bytes at `span` in the batch's text.
    #[inline]
    pub const fn new(tag: Tag, span: Range<usize>) -> Self {
        let length = (span.end - span.start) as u32;
        Self { start: span.start as u32, length_and_tag: length << 4 | tag as u32 }
    }

    /// Returns the tag.
    #[inline]
    pub fn tag(self) -> Tag {
        Tag::ALL[(self.tag_code() as usize).min(Tag::ALL.len() - 1)]
    }

    /// Returns the tag as an integer below 16, for lookup tables and bit masks.
    #[inline(always)]
    pub fn tag_code(self) -> u32 {
        self.length_and_tag & 15
    }

    /// Returns whether the value is missing or null.
    #[inline(always)]
    pub fn is_absent(self) -> bool {
        self.tag_code() <= Tag::Null as u32
    }

    /// Returns the byte range in the batch's text.
    #[inline]
    pub fn span(self) -> Range<usize> {
        let start = self.start as usize;
        start..start + (self.length_and_tag >> 4) as usize
    }

    /// Returns the cell's bytes in the batch's `text`.
    #[inline]
    pub fn bytes(self, text: &str) -> &[u8] {
        &text.as_bytes()[self.span()]
    }

    /// Returns the `N` bytes of `text` that start with the cell, for fixed-width operations.
    ///
    /// Returns `None` if the cell is longer than `N` bytes or `text` ends too early.
    #[inline(always)]
    pub fn padded_block<const N: usize>(self, text: &str) -> Option<&[u8; N]> {
        let span = self.span();
        text.as_bytes().get(span.start..span.start + N).filter(|_| span.len() <= N)?.first_chunk()
    }

    /// Returns the cell's substring of the batch's `text`.
    #[inline]
    pub fn text(self, text: &str) -> &str {
        &text[self.span()]
    }

    /// Returns the tag and the cell's substring of the batch's `text`.
    #[inline]
    pub fn value(self, text: &str) -> Value<'_> {
        Value { tag: self.tag(), text: self.text(text) }
    }
}

/// A cell resolved against its batch's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Value<'a> {
    /// The representation of the value in the source.
    pub tag: Tag,
    /// The value's text. A string has no quotes or escapes.
    pub text: &'a str,
}

impl<'a> Value<'a> {
    /// The value of a field that the record does not have.
    pub const MISSING: Self = Self { tag: Tag::Missing, text: "" };
    /// An explicit null.
    pub const NULL: Self = Self { tag: Tag::Null, text: "" };

    /// Creates a value.
    pub fn new(tag: Tag, text: &'a str) -> Self {
        Self { tag, text }
    }

    /// Creates a string value, or null if `text` is `None`.
    pub fn text_or_null(text: Option<&'a str>) -> Self {
        text.map_or(Self::NULL, |text| Self::new(Tag::Text, text))
    }
}

/// Buffers new cell text while the batch's text is borrowed. [`Self::append_to`] appends it afterwards.
#[derive(Debug)]
pub struct TextBuffer {
    base_offset: usize,
    appended: String,
}

impl TextBuffer {
    /// Creates a buffer whose cell offsets start at the end of `text`.
    pub fn appending_to(text: &str) -> Self {
        Self { base_offset: text.len(), appended: String::new() }
    }

    /// Copies `text` into the buffer and returns its cell.
    pub fn push_cell(&mut self, tag: Tag, text: &str) -> Cell {
        self.write_cell(tag, |out| out.push_str(text))
    }

    /// Returns a cell for the text that `write` appends to the buffer.
    pub fn write_cell(&mut self, tag: Tag, write: impl FnOnce(&mut String)) -> Cell {
        let start = self.end_offset();
        write(&mut self.appended);
        Cell::new(tag, start..self.end_offset())
    }

    /// Returns the length that the batch's text will have after [`Self::append_to`].
    pub fn end_offset(&self) -> usize {
        self.base_offset + self.appended.len()
    }

    /// Resolves `cell`, which points into either the batch's `text` or this buffer.
    pub fn get_value<'a>(&'a self, cell: Cell, text: &'a str) -> Value<'a> {
        let span = cell.span();
        if span.end <= self.base_offset {
            return cell.value(text);
        }
        let buffered = &self.appended[span.start - self.base_offset..span.end - self.base_offset];
        Value::new(cell.tag(), buffered)
    }

    /// Appends the buffer to the batch's `text`, which makes its cells valid there.
    pub fn append_to(self, text: &mut String) {
        text.push_str(&self.appended);
    }
}
