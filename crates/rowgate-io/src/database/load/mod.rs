//! The sink that loads a table. Its rows become visible only when the output is committed.

mod atomic_append;
mod columns;

use std::sync::Mutex;

use arrow::datatypes::DataType;
use rowgate_core::{formatting::format_count, lock_mutex, records::Rows};

use self::{
    atomic_append::TableSnapshot,
    columns::{convert_values, find_column},
};
use super::{
    Column, ColumnDefinition, CommitKind, Database, LoadSession, Table, TableColumns,
    into_database_error,
    session::require_transaction,
    spool::{RowBatch, RowSpool},
};
use crate::{
    error::{Error, Result},
    sink::{Append, LoadMode, Sink, SinkOptions},
};

/// The point at which a load starts to insert rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LoadStart {
    /// As early as the engine allows.
    Immediate,
    /// In the prepare phase of the commit, so that the load can join the transaction of another.
    Deferred,
}

/// A table as an output. Rows are inserted as they arrive, or are spooled to disk until the prepare
/// phase of the commit.
pub struct TableLoad {
    /// The location without credentials, for errors and logs.
    location: String,
    database: Database,
    table: Table,
    options: SinkOptions,
    state: Mutex<LoadState>,
}

#[derive(Default)]
struct LoadState {
    /// `None` while rows are spooled, and after they have joined the transaction of another load.
    session: Option<Box<dyn LoadSession>>,
    spool: Option<RowSpool>,
    progress: LoadProgress,
    snapshot: TableSnapshot,
}

/// The effect of a load on its table, within the transaction.
#[derive(Default)]
struct LoadProgress {
    /// `None` until the table exists.
    columns: Option<TableColumns>,
    /// Whether this load created the table, and so may add columns to it.
    is_new_table: bool,
    inserted_count: u64,
    deleted_count: u64,
}

impl TableLoad {
    /// Checks that `table` can be loaded, and starts the load unless its rows must be spooled.
    pub fn open(
        location: String,
        database: &Database,
        table: Table,
        options: &SinkOptions,
        start: LoadStart,
    ) -> Result<Self> {
        let mut load = Self {
            location,
            database: database.clone(),
            table,
            options: options.clone(),
            state: Mutex::default(),
        };
        let state =
            load.create_state(start).map_err(|error| into_database_error(error, &load.location))?;
        tracing::debug!(table = load.location, is_spooled = state.spool.is_some(), "opened a load");

        load.state = Mutex::new(state);
        Ok(load)
    }

    fn create_state(&self, start: LoadStart) -> Result<LoadState> {
        let properties = self.database.load_properties();
        if properties.locks_database {
            // This run may also be reading the database, so the lock is taken as late as possible.
            return self.create_spooled_state(TableSnapshot {
                existing_columns: self
                    .database
                    .connector()
                    .inspect_table(&self.table, &self.options)?,
                starts_at_first_row: start == LoadStart::Immediate,
                ..TableSnapshot::default()
            });
        }

        let mut session = self.open_session()?;
        let progress = self.open_table_and_delete(&mut *session)?;
        let snapshot = TableSnapshot {
            existing_columns: progress.columns.clone(),
            ..TableSnapshot::default()
        };

        let may_join_transaction =
            start == LoadStart::Deferred && properties.commit_kind != CommitKind::LoadJob;
        let needs_all_columns = progress.columns.is_none() && !properties.can_add_columns;
        if may_join_transaction || needs_all_columns {
            // Dropping `session` rolls back the delete, which the prepare phase repeats.
            return self.create_spooled_state(snapshot);
        }
        Ok(LoadState { session: Some(session), spool: None, progress, snapshot })
    }

    fn create_spooled_state(&self, snapshot: TableSnapshot) -> Result<LoadState> {
        let spool = RowSpool::create(&self.options.get_temp_dir())?;
        Ok(LoadState { spool: Some(spool), snapshot, ..LoadState::default() })
    }

    fn open_session(&self) -> Result<Box<dyn LoadSession>> {
        self.database.connector().open_load_session(&self.table, &self.options)
    }

