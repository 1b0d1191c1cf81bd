//! Parses SQL text, resolves its identifiers to fields, and turns its variables into parameters.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::{
    ast::{AccessExpr, Expr, Function, Ident, Value, VisitMut, VisitorMut, visit_expressions},
    dialect::GenericDialect,
    parser::Parser,
    tokenizer::{Token, Tokenizer},
};

use crate::{
    contract::{Node, VARIABLE_PATTERN, Variables},
    diagnostics::ContractError,
    fields::{FieldId, Fields},
    limits,
};

pub(super) const PARAMETER_PREFIX: &str = "$rowgate_variable_";

/// Common field names that the parser would otherwise read as a keyword or a function.
const KEYWORDS_ALLOWED_AS_FIELD_NAMES: &[&str] =
    &["user", "session_user", "current_user", "current_catalog", "default"];

/// Functions that SQL defines only over a window of rows.
const WINDOW_FUNCTIONS: &[&str] =
    &["lag", "lead", "row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile"];

/// The placeholder that replaces one `${NAME}`, and the variable's value.
pub struct Parameter {
    pub name: String,
    pub value: String,
}

pub struct ParsedExpression {
    pub ast: Expr,
    /// The fields that the expression reads.
    pub inputs: Vec<FieldId>,
    pub parameters: Vec<Parameter>,
    /// The names of the functions that the expression calls.
    pub function_names: Vec<String>,
}

/// Parses the expression in `node`, and resolves its identifiers against `fields`.
pub fn parse_and_resolve(
    node: &Node,
    fields: &Fields,
    variables: &Variables,
) -> Result<ParsedExpression, ContractError> {
    let (mut ast, parameters) = parse_syntax_tree(node, variables)?;
    let mut resolver =
        FieldResolver { node, fields, inputs: Vec::new(), function_names: Vec::new(), depth: 0 };
    match ast.visit(&mut resolver) {
        ControlFlow::Continue(()) => Ok(ParsedExpression {
            ast,
            inputs: resolver.inputs,
            parameters,
            function_names: resolver.function_names,
        }),
        ControlFlow::Break(error) => Err(error),
    }
}

