//! Every Arrow, Avro and Parquet type maps to a value explicitly, or is refused.

use std::{fs::File, sync::Arc, time::Duration};

use arrow::{
    array::*,
    datatypes::{DataType, Field, Int32Type, IntervalDayTime, IntervalMonthDayNano, Schema},
};
use parquet::{
    basic::{LogicalType, Repetition},
    data_type::{ByteArrayType, FixedLenByteArrayType, Int64Type, Int96, Int96Type},
    file::{
        metadata::{ParquetMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter},
        properties::{EnabledStatistics, WriterProperties},
    },
    schema::{parser::parse_message_type, types::Type},
};
use rdkafka::{
    ClientConfig,
    mocking::MockCluster,
    producer::{BaseProducer, BaseRecord, Producer},
};
use serde_json::{Value, json};

use super::fixtures::*;
use crate::{harness::TestDirectory, web::start_http_server};

const UUID: &str = "01020304-0506-0708-090a-0b0c0d0e0f10";
const UUID_BYTES: [u8; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];

/// Asserts that `input` reads as `expected`, and so does its copy in each typed format.
fn assert_values_round_trip(directory: &TestDirectory, input: &str, expected: &Value) {
    assert_eq!(read_records(directory, input), *expected, "{input}");

    for output in ["out.parquet", "out.avro", "out.arrows"] {
        directory.run_check(input, &["--out", output]).assert_exit(0, "");
        assert_eq!(read_records(directory, output), *expected, "{input} as {output}");
    }
}

#[test]
fn avro_union_is_the_value_of_its_branch() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: {}}")]);
    let union = json!(["null", "long", "string"]);
    let fields = json!([{"name": "v", "type": union}, {"name": "items", "type": {"type": "array", "items": union}}]);
    let data = b"\x02\x0a\x06\x02\x0c\x04\x02x\x00\x00\x04\x08five\x00\x00\x00".to_vec();
    directory.write_file("in.avro", build_avro(fields, "null", &[(3, data)]));
    let expected = json!([{"v": 5, "items": [6, "x", null]}, {"v": "five", "items": []}, {"v": null, "items": []}]);
    assert_eq!(read_records(&directory, "in.avro"), expected);

    directory.run_check("in.avro", &["--out", "out.parquet"]).assert_exit(0, "");
    assert_eq!(
        read_records(&directory, "out.parquet")[0],
        json!({"v": "5", "items": ["6", "x", null]})
    );
    directory.write_file("c.yaml", "fields: {v: {type: int, max: 5}}");
    directory.run_check("in.avro", &[]).assert_exit(1, "2 valid, 1 invalid");
}

fn build_avro_uuid_record() -> (Value, Vec<u8>) {
    let uuid = json!({"type": "string", "logicalType": "uuid"});
    let fields = json!([
        {"name": "v", "type": uuid},
        {"name": "fixed", "type": {"type": "fixed", "name": "f", "size": 16, "logicalType": "uuid"}},
        {"name": "items", "type": {"type": "array", "items": uuid}},
        {"name": "entries", "type": {"type": "map", "values": uuid}},
        {"name": "inner", "type": {"type": "record", "name": "i", "fields": [{"name": "u", "type": ["null", uuid]}]}},
        {"name": "either", "type": ["long", uuid]},
    ]);
    let text = encode_bytes(UUID);
    let parts: [&[u8]; 10] = [
        &text,
        &UUID_BYTES,
        b"\x02",
        &text,
        b"\0\x02\x02k",
        &text,
        b"\0\x02",
        &text,
        b"\x02",
        &text,
    ];
    (fields, parts.concat())
}

fn get_expected_uuid_record() -> Value {
    json!([{"v": UUID, "fixed": UUID, "items": [UUID], "entries": {"k": UUID}, "inner": {"u": UUID}, "either": UUID}])
}

#[test]
fn avro_uuids_are_text_at_any_depth() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {v: {type: string, format: uuid}}")]);
    let (fields, record) = build_avro_uuid_record();
    directory.write_file("in.avro", build_avro(fields, "null", &[(1, record)]));
    assert_values_round_trip(&directory, "in.avro", &get_expected_uuid_record());
}

