//! Reads and compiles contracts.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rowgate_core::{
    Contract, ContractError, Host, Plan, SourceFile,
    contract::{Node, Resolver, Variables, read_text},
};
use rowgate_io::FileResolver;

use crate::{Error, python::Interpreter, runtime::threads::run_on_large_stack};

/// Reads contracts and compiles them into a [`Plan`].
///
/// ```
/// use rowgate::Loader;
///
/// let plan = Loader::default().compile_text("fields: {id: {type: int, unique: true}}")?;
/// assert_eq!(plan.contract.fields[0].name, "id");
/// # Ok::<(), rowgate::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Loader {
    /// The values of `${NAME}` in contracts and locations.
    pub variables: Variables,
    /// Selects the entries of `rules` that have one of these tags. If it is empty, all rules run.
    pub tags: Vec<String>,
    /// The interpreter for Python rules. The default is that of the active virtual environment, or
    /// `python3`.
    pub python: Option<PathBuf>,
}

impl Loader {
    /// Reads and compiles the contract at `location`, in any supported contract format.
    ///
    /// # Errors
    ///
    /// [`Error::Contract`] if the contract cannot be read or is invalid.
    pub fn contract(&self, location: &str) -> Result<Plan, Error> {
        self.compile(self.read_contract(location)?)
    }

    /// Compiles the YAML or JSON contract `text`. Relative paths in it are resolved against the
    /// working directory.
    ///
    /// # Errors
    ///
    /// [`Error::Contract`] if the contract is invalid.
    pub fn compile_text(&self, text: &str) -> Result<Plan, Error> {
        let file = SourceFile { name: "contract".to_owned(), text: text.to_owned() };
        self.compile(self.parse_contract(&file, &FileResolver)?)
    }

    /// Reads the JSON Schema or XSD at `location`, and compiles it as a contract.
    ///
    /// # Errors
    ///
    /// [`Error::Contract`] if the schema cannot be read or is invalid.
    pub fn load_schema(&self, location: &str) -> Result<Plan, Error> {
        let location = self.variables.expand(location)?;
        self.compile(Contract::from_schema(&location, &self.variables)?)
    }

    /// Reads and parses the contract at `location`, without compiling it.
    pub fn read_contract(&self, location: &str) -> Result<Contract, Error> {
        let file = self.read_file_or_stored(location, |_| Ok(None))?;
        self.parse_contract(&file, &FileResolver)
    }

    /// Parses `file` without compiling it. `resolver` reads the files that it refers to.
    pub fn parse_contract(
        &self,
        file: &SourceFile,
        resolver: &dyn Resolver,
    ) -> Result<Contract, Error> {
        Ok(run_on_large_stack(|| {
            rowgate_interop::parse_contract(Node::parse(file.clone())?, &self.variables, resolver)
        })?)
    }

    /// Reads the text at `location`. If that is not a local file, `find_stored` is tried first.
    pub fn read_file_or_stored(
        &self,
        location: &str,
        find_stored: impl FnOnce(&str) -> Result<Option<SourceFile>, Error>,
    ) -> Result<SourceFile, Error> {
        let location = self.variables.expand(location)?;
        if !Path::new(&location).is_file()
            && let Some(stored_file) = find_stored(&location)?
        {
            return Ok(stored_file);
        }

        let text = read_text(&location, &FileResolver).map_err(ContractError::new)?;
        Ok(SourceFile { name: location, text })
    }

    /// Compiles `contract`, keeping only the rules that [`tags`](Self::tags) selects.
    ///
    /// # Errors
    ///
    /// [`Error::Contract`] if a tag is unknown, or a field or a rule does not compile.
    pub fn compile(&self, mut contract: Contract) -> Result<Plan, Error> {
        contract.retain_tagged_rules(&self.tags)?;
        let host = self.build_host();
        Ok(run_on_large_stack(|| Plan::compile(contract.clone(), &host))?)
    }

    /// Returns the environment that compilation requires: files, Python and the current time.
    pub fn build_host(&self) -> Host {
        Host {
            resolver: Arc::new(FileResolver),
            python: Arc::new(Interpreter(self.python.clone())),
            start_time: jiff::Timestamp::now(),
        }
    }
}
