//! Jinja templates and conditions. Only the pipeline's own text is evaluated, never its data.

mod jinja;
mod rewrite;

use std::{collections::HashSet, ops::Range, sync::Arc};

use minijinja::{ErrorKind, Value};
use regex::Captures;
use rowgate::Error;
use rowgate_core::{
    ContractError, SourceSpan,
    contract::{Node, NodeValue},
    find_closest_match,
    formatting::format_list,
};

pub use self::jinja::ITEM_NAMES;
use self::{
    jinja::{ItemCursor, JINJA, from_jinja_value, to_jinja_value},
    rewrite::{References, TAG_PATTERN, rewrite_expression},
};
use super::{
    requirement::{Requirement, Requirements},
    value::{Json, Keys, Parser},
};

/// The names that every template can reference.
const CONTEXT_NAMES: &[&str] = &["input", "stages", "upstream", "variables", "failures"];

/// A compiled Jinja expression.
pub struct Expression {
    compiled: minijinja::Expression<'static, 'static>,
    span: SourceSpan,
}

impl Expression {
    /// Compiles a condition, with or without `{{ }}` around it, and adds what it references to
    /// `requirements`. It may use `extra_names` in addition to [`CONTEXT_NAMES`].
    pub fn parse_condition(
        node: &Node,
        extra_names: &[&str],
        requirements: &mut Requirements,
    ) -> Result<Self, ContractError> {
        let text = node.text()?;
        let mut references = References::default();
        let source = rewrite_expression(parse_placeholder(text).unwrap_or(text), &mut references);
        let condition = Self::compile(source, node, extra_names)?;
        record_references(references, node, requirements)?;
        Ok(condition)
    }

    /// Compiles `source`, which is the rewritten text of `node`.
    fn compile(source: String, node: &Node, extra_names: &[&str]) -> Result<Self, ContractError> {
        let compiled = JINJA
            .compile_expression_owned(source)
            .map_err(|error| to_template_error(&error, &node.span))?;
        validate_names(&compiled.undeclared_variables(false), extra_names, node)?;
        Ok(Self { compiled, span: node.span.clone() })
    }

    /// Returns whether the expression is truthy, given the names in the object `context`.
    pub fn evaluate_condition(&self, context: &Json) -> Result<bool, Error> {
        self.evaluate_truthiness(to_jinja_value(context))
            .map_err(|error| to_template_error(&error, &self.span).into())
    }

    /// Evaluates the condition for each of the `items` at `indexes`. The result for an item is
    /// `None` if the condition reads something that the item lacks.
    pub fn evaluate_items(
        &self,
        context: &Json,
        items: &Arc<[Json]>,
        indexes: Range<usize>,
    ) -> Result<Vec<Option<bool>>, Error> {
        let cursor = ItemCursor::new(context, items);
        let item_context = cursor.to_context();

        let mut results = Vec::with_capacity(indexes.len());
        for index in indexes {
            cursor.set_index(index);
            results.push(match self.evaluate_truthiness(item_context.clone()) {
                Ok(is_match) => Some(is_match),
                Err(error) if error.kind() == ErrorKind::UndefinedError => None,
                Err(error) => {
                    let help = format!("the condition failed for the item at index {index}");
                    return Err(to_template_error(&error, &self.span).with_help(help).into());
                }
            });
        }
        Ok(results)
    }

    fn evaluate_truthiness(&self, context: Value) -> Result<bool, minijinja::Error> {
        let value = self.compiled.eval(context)?;
        if value.is_undefined() {
            return Err(ErrorKind::UndefinedError.into());
        }
        Ok(value.is_true())
    }

    fn evaluate_value(&self, context: &Json) -> Result<Json, ContractError> {
        self.compiled
            .eval(to_jinja_value(context))
            .and_then(|value| from_jinja_value(&value))
            .map_err(|error| to_template_error(&error, &self.span))
    }
}

