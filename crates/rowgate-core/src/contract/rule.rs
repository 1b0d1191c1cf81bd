//! One entry of a contract's `rules`.

use serde::Serialize;

use super::{
    node::{Entry, Node},
    threshold::Threshold,
};

/// The effect of a rule's failures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A failure makes the record invalid.
    #[default]
    Error,
    /// A failure is only counted and reported, as a warning.
    Warning,
    /// A failure is only counted and reported.
    Info,
}

impl Severity {
    /// The name of each variant, in declaration order.
    pub(crate) const CHOICES: &[(&str, Self)] =
        &[("error", Self::Error), ("warning", Self::Warning), ("info", Self::Info)];

    /// Returns the name used in contracts and results.
    pub fn as_str(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }
}

/// An entry of `rules`. Its condition is parsed later, once the field types are known.
#[derive(Debug, Clone)]
pub struct RuleSpec {
    /// The whole entry, which includes the options specific to its rule kind.
    pub node: Node,
    /// The rule's name in results.
    pub name: Option<String>,
    /// The path of the constrained field.
    pub field: Option<Node>,
    /// The constraints on `field`, or without one, the single entry that selects the rule kind.
    pub conditions: Vec<Entry>,
    /// The SQL predicate that selects the records to check.
    pub when: Option<Node>,
    /// The effect of a failure.
    pub severity: Severity,
    /// The rule's own minimum pass rate.
    pub threshold: Option<Threshold>,
    /// The text that replaces the generated failure reason.
    pub message: Option<String>,
    /// The labels that `--tag` selects by.
    pub tags: Vec<String>,
    /// The test cases for `rowgate test`.
    pub examples: Vec<Node>,
}

impl RuleSpec {
    /// Returns whether the entry only adds constraints that every valid record satisfies.
    pub fn is_unconditional(&self) -> bool {
        self.field.is_some()
            && self.when.is_none()
            && self.threshold.is_none()
            && self.severity == Severity::Error
    }
}
