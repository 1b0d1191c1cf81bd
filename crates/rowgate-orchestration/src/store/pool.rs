//! A pool of connections to one store.

use std::sync::Mutex;

use rowgate::Error;
use rowgate_core::{contract::Variables, lock_mutex};

use super::Store;

const MAX_IDLE_CONNECTIONS: usize = 8;

/// Gives each concurrent operation its own connection, so that their transactions do not mix.
pub struct StorePool {
    location: Option<String>,
    variables: Variables,
    idle_connections: Mutex<Vec<Store>>,
}

/// The source of an [`Error::StoreUnavailable`] for a connection that could not be opened.
#[derive(Debug, thiserror::Error)]
#[error("cannot open the store: {0}")]
struct ConnectError(#[source] Error);

impl StorePool {
    /// Opens the first connection with [`Store::create`].
    pub fn open(location: Option<String>, variables: Variables) -> Result<Self, Error> {
        let store = Store::create(location.as_deref(), &variables)?;
        Ok(Self { location, variables, idle_connections: Mutex::new(vec![store]) })
    }

    /// Runs `operation` with exclusive use of an idle connection, or of a new one.
    pub fn with_store<T>(
        &self,
        operation: impl FnOnce(&mut Store) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let idle_connection = lock_mutex(&self.idle_connections).pop();
        let mut store = match idle_connection {
            Some(store) => store,
            None => Store::create(self.location.as_deref(), &self.variables)
                .map_err(|error| Error::StoreUnavailable(Box::new(ConnectError(error))))?,
        };

        let result = operation(&mut store);

        let mut idle_connections = lock_mutex(&self.idle_connections);
        if matches!(result, Err(Error::StoreUnavailable(_) | Error::Io(_))) {
            // The database may have restarted, which invalidates the other connections too.
            tracing::debug!(count = idle_connections.len(), "discarding idle store connections");
            idle_connections.clear();
        } else if idle_connections.len() < MAX_IDLE_CONNECTIONS {
            idle_connections.push(store);
        }
        result
    }
}
