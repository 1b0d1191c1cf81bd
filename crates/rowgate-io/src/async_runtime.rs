//! The Tokio runtime that the asynchronous clients share.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Returns the shared runtime. It has no worker threads, so the caller of `block_on` drives it.
pub fn get_runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("failed to create the Tokio runtime")
    });
    &RUNTIME
}
