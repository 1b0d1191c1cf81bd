//! Transfers `timestamp` values exactly, while the user's SQL runs in the session's time zone.
//!
//! The protocol sends them as local times, which are ambiguous in the hour that repeats when
//! daylight saving time ends.

use std::collections::BTreeSet;

use mysql::{Conn, Statement, consts::ColumnType, prelude::Queryable};
use rowgate_core::types::temporal;

use super::convert_error;
use crate::error::Result;

/// Sets the session's time zone to UTC.
pub const SET_UTC: &str = "set time_zone = '+00:00'";

/// Disables `explicit_defaults_for_timestamp`, under which MySQL materializes a `timestamp` through
/// local time. MariaDB ignores the version comment.
pub const SET_EXACT_COPIES: &str =
    "set @rowgate_placeholder = 0 /*!80000 , explicit_defaults_for_timestamp = 0 */";

/// The length of the periods that are tested for ambiguity. It is shorter than any interval that
/// repeats in any time zone.
const PROBE_SECONDS: i64 = 900;

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Prepares a statement that returns the rows of `query` with its `timestamp` columns in UTC.
/// Returns `None` if `statement`, which is `query` prepared, does so already.
///
/// The session must have run [`SET_EXACT_COPIES`] before its transaction began.
pub fn prepare_in_utc(
    connection: &mut Conn,
    query: &str,
    statement: &Statement,
) -> Result<Option<Statement>> {
    let is_timestamp_column: Vec<bool> = statement
        .columns()
        .iter()
        .map(|column| column.column_type() == ColumnType::MYSQL_TYPE_TIMESTAMP)
        .collect();
    if !is_timestamp_column.contains(&true) || is_session_in_utc(connection)? {
        return Ok(None);
    }

    // A `limit` preserves the subquery's order and materializes it. For a merged subquery, MySQL's
    // `unix_timestamp` converts through local time. `limited_query` is invalid if `query` already
    // has a `limit`.
    let limited_query = format!("{query}\nlimit {}", u64::MAX);
    let subquery = if connection.prep(&limited_query).is_ok() { &limited_query } else { query };

    let mut aliases = Vec::new();
    let mut expressions = Vec::new();
    for (index, is_timestamp) in is_timestamp_column.into_iter().enumerate() {
        let alias = format!("c{index}");
        expressions.push(if is_timestamp { format_utc_time(&alias) } else { alias.clone() });
        aliases.push(alias);
    }
    let utc_query = format!(
        "with rowgate_query({}) as ({subquery}\n) select {} from rowgate_query",
        aliases.join(", "),
        expressions.join(", ")
    );
    connection.prep(utc_query).map(Some).map_err(convert_error)
}

/// Formats the expression that converts the timestamp `column` to UTC. A zero date is unchanged.
fn format_utc_time(column: &str) -> String {
    let seconds = format!("unix_timestamp({column})");
    let epoch = "cast('1970-01-01' as datetime(6))";
    format!("if({seconds} > 0, {epoch} + interval {seconds} * 1000000 microsecond, {column})")
}

fn is_session_in_utc(connection: &mut Conn) -> Result<bool> {
    let query = "select if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)
        in ('UTC', 'Etc/UTC', '+00:00')";
    Ok(connection.query_first(query).map_err(convert_error)? == Some(true))
}

/// Parses `text`, a UTC time of the form `YYYY-MM-DD hh:mm:ss`, to microseconds since the epoch.
pub fn parse_instant(text: &str) -> Option<i64> {
    let timestamp = temporal::parse_timestamp(text.replace(' ', "T").as_bytes()).ok()?;
    Some(i64::from(timestamp.days) * temporal::MICROS_PER_DAY + timestamp.micros)
}

/// Formats the expression for the local time of `utc_micros` in the session's time zone.
pub fn format_local_time(utc_micros: i64) -> String {
    let seconds = utc_micros / MICROS_PER_SECOND;
    let micros = utc_micros % MICROS_PER_SECOND;
    format!("from_unixtime({seconds}.{micros:06})")
}

/// Whether [`format_local_time`] preserves each of `instants`, in microseconds since the epoch.
pub fn are_unambiguous(connection: &mut Conn, instants: &[i64]) -> Result<bool> {
    let periods: BTreeSet<i64> = instants
        .iter()
        .map(|micros| micros.div_euclid(PROBE_SECONDS * MICROS_PER_SECOND))
        .collect();
    if periods.is_empty() {
        return Ok(true);
    }

    let mut query = "select true".to_owned();
    for period in periods {
        for seconds in [period * PROBE_SECONDS, (period + 1) * PROBE_SECONDS - 1] {
            query += &format!(" and unix_timestamp(from_unixtime({seconds})) <=> {seconds}");
        }
    }
    Ok(connection.query_first(query).map_err(convert_error)? == Some(true))
}
