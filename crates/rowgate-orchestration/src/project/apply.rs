//! `apply`: validates files of definitions, and replaces the stored definitions of the same names.

use std::{collections::HashSet, path::Path};

use indexmap::IndexMap;
use rowgate::{Error, Loader, recordable::Recordable};
use rowgate_core::{
    ContractError, SourceFile,
    contract::{Node, NodeValue, Variables, read_text},
    formatting::format_count,
    redact_credentials,
    result::Status,
};
use rowgate_io::FileResolver;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    actions::find_missing_definitions,
    definitions::{get_section, ignore_unresolved_variable, is_component, parse_definitions},
    pipeline::Pipeline,
    store::{DefinitionKind, DocumentKind, DocumentRow, Store},
    trigger::Trigger,
};

/// The top-level keys of a definitions file.
pub const FILE_KEYS: &[&str] = &[
    "$schema",
    "name",
    "description",
    "vars",
    "connections",
    "validations",
    "actions",
    "schemas",
    "code_blocks",
    "workflows",
];

/// The sections of a definitions file whose items are all documents.
const DOCUMENT_SECTIONS: [(&str, DocumentKind); 3] = [
    ("schemas", DocumentKind::Schema),
    ("code_blocks", DocumentKind::CodeBlock),
    ("workflows", DocumentKind::Workflow),
];

/// The result of [`apply_files`].
#[derive(Debug, Default, Serialize)]
pub struct Applied {
    /// The names that were stored, keyed by kind of definition.
    pub stored: IndexMap<&'static str, Vec<String>>,
    /// Warnings that did not prevent the definitions from being stored.
    pub notes: Vec<String>,
}

/// Validates the files at `locations` and stores their definitions, in one transaction.
pub fn apply_files(
    store: &mut Store,
    locations: &[String],
    variables: &Variables,
) -> Result<Applied, Error> {
    store.transaction(|store| {
        let mut applier = Applier {
            store,
            variables,
            applied: Applied::default(),
            seen_names: HashSet::new(),
            current_file: String::new(),
        };
        for location in locations {
            applier.apply_file(location)?;
        }

        // These run last, because a definition may reference one in a later file.
        applier.validate_workflows()?;
        applier.validate_chains()?;
        Ok(applier.applied)
    })
}

/// The state of one call to [`apply_files`].
struct Applier<'a> {
    store: &'a Store,
    variables: &'a Variables,
    applied: Applied,
    /// The kind and name of each definition that has been applied.
    seen_names: HashSet<(&'static str, String)>,
    /// The stored path of the file that is being applied.
    current_file: String,
}

