//! Parse errors, and the well-formedness checks that quick-xml leaves to its caller.

use std::sync::LazyLock;

use regex::Regex;
use rowgate_core::{
    limits::{MAX_RECORD_BYTES, MAX_XML_DEPTH},
    rules::build_xml_name_classes,
};

use crate::error::BoxError;

pub type ParseResult<T> = Result<T, ParseError>;

/// The reason why a document is not well-formed, or exceeds a limit.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// An error from quick-xml or from the underlying reader.
    #[error(transparent)]
    Parser(BoxError),
    #[error("`{0}` is not a valid XML name")]
    InvalidName(String),
    #[error("the character U+{:04X} is not allowed in XML; remove it", u32::from(*.0))]
    InvalidCharacter(char),
    #[error("the namespace prefix `{0}` is not declared; add an `xmlns:{0}` attribute")]
    UndeclaredPrefix(String),
    #[error("the entity `{0}` is undeclared, is external, or contains markup; inline its value")]
    UnresolvedEntity(String),
    #[error("entity expansion exceeds the limit of {max_bytes} bytes")]
    EntityExpansionLimit { max_bytes: usize },
    #[error("text contains `]]>`; escape it as `]]&gt;`")]
    CdataEndInText,
    #[error("an attribute value contains `<`; escape it as `&lt;`")]
    LessThanInAttribute,
    #[error("an XML or DOCTYPE declaration is not at the start of the document")]
    MisplacedDeclaration,
    #[error("unexpected text outside the root element")]
    TextOutsideRoot,
    #[error("unexpected second root element; enclose the records in a single root element")]
    MultipleRoots,
    #[error("unexpected end of file; the document may be truncated")]
    UnexpectedEof,
    #[error("elements are nested more than {MAX_XML_DEPTH} levels deep")]
    DepthLimit,
    #[error("a tag or a text node is larger than the limit of {} MiB", MAX_RECORD_BYTES >> 20)]
    NodeSizeLimit,
    #[error(
        "a record is larger than the limit of {} MiB; add `#name` to select smaller elements",
        MAX_RECORD_BYTES >> 20
    )]
    RecordSizeLimit,
}

impl ParseError {
    #[cold]
    pub fn from_parser(error: impl Into<BoxError>) -> Self {
        Self::Parser(error.into())
    }
}

impl From<quick_xml::Error> for ParseError {
    #[cold]
    fn from(error: quick_xml::Error) -> Self {
        match error {
            // quick-xml would add an "I/O error" prefix, even to an encoding or size limit error.
            quick_xml::Error::Io(source) => Self::from_parser(source),
            other => Self::from_parser(other),
        }
    }
}

/// Fails unless `name` is an `NCName`: an XML name without a colon.
pub fn check_name(name: &str) -> ParseResult<()> {
    static NAME_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let [start_class, character_class] = build_xml_name_classes();
        Regex::new(&format!("^{start_class}{character_class}*$")).expect("the pattern is valid")
    });

    if !NAME_PATTERN.is_match(name) || name.contains(':') {
        return Err(ParseError::InvalidName(name.to_owned()));
    }
    Ok(())
}

/// Fails if `text` contains a character that XML 1.0 forbids.
#[inline]
pub fn check_characters(text: &str) -> ParseResult<()> {
    // This branchless scan vectorizes. 0xEF is the first UTF-8 byte of U+FFFE and U+FFFF.
    let needs_scan =
        text.bytes().fold(false, |is_match, byte| is_match | (byte < b' ') | (byte == 0xef));
    if needs_scan && let Some(character) = text.chars().find(is_forbidden_character) {
        return Err(ParseError::InvalidCharacter(character));
    }
    Ok(())
}

#[inline]
fn is_forbidden_character(character: &char) -> bool {
    matches!(character, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}
