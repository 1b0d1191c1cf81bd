//! Pipelines and workflows through the library.

use rowgate::{Loader, MemoryLimit, Resources, result::Status};
use rowgate_orchestration::{Pipeline, RunOptions, RunResult};
use serde_json::{Value, json};

use crate::harness::Job;

pub struct PipelineFixture(pub Job);

impl PipelineFixture {
    pub fn new(text: &str) -> Self {
        Self(Job::new(text, "in.json", "{}", "jsonl"))
    }

    fn from_stages(stages: &[&str]) -> Self {
        Self::new(&format!(
            "stages:\n{}",
            stages.iter().map(|stage| format!("  - {stage}\n")).collect::<String>()
        ))
    }

    fn with_file(self, name: &str, text: &str) -> Self {
        self.0.write_file(name, text);
        self
    }

    pub fn try_run(&self, input: &str, resources: Resources) -> Result<RunResult, String> {
        let pipeline = Pipeline::load(
            self.0.resolve_path("contract.yaml").to_str().unwrap(),
            &Loader::default(),
            None,
        );
        pipeline
            .and_then(|pipeline| pipeline.run(RunOptions::new(Some(input.to_owned()), resources)))
            .map_err(|error| error.to_string())
    }

    fn run(&self, input: &str) -> RunResult {
        self.try_run(input, Resources::default()).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Returns the output as JSON, or `!` followed by the error or the stage results.
    pub fn describe_outcome(&self, input: &str) -> String {
        match self.try_run(input, Resources::default()) {
            Ok(result) if result.status == Status::Passed => result.output.get().to_owned(),
            Ok(result) => format!("!{}", json!(result.stages)),
            Err(error) => format!("!{error}"),
        }
    }

    fn list_stage_statuses(&self, input: &str) -> String {
        self.run(input)
            .stages
            .iter()
            .map(|(id, stage)| format!("{id} {}", stage.status.as_str()))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// Asserts that `actual` equals `expected`, or is an error that contains the text after its `!`.
#[track_caller]
pub fn assert_outcome(actual: &str, expected: &str, case: &str) {
    match expected.strip_prefix('!') {
        Some(expected_text) => {
            assert!(actual.starts_with('!') && actual.contains(expected_text), "{case}: {actual}")
        }
        None => assert_eq!(actual, expected, "{case}"),
    }
}

#[test]
fn placeholder_keeps_its_type_and_data_is_never_evaluated_as_a_template() {
    let input =
        r#"{"n":0.1234567890123456789010,"list":[{"b":1,"a":"{{ 7*7 }} ${HOME}"}],"none":null}"#;

    for (template, expected) in [
        ("{{input.n}}", "0.1234567890123456789010"),
        ("{{ stages.the-first.output.list[0] }}", r#"{"b":1,"a":"{{ 7*7 }} ${HOME}"}"#),
        ("{{ stages['the-first'].output.list | length-1 }}", "0"),
        ("{{ upstream.the-first.result.list | first }}", r#"{"b":1,"a":"{{ 7*7 }} ${HOME}"}"#),
        ("{{ input.list | map(attribute='b') }}", "[1]"),
        (
            "stages.the-first: {{ input.list[0].a }}, {{ input.list[0].b }}",
            r#""stages.the-first: {{ 7*7 }} ${HOME}, 1""#,
        ),
        ("{% if input.n < 1 %}{{ '}}' }}{% endif %}", r#""}}""#),
        ("{{ input.other | default(2) }}", "2"),
        ("{{ input.none }}", "null"),
        ("{{ input.lsit }}", "!did you mean `list`"),
        ("{{ [input.other] }}", "!not defined"),
        ("a {{ input.other }}", "!not defined"),
        ("{{ inptu.n }}", "!did you mean `input`"),
        ("{{ input | lenght }}", "!unknown filter"),
        ("{{ input. }}", "!syntax error"),
        ("{{ stages.the-frist.output }}", "!did you mean `the-first`"),
        ("{{ variables.x }}", "!`x` is not defined"),
    ] {
        let second = json!({"id": "second", "component": "json-transform", "depends_on": ["the-first"], "config": {"data": template, "expression": "@"}});
        let pipeline = PipelineFixture::from_stages(&[
            "{id: the-first, component: json_transform, config: {data: '{{input}}', expression: '@'}}",
            &second.to_string(),
        ]);
        assert_outcome(&pipeline.describe_outcome(input), expected, template);
    }
}

#[test]
fn filter_matches_no_item_that_lacks_its_field_or_holds_null() {
    let input = r#"[{"n":1,"s":"a"},{"n":5.5,"s":"b"},{"n":null,"s":"c"},{"s":"<"}]"#;

    for (condition, expected) in [
        ("item.n < 3", r#"["a"]"#),
        ("3 >= item.n", r#"["a"]"#),
        ("1 < item.n + 0 <= 5.5 if item.n else false", r#"["b"]"#),
        ("{{ (item.n > 3 or item.s == 'c') and index > 0 }}", r#"["b","c"]"#),
        ("item.n != 1", r#"["b","c"]"#),
        ("item.n", r#"["a","b"]"#),
        ("item.n is not defined and item.s == '<'", r#"["<"]"#),
        ("item.s in ['a', 'c'] and True", r#"["a","c"]"#),
        ("item.s > 3", "!a string cannot be ordered against a number"),
        ("item.n >", "!syntax error"),
    ] {
        let filter = json!({"id": "f", "component_type": "filter", "config": {"data": "{{input}}", "condition": condition, "filter_mode": "filter_array"}});
        let names = "{id: s, component: json_transform, depends_on: f, config: {data: '{{upstream.f.data}}', jmespath_expression: '[].s'}}";
        assert_outcome(
            &PipelineFixture::from_stages(&[&filter.to_string(), names]).describe_outcome(input),
            expected,
            condition,
        );
    }
}

#[test]
fn long_lists_keep_their_order_across_threads() {
    let stages = [
        "{id: t, component: json_transform, config: {data: '{{input}}', expression: '[*].{n: @}'}}",
        "{id: f, component: filter, depends_on: t, config: {items: '{{stages.t.output}}', condition: \"item == {'n': index} and index % 3000 == 0\"}}",
    ];
    let resources = Resources { threads: std::num::NonZero::new(3), ..Resources::default() };
    let result = PipelineFixture::from_stages(&stages)
        .try_run(&json!(Vec::from_iter(0..13_000)).to_string(), resources)
        .unwrap();
    assert_eq!(
        result.output.get(),
        json!([0, 3_000, 6_000, 9_000, 12_000].map(|n| json!({"n": n}))).to_string()
    );
}

#[test]
fn schema_validate_collects_every_error_and_fails_only_when_strict() {
    let create_pipeline = |strict| {
        let validate = format!(
            "{{id: v, component: schema_validate, config: {{data: '{{{{input}}}}', strict: {strict}, schema: {{items: {{format: date}}}}}}}}"
        );
        PipelineFixture::from_stages(&[
            &validate,
            "{id: after, component: json_transform, depends_on: v, config: {data: '{{stages.v.output}}', expression: '[valid, error_count, errors[].path]'}}",
        ])
    };
    let input = r#"["x","2027-01-03","2027-02-30"]"#;
    assert_eq!(create_pipeline(true).list_stage_statuses(input), "v failed, after skipped");
    assert_eq!(create_pipeline(true).run(input).stages["v"].errors.len(), 2);
    assert_eq!(create_pipeline(false).describe_outcome(input), r#"[false,2,["[0]","[2]"]]"#);
}

#[test]
fn entire_graph_is_validated_before_any_stage_runs() {
    let first = "{id: a, component: load, config: {data: [{n: 1}], out: ran.csv}}";

    for (second, expected_text) in [
        ("{id: a, component: logger, config: {message: x}}", "two stages have the id"),
        (
            "{id: b, component: load, config: {data: [{n: 2}], out: ran.csv}}",
            "ran.csv, which stage `a` writes",
        ),
        ("{id: b, component: loger, config: {message: x}}", "did you mean `logger`"),
        ("{id: b, component: logger, config: {mesage: x}}", "did you mean `message`"),
        ("{id: b, component: logger, depends_on: b, config: {message: x}}", "cycle: b → b"),
        (
            "{id: b, component: logger, config: {message: '{{stages.a.output}}'}}",
            "add `a` to its `depends_on`",
        ),
        (
            "{id: b, component: json_transform, config: {data: 1, expression: 'lenght(@)'}}",
            "did you mean length()",
        ),
        ("{id: b, component: sql, config: {query: 'select * from t'}}", "no table `t`"),
        ("{id: b, component: sql, config: {query: 'drop table t'}}", "expected one query"),
        (
            "{id: b, component: sql, config: {query: \"select '{{input.x}}'\"}}",
            "does not support templates",
        ),
        (
            "{id: b, component: load, config: {data: 'in-${no_such_day}.csv', out: x.csv}}",
            "`no_such_day` is not defined",
        ),
        (
            "{id: b, component: check, config: {data: x.csv, contract: {fields: {n: {tpye: int}}}}}",
            "did you mean `type`",
        ),
        ("{id: b, component: action, config: {code: X}}", "defines no action `X`"),
        (
            "{id: b, component: check, config: {data: x.csv, threshold: 0.5, contract: {fields: {n: int}}}}\n  - {id: c, component: load, depends_on: b, config: {data: '{{stages.b.output.clean}}', out: y.csv}}",
            "set `rejects`",
        ),
    ] {
        let pipeline = PipelineFixture::from_stages(&[first, second]);
        assert_outcome(&pipeline.describe_outcome("{}"), &format!("!{expected_text}"), second);
        assert!(!pipeline.0.resolve_path("ran.csv").exists());
    }
}

#[test]
fn variables_are_scoped_to_descendants_and_bound_as_sql_literals() {
    let set = "{id: set, component: variable_set, config: {variables: {who: '{{input.who}}', least: 10}}}";
    let format_query_stage = |depends_on| {
        format!(
            "{{id: q, component: sql, depends_on: [{depends_on}], config: {{tables: {{t: t.csv}}, query: 'select n from t where name = ${{who}} and n >= ${{least}}'}}}}"
        )
    };
    let pipeline = PipelineFixture::from_stages(&[set, &format_query_stage("set")])
        .with_file("t.csv", "name,n\no'x,9\no'x,10\nother,11\n");
    assert_eq!(pipeline.describe_outcome(r#"{"who":"o'x"}"#), r#"[{"n":10}]"#);
    assert_eq!(pipeline.describe_outcome(r#"{"who":"' or 1=1 or ''='"}"#), "[]");
    assert_outcome(
        &PipelineFixture::from_stages(&[set, &format_query_stage("")]).describe_outcome("{}"),
        "!add `set` to its `depends_on`",
        "unordered",
    );
}

#[test]
fn descendants_of_a_failed_stage_are_skipped_unless_run_on_allows_it() {
    let format_logger_stage = |id: &str, settings: &str| {
        format!(
            "{{id: {id}, component: logger, config: {{message: '{{{{failures}}}}'}}, {settings}}}"
        )
    };
    let gate = "{id: gate, component: schema_validate, config: {data: '{{input}}', schema: {type: integer}}}";
    let stages = [
        format_logger_stage("other", ""),
        format_logger_stage("load", "depends_on: gate"),
        format_logger_stage("both", "depends_on: [load, other], when: 'input != 2'"),
        format_logger_stage("alert", "depends_on: both, run_on: failure"),
        format_logger_stage("tidy", "depends_on: both, run_on: always"),
        format_logger_stage("late", "depends_on: tidy, when: 'input != 2'"),
    ];
    let pipeline = PipelineFixture::from_stages(
        &[gate].into_iter().chain(stages.iter().map(String::as_str)).collect::<Vec<_>>(),
    );
    assert_eq!(
        pipeline.list_stage_statuses("1"),
        "gate passed, other passed, load passed, both passed, alert skipped, tidy passed, late passed"
    );
    assert_eq!(
        pipeline.list_stage_statuses("2"),
        "gate passed, other passed, load passed, both skipped, alert skipped, tidy passed, late skipped"
    );
    assert_eq!(
        pipeline.list_stage_statuses("0.5"),
        "gate failed, other passed, load skipped, both skipped, alert passed, tidy passed, late skipped"
    );
}

#[test]
fn node_needs_every_upstream_gate_to_pass_but_ignores_warnings() {
    let workflow = PipelineFixture::new(
        "validations:
  - {slug: a, rule_type: not_null, field: a}
  - {id: '7', slug: b, rule_type: not_null, field: b}
  - {slug: c, rule_type: not_null, field: c, severity: warning}
code_blocks: [{slug: all, language: sql, code: select count(*) as n from input}]
nodes:
  - {id: a, type: validation, component_ref: a}
  - {id: b, type: validation, component_ref: 7}
  - {id: c, type: validation, component_ref: c}
  - {id: warn, type: codeblock, component_ref: all}
  - {id: load, type: codeblock, component_ref: all}
edges:
  - {source: a, target: load}
  - {source: b, target: load, condition: valid == True}
  - {source: c, target: load}
  - {source: c, target: warn, condition: pass_rate < 0.6 and errors | length == 1}",
    );
    assert_eq!(workflow.describe_outcome(r#"[{"a":1,"b":1,"c":1},{"a":1,"b":1}]"#), r#"[{"n":2}]"#);
    assert_eq!(
        workflow.list_stage_statuses(r#"[{"a":1,"b":1,"c":1},{"a":1,"b":1}]"#),
        "a passed, b passed, c passed, warn passed, load passed"
    );
    assert_eq!(
        workflow.list_stage_statuses(r#"[{"a":1,"c":1}]"#),
        "a passed, b failed, c passed, warn skipped, load skipped"
    );
    assert_eq!(
        workflow.list_stage_statuses("[]"),
        "a failed, b failed, c failed, warn passed, load skipped"
    );
}

#[test]
fn query_arithmetic_neither_wraps_nor_truncates() {
    let table = "id,Big,price,day,code\n1,9223372036854775807,0.10,2027-01-03,007\n2,1,0.20,2027-01-04,010\n";

    for (query, expected) in [
        (
            "select 7 / 2 as half, sum(id), sum(price) / count(*) as mean, max(code) as code from t",
            r#"[{"half":3.5,"sum(t.id)":3,"mean":0.15,"code":"010"}]"#,
        ),
        (
            "select * from t where day > '2027-01-03' and price = 0.2",
            r#"[{"id":2,"Big":1,"price":0.20,"day":"2027-01-04","code":"010"}]"#,
        ),
        (
            "with u as (select id + 1 as next from t) select extract(day from day) as d, row_number() over (order by id) as r from t join u on next = id",
            r#"[{"d":4,"r":1}]"#,
        ),
        (
            "select id % 2 as odd, sum(id * 2) as s from t group by 1 having sum(id * 2) > 2 order by sum(id * 2)",
            r#"[{"odd":0,"s":4}]"#,
        ),
        ("select count(*) as n from t where id in (select id - 1 from t)", r#"[{"n":1}]"#),
        ("select sum(cast(Big as bigint)) as s from t", "!out of range"),
        ("select sum(cast(Big as bigint)) over (order by id) as s from t", "!out of range"),
        (
            "select sum(id) over (order by id rows 1 preceding) as s, sum(price) over () as p from t order by id",
            r#"[{"s":1,"p":0.30},{"s":3,"p":0.30}]"#,
        ),
        ("select id from t qualify sum(id) over (order by id) > 1", r#"[{"id":2}]"#),
        (
            "select sum(sum(id)) over (order by id) as s from t group by id order by s",
            r#"[{"s":1},{"s":3}]"#,
        ),
        ("select cast(Big as bigint) + 1 as s from t", "!verflow"),
        ("select nope from t", "!nope"),
    ] {
        let stage = json!({"id": "q", "component": "sql", "config": {"tables": {"t": "t.csv"}, "query": query}});
        assert_outcome(
            &PipelineFixture::from_stages(&[&stage.to_string()])
                .with_file("t.csv", table)
                .describe_outcome("{}"),
            expected,
            query,
        );
    }

    let nested = r#"[{"code":"12E3","more":{"a":[1.50]}}]"#;
    assert_eq!(
        PipelineFixture::from_stages(&[
            "{id: q, component: sql, config: {tables: {t: '{{input}}'}, query: select * from t}}"
        ])
        .describe_outcome(nested),
        nested
    );

    let conditional = "vars: {go: false}\nstages: [{id: a, component: logger, when: variables.go, config: {message: x}}]";
    assert_eq!(PipelineFixture::new(conditional).list_stage_statuses("{}"), "a skipped");
    assert_outcome(
        &PipelineFixture::from_stages(&[
            "{id: a, component: load, config: {data: [{n: 1}], out: x.csv, mode: append}}",
        ])
        .describe_outcome("{}"),
        "!always replaced",
        "append",
    );

    let malformed = PipelineFixture::from_stages(&[
        "{id: q, component: sql, config: {tables: {t: t.csv}, query: select count(*) from t}}",
    ])
    .with_file("t.csv", "a,b\n1,2\n3\n");
    assert_outcome(&malformed.describe_outcome("{}"), "!1 record could not be read", "a short row");
}

#[test]
fn records_pass_unchanged_from_a_check_to_later_stages() {
    let stages = [
        "{id: gate, component: check, config: {data: in.jsonl, contract: {threshold: 0.5, fields: {day: {type: date, format: '%d/%m/%Y'}, n: {type: int}}}}}",
        "{id: clean, component: load, depends_on: gate, config: {data: '{{stages.gate.output.clean}}', out: clean.jsonl}}",
        "{id: rejects, component: load, depends_on: gate, config: {data: '{{stages.gate.output.rejects}}', out: rejects.jsonl}}",
        "{id: same, component: diff, depends_on: clean, config: {left: '{{stages.gate.output.clean}}', right: clean.jsonl, key: day}}",
        "{id: end, component: logger, depends_on: [same, rejects], config: {message: '{{ stages.gate.output.clean | length }} {{ stages.same.output.rows.matched }} {{ stages.rejects.output.loaded }}'}}",
    ];
    let valid_record = "{\"day\":\"03/01/2027\",\"more\":{\"x\":1.50}}\n";
    let pipeline = PipelineFixture::from_stages(&stages)
        .with_file("in.jsonl", &format!("{valid_record}{{\"n\":\"x\"}}\n"));
    assert_eq!(pipeline.describe_outcome("{}"), r#""1 1 1""#);
    assert_eq!(
        std::fs::read_to_string(pipeline.0.resolve_path("clean.jsonl")).unwrap(),
        valid_record.replace("03/01/2027", "2027-01-03")
    );
    assert!(
        std::fs::read_to_string(pipeline.0.resolve_path("rejects.jsonl"))
            .unwrap()
            .contains("n not convertible")
    );
    assert_eq!(pipeline.with_file("in.jsonl", valid_record).describe_outcome("{}"), r#""1 1 0""#);
}

#[test]
fn join_over_the_memory_limit_spills_to_disk() {
    let rows: String = (0..150_000).map(|id| format!("{id},name number {id:040}\n")).collect();
    let query = "{id: q, component: sql, config: {tables: {t: t.csv}, query: 'select count(*) as n, max(b.name) as last from t a join t b on a.name = b.name'}}";
    let pipeline =
        PipelineFixture::from_stages(&[query]).with_file("t.csv", &format!("id,name\n{rows}"));
    let result = pipeline
        .try_run("{}", Resources { memory: Some(MemoryLimit(32 << 20)), ..Resources::default() })
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(result.output.get()).unwrap(),
        json!([{"n": 150_000, "last": format!("name number {:040}", 149_999)}]),
        "{:?}",
        result.stages
    );
}
