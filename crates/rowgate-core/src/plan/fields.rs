//! Compiles a contract's fields and their `compute` expressions.

use std::sync::Arc;

use crate::{
    contract::{Contract, Node},
    diagnostics::ContractError,
    expression::Compiler,
    fields::{FieldId, Fields},
    types::LogicalType,
};

/// A computed field whose expression has not been compiled yet.
struct PendingField<'a> {
    field_id: FieldId,
    expression: &'a Node,
    inputs: Vec<FieldId>,
}

impl Fields {
    pub(super) fn compile(contract: &Contract, sql: &Compiler<'_>) -> Result<Self, ContractError> {
        let is_passthrough = contract.is_passthrough || contract.fields.is_empty();
        let mut fields = Self { is_passthrough, ..Self::default() };

        let (top_level, mut names) = fields.add_fields(&contract.fields, None, contract)?;
        names.conversions = top_level.iter().map(|id| fields[*id].conversion.clone()).collect();
        fields.names = Arc::new(names.with_sensitive(fields.any_sensitive(&top_level)));
        fields.top_level = top_level;

        fields.compile_computed_fields(contract, sql)?;
        Ok(fields)
    }

    /// Compiles the `compute` expressions in dependency order, so that each input already has its type.
    fn compile_computed_fields(
        &mut self,
        contract: &Contract,
        sql: &Compiler<'_>,
    ) -> Result<(), ContractError> {
        let mut pending = Vec::new();
        for (&field_id, spec) in self.top_level.iter().zip(&contract.fields) {
            if let Some(expression) = &spec.compute {
                let inputs = sql.resolve_inputs(expression, self)?;
                pending.push(PendingField { field_id, expression, inputs });
            }
        }

        while let Some(first) = pending.first() {
            let is_ready = |field| pending.iter().all(|other| !self.depends_on(field, other));
            let Some(ready_index) = pending.iter().position(is_ready) else {
                let path = &self[first.field_id].path;
                return Err(first
                    .expression
                    .error(format!("`{path}` depends on a cycle of computed fields; remove the circular reference from `compute`")));
            };
            self.compile_computed_field(pending.remove(ready_index), sql)?;
        }
        Ok(())
    }

    /// Returns whether `field` reads `other` or a field nested in it. A field may read its own input value.
    fn depends_on(&self, field: &PendingField<'_>, other: &PendingField<'_>) -> bool {
        let subtree = other.field_id..self[other.field_id].subtree_end;
        field.field_id != other.field_id && field.inputs.iter().any(|input| subtree.contains(input))
    }

    fn compile_computed_field(
        &mut self,
        pending: PendingField<'_>,
        sql: &Compiler<'_>,
    ) -> Result<(), ContractError> {
        let field_id = pending.field_id;
        let expression = sql.compile_value(pending.expression, self)?;

        let conversion = &mut self.all[field_id].conversion;
        if conversion.logical_type == LogicalType::Any {
            conversion.logical_type = expression.infer_field_type(pending.expression)?;
            if let LogicalType::Decimal { scale, .. } = conversion.logical_type {
                // A product of quotients has a larger scale than a field can store.
                conversion.round = conversion.round.or(Some(scale));
            }
        }

        if self.any_sensitive(expression.inputs()) {
            let subtree = field_id..self[field_id].subtree_end;
            for field in &mut self.all[subtree] {
                field.sensitive = true;
            }
        }
        self.all[field_id].compute = Some(Box::new(expression));
        self.computed.push(field_id);
        Ok(())
    }
}
