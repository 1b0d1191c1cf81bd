//! A fast path for XSD validation.
//!
//! An element's shape is the sequence of tags, attribute names and text nodes in its content. Once
//! the validator has accepted a shape for a type, another element of that type with the same shape
//! can be invalid only in its values. Only those values are then validated.

use foldhash::{HashMap, HashSet};
use xsd_schema::{
    NameId, SchemaSet, TypeKey, XmlTypeCode,
    types::value::XmlValueKind,
    validation::{ContentType, SchemaInfo, SchemaValidity, validate_simple_type},
};

use super::tape::{Token, TokenKind};

/// The maximum number of tokens in one shape.
const MAX_SHAPE_TOKENS: usize = 512;
/// The maximum number of tokens in all cached shapes together.
const MAX_CACHED_TOKENS: usize = 1 << 18;

/// The validation that the text of one token requires.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueCheck {
    /// The full validator is required, so an enclosing shape cannot be cached.
    Unknown,
    /// Any text is valid, or the token has no text.
    Unconstrained,
    /// The text must be a valid value of this simple type.
    Type(TypeKey),
}

/// The content model of an element, as cached for the fast path.
#[derive(Default)]
pub struct ContentModel {
    /// The check for the element's text, or `None` if text is not allowed.
    pub text_check: Option<ValueCheck>,
    /// The element's type, if it allows children and is the only constraint on them.
    pub cacheable_type: Option<TypeKey>,
}

/// Maps a valid shape to the check for each of its tokens.
///
/// `None` marks a shape with a value that cannot be validated in isolation, such as an ID.
type Shapes = HashMap<Box<[u64]>, Option<Box<[ValueCheck]>>>;

pub struct ValidatedShapeCache<'a> {
    schema: &'a SchemaSet,
    /// `xs:string`, which accepts any text.
    string_type: Option<TypeKey>,
    /// The local names of the attributes that have a fixed value anywhere in the schema.
    fixed_attributes: HashSet<NameId>,
    shapes_by_type: HashMap<TypeKey, Shapes>,
    /// The output buffer of [`Self::compute_shape`].
    shape: Vec<u64>,
    /// The number of tokens that can still be cached.
    remaining_capacity: usize,
}

impl<'a> ValidatedShapeCache<'a> {
    pub fn new(schema: &'a SchemaSet) -> Self {
        // Identity constraints must see every element, so they disable the cache.
        let is_enabled = schema.arenas.identity_constraints.is_empty();
        tracing::debug!(is_enabled, "configured the XSD shape cache");
        Self {
            schema,
            string_type: schema
                .get_built_in_simple_type_by_code(XmlTypeCode::String)
                .map(TypeKey::Simple),
            fixed_attributes: collect_fixed_attributes(schema),
            shapes_by_type: HashMap::default(),
            shape: Vec::new(),
            remaining_capacity: if is_enabled { MAX_CACHED_TOKENS } else { 0 },
        }
    }

    /// Returns the check for an attribute, given the validator's result for it.
    pub fn classify_attribute(&self, name: NameId, info: &SchemaInfo) -> ValueCheck {
        if info.validity != SchemaValidity::Valid || self.fixed_attributes.contains(&name) {
            return ValueCheck::Unknown;
        }
        self.classify_type(info.schema_type)
    }

    /// Returns the content model of an element, given the validator's result for its start tag.
    pub fn classify_element(&self, info: &SchemaInfo) -> ContentModel {
        if info.is_nil {
            return ContentModel::default();
        }

        let declaration = info.element_decl.map(|key| &self.schema.arenas.elements[key]);
        let is_type_sufficient = declaration.is_some_and(|element| element.fixed_value.is_none());
        match info.content_type {
            Some(ContentType::Empty) => ContentModel::default(),
            Some(ContentType::ElementOnly) => ContentModel {
                text_check: None,
                cacheable_type: if is_type_sufficient { info.schema_type } else { None },
            },
            Some(ContentType::Mixed) if is_type_sufficient => ContentModel {
                text_check: Some(ValueCheck::Unconstrained),
                cacheable_type: info.schema_type,
            },
            Some(ContentType::TextOnly) if is_type_sufficient => ContentModel {
                text_check: Some(self.classify_type(info.schema_type)),
                cacheable_type: None,
            },
            _ => ContentModel { text_check: Some(ValueCheck::Unknown), cacheable_type: None },
        }
    }

    fn classify_type(&self, value_type: Option<TypeKey>) -> ValueCheck {
        match value_type {
            Some(key) if value_type != self.string_type => ValueCheck::Type(key),
            _ => ValueCheck::Unconstrained,
        }
    }

