//! Contract errors are reported before any data is read, with their source location.

use crate::harness::Job;

fn get_contract_error(contract: &str) -> String {
    Job::new(contract, "in.csv", "n\n1\n", "csv").expect_error()
}

#[test]
fn contract_error_has_a_caret_and_a_suggestion() {
    let expected = "unknown field `grsos`
 --> contract.yaml:3:19
  |
3 |   - check: net <= grsos
  |                   ^^^^^
  |
  = help: did you mean `gross`? Otherwise, if `grsos` is in the input, declare it under `fields`";
    assert_eq!(
        get_contract_error("fields: {net: int, gross: int}\nrules:\n  - check: net <= grsos\n"),
        expected
    );
}

#[test]
fn yaml_syntax_error_gives_its_cause() {
    for (contract, expected_cause) in [("fields: [", "unclosed"), ("name: \"\\d\"", "escape")] {
        let error = get_contract_error(contract);
        let cause = error.lines().next().unwrap().strip_prefix("invalid YAML: ").unwrap();
        assert!(cause.contains(expected_cause), "{error}");
    }
}

#[test]
fn undeclared_column_in_a_rule_suggests_declaring_it() {
    for rule in ["{check: n > 0}", "{field: n, min: 0}", "{unique: [n]}"] {
        let error = get_contract_error(&format!("fields: {{price: float}}\nrules: [{rule}]"));
        let expected_help = "if `n` is in the input, declare it under `fields` (declared: price)";
        assert!(error.contains(expected_help), "{error}");
    }
}

#[test]
fn missing_column_suggests_the_optional_key() {
    let output = Job::new("fields: {n: int, coupon: string}", "in.csv", "n\n1\n", "csv").run();
    let problem = &output.result.problems[0].message;
    assert!(problem.contains("is missing the column coupon (found: n)"), "{problem}");
    assert!(problem.contains("`optional: true`"), "{problem}");
}

#[test]
fn each_contract_error_has_a_specific_message() {
    for (contract, expected_text) in [
        ("feilds: {}", "did you mean `fields`?"),
        ("fields: {n: {type: itn}}", "did you mean `int`?"),
        ("fields: {n: {type: decimal(12,2)}}", "in quotes"),
        ("fields: {n: int, n: int}", "duplicate key `n`"),
        ("fields: {n: {type: int, default: x}}", "`x` is not convertible to int"),
        ("fields: {n: {type: string, min: 1}}", "min_length"),
        ("fields: {n: {type: string, pattern: '('}}", "unclosed group"),
        ("fields: {n: {type: date, format: DD/MM/YYYY}}", "strftime"),
        ("fields: {n: {type: date, format: '%m/%Y'}}", "complete date"),
        ("fields: {n: {type: int, severity: warning}}", "is a rule option"),
        ("fields: {n: {aliases: [m]}, m: int}", "is already the name or alias"),
        ("fields: {a: {compute: b}, b: {compute: a}}", "cycle"),
        ("fields: {n: {}}\nrules: [{check: n > 1}]", "only typed fields"),
        ("fields: {n: int}\nrules: [{check: n + 1}]", "expected a condition"),
        ("fields: {n: int}\nrules: [{check: n > 1; drop table t}]", "unexpected token `;`"),
        ("fields: {n: int}\nrules: [{check: 'n in (select 1 from t)'}]", "no table"),
        ("fields: {n: int}\nrules: [{check: sum(n) > 1}]", "dataset"),
        ("fields: {n: int}\nrules: [{check: lenght(n) > 1}]", "length"),
        ("fields: {n: string}\nrules: [{check: 'n = \"x\"'}]", "single quotes"),
        (
            "fields: {n: int}\nrules: [{name: a, check: n > 1}, {name: a, check: n > 2}]",
            "two rules",
        ),
        ("fields: {n: int}\nrules: [{field: n}]", "has no condition"),
        ("name:\nfields: {}", "a value is missing"),
        ("fields:\u{a0}x\nname: y", "YAML"),
        ("fields: {n: date}\nrules: [{check: n >= 2024-02-01}]", "in quotes"),
        ("fields: {n: int}\nrules: [{check: n ^ 2 > 1}]", "power"),
        ("fields: {n: int}\nrules: [{check: random() > 0.5}]", "every run"),
        ("fields: {n: date, m: {compute: \"to_char(n, 'YYYY')\"}}", "strftime"),
        ("threshold: 95", "fraction from 0 to 1"),
        ("timezone: Mars/Olympus", "unknown time zone"),
        ("name: ${ROWGATE_TEST_UNSET}", "not defined"),
        ("extends: contract.yaml", "cycle"),
        ("fields: [", "invalid YAML"),
    ] {
        let error = get_contract_error(contract);
        assert!(
            error.contains(expected_text) && error.contains("contract.yaml:"),
            "{contract}\n{error}"
        );
    }
}

#[test]
fn oversized_contracts_are_refused() {
    let chain = vec!["n > 0"; 600].join(" and ");
    assert!(
        get_contract_error(&format!("fields: {{n: int}}\nrules: [{{check: {chain}}}]"))
            .contains("SQL expression is nested more than")
    );

    let levels: String = (1..40).map(|n| format!("  - &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert!(get_contract_error(&format!("description:\n  - &a0 x\n{levels}")).contains("values"));
}

#[test]
fn extends_merges_fields_by_key_and_rules_by_name() {
    let contract = "extends: [shared/base.yaml]\nvars: {top: 5}\nfields: {n: {max: ${top}}}\nrules: [{name: even, severity: warning}]";
    let job = Job::new(contract, "in.csv", "n\n-2\n3\n6\n", "jsonl");
    job.write_file(
        "shared/base.yaml",
        "extends: root.yaml\nrules: [{name: even, check: n % 2 = 0}]",
    );
    job.write_file("shared/root.yaml", "vars: {top: 9}\nfields: {n: {type: int, min: 0}}");
    let output = job.run();
    assert_eq!(output.list_reasons(), vec!["n below 0".to_owned(), "n above 5".to_owned()]);
    assert_eq!(output.get_rule_counts("even"), [2, 1, 0]);
}
