//! Apache Parquet. The reader decodes columns in parallel, and the writer encodes row groups in parallel.

mod batch_size;
mod coalescer;
mod read;
mod schema;
mod shared_file;
mod write;

pub use self::{read::open_reader, write::Encoder};
