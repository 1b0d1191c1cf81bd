//! A compiled rule, its checks and their evaluators.

use arrow::buffer::BooleanBuffer;

use super::{Constraint, DeclaredConstraint, Reference, RuleKind, SqlForm, Xsd};
use crate::{
    batch::{FailureDetail, build_mask},
    contract::{Node, Severity, Threshold},
    convert::{ConvertedBatch, Values},
    expression::{Aggregation, Expression},
    fields::{FieldId, Fields},
};

/// A compiled rule, which is the unit that results count.
pub struct Rule {
    /// The name in results, which is unique within the plan.
    pub name: String,
    /// A record fails the rule if it fails any of these.
    pub checks: Vec<RuleCheck>,
    /// The predicate that selects the records to check.
    pub when: Option<Expression>,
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
    /// Whether the contract implies the rule without declaring it, as with `FIELD.type`.
    pub built_in: bool,
    /// The index of the entry in the contract's `rules` that declares this rule.
    pub(crate) entry_index: Option<usize>,
}

impl Rule {
    pub(crate) fn new(name: String, checks: Vec<RuleCheck>) -> Self {
        Self {
            name,
            checks,
            when: None,
            severity: Severity::Error,
            threshold: None,
            message: None,
            tags: Vec::new(),
            examples: Vec::new(),
            built_in: false,
            entry_index: None,
        }
    }

    pub(crate) fn built_in(name: impl Into<String>, check: RuleCheck) -> Self {
        Self { built_in: true, ..Self::new(name.into(), vec![check]) }
    }
}

/// One condition of a [`Rule`], ready to evaluate.
pub struct RuleCheck {
    /// The code of its violations, such as `min`.
    pub code: &'static str,
    /// The default name of a rule that has only this check and no `field`.
    pub title: String,
    /// The failure reason in rejects. It contains no value from the data.
    pub reason: String,
    /// The fields whose values are reported with a failure.
    pub inputs: Vec<FieldId>,
    /// The native evaluation.
    pub evaluator: Evaluator,
    /// The typed rule that the check was compiled from.
    pub definition: CheckDefinition,
}

/// The typed form of a [`RuleCheck`].
pub enum CheckDefinition {
    /// The `parse`, `FIELD.type`, `FIELD.compute` or `unknown_fields` rule.
    Implicit,
    /// A constraint on one field.
    Constraint(Box<DeclaredConstraint>),
    /// A rule without a `field`.
    Kind(Box<RuleKind>),
}

impl CheckDefinition {
    /// Returns the constraint, if the check is one.
    pub fn as_constraint(&self) -> Option<&DeclaredConstraint> {
        match self {
            Self::Constraint(constraint) => Some(constraint),
            Self::Implicit | Self::Kind(_) => None,
        }
    }

    /// Returns the rule kind, if the check is one.
    pub fn as_kind(&self) -> Option<&RuleKind> {
        match self {
            Self::Kind(kind) => Some(kind),
            Self::Implicit | Self::Constraint(_) => None,
        }
    }

    /// Returns whether the check validates a field or a record against a schema.
    pub fn is_schema(&self) -> bool {
        match self {
            Self::Constraint(declared) => matches!(declared.constraint, Constraint::Schema(_)),
            Self::Kind(kind) => matches!(**kind, RuleKind::Schema(_)),
            Self::Implicit => false,
        }
    }
}

impl RuleCheck {
    pub(crate) fn new(
        code: &'static str,
        reason: String,
        inputs: Vec<FieldId>,
        evaluator: Evaluator,
    ) -> Self {
        let definition = CheckDefinition::Implicit;
        Self { code, title: code.to_owned(), reason, inputs, evaluator, definition }
    }

    pub(crate) fn with_title(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Returns the check as an SQL predicate, which does not include the rule's `when`.
    pub fn to_sql(&self, fields: &Fields) -> SqlForm {
        match &self.definition {
            CheckDefinition::Constraint(constraint) => constraint.to_sql(fields),
            CheckDefinition::Kind(kind) => kind.to_sql(),
            CheckDefinition::Implicit => {
                SqlForm::Unsupported("the rule checks the input before it is converted")
            }
        }
    }
}

/// The way in which a check is evaluated.
pub enum Evaluator {
    /// Returns a mask of the values of one field that pass. Slots without a value are ignored.
    Values(Box<dyn Fn(Values<'_>) -> BooleanBuffer + Send + Sync>),
    /// Evaluates whole records.
    Records(Box<dyn RecordEvaluator>),
    /// The key that the check's inputs form must not have occurred in an earlier record.
    Unique,
    /// The key that the check's inputs form must occur in another data set.
    References(Box<Reference>),
    /// Aggregates the valid records, and is evaluated after the last batch.
    Dataset(Box<Aggregation>),
    /// Runs in the XML reader, because it needs the whole document.
    Xsd(Xsd),
}

impl Evaluator {
    /// Returns whether each batch produces a [`KeyLookup`](crate::keys::KeyLookup) for the check.
    pub fn has_keys(&self) -> bool {
        matches!(self, Self::Unique | Self::References(_))
    }
}

/// Evaluates a check on the records of one batch.
pub trait RecordEvaluator: Send + Sync {
    /// Evaluates the records that are set in `scope`. An error stops the run.
    fn evaluate(
        &self,
        data: &ConvertedBatch<'_>,
        scope: &BooleanBuffer,
    ) -> Result<RuleOutcome, String>;

    /// Returns a message if the source's columns would bypass the check. It is called once per source.
    fn describe_header_mismatch(&self, _data: &ConvertedBatch<'_>) -> Option<String> {
        None
    }

    /// Returns whether the check expects a top-level JSON array to be one record.
    fn expects_array(&self) -> bool {
        false
    }
}

/// The result of one check on one batch.
pub struct RuleOutcome {
    /// The records that passed or failed. The others were skipped.
    pub checked: BooleanBuffer,
    /// Each failure's slot in the check's first input, or its row if the check has no inputs.
    pub failed: Vec<(usize, Option<Box<FailureDetail>>)>,
}

impl RuleOutcome {
    /// Fails the slots that are in `candidates` but not in `passing`, and whose records are in `scope`.
    pub(crate) fn from_slots(
        values: Values<'_>,
        candidates: &BooleanBuffer,
        passing: &BooleanBuffer,
        scope: &BooleanBuffer,
    ) -> Self {
        let (slots, checked) = Self::restrict_to_scope(values, candidates, scope);
        if !passing.has_false() {
            return Self { checked, failed: Vec::new() };
        }
        let failed = (&slots & &!passing).set_indices().map(|slot| (slot, None)).collect();
        Self { checked, failed }
    }

    /// Returns the slots in `candidates` whose records are in `scope`, and a mask of those records.
    pub(crate) fn restrict_to_scope(
        values: Values<'_>,
        candidates: &BooleanBuffer,
        scope: &BooleanBuffer,
    ) -> (BooleanBuffer, BooleanBuffer) {
        // Outside a list, slots and records coincide.
        let Some(slot_rows) = &values.column.rows else {
            let slots = if scope.has_false() { candidates & scope } else { candidates.clone() };
            return (slots.clone(), slots);
        };

        let slots_in_scope = BooleanBuffer::collect_bool(slot_rows.len(), |slot| {
            scope.value(slot_rows[slot] as usize)
        });
        let slots = candidates & &slots_in_scope;
        let records =
            build_mask(scope.len(), slots.set_indices().map(|slot| slot_rows[slot] as usize));
        (slots, records)
    }
}
