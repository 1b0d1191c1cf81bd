//! Exposes [`Json`] values to minijinja without copying them, and converts its results back.

use std::{
    fmt,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior, Value,
    value::{Enumerator, Object, ObjectRepr, Rest, ValueKind},
};

use super::rewrite::COMPARISON_FUNCTION;
use crate::pipeline::value::Json;

/// The names that [`ItemCursor::to_context`] adds. `data` is an alias of `item`.
pub const ITEM_NAMES: &[&str] = &["item", "data", "index"];

/// The environment in which every template is compiled.
pub static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_function(COMPARISON_FUNCTION, compare_chain);
    environment.add_function("len", compute_length);
    environment
});

fn compute_length(value: Value) -> Result<usize, Error> {
    value.len().ok_or_else(|| {
        Error::new(ErrorKind::InvalidOperation, format!("a {} has no length", value.kind()))
    })
}

/// Evaluates a chain such as `a < b <= c`, whose operands and operators alternate in `arguments`.
///
/// A comparison with null is false, and one between different types is an error.
fn compare_chain(arguments: Rest<Value>) -> Result<bool, Error> {
    for [left, operator, right] in arguments.array_windows().step_by(2) {
        if left.is_undefined() || right.is_undefined() {
            return Err(ErrorKind::UndefinedError.into());
        }
        if left.is_none() || right.is_none() {
            return Ok(false);
        }
        if left.kind() != right.kind() {
            let message = format!("a {} cannot be ordered against a {}", left.kind(), right.kind());
            return Err(Error::new(ErrorKind::InvalidOperation, message));
        }

        let is_satisfied = match operator.as_str() {
            Some("<") => left < right,
            Some(">") => left > right,
            Some("<=") => left <= right,
            _ => left >= right,
        };
        if !is_satisfied {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Converts a scalar, and wraps a list, an object or a data set by reference.
pub fn to_jinja_value(value: &Json) -> Value {
    match value {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Text(text) => Value::from(text.as_str()),
        Json::Number(digits) => to_jinja_number(digits),
        Json::List(_) | Json::Object(..) | Json::Dataset(_) => Value::from_object(value.clone()),
    }
}

#[inline]
fn to_jinja_number(digits: &str) -> Value {
    if let Ok(integer) = digits.parse::<i64>() {
        Value::from(integer)
    } else if let Ok(integer) = digits.parse::<i128>() {
        Value::from(integer)
    } else {
        Value::from(digits.parse().unwrap_or(f64::NAN))
    }
}

/// Converts the result of an expression. Fails if it contains an undefined or non-finite value.
pub fn from_jinja_value(value: &Value) -> Result<Json, Error> {
    if let Some(wrapped) = value.downcast_object_ref::<Json>() {
        return Ok(wrapped.clone());
    }
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Ok(Json::Null),
        ValueKind::Bool => Ok(Json::Bool(value.is_true())),
        ValueKind::Number if value.is_integer() => Ok(Json::number(value)),
        ValueKind::Number => {
            let float = f64::try_from(value.clone())?;
            if !float.is_finite() {
                let message = "the result is not a finite number";
                return Err(Error::new(ErrorKind::InvalidOperation, message));
            }
            Ok(Json::float(float))
        }
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| from_jinja_value(&item)).collect()
        }
        ValueKind::Map => {
            let mut members = Vec::new();
            for key in value.try_iter()? {
                members.push((key.to_string(), from_jinja_value(&value.get_item(&key)?)?));
            }
            Ok(Json::object(members))
        }
        _ => Ok(Json::text(value.to_string())),
    }
}

impl Object for Json {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(**self, Self::List(_)) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let value = match self.as_list() {
            Some(items) => items.get(key.as_usize()?),
            None => self.get(key.as_str()?),
        };
        value.map(to_jinja_value)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.get(key).map(to_jinja_value)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match &**self {
            Self::List(items) => Enumerator::Seq(items.len()),
            Self::Object(keys, _) => {
                Enumerator::Values(keys.iter().map(|key| Value::from(key.as_str())).collect())
            }
            _ => Enumerator::NonEnumerable,
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        match &**self {
            Self::List(values) | Self::Object(_, values) => Some(values.len()),
            Self::Dataset(dataset) => dataset.record_count.map(|count| count as usize),
            _ => None,
        }
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &**self {
            Self::Dataset(_) => formatter.write_str("(a data set)"),
            value => formatter.write_str(&value.to_json()),
        }
    }
}

/// A movable index into a list, which minijinja sees as the current item.
///
/// One thread reuses a cursor for all its items. That avoids an allocation and a contended
/// reference count for each item.
#[derive(Debug)]
pub struct ItemCursor {
    stage_context: Json,
    items: Arc<[Json]>,
    index: AtomicUsize,
}

impl ItemCursor {
    /// Creates a cursor at the first of `items`. `stage_context` has the stage's other names.
    pub fn new(stage_context: &Json, items: &Arc<[Json]>) -> Arc<Self> {
        Arc::new(Self {
            stage_context: stage_context.clone(),
            items: items.clone(),
            index: AtomicUsize::new(0),
        })
    }

    pub fn set_index(&self, index: usize) {
        self.index.store(index, Ordering::Relaxed);
    }

    /// Returns a template context that has the stage's names and [`ITEM_NAMES`], and that follows
    /// the cursor.
    pub fn to_context(self: &Arc<Self>) -> Value {
        let cursor_value = Value::from_dyn_object(self.clone());
        Value::from_object(ItemContext { cursor: self.clone(), cursor_value })
    }

    fn index(&self) -> usize {
        self.index.load(Ordering::Relaxed)
    }

    fn item(&self) -> &Json {
        &self.items[self.index()]
    }
}

/// Delegates to the current item, which must be an object.
impl Object for ItemCursor {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.item().get(key).map(to_jinja_value)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Arc::new(self.item().clone()).enumerate()
    }
}

#[derive(Debug)]
struct ItemContext {
    cursor: Arc<ItemCursor>,
    /// `cursor`, wrapped once as a minijinja value.
    cursor_value: Value,
}

impl Object for ItemContext {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match key {
            "item" | "data" => Some(match self.cursor.item() {
                Json::Object(..) => self.cursor_value.clone(),
                item => to_jinja_value(item),
            }),
            "index" => Some(self.cursor.index().into()),
            _ => self.cursor.stage_context.get(key).map(to_jinja_value),
        }
    }
}
