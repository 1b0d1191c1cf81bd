//! JSON Lines and JSON documents.

use crate::harness::{Job, parse_json_lines, run_check};

const CONTRACT: &str = "fields: {n: int}";

fn run_at_every_chunk_size(input: &str, data: &[u8], assert_job: impl Fn(&Job)) {
    for chunk_bytes in 1..data.len() + 2 {
        assert_job(&Job::new(CONTRACT, input, data, "jsonl").with_chunking(chunk_bytes, 2));
    }
}

#[test]
fn every_document_layout_gives_the_same_records() {
    for (input, data) in [
        (
            "in.json",
            "\u{feff} [\r\n {\"n\": 1,\r\n  \"x\": [false,\r\n \"]\"]},\r\n {\"n\": 2}\r\n]\r\n",
        ),
        ("in.json", "{\"n\":1,\n\"x\":[false,\n\"]\"]}{\"n\":2}"),
        (
            "in.json#a.b",
            r#"{"z":[{"a":1.5e3},null],"a":{"b":[{"n":1,"x":[false,"]"]},{"n":2}],"c":true},"y":{}}"#,
        ),
        ("in.json#a.b", r#"{"a.b":[{"n":1,"x":[false,"]"]},{"n":2}]}"#),
        ("in.jsonl", " {\"n\":1,\"x\":[false,\"]\"]} \r\n\r\n\u{feff}{\"n\":2}\r"),
    ] {
        run_at_every_chunk_size(input, data.as_bytes(), |job| {
            assert_eq!(job.run().clean, "{\"n\":1,\"x\":[false,\"]\"]}\n{\"n\":2}\n", "{data}");
        });
    }
}

#[test]
fn malformed_document_is_an_error() {
    for (input, data, expected_text) in [
        ("in.json", "[{\"n\":1},\n{\"n\":2}", "in.json:2: not valid JSON"),
        ("in.json", "[{\"n\":1} {\"n\":2}]", "expected `,` or `]`"),
        ("in.json", "[{\"n\":1},]", "not valid JSON"),
        ("in.json", "[{\"n\":1}] x", "unexpected data after the array"),
        ("in.json", "{\n \"x\":\n  {\"n\":1},\n oops\n}", "not valid JSON"),
        ("in.json#a", "{\"a\":[{\"n\":1}],\"b\":[", "the document is truncated"),
        ("in.json#a", "{\"a\":[{\"n\":1}],\"a\":[]}", "repeated"),
        ("in.json#rows", "{\"a\":1,\"b\":2}", "no key `rows` (found: a, b)"),
    ] {
        run_at_every_chunk_size(input, data.as_bytes(), |job| {
            assert!(job.expect_error().contains(expected_text), "{data}: {}", job.expect_error());
            assert!(
                !job.resolve_path("clean.jsonl").exists()
                    && !job.resolve_path("rejects.jsonl").exists()
            );
        });
    }
}

#[test]
fn malformed_record_does_not_affect_other_records() {
    let deep = format!("{{\"x\":{}{}}}", "[".repeat(300), "]".repeat(300));
    let malformed: [&[u8]; 6] = [
        b"{\"x\":\"\xff\"}",
        b"{\"n\":NaN}",
        br#"{"x":[{"a":1,"\u0061":2}]}"#,
        br#"{"x":"\ud800"}"#,
        b"7",
        deep.as_bytes(),
    ];
    let expected_reasons = [
        "encoding",
        "not valid JSON",
        "`a` is repeated",
        "not valid JSON",
        "not a JSON object",
        "nested more than",
    ];
    let records = [&malformed[..], &[b"{\"n\":1}"]].concat();
    let array = [b"[", &records.join(&b","[..])[..], b"]"].concat();

    for (input, data) in
        [("in.json", array), ("in.json", records.join(&b'\n')), ("in.jsonl", records.join(&b'\n'))]
    {
        for chunk_bytes in [1, 9, 1000] {
            let output =
                Job::new(CONTRACT, input, &data, "jsonl").with_chunking(chunk_bytes, 1).run();
            assert_eq!(output.clean, "{\"n\":1}\n");
            assert_eq!(parse_json_lines(&output.rejects)[0]["_raw"], "{\"x\":\"\\xFF\"}");
            assert_eq!(output.list_reasons().len(), expected_reasons.len());
            for (reason, expected_reason) in output.list_reasons().iter().zip(expected_reasons) {
                assert!(reason.contains(expected_reason), "{reason}");
            }
        }
    }
}

#[test]
fn json_lines_in_a_json_file_recover_from_malformed_lines() {
    let data = b"{\"n\":\n{\"n\":1}\n\noops\n{\"n\":2}\n{\"n\"";
    let expected = run_check(CONTRACT, "in.jsonl", data).rejects;
    assert_eq!(expected.lines().count(), 3);
    run_at_every_chunk_size("in.json", data, |job| assert_eq!(job.run().rejects, expected));
}

#[test]
fn record_over_the_limit_is_refused() {
    let data = format!("{{\"n\":1}}\n{{\"x\":\"{}\"}}\n", "a".repeat(65 << 20));

    for input in ["in.jsonl", "in.json"] {
        assert!(
            Job::new(CONTRACT, input, &data, "jsonl")
                .expect_error()
                .contains(":2: a record is larger than the limit")
        );
    }
}

#[test]
fn utf16_truncated_within_a_character_is_independent_of_chunk_size() {
    let data: Vec<u8> =
        "\u{feff}{\"n\":1}\nab".encode_utf16().flat_map(u16::to_le_bytes).chain(*b"c").collect();
    run_at_every_chunk_size("in.jsonl", &data, |job| {
        assert_eq!(parse_json_lines(&job.run().rejects)[0]["_raw"], "ab\u{fffd}")
    });
}
