//! Computes the aggregates of files with DataFusion's aggregate functions.

use arrow::array::ArrayRef;
use rowgate::{
    Error, Resources, Side,
    compare::{ColumnProfile, ComparisonType, convert_to_json},
    runtime::sequencer::Sequencer,
    scan::{Scan, get_or_insert_field},
};
use rowgate_core::{
    Contract,
    batch::{
        normalize_column_name,
        render::{Renderer, resolve_json_tag},
    },
    contract::Node,
    expression::{
        AggregateAccumulator, check_aggregate_memory, list_referenced_columns, redact_quoted_values,
    },
    types::Value,
};
use rowgate_io::{AnsiDialect, TypeFamily};

use super::{
    Validation,
    measures::{AggregatePlan, SideAggregates, check_group_count},
};

/// Computes the measures of `validation` for `side`. Also returns the reasons why the side fails
/// as a whole, such as malformed records.
pub fn compute_aggregates(
    validation: &Validation,
    side: &Side,
    contract: &Contract,
    resources: &Resources,
) -> Result<(SideAggregates, Vec<String>), Error> {
    let mut scan_contract = side.build_scan_contract(contract);
    let mut key_names = Vec::new();
    for sql in &validation.group_by {
        key_names.push(declare_key_field(&mut scan_contract, sql, contract)?);
    }
    let mut sql_nodes = to_nodes("group_by", &validation.group_by);
    sql_nodes.extend(to_nodes("measures", &validation.measures));
    let scan = Scan::open(side, scan_contract, &sql_nodes, resources)?.skip_undeclared_columns();

    let fields = &scan.plan.fields;
    let compiler = scan.create_compiler();
    let plan = AggregatePlan::new(&validation.measures, &AnsiDialect, &scan.name, |argument| {
        let expression = compiler.compile_value(&Node::from_text("measures", argument), fields)?;
        Ok(TypeFamily::from_data_type(expression.data_type()))
    })?;
    let key_ids: Vec<_> = key_names.iter().filter_map(|name| fields.find_by_path(name)).collect();
    let aggregate_nodes = to_nodes("measures", plan.iter_expressions());
    let aggregation =
        compiler.compile_aggregation(&aggregate_nodes, key_ids.clone(), None, fields)?;
    let mut input_ids = key_ids.clone();
    for node in &sql_nodes {
        input_ids.extend(compiler.resolve_inputs(node, fields)?);
    }

    // Batches are accumulated in input order, so that sums of floats are deterministic.
    let sequencer = Sequencer::new(AggregateAccumulator::new(&aggregation, fields));
    let process_batch = |batch_index, batch| {
        let (converted, selected_rows) = scan.convert_batch(batch, &input_ids)?;
        let input = aggregation.evaluate_input(&converted, &selected_rows);
        let accumulate = |accumulator: &mut AggregateAccumulator<'_>| {
            accumulator.update(&input);
            check_aggregate_memory([&*accumulator], resources.memory_bytes())
                .map_err(Error::InvalidUsage)?;
            check_group_count(accumulator.group_count())
        };
        sequencer.run_in_order(batch_index, accumulate).transpose()
    };
    let scan_summary = scan.for_each_batch(process_batch, || sequencer.cancel())?;
    let columns = sequencer.into_inner().into_columns().map_err(|message| {
        Error::evaluation(format!("{}: {}", scan.name, redact_quoted_values(&message)))
    })?;

    // If there is no group, `columns` is empty.
    let mut result_types: Vec<_> = columns
        .iter()
        .skip(key_ids.len())
        .map(|column| ComparisonType::from_family(TypeFamily::from_data_type(column.data_type())))
        .collect();
    result_types.resize(aggregate_nodes.len(), ComparisonType::Unknown);
    let key_profiles = key_ids.iter().map(|id| build_key_profile(&scan, *id)).collect();
    let aggregates =
        plan.build_aggregates(key_profiles, &result_types, convert_to_rows(&columns))?;
    Ok((aggregates, scan_summary.problems))
}

/// Wraps each of `expressions` in a node, whose errors name the validation's `key`.
fn to_nodes<'a>(key: &str, expressions: impl IntoIterator<Item = &'a String>) -> Vec<Node> {
    expressions.into_iter().map(|sql| Node::from_text(key, sql)).collect()
}

/// Declares a field in `scan_contract` for the `group_by` expression `sql`, and returns its name.
/// Anything but a column name becomes a computed field.
fn declare_key_field(
    scan_contract: &mut Contract,
    sql: &str,
    contract: &Contract,
) -> Result<String, Error> {
    let node = Node::from_text("group_by", sql);
    let column_name = list_referenced_columns(&node, &contract.variables)?.pop();
    let is_column =
        |name: &str| ["", "\"", "`"].iter().any(|quote| sql == format!("{quote}{name}{quote}"));
    let (name, compute) = match column_name {
        Some(name) if is_column(&name) => (name, None),
        _ => (format!("group by {sql}"), Some(node)),
    };

    let field = get_or_insert_field(scan_contract, &name);
    field.compute = compute;
    Ok(field.name.clone())
}

/// A key whose type was inferred from text is untyped, and so takes the type of the other side.
fn build_key_profile(scan: &Scan, field_id: usize) -> ColumnProfile {
    let field = &scan.plan.fields[field_id];
    let field_name = normalize_column_name(&field.name);
    if scan.inferred_fields.iter().any(|name| normalize_column_name(name) == field_name) {
        return ColumnProfile { is_untyped: true, ..ColumnProfile::default() };
    }
    let kind = ComparisonType::from_logical_type(field.logical_type());
    ColumnProfile { kind, ..ColumnProfile::default() }
}

/// Transposes `columns` to rows of JSON values.
fn convert_to_rows(columns: &[ArrayRef]) -> Vec<Vec<serde_json::Value>> {
    let row_count = columns.first().map_or(0, |column| column.len());
    let mut rows = vec![Vec::new(); row_count];
    for column in columns {
        let renderer = Renderer::new(column);
        for (row_index, row) in rows.iter_mut().enumerate() {
            let text = renderer.render_text(row_index).unwrap_or_default();
            let tag = resolve_json_tag(renderer.tag(row_index), &text);
            row.push(convert_to_json(Value::new(tag, &text)));
        }
    }
    rows
}
