//! Appends under [`SinkOptions::atomic_appends`](crate::SinkOptions::atomic_appends): a batch that
//! the table cannot store fails at once, and leaves none of its rows in the load.

use std::collections::HashMap;

use super::{
    LoadProgress, LoadState, TableLoad,
    columns::{convert_values, find_column},
};
use crate::{
    database::{LoadSession, TableColumns, session::require_transaction, spool::RowBatch},
    error::{Error, Result},
};

/// The schema against which batches are validated while the load has no transaction.
#[derive(Default)]
pub struct TableSnapshot {
    /// `None` if the table did not exist when the load was opened.
    pub existing_columns: Option<TableColumns>,
    /// The column names of the table that this load creates, keyed as the engine compares them.
    pub new_column_names: HashMap<String, String>,
    /// Whether the load opens its session at the first row, and stops spooling.
    pub starts_at_first_row: bool,
}

impl TableLoad {
    pub(super) fn append_atomically(&self, state: &mut LoadState, batch: RowBatch) -> Result<()> {
        if state.snapshot.existing_columns.is_none() {
            self.reserve_column_names(&mut state.snapshot.new_column_names, &batch)?;
        }

        if state.snapshot.starts_at_first_row && state.spool.is_some() && batch.row_count > 0 {
            let mut session = self.open_session()?;
            state.progress = self.open_table_and_delete(&mut *session)?;
            state.session = Some(session);
            state.spool = None;
        }

        match state {
            LoadState { spool: Some(spool), snapshot, .. } => {
                self.check_spooled_batch(snapshot, &batch)?;
                spool.push(batch)
            }
            LoadState { session: Some(session), progress, .. } => {
                self.insert_under_savepoint(&mut **session, progress, &batch)
            }
            _ => unreachable!("no rows are appended after the prepare phase"),
        }
    }

    fn insert_under_savepoint(
        &self,
        session: &mut dyn LoadSession,
        progress: &mut LoadProgress,
        batch: &RowBatch,
    ) -> Result<()> {
        // A session without a transaction buffers either all rows of a batch or none.
        if batch.row_count == 0 || session.transaction().is_none() {
            return self.insert_batch(session, progress, batch);
        }

        // New columns are created before the savepoint, so that a rollback does not make
        // `progress.columns` stale.
        self.resolve_columns(session, progress, &batch.columns)?;
        let inserted_count = progress.inserted_count;
        execute_on_savepoint(session, "savepoint")?;

        let result =
            self.insert_batch(session, progress, batch).and_then(|()| session.prepare_commit());
        match &result {
            Ok(()) => {}
            Err(Error::IncompatibleData(_)) => {
                progress.inserted_count = inserted_count;
                execute_on_savepoint(session, "rollback to savepoint")?;
            }
            Err(_) => return result,
        }

        execute_on_savepoint(session, "release savepoint")?;
        result
    }

    /// Runs the checks that require no connection. Constraints are checked in the prepare phase.
    fn check_spooled_batch(&self, snapshot: &TableSnapshot, batch: &RowBatch) -> Result<()> {
        if !self.database.load_properties().can_store_nul
            && batch.iter_values().any(|value| value.text.contains('\0'))
        {
            let engine_name = self.database.connector().engine_name();
            return Err(Error::IncompatibleData(format!("{engine_name} cannot store U+0000")));
        }

        let Some(table_columns) = &snapshot.existing_columns else { return Ok(()) };
        let dialect = self.database.dialect();
        let columns: Vec<_> = batch
            .columns
            .iter()
            .map(|(name, _)| find_column(table_columns, &batch.columns, name, dialect))
            .collect::<Result<_>>()?;
        convert_values(batch, &columns, &self.options.time_zone)?;
        Ok(())
    }

    /// Adds the column names of `batch` to `reserved_names`. Fails without adding any if
    /// `create table` or `alter table` would reject one.
    fn reserve_column_names(
        &self,
        reserved_names: &mut HashMap<String, String>,
        batch: &RowBatch,
    ) -> Result<()> {
        let properties = self.database.load_properties();
        let mut added_names = HashMap::new();
        for (name, _) in batch.columns.iter() {
            let key = if properties.has_case_sensitive_columns {
                name.clone()
            } else {
                name.to_lowercase()
            };
            let has_collision = match reserved_names.get(&key) {
                Some(reserved_name) => reserved_name != name,
                None => added_names.insert(key, name.clone()).is_some(),
            };
            let is_valid =
                !name.contains('\0') && self.database.dialect().is_valid_column_name(name);
            if has_collision || !is_valid {
                return Err(Error::IncompatibleData(format!(
                    "the table cannot have a column named {name:?}"
                )));
            }
        }

        let max_column_count = properties.max_column_count;
        if reserved_names.len() + added_names.len() > max_column_count {
            return Err(Error::IncompatibleData(format!(
                "a table has at most {max_column_count} columns"
            )));
        }
        reserved_names.extend(added_names);
        Ok(())
    }
}

/// Executes `command`, such as `release savepoint`, on the savepoint that guards an append.
fn execute_on_savepoint(session: &mut dyn LoadSession, command: &str) -> Result<()> {
    require_transaction(session.transaction())?
        .execute_savepoint_statement(&format!("{command} rowgate_append"))
}
