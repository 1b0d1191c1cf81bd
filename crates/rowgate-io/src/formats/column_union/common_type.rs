//! The type of an output column whose sources differ in type.

use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, Fields,
};

/// Returns the narrowest type that represents every value of `left` and `right` exactly, or `Utf8`.
pub fn find_common_type(left: &DataType, right: &DataType) -> DataType {
    use DataType::*;
    match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if left.is_integer() && right.is_integer() && *left != UInt64 && *right != UInt64 => {
            Int64
        }
        _ if fits_float64(left) && fits_float64(right) => Float64,
        _ if left.is_binary() && right.is_binary() => Binary,
        (Timestamp(left_unit, left_zone), Timestamp(right_unit, right_zone))
            if left_zone.is_some() == right_zone.is_some() =>
        {
            Timestamp(*left_unit.max(right_unit), left_zone.clone())
        }
        (Time32(left_unit), Time32(right_unit)) => Time32(*left_unit.max(right_unit)),
        (Time32(left_unit) | Time64(left_unit), Time32(right_unit) | Time64(right_unit)) => {
            Time64(*left_unit.max(right_unit))
        }
        (
            List(left_item) | LargeList(left_item) | FixedSizeList(left_item, _),
            List(right_item) | LargeList(right_item) | FixedSizeList(right_item, _),
        ) => List(merge_fields(left_item, right_item)),
        (Struct(left_members), Struct(right_members)) => {
            Struct(merge_members(left_members, right_members))
        }
        (Map(left_entries, _), Map(right_entries, _)) => {
            let (Struct(left_members), Struct(right_members)) =
                (left_entries.data_type(), right_entries.data_type())
            else {
                return Utf8;
            };
            let pairs = left_members.iter().zip(right_members);
            let members = pairs.map(|(left, right)| merge_fields(left, right)).collect();
            Map(Arc::new(Field::new(left_entries.name(), Struct(members), false)), false)
        }
        _ => find_common_decimal(left, right).unwrap_or(Utf8),
    }
}

fn fits_float64(data_type: &DataType) -> bool {
    data_type.is_floating() || data_type.is_integer() && data_type.primitive_width() <= Some(4)
}

fn find_common_decimal(left: &DataType, right: &DataType) -> Option<DataType> {
    let (left_digits, left_scale) = get_integer_digits_and_scale(left)?;
    let (right_digits, right_scale) = get_integer_digits_and_scale(right)?;
    let scale = left_scale.max(right_scale).max(0);
    let precision = u8::try_from(left_digits.max(right_digits) + i16::from(scale)).ok()?;
    if precision <= DECIMAL128_MAX_PRECISION {
        return Some(DataType::Decimal128(precision, scale));
    }
    (precision <= DECIMAL256_MAX_PRECISION).then_some(DataType::Decimal256(precision, scale))
}

/// Returns `None` for a type that is not an exact number.
fn get_integer_digits_and_scale(data_type: &DataType) -> Option<(i16, i8)> {
    use DataType::*;
    match *data_type {
        Int8 | UInt8 | Int16 | UInt16 | Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => Some((i16::from(precision) - i16::from(scale), scale)),
        _ => None,
    }
}

fn merge_fields(left: &FieldRef, right: &FieldRef) -> FieldRef {
    let data_type = find_common_type(left.data_type(), right.data_type());
    Arc::new(Field::new(left.name(), data_type, left.is_nullable() || right.is_nullable()))
}

/// Returns the union of the members. A member of only one struct becomes nullable.
fn merge_members(left: &Fields, right: &Fields) -> Fields {
    let make_nullable = |member: &FieldRef| Arc::new((**member).clone().with_nullable(true));
    let mut members = Vec::new();
    for member in left {
        members.push(match right.find(member.name()) {
            Some((_, other)) => merge_fields(member, other),
            None => make_nullable(member),
        });
    }
    members.extend(
        right.iter().filter(|member| left.find(member.name()).is_none()).map(make_nullable),
    );
    members.into()
}
