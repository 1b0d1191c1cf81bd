//! Apache Avro object container files.

mod blocks;
mod read;
mod write;

pub use self::{
    read::open_reader,
    write::{Encoder, validate_field_names, validate_time_precision},
};

/// The length of the sync marker, which ends the header and each block.
const MARKER_BYTES: usize = 16;
