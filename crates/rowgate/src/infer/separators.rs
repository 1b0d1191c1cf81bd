//! Detects the decimal and thousands separators of the input's numbers.

use indexmap::IndexMap;

use super::{InputSummary, choice::TypeChoice, stats::FieldStats, text_formats::NumberLocale};
use crate::scan::lattice::TypeClass;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DetectedSeparators {
    /// The numbers need no `read` option.
    Standard,
    Localized(NumberLocale),
    /// The numbers are equally valid in both locales.
    Ambiguous,
}

impl DetectedSeparators {
    pub fn locale(self) -> Option<NumberLocale> {
        match self {
            Self::Localized(locale) => Some(locale),
            Self::Standard | Self::Ambiguous => None,
        }
    }
}

/// Returns the separators that `read_options` specify, or otherwise those that the columns imply.
pub fn detect_separators(
    summary: &InputSummary,
    read_options: &IndexMap<String, String>,
) -> DetectedSeparators {
    if read_options.get("decimal").is_some_and(|separator| separator == ",") {
        return DetectedSeparators::Localized(NumberLocale::DecimalComma);
    }
    if read_options.contains_key("thousands") {
        return DetectedSeparators::Localized(NumberLocale::DecimalPoint);
    }

    let columns = summary.root.members.values();
    let [point_count, comma_count] = NumberLocale::ALL
        .map(|locale| columns.clone().filter(|stats| requires_locale(stats, locale)).count());
    let has_decimal_point = columns.clone().any(has_unambiguous_decimal_point);
    let has_separators = point_count > 0 || columns.clone().any(|stats| stats.ambiguous_count > 0);

    // A comma-separated file is assumed not to use a decimal comma.
    if has_separators
        && point_count == comma_count
        && summary.has_other_delimiter
        && !has_decimal_point
    {
        DetectedSeparators::Ambiguous
    } else if comma_count > point_count && !has_decimal_point {
        DetectedSeparators::Localized(NumberLocale::DecimalComma)
    } else if point_count > 0 {
        DetectedSeparators::Localized(NumberLocale::DecimalPoint)
    } else {
        DetectedSeparators::Standard
    }
}

/// Returns whether the column is numeric only with the separators of `locale`.
fn requires_locale(stats: &FieldStats, locale: NumberLocale) -> bool {
    let mut evidence_count = stats.get_localized(locale).count;
    if locale == NumberLocale::DecimalComma {
        evidence_count -= stats.ambiguous_count;
    }

    // If under 20% of the values have a separator, those are more likely lists than numbers.
    5 * evidence_count >= stats.non_empty_count()
        && TypeChoice::from_stats(stats, Some(locale)).needs_separators
}

/// Returns whether the column is numeric, and has a point that cannot be a thousands separator.
fn has_unambiguous_decimal_point(stats: &FieldStats) -> bool {
    let fraction_count =
        stats.class_count(TypeClass::Decimal) + stats.class_count(TypeClass::Float);
    fraction_count > stats.ambiguous_count
        && TypeChoice::from_stats(stats, Some(NumberLocale::DecimalPoint)).logical_type.is_number()
}
