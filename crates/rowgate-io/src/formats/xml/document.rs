//! Converts parser events to JSON records and to a tape, and checks that they are well-formed.

use std::borrow::Cow;

use indexmap::IndexSet;
use quick_xml::{
    NsReader,
    events::{BytesStart, Event},
    name::{NamespaceResolver, PrefixDeclaration, ResolveResult},
};
use rowgate_core::limits::{MAX_RECORD_BYTES, MAX_XML_DEPTH};

use super::{
    entities::Entities,
    input::ParserInput,
    record::RecordBuilder,
    syntax::{ParseError, ParseResult, check_characters, check_name},
    tape::{ControlEvent, NamespaceBinding, Tape, TokenKind, XsiAttributes},
};
use crate::source::{scan_request::ValueDemand, text::Text};

const XSI_NAMESPACE: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// The parse state of one document, and its output since the caller last took it.
#[derive(Default)]
pub struct Document {
    /// The local name of the record elements. With `None`, the root is the only record.
    record_name: Option<String>,
    /// If false, every record is `{}`, because the job reads no values.
    builds_records: bool,
    entities: Entities,
    /// The interned names, indexed by ID. Each is `local_name` or `namespace local_name`.
    names: IndexSet<String, foldhash::fast::RandomState>,
    name_buffer: String,
    open_elements: Vec<OpenElement>,
    has_root: bool,
    is_finished: bool,
    /// Whether a namespace declaration has gone out of scope since the last start tag.
    has_stale_namespaces: bool,
    /// The depth of the open record's element.
    record_depth: Option<usize>,
    record_count: u64,
    record_builder: RecordBuilder,
    /// The text since the last tag. References and comments split it into several events.
    pending_text: String,
    records: Text,
    tape: Tape,
}

struct OpenElement {
    declares_namespaces: bool,
}

impl Document {
    pub fn new(record_name: Option<&str>, value_demand: ValueDemand) -> Self {
        Self {
            record_name: record_name.map(str::to_owned),
            builds_records: value_demand != ValueDemand::None,
            ..Self::default()
        }
    }

    pub fn record_name(&self) -> Option<&str> {
        self.record_name.as_deref()
    }

    /// Returns the number of complete records since the start of the document.
    pub fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Returns the number of complete records since the last [`Self::take_records`].
    #[inline]
    pub fn buffered_record_count(&self) -> usize {
        self.records.records.len()
    }

    #[inline]
    pub fn is_in_record(&self) -> bool {
        self.record_depth.is_some()
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Returns the local names of the elements and attributes, in order of first occurrence.
    pub fn local_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(|name| name.rsplit(' ').next())
    }

    /// Removes and returns the complete records, as JSON.
    pub fn take_records(&mut self) -> Text {
        std::mem::take(&mut self.records)
    }

    /// Removes and returns the events since the previous call.
    pub fn take_tape(&mut self) -> Tape {
        self.tape.take_contents()
    }

    /// Processes `event`, which `parser` has just read from `start_offset`.
    #[inline]
    pub fn handle_event(
        &mut self,
        event: Event<'_>,
        start_offset: usize,
        parser: &mut NsReader<ParserInput>,
    ) -> ParseResult<()> {
        match event {
            Event::Start(tag) => self.start_element(&tag, parser),
            Event::End(_) => self.end_element(),
            // The search for one byte is faster, and usually rules out the substring.
            Event::Text(text) if text.as_bytes().contains(&b'>') && text.contains("]]>") => {
                Err(ParseError::CdataEndInText)
            }
            Event::Text(text) => self.add_text(&text.xml10_content()),
            Event::CData(text) => self.add_text(&text.xml10_content()),
            Event::GeneralRef(name) => {
                let reference = format!("&{};", &*name);
                let text = self.entities.expand_references(&reference, start_offset)?;
                self.add_text(&text)
            }
            Event::DocType(doctype) if !self.has_root => self.add_doctype(&doctype),
            Event::Decl(_) if start_offset == 0 => Ok(()),
            Event::Decl(_) | Event::DocType(_) => Err(ParseError::MisplacedDeclaration),
            Event::Eof => self.end_document(),
            // The parser expands an empty element to a start tag and an end tag.
            Event::Empty(_) | Event::Comment(_) | Event::PI(_) => Ok(()),
        }
    }

