//! The differences between the SQL of database engines.

use datafusion_sql::sqlparser::dialect::{Dialect, GenericDialect};

use super::{AggregateCall, SumExpressions, TableName, TypeFamily};

/// Generates and interprets the SQL of one engine. The provided methods follow standard SQL.
pub trait SqlDialect: Send + Sync {
    /// The grammar with which `sqlparser` reads this engine's SQL.
    fn grammar(&self) -> &'static dyn Dialect;

    /// The character that encloses a quoted identifier.
    fn identifier_quote(&self) -> char {
        '"'
    }

    /// Whether a backslash in a string literal starts an escape sequence.
    fn has_backslash_escapes(&self) -> bool {
        false
    }

    /// Quotes `name` as an identifier.
    fn quote_identifier(&self, name: &str) -> String {
        let quote = self.identifier_quote();
        let escaped = name.replace(quote, &format!("{quote}{quote}"));
        format!("{quote}{escaped}{quote}")
    }

    /// Quotes `table`, with its schema if it has one.
    fn quote_table_name(&self, table: &TableName) -> String {
        let name = self.quote_identifier(&table.name);
        match &table.schema {
            Some(schema) => format!("{}.{name}", self.quote_identifier(schema)),
            None => name,
        }
    }

    /// Applies the engine's case folding to the unquoted identifier `name`.
    fn fold_unquoted_identifier(&self, name: &str) -> String {
        name.to_owned()
    }

    /// Parses the table in a location's `selector`, where the first dot follows the schema.
    fn parse_table_name(&self, selector: &str) -> TableName {
        match selector.split_once('.') {
            Some((schema, name)) => {
                TableName { schema: Some(schema.to_owned()), name: name.to_owned() }
            }
            None => TableName::unqualified(selector),
        }
    }

    /// Returns the schema that `qualifiers` name. They are the identifiers before a table's own
    /// name in SQL, such as `shop` and `sales` in `shop.sales.orders`.
    fn resolve_schema(&self, qualifiers: &[String]) -> Option<String> {
        qualifiers.last().cloned()
    }

    /// Whether `create table` accepts a quoted column called `name`, which contains no U+0000.
    fn is_valid_column_name(&self, _name: &str) -> bool {
        true
    }

    /// Whether a collation can change how the values of a column of `family` group or sort.
    fn is_collated(&self, family: TypeFamily) -> bool {
        matches!(family, TypeFamily::Text { .. } | TypeFamily::Enum { .. })
    }

    /// Wraps the text `expression` so that it groups and sorts by its bytes.
    fn collate_as_bytes(&self, expression: &str) -> String;

    /// Converts `expression`, which is a result of [`Self::collate_as_bytes`], back to text.
    fn decode_collated_text(&self, expression: &str) -> String {
        expression.to_owned()
    }

    /// Builds the expressions that sum the argument of `call`, whose type is in `family`.
    /// Returns `None` if the engine cannot sum that type reliably.
    fn build_sum(&self, call: &AggregateCall, family: TypeFamily) -> Option<SumExpressions> {
        SumExpressions::standard(call, family)
    }
}

/// Standard SQL without collations, as DataFusion evaluates it on files.
#[derive(Debug, Clone, Copy)]
pub struct AnsiDialect;

impl SqlDialect for AnsiDialect {
    fn grammar(&self) -> &'static dyn Dialect {
        &GenericDialect
    }

    fn is_collated(&self, _: TypeFamily) -> bool {
        false
    }

    fn collate_as_bytes(&self, expression: &str) -> String {
        expression.to_owned()
    }
}
