//! Compares the column types of two sides: each right type must hold every value of the left one.

use std::f32::consts::LOG2_10;

use rowgate::{
    DiffOptions, Error, Resources, Side,
    scan::{BatchColumn, Scan},
};
use rowgate_core::{
    Contract,
    batch::{Batch, normalize_column_name},
    formatting::format_count,
    types::LogicalType,
};
use rowgate_io::{ColumnType, TypeFamily};
use serde_json::Value;

use super::result::{ComparisonOutcome, Mismatch};

/// The length of a UUID as text.
const UUID_LENGTH: usize = 36;

/// The exclusive limit, in bits (15 digits), on a decimal that is exact after a round trip through
/// a float.
const MAX_FLOAT_DECIMAL_BITS: f32 = 50.0;

/// Returns the column types of `side`: those of its database or its typed file format, and
/// otherwise those that `contract` declares.
pub fn describe_columns(
    side: &Side,
    contract: &Contract,
    resources: &Resources,
) -> Result<Vec<ColumnType>, Error> {
    if let Some(columns) = side.location.describe_columns()? {
        return Ok(columns);
    }

    let scan = Scan::open(side, side.build_scan_contract(contract), &[], resources)?;
    let mut column_types: Vec<ColumnType> = Vec::new();
    for batch in scan.peek_batches()? {
        for column in BatchColumn::list_all(&batch, scan.plan.fields.names()) {
            if column_types.iter().all(|column_type| column_type.name != column.name) {
                let (declared, family) = describe_file_column(&scan, &batch, &column);
                column_types.push(ColumnType { name: column.name, declared, family });
            }
        }
    }
    Ok(column_types)
}

/// Returns the declared type and the family of a `column` of `batch`.
fn describe_file_column(scan: &Scan, batch: &Batch, column: &BatchColumn) -> (String, TypeFamily) {
    if let Some(array) = column.get_array(batch)
        && !column.may_change_type(batch)
    {
        return (array.data_type().to_string(), TypeFamily::from_data_type(array.data_type()));
    }
    if column.get_json_array(batch).is_some() {
        return ("json".to_owned(), TypeFamily::Json);
    }

    let fields = &scan.plan.fields;
    let field_id = column.field_index.map(|index| fields.top_level()[index]);
    let Some(field_id) = field_id.filter(|id| fields[*id].logical_type() != LogicalType::Any)
    else {
        return (String::new(), TypeFamily::Other);
    };
    let logical_type = fields[field_id].logical_type();
    let family = if logical_type.is_nested() {
        TypeFamily::Json
    } else {
        TypeFamily::from_data_type(&fields.data_type(field_id))
    };
    (logical_type.to_string(), family)
}

/// Formats `columns` for `left_value` or `right_value`, as a map from name to declared type.
pub fn format_column_types(columns: &[ColumnType]) -> Value {
    columns.iter().map(|column| (column.name.clone(), column.declared.clone())).collect()
}

/// The reason that a pair of columns is incompatible.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Incompatibility {
    Missing,
    Extra,
    Undeclared,
    DifferentType,
    DifferentFamily,
    Narrower,
}

impl Incompatibility {
    /// The text that follows the column's name in [`Mismatch::what`].
    fn as_str(self) -> &'static str {
        match self {
            Self::Missing => "is missing",
            Self::Extra => "is extra",
            Self::Undeclared => "has no declared type",
            Self::DifferentType => "is another type",
            Self::DifferentFamily => "is of another family",
            Self::Narrower => "is narrower on the right",
        }
    }

    fn to_mismatch(
        self,
        name: &str,
        left: Option<&ColumnType>,
        right: Option<&ColumnType>,
    ) -> Mismatch {
        let format_type = |column: Option<&ColumnType>| match column {
            Some(column) if !column.declared.is_empty() => column.declared.as_str().into(),
            _ => Value::Null,
        };
        Mismatch {
            group: Default::default(),
            what: format!("{name} {}", self.as_str()),
            left: format_type(left),
            right: format_type(right),
        }
    }
}

