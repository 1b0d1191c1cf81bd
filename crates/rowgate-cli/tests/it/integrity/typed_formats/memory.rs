//! Decompression bombs and wide outputs either succeed within the memory limit or are refused.

use std::{process::Command, sync::Arc};

use arrow::{
    array::*,
    buffer::OffsetBuffer,
    datatypes::{DataType, Field, Int64Type},
    ipc::{
        CompressionType,
        writer::{IpcWriteOptions, StreamWriter},
    },
};
use parquet::{
    arrow::ArrowWriter,
    basic::Encoding,
    data_type::{ByteArray, ByteArrayType},
    file::properties::{EnabledStatistics, WriterProperties},
    schema::parser::parse_message_type,
};
use serde_json::json;

use super::fixtures::*;
use crate::harness::{BINARY, CommandOutput, TestDirectory, run_command};

const MIB: usize = 1 << 20;
/// A limit that inputs small enough for a debug build exceed if memory use is unbounded.
const TIGHT_LIMIT_MIB: usize = 384;
const OVERSIZED_RECORD: &str = "a record is larger than the limit of 64 MiB";
const OVERSIZED_BLOCK: &str = "a block of records is larger than 96 MiB";

/// Checks under `--memory 256MB`, with 1 GiB of writable address space.
fn check_with_memory_limit(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    check_within_address_space(directory, 1_024, arguments)
}

fn check_within_address_space(
    directory: &TestDirectory,
    limit_mib: usize,
    arguments: &str,
) -> CommandOutput {
    let script = format!("ulimit -d {} && exec \"$@\"", limit_mib * 1_024);
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &script,
        "sh",
        BINARY,
        "check",
        "-c",
        "c.yaml",
        "--memory=256MB",
        "--threads=2",
    ]);
    run_command(
        command
            .args(arguments.split(' '))
            .env_remove("ROWGATE_STORE")
            .current_dir(directory.path()),
    )
}

fn create_directory() -> TestDirectory {
    TestDirectory::with_files(&[("c.yaml", "rules: [{dataset: count(*) > 0}]")])
}

/// `row_count` references to a value of 1 MiB, in a dictionary whose other values are empty.
fn build_shared_values(row_count: usize) -> ArrayRef {
    let large_value = vec![b'x'; MIB];
    let values = std::iter::once(&large_value[..]).chain(std::iter::repeat_n(&[][..], 2_000));
    let keys = Int32Array::from(vec![0; row_count]);
    Arc::new(DictionaryArray::new(keys, Arc::new(BinaryArray::from_iter_values(values))))
}

fn wrap_in_one_list(items: ArrayRef) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(ListArray::new(item, OffsetBuffer::from_lengths([items.len()]), items, None))
}

/// Writes no size statistics, like older writers.
fn write_dictionary_parquet(directory: &TestDirectory, array: ArrayRef) {
    let batch = build_batch(vec![("v", array)]);
    let properties = WriterProperties::builder()
        .set_dictionary_page_size_limit(4 * MIB)
        .set_statistics_enabled(EnabledStatistics::None);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    directory.write_file("in.parquet", writer.into_inner().unwrap());
}

#[test]
fn parquet_rows_that_share_a_large_dictionary_value_are_read() {
    let directory = create_directory();
    write_dictionary_parquet(&directory, build_shared_values(1_500));
    check_with_memory_limit(&directory, "in.parquet").assert_exit(0, "1,500 records, all valid");
}

#[test]
fn parquet_rows_that_share_a_large_prefix_are_read() {
    let directory = create_directory();
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::DELTA_BYTE_ARRAY)
        .set_data_page_size_limit(4 * MIB)
        .set_statistics_enabled(EnabledStatistics::None);
    let schema = parse_message_type("message m { required binary v; }").unwrap();
    let values = vec![ByteArray::from(vec![b'x'; MIB]); 1_200];
    let bytes = build_raw_parquet(schema, properties.build(), |group| {
        write_column::<ByteArrayType>(group, &values)
    });
    directory.write_file("in.parquet", bytes);
    check_with_memory_limit(&directory, "in.parquet").assert_exit(0, "1,200 records, all valid");
}

#[test]
fn list_that_repeats_a_large_dictionary_value_is_refused() {
    let directory = create_directory();
    let list = wrap_in_one_list(build_shared_values(1_500));
    write_arrow_stream(&directory, "in.arrows", &build_batch(vec![("v", list.clone())]));
    write_dictionary_parquet(&directory, list);

    for input in ["in.parquet", "in.arrows"] {
        check_with_memory_limit(&directory, &format!("{input} --out out.jsonl"))
            .assert_exit(2, OVERSIZED_RECORD);
    }
}

#[test]
fn overlapping_list_views_are_measured_before_they_are_copied() {
    let directory = create_directory();
    let views = ListViewArray::new(
        Arc::new(Field::new_list_field(DataType::Int64, true)),
        vec![0; 20_000].into(),
        vec![20_000; 20_000].into(),
        Arc::new(Int64Array::from(vec![0; 20_000])),
        None,
    );
    write_arrow_stream(
        &directory,
        "in.arrows",
        &build_batch(vec![("v", wrap_in_one_list(Arc::new(views)))]),
    );
    check_with_memory_limit(&directory, "in.arrows").assert_exit(2, OVERSIZED_RECORD);
}

