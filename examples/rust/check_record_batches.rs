//! Checks an Arrow `RecordBatchReader` against a contract, and reads the outputs as Arrow batches.
//!
//! Run it with `cargo run --example check_record_batches`.

use std::{error::Error, sync::Arc};

use rowgate::{
    Check, CheckResult, CheckTables, Loader,
    arrow::{
        array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchIterator, StringArray},
        compute::cast,
        datatypes::DataType,
        error::ArrowError,
    },
};

const CONTRACT: &str = r#"
name: orders
fields:
  id: {type: int, required: true, unique: true}
  price: {type: "decimal(10,2)", required: true, min: 0}
threshold: 0.5
"#;

fn build_batch(ids: Vec<i64>, prices: Vec<&str>) -> Result<RecordBatch, ArrowError> {
    let ids: ArrayRef = Arc::new(Int64Array::from(ids));
    let prices: ArrayRef = Arc::new(StringArray::from(prices));
    RecordBatch::try_from_iter([("id", ids), ("price", prices)])
}

fn check_orders() -> Result<(CheckResult, CheckTables), Box<dyn Error>> {
    // Any `RecordBatchReader` works, such as a Parquet reader or the result of an ADBC query.
    let first_batch = build_batch(vec![1, 2, 3], vec!["9.99", "free", "20"])?;
    let second_batch = build_batch(vec![3, 4], vec!["5.00", "0.50"])?;
    let schema = first_batch.schema();
    let reader = RecordBatchIterator::new([Ok(first_batch), Ok(second_batch)], schema);

    let plan = Loader::default().compile_text(CONTRACT)?;
    Ok(Check::from_reader("orders", reader).run_to_arrow(&plan)?)
}

/// Returns the values of the column `name` in `batches`, as text.
fn read_column(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    name: &str,
) -> Result<Vec<String>, ArrowError> {
    let mut values = Vec::new();
    for batch in batches {
        let batch = batch?;
        let column = batch.column(batch.schema().index_of(name)?);
        let strings = cast(column, &DataType::Utf8)?;
        values.extend(strings.as_string::<i32>().iter().flatten().map(str::to_owned));
    }
    Ok(values)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (result, tables) = check_orders()?;
    let records = result.records;
    println!(
        "{}: {} of {} records are valid",
        result.status.as_str(),
        records.valid,
        records.total
    );

    for price in read_column(tables.clean.into_reader(), "price")? {
        println!("clean price: {price}");
    }
    for reason in read_column(tables.rejects.into_reader(), "error_reason")? {
        println!("rejected: {reason}");
    }
    Ok(())
}

#[test]
fn converts_valid_prices_and_rejects_duplicates_across_batches() -> Result<(), Box<dyn Error>> {
    let (result, tables) = check_orders()?;

    assert_eq!(result.status, rowgate::Status::Passed);
    assert_eq!(tables.clean.schema.field(1).data_type(), &DataType::Decimal128(10, 2));
    assert_eq!(read_column(tables.clean.into_reader(), "price")?, ["9.99", "20.00", "0.50"]);
    assert_eq!(
        read_column(tables.rejects.into_reader(), "error_reason")?,
        ["price not convertible to decimal(10,2)", "duplicate id"]
    );
    assert_eq!(
        read_column(tables.valid.into_reader(), "valid")?,
        ["true", "false", "true", "false", "true"]
    );
    Ok(())
}
