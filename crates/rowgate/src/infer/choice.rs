//! Chooses a field's type from the statistics of its values.
//!
//! Each class of the [type lattice](crate::scan::lattice) is a candidate, and matches the values
//! whose class widens to it. The field gets the narrowest candidate that matches every value.

use arrow::datatypes::DataType;
use rowgate_core::{
    contract::emit::quote_string,
    formatting::{format_count, format_percentage},
    types::LogicalType,
};

use super::{
    stats::FieldStats,
    text_formats::{DATE_FORMATS, NULL_MARKERS, NumberLocale, TIME_FORMATS},
};
use crate::scan::lattice::{DigitCounts, MAX_INT_DIGITS, MAX_PRECISION, TypeClass};

/// The minimum scale for an exact column without a declared scale, whose later values may have
/// longer fractions.
const MIN_UNDECLARED_SCALE: i64 = 9;

/// The scales and the number of integer digits that suggest a monetary amount.
const AMOUNT_SCALES: std::ops::RangeInclusive<i64> = 2..=4;
const MAX_AMOUNT_INTEGER_DIGITS: i64 = 12;

/// The maximum number of integer digits that a float always represents exactly.
const MAX_FLOAT_DIGITS: i64 = 15;

/// The type of a field, and the options that its values need in order to convert to it.
pub struct TypeChoice {
    pub logical_type: LogicalType,
    pub datetime_formats: Vec<String>,
    pub null_markers: Vec<&'static str>,
    /// Whether some values convert only with `read.decimal` or `read.thousands`.
    pub needs_separators: bool,
    /// The reason that the field has no narrower type.
    pub comment: Option<String>,
}

struct Candidate {
    choice: TypeChoice,
    match_count: u64,
    /// The values whose class widens to this one are matched. `None` for a date with a format.
    class: Option<TypeClass>,
}

impl TypeChoice {
    fn from_type(logical_type: LogicalType) -> Self {
        Self {
            logical_type,
            datetime_formats: Vec::new(),
            null_markers: Vec::new(),
            needs_separators: false,
            comment: None,
        }
    }

    fn with_comment(self, comment: impl Into<String>) -> Self {
        Self { comment: Some(comment.into()), ..self }
    }

    /// Chooses the type for `stats`, given that the contract has the separators of `locale`.
    pub fn from_stats(stats: &FieldStats, locale: Option<NumberLocale>) -> Self {
        let value_count = stats.classified_count() + stats.null_marker_count();
        if value_count == 0 {
            return Self::from_type(LogicalType::Any).with_comment("has no non-null values");
        }
        if let Some(logical_type) = stats.data_type().and_then(get_fixed_type) {
            return Self::from_type(logical_type);
        }

        let nested_classes = [TypeClass::Object, TypeClass::List];
        if nested_classes.iter().all(|class| stats.class_count(*class) == 0) {
            return choose_scalar_type(stats, locale);
        }
        match nested_classes.into_iter().find(|class| stats.class_count(*class) == value_count) {
            Some(class) if stats.empty_string_count == 0 => {
                Self::from_type(class.to_logical_type(stats.digits))
            }
            _ => {
                Self::from_type(LogicalType::Any).with_comment("contains values of several shapes")
            }
        }
    }
}

/// Returns the logical type that `data_type` determines regardless of the values.
fn get_fixed_type(data_type: &DataType) -> Option<LogicalType> {
    match data_type {
        DataType::Decimal128(_, 0..) => LogicalType::from_arrow(data_type),
        DataType::Map(..) | DataType::Duration(_) | DataType::Interval(_) => Some(LogicalType::Any),
        _ => data_type.is_binary().then_some(LogicalType::Any),
    }
}

fn choose_scalar_type(stats: &FieldStats, locale: Option<NumberLocale>) -> TypeChoice {
    // `max_by_key` returns the last maximum, so reversing the order prefers the narrowest type.
    let best = list_candidates(stats, locale)
        .into_iter()
        .rev()
        .max_by_key(|candidate| candidate.match_count)
        .expect("the temporal types are always candidates");
    let outlier_count = stats.classified_count() - best.match_count + stats.empty_string_count;

    // A typed boolean does not convert to a string.
    let fallback_type =
        if stats.boolean_count > 0 { LogicalType::Any } else { LogicalType::String };
    let fallback = TypeChoice::from_type(fallback_type);
    if best.match_count == 0 || best.match_count < 4 * outlier_count {
        return fallback;
    }
    let logical_type = best.choice.logical_type;
    if logical_type == LogicalType::Int && (stats.leading_zero_count > 0 || stats.is_code) {
        return fallback.with_comment("a code, which may have leading zeros");
    }
    if outlier_count > 0 {
        return fallback.with_comment(describe_outliers(stats, &best, outlier_count));
    }
    if let Some(comment) = best.choice.comment {
        return fallback.with_comment(comment);
    }
    if logical_type == LogicalType::Float && stats.is_declared_exact {
        return TypeChoice::from_type(LogicalType::Any)
            .with_comment("exact numbers with more digits than a decimal can represent");
    }

    let mut choice = best.choice;
    for (marker, count) in NULL_MARKERS.into_iter().zip(stats.null_marker_counts) {
        if count > 0 {
            choice.null_markers.push(marker);
        }
    }
    choice
}

