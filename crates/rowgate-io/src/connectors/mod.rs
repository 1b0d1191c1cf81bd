//! Clients of databases and message brokers.

#[cfg(feature = "bigquery")]
pub mod bigquery;
#[cfg(any(feature = "bigquery", feature = "pubsub"))]
mod google;
pub mod http;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod sqlite;
pub mod topics;

use std::time::Duration;

/// The timeout for establishing a connection to a server.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
