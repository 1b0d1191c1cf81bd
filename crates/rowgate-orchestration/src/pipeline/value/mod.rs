//! JSON values that stages share without copying.
//!
//! A number keeps its exact digits, and an object keeps the order of its members.

mod parse;

use std::{cmp::Ordering, sync::Arc};

use indexmap::IndexSet;
use rowgate_core::{
    json::{Token, write_string},
    types::number::{Digits, parse_small_decimal},
};
use smol_str::SmolStr;

pub use self::parse::Parser;
use super::dataset::Dataset;

/// The maximum key count at which a linear search is faster than hashing.
const MAX_LINEAR_SEARCH_KEYS: usize = 12;

/// The keys of an object, in order. Objects with the same keys share one set.
pub type Keys = IndexSet<SmolStr, foldhash::fast::RandomState>;

/// An immutable JSON value that is cheap to clone.
#[derive(Debug, Clone, Default)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    /// The text of a JSON number.
    Number(SmolStr),
    Text(SmolStr),
    List(Arc<[Json]>),
    /// The keys, and the value of each.
    Object(Arc<Keys>, Arc<[Json]>),
    /// Records that stay in a file or a table until a stage needs them as a list.
    Dataset(Arc<Dataset>),
}

impl Json {
    /// Creates a number from `number`, whose text must be a JSON number.
    pub fn number(number: impl ToString) -> Self {
        Self::Number(number.to_string().into())
    }

    /// Creates a number, or null if `float` is NaN or infinite.
    pub fn float(float: f64) -> Self {
        if float.is_finite() {
            Self::Number(zmij::Buffer::new().format(float).into())
        } else {
            Self::Null
        }
    }

    pub fn text(text: impl AsRef<str>) -> Self {
        Self::Text(SmolStr::new(text))
    }

    /// Creates an object. A repeated key keeps its first position and gets its last value.
    pub fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Self)>) -> Self {
        let mut keys = Keys::default();
        let mut values = Vec::new();
        for (key, value) in members {
            let (index, is_new) = keys.insert_full(SmolStr::new(key));
            if is_new {
                values.push(value);
            } else {
                values[index] = value;
            }
        }
        Self::Object(keys.into(), values.into())
    }

    /// Converts `value` through its JSON text, or returns null if it has none.
    pub fn from_serialize(value: &impl serde::Serialize) -> Self {
        let json = serde_json::to_string(value).unwrap_or_default();
        Parser::default().parse(&json).unwrap_or_default()
    }

    /// Returns the member `key`, if this is an object that has it.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(keys, values) = self else { return None };
        let index = if keys.len() <= MAX_LINEAR_SEARCH_KEYS {
            keys.iter().position(|candidate| candidate == key)
        } else {
            keys.get_index_of(key)
        };
        values.get(index?)
    }

    /// Iterates over the members of an object. Any other value has none.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        let members = match self {
            Self::Object(keys, values) => Some(keys.iter().map(SmolStr::as_str).zip(values.iter())),
            _ => None,
        };
        members.into_iter().flatten()
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Returns the text of a number.
    pub fn as_digits(&self) -> Option<&str> {
        if let Self::Number(digits) = self { Some(digits) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(..))
    }

    /// Returns the name of the value's type in JMESPath.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::Text(_) => "string",
            Self::List(_) | Self::Dataset(_) => "array",
            Self::Object(..) => "object",
        }
    }

    /// Orders two strings, or two numbers exactly. Returns `None` for any other pair.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Number(left), Self::Number(right)) => compare_numbers(left, right),
            _ => None,
        }
    }

    /// Returns the contents of a string, or the JSON text of any other value.
    pub fn to_text(&self) -> String {
        self.as_text().map_or_else(|| self.to_json(), str::to_owned)
    }

    /// Returns the text that [`Self::write_json`] writes.
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        self.write_json(&mut json);
        String::from_utf8(json).expect("JSON that is written from strings is UTF-8")
    }

    /// Appends the value to `output` as compact JSON. A data set is written as null.
    pub fn write_json(&self, output: &mut Vec<u8>) {
        match self {
            Self::Null | Self::Dataset(_) => output.extend_from_slice(b"null"),
            Self::Bool(true) => output.extend_from_slice(b"true"),
            Self::Bool(false) => output.extend_from_slice(b"false"),
            Self::Number(digits) => output.extend_from_slice(digits.as_bytes()),
            Self::Text(text) => write_string(output, text),
            Self::List(items) => {
                output.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        output.push(b',');
                    }
                    item.write_json(output);
                }
                output.push(b']');
            }
            Self::Object(keys, values) => {
                output.push(b'{');
                for (index, (key, value)) in keys.iter().zip(values.iter()).enumerate() {
                    if index > 0 {
                        output.push(b',');
                    }
                    write_string(output, key);
                    output.push(b':');
                    value.write_json(output);
                }
                output.push(b'}');
            }
        }
    }

    /// Flattens the value to the tokens that the JSON Schema validator reads.
    pub fn to_tokens(&self) -> Vec<Token<'_>> {
        let mut tokens = Vec::with_capacity(self.count_tokens());
        self.append_tokens(&mut tokens);
        tokens
    }

    fn count_tokens(&self) -> usize {
        match self {
            Self::List(items) => 1 + items.iter().map(Self::count_tokens).sum::<usize>(),
            Self::Object(_, values) => {
                1 + values.len() + values.iter().map(Self::count_tokens).sum::<usize>()
            }
            _ => 1,
        }
    }

    fn append_tokens<'a>(&'a self, tokens: &mut Vec<Token<'a>>) {
        let start = tokens.len();
        // For a list or an object this is a placeholder, which is replaced once its size is known.
        tokens.push(match self {
            Self::Text(text) => Token::string(text),
            Self::Number(digits) => Token::literal(digits),
            Self::Bool(true) => Token::literal("true"),
            Self::Bool(false) => Token::literal("false"),
            _ => Token::literal("null"),
        });

        match self {
            Self::List(items) => {
                for item in items.iter() {
                    item.append_tokens(tokens);
                }
            }
            Self::Object(keys, values) => {
                for (key, value) in keys.iter().zip(values.iter()) {
                    tokens.push(Token::string(key));
                    value.append_tokens(tokens);
                }
            }
            _ => return,
        }
        tokens[start] = Token::nested(matches!(self, Self::List(_)), tokens.len() - start);
    }
}

#[inline]
fn compare_numbers(left: &str, right: &str) -> Option<Ordering> {
    // Fast path: short numbers of the same scale compare as integers.
    if let Some((left_unscaled, left_scale)) = parse_small_decimal(left.as_bytes())
        && let Some((right_unscaled, right_scale)) = parse_small_decimal(right.as_bytes())
        && left_scale == right_scale
    {
        return Some(left_unscaled.cmp(&right_unscaled));
    }
    Some(Digits::parse(left)?.compare(&Digits::parse(right)?))
}

impl FromIterator<Json> for Json {
    fn from_iter<I: IntoIterator<Item = Json>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}

/// Numbers are compared by value, objects regardless of key order, and data sets by identity.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::List(left), Self::List(right)) => Arc::ptr_eq(left, right) || left == right,
            (Self::Object(_, left), Self::Object(_, right)) => {
                left.len() == right.len()
                    && self.members().all(|(key, value)| other.get(key) == Some(value))
            }
            (Self::Dataset(left), Self::Dataset(right)) => Arc::ptr_eq(left, right),
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }
}
