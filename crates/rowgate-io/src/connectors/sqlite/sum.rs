//! An exact `sum` aggregate. The built-in one overflows at 64 bits, rounds decimals, and reads
//! non-numeric text as zero.

use rowgate_core::types::sum::ExactSum;
use rusqlite::{
    Connection, Error, Result,
    functions::{Aggregate, Context, FunctionFlags},
    types::ValueRef,
};

/// The SQL name of the aggregate. It adds each float as its shortest decimal representation, and
/// returns the sum as text.
pub const EXACT_SUM: &str = "rowgate_sum";

/// Defines [`EXACT_SUM`] on `connection`.
pub fn register_exact_sum(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_aggregate_function(EXACT_SUM, 1, flags, ExactSumAggregate)
}

/// Its state is `None` until the first non-null value, so that the sum of no values is null.
struct ExactSumAggregate;

impl Aggregate<Option<ExactSum>, Option<String>> for ExactSumAggregate {
    fn init(&self, _: &mut Context<'_>) -> Result<Option<ExactSum>> {
        Ok(None)
    }

    fn step(&self, context: &mut Context<'_>, sum: &mut Option<ExactSum>) -> Result<()> {
        let mut add_text = |text: &str| sum.get_or_insert_default().add_text(text);
        let added = match context.get_raw(0) {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(integer) => add_text(itoa::Buffer::new().format(integer)),
            ValueRef::Real(float) => add_text(zmij::Buffer::new().format(float)),
            other => other.as_str().ok().and_then(add_text),
        };
        added.ok_or_else(|| {
            let message = "the argument of sum() or avg() has a value that is not a number; \
                exclude such rows with `where`";
            Error::UserFunctionError(message.into())
        })
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        sum: Option<Option<ExactSum>>,
    ) -> Result<Option<String>> {
        Ok(sum.flatten().map(|sum| sum.finish().normalized().to_plain_string()))
    }
}
