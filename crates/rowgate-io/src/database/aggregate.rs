//! Recognizes aggregate calls, so that a dialect can make their results comparable across engines.

use datafusion_sql::sqlparser::{keywords::Keyword, tokenizer::Token};

use super::{
    SqlDialect, TypeFamily,
    tokens::{SourceToken, tokenize},
};

/// An aggregate function whose result can depend on the engine or the collation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AggregateFunction {
    /// `sum`
    Sum,
    /// `avg`
    Avg,
    /// `min`
    Min,
    /// `max`
    Max,
    /// `count`
    Count,
}

impl AggregateFunction {
    /// The function's name in SQL.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::Count => "count",
        }
    }

    fn from_token(token: &Token) -> Option<Self> {
        let Token::Word(word) = token else { return None };
        [Self::Sum, Self::Avg, Self::Min, Self::Max, Self::Count].into_iter().find(|function| {
            word.quote_style.is_none() && word.value.eq_ignore_ascii_case(function.as_str())
        })
    }
}

/// An SQL expression that consists of one call of an [`AggregateFunction`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AggregateCall {
    /// The function that is called.
    pub function: AggregateFunction,
    /// Whether the argument follows `distinct`.
    pub is_distinct: bool,
    /// The SQL text of the argument.
    pub argument: String,
    /// Whether the argument is a single identifier, and not a computed value.
    pub is_column: bool,
}

impl AggregateCall {
    /// Parses `sql`. Returns `None` for `count(*)`, and for anything but a single call.
    pub fn parse(sql: &str, dialect: &dyn SqlDialect) -> Option<Self> {
        let tokens = tokenize(sql, dialect);
        let [name, open, inner @ .., close] = &tokens[..] else { return None };
        let function = AggregateFunction::from_token(&name.token)?;
        // In `sum(a) - sum(b)`, the first and the last parenthesis are not a pair.
        if open.token != Token::LParen || close.token != Token::RParen || !is_balanced(inner) {
            return None;
        }

        let is_distinct =
            matches!(&inner.first()?.token, Token::Word(word) if word.keyword == Keyword::DISTINCT);
        let argument_tokens = &inner[usize::from(is_distinct)..];
        let argument =
            &sql[argument_tokens.first()?.range.start..argument_tokens.last()?.range.end];
        if argument == "*" {
            return None;
        }

        let is_column = matches!(argument_tokens, [SourceToken { token: Token::Word(_), .. }]);
        Some(Self { function, is_distinct, argument: argument.to_owned(), is_column })
    }

    /// Formats a call of `function` on `argument`, with `distinct` if this call has it.
    pub fn format_with(&self, function: &str, argument: &str) -> String {
        let quantifier = if self.is_distinct { "distinct " } else { "" };
        format!("{function}({quantifier}{argument})")
    }
}

fn is_balanced(tokens: &[SourceToken]) -> bool {
    let mut depth = 0_usize;
    for SourceToken { token, .. } in tokens {
        match token {
            Token::LParen => depth += 1,
            Token::RParen if depth == 0 => return false,
            Token::RParen => depth -= 1,
            _ => {}
        }
    }
    depth == 0
}

/// The SQL that computes a sum, and that bounds its rounding error.
#[derive(Debug, Clone)]
pub struct SumExpressions {
    /// The aggregate that returns the sum.
    pub sum: String,
    /// The aggregate that returns the sum of the absolute values, if the terms are floats.
    pub magnitude: Option<String>,
    /// Whether the additions are exact, so that only the terms themselves have rounding errors.
    pub is_exact: bool,
    /// Whether 32-bit floats are widened bit for bit, and not through their shortest decimal form.
    pub is_widened: bool,
}

impl SumExpressions {
    /// Sums the argument of `call`, whose type is in `family`, with the standard `sum`.
    /// Returns `None` for text, which some engines would read as zero.
    pub fn standard(call: &AggregateCall, family: TypeFamily) -> Option<Self> {
        if matches!(family, TypeFamily::Text { .. }) {
            return None;
        }
        let is_float = matches!(family, TypeFamily::Float32 | TypeFamily::Float64);
        Some(Self {
            sum: call.format_with("sum", &call.argument),
            magnitude: is_float.then(|| format!("sum(abs({}))", call.argument)),
            is_exact: false,
            is_widened: family == TypeFamily::Float32,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::AnsiDialect;

    #[test]
    fn parses_a_single_call() {
        let call = AggregateCall::parse(" COUNT ( Distinct \"a b\" ) ", &AnsiDialect).unwrap();
        assert_eq!(call.function, AggregateFunction::Count);
        assert_eq!(call.argument, "\"a b\"");
        assert!(call.is_distinct && call.is_column);
    }

    #[test]
    fn ignores_parentheses_in_string_literals() {
        let call = AggregateCall::parse("max(name || ')')", &AnsiDialect).unwrap();
        assert_eq!(call.argument, "name || ')'");
        assert!(!call.is_column);

        assert_eq!(AggregateCall::parse("max(a || '(') || min(b || ')')", &AnsiDialect), None);
    }

    #[test]
    fn rejects_other_expressions() {
        for sql in ["count(*)", "sum(a) - sum(b)", "round(avg(a), 2)", "sum(a) + 1", "sum"] {
            assert_eq!(AggregateCall::parse(sql, &AnsiDialect), None, "{sql}");
        }
    }
}
