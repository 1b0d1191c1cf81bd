//! Reads xlsx and xls workbooks, and writes xlsx workbooks.

mod merges;
mod number_format;
mod read;
mod row;
mod table;
mod value;
mod write;
mod xls;
mod xlsx;

pub use read::open_reader;
pub use write::Encoder;
