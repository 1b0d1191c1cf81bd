//! The inputs that rules are compiled against.

use super::Host;
use crate::{
    contract::{Contract, Node, RuleSpec},
    diagnostics::ContractError,
    expression::{Compiler, Expression},
    fields::{FieldId, Fields},
};

/// The state that every rule of a contract is compiled against.
pub(crate) struct CompileContext<'a> {
    pub contract: &'a Contract,
    pub fields: &'a Fields,
    pub sql: &'a Compiler<'a>,
    pub host: &'a Host,
}

impl CompileContext<'_> {
    /// Compiles the `when` predicate of `spec`, if it has one.
    pub fn compile_when(&self, spec: &RuleSpec) -> Result<Option<Expression>, ContractError> {
        spec.when.as_ref().map(|when| self.sql.compile_condition(when, self.fields)).transpose()
    }

    /// Resolves the list of field paths in `node` as a key.
    pub fn resolve_key_fields(&self, node: &Node) -> Result<Vec<FieldId>, ContractError> {
        let mut field_ids = Vec::new();
        for path in node.items() {
            field_ids.push(self.fields.resolve_path(path.text()?, &path.span)?);
        }
        if field_ids.is_empty() {
            return Err(node.error("a key requires at least one field"));
        }

        if field_ids.len() > 1
            && let Some(id) = field_ids.iter().find(|id| self.fields[**id].in_list)
        {
            let path = &self.fields[*id].path;
            return Err(node
                .error(format!("`{path}` is in a list, so it cannot be part of a composite key")));
        }
        Ok(field_ids)
    }

    /// Joins the paths of `field_ids` with commas.
    pub fn join_paths(&self, field_ids: &[FieldId]) -> String {
        let paths: Vec<_> = field_ids.iter().map(|id| self.fields[*id].path.as_str()).collect();
        paths.join(", ")
    }
}
