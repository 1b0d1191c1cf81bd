//! Adapts a flat list of tokens to the `jsonschema` node traits, so that validation copies no values.

use std::{borrow::Cow, collections::HashSet};

use jsonschema::{
    JsonType,
    json::{self, Json, JsonNumber, NodeIdentity},
};
use serde_json::{Number, Value};

pub use super::token::{Token, tokenize, tokenize_from_index};
use super::{error_budget::charge_error, token::ESCAPED, write_string};
use crate::{
    formatting::truncate_text,
    types::{
        number::{Digits, parse_float_fast_path},
        text::{is_length_within, split_keys},
    },
};

#[cold]
fn unescape_string(quoted: &str) -> Option<String> {
    serde_json::from_str(quoted).ok()
}

/// The `jsonschema` representation whose values are [`Node`]s.
pub struct Tree;

/// The tokens of one JSON value and its descendants.
#[derive(Clone, Copy)]
pub struct Node<'a>(pub &'a [Token<'a>]);

impl Node<'_> {
    /// Returns the address of the first token, which identifies the value within its document.
    pub fn address(self) -> usize {
        self.0.as_ptr().addr()
    }

    /// Returns this value or the descendant that has this [`address`](Self::address).
    pub fn find_by_address(self, address: usize) -> Option<Self> {
        let index = address.checked_sub(self.address())? / size_of::<Token<'_>>();
        Values(self.0.get(index..)?).next()
    }

    /// Returns the approximate length of the JSON text of the value.
    pub fn estimate_bytes(self) -> usize {
        let scalars = self.0.iter().filter(|token| !matches!(token.kind, b'[' | b'{'));
        self.0.len() + scalars.map(|token| token.text.len()).sum::<usize>()
    }

    /// Formats the value as compact JSON, truncated to `max_characters`.
    pub fn format_preview(self, max_characters: usize) -> String {
        let mut json = Vec::new();
        self.write_prefix(&mut json, char::MAX_LEN_UTF8 * max_characters);
        truncate_text(&String::from_utf8_lossy(&json), max_characters)
    }

    /// Writes compact JSON, and stops once `out` is longer than `max_bytes`.
    fn write_prefix(self, out: &mut Vec<u8>, max_bytes: usize) {
        let Token { kind, text, .. } = self.0[0];
        match kind {
            b'[' | b'{' => {
                out.push(kind);
                // An object's names and values alternate.
                for (index, child) in Values(&self.0[1..]).enumerate() {
                    if out.len() > max_bytes {
                        return;
                    }
                    if index > 0 {
                        out.push(if kind == b'{' && index % 2 == 1 { b':' } else { b',' });
                    }
                    child.write_prefix(out, max_bytes);
                }
                out.push(if kind == b'[' { b']' } else { b'}' });
            }
            _ => match json::Node::as_string(&self) {
                Some(text) => write_string(out, &text[..text.ceil_char_boundary(max_bytes)]),
                None => out.extend(text.bytes().take(max_bytes)),
            },
        }
    }

    /// Writes an encoding that is the same for two values if and only if they are equal.
    fn write_canonical(self, out: &mut Vec<u8>) {
        let Token { kind, text, .. } = self.0[0];
        match kind {
            b'[' => {
                out.push(b'[');
                for item in Values(&self.0[1..]) {
                    item.write_canonical(out);
                }
                out.push(b']');
            }
            b'{' => {
                let mut members: Vec<_> = json::Object::members(&self).collect();
                members.sort_by(|(left, _), (right, _)| left.cmp(right));
                out.push(b'{');
                for (name, value) in members {
                    write_string(out, &name);
                    value.write_canonical(out);
                }
                out.push(b'}');
            }
            _ => match (json::Node::as_string(&self), Digits::parse(text)) {
                (Some(text), _) => write_string(out, &text),
                (None, Some(digits)) => digits.write_canonical(out),
                (None, None) => out.push(kind),
            },
        }
        out.push(b',');
    }

    fn build_value(self) -> Value {
        match json::Node::json_type(&self) {
            JsonType::Object => json::Object::members(&self)
                .map(|(name, node)| (name, node.build_value()))
                .collect(),
            JsonType::Array => json::Array::elements(&self).map(Self::build_value).collect(),
            JsonType::String => json::Node::as_string(&self).into(),
            _ => serde_json::from_str(self.0[0].text).expect("the lexer validated the JSON text"),
        }
    }
}

impl Json for Tree {
    type Node<'a> = Node<'a>;
    type PreparedKey = String;
    type StringBuffer = ();
    // A key lookup is a linear scan, so one pass over the members is always cheaper than lookups.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, visit: impl FnOnce(Node<'_>) -> T) -> T {
        visit(Node(&[Token::string(text)]))
    }
}

