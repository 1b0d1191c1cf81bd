//! Parquet, Avro, Arrow and directories of files.

mod fixtures;
mod memory;
mod modified_files;
mod partitions;
mod table_formats;
mod type_mapping;
mod typed_outputs;
