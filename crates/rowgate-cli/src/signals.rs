//! Handles SIGINT and SIGTERM. The first signal drains a streaming check; any other aborts.

use std::sync::{
    LazyLock,
    atomic::{AtomicBool, Ordering},
};

use rowgate::{CancellationToken, Check};

static DRAIN_TOKEN: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::default);
static CAN_DRAIN: AtomicBool = AtomicBool::new(false);

/// The token that the first signal cancels.
pub fn get_drain_token() -> CancellationToken {
    DRAIN_TOKEN.clone()
}

/// Makes the next signal drain `check` instead of aborting it, if it reads a stream.
pub fn enable_drain(check: &Check) {
    CAN_DRAIN.store(check.reads_topic() || check.has_windows(), Ordering::Relaxed);
}

/// Asks a streaming check to commit what it has read and exit.
///
/// Returns `false` if no such check is running, or if it is already draining.
#[cfg(unix)]
fn request_drain() -> bool {
    DRAIN_TOKEN.cancel();
    CAN_DRAIN.swap(false, Ordering::Relaxed)
}

/// Starts a thread that discards uncommitted outputs before a signal terminates the process.
#[cfg(unix)]
pub fn install_signal_handlers() {
    use signal_hook::{
        consts::{SIGINT, SIGTERM, SIGXFSZ},
        iterator::Signals,
        low_level::emulate_default_handler,
    };

    // With SIGXFSZ handled, exceeding the file size limit fails the write, as a full disk does.
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM, SIGXFSZ]) else { return };
    std::thread::spawn(move || {
        for signal in signals.forever() {
            if signal != SIGXFSZ && !request_drain() {
                rowgate::runtime::process::abort_all_jobs(|| _ = emulate_default_handler(signal));
                return;
            }
        }
    });
}

#[cfg(not(unix))]
pub fn install_signal_handlers() {}
