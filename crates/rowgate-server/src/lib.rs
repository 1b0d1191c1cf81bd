//! `rowgate serve`: the web interface and the HTTP API over [`rowgate_orchestration`].

mod api;
mod app;
mod auth;
mod error;
mod gate_cache;
mod pages;
mod secrets;
mod upload_cache;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, middleware};
use rowgate::{
    Error, Loader, Resources,
    runtime::{
        http_server::{HttpLimits, get_max_connections, serve_http},
        threads::spawn_detached,
    },
};
use rowgate_core::limits::STACK_BYTES;
use rowgate_orchestration::{Scheduler, StorePool};
use tokio::net::TcpListener;

use crate::{app::App, auth::Authenticator};

/// The maximum number of requests that run a job or query the store concurrently.
const MAX_BLOCKING_THREADS: usize = 64;

/// The configuration of a server.
pub struct Server {
    /// The address to listen on. Port 0 selects any free port.
    pub address: SocketAddr,
    /// The location of the store, as specified by `--store`.
    pub store: Option<String>,
    /// Compiles every contract and workflow.
    pub loader: Loader,
    /// The memory and threads of each job.
    pub resources: Resources,
    /// The maximum size of an uploaded file.
    pub max_upload_bytes: u64,
    /// See [`HttpLimits::client_timeout`].
    pub client_timeout: Duration,
}

impl Server {
    /// Serves requests and runs the scheduler until the process exits.
    ///
    /// `on_ready` receives the sign-in URL once the server is listening. `on_error` receives the
    /// errors that occur outside any request.
    pub fn run(self, on_ready: impl FnOnce(&str), on_error: fn(&Error)) -> Result<(), Error> {
        let address = self.address;
        let to_error =
            |source| Error::System { context: format!("cannot serve on {address}"), source };

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(STACK_BYTES)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .enable_all()
            .build()
            .map_err(to_error)?;
        let listener = runtime.block_on(TcpListener::bind(address)).map_err(to_error)?;
        let local_address = listener.local_addr().map_err(to_error)?;

        let stores = Arc::new(StorePool::open(self.store, self.loader.variables.clone())?);
        let state_directory = stores.with_store(|store| store.create_state_directory())?;
        let authenticator = Arc::new(Authenticator::open(&state_directory)?);
        let scheduler =
            Scheduler { stores, loader: self.loader, resources: self.resources, on_error };
        let app = Arc::new(App::new(scheduler, authenticator, self.max_upload_bytes));

        app.scheduler.start()?;
        let uploads = app.uploads.clone();
        spawn_detached(move || uploads.evict_periodically())?;
        on_ready(&format!("http://{local_address}/?token={}", app.authenticator.token()));

        let limits = HttpLimits {
            client_timeout: self.client_timeout,
            max_connections: get_max_connections(),
        };
        runtime.block_on(serve_http(listener, build_router(app), limits)).map_err(to_error)
    }
}

fn build_router(app: Arc<App>) -> Router {
    let authorization =
        middleware::from_fn_with_state(app.authenticator.clone(), auth::authorize_request);
    api::build_router()
        .merge(pages::build_router())
        .fallback(error::handle_unknown_route)
        .layer(authorization)
        .with_state(app)
}
