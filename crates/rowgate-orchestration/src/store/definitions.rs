//! Connections, validations and actions, stored with one column for each key.
//!
//! Users may also insert these rows with SQL, so a row is not necessarily a valid definition.

use std::path::Path;

use rowgate::Error;
use rowgate_core::{
    ContractError, SourceFile,
    contract::{Node, NodeValue, Variables},
    formatting::format_json_value,
};
use rowgate_io::JsonRow;
use serde_json::Value;

use super::{Origin, Store};

/// The column that holds [`Origin::directory`].
const DIRECTORY_COLUMN: &str = "folder";

/// The columns that may hold a list or a mapping, as JSON or YAML.
const STRUCTURED_COLUMNS: &[&str] = &[
    "measures",
    "group_by",
    "key",
    "map",
    "ignore",
    "tolerance",
    "on_pass",
    "on_fail",
    "command",
    "sql",
    "vars",
];

/// A kind of definition that has its own table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DefinitionKind {
    /// A named database URL.
    Connection,
    /// A source-to-target validation.
    Validation,
    /// An action. Several actions may share a code.
    Action,
}

impl DefinitionKind {
    /// Returns the name of the kind in messages and results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connection => "connection",
            Self::Validation => "validation",
            Self::Action => "action",
        }
    }

    /// Returns the column, and the key of the definition, that identifies it.
    pub fn key_column(self) -> &'static str {
        match self {
            Self::Connection => "name",
            Self::Validation | Self::Action => "code",
        }
    }

    fn table_name(self) -> &'static str {
        match self {
            Self::Connection => "etl_connections",
            Self::Validation => "etl_validations",
            Self::Action => "etl_actions",
        }
    }
}

/// A row of a definition table, converted back to the mapping that a file would contain.
#[derive(Clone)]
pub struct StoredDefinition {
    /// The definition's keys and values.
    pub node: Node,
    /// The directory and default variables of the file that declared it.
    pub origin: Origin,
}

impl StoredDefinition {
    /// Returns `overrides` with the definition's defaults added, and marks each variable that the
    /// definition references as used.
    pub fn resolve_variables(&self, overrides: &Variables) -> Result<Variables, ContractError> {
        overrides.mark_template_variables_used(&self.node.to_json());
        self.origin.resolve_variables(overrides)
    }
}

impl Store {
    /// Returns the definitions whose name or code is `key`. Actions are in execution order.
    pub(crate) fn find_definitions(
        &self,
        kind: DefinitionKind,
        key: &str,
    ) -> Result<Vec<StoredDefinition>, Error> {
        let local_matches: Vec<_> = self
            .iter_local_definitions(kind)
            .filter(|(local_key, _)| *local_key == key)
            .map(|(_, definition)| definition.clone())
            .collect();
        if !local_matches.is_empty() {
            return Ok(local_matches);
        }

        let table = kind.table_name();
        let key_column = kind.key_column();
        let order = if kind == DefinitionKind::Action { "order by id" } else { "" };
        let statement = format!("select * from {table} where {key_column} = $1 {order}");
        let rows = self.query_rows(&statement, &[Some(key)])?;
        rows.iter().map(|row| self.parse_definition_row(kind, row)).collect()
    }

    /// Like [`Self::find_definitions`], but fails with a suggestion if there are none.
    pub(crate) fn require_definitions(
        &self,
        kind: DefinitionKind,
        key: &str,
    ) -> Result<Vec<StoredDefinition>, Error> {
        let definitions = self.find_definitions(kind, key)?;
        if definitions.is_empty() {
            let known_keys = self.list_definition_keys(kind)?;
            let error = ContractError::new(format!("there is no {} `{key}`", kind.as_str()))
                .with_suggestion(key, known_keys.iter().map(String::as_str));
            return Err(error.into());
        }
        Ok(definitions)
    }

    /// Returns the validation whose code is `code`, or fails if there is none.
    pub(crate) fn require_validation(&self, code: &str) -> Result<StoredDefinition, Error> {
        Ok(self.require_definitions(DefinitionKind::Validation, code)?.remove(0))
    }

    /// Returns the distinct names or codes of the stored and local definitions, sorted.
    pub(crate) fn list_definition_keys(&self, kind: DefinitionKind) -> Result<Vec<String>, Error> {
        let mut keys = self.list_column_values(kind, kind.key_column())?;
        keys.extend(self.iter_local_definitions(kind).map(|(key, _)| key.to_owned()));
        keys.sort();
        keys.dedup();
        Ok(keys)
    }

    /// Returns the distinct non-null values of a text `column` in the table of `kind`.
    pub(crate) fn list_column_values(
        &self,
        kind: DefinitionKind,
        column: &str,
    ) -> Result<Vec<String>, Error> {
        let statement = format!("select distinct {column} from {}", kind.table_name());
        let rows = self.query_rows(&statement, &[])?;
        Ok(rows.iter().filter_map(|row| row[column].as_str()).map(str::to_owned).collect())
    }