/// Returns the comment for a field that would have the type of `candidate` without its outliers.
fn describe_outliers(stats: &FieldStats, candidate: &Candidate, outlier_count: u64) -> String {
    let choice = &candidate.choice;
    let mut comment = format!("nearly {}", choice.logical_type);
    if let Some(format) = choice.datetime_formats.first() {
        comment.push_str(&format!(" with format {}", quote_string(format)));
    }

    let total_count =
        stats.classified_count() + stats.null_marker_count() + stats.empty_string_count;
    comment.push_str(&format!(
        ", but for {} ({})",
        format_count(outlier_count, "value"),
        format_percentage(outlier_count, total_count)
    ));

    // With a format or separators, the example string could be one of the matching values.
    if choice.datetime_formats.is_empty() && !choice.needs_separators && !stats.is_personal {
        let example = TypeClass::ALL
            .into_iter()
            .filter(|class| !candidate.class.is_some_and(|bound| class.widens_to(bound)))
            .find_map(|class| stats.get_example(class));
        if let Some(example) = example {
            comment.push_str(&format!(", such as {}", quote_string(example)));
        }
    }
    comment
}

impl Candidate {
    fn from_class(class: TypeClass, stats: &FieldStats) -> Self {
        let matching_classes = TypeClass::ALL.into_iter().filter(|other| other.widens_to(class));
        Self {
            choice: TypeChoice::from_type(class.to_logical_type(stats.digits)),
            match_count: matching_classes.map(|class| stats.class_count(class)).sum(),
            class: Some(class),
        }
    }

    /// Adds `localized_count` values that match only with separators.
    fn with_localized(mut self, localized_count: u64) -> Self {
        self.match_count += localized_count;
        self.choice.needs_separators = localized_count > 0;
        self
    }
}

/// Returns the candidates for `stats`, with each before those that it widens to.
fn list_candidates(stats: &FieldStats, locale: Option<NumberLocale>) -> Vec<Candidate> {
    let mut candidates = Vec::from(
        [TypeClass::Date, TypeClass::Timestamp, TypeClass::Time]
            .map(|class| Candidate::from_class(class, stats)),
    );

    // Digits that the source always types as strings are a code.
    if stats.string_count < stats.non_empty_count() {
        append_number_candidates(stats, locale, &mut candidates);
        candidates.push(Candidate::from_class(TypeClass::Bool, stats));
    }
    candidates.push(build_formatted_date_candidate(stats));
    candidates
}

fn append_number_candidates(
    stats: &FieldStats,
    locale: Option<NumberLocale>,
    candidates: &mut Vec<Candidate>,
) {
    let localized = locale.map(|locale| stats.get_localized(locale));
    let localized_count = localized.map_or(0, |localized| localized.count);
    let localized_fraction_count = localized.map_or(0, |localized| localized.fraction_count);

    let is_source_float = stats.data_type().is_some_and(DataType::is_floating);
    if !is_source_float {
        let integer_candidate = Candidate::from_class(TypeClass::Int, stats);
        candidates
            .push(integer_candidate.with_localized(localized_count - localized_fraction_count));
    }

    // With a decimal comma, only the integers remain valid in standard notation.
    let has_decimal_comma = locale == Some(NumberLocale::DecimalComma);
    let class = if has_decimal_comma { TypeClass::Int } else { TypeClass::Float };
    let mut candidate = Candidate::from_class(class, stats).with_localized(localized_count);
    candidate.choice.logical_type = if is_source_float || localized_count > 0 {
        LogicalType::Float
    } else {
        choose_fractional_type(stats)
    };
    candidates.push(candidate);
}

/// Returns a decimal for exact columns, monetary amounts and numbers that a float would change.
fn choose_fractional_type(stats: &FieldStats) -> LogicalType {
    let DigitCounts { integer_digits, scale } = stats.digits;
    if stats.class_count(TypeClass::Float) > 0 || stats.digits.precision() > MAX_PRECISION {
        return LogicalType::Float;
    }
    let build_decimal = |precision: i64, scale: i64| LogicalType::Decimal {
        precision: precision as u8,
        scale: scale as u8,
    };

    if stats.is_declared_exact {
        let scale = scale.max(MIN_UNDECLARED_SCALE).min(MAX_PRECISION - integer_digits);
        return build_decimal(MAX_PRECISION, scale);
    }
    let is_amount = stats.min_scale == Some(scale)
        && AMOUNT_SCALES.contains(&scale)
        && integer_digits <= MAX_AMOUNT_INTEGER_DIGITS;
    if is_amount {
        return build_decimal(MAX_INT_DIGITS, scale);
    }
    if integer_digits > MAX_FLOAT_DIGITS {
        return build_decimal(MAX_PRECISION, scale);
    }
    LogicalType::Float
}

/// Returns the candidate for the date format that matches the most values.
fn build_formatted_date_candidate(stats: &FieldStats) -> Candidate {
    let match_count = stats.date_format_counts.into_iter().max().unwrap_or(0);
    let best_formats: Vec<&str> = DATE_FORMATS
        .into_iter()
        .zip(stats.date_format_counts)
        .filter_map(|(format, count)| (count == match_count).then_some(format))
        .collect();

    let has_time = stats.has_time_format[1..].contains(&true);
    let mut choice =
        TypeChoice::from_type(if has_time { LogicalType::Timestamp } else { LogicalType::Date });
    for (time_format, has_occurred) in TIME_FORMATS.into_iter().zip(stats.has_time_format) {
        if has_occurred {
            choice.datetime_formats.push(format!("{}{time_format}", best_formats[0]));
        }
    }

    // A tie between numeric formats means that the order of day and month is ambiguous.
    if let [first, second, ..] = best_formats[..]
        && first.contains("%m")
    {
        choice = choice.with_comment(format!(
            "dates, but no day over 12 distinguishes {} from {}: set `type` and `format`",
            quote_string(first),
            quote_string(second)
        ));
    }
    Candidate { choice, match_count, class: None }
}
