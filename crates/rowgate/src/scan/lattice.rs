//! The type lattice behind all type inference.
//!
//! Each value belongs to one [`TypeClass`], and some classes widen to others:
//!
//! ```text
//! Int → Decimal → Float        Date → Timestamp
//! ```
//!
//! A column that SQL reads gets the least upper bound of its values, from [`InferredType`].
//! [`Infer`](crate::Infer) counts the values of each class instead, so that it can report outliers.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use rowgate_core::types::{
    LogicalType, Tag, Value,
    number::{Digits, is_json_number, parse_small_decimal},
    temporal,
};

/// The largest precision of a decimal.
pub const MAX_PRECISION: i64 = DECIMAL128_MAX_PRECISION as i64;

/// The maximum digit count at which every integer fits an `i64`.
pub const MAX_INT_DIGITS: i64 = 18;

/// A [`LogicalType`] without its parameters. Each class comes before those that it widens to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TypeClass {
    Int,
    Decimal,
    Float,
    Bool,
    Date,
    Timestamp,
    Time,
    String,
    Object,
    List,
}

impl TypeClass {
    pub const ALL: [Self; 10] = {
        use TypeClass::*;
        [Int, Decimal, Float, Bool, Date, Timestamp, Time, String, Object, List]
    };

    /// Returns `None` for [`LogicalType::Any`].
    fn from_logical_type(logical_type: LogicalType) -> Option<Self> {
        Some(match logical_type {
            LogicalType::Any => return None,
            LogicalType::Int => Self::Int,
            LogicalType::Decimal { .. } => Self::Decimal,
            LogicalType::Float => Self::Float,
            LogicalType::Bool => Self::Bool,
            LogicalType::Date => Self::Date,
            LogicalType::Timestamp => Self::Timestamp,
            LogicalType::Time => Self::Time,
            LogicalType::String => Self::String,
            LogicalType::Object => Self::Object,
            LogicalType::List => Self::List,
        })
    }

    /// Returns the logical type of the class. `digits` determines the parameters of a decimal, and
    /// must not exceed [`MAX_PRECISION`].
    pub fn to_logical_type(self, digits: DigitCounts) -> LogicalType {
        match self {
            Self::Int => LogicalType::Int,
            Self::Decimal => LogicalType::Decimal {
                precision: digits.precision() as u8,
                scale: digits.scale as u8,
            },
            Self::Float => LogicalType::Float,
            Self::Bool => LogicalType::Bool,
            Self::Date => LogicalType::Date,
            Self::Timestamp => LogicalType::Timestamp,
            Self::Time => LogicalType::Time,
            Self::String => LogicalType::String,
            Self::Object => LogicalType::Object,
            Self::List => LogicalType::List,
        }
    }

    /// The partial order: returns whether a column of class `other` can hold values of this class.
    pub fn widens_to(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Int, Self::Decimal | Self::Float)
                    | (Self::Decimal, Self::Float)
                    | (Self::Date, Self::Timestamp)
            )
    }

    const fn bit(self) -> u16 {
        1 << self as u16
    }
}

/// Upper bounds on the digits of some exact numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DigitCounts {
    /// The digits before the decimal point.
    pub integer_digits: i64,
    /// The digits after the decimal point.
    pub scale: i64,
}

impl DigitCounts {
    /// Widens the bounds to include those of `other`.
    #[inline]
    pub fn join(&mut self, other: Self) {
        self.integer_digits = self.integer_digits.max(other.integer_digits);
        self.scale = self.scale.max(other.scale);
    }

    pub fn precision(self) -> i64 {
        self.integer_digits + self.scale
    }
}

/// The inferred type of a set of values. The default is the bottom element: no values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct InferredType {
    /// One [bit](TypeClass::bit) for each class that has occurred.
    classes: u16,
    pub digits: DigitCounts,
    /// Whether any value was untyped text, such as a CSV cell.
    pub is_untyped: bool,
}

impl InferredType {
    fn from_class(class: TypeClass) -> Self {
        Self { classes: class.bit(), ..Self::default() }
    }

