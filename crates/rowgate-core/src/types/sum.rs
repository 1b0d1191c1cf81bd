//! Exact sums of arbitrary-precision numbers.

use bigdecimal::BigDecimal;

use super::number::{Digits, parse_small_decimal};

/// The maximum number of digits that an exponent expands to, which bounds time and memory.
const MAX_EXPANDED_DIGITS: i64 = 4_000;

/// Parses `text`. Returns `None` if it is not a number, or expands to 4,000 digits or more.
pub fn parse_big_decimal(text: &str) -> Option<BigDecimal> {
    let digits = Digits::parse(text)?;
    if digits.exponent().abs() + digits.digit_count() >= MAX_EXPANDED_DIGITS {
        return None;
    }
    text.parse().ok()
}

/// Sums decimal text without rounding.
#[derive(Default)]
pub struct ExactSum {
    /// The unscaled sums of the numbers of up to 18 digits, indexed by scale.
    small_sums: [i128; 19],
    big_sum: BigDecimal,
}

impl ExactSum {
    /// Adds the number in `text`. Returns `None`, and leaves the sum unchanged, if it is not a number.
    pub fn add_text(&mut self, text: &str) -> Option<()> {
        match parse_small_decimal(text.as_bytes()) {
            Some((unscaled, scale)) => self.small_sums[scale] += i128::from(unscaled),
            None => self.big_sum += parse_big_decimal(text.trim())?,
        }
        Some(())
    }

    /// Returns the sum.
    pub fn finish(self) -> BigDecimal {
        let small_sum: BigDecimal = (0..)
            .zip(self.small_sums)
            .filter(|(_, unscaled)| *unscaled != 0)
            .map(|(scale, unscaled)| BigDecimal::new(unscaled.into(), scale))
            .sum();
        self.big_sum + small_sum
    }
}
