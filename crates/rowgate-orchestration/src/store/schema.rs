//! The store's tables and their migrations.

use rowgate::Error;

use super::Store;

/// The script at index `n` migrates the schema from version `n` to `n + 1`.
///
/// Never edit a released migration: append a new one. `{identity}` and `{timestamp}` are replaced
/// with the database's column types.
const MIGRATIONS: &[&str] = &[
    r#"
create table etl_connections (name text primary key, url text not null, vars text, folder text);
create table etl_validations (
    code text primary key, kind text not null, "left" text not null, "right" text not null, description text,
    "where" text, left_where text, right_where text, timezone text, left_timezone text, right_timezone text,
    measures text, group_by text, "key" text, map text, "ignore" text, "trim" text, ignore_case text, "out" text,
    tolerance text, allow_empty text, contract text, on_pass text, on_fail text, vars text, folder text);
create table etl_actions (
    id {identity}, code text not null, description text, validation text, command text, webhook text, "sql" text, run text,
    timeout text, retries text, vars text, folder text);
create table etl_definitions (
    kind text not null, name text not null, alias text, body text not null, file text, primary key (kind, name));
create table etl_validation_results (
    id {identity}, code text not null, kind text, side text not null, status text not null, left_value text, right_value text,
    message text, variables text, recorded_at {timestamp} not null, seconds double precision,
    definition text, measured text, used_at {timestamp});
create index etl_validation_results_by_code on etl_validation_results (code, side, id);
create table etl_action_results (
    id {identity}, code text not null, position integer not null, kind text not null, status text not null, message text,
    subject text, result_id bigint, recorded_at {timestamp} not null, seconds double precision);
create table etl_runs (
    id {identity}, command text not null, name text not null, status text not null, summary text, result text,
    started_at {timestamp} not null, seconds double precision);
create index etl_runs_by_name on etl_runs (name, id);
create table rowgate_store (version integer not null);
insert into rowgate_store values (0);
"#,
    r#"
create index etl_runs_by_subject on etl_runs (command, name, id);
create index etl_runs_by_status on etl_runs (status, id);
create index etl_action_results_by_result on etl_action_results (result_id);
create table etl_schedules (workflow text primary key, schedule text not null, reached bigint not null);
create table etl_running (
    workflow text primary key, holder text not null, "trigger" text not null, started_at {timestamp} not null, heard bigint not null);
"#,
    "alter table etl_validations add column read_side text;",
];

impl Store {
    /// Returns the schema version, which is 0 for a database that contains no store.
    pub(super) fn read_schema_version(&self) -> Result<usize, Error> {
        if !self.with_connection(|connection| connection.has_table("rowgate_store"))? {
            return Ok(0);
        }

        let rows = self.query_rows("select version from rowgate_store", &[])?;
        let Some(version) = rows.first().and_then(|row| row["version"].as_u64()) else {
            return Err(Error::InvalidStore(format!(
                "the store at {self} has no version in its table rowgate_store; restore it from a \
                 backup, or select another with --store"
            )));
        };
        if version > MIGRATIONS.len() as u64 {
            return Err(Error::InvalidStore(format!(
                "the store at {self} has version {version}, but this Rowgate supports versions up \
                 to {}; upgrade Rowgate",
                MIGRATIONS.len()
            )));
        }
        Ok(version as usize)
    }

    /// Applies the pending migrations in one transaction.
    pub(super) fn migrate_schema(&mut self) -> Result<(), Error> {
        let latest_version = MIGRATIONS.len();
        if self.read_schema_version()? == latest_version {
            return Ok(());
        }

        let [identity_type, timestamp_type] = self.with_connection(|connection| {
            Ok([connection.identity_column_type(), connection.timestamp_column_type()])
        })?;
        self.transaction(|store| {
            // Read the version again, because another process may have migrated the store first.
            let version = store.read_schema_version()?;
            tracing::info!(from = version, to = latest_version, "migrating the store");
            for migration in &MIGRATIONS[version..] {
                let script = migration
                    .replace("{identity}", identity_type)
                    .replace("{timestamp}", timestamp_type);
                store.execute_script(&script)?;
            }
            store.execute_script(&format!("update rowgate_store set version = {latest_version}"))
        })
    }
}
