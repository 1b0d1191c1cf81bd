//! Compares two versions of a rule, for `compat`.

use std::{collections::BTreeSet, fmt::Display};

use super::constraints::ConstraintDefinition;
use crate::{contract::Node, diagnostics::ContractError, fields::Field, formatting::format_list};

/// The relation between the values that a new constraint accepts and those that the old one accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// It accepts the same values.
    Equivalent,
    /// It accepts a subset.
    Stricter,
    /// It accepts a superset.
    Looser,
    /// Each version accepts values that the other rejects.
    Incomparable,
    /// The relation cannot be determined.
    Unknown,
}

/// A difference between the old and the new constraints of a field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConstraintChange {
    /// The key that changed, or `None` if the change concerns the field as a whole.
    pub key: Option<&'static str>,
    /// The effect on the accepted values.
    pub strictness: Strictness,
    /// The change as text, to follow the name of the field or key.
    pub description: String,
}

/// The constraints of one type that one version of a contract puts on a field.
pub(crate) struct ConstraintSet<'a, T> {
    pub field: &'a Field,
    /// Each constraint with its value as written.
    pub members: Vec<(&'a T, &'a Node)>,
}

impl<'a, T> ConstraintSet<'a, T> {
    pub fn iter(&self) -> impl Iterator<Item = &'a T> {
        self.members.iter().map(|(constraint, _)| *constraint)
    }
}

/// A constraint's position in a total order of strictness, and its text in a change description.
pub(super) struct Ranked<R> {
    /// A greater rank is stricter.
    pub rank: R,
    pub label: String,
}

impl<R> Ranked<R> {
    pub fn new(rank: R, label: impl Display) -> Self {
        Self { rank, label: label.to_string() }
    }
}

/// Compares the strictest of `old` with the strictest of `new`. No constraint at all is the loosest.
pub(super) fn compare_ranks<R: Ord>(
    key: Option<&'static str>,
    old: impl IntoIterator<Item = Ranked<R>>,
    new: impl IntoIterator<Item = Ranked<R>>,
) -> Option<ConstraintChange> {
    let old = old.into_iter().max_by(|left, right| left.rank.cmp(&right.rank));
    let new = new.into_iter().max_by(|left, right| left.rank.cmp(&right.rank));
    let [old_rank, new_rank] =
        [&old, &new].map(|ranked| ranked.as_ref().map(|ranked| &ranked.rank));
    if old_rank == new_rank {
        return None;
    }

    let strictness = if new_rank > old_rank { Strictness::Stricter } else { Strictness::Looser };
    let [old, new] =
        [old, new].map(|ranked| ranked.map_or("none".to_owned(), |ranked| ranked.label));
    Some(ConstraintChange { key, strictness, description: format!("was {old}, and is now {new}") })
}

/// Compares constraints that have no order: adding one is stricter, and replacing one is unknown.
pub(super) fn compare_signatures<T: ConstraintDefinition>(
    old: &ConstraintSet<'_, T>,
    new: &ConstraintSet<'_, T>,
) -> Result<Vec<ConstraintChange>, ContractError> {
    let old = collect_signatures(old)?;
    let new = collect_signatures(new)?;
    let strictness = if old == new {
        return Ok(Vec::new());
    } else if new.is_superset(&old) {
        Strictness::Stricter
    } else if new.is_subset(&old) {
        Strictness::Looser
    } else {
        Strictness::Unknown
    };

    let [old, new] =
        [old, new].map(|signatures| format_list(signatures.iter().map(String::as_str)));
    // The lists are truncated, so they can be equal although the signatures differ.
    let description = if old == new {
        "tests something else".to_owned()
    } else {
        format!("was {old}, and is now {new}")
    };
    Ok(vec![ConstraintChange { key: Some(T::KEYS[0].name), strictness, description }])
}

fn collect_signatures<T: ConstraintDefinition>(
    set: &ConstraintSet<'_, T>,
) -> Result<BTreeSet<String>, ContractError> {
    set.members.iter().map(|(constraint, node)| constraint.format_signature(node)).collect()
}

/// Formats `node` as JSON with sorted keys.
pub(crate) fn format_json_signature(node: &Node) -> String {
    let mut value = node.to_value();
    value.sort_all_objects();
    value.to_string()
}

/// Returns the SQL in `node` with whitespace collapsed outside string literals and quoted names.
pub(crate) fn format_sql_signature(node: &Node) -> String {
    let sql = node.text().unwrap_or_default().trim();
    // Comments, escapes and dollar quotes change where a literal or a line ends.
    if ["--", "/*", "\\", "$"].iter().any(|token| sql.contains(token)) {
        return sql.to_owned();
    }

    let mut normalized = String::new();
    let mut open_quote = None;
    for character in sql.chars() {
        if open_quote.is_none() && character.is_whitespace() {
            if !normalized.ends_with(' ') {
                normalized.push(' ');
            }
            continue;
        }
        if open_quote == Some(character) {
            open_quote = None;
        } else if open_quote.is_none() && matches!(character, '\'' | '"' | '`') {
            open_quote = Some(character);
        }
        normalized.push(character);
    }
    normalized
}
