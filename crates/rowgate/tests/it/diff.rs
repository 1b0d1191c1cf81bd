//! `diff`: value equality, and row counts against a naive reference implementation.

use std::{collections::BTreeMap, num::NonZeroUsize};

use proptest::{collection::vec, option, prelude::*};
use rowgate::{Diff, DiffResult, Loader, MemoryLimit, Zone, diff::RowCounts};
use rowgate_core::contract::Node;
use serde_json::json;

use crate::harness::{Job, build_proptest_config, parse_json_lines};

struct DiffFixture {
    job: Job,
    diff: Diff,
}

/// Creates a diff with the key `id`. `left` and `right` are each a file extension and the file's
/// contents.
fn create_diff(contract: &str, left: (&str, &str), right: (&str, &str)) -> DiffFixture {
    let job = Job::new(contract, &format!("a.{}", left.0), left.1, "jsonl");
    job.write_file(&format!("b.{}", right.0), right.1);
    let mut diff = Diff::new(
        job.resolve_location(&format!("a.{}", left.0)),
        job.resolve_location(&format!("b.{}", right.0)),
    );
    if !contract.is_empty() {
        diff.contract = Loader::default()
            .read_contract(job.resolve_path("contract.yaml").to_str().unwrap())
            .unwrap();
    }

    diff.options.key = vec!["id".to_owned()];
    diff.out = Some(job.resolve_location("out.jsonl"));
    DiffFixture { job, diff }
}

impl DiffFixture {
    fn configure(mut self, apply_change: impl FnOnce(&mut Diff)) -> Self {
        apply_change(&mut self.diff);
        self
    }

    fn run(&self) -> DiffResult {
        self.diff.run().unwrap_or_else(|error| panic!("{error}"))
    }

    fn expect_error(&self) -> String {
        self.diff.run().expect_err("the diff should return an error").to_string()
    }

    fn read_output(&self) -> String {
        std::fs::read_to_string(self.job.resolve_path("out.jsonl")).unwrap()
    }
}

/// Asserts whether each pair of values is equal. A value is JSON, or a CSV cell if it starts with
/// `csv:`.
#[track_caller]
fn assert_equalities(field: &str, apply_change: impl Fn(&mut Diff), cases: &[(&str, &str, bool)]) {
    let build_file = |value: &str| match value.strip_prefix("csv:") {
        Some(cell) => ("csv", format!("id,v\n1,{cell}\n")),
        None => ("jsonl", format!("{{\"id\":1,\"v\":{value}}}\n")),
    };

    for (left, right, is_equal) in cases {
        let (left_extension, left_text) = build_file(left);
        let (right_extension, right_text) = build_file(right);
        let contract =
            if field.is_empty() { String::new() } else { format!("fields: {{v: {{{field}}}}}") };
        let rows =
            create_diff(&contract, (left_extension, &left_text), (right_extension, &right_text))
                .configure(&apply_change)
                .run()
                .rows;
        assert_eq!(rows.matched, u64::from(*is_equal), "{left} and {right}");
        assert_eq!(rows.changed, u64::from(!is_equal), "{left} and {right}");
    }
}

