//! Rewrites a Jinja expression before minijinja compiles it, and collects what it references.
//!
//! There are two rewrites. A stage id may contain hyphens, which would parse as subtraction, so
//! `stages.a-b` becomes `stages["a-b"]`. And minijinja orders values of different types by their
//! type, so that `"7" > 80` and `none < 0` are true. Each ordering comparison therefore becomes a
//! call of [`COMPARISON_FUNCTION`].

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The function that `a < b` is rewritten to, as `rowgate_ordered(a, '<', b)`.
pub const COMPARISON_FUNCTION: &str = "rowgate_ordered";

const STRING_LITERAL: &str = r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#;

/// The tokens that end one comparison chain and may start another.
const OPERAND_SEPARATORS: &[&str] =
    &["and", "or", "not", "if", "elif", "else", "in", ",", ":", "=", "==", "!="];

/// Matches a `{{ }}` or `{% %}` tag. Exactly three groups participate: the opening delimiter, the
/// expression and the closing delimiter.
pub static TAG_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let body = format!(r#"((?:{STRING_LITERAL}|[^'"])*?)"#);
    let pattern = format!(r"(?s)(\{{\{{-?){body}(-?\}}\}})|(\{{%-?){body}(-?%\}})");
    Regex::new(&pattern).expect("the tag pattern is valid")
});

/// Matches the next token. A reference to a stage or a variable is one token, and so is a filter.
static TOKEN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let word = "[A-Za-z0-9_[^[:ascii:]]]+";
    let id = "[A-Za-z0-9_[^[:ascii:]]-]+";
    let member = format!(r"\.(?<name>{id})|\[ *(?<quoted_name>{STRING_LITERAL}) *\]");
    let reference = format!("(?<namespace>stages|upstream|variables)(?:{member})");
    let filter = format!(r"\| *(?<filter>{word})");
    let pattern = format!(r"(?s){reference}|{filter}|{STRING_LITERAL}|\.?{word}|[<>=!]=|.");
    Regex::new(&pattern).expect("the token pattern is valid")
});

/// The stages, variables and filters that expressions reference.
#[derive(Default)]
pub struct References {
    /// Each stage's id, with the rest of the expression after it.
    pub stages: Vec<(String, String)>,
    pub variables: Vec<String>,
    pub filters: Vec<String>,
}

/// Rewrites the expression `source`, and adds what it references to `references`.
pub fn rewrite_expression(source: &str, references: &mut References) -> String {
    let mut rewriter = Rewriter {
        references,
        output: String::new(),
        current: Level::default(),
        outer_levels: Vec::new(),
    };
    for captures in TOKEN_PATTERN.captures_iter(source) {
        let rest = &source[captures.get_match().end()..];
        if let Some(filter) = captures.name("filter") {
            rewriter.references.filters.push(filter.as_str().to_owned());
        }
        if captures.name("namespace").is_some() {
            rewriter.write_reference(&captures, rest);
        } else {
            rewriter.write_token(&captures[0], rest);
        }
    }

    // If a bracket is still open, the expression is a syntax error either way.
    rewriter.close_comparison();
    rewriter.output
}

/// The state of one level of bracket nesting.
#[derive(Default)]
struct Level {
    /// The offset in the output at which the current comparison chain starts.
    chain_start: usize,
    /// Whether a call of [`COMPARISON_FUNCTION`] has been opened for that chain.
    is_call_open: bool,
}

struct Rewriter<'a> {
    references: &'a mut References,
    output: String,
    current: Level,
    outer_levels: Vec<Level>,
}

impl Rewriter<'_> {
    /// Writes a reference to a stage or a variable. `rest` is the source that follows it.
    fn write_reference(&mut self, captures: &Captures<'_>, rest: &str) {
        let namespace = &captures["namespace"];
        let unquoted_name = captures.name("name").map(|name| name.as_str());
        let name = unquoted_name.unwrap_or_else(|| {
            let quoted_name = &captures["quoted_name"];
            &quoted_name[1..quoted_name.len() - 1]
        });

        if namespace == "variables" {
            // Unlike a stage id, an unquoted variable ends at a hyphen: `variables.a-1` subtracts.
            let variable = match unquoted_name.and_then(|name| name.split_once('-')) {
                Some((variable, _)) => variable,
                None => name,
            };
            self.references.variables.push(variable.to_owned());
            self.output.push_str(&captures[0]);
        } else {
            self.references.stages.push((name.to_owned(), rest.to_owned()));
            self.output.push_str(&format!("{namespace}[\"{name}\"]"));
        }
    }

    /// Writes any other `token`. `rest` is the source that follows it.
    fn write_token(&mut self, token: &str, rest: &str) {
        match token {
            // An operator with no right operand is left unchanged, so that it stays a syntax error.
            "<" | ">" | "<=" | ">=" if starts_with_operand(rest) => {
                self.open_comparison();
                self.output.push_str(&format!(", '{token}',"));
            }
            "(" | "[" | "{" => {
                self.output.push_str(token);
                let inner = Level { chain_start: self.output.len(), is_call_open: false };
                self.outer_levels.push(std::mem::replace(&mut self.current, inner));
            }
            ")" | "]" | "}" => {
                self.close_comparison();
                self.output.push_str(token);
                if let Some(outer) = self.outer_levels.pop() {
                    self.current = outer;
                }
            }
            _ if OPERAND_SEPARATORS.contains(&token) => {
                self.close_comparison();
                self.output.push_str(token);
                self.current.chain_start = self.output.len();
            }
            _ => self.output.push_str(token),
        }
    }

    fn open_comparison(&mut self) {
        if !self.current.is_call_open {
            self.output.insert_str(self.current.chain_start, &format!(" {COMPARISON_FUNCTION}("));
            self.current.is_call_open = true;
        }
    }

    fn close_comparison(&mut self) {
        if self.current.is_call_open {
            self.output.push(')');
            self.current.is_call_open = false;
        }
    }
}

fn starts_with_operand(source: &str) -> bool {
    source.trim_start().starts_with(|character| !matches!(character, ')' | ']' | '}' | ','))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordering_comparisons_become_calls() {
        let cases = [
            ("a<b", " rowgate_ordered(a, '<',b)"),
            ("a<b<=c", " rowgate_ordered(a, '<',b, '<=',c)"),
            ("f(a>b)==c", "f( rowgate_ordered(a, '>',b))==c"),
            ("a or b>c", "a or rowgate_ordered( b, '>',c)"),
            ("a=='b<c'", "a=='b<c'"),
            ("(a<)", "(a<)"),
        ];
        for (source, expected) in cases {
            assert_eq!(rewrite_expression(source, &mut References::default()), expected);
        }
    }

    #[test]
    fn hyphens_belong_to_stage_ids_but_not_to_variable_names() {
        let mut references = References::default();
        let rewritten =
            rewrite_expression("variables.n-1 + stages.a-b.output|int", &mut references);

        assert_eq!(rewritten, r#"variables.n-1 + stages["a-b"].output|int"#);
        assert_eq!(references.variables, ["n"]);
        assert_eq!(references.stages, [("a-b".to_owned(), ".output|int".to_owned())]);
        assert_eq!(references.filters, ["int"]);
    }
}
