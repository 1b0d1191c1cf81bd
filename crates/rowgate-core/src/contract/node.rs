//! The syntax tree of a YAML or JSON document, with a source span for each value.

use regex::Regex;

use crate::{
    diagnostics::{ContractError, SourceFile, SourceSpan},
    json,
    types::number::is_json_number,
};

/// A value of a document, and its location in the source file.
#[derive(Debug, Clone)]
pub struct Node {
    /// The scalar, list or mapping.
    pub value: NodeValue,
    /// The source text of the value.
    pub span: SourceSpan,
}

/// The contents of a [`Node`].
#[derive(Debug, Clone)]
pub enum NodeValue {
    /// A string, number, boolean or null.
    Scalar(Scalar),
    /// A sequence.
    List(Vec<Node>),
    /// A mapping, in source order.
    Map(Vec<Entry>),
}

/// An unresolved scalar. The consumer chooses its type, so `NO`, `01` and `0.10` keep their text.
#[derive(Debug, Clone)]
pub struct Scalar {
    /// The text, after variable expansion.
    pub text: String,
    /// Whether the scalar is explicitly a string: quoted, in block style or tagged `!!str`.
    pub quoted: bool,
    /// The text before variable expansion, if it contained `${`.
    pub template: Option<String>,
}

/// A key-value pair of a mapping.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The key.
    pub key: String,
    /// The source text of the key.
    pub key_span: SourceSpan,
    /// The value.
    pub value: Node,
}

impl Entry {
    /// Creates an entry whose key has the span of `value`.
    pub fn new(key: &str, value: Node) -> Self {
        Self { key: key.to_owned(), key_span: value.span.clone(), value }
    }
}

impl Node {
    /// Parses a YAML or JSON document.
    pub fn parse(file: SourceFile) -> Result<Self, ContractError> {
        super::yaml::parse(file)
    }

    /// Creates a string node that has no source file. Errors show `name` as the file name.
    pub fn from_text(name: &str, text: &str) -> Self {
        let file = SourceFile { name: name.to_owned(), text: text.to_owned() };
        let span = SourceSpan { file: file.into(), char_range: 0..text.chars().count() };
        Self { value: NodeValue::from_string(text), span }
    }

    /// Creates an error that points at this node.
    pub fn error(&self, message: impl Into<String>) -> ContractError {
        self.span.error(message)
    }