#[test]
fn uuids_from_a_schema_registry_are_text() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "fields: {v: {type: string, format: uuid}}")]);
    let (fields, record) = build_avro_uuid_record();
    let schema = json!({"schema": build_avro_schema(fields)});
    let registry = start_http_server(move |_| (200, String::new(), schema.clone()));
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("events", 1, 1).unwrap();

    let brokers = cluster.bootstrap_servers();
    let producer: BaseProducer =
        ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();
    let message = [&[0, 0, 0, 0, 1], &record[..]].concat();
    producer.send(BaseRecord::<(), _>::to("events").payload(&message)).unwrap();
    producer.flush(Duration::from_secs(60)).unwrap();

    let topic = format!("kafka://{brokers}/events?group=g&registry=http://{registry}");
    directory
        .run_check(&topic, &["--until-end", "--out=-?format=jsonl", "--rejects=rejects.jsonl"])
        .assert_exit(0, &get_expected_uuid_record()[0].to_string());
}

#[test]
fn parquet_uuids_are_text_at_any_depth() {
    let uuid_field = |name| {
        let metadata = [("ARROW:extension:name", "arrow.uuid")];
        Arc::new(Field::new(name, DataType::FixedSizeBinary(16), true).with_metadata(metadata))
    };
    let uuids: ArrayRef =
        Arc::new(FixedSizeBinaryArray::try_from_iter([UUID_BYTES].into_iter()).unwrap());
    let offsets = arrow::buffer::OffsetBuffer::from_lengths([1]);
    let items: ArrayRef =
        Arc::new(ListArray::new(uuid_field("item"), offsets, uuids.clone(), None));
    let inner: ArrayRef = Arc::new(StructArray::from(vec![(uuid_field("u"), uuids.clone())]));
    let schema = Schema::new(vec![
        uuid_field("v"),
        Field::new("items", items.data_type().clone(), true).into(),
        Field::new("inner", inner.data_type().clone(), true).into(),
    ]);
    let batch = RecordBatch::try_new(Arc::new(schema), vec![uuids, items, inner]).unwrap();
    let expected = json!([{"v": UUID, "items": [UUID], "inner": {"u": UUID}}]);

    for contract in [
        "fields: {v: {}}",
        "fields: {v: string, items: {type: list, items: string}, inner: {type: object, fields: {u: {}}}}",
    ] {
        let directory = TestDirectory::with_files(&[
            ("c.yaml", contract),
            ("in.jsonl", &expected[0].to_string()),
        ]);
        write_parquet(&directory, "in.parquet", &batch);
        assert_values_round_trip(&directory, "in.parquet", &expected);
        directory.run("diff in.parquet in.jsonl --key v").assert_exit(0, "");
        directory.write_file("upper.csv", format!("v\n{}\n", UUID.to_uppercase()));
        directory.run("diff in.parquet upper.csv --key v --ignore items,inner").assert_exit(0, "");
    }
}

#[test]
fn int96_is_an_instant_and_an_enum_is_text() {
    let directory =
        TestDirectory::with_files(&[("c.yaml", "timezone: Europe/Paris\nfields: {at: timestamp}")]);
    let schema =
        "message m { required int96 at; required group inner { required binary color (ENUM); } }";
    let nanos: u64 = 10 * 3_600 * 1_000_000_000;
    let julian_day = 2_461_223;
    let bytes =
        build_raw_parquet(parse_message_type(schema).unwrap(), Default::default(), |group| {
            write_column::<Int96Type>(
                group,
                &[Int96::from(vec![nanos as u32, (nanos >> 32) as u32, julian_day])],
            );
            write_column::<ByteArrayType>(group, &["red".into()]);
        });
    directory.write_file("in.parquet", bytes);
    let record = &read_records(&directory, "in.parquet")[0];
    let instant: jiff::Timestamp = record["at"].as_str().unwrap().parse().unwrap();
    assert_eq!(instant.to_string(), "2026-07-01T10:00:00Z");
    assert_eq!(record["inner"], json!({"color": "red"}));
}

fn build_variant_file() -> Vec<u8> {
    let parts = parse_message_type(
        "message m { required int64 id; required binary metadata; required binary value; }",
    )
    .unwrap();
    let variant = Type::group_type_builder("payload")
        .with_repetition(Repetition::REQUIRED)
        .with_logical_type(Some(LogicalType::variant(Some(1))))
        .with_fields(parts.get_fields()[1..].to_vec());
    let fields = vec![parts.get_fields()[0].clone(), Arc::new(variant.build().unwrap())];
    let schema = Type::group_type_builder("m").with_fields(fields).build().unwrap();
    build_raw_parquet(schema, Default::default(), |group| {
        write_column::<Int64Type>(group, &[1]);
        write_column::<ByteArrayType>(group, &[vec![1, 0, 0].into()]);
        write_column::<ByteArrayType>(group, &[vec![12, 5].into()]);
    })
}

