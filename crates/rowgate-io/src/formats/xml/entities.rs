//! Entity declarations, and the expansion of references within a size limit.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use quick_xml::escape::{EscapeError, resolve_xml_entity, unescape_with};
use regex::Regex;
use rowgate_core::limits::MAX_ENTITY_EXPANSION_BYTES;

use super::syntax::{ParseError, ParseResult, check_characters};

/// The bytes of expansion allowed for each byte of the document, in addition to the fixed limit.
const MAX_EXPANSION_RATIO: usize = 10;

/// The internal entities of a document whose values are plain text.
///
/// External entities, and entities that contain markup, are never resolved.
#[derive(Default)]
pub struct Entities {
    replacements: HashMap<String, String>,
    /// The names of the `NDATA` entities, to which `xs:ENTITY` values refer.
    pub unparsed_names: Vec<String>,
    /// The total size of all expansions so far.
    expanded_bytes: usize,
}

impl Entities {
    /// Adds the general entities that `doctype` declares. The first declaration of a name applies.
    pub fn parse_declarations(&mut self, doctype: &str) -> ParseResult<()> {
        // Comments are matched too, so that a declaration inside one is skipped.
        static DECLARATION_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"(?s)<!--.*?-->|<!ENTITY\s+([^\s%]+)\s+(?:"([^"]*)"|'([^']*)'|[^>]*\s(NDATA)\s)"#,
            )
            .expect("the pattern is valid")
        });

        for captures in DECLARATION_PATTERN.captures_iter(doctype) {
            let Some(name) = captures.get(1) else { continue };
            match captures.get(2).or(captures.get(3)) {
                Some(value) => self.declare_entity(name.as_str(), value.as_str())?,
                None => self.unparsed_names.push(name.as_str().to_owned()),
            }
        }
        Ok(())
    }

    fn declare_entity(&mut self, name: &str, value: &str) -> ParseResult<()> {
        if value.contains('<') || self.replacements.contains_key(name) {
            return Ok(());
        }

        match self.expand_references(value, 0) {
            Ok(replacement) => {
                self.replacements.insert(name.to_owned(), replacement.into_owned());
            }
            Err(error) if self.expanded_bytes > MAX_ENTITY_EXPANSION_BYTES => return Err(error),
            // An entity that refers to an unresolved entity is unresolved too.
            Err(_) => {}
        }
        Ok(())
    }

    /// Replaces the entity and character references in `text`.
    ///
    /// `document_offset` is the number of bytes parsed so far, which raises the expansion limit.
    pub fn expand_references<'t>(
        &mut self,
        text: &'t str,
        document_offset: usize,
    ) -> ParseResult<Cow<'t, str>> {
        let max_bytes =
            MAX_ENTITY_EXPANSION_BYTES + document_offset.saturating_mul(MAX_EXPANSION_RATIO);
        let replacements = &self.replacements;
        let expanded_bytes = &mut self.expanded_bytes;
        let resolve_entity = |name: &str| {
            let replacement = match resolve_xml_entity(name) {
                Some(predefined) => predefined,
                None => {
                    let declared = replacements.get(name)?;
                    *expanded_bytes += declared.len();
                    declared.as_str()
                }
            };
            (*expanded_bytes <= max_bytes).then_some(replacement)
        };

        match unescape_with(text, resolve_entity) {
            Ok(expanded) => {
                check_characters(&expanded)?;
                Ok(expanded)
            }
            Err(_) if self.expanded_bytes > max_bytes => {
                Err(ParseError::EntityExpansionLimit { max_bytes })
            }
            Err(EscapeError::UnrecognizedEntity(_, name)) => {
                Err(ParseError::UnresolvedEntity(name))
            }
            Err(error) => Err(ParseError::from_parser(error)),
        }
    }
}
