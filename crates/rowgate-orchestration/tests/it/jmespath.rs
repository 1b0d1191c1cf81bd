//! `json_transform`: exact numbers, and a differential test against the jpx interpreter.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{
    harness::{Coverage, build_proptest_config},
    pipelines::{PipelineFixture, assert_outcome},
};

fn evaluate_expression(expression: &str, data: &str) -> String {
    let config = json!({"data": "{{input}}", "expression": expression});
    let stage = json!({"id": "t", "component": "json_transform", "config": config});
    PipelineFixture::new(&json!({"stages": [stage]}).to_string()).describe_outcome(data)
}

#[test]
fn numbers_stay_exact_and_objects_keep_their_order() {
    let data = r#"{"z":0,"big":[9007199254740993,9223372036854775807,1],"cents":[0.10,0.2],"days":["2027-01-04","2027-01-02"]}"#;

    for (expression, expected) in [
        ("z || `1`", "0"),
        ("age >= `18`", "null"),
        ("sum(big)", "9232379236109516801"),
        ("[sum(cents), avg(cents), cents[0], sum(`[]`)]", "[0.3,0.15,0.10,0]"),
        ("big[?@ > `9007199254740992`] | length(@)", "2"),
        ("days[?@ > '2027-01-03']", r#"["2027-01-04"]"#),
        ("merge({b: z, a: z}, {c: z, b: `1`})", r#"{"b":1,"a":0,"c":0}"#),
        ("[to_number('007'), to_number('x'), ceil(`-0.5`), floor(`1e2`)]", "[7,null,0,100]"),
        ("sum(days)", "!sum() takes an array of numbers, but received: array of string"),
        ("sort_by(big, z)", "!takes an expression such as &name as argument 2"),
        ("a.[", "!not valid JMESPath"),
    ] {
        assert_outcome(&evaluate_expression(expression, data), expected, expression);
    }

    assert_outcome(
        &evaluate_expression("@", r#"{"a":1,"a":2}"#),
        "!the key `a` is repeated",
        "a repeated key",
    );
    assert_outcome(&evaluate_expression("@", &"[".repeat(200)), "!more than 128 deep", "deep");
}

fn generate_data() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-2..3).prop_map(Value::from),
        "[aé]{0,2}".prop_map(Value::from)
    ];
    let nested = leaf.prop_recursive(3, 30, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Value::from),
            vec(("[ab]", inner), 0..3).prop_map(Value::from_iter)
        ]
    });
    (vec(nested.clone(), 0..5), nested).prop_map(|(a, b)| json!({"a": a, "b": b}))
}

fn generate_expression() -> impl Strategy<Value = String> {
    let steps = vec![
        ".a",
        ".b",
        "[0]",
        "[-1]",
        "[*]",
        "[]",
        ".*",
        "[1:]",
        "[::-2]",
        "[-9:2]",
        "[3:0:-1]",
        "[?a]",
        "[?@ == `1`]",
        ".[a, b]",
        ".{b: a}",
    ];
    let path = (select(vec!["a", "b", "@"]), vec(select(steps), 0..3))
        .prop_map(|(start, steps)| start.to_owned() + &steps.concat());
    path.prop_recursive(2, 6, 2, |inner| {
        let functions = vec![
            "length", "keys", "values", "reverse", "sort", "max", "min", "to_array", "type",
            "not_null", "abs", "merge", "!",
        ];
        prop_oneof![
            (select(functions), inner.clone())
                .prop_map(|(function, argument)| format!("{function}({argument})")),
            (inner.clone(), select(vec!["||", "&&", "|", "==", "!="]), inner.clone())
                .prop_map(|(a, operator, b)| format!("({a}) {operator} ({b})")),
            (inner.clone(), inner).prop_map(|(a, b)| format!(
                "[map(&{a}, to_array({b})), contains(to_array({a}), {b})]"
            )),
        ]
    })
}

#[test]
fn results_match_the_jpx_interpreter() {
    let non_null_results = Coverage::default();

    proptest!(build_proptest_config(400), |(data in generate_data(), expression in generate_expression())| {
        let expected = jpx_core::compile(&expression).unwrap().search(&data).ok();
        non_null_results.record_case(expected.as_ref().is_some_and(|value| !value.is_null()));

        let outcome = evaluate_expression(&expression, &data.to_string());
        prop_assert_eq!(serde_json::from_str::<Value>(&outcome).ok(), expected);
    });
    non_null_results.assert_percent(33..=100);
}
