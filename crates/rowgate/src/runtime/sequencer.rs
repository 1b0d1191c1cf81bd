//! A critical section that threads enter in the order of their sequence numbers.

use std::sync::{Condvar, Mutex, PoisonError};

use rowgate_core::lock_mutex;

/// Guards a value that threads access in sequence order: 0, 1, 2 and so on.
pub struct Sequencer<T> {
    state: Mutex<State<T>>,
    advanced: Condvar,
}

struct State<T> {
    /// `None` after cancellation.
    next_sequence: Option<u64>,
    shared: T,
}

impl<T> Sequencer<T> {
    /// Creates a sequencer that guards `shared`, and expects sequence number 0 first.
    pub fn new(shared: T) -> Self {
        Self {
            state: Mutex::new(State { next_sequence: Some(0), shared }),
            advanced: Condvar::new(),
        }
    }

    /// Blocks until the steps of all lower sequence numbers have run, and then runs `step`.
    ///
    /// Returns `None` without running `step` if the sequencer is cancelled or a step has panicked.
    pub fn run_in_order<R>(&self, sequence: u64, step: impl FnOnce(&mut T) -> R) -> Option<R> {
        let must_wait =
            |state: &mut State<T>| state.next_sequence.is_some_and(|next| next != sequence);
        let mut state = self.advanced.wait_while(self.state.lock().ok()?, must_wait).ok()?;
        state.next_sequence = Some(state.next_sequence? + 1);
        let result = step(&mut state.shared);

        drop(state);
        self.advanced.notify_all();
        Some(result)
    }

    /// Wakes all waiting threads, and prevents any further step from running.
    pub fn cancel(&self) {
        lock_mutex(&self.state).next_sequence = None;
        self.advanced.notify_all();
    }

    /// Returns the guarded value.
    pub fn into_inner(self) -> T {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).shared
    }
}
