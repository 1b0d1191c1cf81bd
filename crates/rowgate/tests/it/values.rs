//! Type conversion is lossless, or it rejects the record.

use crate::harness::{assert_values, run_check};

#[test]
fn integers_convert_without_loss() {
    assert_values(
        "int",
        "",
        &[
            ("-9223372036854775808", "-9223372036854775808"),
            ("9223372036854775808", "!out of range"),
            (r#""007""#, "7"),
            (r#""+7""#, "7"),
            ("1e3", "1000"),
            ("1200e-2", "12"),
            ("-0", "0"),
            ("1e999999999999999999999", "!out of range"),
            ("4.6", "!`round`"),
            (r#""1,000""#, "!read.thousands"),
            (r#""""#, "!not convertible to int"),
            ("true", "!not convertible to int"),
            ("null", "null"),
        ],
    );
    assert_values(
        "{type: int, round: 0}",
        "",
        &[("4.5", "5"), ("-4.5", "-5"), ("4.49", "4"), ("0.04", "0")],
    );
}

#[test]
fn floats_keep_their_digits() {
    assert_values(
        "float",
        "",
        &[
            ("5", "5"),
            ("0.10", "0.10"),
            (r#""5""#, "5.0"),
            (r#"" -.5""#, "-0.5"),
            (r#""1e5""#, "1.0e5"),
            ("1e-999", "!out of range"),
            ("1e999", "!out of range"),
            (r#""Infinity""#, "!not convertible"),
        ],
    );
    assert_values(
        "{type: float, round: 2}",
        "",
        &[("1.005", "1.01"), ("-2.675", "-2.68"), ("1.5", "1.5"), ("0.001", "0.00")],
    );
}

#[test]
fn decimals_are_exact() {
    assert_values(
        "'decimal(38,2)'",
        "",
        &[
            ("999999999999999999999999999999999999.99", "999999999999999999999999999999999999.99"),
            ("1000000000000000000000000000000000000", "!out of range"),
            ("1.500", "1.50"),
            ("1e-2", "0.01"),
            ("1.001", "!digits would be lost"),
        ],
    );
    assert_values(
        "{type: 'decimal(4,2)', round: 1}",
        "",
        &[("1.25", "1.3"), ("99.95", "!out of range"), ("7", "7")],
    );

    let german_separators = "read: {decimal: ',', thousands: '.'}";
    assert_values(
        "'decimal(9,2)'",
        german_separators,
        &[
            (r#""1.234,5""#, "1234.5"),
            (r#""1.5""#, "!read.decimal"),
            (r#""0.123""#, "!read.decimal"),
            ("1.5", "1.5"),
        ],
    );
    assert_values("int", "read: {thousands: ' '}", &[("\"1\u{202f}234 567\"", "1234567")]);
}

#[test]
fn booleans_and_strings_convert_only_from_compatible_values() {
    assert_values(
        "bool",
        "",
        &[(r#""YES""#, "true"), ("0", "false"), (r#"" f ""#, "false"), ("2", "!bool")],
    );
    assert_values(
        "string",
        "",
        &[("1.50", r#""1.50""#), ("true", "!string"), (r#"" a\n""#, r#"" a\n""#)],
    );
}

#[test]
fn iso_dates_and_times_are_parsed_and_validated() {
    assert_values(
        "date",
        "",
        &[
            (r#""2024-02-29""#, r#""2024-02-29""#),
            (r#""1900-02-29""#, "!no such date"),
            (r#""2024-00-10""#, "!no such date"),
            (r#""20240229""#, r#""2024-02-29""#),
            (r#""2024-02-29 00:00:00""#, r#""2024-02-29""#),
            (r#""2024-02-29T00:00:01""#, "!time of day"),
            (r#""2024-02-29T00:00:00.0000001""#, "!time of day"),
            (r#""é024-02-2""#, "!`format`"),
        ],
    );
    assert_values(
        "time",
        "",
        &[
            (r#""09:30""#, r#""09:30:00""#),
            (r#""24:00:00""#, "!no such time"),
            (r#""09:30:00Z""#, "!`format`"),
        ],
    );
    assert_values(
        "timestamp",
        "",
        &[
            (r#""2024-01-01 10:00:00+02""#, r#""2024-01-01T10:00:00+02""#),
            (r#""2024-01-01""#, r#""2024-01-01T00:00:00""#),
            (r#""2016-12-31T23:59:60Z""#, "!no such time"),
            ("1700000000", "!`format`"),
        ],
    );
}

#[test]
fn custom_formats_and_time_zones_are_applied() {
    assert_values(
        "{type: date, format: ['%d/%m/%Y', '%Y%m%d']}",
        "",
        &[
            (r#""3/4/2025""#, r#""2025-04-03""#),
            ("20250403", r#""2025-04-03""#),
            (r#""03/04/25""#, "!`format`"),
            (r#""31/04/2025""#, "!not convertible"),
        ],
    );
    assert_values(
        "{type: timestamp, format: '%d.%m.%Y %H:%M:%S'}",
        "timezone: Europe/Paris",
        &[
            (r#""01.07.2025 12:00:00""#, r#""2025-07-01T12:00:00+02:00""#),
            (r#""31.12.9999 23:59:59""#, r#""9999-12-31T23:59:59+01:00""#),
            (r#""30.03.2025 02:30:00""#, "!skipped that time"),
            (r#""31.12.2016 23:59:60""#, "!no such time"),
        ],
    );
    assert_values(
        "{type: timestamp, format: '%s'}",
        "",
        &[("1700000000", r#""2023-11-14T22:13:20Z""#)],
    );
    assert_values("{type: time, format: '%I:%M %p'}", "", &[(r#""01:05 PM""#, r#""13:05:00""#)]);
}

#[test]
fn without_coercion_a_value_must_have_its_type() {
    assert_values("int", "coerce: false", &[("7", "7"), (r#""7""#, "!`coerce`")]);
    assert_values("string", "coerce: false", &[("7", "!`coerce`")]);

    let table = run_check("fields: {n: int}\ncoerce: false", "in.csv", "n\n7\n 8\n");
    assert_eq!(table.clean.as_str(), "{\"n\":7}\n");
    assert_eq!(table.result.records.invalid, 1);
}

#[test]
fn null_values_normalize_map_and_default_apply_in_order() {
    let field = "{type: int, null_values: [' n/a'], normalize: [trim, lower], map: {many: 9, none: null}, default: 1}";
    assert_values(
        field,
        "",
        &[
            (r#"" n/a""#, "1"),
            (r#""n/a""#, "!int"),
            (r#"" MANY ""#, "9"),
            (r#""None""#, "1"),
            ("null", "1"),
        ],
    );
    assert_values("{type: string, normalize: [nfc, upper]}", "", &[("\"e\u{301}ß\"", "\"ÉSS\"")]);
    assert_values("{default: {a: [1, x]}}", "", &[("null", r#"{"a":[1,"x"]}"#)]);
}

#[test]
fn aliases_must_agree() {
    let contract = "fields: {id: {type: int, aliases: [key]}}";
    let json = run_check(
        contract,
        "in.jsonl",
        "{\"key\":1}\n{\"id\":null,\"key\":2}\n{\"id\":3,\"key\":4}\n",
    );
    let table = run_check(contract, "in.csv", "KEY,id\n1,\n2,2\n4,3\n");

    for output in [json, table] {
        assert_eq!(output.clean, "{\"id\":1}\n{\"id\":2}\n");
        assert_eq!(output.list_reasons(), ["id and its alias hold different values"]);
    }
}

#[test]
fn nested_values_convert_and_errors_report_their_path() {
    let field = "{items: {fields: {q: {type: int, required: true}, t: {items: bool}}}}";
    assert_values(
        field,
        "",
        &[
            (r#"[{"x":1,"t":["y"],"q":"2"},null]"#, r#"[{"q":2,"t":[true],"x":1},null]"#),
            (r#"[{"q":1},{"t":[1,"?"]}]"#, "!missing v[1].q; v[1].t[1] not convertible to bool"),
            ("[3]", "!v[0] not convertible to object"),
            ("{}", "!v not convertible to list"),
        ],
    );
    assert_values(field, "unknown_fields: drop", &[(r#"[{"x":1,"q":2}]"#, r#"[{"q":2}]"#)]);
    assert_values(
        field,
        "unknown_fields: reject",
        &[(r#"[{"x":1,"q":2}]"#, "!unknown field v[].x")],
    );
    assert_values("{fields: {a: {default: 1}}}", "", &[("{}", r#"{"a":1}"#), ("null", "null")]);

    let table = run_check("fields: {v: {items: int}}", "in.csv", "v\n\"[\"\"1\"\", 2]\"\n");
    assert_eq!(table.clean, "{\"v\":[1,2]}\n");
}
