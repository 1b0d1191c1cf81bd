//! Differential tests of the conversion fast paths against the slow paths, `jiff` and integer arithmetic.

mod host;
mod reference;
mod sql_forms;

use std::fmt::Debug;

use proptest::{prelude::*, test_runner::RngSeed};
use rowgate_core::types::{
    ConversionOptions, LogicalType, Separators, Tag, Value, Zone,
    number::Digits,
    scalar::{self, Scalar},
    temporal,
};

const DECIMAL: LogicalType = LogicalType::Decimal { precision: 12, scale: 3 };

/// Returns the fast path's value for `text`, or `None` if the fast path declines it.
///
/// Asserts that the slow path returns the same value, and that `text` is its canonical form.
fn parse_by_both_paths<S: Scalar<Native: PartialEq + Debug>>(
    logical_type: LogicalType,
    text: &str,
) -> Option<S::Native> {
    let options = ConversionOptions {
        logical_type,
        coerce: true,
        separators: Separators { decimal: '.', thousands: None },
        round: None,
        datetime_formats: Vec::new(),
        zone: Zone::utc(),
    };
    assert!(S::has_fast_path(&options, Tag::Bare), "{logical_type} has no fast path");
    let fast_value = S::parse_fast_path(&options, text.as_bytes())?;

    let mut canonical = String::new();
    let slow_value = options.convert_value::<S>(Value::new(Tag::Bare, text), &mut canonical);
    assert_eq!(slow_value, Ok(fast_value), "{text}");
    assert_eq!(canonical, text);
    Some(fast_value)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The fast paths must accept canonical numbers, and match the slow paths on any text they accept.
    #[test]
    fn number_fast_paths_accept_canonical_input_and_match_slow_paths(
        integer in "0|-?[1-9][0-9]{0,17}",
        decimal in "-?(0|[1-9][0-9]{0,8})(\\.[0-9]{1,3})?",
        arbitrary in "[-+ ]?0?[0-9]{0,19}(\\.[0-9]{0,4})?(e-?[0-9]{1,3})?",
    ) {
        let int_value = parse_by_both_paths::<scalar::Int>(LogicalType::Int, &integer);
        prop_assert_eq!(int_value, Some(integer.parse().unwrap()));

        for text in [&integer, &decimal] {
            let float_value = parse_by_both_paths::<scalar::Float>(LogicalType::Float, text);
            prop_assert_eq!(float_value, Some(text.parse().unwrap()));
        }

        let (integer_part, fraction) = decimal.split_once('.').unwrap_or((&decimal, ""));
        let expected_unscaled: i128 = format!("{integer_part}{fraction:0<3}").parse().unwrap();
        let decimal_value = parse_by_both_paths::<scalar::Decimal>(DECIMAL, &decimal);
        prop_assert_eq!(decimal_value, Some(expected_unscaled));

        if parse_by_both_paths::<scalar::Int>(LogicalType::Int, &arbitrary).is_some() {
            let unscaled = Digits::parse(&arbitrary).unwrap().to_unscaled_exact(0);
            prop_assert_eq!(unscaled, Ok(arbitrary.parse().unwrap()));
        }
        parse_by_both_paths::<scalar::Float>(LogicalType::Float, &arbitrary);
        parse_by_both_paths::<scalar::Decimal>(DECIMAL, &arbitrary);
    }

    #[test]
    fn timestamp_parsing_matches_jiff(
        date in "[0-8][0-9]{3}-[01][0-9]-[0-3][0-9]",
        time in "[0-2][0-9]:[0-6][0-9]:[0-5][0-9](\\.[0-9]{1,6})?(Z|[+-][01][0-9]:[0-5][0-9])",
    ) {
        let text = format!("{date}T{time}");
        let expected_micros = text.parse::<jiff::Timestamp>().ok().map(|instant| instant.as_microsecond());
        let micros = parse_by_both_paths::<scalar::Timestamp>(LogicalType::Timestamp, &text);
        prop_assert_eq!(micros, expected_micros);

        let days = parse_by_both_paths::<scalar::Date>(LogicalType::Date, &date);
        prop_assert_eq!(days.is_some(), date.parse::<jiff::civil::Date>().is_ok());
        if let Some(days) = days {
            let mut formatted = String::new();
            temporal::write_date(days, &mut formatted);
            prop_assert_eq!(formatted, date);
        }
    }

    #[test]
    fn digits_match_integer_arithmetic(
        left in -50_000..50_000i128,
        right in -50_000..50_000i128,
        divisor in 1..300i128,
    ) {
        let texts = [left, right, divisor].map(|thousandths| format!("{thousandths}0e-4"));
        let [left_digits, right_digits, divisor_digits] =
            texts.each_ref().map(|text| Digits::parse(text).unwrap());

        prop_assert_eq!(left_digits.compare(&right_digits), left.cmp(&right));
        prop_assert_eq!(left_digits.to_unscaled_rounded(1), Ok((left + 50 * left.signum()) / 100));
        let expected_bounds = (left.div_euclid(100), -(-left).div_euclid(100));
        prop_assert_eq!(left_digits.floor_and_ceiling(1), expected_bounds);
        let is_multiple = left_digits.is_multiple_of(divisor_digits.to_divisor().unwrap());
        prop_assert_eq!(is_multiple, left % divisor == 0);
    }
}
