//! Coerces operands to a common type where DataFusion's default coercion would lose precision.

use std::sync::Arc;

use arrow::{
    array::{AsArray, Decimal128Array, types::IntervalMonthDayNanoType},
    datatypes::{DataType, DurationMicrosecondType, IntervalUnit, TimeUnit},
};
use datafusion_common::{
    DFSchema, Result, ScalarValue, plan_err,
    tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, Operator, Volatility, create_udf, lit,
};

use crate::types::{Zone, number::Digits, temporal};

const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;

pub fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast(Cast::new(Box::new(expr), data_type))
}

fn as_string_literal(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

/// Casts `expr` to a timestamp in `zone`.
///
/// A string literal goes through the parser for data values, so that both agree at DST transitions.
pub fn cast_to_timestamp(expr: Expr, zone: &Zone) -> Expr {
    match as_string_literal(&expr).and_then(|text| parse_utc_micros(text, zone)) {
        Some(micros) => build_timestamp_literal(micros, zone),
        None => cast(expr, zone.data_type()),
    }
}

pub fn build_timestamp_literal(utc_micros: i64, zone: &Zone) -> Expr {
    lit(ScalarValue::TimestampMicrosecond(Some(utc_micros), Some(zone.name.as_str().into())))
}

fn parse_utc_micros(text: &str, zone: &Zone) -> Option<i64> {
    let mut normalized = String::new();
    temporal::normalize_timestamp(text.trim(), &mut normalized);
    let timestamp = temporal::parse_timestamp(normalized.as_bytes()).ok()?;
    timestamp.to_utc_micros(&zone.rules).ok()
}

/// Parses `text` as an integer or decimal literal, without rounding.
pub fn parse_numeric_literal(text: &str) -> Option<Expr> {
    let digits = Digits::parse(text.trim())?;
    let (scale, unscaled) =
        (0..=38).find_map(|scale| Some((scale, digits.to_unscaled_exact(scale).ok()?)))?;
    if scale == 0
        && let Ok(integer) = i64::try_from(unscaled)
    {
        return Some(lit(integer));
    }
    let digit_count = unscaled.unsigned_abs().checked_ilog10().map_or(1, |exponent| exponent + 1);
    let precision = digit_count.max(scale as u32);
    Some(lit(ScalarValue::Decimal128(Some(unscaled), precision as u8, scale as i8)))
}

fn is_interval_or_duration(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// Converts an interval or a duration to nanoseconds, counting a month as 30 days.
///
/// Arrow compares intervals lexicographically: by months, then days, then nanoseconds.
fn convert_to_nanoseconds(interval: Expr, data_type: DataType) -> Expr {
    let function = create_udf(
        "length_of",
        vec![data_type.clone()],
        DataType::Decimal128(38, 0),
        Volatility::Immutable,
        Arc::new(compute_nanoseconds),
    );
    function.call(vec![cast(interval, data_type)])
}

fn compute_nanoseconds(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let array = ColumnarValue::values_to_arrays(arguments)?.remove(0);
    let nanoseconds: Decimal128Array = match array.as_primitive_opt::<IntervalMonthDayNanoType>() {
        Some(intervals) => intervals.unary(|interval| {
            let days = i128::from(interval.months) * 30 + i128::from(interval.days);
            days * NANOSECONDS_PER_DAY + i128::from(interval.nanoseconds)
        }),
        None => array
            .as_primitive::<DurationMicrosecondType>()
            .unary(|micros| i128::from(micros) * 1000),
    };
    Ok(ColumnarValue::Array(Arc::new(nanoseconds.with_data_type(DataType::Decimal128(38, 0)))))
}

/// The classes of operation whose operands are coerced differently.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Comparison,
    /// `+` or `-`.
    Addition,
    /// A function that returns one of its arguments, such as `coalesce`.
    Selection,
    Rounding,
    Other,
}

impl Operation {
    fn classify(expr: &Expr) -> Self {
        match expr {
            Expr::BinaryExpr(binary) => match binary.op {
                Operator::Plus | Operator::Minus => Self::Addition,
                op if op.swap().is_some() && !op.is_logic_operator() => Self::Comparison,
                _ => Self::Other,
            },
            Expr::Between(_) | Expr::InList(_) => Self::Comparison,
            Expr::ScalarFunction(call) => match call.name() {
                "coalesce" | "greatest" | "least" | "nullif" => Self::Selection,
                "floor" | "ceil" | "trunc" | "round" => Self::Rounding,
                _ => Self::Other,
            },
            _ => Self::Other,
        }
    }
}

/// The operation of one expression, and the types of its direct operands.
struct Operands {
    operation: Operation,
    types: Vec<DataType>,
    has_float: bool,
    has_number: bool,
    has_interval: bool,
    has_date_or_timestamp: bool,
    /// Whether an operand may have sub-day precision.
    has_time_of_day: bool,
}

impl Operands {
    fn inspect(expr: &Expr, schema: &DFSchema) -> Result<Self> {
        let mut types = Vec::new();
        let mut has_time_of_day = false;
        expr.apply_children(|operand| {
            let data_type = operand.get_type(schema)?;
            has_time_of_day |= may_have_time_of_day(operand, &data_type);
            types.push(data_type);
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self {
            operation: Operation::classify(expr),
            has_float: types.iter().any(DataType::is_floating),
            has_number: types.iter().any(DataType::is_numeric),
            has_interval: types.iter().any(is_interval_or_duration),
            has_date_or_timestamp: types
                .iter()
                .any(|data_type| matches!(data_type, DataType::Date32 | DataType::Timestamp(..))),
            has_time_of_day,
            types,
        })
    }

    /// Coerces `operand`, which is at `index` among the operands.
    fn coerce(
        &self,
        index: usize,
        mut operand: Expr,
        schema: &DFSchema,
        zone: &Zone,
    ) -> Result<Expr> {
        let data_type = &self.types[index];
        let is_comparison = self.operation == Operation::Comparison;
        if is_comparison
            && self.has_number
            && let Some(number) = as_string_literal(&operand).and_then(parse_numeric_literal)
        {
            operand = number;
        }

        if self.has_float && operand.get_type(schema)?.is_decimal() {
            return Ok(cast(operand, DataType::Float64));
        }
        if self.operation == Operation::Rounding && index == 0 && data_type.is_integer() {
            return Ok(cast(operand, DataType::Decimal128(20, 0)));
        }
        if is_comparison && matches!(data_type, DataType::Duration(_)) {
            return Ok(convert_to_nanoseconds(operand, DataType::Duration(TimeUnit::Microsecond)));
        }
        let is_interval =
            is_interval_or_duration(data_type) || data_type.is_string() && self.has_interval;
        if is_comparison && is_interval {
            return Ok(convert_to_nanoseconds(
                operand,
                DataType::Interval(IntervalUnit::MonthDayNano),
            ));
        }
        let needs_timestamps = !matches!(self.operation, Operation::Rounding | Operation::Other)
            && self.has_date_or_timestamp
            && self.has_time_of_day;
        if needs_timestamps && (data_type.is_string() || *data_type == DataType::Date32) {
            return Ok(cast_to_timestamp(operand, zone));
        }
        Ok(operand)
    }
}

fn may_have_time_of_day(operand: &Expr, data_type: &DataType) -> bool {
    if let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = operand.as_literal() {
        return interval.nanoseconds != 0;
    }
    matches!(data_type, DataType::Timestamp(..))
        || is_interval_or_duration(data_type)
        || as_string_literal(operand).is_some_and(|text| text.contains(':'))
}

/// Casts the direct operands of `expr`, and rejects type combinations that have no defined result.
pub fn align_operand_types(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    let operands = Operands::inspect(&expr, schema)?;
    if operands.operation == Operation::Comparison
        && operands.has_date_or_timestamp
        && operands.has_number
    {
        return plan_err!(
            "a date or a time is compared with a number; write a date in quotes, as '2026-03-01'"
        );
    }
    if operands.has_interval
        && let Expr::ScalarFunction(call) = &expr
        && matches!(call.name(), "greatest" | "least")
    {
        return plan_err!("{}() cannot order intervals; compare them with < or >", call.name());
    }

    let mut index = 0;
    expr.map_children(|operand| {
        let coerced = operands.coerce(index, operand, schema, zone)?;
        index += 1;
        Ok(Transformed::yes(coerced))
    })
    .data()
}