/// A value from a pipeline's file, in which any string may contain Jinja tags.
pub enum Template {
    /// A scalar with no tags.
    Constant(Json),
    /// A placeholder that has only keys and indexes. It bypasses Jinja, which preserves the exact
    /// digits of a number.
    Path {
        segments: Vec<String>,
        span: SourceSpan,
    },
    /// Any other placeholder that is the whole string. It keeps the type of its value.
    Expression(Expression),
    /// Text with tags in it, which renders to a string.
    Text {
        source: String,
        span: SourceSpan,
    },
    List(Vec<Template>),
    /// The keys, and the template for each.
    Object(Arc<Keys>, Vec<Template>),
}

impl Template {
    /// Compiles `node`, and adds what it references to `requirements`.
    pub fn compile(node: &Node, requirements: &mut Requirements) -> Result<Self, ContractError> {
        match &node.value {
            NodeValue::List(items) => {
                let templates = items.iter().map(|item| Self::compile(item, requirements));
                Ok(Self::List(templates.collect::<Result<_, _>>()?))
            }
            NodeValue::Map(entries) => {
                let keys = entries.iter().map(|entry| entry.key.as_str().into()).collect();
                let values = entries.iter().map(|entry| Self::compile(&entry.value, requirements));
                Ok(Self::Object(Arc::new(keys), values.collect::<Result<_, _>>()?))
            }
            NodeValue::Scalar(scalar)
                if scalar.text.contains("{{") || scalar.text.contains("{%") =>
            {
                let mut references = References::default();
                let template = match parse_placeholder(&scalar.text) {
                    Some(source) => Self::compile_placeholder(source, node, &mut references)?,
                    None => Self::compile_text(&scalar.text, node, &mut references)?,
                };
                record_references(references, node, requirements)?;
                Ok(template)
            }
            NodeValue::Scalar(_) => {
                let value = Parser::default().parse(&node.to_json());
                value.map(Self::Constant).map_err(|message| node.error(message))
            }
        }
    }

    fn compile_placeholder(
        source: &str,
        node: &Node,
        references: &mut References,
    ) -> Result<Self, ContractError> {
        let source = rewrite_expression(source, references);
        match parse_path(&source) {
            Some(segments) => Ok(Self::Path { segments, span: node.span.clone() }),
            None => Expression::compile(source, node, &[]).map(Self::Expression),
        }
    }

    fn compile_text(
        text: &str,
        node: &Node,
        references: &mut References,
    ) -> Result<Self, ContractError> {
        let source = TAG_PATTERN.replace_all(text, |tag: &Captures<'_>| {
            let (_, [opening, expression, closing]) = tag.extract();
            format!("{opening}{}{closing}", rewrite_expression(expression, references))
        });
        let used_names = JINJA
            .template_from_str(&source)
            .map_err(|error| to_template_error(&error, &node.span))?
            .undeclared_variables(false);
        validate_names(&used_names, &[], node)?;
        Ok(Self::Text { source: source.into_owned(), span: node.span.clone() })
    }

    /// Evaluates the template, given the names in the object `context`.
    pub fn render(&self, context: &Json) -> Result<Json, Error> {
        let render_all = |templates: &[Self]| -> Result<Arc<[Json]>, Error> {
            templates.iter().map(|template| template.render(context)).collect()
        };
        Ok(match self {
            Self::Constant(value) => value.clone(),
            Self::Path { segments, span } => resolve_path(context, segments, span)?.clone(),
            Self::Expression(expression) => expression.evaluate_value(context)?,
            Self::Text { source, span } => {
                let text = JINJA.render_str(source, to_jinja_value(context));
                Json::text(text.map_err(|error| to_template_error(&error, span))?)
            }
            Self::List(items) => Json::List(render_all(items)?),
            Self::Object(keys, values) => Json::Object(keys.clone(), render_all(values)?),
        })
    }
}

/// Returns the expression in `text`, if `text` is exactly one `{{ }}` tag.
pub fn parse_placeholder(text: &str) -> Option<&str> {
    let text = text.trim();
    if !text.starts_with("{{") {
        return None;
    }
    let (tag, [_, expression, _]) = TAG_PATTERN.captures(text)?.extract();
    (tag.len() == text.len()).then_some(expression)
}

