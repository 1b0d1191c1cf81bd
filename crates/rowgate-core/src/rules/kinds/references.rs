//! `references`, a foreign key into another data set.

use serde_json::json;

use super::{RuleDefinition, Signatures, list_json_signatures};
use crate::{
    contract::{
        Contract, FieldSpec, Node, ReadOptions, RuleSpec,
        schema::{KeyDefinition, build_object_schema},
    },
    diagnostics::ContractError,
    fields::FieldId,
    rules::{CompileContext, Evaluator, RuleAssertion, RuleCheck, SqlForm},
    types::LogicalType,
};

const PARAMETERS: [&str; 4] = ["fields", "in", "to", "read"];

/// The data set that a foreign key refers to.
#[derive(Clone)]
pub struct Reference {
    /// The location of the data set, with its variables unexpanded.
    pub location: String,
    /// The contract that converts its keys to the types of the referring fields.
    pub contract: Contract,
}

/// Requires a record's key to occur in another data set.
pub struct References {
    field_ids: Vec<FieldId>,
    /// The value of `in` as written, without credentials.
    display_location: String,
    target: Box<Reference>,
}

impl RuleDefinition for References {
    const KEY: &'static KeyDefinition = &KeyDefinition {
        name: "references",
        summary: "A foreign key: the values of `fields` must occur in the data set at `in`.",
        details: "`in` is any [location](locations.md), relative to the contract. `to` names the key's columns there, \
            and defaults to `fields`. Those columns are converted to the types of the fields here, \
            using the [options](#read-options) under `read` if it is given. A record with a null in any of the \
            fields skips the rule.",
        value_schema: || build_object_schema(PARAMETERS, |_| json!({})),
        example: "\
fields: {shop: string, day: date}
rules:
  - references: {fields: [shop, day], in: shops.csv, to: [name, open_on]}",
    };
    const OPTIONS: &'static [KeyDefinition] = &[];
    const READS_WHOLE_RECORD: bool = false;
    const MAY_BLOCK: bool = true;

    fn parse(
        node: &Node,
        _: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<Self, ContractError> {
        node.validate_keys(&PARAMETERS)?;
        let fields = node.require("fields")?;
        let location = node.require("in")?;
        let field_ids = context.resolve_key_fields(fields)?;
        let target_names = node.get("to").unwrap_or(fields);
        if target_names.items().len() != field_ids.len() {
            return Err(target_names.error(format!(
                "`to` and `fields` must have the same length; `fields` has length {} and `to` has length {}",
                field_ids.len(),
                target_names.items().len()
            )));
        }

        let mut target_fields = Vec::new();
        for (field_id, name) in field_ids.iter().zip(target_names.items()) {
            let field = &context.fields[*field_id];
            let logical_type = field.logical_type();
            if logical_type == LogicalType::Any || logical_type.is_nested() {
                return Err(fields.error(format!(
                    "a foreign key requires a scalar `type`, and `{}` has type {logical_type}",
                    field.path
                )));
            }
            target_fields.push(FieldSpec::new(name.text()?, logical_type, name.span.clone()));
        }
        let contract = Contract {
            fields: target_fields,
            read: ReadOptions::parse(node.get("read"), true)?,
            zone: context.contract.zone.clone(),
            ..Contract::default()
        };

        let resolver = &context.host.resolver;
        let template = location.template()?;
        let target =
            Reference { location: resolver.join(&location.span.file.name, template), contract };
        Ok(Self {
            field_ids,
            display_location: resolver.redact_location(template),
            target: Box::new(target),
        })
    }

    fn build_check(
        &self,
        _: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let paths = context.join_paths(&self.field_ids);
        let reason = format!("{paths} not in {}", self.display_location);
        let evaluator = Evaluator::References(self.target.clone());
        let check = RuleCheck::new(Self::KEY.name, reason, self.field_ids.clone(), evaluator);
        Ok(check.with_title(format!("references({paths})")))
    }

    fn to_sql(&self) -> SqlForm {
        SqlForm::Unsupported("the keys are read from another location")
    }

    fn to_assertion(&self) -> RuleAssertion {
        RuleAssertion::Opaque
    }

    fn list_signatures(&self, spec: &RuleSpec) -> Result<Signatures, ContractError> {
        Ok(list_json_signatures(spec, &[Self::KEY.name]))
    }
}
