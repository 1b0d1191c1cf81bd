//! The reasons why a value fails conversion.

use super::LogicalType;

/// The reason that a value could not be converted to its field's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConversionError {
    /// The text is not a value of the type.
    TypeMismatch,
    /// The value has another JSON type, and `coerce` is false.
    CoercionDisabled,
    /// The value is outside the range of the type.
    OutOfRange,
    /// The number has more fraction digits than the type's scale, and `round` is not set.
    PrecisionLoss,
    /// The number's separators do not match `read.decimal` and `read.thousands`.
    InvalidSeparators,
    /// The text is not ISO 8601, and the field has no `format`.
    NotIso8601,
    /// The text matches no pattern of the field's `format`.
    FormatMismatch,
    /// The month or the day is out of range.
    InvalidDate,
    /// The hour, the minute or the second is out of range.
    InvalidTime,
    /// A value of a `date` field has a time other than midnight.
    TimeOfDayLoss,
    /// The local time falls in a daylight saving gap.
    NonexistentLocalTime,
    /// The text is truncated scientific notation such as `4.00638E+12`, as spreadsheets store long identifiers.
    LostDigits,
    /// The cell holds a spreadsheet error value, such as `#N/A`.
    ErrorCell,
    /// The field and one of its aliases have different values.
    AliasConflict,
    /// The field's `compute` expression returned an error.
    ComputeFailed,
    /// An input of the field's `compute` expression failed. Only the input's failure is reported.
    InputFailed,
}

impl ConversionError {
    /// Formats the `error_reason` for the field at `path`. Replay recognizes rejects by this wording.
    pub fn format_reason(self, path: &str, logical_type: LogicalType) -> String {
        let hint = match self {
            Self::AliasConflict => return format!("{path} and its alias hold different values"),
            Self::ComputeFailed | Self::InputFailed => {
                return format!("{path} could not be computed");
            }
            Self::TypeMismatch => return format!("{path} not convertible to {logical_type}"),
            Self::ErrorCell if logical_type == LogicalType::Any => {
                return format!("{path} not convertible to a value (the cell holds an error)");
            }
            Self::ErrorCell => "the cell holds an error",
            Self::LostDigits => "scientific notation has lost digits; export the column as text",
            Self::CoercionDisabled => "`coerce` is off",
            Self::OutOfRange => "out of range",
            Self::PrecisionLoss => "digits would be lost, and `round` is not set",
            Self::InvalidSeparators => "see `read.decimal` and `read.thousands`",
            Self::NotIso8601 => "not ISO 8601, and no `format` is set",
            Self::FormatMismatch => "does not match its `format`",
            Self::InvalidDate => "no such date",
            Self::InvalidTime => "no such time",
            Self::TimeOfDayLoss => "its time of day would be lost",
            Self::NonexistentLocalTime => "clocks in the `timezone` skipped that time",
        };
        format!("{path} not convertible to {logical_type} ({hint})")
    }
}