#[test]
fn values_are_compared_by_type_without_implicit_coercion() {
    assert_equalities(
        "",
        |_| (),
        &[
            ("4.50", "4.5", true),
            ("1e2", "100.0", true),
            ("-0.0", "0", true),
            ("1e400", "10e399", true),
            ("0.00000000000000000001", "1e-20", true),
            ("576460752303423488", "576460752303423488.0", true),
            ("20000000000000001", "20000000000000002", false),
            ("0.1", "0.10000000000000001", false),
            ("1", "\"1\"", false),
            ("1", "true", false),
            ("null", "\"\"", false),
            ("null", "\"null\"", false),
            ("\"a\"", "\"a \"", false),
            ("\"\\u00e9\"", "\"é\"", true),
            (r#"{"a":1.0,"b":[1,"x"]}"#, r#"{ "b": [1e0, "\u0078"], "a": 1 }"#, true),
            ("[1,2]", "[2,1]", false),
            ("[\"a,b\"]", "[\"a\",\"b\"]", false),
            ("{\"a\":null}", "{}", false),
            ("{}", "\"{}\"", false),
            ("csv:03", "3", true),
            ("csv:03", "\"3\"", false),
            ("csv:4.50", "csv:4.5", false),
            ("csv:", "null", true),
            ("csv:\"\"", "null", false),
            ("csv:\"\"", "\"\"", true),
            ("csv:NULL", "null", false),
            ("csv:abc", "0", false),
            ("csv: a", "\"a\"", false),
            ("csv:Yes", "true", true),
            ("csv:2", "true", false),
            ("csv:\"{\"\"b\"\":2,\"\"a\"\":1}\"", r#"{"a":1,"b":2}"#, true),
        ],
    );
}

#[test]
fn contract_supplies_types_and_formats_but_no_transformations() {
    let use_defaults = |_: &mut Diff| ();
    assert_equalities(
        "type: 'decimal(9,2)', round: 1",
        use_defaults,
        &[
            ("csv:4.50", "csv:4.5", true),
            ("csv:4.51", "csv:4.5", false),
            ("\"4.5\"", "4.5", true),
            ("csv:x", "csv:", false),
            ("csv:x", "csv:x", true),
        ],
    );
    assert_equalities(
        "type: float",
        use_defaults,
        &[
            ("0.1", "0.10000000000000001", true),
            ("0.1", "0.10000000000000002", false),
            ("9007199254740993", "9007199254740992", false),
            ("csv:nan", "csv:NaN", true),
        ],
    );
    assert_equalities(
        "type: string, normalize: [trim, lower], default: x",
        use_defaults,
        &[
            ("csv:A", "csv:a", false),
            ("csv:", "csv:x", false),
            ("7", "csv:7", true),
            ("7", "csv:07", false),
        ],
    );
    assert_equalities(
        "type: date, format: '%d/%m/%Y', null_values: [NA]",
        use_defaults,
        &[
            ("csv:01/03/2024", "\"2024-03-01\"", true),
            ("csv:03/01/2024", "\"2024-03-01\"", false),
            ("csv:NA", "null", true),
        ],
    );
    assert_equalities(
        "type: time",
        use_defaults,
        &[("csv:09:30", "csv:09:30:00.000", true), ("csv:09:30:00.0000001", "csv:09:30:00", false)],
    );
    assert_equalities(
        "type: timestamp",
        use_defaults,
        &[
            ("csv:2024-03-01 01:30:00+05:30", "\"2024-02-29T20:00:00Z\"", true),
            ("csv:2024-03-01", "csv:2024-03-01T00:00:00.000Z", true),
            ("csv:2024-03-01T00:00:00.000000001", "csv:2024-03-01T00:00:00", false),
            ("csv:1969-12-31T23:59:59.5", "csv:1969-12-31 23:59:59.500000000", true),
        ],
    );

    let set_left_zone_to_paris = |diff: &mut Diff| {
        diff.sides[0].zone = Some(Zone::parse(&Node::from_text("zone", "Europe/Paris")).unwrap())
    };
    assert_equalities(
        "type: timestamp",
        set_left_zone_to_paris,
        &[
            ("csv:2024-07-01T02:00:00", "csv:2024-07-01T00:00:00", true),
            ("csv:2024-07-01T02:00:00", "csv:2024-07-01T02:00:00", false),
        ],
    );
}

#[test]
fn tolerance_trim_and_ignore_case_are_exact_and_opt_in() {
    let set_tolerance = |size: &'static str| {
        move |diff: &mut Diff| diff.options.tolerance = vec![size.parse().unwrap()]
    };
    assert_equalities(
        "",
        set_tolerance("0.01"),
        &[
            ("1.10", "1.11", true),
            ("1.1", "1.1101", false),
            ("null", "0", false),
            ("1e999999999", "1", false),
            ("csv:1", "csv:1.005", true),
            ("csv:007", "csv:7", false),
            ("\"1\"", "\"1.005\"", false),
        ],
    );
    assert_equalities(
        "",
        set_tolerance("V=1%"),
        &[("-100", "-101", true), ("100", "98.99", false), ("0", "0.0001", false)],
    );
    assert_equalities("", set_tolerance("other=1"), &[("1", "2", false)]);
    assert_equalities(
        "type: timestamp",
        set_tolerance("500ms"),
        &[
            ("csv:2024-03-01T00:00:00.5", "csv:2024-03-01", true),
            ("csv:2024-03-01T00:00:00.501", "csv:2024-03-01", false),
        ],
    );
    assert_equalities(
        "",
        |diff| diff.options.trim = true,
        &[("csv: a ", "csv:a", true), ("csv:A", "csv:a", false), ("\" \"", "null", false)],
    );
    assert_equalities(
        "",
        |diff| diff.options.ignore_case = true,
        &[("csv:STRASSE", "csv:straße", true), ("csv:a ", "csv:A", false)],
    );

    let case_insensitive =
        create_diff("", ("csv", "id,v,n\nK,Same,1\n"), ("csv", "id,v,n\nk,SAME,2\n"))
            .configure(|diff| diff.options.ignore_case = true);
    assert_eq!(json!(case_insensitive.run())["options"]["ignore_case"], true);
    assert_eq!(
        parse_json_lines(&case_insensitive.read_output()),
        [
            json!({"id": "K", "difference": "changed", "columns": "n", "left_v": "Same", "right_v": "SAME", "left_n": "1", "right_n": "2"})
        ]
    );
    assert!(
        case_insensitive
            .configure(|diff| {
                diff.options.key.clear();
                diff.options.tolerance = vec!["1".parse().unwrap()];
            })
            .expect_error()
            .contains("requires a key")
    );
}

#[test]
fn columns_match_by_name_and_unmatched_columns_are_reported() {
    let create_renamed_diff = || {
        create_diff(
            "fields: {id: {type: int}}",
            ("csv", "Report\nID,price\n01,5\n"),
            ("jsonl", "{\"key\":1,\"COST\":5,\"at\":null}\n"),
        )
    };
    assert!(create_renamed_diff().expect_error().contains("has no column `id` for the key"));

    let map = |diff: &mut Diff| {
        diff.options.map = [("id", "key"), ("price", "cost")]
            .map(|(left, right)| (left.to_owned(), right.to_owned()))
            .into()
    };
    let result = create_renamed_diff().configure(map).run();
    assert_eq!(result.rows.matched, 1);
    assert_eq!(
        result.problems[..],
        ["only the right side has at; map or ignore it".to_owned()][..]
    );
    assert!(
        create_renamed_diff()
            .configure(map)
            .configure(|diff| diff.options.ignore = vec!["AT".to_owned()])
            .run()
            .problems
            .is_empty()
    );

    let common_records: String = (0..3_000).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    let late_column = create_diff(
        "",
        ("jsonl", &format!("{common_records}{{\"id\":-1,\"late\":1}}")),
        ("jsonl", &format!("{common_records}{{\"ID\":-1}}")),
    );
    let result =
        late_column.configure(|diff| diff.resources.chunk_bytes = NonZeroUsize::new(512)).run();
    assert_eq!(result.rows.changed, 1);
    assert_eq!(result.problems.len(), 1);
    assert!(
        create_diff("", ("jsonl", r#"{"id":1,"a":1,"A":2}"#), ("jsonl", r#"{"id":1,"a":1}"#))
            .expect_error()
            .contains("two columns match the same name")
    );

    let no_columns = create_diff("", ("csv", "id\n1\n"), ("csv", "id\n2\n")).configure(|diff| {
        diff.options.key.clear();
        diff.options.ignore = vec!["id".to_owned()];
    });
    assert_eq!(no_columns.run().problems, ["no column is left to compare; ignore fewer columns"]);
}

#[test]
fn empty_inputs_and_unreadable_records_fail() {
    let empty = create_diff("", ("csv", "id,v\n"), ("jsonl", ""));
    assert!(empty.run().problems[0].contains("allow_empty"));
    assert!(empty.configure(|diff| diff.options.allow_empty = true).run().problems.is_empty());

    let malformed = create_diff("", ("csv", "id,v\n1,a\n2,b,c\n"), ("csv", "id,v\n1,a\n2,b,c\n"));
    let result = malformed.run();
    assert_eq!(result.rows.matched, 1);
    assert_eq!(result.rows.unreadable, 2);
    assert_eq!(result.problems.len(), 2);

    let out = parse_json_lines(&malformed.read_output());
    assert_eq!(out[1]["difference"], json!("unreadable"));
    assert_eq!(out[1]["_raw"], json!("2,b,c"));
    assert!(
        out[1]["columns"]
            .as_str()
            .unwrap()
            .ends_with("b.csv:3: has 3 cells where the header has 2")
    );

    let truncated = create_diff(
        "read: {trailer: {match: '^T,', count: 2}}",
        ("csv", "id,v\n1,a\nT,2\n"),
        ("csv", "id,v\n1,a\nT,1\n"),
    )
    .configure(|diff| diff.options.read_side = Some(rowgate::ReadSide::Both));
    assert!(truncated.run().problems[0].contains("its trailer declares 2"));
    assert!(
        truncated
            .configure(|diff| diff.out = Some(diff.sides[1].location.clone()))
            .expect_error()
            .contains("would overwrite")
    );
}

#[test]
fn filter_uses_typed_values_and_fails_on_evaluation_errors() {
    let left = "id,Day,n\n1,2027-01-03,9\n2,2027-01-03,10.5\n3,2027-01-04,11\n";
    let create_filtered_diff = |contract, filter: &str| {
        create_diff(contract, ("csv", left), ("jsonl", r#"{"id":2,"day":"2027-01-03","n":10.5}"#))
            .configure(|diff| {
                diff.contract.variables.set("day", "2027-01-03".to_owned());
                for side in &mut diff.sides {
                    side.filter = Some(filter.to_owned());
                }
            })
    };
    assert_eq!(
        create_filtered_diff("", "DAY = ${day} and n > 9").run().rows,
        RowCounts { left: 1, right: 1, matched: 1, ..RowCounts::default() }
    );
    assert!(
        create_filtered_diff("fields: {day: {type: string}}", "cast(day as int) > 0")
            .expect_error()
            .contains("'…'")
    );
    assert!(create_filtered_diff("", "dya = ${day}").expect_error().contains("did you mean"));
    assert!(
        create_filtered_diff("fields: {n: {type: int}}", "n > 9")
            .expect_error()
            .contains("n is not convertible to int")
    );
    assert!(
        create_filtered_diff("", "1 / (n - 9) > 0")
            .expect_error()
            .contains("a.csv:2: the filter cannot be computed")
    );
}

#[test]
fn note_explains_differences_between_similar_values() {
    let notes = create_diff(
        "",
        ("csv", "id,a,b,c,d\n1, x,e\u{301},4.50,x\n"),
        ("csv", "id,a,b,c,d\n1,x,é,4.5,y\n"),
    )
    .run()
    .notes;
    assert_eq!(notes.len(), 3);
    assert!(
        notes
            .iter()
            .zip(["`trim`", "Unicode", "as numbers"])
            .all(|(note, expected_text)| note.contains(expected_text)),
        "{notes:?}"
    );
}

#[test]
fn sensitive_values_are_masked() {
    let sensitive = create_diff(
        "fields: {v: {sensitive: true}}",
        ("csv", "id,v\n1,ann\n"),
        ("csv", "id,V\n1,bob\n"),
    );
    assert_eq!(
        json!(sensitive.run().samples),
        json!([{"difference": "changed", "key": {"id": "1"}, "left": {"v": "***"}, "right": {"v": "***"}}])
    );
    assert!(sensitive.read_output().contains(r#""left_v":"***","right_v":"***""#));

    let mapped = create_diff(
        "fields: {v: {sensitive: true}}",
        ("csv", "id,w\n1,ann\n"),
        ("csv", "id,v\n1,bob\n"),
    )
    .configure(|diff| diff.options.map = [("w".to_owned(), "v".to_owned())].into());
    assert_eq!(json!(mapped.run().samples[0].right), json!({"w": "***"}));

    let headerless = create_diff("", ("csv", "1,ann\n"), ("csv", "id,v\n1,ann\n"));
    assert!(!headerless.expect_error().contains("ann"));
    assert_eq!(
        headerless.configure(|diff| diff.options.key.clear()).run().problems,
        ["the sides have no column in common; check that both have a header, or map the columns"]
    );
}

#[test]
fn spilled_rows_give_the_same_differences() {
    let build_csv = |ids: std::ops::Range<u32>, step| {
        ids.fold("id,v\n".to_owned(), |text, id| {
            text + &format!("{id},{}\n", "x".repeat((id % step) as usize + 90))
        })
    };
    let in_memory =
        create_diff("", ("csv", &build_csv(0..40_000, 100)), ("csv", &build_csv(10..40_020, 99)));
    let expected = in_memory.run().rows;
    let mut lines = in_memory.read_output().lines().map(str::to_owned).collect::<Vec<_>>();
    assert_eq!(expected.missing, 10);
    assert_eq!(expected.extra, 20);
    assert_eq!(expected.matched, 485);

    let spilled = in_memory.configure(|diff| diff.resources.memory = Some(MemoryLimit(1)));
    assert_eq!(spilled.run().rows, expected);

    let mut spilled_lines: Vec<_> = spilled.read_output().lines().map(str::to_owned).collect();
    lines.sort();
    spilled_lines.sort();
    assert_eq!(lines, spilled_lines);
    assert!(
        spilled
            .configure(|diff| diff.resources.temp_dir = Some("/no/such/directory".into()))
            .expect_error()
            .contains("--temp-dir")
    );
}

type Record = (Option<u8>, Option<i64>, Option<String>, Option<i64>);

/// Amounts are in thousandths, and times in milliseconds.
fn generate_records() -> impl Strategy<Value = Vec<Record>> {
    let amount = prop_oneof![-2i64..3, Just(1_000), Just(1 << 59), Just(i64::MIN + 1)];
    vec(
        (
            option::of(0u8..4),
            option::of(amount),
            option::of("a{0,1}|b{14,15}|c{32,33}|d{130}"),
            option::of(prop_oneof![Just(0), Just(-1), Just(1_000)]),
        ),
        1..24,
    )
}

fn format_csv(records: &[Record]) -> String {
    let line = |(id, amount, text, time): &Record| {
        let amount = amount.map(|units| {
            format!(
                "{}{}.{:03}",
                if units < 0 { "-" } else { "" },
                units.abs() / 1000,
                units.abs() % 1000
            )
        });
        let time =
            time.map(|millis| jiff::Timestamp::from_millisecond(millis).unwrap().to_string());
        let cells = [
            id.map(|id| id.to_string()),
            amount,
            text.as_ref().map(|text| format!("\"{text}\"")),
            time,
        ];
        cells.map(Option::unwrap_or_default).join(",") + ",x\n"
    };
    "id,amount,text,time,filler\n".to_owned() + &records.iter().map(line).collect::<String>()
}

fn count_rows_naively(left: &[Record], right: &[Record], has_key: bool) -> RowCounts {
    let mut unmatched = right.to_vec();
    let mut counts =
        RowCounts { left: left.len() as u64, right: right.len() as u64, ..RowCounts::default() };
    let mut by_key = BTreeMap::<_, [u64; 2]>::new();
    for record in left {
        match unmatched.iter().position(|other| other == record) {
            Some(index) => {
                unmatched.remove(index);
                counts.matched += 1;
            }
            None => by_key.entry(record.0).or_default()[0] += 1,
        }
    }

    for record in unmatched {
        by_key.entry(record.0).or_default()[1] += 1;
    }

    for [left, right] in by_key.into_values() {
        let changed = if has_key { left.min(right) } else { 0 };
        counts.changed += changed;
        counts.missing += left - changed;
        counts.extra += right - changed;
    }

    counts
}

proptest! {
    #![proptest_config(build_proptest_config(48))]

    /// The left side is converted to each format, so Arrow arrays and the text fast and slow paths
    /// must agree.
    #[test]
    fn row_counts_match_a_naive_join(left in generate_records(), mut right in generate_records(), shared_count in 0usize..12, has_key: bool, format in 0usize..4) {
        right.extend(left.iter().rev().take(shared_count).cloned());

        let fields = "fields: {id: {type: int}, amount: {type: 'decimal(22,3)'}, text: {type: string}, time: {type: timestamp}}";
        let format = ["csv", "jsonl", "parquet", "avro"][format];
        let copy = Job::new(fields, "in.csv", format_csv(&left), format);
        prop_assert_eq!(copy.run().result.records.invalid, 0);

        // `null_values` disables the text fast path.
        let contract = if shared_count % 2 == 0 { fields.to_owned() } else { format!("{fields}\nread: {{null_values: [none]}}") };
        let fixture = create_diff(&contract, ("csv", ""), ("csv", &format_csv(&right))).configure(|diff| {
            diff.sides[0].location = copy.resolve_location(&format!("clean.{format}"));
            diff.options.key.truncate(has_key.into());
            diff.resources.chunk_bytes = NonZeroUsize::new(64 + shared_count * 100);
        });
        let rows = fixture.run().rows;
        prop_assert_eq!(rows, count_rows_naively(&left, &right, has_key));
        prop_assert_eq!(fixture.read_output().lines().count() as u64, rows.changed + rows.missing + rows.extra);
    }
}