/// Builds a file with an interval of one month, which the `parquet` crate reads as zero.
fn build_interval_file() -> Vec<u8> {
    let schema =
        "message m { required int64 id; required fixed_len_byte_array(12) payload (INTERVAL); }";
    build_raw_parquet(parse_message_type(schema).unwrap(), Default::default(), |group| {
        write_column::<Int64Type>(group, &[1]);
        write_column::<FixedLenByteArrayType>(
            group,
            &[vec![1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0].into()],
        );
    })
}

#[test]
fn unsupported_type_is_an_error_only_if_the_job_needs_its_column() {
    for (type_name, bytes) in
        [("VARIANT", build_variant_file()), ("INTERVAL", build_interval_file())]
    {
        let directory = TestDirectory::with_files(&[
            ("c.yaml", "unknown_fields: drop\nfields: {id: int}"),
            ("keep.yaml", "fields: {id: int}"),
            ("reject.yaml", "unknown_fields: reject\nfields: {id: int}"),
            ("declared.yaml", "fields: {payload: {}}"),
            (
                "references.yaml",
                "fields: {id: int}\nrules:\n- references: {fields: [id], in: in.parquet}",
            ),
            ("in.csv", "id\n1\n"),
        ]);
        directory.write_file("in.parquet", bytes);

        for arguments in [
            "check in.parquet -c declared.yaml",
            "check in.parquet -c keep.yaml --out out.jsonl",
            "check in.parquet -c c.yaml --rejects rejects.jsonl",
            "diff in.parquet in.parquet --key id",
            "infer in.parquet",
        ] {
            directory
                .run(arguments)
                .assert_exit(2, &format!("column `payload` has the type {type_name}"));
        }

        directory.run("check in.csv -c references.yaml").assert_exit(0, "1 record, all valid");
        assert_eq!(read_records(&directory, "in.parquet"), json!([{"id": 1}]));
        directory.run("check in.parquet -c keep.yaml").assert_exit(0, "1 record, all valid");
        directory.run("check in.parquet -c reject.yaml").assert_exit(1, "unknown field payload");
        directory
            .run("diff in.parquet in.csv --key id --ignore payload")
            .assert_exit(0, "1 row matched");

        for (columns, status, expected) in [("id", 0, r#"[{"id":1}]"#), ("*", 2, type_name)] {
            let config =
                json!({"query": format!("select {columns} from t"), "tables": {"t": "in.parquet"}});
            directory.write_file(
                "p.json",
                json!({"stages": [{"id": "query", "component": "sql", "config": config}]})
                    .to_string(),
            );
            directory.run("run p.json").assert_exit(status, expected);
        }
    }
}

/// A file whose only page holds `value`, and the CRC-32 of a page that holds 5.
fn build_checksummed_file(directory: &TestDirectory, value: i64) -> Vec<u8> {
    const CRC_OF_FIVE: u32 = 0x2dc2_d10d;
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    let schema = parse_message_type("message m { required int64 v; }").unwrap();
    let original = build_raw_parquet(schema, properties.build(), |group| {
        write_column::<Int64Type>(group, &[value])
    });
    directory.write_file("original.parquet", &original);
    let file = File::open(get_path(directory, "original.parquet")).unwrap();
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let group = metadata.row_group(0);
    let page_end = 4 + group.column(0).compressed_size() as usize;

    // The library writes no checksums. Insert field 4 of the page header between fields 3 and 5.
    assert_eq!(original[4..11], [0x15, 0, 0x15, 16, 0x15, 16, 0x2c]);

    let crc = encode_long((CRC_OF_FIVE as i32).into());
    let mut bytes = [&original[..10], &[0x15], &crc, &[0x1c], &original[11..page_end]].concat();
    let column =
        group.column(0).clone().into_builder().set_total_compressed_size(bytes.len() as i64 - 4);
    let group = group.clone().into_builder().set_column_metadata(vec![column.build().unwrap()]);
    let metadata = ParquetMetaDataBuilder::new(metadata.file_metadata().clone())
        .add_row_group(group.build().unwrap());
    ParquetMetaDataWriter::new(&mut bytes, &metadata.build()).finish().unwrap();
    bytes
}

#[test]
fn page_checksum_is_verified() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: int}")]);
    directory.write_file("intact.parquet", build_checksummed_file(&directory, 5));
    directory.write_file("corrupt.parquet", build_checksummed_file(&directory, 7));
    assert_eq!(read_records(&directory, "intact.parquet"), json!([{"v": 5}]));
    directory.run_check("corrupt.parquet", &[]).assert_exit(2, "checksum");
}

