//! `schema` on a field.

use super::{ConstraintContext, ConstraintDefinition};
use crate::{
    contract::{
        Node,
        schema::{KeyDefinition, build_any_schema},
    },
    diagnostics::ContractError,
    rules::{
        Assertion, ConstraintChange, Evaluator, RuleCheck, SqlForm,
        compatibility::{ConstraintSet, compare_signatures},
        schema_source::SchemaSource,
        sql_form::SqlColumn,
    },
};

/// Requires a value to match a JSON Schema.
pub struct Schema(SchemaSource);

impl ConstraintDefinition for Schema {
    const KEYS: &'static [KeyDefinition] = &[KeyDefinition {
        name: "schema",
        summary: "On a field: a JSON Schema that the value must match, inline or as a location.",
        details: "See [Schemas](schemas.md).",
        value_schema: build_any_schema,
        example: "fields:\n  tags: {type: list, schema: {uniqueItems: true}}",
    }];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        let source = SchemaSource::load(context.node, &context.compile_context.host.resolver)?;
        if source.is_xsd() {
            return Err(context
                .node
                .error("an XSD applies to a whole document, not to a field")
                .with_help("move it to the contract's top-level `schema`"));
        }
        Ok(Some(Self(source)))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let schema = self.0.compile_json_schema(Some(context.field_id))?;
        let reason = format!("{} does not match its schema", context.field.path);
        Ok(context.build_check(reason, Evaluator::Records(Box::new(schema))))
    }

    fn to_sql(&self, _: &SqlColumn<'_>) -> SqlForm {
        SqlForm::SCHEMA
    }

    fn to_assertion(&self) -> Assertion {
        self.0.to_inline_value().map_or(Assertion::Opaque, Assertion::JsonSchema)
    }

    fn format_signature(&self, _: &Node) -> Result<String, ContractError> {
        self.0.format_signature()
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        compare_signatures(old, new)
    }
}
