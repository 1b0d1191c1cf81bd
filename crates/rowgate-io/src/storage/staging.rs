//! Replaces a local file atomically, by writing a temporary file in its directory and renaming it.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use rowgate_core::lock_mutex;
use tempfile::NamedTempFile;

use crate::{
    fs::{access::copy_access, paths::resolve_symlinks, temp_files::create_locked_temp_file},
    location::Location,
};

const LOCK_ATTEMPTS: usize = 200;
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// The temporary path of every uncommitted file, for removal when the process is signalled.
static STAGED_FILES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes every staged file and then calls `exit`. Meanwhile no file can be staged or committed.
pub fn discard_staged_files(exit: impl FnOnce()) {
    let staged_paths = lock_mutex(&STAGED_FILES);
    for path in staged_paths.iter() {
        _ = fs::remove_file(path);
    }
    exit();
}

/// Takes an advisory lock on the directory of `location`, which lasts until the handle is dropped.
///
/// It serializes the commits of concurrent runs, so that the rejects of one are not paired with
/// the clean records of another. Another program may hold the lock indefinitely, so after about a
/// second the handle is returned unlocked. Returns `None` if `location` is not a local file.
pub fn lock_output_directory(location: &Location) -> Option<File> {
    let directory = File::open(resolve_symlinks(location.path()?).parent()?).ok()?;
    for _ in 0..LOCK_ATTEMPTS {
        if !matches!(directory.try_lock(), Err(TryLockError::WouldBlock)) {
            return Some(directory);
        }
        std::thread::sleep(LOCK_RETRY_INTERVAL);
    }
    tracing::warn!(%location, "timed out locking the output directory; committing without the lock");
    Some(directory)
}

/// A temporary file that replaces its destination on commit, and is deleted if it is dropped.
pub struct StagedFile {
    file: NamedTempFile,
    destination: PathBuf,
}

impl StagedFile {
    /// Stages a replacement for the file that `path` resolves to, with that file's permissions.
    pub fn create(path: &Path) -> io::Result<Self> {
        let destination = resolve_symlinks(path);
        let Some(directory) = destination.parent().filter(|directory| directory.is_dir()) else {
            let message = "the parent directory does not exist; create it first";
            return Err(io::Error::new(ErrorKind::NotFound, message));
        };

        let mut staged_paths = lock_mutex(&STAGED_FILES);
        let is_replacing = destination.exists();
        // A descriptor that is opened before `copy_access` would keep its access afterwards.
        let mode = if is_replacing { 0o600 } else { 0o666 };
        let file = create_locked_temp_file(directory, |path| {
            OpenOptions::new().write(true).create_new(true).mode(mode).open(path)
        })?;
        if is_replacing {
            copy_access(&destination, file.as_file())?;
        }

        staged_paths.retain(|path| path.exists());
        staged_paths.push(file.path().to_owned());
        Ok(Self { file, destination })
    }

    /// The directory of both the temporary file and the destination.
    pub fn directory(&self) -> Option<&Path> {
        self.destination.parent()
    }

    pub fn as_file(&self) -> &File {
        self.file.as_file()
    }

    /// Renames the file to its destination.
    pub fn commit(self) -> io::Result<()> {
        let mut staged_paths = lock_mutex(&STAGED_FILES);
        staged_paths.retain(|path| path != self.file.path());
        self.file.persist(&self.destination)?;

        // The rename must be durable, since a stream commits its offsets next. Some file systems
        // cannot sync a directory, so a failure is ignored.
        if let Some(directory) = self.destination.parent() {
            _ = File::open(directory).and_then(|directory| directory.sync_all());
        }
        Ok(())
    }
}
