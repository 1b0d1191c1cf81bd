//! The columns, rows and value forms that a job requests from a source.

use rowgate_core::{Plan, batch::normalize_column_name, rules::Evaluator};

/// The part of a source that a job uses. A reader may skip the rest.
#[derive(Debug, Clone, Default)]
pub struct ScanRequest {
    /// The columns whose values the job uses.
    pub projection: Projection,
    /// The form in which the job uses those values.
    pub values: ValueDemand,
    /// A SQL predicate in the source's dialect, with its variables bound.
    ///
    /// Only a database can evaluate it. [`Input::open`](crate::Input::open) fails for any other
    /// source, whose rows the caller must filter.
    pub filter: Option<String>,
}

impl ScanRequest {
    /// Requests every row and column, in the form that the fields and rules of `plan` require.
    pub fn from_plan(plan: &Plan) -> Self {
        Self { values: ValueDemand::from_plan(plan), ..Self::default() }
    }
}

/// The columns whose values a job uses. Names match in any letter case.
///
/// A column outside the projection keeps its name in each batch, so it is still reported as an
/// unknown field, but its values may be null. The Parquet, Avro and Arrow readers do not decode it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Projection {
    /// Every column. A column of an unsupported type is an error.
    #[default]
    All,
    /// Every column. An undeclared column of an unsupported type is read as null.
    AllSupported,
    /// All columns except the listed ones that are undeclared. A listed column may have any type.
    AllExcept(Vec<String>),
    /// The columns of the contract's fields.
    Declared,
    /// The columns of the contract's fields, and those among these that have a supported type.
    DeclaredAnd(Vec<String>),
}

/// A job's usage of one column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ColumnUsage {
    /// An unsupported type is an error.
    Required,
    /// An unsupported type is read as null.
    Optional,
    /// The reader may skip the column.
    Unused,
}

impl Projection {
    /// Adds the column `name` to the projection.
    pub(crate) fn include_column(&mut self, name: &str) {
        match self {
            Self::All | Self::AllSupported => {}
            Self::AllExcept(names) => {
                names.retain(|other| normalize_column_name(other) != normalize_column_name(name));
            }
            Self::Declared => *self = Self::DeclaredAnd(vec![name.to_owned()]),
            Self::DeclaredAnd(names) => names.push(name.to_owned()),
        }
    }

    /// Returns the job's usage of the column `name`.
    pub(crate) fn classify_column(&self, name: &str, is_declared: bool) -> ColumnUsage {
        match self {
            Self::AllExcept(names) if contains_name(names, name) => {
                if is_declared {
                    ColumnUsage::Optional
                } else {
                    ColumnUsage::Unused
                }
            }
            _ if is_declared => ColumnUsage::Required,
            Self::All | Self::AllExcept(_) => ColumnUsage::Required,
            Self::AllSupported => ColumnUsage::Optional,
            Self::DeclaredAnd(names) if contains_name(names, name) => ColumnUsage::Optional,
            Self::Declared | Self::DeclaredAnd(_) => ColumnUsage::Unused,
        }
    }
}

fn contains_name(names: &[String], name: &str) -> bool {
    let normalized = normalize_column_name(name);
    names.iter().any(|candidate| normalize_column_name(candidate) == normalized)
}

/// The form in which a job uses values. Each variant includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueDemand {
    /// Only the records' count and positions are used, so a reader may leave them empty.
    None,
    /// The source's own form. Arrow values are formatted as text on demand.
    #[default]
    Native,
    /// Every value as text, so Arrow values are formatted up front.
    Text,
}

impl ValueDemand {
    /// Returns the requirements of the fields and rules of `plan`, regardless of outputs.
    pub fn from_plan(plan: &Plan) -> Self {
        // The XML reader evaluates an XSD itself, before it builds any record.
        let has_value_rule = plan
            .rules
            .iter()
            .any(|rule| !rule.built_in && !matches!(rule.checks[0].evaluator, Evaluator::Xsd(_)));
        if !has_value_rule && plan.fields.top_level().is_empty() {
            Self::None
        } else if plan.reads_whole_records() {
            Self::Text
        } else {
            Self::Native
        }
    }
}
