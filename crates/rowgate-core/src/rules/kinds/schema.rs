//! `schema` without a `field`: a JSON Schema for each record, or an XSD for the document.

use super::{RuleDefinition, Signatures};
use crate::{
    contract::{
        Node, RuleSpec,
        schema::{KeyDefinition, build_any_schema},
    },
    diagnostics::ContractError,
    rules::{
        CompileContext, Evaluator, RuleAssertion, RuleCheck, SqlForm, schema_source::SchemaSource,
    },
};

/// Requires each record to match a JSON Schema, or the document to match an XSD.
pub struct Schema(SchemaSource);

impl RuleDefinition for Schema {
    const KEY: &'static KeyDefinition = &KeyDefinition {
        name: "schema",
        summary: "Without a `field`: a JSON Schema for each record or an XSD for the document, inline or \
            as a location.",
        details: "See [Schemas](schemas.md).",
        value_schema: build_any_schema,
        example: "rules:\n  - {schema: {required: [email]}, severity: warning}",
    };
    const OPTIONS: &'static [KeyDefinition] = &[];
    const READS_WHOLE_RECORD: bool = true;
    const MAY_BLOCK: bool = false;

    fn parse(
        node: &Node,
        spec: &RuleSpec,
        context: &CompileContext<'_>,
    ) -> Result<Self, ContractError> {
        let source = SchemaSource::load(node, &context.host.resolver)?;
        if source.is_xsd()
            && let Some(when) = &spec.when
        {
            return Err(
                when.error("an XSD checks the whole document, so it does not support `when`")
            );
        }
        Ok(Self(source))
    }

    fn build_check(
        &self,
        _: &RuleSpec,
        _: &CompileContext<'_>,
    ) -> Result<RuleCheck, ContractError> {
        let evaluator = if self.0.is_xsd() {
            Evaluator::Xsd(self.0.compile_xsd()?)
        } else {
            Evaluator::Records(Box::new(self.0.compile_json_schema(None)?))
        };
        let reason = "does not match its schema".to_owned();
        Ok(RuleCheck::new(Self::KEY.name, reason, Vec::new(), evaluator))
    }

    fn to_sql(&self) -> SqlForm {
        SqlForm::SCHEMA
    }

    fn to_assertion(&self) -> RuleAssertion {
        self.0.to_inline_value().map_or(RuleAssertion::Opaque, RuleAssertion::JsonSchema)
    }

    fn list_signatures(&self, _: &RuleSpec) -> Result<Signatures, ContractError> {
        Ok(vec![(Self::KEY.name, self.0.format_signature()?)])
    }
}