    fn add_doctype(&mut self, doctype: &str) -> ParseResult<()> {
        self.entities.parse_declarations(doctype)?;
        let names = self.entities.unparsed_names.clone();
        self.tape.push_control(ControlEvent::UnparsedEntities(names));
        Ok(())
    }

    fn end_document(&mut self) -> ParseResult<()> {
        if !self.has_root || !self.open_elements.is_empty() {
            return Err(ParseError::UnexpectedEof);
        }
        self.tape.push_control(ControlEvent::EndOfDocument);
        self.is_finished = true;
        Ok(())
    }

    fn start_element(
        &mut self,
        tag: &BytesStart<'_>,
        parser: &mut NsReader<ParserInput>,
    ) -> ParseResult<()> {
        let depth = self.open_elements.len();
        if depth == 0 && self.has_root {
            return Err(ParseError::MultipleRoots);
        }
        if depth >= MAX_XML_DEPTH {
            return Err(ParseError::DepthLimit);
        }
        self.has_root = true;
        self.flush_text();

        let line = parser.get_mut().sync_line_number();
        let resolver = parser.resolver();
        let (namespace, local_name) = resolver.resolve_element(tag.name());
        let local_name = local_name.into_inner();
        let name_id = self.intern_name(require_namespace(namespace)?, local_name)?;

        if !self.is_in_record() && self.record_name().is_none_or(|name| name == local_name) {
            self.record_depth = Some(depth);
            self.records.lines.push(line);
            self.tape.push_number(TokenKind::RecordStart, 0, self.record_count);
        }
        if self.is_building_record() {
            self.record_builder.start_element(local_name);
        }
        self.tape.push_number(TokenKind::Start, name_id, line);

        let element = self.add_attributes(tag, resolver, parser.buffer_position() as usize)?;
        if std::mem::take(&mut self.has_stale_namespaces) || element.declares_namespaces {
            let bindings = list_namespace_bindings(resolver);
            self.tape.insert_control_before_start(ControlEvent::Namespaces(bindings));
        }
        self.tape.push_marker(TokenKind::EndOfAttributes);
        self.open_elements.push(element);
        Ok(())
    }

    /// Adds the attributes of `tag` to the tape and to the record.
    #[inline]
    fn add_attributes(
        &mut self,
        tag: &BytesStart<'_>,
        resolver: &NamespaceResolver,
        document_offset: usize,
    ) -> ParseResult<OpenElement> {
        let mut xsi_attributes = XsiAttributes::default();
        let mut declares_namespaces = false;
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(ParseError::from_parser)?;
            if attribute.key.as_namespace_binding().is_some() {
                declares_namespaces = true;
                continue;
            }
            if attribute.value.contains('<') {
                return Err(ParseError::LessThanInAttribute);
            }

            let raw_value = normalize_attribute_whitespace(attribute.value);
            let value = self.entities.expand_references(&raw_value, document_offset)?;
            let (namespace, local_name) = resolver.resolve_attribute(attribute.key);
            let namespace = require_namespace(namespace)?;
            let local_name = local_name.into_inner();
            let name_id = self.intern_name(namespace, local_name)?;
            self.tape.push_text(TokenKind::Attribute, name_id, &value);

            match (namespace, local_name) {
                (XSI_NAMESPACE, "type") => xsi_attributes.type_name = Some(value.into_owned()),
                (XSI_NAMESPACE, "nil") => xsi_attributes.nil = Some(value.into_owned()),
                (XSI_NAMESPACE, _) => {}
                _ if self.is_building_record() => {
                    self.record_builder.add_attribute(local_name, &value);
                }
                _ => {}
            }
        }

