//! The notations that are tried on text which is neither a plain number nor an ISO 8601 date.

use std::sync::LazyLock;

use rowgate_core::{
    rules::format::FormatValidator,
    types::{
        Separators,
        number::{Digits, delocalize},
        temporal::reformat_as_iso,
    },
};

/// Common textual representations of null.
pub const NULL_MARKERS: [&str; 10] =
    ["NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan", "-", "\\N"];

/// The byte length of the longest of [`NULL_MARKERS`].
pub const MAX_NULL_MARKER_BYTES: usize = 4;

pub const DATE_FORMATS: [&str; 13] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%d%b%Y",
];

/// The suffixes of a date format. The index is the number of colons, plus 2 for a 12-hour clock.
pub const TIME_FORMATS: [&str; 5] = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"];

/// A convention for the separators in numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NumberLocale {
    /// As in 1,234.5.
    DecimalPoint,
    /// As in 1.234,5.
    DecimalComma,
}

impl NumberLocale {
    pub const ALL: [Self; 2] = [Self::DecimalPoint, Self::DecimalComma];

    /// Returns the entries of a contract's `read` that select this locale.
    pub fn read_options(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::DecimalPoint => &[("thousands", ",")],
            Self::DecimalComma => &[("decimal", ","), ("thousands", ".")],
        }
    }

    /// Returns the number `text` in standard notation, or `None` if it is not a plain decimal
    /// number in this locale.
    pub fn delocalize_number(self, text: &str) -> Option<String> {
        let separators = match self {
            Self::DecimalPoint => Separators { decimal: '.', thousands: Some(',') },
            Self::DecimalComma => Separators { decimal: ',', thousands: Some('.') },
        };
        let number = delocalize(text, separators)?;
        Digits::parse(&number)?;

        // A leading zero suggests a code rather than a number.
        let after_zero = number.trim_start_matches('-').strip_prefix('0');
        let has_leading_zero = after_zero.is_some_and(|rest| !rest.starts_with('.'));
        let is_plain_decimal = !number.starts_with(['.', '+'])
            && !number.ends_with('.')
            && !number.contains(['e', 'E']);
        (is_plain_decimal && !has_leading_zero).then_some(number)
    }
}

/// A value of the `format` constraint that can be inferred.
pub struct StringFormat {
    pub name: &'static str,
    /// A word that the field's name must contain, because many short codes are also valid country
    /// or currency codes.
    pub name_keyword: &'static str,
    /// A cheap test that rules out most text.
    prefilter: fn(&str) -> bool,
}

pub const STRING_FORMATS: [StringFormat; 7] = [
    StringFormat { name: "email", name_keyword: "", prefilter: |text| text.contains('@') },
    StringFormat { name: "uuid", name_keyword: "", prefilter: |text| text.len() == 36 },
    StringFormat { name: "uri", name_keyword: "", prefilter: |text| text.contains("://") },
    StringFormat { name: "ipv4", name_keyword: "", prefilter: |text| text.len() <= 15 },
    StringFormat { name: "country", name_keyword: "country", prefilter: is_short_code },
    StringFormat { name: "country_alpha3", name_keyword: "country", prefilter: is_short_code },
    StringFormat { name: "currency", name_keyword: "currency", prefilter: is_short_code },
];

fn is_short_code(text: &str) -> bool {
    text.len() <= 3
}

/// Returns whether `text` has the format at `format_index` in [`STRING_FORMATS`].
#[inline]
pub fn matches_string_format(format_index: usize, text: &str) -> bool {
    static VALIDATORS: LazyLock<[FormatValidator; STRING_FORMATS.len()]> = LazyLock::new(|| {
        STRING_FORMATS
            .map(|format| FormatValidator::from_name(format.name).expect("the format is built in"))
    });
    (STRING_FORMATS[format_index].prefilter)(text) && VALIDATORS[format_index].is_valid(text)
}

/// Returns the index in [`TIME_FORMATS`] that `text` could match, or `None` if it cannot be a date.
pub fn detect_time_format(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    if !(8..=40).contains(&bytes.len()) {
        return None;
    }

    let has_meridiem = text.ends_with(['M', 'm']) && text.contains(':');
    let has_date_start = bytes.first()?.is_ascii_digit() || bytes.contains(&b',');
    let has_date_end = has_meridiem || bytes.last()?.is_ascii_digit();
    if !has_date_start || !has_date_end {
        return None;
    }

    let colon_count = bytes.iter().filter(|byte| **byte == b':').count();
    (colon_count <= 2).then_some(colon_count + 2 * usize::from(has_meridiem))
}

/// Returns whether `text` matches the entry of [`DATE_FORMATS`] at `date_index`, followed by the
/// entry of [`TIME_FORMATS`] at `time_index`. `buffer` is scratch space.
pub fn matches_date_format(
    date_index: usize,
    time_index: usize,
    text: &str,
    buffer: &mut String,
) -> bool {
    static PATTERNS: LazyLock<[[String; TIME_FORMATS.len()]; DATE_FORMATS.len()]> =
        LazyLock::new(|| DATE_FORMATS.map(|date| TIME_FORMATS.map(|time| format!("{date}{time}"))));
    buffer.clear();
    reformat_as_iso(&PATTERNS[date_index][time_index], text, false, buffer).is_ok()
}
