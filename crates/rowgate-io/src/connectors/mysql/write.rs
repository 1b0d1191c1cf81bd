//! Loads a table with multi-row `insert` statements. `load data local` is not used, because servers
//! often disable it, and it downgrades errors to warnings.

use arrow::datatypes::DataType;
use mysql::{Conn, prelude::Queryable};
use rowgate_core::types::{Tag, Zone};

use super::{
    MysqlDialect, catalog, connect, convert_error,
    json_numbers::has_rounded_number,
    redact_quoted_values,
    timestamps::{SET_UTC, are_unambiguous, format_local_time, parse_instant},
    types::{describe_table, parse_type_family},
};
use crate::{
    connectors::CONNECT_TIMEOUT,
    database::{
        Alteration, CascadingKey, Column, ColumnDefinition, InsertValue, LoadSession, ServerUrl,
        SqlDialect, Table, TableColumns, Transaction, TypeFamily, encode_hex, join_quoted_names,
    },
    error::{Error, Result},
    sink::LoadMode,
};

/// The size at which an `insert` statement is sent. It is well below the common values of
/// `max_allowed_packet`.
const TARGET_STATEMENT_BYTES: usize = 1 << 20;

const ER_TABLE_EXISTS_ERROR: u16 = 1050;
const ER_NO_SUCH_TABLE: u16 = 1146;

const STAGING_TABLE: &str = "`rowgate_load`";

struct MysqlLoadSession {
    /// The connection of the load's transaction.
    connection: Conn,
    /// Reads the catalog and creates tables. In the load's transaction, `create table` would commit,
    /// and a catalog query would fix the snapshot and lock the name of a missing table.
    catalog_connection: Conn,
    /// The quoted names of the tables that a rollback must drop, because `create table` commits.
    created_tables: Vec<String>,
    /// Whether the server has a binary `json` type. MariaDB's is text, and keeps every digit.
    has_binary_json: bool,
}

/// The time zone in which the session interprets a `timestamp` literal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SessionZone {
    Utc,
    /// The user's own setting, which may be any zone.
    Configured,
}

pub fn open_load_session(url: &ServerUrl) -> Result<Box<dyn LoadSession>> {
    let mut connection = connect(url)?;
    connection.query_drop("set autocommit = 0").map_err(convert_error)?;
    let is_mariadb =
        connection.query_first("select version() like '%MariaDB%'").map_err(convert_error)?;

    Ok(Box::new(MysqlLoadSession {
        connection,
        catalog_connection: connect(url)?,
        created_tables: Vec::new(),
        has_binary_json: is_mariadb == Some(false),
    }))
}

impl MysqlLoadSession {
    /// Blocks until no other load replaces rows of `table`. Row locks alone would not serialize two
    /// loads of an empty range. The lock is released when the connection closes.
    fn lock_for_replacement(&mut self, table: &Table) -> Result<()> {
        let name = catalog::canonicalize_name(&mut self.connection, &table.name)?;
        let query = "select get_lock(sha2(?, 256), @@lock_wait_timeout)";
        let is_locked: Option<Option<bool>> = self
            .connection
            .exec_first(query, (MysqlDialect.quote_table_name(&name),))
            .map_err(convert_error)?;
        if is_locked.flatten() != Some(true) {
            return Err(Error::database(
                "timed out waiting for another load that replaces rows of this table; \
                 retry, or raise the server's `lock_wait_timeout`",
            ));
        }
        Ok(())
    }

    /// Fails unless the storage `engine` can roll back a failed load.
    fn check_transaction_support(&mut self, engine: Option<&str>) -> Result<()> {
        let query = "select transactions from information_schema.engines where engine = ?";
        let support: Option<Option<String>> =
            self.catalog_connection.exec_first(query, (engine,)).map_err(convert_error)?;
        if support.flatten().as_deref() != Some("YES") {
            return Err(Error::unsupported(format!(
                "the table's storage engine ({}) has no transactions, \
                 so a failed load could not be rolled back; load an InnoDB table",
                engine.unwrap_or("none")
            )));
        }
        Ok(())
    }

