//! Serves Prometheus metrics and a health check for a stream.

use std::{
    fmt::Write as _,
    io,
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router, extract,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use indexmap::IndexMap;
use rowgate_core::{CheckResult, ResultAccumulator, lock_mutex, result::Status};
use rowgate_io::Lag;
use tokio::runtime::{Builder, Runtime};

use crate::{
    error::Error,
    runtime::http_server::{HttpLimits, serve_http},
};

/// The time without a poll of the topic after which a run is considered blocked on an output.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// The limits are low, because the server shares the process's file descriptors with the outputs.
const HTTP_LIMITS: HttpLimits =
    HttpLimits { client_timeout: Duration::from_secs(5), max_connections: 64 };

type SharedState = Arc<Mutex<MetricsState>>;

#[derive(Default)]
struct MetricsState {
    /// The record, rule and field counters, in Prometheus text format.
    counters: String,
    passed_window_count: u64,
    failed_window_count: u64,
    lag: Option<Lag>,
    is_disconnected: bool,
    /// `None` for a pipe, which may be idle indefinitely.
    last_poll: Option<Instant>,
}

/// The metrics of one stream. Dropping this stops the server.
pub struct Metrics {
    state: SharedState,
    server: Option<Runtime>,
}

impl Metrics {
    /// Starts a server on `address`, which is a port on loopback or `HOST:PORT`.
    ///
    /// With `None`, no server is started.
    pub fn serve(address: Option<&str>) -> Result<Self, Error> {
        let state = SharedState::default();
        let Some(address) = address else { return Ok(Self { state, server: None }) };

        let server = start_server(address, state.clone())
            .map_err(|source| Error::System { context: format!("--metrics {address}"), source })?;
        Ok(Self { state, server: Some(server) })
    }

    /// Records a poll of the topic, with the connection state and the lag at that time.
    pub fn record_poll(&self, is_connected: bool, lag: Option<Lag>) {
        let mut state = lock_mutex(&self.state);
        state.is_disconnected = !is_connected;
        state.lag = lag;
        state.last_poll = Some(Instant::now());
    }

    pub fn record_window(&self, status: Status) {
        let mut state = lock_mutex(&self.state);
        if status == Status::Passed {
            state.passed_window_count += 1;
        } else {
            state.failed_window_count += 1;
        }
    }

    /// Sets the counters to the sum of `closed_windows` and `open_window`.
    pub fn update_counters(
        &self,
        closed_windows: Option<&CheckResult>,
        open_window: &ResultAccumulator<'_>,
    ) {
        if self.server.is_some() {
            let counters = format_counters(closed_windows, open_window);
            lock_mutex(&self.state).counters = counters;
        }
    }
}

/// Binds `address`, and returns the runtime that serves it.
fn start_server(address: &str, state: SharedState) -> io::Result<Runtime> {
    let listener = match address.parse::<u16>() {
        Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port))?,
        Err(_) => TcpListener::bind(address)?,
    };
    listener.set_nonblocking(true)?;
    tracing::info!(address = %listener.local_addr()?, "serving /metrics and /health");

    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let router = Router::new()
        .route("/metrics", get(get_metrics))
        .route("/health", get(get_health))
        .fallback((StatusCode::NOT_FOUND, "see /metrics and /health\n"))
        .with_state(state);
    runtime.spawn(serve_http(listener, router, HTTP_LIMITS));
    Ok(runtime)
}

async fn get_metrics(state: extract::State<SharedState>) -> impl IntoResponse {
    let state = lock_mutex(&state);
    let mut text = state.counters.clone();
    let windows = [("passed", state.passed_window_count), ("failed", state.failed_window_count)];
    write_counter(&mut text, "windows", "status", windows);
    match state.lag {
        Some(Lag::Messages(count)) => write_gauge(&mut text, "lag_messages", count as f64),
        Some(Lag::Time(age)) => write_gauge(&mut text, "lag_seconds", age.as_secs_f64()),
        None => {}
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}

async fn get_health(state: extract::State<SharedState>) -> (StatusCode, &'static str) {
    let state = lock_mutex(&state);
    if state.is_disconnected {
        return (StatusCode::SERVICE_UNAVAILABLE, "the input cannot be reached\n");
    }
    if state.last_poll.is_some_and(|last_poll| last_poll.elapsed() > STALL_TIMEOUT) {
        return (StatusCode::SERVICE_UNAVAILABLE, "an output is blocking the stream\n");
    }
    (StatusCode::OK, "ok\n")
}

fn format_counters(
    closed_windows: Option<&CheckResult>,
    open_window: &ResultAccumulator<'_>,
) -> String {
    let mut records = open_window.records();
    let mut rules: Vec<_> = open_window.rules().iter().collect();
    let mut unknown_fields = Vec::new();
    if let Some(closed_windows) = closed_windows {
        records += closed_windows.records;
        rules.extend(&closed_windows.rules);
        unknown_fields.extend(&closed_windows.unknown_fields);
    }
    unknown_fields.extend(open_window.unknown_fields());

    let mut text = String::new();
    let outcomes = [("valid", records.valid), ("invalid", records.invalid)];
    write_counter(&mut text, "records", "outcome", outcomes);
    let rule_failures = rules.into_iter().map(|rule| (rule.name.as_str(), rule.failed));
    write_counter(&mut text, "rule_failures", "rule", rule_failures);
    let field_counts = unknown_fields.into_iter().map(|(name, count)| (name.as_str(), *count));
    write_counter(&mut text, "unknown_fields", "field", field_counts);
    text
}

/// Appends the counter `rowgate_{name}_total`. Samples with the same label value are summed.
fn write_counter<'a>(
    text: &mut String,
    name: &str,
    label_name: &str,
    samples: impl IntoIterator<Item = (&'a str, u64)>,
) {
    let mut totals = IndexMap::<_, u64>::new();
    for (label_value, count) in samples {
        *totals.entry(label_value).or_default() += count;
    }

    _ = writeln!(text, "# TYPE rowgate_{name}_total counter");
    for (label_value, total) in totals {
        let escaped = label_value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        _ = writeln!(text, "rowgate_{name}_total{{{label_name}=\"{escaped}\"}} {total}");
    }
}

/// Appends the gauge `rowgate_{name}`.
fn write_gauge(text: &mut String, name: &str, value: f64) {
    _ = writeln!(text, "# TYPE rowgate_{name} gauge\nrowgate_{name} {value}");
}
