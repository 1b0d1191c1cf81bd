//! Differential tests of the readers and fast paths, and invariants that hold for any input.

use std::sync::LazyLock;

use proptest::{collection::vec, prelude::*, sample::select};
use regex::Regex;
use rowgate_core::rules::format::FormatValidator;
use serde_json::{Map, Value, json};

use crate::harness::{Coverage, Job, build_proptest_config, parse_json_lines, serialize_output};

const TEXT: &str = "[a-c ,;|\"\\\\\n\r\té日🙂\u{1}]{0,12}";

fn generate_json_value() -> impl Strategy<Value = Value> {
    let number = "-?(0|[1-9][0-9]{0,24})(\\.[0-9]{1,5})?(e[+-][0-9]{1,2})?"
        .prop_map(|text| serde_json::from_str(&text).unwrap());
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        number,
        TEXT.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![vec(inner.clone(), 0..4).prop_map(Value::from), generate_object(inner)]
    })
}

fn generate_object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    vec(("[ab\"é]{0,2}", values), 0..5).prop_map(|members| Value::Object(Map::from_iter(members)))
}

/// Overwrites, inserts and deletes bytes. New bytes are mostly syntax characters of CSV and JSON.
fn corrupt_bytes(mut bytes: Vec<u8>, edits: &[(usize, u8, usize)]) -> Vec<u8> {
    const SYNTAX_BYTES: &[u8] = b"\"\n\r,{}\\\xff\0 x";

    for &(offset, kind, byte_index) in edits {
        let offset = offset % (bytes.len() + 1);
        let byte = SYNTAX_BYTES[byte_index % SYNTAX_BYTES.len()];
        let end = (offset + usize::from(kind % 3)).min(bytes.len());
        bytes.splice(offset..end, (kind % 3 < 2).then_some(byte));
    }

    bytes
}