    /// Returns a store on the same connection, in which `definitions` override the stored ones of
    /// the same names. They are not written to the database.
    pub(crate) fn with_local_definitions(
        self,
        definitions: Vec<(DefinitionKind, StoredDefinition)>,
    ) -> Self {
        Self { local_definitions: definitions.into(), ..self }
    }

    /// Inserts `definition`, which was declared in the file at the stored path `file` with the
    /// given `default_variables`.
    pub(crate) fn insert_definition(
        &self,
        kind: DefinitionKind,
        definition: &Node,
        file: &str,
        default_variables: Option<&Node>,
    ) -> Result<(), Error> {
        let mut values = Vec::new();
        for entry in definition.entries()? {
            values.push((entry.key.as_str(), to_column_text(&entry.value)));
        }
        let directory = Path::new(file).parent().map(|path| path.to_string_lossy().into_owned());
        values.push(("vars", default_variables.and_then(to_column_text)));
        values.push((DIRECTORY_COLUMN, directory));

        let columns: Vec<_> = values.iter().map(|(name, text)| (*name, text.as_deref())).collect();
        self.insert_row(kind.table_name(), &columns)?;
        Ok(())
    }

    /// Deletes the definitions whose name or code is `key`.
    pub(crate) fn delete_definitions(&self, kind: DefinitionKind, key: &str) -> Result<(), Error> {
        let table = kind.table_name();
        let key_column = kind.key_column();
        let statement =
            format!("delete from {table} where {key_column} = $1 returning {key_column}");
        self.query_rows(&statement, &[Some(key)])?;
        Ok(())
    }

    /// Iterates over the local definitions of `kind`, each with its name or code.
    fn iter_local_definitions(
        &self,
        kind: DefinitionKind,
    ) -> impl Iterator<Item = (&str, &StoredDefinition)> {
        self.local_definitions.iter().filter(move |(local_kind, _)| *local_kind == kind).filter_map(
            move |(_, definition)| {
                let key = definition.node.get(kind.key_column())?.text().ok()?;
                Some((key, definition))
            },
        )
    }

    fn parse_definition_row(
        &self,
        kind: DefinitionKind,
        row: &JsonRow,
    ) -> Result<StoredDefinition, Error> {
        let table = kind.table_name();
        let mut entries = Vec::new();
        for (column, value) in row {
            let column = column.as_str();
            if value.is_null() || ["id", DIRECTORY_COLUMN].contains(&column) {
                continue;
            }
            let text = format_json_value(value);
            if text.trim().is_empty() {
                continue;
            }

            let name = format!("{table}.{column}");
            let is_structured =
                STRUCTURED_COLUMNS.contains(&column) && text.trim_start().starts_with(['[', '{']);
            let node = if is_structured {
                Node::parse(SourceFile { name, text })?
            } else {
                Node::from_text(&name, &text)
            };
            entries.push((column, node));
        }

        let key = row.get(kind.key_column()).and_then(Value::as_str).unwrap_or_default();
        let mut node = Node::from_text(table, key).with_map(entries);
        let origin = Origin {
            directory: self.resolve_stored_path(row.get(DIRECTORY_COLUMN)),
            default_variables: node.get("vars").cloned(),
        };
        node.remove("vars");
        Ok(StoredDefinition { node, origin })
    }
}

/// Converts `node` to the text of a column: a scalar verbatim, and a list or mapping as JSON.
fn to_column_text(node: &Node) -> Option<String> {
    if node.is_null() {
        return None;
    }
    Some(format_json_value(&to_verbatim_json(node)))
}

/// Converts `node` to JSON in which every scalar is a string, which preserves `007` and `True`.
fn to_verbatim_json(node: &Node) -> Value {
    match &node.value {
        NodeValue::Scalar(scalar) => scalar.text.clone().into(),
        NodeValue::List(items) => items.iter().map(to_verbatim_json).collect(),
        NodeValue::Map(entries) => entries
            .iter()
            .map(|entry| (entry.key.clone(), to_verbatim_json(&entry.value)))
            .collect(),
    }
}

/// Parses a list, or comma-separated text. A comma in brackets or quotes is not a separator.
pub fn parse_list(node: &Node) -> Result<Vec<String>, ContractError> {
    // YAML splits `[round(x, 2)]` at the comma, so join the items before splitting them again.
    let text = node.items().iter().map(Node::template).collect::<Result<Vec<_>, _>>()?.join(", ");

    let mut depth = 0;
    let mut open_quote = None;
    let items = text.split(|character: char| {
        match (open_quote, character) {
            (None, '\'' | '"' | '`') => open_quote = Some(character),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth -= 1,
            (Some(quote), _) if quote == character => open_quote = None,
            _ => {}
        }
        character == ',' && depth <= 0 && open_quote.is_none()
    });
    Ok(items.map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
}
