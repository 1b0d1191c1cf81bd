//! Creates or replaces one document, for the HTTP API and the Python API.

use rowgate::{Error, Loader};
use rowgate_core::{Contract, SourceFile, contract::Node, rules::JsonSchema};
use rowgate_io::FileResolver;

use crate::{
    definitions::ignore_unresolved_variable,
    pipeline::Pipeline,
    store::{Document, DocumentKind, DocumentRow, Store, StoreLoader},
    trigger::Trigger,
};

/// Validates `text`, which is YAML or JSON, and stores it as a document of `kind`.
///
/// `replaces` is the name or id of a document to replace, whose id is kept. If it is `None`, a
/// new document is created. Fails if another document has the same name or id.
pub fn save_document(
    store: &mut Store,
    kind: DocumentKind,
    text: &str,
    replaces: Option<&str>,
    loader: &Loader,
) -> Result<Document, Error> {
    store.transaction(|store| {
        let previous = replaces.map(|name| store.get_document(kind, name)).transpose()?;
        let file_name = match &previous {
            Some(previous) => previous.to_source_file().name,
            None => kind.as_str().to_owned(),
        };
        let root = Node::parse(SourceFile { name: file_name.clone(), text: text.to_owned() })?;
        let name = choose_name(kind, &root, previous.as_ref())?;
        let id = choose_id(kind, &root, previous.as_ref())?;

        if let Some(previous) = &previous {
            // References to the previous name stay valid if that name is also the id.
            if previous.name != name && id.as_ref() != Some(&previous.name) {
                store.ensure_unreferenced(kind, &[&previous.name])?;
            }
            store.delete_document_row(kind, &previous.name)?;
        }
        ensure_name_available(store, kind, name)?;
        if let Some(id) = &id {
            ensure_name_available(store, kind, id)?;
        }
        ignore_unresolved_variable(validate_document(store, kind, &root, loader))?;

        let working_directory =
            std::env::current_dir().and_then(|path| path.canonicalize()).unwrap_or_default();
        let file = store.to_stored_path(&working_directory.join(file_name));
        store.upsert_document(&DocumentRow { kind, name, id: id.as_deref(), text, file: &file })?;
        store.get_document(kind, name)
    })
}

/// Returns the name in `root`, or else the name of the `previous` version.
fn choose_name<'a>(
    kind: DocumentKind,
    root: &'a Node,
    previous: Option<&'a Document>,
) -> Result<&'a str, Error> {
    let key = if kind == DocumentKind::Contract { "name" } else { "slug" };
    let pipeline_name = root.get("name").filter(|_| root.get("stages").is_some());
    let name = match (root.get(key).or(pipeline_name), previous) {
        (Some(name), _) => name.text()?,
        (None, Some(previous)) => &previous.name,
        (None, None) => root.require(key)?.text()?,
    };

    if name.trim().is_empty() || name.contains('\0') {
        let message = format!("the `{key}` must not be empty or contain a null character");
        return Err(root.error(message).into());
    }
    Ok(name)
}

/// Returns the id of the `previous` version, or else the id in `root`, or else a new UUID.
/// Contracts have no id.
fn choose_id(
    kind: DocumentKind,
    root: &Node,
    previous: Option<&Document>,
) -> Result<Option<String>, Error> {
    let declared_id = root.get_non_null("id").map(Node::text).transpose()?;
    if kind == DocumentKind::Contract {
        return Ok(None);
    }
    Ok(Some(match (previous, declared_id) {
        (Some(previous), _) => previous.id.clone(),
        (None, Some(id)) => id.to_owned(),
        (None, None) => uuid::Uuid::new_v4().to_string(),
    }))
}

fn ensure_name_available(store: &Store, kind: DocumentKind, name: &str) -> Result<(), Error> {
    if store.find_document_source(kind, name)?.is_some() {
        return Err(Error::InvalidUsage(format!(
            "the {} `{name}` already exists; update it, or choose another name",
            kind.display_name()
        )));
    }
    Ok(())
}

/// Compiles the document whose root node is `root`, and discards the result.
fn validate_document(
    store: &Store,
    kind: DocumentKind,
    root: &Node,
    loader: &Loader,
) -> Result<(), Error> {
    let source: &SourceFile = &root.span.file;
    match kind {
        DocumentKind::Contract => {
            validate_contract(loader.parse_contract(source, &FileResolver)?, loader)?;
        }
        DocumentKind::Component => {
            validate_contract(loader.parse_component(root, &[], Some(store))?, loader)?;
        }
        DocumentKind::Schema => {
            JsonSchema::from_node(root.require("schema")?, &loader.build_host().resolver)?;
        }
        DocumentKind::CodeBlock => {
            Pipeline::from_code_block(root, loader, Some(store))?;
        }
        DocumentKind::Workflow => {
            Trigger::from_node(root)?;
            Pipeline::from_file(source.clone(), loader, Some(store))?;
        }
    }
    Ok(())
}

fn validate_contract(mut contract: Contract, loader: &Loader) -> Result<(), Error> {
    // Skip Python rules: their module may not exist yet, or only on the machine that runs them.
    contract.rules.retain(|rule| rule.node.get("python").is_none());
    loader.compile(contract)?;
    Ok(())
}
