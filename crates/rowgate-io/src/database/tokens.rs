//! Tokenizes SQL fragments with `sqlparser`, so that they can be edited in place.

use std::{any::TypeId, ops::Range};

use datafusion_sql::sqlparser::{
    dialect::Dialect,
    tokenizer::{Location, Token, Tokenizer},
};

use super::SqlDialect;

/// A token and its byte range in the source text.
pub struct SourceToken {
    pub token: Token,
    pub range: Range<usize>,
}

/// Splits `sql` into tokens, without whitespace and comments. Double quotes enclose an identifier
/// in every dialect.
///
/// A character at which the tokenizer fails becomes a [`Token::Char`], and tokenizing resumes after
/// it. Reporting invalid SQL is left to the database.
pub fn tokenize(sql: &str, dialect: &dyn SqlDialect) -> Vec<SourceToken> {
    let grammar = DoubleQuotedIdentifiers(dialect.grammar());
    let mut tokens = Vec::new();
    let mut offset = 0;
    loop {
        // After an error, `valid_tokens` contains the tokens before it.
        let mut valid_tokens = Vec::new();
        _ = Tokenizer::new(&grammar, &sql[offset..])
            .tokenize_with_location_into_buf(&mut valid_tokens);

        let mut location = Location::new(1, 1);
        for token in valid_tokens {
            let start = offset;
            offset += advance_location(&mut location, token.span.end, &sql[start..]);
            if !matches!(token.token, Token::Whitespace(_)) {
                tokens.push(SourceToken { token: token.token, range: start..offset });
            }
        }

        let Some(invalid_character) = sql[offset..].chars().next() else { return tokens };
        let end = offset + invalid_character.len_utf8();
        tokens.push(SourceToken { token: Token::Char(invalid_character), range: offset..end });
        offset = end;
    }
}

/// Moves `location`, the line and column at which `text` starts, to `end`. Returns the number of
/// bytes between them.
fn advance_location(location: &mut Location, end: Location, text: &str) -> usize {
    for (offset, character) in text.char_indices() {
        if *location == end {
            return offset;
        }
        if character == '\n' {
            *location = Location::new(location.line + 1, 1);
        } else {
            location.column += 1;
        }
    }
    text.len()
}

/// Rewrites each double-quoted identifier in `sql` with the identifier quote of `dialect`.
///
/// An engine with another quote reads double quotes as a string literal, and would filter or group
/// by a constant.
pub fn convert_quoted_identifiers(sql: &str, dialect: &dyn SqlDialect) -> String {
    if dialect.identifier_quote() == '"' {
        return sql.to_owned();
    }

    let mut converted = String::with_capacity(sql.len());
    let mut copied_end = 0;
    for SourceToken { token, range } in tokenize(sql, dialect) {
        if let Token::Word(word) = token
            && word.quote_style == Some('"')
        {
            converted += &sql[copied_end..range.start];
            converted += &dialect.quote_identifier(&word.value);
            copied_end = range.end;
        }
    }
    converted + &sql[copied_end..]
}

/// The string literals and comments of another grammar, with double-quoted identifiers.
#[derive(Debug)]
struct DoubleQuotedIdentifiers(&'static dyn Dialect);

impl Dialect for DoubleQuotedIdentifiers {
    fn dialect(&self) -> TypeId {
        self.0.dialect()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '"' || self.0.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        self.0.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        self.0.is_identifier_part(character)
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.0.supports_string_literal_backslash_escape()
    }

    fn supports_string_escape_constant(&self) -> bool {
        self.0.supports_string_escape_constant()
    }

    fn supports_triple_quoted_string(&self) -> bool {
        self.0.supports_triple_quoted_string()
    }

    fn supports_nested_comments(&self) -> bool {
        self.0.supports_nested_comments()
    }

    fn requires_single_line_comment_whitespace(&self) -> bool {
        self.0.requires_single_line_comment_whitespace()
    }
}

#[cfg(test)]
mod tests {
    use datafusion_sql::sqlparser::dialect::MySqlDialect;

    use super::*;

    struct BacktickDialect;

    impl SqlDialect for BacktickDialect {
        fn grammar(&self) -> &'static dyn Dialect {
            &MySqlDialect {}
        }

        fn identifier_quote(&self) -> char {
            '`'
        }

        fn collate_as_bytes(&self, expression: &str) -> String {
            format!("binary {expression}")
        }
    }

    #[test]
    fn converts_double_quoted_identifiers() {
        let cases = [
            (r#""a b" != 0x1F"#, "`a b` != 0x1F"),
            (r#""a""b" = "c`d""#, "`a\"b` = `c``d`"),
            (r#""a\" = "b""#, r"`a\` = `b`"),
            ("'é'\r\n= \"größe\"", "'é'\r\n= `größe`"),
            (r#"1--"a""#, "1--`a`"),
            (r#"(._a) = "b""#, "(._a) = `b`"),
        ];
        for (sql, expected) in cases {
            assert_eq!(convert_quoted_identifiers(sql, &BacktickDialect), expected);
        }
    }

    #[test]
    fn preserves_double_quotes_in_literals_and_comments() {
        for prefix in [r#"'\'"a"'"#, r#"`"a"`"#, r#"/* "a */"#, "# it's \"\n", "-- it's \"\n"] {
            let converted =
                convert_quoted_identifiers(&format!("{prefix} \"b\""), &BacktickDialect);
            assert_eq!(converted, format!("{prefix} `b`"));
        }
    }
}
