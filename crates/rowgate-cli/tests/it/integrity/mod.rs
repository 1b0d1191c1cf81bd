//! The integrity invariants of `docs/guarantees.md`, through the binary.

mod databases;
mod round_trip;
mod services;
mod text_formats;
mod typed_formats;
mod verdicts;
