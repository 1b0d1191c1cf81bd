//! A private directory for the temporary files of one run.

use std::{
    fs::{DirBuilder, File},
    path::{Path, PathBuf},
    sync::Mutex,
};

use rowgate_core::lock_mutex;

use super::spill::build_spill_error;
use crate::Error;

/// The scratch directories of this process, for cleanup after a termination signal.
static SCRATCH_DIRECTORIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(super) fn remove_all_directories() {
    for directory in lock_mutex(&SCRATCH_DIRECTORIES).iter() {
        _ = std::fs::remove_dir_all(directory);
    }
}

/// A temporary directory that only its owner can access. It is created on first use, and removed
/// on drop.
pub struct ScratchDirectory {
    parent: PathBuf,
    directory: Mutex<Option<LockedDirectory>>,
}

struct LockedDirectory {
    path: PathBuf,
    file_count: usize,
    /// Prevents other processes from removing the directory as stale.
    _lock: File,
}

impl Drop for LockedDirectory {
    fn drop(&mut self) {
        _ = std::fs::remove_dir_all(&self.path);
    }
}

impl ScratchDirectory {
    /// Returns a scratch directory that will be created under `parent`.
    pub fn new(parent: PathBuf) -> Self {
        Self { parent, directory: Mutex::default() }
    }

    /// Returns an unused path with `extension`, without creating the file.
    ///
    /// # Errors
    ///
    /// [`Error::TempFile`] if the directory cannot be created.
    pub fn allocate_path(&self, extension: &str) -> Result<PathBuf, Error> {
        let mut guard = lock_mutex(&self.directory);
        let directory = match &mut *guard {
            Some(directory) => directory,
            slot => {
                let created = self.create_directory();
                slot.insert(created.map_err(|error| build_spill_error(&self.parent, error))?)
            }
        };

        directory.file_count += 1;
        Ok(directory.path.join(format!("{}.{extension}", directory.file_count)))
    }

    fn create_directory(&self) -> std::io::Result<LockedDirectory> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let create_and_open = |path: &Path| builder.create(path).and_then(|()| File::open(path));
        let (lock, path) =
            rowgate_io::create_locked_temp_file(&self.parent, create_and_open)?.keep()?;

        let mut directories = lock_mutex(&SCRATCH_DIRECTORIES);
        directories.retain(|directory| directory.exists());
        directories.push(path.clone());
        Ok(LockedDirectory { path, file_count: 0, _lock: lock })
    }
}
