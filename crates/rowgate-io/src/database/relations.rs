//! Lists the tables that a query or a view definition reads.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::{
    ast::{Ident, ObjectName, Query, Visit, Visitor},
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Token, Tokenizer},
};
use rowgate_core::limits;

use super::{SqlDialect, TableName};

/// The identifiers of a dotted name, such as `sales` and `orders`.
type NameParts = Vec<String>;

/// Lists each table, view and table function in `sql`.
///
/// If `sql` cannot be parsed, every name in it is listed, so the result never omits a relation.
pub fn list_relations(sql: &str, dialect: &dyn SqlDialect) -> Vec<TableName> {
    let to_table_name = |mut parts: NameParts| {
        let name = parts.pop()?;
        Some(TableName { schema: dialect.resolve_schema(&parts), name })
    };
    list_name_parts(sql, dialect).into_iter().filter_map(to_table_name).collect()
}

fn list_name_parts(sql: &str, dialect: &dyn SqlDialect) -> Vec<NameParts> {
    // After an error, `tokens` contains the tokens before it.
    let mut tokens = Vec::new();
    _ = Tokenizer::new(dialect.grammar(), sql).tokenize_with_location_into_buf(&mut tokens);
    let tokens: Vec<Token> = tokens
        .into_iter()
        .map(|token| token.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .collect();

    // A long chain of operators is a deep tree, and dropping one could overflow the stack.
    if tokens.len() <= limits::MAX_SQL_TOKENS
        && !tokens.iter().any(is_misparsed_keyword)
        && let Ok(statements) = Parser::parse_sql(dialect.grammar(), sql)
    {
        let mut collector =
            RelationCollector { dialect, scopes: Vec::new(), relations: Vec::new() };
        _ = statements.visit(&mut collector);
        return collector.relations;
    }
    list_all_names(&tokens, dialect)
}

/// Whether `token` is `only` or `table`. The syntax tree has no relation `t` for `from only t` or
/// for `table t`.
fn is_misparsed_keyword(token: &Token) -> bool {
    matches!(token, Token::Word(word) if matches!(word.keyword, Keyword::ONLY | Keyword::TABLE))
}

fn list_all_names(tokens: &[Token], dialect: &dyn SqlDialect) -> Vec<NameParts> {
    let mut names: Vec<NameParts> = Vec::new();
    let mut follows_period = false;
    for token in tokens {
        if let Token::Word(word) = token {
            let part = normalize_name(&word.value, word.quote_style, dialect);
            match names.last_mut() {
                Some(name) if follows_period => name.push(part),
                _ => names.push(vec![part]),
            }
        }
        follows_period = *token == Token::Period;
    }

    names.sort();
    names.dedup();
    names
}

fn normalize_name(name: &str, quote_style: Option<char>, dialect: &dyn SqlDialect) -> String {
    match quote_style {
        Some(_) => name.to_owned(),
        None => dialect.fold_unquoted_identifier(name),
    }
}

/// Collects the relations of a syntax tree, except its common table expressions (CTEs).
struct RelationCollector<'a> {
    dialect: &'a dyn SqlDialect,
    /// One scope for each query that encloses the visited node.
    scopes: Vec<QueryScope>,
    relations: Vec<NameParts>,
}

#[derive(Default)]
struct QueryScope {
    /// The names of the query's CTEs, in order.
    cte_names: Vec<String>,
    /// The number of `cte_names` in scope. A non-recursive CTE enters scope after its definition.
    visible_count: usize,
}

impl RelationCollector<'_> {
    fn normalize_identifier(&self, identifier: &Ident) -> String {
        normalize_name(&identifier.value, identifier.quote_style, self.dialect)
    }

    fn is_visible_cte(&self, name: &str) -> bool {
        self.scopes
            .iter()
            .flat_map(|scope| scope.cte_names.iter().take(scope.visible_count))
            .any(|cte_name| cte_name == name)
    }
}

impl Visitor for RelationCollector<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let mut scope = QueryScope::default();
        if let Some(with) = &query.with {
            for cte in &with.cte_tables {
                scope.cte_names.push(self.normalize_identifier(&cte.alias.name));
            }
            if with.recursive {
                scope.visible_count = scope.cte_names.len();
            }
        }
        self.scopes.push(scope);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.scopes.pop();
        // The first subqueries of a query are the definitions of its CTEs.
        if let Some(parent) = self.scopes.last_mut() {
            parent.visible_count += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> ControlFlow<()> {
        let parts: NameParts = relation
            .0
            .iter()
            .filter_map(|part| part.as_ident())
            .map(|identifier| self.normalize_identifier(identifier))
            .collect();
        if !matches!(&parts[..], [name] if self.is_visible_cte(name)) {
            self.relations.push(parts);
        }
        ControlFlow::Continue(())
    }
}
