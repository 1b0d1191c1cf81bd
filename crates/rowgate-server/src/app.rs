//! The state that all requests share.

use std::sync::Arc;

use rowgate::{Error, Loader, Resources};
use rowgate_orchestration::{Scheduler, Store};
use tokio::sync::{Mutex, Semaphore};

use crate::{
    auth::Authenticator, error::ApiError, gate_cache::GateCache, upload_cache::UploadCache,
};

/// The maximum number of concurrent uploads. Each uses a socket and two more file descriptors.
pub const MAX_CONCURRENT_UPLOADS: usize = 64;

/// The extractor with which a handler receives the [`App`].
pub type AppState = axum::extract::State<Arc<App>>;

/// The state of a running server.
pub struct App {
    pub scheduler: Scheduler,
    pub authenticator: Arc<Authenticator>,
    pub gates: GateCache,
    pub uploads: Arc<UploadCache>,
    pub max_upload_bytes: u64,
    /// One permit for each upload that is being received or checked.
    pub upload_permits: Semaphore,
    /// Held while `/health` queries the store, so that it uses at most one connection.
    pub health_check_lock: Arc<Mutex<()>>,
}

impl App {
    pub fn new(
        scheduler: Scheduler,
        authenticator: Arc<Authenticator>,
        max_upload_bytes: u64,
    ) -> Self {
        Self {
            scheduler,
            authenticator,
            gates: GateCache::default(),
            uploads: Arc::default(),
            max_upload_bytes,
            upload_permits: Semaphore::new(MAX_CONCURRENT_UPLOADS),
            health_check_lock: Arc::default(),
        }
    }

    /// Returns the loader that compiles every contract and workflow.
    pub fn loader(&self) -> &Loader {
        &self.scheduler.loader
    }

    /// Returns the memory and threads of each job.
    pub fn resources(&self) -> &Resources {
        &self.scheduler.resources
    }

    /// Runs `operation` on a blocking thread, with its own connection to the store.
    ///
    /// It runs to completion even if the client disconnects.
    pub async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        operation: impl FnOnce(&Self, &mut Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, ApiError> {
        let app = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            app.scheduler.stores.with_store(|store| operation(&app, store))
        });
        Ok(task.await??)
    }
}
