//! An arbitrary-precision decimal that borrows its digits from the input text.

use std::{cmp::Ordering, iter::repeat_n};

use super::{split_digits, split_sign};
use crate::types::ConversionError;

/// The maximum magnitude of a parsed exponent. Larger ones saturate, so arithmetic cannot overflow.
const MAX_EXPONENT: i64 = 1 << 50;

/// A decimal number of any size: the digits of `head` and `tail`, times `10^exponent`.
///
/// The digits have no leading or trailing zero, so equal numbers have equal digits.
#[derive(Debug, Clone, Copy)]
pub struct Digits<'a> {
    is_negative: bool,
    head: &'a [u8],
    tail: &'a [u8],
    exponent: i64,
}

fn trim_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().take_while(|digit| **digit == b'0').count()..]
}

fn trim_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.len() - digits.iter().rev().take_while(|digit| **digit == b'0').count()]
}

/// Parses the optional sign and the digits that follow `e`.
fn parse_exponent(bytes: &[u8]) -> Option<i64> {
    let (is_negative, unsigned) = split_sign(bytes);
    let (digits @ [_, ..], []) = split_digits(unsigned) else { return None };
    let magnitude = digits
        .iter()
        .fold(0, |value: i64, digit| (value * 10 + i64::from(digit - b'0')).min(MAX_EXPONENT));
    Some(if is_negative { -magnitude } else { magnitude })
}

impl<'a> Digits<'a> {
    /// Parses digits with an optional sign, point and exponent, as in `-12.5e3`, `+7`, `007` or `.5`.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (is_negative, rest) = split_sign(text.as_bytes());
        let (integer, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        if integer.is_empty() && fraction.is_empty() {
            return None;
        }
        let explicit_exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => parse_exponent(exponent)?,
            _ => return None,
        };

