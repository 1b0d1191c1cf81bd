//! The text summaries of results, which the command line prints and Python displays.
//!
//! They contain ANSI styles, which `anstream` strips when the output is not a terminal.

mod check;
mod contracts;
mod diff;
mod outcome;
mod pipeline;

pub use self::{
    check::format_check,
    contracts::{format_compatibility, format_examples},
    diff::format_diff,
    outcome::format_outcome,
    pipeline::format_run,
};
pub(crate) use self::{check::format_failed_window, pipeline::format_stage};
