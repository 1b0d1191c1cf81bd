//! Generated values round-trip through every format and database, and every job reads them
//! identically.

mod generate;

use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use self::generate::{DataSet, generate_data_set};
use crate::{
    harness::{CommandOutput, TestDirectory, run_command},
    servers,
};

/// The default number of cases. `PROPTEST_CASES` overrides it.
const CASE_COUNT: u32 = 5;

/// Returns the location of the output with the given name. The output must not exist yet.
type Locate<'a> = &'a dyn Fn(&str) -> String;

struct Case<'a> {
    data: &'a DataSet,
    directory: TestDirectory,
}

/// The strict contract rejects the records with an odd id.
fn is_valid(id: usize) -> bool {
    id.is_multiple_of(2)
}

impl<'a> Case<'a> {
    fn new(data: &'a DataSet) -> Self {
        let directory = TestDirectory::new();
        directory.write_file("source.csv", data.format_csv());
        directory.write_file("plain.json", data.build_plain_contract().to_string());
        let mut contract = data.build_contract();
        contract["fields"]["id"]["multiple_of"] = 2.into();
        contract["threshold"] = 0.into();
        directory.write_file("strict.json", contract.to_string());
        // Simulates a corrected contract, in which the same rule passes every record.
        contract["fields"]["id"]["multiple_of"] = 1.into();
        contract["threshold"] = 1.into();
        directory.write_file("lenient.json", contract.to_string());
        Self { data, directory }
    }

    #[track_caller]
    fn run(&self, arguments: &[&str]) -> CommandOutput {
        run_command(self.directory.build_command(arguments[0]).args(&arguments[1..]))
            .assert_exit(0, "")
    }

    /// Asserts that `location` holds exactly the generated records whose id passes `is_expected`.
    #[track_caller]
    fn assert_records(&self, location: &str, contract: &str, is_expected: impl Fn(usize) -> bool) {
        let output = self.run(&["check", location, "-c", contract, "--out=-?format=jsonl"]).stdout;
        let mut records: Vec<Value> =
            output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        records.sort_by_key(|record| record["id"].as_u64());

        let ids: Vec<_> = records.iter().map(|r| r["id"].as_u64().unwrap() as usize).collect();
        let expected_ids: Vec<_> =
            (0..self.data.rows.len()).filter(|id| is_expected(*id)).collect();
        assert_eq!(ids, expected_ids, "{location}");

        for (id, record) in ids.into_iter().zip(&records) {
            assert_eq!(record.as_object().unwrap().len(), self.data.types.len() + 1, "{record}");
            for (index, field_type) in self.data.types.iter().enumerate() {
                assert_eq!(
                    field_type.normalize(&record[format!("f{index}")]),
                    field_type.normalize(&self.data.rows[id][index]),
                    "{location}, record {id}, field f{index}"
                );
            }
        }
    }

    fn split_records(&self, source: &str, contract: &str, clean: &str, rejects: &str) -> Value {
        self.run(&["check", source, "-c", contract, "--out", clean, "--rejects", rejects, "--json"])
            .parse_json()
    }

    fn assert_invariants(&self, locate: Locate<'_>, has_types: bool) {
        let clean = locate("clean");
        let rejects = locate("rejects");
        let row_count = self.data.rows.len();
        let counts = json!({
            "total": row_count,
            "valid": row_count.div_ceil(2),
            "invalid": row_count / 2,
            "blank": row_count / 5,
        });
        assert_eq!(
            self.split_records("source.csv", "strict.json", &clean, &rejects)["records"],
            counts
        );
        self.assert_records(&clean, "plain.json", is_valid);
        self.assert_records(&rejects, "lenient.json", |id| !is_valid(id));

        let diff = self.run(&[
            "diff",
            "source.csv",
            &clean,
            "-c",
            "strict.json",
            "--key=id",
            "--read-side=left",
            "--left-where=id % 2 = 0",
            "--json",
        ]);
        assert_eq!(diff.parse_json()["rows"]["matched"], counts["valid"]);

        let inferred = self.run(&["infer", &clean, "--json"]).parse_json();
        assert_eq!(inferred["records"], counts["valid"]);
        assert_eq!(inferred["unreadable"], json!(0));
        self.assert_references(&clean);
        if has_types {
            self.assert_typed_rejects_replay(&clean);
        }
    }

