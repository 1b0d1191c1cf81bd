//! Data sets that span several files: Hive partitions and table formats.

pub mod partitioned;
pub mod table_formats;
