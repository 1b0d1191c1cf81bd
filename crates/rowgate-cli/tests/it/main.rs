//! Black-box tests of the `rowgate` binary.

#[macro_use]
mod macros;

#[cfg(unix)]
mod actions;
mod bigquery;
mod check;
mod connectors;
mod databases;
#[cfg(unix)]
mod docs;
mod examples;
#[cfg(unix)]
mod faults;
#[cfg(unix)]
mod flows;
mod harness;
#[cfg(unix)]
mod integrity;
mod lifecycle;
mod messages;
mod objects;
mod odcs;
mod reconcile;
mod reports;
#[cfg(unix)]
mod serve;
mod servers;
mod store;
#[cfg(unix)]
mod streams;
mod web;
