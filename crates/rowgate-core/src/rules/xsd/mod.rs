//! XSD 1.0. The XML reader validates the document as it streams, and attaches the errors to each batch.

mod patterns;
mod redefines;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
};

use xsd_schema::{
    EmbeddedLoader, SchemaError, SchemaLoader, SchemaResult, SchemaSet, SchemaSetBuilder,
};

pub use self::patterns::build_xml_name_classes;
use self::{patterns::translate_schema_patterns, redefines::reject_conflicting_redefines};
use crate::{
    contract::{Resolver, read_schema},
    diagnostics::SourceFile,
    sync::lock_mutex,
};

/// An XSD that is known to compile.
#[derive(Clone)]
pub struct Xsd {
    file: Arc<SourceFile>,
    resolver: Arc<dyn Resolver>,
    /// Maps each translated pattern to its original text.
    original_patterns: Arc<Mutex<BTreeMap<String, String>>>,
}

impl fmt::Debug for Xsd {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.file.name)
    }
}

impl Xsd {
    pub(super) fn new(file: SourceFile, resolver: Arc<dyn Resolver>) -> Result<Self, String> {
        let xsd = Self { file: Arc::new(file), resolver, original_patterns: Arc::default() };
        reject_conflicting_redefines(&xsd.compile()?)
            .map_err(|reason| xsd.format_error(&reason))?;
        Ok(xsd)
    }

    /// Compiles the schema. A [`SchemaSet`] is not `Send`, so each reader compiles its own.
    pub fn compile(&self) -> Result<SchemaSet, String> {
        let source = self.translate_schema(&self.file.text);
        let compiled = SchemaSetBuilder::with_loader(Box::new(self.clone()))
            .add_source(&source, &self.resolver.to_uri(&self.file.name))
            .and_then(SchemaSetBuilder::compile)
            .map_err(|error| self.describe_schema_error(&error))?;

        // The standard tolerates a missing include, but its declarations would then go unchecked.
        match compiled.directive_failures().iter().find(|failure| !failure.namespace_supplied()) {
            Some(failure) => Err(self.describe_schema_error(failure.error())),
            None => Ok(compiled.into_schema_set()),
        }
    }

    /// Replaces each translated pattern in a validator `message` with its original text.
    pub fn restore_patterns(&self, message: String) -> String {
        // The validator writes both "Pattern" and "pattern".
        if !message.contains("attern") {
            return message;
        }

        let mut restored = message.clone();
        for (translated, original) in lock_mutex(&self.original_patterns).iter() {
            if message.contains(translated) {
                restored = restored.replace(translated, original);
            }
        }
        restored
    }

    fn translate_schema(&self, schema: &str) -> String {
        let mut original_patterns = lock_mutex(&self.original_patterns);
        translate_schema_patterns(schema, |translated, original| {
            original_patterns.insert(translated.to_owned(), original.to_owned());
        })
    }

    fn describe_schema_error(&self, error: &SchemaError) -> String {
        // The `regex` crate's part of the message describes the translated pattern.
        let message = self.restore_patterns(error.to_string());
        self.format_error(message.split(": regex parse error").next().unwrap_or_default())
    }

    fn format_error(&self, reason: &str) -> String {
        format!("{} is an invalid or unsupported XSD: {reason}", self.file.name)
    }
}

impl SchemaLoader for Xsd {
    fn load(&self, location: &str) -> SchemaResult<String> {
        if EmbeddedLoader.can_load(location) {
            return EmbeddedLoader.load(location);
        }
        let location = percent_encoding::percent_decode_str(location).decode_utf8_lossy();
        let schema = read_schema(&location, &*self.resolver).map_err(SchemaError::resolution)?;
        Ok(self.translate_schema(&schema))
    }

    fn can_load(&self, _: &str) -> bool {
        true
    }
}