impl Applier<'_> {
    /// Detects the kind of the file at `location` from its keys, and stores its contents.
    fn apply_file(&mut self, location: &str) -> Result<(), Error> {
        let text = read_text(location, &FileResolver).map_err(ContractError::new)?;
        let root = Node::parse(SourceFile { name: location.to_owned(), text: text.clone() })?;
        let path = Path::new(location).canonicalize().unwrap_or_else(|_| location.into());
        self.current_file = self.store.to_stored_path(&path);

        let file_stem = root.with_text(&path.file_stem().unwrap_or_default().to_string_lossy());
        let name = root.get("slug").or(root.get("name")).unwrap_or(&file_stem);
        let has_any_key = |keys: &[&str]| keys.iter().any(|key| root.get(key).is_some());

        if has_any_key(&["fields", "rules", "schema", "extends", "pipelineName"]) {
            self.apply_contract(&root, name, &text)
        } else if has_any_key(&["nodes", "stages"]) {
            Trigger::from_node(&root)?;
            self.store_document(DocumentKind::Workflow, name, root.get("id"), &text)
        } else if has_any_key(&["rule_type", "validator_ref"])
            || matches!(root.value, NodeValue::List(_))
        {
            for component in root.items() {
                self.apply_nested_document(DocumentKind::Component, component)?;
            }
            Ok(())
        } else {
            self.apply_definitions_file(&root)
        }
    }

    fn apply_contract(
        &mut self,
        root: &Node,
        default_name: &Node,
        text: &str,
    ) -> Result<(), Error> {
        let parsed = rowgate_interop::parse_contract(root.clone(), self.variables, &FileResolver);
        let contract_name = ignore_unresolved_variable(parsed)?.and_then(|contract| contract.name);
        let name = match contract_name {
            // `#` selects one object of a document in another standard, which has its own name.
            Some(name) if root.span.file.name.contains('#') => default_name.with_text(&name),
            _ => default_name.clone(),
        };
        self.store_document(DocumentKind::Contract, &name, None, text)
    }

    fn apply_definitions_file(&mut self, root: &Node) -> Result<(), Error> {
        root.validate_keys(FILE_KEYS)?;

        for (kind, definition) in parse_definitions(root)? {
            if let Some(url) = definition.get("url") {
                self.warn_about_literal_password(url.text()?);
            }
            self.store_definition(kind, &definition, root.get("vars"))?;
        }
        for validation in get_section(root, "validations") {
            if is_component(validation) {
                self.apply_nested_document(DocumentKind::Component, validation)?;
            }
        }
        for (section, kind) in DOCUMENT_SECTIONS {
            for document in get_section(root, section) {
                self.apply_nested_document(kind, document)?;
            }
        }
        Ok(())
    }

    fn warn_about_literal_password(&mut self, url: &str) {
        let redacted_url = redact_credentials(url);
        if redacted_url != url && !url.contains("${") {
            self.applied.notes.push(format!(
                "the password in {redacted_url} is stored as plain text; write ${{NAME}} to keep \
                 it out of the store"
            ));
        }
    }

    /// Stores an item of a list as a document of its own, under its `slug`.
    fn apply_nested_document(&mut self, kind: DocumentKind, node: &Node) -> Result<(), Error> {
        if kind == DocumentKind::Component {
            ignore_unresolved_variable(rowgate_interop::import_components(node, self.variables))?;
        } else if kind == DocumentKind::Workflow {
            Trigger::from_node(node)?;
        }
        self.store_document(kind, node.require("slug")?, node.get("id"), &node.to_json())
    }

    fn store_document(
        &mut self,
        kind: DocumentKind,
        name: &Node,
        id: Option<&Node>,
        text: &str,
    ) -> Result<(), Error> {
        if !self.register_name(kind.as_str(), name.text()?) {
            return Err(build_duplicate_error(kind.as_str(), name));
        }
        self.store.upsert_document(&DocumentRow {
            kind,
            name: name.text()?,
            id: id.map(Node::text).transpose()?,
            text,
            file: &self.current_file,
        })
    }

    fn store_definition(
        &mut self,
        kind: DefinitionKind,
        definition: &Node,
        default_variables: Option<&Node>,
    ) -> Result<(), Error> {
        let key = definition.require(kind.key_column())?;
        if self.register_name(kind.as_str(), key.text()?) {
            self.store.delete_definitions(kind, key.text()?)?;
        } else if kind != DefinitionKind::Action {
            return Err(build_duplicate_error(kind.as_str(), key));
        }
        self.store.insert_definition(kind, definition, &self.current_file, default_variables)
    }

    /// Adds `name` to the result. Returns false if a definition of this `kind` already has it.
    fn register_name(&mut self, kind: &'static str, name: &str) -> bool {
        let is_new = self.seen_names.insert((kind, name.to_owned()));
        if is_new {
            self.applied.stored.entry(kind).or_default().push(name.to_owned());
        }
        is_new
    }

    /// Compiles each workflow that has been applied.
    fn validate_workflows(&self) -> Result<(), Error> {
        let Some(names) = self.applied.stored.get(DocumentKind::Workflow.as_str()) else {
            return Ok(());
        };
        let loader = Loader { variables: self.variables.clone(), ..Loader::default() };
        for name in names {
            if let Some(source) = self.store.find_document_source(DocumentKind::Workflow, name)? {
                ignore_unresolved_variable(Pipeline::from_file(source, &loader, Some(self.store)))?;
            }
        }
        Ok(())
    }

    /// Fails if the stored validations and actions form a cycle, and adds a note for each code that
    /// they reference and the store lacks.
    fn validate_chains(&mut self) -> Result<(), Error> {
        let validations = self.store.list_definition_keys(DefinitionKind::Validation)?;
        let actions = self.store.list_definition_keys(DefinitionKind::Action)?;
        for error in find_missing_definitions(self.store, &validations, &actions)? {
            self.applied.notes.push(format!("{} yet", error.message));
        }
        Ok(())
    }
}

fn build_duplicate_error(kind: &str, name: &Node) -> Error {
    let message = format!("the {kind} `{}` is defined twice", name.text().unwrap_or_default());
    name.error(message).with_help("rename or remove one of the definitions").into()
}

impl Recordable for Applied {
    fn status(&self) -> Status {
        Status::Passed
    }

    fn summary(&self) -> String {
        if self.stored.is_empty() {
            return "nothing".to_owned();
        }
        let counts: Vec<_> = self
            .stored
            .iter()
            .map(|(kind, names)| format_count(names.len() as u64, &kind.replace('_', " ")))
            .collect();
        counts.join(", ")
    }

    fn counts(&self) -> Value {
        json!({"stored": self.stored})
    }
}
