//! `unique` on a key of one or more fields.

use super::{RuleDefinition, Signatures, list_json_signatures};
use crate::{
    contract::{
        Node, RuleSpec,
        schema::{KeyDefinition, build_scalar_list_schema},
    },
    diagnostics::ContractError,
    fields::FieldId,
    rules::{CompileContext, Evaluator, RuleAssertion, RuleCheck, SqlForm},
};

/// Rejects a record whose key an earlier record had.
pub struct Unique {
    field_ids: Vec<FieldId>,
    /// The paths of the key's fields, as written.
    paths: Vec<String>,
}

impl RuleDefinition for Unique {
    const KEY: &'static KeyDefinition = &KeyDefinition {
        name: "unique",
        summary: "Without a `field`: the fields of a key that no two records may share.",
        details: "A record with a null in any of the fields skips the rule.",
        value_schema: build_scalar_list_schema,
        example: "fields: {email: string, ordered: date}\nrules:\n  - unique: [email, ordered]",
    };
    const OPTIONS: &'static [KeyDefinition] = &[];
    const READS_WHOLE_RECORD: bool = false;
    const MAY_BLOCK: bool = false;

    fn parse(
        node: &Node,
        _: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<Self, ContractError> {
        Ok(Self { field_ids: context.resolve_key_fields(node)?, paths: node.parse_strings()? })
    }

    fn build_check(
        &self,
        _: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let paths = context.join_paths(&self.field_ids);
        let reason = format!("duplicate {paths}");
        let check =
            RuleCheck::new(Self::KEY.name, reason, self.field_ids.clone(), Evaluator::Unique);
        Ok(check.with_title(format!("unique({paths})")))
    }

    fn to_sql(&self) -> SqlForm {
        SqlForm::CROSS_ROW
    }

    fn to_assertion(&self) -> RuleAssertion {
        RuleAssertion::UniqueKey(self.paths.clone())
    }

    fn list_signatures(&self, spec: &RuleSpec) -> Result<Signatures, ContractError> {
        Ok(list_json_signatures(spec, &[Self::KEY.name]))
    }
}
