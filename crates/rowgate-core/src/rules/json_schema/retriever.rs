//! Loads the documents that a JSON Schema refers to.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use jsonschema::{Retrieve, Uri};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    contract::{Resolver, read_schema},
    sync::lock_mutex,
};

/// Loads referenced schemas through a [`Resolver`], and never over HTTP.
#[derive(Clone)]
pub(super) struct SchemaRetriever {
    resolver: Arc<dyn Resolver>,
    root_location: String,
    /// The root's `$id` up to its last `/`. A URI under it is read relative to `root_location`.
    id_directory: Option<String>,
    /// The documents by location. Clones share the cache, so that each file is read once.
    documents: Arc<Mutex<HashMap<String, Value>>>,
}

impl SchemaRetriever {
    pub fn new(resolver: Arc<dyn Resolver>, root_location: &str, root: &Value) -> Self {
        let id = root.get("$id").or(root.get("id")).and_then(Value::as_str);
        let id_directory =
            id.and_then(|id| id.rsplit_once('/')).map(|(directory, _)| format!("{directory}/"));
        Self {
            resolver,
            root_location: root_location.to_owned(),
            id_directory,
            documents: Arc::default(),
        }
    }
}

impl Retrieve for SchemaRetriever {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let uri = percent_decode_str(uri.as_str()).decode_utf8()?;
        let location =
            match self.id_directory.as_ref().and_then(|directory| uri.strip_prefix(directory)) {
                Some(relative_path) => self.resolver.join(&self.root_location, relative_path),
                None => uri.to_string(),
            };
        if let Some(document) = lock_mutex(&self.documents).get(&location) {
            return Ok(document.clone());
        }

        let document: Value = serde_json::from_str(&read_schema(&location, &*self.resolver)?)?;
        lock_mutex(&self.documents).insert(location, document.clone());
        Ok(document)
    }
}
