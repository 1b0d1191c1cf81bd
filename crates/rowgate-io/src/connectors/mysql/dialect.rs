//! The SQL dialect of MySQL and MariaDB.

use datafusion_sql::sqlparser::dialect::{Dialect, MySqlDialect};

use crate::database::SqlDialect;

const MAX_IDENTIFIER_CHARACTERS: usize = 64;

pub struct MysqlDialect;

impl SqlDialect for MysqlDialect {
    fn grammar(&self) -> &'static dyn Dialect {
        &MySqlDialect {}
    }

    fn identifier_quote(&self) -> char {
        '`'
    }

    fn has_backslash_escapes(&self) -> bool {
        true
    }

    /// An identifier is limited to the Basic Multilingual Plane, and cannot end in whitespace.
    fn is_valid_column_name(&self, name: &str) -> bool {
        (1..=MAX_IDENTIFIER_CHARACTERS).contains(&name.chars().count())
            && !name.ends_with(|character: char| character.is_ascii_whitespace())
            && name.chars().all(|character| character <= '\u{ffff}')
    }

    fn collate_as_bytes(&self, expression: &str) -> String {
        format!("cast(convert({expression} using utf8mb4) as binary)")
    }

    fn decode_collated_text(&self, expression: &str) -> String {
        format!("convert({expression} using utf8mb4)")
    }
}
