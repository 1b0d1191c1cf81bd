//! The infrastructure that jobs share: threads, cancellation, the memory budget, spilling,
//! progress and retry.
//!
//! To configure a job, use [`Resources`](crate::Resources). These modules are for programs that
//! build their own jobs or front ends.

pub mod cancellation;
pub mod http_server;
pub(crate) mod memory;
pub mod process;
pub(crate) mod progress;
pub(crate) mod resources;
pub mod retry;
pub mod scratch;
pub mod sequencer;
pub(crate) mod spill;
pub mod threads;
pub(crate) mod workers;
