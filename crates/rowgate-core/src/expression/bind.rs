//! Binds variables into the SQL of a database as escaped string literals, which prevents injection.

use datafusion_sql::sqlparser::{
    dialect::{Dialect, GenericDialect, MySqlDialect},
    tokenizer::{Token, Tokenizer},
};

use super::parse::{PARAMETER_PREFIX, Parameter, parameterize_variables, substitute_parameters};
use crate::{contract::Variables, diagnostics::ContractError};

/// Replaces each `${NAME}` in `template` with its value, as a string literal or as part of one.
///
/// `has_backslash_escapes` is whether a backslash in a literal starts an escape sequence, as in
/// MySQL and BigQuery.
pub fn bind_variables(
    template: &str,
    variables: &Variables,
    has_backslash_escapes: bool,
) -> Result<String, ContractError> {
    let (text, mut parameters) = parameterize_variables(template, variables)?;
    if parameters.is_empty() {
        return Ok(text);
    }
    for parameter in &mut parameters {
        parameter.value = escape_literal(&parameter.value, has_backslash_escapes);
    }
    let dialect: &dyn Dialect =
        if has_backslash_escapes { &MySqlDialect {} } else { &GenericDialect };
    let tokens = Tokenizer::new(dialect, &text)
        .with_unescape(false)
        .tokenize()
        .map_err(|error| ContractError::new(format!("invalid SQL: {error}")))?;
    tokens.iter().map(|token| bind_token(token, &parameters)).collect()
}

fn escape_literal(value: &str, has_backslash_escapes: bool) -> String {
    if !has_backslash_escapes {
        return value.replace('\'', "''");
    }
    value.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n").replace('\r', "\\r")
}

/// Returns the text of `token`, with the escaped values of the parameters in it.
fn bind_token(token: &Token, parameters: &[Parameter]) -> Result<String, ContractError> {
    let text = token.to_string();
    if !text.contains(PARAMETER_PREFIX) {
        return Ok(text);
    }
    // A backslash before the parameter would escape the first character of its value.
    let follows_backslash = text.contains(&format!("\\{PARAMETER_PREFIX}"));
    if matches!(token, Token::SingleQuotedString(_)) && !follows_backslash {
        return Ok(substitute_parameters(&text, parameters));
    }
    match parameters.iter().find(|parameter| parameter.name == text) {
        Some(parameter) => Ok(format!(" '{}' ", parameter.value)),
        None => Err(ContractError::new(
            "in SQL a variable can only be a value or part of a single-quoted string",
        )),
    }
}