/// An iterator over consecutive sibling values.
pub struct Values<'a>(&'a [Token<'a>]);

impl<'a> Iterator for Values<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        self.0.split_off(..self.0.first()?.size as usize).map(Node)
    }
}

/// An iterator over the names and values of an object.
pub struct Members<'a>(Values<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((json::Node::as_string(&self.0.next()?)?, self.0.next()?))
    }
}

impl<'a> json::Node<'a, Tree> for Node<'a> {
    type Object = Self;
    type Array = Self;
    type Number = NumberText<'a>;

    fn as_object(&self) -> Option<Self> {
        (self.0[0].kind == b'{').then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        (self.0[0].kind == b'[').then_some(*self)
    }

    #[inline(always)]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        match self.0[0] {
            Token { kind: b'"', text, .. } => Some(Cow::Borrowed(text)),
            Token { kind: ESCAPED, text, .. } => unescape_string(text).map(Cow::Owned),
            _ => None,
        }
    }

    #[inline]
    fn string_length_within(&self, min: u64, max: u64) -> Option<bool> {
        let [min, max] = [min, max].map(|bound| usize::try_from(bound).unwrap_or(usize::MAX));
        Some(is_length_within(self.as_string()?.as_bytes(), &(min..=max)))
    }

    fn as_number(&self) -> Option<NumberText<'a>> {
        matches!(self.0[0].kind, b'-' | b'0'..=b'9').then_some(NumberText(self.0[0].text))
    }

    fn as_boolean(&self) -> Option<bool> {
        matches!(self.0[0].kind, b't' | b'f').then_some(self.0[0].kind == b't')
    }

    fn is_null(&self) -> bool {
        self.0[0].kind == b'n'
    }

    fn json_type(&self) -> JsonType {
        match self.0[0].kind {
            b'{' => JsonType::Object,
            b'[' => JsonType::Array,
            b'"' | ESCAPED => JsonType::String,
            b't' | b'f' => JsonType::Boolean,
            b'n' => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        json::cmp::equal(&self.build_value(), expected)
    }

    /// With `equals_value` and `is_unique` overridden, the validator calls this only to build an error.
    /// The error stores the address of the node instead of a copy of its value.
    fn to_value(&self) -> Cow<'a, Value> {
        charge_error(*self);
        Cow::Owned(self.address().into())
    }

    fn identity(&self) -> Option<NodeIdentity> {
        // A key's token is recreated for each use, but the address of its text is stable.
        Some(match self.0[0] {
            Token { kind: b'[' | b'{', .. } => {
                NodeIdentity::tagged(self.0.as_ptr() as usize, u32::MAX)
            }
            Token { text, .. } => NodeIdentity::tagged(text.as_ptr() as usize, text.len() as u32),
        })
    }
}

impl<'a> json::Object<'a, Tree> for Node<'a> {
    type Node = Self;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        Values(&self.0[1..]).count() / 2
    }

    fn get(&self, key: &String) -> Option<Self> {
        self.members().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    fn members(&self) -> Members<'a> {
        Members(Values(&self.0[1..]))
    }
}

impl<'a> json::Array<'a, Tree> for Node<'a> {
    type Node = Self;
    type ElementsIter = Values<'a>;

    fn len(&self) -> usize {
        self.elements().count()
    }

    fn elements(&self) -> Values<'a> {
        Values(&self.0[1..])
    }

    /// The default implementation hashes numbers as `f64`, which is quadratic for long numbers that
    /// round to the same float.
    fn is_unique(&self) -> bool {
        let mut bytes = Vec::new();
        let mut end_offsets = Vec::new();
        for item in self.elements() {
            item.write_canonical(&mut bytes);
            end_offsets.push(bytes.len());
        }

        let mut seen = HashSet::with_capacity_and_hasher(
            end_offsets.len(),
            foldhash::fast::RandomState::default(),
        );
        split_keys(&bytes, &end_offsets).all(|item| seen.insert(item))
    }
}

/// The source text of a JSON number.
pub struct NumberText<'a>(&'a str);

impl JsonNumber for NumberText<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    #[inline]
    fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        parse_float_fast_path(self.0.as_bytes())
            .or_else(|| fast_float2::parse(self.0).ok().filter(|float: &f64| float.is_finite()))
    }

    fn as_str(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.0)
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(self.0.parse().expect("the lexer validated the JSON text"))
    }

    fn is_integer(&self) -> bool {
        self.as_i64().is_some() || Digits::parse(self.0).is_some_and(|digits| digits.is_integer())
    }
}
