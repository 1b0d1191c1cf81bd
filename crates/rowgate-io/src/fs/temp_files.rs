//! Named temporary files and directories, which remain on disk if the process is killed.
//!
//! Each is locked while it is in use. The kernel releases the locks of a dead process, so a later run
//! removes those that are not locked.

use std::{
    collections::BTreeSet,
    fs::{self, DirEntry, File},
    io::{ErrorKind, Result},
    path::{Path, PathBuf},
    sync::Mutex,
};

use rowgate_core::lock_mutex;
use tempfile::NamedTempFile;

const PREFIX: &str = ".rowgate-";
const SUFFIX: &str = ".tmp";

/// The directories from which this process has removed stale files.
static CLEANED_DIRECTORIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Calls `create` with a new path in `directory`, and locks the handle that it returns.
///
/// `create` may make a file or a directory. Other runs leave it alone until the handle is closed.
/// The first call for each `directory` also removes the stale files of earlier runs.
pub fn create_locked_temp_file(
    directory: &Path,
    create: impl Fn(&Path) -> Result<File>,
) -> Result<NamedTempFile> {
    let is_first_use = lock_mutex(&CLEANED_DIRECTORIES).insert(directory.to_owned());
    if is_first_use {
        _ = remove_stale_temp_files(directory);
    }

    tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(directory, |path| {
        let handle = create(path)?;
        // On a file system without locks, no other run removes the file either.
        _ = handle.lock();
        // Another run may have removed it before the lock. This error retries with a new name.
        if path.exists() { Ok(handle) } else { Err(ErrorKind::AlreadyExists.into()) }
    })
}

/// Creates a temporary hard link to `file`, and locks it against removal by other runs.
pub fn create_temp_link(file: &Path) -> Result<NamedTempFile> {
    let handle = File::open(file)?;
    // A failure means that another process holds a lock, which has the same effect.
    _ = handle.try_lock_shared();

    tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(
        file.with_file_name(""),
        |path| {
            let handle = handle.try_clone()?;
            fs::hard_link(file, path)?;
            Ok(handle)
        },
    )
}

fn remove_stale_temp_files(directory: &Path) -> Result<()> {
    for entry in directory.read_dir()?.flatten() {
        let file_name = entry.file_name();
        if file_name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
        {
            _ = remove_if_unlocked(&entry);
        }
    }
    Ok(())
}

fn remove_if_unlocked(entry: &DirEntry) -> Result<()> {
    let file_type = entry.file_type()?;
    if !file_type.is_file() && !file_type.is_dir() {
        return Ok(());
    }

    let path = entry.path();
    let handle = File::open(&path)?;
    handle.try_lock()?;
    tracing::debug!(path = %path.display(), "removing a stale temporary file");
    if file_type.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}
