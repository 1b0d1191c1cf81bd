//! `min_length` and `max_length`, which count the characters of a string or the items of a list.

use datafusion_expr::lit;

use super::{ConstraintContext, ConstraintDefinition};
use crate::{
    contract::{
        Node,
        schema::{KeyDefinition, build_count_schema},
    },
    diagnostics::ContractError,
    json::Lexer,
    rules::{
        Assertion,
        BoundSide::{self, Lower, Upper},
        ConstraintChange, RuleCheck, SqlForm,
        compatibility::{ConstraintSet, Ranked, compare_ranks, format_json_signature},
        sql_form::SqlColumn,
    },
    types::{
        LogicalType, Tag, Value,
        text::{count_characters, is_length_within},
    },
};

/// An inclusive limit on the length of a string or a list.
pub struct Length {
    side: BoundSide,
    limit: usize,
}

impl ConstraintDefinition for Length {
    const KEYS: &'static [KeyDefinition] = &[
        KeyDefinition {
            name: "min_length",
            summary: "The minimum number of characters in a string, or of items in a list.",
            details: "",
            value_schema: build_count_schema,
            example: "fields:\n  tags: {items: string, min_length: 1}",
        },
        KeyDefinition {
            name: "max_length",
            summary: "The maximum number of characters in a string, or of items in a list.",
            details: "",
            value_schema: build_count_schema,
            example: "fields:\n  name: {type: string, max_length: 80}",
        },
    ];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        let side = if context.key == "min_length" { Lower } else { Upper };
        let limit = context.node.parse_usize()?;
        match context.field.logical_type() {
            LogicalType::String | LogicalType::List | LogicalType::Any => {
                Ok(Some(Self { side, limit }))
            }
            _ => Err(context.build_type_error("strings and lists")),
        }
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let Self { side, limit } = *self;
        let logical_type = context.field.logical_type();
        let allowed = if side == Lower { limit..=usize::MAX } else { 0..=limit };
        let comparative = if side == Lower { "shorter" } else { "longer" };
        let unit = if logical_type == LogicalType::List { "item" } else { "character" };
        let plural = if limit == 1 { "" } else { "s" };
        let violation = format!("{comparative} than {limit} {unit}{plural}");

        if logical_type == LogicalType::String {
            return Ok(context.build_value_check(&violation, move |values| {
                values.test_text(|text| is_length_within(text, &allowed))
            }));
        }
        Ok(context.build_value_check(&violation, move |values| {
            values.test_values(|value| {
                measure_length(value).is_some_and(|length| allowed.contains(&length))
            })
        }))
    }

    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
        let limit = lit(i64::try_from(self.limit).unwrap_or(i64::MAX));
        match (column.length_expr(), self.side) {
            (Ok(length), Lower) => SqlForm::Exact(length.gt_eq(limit)),
            (Ok(length), Upper) => SqlForm::Exact(length.lt_eq(limit)),
            (Err(unsupported), _) => unsupported,
        }
    }

    fn to_assertion(&self) -> Assertion {
        Assertion::Length { side: self.side, limit: self.limit }
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        let mut changes = Vec::new();
        for (key, side) in [("min_length", Lower), ("max_length", Upper)] {
            let [old, new] = [old, new].map(|set| {
                set.iter()
                    .filter(move |length| length.side == side)
                    .filter_map(Length::compute_rank)
            });
            changes.extend(compare_ranks(Some(key), old, new));
        }
        Ok(changes)
    }
}

impl Length {
    /// Returns `None` for `min_length: 0`, which rejects nothing.
    fn compute_rank(&self) -> Option<Ranked<usize>> {
        match self.side {
            Lower => (self.limit > 0).then(|| Ranked::new(self.limit, self.limit)),
            Upper => Some(Ranked::new(usize::MAX - self.limit, self.limit)),
        }
    }
}

/// Returns the length of a list or an untyped value. An object or a boolean has none.
fn measure_length(value: Value<'_>) -> Option<usize> {
    match value.tag {
        Tag::List => {
            let mut items = Vec::new();
            Lexer::new(value.text).read_items(0..value.text.len(), &mut items).ok()?;
            Some(items.len())
        }
        Tag::Object | Tag::Bool => None,
        _ => Some(count_characters(value.text.as_bytes())),
    }
}
