//! Redacts the secrets in a stored definition before it is sent to a client.

use std::{cmp::Reverse, collections::HashSet, ops::Range};

use rowgate::{SourceFile, Variables};
use rowgate_core::{
    contract::{Node, NodeValue},
    is_credential_offset, redact_credentials,
};

const MASK: &str = "***hidden***";

/// The substrings of a setting's lowercase name that mark it as a secret.
const SECRET_NAME_PARTS: &[&str] =
    &["pass", "pwd", "secret", "token", "key", "credential", "hook", "auth"];

/// The keys whose values are settings, which users name freely.
const SETTINGS_KEYS: &[&str] = &["vars", "config", "trigger_config"];

/// The keys among settings whose values describe data, so that their names are those of fields.
const SCHEMA_KEYS: &[&str] = &["schema", "fields", "contract"];

/// Returns the text of `file` with its secrets masked.
///
/// Secrets are the passwords in URLs, webhook URLs, the variables that are used as either, and the
/// settings whose names suggest a secret. Text that cannot be parsed is masked entirely.
pub fn redact_secrets(file: SourceFile) -> String {
    let mut text = file.text.clone();
    let Ok(root) = Node::parse(file) else { return MASK.to_owned() };

    // Replace from the end, so that the earlier ranges stay valid.
    let mut char_ranges = find_secrets(&root);
    char_ranges.sort_by_key(|range| Reverse(range.start));
    char_ranges.dedup();
    for char_range in char_ranges {
        let start = to_byte_offset(&text, char_range.start);
        let end = to_byte_offset(&text, char_range.end);
        // The range of a block scalar includes its final line break, which must remain.
        let length = text[start..end].trim_end().len();
        text.replace_range(start..start + length, &format!("\"{MASK}\""));
    }

    // Code blocks may contain URLs too.
    redact_credentials(&text)
}

/// Returns the 1-based number of the first line that contains a mask from [`redact_secrets`].
pub fn find_masked_line(text: &str) -> Option<usize> {
    let index = text.lines().position(|line| {
        let has_masked_url = line.contains("*@") && line.contains("://");
        has_masked_url || [MASK, "password=*", "secret=*"].iter().any(|mask| line.contains(mask))
    })?;
    Some(index + 1)
}

fn to_byte_offset(text: &str, char_index: usize) -> usize {
    text.char_indices().nth(char_index).map_or(text.len(), |(offset, _)| offset)
}

/// Returns the character range of each secret value in `root`. A range may occur more than once.
fn find_secrets(root: &Node) -> Vec<Range<usize>> {
    let mut finder = SecretFinder::default();
    // Iterate to a fixed point: a variable may be defined before its use, or from another variable.
    loop {
        let variable_count = finder.secret_variables.len();
        finder.visit_node(root, NodeContext::default());
        if finder.secret_variables.len() == variable_count {
            return finder.char_ranges;
        }
    }
}

/// The context that the enclosing keys imply for a node.
#[derive(Clone, Copy, Default)]
struct NodeContext {
    is_secret: bool,
    /// Whether a key's name indicates if its value is secret. Outside settings, a key is the name of
    /// a field or one of Rowgate's own keys.
    is_in_settings: bool,
}

#[derive(Default)]
struct SecretFinder {
    /// The variables that are referenced where a secret belongs.
    secret_variables: HashSet<String>,
    char_ranges: Vec<Range<usize>>,
}

impl SecretFinder {
    fn visit_node(&mut self, node: &Node, context: NodeContext) {
        match &node.value {
            NodeValue::Scalar(scalar) => self.visit_scalar(node, &scalar.text, context),
            NodeValue::List(items) => {
                for item in items {
                    self.visit_node(item, context);
                }
            }
            NodeValue::Map(entries) => {
                for entry in entries {
                    self.visit_entry(node, &entry.key, &entry.value, context);
                }
            }
        }
    }

    fn visit_scalar(&mut self, node: &Node, text: &str, context: NodeContext) {
        for (offset, name) in Variables::find_references(text) {
            if context.is_secret || is_credential_offset(text, offset) {
                self.secret_variables.insert(name.to_owned());
            }
        }

        let is_variable = text.starts_with("${") && text.find('}') == Some(text.len() - 1);
        let is_secret_literal = context.is_secret && !is_variable && !node.is_null();
        let has_password = !text.contains(['\n', '$']) && redact_credentials(text) != text;
        if is_secret_literal || has_password {
            self.char_ranges.push(node.span.char_range.clone());
        }
    }

    fn visit_entry(&mut self, parent: &Node, key: &str, value: &Node, context: NodeContext) {
        let is_secret_entry = match key {
            "webhook" => value.text().is_ok_and(|url| url.contains("://") || url.contains("${")),
            // In a stage's `config`, `key` lists columns. It is secret only as a variable.
            "key" => self.secret_variables.contains(key),
            // `variable_set` has the name and the value of a variable in separate entries.
            "value" => {
                let name = parent.get("name").and_then(|name| name.text().ok());
                context.is_in_settings && name.is_some_and(|name| self.is_secret_name(name))
            }
            _ => context.is_in_settings && self.is_secret_name(key),
        };
        if key == "vars" && value.get("key").is_some() {
            self.secret_variables.insert("key".to_owned());
        }

        let value_context = NodeContext {
            is_secret: context.is_secret || is_secret_entry,
            is_in_settings: SETTINGS_KEYS.contains(&key)
                || (context.is_in_settings && !SCHEMA_KEYS.contains(&key)),
        };
        self.visit_node(value, value_context);
    }

    fn is_secret_name(&self, name: &str) -> bool {
        let lowercase_name = name.to_lowercase();
        self.secret_variables.contains(name)
            || SECRET_NAME_PARTS.iter().any(|part| lowercase_name.contains(part))
    }
}
