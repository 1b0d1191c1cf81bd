//! `one_of`, which compares values in the field's type.

use std::collections::BTreeSet;

use datafusion_expr::lit;
use foldhash::HashSet;

use super::{ConstraintContext, ConstraintDefinition};
use crate::{
    contract::{
        Node,
        schema::{KeyDefinition, build_any_schema},
    },
    diagnostics::ContractError,
    fields::{Literal, TypedValue},
    formatting::format_list,
    keys::write_untyped_key,
    rules::{
        Assertion, ConstraintChange, RuleCheck, SqlForm, Strictness,
        assertion::convert_literal_to_json,
        compatibility::{ConstraintSet, Ranked, compare_ranks, format_json_signature},
        sql_form::SqlColumn,
    },
    types::{LogicalType, Tag, Value, number::load_word, sum::parse_big_decimal},
};

/// The maximum number of choices for which a branch-free linear scan replaces the hash lookup.
const MAX_PACKED_CHOICES: usize = 16;

/// Requires a value to equal one of a list.
pub struct OneOf {
    /// The non-null choices, converted to the field's type.
    choices: Vec<Literal>,
}

impl ConstraintDefinition for OneOf {
    const KEYS: &'static [KeyDefinition] = &[KeyDefinition {
        name: "one_of",
        summary: "The value must equal one of this list.",
        details: "The choices are converted to the field's type before they are compared.",
        value_schema: build_any_schema,
        example: "fields:\n  status: {type: string, one_of: [new, paid, shipped]}",
    }];

    fn parse(context: &ConstraintContext<'_>) -> Result<Option<Self>, ContractError> {
        let mut choices = Vec::new();
        for item in context.node.items() {
            let choice = context.field.conversion.parse_literal(item)?;
            if choice.tag != Tag::Null {
                choices.push(choice);
            }
        }
        if choices.is_empty() {
            return Err(context.node.error("`one_of` requires at least one non-null value"));
        }
        Ok(Some(Self { choices }))
    }

    fn build_check(&self, context: &ConstraintContext<'_>) -> Result<RuleCheck, ContractError> {
        let violation = format!("not one of {}", format_list(self.texts()));
        Ok(match context.field.logical_type() {
            LogicalType::String => self.build_string_check(&violation, context),
            LogicalType::Any | LogicalType::Object | LogicalType::List => {
                self.build_untyped_check(&violation, context)
            }
            LogicalType::Float => {
                let choices: Vec<f64> = self.floats().collect();
                context.build_value_check(&violation, move |values| {
                    values.test_floats(|float| choices.contains(&float))
                })
            }
            _ => {
                let choices: HashSet<i128> = self.units().collect();
                context.build_value_check(&violation, move |values| {
                    values.test_unscaled(|units| choices.contains(&units))
                })
            }
        })
    }

    fn to_sql(&self, column: &SqlColumn<'_>) -> SqlForm {
        let literals = match column.field.logical_type() {
            LogicalType::Any => return SqlForm::UNTYPED,
            LogicalType::Object | LogicalType::List => {
                return SqlForm::Unsupported("nested values are compared as canonical JSON");
            }
            LogicalType::String => self.texts().map(lit).collect(),
            LogicalType::Float => {
                // Arrow distinguishes -0.0 from 0.0, so a zero is listed with both signs.
                let opposite_zero = self.floats().filter(|float| *float == 0.0).map(|zero| -zero);
                self.floats().chain(opposite_zero).map(lit).collect()
            }
            _ => self.units().map(|units| column.build_literal(units)).collect(),
        };
        SqlForm::Exact(column.expr().in_list(literals, false))
    }

    fn to_assertion(&self) -> Assertion {
        Assertion::OneOf(self.choices.iter().map(convert_literal_to_json).collect())
    }

    fn format_signature(&self, node: &Node) -> Result<String, ContractError> {
        Ok(format_json_signature(node))
    }

    fn list_changes(
        old: &ConstraintSet<'_, Self>,
        new: &ConstraintSet<'_, Self>,
    ) -> Result<Vec<ConstraintChange>, ContractError> {
        let key = Some("one_of");
        let (Some(old_choices), Some(new_choices)) =
            (intersect_choices(old), intersect_choices(new))
        else {
            let [old, new] = [old, new].map(|set| set.iter().map(|_| Ranked::new((), "a list")));
            return Ok(Vec::from_iter(compare_ranks(key, old, new)));
        };

        let mut changes = Vec::new();
        for (choices, strictness, verb) in [
            (&old_choices - &new_choices, Strictness::Stricter, "no longer takes"),
            (&new_choices - &old_choices, Strictness::Looser, "now also takes"),
        ] {
            if !choices.is_empty() {
                let description =
                    format!("{verb} {}", format_list(choices.iter().map(String::as_str)));
                changes.push(ConstraintChange { key, strictness, description });
            }
        }
        Ok(changes)
    }
}

