//! `${NAME}` substitution. The precedence is the caller's value, the `vars` default, then the environment.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock, Mutex},
};

use regex::Regex;

use super::node::{Node, NodeValue};
use crate::{
    diagnostics::{ContractError, find_closest_match},
    sync::lock_mutex,
};

/// Matches `${NAME}` or its escaped form `$${NAME}`. Group 1 is the escape and group 2 the name.
pub(crate) static VARIABLE_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$)?\$\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("a valid pattern"));

type SharedNames = Arc<Mutex<BTreeSet<String>>>;

/// The values that `${NAME}` expands to. Collect it from `(name, value)` pairs.
#[derive(Debug, Clone, Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    /// The caller's variables that have not been read or declared yet. All clones share the set.
    unused_names: SharedNames,
    /// The variables that took their default, in the root document and every document it loads.
    defaulted_names: Option<SharedNames>,
}

impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let values: BTreeMap<String, String> = pairs.into_iter().collect();
        let unused_names = Arc::new(Mutex::new(values.keys().cloned().collect()));
        Self { values, unused_names, defaulted_names: None }
    }
}

impl Variables {
    /// Returns a clone whose own clones share one set of defaulted names, for a document that loads others.
    pub fn open_scope(&self) -> Self {
        let defaulted_names = Some(self.defaulted_names.clone().unwrap_or_default());
        Self { defaulted_names, ..self.clone() }
    }

    /// Adds the entries of a `vars` mapping, without overriding variables that are already set.
    pub fn add_defaults(&mut self, defaults: &Node) -> Result<(), ContractError> {
        for entry in defaults.entries()? {
            self.mark_used(&entry.key);
            if !self.values.contains_key(&entry.key) {
                let value = self.expand_for_node(&entry.value, entry.value.text()?)?;
                self.values.insert(entry.key.clone(), value);
                lock_mutex(self.defaulted_names.get_or_insert_default()).insert(entry.key.clone());
            }
        }
        Ok(())
    }

    /// Returns whether `name` took its value from a `vars` default.
    pub fn is_defaulted(&self, name: &str) -> bool {
        self.defaulted_names.as_ref().is_some_and(|names| lock_mutex(names).contains(name))
    }

    /// Excludes `name` from [`Self::reject_misspelled_names`].
    pub fn mark_used(&self, name: &str) {
        lock_mutex(&self.unused_names).remove(name);
    }

    /// Marks the variables of a `template` that is expanded only after the job has started.
    pub fn mark_template_variables_used(&self, template: &str) {
        for (_, name) in Self::find_references(template) {
            self.mark_used(name);
        }
    }

    /// Fails if a caller's variable is unused and one with a similar name took its default.
    ///
    /// Each job calls this after it has loaded its definitions, and before it reads any data.
    pub fn reject_misspelled_names(&self) -> Result<(), ContractError> {
        let Some(defaulted_names) = &self.defaulted_names else { return Ok(()) };
        let defaulted_names = lock_mutex(defaulted_names);
        for unused in lock_mutex(&self.unused_names).iter() {
            let candidates = defaulted_names.iter().map(String::as_str);
            if let Some(similar) = find_closest_match(unused, candidates) {
                let message = format!(
                    "the variable `{unused}` is not used, and `{similar}` fell back on its default"
                );
                return Err(ContractError::new(message)
                    .with_unresolved_variable(unused)
                    .with_help(format!(
                        "did you mean `{similar}`? If not, pass a value for `{similar}` too"
                    )));
            }
        }
        Ok(())
    }

    /// Returns the template that expands to `text`.
    pub fn escape(text: &str) -> String {
        VARIABLE_PATTERN.replace_all(text, "$$$0").into_owned()
    }

    /// Yields the byte offset and the name of each unescaped variable in `template`.
    pub fn find_references(template: &str) -> impl Iterator<Item = (usize, &str)> {
        VARIABLE_PATTERN
            .captures_iter(template)
            .filter(|captures| captures.get(1).is_none())
            .filter_map(|captures| Some((captures.get_match().start(), captures.get(2)?.as_str())))
    }

    /// Yields the name and the value of each defined variable in `template`.
    pub fn resolve_references<'a>(
        &'a self,
        template: &'a str,
    ) -> impl Iterator<Item = (&'a str, String)> {
        Self::find_references(template).filter_map(|(_, name)| Some((name, self.get(name).ok()?)))
    }

    /// Yields the caller's values and the defaults, excluding environment variables.
    pub fn defined_values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Sets `name`, replacing any previous value.
    pub fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.to_owned(), value);
    }

    /// Returns the value of `name` and marks it as used. Fails if it is undefined.
    pub fn get(&self, name: &str) -> Result<String, ContractError> {
        self.mark_used(name);
        if let Some(value) = self.values.get(name).cloned().or_else(|| std::env::var(name).ok()) {
            return Ok(value);
        }

        let help = match find_closest_match(name, self.values.keys().map(String::as_str)) {
            Some(similar) => format!("did you mean `{similar}`?"),
            None => format!("pass --var {name}=…, or set its default under `vars`"),
        };
        Err(ContractError::new(format!("the variable `{name}` is not defined"))
            .with_unresolved_variable(name)
            .with_help(help))
    }

    /// Replaces each variable in `template` with its value.
    pub fn expand(&self, template: &str) -> Result<String, ContractError> {
        self.expand_with(template, |_, value| value)
    }

    /// Replaces each variable with the result of `escape`, given its byte offset and its value.
    pub fn expand_with(
        &self,
        template: &str,
        escape: impl Fn(usize, String) -> String,
    ) -> Result<String, ContractError> {
        if !template.contains("${") {
            return Ok(template.to_owned());
        }

        let mut expanded = String::new();
        let mut offset = 0;
        for captures in VARIABLE_PATTERN.captures_iter(template) {
            let reference = captures.get_match();
            expanded.push_str(&template[offset..reference.start()]);
            if captures.get(1).is_some() {
                expanded.push_str(&reference.as_str()[1..]);
            } else {
                expanded.push_str(&escape(reference.start(), self.get(&captures[2])?));
            }
            offset = reference.end();
        }
        Ok(expanded + &template[offset..])
    }

    fn expand_for_node(&self, node: &Node, template: &str) -> Result<String, ContractError> {
        self.expand(template).map_err(|error| error.with_span(node.span.clone()))
    }

    /// Expands every scalar under `node` except descriptions. Values are never parsed as YAML.
    pub fn expand_all(&self, node: &mut Node) -> Result<(), ContractError> {
        let expanded = match &node.value {
            NodeValue::Scalar(scalar) if scalar.text.contains("${") => {
                Some(self.expand_for_node(node, &scalar.text)?)
            }
            _ => None,
        };

        match &mut node.value {
            NodeValue::Scalar(scalar) => {
                scalar.template = expanded.map(|text| std::mem::replace(&mut scalar.text, text));
            }
            NodeValue::List(items) => {
                for item in items {
                    self.expand_all(item)?;
                }
            }
            NodeValue::Map(entries) => {
                for entry in entries {
                    let is_description = entry.key == "description" && entry.value.text().is_ok();
                    if !is_description {
                        self.expand_all(&mut entry.value)?;
                    }
                }
            }
        }
        Ok(())
    }
}
