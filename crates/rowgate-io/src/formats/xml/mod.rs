//! A streaming XML reader, with optional XSD validation.
//!
//! Each element with the selected name becomes one JSON record. The parser also encodes its events
//! on a tape, which the XSD validator consumes on another thread.

mod document;
mod entities;
mod input;
mod key_memory;
mod reader;
mod record;
mod shape_cache;
mod syntax;
mod tape;
mod validator;
mod validator_thread;

pub use reader::Reader;
