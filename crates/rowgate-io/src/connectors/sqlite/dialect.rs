//! The SQL dialect of SQLite.

use datafusion_sql::sqlparser::dialect::{Dialect, SQLiteDialect};

use super::sum::EXACT_SUM;
use crate::database::{AggregateCall, SqlDialect, SumExpressions, TableName, TypeFamily};

pub struct SqliteDialect;

impl SqlDialect for SqliteDialect {
    fn grammar(&self) -> &'static dyn Dialect {
        &SQLiteDialect {}
    }

    /// A file has one schema, so a dot is part of the table's name.
    fn parse_table_name(&self, selector: &str) -> TableName {
        TableName::unqualified(selector)
    }

    /// A column of any declared type can store text.
    fn is_collated(&self, _: TypeFamily) -> bool {
        true
    }

    fn collate_as_bytes(&self, expression: &str) -> String {
        format!("(({expression}) collate binary)")
    }

    fn build_sum(&self, call: &AggregateCall, _: TypeFamily) -> Option<SumExpressions> {
        // A stored float is summed exactly. Only a computed one has a rounding error.
        let argument = &call.argument;
        let magnitude = (!call.is_column).then(|| {
            format!("total(case when typeof({argument}) = 'real' then abs({argument}) end)")
        });
        Some(SumExpressions {
            sum: call.format_with(EXACT_SUM, argument),
            magnitude,
            is_exact: true,
            is_widened: false,
        })
    }
}
