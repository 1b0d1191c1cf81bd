//! Chooses the build side of each hash join.

use std::sync::Arc;

use datafusion::{
    common::{
        config::ConfigOptions,
        tree_node::{Transformed, TransformedResult, TreeNode},
    },
    error::Result,
    physical_optimizer::PhysicalOptimizerRule,
    physical_plan::{
        ExecutionPlan, aggregates::AggregateExec, joins::HashJoinExec,
        streaming::StreamingTableExec,
    },
};

use super::table::SIZE_METADATA_KEY;

/// The estimated ratio of an aggregate's input size to its output size.
const AGGREGATE_REDUCTION_FACTOR: u64 = 4;

/// Swaps the inputs of a hash join so that the smaller one is on the left, which is held in memory.
///
/// DataFusion's own rule needs statistics, which a streaming table does not have.
#[derive(Debug)]
pub struct SmallerSideFirst;

impl PhysicalOptimizerRule for SmallerSideFirst {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(swap_if_left_is_larger).data()
    }

    fn name(&self) -> &str {
        "smaller_side_first"
    }

    fn schema_check(&self) -> bool {
        false
    }
}

fn swap_if_left_is_larger(
    plan: Arc<dyn ExecutionPlan>,
) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    if let Some(join) = plan.downcast_ref::<HashJoinExec>()
        && join.join_type().supports_swap()
        && !join.null_aware
        && estimate_output_bytes(join.left()) > estimate_output_bytes(join.right())
    {
        return join.swap_inputs(*join.partition_mode()).map(Transformed::yes);
    }
    Ok(Transformed::no(plan))
}

fn estimate_output_bytes(plan: &Arc<dyn ExecutionPlan>) -> u64 {
    if let Some(table) = plan.downcast_ref::<StreamingTableExec>()
        && let Some(size) = table.partition_schema().metadata().get(SIZE_METADATA_KEY)
        && let Ok(size_bytes) = size.parse()
    {
        return size_bytes;
    }

    let input_bytes: u64 = plan.children().into_iter().map(estimate_output_bytes).sum();
    match plan.downcast_ref::<AggregateExec>() {
        Some(_) => input_bytes / AGGREGATE_REDUCTION_FACTOR,
        None => input_bytes,
    }
}
