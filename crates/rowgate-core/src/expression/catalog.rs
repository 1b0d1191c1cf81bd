//! The catalog for a contract's SQL, which has functions but no tables.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, LazyLock},
};

use arrow::datatypes::DataType;
use datafusion_common::{Result, TableReference, config::ConfigOptions, plan_err};
use datafusion_expr::{
    AggregateUDF, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF,
    planner::{ContextProvider, ExprPlanner},
};
use datafusion_functions::{
    core::planner::CoreFunctionPlanner, datetime::planner::DatetimeFunctionPlanner,
    unicode::planner::UnicodeFunctionPlanner,
};
use datafusion_functions_aggregate::planner::AggregateFunctionPlanner;
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};

/// Resolves function names for the DataFusion planner.
pub struct FunctionCatalog {
    pub(super) planners: Vec<Arc<dyn ExprPlanner>>,
    options: ConfigOptions,
}

/// Function names from other SQL dialects, and their DataFusion equivalents.
const FUNCTION_ALIASES: [(&str, &str); 3] =
    [("len", "length"), ("sign", "signum"), ("strftime", "to_char")];

/// Initialized lazily, because most expressions call no function.
static SCALAR_FUNCTIONS: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    datafusion_functions::all_default_functions()
        .into_iter()
        .chain(datafusion_functions_nested::all_default_nested_functions())
        .flat_map(|function| {
            index_by_name_and_aliases(function.name(), function.aliases(), &function)
        })
        .collect()
});

static AGGREGATE_FUNCTIONS: LazyLock<HashMap<String, Arc<AggregateUDF>>> = LazyLock::new(|| {
    let functions = datafusion_functions_aggregate::all_default_aggregate_functions().into_iter();
    functions
        .flat_map(|function| {
            index_by_name_and_aliases(function.name(), function.aliases(), &function)
        })
        .collect()
});

/// Lists each available scalar function once.
pub fn list_scalar_functions() -> Vec<Arc<ScalarUDF>> {
    SCALAR_FUNCTIONS
        .iter()
        .filter(|(name, function)| *name == function.name())
        .map(|(_, function)| function.clone())
        .collect()
}

/// Whether `name` is a scalar or aggregate function, in any letter case.
pub(super) fn contains_function(name: &str) -> bool {
    let catalog = FunctionCatalog::shared();
    catalog.get_function_meta(name).is_some() || catalog.get_aggregate_meta(name).is_some()
}

/// Lists the names and aliases of all functions, in sorted order.
pub(super) fn list_function_names() -> BTreeSet<&'static str> {
    SCALAR_FUNCTIONS.keys().chain(AGGREGATE_FUNCTIONS.keys()).map(String::as_str).collect()
}

fn index_by_name_and_aliases<T: Clone>(
    name: &str,
    aliases: &[String],
    function: &T,
) -> Vec<(String, T)> {
    aliases
        .iter()
        .map(String::as_str)
        .chain([name])
        .map(|name| (name.to_owned(), function.clone()))
        .collect()
}

impl FunctionCatalog {
    pub fn shared() -> &'static Self {
        static CATALOG: LazyLock<FunctionCatalog> = LazyLock::new(|| FunctionCatalog {
            planners: vec![
                Arc::new(CoreFunctionPlanner::default()),
                Arc::new(NestedFunctionPlanner),
                Arc::new(FieldAccessPlanner),
                Arc::new(DatetimeFunctionPlanner),
                Arc::new(UnicodeFunctionPlanner),
                Arc::new(AggregateFunctionPlanner),
            ],
            options: ConfigOptions::default(),
        });
        &CATALOG
    }
}

impl ContextProvider for FunctionCatalog {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("a rule cannot read the table `{name}`; use a `references` rule to look up a key")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let name = name.to_lowercase();
        let canonical_name = match FUNCTION_ALIASES.iter().find(|(alias, _)| *alias == name) {
            Some((_, canonical_name)) => *canonical_name,
            None => name.as_str(),
        };
        SCALAR_FUNCTIONS.get(canonical_name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        AGGREGATE_FUNCTIONS.get(&name.to_lowercase()).cloned()
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        SCALAR_FUNCTIONS.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        AGGREGATE_FUNCTIONS.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