/// Pairs the columns by name, under the `map` and `ignore` of `options`, and compares their types.
pub fn compare_types(
    left_columns: &[ColumnType],
    right_columns: &[ColumnType],
    options: &DiffOptions,
) -> ComparisonOutcome {
    let is_ignored = |name: &str| options.ignore.iter().any(|ignored| is_same_name(ignored, name));
    let get_right_name = |left: &ColumnType| {
        let mapping = options.map.iter().find(|(name, _)| is_same_name(name, &left.name));
        mapping.map_or(&left.name, |(_, right_name)| right_name).clone()
    };

    let mut outcome = ComparisonOutcome::default();
    let mut compared_count = 0;
    for left in left_columns {
        let right_name = get_right_name(left);
        if is_ignored(&left.name) || is_ignored(&right_name) {
            continue;
        }
        compared_count += 1;

        let right = right_columns.iter().find(|right| is_same_name(&right.name, &right_name));
        let incompatibility = match right {
            Some(right) => find_incompatibility(left, right),
            None => Some(Incompatibility::Missing),
        };
        let Some(incompatibility) = incompatibility else { continue };
        if outcome.mismatches.is_empty() {
            outcome.first_mismatch_detail =
                right.and_then(|right| describe_capacity_mismatch(left, right));
        }
        outcome.mismatches.push(incompatibility.to_mismatch(&left.name, Some(left), right));
    }

    for right in right_columns {
        let is_paired =
            left_columns.iter().any(|left| is_same_name(&get_right_name(left), &right.name));
        if !is_paired && !is_ignored(&right.name) {
            outcome.mismatches.push(Incompatibility::Extra.to_mismatch(
                &right.name,
                None,
                Some(right),
            ));
        }
    }

    if compared_count == 0 {
        outcome.failures.push("no column is left to compare; check `ignore`".to_owned());
    }
    outcome.success_message = format!("{} agreed", format_count(compared_count, "column"));
    outcome
}

fn is_same_name(name: &str, other_name: &str) -> bool {
    normalize_column_name(name) == normalize_column_name(other_name)
}

/// Returns the reason that the type `right` cannot represent every value of the type `left`.
fn find_incompatibility(left: &ColumnType, right: &ColumnType) -> Option<Incompatibility> {
    use TypeFamily::*;

    if left.declared.is_empty() || right.declared.is_empty() {
        return Some(Incompatibility::Undeclared);
    }
    let is_wide_enough = match (left.family, right.family) {
        (
            Exact { scale, magnitude_bits, is_signed },
            Exact { scale: right_scale, magnitude_bits: right_bits, is_signed: is_right_signed },
        ) => {
            right_scale >= scale && right_bits >= magnitude_bits && (is_right_signed || !is_signed)
        }
        (Year, Exact { scale, magnitude_bits, .. }) => scale >= 0 && magnitude_bits >= 12.0,
        (IntegerBool, Exact { scale, magnitude_bits, .. }) => scale >= 0 && magnitude_bits >= 1.0,
        (Exact { scale, magnitude_bits, .. }, IntOrFloat) => {
            let fits_integer = scale <= 0 && magnitude_bits <= 63.0;
            fits_integer || magnitude_bits + scale as f32 * LOG2_10 < MAX_FLOAT_DECIMAL_BITS
        }
        (IntOrFloat, Exact { .. }) => right.family == TypeFamily::NUMERIC,
        (Bool | IntegerBool, Bool | IntegerBool)
        | (Float32, Float64)
        | (Date, Timestamp { .. })
        | (Array, Json) => true,
        (Float64, Float32)
        | (Timestamp { .. }, Date)
        | (Text { .. }, Enum { .. })
        | (Exact { .. }, IntegerBool) => false,
        (Enum { .. }, Enum { .. }) | (Array, Array) | (Other, Other) => {
            let is_same_type = left.declared.eq_ignore_ascii_case(&right.declared);
            return (!is_same_type).then_some(Incompatibility::DifferentType);
        }
        (Text { max_length: left_length, .. }, Text { mut max_length, .. }) => {
            // A character takes up to four bytes.
            if max_length < usize::MAX && right.has_length_in_bytes() && !left.has_length_in_bytes()
            {
                max_length /= 4;
            }
            let has_all_characters =
                right.character_set().is_none() || right.character_set() == left.character_set();
            max_length >= left_length && has_all_characters
        }
        (Binary { max_length: left_length }, Binary { max_length }) => max_length >= left_length,
        (Enum { .. }, Text { max_length, .. }) => {
            left.list_enum_labels().iter().all(|label| label.chars().count() <= max_length)
        }
        (Uuid, Text { max_length, .. }) => max_length >= UUID_LENGTH,
        (Json, Text { max_length, .. }) => max_length == usize::MAX,
        // No supported database stores more than microseconds.
        (Time { precision: left_precision }, Time { precision })
        | (Timestamp { precision: left_precision, .. }, Timestamp { precision, .. }) => {
            precision >= left_precision.min(6)
        }
        _ if left.family == right.family => true,
        _ => return Some(Incompatibility::DifferentFamily),
    };
    (!is_wide_enough).then_some(Incompatibility::Narrower)
}

