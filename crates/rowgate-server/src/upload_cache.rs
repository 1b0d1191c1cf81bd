//! Retains the outputs of recently uploaded files, for download.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use rowgate::runtime::scratch::ScratchDirectory;
use rowgate_core::lock_mutex;

const MAX_RETAINED_UPLOADS: usize = 20;
const UPLOAD_RETENTION: Duration = Duration::from_secs(3_600);
const EVICTION_INTERVAL: Duration = Duration::from_secs(1);

/// The paths of the files that the check of an upload writes.
#[derive(Clone)]
pub struct UploadOutputs {
    pub report: PathBuf,
    /// This file exists only if the check passed.
    pub clean: PathBuf,
    pub rejects: PathBuf,
}

/// The most recent uploads, newest first.
#[derive(Default)]
pub struct UploadCache {
    entries: Mutex<VecDeque<RetainedUpload>>,
}

struct RetainedUpload {
    id: String,
    created_at: Instant,
    outputs: UploadOutputs,
    /// Deletes the outputs when it is dropped.
    _directory: ScratchDirectory,
}

impl UploadCache {
    /// Retains `outputs`, which are in `directory`, and returns their new id. If the cache is full,
    /// the oldest upload is deleted.
    pub fn insert(&self, outputs: UploadOutputs, directory: ScratchDirectory) -> String {
        let id = uuid::Uuid::new_v4().to_string();
        let mut entries = lock_mutex(&self.entries);
        entries.truncate(MAX_RETAINED_UPLOADS - 1);
        entries.push_front(RetainedUpload {
            id: id.clone(),
            created_at: Instant::now(),
            outputs,
            _directory: directory,
        });
        id
    }

    /// Returns the outputs of the upload `id`, unless it has been evicted.
    pub fn get(&self, id: &str) -> Option<UploadOutputs> {
        let entries = lock_mutex(&self.entries);
        entries.iter().find(|upload| upload.id == id).map(|upload| upload.outputs.clone())
    }

    /// Deletes each upload once it is older than [`UPLOAD_RETENTION`]. This never returns.
    pub fn evict_periodically(&self) {
        loop {
            std::thread::sleep(EVICTION_INTERVAL);
            lock_mutex(&self.entries)
                .retain(|upload| upload.created_at.elapsed() < UPLOAD_RETENTION);
        }
    }
}