impl OneOf {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.choices.iter().map(|choice| choice.text.as_str())
    }

    fn floats(&self) -> impl Iterator<Item = f64> {
        self.choices.iter().filter_map(|choice| match choice.typed {
            TypedValue::Float(float) => Some(float),
            _ => None,
        })
    }

    fn units(&self) -> impl Iterator<Item = i128> {
        self.choices.iter().filter_map(|choice| match choice.typed {
            TypedValue::Unscaled(units) => Some(units),
            _ => None,
        })
    }

    fn build_string_check(&self, violation: &str, context: &ConstraintContext<'_>) -> RuleCheck {
        let choices: HashSet<Vec<u8>> = self.texts().map(|text| text.as_bytes().to_vec()).collect();
        let packed_choices: Option<Vec<_>> =
            choices.iter().map(|text| pack_short_text(text)).collect();
        match packed_choices.filter(|packed| packed.len() <= MAX_PACKED_CHOICES) {
            Some(packed_choices) => context.build_value_check(violation, move |values| {
                values.test_text(|text| {
                    pack_short_text(text).is_some_and(|packed| {
                        packed_choices
                            .iter()
                            .fold(false, |is_match, choice| is_match | (*choice == packed))
                    })
                })
            }),
            None => context.build_value_check(violation, move |values| {
                values.test_text(|text| choices.contains(text))
            }),
        }
    }

    fn build_untyped_check(&self, violation: &str, context: &ConstraintContext<'_>) -> RuleCheck {
        let keys: HashSet<Vec<u8>> =
            self.choices.iter().map(|choice| encode_key(choice.value())).collect();
        // A table cell has no type that distinguishes `1` from `"1"`, so it is compared as text.
        let texts: HashSet<String> = self.texts().map(str::to_owned).collect();
        context.build_value_check(violation, move |values| {
            values.test_values(|value| {
                if value.tag.is_untyped() {
                    texts.contains(value.text)
                } else {
                    keys.contains(&encode_key(value))
                }
            })
        })
    }
}

fn encode_key(value: Value<'_>) -> Vec<u8> {
    let mut key = Vec::new();
    write_untyped_key(value, &mut key);
    key
}

/// Packs text of up to 16 bytes into integers, so that it can be compared without branches.
#[inline(always)]
fn pack_short_text(text: &[u8]) -> Option<(u64, u64, usize)> {
    match (text.len(), text.first_chunk(), text.last_chunk()) {
        (length @ ..=8, _, _) => Some((load_word(text), 0, length)),
        (length @ ..=16, Some(first), Some(last)) => {
            Some((u64::from_le_bytes(*first), u64::from_le_bytes(*last), length))
        }
        _ => None,
    }
}

/// Returns the normalized choices that every member of `set` lists, or `None` if it is empty.
fn intersect_choices(set: &ConstraintSet<'_, OneOf>) -> Option<BTreeSet<String>> {
    let is_number = set.field.logical_type().is_number();
    let normalize = |text: &str| match parse_big_decimal(text) {
        Some(number) if is_number => number.normalized().to_plain_string(),
        _ => text.to_owned(),
    };
    set.iter()
        .map(|one_of| one_of.texts().map(normalize).collect::<BTreeSet<_>>())
        .reduce(|common, choices| &common & &choices)
}
