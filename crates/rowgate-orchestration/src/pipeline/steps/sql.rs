//! `sql`: runs a query over data sets.

use std::sync::Arc;

use rowgate::Error;
use rowgate_core::{contract::Node, formatting::format_count};
use rowgate_io::Location;

use super::{Config, Step, StepOutcome, config::DataSource};
use crate::pipeline::{context::StageContext, dataset::Dataset, sql::Query};

struct SqlStep {
    query: Query,
    /// The name and the records of each table.
    tables: Vec<(String, DataSource)>,
}

pub fn parse_config(config: &mut Config<'_>) -> Result<Box<dyn Step>, Error> {
    config.node.validate_keys(&["query", "tables"])?;
    let query_node = config.node.require("query")?;
    let entries = config.node.get_non_null("tables").map_or(Ok(&[][..]), Node::entries)?;

    // This rejects a template in the query, and declares the query's variables.
    config.parse_text(query_node)?;
    let table_names: Vec<_> = entries.iter().map(|entry| entry.key.as_str()).collect();
    let query = Query::parse(query_node, &table_names)?;

    let mut tables = Vec::new();
    for entry in entries {
        tables.push((entry.key.clone(), config.parse_source(&entry.value)?));
    }
    Ok(Box::new(SqlStep { query, tables }))
}

impl Step for SqlStep {
    fn run(&self, context: &StageContext) -> Result<StepOutcome, Error> {
        let mut tables = Vec::new();
        for (name, source) in &self.tables {
            tables.push((name.as_str(), source.resolve_dataset(context)?));
        }
        run_query(&self.query, &tables, context)
    }

    fn is_bulk(&self) -> bool {
        true
    }
}

/// Runs `query` over `tables`. The outcome's output is a temporary data set of the result.
pub fn run_query(
    query: &Query,
    tables: &[(&str, Arc<Dataset>)],
    context: &StageContext,
) -> Result<StepOutcome, Error> {
    let path = context.run.scratch.allocate_path("arrows")?;
    let row_count = query.run(tables, &context.variables, &context.resources, &path)?;
    let dataset = Dataset::from_stage_output(Location::from_path(path), row_count);
    Ok(StepOutcome {
        message: format_count(row_count, "row"),
        ..StepOutcome::from_output(dataset.into())
    })
}
