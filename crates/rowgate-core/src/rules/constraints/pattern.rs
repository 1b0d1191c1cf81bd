//! `pattern`, an unanchored regular expression search that takes linear time.

use std::sync::OnceLock;

use datafusion_expr::lit;
use regex_automata::{Input, meta, util::pool::Pool};

use super::{ConstraintContext, ConstraintDefinition, pattern_table::AsciiTable};
use crate::{
    contract::{
        Node,
        schema::{KeyDefinition, build_scalar_schema},
    },
    diagnostics::ContractError,
    rules::{
        Assertion, ConstraintChange, RuleCheck, SqlForm,
        compatibility::{ConstraintSet, compare_signatures, format_json_signature},
        sql_form::SqlColumn,
    },
    types::LogicalType,
};

/// The minimum slot count for building an [`AsciiTable`]. Below it, searching each value is faster.
const MIN_SLOTS_FOR_TABLE: usize = 64;

/// Requires text to contain a match of a regular expression.
pub struct Pattern {
    source: String,
    regex: meta::Regex,
}

impl ConstraintDefinition for Pattern {
    const KEYS: &'static [KeyDefinition] = &[KeyDefinition {
        name: "pattern",
        summary: "The text must contain a match of this regular expression.",
        details: "Anchor it with `^` and `$` to match the whole value. Look-around and \
            backreferences are not supported.",
        value_schema: build_scalar_schema,
        example: "fields:\n  zip: {type: string, pattern: \"^[0-9]{5}$\"}",
    }];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        if !matches!(context.field.logical_type(), LogicalType::String | LogicalType::Any) {
            return Err(context.build_type_error("strings"));
        }

        let node = context.node;
        let source = node.text()?.to_owned();
        let regex = meta::Regex::new(&source).map_err(|error| {
            // Only the `regex` crate's error describes the syntax problem.
            node.parse_regex().err().unwrap_or_else(|| node.error(error.to_string()))
        })?;
        Ok(Some(Self { source, regex }))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let is_untyped = context.field.logical_type() == LogicalType::Any;
        let source = self.source.clone();
        let regex = self.regex.clone();
        let cache_factory = self.regex.clone();
        let caches = Pool::new(move || cache_factory.create_cache());
        let table = OnceLock::new();

        Ok(context.build_value_check(&format!("does not match {}", self.source), move |values| {
            let mut cache = caches.get();
            let mut is_match = |text: &[u8]| {
                regex.search_half_with(&mut cache, &Input::new(text).earliest(true)).is_some()
            };
            if is_untyped {
                return values.test_values(|value| {
                    !value.tag.is_nested() && is_match(value.text.as_bytes())
                });
            }

            if values.slot_count() >= MIN_SLOTS_FOR_TABLE
                && let Some(table) = table.get_or_init(|| AsciiTable::new(&source))
            {
                return table.search(values, is_match);
            }
            values.test_text(is_match)
        }))
    }

    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
        if column.field.logical_type() == LogicalType::Any {
            return SqlForm::UNTYPED;
        }
        let arguments = vec![column.expr(), lit(&self.source)];
        SqlForm::Exact(datafusion_functions::regex::regexp_like().call(arguments))
    }

    fn to_assertion(&self) -> Assertion {
        Assertion::Pattern(self.source.clone())
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        compare_signatures(old, new)
    }
}
