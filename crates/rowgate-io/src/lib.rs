//! Locations, formats and connectors: every input is a [`Source`], and every output a [`Sink`].
//!
//! Each module imports only from those listed before it:
//!
//! | Module | Contents |
//! |---|---|
//! | `error`, `fs`, `format`, `retry`, `async_runtime` | [`Error`], local paths and temporary files, [`Format`], [`Backoff`], the Tokio runtime |
//! | `source`, `sink` | [`Source`], [`Sink`] and their options |
//! | `database` | [`Database`], the traits that an engine implements, and the transactional load |
//! | `location` | [`Location`], and the addresses of objects and topics |
//! | `storage` | Byte streams of files and objects, and staged outputs |
//! | `formats`, `tables` | File readers and writers; Hive partitions and table formats |
//! | `connectors` | Clients of databases and message brokers |
//! | `registry` | Parses a location by its URL scheme, and opens its source or sink |
//! | `input`, `commit`, `files` | [`Input`], [`Commit`] and the contract resolver |

#![cfg_attr(
    not(all(
        feature = "bigquery",
        feature = "kafka",
        feature = "mysql",
        feature = "object-store",
        feature = "postgres",
        feature = "pubsub"
    )),
    allow(dead_code, reason = "some shared code is used only by optional connectors")
)]

mod async_runtime;
mod commit;
mod connectors;
mod database;
mod error;
mod files;
mod format;
mod formats;
mod fs;
mod input;
mod location;
mod registry;
mod retry;
mod sink;
mod source;
mod storage;
mod tables;

pub use commit::Commit;
pub use connectors::{
    http::{HttpResponse, post_json},
    topics::{Lag, TopicReadOptions, TopicReader},
};
pub use database::{
    AggregateCall, AggregateFunction, AnsiDialect, ColumnType, CommitKind, Database, JsonRow,
    LoadProperties, SqlDialect, StatementSession, SumExpressions, TableName, TypeFamily,
};
pub use error::{BoxError, Error, Result};
pub use files::{FileResolver, read_to_bytes};
pub use format::Format;
pub use formats::{column_union::ColumnUnion, memory::decode_json_lines};
pub use fs::temp_files::create_locked_temp_file;
pub use input::{Input, list_files};
pub use location::{Endpoint, InMemory, Location, Topic};
pub use registry::{
    databases::split_file_scheme,
    open_secondary_sink, open_sink,
    reserved::{Reservation, ensure_not_reserved},
};
pub use retry::Backoff;
pub use sink::{Append, LoadMode, Sink, SinkOptions};
pub use source::{
    Chunk, ReadSettings, Source, SourceDiagnostic,
    scan_request::{Projection, ScanRequest, ValueDemand},
    spool::ChunkSpool,
};
pub use storage::{
    staging::{discard_staged_files, lock_output_directory},
    target::Target,
};