    /// Looks up the content and the end tag at the start of `tokens`, and validates its values.
    ///
    /// Returns one check for each of those tokens if they are valid for `element_type`. `None`
    /// means that the full validator must process them.
    pub fn find_valid_shape(
        &mut self,
        element_type: TypeKey,
        tokens: &[Token],
        tape_text: &str,
    ) -> Option<&[ValueCheck]> {
        if !self.shapes_by_type.contains_key(&element_type) || !self.compute_shape(tokens) {
            return None;
        }
        let checks = self.shapes_by_type[&element_type].get(&self.shape[..])?.as_deref()?;
        self.are_values_valid(checks, tokens, tape_text).then_some(checks)
    }

    /// Caches the shape of `tokens`: content and an end tag that the full validator has processed.
    pub fn insert_shape(
        &mut self,
        element_type: TypeKey,
        tokens: &[Token],
        checks: &[ValueCheck],
        tape_text: &str,
    ) {
        let is_cacheable = tokens.len() <= self.remaining_capacity
            && self.compute_shape(tokens)
            && !checks.contains(&ValueCheck::Unknown);
        if !is_cacheable {
            return;
        }
        if let Some(shapes) = self.shapes_by_type.get(&element_type)
            && shapes.contains_key(&self.shape[..])
        {
            return;
        }

        self.remaining_capacity -= tokens.len();
        let checks = self.are_values_valid(checks, tokens, tape_text).then(|| checks.into());
        self.shapes_by_type.entry(element_type).or_default().insert(self.shape[..].into(), checks);
    }

    /// Sets `self.shape` to the kinds and names of `tokens`, up to the open element's end tag.
    ///
    /// Returns false if the shape is too long, continues on the next tape, or contains a token
    /// that must not be skipped.
    fn compute_shape(&mut self, tokens: &[Token]) -> bool {
        self.shape.clear();
        let mut depth = 1;
        for token in tokens.iter().take(MAX_SHAPE_TOKENS) {
            self.shape.push(u64::from(token.name_id) << 8 | token.kind as u64);
            match token.kind {
                TokenKind::Start => depth += 1,
                TokenKind::End if depth == 1 => return true,
                TokenKind::End => depth -= 1,
                TokenKind::Attribute
                | TokenKind::EndOfAttributes
                | TokenKind::Text
                | TokenKind::Whitespace => {}
                TokenKind::RecordStart | TokenKind::RecordEnd | TokenKind::Control => return false,
            }
        }
        false
    }

    fn are_values_valid(&self, checks: &[ValueCheck], tokens: &[Token], tape_text: &str) -> bool {
        checks.iter().zip(tokens).all(|(check, token)| match check {
            ValueCheck::Type(value_type) => {
                self.is_valid_in_isolation(token.text(tape_text), *value_type)
            }
            ValueCheck::Unconstrained | ValueCheck::Unknown => true,
        })
    }

    /// Returns whether `text` is a valid `value_type`, regardless of the rest of the document.
    #[inline]
    fn is_valid_in_isolation(&self, text: &str, value_type: TypeKey) -> bool {
        use XmlTypeCode::{Entities, Entity, Id, IdRef, IdRefs, Notation, QName};

        let Ok(result) = validate_simple_type(text, value_type, self.schema) else { return false };
        let value = &result.typed_value;
        let is_context_dependent =
            matches!(value.type_code, Id | IdRef | IdRefs | Entity | Entities | QName | Notation);
        // A list or a union may contain a context-dependent type.
        let is_composite = result.member_type.is_some()
            || matches!(value.value, XmlValueKind::List { .. } | XmlValueKind::Union(_));
        !is_context_dependent && !is_composite
    }
}

/// Returns the local names of the attribute uses and declarations that have a fixed value.
fn collect_fixed_attributes(schema: &SchemaSet) -> HashSet<NameId> {
    let arenas = &schema.arenas;
    let type_uses = arenas.complex_types.values().flat_map(|definition| &definition.attributes);
    let group_uses = arenas.attribute_groups.values().flat_map(|group| &group.attributes);

    let mut names = HashSet::default();
    for attribute_use in type_uses.chain(group_uses) {
        let attribute = &attribute_use.attribute;
        if attribute.fixed_value.is_some() {
            names.extend(attribute.name);
            names.extend(attribute.ref_name.as_ref().map(|reference| reference.local_name));
        }
    }
    for declaration in arenas.attributes.values() {
        if declaration.fixed_value.is_some() {
            names.extend(declaration.name);
        }
    }
    names
}
