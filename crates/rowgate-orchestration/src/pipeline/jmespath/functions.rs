//! The built-in functions of JMESPath. Arithmetic is exact, except that `avg` returns a float.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use indexmap::IndexSet;
use rowgate_core::{
    find_closest_match,
    types::{
        number::is_json_number,
        sum::{ExactSum, parse_big_decimal},
    },
};

use super::{EvaluationError, Query};
use crate::pipeline::value::Json;

/// Computes a function's result, or returns `None` if an argument has the wrong type.
///
/// `keys` has the value of the `&expression` argument for each item of `arguments[0]`.
type Implementation = fn(arguments: &[Json], keys: &[Json]) -> Option<Json>;

/// A built-in function.
pub struct Function {
    name: &'static str,
    /// The description of each parameter, for errors. One that ends in `…` is variadic.
    parameters: &'static [&'static str],
    /// The index of the parameter that is an `&expression`, if there is one.
    pub expression_index: Option<usize>,
    implementation: Implementation,
}

const ANY_VALUE: &[&str] = &["a value"];
const NUMBER: &[&str] = &["a number"];
const NUMBER_ARRAY: &[&str] = &["an array of numbers"];
const OBJECT: &[&str] = &["an object"];
const SORTABLE_ARRAY: &[&str] = &["an array of only numbers or only strings"];
const TWO_STRINGS: &[&str] = &["a string", "a string"];

static FUNCTIONS: &[Function] = &[
    Function::new("abs", NUMBER, |arguments, _| {
        Some(Json::Number(arguments[0].as_digits()?.trim_start_matches('-').into()))
    }),
    Function::new("avg", NUMBER_ARRAY, |arguments, _| compute_average(arguments[0].as_list()?)),
    Function::new("ceil", NUMBER, |arguments, _| {
        round_to_integer(&arguments[0], RoundingMode::Ceiling)
    }),
    Function::new("contains", &["an array or a string", "a value"], |arguments, _| {
        contains_value(&arguments[0], &arguments[1]).map(Json::Bool)
    }),
    Function::new("ends_with", TWO_STRINGS, |arguments, _| {
        Some(Json::Bool(arguments[0].as_text()?.ends_with(arguments[1].as_text()?)))
    }),
    Function::new("floor", NUMBER, |arguments, _| {
        round_to_integer(&arguments[0], RoundingMode::Floor)
    }),
    Function::new("join", &["a string", "an array of strings"], |arguments, _| {
        join_strings(arguments[1].as_list()?, arguments[0].as_text()?)
    }),
    Function::new("keys", OBJECT, |arguments, _| match &arguments[0] {
        Json::Object(keys, _) => Some(keys.iter().map(Json::text).collect()),
        _ => None,
    }),
    Function::new("length", &["a string, an array or an object"], |arguments, _| {
        compute_length(&arguments[0]).map(Json::number)
    }),
    Function {
        name: "map",
        parameters: &["an expression", "an array"],
        expression_index: Some(0),
        implementation: |arguments, keys| arguments[0].as_list().map(|_| Json::List(keys.into())),
    },
    Function::new("max", SORTABLE_ARRAY, |arguments, _| {
        find_extremum(&arguments[0], arguments[0].as_list()?, Ordering::Greater)
    }),
    Function::with_sort_key("max_by", |arguments, keys| {
        find_extremum(&arguments[0], keys, Ordering::Greater)
    }),
    Function::new("merge", &["objects…"], |arguments, _| merge_objects(arguments)),
    Function::new("min", SORTABLE_ARRAY, |arguments, _| {
        find_extremum(&arguments[0], arguments[0].as_list()?, Ordering::Less)
    }),
    Function::with_sort_key("min_by", |arguments, keys| {
        find_extremum(&arguments[0], keys, Ordering::Less)
    }),
    Function::new("not_null", &["values…"], |arguments, _| {
        Some(arguments.iter().find(|value| !value.is_null()).cloned().unwrap_or_default())
    }),
    Function::new("reverse", &["an array or a string"], |arguments, _| match &arguments[0] {
        Json::Text(text) => Some(Json::Text(text.chars().rev().collect())),
        value => Some(value.as_list()?.iter().rev().cloned().collect()),
    }),
    Function::new("sort", SORTABLE_ARRAY, |arguments, _| {
        sort_by_keys(&arguments[0], arguments[0].as_list()?)
    }),
    Function::with_sort_key("sort_by", |arguments, keys| sort_by_keys(&arguments[0], keys)),
    Function::new("starts_with", TWO_STRINGS, |arguments, _| {
        Some(Json::Bool(arguments[0].as_text()?.starts_with(arguments[1].as_text()?)))
    }),
    Function::new("sum", NUMBER_ARRAY, |arguments, _| {
        Some(to_json_number(&sum_numbers(arguments[0].as_list()?)?.normalized()))
    }),
    Function::new("to_array", ANY_VALUE, |arguments, _| match &arguments[0] {
        list @ Json::List(_) => Some(list.clone()),
        _ => Some(Json::List(arguments.into())),
    }),
    Function::new("to_number", ANY_VALUE, |arguments, _| Some(convert_to_number(&arguments[0]))),
    Function::new("to_string", ANY_VALUE, |arguments, _| Some(Json::text(arguments[0].to_text()))),
    Function::new("type", ANY_VALUE, |arguments, _| Some(Json::text(arguments[0].type_name()))),
    Function::new("values", OBJECT, |arguments, _| match &arguments[0] {
        Json::Object(_, values) => Some(Json::List(values.clone())),
        _ => None,
    }),
];

