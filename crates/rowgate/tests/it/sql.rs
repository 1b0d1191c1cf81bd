//! SQL semantics. Each DataFusion default that would give an incorrect result has a case.

use crate::harness::{Job, parse_json_lines, run_check};

const FIELDS: &str =
    "i: int, f: float, d: 'decimal(12,2)', s: string, day: date, at: timestamp, user: string,
  home: {fields: {zip: string}}, lines: {items: {fields: {q: int}}}";
const RECORD: &str = r#"{"i":7,"f":0.1,"d":19.99,"s":"Ab","day":"2025-03-01","at":"9999-12-31T00:00:00Z","user":"u","home":{"zip":"1"},"lines":[{"q":4}]}"#;

fn evaluate_expression(sql: &str) -> String {
    let output =
        run_check(&format!("fields: {{{FIELDS}, v: {{compute: {sql:?}}}}}"), "in.jsonl", RECORD);
    parse_json_lines(&output.clean)
        .first()
        .map_or_else(|| output.list_reasons().concat(), |record| record["v"].to_string())
}

#[test]
fn expressions_have_exact_results() {
    for (sql, expected) in [
        ("i / 2", "3.5"),
        ("-2 / 3", "-0.666666666666666667"),
        ("(i / 2) * (1000 / 4) = 875", "true"),
        ("round(d / 3, 2)", "6.66"),
        ("d * i", "139.93"),
        ("0.1 + 0.2 = 0.3", "true"),
        ("i % 4", "3"),
        ("f = 0.1", "true"),
        ("f * 1e30 > 0.5", "true"),
        ("f in (0.1, 0.2) and f between 0.1 and 0.2", "true"),
        ("coalesce(f, 0.5)", "0.1"),
        ("case when i > 5 then d else 0 end", "19.99"),
        ("case when i = 7 then 0 else 1 / (i - 7) end = 0", "true"),
        (
            "at > now() and at > day and at > '2300-01-01' and at > timestamp '2300-01-01 00:00:00'",
            "true",
        ),
        ("day < current_date", "true"),
        ("day + interval '1 month'", "\"2025-04-01\""),
        ("at - interval '1 hour'", "\"9999-12-30T23:00:00Z\""),
        ("extract(year from day)", "2025"),
        ("UPPER(S) || user", "\"ABu\""),
        ("s like 'A%' and s ~ '^Ab$' and length(s) = 2 and substring(s from 2) = 'b'", "true"),
        ("home.zip", "\"1\""),
        ("lines[1].q + cardinality(lines)", "5"),
        ("[i, 2]", "[7,2]"),
        ("nullif(i, 7)", "null"),
        (
            "at - day > interval '7 days' and interval '48 hours' > interval '1 day' and interval '45 days' > interval '1 month'",
            "true",
        ),
        ("now() - day between interval '0 days' and interval '1 day'", "false"),
        ("day + interval '36 hours'", "\"2025-03-02T12:00:00Z\""),
        ("day >= '2025-03-01 10:00:00'", "false"),
        ("day = '2025-03-01' and day - date '2025-02-27' = 2", "true"),
        ("floor(9007199254740986 + i)", "9007199254740993"),
        ("cast(d as int) + cast(f as int) + cast('3000000000' as int)", "3000000020"),
        ("d <= '19.985' or d = '19.994'", "false"),
        ("(d / 3) * (d / 3)", "44.400011111111111107"),
        ("1e2", "100"),
        ("len(s) + sign(-i)", "1.0"),
    ] {
        assert_eq!(evaluate_expression(sql), expected, "{sql}");
    }
}

#[test]
fn evaluation_error_rejects_its_record() {
    for sql in [
        "i / (i - 7)",
        "f / (i - 7)",
        "i % (i - 7)",
        "i * 9223372036854775807",
        "-(-9223372036854775801 - i)",
        "cast(s as int)",
        "ln(-f)",
        "power(-f, 0.5)",
    ] {
        assert!(
            evaluate_expression(sql).starts_with("v could not be computed: "),
            "{sql}: {}",
            evaluate_expression(sql)
        );
    }
}

