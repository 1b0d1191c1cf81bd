//! Converts a single value without storing it, to determine how it would be read.

use crate::{
    json::parse_json_tag,
    types::{
        ConversionOptions, LogicalType, Tag, Value,
        scalar::{self, Scalar},
    },
};

/// The result of converting one value. One text converts identically under two tags if the outcomes are equal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProbeOutcome {
    /// The conversion fails.
    Failed,
    /// The value is null.
    Null,
    /// The integer representation of an exact or temporal value.
    Unscaled(i128),
    /// The value of a `float` field.
    Float(f64),
    /// The text is accepted unchanged.
    Unchanged,
}

impl ProbeOutcome {
    fn from_accepted(is_accepted: bool) -> Self {
        if is_accepted { Self::Unchanged } else { Self::Failed }
    }
}

impl ConversionOptions {
    /// Returns the outcome of converting `value`, without preprocessing.
    pub fn probe_value(&self, value: Value<'_>) -> ProbeOutcome {
        if value.tag.is_absent() || self.is_blank(value) {
            return ProbeOutcome::Null;
        }
        if value.tag == Tag::Error {
            return ProbeOutcome::Failed;
        }

        match self.logical_type {
            LogicalType::Int => self.probe_unscaled::<scalar::Int>(value),
            LogicalType::Decimal { .. } => self.probe_unscaled::<scalar::Decimal>(value),
            LogicalType::Bool => self.probe_unscaled::<scalar::Bool>(value),
            LogicalType::Date => self.probe_unscaled::<scalar::Date>(value),
            LogicalType::Time => self.probe_unscaled::<scalar::Time>(value),
            LogicalType::Timestamp => self.probe_unscaled::<scalar::Timestamp>(value),
            LogicalType::Float => self
                .convert_value::<scalar::Float>(value, &mut String::new())
                .map_or(ProbeOutcome::Failed, ProbeOutcome::Float),
            LogicalType::String => ProbeOutcome::from_accepted(self.accepts_as_string(value.tag)),
            LogicalType::Any => ProbeOutcome::Unchanged,
            LogicalType::Object => probe_nested(value, Tag::Object),
            LogicalType::List => probe_nested(value, Tag::List),
        }
    }

    fn probe_unscaled<S: Scalar<Native: Into<i128>>>(&self, value: Value<'_>) -> ProbeOutcome {
        self.convert_value::<S>(value, &mut String::new())
            .map_or(ProbeOutcome::Failed, |unscaled| ProbeOutcome::Unscaled(unscaled.into()))
    }
}

fn probe_nested(value: Value<'_>, expected_tag: Tag) -> ProbeOutcome {
    let is_json_text = value.tag.is_untyped() || value.tag == Tag::Literal;
    let tag = if is_json_text { parse_json_tag(value.text) } else { Some(value.tag) };
    if tag == Some(Tag::Null) {
        return ProbeOutcome::Null;
    }
    ProbeOutcome::from_accepted(tag == Some(expected_tag))
}