impl Function {
    /// Defines a function whose arguments are all values.
    const fn new(
        name: &'static str,
        parameters: &'static [&'static str],
        implementation: Implementation,
    ) -> Self {
        Self { name, parameters, expression_index: None, implementation }
    }

    /// Defines a function of an array and an `&expression` that computes each item's sort key.
    const fn with_sort_key(name: &'static str, implementation: Implementation) -> Self {
        let parameters = &["an array", "an expression that returns only numbers or only strings"];
        Self { name, parameters, expression_index: Some(1), implementation }
    }

    /// Returns the function `name`. Fails unless it accepts `argument_count` arguments.
    pub fn find(name: &str, argument_count: usize) -> Result<&'static Self, String> {
        let Some(function) = FUNCTIONS.iter().find(|function| function.name == name) else {
            let names = FUNCTIONS.iter().map(|function| function.name);
            return Err(match find_closest_match(name, names) {
                Some(closest) => format!("unknown function {name}(); did you mean {closest}()?"),
                None => format!("unknown function {name}()"),
            });
        };

        let is_variadic = function.parameters[0].ends_with('…');
        if argument_count == function.parameters.len() || (is_variadic && argument_count > 0) {
            Ok(function)
        } else {
            Err(function.format_usage())
        }
    }

    /// Calls the function with its value `arguments`, and with its `&expression` if it takes one.
    pub fn call(
        &self,
        arguments: &[Json],
        expression: Option<&Query>,
    ) -> Result<Json, EvaluationError> {
        let mut keys = Vec::new();
        if let Some(expression) = expression {
            let items = arguments[0].as_list().unwrap_or_default();
            keys =
                items.iter().map(|item| expression.evaluate(item, 1)).collect::<Result<_, _>>()?;
        }
        if let Some(result) = (self.implementation)(arguments, &keys) {
            return Ok(result);
        }

        let mut actual_types: Vec<_> = arguments.iter().map(describe_type).collect();
        if expression.is_some() {
            actual_types.push(describe_type(&Json::List(keys.into())));
        }
        Err(format!("{}, but received: {}", self.format_usage(), actual_types.join(", ")).into())
    }

    fn format_usage(&self) -> String {
        format!("{}() takes {}", self.name, self.parameters.join(" and ").trim_end_matches('…'))
    }
}

