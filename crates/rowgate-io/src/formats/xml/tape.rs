//! A compact encoding of parser events, which the parser thread sends to the validator thread.

/// The events of a contiguous part of a document.
#[derive(Default)]
pub struct Tape {
    /// The concatenated text nodes and attribute values, to which the tokens refer.
    pub text: String,
    pub tokens: Vec<Token>,
    /// One for each [`TokenKind::Control`] token, in the same order.
    pub control_events: Vec<ControlEvent>,
}

/// One parser event. It owns no heap data, because every element produces several tokens.
#[derive(Clone, Copy)]
pub struct Token {
    pub kind: TokenKind,
    /// The interned name of an element or an attribute, and otherwise zero.
    pub name_id: u32,
    /// A span of [`Tape::text`], or the low and high halves of a line number or a record index.
    payload: [u32; 2],
}

impl Token {
    /// Returns the value of an attribute, text or whitespace token from its tape's text.
    pub fn text(self, tape_text: &str) -> &str {
        &tape_text[self.payload[0] as usize..self.payload[1] as usize]
    }

    /// Returns the line number of a start tag, or the index of a record.
    pub fn number(self) -> u64 {
        u64::from(self.payload[1]) << 32 | u64::from(self.payload[0])
    }
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum TokenKind {
    /// A start tag. Its attributes and one `EndOfAttributes` follow.
    Start,
    Attribute,
    EndOfAttributes,
    Text,
    /// A text node that contains only ASCII whitespace.
    Whitespace,
    /// An end tag.
    End,
    /// Validation errors up to the next `RecordEnd` belong to the record with this index.
    RecordStart,
    RecordEnd,
    /// A placeholder for the next of [`Tape::control_events`].
    Control,
}

/// An infrequent event whose data does not fit in a [`Token`].
pub enum ControlEvent {
    /// Defines the next name ID. IDs start at zero, in order of first occurrence.
    Name {
        namespace: String,
        local_name: String,
    },
    /// Replaces the namespace bindings that are in scope.
    Namespaces(Vec<NamespaceBinding>),
    /// The names of the document's unparsed entities.
    UnparsedEntities(Vec<String>),
    /// Applies to the next start tag.
    XsiAttributes(XsiAttributes),
    EndOfDocument,
}

pub struct NamespaceBinding {
    /// Empty for the default namespace.
    pub prefix: String,
    pub namespace: String,
}

/// The attributes that the validator requires before it starts an element.
#[derive(Default)]
pub struct XsiAttributes {
    /// The value of `xsi:type`.
    pub type_name: Option<String>,
    /// The value of `xsi:nil`.
    pub nil: Option<String>,
}

impl XsiAttributes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.type_name.is_none() && self.nil.is_none()
    }
}

impl Tape {
    /// Returns the contents, and leaves an empty tape with enough capacity for similar contents.
    pub fn take_contents(&mut self) -> Self {
        let empty = Self {
            text: String::with_capacity(self.text.len()),
            tokens: Vec::with_capacity(self.tokens.len() * 9 / 8),
            control_events: Vec::new(),
        };
        std::mem::replace(self, empty)
    }

    /// Appends a token that has no name and no payload.
    #[inline(always)]
    pub fn push_marker(&mut self, kind: TokenKind) {
        self.push_number(kind, 0, 0);
    }

    /// Appends a token whose payload is `number`.
    #[inline(always)]
    pub fn push_number(&mut self, kind: TokenKind, name_id: u32, number: u64) {
        self.tokens.push(Token { kind, name_id, payload: [number as u32, (number >> 32) as u32] });
    }

    /// Appends a token whose payload is `text`.
    #[inline(always)]
    pub fn push_text(&mut self, kind: TokenKind, name_id: u32, text: &str) {
        let start = self.text.len();
        let payload = [start as u32, (start + text.len()) as u32];
        self.tokens.push(Token { kind, name_id, payload });
        self.text.push_str(text);
    }

    pub fn push_control(&mut self, event: ControlEvent) {
        self.push_marker(TokenKind::Control);
        self.control_events.push(event);
    }

    /// Inserts `event` before the last start tag, from whose attributes it was derived.
    pub fn insert_control_before_start(&mut self, event: ControlEvent) {
        let start_index = self
            .tokens
            .iter()
            .rposition(|token| matches!(token.kind, TokenKind::Start))
            .unwrap_or(0);
        let later_event_count = self.tokens[start_index..]
            .iter()
            .filter(|token| matches!(token.kind, TokenKind::Control))
            .count();

        let placeholder = Token { kind: TokenKind::Control, name_id: 0, payload: [0; 2] };
        self.tokens.insert(start_index, placeholder);
        self.control_events.insert(self.control_events.len() - later_event_count, event);
    }
}
