//! The SQL dialect of PostgreSQL.

use datafusion_sql::sqlparser::dialect::{Dialect, PostgreSqlDialect};

use crate::database::{AggregateCall, SqlDialect, SumExpressions, TypeFamily};

/// The maximum length of an identifier. The server truncates a longer one.
pub const MAX_IDENTIFIER_BYTES: usize = 63;

const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

pub struct PostgresDialect;

impl SqlDialect for PostgresDialect {
    fn grammar(&self) -> &'static dyn Dialect {
        &PostgreSqlDialect {}
    }

    fn fold_unquoted_identifier(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn is_valid_column_name(&self, name: &str) -> bool {
        (1..=MAX_IDENTIFIER_BYTES).contains(&name.len()) && !SYSTEM_COLUMNS.contains(&name)
    }

    fn collate_as_bytes(&self, expression: &str) -> String {
        format!("(({expression})::text collate \"C\")")
    }

    fn build_sum(&self, call: &AggregateCall, family: TypeFamily) -> Option<SumExpressions> {
        if family != TypeFamily::Float32 {
            return SumExpressions::standard(call, family);
        }

        // The server would accumulate `real` values in 32 bits. Casting through text gives each
        // term the digits that `diff` compares.
        let argument = format!("({})::text::float8", call.argument);
        SumExpressions::standard(&AggregateCall { argument, ..call.clone() }, TypeFamily::Float64)
    }
}