/// Returns the name of the type of `value`, with the distinct types of its items if it has any.
fn describe_type(value: &Json) -> String {
    match value.as_list() {
        Some(items) if !items.is_empty() => {
            let item_types: IndexSet<_> = items.iter().map(Json::type_name).collect();
            format!("array of {}", Vec::from_iter(item_types).join(" and "))
        }
        _ => value.type_name().to_owned(),
    }
}

fn to_json_number(number: &BigDecimal) -> Json {
    Json::Number(number.to_plain_string().into())
}

fn sum_numbers(items: &[Json]) -> Option<BigDecimal> {
    let mut sum = ExactSum::default();
    for item in items {
        sum.add_text(item.as_digits()?)?;
    }
    Some(sum.finish())
}

fn compute_average(items: &[Json]) -> Option<Json> {
    if items.is_empty() {
        return Some(Json::Null);
    }
    let average = sum_numbers(items)? / items.len() as u64;
    average.to_f64().map(Json::float)
}

fn round_to_integer(value: &Json, mode: RoundingMode) -> Option<Json> {
    let number = parse_big_decimal(value.as_digits()?)?;
    Some(to_json_number(&number.with_scale_round(0, mode)))
}

fn convert_to_number(value: &Json) -> Json {
    match value {
        Json::Number(digits) | Json::Text(digits) if is_json_number(digits.as_bytes()) => {
            Json::Number(digits.clone())
        }
        // Also accept what JSON does not, such as leading zeros or a plus sign.
        Json::Text(text) => {
            parse_big_decimal(text.trim()).as_ref().map_or(Json::Null, to_json_number)
        }
        _ => Json::Null,
    }
}

fn contains_value(container: &Json, value: &Json) -> Option<bool> {
    match container {
        Json::Text(text) => Some(value.as_text().is_some_and(|substring| text.contains(substring))),
        Json::List(items) => Some(items.contains(value)),
        _ => None,
    }
}

fn compute_length(value: &Json) -> Option<usize> {
    match value {
        Json::Text(text) => Some(text.chars().count()),
        Json::List(values) | Json::Object(_, values) => Some(values.len()),
        _ => None,
    }
}

fn join_strings(items: &[Json], separator: &str) -> Option<Json> {
    let strings: Vec<_> = items.iter().map(Json::as_text).collect::<Option<_>>()?;
    Some(Json::text(strings.join(separator)))
}

fn merge_objects(objects: &[Json]) -> Option<Json> {
    if !objects.iter().all(Json::is_object) {
        return None;
    }
    let members = objects.iter().flat_map(Json::members);
    Some(Json::object(members.map(|(key, value)| (key, value.clone()))))
}

/// Returns whether `keys` are all numbers or all strings.
fn are_comparable(keys: &[Json]) -> bool {
    keys.iter().all(|key| matches!(key, Json::Number(_)))
        || keys.iter().all(|key| matches!(key, Json::Text(_)))
}

/// Returns the first item of `list` whose key is the greatest or the least, by `direction`.
fn find_extremum(list: &Json, keys: &[Json], direction: Ordering) -> Option<Json> {
    let items = list.as_list().filter(|_| are_comparable(keys))?;
    let best_index = (0..keys.len()).reduce(|best_index, index| {
        if keys[index].compare(&keys[best_index]) == Some(direction) { index } else { best_index }
    });
    Some(best_index.map_or(Json::Null, |index| items[index].clone()))
}

/// Sorts the items of `list` by `keys`. The sort is stable.
fn sort_by_keys(list: &Json, keys: &[Json]) -> Option<Json> {
    let items = list.as_list().filter(|_| are_comparable(keys))?;
    let mut keyed_items: Vec<_> = keys.iter().zip(items).collect();
    keyed_items.sort_by(|(left, _), (right, _)| left.compare(right).unwrap_or(Ordering::Equal));
    Some(keyed_items.into_iter().map(|(_, item)| item.clone()).collect())
}
