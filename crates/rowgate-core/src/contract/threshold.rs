//! The fraction of records that must pass, stored and compared exactly.

use std::{fmt, str::FromStr};

use super::node::Node;
use crate::{diagnostics::ContractError, types::number::Digits};

/// The number of decimal places in the fixed-point representation.
const SCALE: i32 = 18;
/// The fixed-point representation of 1.
const ONE: u128 = 10u128.pow(SCALE as u32);

/// A minimum pass rate from 0 to 1. It parses from a fraction (`0.95`) or a percentage (`95%`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Threshold(u128);

impl Threshold {
    /// The threshold of 100%, which requires every record to pass.
    pub const ALL: Self = Self(ONE);

    /// Returns whether `passed_count / total_count` reaches the threshold.
    pub fn is_met(self, passed_count: u64, total_count: u64) -> bool {
        u128::from(passed_count) * ONE >= u128::from(total_count) * self.0
    }

    /// Returns the threshold as a fraction.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / ONE as f64
    }

    pub(crate) fn parse(node: &Node) -> Result<Self, ContractError> {
        node.text()?.parse().map_err(|message: String| node.error(message))
    }
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, scale) = match text.strip_suffix('%') {
            Some(percentage) => (percentage, SCALE - 2),
            None => (text, SCALE),
        };
        let units =
            Digits::parse(number.trim()).and_then(|digits| digits.to_unscaled_exact(scale).ok());
        match units.and_then(|units| u128::try_from(units).ok()) {
            Some(units) if units <= ONE => Ok(Self(units)),
            _ => Err(format!(
                "a threshold must be a fraction from 0 to 1, such as 0.95 or 95%, not `{text}`"
            )),
        }
    }
}

/// Formats the threshold as a percentage.
impl fmt::Display for Threshold {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let one_percent = ONE / 100;
        let text = format!("{}.{:016}", self.0 / one_percent, self.0 % one_percent);
        write!(formatter, "{}%", text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl serde::Serialize for Threshold {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.as_f64())
    }
}
