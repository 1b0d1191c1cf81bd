//! Orchestration for the jobs of [`rowgate`]: the store, actions, reconciliations, pipelines and
//! the scheduler.
//!
//! # Entry points
//!
//! | Task | Item |
//! |---|---|
//! | Open the store, and query its history | [`Store`], [`StorePool`] |
//! | Validate and store definitions | [`apply_files`], [`save_document`] |
//! | Run a check, record it and run its actions | [`Recorder`], [`CheckJob`] |
//! | Run a source-to-target validation or an action | [`create_runner`] |
//! | Run a pipeline or a workflow | [`Pipeline`] |
//! | Run stored workflows on their schedules | [`Scheduler`] |
//!
//! # Layers
//!
//! Each module imports only modules that are listed before it: `store`, `trigger`, `reconcile`,
//! `actions`, `definitions`, `check_job`, `pipeline`, `project`, `recorder`, `scheduler`, `reports`.
//!
//! # Features
//!
//! `pipelines` compiles the pipeline engine, with DataFusion, minijinja and JMESPath. Without it the
//! API is the same, and every attempt to load a [`Pipeline`] fails.

#![warn(missing_docs)]
// The lower layers have crate-private items that only the pipeline engine uses.
#![cfg_attr(not(feature = "pipelines"), allow(dead_code, unused_imports))]

mod actions;
mod check_job;
mod definitions;
#[cfg_attr(not(feature = "pipelines"), path = "pipeline/disabled.rs")]
mod pipeline;
mod project;
mod reconcile;
mod recorder;
mod reports;
mod scheduler;
mod store;
mod trigger;

pub use actions::{ActionResult, Outcome, Runner};
pub use check_job::{CheckJob, RecordedCheck};
pub use pipeline::{Pipeline, RunEvent, RunOptions, RunResult, StageOutline, StageResult};
pub use project::{
    Applied, FILE_KINDS, apply_files, build_file_schema, create_runner, save_document,
};
pub use reconcile::{Mismatch, ResultRow, Sides, ValidationResult};
pub use recorder::{Recorder, RecorderEvent};
pub use reports::{build_check_report, build_outcome_report, build_run_report};
pub use scheduler::{LeasedRun, RecordedRun, Scheduler};
pub use store::{
    ActiveRun, Document, DocumentKind, HistoryFilter, JobSummary, Lease, Origin, Run, Store,
    StoreLoader, StorePool,
};
pub use trigger::{Schedule, Trigger};
