//! Deletes the rows that a load replaces, and verifies that no other row changes.

use rowgate_core::formatting::format_count;

use super::{CascadingKey, Table, Transaction};
use crate::error::{Error, Result};

/// Deletes the rows of `table` that match `predicate`, or all rows, and returns their count.
///
/// Fails if a foreign key would cascade to any other row, or if a matching row remains.
pub fn delete_rows(
    transaction: &mut dyn Transaction,
    table: &Table,
    predicate: Option<&str>,
) -> Result<u64> {
    // The line break ends a trailing comment in `predicate`.
    let condition = predicate.map_or("1 = 1".to_owned(), |sql| format!("({sql}\n)"));
    let matching_rows = format!("{} where {condition}", table.quoted_name);

    let keys = transaction.list_cascading_keys(table)?;
    let mut locked_count = 0;
    if !keys.is_empty() {
        // The row locks block the insertion of child rows until the commit.
        let lock_clause = transaction.row_lock_clause();
        locked_count = transaction.query_count(&format!(
            "select count(*) from (select 1 from {matching_rows} {lock_clause}) as locked_rows"
        ))?;
    }
    if locked_count > 0 {
        for key in &keys {
            check_cascade(transaction, key, &matching_rows, &condition)?;
        }
    }

    let target = if predicate.is_some() { &matching_rows } else { &table.quoted_name };
    let deleted_count = transaction.execute(&format!("delete from {target}"))?;

    let remaining_count =
        transaction.query_count(&format!("select count(*) from {matching_rows}"))?;
    if remaining_count > 0 {
        return Err(Error::database(format!(
            "the delete left {} that the load replaces; \
             check the table's triggers, rules and policies",
            format_count(remaining_count, "row")
        )));
    }

    // A statement's row count omits the rows that a self-referencing key deleted first.
    Ok(deleted_count.max(locked_count))
}

/// Fails if deleting `matching_rows`, which `condition` selects, could change a row through `key`.
fn check_cascade(
    transaction: &mut dyn Transaction,
    key: &CascadingKey,
    matching_rows: &str,
    condition: &str,
) -> Result<()> {
    let CascadingKey { child_table, child_columns, parent_columns, .. } = key;
    let mut child_keys = format!("select {child_columns} from {child_table}");
    if key.is_self_reference {
        child_keys += &format!(" where ({condition}) is not true");
    }
    let query =
        format!("select count(*) from {matching_rows} and ({parent_columns}) in ({child_keys})");

    let effect = if key.has_hidden_rows {
        "could change rows that row-level security hides in"
    } else if transaction.query_count(&query)? > 0 {
        "would delete or change other rows in"
    } else {
        return Ok(());
    };
    Err(Error::database(format!(
        "replacing the table's rows {effect} {child_table}, through the `on delete` action of the \
         foreign key ({child_columns}); delete those rows first, or remove the action"
    )))
}