/// Lists the top-level column names in the expression in `node`, in their original letter case.
pub fn list_referenced_columns(
    node: &Node,
    variables: &Variables,
) -> Result<Vec<String>, ContractError> {
    let (ast, _) = parse_syntax_tree(node, variables)?;
    let mut names = Vec::new();
    _ = visit_expressions(&ast, |expr| {
        match expr {
            Expr::Identifier(name) => names.push(name.value.clone()),
            Expr::CompoundIdentifier(segments) => names.push(segments[0].value.clone()),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(names)
}

fn parse_syntax_tree(
    node: &Node,
    variables: &Variables,
) -> Result<(Expr, Vec<Parameter>), ContractError> {
    let (text, parameters) = parameterize_variables(node.template()?, variables)?;
    let mut tokens = Tokenizer::new(&GenericDialect, &text)
        .tokenize()
        .map_err(|error| build_syntax_error(node, &error.to_string()))?;

    let mut token_count = 0;
    for token in &mut tokens {
        match token {
            Token::SingleQuotedString(literal) => {
                *literal = substitute_parameters(literal, &parameters)
            }
            Token::Word(word)
                if KEYWORDS_ALLOWED_AS_FIELD_NAMES.contains(&&*word.value.to_lowercase()) =>
            {
                *token = Token::make_word(&word.value, Some('"'));
            }
            Token::Whitespace(_) | Token::Comma | Token::Number(..) => {}
            _ => token_count += 1,
        }
    }
    if token_count > limits::MAX_SQL_TOKENS {
        let message = format!(
            "the SQL expression has more than {} keywords, identifiers and operators",
            limits::MAX_SQL_TOKENS
        );
        return Err(node.error(message).with_help("split it into several rules"));
    }

    let mut parser = Parser::new(&GenericDialect)
        .with_recursion_limit(limits::MAX_SQL_DEPTH + 8)
        .with_tokens(tokens);
    let ast = parser.parse_expr().map_err(|error| build_syntax_error(node, &error.to_string()))?;
    let next_token = parser.peek_token().token;
    if next_token != Token::EOF {
        return Err(build_syntax_error(node, &format!("unexpected token `{next_token}`")));
    }
    Ok((ast, parameters))
}

/// Omits the line and column in the parser's `message`, which are not positions in the contract file.
fn build_syntax_error(node: &Node, message: &str) -> ContractError {
    let message = message.trim_start_matches("sql parser error: ");
    let message = message.split(" at Line: ").next().unwrap_or(message);
    node.error(format!("invalid SQL: {message}"))
}

/// Replaces each variable in `template` with a parameter, so that no value is ever parsed as SQL.
pub(super) fn parameterize_variables(
    template: &str,
    variables: &Variables,
) -> Result<(String, Vec<Parameter>), ContractError> {
    let mut text = String::new();
    let mut parameters = Vec::new();
    let mut offset = 0;
    for variable in VARIABLE_PATTERN.find_iter(template) {
        let name = format!("{PARAMETER_PREFIX}{}_", parameters.len());
        text += &template[offset..variable.start()];
        text += &name;
        parameters.push(Parameter { name, value: variables.expand(variable.as_str())? });
        offset = variable.end();
    }
    Ok((text + &template[offset..], parameters))
}

/// Replaces the parameter names inside a string `literal` with their values.
pub(super) fn substitute_parameters(literal: &str, parameters: &[Parameter]) -> String {
    let mut segments = literal.split(PARAMETER_PREFIX);
    let mut text = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        if let Some((index, suffix)) = segment.split_once('_')
            && let Ok(index) = index.parse::<usize>()
            && let Some(parameter) = parameters.get(index)
        {
            text.extend([&parameter.value, suffix]);
        } else {
            text.extend([PARAMETER_PREFIX, segment]);
        }
    }
    text
}

/// Rewrites identifiers to exact field paths, and rejects constructs that need more than one record.
struct FieldResolver<'a> {
    node: &'a Node,
    fields: &'a Fields,
    inputs: Vec<FieldId>,
    function_names: Vec<String>,
    depth: usize,
}

impl FieldResolver<'_> {
    /// Finds the field with exactly this `path`, or else the only case-insensitive match.
    fn find_field(&self, path: &str) -> Option<FieldId> {
        if let Some(id) = self.fields.find_by_path(path) {
            return Some(id);
        }
        let lowercase_path = path.to_lowercase();
        let mut matches = (0..self.fields.all().len())
            .filter(|id| self.fields[*id].path.to_lowercase() == lowercase_path);
        let id = matches.next()?;
        matches.next().is_none().then_some(id)
    }

    fn resolve_field(&mut self, segments: &[Ident]) -> Result<Expr, ContractError> {
        let path =
            segments.iter().map(|segment| segment.value.as_str()).collect::<Vec<_>>().join(".");
        let is_double_quoted = matches!(segments, [Ident { quote_style: Some('"'), .. }])
            && !KEYWORDS_ALLOWED_AS_FIELD_NAMES.contains(&&*path);
        let id = match self.find_field(&path) {
            Some(id) => id,
            None => self.fields.resolve_path(&path, &self.node.span).map_err(|error| {
                if is_double_quoted {
                    error.with_help(
                        "double quotes enclose a field name, and single quotes enclose a string",
                    )
                } else {
                    error
                }
            })?,
        };
        if self.fields[id].in_list {
            let error =
                self.node.span.narrow_to_word(&path).error(format!("`{path}` is inside a list"));
            return Err(error.with_help(
                "select an item, as in `lines[1].sku`, or declare a constraint on `items`",
            ));
        }
        if !self.inputs.contains(&id) {
            self.inputs.push(id);
        }
        Ok(Expr::Identifier(Ident::with_quote('"', &self.fields[id].path)))
    }

    fn resolve_expression(&mut self, expr: &mut Expr) -> Result<(), ContractError> {
        if self.depth > limits::MAX_SQL_DEPTH {
            let error = self.node.error(format!(
                "the SQL expression is nested more than {} deep",
                limits::MAX_SQL_DEPTH
            ));
            return Err(error.with_help("replace a long chain of `or` with `in (…)`"));
        }
        match expr {
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
                let error = self
                    .node
                    .error("a rule cannot contain a subquery, because it has no table to read");
                return Err(error.with_help("to look up a key, use a `references` rule"));
            }
            Expr::Function(function) => {
                self.reject_window_function(function)?;
                self.function_names.push(function.name.to_string());
            }
            Expr::Identifier(name) => *expr = self.resolve_field(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(segments) => *expr = self.resolve_field(segments)?,
            Expr::CompoundFieldAccess { access_chain, .. } => {
                // Identifiers after the first are struct members, so they must not resolve to fields.
                for access in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        let member = Value::SingleQuotedString(name.value.clone());
                        *access = AccessExpr::Dot(Expr::value(member));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn reject_window_function(&self, function: &Function) -> Result<(), ContractError> {
        let name = function.name.to_string();
        if function.over.is_none() && !WINDOW_FUNCTIONS.contains(&&*name.to_lowercase()) {
            return Ok(());
        }
        let message =
            format!("`{name}` is used as a window function, which a contract cannot evaluate");
        Err(self.node.span.narrow_to_word(&name).error(message).with_help(
            "compute it as a column in a pipeline's `sql` stage or in the input's query, and check that column",
        ))
    }
}

impl VisitorMut for FieldResolver<'_> {
    type Break = ContractError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<ContractError> {
        self.depth += 1;
        self.resolve_expression(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<ContractError> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
