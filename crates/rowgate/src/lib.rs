//! Rowgate is a data validation engine. A contract splits data into clean records and rejects.
//!
//! | Job | Purpose |
//! |---|---|
//! | [`Check`] | Validates files, tables, topics or Arrow batches against a contract |
//! | [`Diff`] | Compares two data sets row by row |
//! | [`Infer`] | Drafts a contract from data |
//! | [`Gate`] | Validates individual JSON records, as in a request handler |
//!
//! A [`Loader`] compiles a contract into a [`Plan`], a [`Location`] names an input or an output, and
//! [`Resources`] limits threads and memory. Data that fails validation is reported in a job's
//! result. An [`Error`] means that the job could not run.
//!
//! Jobs block the calling thread. They log spills and retries through the `tracing` crate.
//!
//! # Check a file
//!
//! ```no_run
//! use rowgate::{Check, Loader, Location};
//!
//! let plan = Loader::default().contract("orders.yaml")?;
//! let mut check = Check::new(vec![Location::parse("orders.csv")?]);
//! check.out = Some(Location::parse("clean.csv")?);
//! check.rejects = Some(Location::parse("rejects.csv")?);
//! let result = check.run(&plan)?;
//! println!("{} of {} records are valid", result.records.valid, result.records.total);
//! # Ok::<(), rowgate::Error>(())
//! ```
//!
//! Each field of a job also has a `with_*` method, as the example of [`Check`] shows.
//!
//! # Check Arrow record batches
//!
//! ```
//! use std::sync::Arc;
//!
//! use rowgate::{
//!     ArrowTable, Check, Loader, Status,
//!     arrow::array::{ArrayRef, Int64Array, RecordBatch},
//! };
//!
//! let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 2]));
//! let reader = ArrowTable::from_batch(RecordBatch::try_from_iter([("id", ids)])?).into_reader();
//!
//! let plan = Loader::default().compile_text("fields: {id: {type: int, unique: true}}")?;
//! let (result, tables) = Check::from_reader("orders", reader).run_to_arrow(&plan)?;
//!
//! assert_eq!(result.status, Status::Failed);
//! assert_eq!(tables.clean.row_count(), 2);
//! for batch in tables.rejects.into_reader() {
//!     assert_eq!(batch?.num_rows(), 1);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Cargo features
//!
//! The default feature, `connectors`, enables `bigquery`, `kafka`, `mysql`, `object-store`,
//! `postgres` and `pubsub`. Files and SQLite need no feature.

#![deny(missing_docs)]

pub mod check;
pub mod compare;
mod compat;
pub mod diff;
pub mod error;
mod export;
pub mod frontend;
mod gate;
pub mod infer;
mod loader;
pub mod memory_sink;
pub mod python;
pub mod recordable;
pub mod report;
pub mod runtime;
pub mod scan;
pub mod shard;

/// The version of Arrow that the API uses.
pub use arrow;
pub use check::{Check, CheckTables};
pub use compare::Tolerance;
pub use compat::{Change, Compatibility, check_compatibility};
pub use diff::{Diff, DiffOptions, DiffResult};
pub use error::Error;
pub use export::{ExportedContract, to_json_schema, to_odcs};
pub use gate::Gate;
pub use infer::{Infer, InferResult};
pub use loader::Loader;
pub use memory_sink::ArrowTable;
pub use rowgate_core::{
    CheckResult, Contract, ContractError, Plan, SourceFile,
    contract::{Severity, Threshold, Variables},
    result::{self, Status},
    types::Zone,
};
pub use rowgate_io::{Format, InMemory, LoadMode, Location};
pub use runtime::{
    cancellation::CancellationToken, memory::MemoryLimit, progress::Progress, resources::Resources,
};
pub use scan::{ReadSide, Side};
