//! Local file system primitives: path identity, permissions and temporary files.

pub mod access;
pub mod paths;
pub mod temp_files;
