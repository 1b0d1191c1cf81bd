//! A JMESPath interpreter for [`Json`] values.
//!
//! jpx parses the expression. Its own interpreter is not used, because it needs a copy of the data.

mod functions;

use std::{borrow::Cow, cmp::Ordering, sync::Arc};

use indexmap::IndexMap;
use jpx_core::ast::{Ast, Comparator};
use rowgate::runtime::threads::map_chunks_in_parallel;

use self::functions::Function;
use super::value::{Json, Keys};

/// The message of an error at run time. It is boxed to keep a `Result` as small as a [`Json`].
pub type EvaluationError = Box<str>;

/// A compiled JMESPath expression.
pub enum Query {
    /// `@`
    Identity,
    Literal(Json),
    Field(String),
    /// `[index]`. A negative index counts from the end.
    Index(i32),
    Slice {
        start: Option<i32>,
        stop: Option<i32>,
        step: i32,
    },
    /// Evaluates the right operand on the result of the left one.
    Subexpression(Box<Operands>),
    /// Evaluates the right operand on each item of the left one, and drops the nulls.
    Projection(Box<Operands>),
    /// Evaluates to the right operand if the left one is truthy, and otherwise to null.
    Condition(Box<Operands>),
    And(Box<Operands>),
    Or(Box<Operands>),
    Comparison(Comparator, Box<Operands>),
    Not(Box<Query>),
    /// `[]`
    Flatten(Box<Query>),
    /// `*`, the values of an object.
    Values(Box<Query>),
    /// A multi-select list.
    List(Vec<Query>),
    /// A multi-select hash: the keys, and the expression for each.
    Object(Arc<Keys>, Vec<Query>),
    Call {
        function: &'static Function,
        /// The arguments that are values.
        arguments: Vec<Query>,
        /// The argument that is an `&expression`, if the function takes one.
        expression: Option<Box<Query>>,
    },
}

/// The operands of a binary operator.
pub struct Operands {
    left: Query,
    right: Query,
}

impl Query {
    /// Compiles `text`. An error contains the reason, and the position if it is a syntax error.
    pub fn parse(text: &str) -> Result<Self, String> {
        let ast = jpx_core::parse(text)
            .map_err(|error| format!("{}, at character {}", error.reason, error.offset + 1))?;
        Self::from_ast(&ast)
    }

    fn from_ast(ast: &Ast) -> Result<Self, String> {
        Ok(match ast {
            Ast::Identity { .. } => Self::Identity,
            Ast::Literal { value, .. } => Self::Literal(Json::from_serialize(value)),
            Ast::Field { name, .. } => Self::Field(name.clone()),
            Ast::Index { idx, .. } => Self::Index(*idx),
            Ast::Slice { step: 0, .. } => return Err("a slice's step cannot be 0".to_owned()),
            Ast::Slice { start, stop, step, .. } => {
                Self::Slice { start: *start, stop: *stop, step: *step }
            }
            Ast::Subexpr { lhs, rhs, .. } => Self::Subexpression(compile_operands(lhs, rhs)?),
            Ast::Projection { lhs, rhs, .. } => Self::Projection(compile_operands(lhs, rhs)?),
            Ast::Condition { predicate, then, .. } => {
                Self::Condition(compile_operands(predicate, then)?)
            }
            Ast::And { lhs, rhs, .. } => Self::And(compile_operands(lhs, rhs)?),
            Ast::Or { lhs, rhs, .. } => Self::Or(compile_operands(lhs, rhs)?),
            Ast::Comparison { comparator, lhs, rhs, .. } => {
                Self::Comparison(comparator.clone(), compile_operands(lhs, rhs)?)
            }
            Ast::Not { node, .. } => Self::Not(Box::new(Self::from_ast(node)?)),
            Ast::Flatten { node, .. } => Self::Flatten(Box::new(Self::from_ast(node)?)),
            Ast::ObjectValues { node, .. } => Self::Values(Box::new(Self::from_ast(node)?)),
            Ast::MultiList { elements, .. } => {
                Self::List(elements.iter().map(Self::from_ast).collect::<Result<_, _>>()?)
            }
            Ast::MultiHash { elements, .. } => {
                // A repeated key gets its last expression.
                let members: IndexMap<_, _> =
                    elements.iter().map(|member| (member.key.as_str(), &member.value)).collect();
                let keys = members.keys().map(|key| (*key).into()).collect();
                let values = members.into_values().map(Self::from_ast).collect::<Result<_, _>>()?;
                Self::Object(Arc::new(keys), values)
            }
            Ast::Function { name, args, .. } => compile_call(name, args)?,
            Ast::Expref { .. } => {
                let message = "`&` is only valid in an argument of sort_by, min_by, max_by or map";
                return Err(message.to_owned());
            }
        })
    }

