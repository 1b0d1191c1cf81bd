//! One field, as a contract declares it.

use super::node::{Entry, Node};
use crate::{diagnostics::SourceSpan, types::LogicalType};

/// A step of a field's `normalize` option.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Normalizer {
    /// Removes leading and trailing whitespace.
    Trim,
    /// Converts to lower case.
    Lower,
    /// Converts to upper case.
    Upper,
    /// Converts to Unicode Normalization Form C.
    Nfc,
}

/// The declaration of a field.
#[derive(Debug, Clone)]
pub struct FieldSpec {
    /// The name in clean records. It is empty for the items of a list.
    pub name: String,
    /// Free text that documents the field.
    pub description: Option<String>,
    /// The source text of the field's name.
    pub span: SourceSpan,
    /// The declared type, which is [`LogicalType::Any`] if there is none.
    pub logical_type: LogicalType,
    /// Other names of the field in the input.
    pub aliases: Vec<String>,
    /// Strings that are read as null.
    pub null_values: Vec<String>,
    /// The steps that are applied to text, in order.
    pub normalize: Vec<Normalizer>,
    /// The values to replace, each with its replacement.
    pub map: Vec<Entry>,
    /// The value to use if the field is missing or null.
    pub default: Option<Node>,
    /// The number of decimal places to round to.
    pub round: Option<u8>,
    /// The SQL expression that computes the value.
    pub compute: Option<Node>,
    /// The strftime formats of a temporal field that is not in ISO 8601.
    pub datetime_formats: Option<Node>,
    /// Whether a table may omit the field's column.
    pub optional: bool,
    /// Whether the field's values are redacted in reports.
    pub sensitive: bool,
    /// The constraint entries. They are parsed once the field's final type is known.
    pub constraints: Vec<Entry>,
    /// The fields of an object, or the one declaration of a list's items.
    pub children: Vec<FieldSpec>,
}

impl FieldSpec {
    /// Creates a field that has a type and no other options.
    pub fn new(name: &str, logical_type: LogicalType, span: SourceSpan) -> Self {
        Self {
            name: name.to_owned(),
            description: None,
            span,
            logical_type,
            aliases: Vec::new(),
            null_values: Vec::new(),
            normalize: Vec::new(),
            map: Vec::new(),
            default: None,
            round: None,
            compute: None,
            datetime_formats: None,
            optional: false,
            sensitive: false,
            constraints: Vec::new(),
            children: Vec::new(),
        }
    }

    /// Returns whether this field or one nested in it is sensitive.
    pub fn contains_sensitive(&self) -> bool {
        self.sensitive || self.children.iter().any(Self::contains_sensitive)
    }
}
