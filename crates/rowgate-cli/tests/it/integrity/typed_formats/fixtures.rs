//! Builds typed files, with the libraries' own writers or byte by byte.

use std::{fs::File, path::PathBuf, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch},
    ipc::writer::StreamWriter,
};
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    data_type::DataType as ParquetType,
    file::{
        properties::WriterProperties,
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    schema::types::Type,
};
use serde_json::{Value, json};

use crate::harness::TestDirectory;

pub const WRITABLE_FORMATS: [&str; 9] =
    ["csv", "csv.gz", "tsv", "jsonl", "json", "parquet", "avro", "arrows", "xlsx"];
const AVRO_MARKER: [u8; 16] = [7; 16];

pub fn get_path(directory: &TestDirectory, name: &str) -> PathBuf {
    directory.path().join(name)
}

/// Writes the JSON Lines `records` to `location` in the format of its extension, under `contract`.
pub fn convert_records(directory: &TestDirectory, contract: &str, records: &str, location: &str) {
    if !location.contains("://") {
        directory.write_file(location, "");
    }

    directory.write_file("fixture.yaml", contract);
    directory.write_file("fixture.jsonl", records);
    directory
        .run(&format!("check fixture.jsonl -c fixture.yaml --out {location}"))
        .assert_exit(0, "");
}

/// The clean records of `input` under `c.yaml`, as one JSON array.
#[track_caller]
pub fn read_records(directory: &TestDirectory, input: &str) -> Value {
    let text = directory.read_clean_records(input);
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

pub fn build_batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn write_parquet(directory: &TestDirectory, name: &str, batch: &RecordBatch) {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    directory.write_file(name, writer.into_inner().unwrap());
}

/// The first batch of a Parquet file, as the library reads it.
pub fn read_parquet(directory: &TestDirectory, name: &str) -> RecordBatch {
    let file = File::open(get_path(directory, name)).unwrap();
    let builder = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    builder.build().unwrap().next().unwrap().unwrap()
}

pub fn write_arrow_stream(directory: &TestDirectory, name: &str, batch: &RecordBatch) {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    writer.write(batch).unwrap();
    directory.write_file(name, writer.into_inner().unwrap());
}

pub type RowGroupWriter<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

/// A Parquet file with one row group, for a `schema` that has no Arrow equivalent.
pub fn build_raw_parquet(
    schema: Type,
    properties: WriterProperties,
    write_columns: impl FnOnce(&mut RowGroupWriter<'_>),
) -> Vec<u8> {
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let mut row_group = writer.next_row_group().unwrap();
    write_columns(&mut row_group);
    row_group.close().unwrap();
    writer.into_inner().unwrap()
}

/// Writes the next column, which must be `required`.
pub fn write_column<T: ParquetType>(row_group: &mut RowGroupWriter<'_>, values: &[T::T]) {
    let mut column = row_group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
}

/// A zigzag varint, as Avro and Thrift's compact protocol write integers.
pub fn encode_long(value: i64) -> Vec<u8> {
    let mut zigzag = (value << 1 ^ value >> 63) as u64;
    let mut bytes = Vec::new();
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }

    bytes.push(zigzag as u8);
    bytes
}

pub fn encode_bytes(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&encode_long(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

pub fn build_avro_schema(fields: Value) -> String {
    json!({"type": "record", "name": "row", "fields": fields}).to_string()
}

/// An Avro container file. Each block is a record count, and data that is already compressed.
pub fn build_avro(fields: Value, codec: &str, blocks: &[(i64, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = b"Obj\x01\x04".to_vec();
    for text in ["avro.schema", &build_avro_schema(fields), "avro.codec", codec] {
        bytes.extend(encode_bytes(text));
    }

    bytes.push(0);
    bytes.extend(AVRO_MARKER);

    for (record_count, data) in blocks {
        bytes.extend(encode_long(*record_count));
        bytes.extend(encode_bytes(data));
        bytes.extend(AVRO_MARKER);
    }

    bytes
}
