//! Serves HTTP with a client timeout and a connection limit, for `rowgate serve` and `--metrics`.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, HttpBody},
    extract::{ConnectInfo, Request},
    http::StatusCode,
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
    serve::{Listener, ListenerExt},
};
use futures_util::StreamExt;
use rowgate_core::lock_mutex;
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, Sleep},
};

/// The limits that protect a server from slow or numerous clients.
#[derive(Debug, Clone, Copy)]
pub struct HttpLimits {
    /// The timeout for a client to send a request's headers, and for a stall while it
    /// sends a body or reads a response. The time that a handler takes does not count.
    pub client_timeout: Duration,
    /// The maximum number of open connections. Further connections wait in the listener's backlog.
    pub max_connections: usize,
}

/// Serves `router` on `listener` within `limits`, until the Tokio runtime shuts down.
pub async fn serve_http(
    listener: TcpListener,
    router: Router,
    limits: HttpLimits,
) -> io::Result<()> {
    let listener = LimitedListener {
        listener,
        permits: Arc::new(Semaphore::new(limits.max_connections)),
        client_timeout: limits.client_timeout,
    };
    let service = router
        .layer(from_fn(handle_request))
        .into_make_service_with_connect_info::<Arc<ClientDeadline>>();
    let listener = listener.tap_io(|connection| _ = connection.stream.set_nodelay(true));
    axum::serve(listener, service).await
}

/// The time at which a connection is closed, unless its client makes progress first.
#[derive(Debug)]
struct ClientDeadline {
    timeout: Duration,
    /// `None` while a handler runs.
    expires_at: Mutex<Option<Instant>>,
}

impl ClientDeadline {
    fn new(timeout: Duration) -> Self {
        Self { timeout, expires_at: Mutex::new(Some(Instant::now() + timeout)) }
    }

    fn suspend(&self) {
        *lock_mutex(&self.expires_at) = None;
    }

    fn restart(&self) {
        *lock_mutex(&self.expires_at) = Some(Instant::now() + self.timeout);
    }

    /// Restarts the timeout, unless the deadline is suspended.
    fn extend(&self) {
        if let Some(expires_at) = lock_mutex(&self.expires_at).as_mut() {
            *expires_at = Instant::now() + self.timeout;
        }
    }
}

/// Suspends the connection's deadline while the handler runs, and applies the timeout to each read
/// of the request body instead.
async fn handle_request(
    ConnectInfo(deadline): ConnectInfo<Arc<ClientDeadline>>,
    request: Request,
    next: Next,
) -> Response {
    let has_timed_out = Arc::new(AtomicBool::new(false));
    let request =
        request.map(|body| add_read_timeout(body, deadline.timeout, has_timed_out.clone()));
    deadline.suspend();
    let response = next.run(request).await;
    deadline.restart();
    if !has_timed_out.load(Ordering::Relaxed) {
        return response;
    }
    let message = format!("the request body stalled for {:?}", deadline.timeout);
    let body = json!({"status": "error", "error": message, "line": null});
    (StatusCode::REQUEST_TIMEOUT, Json(body)).into_response()
}

/// Wraps `body` so that a read fails, and sets `has_timed_out`, if it takes longer than `timeout`.
fn add_read_timeout(body: Body, timeout: Duration, has_timed_out: Arc<AtomicBool>) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let initial_state = (body.into_data_stream(), has_timed_out);
    let chunks = futures_util::stream::unfold(
        initial_state,
        move |(mut chunks, has_timed_out)| async move {
            let chunk = match tokio::time::timeout(timeout, chunks.next()).await {
                Ok(chunk) => chunk?,
                Err(elapsed) => {
                    has_timed_out.store(true, Ordering::Relaxed);
                    Err(axum::Error::new(elapsed))
                }
            };
            Some((chunk, (chunks, has_timed_out)))
        },
    );
    Body::from_stream(chunks.fuse())
}

/// A listener that accepts a connection only while it can acquire one of `permits`.
struct LimitedListener {
    listener: TcpListener,
    permits: Arc<Semaphore>,
    client_timeout: Duration,
}

impl Listener for LimitedListener {
    type Io = Connection;
    /// axum passes this value to each request of the connection as its `ConnectInfo`.
    type Addr = Arc<ClientDeadline>;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        let permit = self.permits.clone().acquire_owned().await;
        let permit = permit.expect("the semaphore is never closed");
        let (stream, _) = Listener::accept(&mut self.listener).await;
        let deadline = Arc::new(ClientDeadline::new(self.client_timeout));
        let connection = Connection {
            stream,
            deadline: deadline.clone(),
            timer: Box::pin(tokio::time::sleep(self.client_timeout)),
            _permit: permit,
        };
        (connection, deadline)
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A socket whose pending reads and writes fail once its `deadline` has passed.
///
/// Only writes extend the deadline, so a client cannot keep a connection by sending headers slowly.
struct Connection {
    stream: TcpStream,
    deadline: Arc<ClientDeadline>,
    timer: Pin<Box<Sleep>>,
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    /// Returns a timeout error once the deadline has passed, and otherwise arms the timer.
    fn poll_deadline(&mut self, context: &mut Context<'_>) -> Poll<io::Error> {
        let Some(expires_at) = *lock_mutex(&self.deadline.expires_at) else { return Poll::Pending };
        if self.timer.deadline() != expires_at {
            self.timer.as_mut().reset(expires_at);
        }
        ready!(self.timer.as_mut().poll(context));
        Poll::Ready(io::ErrorKind::TimedOut.into())
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.stream).poll_read(context, buffer) {
            Poll::Pending => self.poll_deadline(context).map(Err),
            ready => ready,
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write_vectored(context, buffers)
        else {
            return self.poll_deadline(context).map(Err);
        };
        self.deadline.extend();
        // Arm the timer here, since hyper does not poll a read again that is already pending.
        _ = self.poll_deadline(context);
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// Returns half of the process's open file limit, up to 16,384. The other half is left for jobs.
pub fn get_max_connections() -> usize {
    const UPPER_BOUND: u64 = 16_384;
    #[cfg(unix)]
    let open_file_limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let open_file_limit: Option<u64> = None;
    (open_file_limit.unwrap_or(u64::MAX) / 2).min(UPPER_BOUND) as usize
}
