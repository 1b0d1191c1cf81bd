//! SQL queries over data sets, which DataFusion executes within `--memory`.

mod execute;
mod join_order;
mod table;

use std::{fmt::Display, ops::ControlFlow};

use datafusion::sql::sqlparser::{
    ast::{self, Statement, Visit, Visitor},
    dialect::GenericDialect,
    parser::Parser,
    tokenizer::{Token, Tokenizer},
};
use rowgate_core::{
    ContractError,
    batch::normalize_column_name,
    contract::{Node, Variables},
    expression::bind_variables,
    limits::MAX_SQL_TOKENS,
};

/// A query whose syntax and table names have been validated. Its columns are resolved when it runs.
pub struct Query {
    /// The SQL text, whose variables are not yet bound.
    node: Node,
    /// The normalized words of the query. Only the columns among them need to be read. This is
    /// `None` if the query may use a column without naming it.
    identifiers: Option<Vec<String>>,
    reads_tables: bool,
}

impl Query {
    /// Parses the text of `node`, which must be one query that reads only `table_names`.
    pub fn parse(node: &Node, table_names: &[&str]) -> Result<Self, ContractError> {
        let sql = bind_empty_variables(node)?;
        let mut tokens = Tokenizer::new(&GenericDialect, &sql)
            .tokenize()
            .map_err(|error| build_syntax_error(node, &error))?;
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));

        let words: Vec<_> = tokens.iter().filter_map(to_normalized_word).collect();
        if words.len() > MAX_SQL_TOKENS {
            return Err(node
                .error(format!("the query has more than {MAX_SQL_TOKENS} keywords and identifiers"))
                .with_help("split it into several `sql` stages"));
        }

        let relations = parse_relations(node, &sql)?;
        let is_input = |name: &String| table_names.contains(&name.as_str());
        for name in &relations.referenced {
            if !is_input(name) && !relations.defined.contains(name) {
                return Err(node
                    .span
                    .narrow_to_word(name)
                    .error(format!("there is no table `{name}` in this stage"))
                    .with_help("add it to `tables`")
                    .with_suggestion(name, table_names.iter().copied()));
            }
        }

        let uses_unnamed_columns = tokens.array_windows().any(is_wildcard)
            || words.iter().any(|word| word == "natural")
            || words.iter().all(|word| word != "select");
        Ok(Self {
            node: node.clone(),
            identifiers: (!uses_unnamed_columns).then_some(words),
            reads_tables: relations.referenced.iter().any(is_input),
        })
    }

    /// Returns whether the query reads any of the tables that were passed to [`Self::parse`].
    pub fn reads_tables(&self) -> bool {
        self.reads_tables
    }
}

/// Returns the SQL in `node` with an empty value for each variable, which suffices to parse it.
fn bind_empty_variables(node: &Node) -> Result<String, ContractError> {
    let text = node.text()?;
    let variables: Variables = Variables::find_references(text)
        .map(|(_, name)| (name.to_owned(), String::new()))
        .collect();
    bind_variables(text, &variables, false).map_err(|error| node.error(error.message))
}

fn build_syntax_error(node: &Node, error: &dyn Display) -> ContractError {
    let message = error.to_string();
    let reason = message.trim_start_matches("sql parser error: ");
    node.error(format!("the query is not valid SQL: {reason}"))
}

fn to_normalized_word(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) => Some(normalize_column_name(&word.value)),
        _ => None,
    }
}

/// Returns whether `token` is a `*` that selects all columns, not a multiplication or `count(*)`.
fn is_wildcard([previous, token]: &[Token; 2]) -> bool {
    if *token != Token::Mul {
        return false;
    }
    match to_normalized_word(previous) {
        Some(word) => ["select", "distinct", "all"].contains(&word.as_str()),
        None => matches!(previous, Token::Comma | Token::Period | Token::RParen),
    }
}

/// Parses `sql`, which must be one query, and collects its relations.
fn parse_relations(node: &Node, sql: &str) -> Result<Relations, ContractError> {
    let statements = Parser::parse_sql(&GenericDialect, sql)
        .map_err(|error| build_syntax_error(node, &error))?;
    let [statement @ Statement::Query(_)] = &statements[..] else {
        return Err(node
            .error("expected one query")
            .with_help("write a table with a `load` stage, and run other SQL with an action"));
    };

    let mut relations = Relations::default();
    _ = statement.visit(&mut relations);
    Ok(relations)
}

/// The table names in a query.
#[derive(Default)]
struct Relations {
    /// The names that it reads.
    referenced: Vec<String>,
    /// The names of its common table expressions.
    defined: Vec<String>,
}

impl Visitor for Relations {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if let Some(with) = &query.with {
            self.defined.extend(with.cte_tables.iter().map(|cte| cte.alias.name.value.clone()));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Table { name, args: None, .. } = table {
            self.referenced.push(name.to_string().replace('"', ""));
        }
        ControlFlow::Continue(())
    }
}
