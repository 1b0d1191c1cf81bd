//! The options that every job takes.

use std::{collections::HashMap, num::NonZeroUsize, path::PathBuf, str::FromStr};

use pyo3::prelude::*;
use rowgate::{CancellationToken, Error, Loader, Resources, Variables};
use rowgate_orchestration::Store;

/// Extracted from the attributes of `rowgate._config.JobConfig`.
#[derive(Clone, FromPyObject)]
pub struct JobConfig {
    vars: HashMap<String, String>,
    store: Option<String>,
    uses_store: bool,
    threads: Option<NonZeroUsize>,
    memory: Option<String>,
    temp_dir: Option<PathBuf>,
}

impl JobConfig {
    pub fn variables(&self) -> Variables {
        self.vars.clone().into_iter().collect()
    }

    pub fn build_loader(&self) -> Loader {
        Loader { variables: self.variables(), ..Loader::default() }
    }

    /// Returns `None` if there is no store, or if the caller passed `store=False`.
    pub fn find_store(&self) -> Result<Option<Store>, Error> {
        if !self.uses_store {
            return Ok(None);
        }
        Store::find(self.store.as_deref(), &self.variables())
    }

    pub fn require_store(&self) -> Result<Store, Error> {
        self.find_store()?.ok_or_else(Store::missing_error)
    }

    pub fn open_or_create_store(&self) -> Result<Store, Error> {
        Store::create(self.store.as_deref(), &self.variables())
    }

    pub fn build_resources(&self, cancellation: CancellationToken) -> Result<Resources, Error> {
        Ok(Resources {
            threads: self.threads,
            memory: parse_option(&self.memory)?,
            temp_dir: self.temp_dir.clone(),
            cancellation,
            ..Resources::default()
        })
    }
}

/// Parses an optional argument. An invalid value raises `UsageError`.
pub fn parse_option<T: FromStr<Err = String>>(text: &Option<String>) -> Result<Option<T>, Error> {
    text.as_deref().map(str::parse).transpose().map_err(Error::InvalidUsage)
}
