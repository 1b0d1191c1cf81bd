//! Differential tests of each constraint's SQL form, evaluated by DataFusion, against the native evaluation.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion_common::DFSchema;
use datafusion_expr::{
    Expr, execution_props::ExecutionProps, physical_planning_context::PhysicalPlanningContext,
    simplify::SimplifyContext,
};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use datafusion_physical_expr::create_physical_expr;
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use rowgate_core::{
    Checked, FieldId, Fields,
    batch::{Batch, Body, read_records},
    rules::SqlForm,
    types::LogicalType,
};

use crate::{host::compile_contract, reference::list_examples};

/// Large enough for `pattern` to use its transition table.
const ROW_COUNT: usize = 200;

// The edge values of each type, as JSON. They serve both as data and as constraint parameters.
const INTEGERS: &[&str] = &["0", "1", "-1", "6", "9223372036854775807", "-9223372036854775808"];
const DECIMALS: &[&str] = &["0", "0.01", "-0.01", "0.07", "2.50", "999.99", "-999.99"];
const FLOATS: &[&str] = &["0.0", "-0.0", "0.1", "-2.5", "5e-324", "1.7976931348623157e308"];
const BOOLEANS: &[&str] = &["true", "false"];
const DATES: &[&str] =
    &[r#""0001-01-01""#, r#""1969-12-31""#, r#""2026-03-02""#, r#""9999-12-30""#];
const TIMES: &[&str] =
    &[r#""00:00""#, r#""18:00""#, r#""18:00:00.000001""#, r#""23:59:59.999999""#];
const TIMESTAMPS: &[&str] = &[
    r#""1969-12-31T23:59:59.999999Z""#,
    r#""2026-03-02T00:00:00""#,
    r#""2026-03-01T23:00:00Z""#,
    r#""2026-03-02T00:00:00.000001+01:00""#,
];
const STRINGS: &[&str] = &[
    r#""""#,
    r#"" ""#,
    r#""a""#,
    r#""A""#,
    r#""a\n""#,
    r#""é""#,
    r#""e\u0301""#,
    r#""😀😀""#,
    r#""12345""#,
    r#""it's 100%""#,
    r#""FR""#,
    r#""FRA""#,
    r#""EUR""#,
    r#""paid""#,
    r#""longer than sixteen bytes""#,
];

/// Numeric parameters that fall between the values of an exact type, or outside its range.
const UNREPRESENTABLE_NUMBERS: &[&str] =
    &["0.005", "-0.005", "2.5", "1000", "-1000", "1e30", "-1e60"];
const STEPS: &[&str] =
    &["1", "2", "3", "0.5", "0.07", "0.004", "2.5", "1e-30", "1e3", "1e50", "9223372036854775808"];
const PATTERNS: &[&str] =
    &["a", "^a$", "^.$", "(?i)^A", r"^\d{5}$", r"\bFR\b", r"\p{L}\p{M}", "%", "^$"];
const BOUND_KEYS: [&str; 4] = ["min", "max", "exclusive_min", "exclusive_max"];

fn get_edge_values(logical_type: LogicalType) -> &'static [&'static str] {
    match logical_type {
        LogicalType::Int => INTEGERS,
        LogicalType::Decimal { .. } => DECIMALS,
        LogicalType::Float => FLOATS,
        LogicalType::Bool => BOOLEANS,
        LogicalType::Date => DATES,
        LogicalType::Time => TIMES,
        LogicalType::Timestamp => TIMESTAMPS,
        LogicalType::String | LogicalType::Any => STRINGS,
        LogicalType::Object => &["{}", r#"{"a":1}"#],
        LogicalType::List => &["[]", "[1]"],
    }
}

/// Generates JSON records from a fixed seed.
struct RecordGenerator(TestRunner);

impl RecordGenerator {
    fn sample(&mut self, range: RangeInclusive<i64>) -> i64 {
        range.new_tree(&mut self.0).unwrap().current()
    }

    fn generate_object(&mut self, fields: &Fields, field_ids: &[FieldId]) -> String {
        let mut members = Vec::new();
        for &field_id in field_ids {
            let is_missing = self.sample(0..=11) == 0;
            if !is_missing {
                let value = self.generate_value(fields, field_id);
                members.push(format!("{:?}:{value}", fields[field_id].name));
            }
        }
        format!("{{{}}}", members.join(","))
    }

    fn generate_value(&mut self, fields: &Fields, field_id: FieldId) -> String {
        if self.sample(0..=11) == 0 {
            return "null".to_owned();
        }

        let field = &fields[field_id];
        let uses_random_number = self.sample(0..=1) == 0;
        match (field.logical_type(), field.children.as_slice()) {
            (LogicalType::Object, members @ [_, ..]) => self.generate_object(fields, members),
            (LogicalType::List, [item]) => {
                let length = self.sample(0..=3);
                let items: Vec<_> =
                    (0..length).map(|_| self.generate_value(fields, *item)).collect();
                format!("[{}]", items.join(","))
            }
            (LogicalType::Int, _) if uses_random_number => self.sample(-30..=30).to_string(),
            (LogicalType::Decimal { .. } | LogicalType::Float, _) if uses_random_number => {
                format!("{}e-2", self.sample(-300..=300))
            }
            (logical_type, _) => {
                let values = get_edge_values(logical_type);
                values[self.sample(0..=values.len() as i64 - 1) as usize].to_owned()
            }
        }
    }

    fn generate_batch(&mut self, fields: &Fields) -> Batch {
        let mut batch = Batch::empty("generated".into());
        for _ in 0..ROW_COUNT {
            let start = batch.text.len() as u32;
            batch.text.push_str(&self.generate_object(fields, fields.top_level()));
            batch.records.push(start..batch.text.len() as u32);
            batch.text.push('\n');
        }
        let objects =
            read_records(&mut batch.text, &batch.records, &mut batch.malformed, fields.names());
        batch.body = Body::Objects(objects);
        batch
    }
}

/// Evaluates `predicate` with plain DataFusion, over the converted columns that it refers to.
fn evaluate_predicate(predicate: Expr, checked: &Checked<'_>) -> BooleanArray {
    let columns = predicate.column_refs().into_iter().map(|column| {
        let field_id = checked.plan.fields.find_by_path(&column.name).unwrap();
        (column.name.clone(), checked.data.values(field_id).array().clone(), true)
    });
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();

    let schema = Arc::new(DFSchema::try_from(batch.schema()).unwrap());
    let context = SimplifyContext::builder().with_schema(schema.clone()).build();
    let coerced = ExprSimplifier::new(context).coerce(predicate, &schema).unwrap();
    let planning_context = PhysicalPlanningContext::default();
    let physical =
        create_physical_expr(&coerced, &schema, &ExecutionProps::new(), &planning_context).unwrap();
    physical.evaluate(&batch).unwrap().into_array(ROW_COUNT).unwrap().as_boolean().clone()
}

/// Compares SQL forms with the native evaluation, and records the outcomes that occurred.
struct DifferentialTest {
    generator: RecordGenerator,
    /// Each constraint key with `true` if a value passed it, and with `false` if one failed.
    outcomes: BTreeSet<(&'static str, bool)>,
}

impl DifferentialTest {
    fn new() -> Self {
        Self { generator: RecordGenerator(TestRunner::deterministic()), outcomes: BTreeSet::new() }
    }

    /// Compares every check of `contract` that has an exact SQL form, and returns their number.
    fn compare_contract(&mut self, contract: &str) -> usize {
        let plan = compile_contract(contract);
        let checked = plan.evaluate(self.generator.generate_batch(&plan.fields)).unwrap().finish(0);

        let mut compared_count = 0;
        for (rule_index, rule) in plan.rules.iter().enumerate() {
            let ([check], None) = (rule.checks.as_slice(), &rule.when) else { continue };
            let SqlForm::Exact(predicate) = check.to_sql(&plan.fields) else { continue };
            let results = evaluate_predicate(predicate.clone(), &checked);

            let field_id = check.inputs[0];
            let is_presence_check = matches!(check.code, "required" | "not_null");
            let checked_rows = match checked.data.parent_mask(field_id) {
                _ if !is_presence_check => checked.data.columns[field_id].present.clone(),
                Some(parent_rows) => parent_rows,
                None => checked.data.batch.readable_mask(),
            };
            let failures =
                checked.failures.iter().filter(|failure| failure.rule_index as usize == rule_index);
            let failed_rows: BTreeSet<usize> =
                failures.map(|failure| failure.row as usize).collect();

            for (row, actual) in results.iter().enumerate() {
                let expected = if failed_rows.contains(&row) {
                    Some(false)
                } else {
                    checked_rows.value(row).then_some(true)
                };
                let record = checked.data.batch.record_text(row);
                assert_eq!(actual, expected, "{predicate} on {record} under:\n{contract}");
                self.outcomes.extend(actual.map(|passed| (check.code, passed)));
            }
            compared_count += 1;
        }
        compared_count
    }

    /// Compares `key: PARAMETER` on a field with `options`, for each of `parameters`.
    #[track_caller]
    fn compare_constraint(&mut self, options: &str, key: &str, parameters: &[&str]) {
        for parameter in parameters {
            let contract = build_contract(&format!("{options}, {key}: {parameter}"));
            assert_eq!(self.compare_contract(&contract), 1, "no exact SQL form in:\n{contract}");
        }
    }

    #[track_caller]
    fn assert_both_outcomes(&self, keys: &[&'static str]) {
        for key in keys {
            for passed in [true, false] {
                assert!(
                    self.outcomes.contains(&(key, passed)),
                    "`{key}` never evaluated to {passed}"
                );
            }
        }
    }
}

/// Builds a contract with one field, whose name needs quoting in SQL.
fn build_contract(declaration: &str) -> String {
    format!("timezone: Europe/Paris\nfields:\n  My.Value: {{{declaration}}}")
}

/// The options that declare a type, and the edge values of that type.
type TypeCase = (&'static str, &'static [&'static str]);

const EXACT_NUMBER_TYPES: &[TypeCase] = &[
    ("type: int", INTEGERS),
    ("type: 'decimal(5,2)'", DECIMALS),
    ("type: 'decimal(38,10)'", DECIMALS),
];
const FLOAT_TYPES: &[TypeCase] = &[("type: float", FLOATS)];
const TEMPORAL_TYPES: &[TypeCase] =
    &[("type: date", DATES), ("type: time", TIMES), ("type: timestamp", TIMESTAMPS)];
const UNORDERED_TYPES: &[TypeCase] = &[("type: bool", BOOLEANS), ("type: string", STRINGS)];

fn list_scalar_types() -> Vec<TypeCase> {
    [EXACT_NUMBER_TYPES, FLOAT_TYPES, TEMPORAL_TYPES, UNORDERED_TYPES].concat()
}

#[test]
fn bound_sql_forms_match_native_evaluation() {
    let mut test = DifferentialTest::new();
    for key in BOUND_KEYS {
        for (options, values) in [EXACT_NUMBER_TYPES, FLOAT_TYPES, TEMPORAL_TYPES].concat() {
            test.compare_constraint(options, key, values);
        }
        for (options, _) in [EXACT_NUMBER_TYPES, FLOAT_TYPES].concat() {
            test.compare_constraint(options, key, UNREPRESENTABLE_NUMBERS);
        }
    }
    test.assert_both_outcomes(&BOUND_KEYS);
}

#[test]
fn multiple_of_sql_forms_match_native_evaluation() {
    let mut test = DifferentialTest::new();
    for (options, _) in EXACT_NUMBER_TYPES {
        test.compare_constraint(options, "multiple_of", STEPS);
    }
    test.assert_both_outcomes(&["multiple_of"]);
}

#[test]
fn one_of_sql_forms_match_native_evaluation() {
    let mut test = DifferentialTest::new();
    for (options, values) in list_scalar_types() {
        test.compare_constraint(options, "one_of", values);
        let all_but_first = format!("[null, {}]", values[1..].join(", "));
        test.compare_constraint(options, "one_of", &[&all_but_first]);
    }
    test.assert_both_outcomes(&["one_of"]);
}

#[test]
fn text_and_length_sql_forms_match_native_evaluation() {
    let mut test = DifferentialTest::new();
    for options in ["type: string", "items: int", "items: {items: string}"] {
        for key in ["min_length", "max_length"] {
            test.compare_constraint(options, key, &["0", "1", "2", "5", "18446744073709551615"]);
        }
    }
    for pattern in PATTERNS {
        test.compare_constraint("type: string", "pattern", &[&format!("'{pattern}'")]);
    }
    test.compare_constraint("type: string", "format", &["country", "country_alpha3", "currency"]);
    test.assert_both_outcomes(&["min_length", "max_length", "pattern", "format"]);
}

#[test]
fn presence_sql_forms_match_native_evaluation() {
    let mut test = DifferentialTest::new();
    for key in ["required", "not_null"] {
        for options in
            list_scalar_types().into_iter().map(|(options, _)| options).chain(["items: int"])
        {
            test.compare_constraint(options, key, &["true"]);
            let nested = format!("{{inner: {{fields: {{leaf: {{{options}, {key}: true}}}}}}}}");
            test.compare_constraint("type: object", "fields", &[&nested]);
        }
    }
    for options in ["optional: true", "type: list", "fields: {a: int}"] {
        test.compare_constraint(options, "not_null", &["true"]);
    }
    test.assert_both_outcomes(&["required", "not_null"]);
}

/// Covers a newly registered constraint without any change to this file.
#[test]
fn sql_forms_of_reference_examples_match_native_evaluation() {
    let mut test = DifferentialTest::new();
    let compared_count: usize =
        list_examples().iter().map(|(_, example)| test.compare_contract(example)).sum();
    assert!(compared_count >= 10, "only {compared_count} examples have an exact SQL form");
}

#[test]
fn constraints_without_an_exact_sql_form_give_the_reason() {
    for (declaration, expected_reason) in [
        ("min: 1", "no declared type"),
        ("required: true", "no declared type"),
        ("type: float, multiple_of: 0.1", "binary"),
        ("type: string, format: email", "parser"),
        ("type: int, unique: true", "rows before it"),
        ("type: list, max_length: 2", "without `items`"),
        ("items: {type: int, min: 0}", "in a list"),
        ("fields: {a: int}, type: object, schema: {required: [a]}", "schema validator"),
    ] {
        let plan = compile_contract(&build_contract(declaration));
        let check = plan.checks().find(|check| check.definition.as_constraint().is_some()).unwrap();
        let form = check.to_sql(&plan.fields);
        let has_reason =
            matches!(form, SqlForm::Unsupported(reason) if reason.contains(expected_reason));
        assert!(has_reason, "{declaration}: {form:?}");
    }
}

#[test]
fn check_and_when_keep_their_logical_expressions_with_variables_bound() {
    let plan = compile_contract(
        "vars: {code: FR}\n\
         fields: {a: int, b: int, country: string}\n\
         rules: [{check: a / b > 1, when: 'country = ${code}'}]",
    );

    let SqlForm::AsWritten(predicate) = plan.checks().last().unwrap().to_sql(&plan.fields) else {
        panic!("`check` has no SQL form")
    };
    assert_eq!(predicate.to_string(), "a / b > Int64(1)");
    let when = plan.rules.last().unwrap().when.as_ref().unwrap();
    assert_eq!(when.logical_expr().to_string(), r#"country = Utf8("FR")"#);
}