    /// Creates a mapping node with the span of this node.
    pub fn with_map<'a>(&self, entries: impl IntoIterator<Item = (&'a str, Node)>) -> Node {
        let entries = entries.into_iter().map(|(key, value)| Entry::new(key, value)).collect();
        Node { value: NodeValue::Map(entries), span: self.span.clone() }
    }

    /// Creates a list node with the span of this node.
    pub fn with_list(&self, items: Vec<Node>) -> Node {
        Node { value: NodeValue::List(items), span: self.span.clone() }
    }

    /// Creates a string node with the span of this node.
    pub fn with_text(&self, text: &str) -> Node {
        Node { value: NodeValue::from_string(text), span: self.span.clone() }
    }

    fn unquoted_text(&self) -> Option<&str> {
        match &self.value {
            NodeValue::Scalar(scalar) if !scalar.quoted => Some(&scalar.text),
            _ => None,
        }
    }

    /// Returns whether the node is a null literal. The value of a variable is never null.
    pub fn is_null(&self) -> bool {
        let is_literal = matches!(&self.value, NodeValue::Scalar(Scalar { template: None, .. }));
        is_literal && matches!(self.unquoted_text(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    fn as_scalar(&self) -> Result<&Scalar, ContractError> {
        let NodeValue::Scalar(scalar) = &self.value else {
            return Err(self
                .error("expected a single value, not a list or a mapping")
                .with_help("quote a string that contains brackets, braces or `: `"));
        };
        if scalar.text.is_empty() && !scalar.quoted && scalar.template.is_none() {
            return Err(self.error("a value is missing; specify one, or remove the entry"));
        }
        Ok(scalar)
    }

    /// Returns the text of a scalar. Fails on a list, a mapping or an omitted value.
    pub fn text(&self) -> Result<&str, ContractError> {
        Ok(&self.as_scalar()?.text)
    }

    /// Returns the text of a scalar before variable expansion.
    pub fn template(&self) -> Result<&str, ContractError> {
        let scalar = self.as_scalar()?;
        Ok(scalar.template.as_deref().unwrap_or(&scalar.text))
    }

    /// Parses `true` or `false`, ignoring case.
    pub fn parse_bool(&self) -> Result<bool, ContractError> {
        let text = self.text()?;
        text.to_ascii_lowercase()
            .parse()
            .map_err(|_| self.error(format!("expected true or false, not `{text}`")))
    }

    /// Parses a non-negative integer.
    pub fn parse_usize(&self) -> Result<usize, ContractError> {
        let text = self.text()?;
        text.parse()
            .map_err(|_| self.error(format!("expected a non-negative integer, not `{text}`")))
    }

    /// Looks the scalar up in `choices`. The error message calls the value `description`.
    pub fn parse_choice<T: Copy>(
        &self,
        description: &str,
        choices: &[(&str, T)],
    ) -> Result<T, ContractError> {
        let text = self.text()?;
        match choices.iter().find(|(name, _)| *name == text) {
            Some((_, value)) => Ok(*value),
            None => Err(self
                .error(format!("unknown {description} `{text}`"))
                .with_suggestion(text, choices.iter().map(|(name, _)| *name))),
        }
    }

    /// Compiles the scalar as a regular expression.
    pub fn parse_regex(&self) -> Result<Regex, ContractError> {
        Regex::new(self.text()?).map_err(|error| {
            // The earlier lines repeat the pattern, which the source snippet already shows.
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
            self.error(format!("invalid regular expression: {cause}"))
        })
    }

    /// Returns the items of a list. An omitted value has none, and any other value is its own item.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            NodeValue::List(items) => items,
            NodeValue::Scalar(scalar) if scalar.text.is_empty() && self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Returns the text of each of [`Self::items`].
    pub fn parse_strings(&self) -> Result<Vec<String>, ContractError> {
        self.items().iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    /// Returns the entries of a mapping. Null is treated as an empty mapping.
    pub fn entries(&self) -> Result<&[Entry], ContractError> {
        match &self.value {
            NodeValue::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.error("expected a mapping of `key: value`")),
        }
    }

    /// Returns the value of `key`, or `None` if it is absent or the node is not a mapping.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().ok()?.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// Returns the value of `key`, treating null as absent.
    pub fn get_non_null(&self, key: &str) -> Option<&Node> {
        self.get(key).filter(|value| !value.is_null())
    }

    /// Returns the [items](Self::items) under `key`, or an empty slice if `key` is absent.
    pub fn get_items(&self, key: &str) -> &[Node] {
        self.get(key).map_or(&[], Node::items)
    }

    /// Removes `key` if the node is a mapping.
    pub fn remove(&mut self, key: &str) {
        if let NodeValue::Map(entries) = &mut self.value {
            entries.retain(|entry| entry.key != key);
        }
    }

    /// Returns the value of `key`. Fails if it is absent or the node is not a mapping.
    pub fn require(&self, key: &str) -> Result<&Node, ContractError> {
        self.entries()?;
        self.get(key).ok_or_else(|| self.error(format!("the required key `{key}` is missing")))
    }

    /// Applies `parse` to the value of `key`, if it is present.
    pub fn parse_key<'a, T>(
        &'a self,
        key: &str,
        parse: impl FnOnce(&'a Node) -> Result<T, ContractError>,
    ) -> Result<Option<T>, ContractError> {
        self.get(key).map(parse).transpose()
    }

    /// Fails on the first key that is not in `allowed_keys`.
    pub fn validate_keys(&self, allowed_keys: &[&str]) -> Result<(), ContractError> {
        let entries = self.entries()?;
        let unknown_entry = entries.iter().find(|entry| !allowed_keys.contains(&&*entry.key));
        let Some(Entry { key, key_span, .. }) = unknown_entry else { return Ok(()) };

        let error = key_span.error(format!("unknown key `{key}`"));
        // In a flow mapping, the comma of an unquoted `decimal(12,2)` starts the key `2)`.
        if key.ends_with(')') {
            return Err(error.with_help("inside { }, quote a value that contains a comma"));
        }
        Err(error.with_suggestion(key, allowed_keys.iter().copied()))
    }

    /// Converts the node to a JSON value.
    pub fn to_value(&self) -> serde_json::Value {
        serde_json::from_str(&self.to_json()).unwrap_or_default()
    }

    /// Serializes the node as compact JSON.
    pub fn to_json(&self) -> String {
        if self.is_null() {
            return "null".to_owned();
        }

        match &self.value {
            NodeValue::Scalar(scalar) => match self.unquoted_text() {
                Some(boolean @ ("true" | "True" | "TRUE" | "false" | "False" | "FALSE")) => {
                    boolean.to_ascii_lowercase()
                }
                Some(number) if is_json_number(number.as_bytes()) => number.to_owned(),
                _ => json::quote_string(&scalar.text),
            },
            NodeValue::List(items) => {
                let items: Vec<_> = items.iter().map(Node::to_json).collect();
                format!("[{}]", items.join(","))
            }
            NodeValue::Map(entries) => {
                let members: Vec<_> = entries
                    .iter()
                    .map(|entry| {
                        format!("{}:{}", json::quote_string(&entry.key), entry.value.to_json())
                    })
                    .collect();
                format!("{{{}}}", members.join(","))
            }
        }
    }
}

impl NodeValue {
    fn from_string(text: &str) -> Self {
        Self::Scalar(Scalar { text: text.to_owned(), quoted: true, template: None })
    }
}