#[test]
fn avro_block_must_hold_the_records_that_it_declares() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: int}")]);

    for (block, expected) in [
        ((2, Vec::new()), "a record that its block declares cannot be decoded"),
        ((1, vec![2, 4]), "a block has data after the records that it declares"),
    ] {
        let fields = json!([{"name": "v", "type": "long"}]);
        directory.write_file("in.avro", build_avro(fields, "null", &[(1, encode_long(5)), block]));
        directory.run_check("in.avro", &[]).assert_exit(2, expected);
    }
}

#[test]
fn snappy_block_is_verified_by_its_checksum() {
    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {v: int}")]);
    // One literal byte, and the CRC-32 of the byte 10, which encodes 5.
    let build_file = |byte| {
        let block = vec![1, 0, byte, 0x32, 0xd7, 0x06, 0x93];
        build_avro(json!([{"name": "v", "type": "long"}]), "snappy", &[(1, block)])
    };
    directory.write_file("intact.avro", build_file(10));
    directory.write_file("corrupt.avro", build_file(14));
    assert_eq!(read_records(&directory, "intact.avro"), json!([{"v": 5}]));
    directory.run_check("corrupt.avro", &[]).assert_exit(2, "does not match its checksum");
}

#[test]
fn rare_arrow_types_keep_their_values_in_every_output() {
    let list_view = ListViewArray::new(
        Arc::new(Field::new_list_field(DataType::Int32, true)),
        vec![1].into(),
        vec![2].into(),
        Arc::new(Int32Array::from(vec![1, 2, 3])),
        None,
    );
    let runs =
        RunArray::<Int32Type>::try_new(&Int32Array::from(vec![1]), &Int64Array::from(vec![5]))
            .unwrap();
    let dictionary =
        DictionaryArray::new(Int8Array::from(vec![1]), Arc::new(Int64Array::from(vec![6, 7])));
    let cases: Vec<(&str, ArrayRef, Value)> = vec![
        ("runs", Arc::new(runs), json!(5)),
        ("dictionary", Arc::new(dictionary), json!(7)),
        ("list_view", Arc::new(list_view), json!([2, 3])),
        ("duration", Arc::new(DurationMillisecondArray::from(vec![-90_500])), json!("PT-90.5S")),
        ("zero", Arc::new(DurationSecondArray::from(vec![0])), json!("PT0S")),
        ("months", Arc::new(IntervalYearMonthArray::from(vec![14])), json!("P14M")),
        (
            "days",
            Arc::new(IntervalDayTimeArray::from(vec![IntervalDayTime::new(2, 10_000)])),
            json!("P2DT10S"),
        ),
        (
            "interval",
            Arc::new(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(1, 2, 3)])),
            json!("P1M2DT0.000000003S"),
        ),
        (
            "seconds",
            Arc::new(TimestampSecondArray::from(vec![86_400]).with_timezone("UTC")),
            json!("1970-01-02T00:00:00Z"),
        ),
        ("time", Arc::new(Time32SecondArray::from(vec![61])), json!("00:01:01")),
        (
            "overflow",
            Arc::new(Time64MicrosecondArray::from(vec![363_600_000_000])),
            json!("PT363600S"),
        ),
        ("date", Arc::new(Date64Array::from(vec![86_400_000])), json!("1970-01-02")),
    ];
    let mut fields = vec![
        Field::new("flag", DataType::Int8, true)
            .with_metadata([("ARROW:extension:name", "arrow.bool8")]),
    ];
    let mut arrays: Vec<ArrayRef> = vec![Arc::new(Int8Array::from(vec![2]))];
    let mut expected = json!({"flag": true});
    for (name, array, value) in cases {
        fields.push(Field::new(name, array.data_type().clone(), true));
        arrays.push(array);
        expected[name] = value;
    }

    let directory = TestDirectory::with_files(&[("c.yaml", "fields: {flag: {}}")]);
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap();
    write_arrow_stream(&directory, "in.arrows", &batch);
    assert_values_round_trip(&directory, "in.arrows", &json!([expected]));
}