/// Whether an object in the JSON `text` has a duplicate key, which parsing it to `value` has dropped.
fn has_duplicate_key(text: &str, value: &Value) -> bool {
    static JSON_STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(\\.|[^"\\])*""#).unwrap());

    JSON_STRING.replace_all(text, "").matches(':').count() > count_members(value)
}

/// Counts the object members in `value`, at any depth.
fn count_members(value: &Value) -> usize {
    match value {
        Value::Object(members) => {
            members.len() + members.values().map(count_members).sum::<usize>()
        }
        Value::Array(items) => items.iter().map(count_members).sum(),
        _ => 0,
    }
}

#[test]
fn json_reader_matches_serde_json() {
    let records = vec(generate_object(generate_json_value()), 0..12);
    proptest!(build_proptest_config(150), |(records in records, layout in 0..4usize, chunk_bytes in 1..200usize)| {
        let records = [vec![json!({"a": 1})], records].concat();
        let (input, data) = match layout {
            0 => ("in.jsonl", records.iter().map(|record| format!("{record}\r\n")).collect()),
            1 => ("in.json", format!("{:#}", json!(records))),
            2 => ("in.json", records.iter().map(|record| format!("{record:#}")).collect()),
            _ => ("in.json#k", json!({"before": records, "k": records, "after": records}).to_string()),
        };

        for contract in ["fields: {a: {}, b: {}}", "name: no fields"] {
            let job = Job::new(contract, input, data.replace('é', "\\u00e9"), "jsonl");
            let output = job.with_chunking(chunk_bytes, 2).run();
            prop_assert_eq!(&parse_json_lines(&output.clean), &records);
        }
    });
}

/// Writes a header and `rows` with the `csv` crate.
fn write_csv(rows: &[Vec<String>], delimiter: u8, use_crlf: bool, quote_all: bool) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new()
        .delimiter(delimiter)
        .terminator(if use_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') })
        .quote_style(if quote_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary })
        .from_writer(Vec::new());
    writer.write_record(["a", "n", "b"]).unwrap();

    for row in rows {
        writer.write_record(row).unwrap();
    }

    writer.into_inner().unwrap()
}

proptest! {
    #![proptest_config(build_proptest_config(150))]

    #[test]
    fn csv_reader_and_writer_match_the_csv_crate(
        texts in vec((TEXT, TEXT), 1..12),
        delimiter_index in 0..4usize,
        use_crlf: bool,
        quote_all: bool,
        chunk_bytes in 1..200usize,
    ) {
        let mut rows = Vec::new();
        for (index, (first, last)) in texts.into_iter().enumerate() {
            rows.push(vec![first, index.to_string(), last]);
        }

        let data = write_csv(&rows, b",;\t|"[delimiter_index], use_crlf, quote_all);

        let contract = "fields: {a: string, n: int}\nread: {trim: false}";
        let output = Job::new(contract, "in.csv", data, "csv").with_chunking(chunk_bytes, 2).run();

        let mut reader = csv::Reader::from_reader(output.clean.as_bytes());
        let actual_rows: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
        prop_assert_eq!(actual_rows, rows);
    }

    /// Each line has a unique marker. Every marker that survives the edits must be output once.
    #[test]
    fn corruption_neither_drops_nor_duplicates_records(
        is_csv: bool,
        edits in vec(any::<(usize, u8, usize)>(), 0..12),
        chunk_bytes in 1..120usize,
    ) {
        let (input, first_lines, line_template) = if is_csv {
            ("in.csv", "id,t\nfirst,\n", "MARKER,\"x,y\"\n")
        } else {
            ("in.jsonl", "{\"id\":\"first\"}\n", "{\"id\":\"MARKER\",\"t\":[1]}\n")
        };
        let markers: Vec<_> = (10..30).map(|index| format!("<{index}>")).collect();
        let body: String = markers.iter().map(|marker| line_template.replace("MARKER", marker)).collect();
        let body = corrupt_bytes(body.into_bytes(), &edits);

        let contract = "fields: {id: {type: string, max_length: 5}}";
        let job = Job::new(contract, input, [first_lines.as_bytes(), &body].concat(), "jsonl");
        let output = job.with_chunking(chunk_bytes, 3).run();

        let input_text = String::from_utf8_lossy(&body);
        let output_text = output.clean.clone() + &output.rejects;

        for marker in &markers {
            let expected_count = input_text.matches(marker).count();
            prop_assert_eq!(output_text.matches(marker).count(), expected_count, "{}", output_text);
        }

        prop_assert_eq!(parse_json_lines(&output.clean).len() as u64, output.result.records.valid);
        prop_assert_eq!(parse_json_lines(&output.rejects).len() as u64, output.result.records.invalid);
    }
}

/// Formats `rows` as CSV or JSON Lines. The last element of a row selects an undeclared field.
fn format_rows(rows: &[(i32, String, usize)], is_csv: bool) -> String {
    let mut data = if is_csv { "n,s,\n".to_owned() } else { String::new() };
    for (number, text, variant) in rows {
        data += &if is_csv {
            format!("{number},\"{text}\",{}\r\n", "x".repeat(variant / 3))
        } else {
            format!("{{\"u{variant}\":{number},\"n\":{number},\"s\":\"{text}\"}}\r\n")
        };
    }

    data
}

#[test]
fn output_is_independent_of_chunk_size_and_thread_count() {
    let contract = "fields: {n: {type: int, unique: true}, s: {type: string, normalize: [lower], min_length: 1}, half: {compute: 6 / n}}";
    let completed_runs = Coverage::default();

    proptest!(build_proptest_config(150), |(
        rows in vec((0..9, "[a-cA ]{0,3}", 0..4usize), 1..30),
        edits in vec(any::<(usize, u8, usize)>(), 0..6),
        input in select(&["in.csv", "in.jsonl", "in.json"][..]),
        output_format in select(&["csv", "jsonl"][..]),
        chunk_bytes in 1..150usize,
        thread_count in 1..5usize,
    )| {
        let data = corrupt_bytes(format_rows(&rows, input == "in.csv").into_bytes(), &edits);
        let run_job = |chunk_bytes, thread_count| {
            let job = Job::new(contract, input, &data, output_format);
            let job = job.with_chunking(chunk_bytes, thread_count);
            job.try_run().map(|output| serialize_output(&output, &job))
        };

        let expected = run_job(1 << 20, 1);
        completed_runs.record_case(expected.is_ok());
        prop_assert_eq!(run_job(chunk_bytes, thread_count), expected);
    });
    completed_runs.assert_percent(60..=100);
}

#[test]
fn corrupted_line_is_clean_only_if_serde_json_parses_it_without_duplicate_keys() {
    const RECORD: &str = r#"{"k": -0.5e1,"long key of some length":[10.25,0,{"s":"x\ny","t":true},null],"u":{}, "w":120}"#;
    let edits = vec((0..RECORD.len(), 0..=1usize, "[-0-9.eE+ ,:\"\\\\\\]\\[}{tn]?"), 60);
    let valid_lines = Coverage::default();

    proptest!(build_proptest_config(150), |(edits in edits)| {
        // Random edits rarely produce a duplicate key, so the second line always has one.
        let mut lines = vec![RECORD.to_owned(), RECORD.replace(r#""s""#, r#""t""#)];
        for (offset, deleted_bytes, inserted) in &edits {
            lines.push([&RECORD[..*offset], inserted, &RECORD[offset + deleted_bytes..]].concat());
        }

        let mut expected = Vec::new();
        for line in &lines {
            let value = serde_json::from_str::<Value>(line).unwrap_or_default();
            let is_valid = value.is_object() && !has_duplicate_key(line, &value);
            valid_lines.record_case(is_valid);
            if is_valid {
                expected.push(value);
            }
        }

        for contract in ["fields: {k: {}}", "name: no fields"] {
            let output = Job::new(contract, "in.jsonl", lines.join("\n"), "jsonl").run();
            prop_assert_eq!(&parse_json_lines(&output.clean), &expected);
            prop_assert_eq!(output.list_reasons().len(), lines.len() - expected.len());
            prop_assert!(output.list_reasons()[0].contains("`t` is repeated"));
        }
    });
    valid_lines.assert_percent(25..=75);
}

#[test]
fn string_escapes_match_serde_json() {
    let texts = vec(
        r#"(\\["\\/bfnrtx]|\\u(00[e0]9|20aC|d83d|de00|\+0e9|00g9|0)|\\ud83d\\ude00|é|a{1,20}|\t){1,4}"#,
        30,
    );
    let valid_lines = Coverage::default();

    proptest!(build_proptest_config(150), |(texts in texts)| {
        let lines: Vec<_> = texts.iter().map(|text| format!(r#"{{"s":"{text}","n":1}}"#)).collect();
        let expected: Vec<Value> = lines
            .iter()
            .map(|line| serde_json::from_str(line))
            .inspect(|parsed| valid_lines.record_case(parsed.is_ok()))
            .flatten()
            .collect();

        let output = Job::new("fields: {s: string}", "in.jsonl", lines.join("\n"), "jsonl").run();
        prop_assert_eq!(parse_json_lines(&output.clean), expected);
    });
    valid_lines.assert_percent(25..=75);
}

proptest! {
    #![proptest_config(build_proptest_config(150))]

    #[test]
    fn patterns_match_the_regex_crate(
        pattern in "\\^?((a|b|\\\\w|\\\\d|\\.|\\[\\^a\\]|é|\\(a\\|b1\\))[*+?]?(\\\\b)?){0,4}\\$?",
        texts in vec("[ab1 \n]{0,5}é?|a{60,70}", 100),
    ) {
        let contract = json!({"fields": {"s": {"type": "string", "pattern": pattern}}});
        let data: String = texts.iter().map(|text| format!("{}\n", json!({"s": text}))).collect();
        let output = Job::new(&contract.to_string(), "in.jsonl", data, "jsonl").run();

        let regex = Regex::new(&pattern).unwrap();
        let matching_texts = texts.iter().filter(|text| regex.is_match(text));
        let expected: Vec<Value> = matching_texts.map(|text| json!({"s": text})).collect();
        prop_assert_eq!(parse_json_lines(&output.clean), expected);
    }

    #[test]
    fn json_index_and_csv_block_writes_match_their_slow_paths(
        records in vec(generate_object(generate_json_value()), 1..12),
        texts in vec("[ \u{a0}]?[x,\"\tà\n]{0,2}x{0,34}[ \u{3000}]?", 20),
    ) {
        let schema_contract = "schema: {additionalProperties: {$ref: '#'}, items: {$ref: '#'}, maxLength: 6, minLength: 2, maximum: 5e9, maxItems: 2, not: {enum: [null, true]}}";
        let text_records = texts.chunks(2).map(|pair| json!({"a": pair[0], "b": pair[1], "c": null}));

        for (contract, records, output_format) in [
            (schema_contract, records, "jsonl"),
            ("fields: {a: string, b: {}, c: int}", text_records.collect(), "csv"),
        ] {
            let data: String = records.iter().map(|record| format!("{record}\n")).collect();
            assert_fast_paths_match_slow_paths(contract, "in.jsonl", &data, output_format);
        }
    }

    #[test]
    fn csv_row_fast_path_matches_the_scanner(
        rows in vec(vec("[ \u{a0}]?(x{0,70}|à|\"q,\"|)[ \t\u{3000}]?", 2..5), 30),
        trim: bool,
    ) {
        let contract = format!("fields: {{a: string}}\nread: {{trim: {trim}}}");
        let lines: String = rows.iter().map(|row| row.join(",") + "\r\n").collect();
        assert_fast_paths_match_slow_paths(&contract, "in.csv", &format!("a,b,c\r\n{lines}"), "csv");
    }
}

/// The fast paths apply only if more of the chunk follows a record, so 1-byte chunks disable them.
#[track_caller]
fn assert_fast_paths_match_slow_paths(
    contract: &str,
    input: &str,
    data: &str,
    output_format: &str,
) {
    let run_job = |chunk_bytes| {
        let job = Job::new(contract, input, data, output_format).with_chunking(chunk_bytes, 1);
        serialize_output(&job.run(), &job)
    };
    assert_eq!(run_job(1), run_job(1 << 20));
}

#[test]
fn email_fast_path_matches_the_json_schema_validator() {
    let Some(FormatValidator::Email(validator)) = FormatValidator::from_name("email") else {
        panic!("the `email` format should have a fast path");
    };
    let fast_validator = FormatValidator::Email(validator.clone());
    let slow_validator = FormatValidator::Schema(validator);
    let valid_addresses = Coverage::default();

    let texts = "([a1]{0,20}[-_+.@ é]?){1,3}@((xn|[a1]{0,30})[-_.]{0,2}){1,3}";
    proptest!(build_proptest_config(5_000), |(text in texts)| {
        let expected = slow_validator.is_valid(&text);
        valid_addresses.record_case(expected);
        prop_assert_eq!(fast_validator.is_valid(&text), expected);
    });
    valid_addresses.assert_percent(5..=95);
}
