//! Protects a job's inputs and outputs from an output that is written after the job, such as a report.
//!
//! The locations that a job opens are not always known in advance, since a pipeline stage or a stored
//! validation may name them. Each is therefore checked against the reservations as it is opened.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, Ordering},
};

use rowgate_core::lock_mutex;

use crate::{
    error::{Error, Result},
    location::Location,
};

static RESERVATIONS: Mutex<Vec<Weak<Reservation>>> = Mutex::new(Vec::new());

/// A location that nothing in this process may open until the reservation is dropped.
pub struct Reservation {
    option: &'static str,
    location: Location,
    has_conflict: AtomicBool,
}

impl Reservation {
    /// Reserves `location`. `option`, such as `--report`, names the reservation in errors.
    pub fn new(option: &'static str, location: Location) -> Arc<Self> {
        let reservation = Arc::new(Self { option, location, has_conflict: AtomicBool::new(false) });
        let mut reservations = lock_mutex(&RESERVATIONS);
        reservations.retain(|other| other.strong_count() > 0);
        reservations.push(Arc::downgrade(&reservation));
        reservation
    }

    /// Whether the job tried to open the location, in which case it must not be overwritten.
    pub fn has_conflict(&self) -> bool {
        self.has_conflict.load(Ordering::Relaxed)
    }
}

/// Fails if writing a reserved location would modify `location`, and records the conflict.
pub fn ensure_not_reserved(location: &Location) -> Result<()> {
    for reservation in lock_mutex(&RESERVATIONS).iter().filter_map(Weak::upgrade) {
        if location.is_modified_by(&reservation.location) {
            reservation.has_conflict.store(true, Ordering::Relaxed);
            return Err(Error::invalid_option(format!(
                "{} would overwrite {location}, which this run uses",
                reservation.option
            )));
        }
    }
    Ok(())
}
