//! Parses the values in a contract: defaults, mapped values, bounds and allowed values.

use crate::{
    contract::Node,
    diagnostics::ContractError,
    json::Lexer,
    types::{
        ConversionError, ConversionOptions, LogicalType, Tag, Value,
        scalar::{self, Scalar},
    },
};

/// A value in the representation that rules compare.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TypedValue {
    /// The integer representation of an exact or temporal value.
    Unscaled(i128),
    /// The value of a `float` field.
    Float(f64),
    /// The value is compared by its text.
    Text,
}

/// A value from a contract, converted to the type of its field.
#[derive(Debug, Clone)]
pub struct Literal {
    /// The tag of a cell with this value.
    pub tag: Tag,
    /// The canonical text.
    pub text: String,
    /// The value for comparisons.
    pub typed: TypedValue,
}

impl Literal {
    fn from_text(value: Value<'_>) -> Self {
        Self { tag: value.tag, text: value.text.to_owned(), typed: TypedValue::Text }
    }

    /// Returns the tag and the canonical text.
    pub fn value(&self) -> Value<'_> {
        Value::new(self.tag, &self.text)
    }
}

impl ConversionOptions {
    /// Parses `node` as a value of this type, either in canonical form or in the format of the input.
    pub fn parse_literal(&self, node: &Node) -> Result<Literal, ContractError> {
        if node.is_null() || self.logical_type == LogicalType::Any || self.logical_type.is_nested()
        {
            return self.parse_json_literal(node);
        }

        let text = node.text()?;
        self.convert_literal(Value::new(Tag::Literal, text))
            .or_else(|_| self.convert_literal(Value::new(Tag::Text, text)))
            .map_err(|error| {
                node.error(error.format_reason(&format!("`{text}` is"), self.logical_type))
            })
    }

    fn parse_json_literal(&self, node: &Node) -> Result<Literal, ContractError> {
        let json = node.to_json();
        let mut lexer = Lexer::new(&json);
        let cell =
            lexer.read_value(0..json.len()).map_err(|error| node.error(error.to_string()))?;
        let value = lexer.scratch.get_value(cell, &json);
        match (self.logical_type, value.tag) {
            (LogicalType::Any, _)
            | (_, Tag::Null)
            | (LogicalType::Object, Tag::Object)
            | (LogicalType::List, Tag::List) => Ok(Literal::from_text(value)),
            (logical_type, _) => {
                Err(node.error(format!("expected a value of type {logical_type}")))
            }
        }
    }

    fn convert_literal(&self, value: Value<'_>) -> Result<Literal, ConversionError> {
        match self.logical_type {
            LogicalType::Int => self.convert_exact_literal::<scalar::Int>(value, Tag::Number),
            LogicalType::Decimal { .. } => {
                self.convert_exact_literal::<scalar::Decimal>(value, Tag::Number)
            }
            LogicalType::Bool => self.convert_exact_literal::<scalar::Bool>(value, Tag::Bool),
            LogicalType::Date => self.convert_exact_literal::<scalar::Date>(value, Tag::Literal),
            LogicalType::Time => self.convert_exact_literal::<scalar::Time>(value, Tag::Literal),
            LogicalType::Timestamp => {
                self.convert_exact_literal::<scalar::Timestamp>(value, Tag::Literal)
            }
            LogicalType::Float => {
                let mut text = String::new();
                let float = scalar::Float::parse_slow_path(self, value, &mut text)?;
                Ok(Literal { tag: Tag::Number, text, typed: TypedValue::Float(float) })
            }
            LogicalType::Any | LogicalType::String | LogicalType::Object | LogicalType::List => {
                Ok(Literal::from_text(Value::new(Tag::Text, value.text)))
            }
        }
    }

    fn convert_exact_literal<S: Scalar<Native: Into<i128>>>(
        &self,
        value: Value<'_>,
        output_tag: Tag,
    ) -> Result<Literal, ConversionError> {
        let mut text = String::new();
        let unscaled = S::parse_slow_path(self, value, &mut text)?;
        Ok(Literal { tag: output_tag, text, typed: TypedValue::Unscaled(unscaled.into()) })
    }
}
