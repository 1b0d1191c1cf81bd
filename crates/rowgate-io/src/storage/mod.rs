//! Byte streams of local files, standard streams and object stores.

mod compressor;
pub mod file_version;
mod objects;
pub mod read;
pub mod staging;
pub mod target;
