//! Resolves and compares local paths.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// The limit that Linux applies to a chain of symbolic links.
const MAX_SYMLINK_DEPTH: usize = 40;

/// Returns the absolute path of the file that writing to `path` would modify. It need not exist.
pub fn resolve_symlinks(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    for _ in 0..MAX_SYMLINK_DEPTH {
        let Ok(link_target) = path.read_link() else { break };
        path = path.with_file_name("").join(link_target);
    }

    let directory = path.parent().and_then(|directory| directory.canonicalize().ok());
    match (directory, path.file_name()) {
        (Some(directory), Some(file_name)) => directory.join(file_name),
        _ => path,
    }
}

/// Whether the last component of `path` is empty, `.` or `..`, which [`Path`] would normalize away.
pub fn is_directory_path(path: &str) -> bool {
    matches!(path.rsplit('/').next(), Some("" | "." | ".."))
}

/// Compares the device and inode of two files, or of their directories if neither file exists.
///
/// It opens neither file, since closing a descriptor releases the locks that SQLite holds on it.
pub fn is_same_file(path: &Path, other_path: &Path) -> bool {
    if path.exists() || other_path.exists() {
        return path.is_file() && get_inode(path) == get_inode(other_path);
    }

    let path = resolve_symlinks(path);
    let other_path = resolve_symlinks(other_path);
    if path == other_path {
        return true;
    }
    let directory_inode = path.parent().and_then(get_inode);
    directory_inode.is_some()
        && directory_inode == other_path.parent().and_then(get_inode)
        && path.file_name() == other_path.file_name()
}

/// Returns the device and inode numbers of `path`.
fn get_inode(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