        if !xsi_attributes.is_empty() {
            self.tape.insert_control_before_start(ControlEvent::XsiAttributes(xsi_attributes));
        }
        Ok(OpenElement { declares_namespaces })
    }

    fn end_element(&mut self) -> ParseResult<()> {
        self.flush_text();
        self.tape.push_marker(TokenKind::End);
        self.has_stale_namespaces |=
            self.open_elements.pop().is_some_and(|element| element.declares_namespaces);
        if self.record_builder.byte_count() > MAX_RECORD_BYTES {
            return Err(ParseError::RecordSizeLimit);
        }

        let json = if self.is_building_record() { self.record_builder.end_element() } else { None };
        if self.record_depth != Some(self.open_elements.len()) {
            return Ok(());
        }

        let json =
            simdutf8::basic::from_utf8(json.unwrap_or(b"{}")).map_err(ParseError::from_parser)?;
        let start = self.records.text.len() as u32;
        self.records.text.push_str(json);
        self.records.records.push(start..self.records.text.len() as u32);
        self.record_depth = None;
        self.record_count += 1;
        self.tape.push_marker(TokenKind::RecordEnd);
        Ok(())
    }

    fn add_text(&mut self, text: &str) -> ParseResult<()> {
        if self.open_elements.is_empty() {
            let is_whitespace = text.trim_ascii().is_empty();
            return if is_whitespace { Ok(()) } else { Err(ParseError::TextOutsideRoot) };
        }
        if self.pending_text.len() + text.len() > MAX_RECORD_BYTES {
            return Err(ParseError::NodeSizeLimit);
        }

        check_characters(text)?;
        self.pending_text.push_str(text);
        Ok(())
    }

    /// Emits `pending_text` as one text node.
    fn flush_text(&mut self) {
        if self.pending_text.is_empty() {
            return;
        }

        let is_whitespace = self.pending_text.trim_ascii().is_empty();
        let kind = if is_whitespace { TokenKind::Whitespace } else { TokenKind::Text };
        self.tape.push_text(kind, 0, &self.pending_text);
        if self.is_building_record() {
            self.record_builder.add_text(&self.pending_text);
        }
        self.pending_text.clear();
    }

    /// Returns the ID of a name. A new name is validated, and is defined on the tape.
    fn intern_name(&mut self, namespace: &str, local_name: &str) -> ParseResult<u32> {
        let key = if namespace.is_empty() {
            local_name
        } else {
            self.name_buffer.clear();
            self.name_buffer.extend([namespace, " ", local_name]);
            &self.name_buffer
        };
        if let Some(name_id) = self.names.get_index_of(key) {
            return Ok(name_id as u32);
        }

        check_name(local_name)?;
        self.tape.push_control(ControlEvent::Name {
            namespace: self.entities.expand_references(namespace, 0)?.into_owned(),
            local_name: local_name.to_owned(),
        });
        let (name_id, _) = self.names.insert_full(key.to_owned());
        Ok(name_id as u32)
    }

    fn is_building_record(&self) -> bool {
        self.is_in_record() && self.builds_records
    }
}

/// Returns the namespace URI, which is empty for an unqualified name.
fn require_namespace(resolved: ResolveResult<'_>) -> ParseResult<&str> {
    match resolved {
        ResolveResult::Bound(namespace) => Ok(namespace.0),
        ResolveResult::Unbound => Ok(""),
        ResolveResult::Unknown(prefix) => Err(ParseError::UndeclaredPrefix(prefix)),
    }
}

/// Replaces each tab and line ending with a space, as XML 1.0 section 3.3.3 requires.
#[inline]
fn normalize_attribute_whitespace(value: Cow<'_, str>) -> Cow<'_, str> {
    if value.bytes().all(|byte| byte >= b' ') {
        return value;
    }
    value.replace("\r\n", " ").replace(['\t', '\n', '\r'], " ").into()
}

fn list_namespace_bindings(resolver: &NamespaceResolver) -> Vec<NamespaceBinding> {
    let mut bindings = Vec::new();
    for (declaration, namespace) in resolver.bindings() {
        let prefix = match declaration {
            PrefixDeclaration::Named(prefix) => prefix,
            PrefixDeclaration::Default => "",
        };
        bindings.push(NamespaceBinding {
            prefix: prefix.to_owned(),
            namespace: namespace.0.to_owned(),
        });
    }
    bindings
}
