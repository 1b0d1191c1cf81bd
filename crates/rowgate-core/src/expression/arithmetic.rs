//! Arithmetic that reports overflow instead of wrapping, and division that does not truncate.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Datum, types::*},
    compute::{kernels::numeric, try_binary},
    datatypes::{DataType, i256},
    error::ArrowError,
};
use datafusion_common::Result;
use datafusion_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::operands::cast;
use crate::types::QUOTIENT_SCALE;

/// The operand and result types of a checked operation.
pub struct OperationTypes {
    left: DataType,
    right: DataType,
    result: DataType,
}

impl OperationTypes {
    /// Returns `None` if DataFusion's implementation of `op` is already exact for these types.
    pub fn resolve(op: Operator, left: &DataType, right: &DataType) -> Option<Self> {
        let is_arithmetic =
            matches!(op, Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Divide);
        if !is_arithmetic || !left.is_numeric() || !right.is_numeric() {
            return None;
        }
        if left.is_floating() || right.is_floating() {
            return Some(Self::from_common_type(DataType::Float64));
        }
        if op == Operator::Divide {
            return Some(Self {
                left: widen_to_decimal256(left),
                right: widen_to_decimal256(right),
                result: DataType::Decimal256(56, QUOTIENT_SCALE),
            });
        }
        (left.is_integer() && right.is_integer()).then(|| Self::from_common_type(DataType::Int64))
    }

    fn from_common_type(data_type: DataType) -> Self {
        Self { left: data_type.clone(), right: data_type.clone(), result: data_type }
    }

    /// Casts the operands to these types, and applies the checked form of `op`.
    pub fn build_operation(self, op: Operator, left: Expr, right: Expr) -> Expr {
        build_checked_operation(op, cast(left, self.left), cast(right, self.right), self.result)
    }
}

fn widen_to_decimal256(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => {
            DataType::Decimal256(76, *scale.max(&0))
        }
        _ => DataType::Decimal256(76, 0),
    }
}

/// Builds `left op right`, which fails on overflow, on division by zero and on a non-finite result.
pub fn build_checked_operation(
    op: Operator,
    left: Expr,
    right: Expr,
    result_type: DataType,
) -> Expr {
    let signature = Signature::any(2, Volatility::Immutable);
    let operation = CheckedOperation { op, name: op.to_string(), result_type, signature };
    ScalarUDF::from(operation).call(vec![left, right])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedOperation {
    op: Operator,
    name: String,
    result_type: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for CheckedOperation {
    fn name(&self) -> &str {
        &self.name
    }

    /// The default name of the result column in a query.
    fn schema_name(&self, operands: &[Expr]) -> Result<String> {
        Ok(format!("({} {} {})", operands[0].schema_name(), self.op, operands[1].schema_name()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result_type.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = ColumnarValue::values_to_arrays(&args.args)?;
        let left = &operands[0];
        let right = &operands[1];
        let kernel: fn(&dyn Datum, &dyn Datum) -> _ = match self.op {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            Operator::Multiply => numeric::mul,
            _ => numeric::div,
        };
        let result = if self.result_type.is_decimal() {
            divide_decimals(left, right, &self.result_type)?
        } else {
            kernel(left, right)?
        };
        if let Some(floats) = result.as_primitive_opt::<Float64Type>()
            && let Some(row) =
                floats.iter().position(|float| float.is_some_and(|float| !float.is_finite()))
        {
            let is_division_by_zero = self.op == Operator::Divide
                && right.as_primitive::<Float64Type>().value(row) == 0.0;
            let error =
                if is_division_by_zero { ArrowError::DivideByZero } else { build_overflow_error() };
            return Err(error.into());
        }
        match args.args[..] {
            [ColumnarValue::Scalar(_), ColumnarValue::Scalar(_)] => Ok(ColumnarValue::Scalar(
                datafusion_common::ScalarValue::try_from_array(&result, 0)?,
            )),
            _ => Ok(ColumnarValue::Array(result)),
        }
    }
}

/// This message becomes part of `error_reason`, so its wording is fixed.
fn build_overflow_error() -> ArrowError {
    ArrowError::ArithmeticOverflow("the result is too large, or is no number".to_owned())
}

/// Divides two decimal arrays, rounding half away from zero at [`QUOTIENT_SCALE`].
fn divide_decimals(
    left: &ArrayRef,
    right: &ArrayRef,
    result_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let left = left.as_primitive::<Decimal256Type>();
    let right = right.as_primitive::<Decimal256Type>();
    let scale_shift =
        i32::from(QUOTIENT_SCALE) + i32::from(right.scale()) - i32::from(left.scale());
    let dividend_factor = compute_power_of_ten(scale_shift.max(0))?;
    let divisor_factor = compute_power_of_ten((-scale_shift).max(0))?;
    let quotients = try_binary::<_, _, _, Decimal256Type>(left, right, |dividend, divisor| {
        divide_rounded(
            multiply_checked(dividend, dividend_factor)?,
            multiply_checked(divisor, divisor_factor)?,
        )
    })?;
    Ok(Arc::new(quotients.with_data_type(result_type.clone())) as Arc<dyn Array>)
}

fn compute_power_of_ten(exponent: i32) -> Result<i256, ArrowError> {
    i256::from(10).checked_pow(exponent as u32).ok_or_else(build_overflow_error)
}

/// Uses the faster 128-bit multiplication when the product fits.
#[inline]
fn multiply_checked(left: i256, right: i256) -> Result<i256, ArrowError> {
    if let Some(left) = left.to_i128()
        && let Some(right) = right.to_i128()
        && let Some(product) = left.checked_mul(right)
    {
        return Ok(i256::from_i128(product));
    }
    left.checked_mul(right).ok_or_else(build_overflow_error)
}

/// Rounds half away from zero. Uses the faster 128-bit division when the operands fit.
#[inline]
fn divide_rounded(dividend: i256, divisor: i256) -> Result<i256, ArrowError> {
    if divisor == i256::ZERO {
        return Err(ArrowError::DivideByZero);
    }
    let half_divisor = (divisor.wrapping_abs() >> 1u8).wrapping_mul(dividend.signum());
    let dividend = dividend.checked_add(half_divisor).ok_or_else(build_overflow_error)?;
    if let Some(dividend) = dividend.to_i128()
        && let Some(divisor) = divisor.to_i128()
        && let Some(quotient) = dividend.checked_div(divisor)
    {
        return Ok(i256::from_i128(quotient));
    }
    dividend.checked_div(divisor).ok_or_else(build_overflow_error)
}
