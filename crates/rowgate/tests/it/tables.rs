//! CSV and TSV dialects, headers, trailers and malformed rows.

use crate::harness::{Job, parse_json_lines, run_check};

const STOCK: &str = "fields: {sku: string, qty: int}";

#[test]
fn every_dialect_gives_the_same_records_at_every_chunk_size() {
    for data in [
        "sep=;\r\nReport;\r\n\r\nsku;qty\r\n\"a\";1\r\n\"\";\"\"\r\nb;2",
        "sku|QTY||\n\u{a0}a\u{a0}|1\nb|2||\n",
        "sku , qty\r \"a\" , \"1\" \rb,2\r",
    ] {
        for chunk_bytes in 1..20 {
            let output = Job::new(STOCK, "in.csv", data, "csv").with_chunking(chunk_bytes, 2).run();
            assert_eq!(output.clean.as_str(), "sku,qty\na,1\nb,2\n", "{data:?}");
            assert_eq!(output.result.records.invalid, 0, "{data:?}");
        }
    }
}

#[test]
fn skipped_rows_are_reported_and_line_numbers_are_preserved() {
    let output = run_check(STOCK, "in.csv", "Title\r\n\r\nsku,qty\r\n\"a\r\nb\",1\r\n\r\nc,x\r\n");
    assert!(output.result.notes[0].ends_with("skipped 1 row above the header on line 3"));
    assert_eq!(parse_json_lines(&output.violations)[0]["line"].as_u64(), Some(7));
    assert_eq!(output.result.records.blank, 2);
}

#[test]
fn null_and_empty_string_are_distinct() {
    let data = "sku,qty\n\"\",1\n,2\n\" x \",\n";
    assert_eq!(Job::new(STOCK, "in.csv", data, "csv").run().clean, data);
    assert_eq!(
        run_check(STOCK, "in.csv", "sku,qty\nx,\"\"\n").clean,
        "{\"sku\":\"x\",\"qty\":null}\n"
    );
}

#[test]
fn unbalanced_quote_rejects_only_its_line() {
    let output = run_check(STOCK, "in.csv", "sku,qty\n\"open,1\nb,2\n\"c\",3\n\"5\" nail\",4\n");
    let raw: Vec<_> =
        parse_json_lines(&output.rejects).iter().map(|reject| reject["_raw"].clone()).collect();
    assert_eq!(raw, ["\"open,1", "\"5\" nail\",4"]);
    assert_eq!(output.result.records.valid, 2);
}

#[test]
fn invalid_utf8_is_escaped_in_rejects() {
    let output = run_check(STOCK, "in.csv", b"sku,qty\ncaf\xe9,1\na\0,2\nok,3\n");
    assert_eq!(parse_json_lines(&output.rejects)[0]["_raw"], "caf\\xE9,1");
    assert!(
        output.list_reasons().iter().all(|reason| reason.contains("encoding"))
            && output.list_reasons().len() == 2
    );

    let utf16_without_bom: Vec<u8> =
        "sku,qty\na,1\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(run_check(STOCK, "in.csv", utf16_without_bom).format_problems().contains("encoding"));
}

#[test]
fn duplicate_and_missing_columns_are_reported() {
    assert!(
        Job::new(STOCK, "in.csv", "sku,qty,x,x\n", "csv")
            .expect_error()
            .contains("`x` occurs twice")
    );
    assert!(Job::new(STOCK, "in.csv", "Sku,qty,SKU\n", "csv").expect_error().contains("twice"));
    assert!(
        run_check(STOCK, "in.csv", "sku,amount\na,1\n")
            .format_problems()
            .contains("is missing the column qty (found: sku, amount)")
    );
    assert_eq!(
        run_check("fields: {sku: string, qty: {optional: true}}", "in.csv", "sku\na\n").clean,
        "{\"sku\":\"a\"}\n"
    );
}

#[test]
fn value_in_an_unnamed_column_is_kept() {
    assert_eq!(
        Job::new(STOCK, "in.csv", "sku,qty,\na,1,\nb,2,!\n", "csv").with_chunking(1, 1).run().clean,
        "sku,qty,column_3\na,1,\nb,2,!\n"
    );
}

#[test]
fn read_options_override_dialect_detection() {
    let read_options =
        "\nread: {skip_rows: 1, columns: [sku, qty], quote: \"'\", null_values: [NA], trim: false}";
    let output =
        run_check(&(STOCK.to_owned() + read_options), "in.csv", "junk\n'a;b';NA\n \"c;2\n");
    assert_eq!(output.clean, "{\"sku\":\"a;b\",\"qty\":null}\n{\"sku\":\" \\\"c\",\"qty\":2}\n");
}

#[test]
fn only_the_last_row_is_the_trailer() {
    let contract = STOCK.to_owned() + "\nread: {trailer: {match: ^END, count: 2}}";

    for chunk_bytes in 1..30 {
        let run_job = |data: &str| {
            Job::new(&contract, "in.csv", data, "csv").with_chunking(chunk_bytes, 2).run()
        };
        assert_eq!(run_job("sku,qty\nEND,1\nb,2\nEND,2\n\n,\n").clean, "sku,qty\nEND,1\nb,2\n");
        assert!(run_job("sku,qty\nEND,0\nb,2\n").format_problems().contains("trailer"));
        assert!(
            run_job("sku,qty\nb,2\nEND,2\n")
                .format_problems()
                .contains("has 1 record, but its trailer declares 2")
        );
    }
}