    /// Asserts that a `references` rule on `clean` passes exactly the valid records.
    fn assert_references(&self, clean: &str) {
        let mut contract = self.data.build_contract();
        contract["rules"] = json!([{"references": {"fields": ["id"], "in": clean}}]);
        contract["threshold"] = 0.into();
        self.directory.write_file("references.json", contract.to_string());
        self.split_records("source.csv", "references.json", "found.jsonl", "missing.jsonl");
        self.assert_records("found.jsonl", "plain.json", is_valid);
    }

    /// Typed values ignore `read` and `format`, and must still do so when replayed from text.
    fn assert_typed_rejects_replay(&self, typed_source: &str) {
        let mut contract = self.data.build_contract();
        contract["read"].as_object_mut().unwrap().remove("trailer");
        // MySQL's booleans are numbers.
        contract["coerce"] = true.into();
        self.directory.write_file("all.json", contract.to_string());
        contract["fields"]["id"]["max"] = (-1).into();
        contract["threshold"] = 0.into();
        self.directory.write_file("none.json", contract.to_string());

        for rejects in ["typed_rejects.csv", "typed_rejects.jsonl"] {
            self.run(&["check", typed_source, "-c", "none.json", "--rejects", rejects]);
            self.assert_records(rejects, "all.json", is_valid);
        }
    }
}

fn check_property(seed: u64, assert_case: impl Fn(&Case<'_>)) {
    let cases = std::env::var("PROPTEST_CASES").map_or(CASE_COUNT, |count| count.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&generate_data_set(), |data| {
        assert_case(&Case::new(&data));
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(reason, data)) = &outcome {
        panic!("{reason}\n{:?}\n{:?}", data.producer, data.types);
    }

    outcome.unwrap();
}

fn check_formats(seed: u64, extensions: &[&str], has_types: bool) {
    for (index, extension) in extensions.iter().enumerate() {
        check_property(seed + index as u64, |case| {
            case.assert_invariants(&|name| format!("{name}.{extension}"), has_types);
        });
    }
}

fn check_database(seed: u64, database: &servers::Database, has_types: bool) {
    check_property(seed, |case| {
        let locate = |name: &str| {
            database.run_sql(&format!("drop table if exists round_trip_{name}"));
            database.format_table_url(&format!("round_trip_{name}"))
        };
        case.assert_invariants(&locate, has_types);
    });
}

#[test]
fn json_keeps_every_value() {
    check_formats(100, &["jsonl", "json"], false);
}

#[test]
fn delimited_text_keeps_every_value() {
    check_formats(200, &["csv", "tsv.gz"], false);
}

#[test]
fn spreadsheets_keep_every_value() {
    check_formats(300, &["xlsx"], false);
}

#[test]
fn typed_files_keep_every_value() {
    check_formats(400, &["parquet", "avro", "arrows"], true);
}

#[test]
fn sqlite_keeps_every_value() {
    let directory = TestDirectory::new();
    // SQLite stores dates and long decimals as text, to which `read` and `format` apply.
    check_database(500, &servers::open_sqlite(&directory, "shop.db"), false);
}

define_tests!(postgres_keeps_every_value: with_postgres);
fn postgres_keeps_every_value() {
    let database = servers::get_postgres();
    check_database(600, &database, true);
}

define_tests!(mysql_keeps_every_value: with_mysql);
fn mysql_keeps_every_value() {
    let database = servers::get_mysql();
    check_database(700, &database, true);
}