#[test]
fn compressed_arrow_message_is_measured_before_it_is_decompressed() {
    let directory = create_directory();
    let batch = build_batch(vec![("v", Arc::new(Int64Array::from(vec![0; 12_345])))]);
    let options =
        IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options).unwrap();
    writer.write(&batch).unwrap();

    let mut bytes = writer.into_inner().unwrap();
    directory.write_file("in.arrows", &bytes);
    check_with_memory_limit(&directory, "in.arrows").assert_exit(0, "12,345 records, all valid");

    let size_prefix = (8 * 12_345_i64).to_le_bytes();
    let offset = bytes.windows(8).rposition(|window| window == size_prefix).unwrap();
    bytes[offset..offset + 8].copy_from_slice(&(2_i64 << 30).to_le_bytes());
    directory.write_file("in.arrows", &bytes);
    check_with_memory_limit(&directory, "in.arrows").assert_exit(2, OVERSIZED_BLOCK);
}

/// A Zstandard frame of one Avro `bytes` value of `size_mib` MiB, made of run-length blocks.
fn compress_large_value(size_mib: usize) -> Vec<u8> {
    const RUN_BYTES: usize = 128 << 10;
    let block_header = |size: usize, flags: usize| (size << 3 | flags).to_le_bytes()[..3].to_vec();
    let length = encode_long((size_mib * MIB) as i64);
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0x50];
    frame.extend(block_header(length.len(), 0));
    frame.extend(length);

    for _ in 0..size_mib * MIB / RUN_BYTES {
        frame.extend(block_header(RUN_BYTES, 2));
        frame.push(b'x');
    }

    frame.extend(block_header(0, 1));
    frame
}

#[test]
fn avro_batches_and_blocks_are_bounded_by_their_decompressed_size() {
    let directory = create_directory();
    let fields = json!([{"name": "v", "type": "bytes"}]);
    let blocks = vec![(1, compress_large_value(1)); 1_200];
    directory.write_file("many.avro", build_avro(fields.clone(), "zstandard", &blocks));
    directory.write_file(
        "one.avro",
        build_avro(fields, "zstandard", &[(1, compress_large_value(1_500))]),
    );
    check_with_memory_limit(&directory, "many.avro").assert_exit(0, "1,200 records, all valid");
    check_with_memory_limit(&directory, "one.avro").assert_exit(2, OVERSIZED_BLOCK);
}

#[test]
fn fifteen_thousand_columns_are_written_to_parquet() {
    let directory = create_directory();
    let names: Vec<_> = (0..15_000).map(|index| format!("k{index}")).collect();
    let values: Vec<_> = (0..15_000).map(|index| index.to_string()).collect();
    directory.write_file("in.csv", names.join(",") + "\n" + &(values.join(",") + "\n").repeat(80));
    check_within_address_space(&directory, TIGHT_LIMIT_MIB, "in.csv --out out.parquet")
        .assert_exit(0, "80 records, all valid");

    let batch = read_parquet(&directory, "out.parquet");
    assert_eq!(batch.num_rows(), 80);
    assert_eq!(batch.num_columns(), 15_000);
    assert_eq!(batch["k14999"].as_string::<i32>().value(79), "14999");
}

/// Builds JSON Lines in which each record has a distinct key.
fn build_sparse_records(record_count: usize) -> String {
    (0..record_count).map(|index| format!("{{\"id\":{index},\"k{index}\":{index}}}\n")).collect()
}

#[test]
fn sparse_keys_keep_their_rows_and_columns() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {id: {type: int, min: 1500}}")]);
    directory.write_file("in.jsonl", build_sparse_records(3_000));
    check_with_memory_limit(
        &directory,
        "in.jsonl --threshold 0 --out out.parquet --rejects rejects.parquet",
    )
    .assert_exit(0, "1,500 valid, 1,500 invalid");

    let clean = read_parquet(&directory, "out.parquet");
    let rejects = read_parquet(&directory, "rejects.parquet");
    assert_eq!(clean.num_columns(), 1_501);
    assert_eq!(rejects.num_columns(), 1_503);

    for row in 0..clean.num_rows() {
        assert_eq!(clean["id"].as_primitive::<Int64Type>().value(row), 1_500 + row as i64);
        assert!(rejects["error_reason"].as_string::<i32>().value(row).contains("below"));

        for (batch, index) in [(&clean, 1_500 + row), (&rejects, row)] {
            let column = batch.column(row + 1).as_string::<i32>();
            assert_eq!(*batch.schema_ref().field(row + 1).name(), format!("k{index}"));
            assert_eq!(column.value(row), &*index.to_string());
            assert_eq!(column.null_count(), batch.num_rows() - 1);
        }
    }
}

#[test]
fn sparse_keys_take_no_memory_for_their_absent_values() {
    let directory = create_directory();
    directory.write_file("in.jsonl", build_sparse_records(7_000));
    check_within_address_space(&directory, TIGHT_LIMIT_MIB, "in.jsonl --out out.parquet")
        .assert_exit(0, "wrote 7,000 clean records");
}