    /// Opens the table, and deletes the rows that the load mode replaces.
    fn open_table_and_delete(&self, session: &mut dyn LoadSession) -> Result<LoadProgress> {
        let Some(columns) = session.open_table(&self.table, &self.options.mode)? else {
            return Ok(LoadProgress::default());
        };
        let deleted_count = match &self.options.mode {
            LoadMode::Append => 0,
            LoadMode::Replace => session.delete_rows(&self.table, None)?,
            LoadMode::ReplaceWhere(predicate) => {
                session.delete_rows(&self.table, Some(predicate))?
            }
        };
        Ok(LoadProgress { columns: Some(columns), deleted_count, ..LoadProgress::default() })
    }

    fn define_column(
        &self,
        session: &dyn LoadSession,
        name: &str,
        data_type: &DataType,
    ) -> ColumnDefinition {
        let (type_name, family) = session.map_column_type(data_type);
        let quoted_name = self.database.dialect().quote_identifier(name);
        ColumnDefinition {
            column: Column { name: name.to_owned(), quoted_name, family },
            type_name,
        }
    }

    /// Creates the table with a column for each of `fields`. If another session creates it first,
    /// the load continues into that table.
    fn create_table(
        &self,
        session: &mut dyn LoadSession,
        fields: &[(String, DataType)],
    ) -> Result<LoadProgress> {
        let definitions: Vec<_> = fields
            .iter()
            .map(|(name, data_type)| self.define_column(session, name, data_type))
            .collect();
        if session.create_table(&self.table, &definitions)? {
            tracing::debug!(
                table = self.location,
                column_count = fields.len(),
                "created the table"
            );
            let columns = definitions
                .into_iter()
                .map(|definition| (definition.column.name, definition.column.family))
                .collect();
            return Ok(LoadProgress {
                columns: Some(columns),
                is_new_table: true,
                ..LoadProgress::default()
            });
        }

        tracing::debug!(table = self.location, "another session created the table first");
        let progress = self.open_table_and_delete(session)?;
        if progress.columns.is_none() {
            return Err(Error::database(
                "the table cannot be created: its name conflicts with another database object; specify a different table name",
            ));
        }
        Ok(progress)
    }

    /// Returns the column for each of `fields`. A missing table is created, and a table that this
    /// load created gains any missing column.
    fn resolve_columns(
        &self,
        session: &mut dyn LoadSession,
        progress: &mut LoadProgress,
        fields: &[(String, DataType)],
    ) -> Result<Vec<Column>> {
        if progress.columns.is_none() {
            *progress = self.create_table(session, fields)?;
        }

        let table_columns = progress.columns.get_or_insert_default();
        let mut columns = Vec::new();
        for (name, data_type) in fields {
            if progress.is_new_table && !table_columns.contains_key(name) {
                let definition = self.define_column(session, name, data_type);
                session.add_column(&self.table, &definition)?;
                table_columns.insert(name.clone(), definition.column.family);
            }
            columns.push(find_column(table_columns, fields, name, self.database.dialect())?);
        }
        Ok(columns)
    }

    fn insert_batch(
        &self,
        session: &mut dyn LoadSession,
        progress: &mut LoadProgress,
        batch: &RowBatch,
    ) -> Result<()> {
        let columns = self.resolve_columns(session, progress, &batch.columns)?;
        if batch.row_count == 0 {
            return Ok(());
        }

        let zone = &self.options.time_zone;
        let values = convert_values(batch, &columns, zone)?;
        let row_count = batch.row_count as u64;
        let stored_count = session.insert_rows(&self.table, &columns, &values, zone)?;
        if stored_count < row_count {
            return Err(Error::IncompatibleData(format!(
                "the table did not store {}; a trigger skips or redirects rows",
                format_count(row_count - stored_count, "record")
            )));
        }

        progress.inserted_count += row_count;
        Ok(())
    }

    fn append_batch(&self, batch: RowBatch) -> Result<()> {
        if batch.columns.is_empty() {
            return if batch.row_count == 0 { Ok(()) } else { Err(Error::no_columns()) };
        }

        let state = &mut *lock_mutex(&self.state);
        if self.options.atomic_appends {
            return self.append_atomically(state, batch);
        }
        match state {
            LoadState { spool: Some(spool), .. } => spool.push(batch),
            LoadState { session: Some(session), progress, .. } => {
                self.insert_batch(&mut **session, progress, &batch)
            }
            _ => unreachable!("no rows are appended after the prepare phase"),
        }
    }

