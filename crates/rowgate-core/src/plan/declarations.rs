//! A plan's typed rules, grouped as the contract declares them, for `compat` and the exporters.

use super::Plan;
use crate::{
    contract::{FieldSpec, RuleSpec},
    diagnostics::ContractError,
    fields::{Field, FieldId},
    rules::{
        Assertion, CheckDefinition, Constraint, ConstraintChange, DeclaredConstraint, RuleKind,
        format_json_signature, format_sql_signature,
    },
};

/// A field, with the constraints that every valid record satisfies.
pub struct DeclaredField<'a> {
    /// The declaration.
    pub spec: &'a FieldSpec,
    /// The compiled field, which has the inferred type of a computed field.
    pub field: &'a Field,
    /// The constraints in the declaration, then those in unconditional entries of `rules`.
    pub constraints: Vec<&'a DeclaredConstraint>,
    /// The fields of an object, or the item of a list.
    pub children: Vec<DeclaredField<'a>>,
}

impl DeclaredField<'_> {
    /// Yields the key and the format-neutral description of each constraint.
    pub fn assertions(&self) -> impl Iterator<Item = (&'static str, Assertion)> {
        self.constraints.iter().map(|declared| (declared.key, declared.constraint.to_assertion()))
    }

    /// Returns whether the field has `required` or `not_null`.
    pub fn rejects_null(&self) -> bool {
        self.constraints
            .iter()
            .any(|declared| matches!(declared.constraint, Constraint::Presence(_)))
    }

    /// Returns whether the field has `unique`.
    pub fn is_unique(&self) -> bool {
        self.constraints.iter().any(|declared| matches!(declared.constraint, Constraint::Unique(_)))
    }

    /// Lists how the constraints of `new`, a later version of the field, differ from these.
    pub fn compare_constraints(&self, new: &Self) -> Result<Vec<ConstraintChange>, ContractError> {
        Constraint::compare_all([(self.field, &self.constraints), (new.field, &new.constraints)])
    }
}

/// An entry of the contract's `rules`, with its typed conditions.
pub struct DeclaredRule<'a> {
    /// The entry.
    pub spec: &'a RuleSpec,
    definitions: Vec<&'a CheckDefinition>,
}

impl<'a> DeclaredRule<'a> {
    /// Returns the rule kind, or `None` if the entry has a `field`.
    pub fn kind(&self) -> Option<&'a RuleKind> {
        self.definitions.first()?.as_kind()
    }

    /// Returns whether the entry validates a schema, or can otherwise read values that it does not name.
    pub fn reads_unnamed_values(&self) -> bool {
        self.kind().is_some_and(RuleKind::reads_whole_record)
            || self.definitions.iter().any(|definition| definition.is_schema())
    }

    /// Lists each key that affects the outcome as `key: normalized value`, sorted.
    ///
    /// Two entries with equal lists check the same thing.
    pub fn list_signatures(&self) -> Result<Vec<String>, ContractError> {
        let mut entries = Vec::new();
        if let Some(field) = &self.spec.field {
            entries.push(("field", format_json_signature(field)));
        }
        if let Some(when) = &self.spec.when {
            entries.push(("when", format_sql_signature(when)));
        }
        for definition in &self.definitions {
            match definition {
                CheckDefinition::Constraint(declared) => {
                    entries.push((declared.key, declared.format_signature()?))
                }
                CheckDefinition::Kind(kind) => entries.extend(kind.list_signatures(self.spec)?),
                CheckDefinition::Implicit => {}
            }
        }

        let mut signatures: Vec<_> =
            entries.iter().map(|(key, value)| format!("{key}: {value}")).collect();
        signatures.sort();
        Ok(signatures)
    }
}

impl Plan {
    /// Returns the top-level fields, each with its constraints and its nested fields.
    pub fn declared_fields(&self) -> Vec<DeclaredField<'_>> {
        let mut constraints_by_field = vec![Vec::new(); self.fields.all().len()];
        for rule in &self.rules {
            if rule.entry_index.is_some_and(|index| !self.contract.rules[index].is_unconditional())
            {
                continue;
            }
            for declared in rule.checks.iter().filter_map(|check| check.definition.as_constraint())
            {
                constraints_by_field[declared.field_id].push(declared);
            }
        }
        self.build_field_tree(
            &self.contract.fields,
            self.fields.top_level(),
            &mut constraints_by_field,
        )
    }

    fn build_field_tree<'a>(
        &'a self,
        specs: &'a [FieldSpec],
        field_ids: &[FieldId],
        constraints_by_field: &mut [Vec<&'a DeclaredConstraint>],
    ) -> Vec<DeclaredField<'a>> {
        let mut declared_fields = Vec::new();
        for (spec, &field_id) in specs.iter().zip(field_ids) {
            let field = &self.fields[field_id];
            let constraints = std::mem::take(&mut constraints_by_field[field_id]);
            let children =
                self.build_field_tree(&spec.children, &field.children, constraints_by_field);
            declared_fields.push(DeclaredField { spec, field, constraints, children });
        }
        declared_fields
    }

    /// Returns every entry of the contract's `rules`, in order.
    pub fn declared_rules(&self) -> Vec<DeclaredRule<'_>> {
        let mut declared_rules: Vec<_> = self
            .contract
            .rules
            .iter()
            .map(|spec| DeclaredRule { spec, definitions: Vec::new() })
            .collect();
        for rule in &self.rules {
            if let Some(entry_index) = rule.entry_index {
                let definitions = rule.checks.iter().map(|check| &check.definition);
                declared_rules[entry_index].definitions.extend(definitions);
            }
        }
        declared_rules
    }
}
