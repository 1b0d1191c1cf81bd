//! Helpers for parsing a stage's `config`, which also collect the stage's requirements.

use std::sync::Arc;

use rowgate::{Error, Loader};
use rowgate_core::{
    Contract, ContractError,
    contract::{Node, NodeValue, Variables},
};
use rowgate_io::FileResolver;

use crate::{
    pipeline::{
        Pipeline,
        access::{AccessKind, PlannedAccess},
        context::StageContext,
        dataset::Dataset,
        requirement::{Requirement, Requirements},
        template::{Template, parse_placeholder},
        value::Json,
    },
    store::{Origin, Store, StoreLoader},
};

/// The context in which the names and paths in a pipeline's file are resolved.
pub struct ParseContext<'a> {
    pub loader: &'a Loader,
    pub origin: &'a Origin,
    pub store: Option<&'a Store>,
}

impl ParseContext<'_> {
    /// Parses `node`, which is an inline contract, the name of a stored one, or a path.
    pub(super) fn load_contract(&self, node: &Node) -> Result<Contract, Error> {
        if let NodeValue::Scalar(_) = node.value {
            return self.loader.resolve_contract(node.text()?, self.origin, self.store);
        }
        Ok(rowgate_interop::parse_contract(node.clone(), &self.loader.variables, &FileResolver)?)
    }
}

/// Like [`ParseContext::load_contract`], with the variables of a running stage.
pub fn load_stage_contract(node: &Node, context: &StageContext) -> Result<Contract, Error> {
    let Pipeline { origin, store, .. } = context.pipeline();
    let loader = context.create_loader();
    ParseContext { loader: &loader, origin, store: store.as_ref() }.load_contract(node)
}

/// The `config` of one stage.
pub struct Config<'a> {
    pub node: &'a Node,
    /// Receives the stage's requirements.
    pub requirements: &'a mut Requirements,
    pub context: &'a ParseContext<'a>,
}

impl<'a> Config<'a> {
    /// Returns the value of the first of `keys` that is present. The first key is the canonical
    /// one, and the others are its aliases.
    pub(super) fn require_any(&self, keys: &[&str]) -> Result<&'a Node, ContractError> {
        match keys.iter().find_map(|key| self.node.get(key)) {
            Some(node) => Ok(node),
            None => self.node.require(keys[0]),
        }
    }

    pub(super) fn parse_flag(&self, key: &str, default: bool) -> Result<bool, ContractError> {
        self.node.get_non_null(key).map_or(Ok(default), Node::parse_bool)
    }

    /// Compiles the value that [`Self::require_any`] returns for `keys`.
    pub(super) fn parse_template(&mut self, keys: &[&str]) -> Result<Template, ContractError> {
        Template::compile(self.require_any(keys)?, self.requirements)
    }

    /// Compiles `node`, if there is one.
    pub(super) fn parse_optional_template(
        &mut self,
        node: Option<&Node>,
    ) -> Result<Option<Template>, ContractError> {
        node.map(|node| Template::compile(node, self.requirements)).transpose()
    }

    /// Returns the text of a location or of SQL. It may contain `${NAME}` but no template, because
    /// a template could inject data into it.
    pub(super) fn parse_text(&mut self, node: &Node) -> Result<String, ContractError> {
        let text = node.text()?;
        let is_template = text.contains("{{")
            && ["stages.", "upstream.", "input", "variables."]
                .iter()
                .any(|name| text.contains(name));
        if is_template {
            return Err(node
                .error("a location or SQL does not support templates")
                .with_help("set a variable with `variable_set`, and write ${NAME}"));
        }

        for (_, name) in Variables::find_references(text) {
            let span = node.span.narrow_to_word(name);
            self.requirements.add(Requirement::Substitution(name.to_owned()), span);
        }
        Ok(text.to_owned())
    }

    pub(super) fn parse_optional_text(
        &mut self,
        key: &str,
    ) -> Result<Option<String>, ContractError> {
        self.node.get_non_null(key).map(|node| self.parse_text(node)).transpose()
    }

    /// Parses a location, and declares an access of this `kind` to it.
    pub(super) fn parse_location(
        &mut self,
        node: &Node,
        kind: AccessKind,
    ) -> Result<String, ContractError> {
        let template = self.parse_text(node)?;
        self.declare_access(kind, &template, node);
        Ok(template)
    }

    /// Parses the location under `key`, if there is one, and declares a write to it.
    pub(super) fn parse_optional_output(
        &mut self,
        key: &str,
    ) -> Result<Option<String>, ContractError> {
        let node = self.node.get_non_null(key);
        node.map(|node| self.parse_location(node, AccessKind::Write)).transpose()
    }

    /// Parses `node` as a location if it is a string with no placeholder, and else as a template.
    pub(super) fn parse_source(&mut self, node: &Node) -> Result<DataSource, ContractError> {
        match &node.value {
            NodeValue::Scalar(scalar) if parse_placeholder(&scalar.text).is_none() => {
                self.parse_location(node, AccessKind::Read).map(DataSource::Location)
            }
            _ => Template::compile(node, self.requirements).map(DataSource::Value),
        }
    }

    /// Declares a read of the file that `node` names, unless the contract or schema is inline.
    pub(super) fn declare_definition_file(&mut self, node: &Node) {
        if let NodeValue::Scalar(scalar) = &node.value {
            self.declare_access(AccessKind::Read, &scalar.text, node);
        }
    }

    fn declare_access(&mut self, kind: AccessKind, template: &str, node: &Node) {
        let access = PlannedAccess::from_definition(kind, template, self.context.origin);
        self.requirements.add(Requirement::Access(access), node.span.clone());
    }
}

/// The records that a stage reads.
pub enum DataSource {
    /// A location whose variables are not yet expanded.
    Location(String),
    /// A template that evaluates to a data set, a list of records or one record.
    Value(Template),
}

impl DataSource {
    /// Evaluates the source for a running stage.
    pub fn resolve_dataset(&self, context: &StageContext) -> Result<Arc<Dataset>, Error> {
        let value = match self {
            Self::Location(template) => {
                return Ok(Arc::new(Dataset::from_location(context.resolve_location(template)?)));
            }
            Self::Value(template) => context.render_template(template)?,
        };

        if let Some(Json::Dataset(_)) = value.get("clean") {
            return Err(Error::InvalidUsage(
                "expected records, but the template is the whole output of a `check` stage; add \
                 `.clean` or `.rejects`"
                    .to_owned(),
            ));
        }
        if !matches!(value, Json::List(_) | Json::Object(..) | Json::Dataset(_)) {
            return Err(Error::InvalidUsage(format!(
                "expected records, but the template evaluated to a value of type {}",
                value.type_name()
            )));
        }
        context.convert_to_dataset(&value)
    }
}
