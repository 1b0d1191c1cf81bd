//! The SQL form of a rule, for running it in a database.

use std::ops::RangeInclusive;

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, ident, lit};

use crate::{
    fields::{Field, FieldId, Fields},
    types::LogicalType,
};

/// A rule as a predicate over one row: true passes, false fails and null skips the row.
///
/// Each column is named by the path of a field, and contains its converted values in the type that
/// [`Fields::data_type`] returns.
#[derive(Debug, Clone, PartialEq)]
pub enum SqlForm {
    /// A predicate for which DataFusion produces the same result as the native evaluation on every row.
    Exact(Expr),
    /// The user's own predicate, before the rewrite that implements Rowgate's SQL semantics, such as
    /// checked arithmetic and exact division. A dialect must translate only operators that it
    /// evaluates identically.
    AsWritten(Expr),
    /// The reason why no predicate is equivalent to the rule.
    Unsupported(&'static str),
}

impl SqlForm {
    pub(super) const UNTYPED: Self = Self::Unsupported("the field has no declared type");
    pub(super) const UNTYPED_ITEMS: Self =
        Self::Unsupported("a list without `items` is stored as JSON text");
    pub(super) const CROSS_ROW: Self =
        Self::Unsupported("the result for a row depends on the rows before it");
    pub(super) const AGGREGATE: Self =
        Self::Unsupported("the rule aggregates the rows that pass every other rule");
    pub(super) const SCHEMA: Self = Self::Unsupported("SQL has no schema validator");
}

/// The column that a constraint's SQL form reads.
pub(crate) struct SqlColumn<'a> {
    pub field: &'a Field,
    fields: &'a Fields,
}

impl<'a> SqlColumn<'a> {
    pub fn new(fields: &'a Fields, field_id: FieldId) -> Self {
        Self { field: &fields[field_id], fields }
    }

    pub fn expr(&self) -> Expr {
        ident(&self.field.path)
    }

    /// Returns the column of the object that contains the field.
    pub fn parent_expr(&self) -> Option<Expr> {
        self.field.parent.map(|parent_id| ident(&self.fields[parent_id].path))
    }

    /// Returns the number of characters of a string or items of a list, or why SQL cannot count them.
    pub fn length_expr(&self) -> Result<Expr, SqlForm> {
        let function = match self.field.logical_type() {
            LogicalType::String => datafusion_functions::unicode::character_length(),
            LogicalType::List if self.field.children.is_empty() => {
                return Err(SqlForm::UNTYPED_ITEMS);
            }
            LogicalType::List => datafusion_functions_nested::length::array_length_udf(),
            _ => return Err(SqlForm::UNTYPED),
        };
        Ok(function.call(vec![self.expr()]))
    }

    /// Returns the values that the column of an exact type can hold, in the type's smallest unit.
    pub fn unscaled_range(&self) -> RangeInclusive<i128> {
        match self.field.logical_type() {
            LogicalType::Decimal { precision, .. } => {
                let max = 10i128.pow(precision.into()) - 1;
                -max..=max
            }
            LogicalType::Bool => 0..=1,
            LogicalType::Date => i32::MIN.into()..=i32::MAX.into(),
            _ => i64::MIN.into()..=i64::MAX.into(),
        }
    }

    /// Builds a literal of the column's exact type. `units` must be within [`Self::unscaled_range`].
    pub fn build_literal(&self, units: i128) -> Expr {
        debug_assert!(self.unscaled_range().contains(&units));
        lit(match self.field.logical_type() {
            LogicalType::Decimal { precision, scale } => {
                ScalarValue::Decimal128(Some(units), precision, scale as i8)
            }
            LogicalType::Bool => ScalarValue::Boolean(Some(units != 0)),
            LogicalType::Date => ScalarValue::Date32(Some(units as i32)),
            LogicalType::Time => ScalarValue::Time64Microsecond(Some(units as i64)),
            LogicalType::Timestamp => {
                let zone = self.field.conversion.zone.name.as_str();
                ScalarValue::TimestampMicrosecond(Some(units as i64), Some(zone.into()))
            }
            _ => ScalarValue::Int64(Some(units as i64)),
        })
    }
}