    fn insert_as_literals(
        &mut self,
        quoted_table: &str,
        columns: &[Column],
        values: &[InsertValue<'_>],
        session_zone: SessionZone,
    ) -> Result<u64> {
        let prefix = format!("insert into {quoted_table} ({}) values ", join_quoted_names(columns));
        let max_length = prefix.len() + TARGET_STATEMENT_BYTES;

        let mut stored_count = 0;
        let mut rows = values.chunks(columns.len()).peekable();
        while rows.peek().is_some() {
            let mut statement = prefix.clone();
            while let Some(row) = rows.next_if(|_| statement.len() < max_length) {
                write_row(row, columns, session_zone, &mut statement);
                statement.push(',');
            }
            statement.pop();
            stored_count += self.execute_without_warnings(&statement)?;
        }
        Ok(stored_count)
    }

    /// Executes `statement`, and returns its row count. A warning means that a value was altered.
    fn execute_without_warnings(&mut self, statement: &str) -> Result<u64> {
        self.connection.query_drop(statement).map_err(convert_error)?;
        if self.connection.warnings() == 0 {
            return Ok(self.connection.affected_rows());
        }

        let warning: Option<(String, u32, String)> =
            self.connection.query_first("show warnings limit 1").map_err(convert_error)?;
        let (_level, _code, message) = warning.unwrap_or_default();
        Err(Error::IncompatibleData(format!(
            "the table would change a value: {}",
            redact_quoted_values(&message)
        )))
    }

    /// Inserts instants whose local times are ambiguous. They are staged in a temporary table in
    /// UTC, and are copied from there in the session's own time zone, which defaults and triggers
    /// must see.
    fn insert_through_staging_table(
        &mut self,
        table: &Table,
        columns: &[Column],
        values: &[InsertValue<'_>],
    ) -> Result<u64> {
        let table = &table.quoted_name;
        let names = join_quoted_names(columns);
        tracing::debug!(table, "loading ambiguous local times through a temporary table");

        self.execute(&format!("drop temporary table if exists {STAGING_TABLE}"))?;
        // The outer join makes every column nullable.
        self.execute(&format!(
            "create temporary table {STAGING_TABLE} engine = InnoDB
            select {names} from (select 1 as rowgate_row) as single left join {table} on false limit 0"
        ))?;

        self.execute("set @rowgate_zone = @@time_zone, @rowgate_mode = @@sql_mode")?;
        self.execute(SET_UTC)?;
        let result = self
            .insert_as_literals(STAGING_TABLE, columns, values, SessionZone::Utc)
            .and_then(|_| self.copy_staging_table(table, &names));
        self.execute("set time_zone = @rowgate_zone, sql_mode = @rowgate_mode")?;
        result
    }

    fn copy_staging_table(&mut self, quoted_table: &str, column_names: &str) -> Result<u64> {
        // In the SQL modes that validate dates, MySQL copies a `timestamp` through local time.
        self.execute(
            "set time_zone = @rowgate_zone, sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'",
        )?;
        self.execute_without_warnings(&format!(
            "insert into {quoted_table} ({column_names}) select {column_names} from {STAGING_TABLE}"
        ))
    }

    /// Drops the tables that this session created, unless another load has rows in one or holds it.
    fn drop_created_tables(&mut self) -> mysql::Result<()> {
        let connection = &mut self.catalog_connection;
        connection.query_drop(format!("set lock_wait_timeout = {}", CONNECT_TIMEOUT.as_secs()))?;
        for table in &self.created_tables {
            connection.query_drop(format!("lock tables {table} write"))?;
            let first_row: Option<u8> =
                connection.query_first(format!("select 1 from {table} limit 1"))?;
            if first_row.is_none() {
                connection.query_drop(format!("drop table {table}"))?;
            }
        }
        Ok(())
    }
}

impl Drop for MysqlLoadSession {
    fn drop(&mut self) {
        if self.created_tables.is_empty() {
            return;
        }
        _ = self.connection.query_drop("rollback");
        if let Err(error) = self.drop_created_tables() {
            tracing::warn!(%error, "cannot drop a table that a failed load created");
        }
    }
}

impl LoadSession for MysqlLoadSession {
    fn transaction(&mut self) -> Option<&mut dyn Transaction> {
        Some(self)
    }

    fn open_table(&mut self, table: &Table, mode: &LoadMode) -> Result<Option<TableColumns>> {
        if *mode != LoadMode::Append {
            self.lock_for_replacement(table)?;
        }

        let description = match describe_table(&mut self.catalog_connection, table) {
            Err(mysql::Error::MySqlError(error)) if error.code == ER_NO_SUCH_TABLE => {
                return Ok(None);
            }
            result => result.map_err(convert_error)?,
        };
        self.check_transaction_support(description.engine.as_deref())?;

        // Use the declared type, because MariaDB's `json` is an alias of `longtext`.
        let columns = description.columns.into_iter().map(|column| {
            let family = parse_type_family(&column.declared);
            (column.name, family)
        });
        Ok(Some(columns.collect()))
    }

    fn map_column_type(&self, data_type: &DataType) -> (String, TypeFamily) {
        let type_name = match data_type {
            DataType::Decimal128(precision, scale @ 0..=30) => {
                &format!("decimal({precision},{scale})")
            }
            DataType::UInt64 => "bigint unsigned",
            DataType::Boolean => "boolean",
            DataType::Date32 => "date",
            DataType::Time32(_) | DataType::Time64(_) => "time(6)",
            // The range of `timestamp` ends in 2038.
            DataType::Timestamp(..) => "datetime(6)",
            _ if data_type.is_integer() => "bigint",
            _ if data_type.is_floating() => "double",
            _ if data_type.is_binary() => "longblob",
            _ if data_type.is_nested() => "json",
            _ => "longtext",
        };
        (type_name.to_owned(), parse_type_family(type_name))
    }

    fn create_table(&mut self, table: &Table, columns: &[ColumnDefinition]) -> Result<bool> {
        let statement = format!(
            "create table {} ({}) engine = InnoDB character set utf8mb4 collate utf8mb4_bin",
            table.quoted_name,
            ColumnDefinition::format_list(columns)
        );
        match self.catalog_connection.query_drop(statement) {
            Err(mysql::Error::MySqlError(error)) if error.code == ER_TABLE_EXISTS_ERROR => {
                return Ok(false);
            }
            result => result.map_err(convert_error)?,
        }
        self.created_tables.push(table.quoted_name.clone());
        Ok(true)
    }

    fn insert_rows(
        &mut self,
        table: &Table,
        columns: &[Column],
        values: &[InsertValue<'_>],
        _: &Zone,
    ) -> Result<u64> {
        let mut instants = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            let texts = iter_column_texts(values, index, columns.len());
            if is_instant(column) {
                instants.extend(texts.filter_map(parse_instant));
            } else if column.family == TypeFamily::Json
                && self.has_binary_json
                && has_rounded_number(&mut self.connection, texts)?
            {
                return Err(column.build_lossy_error(Alteration::RoundJsonNumber));
            }
        }

        if are_unambiguous(&mut self.connection, &instants)? {
            self.insert_as_literals(&table.quoted_name, columns, values, SessionZone::Configured)
        } else {
            self.insert_through_staging_table(table, columns, values)
        }
    }

    /// MySQL has no deferred constraints, so only a lost connection can fail the commit.
    fn prepare_commit(&mut self) -> Result<()> {
        self.connection.ping().map_err(convert_error)
    }

    fn commit(&mut self) -> Result<()> {
        self.connection.query_drop("commit").map_err(convert_error)?;
        self.created_tables.clear();
        Ok(())
    }
}

impl Transaction for MysqlLoadSession {
    fn execute(&mut self, statement: &str) -> Result<u64> {
        self.connection.exec_drop(statement, ()).map_err(convert_error)?;
        Ok(self.connection.affected_rows())
    }

    /// MySQL cannot prepare these statements.
    fn execute_savepoint_statement(&mut self, statement: &str) -> Result<()> {
        self.connection.query_drop(statement).map_err(convert_error)
    }

    fn query_count(&mut self, query: &str) -> Result<u64> {
        Ok(self.connection.exec_first(query, ()).map_err(convert_error)?.unwrap_or(0))
    }

    fn list_cascading_keys(&mut self, table: &Table) -> Result<Vec<CascadingKey>> {
        catalog::list_cascading_keys(&mut self.catalog_connection, &table.name)
    }
}

/// Iterates over the text values of the column at `index` in the row-major `values`.
fn iter_column_texts<'a>(
    values: &'a [InsertValue<'_>],
    index: usize,
    column_count: usize,
) -> impl Iterator<Item = &'a str> {
    values.iter().skip(index).step_by(column_count).filter_map(|value| match value {
        InsertValue::Text(_, text) => Some(text.as_ref()),
        InsertValue::Null | InsertValue::Bytes(_) => None,
    })
}

