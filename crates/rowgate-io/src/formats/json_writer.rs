//! Writes JSON Lines, or a JSON array with one record on each line.

use std::sync::Mutex;

use rowgate_core::records::Rows;

use super::FileOutput;
use crate::{
    error::Result,
    sink::{Append, Sink},
    storage::target::Target,
};

/// The framing of the output records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Lines,
    Array,
}

pub struct Writer {
    framing: Framing,
    state: Mutex<State>,
}

struct State {
    target: Target,
    /// Whether the `[` has been written, which happens with the first record.
    is_array_open: bool,
}

impl Writer {
    pub fn new(output: FileOutput<'_>, framing: Framing) -> Self {
        Self { framing, state: Mutex::new(State { target: output.target, is_array_open: false }) }
    }
}

impl Sink for Writer {
    fn encode<'s>(&'s self, rows: &dyn Rows) -> Result<Append<'s>> {
        let mut bytes = Vec::new();
        rows.write_json_lines(&mut bytes);
        if self.framing == Framing::Array {
            bytes = convert_to_array_items(&bytes, rows.row_count());
        }

        Ok(Box::new(move || {
            let mut state = self.state.lock().expect("no writer has panicked");
            if self.framing == Framing::Array && !state.is_array_open && !bytes.is_empty() {
                // The first item has the opening bracket in place of its comma.
                bytes[0] = b'[';
                state.is_array_open = true;
            }
            state.target.write_bytes(&bytes)
        }))
    }

    fn prepare_commit(&mut self) -> Result<()> {
        let state = self.state.get_mut().expect("no writer has panicked");
        if self.framing == Framing::Array {
            state.target.write_bytes(if state.is_array_open { b"\n]\n" } else { b"[]\n" })?;
        }
        state.target.prepare_commit()
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.state.into_inner().expect("no writer has panicked").target.commit()
    }
}

/// Puts `,\n` before each of `lines`, and removes the `\n` after it.
fn convert_to_array_items(lines: &[u8], line_count: usize) -> Vec<u8> {
    let mut items = Vec::with_capacity(lines.len() + line_count);
    let mut line_start = 0;
    for line_end in memchr::memchr_iter(b'\n', lines) {
        items.extend_from_slice(b",\n");
        items.extend_from_slice(&lines[line_start..line_end]);
        line_start = line_end + 1;
    }
    items
}
