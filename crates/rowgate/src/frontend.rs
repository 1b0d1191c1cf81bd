//! Items of the lower layers that a front end needs, to parse its options and to print results.

pub use rowgate_core::{contract::Node, formatting, lock_mutex, redact_credentials};
pub use rowgate_interop::{ENVIRONMENT_VARIABLE, WAIVE_VARIABLE};
