//! Detects numbers that MySQL's `json` type would round. It stores every number except a 64-bit
//! integer as a double.

use std::{collections::BTreeSet, sync::LazyLock};

use mysql::{Conn, prelude::Queryable};
use regex::Regex;
use rowgate_core::types::number::Digits;

use super::convert_error;
use crate::error::Result;

const MAX_NUMBERS_PER_QUERY: usize = 10_000;

/// Whether any number in the JSON `documents` changes in a round trip through the server.
pub fn has_rounded_number<'a>(
    connection: &mut Conn,
    documents: impl Iterator<Item = &'a str>,
) -> Result<bool> {
    let distinct_numbers: BTreeSet<&str> =
        documents.flat_map(find_numbers).filter(|number| number.parse::<i64>().is_err()).collect();

    for numbers in Vec::from_iter(distinct_numbers).chunks(MAX_NUMBERS_PER_QUERY) {
        let sent_json = format!("[{}]", numbers.join(","));
        let stored_json: String = connection
            .exec_first("select cast(? as json)", (sent_json,))
            .map_err(convert_error)?
            .unwrap_or_default();

        let mut stored_numbers = find_numbers(&stored_json);
        for number in numbers {
            let expected = Digits::parse(number);
            let actual = stored_numbers.next().and_then(Digits::parse);
            if expected
                .zip(actual)
                .is_none_or(|(expected, actual)| expected.compare(&actual).is_ne())
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Iterates over the number tokens of `json`, which must be valid.
fn find_numbers(json: &str) -> impl Iterator<Item = &str> {
    static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][-+.eE0-9]*"#).expect("the pattern is valid")
    });
    let tokens = STRING_OR_NUMBER.find_iter(json).map(|token| token.as_str());
    tokens.filter(|token| !token.starts_with('"'))
}
