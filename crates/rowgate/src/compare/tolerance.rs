//! The allowed difference between two numbers or times.

use std::str::FromStr;

use bigdecimal::{BigDecimal, Signed};
use rowgate_core::{batch::normalize_column_name, types::sum::parse_big_decimal};

use super::Datum;

/// The difference up to which two numbers or times are considered equal.
///
/// It is parsed from an absolute amount (`0.01`), a percentage of the left value (`0.1%`), or a
/// duration in `us`, `ms`, `s`, `m`, `h` or `d`. The prefix `COLUMN=` restricts it to one column.
///
/// ```
/// use rowgate::Tolerance;
///
/// assert!("amount=0.01".parse::<Tolerance>().is_ok());
/// assert!("-1".parse::<Tolerance>().is_err());
/// ```
#[derive(Debug, Clone)]
pub struct Tolerance {
    text: String,
    column: Option<String>,
    amount: BigDecimal,
    unit: Unit,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Unit {
    Absolute,
    /// A percentage of the left value.
    Percent,
    /// A unit of time, with its length in nanoseconds.
    Time(i64),
}

const NANOS_PER_SECOND: i64 = 1_000_000_000;

const UNIT_SUFFIXES: &[(&str, Unit)] = &[
    ("%", Unit::Percent),
    ("us", Unit::Time(1_000)),
    ("ms", Unit::Time(1_000_000)),
    ("s", Unit::Time(NANOS_PER_SECOND)),
    ("m", Unit::Time(60 * NANOS_PER_SECOND)),
    ("h", Unit::Time(3_600 * NANOS_PER_SECOND)),
    ("d", Unit::Time(86_400 * NANOS_PER_SECOND)),
    ("", Unit::Absolute),
];

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (column, size) = match text.rsplit_once('=') {
            Some((column, size)) => (Some(column.trim().to_owned()), size),
            None => (None, text),
        };
        let amount_and_unit = UNIT_SUFFIXES.iter().find_map(|(suffix, unit)| {
            let amount = parse_big_decimal(size.trim().strip_suffix(suffix)?.trim())?;
            Some((amount, *unit))
        });

        match amount_and_unit {
            Some((amount, unit)) if !amount.is_negative() => {
                Ok(Self { text: text.to_owned(), column, amount, unit })
            }
            _ => Err(format!(
                "expected a tolerance such as 0.01, 0.1%, 2s or amount=0.01, not `{text}`"
            )),
        }
    }
}

impl serde::Serialize for Tolerance {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl Tolerance {
    /// Returns the text from which the tolerance was parsed.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn column(&self) -> Option<&str> {
        self.column.as_deref()
    }

    /// Returns the `tolerances` that name `column`, or if there are none, those that name no column.
    pub fn select_for_column<'t>(tolerances: &'t [Self], column: &str) -> Vec<&'t Self> {
        let normalize_name = |name: &str| normalize_column_name(name).replace(' ', "");
        let column = normalize_name(column);
        let column_tolerances: Vec<_> = tolerances
            .iter()
            .filter(|tolerance| {
                tolerance.column().is_some_and(|name| normalize_name(name) == column)
            })
            .collect();
        if !column_tolerances.is_empty() {
            return column_tolerances;
        }
        tolerances.iter().filter(|tolerance| tolerance.column.is_none()).collect()
    }

    /// Returns whether `left` and `right` are equal, or differ by at most one of `tolerances`.
    ///
    /// `rounding_error` is a further absolute difference that is allowed between numbers.
    pub fn is_within_tolerance(
        tolerances: &[&Self],
        left: Datum<'_>,
        right: Datum<'_>,
        rounding_error: f64,
    ) -> bool {
        if left == right {
            return true;
        }
        if tolerances.is_empty() && rounding_error == 0.0 {
            return false;
        }

        if let (Some(left_nanos), Some(right_nanos)) = (left.to_nanos(), right.to_nanos()) {
            let difference = BigDecimal::from(left_nanos.abs_diff(right_nanos));
            return tolerances.iter().any(|tolerance| match tolerance.unit {
                Unit::Time(unit_nanos) => difference <= &tolerance.amount * unit_nanos,
                Unit::Absolute | Unit::Percent => false,
            });
        }

        let (Some(left), Some(right)) = (to_big_decimal(left), to_big_decimal(right)) else {
            return false;
        };
        let rounding_error = BigDecimal::try_from(rounding_error).unwrap_or_default();
        let difference = (&left - right).abs() - rounding_error;
        !difference.is_positive()
            || tolerances.iter().any(|tolerance| match tolerance.unit {
                Unit::Absolute => difference <= tolerance.amount,
                Unit::Percent => &difference * 100 <= &tolerance.amount * left.abs(),
                Unit::Time(_) => false,
            })
    }
}

fn to_big_decimal(datum: Datum<'_>) -> Option<BigDecimal> {
    parse_big_decimal(&datum.to_number_text()?)
}