    /// Evaluates the expression on `data`. A long projection uses up to `thread_count` threads.
    pub fn evaluate(&self, data: &Json, thread_count: usize) -> Result<Json, EvaluationError> {
        self.evaluate_borrowed(data, thread_count).map(Cow::into_owned)
    }

    /// Like [`Self::evaluate`], but borrows the result of a plain lookup instead of cloning it.
    #[inline(always)]
    fn evaluate_borrowed<'a>(
        &'a self,
        data: &'a Json,
        thread_count: usize,
    ) -> Result<Cow<'a, Json>, EvaluationError> {
        Ok(Cow::Borrowed(match self {
            Self::Identity => data,
            Self::Literal(value) => value,
            Self::Field(name) => data.get(name).unwrap_or(&Json::Null),
            _ => return self.evaluate_owned(data, thread_count).map(Cow::Owned),
        }))
    }

    fn evaluate_owned(&self, data: &Json, thread_count: usize) -> Result<Json, EvaluationError> {
        match self {
            Self::Identity | Self::Literal(_) | Self::Field(_) => self.evaluate(data, thread_count),
            Self::Index(index) => Ok(get_item(data, *index).cloned().unwrap_or_default()),
            Self::Slice { start, stop, step } => Ok(match data.as_list() {
                Some(items) => slice_array(items, *start, *stop, *step),
                None => Json::Null,
            }),
            Self::Subexpression(operands) => {
                let left = operands.left.evaluate_borrowed(data, thread_count)?;
                operands.right.evaluate(&left, thread_count)
            }
            Self::Projection(operands) => {
                let left = operands.left.evaluate_borrowed(data, thread_count)?;
                match left.as_list() {
                    Some(items) => project_items(items, &operands.right, thread_count),
                    None => Ok(Json::Null),
                }
            }
            Self::Condition(operands) => {
                if is_truthy(&*operands.left.evaluate_borrowed(data, thread_count)?) {
                    operands.right.evaluate(data, thread_count)
                } else {
                    Ok(Json::Null)
                }
            }
            Self::And(operands) | Self::Or(operands) => {
                let left = operands.left.evaluate_borrowed(data, thread_count)?;
                let short_circuits = is_truthy(&left) == matches!(self, Self::Or(_));
                if short_circuits {
                    Ok(left.into_owned())
                } else {
                    operands.right.evaluate(data, thread_count)
                }
            }
            Self::Comparison(comparator, operands) => {
                let left = operands.left.evaluate_borrowed(data, thread_count)?;
                let right = operands.right.evaluate_borrowed(data, thread_count)?;
                Ok(compare_values(comparator, &left, &right))
            }
            Self::Not(operand) => {
                Ok(Json::Bool(!is_truthy(&*operand.evaluate_borrowed(data, thread_count)?)))
            }
            Self::Flatten(operand) => Ok(flatten_list(operand.evaluate(data, thread_count)?)),
            Self::Values(operand) => Ok(match operand.evaluate(data, thread_count)? {
                Json::Object(_, values) => Json::List(values),
                _ => Json::Null,
            }),
            Self::List(_) | Self::Object(..) if data.is_null() => Ok(Json::Null),
            Self::List(items) => Ok(Json::List(evaluate_all(items, data, thread_count)?)),
            Self::Object(keys, values) => {
                Ok(Json::Object(keys.clone(), evaluate_all(values, data, thread_count)?))
            }
            Self::Call { function, arguments, expression } => {
                function.call(&evaluate_all(arguments, data, thread_count)?, expression.as_deref())
            }
        }
    }
}

fn compile_operands(left: &Ast, right: &Ast) -> Result<Box<Operands>, String> {
    Ok(Box::new(Operands { left: Query::from_ast(left)?, right: Query::from_ast(right)? }))
}

