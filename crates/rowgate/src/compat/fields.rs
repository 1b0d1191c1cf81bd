//! Compares the fields of two contracts: additions, removals, options and constraints.

use rowgate_core::{
    ContractError, DeclaredField,
    contract::{FieldSpec, Node, Severity, UnknownFields},
    formatting::format_list,
    types::LogicalType,
};

use super::{Comparison, Impact};

impl Comparison<'_> {
    /// Compares sibling fields. `parent_path` is their parent in the new contract, if they are nested.
    pub(super) fn compare_fields(
        &mut self,
        old_fields: &[DeclaredField<'_>],
        new_fields: &[DeclaredField<'_>],
        parent_path: Option<&str>,
    ) -> Result<(), ContractError> {
        let mut matched_indexes = Vec::new();
        for old in old_fields {
            if let Some(index) = find_successor(old.spec, old_fields, new_fields) {
                matched_indexes.push(index);
                self.compare_field(old, &new_fields[index])?;
            } else {
                let is_list_item = old.spec.name.is_empty();
                let is_rejected =
                    self.new.contract.unknown_fields == UnknownFields::Reject && !is_list_item;
                self.add_change(
                    &old.field.path,
                    Impact::new(is_rejected, true),
                    "is no longer declared",
                );
            }
        }

        for (index, new) in new_fields.iter().enumerate() {
            if !matched_indexes.contains(&index) {
                let (impact, description) = classify_added_field(new);
                self.add_change(&new.field.path, impact, description);
            }
        }

        if !matched_indexes.is_sorted() {
            self.add_change(
                parent_path.unwrap_or("fields"),
                Impact::None,
                "the fields are in a different order",
            );
        }
        Ok(())
    }

    fn compare_field(
        &mut self,
        old: &DeclaredField<'_>,
        new: &DeclaredField<'_>,
    ) -> Result<(), ContractError> {
        let path = &new.field.path;
        if old.spec.name != new.spec.name {
            self.add_change(&old.field.path, Impact::Consumers, format!("is now named {path}"));
        }

        let old_type = old.field.logical_type();
        let new_type = new.field.logical_type();
        self.compare_values(
            &format!("{path}.type"),
            [old_type, new_type],
            classify_type_change(old_type, new_type),
        );
        self.compare_aliases(path, old.spec, new.spec);
        self.compare_defaults(path, old.spec, new);
        self.compare_datetime_formats(path, old.spec, new.spec);
        self.compare_options(path, old.spec, new.spec);

        for change in old.compare_constraints(new)? {
            let subject = change.key.map_or(path.clone(), |key| format!("{path}.{key}"));
            self.add_change(&subject, change.strictness.into(), change.description);
        }

        if old_type == new_type {
            self.compare_fields(&old.children, &new.children, Some(path))?;
        }
        Ok(())
    }

    fn compare_aliases(&mut self, path: &str, old: &FieldSpec, new: &FieldSpec) {
        for (aliases, impact, verb) in [
            (list_exclusive_aliases(old, new), Impact::Producers, "no longer has"),
            (list_exclusive_aliases(new, old), Impact::None, "now also has"),
        ] {
            if !aliases.is_empty() {
                let noun = if aliases.len() == 1 { "alias" } else { "aliases" };
                self.add_change(
                    path,
                    impact,
                    format!("{verb} the {noun} {}", format_list(aliases)),
                );
            }
        }
    }

    fn compare_defaults(&mut self, path: &str, old: &FieldSpec, new: &DeclaredField<'_>) {
        let defaults = [&old.default, &new.spec.default].map(format_optional_node);
        if defaults[0] == defaults[1] {
            return;
        }

        // A default is checked by rules that a null value skipped.
        let impact = if new.spec.default.is_some()
            && (new.is_unique() || self.may_read_field(&new.spec.name))
        {
            Impact::Unknown
        } else {
            let is_needed = new.rejects_null() || !new.spec.optional;
            Impact::new(new.spec.default.is_none() && is_needed, old.default.is_some())
        };
        self.compare_values(&format!("{path}.default"), defaults, impact);
    }

    /// Returns whether an `error` rule or a computed field of the new contract may read the field `name`.
    fn may_read_field(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let mentions_field = |node: &Node| node.to_json().to_lowercase().contains(&name);
        let is_read_by_rule = self
            .new
            .declared_rules()
            .iter()
            .filter(|rule| rule.spec.severity == Severity::Error)
            .any(|rule| rule.reads_unnamed_values() || mentions_field(&rule.spec.node));
        let mut expressions =
            self.new.contract.fields.iter().filter_map(|spec| spec.compute.as_ref());
        is_read_by_rule || expressions.any(mentions_field)
    }

    fn compare_datetime_formats(&mut self, path: &str, old: &FieldSpec, new: &FieldSpec) {
        let [old_formats, new_formats]: [Vec<String>; 2] = [old, new].map(|spec| {
            let formats = spec.datetime_formats.as_ref().map_or(&[][..], Node::items);
            formats.iter().map(Node::to_json).collect()
        });

        // Formats are tried in order, so appending one is safe and reordering them can change a value.
        let keeps_old_formats = !old_formats.is_empty()
            && old_formats.iter().all(|format| new_formats.contains(format));
        let impact = if !keeps_old_formats {
            Impact::Producers
        } else if new_formats.starts_with(&old_formats) {
            Impact::None
        } else {
            Impact::Unknown
        };

        let labels = [old_formats, new_formats].map(|formats| {
            if formats.is_empty() { "ISO 8601".to_owned() } else { formats.join(", ") }
        });
        self.compare_values(&format!("{path}.format"), labels, impact);
    }

    fn compare_options(&mut self, path: &str, old: &FieldSpec, new: &FieldSpec) {
        let [old_steps, new_steps] = [old, new].map(format_transformations);
        for ((key, old_value), (_, new_value)) in old_steps.into_iter().zip(new_steps) {
            self.compare_values(&format!("{path}.{key}"), [old_value, new_value], Impact::Unknown);
        }

        let impact = Impact::producers_if(!new.optional);
        self.compare_values(&format!("{path}.optional"), [old.optional, new.optional], impact);
        self.compare_values(
            &format!("{path}.sensitive"),
            [old.sensitive, new.sensitive],
            Impact::None,
        );
    }
}

/// Returns the index of the new field with the name of `old`, or of an added field with that alias.
fn find_successor(
    old: &FieldSpec,
    old_fields: &[DeclaredField<'_>],
    new_fields: &[DeclaredField<'_>],
) -> Option<usize> {
    let is_renamed = |new: &DeclaredField<'_>| {
        new.spec.aliases.contains(&old.name)
            && old_fields.iter().all(|other| other.spec.name != new.spec.name)
    };
    let same_name = new_fields.iter().position(|new| new.spec.name == old.name);
    same_name.or_else(|| new_fields.iter().position(is_renamed))
}

fn classify_added_field(added: &DeclaredField<'_>) -> (Impact, &'static str) {
    let spec = added.spec;
    if spec.name.is_empty() {
        (Impact::Producers, "now has a declaration that each item must meet")
    } else if spec.compute.is_some() && !spec.constraints.is_empty() {
        (Impact::Producers, "is new, and is computed under constraints")
    } else if spec.compute.is_some() {
        (Impact::Unknown, "is new, and a record fails if it cannot be computed")
    } else if spec.default.is_none() && added.rejects_null() {
        (Impact::Producers, "is new, and required")
    } else if spec.default.is_some() && added.is_unique() {
        (Impact::Producers, "is new and unique, so only one record can take its default")
    } else if spec.default.is_some() || spec.optional || added.field.parent.is_some() {
        (Impact::None, "is new, and optional")
    } else {
        (
            Impact::None,
            "is new, and optional in a record; if tables come without its column, add `optional: true`",
        )
    }
}

fn classify_type_change(old: LogicalType, new: LogicalType) -> Impact {
    let is_narrower_decimal =
        matches!((old, new), (LogicalType::Decimal { .. }, LogicalType::Decimal { .. }))
            && is_widening(new, old);
    Impact::new(!is_widening(old, new), old != LogicalType::Any && !is_narrower_decimal)
}

/// Returns whether every value that converts to `source` also converts to `target`.
fn is_widening(source: LogicalType, target: LogicalType) -> bool {
    match (source, target) {
        (_, LogicalType::Any) | (LogicalType::Date, LogicalType::Timestamp) => return true,
        (_, LogicalType::String) => return source.is_number() || source.is_temporal(),
        _ => {}
    }

    let (integer_digits, fraction_digits) = match source {
        LogicalType::Int => (19, 0),
        LogicalType::Decimal { precision, scale } => (precision - scale, scale),
        _ => return false,
    };
    match target {
        LogicalType::Float => true,
        // Not every 19-digit integer fits in 64 bits.
        LogicalType::Int => integer_digits <= 18 && fraction_digits == 0,
        LogicalType::Decimal { precision, scale } => {
            integer_digits <= precision - scale && fraction_digits <= scale
        }
        _ => false,
    }
}

/// Lists the aliases of `spec` that are neither the name nor an alias of `other`.
fn list_exclusive_aliases<'a>(spec: &'a FieldSpec, other: &FieldSpec) -> Vec<&'a str> {
    let is_exclusive = |alias: &&String| **alias != other.name && !other.aliases.contains(alias);
    spec.aliases.iter().filter(is_exclusive).map(String::as_str).collect()
}

/// Formats each option whose change has an unknown effect, because it transforms values.
fn format_transformations(spec: &FieldSpec) -> [(&'static str, String); 5] {
    let null_values = spec.null_values.iter().map(|value| format!("{value:?}"));
    let replacements =
        spec.map.iter().map(|entry| format!("{:?}: {}", entry.key, entry.value.to_json()));
    [
        ("compute", format_optional_node(&spec.compute)),
        ("round", spec.round.map_or("none".to_owned(), |scale| scale.to_string())),
        ("normalize", format!("{:?}", spec.normalize).to_lowercase()),
        ("null_values", format_sorted_list(null_values)),
        ("map", format_sorted_list(replacements)),
    ]
}

fn format_optional_node(node: &Option<Node>) -> String {
    node.as_ref().map_or("none".to_owned(), Node::to_json)
}

fn format_sorted_list(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.collect();
    items.sort();
    format!("[{}]", items.join(", "))
}
