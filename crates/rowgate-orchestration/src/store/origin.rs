//! Resolves the paths, connection names and variables of a definition against its source file.

use std::path::{Path, PathBuf};

use rowgate::Error;
use rowgate_core::{
    ContractError,
    contract::{Node, Resolver, Variables},
};
use rowgate_io::{FileResolver, Location, split_file_scheme};

use super::{DefinitionKind, Store};

/// The context that a definition inherits from the file that declared it.
#[derive(Debug, Clone)]
pub struct Origin {
    /// The base directory of relative paths.
    pub directory: PathBuf,
    /// The file's `vars`.
    pub(super) default_variables: Option<Node>,
}

impl Origin {
    /// Returns the origin of the definitions in the file whose root node is `root`.
    pub fn from_file(root: &Node) -> Self {
        let directory = Path::new(&root.span.file.name).parent().unwrap_or(Path::new(""));
        Self { directory: directory.to_owned(), default_variables: root.get("vars").cloned() }
    }

    /// Returns `overrides` with the file's `vars` added as defaults.
    pub fn resolve_variables(&self, overrides: &Variables) -> Result<Variables, ContractError> {
        let mut variables = overrides.open_scope();
        if let Some(defaults) = &self.default_variables {
            variables.add_defaults(defaults)?;
        }
        Ok(variables)
    }

    /// Resolves `template` with [`Self::resolve_connection`], and expands its variables.
    pub fn resolve_location(
        &self,
        template: &str,
        store: Option<&Store>,
        overrides: &Variables,
    ) -> Result<Location, Error> {
        let (template, variables) = self.resolve_connection(template, store, overrides)?;
        Ok(Location::expand(&template, &variables)?)
    }

    /// Replaces a connection name before the `#` of `template` with the connection's URL.
    ///
    /// `template` is a location, or a database with no `#`. Returns the resolved template and the
    /// variables with which to expand it.
    pub fn resolve_connection(
        &self,
        template: &str,
        store: Option<&Store>,
        overrides: &Variables,
    ) -> Result<(String, Variables), Error> {
        let (name, selector) = template.split_at(template.find('#').unwrap_or(template.len()));
        let variables = self.resolve_variables(overrides)?;

        if let Some(store) = store
            && let Some(connection) =
                store.find_definitions(DefinitionKind::Connection, name.trim())?.pop()
        {
            let variables = connection.origin.resolve_variables(&variables)?;
            let url = connection.node.require("url")?.text()?;
            variables.mark_template_variables_used(url);
            return Ok((connection.origin.resolve_path(url, &variables) + selector, variables));
        }

        let is_connection_name = !selector.is_empty()
            && !name.contains(['.', '/', ':', '$'])
            && !self.directory.join(name).exists();
        if is_connection_name {
            return Err(Error::InvalidUsage(format!(
                "there is no connection `{name}`; define it under `connections`"
            )));
        }
        Ok((self.resolve_path(template, &variables), variables))
    }

    /// Joins a relative path in `template` to [`Self::directory`]. Variables stay unexpanded.
    pub fn resolve_path(&self, template: &str, variables: &Variables) -> String {
        let (scheme, path) = split_file_scheme(template);
        let prefix = if starts_with_relative_variable(path, variables) { "./" } else { "" };
        let sibling_file = self.directory.join("file");
        FileResolver.join(&sibling_file.to_string_lossy(), &format!("{scheme}{prefix}{path}"))
    }
}

/// Returns whether `template` starts with a variable whose value is a relative path, rather than
/// a URL or an absolute path.
fn starts_with_relative_variable(template: &str, variables: &Variables) -> bool {
    if !template.starts_with("${") {
        return false;
    }
    let Some(end) = template.find('}') else { return false };
    let value = variables.expand(&template[..=end]).unwrap_or_default();
    !value.is_empty() && !value.contains(':') && Path::new(&value).is_relative()
}
