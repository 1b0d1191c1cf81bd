//! Loads contracts that may be in the store.

use rowgate::{Error, Loader};
use rowgate_core::{Contract, SourceFile, contract::Node};
use rowgate_io::FileResolver;

use super::{DocumentKind, Origin, Store};

/// Extends [`Loader`] with the contracts, components and schemas of a [`Store`].
pub trait StoreLoader {
    /// Parses the contract file at `location`, or else the stored contract or component of that
    /// name.
    fn load_contract(&self, location: &str, store: Option<&Store>) -> Result<Contract, Error>;

    /// Returns the text that [`Self::load_contract`] parses.
    fn read_source(&self, location: &str, store: Option<&Store>) -> Result<SourceFile, Error>;

    /// Returns the stored contract or component called `name`, as the text of a contract.
    fn find_stored_contract(name: &str, store: &Store) -> Result<Option<SourceFile>, Error>;

    /// Returns the text of a contract that holds `component` and the stored schema that it
    /// references.
    fn bundle_stored_schema(component: SourceFile, store: &Store) -> Result<SourceFile, Error>;

    /// Parses the stored contract called `name`, or else the file `name` relative to `origin`.
    fn resolve_contract(
        &self,
        name: &str,
        origin: &Origin,
        store: Option<&Store>,
    ) -> Result<Contract, Error>;

    /// Parses one validation component, whose `schema_ref` may be in `schemas` or in `store`.
    fn parse_component(
        &self,
        component: &Node,
        schemas: &[Node],
        store: Option<&Store>,
    ) -> Result<Contract, Error>;
}

impl StoreLoader for Loader {
    fn load_contract(&self, location: &str, store: Option<&Store>) -> Result<Contract, Error> {
        self.parse_contract(&self.read_source(location, store)?, &FileResolver)
    }

    fn read_source(&self, location: &str, store: Option<&Store>) -> Result<SourceFile, Error> {
        self.read_file_or_stored(location, |name| match store {
            Some(store) => Self::find_stored_contract(name, store),
            None => Ok(None),
        })
    }

    fn find_stored_contract(name: &str, store: &Store) -> Result<Option<SourceFile>, Error> {
        if let Some(contract) = store.find_document_source(DocumentKind::Contract, name)? {
            return Ok(Some(contract));
        }
        let component = store.find_document_source(DocumentKind::Component, name)?;
        component.map(|component| Self::bundle_stored_schema(component, store)).transpose()
    }

    fn bundle_stored_schema(component: SourceFile, store: &Store) -> Result<SourceFile, Error> {
        let name = component.name.clone();
        let bundle = bundle_schemas(&Node::parse(component)?, &[], Some(store))?;
        Ok(SourceFile { name, text: bundle.to_json() })
    }

    fn resolve_contract(
        &self,
        name: &str,
        origin: &Origin,
        store: Option<&Store>,
    ) -> Result<Contract, Error> {
        if let Some(store) = store
            && store.find_document_source(DocumentKind::Contract, name)?.is_some()
        {
            return self.load_contract(name, Some(store));
        }
        self.read_contract(&origin.resolve_path(name, &self.variables))
    }

    fn parse_component(
        &self,
        component: &Node,
        schemas: &[Node],
        store: Option<&Store>,
    ) -> Result<Contract, Error> {
        let bundle = bundle_schemas(component, schemas, store)?;
        Ok(rowgate_interop::import_components(&bundle, &self.variables)?)
    }
}

/// Builds a mapping of `component`, `schemas` and the stored schema that `component` references.
fn bundle_schemas(
    component: &Node,
    schemas: &[Node],
    store: Option<&Store>,
) -> Result<Node, Error> {
    let mut schemas = schemas.to_vec();
    if let Some(store) = store
        && let Some(reference) = component.get("config").and_then(|config| config.get("schema_ref"))
        && let Some(source) = store.find_document_source(DocumentKind::Schema, reference.text()?)?
    {
        let document = Node::parse(source)?;
        let schema = document.require("schema")?.clone();
        schemas.push(document.with_map([("slug", reference.clone()), ("schema", schema)]));
    }

    let schemas = component.with_list(schemas);
    Ok(component.with_map([("validations", component.clone()), ("schemas", schemas)]))
}
