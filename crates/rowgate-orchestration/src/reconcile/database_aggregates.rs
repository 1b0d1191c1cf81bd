//! Computes the aggregates of a table or a query by pushing them down to its database.

use std::{collections::HashMap, sync::Mutex};

use rowgate::{
    Error, Resources, Side,
    compare::{ColumnProfile, ComparisonType, convert_to_json},
    scan::{BatchColumn, Scan},
};
use rowgate_core::{Contract, batch::Batch, expression::bind_variables, limits, lock_mutex};
use rowgate_io::{AggregateCall, Database, Location, TypeFamily};
use serde_json::Value;

use super::{
    Validation,
    measures::{AggregatePlan, SideAggregates},
};

/// Computes the measures of `validation` for `side`, whose location is in `database`.
pub fn compute_aggregates(
    validation: &Validation,
    side: &Side,
    database: &Database,
    contract: &Contract,
    resources: &Resources,
) -> Result<SideAggregates, Error> {
    let dialect = database.dialect();
    let bind_all = |templates: &[String]| -> Result<Vec<_>, _> {
        templates
            .iter()
            .map(|sql| bind_variables(sql, &contract.variables, dialect.has_backslash_escapes()))
            .collect()
    };
    let keys = bind_all(&validation.group_by)?;
    let measures = bind_all(&validation.measures)?;

    let arguments = measures
        .iter()
        .filter_map(|measure| Some(AggregateCall::parse(measure, dialect)?.argument));
    let families =
        query_type_families(&side.location, keys.iter().cloned().chain(arguments).collect())?;
    let get_family = |sql: &str| families.get(sql).copied().unwrap_or(TypeFamily::Other);
    let source_name = side.location.to_string();
    let plan = AggregatePlan::new(&measures, dialect, &source_name, |sql| Ok(get_family(sql)))?;

    let mut select_items = Vec::new();
    let mut group_items = Vec::new();
    for (index, key) in keys.iter().enumerate() {
        if dialect.is_collated(get_family(key)) {
            let bytes = dialect.collate_as_bytes(key);
            select_items.push(dialect.decode_collated_text(&format!("min({bytes})")));
            group_items.push(bytes);
        } else {
            select_items.push(key.clone());
            group_items.push((index + 1).to_string());
        }
    }
    select_items.extend(plan.iter_expressions().cloned());

    let mut clauses = side.build_where_clause(contract)?;
    if !group_items.is_empty() {
        // One group beyond the limit is enough to detect that it is exceeded.
        clauses +=
            &format!(" group by {} limit {}", group_items.join(", "), limits::MAX_GROUPS + 1);
    }
    let query = side.location.with_select(&format_select_list(&select_items), &clauses);
    let result = fetch_rows(query, select_items.len(), resources)?;

    let (key_types, result_types) = result.column_types.split_at(keys.len());
    let key_profiles = keys.iter().zip(key_types).map(|(key, key_type)| ColumnProfile {
        kind: ComparisonType::from_family(get_family(key)).max(*key_type),
        ..ColumnProfile::default()
    });
    plan.build_aggregates(key_profiles.collect(), result_types, result.rows)
}

/// Queries the type of each of `expressions` on the rows at `location`, without reading any.
fn query_type_families(
    location: &Location,
    expressions: Vec<String>,
) -> Result<HashMap<String, TypeFamily>, Error> {
    if expressions.is_empty() {
        return Ok(HashMap::new());
    }
    let query = location.with_select(&format_select_list(&expressions), "");
    let columns = query.describe_columns()?.unwrap_or_default();
    Ok(expressions.into_iter().zip(columns.iter().map(|column| column.family)).collect())
}

/// Joins `expressions`, each with a unique alias.
fn format_select_list(expressions: &[String]) -> String {
    let items: Vec<_> = expressions
        .iter()
        .enumerate()
        .map(|(index, expression)| format!("{expression} as rowgate_{index}"))
        .collect();
    items.join(", ")
}

/// The whole result of a query.
#[derive(Default)]
struct ResultSet {
    column_types: Vec<ComparisonType>,
    rows: Vec<Vec<Value>>,
}

impl ResultSet {
    /// Appends the rows of `batch`, and widens the column types to cover their values.
    fn append_batch(&mut self, batch: &mut Batch, columns: &[BatchColumn]) {
        let first_row = self.rows.len();
        self.rows.resize(first_row + batch.len(), Vec::new());
        for (column, column_type) in columns.iter().zip(&mut self.column_types) {
            let array_type = column.get_array(batch).map_or(ComparisonType::Unknown, |array| {
                ComparisonType::from_family(TypeFamily::from_data_type(array.data_type()))
            });
            for (cell, row) in column.load_cells(batch).iter().zip(&mut self.rows[first_row..]) {
                let value = cell.value(&batch.text);
                *column_type = ComparisonType::from_value(value).max(array_type).max(*column_type);
                row.push(convert_to_json(value));
            }
        }
    }
}

/// Runs `query`, which has `column_count` columns.
fn fetch_rows(
    query: Location,
    column_count: usize,
    resources: &Resources,
) -> Result<ResultSet, Error> {
    let side = Side::new(query);
    let scan = Scan::open(&side, Contract::default(), &[], resources)?;
    let result = Mutex::new(ResultSet {
        column_types: vec![ComparisonType::Unknown; column_count],
        rows: Vec::new(),
    });
    let process_batch = |_, mut batch: Batch| {
        let columns = BatchColumn::list_all(&batch, scan.plan.fields.names());
        lock_mutex(&result).append_batch(&mut batch, &columns);
        Ok(Some(()))
    };
    scan.for_each_batch(process_batch, || ())?;
    Ok(std::mem::take(&mut *lock_mutex(&result)))
}
