//! The types of an output's columns, where its inputs differ or the format is narrower.

use std::sync::Arc;

use arrow::{
    array::*,
    datatypes::{DataType, Field, Int32Type, Int64Type, TimeUnit},
};
use serde_json::json;

use super::fixtures::*;
use crate::harness::TestDirectory;

fn write_two_files(first: ArrayRef, second: ArrayRef) -> TestDirectory {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: {}}")]);
    write_parquet(&directory, "in/a.parquet", &build_batch(vec![("v", first)]));
    write_parquet(&directory, "in/b.parquet", &build_batch(vec![("v", second)]));
    directory
}

#[test]
fn column_whose_files_differ_gets_their_common_type() {
    let decimals = |units, precision, scale| -> ArrayRef {
        Arc::new(
            Decimal128Array::from(vec![units]).with_precision_and_scale(precision, scale).unwrap(),
        )
    };
    let cases: Vec<(ArrayRef, ArrayRef, DataType, &str)> = vec![
        (
            Arc::new(Int32Array::from(vec![1])),
            Arc::new(Int64Array::from(vec![1 << 40])),
            DataType::Int64,
            "1,1099511627776",
        ),
        (
            Arc::new(Int8Array::from(vec![-1])),
            Arc::new(UInt64Array::from(vec![u64::MAX])),
            DataType::Decimal128(20, 0),
            "-1,18446744073709551615",
        ),
        (
            Arc::new(Float32Array::from(vec![0.1])),
            Arc::new(Float64Array::from(vec![0.2])),
            DataType::Float64,
            "0.1,0.2",
        ),
        (decimals(9_999, 4, 1), decimals(1, 3, 2), DataType::Decimal128(5, 2), "999.90,0.01"),
        (
            Arc::new(TimestampMillisecondArray::from(vec![1]).with_timezone("UTC")),
            Arc::new(TimestampMicrosecondArray::from(vec![1]).with_timezone("UTC")),
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            r#""1970-01-01T00:00:00.001Z","1970-01-01T00:00:00.000001Z""#,
        ),
        (
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])])),
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(2)])])),
            DataType::new_list(DataType::Int64, true),
            "[1],[2]",
        ),
        // No number type holds both exactly.
        (
            Arc::new(Int64Array::from(vec![i64::MAX])),
            Arc::new(Float64Array::from(vec![0.5])),
            DataType::Utf8,
            r#""9223372036854775807","0.5""#,
        ),
    ];

    for (first, second, expected_type, expected_values) in cases {
        let directory = write_two_files(first, second);
        directory.run_check("in", &["--out", "out.parquet"]).assert_exit(0, "");
        assert_eq!(*read_parquet(&directory, "out.parquet").column(0).data_type(), expected_type);

        let records = read_records(&directory, "out.parquet");
        assert_eq!(format!("{},{}", records[0]["v"], records[1]["v"]), expected_values);
    }
}

#[test]
fn struct_gets_the_members_of_every_file() {
    let member = |name, array: ArrayRef| {
        (Arc::new(Field::new(name, array.data_type().clone(), false)), array)
    };
    let first = StructArray::from(vec![member("a", Arc::new(Int32Array::from(vec![1])))]);
    let second = StructArray::from(vec![
        member("b", Arc::new(BooleanArray::from(vec![true]))),
        member("a", Arc::new(Int64Array::from(vec![2]))),
    ]);
    let directory = write_two_files(Arc::new(first), Arc::new(second));
    directory.run_check("in", &["--out", "out.avro"]).assert_exit(0, "");

    let expected = json!([{"v": {"a": 1, "b": null}}, {"v": {"a": 2, "b": true}}]);
    assert_eq!(read_records(&directory, "out.avro"), expected);
}

#[test]
fn value_outside_the_common_type_fails_the_run() {
    let year_9999 = TimestampMillisecondArray::from(vec![253_402_214_400_000]);
    let directory =
        write_two_files(Arc::new(year_9999), Arc::new(TimestampNanosecondArray::from(vec![1])));
    directory
        .run_check("in", &["--out", "out.parquet"])
        .assert_exit(1, "column `v` has different types across inputs");
}

#[test]
fn avro_output_refuses_a_time_that_it_would_truncate() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: {}}")]);
    let times = Arc::new(Time64NanosecondArray::from(vec![1_001]));
    write_parquet(&directory, "in.parquet", &build_batch(vec![("v", times)]));
    directory
        .run_check("in.parquet", &["--out", "out.avro"])
        .assert_exit(1, "v has a time finer than");
}