        let tail = trim_trailing_zeros(fraction);
        let head = if tail.is_empty() { trim_trailing_zeros(integer) } else { integer };
        let exponent = explicit_exponent + (integer.len() - head.len()) as i64 - tail.len() as i64;
        let head = trim_leading_zeros(head);
        let tail = if head.is_empty() { trim_leading_zeros(tail) } else { tail };
        let is_zero = head.is_empty() && tail.is_empty();
        Some(Self {
            is_negative: is_negative && !is_zero,
            head,
            tail,
            exponent: if is_zero { 0 } else { exponent },
        })
    }

    /// Returns whether the number is zero.
    pub fn is_zero(&self) -> bool {
        self.digit_count() == 0
    }

    /// Returns whether the number has no fractional part.
    pub fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    /// Returns whether the number is below zero.
    pub fn is_negative(&self) -> bool {
        self.is_negative
    }

    /// Returns the number multiplied by `10^shift`.
    pub fn shift_exponent(self, shift: i64) -> Self {
        Self { exponent: if self.is_zero() { 0 } else { self.exponent + shift }, ..self }
    }

    /// Returns the number of significant digits, without leading or trailing zeros.
    pub fn digit_count(&self) -> i64 {
        (self.head.len() + self.tail.len()) as i64
    }

    /// Returns the power of ten of the last significant digit.
    pub fn exponent(&self) -> i64 {
        self.exponent
    }

    fn iter_digits(&self) -> impl Iterator<Item = u8> + 'a {
        self.head.iter().chain(self.tail).map(|digit| digit - b'0')
    }

    /// Returns the unscaled value at `scale`, truncated toward zero, and the first discarded digit.
    fn truncate_to_scale(&self, scale: i32) -> Result<(i128, Option<u8>), ConversionError> {
        let retained_count = self.digit_count() + self.exponent + i64::from(scale);
        if self.is_zero() || retained_count < 0 {
            return Ok((0, (!self.is_zero()).then_some(0)));
        }
        if retained_count > 38 {
            return Err(ConversionError::OutOfRange);
        }

        let mut digits = self.iter_digits();
        let magnitude = (0..retained_count)
            .fold(0, |value, _| value * 10 + i128::from(digits.next().unwrap_or(0)));
        Ok((if self.is_negative { -magnitude } else { magnitude }, digits.next()))
    }

    /// Returns the unscaled value at `scale`. Fails if that would discard a digit.
    pub fn to_unscaled_exact(&self, scale: i32) -> Result<i128, ConversionError> {
        match self.truncate_to_scale(scale)? {
            (unscaled, None) => Ok(unscaled),
            _ => Err(ConversionError::PrecisionLoss),
        }
    }

    /// Returns the unscaled value at `scale`, rounded half away from zero.
    pub fn to_unscaled_rounded(&self, scale: i32) -> Result<i128, ConversionError> {
        let (unscaled, next_digit) = self.truncate_to_scale(scale)?;
        let sign = if self.is_negative { -1 } else { 1 };
        Ok(unscaled + sign * i128::from(next_digit >= Some(5)))
    }

    /// Returns the unscaled floor and ceiling at `scale`. Both saturate beyond 38 digits.
    pub fn floor_and_ceiling(&self, scale: i32) -> (i128, i128) {
        match self.truncate_to_scale(scale) {
            Ok((unscaled, None)) => (unscaled, unscaled),
            Ok((unscaled, _)) if self.is_negative => (unscaled - 1, unscaled),
            Ok((unscaled, _)) => (unscaled, unscaled + 1),
            Err(_) if self.is_negative => (i128::MIN + 1, i128::MIN + 1),
            Err(_) => (i128::MAX - 1, i128::MAX - 1),
        }
    }

    /// Returns the significand and the exponent, or `None` if the significand exceeds 64 bits.
    pub fn to_divisor(&self) -> Option<(u64, i64)> {
        let append_digit = |value: u64, digit| value.checked_mul(10)?.checked_add(u64::from(digit));
        Some((self.iter_digits().try_fold(0, append_digit)?, self.exponent))
    }

    /// Returns whether the number is a multiple of a divisor from [`Self::to_divisor`].
    pub fn is_multiple_of(&self, (significand, exponent): (u64, i64)) -> bool {
        if self.is_zero() {
            return true;
        }
        if self.exponent < exponent {
            return false;
        }

        // A 64-bit significand has fewer than 64 factors of 2 or 5, so further zeros have no effect.
        let zeros = repeat_n(0, (self.exponent - exponent).min(64) as usize);
        let remainder = self.iter_digits().chain(zeros).fold(0, |remainder: u128, digit| {
            (remainder * 10 + u128::from(digit)) % u128::from(significand)
        });
        remainder == 0
    }

    /// Compares the two numbers by value.
    pub fn compare(&self, other: &Digits<'_>) -> Ordering {
        let order_of_magnitude =
            |number: &Digits<'_>| (!number.is_zero(), number.digit_count() + number.exponent);
        let by_magnitude = order_of_magnitude(self)
            .cmp(&order_of_magnitude(other))
            .then_with(|| self.iter_digits().cmp(other.iter_digits()));
        let by_sign = other.is_negative.cmp(&self.is_negative);
        by_sign.then(if self.is_negative { by_magnitude.reverse() } else { by_magnitude })
    }

    /// Writes a JSON number. Two numbers produce the same bytes if and only if they are equal.
    pub fn write_canonical(&self, out: &mut Vec<u8>) {
        if self.is_zero() {
            out.push(b'0');
            return;
        }
        if self.is_negative {
            out.push(b'-');
        }
        let start = out.len();
        out.extend_from_slice(self.head);
        out.extend_from_slice(self.tail);

        let integer_digit_count = self.digit_count() + self.exponent;
        match (self.exponent, integer_digit_count) {
            (0.., ..=40) => out.extend(repeat_n(b'0', self.exponent as usize)),
            (..0, 1..) => out.insert(start + integer_digit_count as usize, b'.'),
            (_, -20..=0) => {
                let zeros = repeat_n(b'0', -integer_digit_count as usize);
                out.splice(start..start, b"0.".iter().copied().chain(zeros));
            }
            _ => {
                out.push(b'e');
                out.extend_from_slice(itoa::Buffer::new().format(self.exponent).as_bytes());
            }
        }
    }
}