    /// Completes the load in `session`, except for the commit.
    fn prepare_in_session(
        &self,
        session: &mut dyn LoadSession,
        state: &mut LoadState,
    ) -> Result<()> {
        let progress = &mut state.progress;
        if let Some(spool) = state.spool.take() {
            *progress = self.open_table_and_delete(session)?;
            let fields = spool.list_columns();
            if progress.columns.is_none() && !fields.is_empty() {
                *progress = self.create_table(session, &fields)?;
            }
            spool.replay(|batch| self.insert_batch(session, progress, &batch))?;
        }

        self.check_replacement(session, progress)?;
        session.prepare_commit()?;
        tracing::debug!(
            table = self.location,
            inserted_count = progress.inserted_count,
            deleted_count = progress.deleted_count,
            "prepared a load"
        );
        Ok(())
    }

    /// Fails if a load that replaces rows inserted none, or inserted one outside its predicate.
    fn check_replacement(
        &self,
        session: &mut dyn LoadSession,
        progress: &LoadProgress,
    ) -> Result<()> {
        let mode = &self.options.mode;
        if *mode != LoadMode::Append && progress.inserted_count == 0 && !self.options.allow_empty {
            return Err(Error::IncompatibleData(
                "there are no clean records to replace its rows with; \
                 `allow_empty: true` accepts that"
                    .to_owned(),
            ));
        }

        if let LoadMode::ReplaceWhere(predicate) = mode
            && progress.columns.is_some()
        {
            let table = &self.table.quoted_name;
            let query = format!("select count(*) from {table} where ({predicate}\n)");
            let matching_count = require_transaction(session.transaction())?.query_count(&query)?;
            if matching_count < progress.inserted_count {
                return Err(Error::IncompatibleData(format!(
                    "--replace-where does not hold for {}",
                    format_count(progress.inserted_count - matching_count, "record")
                )));
            }
        }
        Ok(())
    }

    /// Whether this load can be prepared in the transaction of `owner`.
    pub fn can_join(&self, owner: &Self) -> bool {
        self.database.can_share_transaction(&owner.database)
            && lock_mutex(&self.state).spool.is_some()
    }

    /// Prepares this load in the transaction of `owner`, which must be prepared already. The commit
    /// of `owner` then covers both.
    pub fn prepare_commit_in(&mut self, owner: &mut Self) -> Result<()> {
        let mut owner_state = lock_mutex(&owner.state);
        let session = owner_state.session.as_mut().expect("the owner is prepared");
        self.prepare_in_session(&mut **session, &mut lock_mutex(&self.state))
            .map_err(|error| error.within(&self.location))
    }

    /// The number of rows that the load replaces, or `None` if it appends.
    pub fn deleted_count(&self) -> Option<u64> {
        if self.options.mode == LoadMode::Append {
            return None;
        }
        Some(lock_mutex(&self.state).progress.deleted_count)
    }
}

impl Sink for TableLoad {
    fn encode<'s>(&'s self, rows: &dyn Rows) -> Result<Append<'s>> {
        let header = rows.header();
        let batch = RowBatch::copy_from(rows);

        // An empty batch with untyped columns must not determine the schema of a new table.
        let has_unknown_types = batch.row_count == 0
            && header.may_have_more_columns
            && header.added_names.is_empty()
            && batch.columns.iter().any(|(_, data_type)| data_type.is_null());
        if has_unknown_types {
            return Ok(Box::new(|| Ok(())));
        }
        Ok(Box::new(move || self.append_batch(batch).map_err(|error| error.within(&self.location))))
    }

    fn has_atomic_appends(&self) -> bool {
        self.options.atomic_appends
    }

    fn prepare_commit(&mut self) -> Result<()> {
        let add_location = |error: Error| error.within(&self.location);
        let mut state = lock_mutex(&self.state);
        let mut session = match state.session.take() {
            Some(session) => session,
            None => self.open_session().map_err(add_location)?,
        };
        self.prepare_in_session(&mut *session, &mut state).map_err(add_location)?;
        state.session = Some(session);
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let mut session = lock_mutex(&self.state).session.take().expect("the load is prepared");
        session.commit().map_err(|error| error.within(&self.location))?;
        tracing::debug!(table = self.location, "committed a load");
        Ok(())
    }
}
