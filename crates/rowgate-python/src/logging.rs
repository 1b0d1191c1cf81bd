//! Forwards `tracing` events and job notifications to Python's `rowgate` logger.

use std::sync::{Mutex, Once};

use pyo3::prelude::*;
use rowgate::recordable::Recordable;
use rowgate_core::lock_mutex;
use rowgate_orchestration::RecorderEvent;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{
        FormatFields,
        format::{DefaultFields, Writer},
    },
    layer::{Context, SubscriberExt},
};

/// The capacity of the event queue. Further events are dropped until the queue is flushed.
const MAX_QUEUED_EVENTS: usize = 10_000;

/// The logger method and the message of each pending event.
///
/// An event may be emitted under a lock, where waiting for the GIL could deadlock.
static EVENT_QUEUE: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());

struct QueueLayer;

impl<S: Subscriber> Layer<S> for QueueLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let method = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        let mut message = String::new();
        _ = DefaultFields::new().format_fields(Writer::new(&mut message), event);
        let mut queue = lock_mutex(&EVENT_QUEUE);
        if queue.len() < MAX_QUEUED_EVENTS {
            queue.push((method, message));
        }
    }
}

/// Starts queueing events. This is not done on import, because the command line installs its own subscriber.
pub fn install_subscriber() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let filter = Targets::new().with_target("rowgate", Level::DEBUG);
        let subscriber = tracing_subscriber::registry().with(QueueLayer).with(filter);
        _ = tracing::subscriber::set_global_default(subscriber);
    });
}

/// Passes the queued events to the logger.
///
/// Signal handlers run inside the logger's Python code, so the error may be a `KeyboardInterrupt`.
pub fn flush_events(py: Python<'_>) -> PyResult<()> {
    let events = std::mem::take(&mut *lock_mutex(&EVENT_QUEUE));
    for (method, message) in events {
        call_logger(py, method, &message)?;
    }
    Ok(())
}

/// Calls `method` of the logger, such as `info` or `warning`, from a job's thread.
pub fn log_message(method: &str, message: &str) {
    Python::try_attach(|py| call_logger(py, method, message));
}

fn call_logger(py: Python<'_>, method: &str, message: &str) -> PyResult<()> {
    let logger = py.import("logging")?.call_method1("getLogger", ("rowgate",))?;
    logger.call_method1(method, ("%s", message)).map(drop)
}

pub fn log_recorder_event(event: RecorderEvent<'_>) {
    match event {
        RecorderEvent::FailedWindow(started_at, result) => {
            log_message(
                "error",
                &format!("the window from {started_at:.0} failed: {}", result.summary()),
            );
        }
        RecorderEvent::ActionsFinished(outcome) => {
            let method = if outcome.has_failed_action() { "error" } else { "info" };
            log_message(method, &outcome.summary());
        }
        RecorderEvent::PostRunError(error) => log_message("warning", &error.summary()),
    }
}
