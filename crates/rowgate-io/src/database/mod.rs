//! Database access that is independent of the engine.
//!
//! [`Database`] is a handle on a [`Connector`], which an engine implements together with a
//! [`SqlDialect`]. To add an engine, create a directory under `connectors/`, and register its URL
//! scheme in `registry/databases.rs`.

mod aggregate;
mod catalog;
mod connector;
mod delete;
mod dialect;
mod family;
mod handle;
mod load;
mod lossless;
mod relations;
mod session;
mod spool;
mod statements;
mod table;
mod tokens;
mod url;

pub use self::{
    aggregate::{AggregateCall, AggregateFunction, SumExpressions},
    connector::{CommitKind, LoadProperties},
    dialect::{AnsiDialect, SqlDialect},
    family::{ColumnType, TypeFamily},
    handle::Database,
    statements::{JsonRow, StatementSession},
    table::TableName,
};
#[allow(unused_imports, reason = "only optional connectors use these")]
pub(crate) use self::{
    catalog::ServerId,
    lossless::{Alteration, count_fraction_digits},
    session::encode_hex,
    url::ServerUrl,
};
pub(crate) use self::{
    catalog::{Catalog, Relation, TableSet},
    connector::{Connector, Selection, into_database_error},
    family::DeclaredType,
    load::{LoadStart, TableLoad},
    session::{CascadingKey, InsertValue, LoadSession, Transaction},
    table::{Column, ColumnDefinition, Table, TableColumns, join_quoted_names},
    url::ConnectionString,
};
