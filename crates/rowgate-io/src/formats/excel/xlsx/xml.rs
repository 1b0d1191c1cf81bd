//! Parses one XML part of a workbook with limits on size and nesting depth.

use std::{
    borrow::Cow,
    io::{BufReader, Read, Take},
    sync::LazyLock,
};

use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};
use regex::{Captures, Regex};
use rowgate_core::limits;

use crate::error::{Error, Result};

pub struct XmlPart<R> {
    reader: Reader<Take<BufReader<R>>>,
    buffer: Vec<u8>,
    depth: usize,
}

impl<R: Read> XmlPart<R> {
    /// Creates a parser that fails after [`limits::MAX_RECORD_BYTES`] without a [`Self::reset_limit`].
    pub fn new(part: R) -> Self {
        let input = BufReader::with_capacity(1 << 16, part).take(limits::MAX_RECORD_BYTES as u64);
        let mut reader = Reader::from_reader(input);
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), depth: 0 }
    }

    /// Restarts the size limit. Call this before each cell or shared string.
    pub fn reset_limit(&mut self) {
        self.reader.get_mut().set_limit(limits::MAX_RECORD_BYTES as u64);
    }

    pub fn next_event(&mut self) -> Result<Event<'_>> {
        self.buffer.clear();
        let event = self.reader.read_event_into(&mut self.buffer);
        if self.reader.get_ref().limit() == 0 {
            let limit_mib = limits::MAX_RECORD_BYTES >> 20;
            return Err(Error::limit_exceeded(format!(
                "a cell, or the workbook's metadata, is larger than the limit of {limit_mib} MiB"
            )));
        }
        let event = event.map_err(Error::malformed)?;
        match event {
            Event::Start(_) if self.depth == limits::MAX_XML_DEPTH => {
                return Err(Error::limit_exceeded(format!(
                    "the workbook's XML is nested more than {} levels deep",
                    self.depth
                )));
            }
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth = self.depth.saturating_sub(1),
            Event::Eof if self.depth > 0 => {
                return Err(Error::malformed("an XML part is truncated; the workbook is corrupt"));
            }
            _ => {}
        }
        Ok(event)
    }

    /// Calls `visit` for every start tag of the part.
    pub fn for_each_element(
        mut self,
        mut visit: impl FnMut(&BytesStart<'_>) -> Result<()>,
    ) -> Result<()> {
        loop {
            match self.next_event()? {
                Event::Start(element) => visit(&element)?,
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }

    /// Appends the text of the element that has just started to `text`, and consumes its end tag.
    pub fn read_text(&mut self, text: &mut String) -> Result<()> {
        self.read_trimmed_text(text, &[])
    }

    /// Like [`Self::read_text`], but trims `whitespace` from both ends before decoding escapes.
    fn read_trimmed_text(&mut self, text: &mut String, whitespace: &[char]) -> Result<()> {
        let start = text.len();
        let depth = self.depth;
        while self.depth >= depth {
            match self.next_event()? {
                Event::Text(part) => text.push_str(&part.xml10_content()),
                Event::CData(part) => text.push_str(&part.xml10_content()),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &*name);
                    text.push_str(
                        &quick_xml::escape::unescape(&reference).map_err(Error::malformed)?,
                    );
                }
                _ => {}
            }
        }
        let trimmed = text[start..].trim_matches(whitespace);
        if trimmed.len() < text.len() - start || trimmed.contains("_x") {
            let decoded = decode_escapes(trimmed).into_owned();
            text.replace_range(start.., &decoded);
        }
        Ok(())
    }

    /// Like [`Self::read_text`], for an `si` or `is` element. Phonetic runs are omitted.
    pub fn read_rich_text(&mut self, text: &mut String) -> Result<()> {
        let depth = self.depth;
        while self.depth >= depth {
            let Event::Start(element) = self.next_event()? else { continue };
            match element.local_name().as_ref() {
                "t" if get_attribute(&element, "space")?.as_deref() == Some("preserve") => {
                    self.read_text(text)?
                }
                "t" => self.read_trimmed_text(text, &[' ', '\t', '\r', '\n'])?,
                "rPh" => self.read_text(&mut String::new())?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// Replaces each `_xHHHH_`, which encodes one UTF-16 code unit.
fn decode_escapes(text: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?:_x[0-9A-Fa-f]{4}_)+").expect("the pattern is valid"));
    ESCAPES.replace_all(text, |escapes: &Captures<'_>| {
        let hex_units = escapes[0].split(['_', 'x']);
        let units: Vec<u16> =
            hex_units.filter_map(|hex| u16::from_str_radix(hex, 16).ok()).collect();
        String::from_utf16_lossy(&units)
    })
}

/// Returns the value of the attribute whose local name is `name`.
pub fn get_attribute<'a>(element: &'a BytesStart<'_>, name: &str) -> Result<Option<Cow<'a, str>>> {
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(Error::malformed)?;
        if attribute.key.local_name().as_ref() == name {
            return attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map(Some)
                .map_err(Error::malformed);
        }
    }
    Ok(None)
}

/// Returns whether the boolean attribute `name` is present and true.
pub fn get_flag(element: &BytesStart<'_>, name: &str) -> Result<bool> {
    Ok(matches!(get_attribute(element, name)?.as_deref(), Some("1" | "true")))
}
