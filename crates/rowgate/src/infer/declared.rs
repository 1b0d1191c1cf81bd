//! Finds the database columns that hold exact numbers which no Arrow decimal describes.

use rowgate_io::{Location, TypeFamily};

use super::stats::FieldStats;
use crate::Error;

/// Sets `is_declared_exact` on each such column of `input`, such as PostgreSQL's unconstrained `numeric`.
pub fn mark_exact_columns(input: &Location, records: &mut FieldStats) -> Result<(), Error> {
    let Some(columns) = input.describe_columns()? else { return Ok(()) };
    for column in columns {
        let Some(stats) = records.members.get_mut(&column.name) else { continue };
        match column.family {
            TypeFamily::Exact { .. } => stats.is_declared_exact = true,
            TypeFamily::Array if column.declared.starts_with("numeric") => {
                let mut items = stats.items.as_deref_mut();
                while let Some(item_stats) = items {
                    item_stats.is_declared_exact = true;
                    items = item_stats.items.as_deref_mut();
                }
            }
            _ => {}
        }
    }
    Ok(())
}
