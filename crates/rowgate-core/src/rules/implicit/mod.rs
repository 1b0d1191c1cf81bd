//! The rules that a contract implies without declaring them.

pub mod conversion;
pub mod parse;
pub mod unknown_fields;