fn is_instant(column: &Column) -> bool {
    matches!(column.family, TypeFamily::Timestamp { has_time_zone: true, .. })
}

/// Appends `row` to `statement` as a parenthesized list of literals.
fn write_row(
    row: &[InsertValue<'_>],
    columns: &[Column],
    session_zone: SessionZone,
    statement: &mut String,
) {
    for (index, (value, column)) in row.iter().zip(columns).enumerate() {
        statement.push(if index == 0 { '(' } else { ',' });
        if session_zone == SessionZone::Configured
            && is_instant(column)
            && let InsertValue::Text(_, text) = value
            && let Some(utc_micros) = parse_instant(text)
        {
            statement.push_str(&format_local_time(utc_micros));
        } else {
            write_literal(value, statement);
        }
    }
    statement.push(')');
}

fn write_literal(value: &InsertValue<'_>, statement: &mut String) {
    match value {
        InsertValue::Null => statement.push_str("null"),
        InsertValue::Bytes(bytes) => statement.extend(["x'", &encode_hex(bytes), "'"]),
        // A `bit` column would store the character code of a quoted '1'.
        InsertValue::Text(Tag::Bool | Tag::Number, text)
            if text.bytes().all(|byte| byte.is_ascii_digit()) && text.len() < 20 =>
        {
            statement.push_str(text);
        }
        InsertValue::Text(_, text) => {
            // Each quote and backslash is escaped by doubling it.
            statement.push('\'');
            for segment in text.split_inclusive(['\'', '\\']) {
                statement.push_str(segment);
                if let Some(special @ ('\'' | '\\')) = segment.chars().next_back() {
                    statement.push(special);
                }
            }
            statement.push('\'');
        }
    }
}