    fn from_digits(integer_digits: i64, scale: i64) -> Self {
        let class = if scale == 0 { TypeClass::Int } else { TypeClass::Decimal };
        Self { digits: DigitCounts { integer_digits, scale }, ..Self::from_class(class) }
    }

    /// Returns the type of one non-null value. Blank untyped text has no class.
    #[inline]
    pub fn from_value(Value { tag, text }: Value<'_>) -> Self {
        let is_untyped = tag.is_untyped();
        let text = if is_untyped { text.trim_ascii() } else { text };

        let inferred = if (is_untyped || tag == Tag::Number)
            && let Some(number_type) = Self::from_number(text, is_untyped)
        {
            number_type
        } else if is_untyped && text.is_empty() {
            Self::default()
        } else {
            Self::from_class(classify_non_number(tag, text))
        };
        Self { is_untyped, ..inferred }
    }

    /// Returns `None` if `text` is not a JSON number, as `007` is not.
    #[inline]
    fn from_number(text: &str, is_untyped: bool) -> Option<Self> {
        if let Some((_, scale)) = parse_small_decimal(text.as_bytes()) {
            // Counting the sign and the point as digits produces a cheap upper bound.
            return Some(Self::from_digits((text.len() - scale) as i64, scale as i64));
        }
        if !is_json_number(text.as_bytes()) {
            return None;
        }
        // Untyped text such as `12E3` is more likely a code than a number.
        if is_untyped && text.contains(['e', 'E']) && !text.contains(['.', '-', '+']) {
            return None;
        }

        let Some(digits) = Digits::parse(text) else {
            return Some(Self::from_class(TypeClass::Float));
        };
        let exponent = digits.exponent();
        Some(Self::from_digits(digits.digit_count() + exponent, -exponent.min(0)))
    }

    /// Returns the type of an Arrow column, or `None` if its values must be inspected.
    ///
    /// `may_change_type` is set for a source such as SQLite, whose strings may hold dates.
    pub fn from_data_type(data_type: &DataType, may_change_type: bool) -> Option<Self> {
        // Like a nested value, a binary value has no scalar type.
        if data_type.is_nested() || data_type.is_binary() {
            return Some(Self::from_class(TypeClass::Object));
        }

        match data_type {
            DataType::Decimal128(precision, scale) => {
                let scale = i64::from(*scale);
                Some(Self::from_digits(i64::from(*precision) - scale, scale.max(0)))
            }
            DataType::UInt64
            | DataType::Decimal32(..)
            | DataType::Decimal64(..)
            | DataType::Decimal256(..)
            | DataType::Dictionary(..)
            | DataType::RunEndEncoded(..) => None,
            _ => match TypeClass::from_logical_type(LogicalType::from_arrow(data_type)?)? {
                TypeClass::Int => Some(Self::from_digits(MAX_INT_DIGITS, 0)),
                TypeClass::String if may_change_type => None,
                class => Some(Self::from_class(class)),
            },
        }
    }

    /// Widens this type to include the values of `other`.
    #[inline]
    pub fn join(&mut self, other: Self) {
        self.classes |= other.classes;
        self.digits.join(other.digits);
        self.is_untyped |= other.is_untyped;
    }

    /// Returns whether a value of `class` has occurred.
    #[inline]
    pub fn contains(self, class: TypeClass) -> bool {
        self.classes & class.bit() != 0
    }

    /// Returns the class of the values, if all of them have the same class.
    #[inline]
    pub fn only_class(self) -> Option<TypeClass> {
        self.classes.is_power_of_two().then(|| TypeClass::ALL[self.classes.ilog2() as usize])
    }