/// Splits a rewritten `expression` into keys and indexes, if it has nothing else and starts with
/// one of [`CONTEXT_NAMES`].
fn parse_path(expression: &str) -> Option<Vec<String>> {
    let segments: Vec<_> =
        expression.trim().split(['.', '[']).map(parse_path_segment).collect::<Option<_>>()?;
    CONTEXT_NAMES.contains(&segments[0].as_str()).then_some(segments)
}

/// Parses `name`, `0]` or `"some-name"]`.
fn parse_path_segment(segment: &str) -> Option<String> {
    let Some(subscript) = segment.strip_suffix(']') else {
        return is_identifier(segment).then(|| segment.to_owned());
    };
    if is_identifier(subscript) && subscript.parse::<usize>().is_ok() {
        return Some(subscript.to_owned());
    }
    let key = subscript.strip_prefix('"')?.strip_suffix('"')?;
    is_identifier(&key.replace('-', "_")).then(|| key.to_owned())
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|character| character.is_alphanumeric() || character == '_')
}

fn resolve_path<'a>(
    context: &'a Json,
    segments: &[String],
    span: &SourceSpan,
) -> Result<&'a Json, ContractError> {
    let mut value = context;
    for (index, segment) in segments.iter().enumerate() {
        let child = match value {
            Json::List(items) => segment.parse::<usize>().ok().and_then(|index| items.get(index)),
            _ => value.get(segment),
        };
        value = child.ok_or_else(|| {
            span.error(format!("`{}` has no `{segment}`", segments[..index].join(".")))
                .with_help(suggest_member(value, segment))
        })?;
    }
    Ok(value)
}

/// Returns the help for a path that looks up `missing_key` in `value`.
fn suggest_member(value: &Json, missing_key: &str) -> String {
    if !value.is_object() {
        return format!("its type is {}", value.type_name());
    }
    let keys: Vec<_> = value.members().map(|(key, _)| key).collect();
    match find_closest_match(missing_key, keys.iter().copied()) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None => format!("its keys are: {}", format_list(keys)),
    }
}

fn to_template_error(error: &minijinja::Error, span: &SourceSpan) -> ContractError {
    span.error(match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, _) => {
            "the template uses a value that is not defined".to_owned()
        }
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    })
}

/// Validates the filters in `references`, and adds its stages and variables to `requirements`.
fn record_references(
    references: References,
    node: &Node,
    requirements: &mut Requirements,
) -> Result<(), ContractError> {
    if let Some(filter) = references.filters.iter().find(|filter| !is_known_filter(filter)) {
        return Err(node.span.narrow_to_word(filter).error(format!("unknown filter `{filter}`")));
    }
    for (id, suffix) in references.stages {
        let span = node.span.narrow_to_word(&id);
        requirements.add(Requirement::Stage { id, suffix }, span);
    }
    for name in references.variables {
        let span = node.span.narrow_to_word(&name);
        requirements.add(Requirement::Variable(name), span);
    }
    Ok(())
}

/// minijinja resolves a filter only when it is applied, so this asks through the `filter` test.
fn is_known_filter(name: &str) -> bool {
    JINJA
        .compile_expression(&format!("'{name}' is filter"))
        .and_then(|expression| expression.eval(()))
        .is_ok_and(|value| value.is_true())
}

/// Fails unless each of `used_names` is in [`CONTEXT_NAMES`] or `extra_names`, or is a Jinja global.
fn validate_names(
    used_names: &HashSet<String>,
    extra_names: &[&str],
    node: &Node,
) -> Result<(), ContractError> {
    let known_names = [CONTEXT_NAMES, extra_names].concat();
    let unknown_names = used_names.iter().map(String::as_str).filter(|name| {
        !known_names.contains(name) && JINJA.globals().all(|(global, _)| global != *name)
    });
    // Report the least name, because the order of a set is not deterministic.
    let Some(name) = unknown_names.min() else { return Ok(()) };
    let error = node.span.narrow_to_word(name).error(format!("unknown name `{name}`"));
    Err(error.with_suggestion(name, known_names))
}