/// Explains the difference between two incompatible types that their engines name alike.
fn describe_capacity_mismatch(left: &ColumnType, right: &ColumnType) -> Option<String> {
    if left.declared != right.declared {
        return None;
    }
    Some(format!(
        "column `{}` is {} on the left and {} on the right",
        left.name,
        describe_capacity(left.family)?,
        describe_capacity(right.family)?
    ))
}

fn describe_capacity(family: TypeFamily) -> Option<String> {
    let description = match family {
        TypeFamily::Exact { .. } if family == TypeFamily::NUMERIC => "unbounded".to_owned(),
        TypeFamily::Exact { scale: 0, magnitude_bits, is_signed }
            if magnitude_bits.fract() == 0.0 =>
        {
            format!("{}-bit", magnitude_bits as u32 + u32::from(is_signed))
        }
        TypeFamily::Exact { scale, magnitude_bits, .. } => {
            format!("limited to {} digits", (magnitude_bits / LOG2_10).round() as i32 + scale)
        }
        TypeFamily::Float32 => "32-bit".to_owned(),
        TypeFamily::Float64 | TypeFamily::IntOrFloat => "64-bit".to_owned(),
        TypeFamily::Text { max_length, .. } | TypeFamily::Binary { max_length } => match max_length
        {
            usize::MAX => "unbounded".to_owned(),
            _ => format!("limited to a length of {max_length}"),
        },
        TypeFamily::Time { precision } | TypeFamily::Timestamp { precision, .. } => {
            format!("limited to {precision} fractional digits")
        }
        _ => return None,
    };
    Some(description)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_column(declared: &str, family: TypeFamily) -> [ColumnType; 1] {
        [ColumnType { name: "id".to_owned(), declared: declared.to_owned(), family }]
    }

    #[test]
    fn types_with_equal_names_are_explained_by_width() {
        let left = create_column("integer", TypeFamily::signed_integer(64));
        let right = create_column("integer", TypeFamily::signed_integer(32));

        let outcome = compare_types(&left, &right, &DiffOptions::default());

        assert_eq!(outcome.mismatches[0].what, "id is narrower on the right");
        assert_eq!(
            outcome.first_mismatch_detail.as_deref(),
            Some("column `id` is 64-bit on the left and 32-bit on the right")
        );
    }

    #[test]
    fn enum_label_with_a_quote_needs_its_full_length() {
        let left = create_column("enum('it''s')", TypeFamily::Enum { has_numeric_labels: false });
        let count_mismatches = |max_length| {
            let right = create_column("varchar", TypeFamily::Text { max_length, is_padded: false });
            compare_types(&left, &right, &DiffOptions::default()).mismatches.len()
        };

        assert_eq!(count_mismatches(3), 1);
        assert_eq!(count_mismatches(4), 0);
    }
}
