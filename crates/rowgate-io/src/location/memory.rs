//! Inputs in the memory of the calling program: Arrow batches or JSON Lines.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use arrow::{
    array::{RecordBatch, RecordBatchReader},
    datatypes::SchemaRef,
};

use super::{Endpoint, Location};

/// Data in memory, as an input. Each constructor takes a `name` for messages, and returns a [`Location`].
///
/// Two values are equal only if one is a clone of the other.
#[derive(Clone)]
pub struct InMemory {
    pub(crate) name: Arc<str>,
    pub(crate) content: Arc<Content>,
}

pub(crate) enum Content {
    Batches(SchemaRef, Vec<RecordBatch>),
    Stream(Mutex<Option<Box<dyn RecordBatchReader + Send>>>),
    JsonLines(Vec<Vec<u8>>),
}

impl InMemory {
    /// Wraps `batches`, which must all have `schema`.
    pub fn from_batches(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Location {
        Self::build_location(name, Content::Batches(schema, batches))
    }

    /// Wraps a stream of Arrow batches, which can be read only once.
    pub fn from_reader(name: &str, batches: Box<dyn RecordBatchReader + Send>) -> Location {
        Self::build_location(name, Content::Stream(Mutex::new(Some(batches))))
    }

    /// Wraps UTF-8 JSON Lines, in `chunks` of complete records. The `read` options do not apply.
    pub fn from_json_lines(name: &str, chunks: Vec<Vec<u8>>) -> Location {
        Self::build_location(name, Content::JsonLines(chunks))
    }

    fn build_location(name: &str, content: Content) -> Location {
        Location::from_endpoint(Endpoint::Memory(Self {
            name: name.into(),
            content: Arc::new(content),
        }))
    }
}

impl PartialEq for InMemory {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.content, &other.content)
    }
}

impl Eq for InMemory {}

impl fmt::Display for InMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl fmt::Debug for InMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
