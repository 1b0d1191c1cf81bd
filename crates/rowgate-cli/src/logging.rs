//! `--verbose` and `--log-format`, which send `tracing` events to standard error.

use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct LogArgs {
    /// Log retries, spills and commits to standard error; -vv adds debug events
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// The log format, one event per line; implies -v [default: text]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

impl LogArgs {
    /// Installs the process-wide subscriber, if logging is enabled.
    pub fn install_subscriber(&self) {
        if self.verbose == 0 && self.log_format.is_none() {
            return;
        }
        let level = if self.verbose > 1 { Level::DEBUG } else { Level::INFO };
        // Events of other crates are excluded, because they may hold URLs and request headers.
        let filter = Targets::new().with_target("rowgate", level);
        let layer = fmt::layer().with_writer(std::io::stderr);
        let layer = match self.log_format {
            Some(LogFormat::Json) => layer.json().flatten_event(true).boxed(),
            Some(LogFormat::Text) | None => layer.boxed(),
        };
        let subscriber = tracing_subscriber::registry().with(layer).with(filter);
        // This fails only inside a Python process, whose `rowgate` logger then keeps the events.
        _ = tracing::subscriber::set_global_default(subscriber);
    }
}
