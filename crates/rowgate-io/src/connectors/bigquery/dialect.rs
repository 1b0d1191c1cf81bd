//! GoogleSQL, the SQL dialect of BigQuery.

use datafusion_sql::sqlparser::dialect::{BigQueryDialect, Dialect};

use crate::database::{SqlDialect, TableName};

pub struct GoogleSqlDialect;

impl SqlDialect for GoogleSqlDialect {
    fn grammar(&self) -> &'static dyn Dialect {
        &BigQueryDialect {}
    }

    fn identifier_quote(&self) -> char {
        '`'
    }

    fn has_backslash_escapes(&self) -> bool {
        true
    }

    /// A backslash starts an escape sequence in a quoted identifier too.
    fn quote_table_name(&self, table: &TableName) -> String {
        let quoted_parts: Vec<_> = table
            .schema
            .iter()
            .chain([&table.name])
            .map(|part| self.quote_identifier(&part.replace('\\', "\\\\")))
            .collect();
        quoted_parts.join(".")
    }

    /// A query can read the datasets of other projects, so the schema includes the project.
    fn resolve_schema(&self, qualifiers: &[String]) -> Option<String> {
        (!qualifiers.is_empty()).then(|| qualifiers.join("."))
    }

    fn collate_as_bytes(&self, expression: &str) -> String {
        format!("collate({expression}, '')")
    }
}
