//! Format-neutral descriptions of rules, which exporters map to other standards.

use serde_json::Value;

use super::StringFormat;
use crate::{contract::Node, fields::Literal, json, types::sum::parse_big_decimal};

/// The condition that a [`Constraint`](super::Constraint) requires of each value of a field.
#[derive(Debug, Clone, PartialEq)]
pub enum Assertion {
    /// The value is present and not null.
    NotNull,
    /// The value is not null, and is not an empty string, list or object.
    NotEmpty,
    /// No earlier record has the same value.
    Unique,
    /// The value is on the allowed side of a bound.
    Bound {
        /// Whether the bound is a minimum or a maximum.
        side: BoundSide,
        /// Whether the bound itself fails.
        is_exclusive: bool,
        /// A number, or an ISO 8601 string for a temporal field.
        value: Value,
    },
    /// The value is an exact multiple of this number.
    MultipleOf(Value),
    /// The number of characters or items is within an inclusive limit.
    Length {
        /// Whether the limit is a minimum or a maximum.
        side: BoundSide,
        /// The limit.
        limit: usize,
    },
    /// The text contains a match of this regular expression.
    Pattern(String),
    /// The value equals one of these, which have the field's type.
    OneOf(Vec<Value>),
    /// The text has this format.
    Format(StringFormat),
    /// The value matches this inline JSON Schema.
    JsonSchema(Value),
    /// No other variant describes the constraint, so exporters report it as omitted.
    Opaque,
}

/// The end of a range that a bound limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BoundSide {
    /// A minimum.
    Lower,
    /// A maximum.
    Upper,
}

/// The condition that a [`RuleKind`](super::RuleKind) requires of each record or of the data set.
#[derive(Debug, Clone)]
pub enum RuleAssertion {
    /// This SQL predicate is not false for any record.
    RowCondition(Node),
    /// This SQL predicate over aggregates is true for the whole data set.
    AggregateCondition(Node),
    /// No two records have the same values in the fields at these paths.
    UniqueKey(Vec<String>),
    /// Each record matches this inline JSON Schema.
    JsonSchema(Value),
    /// No other variant describes the rule, so exporters report it as omitted.
    Opaque,
}

/// Converts the text of a number to a JSON number without an exponent.
pub(super) fn convert_number_to_json(text: &str) -> Option<Value> {
    serde_json::from_str(&parse_big_decimal(text)?.to_plain_string()).ok()
}

pub(super) fn convert_literal_to_json(literal: &Literal) -> Value {
    let mut json = Vec::new();
    json::write_value(&mut json, literal.value());
    serde_json::from_slice(&json).unwrap_or_else(|_| literal.text.as_str().into())
}