fn compile_call(name: &str, argument_asts: &[Ast]) -> Result<Query, String> {
    let function = Function::find(name, argument_asts.len())?;
    let mut arguments = Vec::new();
    let mut expression = None;
    for (index, argument) in argument_asts.iter().enumerate() {
        if function.expression_index != Some(index) {
            arguments.push(Query::from_ast(argument)?);
        } else if let Ast::Expref { ast, .. } = argument {
            expression = Some(Box::new(Query::from_ast(ast)?));
        } else {
            let position = index + 1;
            return Err(format!(
                "{name}() takes an expression such as &name as argument {position}"
            ));
        }
    }
    Ok(Query::Call { function, arguments, expression })
}

/// Evaluates each of `queries` on `data`.
fn evaluate_all(
    queries: &[Query],
    data: &Json,
    thread_count: usize,
) -> Result<Arc<[Json]>, EvaluationError> {
    // Collecting into a `Result` would lose the exact length, and with it the single allocation.
    let mut first_error = None;
    let values = queries
        .iter()
        .map(|query| {
            query.evaluate(data, thread_count).unwrap_or_else(|error| {
                first_error.get_or_insert(error);
                Json::Null
            })
        })
        .collect();
    first_error.map_or(Ok(values), Err)
}

fn project_items(
    items: &[Json],
    query: &Query,
    thread_count: usize,
) -> Result<Json, EvaluationError> {
    let values = map_chunks_in_parallel(items, thread_count, |_, chunk| {
        chunk
            .iter()
            .map(|item| query.evaluate(item, 1))
            .filter(|result| !matches!(result, Ok(Json::Null)))
            .collect()
    })?;
    Ok(Json::List(values.into()))
}

fn is_truthy(value: &Json) -> bool {
    match value {
        Json::Null | Json::Bool(false) => false,
        Json::Text(text) => !text.is_empty(),
        Json::List(values) | Json::Object(_, values) => !values.is_empty(),
        Json::Bool(true) | Json::Number(_) | Json::Dataset(_) => true,
    }
}

/// Applies `comparator`. The specification orders only numbers. Strings are ordered too, as in the
/// reference implementations, so that dates can be filtered.
fn compare_values(comparator: &Comparator, left: &Json, right: &Json) -> Json {
    let is_satisfied = match comparator {
        Comparator::Equal => return Json::Bool(left == right),
        Comparator::NotEqual => return Json::Bool(left != right),
        Comparator::LessThan => Ordering::is_lt,
        Comparator::LessThanEqual => Ordering::is_le,
        Comparator::GreaterThan => Ordering::is_gt,
        Comparator::GreaterThanEqual => Ordering::is_ge,
    };
    left.compare(right).map_or(Json::Null, |ordering| Json::Bool(is_satisfied(ordering)))
}

fn get_item(value: &Json, index: i32) -> Option<&Json> {
    let items = value.as_list()?;
    let offset = index.unsigned_abs() as usize;
    items.get(if index < 0 { items.len().checked_sub(offset)? } else { offset })
}

/// Flattens one level of nested lists. Any value other than a list becomes null.
fn flatten_list(value: Json) -> Json {
    let Json::List(items) = value else { return Json::Null };
    if items.iter().all(|item| item.as_list().is_none()) {
        return Json::List(items);
    }
    items
        .iter()
        .flat_map(|item| item.as_list().unwrap_or(std::slice::from_ref(item)))
        .cloned()
        .collect()
}

/// Slices `items` with the semantics of Python. `step` is not 0.
fn slice_array(items: &[Json], start: Option<i32>, stop: Option<i32>, step: i32) -> Json {
    let length = items.len() as i64;
    // A reversed slice runs from the last index down to -1, which is before the first item.
    let (min_bound, max_bound) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let resolve_bound = |bound: i32| {
        let index = if bound < 0 { i64::from(bound) + length } else { i64::from(bound) };
        index.clamp(min_bound, max_bound)
    };

    let stride = step.unsigned_abs() as usize;
    let clone_item = |index: i64| items[index as usize].clone();
    if step > 0 {
        let indexes = start.map_or(min_bound, resolve_bound)..stop.map_or(max_bound, resolve_bound);
        indexes.step_by(stride).map(clone_item).collect()
    } else {
        let indexes =
            stop.map_or(min_bound, resolve_bound) + 1..=start.map_or(max_bound, resolve_bound);
        indexes.rev().step_by(stride).map(clone_item).collect()
    }
}
