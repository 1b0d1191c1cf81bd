//! Runs XSD validation on a dedicated thread, concurrently with the parser.

use std::{
    cell::RefCell,
    sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel},
    thread,
};

use rowgate_core::{limits::STACK_BYTES, rules::Xsd};
use xsd_schema::validation::{SchemaValidator, ValidationFlags};

use super::{
    tape::Tape,
    validator::{ErrorCollector, TapeValidator, XsdFailure},
};
use crate::error::{Error, Result};

/// The number of tapes by which the parser may run ahead of the validator.
pub const MAX_QUEUED_TAPES: usize = 16;

type TapeResult = Result<Vec<XsdFailure>>;

/// The parser's handle to the validator thread, which exits when this is dropped.
pub struct ValidatorThread {
    tapes: SyncSender<Tape>,
    /// One result for each tape, in order. The thread exits after an error.
    results: Receiver<TapeResult>,
}

impl ValidatorThread {
    /// Starts validating against `xsd`. Identity constraints may use half of `memory_bytes`.
    pub fn spawn(xsd: Xsd, memory_bytes: usize) -> Result<Self> {
        let (tapes, tape_receiver) = sync_channel(MAX_QUEUED_TAPES);
        let (result_sender, results) = channel();
        let run_validator = move || {
            if let Err(error) = validate_tapes(&xsd, memory_bytes, &tape_receiver, &result_sender) {
                _ = result_sender.send(Err(error));
            }
        };
        thread::Builder::new().stack_size(STACK_BYTES).spawn(run_validator).map_err(Error::io)?;
        Ok(Self { tapes, results })
    }

    /// Enqueues `tape`. Blocks while the queue is full.
    pub fn send_tape(&self, tape: Tape) {
        // If the thread has exited, `receive_failures` returns its error.
        _ = self.tapes.send(tape);
    }

    /// Blocks until the next `tape_count` tapes are validated, and returns their failures.
    pub fn receive_failures(&self, tape_count: usize) -> Result<Vec<XsdFailure>> {
        let mut failures = Vec::new();
        for _ in 0..tape_count {
            let Ok(result) = self.results.recv() else {
                return Err(Error::internal("the XSD validator thread panicked"));
            };
            failures.extend(result?);
        }
        Ok(failures)
    }
}

/// Validates tapes until the parser disconnects.
fn validate_tapes(
    xsd: &Xsd,
    memory_bytes: usize,
    tapes: &Receiver<Tape>,
    results: &Sender<TapeResult>,
) -> Result<()> {
    let schema = xsd.compile().map_err(Error::invalid_option)?;
    let schema_validator = SchemaValidator::new(&schema, ValidationFlags::empty());
    let errors = RefCell::default();
    let runtime = schema_validator.start_run(ErrorCollector(&errors));
    let mut validator = TapeValidator::new(xsd, &schema, runtime, &errors, memory_bytes);

    for tape in tapes {
        let failures = validator.validate_tape(tape)?;
        if results.send(Ok(failures)).is_err() {
            break;
        }
    }
    Ok(())
}
