//! Constraints on the values of one field.
//!
//! To add one, write a module with a type that implements [`ConstraintDefinition`], and add it to
//! `register_constraints!`. `multiple_of.rs` is a complete example.

mod bound;
pub mod format;
mod iso_codes;
mod length;
mod multiple_of;
mod one_of;
mod pattern;
mod pattern_table;
mod presence;
mod schema;
mod unique;

use arrow::buffer::BooleanBuffer;

use super::{
    Assertion, CheckDefinition, CompileContext, ConstraintChange, Evaluator, RuleCheck, SqlForm,
    compatibility::ConstraintSet, sql_form::SqlColumn,
};
use crate::{
    contract::{Entry, Node, schema::KeyDefinition},
    convert::Values,
    diagnostics::ContractError,
    fields::{Field, FieldId, Fields},
};

/// Everything that defines a constraint. No item has a default, so omitting one is a compile error.
pub(crate) trait ConstraintDefinition: Sized {
    /// The contract keys that declare the constraint, with their reference text and editor schema.
    const KEYS: &'static [KeyDefinition];

    /// Parses the value of one of [`Self::KEYS`]. Returns `None` if it disables the constraint.
    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError>;

    /// Builds the native evaluation and the failure reason.
    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError>;

    /// Returns the equivalent SQL predicate over `column`, or the reason why there is none.
    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm;

    /// Describes the constraint for exporters.
    fn to_assertion(&self) -> Assertion;

    /// Returns text that is equal for two constraints only if they are equivalent.
    ///
    /// `node` is the value as written.
    fn format_signature(&self, node: &Node) -> Result<String, ContractError>;

    /// Lists the changes between two versions of a field, each with its effect on strictness.
    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError>;
}

/// Generates [`Constraint`] and its dispatch to each variant's [`ConstraintDefinition`].
macro_rules! register_constraints {
    ($($module:ident::$name:ident,)+) => {
        /// A parsed constraint on one field.
        pub enum Constraint {
            $(
                #[doc = concat!("The constraint defined in `", stringify!($module), ".rs`.")]
                $name($module::$name),
            )+
        }

        impl Constraint {
            /// Yields every constraint key, in registration order.
            pub(crate) fn keys() -> impl Iterator<Item = &'static KeyDefinition> {
                [$($module::$name::KEYS),+].into_iter().flatten()
            }

            fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
                $(
                    if $module::$name::KEYS.iter().any(|key| key.name == context.key) {
                        return Ok($module::$name::parse(context)?.map(Self::$name));
                    }
                )+
                unreachable!("`{}` was taken from Constraint::keys", context.key)
            }

            fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
                match self {
                    $(Self::$name(constraint) => constraint.build_check(context),)+
                }
            }

            fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
                match self {
                    $(Self::$name(constraint) => constraint.to_sql(column),)+
                }
            }

            /// Describes the constraint for exporters.
            pub fn to_assertion(&self) -> Assertion {
                match self {
                    $(Self::$name(constraint) => constraint.to_assertion(),)+
                }
            }

            fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
                match self {
                    $(Self::$name(constraint) => constraint.format_signature(node),)+
                }
            }

            /// Compares two versions of a field, each given with its constraints, in registration order.
            pub(crate) fn compare_all(
                versions: [(&Field, &[&DeclaredConstraint]); 2],
            ) -> Result<Vec<ConstraintChange>, ContractError> {
                let mut changes = Vec::new();
                $(
                    let [old, new] = versions.map(|(field, constraints)| {
                        let members = constraints.iter().filter_map(|declared| match &declared.constraint {
                            Self::$name(constraint) => Some((constraint, &declared.node)),
                            _ => None,
                        });
                        ConstraintSet { field, members: members.collect() }
                    });
                    changes.extend($module::$name::list_changes(&old, &new)?);
                )+
                Ok(changes)
            }
        }
    };
}

// The order is that of the reference page and of the changes that `compat` reports.
register_constraints! {
    presence::Presence,
    unique::Unique,
    bound::Bound,
    length::Length,
    one_of::OneOf,
    multiple_of::MultipleOf,
    pattern::Pattern,
    format::Format,
    schema::Schema,
}

impl Constraint {
    pub(crate) fn is_key(name: &str) -> bool {
        Self::keys().any(|key| key.name == name)
    }

    /// Parses and compiles `entry` as a constraint on a field. Returns `None` if it is disabled.
    pub(crate) fn compile(
        entry: &Entry,
        field_id: FieldId,
        compile_context: &CompileContext<'_>,
    ) -> Result<Option<RuleCheck>, ContractError> {
        let Some(key) = Self::keys().map(|key| key.name).find(|name| *name == entry.key) else {
            return Err(entry.key_span.error(format!("unknown constraint `{}`", entry.key)));
        };
        let field = &compile_context.fields[field_id];
        let context =
            ConstraintContext { key, node: &entry.value, field_id, field, compile_context };
        let Some(constraint) = Self::parse(&context)? else { return Ok(None) };

        let check = constraint.build_check(&context)?;
        let declared = DeclaredConstraint { key, field_id, constraint, node: entry.value.clone() };
        Ok(Some(RuleCheck { definition: CheckDefinition::Constraint(Box::new(declared)), ..check }))
    }
}

/// A constraint, together with the field and the key that declare it.
pub struct DeclaredConstraint {
    /// The contract key, such as `exclusive_min`.
    pub key: &'static str,
    /// The constrained field.
    pub field_id: FieldId,
    /// The typed parameters.
    pub constraint: Constraint,
    node: Node,
}

impl DeclaredConstraint {
    pub(super) fn to_sql(&self, fields: &Fields) -> SqlForm {
        if fields[self.field_id].in_list {
            return SqlForm::Unsupported("the field is in a list, so a row has several values");
        }
        self.constraint.to_sql(&SqlColumn::new(fields, self.field_id))
    }

    pub(crate) fn format_signature(&self) -> Result<String, ContractError> {
        self.constraint.format_signature(&self.node)
    }
}

/// One `key: value` entry on one field.
pub(crate) struct ConstraintContext<'a> {
    pub key: &'static str,
    /// The value of `key`.
    pub node: &'a Node,
    pub field_id: FieldId,
    pub field: &'a Field,
    pub compile_context: &'a CompileContext<'a>,
}

impl ConstraintContext<'_> {
    fn build_check(&self, reason: String, evaluator: Evaluator) -> RuleCheck {
        RuleCheck::new(self.key, reason, vec![self.field_id], evaluator)
    }

    /// Builds a check from a function that returns a mask of the passing values.
    ///
    /// The failure reason is the field's path followed by `violation`.
    fn build_value_check(
        &self,
        violation: &str,
        find_passing: impl Fn(Values<'_>) -> BooleanBuffer + Send + Sync + 'static,
    ) -> RuleCheck {
        let reason = format!("{} {violation}", self.field.path);
        self.build_check(reason, Evaluator::Values(Box::new(find_passing)))
    }

    /// Builds the error for a field whose type is not one of `supported_types`.
    fn build_type_error(&self, supported_types: &str) -> ContractError {
        let Self { key, field, .. } = self;
        self.node.error(format!(
            "`{key}` applies only to {supported_types}, and `{}` has type {}",
            field.path,
            field.logical_type()
        ))
    }
}
