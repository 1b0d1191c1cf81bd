//! The Open Data Contract Standard (ODCS) 3.x.

mod date_patterns;
mod export;
mod import;
mod property;
mod quality;

pub use export::export_odcs;
pub use import::WAIVE_VARIABLE;
pub(crate) use import::{import_odcs, is_odcs_document};
