//! A cache of compiled contracts, so that most requests to the gate do not query the store.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rowgate::{Error, Gate, Loader, SourceFile};
use rowgate_core::{Baseline, lock_mutex};
use rowgate_orchestration::{Store, StoreLoader};

/// The maximum delay before a contract that another process has applied takes effect.
const STORE_REFRESH_INTERVAL: Duration = Duration::from_secs(2);

/// The maximum delay before a change to a file that a contract reads takes effect. That includes
/// the keys of its `references`.
const FILE_REFRESH_INTERVAL: Duration = Duration::from_secs(60);

/// Compiled contracts, keyed by the name under which they were requested.
#[derive(Default)]
pub struct GateCache {
    entries: Mutex<HashMap<String, CachedGate>>,
}

/// An entry of a [`GateCache`].
#[derive(Clone)]
pub struct CachedGate {
    pub gate: Arc<Gate>,
    /// The history for the contract's `anomaly` rules.
    pub baseline: Arc<Baseline>,
    /// The text that `gate` was compiled from.
    source_text: Arc<str>,
    compiled_at: Instant,
    /// When `source_text` was last compared with the store.
    verified_at: Instant,
    /// Whether a request has been chosen to refresh this entry.
    is_refreshing: bool,
}

impl GateCache {
    /// Removes every entry. Call this after changing a document.
    pub fn clear(&self) {
        lock_mutex(&self.entries).clear();
    }

    /// Returns the entry for `name`, or `None` if the caller must call [`Self::load_gate`].
    ///
    /// Halfway through an entry's lifetime, one caller gets `None` and refreshes it early. That
    /// prevents a stampede on the store when it expires.
    pub fn get_unexpired(&self, name: &str) -> Option<CachedGate> {
        let mut entries = lock_mutex(&self.entries);
        let entry = entries.get_mut(name)?;
        let age = entry.verified_at.elapsed();
        if age > STORE_REFRESH_INTERVAL / 2 && !entry.is_refreshing {
            entry.is_refreshing = true;
            return None;
        }
        (age < STORE_REFRESH_INTERVAL).then(|| entry.clone())
    }

    /// Reads the contract `name` from `store`, compiles it unless it is unchanged, and caches it.
    pub fn load_gate(
        &self,
        name: String,
        store: &Store,
        loader: &Loader,
    ) -> Result<CachedGate, Error> {
        let source = load_stored_contract(&name, store)?;
        let now = Instant::now();

        let cached = lock_mutex(&self.entries).get(&name).cloned();
        let mut entry = match cached {
            Some(cached) if cached.is_current(&source) => {
                CachedGate { verified_at: now, is_refreshing: false, ..cached }
            }
            _ => {
                tracing::debug!(contract = name, "compiling a contract for the gate");
                CachedGate::compile(source, loader, now)?
            }
        };

        let plan = entry.gate.compiled_plan();
        if plan.anomalies().next().is_some() {
            let baseline =
                store.load_baseline(plan.contract.name.as_deref().unwrap_or(&name), plan)?;
            // The gate reports no drift, so it needs no fields.
            entry.baseline = Arc::new(Baseline { fields: None, ..baseline });
        }
        lock_mutex(&self.entries).insert(name, entry.clone());
        Ok(entry)
    }
}

impl CachedGate {
    fn compile(source: SourceFile, loader: &Loader, now: Instant) -> Result<Self, Error> {
        let host = loader.build_host();
        let contract = loader.parse_contract(&source, &*host.resolver)?;
        Ok(Self {
            gate: Arc::new(Gate::new(contract, host)?),
            baseline: Arc::default(),
            source_text: source.text.into(),
            compiled_at: now,
            verified_at: now,
            is_refreshing: false,
        })
    }

    /// Returns whether the gate was compiled from `source`, and its other files need no reload.
    fn is_current(&self, source: &SourceFile) -> bool {
        let reads_other_files = self.gate.compiled_plan().files.len() > 1;
        *self.source_text == source.text
            && (!reads_other_files || self.compiled_at.elapsed() < FILE_REFRESH_INTERVAL)
    }
}

/// Returns the stored contract or validation component `name`. It is never read as a file path.
pub fn load_stored_contract(name: &str, store: &Store) -> Result<SourceFile, Error> {
    Loader::find_stored_contract(name, store)?
        .ok_or_else(|| Error::NotFound(format!("there is no contract or validation `{name}`")))
}
