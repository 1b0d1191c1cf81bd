//! Column projection in the Parquet, Avro and Arrow readers.

use arrow::{array::RecordBatch, datatypes::DataType};
use rowgate::{Check, Loader};
use rowgate_core::batch::Body;
use rowgate_io::{Input, Projection, ReadSettings, Source, ValueDemand};

use crate::harness::{Job, run_check};

const EXTENSIONS: [&str; 3] = ["parquet", "avro", "arrows"];
const FULL_CONTRACT: &str = r#"
fields:
  id: integer
  name: string
  price: "decimal(9,2)"
  day: date
  tags: {type: list, items: string}
  address: {type: object, fields: {city: string, zip: integer}}
"#;
const COLUMNS: [&str; 6] = ["id", "name", "price", "day", "tags", "address"];
const RECORDS: &str = r#"
{"id":1,"name":"a","price":1.5,"day":"2027-01-03","tags":["x"],"address":{"city":"c","zip":7}}
{"id":2,"name":null,"price":null,"day":null,"tags":null,"address":null}
{"id":-3,"name":"","price":0.25,"day":"1999-12-31","tags":[],"address":{"city":null,"zip":8}}
"#;

/// Writes `RECORDS` in the format of `extension`, and returns the file's bytes.
fn encode_records(extension: &str) -> Vec<u8> {
    let job = Job::new(FULL_CONTRACT, "in.jsonl", RECORDS, extension);
    assert_eq!(job.run().result.records.valid, 3);
    std::fs::read(job.resolve_path(&format!("clean.{extension}"))).unwrap()
}

/// Returns the arrays of the one non-empty chunk of the input of `job`.
fn read_arrays(job: &Job, projection: Projection) -> RecordBatch {
    let mut settings = ReadSettings::new(&job.compile_plan().unwrap());
    settings.scan.projection = projection;
    let mut input = Input::open(&job.check.inputs, settings).unwrap();
    loop {
        let batch = input.next_chunk().unwrap().unwrap().decode().unwrap();
        if let Body::Table(table) = batch.body
            && !batch.records.is_empty()
        {
            return table.typed.unwrap().arrays;
        }
    }
}

/// Removes the outputs of `job`, so that it uses only the declared columns.
fn remove_outputs(mut job: Job) -> Job {
    job.check = Check { out: None, rejects: None, violations: None, ..job.check };
    job
}

#[test]
fn only_projected_columns_are_decoded() {
    for extension in EXTENSIONS {
        let bytes = encode_records(extension);
        for declared in COLUMNS {
            let contract = format!("fields: {{{declared}: {{}}}}");
            let job = Job::new(&contract, &format!("in.{extension}"), &bytes, "jsonl");
            let full = read_arrays(&job, Projection::All);
            let projected = read_arrays(&job, Projection::DeclaredAnd(vec!["NAME".to_owned()]));

            for name in COLUMNS {
                let description = format!("{extension}, declared {declared}, column {name}");
                assert_ne!(full[name].data_type(), &DataType::Null, "{description}");
                if name == declared || name == "name" {
                    assert_eq!(&projected[name], &full[name], "{description}");
                } else {
                    assert_eq!(projected[name].data_type(), &DataType::Null, "{description}");
                }
            }
        }
    }
}

#[test]
fn skipped_columns_are_reported_as_unknown_fields() {
    let contract = "fields: {id: {type: integer, min: 0}, day: date}";
    for extension in EXTENSIONS {
        let job =
            Job::new(contract, &format!("in.{extension}"), encode_records(extension), "jsonl");
        let expected = job.run().result;
        let actual = remove_outputs(job).run().result;

        assert_eq!(
            Vec::from_iter(actual.unknown_fields.keys()),
            ["address", "name", "price", "tags"]
        );
        assert_eq!(actual.unknown_fields, expected.unknown_fields, "{extension}");
        assert_eq!([actual.records.valid, actual.records.invalid], [2, 1], "{extension}");
    }
}

#[test]
fn undeclared_partition_column_is_compared_with_its_directory() {
    for extension in EXTENSIONS {
        let data = Job::new(
            "fields: {id: integer, region: string}",
            "in.csv",
            "id,region\n1,eu\n",
            extension,
        );
        data.run();
        let bytes = std::fs::read(data.resolve_path(&format!("clean.{extension}"))).unwrap();

        for (region, is_consistent) in [("eu", true), ("us", false)] {
            let path = format!("table/region={region}/part.{extension}");
            let mut job = remove_outputs(Job::new("fields: {id: integer}", &path, &bytes, "jsonl"));
            job.check.inputs = vec![job.resolve_location("table")];
            assert_eq!(job.try_run().is_ok(), is_consistent, "{path}");
        }
    }
}

#[test]
fn rejects_file_is_replayed_without_outputs() {
    let contract = "fields: {id: integer}";
    let expected = run_check(contract, "in.csv", "id\n1,extra\n").result.records.invalid;
    assert_eq!(expected, 1);

    for extension in EXTENSIONS {
        let first_run = Job::new(contract, "in.csv", "id\n1,extra\n", extension);
        first_run.run();
        let rejects =
            std::fs::read(first_run.resolve_path(&format!("rejects.{extension}"))).unwrap();

        let replay = Job::new(contract, &format!("in.{extension}"), rejects, "jsonl");
        assert_eq!(remove_outputs(replay).run().result.records.invalid, expected, "{extension}");
    }
}

#[test]
fn scan_filter_on_a_file_is_an_error() {
    let job = Job::new("fields: {id: integer}", "in.csv", "id\n1\n", "csv");
    let mut settings = ReadSettings::new(&job.compile_plan().unwrap());
    settings.scan.filter = Some("id > 1".to_owned());

    let error = Input::open(&job.check.inputs, settings).err().unwrap();
    assert!(matches!(error, rowgate_io::Error::Unsupported { .. }), "{error}");
}

#[test]
fn xsd_without_fields_requests_no_values() {
    let get_demand =
        |contract: &str| ValueDemand::from_plan(&Loader::default().compile_text(contract).unwrap());
    let xsd = r#"schema: '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="a"/></schema>'"#;
    assert_eq!(get_demand(xsd), ValueDemand::None);
    assert_eq!(get_demand(&format!("{xsd}\nfields: {{n: int}}")), ValueDemand::Text);
    assert_eq!(get_demand("schema: {required: [n]}"), ValueDemand::Text);
    assert_eq!(get_demand("fields: {n: int}"), ValueDemand::Native);
}