#[test]
fn repeated_dst_hour_resolves_equally_in_literals_and_data() {
    let contract = "timezone: America/New_York\nfields: {t: timestamp}\nrules: [{check: t = timestamp '2024-11-03 01:30:00' and t = '2024-11-03 01:30'}]";
    assert_eq!(run_check(contract, "in.csv", "t\n2024-11-03 01:30:00\n").result.records.valid, 1);
}

#[test]
fn evaluation_errors_are_attributed_to_the_correct_records() {
    let data: String = (0..500).map(|n| format!("{n},{}\n", n % 7)).collect();
    let output = run_check(
        "fields: {n: int, by: int}\nrules: [{name: r, check: n / by >= 0}]",
        "in.csv",
        format!("n,by\n{data}"),
    );
    let failed_indexes: Vec<_> = parse_json_lines(&output.violations)
        .iter()
        .map(|row| row["record"].as_u64().unwrap() - 1)
        .collect();
    assert_eq!(failed_indexes, (0..500).step_by(7).collect::<Vec<_>>());
}

#[test]
fn conversion_error_does_not_cascade_to_dependent_fields() {
    let contract =
        "fields: {total: {compute: net + 1, required: true}, net: {compute: n * 2}, n: int}
rules: [{name: r, check: total is not null}]";
    let output = run_check(contract, "in.csv", "n\nx\n2\n");
    assert_eq!(output.list_reasons(), vec!["n not convertible to int".to_owned()]);
    assert_eq!(output.get_rule_counts("r"), [1, 0, 1]);
    assert_eq!(output.clean, "{\"total\":5,\"net\":4,\"n\":2}\n");
}

#[test]
fn computed_field_may_reference_itself_and_is_converted_to_its_type() {
    let output = run_check(
        "fields: {p: {type: 'decimal(4,2)', compute: p / 3, round: 2}}",
        "in.csv",
        "p\n1\nx\n",
    );
    assert_eq!(output.clean.as_str(), "{\"p\":0.33}\n");
    assert_eq!(output.list_reasons(), vec!["p not convertible to decimal(4,2)".to_owned()]);
}

#[test]
fn variables_are_bound_as_literals() {
    let contract = "vars: {low: '1.5'}\nfields: {s: string, n: int, day: date}
rules: [{check: \"s = ${text} and s like '${text}%' and n > ${low} and day = ${day} and s <> ${low}\"}]";
    let mut job =
        Job::new(contract, "in.csv", "s,n,day\n' or ''=',2,2025-01-01\nx,2,2025-01-01\n", "jsonl");
    job.variables = vec![("text".into(), "' or ''='".into()), ("day".into(), "2025-01-01".into())];
    assert_eq!(job.run().result.records.valid, 1);
}

#[test]
fn long_and_deep_expressions_run_or_are_refused() {
    let create_job = |sql: String| {
        Job::new(
            &format!("fields: {{n: int}}\nrules: [{{check: '{sql}'}}]"),
            "in.csv",
            "n\n1\n2\n",
            "csv",
        )
    };
    let create_nested_job = |prefix: &str, depth, suffix: &str| {
        create_job(format!("{}n{} = 1", prefix.repeat(depth), suffix.repeat(depth)))
    };

    for job in [
        create_job(format!("{}n = 80", "n + ".repeat(79))),
        create_nested_job("(", 190, ")"),
        create_nested_job("coalesce(", 8, ", 0)"),
        create_nested_job("coalesce(n, ", 30, ")"),
    ] {
        assert_eq!(job.run().result.records.valid, 1);
    }

    assert!(create_nested_job("coalesce(", 40, ", 0)").expect_error().contains("too deep"));
    assert!(create_nested_job("(", 900, ")").expect_error().contains("limit"));
}
