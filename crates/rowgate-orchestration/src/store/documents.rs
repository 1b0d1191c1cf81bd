//! Contracts, components, schemas, code blocks and workflows, each stored as one text.

use rowgate::Error;
use rowgate_core::{
    SourceFile,
    contract::{Node, NodeValue},
};
use rowgate_io::JsonRow;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Store;

/// A kind of definition that is stored as text in `etl_definitions`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DocumentKind {
    /// A data contract.
    Contract,
    /// A validation component: one rule with a slug, which a workflow node can reference.
    Component,
    /// A JSON Schema that a component can reference.
    Schema,
    /// A code block that a workflow node can reference.
    CodeBlock,
    /// A pipeline or a workflow.
    Workflow,
}

impl DocumentKind {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::Contract, Self::Component, Self::Schema, Self::CodeBlock, Self::Workflow];

    /// Returns the value of the `kind` column.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Contract => "contract",
            Self::Component => "component",
            Self::Schema => "schema",
            Self::CodeBlock => "code_block",
            Self::Workflow => "workflow",
        }
    }

    /// Returns the name of the kind in messages.
    pub fn display_name(self) -> &'static str {
        match self {
            Self::Component => "validation",
            Self::CodeBlock => "code block",
            Self::Contract | Self::Schema | Self::Workflow => self.as_str(),
        }
    }

    /// Returns the key with which other documents reference one of this kind.
    fn reference_key(self) -> Option<&'static str> {
        match self {
            Self::Component | Self::CodeBlock => Some("component_ref"),
            Self::Schema => Some("schema_ref"),
            Self::Contract => Some("contract"),
            Self::Workflow => None,
        }
    }
}

/// A stored document.
#[derive(Debug, Clone, Serialize)]
pub struct Document {
    /// The document's id, or its name if it was applied without an id.
    pub id: String,
    /// The document's name or slug.
    pub name: String,
    /// The YAML or JSON source, verbatim.
    pub text: String,
    /// `text` as JSON, or `None` if it cannot be parsed.
    pub definition: Option<Box<RawValue>>,
    /// The path that relative paths in `text` are resolved against.
    #[serde(skip)]
    file: String,
}

impl Document {
    /// Returns the text with the path of the file that it was applied from.
    pub fn to_source_file(&self) -> SourceFile {
        SourceFile { name: self.file.clone(), text: self.text.clone() }
    }
}

/// The columns of a document to write.
pub struct DocumentRow<'a> {
    pub kind: DocumentKind,
    pub name: &'a str,
    pub id: Option<&'a str>,
    pub text: &'a str,
    /// The source file, as [`Store::to_stored_path`] returns it.
    pub file: &'a str,
}

impl Store {
    /// Returns the source of the document whose name or id is `name`, if there is one.
    pub fn find_document_source(
        &self,
        kind: DocumentKind,
        name: &str,
    ) -> Result<Option<SourceFile>, Error> {
        Ok(self.find_document_row(kind, name)?.map(|row| self.decode_source_file(&row)))
    }

    /// Returns the document whose name or id is `name`, or [`Error::NotFound`].
    pub fn get_document(&self, kind: DocumentKind, name: &str) -> Result<Document, Error> {
        match self.find_document_row(kind, name)? {
            Some(row) => Ok(self.decode_document(&row)),
            None => Err(Error::NotFound(format!("there is no {} `{name}`", kind.display_name()))),
        }
    }

    /// Returns the documents of `kind`, ordered by name.
    pub fn list_documents(&self, kind: DocumentKind) -> Result<Vec<Document>, Error> {
        let statement = "select * from etl_definitions where kind = $1 order by name";
        let rows = self.query_rows(statement, &[Some(kind.as_str())])?;
        Ok(rows.iter().map(|row| self.decode_document(row)).collect())
    }

    /// Deletes the document whose name or id is `name`. Fails if another document references it.
    pub fn delete_document(&mut self, kind: DocumentKind, name: &str) -> Result<(), Error> {
        self.transaction(|store| {
            let document = store.get_document(kind, name)?;
            store.ensure_unreferenced(kind, &[&document.name, &document.id])?;
            store.delete_document_row(kind, &document.name)
        })
    }

    /// Fails if a component or a workflow references any of `names`, which identify one document.
    pub(crate) fn ensure_unreferenced(
        &self,
        kind: DocumentKind,
        names: &[&str],
    ) -> Result<(), Error> {
        let Some(reference_key) = kind.reference_key() else { return Ok(()) };
        for dependent_kind in [DocumentKind::Component, DocumentKind::Workflow] {
            for dependent in self.list_documents(dependent_kind)? {
                if let Ok(root) = Node::parse(dependent.to_source_file())
                    && references_any(&root, reference_key, names)
                {
                    return Err(Error::InvalidUsage(format!(
                        "the {} `{}` uses the {} `{}`; remove that reference first",
                        dependent_kind.display_name(),
                        dependent.name,
                        kind.display_name(),
                        names[0]
                    )));
                }
            }
        }
        Ok(())
    }

    /// Writes `row` without validating it, and replaces any document of the same kind and name.
    pub(crate) fn upsert_document(&self, row: &DocumentRow<'_>) -> Result<(), Error> {
        self.delete_document_row(row.kind, row.name)?;
        let columns = [
            ("kind", Some(row.kind.as_str())),
            ("name", Some(row.name)),
            ("alias", row.id),
            ("body", Some(row.text)),
            ("file", Some(row.file)),
        ];
        self.insert_row("etl_definitions", &columns)?;
        Ok(())
    }

    /// Deletes the document named `name`, without checking for references to it.
    pub(crate) fn delete_document_row(&self, kind: DocumentKind, name: &str) -> Result<(), Error> {
        let statement = "delete from etl_definitions where kind = $1 and name = $2 returning name";
        self.query_rows(statement, &[Some(kind.as_str()), Some(name)])?;
        Ok(())
    }

    fn find_document_row(&self, kind: DocumentKind, name: &str) -> Result<Option<JsonRow>, Error> {
        let statement = "select * from etl_definitions where kind = $1 and $2 in (name, alias)";
        Ok(self.query_rows(statement, &[Some(kind.as_str()), Some(name)])?.into_iter().next())
    }

    fn decode_source_file(&self, row: &JsonRow) -> SourceFile {
        SourceFile {
            name: self.resolve_stored_path(row.get("file")).to_string_lossy().into_owned(),
            text: row["body"].as_str().unwrap_or_default().to_owned(),
        }
    }

    fn decode_document(&self, row: &JsonRow) -> Document {
        let source = self.decode_source_file(row);
        let name = row["name"].as_str().unwrap_or_default();
        let root = Node::parse(source.clone()).ok();
        Document {
            id: row["alias"].as_str().unwrap_or(name).to_owned(),
            name: name.to_owned(),
            text: source.text,
            definition: root.and_then(|root| RawValue::from_string(root.to_json()).ok()),
            file: source.name,
        }
    }
}

/// Returns whether `node` has, at any depth, an entry `key` whose value is one of `names`.
fn references_any(node: &Node, key: &str, names: &[&str]) -> bool {
    match &node.value {
        NodeValue::Scalar(_) => false,
        NodeValue::List(items) => items.iter().any(|item| references_any(item, key, names)),
        NodeValue::Map(entries) => entries.iter().any(|entry| {
            let is_reference =
                entry.key == key && entry.value.text().is_ok_and(|name| names.contains(&name));
            is_reference || references_any(&entry.value, key, names)
        }),
    }
}