    /// Returns the narrowest scalar type that holds all the values, or `None` if any is nested.
    pub fn to_scalar_type(self) -> Option<LogicalType> {
        if self.contains(TypeClass::Object) || self.contains(TypeClass::List) {
            return None;
        }
        if self.classes == 0 {
            // SQL can sum this type, and compare it with a literal of any type.
            return Some(LogicalType::Decimal { precision: 1, scale: 0 });
        }

        let is_upper_bound = |bound: &TypeClass| {
            TypeClass::ALL.into_iter().all(|class| !self.contains(class) || class.widens_to(*bound))
        };
        let digits =
            DigitCounts { integer_digits: self.digits.integer_digits.max(1), ..self.digits };
        let class = match TypeClass::ALL.into_iter().find(is_upper_bound) {
            Some(TypeClass::Int) if digits.precision() <= MAX_INT_DIGITS => TypeClass::Int,
            Some(TypeClass::Int | TypeClass::Decimal) if digits.precision() <= MAX_PRECISION => {
                TypeClass::Decimal
            }
            Some(TypeClass::Int | TypeClass::Decimal) => TypeClass::Float,
            Some(class) => class,
            // A typed boolean does not convert to a string.
            None if self.contains(TypeClass::Bool) && !self.is_untyped => {
                return Some(LogicalType::Any);
            }
            None => TypeClass::String,
        };
        Some(class.to_logical_type(digits))
    }
}

fn classify_non_number(tag: Tag, text: &str) -> TypeClass {
    let is_boolean_text =
        || text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
    match tag {
        Tag::Object => TypeClass::Object,
        Tag::List => TypeClass::List,
        Tag::Bool => TypeClass::Bool,
        _ if tag.is_untyped() && is_boolean_text() => TypeClass::Bool,
        _ => temporal::detect_temporal_type(text)
            .and_then(TypeClass::from_logical_type)
            .unwrap_or(TypeClass::String),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn infer_type<'a>(values: impl IntoIterator<Item = &'a (Tag, &'a str)>) -> Option<LogicalType> {
        let mut inferred = InferredType::default();
        for (tag, text) in values {
            inferred.join(InferredType::from_value(Value::new(*tag, text)));
        }
        inferred.to_scalar_type()
    }

    #[test]
    fn join_returns_least_upper_bound_in_any_order() {
        use LogicalType::{Any, Bool, Date, Decimal, Float, Int, String, Timestamp};
        use Tag::Bare;

        let oversized = "9".repeat(39);
        let cases: [(&[(Tag, &str)], _); 12] = [
            (&[(Bare, "1"), (Bare, " 20 "), (Bare, "")], Some(Int)),
            (&[(Bare, "1234"), (Bare, "0.25")], Some(Decimal { precision: 6, scale: 2 })),
            (&[(Bare, "1"), (Bare, &oversized[..20])], Some(Decimal { precision: 20, scale: 0 })),
            (&[(Bare, "1"), (Bare, &oversized)], Some(Float)),
            (&[(Bare, "1"), (Bare, "007")], Some(String)),
            (&[(Bare, "1"), (Bare, "12E3")], Some(String)),
            (&[(Bare, "TRUE"), (Tag::Bool, "false")], Some(Bool)),
            (&[(Bare, "2027-01-03")], Some(Date)),
            (&[(Bare, "2027-01-03"), (Bare, "2027-01-03 10:00:00")], Some(Timestamp)),
            (&[(Bare, "true"), (Bare, "1")], Some(String)),
            (&[(Tag::Bool, "true"), (Tag::Number, "1")], Some(Any)),
            (&[(Tag::Number, "1"), (Tag::List, "[1]")], None),
        ];
        for (values, expected) in cases {
            assert_eq!(infer_type(values), expected, "{values:?}");
            assert_eq!(infer_type(values.iter().rev()), expected, "{values:?} in reverse");
        }
    }

    #[test]
    fn arrow_type_is_unknown_when_values_must_be_inspected() {
        let to_scalar_type = |data_type, may_change_type| {
            InferredType::from_data_type(&data_type, may_change_type)?.to_scalar_type()
        };
        assert_eq!(to_scalar_type(DataType::Int32, false), Some(LogicalType::Int));
        assert_eq!(to_scalar_type(DataType::Utf8, false), Some(LogicalType::String));
        assert_eq!(InferredType::from_data_type(&DataType::Utf8, true), None);
        assert_eq!(InferredType::from_data_type(&DataType::UInt64, false), None);
    }
}
