//! Rules that have no `field`, and apply to a record or to the data set.
//!
//! To add one, write a module with a type that implements [`RuleDefinition`], and add it to
//! `register_rule_kinds!`. `unique.rs` is a short example.

pub mod anomaly;
mod check;
mod dataset;
mod python;
pub mod references;
mod schema;
mod unique;

use super::{
    CheckDefinition, CompileContext, RuleAssertion, RuleCheck, SqlForm, format_json_signature,
};
use crate::{
    contract::{Node, RuleSpec, schema::KeyDefinition},
    diagnostics::ContractError,
};

/// Keys of a rule, each with its value in a normalized form.
pub(crate) type Signatures = Vec<(&'static str, String)>;

/// Everything that defines a rule kind. No item has a default, so omitting one is a compile error.
pub(crate) trait RuleDefinition: Sized {
    /// The contract key that selects the kind, with its reference text and editor schema.
    const KEY: &'static KeyDefinition;
    /// The keys that only this kind accepts.
    const OPTIONS: &'static [KeyDefinition];
    /// Whether the rule can read fields that it does not name.
    const READS_WHOLE_RECORD: bool;
    /// Whether evaluation waits for another process or data set.
    const MAY_BLOCK: bool;

    /// Parses `node`, the value of [`Self::KEY`], and the options in `spec`.
    fn parse(
        node: &Node,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<Self, ContractError>;

    /// Builds the native evaluation, the failure reason and the default name.
    fn build_check(
        &self,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError>;

    /// Returns the equivalent SQL predicate, or the reason why there is none.
    fn to_sql(&self) -> SqlForm;

    /// Describes the rule for exporters.
    fn to_assertion(&self) -> RuleAssertion;

    /// Lists the keys of `spec` that affect the outcome. `compat` treats equal lists as the same rule.
    fn list_signatures(&self, spec: &RuleSpec) -> Result<Signatures, ContractError>;
}

/// The keys that a rule kind adds to an entry of `rules`.
pub(crate) struct KindKeys {
    pub key: &'static KeyDefinition,
    pub options: &'static [KeyDefinition],
}

/// Generates [`RuleKind`] and its dispatch to each variant's [`RuleDefinition`].
macro_rules! register_rule_kinds {
    ($($module:ident::$name:ident,)+) => {
        /// A parsed rule that has no `field`.
        pub enum RuleKind {
            $(
                #[doc = concat!("The rule kind defined in `", stringify!($module), ".rs`.")]
                $name($module::$name),
            )+
        }

        impl RuleKind {
            pub(crate) const KEYS: &[KindKeys] =
                &[$(KindKeys { key: $module::$name::KEY, options: $module::$name::OPTIONS }),+];

            fn parse(spec: &RuleSpec, context: &CompileContext<'_>) -> Result<Self, ContractError> {
                let entry = &spec.conditions[0];
                $(
                    if entry.key == $module::$name::KEY.name {
                        return $module::$name::parse(&entry.value, spec, context).map(Self::$name);
                    }
                )+
                Err(entry.key_span.error(format!("unknown rule kind `{}`", entry.key)))
            }

            fn build_check(
                &self,
                spec: &RuleSpec,
                context: &CompileContext<'_>,
            ) -> Result<RuleCheck, ContractError> {
                match self {
                    $(Self::$name(rule) => rule.build_check(spec, context),)+
                }
            }

            /// Returns whether the rule can read fields that it does not name.
            pub fn reads_whole_record(&self) -> bool {
                match self {
                    $(Self::$name(_) => $module::$name::READS_WHOLE_RECORD,)+
                }
            }

            pub(crate) fn may_block(&self) -> bool {
                match self {
                    $(Self::$name(_) => $module::$name::MAY_BLOCK,)+
                }
            }

            pub(super) fn to_sql(&self) -> SqlForm {
                match self {
                    $(Self::$name(rule) => rule.to_sql(),)+
                }
            }

            /// Describes the rule for exporters.
            pub fn to_assertion(&self) -> RuleAssertion {
                match self {
                    $(Self::$name(rule) => rule.to_assertion(),)+
                }
            }

            pub(crate) fn list_signatures(&self, spec: &RuleSpec) -> Result<Signatures, ContractError> {
                match self {
                    $(Self::$name(rule) => rule.list_signatures(spec),)+
                }
            }
        }
    };
}

register_rule_kinds! {
    check::Check,
    unique::Unique,
    references::References,
    dataset::Dataset,
    anomaly::Anomaly,
    schema::Schema,
    python::Python,
}

impl RuleKind {
    /// Parses and compiles an entry of `rules` that has no `field`.
    pub(crate) fn compile(
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let kind = Self::parse(spec, context)?;
        let check = kind.build_check(spec, context)?;
        Ok(RuleCheck { definition: CheckDefinition::Kind(Box::new(kind)), ..check })
    }
}

/// Returns the JSON signature of each of `keys` that `spec` has.
fn list_json_signatures(spec: &RuleSpec, keys: &[&'static str]) -> Signatures {
    keys.iter().filter_map(|key| Some((*key, format_json_signature(spec.node.get(key)?)))).collect()
}
